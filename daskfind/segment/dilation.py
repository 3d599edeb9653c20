"""Mask dilation. Each source grows as if the others did not, and never into their masks or into blanks."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from daskfind.config.segment import Dilate
from daskfind.core.jit import jit
from daskfind.core.mask import Mask, Sources, bounds, find_runs
from daskfind.core.stored import Arrays
from daskfind.core.window import Window
from daskfind.detect import Finder
from daskfind.execution.batches import Batches
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.segment.claims import Claims, claimed, settle

FAR = 255
SLAB_VOXELS = 2**21


@stage(version=1, reads_results=True)
def dilate(work: Workspace, finder: Finder, sources: Sources, settings: Dilate) -> Sources:
    """Grow each source's mask for as long as its flux grows."""
    if not settings.enable:
        return sources
    if settings.per_noise:
        settings = settings.model_copy(update={"threshold": settings.threshold / finder.levels.rms})
    batches = Batches.declare(work, "undilated", sources.table)
    claims = work.declare("dilate", partial(_claim, finder.cube, batches, sources.mask, settings), len(batches))
    roster = work.keep("roster", {"sources": sources.table, "ids": np.argsort(batches.places) + 1})
    return settle(work, Claims.declare(work, claims), roster, sources.mask.grid, priority="n_pix")


def _claim(cube: Cube, batches: Batches, mask: Mask, settings: Dilate, index: int) -> Arrays:
    rows = batches[index]
    return claimed((runs for n, row in enumerate(rows, 1) for runs in _grown(cube, mask, row, n, settings)), rows)


def _grown(cube: Cube, mask: Mask, source: np.void, label: int, settings: Dilate) -> Iterator[np.ndarray]:
    shells = partial(_shells, cube, mask, source)
    channels = _steps_taken(shells(settings.iterations_z, None), settings.iterations_z, settings.threshold)
    pixels = _steps_taken(shells(channels, settings.iterations_xy), settings.iterations_xy, settings.threshold)
    for slab, _, steps in shells(channels, pixels):
        yield find_runs((steps <= pixels) * label, slab)


def _shells(
    cube: Cube, mask: Mask, source: np.void, channels: int, pixels: int | None
) -> Iterator[tuple[Window, np.ndarray, np.ndarray]]:
    """Slabs with their data and each voxel's number of steps from the source, or FAR.

    The steps are along the spectrum or, given `pixels`, on the sky from the source grown by `channels`.
    """
    window = bounds(source).grown((channels, pixels or 0, pixels or 0)) & Window.whole(cube.shape)
    for slab in window.slabs(SLAB_VOXELS):
        data, runs = cube.read(slab), mask.runs(slab.grown((channels, 0, 0)))
        own, others = runs[runs["label"] == source["id"]], mask.read(slab)
        barred = np.isnan(data) | ((others != 0) & (others != source["id"]))
        steps = steps_from(own, slab, channels, 0, barred)
        if pixels is not None:
            steps = steps_from(find_runs(steps < FAR, slab), slab, 0, pixels, barred)
        yield slab, data, steps


def _steps_taken(shells: Iterator[tuple[Window, np.ndarray, np.ndarray]], most: int, threshold: float) -> int:
    if threshold < 0:
        return most
    flux = np.sum([np.bincount(steps[steps < FAR], data[steps < FAR], most + 1) for _, data, steps in shells], axis=0)
    flux = flux * np.sign(flux[0])
    return int(np.argmin(np.append(flux[1:] > threshold * np.cumsum(flux)[:-1], False)))


def steps_from(runs: np.ndarray, slab: Window, channels: int, pixels: int, barred: np.ndarray) -> np.ndarray:
    """Each voxel's distance from `runs`; FAR where it is `barred`, or more than `channels` or `pixels` away."""
    steps = np.full(slab.shape, FAR, np.uint8)
    offset = np.arange(pixels + 1)
    distance = np.ceil(np.hypot(offset[:, None], offset))
    _stamp(runs, slab.start, channels, np.where(distance <= pixels, distance, FAR).astype(np.uint8), steps)
    steps[barred] = FAR
    return steps


@jit
def _stamp(runs: np.ndarray, origin: tuple, channels: int, distance: np.ndarray, steps: np.ndarray) -> None:
    """Lower `steps` to each voxel's distance from a run: in channels, plus `distance[|dy|, |dx|]` on the sky."""
    nz, ny, nx = steps.shape
    reach = len(distance) - 1
    for run in runs:
        z0, y0, first, last = (
            run["z"] - origin[0],
            run["y"] - origin[1],
            run["x0"] - origin[2],
            run["x1"] - origin[2] - 1,
        )
        for z in range(max(z0 - channels, 0), min(z0 + channels + 1, nz)):
            for y in range(max(y0 - reach, 0), min(y0 + reach + 1, ny)):
                for x in range(max(first - reach, 0), min(last + reach + 1, nx)):
                    steps[z, y, x] = min(
                        steps[z, y, x], abs(z - z0) + distance[abs(y - y0), max(first - x, x - last, 0)]
                    )
