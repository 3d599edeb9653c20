"""The bounding boxes of sources and candidates, as columns of their tables."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from daskfind.core.arrays import Columns, structured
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
