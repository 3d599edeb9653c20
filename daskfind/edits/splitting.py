"""Dividing one source among seeds, by a watershed of its slightly smoothed emission."""

import heapq
import math

import numpy as np
lazy from scipy import ndimage

from daskfind.core.constants import FWHM_PER_SIGMA, MAD_TO_STD
from daskfind.core.jit import jit
from daskfind.core.mask import Mask, bounds, find_runs, joined, paint
from daskfind.core.window import Window
from daskfind.io.cube import Cube

MOST_CELLS = 2**22
"""A larger source is divided on a coarser grid, so that memory stays fixed."""
LINE_SHARE, BEAM_SHARE = 0.1, 0.7
"""The smoothing's FWHM, as shares of the source's channels and of the beam: it calms noise, and keeps close pairs."""
LEAST_CONTRAST = 3.0
"""By how many σ a peak must rise above its saddle, for a lone seed to part it from the rest."""


def split_source(cube: Cube, mask: Mask, source: np.void, seeds: np.ndarray) -> np.ndarray:
    """A source's runs, labelled from 1 by the seed whose slopes they lie on.

    Parameters
    ----------
    cube : Cube
        The searched cube.
    mask, source
        The mask, and the source's row of `Sources.table`.
    seeds : ndarray
        Fractional (z, y, x), of shape (parts, 3). A z of NaN means the brightest channel there. A lone seed gets a
        second at the peak that the deepest saddle parts from it, if there is one.
    """
    box, beam = bounds(source), cube.axes.beam_pixels
    window = box.grown((1, math.ceil(beam), math.ceil(beam))) & Window.whole(cube.shape)
    step = math.ceil((window.size / MOST_CELLS) ** (1 / 3))
    slabs = list(window.slabs(step * window.shape[1] * window.shape[2]))

    def own(slab: Window) -> np.ndarray:
        return paint(mask.runs(slab), slab) == source["id"]

    inside = np.array([_binned(own(slab), step) > 0 for slab in slabs])
    values = np.array([_binned(np.nan_to_num(cube.read(slab)), step) for slab in slabs])
    widths = np.array([LINE_SHARE * box.shape[0], BEAM_SHARE * beam, BEAM_SHARE * beam]) / FWHM_PER_SIGMA / step
    values = ndimage.gaussian_filter(values * np.sign(values[inside].sum()), widths, mode="constant")
    noise = MAD_TO_STD * np.median(abs(values[~inside] if not inside.all() else values - np.median(values)))
    parts = divide(values, inside, (seeds - window.start + 0.5) / step - 0.5, LEAST_CONTRAST * noise)

    y, x = (np.arange(n) // step for n in window.shape[1:])
    return joined(find_runs(own(slab) * plane[np.ix_(y, x)], slab) for slab, plane in zip(slabs, parts, strict=True))


def divide(values: np.ndarray, inside: np.ndarray, seeds: np.ndarray, contrast: float) -> np.ndarray:
    """The part, from 1, of each voxel. Pieces of `inside` that hold no seed go to the nearest part."""
    heights = np.where(inside, values, values[inside].min() - 1).astype(np.float32)
    starts = list(dict.fromkeys(_nearest(heights, inside, seed) for seed in seeds))
    tops = [_summit(heights, start) for start in starts]
    # Seeds that share a summit, as a companion on a galaxy's shoulder does, stay where they were put.
    starts = [top if tops.count(top) == 1 else start for start, top in zip(starts, tops, strict=True)]
    parts, passes = _flood(heights, np.array(starts))
    if len(starts) == 1:
        rise = np.where(inside, heights - np.maximum(passes, 0), 0)
        if rise.max() > contrast:
            parts, _ = _flood(heights, np.array([starts[0], np.unravel_index(rise.argmax(), rise.shape)]))
    return parts


def _binned(slab: np.ndarray, step: int) -> np.ndarray:
    plane = slab.sum(axis=0, dtype=np.float32)
    for axis in 0, 1:
        plane = np.add.reduceat(plane, np.arange(0, plane.shape[axis], step), axis=axis)
    return plane


def _nearest(heights: np.ndarray, inside: np.ndarray, seed: np.ndarray) -> tuple[int, ...]:
    """The voxel of the source that is nearest to a seed, and the brightest of those that are equally near."""
    voxels = np.argwhere(inside)
    distances = np.nansum((voxels - seed) ** 2, axis=1)
    nearest = voxels[distances == distances.min()]
    return tuple(nearest[heights[*nearest.T].argmax()].tolist())


def _summit(heights: np.ndarray, voxel: tuple[int, ...]) -> tuple[int, ...]:
    """Where the steepest way up from a voxel ends."""
    while True:
        window = Window.voxel(voxel).grown((1, 1, 1)) & Window.whole(heights.shape)
        if (around := heights[window.slices]).max() <= heights[voxel]:
            return voxel
        voxel = tuple(np.add(window.start, np.unravel_index(around.argmax(), around.shape)).tolist())


@jit
def _flood(heights: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Grow the seeds, highest voxel first. Gives each voxel's seed from 1, and the lowest point on the way from it."""
    nz, ny, nx = heights.shape
    parts, passes = np.zeros(heights.shape, np.int32), heights.copy()
    front, count = [(-np.inf, n, (z * ny + y) * nx + x) for n, (z, y, x) in enumerate(seeds)], len(seeds)
    for n, (z, y, x) in enumerate(seeds):
        parts[z, y, x] = n + 1
    while front:
        at = heapq.heappop(front)[2]
        z, y, x = at // (ny * nx), at // nx % ny, at % nx
        for k, j, i in ((z - 1, y, x), (z + 1, y, x), (z, y - 1, x), (z, y + 1, x), (z, y, x - 1), (z, y, x + 1)):
            if 0 <= k < nz and 0 <= j < ny and 0 <= i < nx and not parts[k, j, i]:
                parts[k, j, i], passes[k, j, i] = parts[z, y, x], min(passes[z, y, x], heights[k, j, i])
                heapq.heappush(front, (-np.float64(heights[k, j, i]), count, (k * ny + j) * nx + i))
                count += 1
    return parts, passes
