"""Finding the cube in a FITS file."""

import gzip
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from daskfind.core.errors import DaskfindError
from daskfind.core.window import Window, triple
from daskfind.io.cube import header as headers
from daskfind.io.cube.axes import Axes
from daskfind.io.cube.beam import header_beam, table_beams
from daskfind.io.cube.content import files_digest
from daskfind.io.cube.cube import Cube
from daskfind.io.cube.readers import NUMBER_FORMATS, FitsReader, GzipReader, Layout, gzip_errors

_BLOCK = 2880
_BEST_GZIP_RATIO = 1032


def open_fits(path: Path, *, images: bool = False) -> Cube:
    """The first cube in a file or its extensions; with `images`, a 2-D image counts as a cube of one channel."""
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    status = path.stat()
    with _header_errors(), gzip_errors(), (gzip.open if zipped else open)(path, "rb") as stream:
        parts = _parts(stream, room=status.st_size * (_BEST_GZIP_RATIO if zipped else 1))
        header, offset = _first_cube(parts)
        if images and sum(n > 1 for n in headers.lengths(header)) < 3:
            header = headers.with_extra_axis(header)
        shape = triple(header[f"NAXIS{n}"] for n in headers.find_axes(header))
        beams = header_beam(header)
        # Looking past the data costs a whole pass over a gzipped file.
        if not zipped or header.get("CASAMBM") or (beams is None and header.get("EXTEND")):
            beams = next(_beam_tables(stream, parts, shape[0]), beams)
        layout = Layout.of(header, offset)
    reader = GzipReader(path, layout, shape) if zipped else FitsReader(path, layout)
    axes = Axes(headers.cut(headers.readable(header), Window.whole(shape)).tostring(), beams)
    token = files_digest(path), layout
    return Cube(reader, shape, axes, token=token, path=path, random_access=not zipped)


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
        raise DaskfindError("it is not a FITS file")


def _data_bytes(header: fits.Header) -> int:
    lengths = headers.lengths(header) or [0]
    if min(lengths) < 0:
        raise ValueError(lengths)
    return np.dtype(NUMBER_FORMATS[header["BITPIX"]]).itemsize * math.prod(lengths) + header.get("PCOUNT", 0)


def _first_cube(parts: Iterator[tuple[fits.Header, int]]) -> tuple[fits.Header, int]:
    """The first image of three axes or more, or else the first image."""
    flat = None
    for header, offset in parts:
        if header.get("ZIMAGE"):
            raise DaskfindError("it is tile-compressed: unpack it with funpack")
        if header.get("XTENSION", "IMAGE") == "IMAGE" and _data_bytes(header):
            if header["NAXIS"] >= 3:
                return header, offset
            flat = flat or (header, offset)
    if flat is None:
        raise DaskfindError("it holds no image")
    return flat


def _beam_tables(stream: Any, parts: Iterator[tuple[fits.Header, int]], channels: int) -> Iterator[np.ndarray]:
    for header, _ in parts:
        if header.get("EXTNAME") == "BEAMS" and header["XTENSION"] == "BINTABLE":
            size = _data_bytes(header)
            table = fits.BinTableHDU.fromstring(header.tostring().encode() + stream.read(size) + bytes(-size % _BLOCK))
            if (beams := table_beams(table, channels)) is not None:
                yield beams
