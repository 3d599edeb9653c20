"""Noise and discs seen through a beam. A voxel's value never depends on the window that it is computed in."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from daskfind.core.constants import FWHM_PER_SIGMA
from daskfind.core.jit import jit
from daskfind.core.window import Triple

LINE_REACH = 4.0  # where a line profile is cut, in σ
_QUANTILE_BITS = 13


@cache
def beam_weights(fwhm: float) -> np.ndarray:
    """One axis of a round Gaussian beam of this FWHM in pixels, with a sum of 1."""
    reach = math.ceil(3.3 * fwhm / FWHM_PER_SIGMA)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) * FWHM_PER_SIGMA / fwhm) ** 2)
    return (weights / weights.sum()).astype(np.float32)


@cache
def normal_quantiles() -> np.ndarray:
    """Equally likely values of a unit Gaussian. The beam sums many of them, which restores the far tails."""
    values = np.array([NormalDist().inv_cdf((i + 0.5) / 2**_QUANTILE_BITS) for i in range(2**_QUANTILE_BITS)])
    return (values / values.std()).astype(np.float32)


@jit
def smooth(values: np.ndarray, weights: np.ndarray, stride: int, out: np.ndarray) -> None:
    """out[i] = Σ weights[k] values[i + k stride]. Images are flat, so that even small ones give long vector loops."""
    for start in range(0, len(out), 2048):
        target = out[start : start + 2048]
        for i in range(len(target)):
            target[i] = 0
        for k in range(len(weights)):
            weight, source = weights[k], values[start + k * stride :]
            for i in range(len(target)):
                target[i] += weight * source[i]


@jit
def white_noise(key: np.uint64, start: Triple, quantiles: np.ndarray, out: np.ndarray) -> None:
    """One channel of independent Gaussian values, from the SplitMix64 hash of each voxel's position."""
    z, y0, x0 = start
    for y in range(out.shape[0]):
        first = np.uint64(z << 42) + np.uint64((y0 + y) << 21) + np.uint64(x0)
        row = out[y]
        for x in range(len(row)):
            bits = key + (first + np.uint64(x)) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
            row[x] = quantiles[bits >> np.uint64(64 - _QUANTILE_BITS)]


@jit
def deposit(clouds: np.ndarray, dispersion: float, channels: np.ndarray, out: np.ndarray) -> None:
    """Add clouds at (z, y, x) = `clouds[:3, i]`, of total flux 1, to one plane of `out` for each of `channels`.

    `clouds[3]` is each one's flux over their mean. It has a Gaussian line, and is shared among four pixels.
    """
    peak = 1 / (clouds.shape[1] * dispersion * math.sqrt(2 * math.pi))
    for i in range(clouds.shape[1]):
        y, x = int(clouds[1, i]), int(clouds[2, i])
        up, right = clouds[1, i] - y, clouds[2, i] - x
        for plane in range(len(channels)):
            offset = (channels[plane] - clouds[0, i]) / dispersion
            if abs(offset) < LINE_REACH:
                flux = peak * clouds[3, i] * math.exp(-0.5 * offset * offset)
                out[plane, y, x] += flux * (1 - up) * (1 - right)
                out[plane, y, x + 1] += flux * (1 - up) * right
                out[plane, y + 1, x] += flux * up * (1 - right)
                out[plane, y + 1, x + 1] += flux * up * right


def convolve(planes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Planes (..., y, x) smoothed along y and x. Values within the beam's reach of an edge mix in the next row."""
    width, reach = planes.shape[-1], len(weights) // 2
    padded = np.zeros(planes.size + 2 * reach * (width + 1), np.float32)
    padded[reach * (width + 1) :][: planes.size] = planes.ravel()
    along_x = np.empty(len(padded) - 2 * reach, np.float32)
    smooth(padded, weights, 1, along_x)
    smooth(along_x, weights, width, padded[: planes.size])
    return padded[: planes.size].reshape(planes.shape)
