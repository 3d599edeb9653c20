"""Cubes that change their voxels as they are read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from daskfind.core.arrays import flattened
from daskfind.core.jit import jit
from daskfind.core.scratch import scratch
from daskfind.core.window import Window
from daskfind.io.cube import Cube

Step = Callable[[np.ndarray, Window], None]
"""Changes a float32 array that holds a window, in place. It must have a fingerprint, as a dataclass does."""


def then(cube: Cube, *steps: Step) -> Cube:
    """The cube with steps applied, in order, to whatever is read from it."""
    return cube.with_reader(_Stepped(cube, steps), token=steps) if steps else cube


def as_layer(cube: Cube, window: Window) -> Iterator[np.ndarray]:
    """The cube as the only layer of a `Field`."""
    yield cube.read(window, scratch("layer", window.shape))


def subtract_product(data: np.ndarray, spectrum: np.ndarray, image: np.ndarray) -> None:
    """Subtract a spectrum of shape (nz,) times an image of shape (ny, nx) from a float32 array, in place."""
    with flattened(data) as (flat, strides):
        _subtract_product(flat, strides, np.array(spectrum, np.float32), np.array(image, np.float32, order="C"))


@jit
def _subtract_product(data: np.ndarray, strides: tuple, spectrum: np.ndarray, image: np.ndarray) -> None:
    for z in range(len(spectrum)):
        for y in range(len(image) if spectrum[z] else 0):
            row, factor, levels = data[z * strides[0] + y * strides[1] :], spectrum[z], image[y]
            for x in range(len(levels)):
                row[x] -= factor * levels[x]


@dataclass(frozen=True)
class _Stepped:
    cube: Cube
    steps: Sequence[Step]

    def __call__(self, window: Window, out: np.ndarray) -> None:
        self.cube.reader(window, out)
        if any(self.cube.origin):
            window = window.shifted(-n for n in self.cube.origin)
        for step in self.steps:
            step(out, window)


@dataclass(frozen=True)
class Invert:
    def __call__(self, data: np.ndarray, window: Window) -> None:
        data *= -1


@dataclass(frozen=True)
class Unscaled:
    """Subtracts a baseline that was fitted after `scalings` from data that have not had them."""

    baseline: Step
    scalings: Sequence[Step]

    def __call__(self, data: np.ndarray, window: Window) -> None:
        change, factor = np.zeros_like(data), np.ones_like(data)
        self.baseline(change, window)
        for step in self.scalings:
            step(factor, window)
        with np.errstate(all="ignore"):
            change /= factor
        np.add(data, change, out=data, where=np.isfinite(change))
