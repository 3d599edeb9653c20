"""Apertures: an ellipse on the sky times a range of channels, fitted to one peak of a cut-out."""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from daskfind.core.constants import FWHM_PER_SIGMA
from daskfind.core.jit import jit
from daskfind.core.window import Triple, Window
from daskfind.refine.resolution import Resolution

APERTURE = np.dtype(
    [("parent", np.int64), ("z0", np.int64), ("z1", np.int64), ("pad", np.int64)]
    + [(name, np.float64) for name in ("y", "x", "yy", "xy", "xx", "radius", "snr", "peak_snr")]
    + [("clear", bool), ("crowded", bool)]
)
"""A Gaussian at (y, x) with covariance (yy, xy, xx), bright in the channels from z0 up to z1. The aperture reaches
`radius` σ from its centre and `pad` channels further. `parent` is the id of the detection that it was found in.
`clear` says that it is known to hold no blank, which spares reading it again, and `crowded` that its parent is a
crowd of galaxies."""

WIDEST_KMS = 700
DISPERSION_KMS = 9
GAP_KMS = 25
HORN_SNR = 4.0
WIDTH_COST = 3.0
"""A line that is e times wider must gain this much in S/N²: wide boxcars have more noise to pick from."""
USUAL_SIZE, SIZE_SNR = 1.5, 8.0
"""A source's variance is drawn towards this many times the beam's, half way at this S/N. A free fit follows noise."""
BOOST = 4.0
"""Fitting to noisy data raises a flux by about this share over S/N². The aperture leaves out as much."""


def fit_aperture(data: np.ndarray, peak: tuple[int, ...], fwhm: float, width: int, scale: Resolution) -> np.ndarray:
    """The aperture around a positive peak, which a kernel of `fwhm` pixels and `width` channels found in `data`.

    The range of channels and the Gaussian are fitted in turn. The aperture then grows with the S/N, so that the
    flux outside it stays far below the error. It owes nothing to the detection threshold.
    """
    usual = USUAL_SIZE * scale.beam**2
    z, variance = peak[0], max(usual, scale.beam**2 + 0.5 * (fwhm / FWHM_PER_SIGMA) ** 2)
    gaussian = np.array([peak[1], peak[2], variance, 0.0, variance])
    for _ in range(3):
        spectrum = weighted_spectrum(data, gaussian, scale)
        z0, z1 = _line(spectrum, z, width, scale.span(GAP_KMS), scale.span(WIDEST_KMS))
        snr = spectrum[z0:z1].sum() / math.sqrt(z1 - z0)
        _fit_gaussian(data[z0:z1].sum(axis=0, dtype=np.float64), gaussian, scale.beam**2)
        gaussian[2:] += (np.array([usual, 0, usual]) - gaussian[2:]) / (1 + (snr / SIZE_SNR) ** 2)
    level = max(snr, 5)
    pad = round((math.sqrt(2 * math.log(level)) - 0.5) * DISPERSION_KMS / scale.kms + 0.2)
    radius = math.sqrt(2 * math.log(level**2 / BOOST))
    return np.array((0, z0, z1, pad, *gaussian, radius, snr, 0, False, False), APERTURE)


@jit
def _line(spectrum: np.ndarray, z: int, width: int, gap: int, widest: int) -> tuple[int, int]:
    """The channels of the line at `z`, in a spectrum of unit noise: the best boxcar, and any second horn."""
    total, costs = np.zeros(len(spectrum) + 1), np.zeros(len(spectrum) + 1)
    for n in range(1, len(total)):
        total[n], costs[n] = total[n - 1] + spectrum[n - 1], WIDTH_COST * math.log(n)
    first, last = _free_range(total, max(z - width // 2, 0), min(z + width // 2 + 1, len(spectrum)), gap, widest)
    best, z0, z1 = -math.inf, z, z + 1
    for start in range(first, z + 1):
        for stop in range(z + 1, last + 1):
            score = max(total[stop] - total[start], 0) ** 2 / (stop - start) - costs[stop - start]
            if score > best:
                best, z0, z1 = score, start, stop
    level = (total[z1] - total[z0]) / (z1 - z0)
    return z0 - _horn(spectrum[first:z0][::-1], level), z1 + _horn(spectrum[z1:last:1], level)


@jit
def _free_range(total: np.ndarray, low: int, high: int, gap: int, widest: int) -> tuple[int, int]:
    """How far the line around the channels `low` to `high` may reach: to where `gap` channels are clearly empty."""
    reach, level = max(widest - (high - low), 0), (total[high] - total[low]) / (high - low)
    first, last = max(low - reach, 0), min(high + reach, len(total) - 1)
    for start in range(len(total) - gap):
        if (total[start + gap] - total[start]) / gap + 2 / math.sqrt(gap) < 0.1 * level:
            if start + gap <= low:
                first = max(first, start)
            if start >= high:
                last = min(last, start + gap)
    return first, last


@jit
def _horn(beyond: np.ndarray, level: float) -> int:
    """How many channels beside a line belong to it: they must be significant, and not far fainter than its `level`."""
    total, best, channels = 0.0, HORN_SNR, 0
    for count in range(1, len(beyond) + 1):
        total += beyond[count - 1]
        if total > 0.2 * level * count and total / math.sqrt(count) > best:
            best, channels = total / math.sqrt(count), count
    return channels


def weighted_spectrum(data: np.ndarray, gaussian: np.ndarray, scale: Resolution) -> np.ndarray:
    """The spectrum under Gaussian weights, in units of its noise."""
    spectrum = np.zeros(len(data))
    _weigh(data, gaussian, spectrum)
    return spectrum / scale.weighted_noise(*gaussian[2:])


def extent(aperture: np.ndarray) -> Window:
    """The smallest window that holds an aperture."""
    return Window(*_corners(aperture[()]))


@jit
def _corners(aperture: Any) -> tuple[Triple, Triple]:
    dy, dx = aperture.radius * math.sqrt(aperture.yy), aperture.radius * math.sqrt(aperture.xx)
    start = aperture.z0 - aperture.pad, math.ceil(aperture.y - dy), math.ceil(aperture.x - dx)
    return start, (aperture.z1 + aperture.pad, math.floor(aperture.y + dy) + 1, math.floor(aperture.x + dx) + 1)


@register_jitable
def sigmas(apertures: np.ndarray, y: Any, x: Any) -> Any:
    """The distance of points from the centres of apertures, in their σ."""
    dy, dx, yy, xy, xx = y - apertures["y"], x - apertures["x"], apertures["yy"], apertures["xy"], apertures["xx"]
    return np.sqrt((dy * dy * xx - 2 * dy * dx * xy + dx * dx * yy) / (yy * xx - xy * xy))


def fill(voxels: np.ndarray, window: Window, apertures: np.ndarray, value: float) -> None:
    """Set the voxels of one or more apertures in an array that holds `window`."""
    _fill(voxels, window.start, window.stop, np.array(apertures, ndmin=1), float(value))


@jit
def _fill(voxels: np.ndarray, start: Triple, stop: Triple, apertures: np.ndarray, value: float) -> None:
    for aperture in apertures:
        low, high = _corners(aperture)
        for y in range(max(low[1], start[1]), min(high[1], stop[1])):
            for x in range(max(low[2], start[2]), min(high[2], stop[2])):
                if sigmas(aperture, y, x) <= aperture.radius:
                    for z in range(max(low[0], start[0]), min(high[0], stop[0])):
                        voxels[z - start[0], y - start[1], x - start[2]] = value


@jit
def _weights(gaussian: np.ndarray, ny: int, nx: int) -> tuple[int, int, np.ndarray]:
    """The first row and column, and the values, of a Gaussian of unit sum out to 4σ within a plane."""
    y, x, yy, xy, xx = gaussian[0], gaussian[1], gaussian[2], gaussian[3], gaussian[4]
    y0, x0 = max(int(y - 4 * math.sqrt(yy)), 0), max(int(x - 4 * math.sqrt(xx)), 0)
    y1, x1 = min(int(y + 4 * math.sqrt(yy)) + 2, ny), min(int(x + 4 * math.sqrt(xx)) + 2, nx)
    weights, det = np.empty((y1 - y0, x1 - x0), np.float32), yy * xx - xy * xy
    for v in range(y0, y1):
        for u in range(x0, x1):
            squared = ((v - y) ** 2 * xx - 2 * (v - y) * (u - x) * xy + (u - x) ** 2 * yy) / det
            weights[v - y0, u - x0] = math.exp(-squared / 2) / (2 * math.pi * math.sqrt(det))
    return y0, x0, weights


@jit
def _weigh(data: np.ndarray, gaussian: np.ndarray, spectrum: np.ndarray) -> None:
    y0, x0, weights = _weights(gaussian, data.shape[1], data.shape[2])
    for v in range(weights.shape[0]):
        for u in range(weights.shape[1]):
            for z in range(len(data)):
                spectrum[z] += weights[v, u] * data[z, y0 + v, x0 + u]


@jit
def _fit_gaussian(image: np.ndarray, gaussian: np.ndarray, least: float) -> None:
    """Adaptive moments: under its own weights a Gaussian has half its variance. It stays at least a beam wide."""
    for _ in range(4):
        y0, x0, weights = _weights(gaussian, image.shape[0], image.shape[1])
        total = y = x = yy = xy = xx = 0.0
        for v in range(weights.shape[0]):
            for u in range(weights.shape[1]):
                flux, dy, dx = weights[v, u] * image[y0 + v, x0 + u], y0 + v - gaussian[0], x0 + u - gaussian[1]
                total, y, x = total + flux, y + flux * dy, x + flux * dx
                yy, xy, xx = yy + flux * dy * dy, xy + flux * dy * dx, xx + flux * dx * dx
        size = gaussian[2] + gaussian[4]
        if total <= 0 or (y * y + x * x) > size * total**2:
            return
        y, x = y / total, x / total
        yy, xy, xx = 2 * (yy / total - y * y), 2 * (xy / total - y * x), 2 * (xx / total - x * x)
        mean, half = (yy + xx) / 2, math.hypot((yy - xx) / 2, xy) + 1e-9
        major, minor = min(max(mean + half, least), 2 * size), min(max(mean - half, least), 2 * size)
        stretch = (major - minor) / 2 / half
        gaussian[0] = min(max(gaussian[0] + y, 0), image.shape[0] - 1)
        gaussian[1] = min(max(gaussian[1] + x, 0), image.shape[1] - 1)
        gaussian[2], gaussian[3] = (major + minor) / 2 + stretch * (yy - xx) / 2, stretch * xy
        gaussian[4] = (major + minor) / 2 - stretch * (yy - xx) / 2
