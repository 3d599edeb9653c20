"""A polynomial under each target's line, fitted to channels outside it, so that even a faint line keeps its flux."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial.legendre import legvander

from daskfind.prepare.noise.statistics import measure_rows
from daskfind.survey.spectra.noise import CLIP

PARTS = 4
"""The fit is made to this many parts of each bin."""
TERMS = (1, 2, 3, 4, 6, 9, 12)
PENALTY = 10.0
"""The χ² that each further term must gain."""
LINE_COST = 3.0
"""The most χ² of a part that holds another line: so little that no curve gains by passing through it."""
_PARTS_PER_TERM = 3
_RUNNING = 7


class Baseline(NamedTuple):
    """Arrays with a first axis of targets."""

    coefficients: np.ndarray
    """Of Legendre polynomials, with zeros beyond `terms`."""
    terms: np.ndarray
    variance: np.ndarray
    """That of the baseline's mean over the window."""
    kept: np.ndarray
    """The parts that it was fitted to."""
    misfit: np.ndarray
    """The χ² for each degree of freedom if that is significantly above 1, and otherwise 1."""


def fit_baselines(
    places: np.ndarray, means: np.ndarray, weights: np.ndarray, window: slice, least: np.ndarray, most: np.ndarray
) -> Baseline:
    """The simplest polynomial that fits each spectrum, with other lines left out.

    Parameters
    ----------
    places, means, weights : ndarray of shape (targets, parts)
        Each part's place from -1 to 1, its mean, and the inverse of its variance. A weight of 0 leaves it out.
    window : slice
        The parts that make up the window.
    least, most : ndarray of shape (targets,)
        The least number of terms, 0 or 1, and the greatest.
    """
    count, free = len(means), (weights > 0).sum(1)
    means = np.where(weights > 0, means, np.nan)
    best = Baseline(np.zeros((count, max(TERMS))), np.zeros(count, int), np.zeros(count), weights > 0, np.ones(count))
    scores = np.full(count, np.inf)
    for terms in (0, *TERMS):
        poor = scores - PENALTY * best.terms > free + PENALTY
        allowed = (least <= terms) & (terms <= np.minimum(most, np.maximum(free // _PARTS_PER_TERM, least)))
        if len(rows := np.flatnonzero(poor & allowed)):
            fit, score = _fit(places[rows], means[rows], weights[rows], window, terms)
            better = score < scores[rows]
            for old, new in zip((*best, scores), (*fit, score), strict=True):
                old[rows[better]] = new[better]
    return best


def _fit(
    places: np.ndarray, means: np.ndarray, weights: np.ndarray, window: slice, terms: int
) -> tuple[Baseline, np.ndarray]:
    """One polynomial for each row, and its score: a χ² to which no part adds much."""
    basis = legvander(places, max(terms - 1, 0))[..., :terms]
    unit = np.maximum(weights.max(1, keepdims=True), np.finfo(float).tiny)
    roots, filled, model = np.sqrt(weights), np.nan_to_num(means), _first_model(means, terms)
    for _ in range(3):
        kept = (weights > 0) & ~_lines((means - model) * roots)
        weighted = (basis * (kept * weights / unit)[..., None]).swapaxes(1, 2)
        inverse = np.linalg.inv(weighted @ basis + 1e-9 * np.eye(terms))
        coefficients = inverse @ (weighted @ filled[..., None])
        model = (basis @ coefficients)[..., 0]
    squares, under = (filled - model) ** 2 * weights, basis[:, window].mean(1)
    variance = np.einsum("ni,nij,nj->n", under, inverse, under) / unit[:, 0]
    freedom = np.maximum(kept.sum(1) - terms, 1)
    misfit = (squares * kept).sum(1) / freedom
    misfit[misfit < 1 + 4 * np.sqrt(2 / freedom)] = 1
    coefficients = np.pad(coefficients[..., 0], ((0, 0), (0, max(TERMS) - terms)))
    score = np.minimum(squares, np.where(kept, CLIP**2, LINE_COST)).sum(1) + PENALTY * terms
    return Baseline(coefficients, np.full(len(means), terms), variance, kept, misfit), score


def _first_model(means: np.ndarray, terms: int) -> np.ndarray:
    """A start that passes under lines: zero, the median, or for a curve the running median."""
    if terms <= 3:
        return np.nan_to_num(measure_rows(means, "median")[0][:, None]) * (terms > 0)
    runs = sliding_window_view(np.pad(means, ((0, 0), (_RUNNING // 2,) * 2), "edge"), _RUNNING, axis=1)
    return np.nan_to_num(measure_rows(runs.reshape(-1, _RUNNING), "median")[0].reshape(means.shape))


def _lines(scores: np.ndarray) -> np.ndarray:
    """The parts that stand out, alone or with their neighbours, and those next to them."""
    scores = np.nan_to_num(scores / np.fmax(measure_rows(scores, "mad")[0], 1)[:, None])
    found = (abs(scores) > CLIP) | (abs(_with_neighbours(scores)) > CLIP * np.sqrt(3))
    return _with_neighbours(found)


def _with_neighbours(values: np.ndarray) -> np.ndarray:
    padded = np.pad(values, ((0, 0), (1, 1)))
    return padded[:, :-2] + values + padded[:, 2:]
