"""Statistics of many segments of an array at once. Noise is measured about zero, and blanks are left out."""

import numpy as np

from daskfind.core.constants import MAD_TO_STD
from daskfind.core.jit import jit
from daskfind.prepare.noise.median import ABSENT, key, medians

SIGNS = {"negative": -1, "full": 0, "positive": 1}
GAUSS_BINS = 50
GAUSS_REACH = 3.0
"""The Gaussian is fitted to values within this many times the noise that the MAD gives."""


def estimate(values: np.ndarray, statistic: str, flux_range: str) -> float:
    """The noise of an array of any shape by `mad`, `std` or `gauss`; NaN if there is nothing to measure."""
    return float(measure_rows(values.reshape(1, values.size), statistic, flux_range)[0, 0])


def correlated_noise(spectra: np.ndarray) -> tuple[float, tuple[float, float]]:
    """The noise along an array's first axis, and its correlation one and two steps apart; NaN if it has none.

    They come from differences, which hold little of any line. Values three steps apart are taken as independent.
    """
    steps = [estimate(np.append(spectra[lag:] - spectra[:-lag], np.nan), "mad", "full") for lag in (1, 2, 3)]
    if not steps[2] > 0:
        return np.nan, (0, 0)
    near, far = (max(1 - (step / steps[2]) ** 2, 0) for step in steps[:2])
    return steps[2] / 2**0.5, (near, min(far, near**2))


def measure_rows(values: np.ndarray, statistic: str, flux_range: str = "full", *, upper: bool = False) -> np.ndarray:
    """`measure` for each `values[i]`."""
    edges = np.arange(len(values) + 1) * values[0].size
    return measure(values, edges[:-1], edges[1:], statistic, flux_range, upper=upper)


def measure(
    values: np.ndarray, starts: np.ndarray, stops: np.ndarray, statistic: str, flux_range: str, *, upper: bool = False
) -> np.ndarray:
    """A statistic of each `values.flat[start:stop]`, and the number of values behind it, as shape (2, segments).

    The noise statistics are `mad`, `std` and `gauss`; `mean` and `median` give the level, from all values.
    With `upper`, the median of an even number of values is the greater of the middle two.
    """
    flat = np.require(values, np.float32, ["C", "W"]).reshape(-1)
    sign = SIGNS[flux_range]
    out = np.empty((2, len(starts)))
    if statistic in ("mean", "std"):
        _moments(flat, starts, stops, sign, statistic == "std", out)
        return out
    keys = np.empty(flat.size, np.int32)
    _make_keys(flat, sign, statistic == "median", keys)
    medians(keys, starts, stops, upper, out)
    if statistic != "median":
        out[0] *= MAD_TO_STD
    if statistic == "gauss":
        out[0] = _fit_gaussians(keys.view(np.float32), starts, stops, out[0] * GAUSS_REACH / GAUSS_BINS)
    return out


@jit
def _make_keys(values: np.ndarray, sign: int, signed: bool, keys: np.ndarray) -> None:
    for i in range(len(values)):
        value = values[i]
        present = (abs(value) < np.float32(np.inf)) & ((sign == 0) | (value * np.float32(sign) > np.float32(0)))
        keys[i] = key(value if signed else abs(value)) if present else ABSENT


@jit
def _moments(values: np.ndarray, starts: np.ndarray, stops: np.ndarray, sign: int, rms: bool, out: np.ndarray) -> None:
    lanes = 256  # sums side by side vectorise, which one running sum cannot
    for i in range(len(starts)):
        sums, count = np.zeros(lanes), 0
        for start in range(starts[i], stops[i], lanes):
            part = values[start : min(start + lanes, stops[i])]
            for j in range(len(part)):
                value = np.float64(part[j])
                present = (abs(value) < np.inf) & ((sign == 0) | (value * sign > 0))
                sums[j] += (value * value if rms else value) if present else 0.0
                count += 1 if present else 0
        mean = sums.sum() / count
        out[0, i], out[1, i] = np.sqrt(mean) if rms else mean, count


def _fit_gaussians(sizes: np.ndarray, starts: np.ndarray, stops: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """σ from the slope of log(count) against size², in a histogram of each segment with bins of its own width."""
    counts = np.zeros((len(starts), GAUSS_BINS + 1))
    _histograms(sizes, starts, stops, widths, counts)
    counts = counts[:, :GAUSS_BINS]
    squares = (np.arange(GAUSS_BINS) + 0.5) ** 2
    filled = counts > 0
    with np.errstate(all="ignore"):
        offsets = squares - (filled * squares).sum(1, keepdims=True) / filled.sum(1, keepdims=True)
        slopes = (filled * offsets * np.log(counts + 0.5)).sum(1) / (filled * offsets**2).sum(1)
        return np.where(slopes < 0, widths * np.sqrt(-0.5 / slopes), np.nan)


@jit
def _histograms(sizes: np.ndarray, starts: np.ndarray, stops: np.ndarray, widths: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(starts)):
        if widths[i] > 0:
            counts, scale = np.zeros((8, GAUSS_BINS + 1), np.int32), 1 / widths[i]
            segment = sizes[starts[i] : stops[i]]
            for j in range(len(segment)):  # neighbours take turns in eight histograms, so as not to wait on each other
                counts[j & 7, np.uint32(min(segment[j] * scale, GAUSS_BINS))] += 1
            for j in range(counts.size):
                out[i, j % (GAUSS_BINS + 1)] += counts.flat[j]
