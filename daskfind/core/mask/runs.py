"""Runs of voxels along x, and their conversion from and to dense arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numba.extending import register_jitable

from daskfind.core.errors import DaskfindError
from daskfind.core.jit import jit
from daskfind.core.window import Window

RUN = np.dtype([(name, np.int32) for name in ("z", "y", "x0", "x1", "label")])
"""The voxels from x0 up to, but not including, x1, in the cube's coordinates. Arrays of runs are in raster order."""
_BYTES = np.dtype((np.void, RUN.itemsize))


def clip(runs: np.ndarray, window: Window) -> np.ndarray:
    """The parts of `runs` inside a window, as a new array."""
    kept = np.empty(_clip(_readonly(runs), window.start, window.stop, np.empty(0, RUN)), RUN)
    _clip(_readonly(runs), window.start, window.stop, kept)
    return kept


def paint(runs: np.ndarray, window: Window) -> np.ndarray:
    """The labels of runs that lie inside a window, as an int32 array of its shape, 0 elsewhere."""
    labels = np.zeros(window.shape, np.int32)
    _paint(runs, window.start, labels)
    return labels


def grow(runs: np.ndarray, window: Window, channels: int, pixels: float) -> np.ndarray:
    """Like `paint`, with each label spread by so many channels and pixels. The nearest takes a voxel, then the lowest.

    The runs may lie outside the window.
    """
    labels = np.zeros(window.shape, np.int32)
    _grow(runs, window.start, channels, float(pixels), labels, np.full(window.shape, 2**15 - 1, np.int16))
    return labels


def silhouette(runs: np.ndarray, window: Window) -> np.ndarray:
    """The runs of a window seen along the spectrum: for each pixel (y, x), the label in its highest channel."""
    flat = runs.copy()
    flat["z"] = 0
    return paint(flat, Window((0, *window.start[1:]), (1, *window.stop[1:])))[0]


def find_runs(labels: np.ndarray, window: Window) -> np.ndarray:
    """The runs of equal, non-zero values in an array that holds `window`."""
    labels = np.require(labels, np.int32, ["C", "W"])
    runs = np.empty(_find(labels, window.start, np.empty(0, RUN)), RUN)
    _find(labels, window.start, runs)
    return runs


def joined(parts: Iterable[np.ndarray]) -> np.ndarray:
    """Several arrays of runs as one."""
    # As plain bytes, which NumPy copies many times sooner than fields.
    runs = np.concatenate([part.view(_BYTES) for part in (np.empty(0, RUN), *parts)])
    return runs.take(raster_order(runs.view(RUN))).view(RUN)


def refuse_crowding(count: int, window: Window) -> None:
    """Refuse a mask of more runs than a block's memory allows for: one to every 16 voxels, far above any survey's."""
    if count > window.size // 16 + 100_000:
        raise DaskfindError("the mask is crowded with noise (a run of voxels for every 16): raise the threshold")


def raster_order(runs: np.ndarray) -> np.ndarray:
    """The indices that sort runs."""
    return np.argsort(raster_key(runs["z"], runs["y"], runs["x0"]), kind="stable")


@register_jitable
def raster_key(z: Any, y: Any, x: Any) -> Any:
    """One number that sorts like (z, y, x), of numbers or arrays, inside Numba kernels too."""
    return z * np.int64(2**42) + y * np.int64(2**21) + x


def _readonly(runs: np.ndarray) -> np.ndarray:
    """Stored runs are read-only; making all so spares Numba a second compilation."""
    view = runs.view()
    view.flags.writeable = False
    return view


@jit
def _clip(runs: np.ndarray, start: tuple, stop: tuple, kept: np.ndarray) -> int:
    """Counts the overlapping runs, and fills `kept` unless it is empty."""
    count = at = 0
    for z in range(start[0], stop[0]):
        high, first = len(runs), raster_key(z, start[1], 0)
        while at < high:
            middle = (at + high) // 2
            at, high = (middle + 1, high) if raster_key(runs[middle].z, runs[middle].y, 0) < first else (at, middle)
        for run in runs[at:]:
            if run.z > z or run.y >= stop[1]:
                break
            if run.x0 < stop[2] and run.x1 > start[2]:
                if len(kept):
                    kept[count] = run
                    kept[count].x0, kept[count].x1 = max(run.x0, start[2]), min(run.x1, stop[2])
                count += 1
    return count


@jit
def _find(labels: np.ndarray, start: tuple, runs: np.ndarray) -> int:
    """Counts the runs, and fills `runs` unless it is empty."""
    count = 0
    for z in range(labels.shape[0]):
        for y in range(labels.shape[1]):
            before = 0
            for x in range(labels.shape[2]):
                label = labels[z, y, x]
                if label and len(runs):
                    run = runs[count - (label == before)]
                    if label != before:
                        run.z, run.y, run.x0, run.label = z + start[0], y + start[1], x + start[2], label
                    run.x1 = x + start[2] + 1
                count += (label != 0) & (label != before)
                before = label
    return count


@jit
def _paint(runs: np.ndarray, start: tuple, labels: np.ndarray) -> None:
    for run in runs:
        for x in range(run["x0"], run["x1"]):
            labels[run["z"] - start[0], run["y"] - start[1], x - start[2]] = run["label"]


@jit
def _grow(
    runs: np.ndarray, start: tuple, channels: int, pixels: float, labels: np.ndarray, nearest: np.ndarray
) -> None:
    nz, ny, nx = labels.shape
    for run in runs:
        z0, y0, first, last = run.z - start[0], run.y - start[1], run.x0 - start[2], run.x1 - start[2] - 1
        for y in range(max(y0 - int(pixels), 0), min(y0 + int(pixels) + 1, ny)):
            reach = int(np.sqrt(pixels**2 - (y - y0) ** 2))
            for z in range(max(z0 - channels, 0), min(z0 + channels + 1, nz)):
                for x in range(max(first - reach, 0), min(last + reach + 1, nx)):
                    distance = (z - z0) ** 2 + (y - y0) ** 2 + max(first - x, x - last, 0) ** 2
                    if distance < nearest[z, y, x] or (distance == nearest[z, y, x] and run.label < labels[z, y, x]):
                        nearest[z, y, x], labels[z, y, x] = distance, run.label
