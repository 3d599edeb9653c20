"""Exact medians by counting.

Each pass over the values counts those below a pivot, which vectorises. A few passes close in on the middle, many
times sooner than quickselect. Values are compared as keys: int32 numbers in the order of their floats.
"""

import numpy as np

from daskfind.core.jit import jit

ABSENT = 0x7F800000
"""The key of infinity, which stands for every value that is left out."""
PATIENCE = 12
"""After this many passes every other one bisects, which bounds the work whatever the values."""


@jit
def medians(keys: np.ndarray, starts: np.ndarray, stops: np.ndarray, upper: bool, out: np.ndarray) -> None:
    """Fill `out`, of shape (2, segments), with the median of each `keys[start:stop]` and the number that are present.

    Of an even number, the median is the mean of the middle two, or with `upper` the greater.
    """
    guess = 0.0
    for i in range(len(starts)):
        segment = keys[starts[i] : stops[i]]
        count, low, high = _extent(segment)
        out[0, i], out[1, i] = np.nan, count
        if count:
            guess = _middle(segment, count, low, high, count // 2 if upper else (count - 1) // 2, guess)
            out[0, i] = guess


@jit
def _middle(keys: np.ndarray, count: int, low: int, high: int, rank: int, guess: float) -> float:
    """The mean of the values of ranks `rank` and `count // 2`, whose keys lie from `low` to `high`."""
    under, through = 0, count  # how many lie below `low`, and up to `high`
    last, last_below = _value(low), 0
    passes = 0
    while low < high:
        if not _value(low) < guess <= _value(high):
            guess = _value(low) + (_value(high) - _value(low)) * (count / 2 - under) / (through - under)
        passes += 1
        pivot = (low + high + 1) // 2 if passes > PATIENCE and passes % 2 else min(max(key(guess), low + 1), high)
        below, before, after = _split(keys, pivot)
        if below <= rank:
            low, under = after, below
        elif below > count // 2:
            high, through = before, below
        else:
            return (_value(before) + _value(after)) / 2
        tried = _value(pivot)
        guess = tried + (count / 2 - below) * (tried - last) / (below - last_below)
        last, last_below = tried, below
    return _value(low)


@jit
def _extent(keys: np.ndarray) -> tuple[int, int, int]:
    """The number of keys that are present, the least and the greatest."""
    count, low, gap = np.int32(0), np.int32(ABSENT), np.uint32(0)
    for i in range(len(keys)):
        count = np.int32(count + (keys[i] < np.int32(ABSENT)))
        low = min(low, keys[i])
        gap = max(gap, np.uint32(keys[i] - ABSENT))
    return int(count), np.int64(low), np.int64(np.int32(gap + ABSENT))  # type: ignore[return-value]


@jit
def _split(keys: np.ndarray, pivot: int) -> tuple[int, int, int]:
    """The number of keys below a pivot, the greatest of them, and the least of the others."""
    count, least, most = np.int32(0), np.uint32(0xFFFFFFFF), np.uint32(0)
    for i in range(len(keys)):
        count = np.int32(count + (keys[i] < np.int32(pivot)))
        gap = np.uint32(keys[i] - pivot)  # wraps, so keys just below the pivot have the greatest gaps
        least, most = min(least, gap), max(most, gap)
    return int(count), np.int64(np.int32(most + pivot)), np.int64(np.int32(least + pivot))  # type: ignore[return-value]


@jit
def key(value: float) -> int:
    bits = np.float32(value).view(np.int32)
    return bits ^ (bits >> 31 & 0x7FFFFFFF)  # type: ignore[return-value]


@jit
def _value(key: int) -> float:
    return np.float64(np.int32(key ^ (key >> 31 & 0x7FFFFFFF)).view(np.float32))
