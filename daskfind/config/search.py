"""Settings for detecting, linking and rating."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from daskfind.config.section import File, FluxRange, Many, Section, Statistic

MAX_SKY_KERNEL = 100
MAX_SPECTRAL_KERNEL = 511
MIN_THRESHOLD = 2

Sigmas = Annotated[float, Field(ge=MIN_THRESHOLD)]
Fraction = Annotated[float, Field(ge=0, le=1)]
SkyKernels = Annotated[Many[Annotated[float, Field(ge=0, le=MAX_SKY_KERNEL)]], Field(max_length=15)]
SpectralKernels = Annotated[Many[Annotated[int, Field(ge=0, le=MAX_SPECTRAL_KERNEL)]], Field(max_length=15)]
Axis = Literal[
    "sum",
    "peak",
    "pix",
    "mean",
    "chan",
    "fill",
    "std",
    "skew",
    "kurt",
    "axis_ratio",
    "peak_snr",
    "kernel_xy",
    "kernel_z",
]


class Detect(Section):
    """Smooth and clip."""

    enable: bool = True
    """Run the smooth-and-clip finder."""
    kernels_xy: SkyKernels = ()
    """FWHM of the sky kernels in pixels; 0 is no smoothing. Empty: chosen from the beam."""
    kernels_z: SpectralKernels = ()
    """Widths of the spectral boxcars in channels; 0 and 1 are no smoothing. Empty: from 1 up to half the band."""
    gaussian: Literal["exact", "boxes"] = "exact"
    """A true Gaussian on the sky, or SoFiA's approximation by repeated boxcars."""
    threshold: Sigmas = 4.0
    """Keep voxels whose absolute value exceeds this many times the smoothed cube's noise."""
    replacement: NonNegativeFloat | None = None
    """Before the next kernel, set detected voxels to this many times the noise, with their own sign."""
    statistic: Statistic = "mad"
    """How the noise of each smoothed cube is measured."""
    flux_range: FluxRange = "negative"
    """The voxels that it is measured from."""
    rescale: bool = False
    """Scale the noise again after each smoothing, as `scale` describes."""
    interference: bool = True
    """Raise the threshold in channels where a smoothed cube is significantly noisier than elsewhere."""
    opening: bool = False
    """Open the mask with a 3 × 3 × 3 element, which removes what is smaller than that."""


class Threshold(Section):
    """A plain threshold on the unsmoothed cube, added to the mask."""

    enable: bool = False
    """Run the threshold finder."""
    value: NonNegativeFloat = 5.0
    """Keep voxels whose absolute value exceeds this."""
    mode: Literal["relative", "absolute"] = "relative"
    """Whether `value` is a multiple of the noise or in the units of the searched cube."""
    statistic: Statistic = "mad"
    """How the noise is measured."""
    flux_range: FluxRange = "negative"
    """The voxels that it is measured from."""


class Link(Section):
    """Joining detected voxels into detections."""

    radius_xy: Annotated[int, Field(ge=1, le=30)] = 1
    """Voxels this many pixels apart on the sky belong together."""
    radius_z: Annotated[int, Field(ge=1, le=100)] = 1
    """Voxels this many channels apart belong together."""
    shape: Literal["box", "ellipsoid"] = "box"
    """At radius 1, a box is 26-connected and an ellipsoid 6-connected."""
    positivity: bool = False
    """Keep negative voxels out of the sources' masks. With reliability on, they are detections of their own."""
    keep_labels: bool = True
    """Where `input.mask` is all that is searched and holds several labels, measure each as the source of that id."""


class Filter(Section):
    """Cuts on linked detections of either sign, before they are rated."""

    min_size_xy: NonNegativeInt = 0
    """Least extent along x and along y, in pixels."""
    min_size_z: NonNegativeInt = 0
    """Least extent in channels."""
    max_size_xy: PositiveInt | None = None
    """Greatest extent along x and along y."""
    max_size_z: PositiveInt | None = None
    """Greatest extent in channels."""
    min_pixels: NonNegativeInt = 0
    """Least number of voxels."""
    max_pixels: PositiveInt | None = None
    """Greatest number of voxels."""
    min_fill: Fraction = 0.0
    """Least share of the bounding box that the voxels fill."""
    max_fill: Fraction = 1.0
    """Greatest such share."""


class Reliability(Section):
    """Rating each positive detection from the negative ones."""

    enable: bool = True
    """Rate the detections. Without it, all get a reliability of 1."""
    method: Literal["density", "peaks"] = "peaks"
    """`density` counts detections under a kernel, as the keys below describe. `peaks` models their highest S/N."""
    axes: Annotated[Many[Axis], Field(min_length=1, max_length=6)] = ("sum", "peak", "pix")
    """The space in which positive and negative detections are counted."""
    kernel: Many[PositiveFloat] = ()
    """Gaussian σ along each axis. Empty: a multiple of the negative detections' covariance."""
    scale: PositiveFloat | None = None
    """That multiple, where `auto` is off or finds none. Unset: fixed widths, which are the paper's on its axes."""
    auto: bool = True
    """Take the smallest multiple that centres (P − N)/√(P + N) on zero at the negative detections."""
    tolerance: NonNegativeFloat | None = None
    """How near to zero that centre must come. Unset: within its own standard error."""
    min_snr: NonNegativeFloat = 0.0
    """Below this integrated S/N a total flux has no real sign. Such a detection still counts, but is rated 0."""
    exclude: File | None = None
    """A table of sky positions, such as continuum sources, at which negative detections are left out."""


class Select(Section):
    """Which detections become the catalogue's sources."""

    reliability: Fraction | None = None
    """Least reliability. Unset: 0.9, lowered towards 0.7 while under half a source, or 0.7%, is expected false."""
    min_snr: NonNegativeFloat = 0.0
    """Least integrated signal-to-noise ratio of the detection, before it is segmented."""
    min_pixels: NonNegativeInt = 0
    """Least number of voxels."""
    negative: bool = False
    """Keep detections of negative total flux too; needs `reliability.enable` off."""
