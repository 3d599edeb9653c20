"""Patches that hold one value. Noise never repeats itself, so they are blanks by another name."""

import math

import numpy as np

from daskfind.core.jit import jit

CHANCE_REPEATS = 4
"""A sample of a block of float32 noise has fewer zeros, and pixels that equal the next, than this."""
SHORTEST, LONGEST = 4, 64
"""Limits on the length of the run of equal pixels that makes a patch."""
CHANCE_RUN = 1e-12
"""The run is so long that a pixel starts one by chance with this probability."""
ROUNDED = 1e-3
"""Where more pixels than this share repeat by chance, values are rounded, and a patch's value is also that of noise."""


def find_constants(data: np.ndarray) -> np.ndarray:
    """The patches of one value in a block of shape (nz, ny, nx), as rows of z, y, and the first and the end of x."""
    # Every fourth row, a different one from plane to plane, is enough to tell that there are none.
    if data.shape[2] < SHORTEST or _repeats(data, 4) < CHANCE_REPEATS:
        return np.empty((0, 4), np.int32)
    planes = [z for z in range(len(data)) if _repeats(data[z : z + 1], 1)]
    longest = min(LONGEST, data.shape[2])
    repeated, runs, fills = np.transpose([_describe_runs(data[z], longest // 2) for z in planes])
    # Planes without a repeat have as many runs as pixels.
    chance = repeated.sum() / (runs.sum() + (len(data) - len(planes)) * data[0].size + 1)
    length = math.ceil(math.log(CHANCE_RUN) / math.log(chance)) + 1 if chance else 0
    length = min(max(length, SHORTEST), longest)
    if chance > ROUNDED:
        fills[:] = np.nan
    return np.concatenate([_equal_runs(data[z], z, length, fill) for z, fill in zip(planes, fills, strict=True)])


@jit
def _repeats(data: np.ndarray, step: int) -> int:
    """How many pixels are zero or equal the next, in every `step`-th row."""
    total = 0
    for z in range(len(data)):
        for y in range(z % step, data.shape[1], step):
            count = np.int32(data[z, y, -1] == 0)
            for x in range(data.shape[2] - 1):
                count = np.int32(count + (data[z, y, x] == data[z, y, x + 1]) + (data[z, y, x] == 0))
            total += int(count)
    return total


@jit
def _describe_runs(plane: np.ndarray, long: int) -> tuple[float, float, float]:
    """How many runs repeat a value by chance, how many there are, and the value that fills the plane's patches.

    That is the value of the longest run of `long` pixels or more, or else 0. Its runs, and long ones, do not count.
    """
    longest, fill, repeated, runs = long - 1, 0.0, 0.0, 0.0
    for counting in (False, True):
        for row in plane:
            start = 0
            for x in range(1, len(row) + 1):
                if x == len(row) or row[x] != row[start]:
                    if x - start > longest:
                        longest, fill = x - start, row[start]
                    if counting and x - start < long and abs(row[start] - fill) > 0:
                        repeated, runs = repeated + (x - start > 1), runs + 1
                    start = x
    return repeated, runs, fill


@jit
def _equal_runs(plane: np.ndarray, z: int, length: int, fill: float) -> np.ndarray:
    """The runs that have `length` pixels or more, or the value `fill`."""
    runs, count = np.empty((plane.size, 4), np.int32), 0
    for y in range(len(plane)):
        row, start = plane[y], 0
        for x in range(1, len(row) + 1):
            if x == len(row) or row[x] != row[start]:
                if x - start >= length or row[start] == fill:
                    runs[count] = z, y, start, x
                    count += 1
                start = x
    return runs[:count].copy()
