"""CASA images. casa-formats-io reads their tables; their voxels and masks are plain tiles."""

import math
import struct
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import astropy.units as u
import numpy as np
from astropy.io import fits
lazy from casa_formats_io.casa_low_level_io.table import CASATable

from daskfind.core.constants import LIGHT_KMS
from daskfind.core.errors import DaskfindError
from daskfind.core.window import Window
from daskfind.io.cube import header as headers
from daskfind.io.cube.axes import interpolated
from daskfind.io.cube.beam import BeamTable
from daskfind.io.cube.content import files_digest
from daskfind.io.cube.cube import Cube, Reader
from daskfind.io.cube.metadata import Channels, read_axes
from daskfind.io.cube.tiled import Files, TiledReader, Tiling

_TILES = "table.f0_TSM0"
_NUMBERS = frozendict(float="f4", double="f8", bool="?")
_STOKES = frozendict(I=1, Q=2, U=3, V=4, RR=-1, LL=-2, RL=-3, LR=-4, XX=-5, YY=-6, XY=-7, YX=-8)
_DOPPLER_FRAMES = frozendict(
    LSRK="LSRK", LSRD="LSRD", BARY="BARYCENT", TOPO="TOPOCENT", GEO="GEOCENTR", REST="SOURCE", GALACTO="GALACTOC",
    LGROUP="LOCALGRP", CMB="CMBDIPOL",
)  # fmt: skip
# The names of the two axes in FITS, and the cards of the frame.
_SKY_FRAMES: frozendict[str, tuple[str, str, dict]] = frozendict(
    J2000=("RA--", "DEC-", {"RADESYS": "FK5", "EQUINOX": 2000.0}),
    B1950=("RA--", "DEC-", {"RADESYS": "FK4", "EQUINOX": 1950.0}),
    B1950_VLA=("RA--", "DEC-", {"RADESYS": "FK4", "EQUINOX": 1979.9}),
    ICRS=("RA--", "DEC-", {"RADESYS": "ICRS"}),
    GALACTIC=("GLON", "GLAT", {}),
    SUPERGAL=("SLON", "SLAT", {}),
    ECLIPTIC=("ELON", "ELAT", {}),
)
_RADIO, _OPTICAL = 1, 2  # values of a spectral coordinate's nativeType

Record = dict[str, Any]


def open_casa(path: Path, *, images: bool = False) -> Cube:
    """An image with its default mask; with `images`, a 2-D image counts as a cube of one channel."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of the byte order of tables that are not images
            table = CASATable.read(str(path), endian=">")
        keywords = table.desc.keywords.as_dict()
        if "coords" not in keywords:
            raise DaskfindError("it is a CASA table, such as a measurement set, but not an image: image it first")
        header, channels = _header(keywords, table.column_set.data_managers[0].cube_shapes[0].tolist())
        header = headers.as_one_channel(header) if images else header
        shape = headers.cube_shape(header)
        reader: Reader = _tiles(path, table, header)
        if name := keywords.get("Image_defaultmask"):
            reader = _Masked(reader, _tiles(path / name, CASATable.read(str(path / name), endian=">"), header))
        axes = read_axes(header, beams=_beams(keywords.get("imageinfo", {})), channels=channels)
    except FileNotFoundError as error:
        raise DaskfindError(
            f"the CASA image is incomplete: {Path(error.filename).relative_to(path)} is missing"
        ) from None
    except (ValueError, LookupError, AttributeError, NotImplementedError, struct.error) as error:
        raise DaskfindError(f"its CASA tables cannot be read ({error!r:.100}): convert it with exportfits") from None
    return Cube(reader, shape, axes, token=files_digest(path), path=path, random_access=True)


@dataclass(frozen=True)
class _Masked:
    voxels: Reader
    mask: Reader

    def __call__(self, window: Window, out: np.ndarray) -> None:
        self.voxels(window, out)
        self.mask(window, out)


def _tiles(folder: Path, table: Any, header: fits.Header) -> TiledReader:
    manager, kind = table.column_set.data_managers[0], table.desc.column_description[0].value_type
    if kind not in _NUMBERS:
        raise DaskfindError(f"its values are {kind}, not real numbers")
    dtype = np.dtype(_NUMBERS[kind]).newbyteorder(">" if manager.big_endian else "<")
    shape = tuple(headers.lengths(header)[::-1])
    tile = (1, *manager.tile_shapes[0].tolist()[::-1])[-len(shape) :]
    count = math.prod(-(-n // side) for n, side in zip(shape, tile, strict=True))
    tile_bytes = -(-math.prod(tile) // 8) if kind == "bool" else math.prod(tile) * dtype.itemsize
    if (folder / _TILES).stat().st_size < count * tile_bytes:
        raise DaskfindError(f"{folder.name}/{_TILES} is truncated")
    return TiledReader(Files(folder, _TILES), count, Tiling.of(shape, tile, *headers.planes(header)), dtype)


def _header(keywords: Record, lengths: list[int]) -> tuple[fits.Header, Channels | None]:
    """The header that exportfits would write, and the channels if CASA lists them.

    The WCS of casa-formats-io does not serve: it drops the terms of the NCP projection, and the velocity convention.
    """
    coords, channels = keywords["coords"], None
    header = fits.Header({"BITPIX": -32, "NAXIS": len(lengths)} | {f"NAXIS{n}": k for n, k in enumerate(lengths, 1)})
    names = {"BUNIT": keywords.get("units"), "OBJECT": keywords.get("imageinfo", {}).get("objectname")}
    names |= {"TELESCOP": coords.get("telescope"), "CELLSCAL": keywords.get("miscinfo", {}).get("cellscal")}
    header.update({key: name for key, name in names.items() if name and name.isascii() and name.isprintable()})
    for key, record in coords.items():
        kind, number = key.rstrip("0123456789"), key.lstrip("abcdefghijklmnopqrstuvwxyz")
        axes = (np.ravel(coords.get(f"pixelmap{number}", -1)) + 1).tolist()
        if 0 in axes:  # no coordinate, or one whose axis was removed
            continue
        if kind == "direction" and record["system"] in _SKY_FRAMES:
            header.update(_sky_cards(record, axes))
        elif kind == "stokes":
            planes = [_STOKES.get(name, 0) for name in record["stokes"]]
            plane = planes.index(1) if 1 in planes else 0
            step = planes[1] - planes[0] if len(planes) > 1 else 1
            header.update(_linear_cards(axes[0], "STOKES", "", plane, planes[plane], step))
        elif kind == "spectral":
            cards, channels = _spectral_cards(record, axes[0], lengths[axes[0] - 1])
            header.update(cards)
    return header, channels


def _linear_cards(axis: int, kind: str, unit: str, pixel: float, value: float, step: float) -> Record:
    values = {"CTYPE": kind, "CUNIT": unit, "CRPIX": float(pixel) + 1, "CRVAL": float(value), "CDELT": float(step)}
    return {f"{key}{axis}": value for key, value in values.items()}


def _angle(value: float, unit: str, target: u.UnitBase) -> float:
    return float(u.Unit({"'": "arcmin", '"': "arcsec"}.get(unit, unit)).to(target, value))


def _sky_cards(record: Record, axes: list[int]) -> Record:
    names, frame = _SKY_FRAMES[record["system"]][:2], _SKY_FRAMES[record["system"]][2]
    cards = frame | {"LONPOLE": record["longpole"], "LATPOLE": record["latpole"]}
    for i, axis in enumerate(axes):
        value, step = (_angle(record[key][i], str(record["units"][i]), u.deg) for key in ("crval", "cdelt"))
        cards |= _linear_cards(axis, f"{names[i]}-{record['projection']}", "deg", record["crpix"][i], value, step)
        cards |= {f"PC{axis}_{other}": float(record["pc"][i, j]) for j, other in enumerate(axes)}
    terms = enumerate(np.ravel(record["projection_parameters"]).tolist(), record["projection"] != "ZPN")
    return cards | {f"PV{axes[1]}_{int(n)}": term for n, term in terms if term}


def _spectral_cards(record: Record, axis: int, count: int) -> tuple[Record, Channels | None]:
    """CASA keeps frequencies. An image that came with velocities gets them back, as its FITS file had them."""
    hertz, rest = u.Unit(record["unit"]).to(u.Hz), float(record["restfreq"])
    cards: Record = {"RESTFRQ": rest * hertz} if rest > 0 else {}
    cards |= {"SPECSYS": _DOPPLER_FRAMES[record["system"]]} if record["system"] in _DOPPLER_FRAMES else {}
    light, native = LIGHT_KMS * 1e3, record.get("nativeType") if rest > 0 else None
    if listed := record.get("tabular"):
        pixel, value, step = (listed[key][0] for key in ("crpix", "crval", "cdelt"))
        if len(listed["worldvalues"]) > 1:
            values = interpolated(np.arange(count), listed["pixelvalues"], listed["worldvalues"])
            channels = Channels("FREQ", str(listed["units"][0]), values)
            if native in (_RADIO, _OPTICAL):
                ratio = 1 - values / rest if native == _RADIO else rest / values - 1
                channels = Channels("VRAD" if native == _RADIO else "VOPT", "m/s", light * ratio)
            if channels.are_even or not Channels("FREQ", "", values).are_even:
                return cards | _linear_cards(axis, "FREQ", "Hz", pixel, value * hertz, step * hertz), channels
            pixel, value, step = 0, values[0], (values[-1] - values[0]) / (count - 1)
    else:
        pixel, value, step = (
            record["wcs"]["crpix"],
            record["wcs"]["crval"],
            record["wcs"]["cdelt"] * record["wcs"]["pc"],
        )
    if native == _RADIO:
        cards |= _linear_cards(axis, "VRAD", "m/s", pixel, light * (1 - value / rest), -light * step / rest)
    elif native == _OPTICAL:
        cards |= _linear_cards(
            axis, "VOPT-F2W", "m/s", pixel, light * (rest / value - 1), -light * rest * step / value**2
        )
    else:
        cards |= _linear_cards(axis, "FREQ", "Hz", pixel, value * hertz, step * hertz)
    return cards, None


def _beams(info: Record) -> BeamTable | None:
    """The image's one beam, or the beam of each channel in the first polarisation."""
    if planes := info.get("perplanebeams"):
        beams = [planes[f"*{n}"] for n in range(planes["nChannels"])]
    elif "restoringbeam" in info:
        beams = [info["restoringbeam"]]
    else:
        return None
    units = {"major": u.arcsec, "minor": u.arcsec, "positionangle": u.deg}
    return BeamTable(
        np.array([[_angle(b[k]["value"], b[k]["unit"], unit) for k, unit in units.items()] for b in beams])
    )
