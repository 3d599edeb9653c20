"""The fused engine: one task smooths, clips and opens a block, with the mask held as bits."""

from contextlib import ExitStack

import numpy as np

from daskfind.core.scratch import scratch
from daskfind.core.simd import LANES
from daskfind.core.window import Window
from daskfind.detect import bits
from daskfind.detect.clip import clip
from daskfind.detect.kernels import Kernel
from daskfind.detect.replacement import replace_smoothed, replaced
from daskfind.detect.smooth import SLAB_VOXELS, read_padded, smooth_sky
from daskfind.detect.steps import Boxcars, Found, Search


def search_block(search: Search, core: Window) -> Found:
    window = search.around(core)
    block = Block(search, core, window, *read_padded(search.cube, window))
    if search.bridge:
        block.valid[...] = bits.pack(np.ones((1, 1, window.shape[2]), bool))
    block.apply_all()
    mask = block.mask
    if search.opening:
        mask = bits.opened(mask)
    for slab in window.slabs(SLAB_VOXELS):
        channels = slab.within(window)[0]
        if search.given is not None:
            mask[channels] |= bits.pack(np.abs(search.given.read(slab)) > 0) & block.valid[channels]
        if search.positivity:
            mask[channels] &= bits.pack(block.data[channels] >= 0)
    return Found(bits.to_runs(mask, window, core), window.start, block.data, block.peaks)


class Block:
    """A haloed window in memory, as `read_padded` gives it, and the growing mask of its `core`."""

    def __init__(self, search: Search, core: Window, window: Window, data: np.ndarray, valid: np.ndarray) -> None:
        self.search, self.core, self.window, self.data, self.valid = search, core, window, data, valid
        self.mask = np.zeros_like(self.valid)
        self.peaks = scratch("peaks", self.data.shape if search.peaks else (0, 0, 0), np.uint32)
        if search.given is not None:
            self.peaks[...] = 0  # elsewhere only the peaks of detected voxels are ever read
        if search.earlier is not None:
            bits.set_runs(self.mask, self.window.start, search.earlier.runs(self.window))

    def apply_all(self) -> None:
        for boxcars in self.search.by_sky:
            self.apply(boxcars)

    def apply(self, boxcars: Boxcars) -> None:
        """Run the steps that share one sky kernel, smoothing on the sky only once."""
        first = boxcars.steps[0]
        weights, replacement = first.kernel.weights, first.replacement
        if len(weights) == 1 and replacement is not None:
            return self.apply_unsmoothed(boxcars, replacement)
        region = self.search.around(self.core, boxcars.place).grown((boxcars.reach, 0, 0))
        smoothed = self.smooth(first.kernel, replacement, region)
        if replacement is None and not first.is_local:
            return self.clip(smoothed, boxcars)
        done = self.mask.copy()
        for boxcar in boxcars.singly():
            if replacement is not None and boxcar.place > boxcars.place:
                replace_smoothed(smoothed, self.data, weights, *_catch_up(done, self.mask), replacement)
            self.clip(smoothed, boxcar)

    def apply_unsmoothed(self, boxcars: Boxcars, replacement: float) -> None:
        """With nothing to smooth on the sky, replace in the data themselves, and put them right afterwards."""
        done = np.zeros_like(self.mask)
        with ExitStack() as undo:
            for boxcar in boxcars.singly():
                undo.enter_context(replaced(self.data, *_catch_up(done, self.mask), replacement))
                self.clip(self.data, boxcar)

    def smooth(self, kernel: Kernel, replacement: float | None, region: Window) -> np.ndarray:
        """The data under a sky kernel, in the rows at which it is evaluated."""
        if len(kernel.weights) == 1:
            return self.data
        (nz, ny, nx), stride, top = self.data.shape, kernel.stride, -self.window.start[1] % kernel.stride
        smoothed, ((first, last), rows, words) = scratch("smoothed", (nz, -(-ny // stride), nx)), self.spans(region)
        data, out, skipped = self.data[first:last], smoothed[first:last], max(rows[0] - top, 0) // stride
        with ExitStack() as undo:
            if replacement is not None:
                undo.enter_context(replaced(data, *bits.occupied(self.mask[first:last]), replacement))
            smooth_sky(data, kernel.weights, (top + skipped * stride, rows[1], stride), words, out, skipped)
        return smoothed

    def clip(self, smoothed: np.ndarray, boxcars: Boxcars) -> None:
        """Clip only the region that later steps still need, which shrinks towards the core."""
        region = self.spans(self.search.around(self.core, boxcars.place))
        clip(smoothed, self.window.start[:2], region, boxcars, self.noise(boxcars), self.valid, self.mask, self.peaks)

    def noise(self, boxcars: Boxcars) -> np.ndarray:
        if not (step := boxcars.steps[0]).is_local:
            return boxcars.rms[:, self.window.slices[0]].copy()
        noise = scratch("noise", (1, *self.data.shape))
        for slab in self.window.slabs(SLAB_VOXELS):
            noise[0, slab.within(self.window)[0], :, : slab.shape[2]] = step.noise(slab)
        return noise

    def spans(self, region: Window) -> tuple[tuple[int, int], ...]:
        """The channels, rows and words of the block's arrays that cover a region."""
        z, y, x = (region & self.window).within(self.window)
        return (z.start, z.stop), (y.start, y.stop), (x.start // LANES, -(-x.stop // LANES))


def _catch_up(done: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The words and bits of `mask` that `done` lacks, which it then gets."""
    words = np.flatnonzero(done != mask)
    fresh = mask.ravel()[words] & ~done.ravel()[words]
    done.ravel()[words] |= fresh
    return words, fresh
