"""The bounding boxes of sources and candidates, as columns of their tables."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from daskfind.core.arrays import Columns, structured
from daskfind.core.jit import jit
from daskfind.core.window import Window

BOUNDS = tuple(f"{axis}_{end}" for axis in "xyz" for end in ("min", "max"))
"""Both ends are inside."""


def bounds(row: np.void) -> Window:
    """The smallest window around a source or a candidate."""
    x0, x1, y0, y1, z0, z1 = (int(row[name]) for name in BOUNDS)
    return Window((z0, y0, x0), (z1 + 1, y1 + 1, x1 + 1))


def boxes(sources: Any, *columns: str) -> np.ndarray:
    """The id and bounds of each source, and these further columns, as a structured array."""
    return structured({name: sources[name] for name in ("id", *BOUNDS, *columns)})


def boxes_of(runs: np.ndarray) -> np.ndarray:
    """The `id`, bounds and `n_pix` of each label."""
    z, y = runs["z"], runs["y"]
    ends = dict(zip(BOUNDS, (runs["x0"], runs["x1"] - 1, y, y, z, z), strict=True))
    return joined_boxes(structured({"id": runs["label"], **ends, "n_pix": (runs["x1"] - runs["x0"]).astype(np.int64)}))


def joined_boxes(boxes: np.ndarray) -> np.ndarray:
    """One box for each `id`, in their order."""
    boxes = boxes[np.argsort(boxes["id"], kind="stable")]
    starts = np.flatnonzero(np.diff(boxes["id"], prepend=0))
    ways = {"id": np.minimum, "n_pix": np.add} | {name: np.minimum if "min" in name else np.maximum for name in BOUNDS}
    return structured({name: way.reduceat(boxes[name], starts) for name, way in ways.items()})


def extents(table: np.ndarray) -> np.ndarray:
    """The size of each bounding box; shape (3, rows), for z, y and x."""
    return np.array([table[f"{axis}_max"] - table[f"{axis}_min"] + 1 for axis in "zyx"], np.int64)


def moved(columns: Mapping[str, np.ndarray], offset: Iterable[Any]) -> Columns:
    """The columns with an offset (z, y, x) added to those that are named after an axis, such as x and z_min."""
    offsets = dict(zip("zyx", offset, strict=True))
    return {
        name: column + offsets[axis] if (axis := name.partition("_")[0]) in offsets else column
        for name, column in columns.items()
    }


def touching(boxes: np.ndarray, window: Window) -> np.ndarray:
    """Which boxes, given as (box, start and stop, axis), overlap a window."""
    return ((boxes[:, 0] < window.stop) & (boxes[:, 1] > window.start)).all(axis=1)


def overlapping(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The pairs of one of `some` and one of `others` that overlap, of boxes given as (box, start and stop, axis)."""
    order = np.argsort(others[:, 0, 1], kind="stable")
    pairs = np.array(_overlapping(some, others[order], np.maximum.accumulate(others[order, 1, 1])), np.int64)
    pairs = pairs.reshape(-1, 2)
    return np.column_stack([pairs[:, 0], order[pairs[:, 1]]])


@jit
def _overlapping(some: np.ndarray, others: np.ndarray, reached: np.ndarray) -> list[tuple[int, int]]:
    """`others` come in the order of their first rows, and `reached` is the last row of any so far."""
    pairs = []
    for a in range(len(some)):
        for b in range(np.searchsorted(reached, some[a, 0, 1]), len(others)):
            if others[b, 0, 1] >= some[a, 1, 1]:
                break
            for axis in range(3):
                if others[b, 0, axis] >= some[a, 1, axis] or some[a, 0, axis] >= others[b, 1, axis]:
                    break
            else:
                pairs.append((a, b))
    return pairs
