"""All of a mock cube but its galaxies: noise, interference and continuum residuals."""

import math

import numpy as np

from daskfind.core.constants import FWHM_PER_SIGMA
from daskfind.core.window import Triple, Window, triple
from daskfind.simulation.kernels import beam_weights, convolve, normal_quantiles, white_noise

_CHANNELS_PER_STRIPE = 100
_BEAMS_PER_CONTINUUM_SOURCE = 1000


class Noise:
    """Gaussian noise, white along the spectrum and correlated by a beam of FWHM `beam` pixels on the sky.

    It rises by the fraction `uneven` from the field's centre to its corners. It also swells by a fifth of that
    along the band, and by twice that in one channel in fifty.
    """

    def __init__(self, shape: Triple, rng: np.random.Generator, *, beam: float, rms: float, uneven: float) -> None:
        self.shape, self.beam, self.rms, self.uneven = shape, beam, rms, uneven
        self.key = rng.integers(2**64, dtype=np.uint64)
        self.spikes = np.where(rng.random(shape[0]) < 0.02, 1 + 2 * uneven, 1)

    def level(self, z: np.ndarray | int, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The rms at these positions, apart from single noisy channels."""
        nz, ny, nx = self.shape
        band = self.rms * (1 + self.uneven / 5 * np.sin(1.5 * math.pi * z / nz) ** 2)
        return band * (1 + 2 * self.uneven * (y / ny - 0.5) ** 2) + band * 2 * self.uneven * (x / nx - 0.5) ** 2

    def fill(self, window: Window, voxels: np.ndarray) -> None:
        weights = beam_weights(self.beam)
        reach = len(weights) // 2
        white = np.empty(window.grown((0, reach, reach)).shape[1:], np.float32)
        zs, y, x = np.ogrid[window.slices]
        for z, plane in zip(zs.ravel(), voxels, strict=True):
            white_noise(self.key, triple((z, *window.start[1:])), normal_quantiles(), white)
            level = self.level(z, y[0], x[0]) if self.uneven else self.rms
            scale = np.float32(level * self.spikes[z] / np.square(weights).sum())
            np.multiply(convolve(white, weights)[reach:-reach, reach:-reach], scale, out=plane)


class Stripes:
    """Interference on single baselines: plane waves across the field, each in a run of 4 to 40 channels."""

    def __init__(self, shape: Triple, rng: np.random.Generator, *, beam: float, amplitude: float) -> None:
        count = math.ceil(shape[0] / _CHANNELS_PER_STRIPE) if amplitude else 0
        self.amplitude = amplitude
        # One run in each equal part of the band, so that cubes of different seeds suffer about equally.
        self.first = ((np.arange(count) + rng.uniform(0, 0.6, count)) * shape[0] / max(count, 1)).astype(int)
        self.stop = self.first + rng.integers(4, 41, count)
        direction, self.phase = rng.uniform(0, 2 * math.pi, (2, count))
        wavenumber = 2 * math.pi / (beam * rng.uniform(5, 15, count))
        self.ky, self.kx = wavenumber * np.sin(direction), wavenumber * np.cos(direction)

    def add_to(self, window: Window, voxels: np.ndarray) -> None:
        z0, z1 = window.start[0], window.stop[0]
        y, x = np.ogrid[window.slices[1:]]
        for i in np.flatnonzero((self.first < z1) & (self.stop > z0)):
            wave = np.cos(self.ky[i] * y + self.kx[i] * x + self.phase[i], dtype=np.float32)
            voxels[max(self.first[i] - z0, 0) : self.stop[i] - z0] += self.amplitude * wave


class Continuum:
    """What subtraction left of point sources: an offset, a slope and a slow ripple, of either sign."""

    def __init__(self, shape: Triple, rng: np.random.Generator, *, beam: float, amplitude: float) -> None:
        count = math.ceil(shape[1] * shape[2] / beam**2 / _BEAMS_PER_CONTINUUM_SOURCE) if amplitude else 0
        self.channels, self.sigma, self.reach = shape[0], beam / FWHM_PER_SIGMA, math.ceil(2 * beam)
        self.positions = rng.integers(0, shape[1:], (count, 2))
        self.terms = amplitude * rng.normal(0, (1, 1, 0.3), (count, 3))
        self.cycles = rng.uniform(1, 3, count)

    def add_to(self, window: Window, voxels: np.ndarray) -> None:
        near = window.grown((0, self.reach, self.reach))
        band = np.arange(window.start[0], window.stop[0]) / self.channels - 0.5
        for i in np.flatnonzero(((self.positions >= near.start[1:]) & (self.positions < near.stop[1:])).all(axis=1)):
            (y0, x0), (offset, slope, ripple) = self.positions[i], self.terms[i]
            part = Window((0, y0, x0), (self.channels, y0 + 1, x0 + 1)).grown((0, self.reach, self.reach)) & window
            y, x = np.ogrid[part.slices[1:]]
            image = np.exp(-((y - y0) ** 2 + (x - x0) ** 2) / (2 * self.sigma**2))
            spectrum = offset + slope * band + ripple * np.sin(2 * math.pi * self.cycles[i] * band)
            voxels[part.within(window)] += spectrum[:, None, None] * image
