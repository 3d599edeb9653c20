"""The table of absorption lines."""

import astropy.units as u
import numpy as np
from astropy.table import Column, Table

from daskfind.core.window import Triple
from daskfind.io.cube import Axes

LIMIT_SIGMAS, LIMIT_KMS = 3.0, 30.0
"""Limits are at 3σ. The integrated one is for a line of this width, which is typical of H I absorbers."""

# Unit, UCD and description. `voxel` is the cube's unit, and `width` km/s, or channels where those are unknown.
LINE_COLUMNS = frozendict(
    x=("pix", "pos.cartesian.x", "x of the line, or of the continuum source"),
    y=("pix", "pos.cartesian.y", "y of the line, or of the continuum source"),
    z=("pix", "pos.cartesian.z", "Channel of the line's centroid"),
    z_min=("pix", "pos.cartesian.z;stat.min", "First channel of the line"),
    z_max=("pix", "pos.cartesian.z;stat.max", "Last channel of the line"),
    w50=("width", "spect.line.width", "Width at half the depth"),
    depth=("voxel", "phot.flux.density", "Greatest depth, as a positive number, below any emission around it"),
    err_depth=("voxel", "stat.error;phot.flux.density", "Its error, or without a line the noise of one channel"),
    snr=("", "stat.snr", "Signal-to-noise ratio under the best kernel"),
    chance=("", "stat.probability", "Probability that noise gives a line as strong anywhere in the search"),
    in_emission=("", "meta.code", "Whether the line lies within emission"),
)
DEPTH_COLUMNS = frozendict(
    continuum=("voxel", "phot.flux.density;em.radio", "Peak of the continuum source, in the cube's beam"),
    tau_peak=("", "phys.absorption.opticalDepth", "Peak optical depth, if the source is wholly covered"),
    tau_limit=("", "phys.absorption.opticalDepth;stat.max", f"Optical depth of {LIMIT_SIGMAS:g} sigma in one channel"),
    tau_int=("width", "phys.absorption.opticalDepth", "Optical depth integrated over the line"),
    err_tau_int=("width", "stat.error;phys.absorption.opticalDepth", "Its error"),
    tau_int_limit=(
        "width",
        "phys.absorption.opticalDepth;stat.max",
        f"Integrated optical depth of {LIMIT_SIGMAS:g} sigma over {LIMIT_KMS:g} km/s",
    ),
)
ROW = np.dtype([(name, "f8") for name in (*LINE_COLUMNS, *DEPTH_COLUMNS)])
"""As tasks store a line: widths in channels, and NaN for what is not known."""


def rows_of(lines: list[dict[str, float]]) -> np.ndarray:
    return np.array([tuple(line.get(name, np.nan) for name in ROW.names or ()) for line in lines], ROW)


def tabulate_lines(rows: np.ndarray, axes: Axes, origin: Triple, *, optical_depths: bool) -> Table:
    """Stored rows with units and coordinates. `origin` is the position that the outputs give to the first voxel."""
    detected, kms = np.isfinite(rows["z"]), axes.channel_kms
    table = Table()

    def add(name: str, values: np.ndarray, unit: u.UnitBase | str, ucd: str, description: str) -> None:
        table[name] = Column(
            values, unit=u.Unit(unit) if unit != "" else None, description=description, meta={"ucd": ucd}
        )

    add("id", np.arange(1, len(rows) + 1), "", "meta.id", "Number of the row")
    add("detected", detected, "", "meta.code", "False for a continuum source without a line, which has only limits")
    z = np.nan_to_num(rows["z"])
    if axes.has_sky:
        kinds = {"ra": ("eq.ra", "eq.dec"), "l": ("galactic.lon", "galactic.lat")}.get(axes.sky_names[0], ("", ""))
        sky = axes.sky(rows["x"], rows["y"], z) if len(rows) else (z, z)
        for name, values, kind, what in zip(axes.sky_names, sky, kinds, ("Longitude", "Latitude"), strict=True):
            add(name, values, u.deg, f"pos.{kind}".strip("."), f"{what} of the line, or of the continuum source")
    if axes.has_spectral:
        spectral = axes.spectral(np.append(z, 0))[:-1]
        add(
            axes.spectral_name,
            np.where(detected, spectral.value, np.nan),
            spectral.unit,
            "spect",
            "Centroid of the line",
        )
    units = {"voxel": "" if axes.unit == u.one else axes.unit, "width": "km/s" if kms else "pix"}
    offsets = dict(zip("zyx", origin, strict=True))
    for name, (unit, ucd, description) in (LINE_COLUMNS | (DEPTH_COLUMNS if optical_depths else {})).items():
        values = rows[name] * (kms or 1) if unit == "width" else rows[name] + (offsets[name[0]] if unit == "pix" else 0)
        add(name, values == 1 if name == "in_emission" else values, units.get(unit, unit), ucd, description)
    return table
