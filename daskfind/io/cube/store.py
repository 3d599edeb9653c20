"""The Zarr store: its layout, and reading it.

A shard holds whole channels. A chunk is a tile of one channel, followed by its CRC-32C. Chunks lie in their shard in
(z, y, x) order, so the place of each is known without the shard's index.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from daskfind.core.errors import DaskfindError
from daskfind.core.window import Grid, Triple, triple
from daskfind.io.cube.axes import Axes
from daskfind.io.cube.content import files_digest
from daskfind.io.cube.cube import Cube
from daskfind.io.cube.readers import ArrayReader
from daskfind.io.cube.tiled import Files, TiledReader, Tiling, checksum
from daskfind.io.cube.zarr_arrays import LazyZarr

FORMAT = 1
ARRAY = "data"
_SHARD = "c.{}.0.0"
SHARD_VOXELS = 2**25
_TILE = 16, 256  # low, so that the halo of a band of rows adds few bytes; wide, so that rows are copied in long runs


@dataclass(frozen=True)
class Sharding:
    """A cube of `shape` in chunks of `tile` = (1, height, width), with `depth` channels to a shard."""

    shape: Triple
    tile: Triple
    depth: int

    @classmethod
    def choose(cls, shape: Triple, chunk: Triple | None = None) -> Sharding:
        """Equal tiles near the best size. Tiles and shards line up with the source's `chunk`, to unpack it once."""
        sides = []
        for length, best, source in zip(shape[1:], _TILE, (chunk or shape)[1:], strict=True):
            divisors = [side for side in range(best // 4, best + 1) if source % side == 0 and source < length]
            sides.append(max(divisors, default=math.ceil(length / math.ceil(length / best))))
        deepest, layer = min(max(SHARD_VOXELS // (shape[1] * shape[2]), 1), shape[0]), chunk[0] if chunk else 1
        depth = max(n for n in range(1, deepest + 1) if n % layer == 0 or layer % n == 0 or n == shape[0])
        return cls(shape, triple((1, *sides)), depth)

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
    return store / ARRAY / _SHARD.format(number)


def is_store(path: Path) -> bool:
    """Whether a folder is a Zarr group that `ingest` wrote."""
    try:
        metadata = json.loads((path / "zarr.json").read_bytes())
        return metadata["node_type"] == "group" and "daskfind" in metadata["attributes"]
    except OSError, ValueError, KeyError, TypeError:
        return False


def open_store(path: Path) -> Cube:
    """A store that `ingest` wrote, after a check that all of it is there."""
    try:
        attributes = json.loads((path / "zarr.json").read_bytes())["attributes"]["daskfind"]
        if attributes["format"] != FORMAT:
            raise DaskfindError(f"it has store format {attributes['format']}, not {FORMAT}: ingest it again")
        if not attributes["complete"]:
            raise DaskfindError("the Zarr store is incomplete")
        array = json.loads((path / ARRAY / "zarr.json").read_bytes())
        shape, tile = triple(array["shape"]), triple(array["codecs"][0]["configuration"]["chunk_shape"])
        sharding = Sharding(shape, tile, array["chunk_grid"]["configuration"]["chunk_shape"][0])
        beams, spectrum = (np.array(attributes[key]) if attributes.get(key) else None for key in ("beams", "spectrum"))
        axes = Axes(attributes["header"], beams, spectrum, tuple(attributes.get("notes", ())))
        rewritten = [_is_rewritten(path, sharding, number) for number in range(len(sharding.shards))]
    except FileNotFoundError as error:
        raise DaskfindError(f"the Zarr store is incomplete: {Path(error.filename).name} is missing") from None
    except json.JSONDecodeError, LookupError, TypeError:
        raise DaskfindError("the Zarr store's metadata are damaged") from None
    token = files_digest(path / ARRAY)
    if any(rewritten):
        unpack = ArrayReader(LazyZarr(path / ARRAY, 3))
        return Cube(unpack, shape, axes, token=token, path=path, random_access=False, chunk=tile)
    files = Files(path / ARRAY, _SHARD, (len(sharding.shards),))
    tiling = Tiling.of(shape, tile, (0, 1, 2), (0, 0, 0))
    reader = TiledReader(files, math.prod(sharding.counts), tiling, np.dtype("<f4"), checksums=True)
    return Cube(reader, shape, axes, token=token, path=path, random_access=True)


def _is_rewritten(store: Path, sharding: Sharding, number: int) -> bool:
    """Whether another program has put a shard's chunks in an order of its own."""
    path, channels = shard_path(store, number), sharding.shards[number].shape[0]
    size, index_size = path.stat().st_size, 16 * math.prod(sharding.counts) + 4
    if size < index_size:
        raise DaskfindError(f"the Zarr store is damaged: {path.name} is truncated")
    index, usual = np.fromfile(path, np.uint8, offset=size - index_size).tobytes(), sharding.index(channels)
    if index == usual and size == index_size + channels * math.prod(sharding.counts[1:]) * sharding.chunk.itemsize:
        return False
    if index == usual or checksum(index[:-4]) != index[-4:]:
        raise DaskfindError(f"the Zarr store is damaged: {path.name} is truncated or corrupt")
    return True
