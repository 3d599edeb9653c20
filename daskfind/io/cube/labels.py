"""A FITS header for an array from Zarr or xarray, from its attributes or else from its coordinates."""

import json
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import astropy.units as u
import numpy as np
from astropy.io import fits
lazy from astropy.wcs import WCS

from daskfind.core.errors import DaskfindError
from daskfind.io.cube import header as headers
from daskfind.io.cube.metadata import Channels
from daskfind.io.cube.units import parse_unit

_USUAL_NAMES = "data", "cube", "image", "sky", "flux"
_HEADER_ATTRIBUTES = "header", "fits_header", "fitsheader", "wcs"
_KEYWORD = (
    r"C(TYPE|UNIT|RVAL|RPIX|DELT|ROTA)\d|(PC|CD|PV)\d+_\d+|L(ON|AT)POLE|RADESYS|EQUINOX"
    r"|B(UNIT|MAJ|MIN|PA)|RESTFRE?Q|SPECSYS|VELREF"
)
_OTHER_NAMES = frozendict(UNITS="BUNIT", UNIT="BUNIT", REST_FREQUENCY="RESTFRQ", REST_FREQ="RESTFRQ")
# For the names of dimensions and coordinates, in lower case: the FITS type of the axis.
_KINDS = frozendict(
    {
        r"ra|ra_deg|right_?ascension": "RA--",
        r"dec|dec_deg|declination": "DEC-",
        r"glon|galactic_longitude": "GLON",
        r"glat|galactic_latitude": "GLAT",
        r"freq.*|nu": "FREQ",
        r"v_?rad|radio_velocity": "VRAD",
        r"v_?opt|optical_velocity|cz": "VOPT",
        r"v|vel|velo|velocity": "VELO",
        r"wave|wavelength": "WAVE",
        r"stokes|pol|polari[sz]ation": "STOKES",
    }
)
# For dimensions without world coordinates: whether they are x, y or z.
_PIXEL_KINDS = frozendict({r"x|l|lon.*": "XLON", r"y|m|lat.*": "XLAT", r"z|chan|channel|spectral.*": "FREQ"})
_SKY_SAMPLES = 5  # along each axis: enough to tell projections apart
_MISFIT_PIXELS = 0.25  # well under the error of any source's position


@dataclass(frozen=True)
class Variable:
    """A lazy array, with the names of its dimensions (which may be none) and its attributes."""

    values: Any
    dims: tuple[str, ...]
    attrs: Mapping[str, Any]


def as_header(given: Any) -> fits.Header:
    """A header from its text or its cards, a mapping or its JSON, a list of pairs, or a WCS."""
    if isinstance(given, fits.Header):
        return given
    if hasattr(given, "to_header"):
        return given.to_header()
    if isinstance(given, str) and given.startswith("{"):
        given = json.loads(given)
    elif isinstance(given, list) and all(isinstance(card, str) for card in given):
        given = "\n".join([*given, ""])
    with warnings.catch_warnings(action="ignore"):
        if isinstance(given, str):
            return fits.Header.fromstring(re.sub(r"\s+\n", "\n", given), sep="\n" if "\n" in given else "")
        header = fits.Header()
        for key, value, *_ in given.items() if isinstance(given, Mapping) else given:
            with suppress(ValueError):  # JSON can hold what FITS cannot
                header[key] = value
        return header


def cube_among(dimensions: Mapping[str, int], example: str, *, fewest: int = 3) -> str:
    """The name of the cube among arrays with these numbers of axes. `example` shows a user how to name one."""
    most = min(max(dimensions.values(), default=0), 3)
    names = sorted(name for name, count in dimensions.items() if count >= max(most, fewest))
    usual = [name for name in names if name.lower() in _USUAL_NAMES]
    if not names:
        raise DaskfindError(
            f"it holds no array of {fewest} axes or more: name the array, as in {example.format('NAME')}"
        )
    if len(names) > 1 and len(usual) != 1:
        raise DaskfindError(f"it holds the arrays {', '.join(names)}: name one, as in {example.format(names[0])}")
    return (usual or names)[0]


def labelled_header(array: Variable, coordinates: Mapping[str, Variable]) -> tuple[fits.Header, Channels | None]:
    """The header of an array, and its channels if a coordinate lists them."""
    attributes = {name.lower(): value for name, value in array.attrs.items()}
    try:
        header = as_header(next((attributes[name] for name in _HEADER_ATTRIBUTES if name in attributes), {}))
    except TypeError, ValueError:
        raise DaskfindError("its header attribute holds neither FITS cards nor a mapping of keywords") from None
    named = {_OTHER_NAMES.get(name.upper(), name.upper()): value for name, value in array.attrs.items()}
    header = header.copy()
    header.extend(as_header({k: v for k, v in named.items() if re.fullmatch(_KEYWORD, k)}), unique=True)
    axis = {dim: len(array.dims) - n for n, dim in enumerate(array.dims)}
    if header["CTYPE?"] or not array.dims:
        return _in_order(header, {n: _kind(dim, _KINDS | _PIXEL_KINDS) for dim, n in axis.items()}), None
    for dim, n in axis.items():
        header[f"CTYPE{n}"] = _kind(dim, _KINDS | _PIXEL_KINDS)
    # Where two coordinates are of one kind, or on one axis, that which is named as its dimension comes last and counts.
    usable = sorted((name for name in coordinates if set(coordinates[name].dims) <= set(axis)), key=axis.__contains__)
    known = {kind: coordinates[name] for name in usable if coordinates[name].dims and (kind := _kind(name, _KINDS))}
    if stokes := known.get("STOKES"):
        header.update(_stokes_cards(np.asarray(stokes.values[:]).tolist(), axis[stokes.dims[0]]))
    for lon, lat in (("RA--", "DEC-"), ("GLON", "GLAT")):
        if lon in known and lat in known:
            header.update(_sky_cards(known[lon], known[lat], (lon, lat), axis))
            break
    if not (kind := next((kind for kind in reversed(known) if kind in headers.SPECTRAL), "")):
        return header, None
    spectral = known[kind]
    header[f"CTYPE{axis[spectral.dims[0]]}"] = kind
    convention = str(spectral.attrs.get("doppler_type", spectral.attrs.get("doppler_convention"))).lower()
    kind = {"radio": "VRAD", "optical": "VOPT"}.get(convention, kind) if kind == "VELO" else kind
    return header, Channels(kind, _unit(spectral), np.asarray(spectral.values[:], float))


def _in_order(header: fits.Header, kinds: Mapping[int, str]) -> fits.Header:
    """The header with its axes where the names of the dimensions put them: xarray keeps attributes as it transposes."""
    moves = {}
    for pattern in (*headers.AXIS_TYPES, "STOKES"):
        old = [int(key[-1]) for key in header["CTYPE?"] if re.match(pattern, headers.text(header, key))]
        new = [n for n, kind in kinds.items() if re.match(pattern, kind)]
        if len(old) == len(new) == 1:
            moves[old[0]] = new[0]
    return headers.renumbered(header, moves) if set(moves) == set(moves.values()) else header


def _kind(name: str, kinds: Mapping[str, str]) -> str:
    return next((kind for pattern, kind in kinds.items() if re.fullmatch(pattern, name.lower())), "")


def _unit(variable: Variable) -> str:
    return str(np.ravel(variable.attrs.get("units", variable.attrs.get("unit", "")))[0])


def _stokes_cards(names: list, axis: int) -> dict[str, Any]:
    intensity = [n for n, name in enumerate(names) if name in ("I", "i", b"I", 1)]
    if len(names) > 1 and not intensity:
        raise DaskfindError(f"none of its {len(names)} polarisations is Stokes I")
    return {f"CTYPE{axis}": "STOKES", f"CRVAL{axis}": 1, f"CDELT{axis}": 1, f"CRPIX{axis}": 1 + sum(intensity[:1])}


def _sky_cards(lon: Variable, lat: Variable, kinds: tuple[str, str], axis: Mapping[str, int]) -> dict[str, Any]:
    """The projection that best reproduces a sample of the coordinates; no cards if none does."""
    dims = list(dict.fromkeys([*lon.dims[::-1], *lat.dims]))
    lengths = {dim: n for part in (lon, lat) for dim, n in zip(part.dims, part.values.shape, strict=True)}
    if len(dims) != 2:
        return {}
    picks = {dim: np.linspace(0, lengths[dim] - 1, _SKY_SAMPLES).astype(int) for dim in dims}
    pixels = np.stack(np.meshgrid(*picks.values(), indexing="ij"), axis=-1).reshape(-1, 2)
    world = np.column_stack([_degrees(part, pixels[:, [dims.index(dim) for dim in part.dims]]) for part in (lon, lat)])
    if not np.isfinite(world).all():
        return {}
    centre = world[len(world) // 2]
    # Separate axes of longitude and latitude are a plate carrée, whose reference lies on the equator.
    trials = [("CAR", [centre[0], 0]), ("SIN", centre), ("TAN", centre)]
    misfit, code, reference, matrix, origin = min(
        (_fit(pixels, world, *trial) for trial in trials), key=lambda fit: fit[0]
    )
    if misfit > _MISFIT_PIXELS:
        return {}
    order = [0, 1] if abs(matrix[0, 0]) >= abs(matrix[0, 1]) else [1, 0]
    numbers, cards = [axis[dims[n]] for n in order], dict[str, Any]()
    for i, n in enumerate(numbers):
        step = matrix[i, order[i]]
        cards |= {f"CTYPE{n}": f"{kinds[i]}-{code}", f"CUNIT{n}": "deg", f"CRVAL{n}": float(reference[i])}
        cards |= {f"CRPIX{n}": origin[order[i]] + 1, f"CDELT{n}": step}
        cards |= {f"PC{n}_{m}": round(matrix[i, order[j]] / step, 9) for j, m in enumerate(numbers)}
    return cards


def _degrees(coordinate: Variable, places: np.ndarray) -> np.ndarray:
    unit = parse_unit(re.sub(r"_\w+", "", _unit(coordinate)) or "deg")  # as in degrees_east
    scale = unit.to(u.deg) if unit is not None and unit.is_equivalent(u.deg) else np.nan
    return np.array([float(coordinate.values[tuple(place)]) for place in places.tolist()]) * scale


def _fit(pixels: np.ndarray, world: np.ndarray, code: str, reference: Any) -> tuple:
    """The largest misfit in pixels, the projection, its reference in degrees, its matrix and its reference pixel."""
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval = [f"RA---{code}", f"DEC--{code}"], reference
    plane = wcs.wcs_world2pix(world, 1)
    if not np.isfinite(plane).all():
        return np.inf, code, reference, None, None
    *matrix, offset = np.linalg.lstsq(np.column_stack([pixels, np.ones(len(pixels))]), plane)[0]
    inverse = np.linalg.pinv(matrix)
    return abs((plane - offset) @ inverse - pixels).max(), code, reference, np.transpose(matrix), -offset @ inverse
