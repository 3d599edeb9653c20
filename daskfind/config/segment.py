"""Settings for refining the masks of sources."""

from typing import Annotated

from pydantic import Field

from daskfind.config.section import Section


class Apertures(Section):
    """Segmentation: masks that follow the emission, and fluxes from a wider aperture."""

    enable: bool = True
    """Join the parts of a galaxy and split off its neighbours. Without it, each detection is a source as it stands."""


class Dilate(Section):
    """Growing each source's mask while its flux grows: first along the spectrum, then on the sky."""

    enable: bool = False
    """Dilate the masks."""
    iterations_xy: Annotated[int, Field(ge=0, le=100)] = 10
    """Grow by at most this many pixels."""
    iterations_z: Annotated[int, Field(ge=0, le=100)] = 5
    """Grow by at most this many channels."""
    threshold: float = 0.001
    """Stop at the first step that adds less than this share of the flux. If negative, take every step."""
    per_noise: bool = False
    """Divide `threshold` by the searched cube's noise. SoFiA in effect does, so it seldom grows an unscaled mask."""
