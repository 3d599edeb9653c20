"""The mixture of counterparts and chance neighbours, and its fit by expectation and maximisation.

A source has a counterpart with probability f, at an offset drawn from the pattern φ, among Poisson neighbours of
density λ. With L = φ/λ times the ratio of the priors, a candidate's posterior is f L / (1 − f + f ΣL).
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from daskfind.crossmatch.candidates import Candidates
from daskfind.crossmatch.pattern import SmoothPattern
from daskfind.crossmatch.priors import Priors

PAIRS_IN_CACHE = 2**15
Constraint = Literal["fixed", "centred", "free"]  # of the pattern


@dataclass(frozen=True)
class Model:
    pattern: SmoothPattern
    priors: Priors
    fraction: float
    # λ = scale × local density + floor. The floor serves references that were cut out around the sources.
    scale: float = 1.0
    floor: float = 0.0
    likelihood: float = -np.inf  # its logarithm, for the candidates that the model was fitted to

    def chance_density(self, density: np.ndarray) -> np.ndarray:
        return self.scale * density + self.floor * (density > 0)

    def odds(self, candidates: Candidates) -> np.ndarray:
        """f L for each pair and each of the pattern's Gaussians: (peaks, pairs)."""
        chance = self.scale * candidates.density[candidates.source] + self.floor
        return self.pattern.terms(candidates.pairs) * (self.fraction * self.priors.ratio(candidates.pairs) / chance)

    def posterior(self, candidates: Candidates) -> np.ndarray:
        """Each pair's probability of being true."""
        parts = (candidates.subset(slice(k, k + PAIRS_IN_CACHE)) for k in range(0, len(candidates) + 1, PAIRS_IN_CACHE))
        odds = np.concatenate([self.odds(part).sum(axis=0) for part in parts])
        odds /= (1 - self.fraction + candidates.total(odds))[candidates.source]
        return odds

    def fitted(self, candidates: Candidates, constraint: Constraint, *, steps: int = 200) -> Model:
        """The model after at most `steps` steps. The reference must cover all of the candidates' sources."""
        model, before = self, -np.inf
        for _ in range(steps):
            model = model._step(candidates, constraint)
            if abs(model.likelihood - before) < 0.01 + 1e-5 * candidates.covered:
                break
            before = model.likelihood
        return model

    def _step(self, candidates: Candidates, constraint: Constraint) -> Model:
        pairs, area, sources = candidates.pairs, candidates.area, candidates.covered
        odds = self.odds(candidates)
        evidence = 1 - self.fraction + candidates.total(odds.sum(axis=0))
        shares = odds / evidence[candidates.source]
        posterior = shares.sum(axis=0)

        chance = self.chance_density(candidates.density)
        neighbours = candidates.total(np.ones(len(candidates)))
        likelihood = np.log(evidence).sum() + np.sum(neighbours * np.log(chance)) - area * chance.sum()
        likelihood += self.priors.chance_likelihood(pairs) - self.priors.cost

        scale, floor = self._background(candidates, neighbours - candidates.total(posterior))
        learning = constraint != "fixed" and posterior.sum() > 1e-6
        return Model(
            self.pattern.refitted(pairs, shares, centred=constraint == "centred") if learning else self.pattern,
            self.priors.refitted(pairs, posterior),
            fraction=(posterior.sum() + 0.5) / (sources + 1) if self.fraction else 0,
            scale=scale,
            floor=floor,
            likelihood=likelihood,
        )

    def _background(self, candidates: Candidates, false: np.ndarray) -> tuple[float, float]:
        """The scale and floor that suit each source's number of chance neighbours. A floor of 0 stays so."""
        if not self.floor:
            return (false.sum() + 2) / (candidates.area * candidates.density.sum() + 2), 0.0
        level, mean = (false.sum() + 1) / (candidates.area * len(false)), candidates.density.mean()
        relative, share = candidates.density / mean, 0.5
        for step in 0.5 ** np.arange(2, 9):  # bisect for the floor's share, with a prior that favours none
            share += step if np.sum(false * (1 - relative) / (relative + share * (1 - relative))) > 3 else -step
        return (1 - share) * level / mean, share * level

    def given(self, pattern: SmoothPattern) -> Model:
        return replace(self, pattern=pattern, fraction=self.fraction or 0.5)
