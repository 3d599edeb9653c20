"""The three ways to choose a source's match among its candidates."""

from dataclasses import dataclass

import numpy as np

from daskfind.core.errors import DaskfindError
from daskfind.crossmatch.candidates import Candidates
from daskfind.crossmatch.pattern import Pattern, map_bin, sigma_pattern

METHODS = "bayes", "pattern", "nearest"


@dataclass(frozen=True)
class Rule:
    """A method and its thresholds, as `match` takes them. The radius is in arcseconds."""

    method: str
    min_probability: float
    sigmas: float
    radius: float | None
    one_to_one: bool

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise DaskfindError(f"the method must be one of {', '.join(METHODS)}, not {self.method!r}")
        if not 0 <= self.min_probability < 1:
            raise DaskfindError(f"the least probability must be from 0 to below 1, not {self.min_probability}")
        if not self.sigmas >= 0:
            raise DaskfindError(f"the pattern's cut must be 0σ or more, not {self.sigmas}")

    def scores(self, candidates: Candidates, probability: np.ndarray, pattern: Pattern) -> tuple[np.ndarray, float]:
        """Each pair's score, and the score that a match must exceed."""
        if self.method == "bayes":
            return probability, self.min_probability
        if self.method == "nearest":
            return -candidates.separation, -(self.radius or _best_threshold(candidates, probability))
        x, y = candidates.pairs["x"], candidates.pairs["y"]
        height = sigma_pattern(pattern.counts, self.sigmas).ravel()[map_bin(x, y, pattern.radius)]
        inside = (candidates.separation <= pattern.radius) & probability.any()
        return height * (1 + 1e-9 * pattern.smooth.density(x, y)) * inside, 0


def _best_threshold(candidates: Candidates, probability: np.ndarray) -> float:
    """The distance at which the nearest neighbours' completeness and reliability have the largest product."""
    nearest = candidates.best(-candidates.separation)
    nearest = nearest[np.argsort(candidates.separation[nearest])]
    merit = np.cumsum(probability[nearest]) ** 2 / np.arange(1, len(nearest) + 1)
    return float(candidates.separation[nearest[merit.argmax()]]) * 1.0001 + 1e-6 if merit.any() else 0.0
