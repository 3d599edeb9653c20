"""Keeping emission and absorption apart, so that a bowl or an absorption line never joins a galaxy's detection."""

import numpy as np

from daskfind.core.jit import jit
from daskfind.core.mask import RUN
from daskfind.detect.steps import KERNEL_BITS, NEGATIVE_BIT, TAG_BITS, Found


def as_smoothed(found: Found, noise: np.ndarray) -> Found:
    """Give each detected voxel its value under its best kernel, whose `noise` is listed by number.

    A faint detection holds a few voxels, whose own values are noise and can have either sign.
    """
    data = np.require(found.data, requirements="W")
    _as_smoothed(found.runs, found.origin, found.peaks, noise, data)
    return found._replace(data=data)


def split_by_sign(found: Found) -> tuple[Found, np.ndarray]:
    """Cut the runs where the data change sign, and say which of them are negative."""
    runs = np.zeros(_split(found.runs, found.origin, found.data, np.zeros(0, RUN)), RUN)
    _split(found.runs, found.origin, found.data, runs)
    z, y, x = found.origin
    return found._replace(runs=runs), found.data[runs["z"] - z, runs["y"] - y, runs["x0"] - x] < 0


@jit
def _as_smoothed(runs: np.ndarray, origin: tuple, peaks: np.ndarray, noise: np.ndarray, data: np.ndarray) -> None:
    for run in runs:
        z, y = run.z - origin[0], run.y - origin[1]
        for x in range(run.x0 - origin[2], run.x1 - origin[2]):
            peak = peaks[z, y, x]
            value = np.uint32(peak & ~TAG_BITS).view(np.float32) * noise[peak & KERNEL_BITS]
            data[z, y, x] = -value if peak & NEGATIVE_BIT else value


@jit
def _split(runs: np.ndarray, origin: tuple, data: np.ndarray, out: np.ndarray) -> int:
    """Counts the pieces, and fills `out` unless it is empty."""
    count = 0
    for run in runs:
        row, start = data[run.z - origin[0], run.y - origin[1]], run.x0
        for x in range(run.x0 + 1, run.x1 + 1):
            if x == run.x1 or (row[x - origin[2]] < 0) != (row[start - origin[2]] < 0):
                if len(out):
                    out[count].z, out[count].y, out[count].x0, out[count].x1 = run.z, run.y, start, x
                count, start = count + 1, x
    return count
