"""Numba kernels that sum along the spectrum and clip."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from daskfind.core.jit import jit
from daskfind.core.scratch import scratch
from daskfind.core.simd import LANES, exceeds, fma, keep, larger, load, magnitude, prefetch, splat, store, tagged
from daskfind.detect.steps import LEAN, NEGATIVE_BIT, Step

_BOXCAR = np.dtype(
    [("number", "i8"), ("width", "i8"), ("below", "i8"), ("share", "f4"), ("threshold", "f4"), ("lean", "f4")]
)
"""A step's kernel; its channels, those of them below its centre, and each one's weight; its threshold and `LEAN`."""
_ROUNDING = 2.0**-21
"""The most that a mean from running totals can be wrong, as a share of the largest total so far."""


def clip(
    smoothed: np.ndarray,
    top: int,
    region: tuple,
    steps: Sequence[Step],
    noise: np.ndarray,
    valid: np.ndarray,
    mask: np.ndarray,
    peaks: np.ndarray,
) -> None:
    """Set the bits of `mask` where a step's boxcar mean of `smoothed` exceeds its threshold, and raise `peaks` there.

    `smoothed` holds every `stride`-th row from row `top` on, and `region` is the ranges of channels, rows and words.
    The `steps` come in order of width, and `noise` has an array of (z, 1, 1), or of the data's shape, for each.
    Running totals give any boxcar for one subtraction, but their last digits depend on where the block starts. So they
    only point to the few voxels that may pass, and those are summed again in a fixed order.
    """
    boxcars = [
        (s.number, s.kernel.width, s.kernel.reach[0], 1 / s.kernel.width, s.threshold, LEAN * s.balanced) for s in steps
    ]
    reach, (first, last) = max(step.kernel.reach[0] for step in steps), region[0]
    totals, rows = scratch("totals", (last - first + 2 * reach + 1, LANES)), (top, steps[0].kernel.stride)
    _clip(smoothed, rows, region, np.array(boxcars, _BOXCAR), reach, noise, valid, mask, peaks, totals)


@jit
def _clip(
    smoothed: np.ndarray,
    sampling: tuple,
    region: tuple,
    boxcars: np.ndarray,
    reach: int,
    noise: np.ndarray,
    valid: np.ndarray,
    mask: np.ndarray,
    peaks: np.ndarray,
    totals: np.ndarray,
) -> None:
    """One vector of spectra at a time, so that all boxcars find its totals in the nearest cache."""
    (first, last), rows, words = region
    (top, stride), nz, start = sampling, len(smoothed), first - reach

    def sigma(k: int, z: int, j: int, x: int) -> Any:
        return load(noise, (k, z, top + j * stride, x)) if noise.shape[3] > 1 else splat(noise[k, z, 0, 0])

    def rough_excess(k: int, z: int, j: int, x: int) -> Any:
        low = z - boxcars[k].below - start
        total = load(totals, (low + boxcars[k].width, 0)) - load(totals, (low, 0))
        return fma(magnitude(total), splat(boxcars[k].share), sigma(k, z, j, x) * splat(-boxcars[k].threshold))

    def rough_balance(k: int, z: int) -> Any:
        low = z - boxcars[k].below - start
        below, above = load(totals, (low, 0)), load(totals, (low + boxcars[k].width, 0))
        lean = (above - load(totals, (z + 1 - start, 0))) - (load(totals, (z - start, 0)) - below)
        return (magnitude(above - below) * splat(boxcars[k].lean) - magnitude(lean)) * splat(boxcars[k].share / 4)

    def may_pass(excess: Any, largest: Any) -> int:
        return exceeds(larger(fma(largest, splat(_ROUNDING), larger(excess, splat(-3e38))), splat(0.0)), splat(0.0))

    def decide(z: int, j: int, x: int, largest: Any) -> None:
        """Sum outwards from the centre, so that each boxcar carries on from the narrower ones."""
        total, lean, best, count, hits = splat(0.0), splat(0.0), splat(0.0), 0, 0
        for k in range(len(boxcars)):
            likely = may_pass(rough_excess(k, z, j, x), largest)
            if likely and boxcars[k].lean:
                likely &= may_pass(rough_balance(k, z), largest)
            if not likely:
                continue
            for n in range(count, boxcars[k].width):
                channel = z + (n // 2 if n % 2 == 0 else -n // 2)
                if 0 <= channel < nz:
                    value = load(smoothed, (channel, j, x))
                    total, lean = total + value, fma(value, splat((channel > z) - (channel < z)), lean)
            count = boxcars[k].width
            snr = magnitude(total) / (sigma(k, z, j, x) * splat(count))
            passed = exceeds(snr, splat(boxcars[k].threshold))
            if boxcars[k].lean:
                passed &= ~exceeds(lean, magnitude(total) * splat(boxcars[k].lean))
            positive = exceeds(larger(total, splat(0.0)), splat(0.0))
            best = larger(keep(tagged(snr, boxcars[k].number), passed & positive), best)
            best = larger(keep(tagged(snr, boxcars[k].number | NEGATIVE_BIT), passed & ~positive), best)
            hits |= passed
        for y in range(max(top + j * stride, rows[0]), min(top + (j + 1) * stride, rows[1]) if hits else 0):
            known, usable = mask[z, y, x // LANES], valid[z, y, x // LANES]
            if peaks.size:
                before = keep(load(peaks, (z, y, x)), known)  # the others hold rubbish
                store(peaks, (z, y, x), larger(keep(best, usable), before))
            mask[z, y, x // LANES] = known | hits & usable

    left, right = words[0] * LANES, words[1] * LANES
    for j in range(max(rows[0] - top, 0) // stride, -((top - rows[1]) // stride)):
        for x in range(left, right, LANES):
            next_j, next_x = (j, x + LANES) if x + LANES < right else (j + 1, left)
            total = largest = splat(0.0)
            for z in range(start - reach - 1, last):
                ahead = z + reach + 1
                store(totals, (ahead - start, 0), total)
                if 0 <= ahead < nz:
                    total = total + load(smoothed, (ahead, j, x))
                    largest = larger(magnitude(total), largest)
                    prefetch(smoothed, (ahead, next_j, next_x))
                if z < first:
                    continue
                excess = splat(-3e38)
                for k in range(len(boxcars)):
                    excess = larger(rough_excess(k, z, j, x), excess)
                if may_pass(excess, largest):
                    decide(z, j, x, largest)
