"""From sums to parameters, for many sources at once, in pixels from the corner of each bounding box.

Arrays by channel have shape (sources, channels), and are zero beyond each source's own `lengths`.
"""

import numpy as np

from daskfind.core.arrays import Columns

STEADY_SNR = 5.0
"""The S/N that smoothing gives each channel of a flat line, where it can."""


def voxel_statistics(sums: np.ndarray) -> Columns:
    """The distribution of the values in the mask."""
    sign, count = sums["sign"], sums["powers"][:, 0]
    mean, p2, p3, p4 = sums["powers"][:, 1:].T / count
    m2 = np.where(sums["highest"] > sums["lowest"], p2 - mean**2, 0)
    m3 = p3 - 3 * mean * p2 + 2 * mean**3
    m4 = p4 - 4 * mean * p3 + 6 * mean**2 * p2 - 3 * mean**4
    return {
        "f_min": np.where(sign > 0, sums["lowest"], -sums["highest"]),
        "f_max": np.where(sign > 0, sums["highest"], -sums["lowest"]),
        "mean": sign * mean,
        "std": np.sqrt(m2 * count / (count - 1)),
        "skew": sign * m3 / m2**1.5,
        "kurt": m4 / m2**2 - 3,
        "rms": sums["rms"],
        "snr_max": sign * sums["highest"] / sums["rms"],
    }


def centroids(sums: np.ndarray, extents: np.ndarray, noise: np.ndarray) -> Columns:
    """The centre of the positive flux, or else of the box, and its error for `noise` per voxel."""
    total, *moments = sums["positive"].T
    columns: Columns = {}
    for n, axis in enumerate("zyx"):
        count, first, second = sums["spread"][:, n].T
        columns[axis] = centre = np.where(total > 0, moments[n] / total, (extents[n] - 1) / 2)
        columns[f"err_{axis}"] = noise * np.sqrt(abs(second - 2 * centre * first + centre**2 * count)) / total
    return columns


def ellipses(sums: np.ndarray, y: np.ndarray, x: np.ndarray) -> Columns:
    """The second moments of moment 0 about (x, y); all zero where no pixel counts."""
    columns: Columns = {}
    for n, name in enumerate(("ell", "ell3s")):
        total = sums["ellipses"][:, n, 0]
        my, mx, myy, mxx, mxy = sums["ellipses"][:, n, 1:].T / total
        yy, xx, xy = myy - 2 * y * my + y * y, mxx - 2 * x * mx + x * x, mxy - x * my - y * mx + x * y
        contrast = np.hypot(xx - yy, 2 * xy)
        shape = {
            "maj": np.sqrt(2 * abs(xx + yy + contrast)),
            "min": np.sqrt(2 * abs(xx + yy - contrast)),
            "pa": np.degrees(_long_axis(xx, yy, xy)) % 180 - 90,
        }
        columns |= {f"{name}_{part}": np.where(total > 0, value, 0) for part, value in shape.items()}
    return columns


def kinematic_angle(channels: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The direction of the line through the channels' centroids, each weighted by its flux squared."""
    flux = channels["bright"]
    used = flux > 0
    places = np.nan_to_num(np.array([channels["bright_y"], channels["bright_x"]]) / flux)
    dy, dx = places - _mean(places, flux**2)[..., None]
    angle = _long_axis(*_mean(np.array([dx * dx, dy * dy, dx * dy]), flux**2))

    # The line points from the lower half of the channels to the upper, or else from the first bright one to the last.
    z, half, rank = np.arange(flux.shape[1]), lengths[:, None] // 2, np.cumsum(used, axis=1)
    by_halves = _mean(places, used & (z >= lengths[:, None] - half)) - _mean(places, used & (z < half))
    by_ends = _mean(places, used & (rank == rank[:, -1:])) - _mean(places, used & (rank == 1))
    up, right = np.where(np.isnan(by_halves), by_ends, by_halves)
    backwards = right * np.cos(angle) + up * np.sin(angle) < 0
    return np.where(rank[:, -1] >= 2, (np.degrees(angle) + 180 * backwards - 90) % 360, -1)


def line_widths(spectra: np.ndarray, lengths: np.ndarray) -> Columns:
    """Widths between the outermost crossings of each level, and their middles. `wm50`: Courtois et al. 2009."""
    mirrored = np.take_along_axis(spectra, lengths[:, None] - 1 - np.arange(spectra.shape[1]), axis=1)
    peak, total = spectra.max(axis=1), spectra.sum(axis=1)
    (first, low), (last, high) = (_tail(side, 0.05 * total) for side in (spectra, mirrored))
    mean = np.where(first + last < lengths - 1, 0.9 * total / (lengths - 1 - high - low), np.nan)
    columns: Columns = {}
    for name, level in {"w20": 0.2 * peak, "w50": 0.5 * peak, "wm50": 0.5 * mean}.items():
        start, stop = _rise(spectra, level), lengths - 1 - _rise(mirrored, level)
        columns |= {name: np.where(level > 0, stop - start, 0), f"z_{name}": (start + stop) / 2}
    return columns


def steadied(spectra: np.ndarray, lengths: np.ndarray, snr: np.ndarray) -> np.ndarray:
    """Faint spectra, smoothed by up to a quarter of their length. A peak that noise has raised makes a line too narrow.

    `snr` is that of each one's sum.
    """
    half = np.nan_to_num(np.minimum((STEADY_SNR / snr) ** 2, 0.25) * lengths / 2).astype(int)[:, None]
    z, totals = np.arange(spectra.shape[1]), np.pad(np.cumsum(spectra, axis=1), ((0, 0), (1, 0)))
    above, below = (np.take_along_axis(totals, end.clip(0, len(z)), axis=1) for end in (z + half + 1, z - half))
    return np.where(half > 0, (above - below) / (2 * half + 1) * (z < lengths[:, None]), spectra)


def _rise(spectra: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Where each spectrum first reaches its level, interpolated."""
    rows, z = np.arange(len(spectra)), np.argmax(spectra >= level[:, None], axis=1)
    here, before = spectra[rows, z], spectra[rows, z - 1]
    return np.where(z > 0, z - (here - level) / (here - before), 0)


def _tail(spectra: np.ndarray, flux: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The channel in which each running sum reaches `flux`, and the same interpolated."""
    running = np.cumsum(spectra, axis=1)
    rows, z = np.arange(len(spectra)), np.argmax(running >= flux[:, None], axis=1)
    return z, z - (running[rows, z] - flux) / spectra[rows, z]


def _long_axis(xx: np.ndarray, yy: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """Its angle from +x in radians, for these second moments."""
    return np.arctan2(2 * xy, xx - yy) / 2


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (values * weights).sum(axis=-1) / weights.sum(axis=-1)
