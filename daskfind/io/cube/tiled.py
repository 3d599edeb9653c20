"""Windows from files that hold an array as uncompressed tiles: Zarr chunks, Zarr shards, CASA images and their masks.

Only the needed part of each tile is read, a megabyte at a time, and then copied to its place. The libraries of
these formats work chunk by chunk in Python: on our shards zarr takes 19 to 31 ns of CPU for a voxel and this under 2,
while a whole search, which reads the cube several times, takes a few tens.
"""

import itertools
import math
import os
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy import google_crc32c

from daskfind.core.arrays import flattened
from daskfind.core.errors import DaskfindError
from daskfind.core.jit import jit
from daskfind.core.window import Triple, Window, triple
from daskfind.io.cube.readers import WORTH_SKIPPING, failed_read, pread

CHECKSUM_BYTES = 4
_BATCH = 2**20  # bytes: what is read stays in the processor's cache until it is checked and copied
# The part of a window that lies in one tile: its file, its bytes there, the place of its first value among those that
# its batch reads, and its start in the window and its shape.
_PART = np.dtype([(name, np.int64) for name in ("file", "start", "length", "source", "z", "y", "x", "nz", "ny", "nx")])


def checksum(data: bytes | np.ndarray) -> bytes:
    return google_crc32c.value(data).to_bytes(CHECKSUM_BYTES, "little")


class Tiling(NamedTuple):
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

    def path(self, number: int) -> str:
        index: list[int] = []
        for count in reversed(self.counts):
            number, last = divmod(number, count)
            index.insert(0, last)
        return f"{self.folder}/{self.pattern.format(*index)}"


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
        layout = bits, tile_bytes, self.per_file, self._depth(window, bits), _BATCH
        parts, batches = _plan(window.start, window.stop, self.tiling, self.checksums, *layout)
        buffer = np.empty(batches[:, 3].max(), np.uint8)
        with flattened(out) as (flat, steps):
            for number, group in itertools.groupby(batches.tolist(), key=itemgetter(0)):
                file = self._open(path := self.files.path(number))
                try:
                    for _, first, last, size in group:
                        raw, batch = buffer[:size], parts[first:last]
                        if file is None:
                            raw.view(self.dtype)[:] = self.fill
                        elif not _read_parts(file, batch, raw):
                            raise failed_read(path, (batch["start"] + batch["length"]).max())
                        if self.checksums and google_crc32c.value(raw) != _sound_checksum(tile_bytes, len(batch)):
                            raise DaskfindError(f"{path} is damaged: a checksum is wrong")
                        _scatter(self._values(raw), batch, self.tiling.within, flat, steps)
                finally:
                    if file is not None:
                        os.close(file)

    def _depth(self, window: Window, bits: int) -> int:
        """How many of a tile's channels to read at once: one if much lies between their parts, or they are large."""
        tile, within = self.tiling.tile, self.tiling.within
        _, ny, nx = map(min, window.shape, tile, strict=True)
        gap = (within[0] - (ny - 1) * within[1] - nx * within[2]) * bits // 8
        singly = gap > WORTH_SKIPPING or self.tiling.values * bits // 8 > _BATCH
        return 1 if singly and within[0] == max(within) else tile[0]

    def _open(self, path: str) -> int | None:
        try:
            return os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            if self.fill is None:
                raise DaskfindError(f"{path} is missing") from None
            return None

    def _values(self, raw: np.ndarray) -> np.ndarray:
        if self.dtype.kind == "b":
            return np.unpackbits(raw, bitorder="little")
        with np.errstate(over="ignore"):
            return raw.view(self.dtype).astype(np.float32, copy=False)


@cache
def _sound_checksum(size: int, count: int) -> int:
    """The CRC of `count` sound tiles in a row. Each ends in its own CRC, so this does not depend on their voxels."""
    voxels = bytes(size - CHECKSUM_BYTES)
    return google_crc32c.value((voxels + checksum(voxels)) * count)


@jit
def _plan(
    start: Triple,
    stop: Triple,
    tiling: Tiling,
    whole: bool,
    bits: int,
    tile_bytes: int,
    per_file: int,
    depth: int,
    limit: int,
) -> tuple[np.ndarray, np.ndarray]:
    """A window's `_PART`s of up to `depth` channels, which take only the bytes they need unless they are `whole` tiles.

    Also their batches of about `limit` bytes from one file. A row holds that file, the range of parts, and the bytes.
    """
    (tz, ty, tx), between, within = tiling.tile, tiling.between, tiling.within
    rows, columns = range(start[1] // ty, (stop[1] - 1) // ty + 1), range(start[2] // tx, (stop[2] - 1) // tx + 1)
    most = ((stop[0] - 1) // depth - start[0] // depth + 1) * len(rows) * len(columns)
    parts, batches, count, b = np.empty(most, _PART), np.zeros((most, 4), np.int64), 0, -1
    for k in range(start[0] // tz, (stop[0] - 1) // tz + 1):
        for j in rows:
            for i in columns:
                tile = tiling.first_tile + k * between[0] + j * between[1] + i * between[2]
                y, x, end = max(j * ty, start[1]), max(i * tx, start[2]), min((k + 1) * tz, stop[0])
                ny, nx = min((j + 1) * ty, stop[1]) - y, min((i + 1) * tx, stop[2]) - x
                for z in range(max(k * tz, start[0]), end, depth):
                    nz = min(depth, end - z)
                    first = tiling.first_value + z % tz * within[0] + y % ty * within[1] + x % tx * within[2]
                    last = first + (nz - 1) * within[0] + (ny - 1) * within[1] + (nx - 1) * within[2]
                    low, high = (0, tile_bytes) if whole else (first * bits // 8, ((last + 1) * bits + 7) // 8)
                    part = parts[count]
                    part.file, part.start, part.length = (
                        tile // per_file,
                        tile % per_file * tile_bytes + low,
                        high - low,
                    )
                    if b < 0 or part.file != batches[b, 0] or batches[b, 3] >= limit:
                        b += 1
                        batches[b, 0], batches[b, 1] = part.file, count
                    part.source = first + (batches[b, 3] - low) * 8 // bits
                    part.z, part.y, part.x = z - start[0], y - start[1], x - start[2]
                    part.nz, part.ny, part.nx = nz, ny, nx
                    count += 1
                    batches[b, 2], batches[b, 3] = count, batches[b, 3] + part.length
    return parts, batches[: b + 1]


@jit
def _read_parts(file: int, parts: np.ndarray, target: np.ndarray) -> bool:
    """Read the parts' bytes one after another into `target`, neighbours in one call; False if a read fails."""
    done = pending = 0
    for n in range(len(parts)):
        pending += parts[n].length
        end = parts[n].start + parts[n].length
        if n + 1 == len(parts) or parts[n + 1].start != end:
            if pread(file, target[done:].ctypes.data, pending, end - pending) != pending:
                return False
            done, pending = done + pending, 0
    return True


@jit
def _scatter(values: np.ndarray, parts: np.ndarray, within: Triple, out: np.ndarray, steps: tuple) -> None:
    """Copy each part from float32 `values` to its place in the flat `out`, with NaN for infinities.

    Values of one byte are a mask, whose zeros blank what is there.
    """
    step, is_mask = np.uint64(within[2]), values.itemsize == 1
    for part in parts:
        for z in range(part.nz):
            for y in range(part.ny):
                source = np.uint64(part.source + z * within[0] + y * within[1])
                target = np.uint64((part.z + z) * steps[0] + (part.y + y) * steps[1] + part.x)
                for x in range(np.uint64(part.nx)):
                    value = values[source + (x if step == 1 else x * step)]  # the compiler vectorises the first case
                    if not is_mask:
                        out[target + x] = np.float32(np.nan) if abs(value) == np.float32(np.inf) else np.float32(value)
                    elif not value:
                        out[target + x] = np.nan
