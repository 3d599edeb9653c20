"""Reading part of a file by mapping it."""

import mmap
import os
from pathlib import Path

import numpy as np

from daskfind.core.errors import DaskfindError


def mapped(path: Path, start: int, stop: int) -> np.ndarray:
    """Bytes of a file. They are unmapped with the last view of them, so they never pile up as resident memory."""
    skip = start % mmap.ALLOCATIONGRANULARITY
    file = os.open(path, os.O_RDONLY)
    try:
        pages = mmap.mmap(file, stop - start + skip, offset=start - skip, access=mmap.ACCESS_READ)
    except ValueError:
        raise DaskfindError(f"{path} is truncated") from None
    finally:
        os.close(file)
    return np.frombuffer(pages, np.uint8, offset=skip)
