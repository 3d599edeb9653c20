"""Measuring the noise: as one number, per channel, in local windows, or as a spectrum times a sky map."""

from daskfind.prepare.noise.auto import declare_auto_field
from daskfind.prepare.noise.field import Field
from daskfind.prepare.noise.fit import declare_field, declare_local, declare_spectral
from daskfind.prepare.noise.statistics import estimate

__all__ = ["Field", "declare_auto_field", "declare_field", "declare_local", "declare_spectral", "estimate"]
