"""Apertures: an ellipse on the sky times a range of channels, fitted to one peak of a cut-out."""

import math

import numpy as np

from daskfind.core.constants import FWHM_PER_SIGMA
from daskfind.core.jit import jit
from daskfind.core.window import Window
from daskfind.refine.resolution import Resolution

APERTURE = np.dtype(
    [("parent", np.int64), ("z0", np.int64), ("z1", np.int64), ("pad", np.int64)]
    + [(name, np.float64) for name in ("y", "x", "yy", "xy", "xx", "radius", "snr", "peak_snr")]
    + [("clear", bool)],
    align=True,
)
"""A Gaussian at (y, x) with covariance (yy, xy, xx), bright in the channels from z0 up to z1. The aperture reaches
`radius` σ from its centre and `pad` channels further. `parent` is the id of the detection that it was found in.
`clear` says that it is known to hold no blank, which spares reading it again."""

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
        z0, z1 = _line(spectrum, z, width, scale)
        snr = spectrum[z0:z1].sum() / math.sqrt(z1 - z0)
        _fit_gaussian(data[z0:z1].sum(axis=0, dtype=np.float64), gaussian, scale.beam**2)
        gaussian[2:] += (np.array([usual, 0, usual]) - gaussian[2:]) / (1 + (snr / SIZE_SNR) ** 2)
    level = max(snr, 5)
    pad = round((math.sqrt(2 * math.log(level)) - 0.5) * DISPERSION_KMS / scale.kms + 0.2)
    return np.array((0, z0, z1, pad, *gaussian, math.sqrt(2 * math.log(level**2 / BOOST)), snr, 0, False), APERTURE)


def _line(spectrum: np.ndarray, z: int, width: int, scale: Resolution) -> tuple[int, int]:
    """The channels of the line at `z`, in a spectrum of unit noise: the best boxcar, and any second horn."""
    total = np.concatenate([[0], np.cumsum(spectrum)])
    low, high = max(z - width // 2, 0), min(z + width // 2 + 1, len(spectrum))
    first, last = _free_range(total, low, high, scale)
    starts, stops = np.arange(first, z + 1)[:, None], np.arange(z + 1, last + 1)
    score = np.maximum(total[stops] - total[starts], 0) ** 2 / (stops - starts) - WIDTH_COST * np.log(stops - starts)
    start, stop = divmod(int(score.argmax()), len(stops))
    z0, z1 = first + start, z + 1 + stop
    level = (total[z1] - total[z0]) / (z1 - z0)
    return z0 - _horn(spectrum[first:z0][::-1], level), z1 + _horn(spectrum[z1:last], level)


def _free_range(total: np.ndarray, low: int, high: int, scale: Resolution) -> tuple[int, int]:
    """How far the line around the channels `low` to `high` may reach: to where the spectrum is clearly empty."""
    gap, reach = scale.span(GAP_KMS), scale.span(WIDEST_KMS) - (high - low)
    level = (total[high] - total[low]) / (high - low)
    empty = np.flatnonzero((total[gap:] - total[:-gap]) / gap + 2 / math.sqrt(gap) < 0.1 * level)
    first = max(low - max(reach, 0), 0, *empty[empty + gap <= low][-1:])
    return int(first), int(min(high + max(reach, 0), len(total) - 1, *empty[empty >= high][:1] + gap))


def _horn(beyond: np.ndarray, level: float) -> int:
    """How many channels beside a line belong to it: they must be significant, and not far fainter than its `level`."""
    count, total = np.arange(1, len(beyond) + 1), np.cumsum(beyond)
    score = np.where(total > 0.2 * level * count, total / np.sqrt(count), 0)
    return int(score.argmax()) + 1 if score.max(initial=0) > HORN_SNR else 0


def weighted_spectrum(data: np.ndarray, gaussian: np.ndarray, scale: Resolution) -> np.ndarray:
    """The spectrum under Gaussian weights, in units of its noise."""
    spectrum = np.zeros(len(data))
    _weigh(data, gaussian, spectrum)
    return spectrum / scale.weighted_noise(*gaussian[2:])


def extent(aperture: np.ndarray) -> Window:
    """The smallest window that holds an aperture."""
    y, x, radius, pad = (aperture[name] for name in ("y", "x", "radius", "pad"))
    dy, dx = radius * math.sqrt(aperture["yy"]), radius * math.sqrt(aperture["xx"])
    start = int(aperture["z0"] - pad), math.ceil(y - dy), math.ceil(x - dx)
    return Window(start, (int(aperture["z1"] + pad), math.floor(y + dy) + 1, math.floor(x + dx) + 1))


def sigmas(apertures: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The distance of points from the centres of apertures, in their σ."""
    dy, dx, yy, xy, xx = y - apertures["y"], x - apertures["x"], apertures["yy"], apertures["xy"], apertures["xx"]
    return np.sqrt((dy * dy * xx - 2 * dy * dx * xy + dx * dx * yy) / (yy * xx - xy * xy))


def fill(voxels: np.ndarray, window: Window, aperture: np.ndarray, value: float) -> None:
    """Set the voxels of an aperture in an array that holds `window`."""
    part = extent(aperture) & window
    if not part.size:
        return
    _, rows, columns = part.slices
    inside = sigmas(aperture, *np.ogrid[rows, columns]) <= aperture["radius"]
    voxels[part.within(window)][:, inside] = value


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
