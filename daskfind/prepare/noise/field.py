"""A fitted statistic that any window of the cube can evaluate."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from daskfind.core.stored import Stored
from daskfind.core.window import Window
from daskfind.prepare.noise.lattice import ASSIGN, DIVIDE, SUBTRACT, Lattice


@dataclass(frozen=True)
class Field:
    """A value per channel or per voxel, in one or more layers; NaN where nothing could be measured.

    It is either `spectrum`, whose tasks store "spectrum" as shape (channels, layers), or `lattice`, or their product.
    Windows lie inside the cube, and a voxel's value does not depend on the window.
    """

    spectrum: Stored | None = None
    lattice: Lattice | None = None

    def evaluate(self, window: Window, layer: int = 0) -> np.ndarray:
        """The values as float32, of shape (nz, 1, 1) if they are per channel, else of the window's shape."""
        if self.lattice is None:
            return self._channels(window, layer)[:, None, None]
        values = np.empty(window.shape, np.float32)
        self.lattice.apply(ASSIGN, values, window, layer, self._channels(window, layer))
        return values

    def divide(self, data: np.ndarray, window: Window) -> None:
        """Divide a float32 array that holds `window` by the field, in place."""
        if self.lattice is None:
            data /= self.evaluate(window)
        else:
            self.lattice.apply(DIVIDE, data, window, 0, self._channels(window, 0))

    def subtract(self, data: np.ndarray, window: Window) -> None:
        """Subtract the field from a float32 array that holds `window`, in place."""
        if self.lattice is None:
            data -= self.evaluate(window)
        else:
            self.lattice.apply(SUBTRACT, data, window, 0, self._channels(window, 0))

    def by_channel(self, name: str = "spectrum") -> np.ndarray:
        """An array that the stage behind `spectrum` stored, for the whole band, as shape (channels, layers)."""
        return gathered(self.spectrum, name)

    def _channels(self, window: Window, layer: int) -> np.ndarray:
        if self.spectrum is None:
            return np.ones(window.shape[0], np.float32)
        return self.by_channel()[window.slices[0], layer].copy()


@lru_cache(maxsize=32)
def gathered(stored: Stored, name: str) -> np.ndarray:
    """`stored.gather(name)`, kept for the many small reads that follow."""
    return stored.gather(name)
