"""Smoothing kernels, and their grouping into passes over the cube."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from daskfind.config.search import MAX_SKY_KERNEL, Detect
from daskfind.core.constants import FWHM_PER_SIGMA
from daskfind.core.window import Triple, triple
from daskfind.io.cube import Cube

BEAMS = (0.0, 1.0, 2.0, 4.0)
"""FWHM of the sky kernels that are chosen from the beam. Steps of two lose a source 6% of its S/N at most."""
WIDTHS = (1, 3, 7, 13, 21, 31, 45, 63, 89, 125, 177, 251, 355)
"""The boxcars that are chosen by default, in channels, so that no label of the spectral axis changes what is found.
The widest is 1400 km/s in the channels of an H I survey."""
STRIDES_PER_FWHM = 2.25
"""Evaluated this often, a sky kernel loses a source 2% of its S/N on average, and a noise peak as much."""
STRIDES_PER_WIDTH = 16
"""Evaluated this often, a boxcar loses a flat line of its own width 1% of its S/N on average, and other lines less."""
PASS_HALO = (48, 40, 40)
"""With replacement the kernels' halos add up. Past this size, another pass over the cube is cheaper."""


@dataclass(frozen=True)
class Kernel:
    """A Gaussian of FWHM `fwhm` pixels on the sky, times a boxcar of `width` channels.

    It is evaluated at every `stride`-th row and `stride_z`-th channel of the cube, and that value stands for those up
    to the next.
    """

    fwhm: float = 0.0
    width: int = 1
    boxes: bool = False
    stride: int = 1
    stride_z: int = 1

    @cached_property
    def weights(self) -> np.ndarray:
        """The sky weights along y and along x: symmetric, of odd length, summing to 1."""
        sigma = self.fwhm / FWHM_PER_SIGMA
        weights = _repeated_boxcar(sigma) if self.boxes else _gaussian(sigma, 4 if self.stride == 1 else 3)
        return (weights / weights.sum()).astype(np.float32)

    @cached_property
    def sky(self) -> Kernel:
        """The same without its boxcar."""
        return replace(self, width=1, stride_z=1)

    @cached_property
    def reach(self) -> Triple:
        """How far the kernel looks from its centre. An even boxcar has its extra channel below, as in SciPy."""
        radius = len(self.weights) // 2
        return self.width // 2 + self.stride_z - 1, radius + self.stride - 1, radius

    def damping(self, size: int) -> np.ndarray:
        """The share of the noise that is left at each of `size` pixels if every boxcar in turn stops at the edges."""
        (repeats, radius), pixels = _boxcars(self.fwhm / FWHM_PER_SIGMA), np.arange(len(self.weights))
        box = (abs(pixels[:, None] - pixels) <= radius) / (2 * radius + 1)
        in_turn = np.linalg.norm(np.linalg.matrix_power(box, repeats), axis=1)
        at_once = np.sqrt(np.cumsum(self.weights**2))[self.reach[1] :]
        share = np.interp(np.arange(size), pixels[: len(at_once)], in_turn[: len(at_once)] / at_once)
        return (share * share[::-1]).astype(np.float32)


def _gaussian(sigma: float, reach: float) -> np.ndarray:
    radius = int(reach * sigma + 0.5)
    return np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2) if radius else np.ones(1)


def _repeated_boxcar(sigma: float) -> np.ndarray:
    repeats, radius = _boxcars(sigma)
    return np.polynomial.polynomial.polypow(np.ones(2 * radius + 1), repeats)


def _boxcars(sigma: float) -> tuple[int, int]:
    """Three to six equal boxcars: the number whose radius for this variance lies nearest an integer, and that."""
    radii = {n: math.sqrt(3 * sigma**2 / n + 0.25) - 0.5 for n in range(3, 7)}
    repeats = min(radii, key=lambda n: abs(radii[n] - round(radii[n])))
    return repeats, round(radii[repeats])


def choose_kernels(cube: Cube, detect: Detect, *, strided: bool) -> list[Kernel]:
    """Every pair of a sky and a spectral kernel, in the order in which they are applied."""
    if not detect.enable:
        return []
    channels, *field = cube.shape
    widths = [max(width, 1) for width in detect.kernels_z] or [
        width for width in WIDTHS if width <= max(channels // 2, 1)
    ]
    # The noise under a kernel that fills the field cannot be measured.
    fwhms = [round(beams * cube.axes.beam_pixels, 2) for beams in BEAMS]
    fwhms = [*detect.kernels_xy] or [fwhm for fwhm in fwhms if fwhm <= min(min(field) / 4, MAX_SKY_KERNEL)]
    return [
        Kernel(
            fwhm,
            width,
            detect.gaussian == "boxes",
            stride=max(int(fwhm / STRIDES_PER_FWHM * strided), 1),
            stride_z=max(width // STRIDES_PER_WIDTH * strided, 1),
        )
        for fwhm in dict.fromkeys(fwhms)
        for width in dict.fromkeys(widths)
    ]


def halo_of(kernels: Sequence[Kernel], *, chained: bool) -> Triple:
    """The margin that kernels need: side by side the widest one's, `chained` by replacement their sum."""
    return triple(map(sum if chained else max, zip((0, 0, 0), *(kernel.reach for kernel in kernels), strict=True)))


def split_passes(kernels: Sequence[Kernel], *, chained: bool) -> list[range]:
    """The numbers of the kernels in each pass over the cube. There is always a pass."""
    starts = [0]
    for index in range(1, len(kernels) if chained else 0):
        halo = halo_of(kernels[starts[-1] : index + 1], chained=True)
        if np.greater(halo, PASS_HALO).any():
            starts.append(index)
    return list(map(range, starts, [*starts[1:], len(kernels)], strict=False))
