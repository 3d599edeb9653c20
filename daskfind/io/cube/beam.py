"""The restoring beam, wherever a file keeps it. Beams are (major, minor, pa) in arcsec, arcsec and degrees."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import astropy.units as u
import numpy as np
from astropy.io import fits

from daskfind.core.errors import DaskfindError
from daskfind.io.cube.header import number
from daskfind.io.cube.units import parse_unit

_AIPS_BEAM = re.compile(r"BMAJ=\s*(\S+)\s+BMIN=\s*(\S+)\s+BPA=\s*(\S+)")
_OTHER_UNITS = frozendict(degrees=(3600, 3600, 1), arcsec=(1 / 3600, 1 / 3600, 1))
_POSSIBLE_PIXELS = 0.1, 300  # less than a factor of 3600, so that no beam is possible in both degrees and arcsec
USUAL_PIXELS = 1, 50  # a smaller beam is not sampled; a larger one is rare even in a smoothed cube


@dataclass(frozen=True)
class Beam:
    """A Gaussian beam.

    Attributes
    ----------
    major, minor : float
        The FWHM along its axes, in arcsec.
    pa : float
        The position angle of the major axis, in degrees.
    pixels : float
        The geometric mean of the two widths, in pixels.
    """

    major: float
    minor: float
    pa: float
    pixels: float


@dataclass(frozen=True)
class BeamTable:
    """Beams of shape (channels, 3) or (1, 3). Without `has_unit`, it is only a guess that the sizes are in arcsec."""

    rows: np.ndarray
    has_unit: bool = True


def choose_beams(
    header: fits.Header, channels: int, pixel: float | None, table: BeamTable | None
) -> tuple[np.ndarray | None, list[str]]:
    """The first beam that a file offers and that can be true.

    Parameters
    ----------
    header : astropy.io.fits.Header
        The file's header, with its HISTORY and the cards of each channel's beam.
    channels : int
        The length of the spectral axis.
    pixel : float or None
        The side of a pixel in arcsec. Without it, no beam can be judged.
    table : BeamTable or None
        The beams that the file keeps outside its header.

    Returns
    -------
    beams : numpy.ndarray or None
        Of shape (1, 3) or (channels, 3).
    notes : list of str
        A line for each beam that was passed over, or read in another unit than the usual one.
    """
    notes: list[str] = []
    for name, rows, other_unit in _offers(header, channels, table):
        if (beams := mended(rows)) is None:
            continue
        if pixel is None:
            return beams, notes
        if is_possible(beams, pixel):
            return _possible_rows(beams, pixel), notes
        size = f"{name} gives a beam of {size_in_pixels(beams, pixel):.3g} pixels"
        if other_unit and is_possible(beams := beams * _OTHER_UNITS[other_unit], pixel):
            return _possible_rows(beams, pixel), [*notes, f"{size}, so it is read in {other_unit}: see input.beam"]
        notes.append(f"{size}, which cannot be true, so it is not used")
    return None, notes


def size_in_pixels(beams: np.ndarray, pixel: float) -> float:
    """The geometric mean FWHM of the median beam, in pixels of `pixel` arcsec."""
    return float(np.sqrt(np.median(beams[:, :2], axis=0).prod()) / pixel)


def is_possible(beams: np.ndarray, pixel: float) -> bool:
    return _POSSIBLE_PIXELS[0] <= size_in_pixels(beams, pixel) <= _POSSIBLE_PIXELS[1]


def _possible_rows(beams: np.ndarray, pixel: float) -> np.ndarray | None:
    size = np.sqrt(beams[:, :2].prod(axis=1, keepdims=True)) / pixel
    return mended(np.where((size >= _POSSIBLE_PIXELS[0]) & (size <= _POSSIBLE_PIXELS[1]), beams, np.nan))


def _offers(header: fits.Header, channels: int, table: BeamTable | None) -> Iterator[tuple[str, np.ndarray, str]]:
    """Each place that may hold the beam, best first: its name, its rows, and the unit that a writer may have meant."""
    if table:
        yield "the table of beams", table.rows, "" if table.has_unit else "degrees"
    if numbers := sorted(int(key[4:]) for key in header if re.fullmatch(r"BMAJ\d+", key)):
        first = min(numbers[0], 1)  # WSClean counts channels from 1
        rows = np.array([_card_beam(header, str(n)) for n in range(first, max(first + channels, numbers[-1] + 1))])
        if len(rows) > channels and (known := mended(rows)) is not None:
            rows = np.median(known, axis=0, keepdims=True)  # the cube was cut from a longer one, at an unknown channel
        yield "BMAJ1", rows, "arcsec"
    yield "BMAJ", np.array([_card_beam(header, "")]), "arcsec"
    for note in reversed(_AIPS_BEAM.findall("\n".join(header.get("HISTORY", [])))):
        with suppress(ValueError):
            yield "HISTORY", np.array([note], float) * _OTHER_UNITS["degrees"], ""


def _card_beam(header: fits.Header, suffix: str) -> list[float]:
    major, minor, pa = (number(header, key + suffix) for key in ("BMAJ", "BMIN", "BPA"))
    return [major * 3600, (minor if minor > 0 else major) * 3600, pa]


def table_beams(table: fits.BinTableHDU, channels: int) -> BeamTable | None:
    """The first polarisation's beams in a CASA BEAMS table."""
    rows, names = table.data, [name.upper() for name in table.columns.names]
    if not {"BMAJ", "BMIN", "BPA"} <= set(names) or not len(rows):
        return None
    if "POL" in names:
        rows = rows[rows["POL"] == rows["POL"].min()]
    channel = rows["CHAN"] if "CHAN" in names else np.arange(len(rows))
    inside = (channel >= 0) & (channel < channels)
    beams, stated = np.full((channels, 3), np.nan), []
    for column, (name, usual) in enumerate({"BMAJ": u.arcsec, "BMIN": u.arcsec, "BPA": u.deg}.items()):
        unit = parse_unit(str(table.columns[name].unit))
        stated.append(unit is not None and unit.is_equivalent(usual))
        beams[channel[inside], column] = rows[name][inside] * (u.Unit(unit).to(usual) if stated[-1] else 1)
    return BeamTable(beams, has_unit=stated[0])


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
