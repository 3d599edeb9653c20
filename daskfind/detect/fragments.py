"""Fragments: the part of a detection inside one block, as sums that merge."""

import numpy as np

from daskfind.core.jit import jit
from daskfind.core.mask import BOUNDS
from daskfind.detect.steps import Found

_LEAST = ("first", "x_min", "y_min", "z_min", "f_min")
_GREATEST = ("x_max", "y_max", "z_max", "f_max", "peak")
_SUMMED = ("n_pix", "f_sum", "f2", "f3", "f4", "w", "wx", "wy", "wz", "wxx", "wxy", "wyy")
_INTEGER = {"first": np.int64, "n_pix": np.int64, "peak_at": np.int64, "peak": np.uint32} | dict.fromkeys(
    BOUNDS, np.int32
)
FRAGMENT = np.dtype(
    [(name, _INTEGER.get(name, np.float64)) for name in (*_LEAST, *_GREATEST, *_SUMMED, "peak_at")], align=True
)
"""`first` is the raster index of the first voxel, which names a detection whatever the blocks, and `peak_at` that of
the first voxel with the highest `peak`. `f2` to `f4` sum powers of the flux. The `w` fields sum positions weighted by
|flux|, rounded to whole numbers so that the sums are exact.
"""


def measure_fragments(found: Found, shape: tuple[int, int, int], rms: float) -> np.ndarray:
    """The fragment of each label from 1 on; labels must be numbered in the order of their first runs."""
    fragments = np.zeros(found.runs["label"].max(initial=0), FRAGMENT)
    _accumulate(found.runs, found.origin, found.data, found.peaks, shape, 64 / rms, fragments)
    return fragments


def combine(fragments: np.ndarray, group: np.ndarray) -> np.ndarray:
    """One fragment for each group number, from those in it."""
    order = np.lexsort((fragments["peak_at"], ~fragments["peak"], group))
    starts = np.flatnonzero(np.diff(group[order], prepend=-1))
    combined = np.zeros(len(starts), FRAGMENT)
    combined["peak_at"] = fragments["peak_at"][order[starts]]
    for names, operation in ((_LEAST, np.minimum), (_GREATEST, np.maximum), (_SUMMED, np.add)):
        for name in names:
            combined[name] = operation.reduceat(fragments[name][order], starts)
    return combined


@jit
def _accumulate(
    runs: np.ndarray, origin: tuple, data: np.ndarray, peaks: np.ndarray, shape: tuple, unit: float, out: np.ndarray
) -> None:
    for run in runs:
        z, y, it = np.int64(run["z"]), np.int64(run["y"]), out[run["label"] - 1]
        if it["n_pix"] == 0:
            it["first"] = (z * shape[1] + y) * shape[2] + run["x0"]
            it["z_min"], it["y_min"], it["x_min"], it["f_min"], it["f_max"] = z, y, run["x0"], np.inf, -np.inf
        it["y_min"], it["x_min"] = min(it["y_min"], y), min(it["x_min"], run["x0"])
        it["z_max"], it["y_max"], it["x_max"] = z, max(it["y_max"], y), max(it["x_max"], run["x1"] - 1)
        it["n_pix"] += run["x1"] - run["x0"]
        for x in range(run["x0"], run["x1"]):
            f = np.float64(data[z - origin[0], y - origin[1], x - origin[2]])
            w = np.floor(abs(f) * unit) + 1
            it["f_min"], it["f_max"] = min(it["f_min"], f), max(it["f_max"], f)
            it["f_sum"] += f
            it["f2"] += f * f
            it["f3"] += f * f * f
            it["f4"] += f * f * f * f
            it["w"] += w
            it["wx"] += w * x
            it["wy"] += w * y
            it["wz"] += w * z
            it["wxx"] += w * x * x
            it["wxy"] += w * x * y
            it["wyy"] += w * y * y
            peak = peaks[z - origin[0], y - origin[1], x - origin[2]] if peaks.size else 0
            if peak > it["peak"]:
                it["peak"], it["peak_at"] = peak, (z * shape[1] + y) * shape[2] + x
