"""The dask-image engine: the method as lazy dask arrays, to be read beside the paper."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import dask.array as da
import numpy as np
from dask_image import ndfilters, ndmeasure

from daskfind.core.mask import find_runs
from daskfind.core.window import Grid, Triple, Window, triple
from daskfind.detect.haloed import Chunking, Haloed
from daskfind.detect.steps import LEAN, NEGATIVE_BIT, TAG_BITS, Found, Search, Step
from daskfind.execution.retries import retried


class Stages:
    """Each stage of one pass over the cube, in chunks that are the blocks of `grid`.

    Attributes
    ----------
    data, valid : Haloed
        The cube with zeros for blanks, and the voxels that can be detected.
    peaks : Haloed
        Each voxel's highest |S/N|, coded as `steps.KERNEL_BITS` describes; 0 where no step detects it.
    opened : Haloed
        The finished mask.
    """

    def __init__(self, search: Search, grid: Grid) -> None:
        self.search, self.grid = search, grid
        make = partial(Haloed.make, chunking=Chunking(grid, search.halo()))
        cube = make("read", partial(retried, search.cube.read), dtype=np.float32)
        self.data = make("zero-blanks", _without_blanks, cube, dtype=np.float32)
        self.valid = make("valid", partial(_valid, search), cube, dtype=bool)
        self.peaks = make("earlier-mask", partial(_earlier, search), self.valid, dtype=np.uint32)
        done = 0
        for steps in (list(group) for _, group in groupby(search.steps, _shared_smoothing)):
            done += len(steps)
            self._apply(steps, halo=search.halo(after=done - 1))
        mask = self.mask
        if search.opening:  # remove what a 3 × 3 × 3 element does not fit into
            mask = mask.filtered(ndfilters.minimum_filter, size=3).filtered(ndfilters.maximum_filter, size=3)
        finish = partial(_finish, search)
        self.opened = Haloed.make("opened", finish, mask, self.data, self.valid, chunking=Chunking(grid), dtype=bool)

    @property
    def mask(self) -> Haloed:
        """The voxels that any step has detected."""
        return replace(self.peaks, array=self.peaks.array.astype(bool))

    @property
    def last_smoothed(self) -> Haloed:
        """The cube under the last step's kernel. Blanks count as zero, and stay blank."""
        boxcar = partial(_means, self.search.steps[-1].kernel.width)
        means = Haloed.make("boxcar", boxcar, self._totals, chunking=self._totals.chunking, dtype=np.float32)
        return Haloed.make("smoothed", _with_blanks, means, self.valid, chunking=Chunking(self.grid), dtype=np.float32)

    def _apply(self, steps: Sequence[Step], *, halo: Triple) -> None:
        """Smooth once on the sky, then with each step's boxcar, and clip. Later steps need this `halo`."""
        kernel, data = steps[0].kernel, self.data
        reach = np.max([step.kernel.reach for step in steps], axis=0)
        wide, rows = Chunking(self.grid, triple(halo + reach)), partial(Chunking, self.grid, stride=kernel.stride)
        if steps[0].replacement is not None:
            replaced = partial(_replaced, steps[0].replacement)
            data = Haloed.make("replace", replaced, data, self.peaks, chunking=wide, dtype=np.float32)
        if len(kernel.weights) > 1:
            data = data.cut(wide).filtered(ndfilters.correlate, weights=kernel.weights[None, :, None])
            data = data.cut(rows(triple(halo + reach * (1, 0, 1))))
            data = data.filtered(ndfilters.correlate, weights=kernel.weights[None, None, :])
        spectra = rows(triple(halo + reach * (1, 0, 0)))
        self._totals = Haloed.make("running-totals", _running_totals, data, chunking=spectra, dtype=np.float64)
        found = Haloed.make("clip", partial(_clip, steps), self._totals, chunking=spectra, dtype=np.uint32)
        inputs = self.peaks, found, self.valid
        self.peaks = Haloed.make("peaks", _highest, *inputs, chunking=Chunking(self.grid, halo), dtype=np.uint32)


def labelled_blocks(search: Callable[[], Search], grid: Grid) -> da.Array:
    """An array with a chunk for each block, which is the block's `Window` and what is `Found` in it."""
    stages = Stages(search(), grid)
    inputs = stages.opened, stages.data, *[stages.peaks] * stages.search.peaks
    return Haloed.make("components", _label, *inputs, chunking=Chunking(grid), dtype=object).array


def _shared_smoothing(step: Step) -> object:
    """Equal for steps that smooth the same data in the same way on the sky."""
    return step.kernel.sky if step.replacement is None else step.number


def _without_blanks(_: Window, cube: np.ndarray) -> np.ndarray:
    blank = np.isnan(cube)
    return np.where(blank, np.float32(0), cube) if blank.any() else cube


def _with_blanks(_: Window, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    return np.where(valid, values, np.float32(np.nan))


def _valid(search: Search, _: Window, cube: np.ndarray) -> np.ndarray:
    return np.ones(cube.shape, bool) if search.bridge else ~np.isnan(cube)


def _earlier(search: Search, window: Window, valid: np.ndarray) -> np.ndarray:
    if search.earlier is None:
        return np.zeros(valid.shape, np.uint32)
    return (retried(search.earlier.read, window) > 0).astype(np.uint32)


def _replaced(value: float, _: Window, data: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    return np.copysign(np.float32(value), data, out=data.copy(), where=peaks > 0)


def _running_totals(_: Window, data: np.ndarray) -> np.ndarray:
    """Sums along the spectrum, which all boxcars share. They are float64, so that a chunk's start does not show."""
    totals = data.astype(np.float64)
    for z in range(1, len(totals)):  # four times as quick as `np.cumsum`
        totals[z] += totals[z - 1]
    return totals


def _sum(totals: np.ndarray, first: int, count: int) -> np.ndarray:
    """The sum of `count` channels from `first` on, with zeros beyond the chunk."""
    last = totals[min(first + count, len(totals)) - 1]
    return last - totals[first - 1] if first > 0 else last


def _means(width: int, _: Window, totals: np.ndarray) -> np.ndarray:
    return np.array([_sum(totals, z - width // 2, width) / width for z in range(len(totals))], np.float32)


def _clip(steps: Sequence[Step], window: Window, totals: np.ndarray) -> np.ndarray:
    """The peaks under these steps' boxcars. A channel at a time, which stays in the processor's cache."""
    peaks = np.zeros(totals.shape, np.uint32)
    spectra, highest = totals.reshape(len(totals), -1), peaks.reshape(len(totals), -1)
    for step in steps:
        width, below, every = step.kernel.width, step.kernel.width // 2, step.kernel.stride_z
        noises = step.noise(window)[:, :: step.kernel.stride]
        for z in range(-window.start[0] % every, len(totals), every):
            total, noise = _sum(spectra, z - below, width), noises[z].ravel() * np.float64(width)
            if not len(hits := np.flatnonzero(np.abs(total) > step.threshold * noise)):
                continue
            total, noise = total[hits], noise[hits] if step.is_local else noise
            tags = step.number | np.uint32(NEGATIVE_BIT) * (total <= 0)
            tagged = (np.abs(total) / noise).astype(np.float32).view(np.uint32) & ~np.uint32(TAG_BITS) | tags
            if step.balanced:
                up_to, onwards = _sum(spectra, z - below, below + 1), _sum(spectra, z, width - below)
                tagged *= np.abs(onwards[hits] - up_to[hits]) <= LEAN * np.abs(total)
            highest[z : z + every, hits] = np.maximum(highest[z : z + every, hits], tagged)
    return peaks


def _highest(_: Window, peaks: np.ndarray, found: np.ndarray, valid: np.ndarray) -> np.ndarray:
    highest = found * valid
    return np.maximum(highest, peaks, out=highest)


def _finish(search: Search, window: Window, mask: np.ndarray, data: np.ndarray, valid: np.ndarray) -> np.ndarray:
    if search.given is not None:
        mask = mask | (np.abs(retried(search.given.read, window)) > 0) & valid
    return mask & (data >= 0) if search.positivity else mask


def _label(core: Window, mask: np.ndarray, data: np.ndarray, peaks: np.ndarray | None = None) -> tuple[Window, Found]:
    """Each block by itself, for our merge to join: across blocks, dask-image makes a graph that grows as a square."""
    labels, _ = ndmeasure.label(da.from_array(mask, chunks=-1, name=False))
    runs = find_runs(labels.compute(scheduler="synchronous"), core)
    peaks = np.zeros((0, 0, 0), np.uint32) if peaks is None else np.ascontiguousarray(peaks)
    return core, Found(runs, core.start, np.ascontiguousarray(data), peaks)
