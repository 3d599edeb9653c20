"""Settings for reading and preparing the cube."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from daskfind.config.section import File, FluxRange, Many, Section, Statistic


def _boxes(bounds: tuple[int, ...]) -> tuple[int, ...]:
    if len(bounds) % 6 or any(low > high for low, high in zip(bounds[::2], bounds[1::2], strict=True)):
        raise ValueError("a region is six numbers: the first and the last pixel along each axis")
    return bounds


def _beam(sizes: tuple[float, ...]) -> tuple[float, ...]:
    if not 1 <= len(sizes) <= 3 or min(sizes[:2]) <= 0:
        raise ValueError("a beam is one or two positive widths, and perhaps an angle")
    return sizes[0], sizes[:2][-1], sum(sizes[2:], 0.0)


Boxes = Annotated[Many[NonNegativeInt], AfterValidator(_boxes)]


class Input(Section):
    """The part of the cube to search, and the files that go with it. Each file is a cube or one plane."""

    region: Annotated[Boxes, Field(max_length=6)] = ()
    """Search only z_min, z_max, y_min, y_max, x_min, x_max: zero-based, both ends included."""
    beam: Annotated[Many[float], AfterValidator(_beam)] | None = None
    """In place of the header's beam: its FWHM in arcseconds, or major, minor and, in degrees, position angle."""
    noise: File | None = None
    """Divide by this for the search."""
    weights: File | None = None
    """Multiply by the square root of this for the search."""
    primary_beam: File | None = None
    """The response that the cube has been corrected for. Multiply by it for the search."""
    gain: File | None = None
    """The response that the cube has not been corrected for. Divide by it for the measurement."""
    mask: File | None = None
    """Voxels that are not zero here count as detected."""
    invert: bool = False
    """Multiply the cube by -1, so that absorption is masked and measured as emission is."""
    continuum: File | None = None
    """A continuum image of the field. Absorption is searched for towards its sources, and gets optical depths."""
    edits: File | None = None
    """A CSV file of sources to reject, accept, merge or split, as the report exports it."""


class Flag(Section):
    """Voxels to treat as blank. Channels that hold only zeros always are."""

    regions: Boxes = ()
    """z_min, z_max, y_min, y_max, x_min, x_max of each box, in the file's pixels, both ends included."""
    catalogue: File | None = None
    """A table of sky positions to flag in all channels, such as continuum sources."""
    radius: Annotated[int, Field(ge=0, le=1000)] = 5
    """The radius flagged around each position, in pixels."""
    cube: File | None = None
    """Flag voxels that are not zero here."""
    auto: Literal["none", "channels", "pixels", "both"] = "none"
    """Flag channels or pixels whose noise, after scaling, is unlike that of the others."""
    threshold: PositiveFloat = 5.0
    """How unlike, in standard deviations of those noise values."""


class Flaws(Section):
    """Flaws that are found and taken out without further settings. A cube that has none is left as it is."""

    constants: bool = True
    """Blank patches and planes that hold one value, such as a border of zeros."""
    spikes: bool = True
    """Replace voxels that stand out on a scale narrower than the beam by the mean of their neighbours."""
    channels: bool = True
    """In measuring, weigh channels that are far noisier than their neighbours, and interpolate short runs of blanks."""
    levels: bool = True
    """Subtract a level that the whole field shares in a channel, which a single dish's baseline ripples leave."""
    stripes: bool = True
    """Subtract plane waves across the field, which interference leaves in an interferometer's cube."""
    scans: bool = True
    """Subtract offsets along straight lines, which a single dish's scans leave."""
    milky_way: bool = True
    """Keep Galactic H I that fills the field out of the search."""


class Absorption(Section):
    """Listing absorption lines."""

    enable: bool = True
    """List significant, beam-sized negative lines, and keep them out of the negatives that set the reliability."""
    chance: Annotated[float, Field(gt=0, le=1)] = 0.01
    """List a line if the probability that noise gives one as strong, anywhere in the search, is under this."""


class Continuum(Section):
    """Subtracting residual continuum from each spectrum."""

    mode: Literal["none", "polynomial", "auto"] = "auto"
    """`polynomial` fits every pixel. `auto` acts only where a residual is significant, and needs no other setting."""
    order: Annotated[int, Field(ge=0, le=1)] = 0
    """0 subtracts an offset, 1 also a slope."""
    shift: PositiveInt = 4
    """Lines are found in the difference of the spectrum shifted by this many channels either way."""
    threshold: PositiveFloat = 2.0
    """Channels where that difference exceeds this many times its noise are left out of the fit."""
    padding: NonNegativeInt = 3
    """So are this many channels on either side."""
    measured: bool = True
    """Subtract it for the measurement too, not only for the search."""


class Windows(Section):
    """Local windows on a grid. Even sizes are raised to the next odd one."""

    window_xy: PositiveInt = 25
    """A window's width on the sky, in pixels."""
    window_z: PositiveInt = 15
    """A window's depth in channels."""
    grid_xy: PositiveInt | None = None
    """Pixels between windows. Unset: half a window."""
    grid_z: PositiveInt | None = None
    """Channels between windows. Unset: half a window."""
    interpolate: bool = False
    """Interpolate linearly between windows, rather than take the nearest."""


class Scale(Windows):
    """Dividing the cube by its noise for the search."""

    mode: Literal["none", "spectral", "local", "auto"] = "auto"
    """Per channel, or in local windows. `auto` fits a spectrum times a sky map, and needs no other setting."""
    statistic: Statistic = "mad"
    """How the noise is measured."""
    flux_range: FluxRange = "negative"
    """The voxels that it is measured from."""


class Ripple(Windows):
    """Subtracting the local level, which removes baseline ripples."""

    enable: bool = False
    """Run the ripple filter."""
    statistic: Literal["median", "mean"] = "median"
    """How the level of a window is measured."""
    measured: bool = True
    """Subtract it for the measurement too, not only for the search."""
