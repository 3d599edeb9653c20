"""Copying any cube into a Zarr store, in fixed memory."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
lazy import dask
lazy import google_crc32c
lazy import zarr
lazy from zarr.codecs import Crc32cCodec

from daskfind.core.errors import DaskfindError
from daskfind.core.files import atomic, refuse_existing
from daskfind.core.window import Grid, Triple, Window, triple
from daskfind.io.cube.cube import Cube
from daskfind.io.cube.opening import open_cube
from daskfind.io.cube.store import ARRAY, FORMAT, SHARD_VOXELS, Sharding, is_store, open_store, shard_path

_PIECE_VOXELS = 2**21


def ingest(source: Any, target: str | os.PathLike, *, header: Any = None, overwrite: bool = False) -> Cube:
    """Copy a cube into a Zarr store with checksums.

    It runs on the active `distributed.Client` if there is one, and else on dask's threads.

    Parameters
    ----------
    source, header
        Anything that `open_cube` takes.
    target : path
        The folder to write. It takes this name only when it is complete.
    overwrite : bool
        Replace a store of that name. No other file or folder is ever replaced.

    Returns
    -------
    Cube
        The store, opened.
    """
    cube, path = open_cube(source, header), Path(target).expanduser().resolve()
    _check_target(cube, path, overwrite)
    sharding = Sharding.choose(cube.shape, cube.chunk)
    in_parallel = cube.random_access or bool(cube.path and cube.chunk)
    # Gzip is read in order. A dask array is computed in parallel already, and gains from large pieces.
    piece = _piece_shape(sharding, cube.chunk or (1, 1, 1), _PIECE_VOXELS if in_parallel else SHARD_VOXELS)
    step = -(-piece[0] // sharding.depth)
    tasks = [range(first, min(first + step, len(sharding.shards))) for first in range(0, len(sharding.shards), step)]
    with atomic(path) as partial:
        group = _create(partial, cube, sharding)
        if in_parallel:
            dask.compute([dask.delayed(_write_shards)(cube, sharding, partial, shards, piece) for shards in tasks])
        else:
            for shards in tasks:
                _write_shards(cube, sharding, partial, shards, piece)
        axes = cube.axes
        lists = {
            key: None if rows is None else rows.tolist()
            for key, rows in (("beams", axes.beams), ("spectrum", axes.spectrum))
        }
        group.attrs["daskfind"] = {
            "format": FORMAT,
            "complete": True,
            "header": axes.cards,
            "notes": axes.notes,
        } | lists
    return open_store(path)


def _check_target(cube: Cube, path: Path, overwrite: bool) -> None:
    if cube.path and cube.path.resolve().is_relative_to(path):
        raise DaskfindError(f"cannot write to {path}: it holds the input")
    if path.exists() and not is_store(path):
        raise DaskfindError(f"{path} exists and is not a store that daskfind wrote: remove it or choose another name")
    refuse_existing(path, overwrite=overwrite)


def _create(path: Path, cube: Cube, sharding: Sharding) -> Any:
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


def _piece_shape(sharding: Sharding, chunk: Triple, voxels: int) -> Triple:
    """Whole tiles that cover a chunk of the source, repeated along x, then y, then z up to about `voxels`."""
    piece = [-(-side // step) * step for side, step in zip(chunk, sharding.tile, strict=True)]
    for axis in (2, 1, 0):
        room = (sharding.depth, *sharding.shape[1:])[axis]
        piece[axis] *= max(min(voxels // math.prod(piece), -(-room // piece[axis])), 1)
    return triple(piece)


def _write_shards(cube: Cube, sharding: Sharding, store: Path, numbers: range, piece: Triple) -> None:
    """Write some neighbouring shards, which no other task touches.

    The zarr library would hold a whole shard in memory, and takes 15 times the CPU: 50 ns a voxel.
    """
    shards, (_, rows, columns) = {number: sharding.shards[number] for number in numbers}, sharding.counts
    for number, shard in shards.items():
        with shard_path(store, number).open("wb") as file:
            file.seek(shard.shape[0] * rows * columns * sharding.chunk.itemsize)
            file.write(sharding.index(shard.shape[0]))
    whole = Window.around(list(shards.values()))
    for window in (part.shifted(whole.start) for part in Grid(whole.shape, piece)):
        voxels, (z0, y0, x0) = cube.read(window), window.start
        for number in sharding.shards.touching(window):
            with shard_path(store, number).open("r+b") as file:
                for z in range(max(shards[number].start[0], z0), min(shards[number].stop[0], window.stop[0])):
                    first = (z % sharding.depth * rows + y0 // sharding.tile[1]) * columns + x0 // sharding.tile[2]
                    chunks = _chunks(voxels[z - z0], sharding)
                    for row, run in enumerate(chunks.reshape(1, -1) if chunks.shape[1] == columns else chunks):
                        file.seek((first + row * columns) * chunks.itemsize)
                        file.write(run.data)


def _chunks(plane: np.ndarray, sharding: Sharding) -> np.ndarray:
    """Part of a channel as rows of tiles with their checksums, padded with NaN."""
    _, height, width = sharding.tile
    if any(padding := (-plane.shape[0] % height, -plane.shape[1] % width)):
        plane = np.pad(plane, [(0, n) for n in padding], constant_values=np.nan)
    chunks = np.empty((len(plane) // height, plane.shape[1] // width), sharding.chunk)
    chunks["voxels"] = plane.reshape(len(chunks), height, -1, width).swapaxes(1, 2)
    flat = chunks.ravel()
    flat["checksum"] = [google_crc32c.value(tile) for tile in flat["voxels"]]
    return chunks
