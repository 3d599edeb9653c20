"""Small tables as structured arrays, which NumPy stores and maps without further libraries, and views for Numba."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

Columns = dict[str, np.ndarray]


def structured(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    rows = np.empty(len(next(iter(columns.values()))), [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        rows[name] = column
    return rows


def columns_of(rows: np.ndarray) -> Columns:
    return {name: rows[name] for name in rows.dtype.names or ()}


def look_up(keys: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The value of each `wanted` key among sorted `keys` of 0 or more; 0 where it is not one of them."""
    place = np.searchsorted(keys, wanted)
    return np.append(values, 0)[place] * (np.append(keys, -1)[place] == wanted)


@contextmanager
def flattened(data: np.ndarray) -> Iterator[tuple[np.ndarray, tuple[int, int]]]:
    """The memory of a (z, y, x) view, to change, and the steps between its channels and between its rows.

    Numba vectorises loops over the rows of a flat array, but not over those of a view.
    """
    rows = data if data.strides[2] == data.itemsize and min(data.strides) > 0 else data.copy()
    (nz, ny, nx), (z, y, _) = rows.shape, (stride // rows.itemsize for stride in rows.strides)
    yield np.lib.stride_tricks.as_strided(rows, ((nz - 1) * z + (ny - 1) * y + nx,), (rows.itemsize,)), (z, y)
    if rows is not data:
        data[...] = rows
