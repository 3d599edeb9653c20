"""Spectra and fluxes at known positions: what `photometry` and `stack` share.

Each target's aperture is laid on the target and on a grid of places around it, and each of those spectra is cut into
bins as wide as the target's window. That gives the flux, its error, a baseline and a view of the neighbours, all from
the target's own surroundings.
"""

from daskfind.survey.spectra.extraction import Extraction, extracted
from daskfind.survey.spectra.flags import TARGET_FLAGS, TargetFlag
from daskfind.survey.spectra.targets import Targets

__all__ = ["TARGET_FLAGS", "Extraction", "TargetFlag", "Targets", "extracted"]
