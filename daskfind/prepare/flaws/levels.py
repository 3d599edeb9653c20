"""A level in each channel that the whole field shares, as the ripples of a single dish's baselines have."""

import math

import numpy as np

from daskfind.prepare.flaws.images import inverse_variance, pooled, scatter, zeroed
from daskfind.prepare.noise.statistics import estimate, measure_rows

CELL_BEAMS, LEAST_CELLS = 2, 36
"""The level is the median of the means in cells of this size, which sources hardly touch."""
SIGNIFICANCE = 6.0
LEAST_EFFECT = 0.3
"""Levels are left alone if, added in quadrature over a block's channels, they are under this much of a cell's noise."""
FLAT, FLAT_IN_NOISE = 0.35, 1.4
"""Unlike emission, a level is flat: it varies by under this share of itself, and this many times its noise."""


def fit_levels(planes: np.ndarray, beam: float) -> np.ndarray:
    """The level of each plane of a stack of shape (n, ny, nx), or zeros if they are insignificant or not flat."""
    cells, none = pooled(planes, round(CELL_BEAMS * beam)), np.zeros(len(planes), np.float32)
    levels, counts = measure_rows(cells, "median")
    levels = np.where(counts >= LEAST_CELLS, levels, 0).astype(np.float32)
    cells -= levels[:, None, None]
    spread = scatter(cells).ravel()
    scores = zeroed(levels / spread)
    chi2, count = np.sum(scores**2 * counts) / (math.pi / 2), np.count_nonzero(scores)
    # Neighbouring cells, and channels, may be correlated, which can double χ².
    if count < 4 or chi2 < 2 * (count + SIGNIFICANCE * math.sqrt(2 * count)) or np.sum(scores**2) < LEAST_EFFECT**2:
        return none
    factors = levels * inverse_variance(spread)
    factors /= factors @ levels
    structure = estimate(np.tensordot(factors, np.nan_to_num(cells), 1)[np.isfinite(cells).any(0)], "mad", "full")
    changes = zeroed(scatter(cells[2:] - cells[:-2]).ravel() / np.hypot(spread[2:], spread[:-2]))
    noise = np.median(changes) * np.linalg.norm(factors * zeroed(spread))
    return levels if structure < min(FLAT, FLAT_IN_NOISE * math.sqrt(2) * noise) else none
