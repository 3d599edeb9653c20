"""Every source's candidate counterparts, with all that is known about them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Candidates:
    """The pairs within `radius` of some sources.

    `pairs` holds one value for each pair: `source`, the reference's `row`, the offset `x`, `y` in the instrument's
    frame, and where they are known, the source's position `error` and the columns that `priors` adds.
    """

    pairs: dict[str, np.ndarray]
    density: np.ndarray  # of the reference at each source, per square arcsecond; 0 where it does not cover the source
    radius: float

    def __len__(self) -> int:
        return len(self.source)

    @property
    def source(self) -> np.ndarray:
        return self.pairs["source"]

    @property
    def area(self) -> float:
        return np.pi * self.radius**2

    @cached_property
    def covered(self) -> int:
        return int(np.count_nonzero(self.density))

    @cached_property
    def separation(self) -> np.ndarray:
        return np.sqrt(self.pairs["x"] ** 2 + self.pairs["y"] ** 2)

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum over each source's pairs."""
        return np.bincount(self.source, values, len(self.density)).astype(float, copy=False)

    def best(self, score: np.ndarray) -> np.ndarray:
        """The pair with the highest score of each source that has any, in rising order; the first in a tie."""
        highest = np.full(len(self.density), -np.inf, score.dtype)
        np.maximum.at(highest, self.source, score)
        top = np.flatnonzero(score == highest[self.source])
        first = np.full(len(self.density), len(self))
        np.minimum.at(first, self.source[top], top)
        return top[first[self.source[top]] == top]

    def subset(self, pairs: np.ndarray | slice) -> Candidates:
        return replace(self, pairs={name: values[pairs] for name, values in self.pairs.items()})

    def within(self, radius: float) -> Candidates:
        return replace(self.subset(self.separation <= radius), radius=radius)

    def of(self, sources: np.ndarray) -> Candidates:
        """Only these sources, numbered anew."""
        number = np.full(len(self.density), -1, np.int32)
        number[sources] = np.arange(len(sources))
        kept = self.subset(np.flatnonzero(number[self.source] >= 0))
        return Candidates(kept.pairs | {"source": number[kept.source].astype(int)}, self.density[sources], self.radius)


def sample(sources: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the sources, always the same ones."""
    if len(sources) <= count:
        return sources
    return np.sort(np.random.default_rng(0).choice(sources, count, replace=False))
