"""Smoothed voxels to measure noise from. The cube's shape and beam alone choose them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from daskfind.core.scratch import scratch
from daskfind.core.simd import LANES
from daskfind.core.window import Grid, Triple, Window
from daskfind.detect.kernels import Kernel, halo_of
from daskfind.detect.smooth import SLAB_VOXELS, boxcar, read_padded, smooth_sky
from daskfind.io.cube import Cube

PATCH = (256, 128, 256)
SAMPLE_BEAMS, LARGEST_SAMPLE = 2**26 // 9, 2**28
"""Square beams times channels, and voxels at most. This many give the noise under a galaxy's kernel to 0.5%."""


def choose_patches(shape: Triple, beam: float) -> list[Window]:
    """The whole of a small cube; of a larger one a sample or 2%, in every channel and evenly over the sky."""
    grid, sample = Grid(shape, PATCH), min(round(SAMPLE_BEAMS * beam**2), LARGEST_SAMPLE)
    wanted = max(max(sample, math.prod(shape) // 50) * len(grid) // math.prod(shape), grid.counts[0])
    if wanted >= len(grid):
        return list(grid)
    # Steps of these irrational sizes never return to the same place on the sky.
    lattice = (np.arange(wanted)[:, None] + 0.5) * (1 / wanted, 0.7548776662, 0.5698402910) % 1
    chosen = np.ravel_multi_index(tuple((lattice * grid.counts).astype(int).T), grid.counts)
    return [grid[index] for index in np.unique(chosen).tolist()]


def stride_for(shape: Triple) -> int:
    """Neighbouring pixels say much the same, so a large cube is measured at every second or fourth row and column."""
    return 1 if math.prod(shape) <= 2**20 else 2 if math.prod(shape) <= 2**25 else 4


def smoothed_cubes(
    cube: Cube, kernels: Sequence[Kernel], window: Window, stride: int = 1, *, damped: bool = True
) -> Iterator[np.ndarray]:
    """Every `stride`-th row and column of the window, smoothed by each kernel in turn, with NaN at blanks.

    SoFiA's boxcars damp the edges of the field, which lowers the noise that it finds in a small one by up to a sixth.
    With `damped`, kernels of boxes do the same here, so that a threshold means the same.
    """
    outer = window.grown(halo_of(kernels, chained=False)) & Window.whole(cube.shape)
    channels, rows, columns = window.within(outer)
    shape = (outer.shape[0], *(-(-n // stride) for n in window.shape[1:]))
    skies = {sky: scratch(f"sky {sky.fwhm}", shape) for sky in {kernel.sky for kernel in kernels}}
    blank = np.zeros(shape, bool)
    words = columns.start // LANES, -(-columns.stop // LANES)
    for slab in outer.slabs(SLAB_VOXELS):
        data, valid = read_padded(cube, slab)
        part = slab.within(outer)[0]
        flags = np.unpackbits(valid[:, rows][:, ::stride].view(np.uint8), axis=2, bitorder="little")
        blank[part] = flags[:, :, columns][:, :, ::stride] == 0
        out = scratch("rows", (len(data), shape[1], data.shape[2]))
        for sky, planes in skies.items():
            smooth_sky(data, sky.weights, (rows.start, rows.stop, stride), words, out, 0)
            planes[part] = out[:, :, columns][:, :, ::stride]
    for sky, planes in skies.items():
        if damped and sky.boxes and sky.fwhm:
            planes *= np.outer(*(sky.damping(cube.shape[axis])[window.slices[axis]][::stride] for axis in (1, 2)))
    blanks = np.flatnonzero(blank[channels])
    for kernel in kernels:
        out, planes = scratch("smoothed", blank[channels].shape), skies[kernel.sky]
        boxcar(planes.reshape(len(planes), -1), kernel.width, channels.start, out.reshape(len(out), -1))
        out.reshape(-1)[blanks] = np.nan
        yield out
