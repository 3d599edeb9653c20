"""Telling continuum from galaxies, in spectra that have been averaged into a few dozen bins.

A continuum is whatever stays significant when the stretch of the band that a galaxy could fill is left out, wherever
that lies. Bins are clipped for this test, so that further galaxies on the same line of sight count for little.
"""

import math
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from daskfind.prepare.continuum import legendre
from daskfind.prepare.noise.statistics import estimate, measure_rows

BINS, RUNNING = 32, 11
LEVEL, TREND, RIPPLE = TERMS = 1, 4, 12
"""The number of polynomial terms that each kind of residual takes."""
CHI2 = {(0, LEVEL): 14.0, (LEVEL, TREND): 17.0, (LEVEL, RIPPLE): 28.0, (TREND, RIPPLE): 22.0}
"""The least χ² at which a range of terms is significant."""
CLIPPED_RMS = 0.718
"""The rms of unit noise that is clipped at ±1."""
SCALES = (1, 3, 9)
"""Sizes of the squares that are tested, in blocks."""


def count_terms(sums: np.ndarray, weights: np.ndarray, block: int, gap: int) -> np.ndarray:
    """How many terms each pixel's baseline needs, with any `gap` bins left out: 0 where it has no residual.

    `sums` and `weights` have shape (bins, ny, nx), with weights in proportion to inverse variance. They are tested
    in squares of `block` pixels and larger. What small squares have found is hidden from the larger ones.
    """
    _, ny, nx = sums.shape
    sums, weights = _pooled(sums, block), _pooled(weights, block)
    terms: np.ndarray = np.zeros(sums.shape[1:], np.uint8)
    for scale in SCALES:
        rest = terms == 0
        with np.errstate(all="ignore"):
            found = _test(_pooled(sums * rest, scale) / np.sqrt(_pooled(weights * rest, scale)), gap)
        grown = np.max(_neighbours(found), axis=0)
        terms += rest * grown.repeat(scale, 0).repeat(scale, 1)[: len(terms), : terms.shape[1]]
    return terms.repeat(block, 0).repeat(block, 1)[:ny, :nx]


def noise_of(scores: np.ndarray) -> float:
    """The noise of bins of shape (bins, ny, nx), from those two apart: neighbours may be correlated."""
    step = max(math.isqrt(scores[0].size // 2048), 1)
    return estimate(scores[2:, ::step, ::step] - scores[:-2, ::step, ::step], "mad", "full") / math.sqrt(2)


def _test(scores: np.ndarray, gap: int) -> np.ndarray:
    """The terms that each pixel needs, from bins of shape (bins, ny, nx) whose noise is all alike."""
    spectra = scores.reshape(BINS, -1).T.copy() / noise_of(scores)
    terms = np.zeros(len(spectra), np.uint8)
    terms[_passing(spectra.clip(-1, 1) / CLIPPED_RMS, 0, LEVEL, gap)] = LEVEL
    spectra -= measure_rows(spectra, "median")[0][:, None]
    terms[_varying(spectra.clip(-1, 1) / CLIPPED_RMS, gap)] = LEVEL
    # Where there is a residual, its shape is judged without clipping.
    found = np.flatnonzero(terms)
    varying = found[_varying(spectra[found], gap)]
    terms[varying] = TREND
    terms[varying[_passing(spectra[varying], TREND, RIPPLE, 0)]] = RIPPLE
    return terms.reshape(scores.shape[1:])


def _varying(spectra: np.ndarray, gap: int) -> np.ndarray:
    return np.union1d(_passing(spectra, LEVEL, TREND, gap), _passing(spectra, LEVEL, RIPPLE, gap))


def _passing(spectra: np.ndarray, first: int, stop: int, gap: int) -> np.ndarray:
    """The rows of `spectra`, of unit noise, in which these terms are significant wherever the gap lies."""
    rows, spectra = np.arange(len(spectra)), np.where(np.isnan(spectra), 0, spectra)
    for projection in _projections(gap):
        passed = np.square(np.einsum("tb,pb->tp", projection[first:stop], spectra)).sum(0) > CHI2[first, stop]
        rows, spectra = rows[passed], spectra[passed]
    return rows


@cache
def _projections(gap: int) -> np.ndarray:
    """For each place of the gap, polynomials that are orthonormal on the other bins: shape (places, terms, bins)."""
    after = np.arange(BINS) - np.arange(BINS - gap + 1)[:, None]
    kept = (after < 0) | (after >= gap)
    return np.linalg.qr(kept[:, :, None] * legendre(BINS, RIPPLE).T.astype(float))[0].swapaxes(1, 2).astype(np.float32)


def _pooled(maps: np.ndarray, size: int) -> np.ndarray:
    """Sums over squares of `size` pixels a side, in each of a stack of maps."""
    for _ in range(2):
        pooled = maps[:, ::size].copy()
        for offset in range(1, size):
            part = maps[:, offset::size]
            pooled[:, : part.shape[1]] += part
        maps = pooled.swapaxes(1, 2)
    return maps


def _neighbours(image: np.ndarray) -> list[np.ndarray]:
    """An image, and its eight shifts by one pixel, filled with zeros."""
    padded, (ny, nx) = np.pad(image, 1), image.shape
    return [padded[y : y + ny, x : x + nx] for y, x in np.ndindex(3, 3)]


def fit_robustly(sums: np.ndarray, weights: np.ndarray, basis: np.ndarray, least_noise: float) -> np.ndarray:
    """Coefficients (n, terms) of `basis` (bins, terms) for sums and weights (n, bins), apart from bins with a line."""
    terms = basis.shape[1]
    products = (basis[:, :, None] * basis[:, None]).reshape(BINS, -1)
    with np.errstate(all="ignore"):
        means, roots = sums / weights, np.sqrt(weights)
    model = np.nan_to_num(measure_rows(means, "median")[0][:, None])
    if terms > LEVEL:  # a running median follows the shape, and still passes under a line
        filled = np.pad(np.where(weights > 0, means, model), ((0, 0), (RUNNING // 2,) * 2), "edge")
        model = np.sort(sliding_window_view(filled, RUNNING, axis=1))[:, :, RUNNING // 2]
    for lenience in (4 if terms == RIPPLE else 1, 1, 1, 1):  # the running median cuts off a ripple's crests
        misfit = (means - model) * roots
        noise = lenience * np.fmax(measure_rows(misfit, "mad")[0], least_noise)[:, None]
        kept = np.abs(misfit) <= 3 * noise
        faint = np.abs(misfit[:, 1:] + misfit[:, :-1]) > 2.5 * math.sqrt(2) * noise
        kept[:, 1:] &= ~faint
        kept[:, :-1] &= ~faint
        # The other bins hold the last model in place, lightly, so that no polynomial runs away across a gap.
        trust = np.where(kept, weights, 0.01 * weights.max(1, keepdims=True) + 1e-20)
        targets = (trust * np.where(kept, means, model)) @ basis
        coefficients = np.linalg.solve((trust @ products).reshape(-1, terms, terms), targets[:, :, None])[:, :, 0]
        model = coefficients @ basis.T
    return coefficients
