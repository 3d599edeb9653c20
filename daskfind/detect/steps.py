"""What both engines are told, and what they answer."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from daskfind.core.mask import Mask
from daskfind.core.window import Triple, Window, triple
from daskfind.detect.kernels import Kernel, halo_of
from daskfind.io.cube import Cube
from daskfind.prepare.noise import Field

KERNEL_BITS, NEGATIVE_BIT = 0xFF, 0x100
"""A voxel's peak is its highest |S/N| as the bits of a float32, of which these hold that kernel's number and sign."""
TAG_BITS = KERNEL_BITS | NEGATIVE_BIT
LEAN = 0.5
"""The most that the sums over a `balanced` boxcar's two halves may differ, as a share of the whole. From 0.41 on, a
boxcar of half the width has the higher S/N, so no line loses its best kernel."""
BOXCAR = np.dtype([("number", "i8"), ("width", "i8"), ("stride", "i8"), ("threshold", "f4"), ("lean", "f4")])
"""A step as Numba sees it: its kernel, that kernel's channels and their stride, its threshold and its `LEAN`."""


@dataclass(frozen=True)
class Step:
    """Smooth with `kernel`, and keep what exceeds `threshold` times the noise: `rms`, times any `field`."""

    number: int
    kernel: Kernel
    threshold: float
    rms: np.ndarray
    """For each of the cube's channels."""
    replacement: float | None = None
    """The absolute value that voxels detected by earlier steps take before smoothing."""
    field: Field | None = None
    balanced: bool = False
    """Keep a voxel only if the channels on both sides of it hold flux, so that no mask outgrows its line."""

    @property
    def is_local(self) -> bool:
        """Whether the noise varies on the sky."""
        return self.field is not None and self.field.lattice is not None

    def noise(self, window: Window) -> np.ndarray:
        """The smoothed cube's noise, as float32 of shape (nz, 1, 1), or of the window's shape if it is local."""
        rms = self.rms[window.slices[0], None, None]
        return rms if self.field is None else rms * self.field.evaluate(window, self.number)


@dataclass(frozen=True)
class Boxcars:
    """Successive steps with one sky kernel. The first is at `place` among the steps of its search."""

    place: int
    steps: tuple[Step, ...]

    @cached_property
    def reach(self) -> int:
        return max(step.kernel.reach[0] for step in self.steps)

    @cached_property
    def table(self) -> np.ndarray:
        rows = [(s.number, s.kernel.width, s.kernel.stride_z, s.threshold, LEAN * s.balanced) for s in self.steps]
        return np.array(rows, BOXCAR)

    @cached_property
    def rms(self) -> np.ndarray:
        """The noise of each step in each of the cube's channels, where it does not vary on the sky."""
        band = Window.whole((len(self.steps[0].rms), 1, 1))
        return np.array([step.noise(band) for step in self.steps])

    def singly(self) -> list[Boxcars]:
        return [Boxcars(place, (step,)) for place, step in enumerate(self.steps, self.place)]


@dataclass(frozen=True)
class Search:
    """One pass over a cube: the steps, then opening, the user's own mask and positivity, in that order."""

    cube: Cube
    steps: tuple[Step, ...]
    earlier: Mask | None = None
    """What the passes before this one detected."""
    opening: bool = False
    given: Cube | None = None
    positivity: bool = False
    peaks: bool = False
    bridge: bool = False
    """Detect blank voxels too, so that flagged channels do not cut a detection in two."""

    @cached_property
    def by_sky(self) -> list[Boxcars]:
        """The steps, in groups that can share their smoothing on the sky."""
        groups = groupby(enumerate(self.steps), lambda item: (item[1].kernel.fwhm, item[1].replacement))
        return [Boxcars(places[0], steps) for places, steps in (zip(*group, strict=True) for _, group in groups)]

    def halo(self, after: int = -1) -> Triple:
        """The margin that the steps after the given one need around the voxels that are asked for."""
        return self._halos[after + 1]

    @cached_property
    def _halos(self) -> list[Triple]:
        chained, kernels = any(step.replacement is not None for step in self.steps), [s.kernel for s in self.steps]
        later = (kernels[done:] if chained or not done else () for done in range(len(kernels) + 1))
        return [triple(n + 2 * self.opening for n in halo_of(rest, chained=chained)) for rest in later]

    def around(self, core: Window, after: int = -1) -> Window:
        return core.grown(self.halo(after)) & Window.whole(self.cube.shape)


class Found(NamedTuple):
    """The detected runs of a block, and arrays that hold at least their voxels, from `origin` on."""

    runs: np.ndarray
    origin: Triple
    data: np.ndarray
    peaks: np.ndarray
    """uint32, or empty where they are not asked for."""
