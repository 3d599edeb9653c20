"""Flags, flaws, weights, baselines and noise scaling: small stored models that are applied as a window is read."""

from daskfind.prepare.flaws import Flaw
from daskfind.prepare.stage import Prepared, prepare

__all__ = ["Flaw", "Prepared", "prepare"]
