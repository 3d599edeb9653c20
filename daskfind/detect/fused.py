"""The fused engine: one task smooths, clips and opens a block, with the mask held as bits."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from daskfind.core.scratch import scratch
from daskfind.core.simd import LANES
from daskfind.core.window import Window
from daskfind.detect import bits
from daskfind.detect.clip import clip
from daskfind.detect.kernels import Kernel
from daskfind.detect.replacement import replace, replace_smoothed, restore
from daskfind.detect.smooth import SLAB_VOXELS, read_padded, smooth_sky
from daskfind.detect.steps import Found, Search, Step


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
        for _, group in groupby(enumerate(self.search.steps), lambda item: (item[1].kernel.fwhm, item[1].replacement)):
            self.apply(*zip(*group, strict=True))

    def apply(self, places: Sequence[int], steps: Sequence[Step]) -> None:
        """Run the steps that share one sky kernel, smoothing on the sky only once."""
        weights, replacement = steps[0].kernel.weights, steps[0].replacement
        if len(weights) == 1 and replacement is not None:
            return self.apply_unsmoothed(places, steps, replacement)
        deepest = max(step.kernel.reach[0] for step in steps)
        smoothed = self.smooth(
            steps[0].kernel, replacement, self.search.around(self.core, places[0]).grown((deepest, 0, 0))
        )
        if replacement is None and not steps[0].is_local:
            return self.clip(smoothed, steps, places[0])
        replaced = self.mask.copy()
        for place, step in zip(places, steps, strict=True):
            if replacement is not None and place > places[0]:
                replace_smoothed(smoothed, self.data, weights, *_catch_up(replaced, self.mask), replacement)
            self.clip(smoothed, [step], place)

    def apply_unsmoothed(self, places: Sequence[int], steps: Sequence[Step], replacement: float) -> None:
        """With nothing to smooth on the sky, replace in the data themselves, and put them right afterwards."""
        data, replaced, undo = self.data.ravel(), np.zeros_like(self.mask), []
        for place, step in zip(places, steps, strict=True):
            fresh = _catch_up(replaced, self.mask)
            undo.append((*fresh, replace(data, *fresh, replacement)))
            self.clip(self.data, [step], place)
        for changes in undo:
            restore(data, *changes)

    def smooth(self, kernel: Kernel, replacement: float | None, region: Window) -> np.ndarray:
        """The data under a sky kernel, in the rows at which it is evaluated."""
        if len(kernel.weights) == 1:
            return self.data
        (nz, ny, nx), stride, top = self.data.shape, kernel.stride, self.top(kernel)
        smoothed, ((first, last), rows, words) = scratch("smoothed", (nz, -(-ny // stride), nx)), self.spans(region)
        data, out, skipped = self.data[first:last], smoothed[first:last], max(rows[0] - top, 0) // stride
        masked = bits.occupied(self.mask[first:last] if replacement is not None else self.mask[:0])
        originals = replace(data.ravel(), *masked, replacement or 0.0)
        smooth_sky(data, kernel.weights, (top + skipped * stride, rows[1], stride), words, out, skipped)
        restore(data.ravel(), *masked, originals)
        return smoothed

    def clip(self, smoothed: np.ndarray, steps: Sequence[Step], place: int) -> None:
        """Clip only the region that later steps still need, which shrinks towards the core."""
        region = self.spans(self.search.around(self.core, place))
        steps = sorted(steps, key=lambda step: step.kernel.width)
        clip(smoothed, self.top(steps[0].kernel), region, steps, self.noise(steps), self.valid, self.mask, self.peaks)

    def top(self, kernel: Kernel) -> int:
        """The first row of the window at which a kernel is evaluated."""
        return -self.window.start[1] % kernel.stride

    def noise(self, steps: Sequence[Step]) -> np.ndarray:
        if not steps[0].is_local:
            return np.array([step.noise(self.window) for step in steps])
        noise = scratch("noise", (1, *self.data.shape))
        for slab in self.window.slabs(SLAB_VOXELS):
            noise[0, slab.within(self.window)[0], :, : slab.shape[2]] = steps[0].noise(slab)
        return noise

    def spans(self, region: Window) -> tuple[tuple[int, int], ...]:
        """The channels, rows and words of the block's arrays that cover a region."""
        z, y, x = (region & self.window).within(self.window)
        return (z.start, z.stop), (y.start, y.stop), (x.start // LANES, -(-x.stop // LANES))


def _catch_up(replaced: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The words and bits of `mask` that `replaced` lacks, which it then gets."""
    words = np.flatnonzero(replaced != mask)
    fresh = mask.ravel()[words] & ~replaced.ravel()[words]
    replaced.ravel()[words] |= fresh
    return words, fresh
