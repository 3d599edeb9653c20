"""FITS images of the whole field: cubes in the input's own axes, and maps.

Each file is written by the threads of this process alone, also on a cluster. A mask is quick to paint from its runs,
and a dense cube would pass through one host anyway if workers wrote parts to be joined. Workers do compute the moments.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from astropy.table import Table
from dask.system import CPU_COUNT
from numpy.typing import DTypeLike

from daskfind.config import Config
from daskfind.core.mask import Mask, paint, silhouette
from daskfind.core.mask.runs import grow
from daskfind.core.stored import Arrays
from daskfind.core.window import Grid, Triple, Window, triple
from daskfind.execution.batches import Batches
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Axes, Cube
from daskfind.io.cube.header import find_axes, lengths
from daskfind.measure import Imager
from daskfind.measure.patch import slab_shape, strips
from daskfind.measure.pictures import MAP_TYPES, MOMENT_COLUMNS
from daskfind.prepare.noise import Field
from daskfind.products.fitsfile import SparseImage, card_text, sparse_image, streamed_image
from daskfind.products.headers import Cards

FIELD_MAPS = {kind: MAP_TYPES[kind] for kind in ("mom0", "mom1", "mom2", "chan")}
_SLABS_PER_TASK = 8
_MOST_THREADS = 8  # more cannot write one file faster, and each holds a slab
_MOMENTS_VERSION = 1  # raise it whenever their numbers change

Voxels = Callable[[Window], np.ndarray | None]
"""Gives a window of an image, or None if it is all zero."""


def write_cube(
    work: Workspace, path: Path, voxels: Voxels, axes: Axes, *, dtype: DTypeLike = np.float32, unit: str = ""
) -> None:
    """A cube whose axes have the input's order, with its Stokes axis, so that imagers take it as a clean mask."""
    header = axes.original_header
    header["BUNIT"] = unit
    shape, numbers = lengths(header), find_axes(header)
    order = triple(np.argsort(numbers)[::-1])  # which of z, y and x is the file's slowest axis, and so on
    stored = triple(shape[numbers[axis] - 1] for axis in order)
    slabs = Grid(stored, slab_shape(stored))
    with sparse_image(path, tuple(shape[::-1]), dtype, card_text(header)) as image:
        task = partial(_write_slabs, image, voxels, slabs, order)
        _in_this_process(work).map(path.name.rpartition("_")[2], task, range(0, len(slabs), _SLABS_PER_TASK))


def _in_this_process(work: Workspace) -> Workspace:
    work.compute()
    return Workspace(work.folder, threads=min(work.threads or CPU_COUNT, _MOST_THREADS), local=True)


def _write_slabs(image: SparseImage, voxels: Voxels, slabs: Grid, order: Triple, first: int) -> None:
    for index in range(first, min(first + _SLABS_PER_TASK, len(slabs))):
        slab = slabs[index]
        start, stop = (triple(corner[order.index(axis)] for axis in range(3)) for corner in (slab.start, slab.stop))
        if (values := voxels(Window(start, stop))) is not None:
            image.write(int(np.ravel_multi_index(slab.start, slabs.shape)), values.transpose(order))


def labels(mask: Mask, window: Window) -> np.ndarray | None:
    runs = mask.runs(window)
    runs["label"].byteswap(inplace=True)  # far fewer than the voxels
    return paint(runs, window).view(np.dtype(np.int32).newbyteorder()) if len(runs) else None


def grown_labels(mask: Mask, channels: int, pixels: float, window: Window) -> np.ndarray | None:
    near = mask.runs(window.grown((channels, int(pixels), int(pixels))))
    return grow(near, window, channels, pixels) if len(near) else None


def detected(mask: Mask, window: Window) -> np.ndarray | None:
    runs = mask.runs(window)
    return (paint(runs, window) != 0).view(np.uint8) if len(runs) else None


def field_values(field: Field, window: Window) -> np.ndarray:
    return np.broadcast_to(field.evaluate(window), window.shape)


def write_maps(work: Workspace, paths: dict[str, Path], imager: Imager, catalogue: Table) -> None:
    """The FIELD_MAPS of all sources."""
    batches, grid = Batches.declare(work, "maps", catalogue, *MOMENT_COLUMNS), strips(imager.cube.shape)
    task = partial(_map_strip, _MOMENTS_VERSION, imager.cube, imager.mask, imager.config, batches, grid)
    stored, cards = work.declare("moments", task, len(grid)), Cards(imager)
    work.compute()
    for kind, dtype in FIELD_MAPS.items():
        with streamed_image(paths[kind], grid.shape[1:], dtype, cards.sky(kind, Window.whole(grid.shape))) as append:
            for index in range(len(grid)):
                append(stored[index][kind])


def _map_strip(_: int, cube: Cube, mask: Mask, config: Config, batches: Batches, grid: Grid, index: int) -> Arrays:
    maps = Imager(cube, mask, config).field(batches.table, grid[index])
    return {kind: getattr(maps, kind) for kind in FIELD_MAPS}


def write_sky_mask(work: Workspace, path: Path, imager: Imager) -> None:
    """Each pixel has the id of the source in its highest channel."""
    grid = strips(imager.cube.shape)
    with sparse_image(path, grid.shape[1:], np.int32, Cards(imager).sky("mask", Window.whole(grid.shape))) as image:
        _in_this_process(work).map("mask-2d", partial(_write_mask_strip, image, imager.mask, grid), range(len(grid)))


def _write_mask_strip(image: SparseImage, mask: Mask, grid: Grid, index: int) -> None:
    strip = grid[index]
    ids = np.zeros(strip.shape[1:], np.int32)
    for slab in strip.slabs(2**24):
        above = silhouette(mask.runs(slab), strip)
        np.copyto(ids, above, where=above != 0)
    image.write(strip.start[1] * grid.shape[2], ids)
