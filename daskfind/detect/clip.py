"""Numba kernels that sum along the spectrum and clip."""

from typing import Any

import numpy as np

from daskfind.core.jit import jit
from daskfind.core.scratch import scratch
from daskfind.core.simd import LANES, exceeds, fma, keep, larger, load, magnitude, prefetch, splat, store, tagged
from daskfind.detect.steps import NEGATIVE_BIT, Boxcars

_ROUNDING = 2.0**-21
"""The most that a mean from running totals can be wrong, as a share of the largest total so far."""
_CHANNELS = 32
"""All boxcars pass over this many channels before the next, while their totals are in the nearest cache."""


def clip(
    smoothed: np.ndarray,
    corner: tuple[int, int],
    region: tuple,
    boxcars: Boxcars,
    noise: np.ndarray,
    valid: np.ndarray,
    mask: np.ndarray,
    peaks: np.ndarray,
) -> None:
    """Set the bits of `mask` where a step's boxcar mean of `smoothed` exceeds its threshold, and raise `peaks` there.

    Running totals give any boxcar for one subtraction, but their last digits depend on where the block starts. So they
    only point to the few voxels that may pass, and those are summed again in a fixed order.

    Parameters
    ----------
    smoothed : ndarray
        The block under the steps' common sky kernel, in the rows at which that is evaluated.
    corner : (int, int)
        The block's first channel and row in the cube.
    region : tuple
        The ranges of channels, rows and words to clip.
    noise : ndarray
        For each step, an array of shape (z, 1, 1) or of the block's shape.
    """
    reach, stride = boxcars.reach, boxcars.steps[0].kernel.stride
    totals, best = scratch("spectra", (2, len(smoothed) + 2 * reach + 1, LANES))
    sampling = corner[0], -corner[1] % stride, stride
    _clip(smoothed, sampling, region, boxcars.table, reach, noise, valid, mask, peaks, totals, best)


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
    best: np.ndarray,
) -> None:
    """One vector of spectra at a time. `totals[z + reach]` sums the channels before z."""
    (first, last), rows, words = region
    (origin, top, stride), nz = sampling, len(smoothed)
    hits = np.zeros(nz, np.int64)

    def sigma(k: int, z: int, j: int, x: int) -> Any:
        return load(noise, (k, z, top + j * stride, x)) if noise.shape[3] > 1 else splat(noise[k, z, 0, 0])

    def rough_excess(k: int, width: int, limit: Any, z: int, j: int, x: int) -> Any:
        low = z + reach - width // 2
        return fma(sigma(k, z, j, x), limit, magnitude(load(totals, (low + width, 0)) - load(totals, (low, 0))))

    def is_positive(vector: Any) -> int:
        return exceeds(larger(vector, splat(0.0)), splat(0.0))

    def channel_sum(start: int, stop: int, j: int, x: int) -> Any:
        total = splat(0.0)
        for z in range(max(start, 0), min(stop, nz)):
            total = total + load(smoothed, (z, j, x))
        return total

    def decide(k: int, z: int, j: int, x: int) -> None:
        boxcar = boxcars[k]
        low = z - boxcar.width // 2
        below, above = channel_sum(low, z, j, x), channel_sum(z + 1, low + boxcar.width, j, x)
        total = below + load(smoothed, (z, j, x)) + above
        snr = magnitude(total) / (sigma(k, z, j, x) * splat(boxcar.width))
        passed = exceeds(snr, splat(boxcar.threshold))
        if boxcar.lean:
            passed &= ~exceeds(above - below, magnitude(total) * splat(boxcar.lean))
        positive = is_positive(total)
        coded = keep(tagged(snr, boxcar.number), passed & positive)
        coded = larger(keep(tagged(snr, boxcar.number | NEGATIVE_BIT), passed & ~positive), coded)
        for channel in range(max(z, first), min(z + boxcar.stride, last) if passed else 0):
            store(best, (channel, 0), larger(coded, keep(load(best, (channel, 0)), hits[channel])))
            hits[channel] |= passed

    def record(z: int, j: int, x: int) -> None:
        for y in range(max(top + j * stride, rows[0]), min(top + (j + 1) * stride, rows[1])):
            known, usable = mask[z, y, x // LANES], valid[z, y, x // LANES]
            if peaks.size:
                before = keep(load(peaks, (z, y, x)), known)  # the others hold rubbish
                store(peaks, (z, y, x), larger(keep(load(best, (z, 0)), usable), before))
            mask[z, y, x // LANES] = known | hits[z] & usable
        hits[z] = 0

    left, right = words[0] * LANES, words[1] * LANES
    for j in range(max(rows[0] - top, 0) // stride, -((top - rows[1]) // stride)):
        for x in range(left, right, LANES):
            next_j, next_x = (j, x + LANES) if x + LANES < right else (j + 1, left)
            total = largest = splat(0.0)
            ahead = first - reach
            store(totals, (first, 0), total)
            for start in range(first, last, _CHANNELS):
                stop = min(start + _CHANNELS, last)
                for z in range(ahead, stop + reach):
                    if 0 <= z < nz:
                        total = total + load(smoothed, (z, j, x))
                        largest = larger(magnitude(total), largest)
                        prefetch(smoothed, (z, next_j, next_x))
                    store(totals, (z + 1 + reach, 0), total)
                ahead = stop + reach
                for k in range(len(boxcars)):
                    width, every = boxcars[k].width, boxcars[k].stride
                    since = start if start > first else max(first + 1 - every, 0)
                    since += -(since + origin) % every
                    limit, slack = splat(-boxcars[k].threshold * width), splat(_ROUNDING * width)
                    excess = splat(-3e38)
                    for z in range(since, stop, every):
                        excess = larger(rough_excess(k, width, limit, z, j, x), excess)
                    for z in range(since, stop if is_positive(fma(largest, slack, excess)) else 0, every):
                        if is_positive(fma(largest, slack, rough_excess(k, width, limit, z, j, x))):
                            decide(k, z, j, x)
                for z in range(start, stop):
                    if hits[z]:
                        record(z, j, x)
