"""Windows of voxels from FITS files, gzipped FITS files and arrays, in any axis order and number format."""

import errno
import gzip
import math
import os
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from numba import types

from daskfind.core.arrays import flattened
from daskfind.core.errors import DaskfindError
from daskfind.core.jit import jit
from daskfind.core.mapping import mapped
from daskfind.core.window import Triple, Window, triple
from daskfind.io.cube.header import find_axes, lengths, number, stokes_i

NUMBER_FORMATS = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_RESIDENT = 2**25  # bytes of a file that one read may have in memory
_HUGE_PAGE = 2**21  # the most that touching one byte of a mapped file makes resident
_BUFFER = 2**22  # bytes: where a plane's part takes several calls, the system reads on far beyond it
WORTH_SKIPPING = 2**13  # a further call to the system costs about as much as copying this many bytes
pread: Any = types.ExternalFunction("pread", types.intp(types.intc, types.uintp, types.uintp, types.int64))


def copy_finite(values: np.ndarray, out: np.ndarray) -> None:
    """Copy to float32, with NaN for whatever is or becomes infinite."""
    with np.errstate(over="ignore"):
        np.copyto(out, values, casting="unsafe")
    out[np.isinf(out)] = np.nan


@jit
def _read_floats(file: int, offset: int, strides: tuple, out: np.ndarray, out_strides: tuple, shape: Triple) -> bool:
    """`copy_finite` from a file of big-endian float32 into flat uint32, a few rows at a time; False if a read fails.

    The file's strides are in bytes, and those of `out` in values. Astropy's `section` takes 3 times the CPU for
    whole rows, and 40 times for parts of rows.
    """
    nz, ny, nx = shape
    together = min(max(_BUFFER // strides[1], 1), ny) if strides[1] - 4 * nx <= WORTH_SKIPPING else 1
    buffer = np.empty((together - 1) * strides[1] // 4 + nx, np.uint32)
    for z in range(nz):
        for first in range(0, ny, together):
            rows = min(together, ny - first)
            size = (rows - 1) * strides[1] + 4 * nx
            if pread(file, buffer.ctypes.data, size, offset + z * strides[0] + first * strides[1]) != size:
                return False
            for y in range(rows):
                source, target = (
                    np.uint64(y * strides[1] // 4),
                    np.uint64(z * out_strides[0] + (first + y) * out_strides[1]),
                )
                for x in range(np.uint64(nx)):
                    word = buffer[source + x]
                    word = np.uint32(word << 24 | (word & 0xFF00) << 8 | (word >> 8) & 0xFF00 | word >> 24)
                    out[target + x] = np.uint32(0x7FC00000) if np.uint32(word & 0x7FFFFFFF) == 0x7F800000 else word
    return True


@dataclass(frozen=True)
class Coding:
    """What stored numbers mean: `blank` is no value, and any other is multiplied by `scale` and added to `zero`."""

    scale: float = 1.0
    zero: float = 0.0
    blank: float | None = None

    @classmethod
    def of(cls, header: fits.Header, dtype: np.dtype) -> Coding:
        blank = header.get("BLANK") if dtype.kind != "f" else None
        return cls(number(header, "BSCALE", default=1), number(header, "BZERO"), blank)

    def decode(self, stored: np.ndarray, out: np.ndarray) -> None:
        if self.scale == 1 and self.zero == 0:
            copy_finite(stored, out)
        else:  # in float64, a plane at a time: a large BZERO would swamp float32
            for values, target in zip(stored, out, strict=True):
                copy_finite(values * np.float64(self.scale) + self.zero, target)
        if self.blank is not None:
            out[stored == self.blank] = np.nan


@dataclass(frozen=True)
class Layout:
    """Where in a file each voxel is, and how it is coded. `strides` are in bytes along z, y and x."""

    offset: int
    strides: Triple
    dtype: np.dtype
    coding: Coding

    @classmethod
    def of(cls, header: fits.Header, offset: int) -> Layout:
        """The layout of Stokes I in an image whose data begin at byte `offset`."""
        dtype, axes = np.dtype(NUMBER_FORMATS[header["BITPIX"]]), find_axes(header)
        strides = {n + 1: dtype.itemsize * math.prod(lengths(header)[:n]) for n in range(header["NAXIS"])}
        offset += sum(stokes_i(header, n) * stride for n, stride in strides.items() if n not in axes)
        return cls(offset, triple(strides[n] for n in axes), dtype, Coding.of(header, dtype))

    def start(self, window: Window) -> int:
        """The byte at which a window's first voxel lies."""
        return self.offset + sum(a * step for a, step in zip(window.start, self.strides, strict=True))

    def pieces(self, window: Window, out: np.ndarray, *, gap: float) -> Iterator[tuple[int, int, np.ndarray]]:
        """Byte ranges, in file order, each with its part of `out`. Up to `gap` bytes between planes take memory."""
        slow = self.strides.index(max(self.strides))
        stride = self.strides[slow]
        first = self.start(window)
        reach = sum((n - 1) * step for n, step in zip(out.shape, self.strides, strict=True))
        plane = reach - (out.shape[slow] - 1) * stride + self.dtype.itemsize
        count = max(int(_RESIDENT // min(stride, plane + gap)), 1)
        for index in range(0, out.shape[slow], count):
            part = out[(slice(None),) * slow + (slice(index, index + count),)]
            start = first + index * stride
            yield start, start + (part.shape[slow] - 1) * stride + plane, part

    def decode(self, raw: np.ndarray, out: np.ndarray) -> None:
        """Fill `out` from the bytes of one piece."""
        self.coding.decode(np.ndarray(out.shape, self.dtype, raw, strides=self.strides), out)


@dataclass(frozen=True)
class FitsReader:
    path: Path
    layout: Layout

    def __call__(self, window: Window, out: np.ndarray) -> None:
        layout = self.layout
        if (layout.dtype, layout.coding, layout.strides[2]) == (">f4", Coding(), 4):
            return self._read_plain(window, out)
        for start, stop, part in layout.pieces(window, out, gap=_HUGE_PAGE):
            layout.decode(mapped(self.path, start, stop), part)

    def _read_plain(self, window: Window, out: np.ndarray) -> None:
        """What nearly every survey writes is worth a path of its own: mapping pages costs more than copying them."""
        start, strides = self.layout.start(window), self.layout.strides
        with self.path.open("rb", buffering=0) as file, flattened(out) as (flat, steps):
            if not _read_floats(file.fileno(), start, strides, flat.view(np.uint32), steps, out.shape):
                raise failed_read(self.path, self.layout.start(Window.voxel(n - 1 for n in window.stop)) + 4)


def failed_read(path: Path | str, end: int) -> Exception:
    """Why a file gave no bytes up to `end`. A fault of the file system is an `OSError`, which a cluster retries."""
    if Path(path).stat().st_size < end:
        return DaskfindError(f"{path} is truncated")
    return OSError(errno.EIO, os.strerror(errno.EIO), str(path))


class GzipReader:
    """Keeps its place in the stream, so that windows read in file order cost one pass in all."""

    def __init__(self, path: Path, layout: Layout, shape: Triple) -> None:
        self.path, self.layout, self.shape = path, layout, shape
        self._lock = threading.Lock()
        self._stream: gzip.GzipFile | None = None

    def __reduce__(self) -> tuple:
        return GzipReader, (self.path, self.layout, self.shape)

    def __del__(self) -> None:
        if self._stream:
            self._stream.close()

    def __call__(self, window: Window, out: np.ndarray) -> None:
        with self._lock, gzip_errors(str(self.path)):
            self._stream = self._stream or gzip.GzipFile(self.path)
            for start, stop, part in self.layout.pieces(window, out, gap=math.inf):
                self._stream.seek(start)
                if len(raw := self._stream.read(stop - start)) < stop - start:
                    raise EOFError("the data end early")
                self.layout.decode(np.frombuffer(raw, np.uint8), part)
            if window.stop == self.shape:
                self._stream.seek(0, os.SEEK_END)  # gzip checks its checksum only there


@contextmanager
def gzip_errors(subject: str = "it") -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DaskfindError(f"{subject} is truncated or damaged: {error}") from None


@contextmanager
def unpacking_errors(path: Path) -> Iterator[None]:
    """Each codec of astropy and zarr has an exception of its own for damaged data."""
    try:
        yield
    except Exception as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):  # not the data's fault
            raise
        raise DaskfindError(f"{path} is damaged: part of it cannot be unpacked ({error!s:.100})") from None


@dataclass(frozen=True)
class ArrayReader:
    """Reads anything that can be sliced like an array: NumPy, masked, dask, Zarr, xarray or HDF5.

    The cube lies along `axes`, and at `start` on all others. An image counts as having a further first axis.
    """

    array: Any
    axes: Triple = (0, 1, 2)
    start: tuple[int, ...] = (0, 0, 0)
    coding: Coding = Coding()

    def __call__(self, window: Window, out: np.ndarray) -> None:
        spans = dict(zip(self.axes, window.slices, strict=True))
        index = tuple(spans.get(n, slice(first, first + 1)) for n, first in enumerate(self.start))
        values = self.array[index[-self.array.ndim :]]
        values = np.asanyarray(values.compute() if hasattr(values, "compute") else values)
        values = np.moveaxis(values.reshape([s.stop - s.start for s in index]), self.axes, (0, 1, 2)).reshape(out.shape)
        self.coding.decode(np.asarray(values), out)
        if np.ma.is_masked(values):
            out[values.mask] = np.nan
