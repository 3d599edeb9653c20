"""Replacing detected voxels before the next kernel. They are given as some `bits` of some flat `words` of a mask."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from daskfind.core.jit import jit
from daskfind.core.simd import LANES, lowest_bit


@contextmanager
def replaced(data: np.ndarray, words: np.ndarray, bits: np.ndarray, value: float) -> Iterator[None]:
    """For a while, set these `bits` of these `words` of the contiguous `data` to `value`, with their own sign."""
    originals = np.empty(np.bitwise_count(bits.view(np.uint64)).sum(), np.float32)
    _exchange(data.ravel(), words, bits, originals, value)
    yield
    _exchange(data.ravel(), words, bits, originals, math.nan)


@jit
def _exchange(data: np.ndarray, words: np.ndarray, bits: np.ndarray, kept: np.ndarray, value: float) -> None:
    count = 0
    for n in range(len(words)):
        left = bits[n]
        while left:
            i = words[n] * LANES + lowest_bit(left)
            left &= left - 1
            kept[count], data[i] = data[i], kept[count] if math.isnan(value) else math.copysign(value, data[i])
            count += 1


@jit
def replace_smoothed(
    smoothed: np.ndarray, data: np.ndarray, weights: np.ndarray, words: np.ndarray, bits: np.ndarray, value: float
) -> None:
    """Correct `smoothed` for replacing these `bits` of these `words` of the `data`.

    Smoothing is linear and the mask sparse, so this costs far less than smoothing again.
    """
    _, ny, nx = data.shape
    radius = len(weights) // 2
    for n in range(len(words)):
        z, y, left = words[n] * LANES // (ny * nx), words[n] * LANES // nx % ny, bits[n]
        while left:
            x = words[n] * LANES % nx + lowest_bit(left)
            left &= left - 1
            change = np.float32(math.copysign(value, data[z, y, x])) - data[z, y, x]
            for v in range(max(y - radius, 0), min(y + radius + 1, ny)):
                part = weights[v - y + radius] * change
                for u in range(max(x - radius, 0), min(x + radius + 1, nx)):
                    smoothed[z, np.uint64(v), np.uint64(u)] += weights[np.uint64(u - x + radius)] * part
