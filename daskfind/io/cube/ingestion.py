"""Copying any cube into a Zarr store, in fixed memory."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from daskfind.core.errors import DaskfindError
from daskfind.core.files import atomic, refuse_existing
from daskfind.core.window import Grid, Window
from daskfind.io.cube.cube import Cube
from daskfind.io.cube.opening import open_cube
from daskfind.io.cube.store import ARRAY, FORMAT, SHARD_VOXELS, Sharding, open_store, shard_path

_PIECE_VOXELS = 2**20


def ingest(source: Any, target: str | os.PathLike, *, overwrite: bool = False) -> Cube:
    """Copy a cube, or anything that `open_cube` takes, into a Zarr store with checksums; return it opened.

    Runs on the active `distributed.Client` if there is one, and else on dask's threads.
    """
    import dask

    cube, path = open_cube(source), Path(target).expanduser().resolve()
    _check_target(cube, path, overwrite)
    sharding = Sharding.choose(cube.shape)
    numbers = range(len(sharding.shards))
    with atomic(path) as partial:
        group = _create(partial, cube, sharding)
        if cube.random_access:
            write = dask.delayed(_write_shard)
            dask.compute([write(cube, sharding, partial, number, _PIECE_VOXELS) for number in numbers])
        else:
            # In order, for gzip; in large pieces, because each read of a dask array computes all chunks that it meets.
            for number in numbers:
                _write_shard(cube, sharding, partial, number, SHARD_VOXELS)
        beams = cube.axes.beams
        group.attrs["daskfind"] = {
            "format": FORMAT,
            "complete": True,
            "header": cube.axes.cards,
            "beams": None if beams is None else beams.tolist(),
        }
    return open_store(path)


def _check_target(cube: Cube, path: Path, overwrite: bool) -> None:
    if cube.path and cube.path.resolve().is_relative_to(path):
        raise DaskfindError(f"cannot write to {path}: it holds the input")
    if path.exists() and not (path / ARRAY / "zarr.json").exists():
        raise DaskfindError(f"{path} exists and is not a cube's Zarr store: remove it or choose another name")
    refuse_existing(path, overwrite=overwrite)


def _create(path: Path, cube: Cube, sharding: Sharding) -> Any:
    import zarr
    from zarr.codecs import Crc32cCodec

    group = zarr.create_group(path, zarr_format=3)
    group.create_array(
        ARRAY,
        shape=cube.shape,
        dtype="<f4",
        chunks=sharding.tile,
        shards=tuple(n * side for n, side in zip(sharding.counts, sharding.tile, strict=True)),
        compressors=Crc32cCodec(),
        fill_value=np.nan,
        chunk_key_encoding={"name": "default", "separator": "."},
        dimension_names=("z", "y", "x"),
        attributes={"units": str(cube.axes.unit)},
    )
    return group


def _write_shard(cube: Cube, sharding: Sharding, store: Path, number: int, piece_voxels: int) -> None:
    shard, height = sharding.shards[number], sharding.tile[1]
    with shard_path(store, number).open("wb") as file:
        for piece in _pieces(shard, piece_voxels, height):
            for plane in cube.read(piece):
                for y in range(0, len(plane), height):
                    file.write(_chunks(plane[y : y + height], sharding).data)
        file.write(sharding.index(shard.shape[0]))


def _pieces(shard: Window, voxels: int, height: int) -> Iterator[Window]:
    """Runs of channels, or bands of whole tiles where one channel is too large, in the order of storage."""
    for slab in shard.slabs(voxels):
        depth, _, width = slab.shape
        rows = -(-voxels // (width * height)) * height
        yield from (band.shifted(slab.start) for band in Grid(slab.shape, (depth, rows, width)))


def _chunks(band: np.ndarray, sharding: Sharding) -> np.ndarray:
    """One row of tiles as they are stored, padded with NaN."""
    (_, height, width), columns = sharding.tile, sharding.counts[2]
    if band.shape != (height, columns * width):
        padded = np.full((height, columns * width), np.nan, np.float32)
        padded[: len(band), : band.shape[1]] = band
        band = padded
    chunks = np.empty(columns, sharding.chunk)
    chunks["voxels"] = band.reshape(height, columns, width).swapaxes(0, 1)
    chunks["checksum"] = [google_crc32c.value(tile) for tile in chunks["voxels"]]
    return chunks
