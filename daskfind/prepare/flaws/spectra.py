"""Telling continuum from lines by their spectra, in the bins of the band.

A line, however broad, is one hump that falls to zero. A continuum is there whichever part of the band is left out, and
is no such hump. Spectra are rows of shape (bins,), and `errors` is the noise of each bin.
"""

from functools import cache

import numpy as np

from daskfind.core.constants import FWHM_PER_SIGMA

TERMS = 1, 4, 12
"""Power is looked for in this many Legendre polynomials, and then in all the bins."""
CLIP = 2.5
"""Bins are clipped at this S/N, so that no bright line counts for more than its width."""
GAP = 1 / 3
"""No more than this share of the band is left out."""
EMPTY, EMPTY_MIXED = (0.2, 2.7), (0.4, 5.0)
"""Lines of one sign leave this share of the band empty, with its ends joined, and reach this S/N in a fifth of the
bins. Lines of both signs are rare, and must do more."""
BASELINE = 0.05
"""Empty is within the noise and this share of the lines' height, which allows for wings and bowls."""
PEDESTAL, PEDESTAL_GAIN = 0.15, 16.0
"""A level under a broad line is continuum if it is this share of the peak, more than wings give, and gains this χ²."""
MISFIT = 0.02
"""A shape fits if it leaves this share of the power, beside the noise."""


def significance(spectra: np.ndarray, errors: np.ndarray, gap: float = 0) -> np.ndarray:
    """How far each spectrum is from zero, as the σ of a Gaussian, wherever the share `gap` is left out."""
    scores, bins = np.clip(spectra / errors, -CLIP, CLIP).astype(np.float32), len(errors)
    width = int(min(gap, GAP) * bins)
    least = np.full(len(scores), np.inf, np.float32)
    for first in range(bins - width + 1 if gap and len(scores) else 1):
        kept = np.r_[:first, first + width : bins]
        part = scores[:, kept] if gap else scores
        powers = np.square(part @ _orthonormal(errors, kept))
        tests = [_sigmas(powers[:, :terms].sum(1), terms) for terms in TERMS if terms < len(kept)]
        least = np.minimum(least, np.max([*tests, _sigmas(np.einsum("pb,pb->p", part, part), len(kept))], axis=0))
    return least


def _orthonormal(errors: np.ndarray, kept: np.ndarray, terms: int = TERMS[-1]) -> np.ndarray:
    polynomials = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(errors)), terms - 1) / errors[:, None]
    return np.linalg.qr(polynomials[kept])[0].astype(np.float32)


def _sigmas(chi2: np.ndarray, freedom: int) -> np.ndarray:
    """Wilson and Hilferty's normal deviate for a χ²."""
    variance = 2 / (9 * freedom)
    return (np.cbrt(chi2 / freedom) - 1 + variance) / variance**0.5


@cache
def gaussians(bins: int, widest: float, narrowest: float = 0.1) -> np.ndarray:
    """Broad lines at every place and of every FWHM between two shares of the band, with a peak of 1, as rows."""
    places = (np.arange(bins) + 0.5) / bins
    lines = [
        np.exp(-0.5 * ((places - centre) * FWHM_PER_SIGMA / width) ** 2)
        for width in np.geomspace(narrowest, widest, 20)
        for centre in np.linspace(0.6 * width, 1 - 0.6 * width, int(10 / width))
    ]
    return np.array(lines)


def is_line(spectra: np.ndarray, errors: np.ndarray, widest: float) -> np.ndarray:
    """Whether each spectrum is better seen as lines than as a continuum."""
    apart = _has_empty_part(spectra, errors) & ~is_straight(spectra, errors)
    return apart | _is_hump(spectra / errors, errors, widest)


def is_straight(spectra: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Whether each spectrum is a level and a slope, and nothing else."""
    scores = spectra / errors
    total = np.sum(scores**2, axis=1)
    return _fits(total - _straight_power(scores, errors), total, len(errors))


def straight_terms(spectra: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The S/N of each spectrum's level and slope, as shape (spectra, 2)."""
    return (spectra / errors) @ _orthonormal(np.nan_to_num(errors, nan=1), np.arange(len(errors)), 2)


def _straight_power(scores: np.ndarray, errors: np.ndarray) -> np.ndarray:
    return np.sum(straight_terms(scores * errors, errors) ** 2, axis=1)


def _fits(misfit: np.ndarray, total: np.ndarray, bins: int) -> np.ndarray:
    return misfit < bins + 3 * (2 * bins) ** 0.5 + MISFIT * total


def _is_hump(scores: np.ndarray, errors: np.ndarray, widest: float) -> np.ndarray:
    lines = gaussians(len(errors), widest) / errors
    power = np.max((scores @ lines.T) ** 2 / np.sum(lines**2, axis=1), axis=1)
    total = np.sum(scores**2, axis=1)
    hump = _fits(total - power, total, len(errors)) & (power > _straight_power(scores, errors))

    # A line on a clear continuum is no line alone.
    level = errors**-1 / np.linalg.norm(errors**-1)
    overlaps = lines @ level
    lines -= np.outer(overlaps, level)
    heights = scores @ lines.T / np.sum(lines**2, axis=1)
    gains = heights**2 * np.sum(lines**2, axis=1)
    best = gains.argmax(axis=1)
    height = heights[np.arange(len(best)), best]
    pedestal = (scores @ level - height * overlaps[best]) / np.linalg.norm(errors**-1)
    better = gains.max(axis=1) + (scores @ level) ** 2 - power > PEDESTAL_GAIN
    return hump & ~(better & (np.abs(pedestal) > PEDESTAL * np.abs(height)))


def _has_empty_part(spectra: np.ndarray, errors: np.ndarray) -> np.ndarray:
    bins, sizes = len(errors), np.abs(spectra)
    height = np.quantile(sizes, 0.8, axis=1, keepdims=True)
    scores = spectra / np.hypot(errors, BASELINE * height)
    # A line may have the other sign, as absorption does, but only in a few bins.
    mixed = np.minimum(*(np.sum(sign * scores > 2, axis=1) for sign in (1, -1))) > bins / 10
    empty = np.zeros(len(spectra), bool)
    for (share, least), rows in ((EMPTY, ~mixed), (EMPTY_MIXED, mixed)):
        count = max(round(share * bins), 1)
        stretches = (np.arange(bins)[:, None] + np.arange(count)) % bins
        within = scores[rows][:, stretches]
        quiet = (np.sum(within**2, axis=2) < count + 2 * (2 * count) ** 0.5) & (abs(within.sum(2)) < 2 * count**0.5)
        # Only if the rest stands well clear of zero does that tell a line from a faint continuum.
        clear = height[rows] > least * np.median(errors)
        empty[rows] = (quiet & clear).any(axis=1)
    return empty
