"""Bit masks, int64 (z, y, word): opening them, and converting them from and to runs."""

import numpy as np

from daskfind.core.jit import jit
from daskfind.core.mask import RUN, refuse_crowding
from daskfind.core.simd import LANES, lowest_bit
from daskfind.core.window import Window


def pack(voxels: np.ndarray) -> np.ndarray:
    """The bit mask of a boolean array."""
    packed = np.packbits(voxels, axis=2, bitorder="little")
    return np.pad(packed, ((0, 0), (0, 0), (0, -packed.shape[2] % 8))).view(np.int64)


def occupied(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of the words that are not empty, and their bits."""
    words = np.flatnonzero(mask != 0)
    return words, mask.ravel()[words]


def opened(mask: np.ndarray) -> np.ndarray:
    """Erosion, then dilation, by a 3 × 3 × 3 element; nothing is set beyond the array."""
    result = np.zeros_like(mask)
    _open(mask.view(np.uint64), result.view(np.uint64))
    return result


@jit
def _open(mask: np.ndarray, result: np.ndarray) -> None:
    nz, ny, words = mask.shape
    one, top = np.uint64(1), np.uint64(LANES - 1)
    full = np.zeros(words + 2, np.uint64)
    for z in range(1, nz - 1):
        for y in range(1, ny - 1):
            for word in range(words):
                bits = mask[z, y, word]
                for k in range(9 if bits else 0):
                    bits &= mask[z - 1 + k // 3, y - 1 + k % 3, word]
                full[word + 1] = bits
            for word in range(words):
                left, bits, right = full[word], full[word + 1], full[word + 2]
                centres = bits & (bits << one | left >> top) & (bits >> one | right << top)
                for k in range(9 if centres else 0):
                    v, u = z - 1 + k // 3, y - 1 + k % 3
                    result[v, u, word] |= centres | centres << one | centres >> one
                    if centres & one:
                        result[v, u, word - 1] |= one << top
                    if centres >> top:
                        result[v, u, word + 1] |= one


@jit
def set_runs(mask: np.ndarray, origin: tuple, runs: np.ndarray) -> None:
    for run in runs:
        for x in range(run["x0"] - origin[2], run["x1"] - origin[2]):
            mask[run["z"] - origin[0], run["y"] - origin[1], x // LANES] |= 1 << x % LANES


def to_runs(mask: np.ndarray, window: Window, core: Window) -> np.ndarray:
    """The runs inside `core` of a bit mask that holds `window`, without labels."""
    local = core.shifted(-n for n in window.start)
    count = _to_runs(mask, local.start, local.stop, window.start, np.zeros(0, RUN))
    refuse_crowding(count, core)
    runs = np.zeros(count, RUN)
    _to_runs(mask, local.start, local.stop, window.start, runs)
    return runs


@jit
def _to_runs(mask: np.ndarray, start: tuple, stop: tuple, origin: tuple, runs: np.ndarray) -> int:
    """Counts the runs, and fills `runs` unless it is empty."""
    count = 0
    for z in range(start[0], stop[0]):
        for y in range(start[1], stop[1]):
            end = -1
            for word in range(start[2] // LANES, -(-stop[2] // LANES)):
                bits = mask[z, y, word]
                while bits:
                    x = word * LANES + lowest_bit(bits)
                    bits &= bits - 1
                    if start[2] <= x < stop[2]:
                        count += x != end
                        if len(runs):
                            run = runs[count - 1]
                            if x != end:
                                run["z"], run["y"], run["x0"] = z + origin[0], y + origin[1], x + origin[2]
                            run["x1"] = x + 1 + origin[2]
                        end = x + 1
    return count
