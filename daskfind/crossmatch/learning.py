"""Choosing the model: none at all, one round peak, or as many Gaussians as the pairs bear out."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from daskfind.crossmatch.bayes import Constraint, Model
from daskfind.crossmatch.candidates import Candidates, sample
from daskfind.crossmatch.pattern import NARROWEST, SmoothPattern
from daskfind.crossmatch.priors import Priors

TRAINING_SOURCES, FEWEST_PAIRS, MOST_PAIRS = 10_000, 16_000, 100_000
MOST_PEAKS = 16
TRIAL_STEPS = 6
# The logarithm of the odds that a relation needs, so that unrelated catalogues pass less than once in 100 trials.
LEAST_EVIDENCE = np.log(25)


def learn(candidates: Candidates, priors: Priors, known: SmoothPattern | None = None) -> tuple[Model, float]:
    """The best model, of the `known` pattern if there is one, and the probability that the catalogues are related."""
    training = _training_set(candidates)
    errors = training.pairs.get("error", np.ones(1))
    typical = float(np.nanmedian(errors)) if np.isfinite(errors).any() else 1.0
    blank = SmoothPattern(np.ones(1), np.zeros((1, 2)), np.eye(2)[None] * (training.radius / 4) ** 2, 0.5, typical)
    if not len(training):
        return Model(known or blank, priors, fraction=0), 0.0

    # With few pairs far from the sources, a floor could only mimic the counterparts.
    far = np.count_nonzero(training.separation > training.radius / np.sqrt(2))
    floor = 0.3 * far / (training.area * training.covered) if far >= 10 else 0
    start = Model(blank, priors, fraction=0, floor=floor)
    unrelated = start.fitted(training, "fixed")
    if known:
        model, cost = start.given(known).fitted(training, "fixed"), 0.0
    else:
        model, cost = _grow(start, training)
    gain = model.likelihood - cost - unrelated.likelihood
    return (model, float(1 / (1 + np.exp(-gain)))) if gain > LEAST_EVIDENCE else (unrelated, 0.0)


def _training_set(candidates: Candidates) -> Candidates:
    """Enough pairs to learn from. Where sources have very many, the far ones say nothing more."""
    count = max(TRAINING_SOURCES, FEWEST_PAIRS * candidates.covered // max(len(candidates), 1))
    training = candidates.of(sample(np.flatnonzero(candidates.density), count))
    if len(training) > MOST_PAIRS:
        return training.within(float(np.partition(training.separation, MOST_PAIRS)[MOST_PAIRS]) or training.radius)
    return training


def _grow(start: Model, training: Candidates) -> tuple[Model, float]:
    """Add Gaussians while they pay their price. Returns the model and the price of all its parameters."""
    price = np.log(max(training.covered, 20)) / 2  # of a parameter, by Schwarz's criterion
    nearest = np.sort(training.separation[training.best(-training.separation)])
    widths = np.unique(np.maximum(np.quantile(nearest, [0.02, 0.25, 0.8]), NARROWEST))
    widths = np.append(widths, training.radius / 5) if widths[-1] < training.radius / 10 else widths
    rounds = (replace(start.pattern, covariances=np.eye(2)[None] * width**2) for width in widths)
    best = model = _best_of(start, rounds, training, "centred")
    paid, failures = 2 * price, 0
    for peaks in range(1, MOST_PEAKS + 1):
        if peaks == 1:
            centre, covariance = _strongest_excess(start, training)
            trials = [model.pattern, replace(model.pattern, centres=centre[None], covariances=covariance[None])]
        else:
            trials = list(_with_one_more(model, training))
        before = model.likelihood
        model = _best_of(model, trials, training, "free", beat=before + price)
        supported = model.pattern.weights.min() * model.fraction * training.covered >= 5
        # A further Gaussian pays for half of its six parameters, since real errors seldom lack wings.
        cost = price * (3 + 3 * peaks) + np.log1p(model.pattern.displacements()).sum()
        if supported and model.likelihood - cost > best.likelihood - paid:
            best, paid, failures = model, cost, 0
        elif peaks > 1 and ((failures := failures + 1) > 1 or model.likelihood < before + 2 * price):
            break
    return best, paid


def _best_of(
    model: Model,
    patterns: Iterable[SmoothPattern],
    training: Candidates,
    constraint: Constraint,
    *,
    beat: float = -np.inf,
) -> Model:
    """Try each pattern briefly, and finish the best fit if it has a hope of beating a likelihood."""
    trials = (model.given(pattern).fitted(training, constraint, steps=TRIAL_STEPS) for pattern in patterns)
    best = max(trials, key=lambda trial: trial.likelihood)
    return best.fitted(training, constraint) if best.likelihood > beat - 3 else best


def _with_one_more(model: Model, training: Candidates) -> Iterator[SmoothPattern]:
    """The pattern with a new peak, or with its largest Gaussian split lengthwise, or into a core and wings."""
    pattern = model.pattern
    yield pattern.with_peak(0.1, *_strongest_excess(model, training))
    largest = int(np.argmax(pattern.weights * np.trace(pattern.covariances, axis1=1, axis2=2) ** 0.5))
    covariance = pattern.covariances[largest]
    variances, axes = np.linalg.eigh(covariance)
    shift = 0.8 * np.sqrt(variances[1]) * axes[:, 1]
    narrower = covariance - np.outer(shift, shift)
    yield pattern.split(largest, shift, (narrower, narrower))
    yield pattern.split(largest, np.zeros(2), (0.4 * covariance, 2.5 * covariance))


def _strongest_excess(model: Model, training: Candidates) -> tuple[np.ndarray, np.ndarray]:
    """The centre and covariance of the square, of any size, that most exceeds the pairs that the model expects."""
    x, y, chance = training.pairs["x"], training.pairs["y"], model.chance_density(training.density).sum()
    best = (-np.inf, np.zeros(2), training.radius)
    for side in training.radius / 2.0 ** np.arange(1, 10):
        cells, counts = np.unique(
            np.rint(x / side).astype(int) * 4096 + np.rint(y / side).astype(int), return_counts=True
        )
        column = np.rint(cells / 4096)
        centres = np.column_stack([column, cells - 4096 * column]) * side
        blurred = replace(model.pattern, covariances=model.pattern.covariances + np.eye(2) * side**2 / 12)
        expected = side**2 * (chance + model.fraction * training.covered * blurred.density(*centres.T))
        # Rounded coordinates pile a few pairs on each point of a lattice, and those are no peaks.
        large = counts - expected > 0.02 * model.fraction * training.covered
        surprise = np.where(large, counts * np.log(counts / expected) - counts + expected, 0)
        surprise -= 2 * np.log(training.radius / side)  # small squares have more tries
        best = max(best, (surprise.max(), centres[surprise.argmax()], side), key=lambda found: found[0])
    return best[1], np.eye(2) * (best[2] / 2) ** 2
