"""Settings for measuring sources and writing products."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from daskfind.config.section import File, Many, Section

Format = Literal["xml", "fits", "ecsv", "csv", "parquet", "txt", "sql", "tex", "mrt"]


class Measure(Section):
    """The catalogue's columns."""

    physical: bool = True
    """Integrate fluxes over the beam and the channel width, and give line widths in the spectral axis's unit."""
    wcs: bool = True
    """Add sky and spectral coordinates, and name each source after its position."""
    offset: bool = True
    """With `input.region`, count pixels from the corner of the file rather than from that of the region."""
    prefix: Annotated[str, Field(max_length=40, pattern=r"^[ -\[\]-~]*$")] = "daskfind"
    """The start of each source's name, in plain ASCII without backslashes."""


class Output(Section):
    """The files of a run. B is the cube's name."""

    name: Annotated[str, Field(max_length=160, pattern=r"^[^/\\\x00-\x1f]+$")] | None = None
    """Start the files' names with this instead of B."""
    formats: Many[Format] = ("xml",)
    """Formats of B_cat.*: `xml` is a VOTable, `txt` SoFiA's table, `tex` LaTeX, and `mrt` the CDS's format."""
    dialect: Literal["standard", "sofia"] = "standard"
    """With `sofia`, files keep three spellings of SoFiA's that break standards: `nan`, `v_app` and `Jy/beam*m/s`."""
    mask_zarr: bool = True
    """B_mask.zarr: source ids by voxel."""
    mask_fits: bool = False
    """B_mask.fits: the same, with the input's own axes."""
    mask_grown: bool = False
    """B_mask-grown.fits: the same with a margin around each source, as a generous clean mask."""
    grow_beams: Annotated[float, Field(ge=0, le=10)] = 1.0
    """That margin on the sky, in units of the beam's FWHM."""
    grow_channels: Annotated[int, Field(ge=0, le=100)] = 2
    """That margin along the spectrum, in channels."""
    mask_2d: bool = False
    """B_mask-2d.fits: source ids on the sky."""
    mask_raw: bool = False
    """B_mask-raw.fits: 1 at every detected voxel, before linking and rating."""
    moments: bool = False
    """B_mom0.fits, B_mom1.fits, B_mom2.fits and B_chan.fits: maps of all sources."""
    filtered: bool = False
    """B_filtered.fits: the cube as it was searched."""
    noise: bool = False
    """The noise that `scale` fitted: B_noise.txt by channel, or B_noise.fits if local."""
    flags: bool = False
    """B_flags.log: the channels and pixels that were flagged automatically."""
    cubelets: bool = False
    """B_cubelets/: the cube, mask, maps, position-velocity slices and spectrum of each source."""
    slices: bool = True
    """Give each cubelet its position-velocity slices."""
    margin_xy: NonNegativeInt = 10
    """Pixels around a source in its cubelet."""
    margin_z: NonNegativeInt = 10
    """Channels on each side of a source in its cubelet."""
    moment_threshold: float = 1.0
    """Moments 1 and 2 use the voxels above this many times their source's `rms`. At 0, noise raises moment 2."""
    report: bool = True
    """B_report.html: the run at a glance."""
    report_pictures: NonNegativeInt | None = None
    """Give only this many sources pictures in it: half the brightest, and half the faintest. Unset: all."""
    report_image: File | None = None
    """A FITS image, such as an optical one, to show under each source's contours. Unset: `input.continuum`."""
    plots: bool = True
    """B_reliability.png: the positive and negative detections, where `reliability.method` is `density`."""
