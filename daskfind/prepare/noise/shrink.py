"""Smoothing noisy measurements by as much as their errors allow."""

import math
from functools import reduce

import numpy as np
lazy from scipy import ndimage

SIGNIFICANCE = 3.0
"""Detail is dropped where its power is under this many times that of its errors."""
SPIKE_SIGMAS = 4.0
NEIGHBOURS = 15
MAX_DEGREE = 4


def shrink(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A model of `values`, whose inverse variances are `weights`. Points without weight follow their neighbours.

    It starts as a polynomial, and takes on ever finer detail where that is significant.
    """
    values, weights = values.astype(float), weights.astype(float)
    model = _trend(values, weights)
    widths = 2.0 ** np.arange(min(int(np.log2(max(values.shape))) - 1, 7), -1, -1)
    for width in [*widths, 0.5, 0]:
        total = _blur(weights, width) + 1e-30
        variance = _blur(weights, width, power=2) / total**2
        for _ in range(2):  # smoothing flattens a gradient, and a second round makes up for it
            detail = _blur(weights * (values - model), width) / total
            reach = max(1.5 * width, 8 if values.ndim == 1 else 1.5)  # some thirty points
            power = _blur(weights * detail**2 / (variance + 1e-30), reach) / (_blur(weights, reach) + 1e-30)
            model += detail * (1 - (SIGNIFICANCE / np.maximum(power, SIGNIFICANCE)) ** 2)
    return model


def shrink_with_spikes(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`shrink` for a spectrum. Channels that stand out keep their own values, and do not pull on their neighbours."""
    known = np.flatnonzero(weights)
    usual = ndimage.median_filter(values[known], NEIGHBOURS, mode="mirror")
    spikes = np.zeros(len(values), bool)
    spikes[known] = np.abs(values[known] - usual) * np.sqrt(weights[known]) > SPIKE_SIGMAS
    return np.where(spikes, values, shrink(values, weights * ~spikes))


def _trend(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The polynomial of the highest degree that pays for its terms. Unlike smoothing, it keeps rising to an edge."""
    known = weights > 0
    if not known.any():
        return np.zeros(values.shape)
    powers = sorted((p for p in np.ndindex((MAX_DEGREE + 1,) * values.ndim) if sum(p) <= MAX_DEGREE), key=sum)
    axes = [np.linspace(-1, 1, size) for size in values.shape]
    terms = np.array([reduce(np.multiply.outer, map(np.power, axes, power, strict=False)).ravel() for power in powers])
    weighted = terms * weights.ravel()
    normal, right = np.einsum("ap,bp->ab", weighted, terms), np.einsum("ap,p->a", weighted, values.ravel())
    fits = []
    for count in (math.comb(degree + values.ndim, degree) for degree in range(MAX_DEGREE + 1)):
        coefficients = np.linalg.lstsq(normal[:count, :count], right[:count])[0]
        fits.append((coefficients @ right[:count] - 2 * SIGNIFICANCE * count, count, coefficients))
    _, count, coefficients = max(fits)
    model = np.einsum("a,ap->p", coefficients, terms[:count]).reshape(values.shape)
    span = np.ptp(values[known]) / 4  # it may run wild where nothing is known
    return model.clip(values[known].min() - span, values[known].max() + span)


def _blur(values: np.ndarray, width: float, power: int = 1) -> np.ndarray:
    """Sums weighted by a Gaussian of σ = `width` points and a peak of 1, raised to `power`."""
    if not width:
        return values
    reach = int(4 * width)
    kernel = np.exp(-0.5 * power * (np.arange(-reach, reach + 1) / width) ** 2)
    if values.ndim == 1:
        return ndimage.convolve1d(values, kernel, mode="constant")
    # Products of matrices shrink a map of 256² cells in 0.2 s. SciPy's filter takes 1 s, five times in one task.
    for axis, size in enumerate(values.shape):
        offsets = np.subtract.outer(np.arange(size), np.arange(size))
        matrix = np.where(np.abs(offsets) <= reach, kernel[offsets.clip(-reach, reach) + reach], 0)
        values = np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)
    return values
