"""Large work arrays that a thread keeps from one task to the next, because fresh pages are slow."""

import ctypes
import math
import threading
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

_CACHE_LINE = 64
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_local = threading.local()


def scratch(name: str, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """An uninitialised array on a cache line, valid until this thread asks for the same name again."""
    buffers = vars(_local).setdefault("buffers", {})
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if len(buffers.get(name, ())) < size + _CACHE_LINE:
        buffers.pop(name, None)
        buffers[name] = np.empty(size + _CACHE_LINE, np.uint8)
    start = -buffers[name].ctypes.data % _CACHE_LINE
    return buffers[name][start : start + size].view(dtype).reshape(shape)


def hand_over(owner: str) -> None:
    """Free this thread's arrays if they were made for another stage."""
    if getattr(_local, "owner", None) != owner:
        _local.owner, _local.buffers = owner, {}


def keep_freed_pages() -> None:
    """Let malloc reuse as much as glibc would by itself. Dask's nanny allows 64 kB, which slows a search by a fifth."""
    with suppress(AttributeError):  # another C library
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 2**26)
        mallopt(_M_MMAP_THRESHOLD, 2**25)
