"""Finding and measuring absorption in one spectrum."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
lazy from scipy import ndimage

SMOOTHED_SNR = 15.0
"""A line's depth and width are read from its spectrum, smoothed to this S/N but by no more than half its width."""
MAX_LINES = 20
ALIKE, RIPPLE_TURNS, RIPPLE_FILL = 0.5, 3, 0.4
"""A ripple turns three times between troughs and crests of half a dip's depth, and is beyond that for this share of
the way. A line between two horns turns twice, and a forest of lines leaves most channels empty."""


class Noise(NamedTuple):
    """The noise of a spectrum's channels, and the correlation between those that are one and two apart."""

    rms: float
    correlations: tuple[float, float]

    def of_sum(self, width: int) -> float:
        """The noise of a sum over `width` channels."""
        pairs = sum(rho * max(width - lag, 0) for lag, rho in enumerate(self.correlations, 1))
        return self.rms * math.sqrt(width + 2 * pairs)


class Dip(NamedTuple):
    """A run of channels, from `first` up to `stop`, and the S/N of its negative sum."""

    snr: float
    first: int
    stop: int


def deepest_dip(spectrum: np.ndarray, noise: Noise, widest: int) -> Dip:
    """The run of up to `widest` channels whose sum is the most significantly negative. Blanks count as zero."""
    totals, dips = np.cumsum(np.append(0, np.nan_to_num(spectrum))), []
    for width in np.unique(np.geomspace(1, np.clip(widest, 1, len(spectrum)), 24).round().astype(int)).tolist():
        sums = totals[width:] - totals[:-width]
        dips.append(Dip(-sums.min() / noise.of_sum(width), int(sums.argmin()), int(sums.argmin()) + width))
    return max(dips)


def extent(spectrum: np.ndarray, dip: Dip) -> slice:
    """The channels of a line: its dip, and the wings out to where the smoothed spectrum reaches zero."""
    width = dip.stop - dip.first
    negative = ndimage.uniform_filter1d(np.nan_to_num(spectrum), width // 3 | 1) < 0
    first, stop = dip.first, dip.stop
    while first > max(dip.first - 2 * width, 0) and negative[first - 1]:
        first -= 1
    while stop < min(dip.stop + 2 * width, len(spectrum)) and negative[stop]:
        stop += 1
    return slice(first, stop)


def dips(spectrum: np.ndarray, noise: Noise, widest: int) -> Iterator[Dip]:
    """Separate dips, the most significant first."""
    spectrum = spectrum.copy()
    for _ in range(MAX_LINES):
        yield (dip := deepest_dip(spectrum, noise, widest))
        spectrum[extent(spectrum, dip)] = 0


def is_trough(spectrum: np.ndarray, dip: Dip) -> bool:
    """Whether a dip is one of the troughs of a standing wave, which alternate with crests like them."""
    means = ndimage.uniform_filter1d(np.nan_to_num(spectrum), (dip.stop - dip.first) // 2 | 1)
    alike = np.flatnonzero(np.abs(means) > -ALIKE * np.nanmean(spectrum[dip.first : dip.stop]))
    turns = np.count_nonzero(np.diff(means[alike] > 0))
    return bool(turns >= RIPPLE_TURNS and len(alike) > RIPPLE_FILL * np.ptp(alike))


def measure_line(spectrum: np.ndarray, noise: Noise, dip: Dip) -> dict[str, float]:
    """The centre `z`, the bounds, the FWHM `w50` in channels, and the positive `depth` and its error."""
    line, values = extent(spectrum, dip), -np.nan_to_num(spectrum)
    for width in range(1, (dip.stop - dip.first) // 2 + 2, 2):
        if values[dip.first : dip.stop].mean() > SMOOTHED_SNR * (error := noise.of_sum(width) / width):
            break
    profile = ndimage.uniform_filter1d(values, width)
    depth, z = profile[line].max(), np.arange(line.start, line.stop)
    padded = np.pad(profile[line], 1)
    first, last = np.flatnonzero(padded >= depth / 2)[[0, -1]]
    ends = [(padded[i] - depth / 2) / (padded[i] - padded[i + side]) for i, side in ((first, -1), (last, 1))]
    return {
        "z": np.average(z, weights=np.maximum(profile[line], 0)),
        "z_min": z[0],
        "z_max": z[-1],
        "w50": last - first + sum(ends),
        "depth": depth,
        "err_depth": error,
    }


def optical_depth(depth: np.ndarray | float, continuum: float, error: float) -> np.ndarray:
    """τ = −ln(1 − depth / continuum), for a source that is wholly covered. A saturated line is cut off at its error."""
    return -np.log(np.maximum(1 - depth / continuum, min(error / continuum, 0.5)))
