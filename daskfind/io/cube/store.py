"""The Zarr store: its layout, and reading it.

A shard holds whole channels. A chunk is a tile of one channel, followed by its CRC-32C. Chunks lie in their shard in
(z, y, x) order, so a window is a strided view of the file and needs no work per chunk.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import google_crc32c
import numpy as np

from daskfind.core.errors import DaskfindError
from daskfind.core.mapping import mapped
from daskfind.core.window import Grid, Triple, Window, triple
from daskfind.io.cube.axes import Axes
from daskfind.io.cube.content import files_digest
from daskfind.io.cube.cube import Cube
from daskfind.io.cube.readers import copy_finite

FORMAT = 1
ARRAY = "data"
SHARD_VOXELS = 2**25
_TILE = 64


def checksum(data: bytes | np.ndarray) -> bytes:
    return google_crc32c.value(data).to_bytes(4, "little")


@dataclass(frozen=True)
class Sharding:
    """A cube of `shape` in chunks of `tile` = (1, height, width), with `depth` channels to a shard."""

    shape: Triple
    tile: Triple
    depth: int

    @classmethod
    def choose(cls, shape: Triple) -> Sharding:
        height, width = (math.ceil(n / math.ceil(n / _TILE)) for n in shape[1:])
        return cls(shape, (1, height, width), min(max(SHARD_VOXELS // (shape[1] * shape[2]), 1), shape[0]))

    @property
    def counts(self) -> Triple:
        """Chunks along each axis of a full shard."""
        return Grid((self.depth, *self.shape[1:]), self.tile).counts

    @property
    def chunk(self) -> np.dtype:
        return np.dtype([("voxels", "<f4", self.tile[1:]), ("checksum", "<u4")])

    @property
    def shards(self) -> Grid:
        return Grid(self.shape, (self.depth, *self.shape[1:]))

    def index(self, channels: int) -> bytes:
        """The end of a shard that holds this many channels: each chunk's offset and length, and a checksum."""
        entries = np.full((math.prod(self.counts), 2), 2**64 - 1, "<u8")
        used = channels * math.prod(self.counts[1:])
        entries[:used, 0], entries[:used, 1] = np.arange(used) * self.chunk.itemsize, self.chunk.itemsize
        return entries.tobytes() + checksum(entries.tobytes())


def shard_path(store: Path, number: int) -> Path:
    return store / ARRAY / f"c.{number}.0.0"


def open_store(path: Path) -> Cube:
    """A store that `ingest` wrote, after a check that all of it is there."""
    try:
        attributes = json.loads((path / "zarr.json").read_bytes())["attributes"]["daskfind"]
    except FileNotFoundError, ValueError, KeyError, TypeError:
        raise DaskfindError("it is not a complete Zarr store from `daskfind ingest`") from None
    try:
        if attributes["format"] != FORMAT:
            raise DaskfindError(f"it has store format {attributes['format']}, not {FORMAT}: ingest it again")
        if not attributes["complete"]:
            raise DaskfindError("the Zarr store is incomplete")
        array = json.loads((path / ARRAY / "zarr.json").read_bytes())
        tile = triple(array["codecs"][0]["configuration"]["chunk_shape"])
        sharding = Sharding(triple(array["shape"]), tile, array["chunk_grid"]["configuration"]["chunk_shape"][0])
        axes = Axes(attributes["header"], np.array(attributes["beams"]) if attributes["beams"] else None)
        stats = [shard_path(path, number).stat() for number in range(len(sharding.shards))]
    except FileNotFoundError as error:
        raise DaskfindError(f"the Zarr store is incomplete: {Path(error.filename).name} is missing") from None
    except json.JSONDecodeError, LookupError, TypeError:
        raise DaskfindError("the Zarr store's metadata are damaged") from None
    rewritten = frozenset(number for number in range(len(stats)) if _is_rewritten(path, sharding, number))
    token = files_digest(path / ARRAY)
    return Cube(
        StoreReader(path, sharding, rewritten), sharding.shape, axes, token=token, path=path, random_access=True
    )


def _is_rewritten(store: Path, sharding: Sharding, number: int) -> bool:
    """Whether another program has put a shard's chunks in an order of its own."""
    path, channels = shard_path(store, number), sharding.shards[number].shape[0]
    size, index_size = path.stat().st_size, 16 * math.prod(sharding.counts) + 4
    if size < index_size:
        raise DaskfindError(f"the Zarr store is damaged: {path.name} is truncated")
    index, usual = mapped(path, size - index_size, size).tobytes(), sharding.index(channels)
    if index == usual and size == index_size + channels * math.prod(sharding.counts[1:]) * sharding.chunk.itemsize:
        return False
    if index == usual or checksum(index[:-4]) != index[-4:]:
        raise DaskfindError(f"the Zarr store is damaged: {path.name} is truncated or corrupt")
    return True


class StoreReader:
    def __init__(self, path: Path, sharding: Sharding, rewritten: frozenset[int]) -> None:
        self.path, self.rewritten = path, rewritten
        self.tile, self.counts, self.chunk = sharding.tile, sharding.counts, sharding.chunk

    def __call__(self, window: Window, out: np.ndarray) -> None:
        (z0, y0, x0), (z1, y1, x1), depth = window.start, window.stop, self.counts[0]
        for number in range(z0 // depth, (z1 - 1) // depth + 1):
            first, last = max(z0, number * depth), min(z1, (number + 1) * depth)
            read = self._through_zarr if number in self.rewritten else self._directly
            try:
                read(Window((first, y0, x0), (last, y1, x1)), out[first - z0 : last - z0])
            except (FileNotFoundError, ValueError) as error:
                raise DaskfindError(f"{self.path} is damaged in channels {first} to {last - 1}: {error}") from None

    def _through_zarr(self, window: Window, out: np.ndarray) -> None:
        import zarr

        copy_finite(np.asarray(zarr.open_array(self.path / ARRAY, mode="r")[window.slices]), out)

    def _directly(self, window: Window, out: np.ndarray) -> None:
        (z0, y0, x0), (z1, y1, x1) = window.start, window.stop
        (depth, rows, columns), (_, height, width), size = self.counts, self.tile, self.chunk.itemsize
        start = z0 % depth * rows * columns * size
        raw = mapped(shard_path(self.path, z0 // depth), start, start + (z1 - z0) * rows * columns * size)
        voxels = raw.view(self.chunk).reshape(-1, rows, columns)["voxels"].transpose(0, 1, 3, 2, 4)
        for y_tiles, y_inside, y_out in _runs(y0, y1, height):
            for x_tiles, x_inside, x_out in _runs(x0, x1, width):
                part = voxels[:, y_tiles, y_inside, x_tiles, x_inside]
                out[:, y_out, x_out].reshape(part.shape)[...] = part  # splitting axes always gives a view
        # Checking comes second so that any wait for the disk falls on the copy, which releases the GIL.
        touched = raw.reshape(-1, rows, columns * size)[:, y0 // height : (y1 - 1) // height + 1]
        touched = touched[..., x0 // width * size : ((x1 - 1) // width + 1) * size]
        sound = _sound_checksum(size, touched.shape[-1] // size)
        if any(google_crc32c.value(run) != sound for plane in touched for run in plane):
            raise ValueError("a checksum is wrong")


def _runs(start: int, stop: int, side: int) -> Iterator[tuple[slice, slice, slice]]:
    """A range as up to three runs of equal parts of tiles: which tiles, where in them, where in the range."""
    at = start
    while at < stop:
        tile, inside = divmod(at, side)
        length = min(side - inside, stop - at)
        count = (stop - at) // side if length == side else 1
        yield slice(tile, tile + count), slice(inside, inside + length), slice(at - start, at - start + count * length)
        at += count * length


@cache
def _sound_checksum(size: int, count: int) -> int:
    """The CRC of `count` sound chunks in a row. Each ends in its own CRC, so this does not depend on their voxels."""
    voxels = bytes(size - 4)
    return google_crc32c.value((voxels + checksum(voxels)) * count)
