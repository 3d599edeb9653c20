"""The dask-image engine: the method as lazy dask arrays, to be read beside the paper."""

from dataclasses import dataclass

import dask
import dask.array as da
import numpy as np
from dask_image import ndfilters, ndmeasure, ndmorph

from daskfind.core.mask import find_runs
from daskfind.core.window import Window
from daskfind.detect.kernels import Kernel
from daskfind.detect.steps import KERNEL_BITS, Found, Search, Step


def smooth(cube: da.Array, kernel: Kernel) -> da.Array:
    """The cube correlated with a kernel. Blanks and all beyond the cube count as zero, and blanks stay blank."""
    smoothed = da.where(da.isnan(cube), np.float32(0), cube)
    boxcar = np.full(kernel.width, 1 / kernel.width)
    for weights in (kernel.weights[None, :, None], kernel.weights[None, None, :], boxcar[:, None, None]):
        if weights.size > 1:
            # dask-image refuses an axis that is shorter than the kernel's reach.
            short = [(0, max(n // 2 - length, 0)) for n, length in zip(weights.shape, cube.shape, strict=True)]
            wide = da.pad(smoothed, short).rechunk(-1) if np.any(short) else smoothed
            smoothed = ndfilters.correlate(wide, weights, mode="constant")[Window.whole(cube.shape).slices]
    return da.where(da.isnan(cube), cube, smoothed)


def open_mask(mask: da.Array) -> da.Array:
    """Remove what a 3 × 3 × 3 element does not fit into."""
    return ndmorph.binary_opening(mask, np.ones((3, 3, 3), bool))


@dataclass
class Stages:
    """The stages of a search in one window. They are right at least a halo away from its faces inside the cube."""

    search: Search
    window: Window

    def __post_init__(self) -> None:
        self.cube = self.lazy(self.search.cube.read(self.window))
        if self.search.bridge:
            self.cube = da.nan_to_num(self.cube)
        self.smoothed: list[da.Array] = []
        self.peaks = da.zeros_like(self.cube, dtype=np.uint32)
        self.mask = da.zeros_like(self.cube, dtype=bool)
        if self.search.earlier is not None:
            self.mask = self.lazy(self.search.earlier.read(self.window) > 0)
        for step in self.search.steps:
            self.clip(step)
        self.opened = open_mask(self.mask) if self.search.opening else self.mask
        if self.search.given is not None:
            self.opened |= self.lazy(np.abs(self.search.given.read(self.window)) > 0) & ~da.isnan(self.cube)
        if self.search.positivity:
            self.opened &= self.cube >= 0

    def clip(self, step: Step) -> None:
        cube = self.cube
        if step.replacement is not None:
            cube = da.where(self.mask, da.copysign(np.float32(step.replacement), cube), cube)
        self.smoothed.append(smooth(cube, step.kernel))
        snr = abs(self.smoothed[-1]) / da.map_blocks(step.noise, self.window, meta=self.cube, chunks=self.cube.chunks)
        hit = snr > step.threshold
        self.mask |= hit
        self.peaks = da.maximum(self.peaks, hit * (snr.view(np.uint32) & ~np.uint32(KERNEL_BITS) | step.number))

    @staticmethod
    def lazy(array: np.ndarray) -> da.Array:
        return da.from_array(array, chunks=-1, name=False)


def search_block(search: Search, core: Window) -> Found:
    window = search.around(core)
    stages, inner = Stages(search, window), core.within(window)
    # Labelling one block of a finished mask: across blocks, dask-image would rerun the filters many times over.
    peaks = stages.peaks[inner] if search.peaks else np.zeros((0, 0, 0), np.uint32)
    mask, data, peaks = dask.compute(stages.opened[inner], stages.cube[inner], peaks, scheduler="synchronous")
    labels, _ = ndmeasure.label(stages.lazy(mask))
    runs = find_runs(labels.compute(scheduler="synchronous"), core)
    return Found(runs, core.start, np.ascontiguousarray(data), np.ascontiguousarray(peaks))
