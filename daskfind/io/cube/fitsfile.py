"""Finding the cube in a FITS file."""

import gzip
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from daskfind.core.errors import DaskfindError
from daskfind.core.window import triple
from daskfind.io.cube import header as headers
from daskfind.io.cube.axes import interpolated
from daskfind.io.cube.beam import table_beams
from daskfind.io.cube.content import files_digest
from daskfind.io.cube.cube import Cube
from daskfind.io.cube.metadata import Channels, read_axes
from daskfind.io.cube.readers import (
    NUMBER_FORMATS,
    ArrayReader,
    FitsReader,
    GzipReader,
    Layout,
    gzip_errors,
    unpacking_errors,
)
from daskfind.io.cube.standard import table_positions

_BLOCK = 2880
_BEST_GZIP_RATIO = 1032


def open_fits(path: Path, *, images: bool = False) -> Cube:
    """The first cube in a file or its extensions; with `images`, a 2-D image counts as a cube of one channel."""
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    room = path.stat().st_size * (_BEST_GZIP_RATIO if zipped else 1)
    with _header_errors(), gzip_errors(), (gzip.open if zipped else open)(path, "rb") as stream:
        parts, tables = _parts(stream, room=room), dict[str, list[fits.BinTableHDU]]()
        stored, offset, position = _first_cube(parts)
        packed = _PackedImage(path, position, stored["ZNAXIS"]) if stored.get("ZIMAGE") else None
        header = packed.header() if packed else stored
        header = headers.as_one_channel(header) if images else header
        shape, spectral = headers.cube_shape(header), headers.find_axes(header)[0]
        lookup = headers.text(header, f"PS{spectral}_0")
        # Looking past the data costs a whole pass over a gzipped file.
        if not zipped or lookup or header.get("CASAMBM") or (header.get("EXTEND") and not read_axes(header).beam):
            tables = _tables(stream, _parts(stream, room=room) if lookup else parts, {"BEAMS", lookup} - {""})
        beams = next(filter(None, (table_beams(table, shape[0]) for table in tables.get("BEAMS", []))), None)
        axes = read_axes(header, beams=beams, channels=_listed_channels(header, tables.get(lookup, [])))
        layout = Layout.of(header, offset)
    token = files_digest(path), layout
    if packed:
        order, start = headers.planes(header)
        tile = [stored.get(f"ZTILE{n}", header["NAXIS1"] if n == 1 else 1) for n in headers.find_axes(header)]
        unpack = ArrayReader(packed, order, start, layout.coding)
        return Cube(unpack, shape, axes, token=token, path=path, random_access=False, chunk=triple(tile))
    reader = GzipReader(path, layout, shape) if zipped else FitsReader(path, layout)
    return Cube(reader, shape, axes, token=token, path=path, random_access=not zipped)


@dataclass(frozen=True)
class _PackedImage:
    """A tile-compressed image as a lazy array. Each window opens the file anew, so none of it stays in memory."""

    path: Path
    position: int
    ndim: int

    def header(self) -> fits.Header:
        return fits.getheader(self.path, self.position, do_not_scale_image_data=True)

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        with unpacking_errors(self.path), fits.open(self.path, do_not_scale_image_data=True) as file:
            return file[self.position].section[index]


@contextmanager
def _header_errors() -> Iterator[None]:
    """Astropy has many ways to refuse a header, and warns of faults that do not matter here."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except DaskfindError:
        raise
    except (OSError, ValueError, LookupError, TypeError, OverflowError, AssertionError, fits.VerifyError) as error:
        raise DaskfindError(f"its header is truncated or damaged ({str(error).strip()[:100]!r})") from None


def _parts(stream: Any, *, room: int) -> Iterator[tuple[fits.Header, int]]:
    """Each header and the offset of its data. Astropy's `open` would run through a gzipped cube to list them."""
    start = 0
    while stream.seek(start) == start and stream.read(8) == (b"XTENSION" if start else b"SIMPLE  "):
        stream.seek(start)
        header = fits.Header.fromfile(stream)
        offset, size = stream.tell(), _data_bytes(header)
        if offset + size > room:
            raise DaskfindError(f"it is truncated: the header claims {size:,} bytes, more than the file holds")
        yield header, offset
        start = offset + size + -size % _BLOCK
    if not start:
        raise DaskfindError("it is not a FITS file; daskfind reads FITS, CASA images and Zarr")


def _data_bytes(header: fits.Header) -> int:
    lengths = headers.lengths(header) or [0]
    if min(lengths) < 0:
        raise ValueError(lengths)
    return np.dtype(NUMBER_FORMATS[header["BITPIX"]]).itemsize * math.prod(lengths) + header.get("PCOUNT", 0)


def _first_cube(parts: Iterator[tuple[fits.Header, int]]) -> tuple[fits.Header, int, int]:
    """The first image of three axes or more, or else the first image: its header, its data's offset and its number."""
    flat = None
    for position, (header, offset) in enumerate(parts):
        if (header.get("ZIMAGE") or header.get("XTENSION", "IMAGE") == "IMAGE") and _data_bytes(header):
            if header["ZNAXIS" if header.get("ZIMAGE") else "NAXIS"] >= 3:
                return header, offset, position
            flat = flat or (header, offset, position)
    if flat is None:
        raise DaskfindError("it holds no image")
    return flat


def _tables(
    stream: Any, parts: Iterator[tuple[fits.Header, int]], names: set[str]
) -> dict[str, list[fits.BinTableHDU]]:
    """The binary tables with these names."""
    tables: dict[str, list[fits.BinTableHDU]] = {}
    for header, _ in parts:
        if (name := headers.text(header, "EXTNAME")) in names and header["XTENSION"] == "BINTABLE":
            size = _data_bytes(header)
            raw = header.tostring().encode() + stream.read(size) + bytes(-size % _BLOCK)
            tables.setdefault(name, []).append(fits.BinTableHDU.fromstring(raw))
    return tables


def _listed_channels(header: fits.Header, tables: list[fits.BinTableHDU]) -> Channels | None:
    """The coordinates of a spectral axis such as FREQ-TAB, from the table that its PS and PV cards name."""
    axis = headers.find_axes(header)[0]
    version = headers.number(header, f"PV{axis}_1", default=1)
    if not (table := next((table for table in tables if table.ver == version), None)):
        return None
    column, index_column = (headers.text(header, f"PS{axis}_{n}") for n in (1, 2))
    values = np.ravel(table.data[column]).astype(float)
    index = np.ravel(table.data[index_column]).astype(float) if index_column else np.arange(1.0, len(values) + 1)
    order = np.argsort(index, kind="stable")
    unit = str(header.get(f"CUNIT{axis}") or table.columns[column].unit or "")
    values = interpolated(table_positions(header), index[order], values[order])
    return Channels(headers.text(header, f"CTYPE{axis}")[:4], unit, values)
