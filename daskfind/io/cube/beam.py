"""The restoring beam, wherever a file keeps it. Beams are (major, minor, pa) in arcsec, arcsec and degrees."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import astropy.units as u
import numpy as np
from astropy.io import fits

from daskfind.core.errors import DaskfindError
from daskfind.io.cube.header import number, parse_unit, readable

_AIPS_BEAM = re.compile(r"BMAJ=\s*(\S+)\s+BMIN=\s*(\S+)\s+BPA=\s*(\S+)")


@dataclass(frozen=True)
class Beam:
    """FWHM along the axes in arcsec, position angle in degrees, and the geometric mean FWHM in pixels."""

    major: float
    minor: float
    pa: float
    pixels: float


def header_beam(header: fits.Header) -> np.ndarray | None:
    """The beam of the BMAJ cards, or else the last one that AIPS noted in HISTORY; shape (1, 3)."""
    cards = readable(header)
    if (major := number(cards, "BMAJ")) > 0:
        minor = number(cards, "BMIN")
        return np.array([[major * 3600, (minor if minor > 0 else major) * 3600, number(cards, "BPA")]])
    for note in reversed(_AIPS_BEAM.findall("\n".join(header.get("HISTORY", [])))):
        with suppress(ValueError):
            return mended(np.array([note], float) * [3600, 3600, 1])
    return None


def table_beams(table: fits.BinTableHDU, channels: int) -> np.ndarray | None:
    """The first polarisation's beams in a CASA BEAMS table; shape (channels, 3)."""
    rows, names = table.data, [name.upper() for name in table.columns.names]
    if not {"BMAJ", "BMIN", "BPA"} <= set(names) or not len(rows):
        return None
    if "POL" in names:
        rows = rows[rows["POL"] == rows["POL"].min()]
    channel = rows["CHAN"] if "CHAN" in names else np.arange(len(rows))
    inside = (channel >= 0) & (channel < channels)
    beams = np.full((channels, 3), np.nan)
    for column, (name, usual) in enumerate({"BMAJ": u.arcsec, "BMIN": u.arcsec, "BPA": u.deg}.items()):
        unit = parse_unit(str(table.columns[name].unit))
        scale = unit.to(usual) if unit is not None and unit.is_equivalent(usual) else 1
        beams[channel[inside], column] = rows[name][inside] * scale
    return mended(beams)


def given_beam(beam: Sequence[float]) -> np.ndarray:
    """The user's beam; shape (1, 3)."""
    if len(beam) != 3 or (beams := mended(np.array([beam], float))) is None:
        raise DaskfindError(f"a beam is a positive major and minor axis in arcsec, and an angle, not {beam}")
    return beams


def mended(beams: np.ndarray) -> np.ndarray | None:
    """Bad rows filled in from their neighbours; None if all are bad."""
    # CASA gives a flagged channel the smallest float32 as its beam.
    good = np.flatnonzero(np.isfinite(beams).all(axis=1) & (beams[:, :2] > 1e-9).all(axis=1))
    if not good.size:
        return None
    return np.column_stack([np.interp(np.arange(len(beams)), good, column) for column in beams[good].T])
