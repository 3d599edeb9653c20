"""The cards of a FITS header, and which of its axes are sky, spectrum and polarisation."""

import math
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress

from astropy.io import fits

from daskfind.core.errors import DaskfindError
from daskfind.core.window import Triple, Window, triple

# For each spectral CTYPE: the catalogue's column, and the SI unit.
SPECTRAL = {
    "FREQ": ("freq", "Hz"),
    "VRAD": ("v_rad", "m/s"),
    "VOPT": ("v_opt", "m/s"),
    "VELO": ("v_app", "m/s"),
    "WAVE": ("wave", "m"),
    "AWAV": ("wave_air", "m"),
    "WAVN": ("wavenumber", "m-1"),
    "ZOPT": ("redshift", ""),
}
AXIS_TYPES = (r"RA(-|$)|.LON", r"DEC(-|$)|.LAT", "|".join([*SPECTRAL, "FELO"]))
_POLARISATION = r"STOKES|POL"
_STORAGE = r"SIMPLE|XTENSION|EXT(END|NAME|VER)|[PG]COUNT|BITPIX|BSCALE|BZERO|BLANK|DATA(MIN|MAX|SUM)|CHECKSUM|CASAMBM"
_CHANNEL_BEAMS = r"B(MAJ|MIN|PA)\d+"


def readable(header: fits.Header) -> fits.Header:
    """The cards that have a legal value, without commentary, each channel's beam, or how the voxels were stored."""
    result = fits.Header()
    for card in header.cards:
        if (
            not re.fullmatch(f"{_STORAGE}|{_CHANNEL_BEAMS}|HISTORY|COMMENT|", card.keyword)
            and card.keyword not in result
        ):
            with warnings.catch_warnings(action="ignore"), suppress(fits.VerifyError, ValueError):
                if isinstance(card.value, str | int | float):
                    result[card.keyword] = card.value
    return result


def number(header: fits.Header, *keys: str, default: float = 0.0) -> float:
    """The first of these cards that holds a number, even if it is quoted or written as J2000."""
    for key in keys:
        with suppress(KeyError, ValueError, fits.VerifyError):
            if math.isfinite(value := float(str(header[key]).lstrip("JB"))):
                return value
    return default


def text(header: fits.Header, key: str) -> str:
    return str(header.get(key, "")).strip().upper()


def lengths(header: fits.Header) -> list[int]:
    """NAXIS1, NAXIS2, ..."""
    return [int(header[f"NAXIS{n + 1}"]) for n in range(header["NAXIS"])]


def find_axes(header: fits.Header) -> Triple:
    """The FITS numbers (from 1) of the spectral, latitude and longitude axes, that is of z, y and x."""
    length = dict(enumerate(lengths(header), 1))
    free = [n for n in length if not re.match(_POLARISATION, text(header, f"CTYPE{n}"))]
    if len(free) < 3:
        raise DaskfindError(f"it is a {len(free)}-D image, not a cube")
    named = [next((n for n in free if re.match(kind, text(header, f"CTYPE{n}"))), 0) for kind in AXIS_TYPES]
    # Unnamed axes fill the gaps in the file's order, those of length 1 only if they are needed.
    unnamed = sorted((n for n in free if n not in named), key=lambda n: length[n] == 1)
    fillers = iter(sorted(unnamed[: named.count(0)]))
    order = [n or next(fillers) for n in named]
    if extra := [n for n in free if n not in order and length[n] > 1]:
        raise DaskfindError(f"axis {extra[0]} has {length[extra[0]]} planes but is not sky, spectrum or Stokes")
    return triple(reversed(order))


def planes(header: fits.Header) -> tuple[Triple, tuple[int, ...]]:
    """In NumPy's order of an array's axes: which are z, y and x, and where on each the Stokes I cube starts."""
    count, order = header["NAXIS"], find_axes(header)
    start = tuple(0 if n in order else stokes_i(header, n) for n in range(count, 0, -1))
    return triple(count - n for n in order), start


def cube_shape(header: fits.Header) -> Triple:
    """The lengths of z, y and x."""
    return triple(header[f"NAXIS{n}"] for n in find_axes(header))


def stokes_i(header: fits.Header, axis: int) -> int:
    """The plane, from 0, of total intensity along an axis that is neither sky nor spectrum."""
    count = header[f"NAXIS{axis}"]
    if count == 1:
        return 0
    pixel, value, step = (number(header, f"{key}{axis}", default=1) for key in ("CRPIX", "CRVAL", "CDELT"))
    plane = round(pixel - 1 + (1 - value) / (step or 1))
    if text(header, f"CTYPE{axis}") != "STOKES":
        return 0  # no standard says what the values of other polarisation axes mean
    if not 0 <= plane < count:
        raise DaskfindError(f"none of its {count} polarisations is Stokes I")
    return plane


def cut(header: fits.Header, window: Window) -> fits.Header:
    """The header of a window of the cube, in Stokes I, with the same axes in the same order."""
    result = header.copy()
    spans = dict(zip(find_axes(header), zip(window.start, window.shape, strict=True), strict=True))
    for n in range(1, header["NAXIS"] + 1):
        start, result[f"NAXIS{n}"] = spans.get(n) or (stokes_i(header, n), 1)
        if start:
            result[f"CRPIX{n}"] = number(header, f"CRPIX{n}") - start
    return result


def as_one_channel(header: fits.Header) -> fits.Header:
    """The header of an image with one more axis, of length 1; a cube's header as it is."""
    if sum(n > 1 for n in lengths(header)) >= 3:
        return header
    result, added = header.copy(), header["NAXIS"] + 1
    result.update({"NAXIS": added, f"NAXIS{added}": 1})
    return result


def renumbered(header: fits.Header, moves: Mapping[int, int]) -> fits.Header:
    """The header with the cards of each axis under its new number."""
    numbers = re.compile(r"(?:(?<=^NAXIS)|(?<=^C[A-Z]{4})|(?<=^P[CVS])|(?<=^(?:PC|CD)\d_)|(?<=^CD))\d")
    keys = (numbers.sub(lambda n: str(moves.get(int(n[0]), n[0])), key) for key in header)
    return fits.Header(list(zip(keys, header.values(), strict=True)))


def for_array(header: fits.Header, shape: tuple[int, ...]) -> fits.Header:
    """The header with an array's axes. Arrays often come with the Stokes axis indexed away, and headers with it."""
    stated = [header[key] for key in sorted(header, reverse=True) if re.fullmatch(r"NAXIS\d", key) and header[key] != 1]
    if stated != (real := [n for n in shape if n != 1]) and sorted(stated) == sorted(real):
        raise DaskfindError(f"the array has shape {shape}, but its header is for {tuple(stated)}: transpose it")
    result = header.copy()
    if len(shape) == 3 and re.match(_POLARISATION, text(header, "CTYPE3")):
        del result["C*3"], result["P*3*"]
        for key in (key for key in header if re.fullmatch(r"C[A-Z]{4}4|(PC|CD)0?4_0?4", key)):
            result[key.replace("4", "3")] = header[key]
    for key in [key for key in result if re.fullmatch(r"(NAXIS|C[A-Z]{4}|P[CV]0?\d_0?|CD\d_)\d|WCSAXES", key)]:
        if key == "WCSAXES" or max(map(int, re.findall(r"\d", key[:3] if key.startswith("PV") else key))) > len(shape):
            del result[key]
    result.update({"NAXIS": len(shape)} | {f"NAXIS{n}": int(length) for n, length in enumerate(shape[::-1], 1)})
    return result


def as_float_image(header: fits.Header) -> fits.Header:
    """The same cards after those that must open a primary float32 image."""
    result = fits.Header({"SIMPLE": True, "BITPIX": -32, "NAXIS": header["NAXIS"]})
    result.update({f"NAXIS{n}": length for n, length in enumerate(lengths(header), 1)})
    result.extend(header.cards, strip=False, unique=True)
    return result
