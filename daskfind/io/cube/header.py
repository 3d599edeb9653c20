"""From the headers that telescopes and packages really write to one standard form."""

import math
import re
import warnings
from contextlib import suppress

import astropy.units as u
import numpy as np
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
_AXIS_TYPES = (r"RA(-|$)|.LON", r"DEC(-|$)|.LAT", "|".join([*SPECTRAL, "FELO"]))
_POLARISATION = r"STOKES|POL"
_DOPPLER_FRAMES = {"LSR": "LSRK", "HEL": "BARYCENT", "OBS": "TOPOCENT"}
_STORAGE = r"SIMPLE|XTENSION|EXT(END|NAME|VER)|[PG]COUNT|BITPIX|BSCALE|BZERO|BLANK|DATA(MIN|MAX|SUM)|CHECKSUM|CASAMBM"
_KEPT = ("OBJECT", "TELESCOP", "INSTRUME", "BTYPE", "SPECSYS", "CELLSCAL")
_UNIT_NAMES = {name.lower(): name for name in ["Jy", "mJy", "uJy", "K", "mK", "Hz", "kHz", "MHz", "GHz"]}
_UNIT_NAMES |= {"degree": "deg", "degrees": "deg", "kelvin": "K", "bm": "beam", "sec": "s"}


def readable(header: fits.Header) -> fits.Header:
    """The cards that have a legal value, without commentary or anything on how the voxels were stored."""
    result = fits.Header()
    for card in header.cards:
        if not re.fullmatch(f"{_STORAGE}|HISTORY|COMMENT|", card.keyword) and card.keyword not in result:
            with warnings.catch_warnings(action="ignore"), suppress(fits.VerifyError, ValueError):
                if isinstance(card.value, str | int | float):
                    result[card.keyword] = card.value
    return result


def number(header: fits.Header, *keys: str, default: float = 0.0) -> float:
    """The first of these cards that holds a number, even if it is quoted or written as J2000."""
    for key in keys:
        with suppress(KeyError, ValueError):
            if math.isfinite(value := float(str(header[key]).lstrip("JB"))):
                return value
    return default


def text(header: fits.Header, key: str) -> str:
    return str(header.get(key, "")).strip().upper()


def parse_unit(spelling: str) -> u.UnitBase | None:
    """A unit in any letter case, such as JY/BEAM or KM/S; None if it is unknown."""
    spelling = re.sub(r"\s+[(\[][A-Za-z_*]+[)\]]$", "", spelling.strip())  # as in "K (Tmb)"
    # Letter case alone tells a megajansky from a millijansky.
    usual = re.sub(
        r"[A-Za-z]+", lambda m: m[0] if m[0] == "MJy" else _UNIT_NAMES.get(m[0].lower(), m[0].lower()), spelling
    )
    with warnings.catch_warnings(action="ignore"), suppress(ValueError):
        return u.Unit(usual)
    return None


def lengths(header: fits.Header) -> list[int]:
    """NAXIS1, NAXIS2, ..."""
    return [int(header[f"NAXIS{n + 1}"]) for n in range(header["NAXIS"])]


def find_axes(header: fits.Header) -> Triple:
    """The FITS numbers (from 1) of the spectral, latitude and longitude axes, that is of z, y and x."""
    length = dict(enumerate(lengths(header), 1))
    free = [n for n in length if not re.match(_POLARISATION, text(header, f"CTYPE{n}"))]
    if len(free) < 3:
        raise DaskfindError(f"it is a {len(free)}-D image, not a cube")
    named = [next((n for n in free if re.match(kind, text(header, f"CTYPE{n}"))), 0) for kind in _AXIS_TYPES]
    # Unnamed axes fill the gaps in the file's order, those of length 1 only if they are needed.
    unnamed = sorted((n for n in free if n not in named), key=lambda n: length[n] == 1)
    fillers = iter(sorted(unnamed[: named.count(0)]))
    order = [n or next(fillers) for n in named]
    if extra := [n for n in free if n not in order and length[n] > 1]:
        raise DaskfindError(f"axis {extra[0]} has {length[extra[0]]} planes but is not sky, spectrum or Stokes")
    return triple(reversed(order))


def stokes_i(header: fits.Header, axis: int) -> int:
    """The plane, from 0, of total intensity along an axis that is neither sky nor spectrum."""
    planes = header[f"NAXIS{axis}"]
    if planes == 1:
        return 0
    pixel, value, step = (number(header, f"{key}{axis}", default=1) for key in ("CRPIX", "CRVAL", "CDELT"))
    plane = round(pixel - 1 + (1 - value) / (step or 1))
    if text(header, f"CTYPE{axis}") != "STOKES":
        return 0  # no standard says what the values of other polarisation axes mean
    if not 0 <= plane < planes:
        raise DaskfindError(f"none of its {planes} polarisations is Stokes I")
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


def with_extra_axis(header: fits.Header) -> fits.Header:
    """The header with one more axis, of length 1."""
    result, added = header.copy(), header["NAXIS"] + 1
    result.update({"NAXIS": added, f"NAXIS{added}": 1})
    return result


def for_array(header: fits.Header, shape: tuple[int, ...]) -> fits.Header:
    """The header with an array's axes. Arrays often come with the Stokes axis indexed away, and headers with it."""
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


def standard(header: fits.Header) -> fits.Header:
    """Longitude, latitude and spectrum, in degrees and SI, by today's FITS standard.

    An axis that cannot be understood gets no coordinate cards.
    """
    spectral, lat, lon = find_axes(header)
    result = fits.Header(
        {"NAXIS": 3} | {f"NAXIS{i}": header[f"NAXIS{n}"] for i, n in enumerate((lon, lat, spectral), 1)}
    )
    result.update({key: str(header[key]) for key in _KEPT if text(header, key)})
    result.update(_sky_cards(header, lon, lat) | _spectral_cards(header, spectral))
    if spelling := str(header.get("BUNIT", "")).strip():
        unit = parse_unit(spelling)
        result["BUNIT"] = spelling if unit is None else unit.to_string().replace(" / ", "/")
    if number(header, "BMAJ") > 0:
        result.update({key: number(header, key) for key in ("BMAJ", "BMIN", "BPA")})
    return as_float_image(result)


def _steps(header: fits.Header, axes: list[int]) -> np.ndarray:
    """The matrix from pixel offsets to world offsets along these axes, from PC, CD or CROTA cards."""
    pairs = [(i, j) for i in axes for j in axes]
    pc = [(f"PC{i}_{j}", f"PC{i:02}_{j:02}", f"PC{i:03}{j:03}") for i, j in pairs]
    steps = np.diag([number(header, f"CDELT{n}") for n in axes])
    if any(key in header for keys in pc for key in keys):
        steps = np.diag([number(header, f"CDELT{n}", default=1) for n in axes])
        matrix = [number(header, *keys, default=i == j) for keys, (i, j) in zip(pc, pairs, strict=True)]
        return steps @ np.reshape(matrix, steps.shape)
    if any(cd := [number(header, f"CD{i}_{j}") for i, j in pairs]):
        return np.reshape(cd, steps.shape)
    if len(axes) == 2 and (angle := math.radians(number(header, f"CROTA{axes[1]}"))):
        return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) @ steps
    return steps


def _scale(header: fits.Header, axis: int, target: str) -> float:
    """The factor from an axis's unit to `target`, which is also the standard's default; 0 if there is none."""
    unit = parse_unit(str(header.get(f"CUNIT{axis}", "")).strip() or target)
    return float(unit.to(target)) if unit is not None and unit.is_equivalent(target) else 0.0


def _axis_cards(header: fits.Header, old: int, new: int, kind: str, unit: str, step: float) -> dict:
    return {
        f"CTYPE{new}": kind,
        f"CUNIT{new}": unit,
        f"CRPIX{new}": number(header, f"CRPIX{old}"),
        f"CRVAL{new}": number(header, f"CRVAL{old}") * _scale(header, old, unit),
        f"CDELT{new}": float(step),
    }


def _sky_cards(header: fits.Header, lon: int, lat: int) -> dict:
    kinds = [text(header, f"CTYPE{n}") for n in (lon, lat)]
    matrix = np.diag([_scale(header, n, "deg") for n in (lon, lat)]) @ _steps(header, [lon, lat])
    if not all(map(re.match, _AXIS_TYPES, kinds, strict=False)) or not np.linalg.det(matrix):
        return {}
    steps = np.copysign(np.hypot(*matrix.T), matrix.diagonal())
    cards = _axis_cards(header, lon, 1, kinds[0], "deg", steps[0])
    cards |= _axis_cards(header, lat, 2, kinds[1], "deg", steps[1])
    cards["CRVAL1"] %= 360
    if matrix[0, 1] or matrix[1, 0]:
        cards |= {f"PC{i + 1}_{j + 1}": matrix[i, j] / steps[i] for i, j in np.ndindex(2, 2)}
    for new, old in enumerate((lon, lat), 1):
        cards |= {f"PV{new}_{key.split('_')[1]}": number(header, key) for key in header[f"PV{old}_*"]}
    cards |= {key: number(header, key) for key in ("LONPOLE", "LATPOLE") if key in header}
    if kinds[0].startswith(("RA", "ELON")):
        equinox = number(header, "EQUINOX", "EPOCH")
        implied = "ICRS" if not equinox else "FK4" if equinox < 1984 else "FK5"
        cards["RADESYS"] = system = text(header, "RADESYS") or text(header, "RADECSYS") or implied
        if system != "ICRS":
            cards["EQUINOX"] = equinox or (1950.0 if system.startswith("FK4") else 2000.0)
    return cards


def _spectral_type(header: fits.Header, axis: int) -> str:
    """The standard's name for a spectral axis, which may follow the conventions of AIPS, GIPSY or GILDAS."""
    kind = text(header, f"CTYPE{axis}")
    if re.fullmatch(r"....(-(.2.|LOG|TAB))?", kind) and kind != "FELO":
        return kind
    if kind.startswith("FELO"):
        return "VOPT-F2W"
    if kind.startswith("VELO") and (reference := number(header, "VELREF")):
        return "VRAD" if reference > 256 else "VOPT"
    return kind[:4]


def _spectral_cards(header: fits.Header, axis: int) -> dict:
    kind = _spectral_type(header, axis)
    if kind[:4] not in SPECTRAL:
        return {}
    unit = SPECTRAL[kind[:4]][1]
    if not (step := _steps(header, [axis]).item() * _scale(header, axis, unit)):
        return {}
    cards = _axis_cards(header, axis, 3, kind, unit, step)
    if (rest := number(header, "RESTFRQ") or number(header, "RESTFREQ") or number(header, "FREQ0")) > 0:
        cards["RESTFRQ"] = rest
    elif (rest := number(header, "RESTWAV")) > 0:
        cards["RESTWAV"] = rest
    if frame := text(header, "SPECSYS") or _DOPPLER_FRAMES.get(text(header, f"CTYPE{axis}")[-3:]):
        cards["SPECSYS"] = frame
    return cards
