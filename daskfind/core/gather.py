"""Reading many small windows. A file gives up whole rows, so crowded windows are cheaper to cut from one sweep."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from daskfind.core.window import Window

HELD_VOXELS = 3 * 2**23
SLAB_VOXELS = 2**20
READ_VOXELS, ROW_VOXELS = 2**17, 448
"""Starting a read, and each of its rows, cost about as much as this many more voxels."""

Read = Callable[[Window], np.ndarray]


def read_each(read: Read, windows: Sequence[Window], *, largest: int) -> Iterator[np.ndarray | None]:
    """`read(window)` for each in turn, or None if it has more than `largest` voxels. Neighbours should be adjacent."""
    arrays = _read_all(read, [window for window in windows if window.size <= largest])
    return (next(arrays) if window.size <= largest else None for window in windows)


def _read_all(read: Read, windows: Sequence[Window]) -> Iterator[np.ndarray]:
    if len(windows) <= 1:
        yield from map(read, windows)
        return
    hull = Window.around(windows)
    if _cost(hull) <= sum(map(_cost, windows)) and sum(window.size for window in windows) <= HELD_VOXELS:
        yield from _swept(read, hull, windows)
    else:
        yield from _read_all(read, windows[: len(windows) // 2])
        yield from _read_all(read, windows[len(windows) // 2 :])


def _cost(window: Window) -> int:
    nz, ny, nx = window.shape
    return READ_VOXELS + nz * ny * (ROW_VOXELS + nx)


def _swept(read: Read, hull: Window, windows: Sequence[Window]) -> list[np.ndarray]:
    arrays: list[np.ndarray] = []
    places = [(window.start[0], window.stop[0], window.within(hull)[1:]) for window in windows]
    for slab in hull.slabs(SLAB_VOXELS):
        voxels, first, last = read(slab), slab.start[0], slab.stop[0]
        arrays = arrays or [np.empty(window.shape, voxels.dtype) for window in windows]
        for array, (z0, z1, (rows, columns)) in zip(arrays, places, strict=True):
            if (low := max(z0, first)) < (high := min(z1, last)):
                array[low - z0 : high - z0] = voxels[low - first : high - first, rows, columns]
    return arrays
