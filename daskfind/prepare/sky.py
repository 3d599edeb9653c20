"""Maps of the sky that are fitted to whole spectra, one tile at a time."""

from collections.abc import Callable
from functools import partial

import numpy as np

from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Grid
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube

TILE_VOXELS = 2**24
CACHED_VOXELS = 2**17

Fit = Callable[[np.ndarray], np.ndarray]
"""Turns spectra of shape (n, nz) into values of shape (count, n)."""


def declare_maps(work: Workspace, name: str, cube: Cube, fit: Fit, count: int) -> Stored:
    """Task `i` of the result stores the whole of "map" `i`, so that any window can slice it."""
    nz, _, nx = cube.shape
    pixels = max(TILE_VOXELS // nz, 1)
    grid = Grid(cube.shape, (nz, max(pixels // nx, 1), min(pixels, nx)))
    tiles = work.declare(name, partial(_fit_tile, cube, fit, grid), len(grid))
    return work.declare(f"{name}-maps", partial(_join, tiles, grid), count)


def _fit_tile(cube: Cube, fit: Fit, grid: Grid, index: int) -> Arrays:
    nz, ny, nx = grid[index].shape
    data = cube.read(grid[index]).reshape(nz, -1)
    step = max(CACHED_VOXELS // nz, 16)
    # Copying a narrow band before turning it keeps the slow, strided reads in the cache.
    parts = [fit(data[:, start : start + step].copy().T.copy()) for start in range(0, ny * nx, step)]
    return {"maps": np.hstack(parts, dtype=np.float32).reshape(-1, ny, nx)}


def _join(tiles: Stored, grid: Grid, layer: int) -> Arrays:
    whole = np.empty(grid.shape[1:], np.float32)
    for index, tile in enumerate(grid):
        whole[tile.slices[1:]] = tiles[index]["maps"][layer]
    return {"map": whole}
