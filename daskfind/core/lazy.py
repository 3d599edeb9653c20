"""Dask arrays and dataframes whose tasks each read their own part."""

import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
lazy import dask.array as da
lazy import dask.dataframe as dd
lazy import pandas as pd

from daskfind.core.window import Triple, Window, triple

CHUNKS = (32, 512, 512)


def lazy_array(
    read: Callable[[Window], np.ndarray], shape: Triple, dtype: DTypeLike, *, name: str, chunks: Any = CHUNKS
) -> Any:
    """A dask array of `shape` whose blocks are `read(window)`. The dashboard shows `name`."""
    chunks = da.core.normalize_chunks(chunks, shape, dtype=np.dtype(dtype))
    key = f"{name}-{uuid.uuid4().hex}"
    return da.map_blocks(partial(_read_block, read), chunks=chunks, name=key, meta=np.empty((0, 0, 0), dtype))


def lazy_frame(read: Callable[[int], Any], count: int, *, name: str) -> Any:
    """A dask dataframe whose partition `i` holds the named columns that `read(i)` gives."""
    meta = pd.DataFrame(read(0))[:0]
    return dd.from_map(partial(_read_partition, read), range(count), meta=meta, label=name, enforce_metadata=False)


def _read_partition(read: Callable[[int], Any], index: int) -> Any:
    return pd.DataFrame(read(index))


def _read_block(read: Callable[[Window], np.ndarray], block_info: dict) -> np.ndarray:
    start, stop = zip(*block_info[None]["array-location"], strict=True)
    return read(Window(triple(start), triple(stop)))
