"""The catalogue's columns and flag bits: the one list behind the table, its files and the manual."""

from enum import IntFlag
from typing import NamedTuple


class Flag(IntFlag):
    SKY_EDGE = 1
    SPECTRAL_EDGE = 2
    BLANK = 4
    NEIGHBOUR = 8
    SPIKE = 32
    CHANNEL = 64
    STRIPES = 128
    CONTINUUM = 256
    MILKY_WAY = 512


FLAGS = {
    Flag.SKY_EDGE: "reaches the edge of the field",
    Flag.SPECTRAL_EDGE: "reaches the first or last channel",
    Flag.BLANK: "touches blank or flagged voxels",
    Flag.NEIGHBOUR: "touches another source",
    Flag.SPIKE: "holds voxels narrower than the beam, which were replaced",
    Flag.CHANNEL: "crosses noisy or blank channels, which were weighed or interpolated",
    Flag.STRIPES: "lies where stripes or scan lines were subtracted",
    Flag.CONTINUUM: "lies where residual continuum was subtracted",
    Flag.MILKY_WAY: "reaches into channels that the Milky Way fills",
}


class Column(NamedTuple):
    """`unit` is a unit, or one of the kinds that `Calibration.units` gives for a cube."""

    unit: str
    ucd: str
    description: str


def _each_axis(name: str, ucd: str, description: str) -> dict[str, Column]:
    return {name.format(axis): Column("pix", ucd.format(axis), description.format(axis)) for axis in "xyz"}


def _ellipse(name: str, of: str) -> dict[str, Column]:
    return {
        f"{name}_maj": Column("pix", "phys.angSize", f"Major axis (2 sigma) of {of}"),
        f"{name}_min": Column("pix", "phys.angSize", f"Minor axis (2 sigma) of {of}"),
        f"{name}_pa": Column("deg", "pos.posAng", "Angle of that major axis, from +y towards -x"),
    }


def _with_error(name: str, unit: str, ucd: str, description: str) -> dict[str, Column]:
    error = Column(unit, f"stat.error;{ucd}", f"Statistical error of {name}")
    return {name: Column(unit, ucd, description), f"err_{name}": error}


# Unit, UCD and name of every coordinate that a cube may have.
_COORDINATES = {
    "ra": ("deg", "pos.eq.ra", "Right ascension"),
    "dec": ("deg", "pos.eq.dec", "Declination"),
    "l": ("deg", "pos.galactic.lon", "Galactic longitude"),
    "b": ("deg", "pos.galactic.lat", "Galactic latitude"),
    "lon": ("deg", "pos", "Longitude"),
    "lat": ("deg", "pos", "Latitude"),
    "freq": ("spectral", "em.freq", "Frequency"),
    "v_rad": ("spectral", "spect.dopplerVeloc.radio", "Radio velocity"),
    "v_opt": ("spectral", "spect.dopplerVeloc.opt", "Optical velocity"),
    "v_app": ("spectral", "spect.dopplerVeloc", "Apparent radial velocity"),
    "wave": ("spectral", "em.wl", "Wavelength in vacuum"),
    "wave_air": ("spectral", "em.wl", "Wavelength in air"),
    "wavenumber": ("spectral", "em.wavenumber", "Wavenumber"),
    "redshift": ("spectral", "src.redshift", "Redshift"),
}


def _coordinates(suffix: str, of: str) -> dict[str, Column]:
    return {name + suffix: Column(unit, ucd, f"{what} of {of}") for name, (unit, ucd, what) in _COORDINATES.items()}


# SoFiA's columns come first and in its order, since SoFiAX and pyFAT find them by their place.
COLUMNS = {
    "name": Column("", "meta.id;meta.main", "Prefix and position"),
    "id": Column("", "meta.id", "Label in the mask, from 1"),
    **_each_axis("{}", "pos.cartesian.{}", "Centroid in {} of the positive flux"),
    **{
        f"{axis}_{end}": Column("pix", f"pos.cartesian.{axis};stat.{end}", f"{word} {axis} in the mask")
        for axis in "xyz"
        for end, word in (("min", "Lowest"), ("max", "Highest"))
    },
    "n_pix": Column("", "meta.number;instr.pixel", "Voxels in the mask"),
    "f_min": Column("voxel", "phot.flux.density;stat.min", "Faintest voxel"),
    "f_max": Column("voxel", "phot.flux.density;stat.max", "Brightest voxel"),
    "f_sum": Column("flux", "phot.flux", "Integrated flux"),
    "rel": Column("", "stat.probability", "Reliability"),
    "flag": Column("", "meta.code.qual", "Sum of: " + "; ".join(f"{bit:d} {text}" for bit, text in FLAGS.items())),
    "fill": Column("", "stat.filling", "Share of the bounding box in the mask"),
    "mean": Column("voxel", "phot.flux.density;stat.mean", "Mean of the voxels"),
    "std": Column("voxel", "stat.stdev;phot.flux.density", "Their standard deviation"),
    "skew": Column("", "stat.param", "Their skewness"),
    "kurt": Column("", "stat.param", "Their excess kurtosis"),
    "rms": Column("voxel", "instr.det.noise", "Noise of the unmasked voxels in the bounding box"),
    "w20": Column("width", "spect.line.width", "Line width at 20% of the peak"),
    "w50": Column("width", "spect.line.width", "Line width at 50% of the peak"),
    "wm50": Column("width", "spect.line.width", "Line width at 50% of the mean over the central 90% of the flux"),
    **_ellipse("ell", "the positive part of moment 0"),
    **_ellipse("ell3s", "the pixels above 3 sigma in moment 0, weighted equally"),
    "kin_pa": Column("deg", "pos.posAng", "Direction of the higher channels, from +y towards -x; -1 if too faint"),
    **_each_axis("err_{}", "stat.error;pos.cartesian.{}", "Statistical error of {}"),
    "err_f_sum": Column("flux", "stat.error;phot.flux", "Statistical error of f_sum"),
    **_coordinates("", "the centroid"),
    "x_peak": Column("pix", "pos.cartesian.x", "x of the peak of moment 0"),
    "y_peak": Column("pix", "pos.cartesian.y", "y of the peak of moment 0"),
    "z_peak": Column("pix", "pos.cartesian.z", "Channel of the peak of the spectrum"),
    **_coordinates("_peak", "the peak"),
    "snr": Column("", "stat.snr", "Sum of the voxels over rms * sqrt(n_pix * beam area in pixels)"),
    "snr_max": Column("", "stat.snr;stat.max", "Strongest voxel over rms"),
    # No z_w20: given one, SoFiA-image-pipeline marks the line's edges in the wrong channels.
    **{f"z_{w}": Column("pix", "pos.cartesian.z", f"Channel at the middle of {w}") for w in ("w50", "wm50")},
    "peak_snr": Column("", "stat.snr;stat.max", "Highest signal-to-noise ratio in any smoothed cube"),
    "cz": Column("km/s", "spect.dopplerVeloc.opt", "Redshift of the centroid times the speed of light"),
    **_with_error("w50_kms", "km/s", "spect.line.width", "Rest-frame width at 50% of the peak, without the channel's"),
    **_with_error("w20_kms", "km/s", "spect.line.width", "Rest-frame width at 20% of the peak, without the channel's"),
    **_with_error("f_sum_kms", "Jy km/s", "phot.flux", "Flux integrated over velocity in the rest frame"),
    "distance": Column("Mpc", "pos.distance", "Luminosity distance"),
    **_with_error("m_hi", "solMass", "phys.mass", "Mass of H I"),
    "size_maj": Column("arcsec", "phys.angSize", "Major FWHM of a fitted Gaussian, without the beam"),
    "size_min": Column("arcsec", "phys.angSize", "Minor FWHM of a fitted Gaussian, without the beam"),
    "pa": Column("deg", "pos.posAng", "Angle of that major axis, east of north"),
    "inclination": Column("deg", "src.orbital.inclination", "Inclination of a thin disc of that shape"),
    "comment": Column("", "meta.note", "Comments from input.edits"),
}
