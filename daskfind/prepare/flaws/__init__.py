"""The flaws of real cubes: found in one sweep, stored as small models, and taken out as a window is read."""

from daskfind.prepare.flaws.kinds import Flaw
from daskfind.prepare.flaws.order import Mended, declare_flaws

__all__ = ["Flaw", "Mended", "declare_flaws"]
