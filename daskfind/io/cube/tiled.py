"""Windows from files that hold an array as uncompressed tiles: Zarr chunks, Zarr shards, CASA images and their masks.

Only the needed part of each tile is read, a megabyte at a time, and then copied to its place. The libraries of
these formats work chunk by chunk in Python: on our shards zarr takes 19 to 31 ns of CPU for a voxel and this about 1,
while a whole search takes about 20 and reads the cube several times.
"""

import math
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
lazy import google_crc32c

from daskfind.core.arrays import flattened
from daskfind.core.errors import DaskfindError
from daskfind.core.jit import jit
from daskfind.core.window import Triple, Window, triple
from daskfind.io.cube.readers import WORTH_SKIPPING, pread

CHECKSUM_BYTES = 4
_BATCH = 2**20  # bytes: what is read stays in the processor's cache until it is checked and copied


def checksum(data: bytes | np.ndarray) -> bytes:
    return google_crc32c.value(data).to_bytes(CHECKSUM_BYTES, "little")


@dataclass(frozen=True)
class Tiling:
    """Which tile holds each voxel of a cube, and where in it.

    Along z, y and x, `tile` is a tile's shape, `between` the step in tile numbers from one tile to the next, and
    `within` the step in values inside a tile. The first voxel is value `first_value` of tile `first_tile`. A tile
    holds `values` values, some of which may be of other polarisations.
    """

    tile: Triple
    between: Triple
    within: Triple
    first_tile: int
    first_value: int
    values: int

    @classmethod
    def of(cls, shape: tuple[int, ...], tile: tuple[int, ...], axes: Triple, start: tuple[int, ...]) -> Tiling:
        """For a C-ordered array of any `shape` in C-ordered tiles, whose cube lies along `axes` from `start` on."""
        counts = [-(-n // side) for n, side in zip(shape, tile, strict=True)]
        between, within = ([math.prod(sizes[n + 1 :]) for n in range(len(shape))] for sizes in (counts, tile))
        first_tile, first_value = np.divmod(start, tile)
        sides, steps, strides = (triple(values[n] for n in axes) for values in (tile, between, within))
        return cls(sides, steps, strides, int(first_tile @ between), int(first_value @ within), math.prod(tile))


@dataclass(frozen=True)
class Files:
    """The files in `folder` whose names are `pattern` filled with each index of an array of shape `counts`."""

    folder: Path
    pattern: str
    counts: tuple[int, ...] = (1,)

    def paths(self, numbers: np.ndarray) -> list[str]:
        folder, indices = str(self.folder), np.transpose(np.unravel_index(numbers, self.counts)).tolist()
        return [f"{folder}/{self.pattern.format(*index)}" for index in indices]


@dataclass(frozen=True)
class TiledReader:
    """Reads tiles of `dtype` that lie in order in `files`, `per_file` to each.

    With `checksums`, each tile ends in its CRC-32C. A missing file holds `fill`, or is an error if that is None.
    Tiles of booleans hold a bit for each voxel: they are a mask, and only blank the voxels where it is false.
    """

    files: Files
    per_file: int
    tiling: Tiling
    dtype: np.dtype
    checksums: bool = False
    fill: float | None = None

    def __call__(self, window: Window, out: np.ndarray) -> None:
        bits = 1 if self.dtype.kind == "b" else 8 * self.dtype.itemsize
        tile_bytes = -(-self.tiling.values * bits // 8) + CHECKSUM_BYTES * self.checksums
        tiles, first, last, boxes = self._parts(window, bits)
        starts = first * bits // 8
        sizes = -(-(last + 1) * bits // 8) - starts
        if self.checksums:  # which hold only for whole tiles
            starts[:], sizes[:] = 0, tile_bytes
        first = first - starts * 8 // bits
        files, places = np.divmod(tiles, self.per_file)
        starts += places * tile_bytes
        ends = np.cumsum(sizes)
        edges = _changes((ends - sizes) // _BATCH)
        buffer = np.empty(min(_BATCH + sizes.max(), ends[-1]), np.uint8)
        with flattened(out) as (flat, steps):
            for batch in map(slice, edges, edges[1:], strict=False):
                offsets = ends[batch] - sizes[batch] - (ends[batch.start] - sizes[batch.start])
                raw = buffer[: offsets[-1] + sizes[batch.stop - 1]]
                self._read(files[batch], starts[batch], sizes[batch], offsets, raw)
                if self.checksums and google_crc32c.value(raw) != _sound_checksum(tile_bytes, len(offsets)):
                    channels = f"channels {window.start[0]} to {window.stop[0] - 1}"
                    raise DaskfindError(f"{self.files.folder} is damaged: a checksum is wrong in {channels}")
                sources = offsets * 8 // bits + first[batch]
                if bits == 1:
                    good = np.unpackbits(raw, bitorder="little")
                    _blank(good, sources, self.tiling.within, boxes[batch], flat, steps)
                else:
                    with np.errstate(over="ignore"):
                        values = raw.view(self.dtype).astype(np.float32, copy=False)
                    _scatter(values, sources, self.tiling.within, boxes[batch], flat, steps)

    def _parts(self, window: Window, bits: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The window as boxes that each lie in one tile, in the order of storage.

        For each: its tile, its first and last value there, and its start in the window and its shape, in six columns.
        """
        tiling = self.tiling
        _, ny, nx = map(min, window.shape, tiling.tile, strict=True)
        gap = (tiling.within[0] - (ny - 1) * tiling.within[1] - nx * tiling.within[2]) * bits // 8
        # A tile's channels are read singly if much lies between their parts, or if they would overfill a batch.
        singly = gap > WORTH_SKIPPING or tiling.values * bits // 8 > _BATCH
        cuts = (1 if singly and tiling.within[0] == max(tiling.within) else tiling.tile[0], *tiling.tile[1:])
        spans = zip(window.start, window.stop, cuts, strict=True)
        lows = [np.maximum(np.arange(a - a % cut, b, cut), a) for a, b, cut in spans]
        low = np.stack(np.meshgrid(*lows, indexing="ij", copy=False), axis=-1).reshape(-1, 3)
        low = low[np.argsort(low // tiling.tile @ tiling.between, kind="stable")]
        shape = np.minimum((low // cuts + 1) * cuts, window.stop) - low
        index, inside = np.divmod(low, tiling.tile)
        first = inside @ tiling.within + tiling.first_value
        last = first + (shape - 1) @ tiling.within
        return index @ tiling.between + tiling.first_tile, first, last, np.hstack([low - window.start, shape])

    def _read(
        self, files: np.ndarray, starts: np.ndarray, sizes: np.ndarray, offsets: np.ndarray, raw: np.ndarray
    ) -> None:
        edges = _changes(files)
        limits = [*offsets[edges[:-1]].tolist(), len(raw)]
        for n, path in enumerate(self.files.paths(files[edges[:-1]])):
            parts, target = slice(edges[n], edges[n + 1]), raw[limits[n] : limits[n + 1]]
            try:
                file = os.open(path, os.O_RDONLY)
            except FileNotFoundError:
                if self.fill is None:
                    raise DaskfindError(f"{path} is missing") from None
                target.view(self.dtype)[:] = self.fill
                continue
            try:
                if not _read_spans(file, starts[parts], sizes[parts], target):
                    raise DaskfindError(f"{path} is truncated, or cannot be read")
            finally:
                os.close(file)


def _changes(values: np.ndarray) -> list[int]:
    """The edges of the runs of equal values."""
    return [0, *((values[1:] != values[:-1]).nonzero()[0] + 1).tolist(), len(values)]


@cache
def _sound_checksum(size: int, count: int) -> int:
    """The CRC of `count` sound tiles in a row. Each ends in its own CRC, so this does not depend on their voxels."""
    voxels = bytes(size - CHECKSUM_BYTES)
    return google_crc32c.value((voxels + checksum(voxels)) * count)


@jit
def _read_spans(file: int, starts: np.ndarray, sizes: np.ndarray, target: np.ndarray) -> bool:
    """Read ranges of bytes one after another into `target`, neighbours in one call; False if a read fails."""
    done = pending = 0
    for n in range(len(starts)):
        pending += sizes[n]
        end = starts[n] + sizes[n]
        if n + 1 == len(starts) or starts[n + 1] != end:
            if pread(file, target[done:].ctypes.data, pending, end - pending) != pending:
                return False
            done, pending = done + pending, 0
    return True


@jit
def _scatter(
    values: np.ndarray, sources: np.ndarray, within: Triple, boxes: np.ndarray, out: np.ndarray, steps: tuple
) -> None:
    """Copy each box from `values` to its place in the flat `out`, with NaN for infinities."""
    step = np.uint64(within[2])
    for n in range(len(boxes)):
        z0, y0, x0, nz, ny, nx = boxes[n]
        for z in range(nz):
            for y in range(ny):
                source = np.uint64(sources[n] + z * within[0] + y * within[1])
                target = np.uint64((z0 + z) * steps[0] + (y0 + y) * steps[1] + x0)
                for x in range(np.uint64(nx)):
                    value = values[source + (x if step == 1 else x * step)]  # the compiler vectorises the first case
                    out[target + x] = np.float32(np.nan) if abs(value) == np.float32(np.inf) else value


@jit
def _blank(
    good: np.ndarray, sources: np.ndarray, within: Triple, boxes: np.ndarray, out: np.ndarray, steps: tuple
) -> None:
    """Set the voxels of each box in the flat `out` to NaN where `good` is 0."""
    step = np.uint64(within[2])
    for n in range(len(boxes)):
        z0, y0, x0, nz, ny, nx = boxes[n]
        for z in range(nz):
            for y in range(ny):
                source = np.uint64(sources[n] + z * within[0] + y * within[1])
                target = np.uint64((z0 + z) * steps[0] + (y0 + y) * steps[1] + x0)
                for x in range(np.uint64(nx)):
                    if not good[source + (x if step == 1 else x * step)]:
                        out[target + x] = np.nan
