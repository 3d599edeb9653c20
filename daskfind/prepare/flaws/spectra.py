"""Telling continuum from lines by their spectra, in the bins of the band.

A line, however broad, is one hump that falls to zero. A continuum is there whichever part of the band is left out, and
is no such hump. Spectra are rows of shape (bins,), and `errors` is the noise of each bin.
"""

from functools import cache

import numpy as np
lazy from scipy import ndimage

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
SMOOTH_TERMS, TERM_COST, LINE_COSTS = 9, 2.5, (4.0, 16.0)
"""A smooth continuum has at most nine terms. Each must gain this χ², and one line or two must gain these."""


def significance(spectra: np.ndarray, errors: np.ndarray, gap: float = 0) -> np.ndarray:
    """How far each spectrum is from zero, as the σ of a Gaussian, wherever the share `gap` is left out."""
    scores, bins = np.clip(np.divide(spectra, errors, dtype=np.float32), -CLIP, CLIP), len(errors)
    width = int(min(gap, GAP) * bins)
    offsets = np.arange(bins) - np.arange(bins - width + 1 if width else 1)[:, None]
    kept = (offsets < 0) | (offsets >= width)
    powers = np.square(scores @ _orthonormal(np.where(kept, errors, np.inf)))
    tests = [_sigmas(powers[..., :n] @ np.ones(n, np.float32), n) for n in TERMS if n < bins - width]
    return np.max([*tests, _sigmas(kept.astype(np.float32) @ np.square(scores).T, bins - width)], axis=0).min(0)


def _orthonormal(errors: np.ndarray, terms: int = TERMS[-1]) -> np.ndarray:
    """Polynomials over the `errors`, which may be a stack, as columns."""
    polynomials = np.polynomial.legendre.legvander(np.linspace(-1, 1, errors.shape[-1]), terms - 1)
    return np.linalg.qr(polynomials / errors[..., None])[0].astype(np.float32)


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


def are_lines(spectra: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Whether each spectrum is clear in some bins and empty in a stretch of others, as no continuum is."""
    return _has_empty_part(spectra, errors) & ~is_straight(spectra, errors)


def preference(spectrum: np.ndarray, errors: np.ndarray, widest: float, usual: float) -> int:
    """1 if a few polynomial terms fit a spectrum better than one or two lines do, -1 for the reverse, 0 if neither fit.

    Only a lone emission line inside the band may be wider than `usual`, up to `widest`.
    """
    scores, terms, profiles = spectrum / errors, np.arange(1, SMOOTH_TERMS + 1), _profiles(len(errors), usual)
    total, powers = scores @ scores, np.cumsum((scores @ _orthonormal(errors, SMOOTH_TERMS)) ** 2)
    best = np.argmax(powers - TERM_COST * terms)
    broad, shapes = (rows / errors for rows in (gaussians(len(errors), widest), profiles))
    broad, shapes = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (broad, shapes))
    heights = shapes @ scores
    one = max(np.max(broad @ scores), np.abs(heights).max()) ** 2
    gains = np.maximum(heights, 0) ** 2
    two = np.max(np.add.outer(gains, gains), where=_apart(len(errors), usual), initial=0)
    lines = max((one - LINE_COSTS[0], one), (two - LINE_COSTS[1], two))
    smooth = (1 - MISFIT) * powers[best] - TERM_COST * terms[best], powers[best]
    return int(np.sign(smooth[0] - lines[0])) if _fits(total - max(lines, smooth)[1], total, len(errors)) else 0


@cache
def _profiles(bins: int, usual: float) -> np.ndarray:
    """Gaussians up to a FWHM, and flat lines up to 1.6 times as wide, as rows. The band's ends may cut them."""
    offsets = np.abs(np.arange(bins) - np.arange(0, bins - 0.5, 0.5)[:, None])
    widths = np.geomspace(1, max(usual * bins, 1), 10)[3:][:, None, None]
    flat = np.clip(0.8 * widths + 0.5 - offsets, 0, 1)
    return np.concatenate([0.5 ** (2 * offsets / widths) ** 2, flat]).reshape(-1, bins)


@cache
def _apart(bins: int, usual: float) -> np.ndarray:
    """Which pairs of `_profiles` leave a gap between them."""
    cores = ndimage.maximum_filter1d(_profiles(bins, usual) > 0.25, 3).astype(np.float32)
    return cores @ cores.T == 0


def is_straight(spectra: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Whether each spectrum is a level and a slope, and nothing else."""
    scores = spectra / errors
    total = np.sum(scores**2, axis=1)
    return _fits(total - _straight_power(scores, errors), total, len(errors))


def straight_terms(spectra: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The S/N of each spectrum's level and slope, as shape (spectra, 2)."""
    return (spectra / errors) @ _orthonormal(np.nan_to_num(errors, nan=1), 2)


def _straight_power(scores: np.ndarray, errors: np.ndarray) -> np.ndarray:
    return np.sum(straight_terms(scores * errors, errors) ** 2, axis=1)


def _fits(misfit: np.ndarray, total: np.ndarray, bins: int) -> np.ndarray:
    return misfit < bins + 3 * (2 * bins) ** 0.5 + MISFIT * total


def is_hump(spectra: np.ndarray, errors: np.ndarray, widest: float) -> np.ndarray:
    """Whether each spectrum is one broad line, whose FWHM is at most the share `widest` of the band."""
    scores, lines = spectra / errors, gaussians(len(errors), widest) / errors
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
