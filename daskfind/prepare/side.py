"""The files that go with a cube: noise, weights, gain, primary beam, flags and mask."""

from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from daskfind.core.stored import Arrays
from daskfind.core.window import Triple, Window
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube, ingest, open_cube, open_map


def open_side(work: Workspace, path: Path, like: Cube) -> Cube:
    """A file with the shape of `like`. If it is gzipped, a stage unpacks it once, and reads go to that copy."""
    side = open_map(path, like)
    if side.random_access:
        return side
    store = work.copy_of(side.fingerprint)
    stored = work.declare("unpack", partial(_unpack, side, store), 1)
    unpacked = side.with_reader(_Unpacked(store, side.origin), token=stored)
    unpacked.random_access = True
    return unpacked


def _unpack(side: Cube, store: Path, _: int) -> Arrays:
    if not store.exists():
        ingest(side, store)
    return {}


_opened = lru_cache(maxsize=8)(open_cube)


@dataclass(frozen=True)
class _Unpacked:
    store: Path
    origin: Triple

    def __call__(self, window: Window, out: np.ndarray) -> None:
        _opened(self.store).read(window.shifted(-n for n in self.origin), out)


@dataclass(frozen=True)
class Combine:
    """A step that applies a side file. Where the file leaves no signal, or has a blank, the result is blank."""

    side: Cube
    how: str  # divide, multiply, weight or flag

    def __call__(self, data: np.ndarray, window: Window) -> None:
        side = self.side.read(window)
        if self.how == "flag":
            data[np.abs(side) > 0] = np.nan
            return
        side[side == 0] = np.nan
        with np.errstate(invalid="ignore", over="ignore"):
            if self.how == "divide":
                data /= side
                data[np.isinf(data)] = np.nan
            else:
                data *= np.sqrt(side, out=side) if self.how == "weight" else side
