"""From the headers that telescopes and packages really write to one standard form."""

import math
import re

import numpy as np
from astropy.io import fits

from daskfind.io.cube.header import AXIS_TYPES, SPECTRAL, as_float_image, find_axes, number, text
from daskfind.io.cube.units import LOWEST_FREQUENCY, parse_unit, unit_text

_KEPT = ("OBJECT", "TELESCOP", "INSTRUME", "BTYPE", "SPECSYS", "CELLSCAL")
# By the suffix of CTYPE, in the order in which AIPS numbers them in VELREF.
_DOPPLER_FRAMES = frozendict(
    LSR="LSRK", HEL="BARYCENT", OBS="TOPOCENT", LSD="LSRD", GEO="GEOCENTR", SOU="SOURCE", GAL="GALACTOC"
)
_RADIO_VELREF = 256  # what AIPS adds to VELREF for the radio convention
_NARROWEST_CHANNEL = 10  # m/s: ALMA's finest channels are 13 m/s wide at 345 GHz
_WIDEST_CHANNEL_KMS = 100  # a cube with wider channels resolves no galaxy's line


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
        result["BUNIT"] = spelling if unit is None else unit_text(unit)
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


def _unstated_unit(header: fits.Header, axis: int, usual: str) -> str:
    """The standard's default unit, unless it would make the channels narrower than any spectrometer's."""
    return "km/s" if usual == "m/s" and abs(_steps(header, [axis]).item()) < _NARROWEST_CHANNEL else usual


def unit_doubts(header: fits.Header) -> list[str]:
    """A line for a rest frequency, and for a spectral axis without a unit, whose numbers do not suit SI."""
    axis, notes = find_axes(header)[0], []
    if 0 < (rest := _rest_frequency(header, axis)) < LOWEST_FREQUENCY:
        notes.append(f"a rest frequency of {rest:g} Hz cannot be true, so it is not used: set physical.rest_frequency")
    _, unit = SPECTRAL.get(_spectral_type(header, axis)[:4], ("", ""))
    step, value = abs(_steps(header, [axis]).item()), number(header, f"CRVAL{axis}")
    doubtful = {"m/s": step < _WIDEST_CHANNEL_KMS, "Hz": value < LOWEST_FREQUENCY}.get(unit)
    if step and doubtful and not text(header, f"CUNIT{axis}"):
        unit = _unstated_unit(header, axis, unit)
        notes.append(f"the spectral axis has no unit, and is read in {unit}: set CUNIT{axis}")
    return notes


def _scale(header: fits.Header, axis: int, target: str) -> float:
    """The factor from an axis's unit to `target`; 0 if there is none."""
    unit = parse_unit(str(header.get(f"CUNIT{axis}", "")).strip() or _unstated_unit(header, axis, target))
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
    kinds = [_axis_type(header, n) for n in (lon, lat)]
    matrix = np.diag([_scale(header, n, "deg") for n in (lon, lat)]) @ _steps(header, [lon, lat])
    if not all(map(re.match, AXIS_TYPES, kinds, strict=False)) or not np.linalg.det(matrix):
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


def _axis_type(header: fits.Header, axis: int) -> str:
    """CTYPE with the standard's number of dashes, and without a distortion's suffix: RA----SIN is RA---SIN."""
    name, *codes = re.findall(r"\w+", text(header, f"CTYPE{axis}")) or [""]
    return f"{name:-<4}-{codes[0]}" if codes else name


def _spectral_type(header: fits.Header, axis: int) -> str:
    """The standard's name for a spectral axis. The conventions of AIPS are read as wcslib and CASA read them."""
    name, _, code = _axis_type(header, axis).partition("-")
    if re.fullmatch(r".2.|LOG|TAB", code):
        return f"{name}-{code}"
    if name.startswith("FELO"):
        return "VOPT-F2W"
    if name.startswith("VELO") and ((reference := number(header, "VELREF")) or code):
        return "VRAD" if reference >= _RADIO_VELREF else "VOPT"
    return name[:4]


def _doppler_frame(header: fits.Header, axis: int) -> str | None:
    """SPECSYS, or else the frame in VELREF, or else that at the end of CTYPE."""
    by_number = dict(enumerate(_DOPPLER_FRAMES.values(), 1)).get(int(number(header, "VELREF")) % _RADIO_VELREF)
    suffix = _axis_type(header, axis)[5:].replace("LSRD", "LSD").replace("BAR", "HEL")
    return text(header, "SPECSYS") or by_number or _DOPPLER_FRAMES.get(suffix[:3])


def _rest_frequency(header: fits.Header, axis: int) -> float:
    """In Hz, or 0. A value too low for Hz is in the unit of the axis, as GIPSY writes it."""
    rest = number(header, "RESTFRQ") or number(header, "RESTFREQ") or number(header, "FREQ0")
    return rest * _scale(header, axis, "Hz") or rest if rest < LOWEST_FREQUENCY else rest


def _spectral_cards(header: fits.Header, axis: int) -> dict:
    kind = _spectral_type(header, axis)
    if kind[:4] not in SPECTRAL:
        return {}
    unit = SPECTRAL[kind[:4]][1]
    if not (step := _steps(header, [axis]).item() * _scale(header, axis, unit)):
        return {}
    cards = _axis_cards(header, axis, 3, kind, unit, step)
    if (rest := _rest_frequency(header, axis)) >= LOWEST_FREQUENCY:
        cards["RESTFRQ"] = rest
    elif (rest := number(header, "RESTWAV")) > 0:
        cards["RESTWAV"] = rest
    if frame := _doppler_frame(header, axis):
        cards["SPECSYS"] = frame
    return cards


def table_positions(header: fits.Header) -> np.ndarray:
    """Where each channel lies in the index of a -TAB axis's table (Greisen et al. 2006, section 6.1)."""
    axis = find_axes(header)[0]
    pixels = np.arange(1, header[f"NAXIS{axis}"] + 1) - number(header, f"CRPIX{axis}")
    return number(header, f"CRVAL{axis}") + (_steps(header, [axis]).item() or 1) * pixels


def with_spectrum(header: fits.Header, kind: str, unit: str, values: np.ndarray) -> fits.Header:
    """The header with a linear spectral axis of type `kind` that runs from the first of `values` to the last."""
    axis, result = find_axes(header)[0], header.copy()
    step = (values[-1] - values[0]) / (len(values) - 1) if len(values) > 1 else _steps(header, [axis]).item()
    del result[f"PS{axis}_*"], result[f"PV{axis}_*"]
    pixel = number(header, f"CRPIX{axis}", default=1)  # CELLSCAL refers to this channel
    result.update({f"CTYPE{axis}": kind, f"CUNIT{axis}": unit, f"CRPIX{axis}": pixel})
    result.update({f"CRVAL{axis}": float(values[0] + (pixel - 1) * step), f"CDELT{axis}": float(step)})
    for key in (f"PC{axis}_{axis}", f"PC{axis:02}_{axis:02}", f"PC{axis:03}{axis:03}"):
        result.remove(key, ignore_missing=True)
    if result["CD?_?"]:
        result[f"CD{axis}_{axis}"] = float(step)
    return result
