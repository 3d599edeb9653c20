"""Several references at once: the probability of each combination of counterparts, one or none from each.

References go in order of precision, and the first member of a combination is its anchor a. Its weight is

    π(S) · L(a) · Π ℓ(a, b) / Π D(a, k)

π(S) is the share of sources with counterparts in just the references S, and L the likelihood ratio of `bayes`.
ℓ(a, b) is the ratio for each further member b, given where a lies. D(a, k) = 1 − g + g Σ ψ(b − a) / λ allows for
the share g of chance neighbours that reference k lists too, so that one object in two catalogues counts once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from daskfind.crossmatch.bayes import Model
from daskfind.crossmatch.candidates import Candidates, sample
from daskfind.crossmatch.pattern import NARROWEST
from daskfind.crossmatch.search import check_pairs, runs

TRAINING_SOURCES, TRAINING_LINKS = 5_000, 100_000
STEPS = 40
TAILS = 6  # degrees of freedom of Student's t, since the errors of real catalogues have wings
BELIEF = 3  # pairs' worth of belief that references are independent


@dataclass(frozen=True)
class Scatter:
    """Offsets b, as x + iy, that lie about `shift` + `slope` · a, with a round Student's t of this `width`."""

    width: float
    slope: float = 1.0
    shift: complex = 0

    def density(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (1 + self._distance(a, b) / TAILS) ** (-TAILS / 2 - 1) / (2 * np.pi * self.width**2)

    def refitted(self, a: np.ndarray, b: np.ndarray, weights: np.ndarray, widest: float, *, free: bool) -> Scatter:
        """One step of the fit, with a `free` slope or the same. Few pairs leave the width near `widest`."""
        count, weights = weights.sum(), weights * (TAILS + 2) / (TAILS + self._distance(a, b))
        total = weights.sum() + BELIEF
        mean_a, mean_b, slope = weights @ a / total, weights @ b / total, self.slope
        if free:
            spread = weights @ np.abs(a - mean_a) ** 2 + NARROWEST**2
            slope = float(np.clip((weights @ ((a - mean_a).conj() * (b - mean_b))).real / spread, 0, 1))
        shift = mean_b - slope * mean_a
        width = np.sqrt(weights @ np.abs(b - shift - slope * a) ** 2 / (2 * count + 1e-9) + NARROWEST**2)
        return Scatter(width * (widest / width) ** (BELIEF / (count + BELIEF)), slope, shift)

    def _distance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.abs(b - self.shift - self.slope * a) ** 2 / self.width**2


@dataclass(frozen=True)
class Link:
    """How the rows of one object in an earlier and a later reference go together."""

    counterpart: Scatter  # of the later row, given that the earlier is a source's counterpart
    field: Scatter  # ψ: of any object's later row
    listed: tuple[float, float] = (0.2, 0.2)  # g: of the earlier's chance neighbours in the later, and the reverse
    correlation: float = 0.0  # of the two rows' evidence from magnitudes and velocities


class Side:
    """One reference's candidates, with what its own model says of each."""

    def __init__(self, candidates: Candidates, model: Model) -> None:
        self.candidates, self.source, self.width = candidates, candidates.source, model.pattern.width
        self.offset = candidates.pairs["x"] + 1j * candidates.pairs["y"].astype(float)
        self.ratio = model.odds(candidates).sum(axis=0) / model.fraction
        self.chance = model.chance_density(candidates.density)[self.source]
        self.evidence = np.log(model.priors.ratio(candidates.pairs) * np.ones(len(candidates)))

    def partners(self, other: Side) -> tuple[np.ndarray, np.ndarray]:
        """Every two candidates of the same source, one from each side."""
        count = np.bincount(other.source, minlength=len(other.candidates.density))
        check_pairs(int(count[self.source].sum()), max(self.candidates.radius, other.candidates.radius))
        ours, theirs = runs((np.cumsum(count) - count)[self.source], count[self.source])
        return ours, np.argsort(other.source, kind="stable")[theirs]

    def seen_by(self, other: Side, width: float) -> np.ndarray:
        """Roughly the chance that a row within `width` of each candidate would be among the other side's."""
        radius = other.candidates.radius
        inside = 0.5 + 0.5 * np.tanh((radius - self.candidates.separation) / (1.2 * width))
        return np.minimum(inside, -np.expm1(-0.5 * (radius / width) ** 2)) * (other.candidates.density[self.source] > 0)


class Joint:
    """The joint posterior of some sources. Sets of references are bit masks, which also index `shares`, π."""

    def __init__(self, sides: Sequence[Side], shares: np.ndarray, links: dict[tuple[int, int], Link]) -> None:
        self.sides, self.shares, self.links = sides, shares, links
        self.covering = np.sum([(side.candidates.density > 0) << k for k, side in enumerate(sides)], axis=0)
        self.partners = {(j, k): sides[j].partners(sides[k]) for j, k in links}
        self._weigh()

    @classmethod
    def fitted(cls, candidates: Sequence[Candidates], models: Sequence[Model]) -> Joint:
        """Learn π and the links from a sample of the sources. The references come in order of precision."""
        crowd = sum(found.total(np.ones(len(found))) for found in candidates)
        count = min(TRAINING_SOURCES, int(4 * TRAINING_LINKS / np.mean(np.square(crowd))) + 1)
        training = sample(np.flatnonzero(sum(found.density for found in candidates)), count)
        sides = [Side(found.of(training), model) for found, model in zip(candidates, models, strict=True)]
        sets = np.arange(2 ** len(sides))
        shares = np.prod([np.where(sets >> k & 1, m.fraction, 1 - m.fraction) for k, m in enumerate(models)], axis=0)
        pairs = combinations(range(len(sides)), 2)
        joint = cls(
            sides, shares, {(j, k): Link(Scatter(sides[k].width, 0.5), Scatter(sides[k].width)) for j, k in pairs}
        )
        for _ in range(STEPS):
            joint._step()
        return cls(list(map(Side, candidates, models, strict=True)), joint.shares, joint.links)

    def probability_of(self, chosen: Sequence[np.ndarray]) -> np.ndarray:
        """That of one combination for each source, given as its pair in each reference, or −1 for none."""
        members = sum((pair >= 0) << k for k, pair in enumerate(chosen))
        weight = self.prior[self.covering, members]
        anchor = np.argmax(np.array(chosen) >= 0, axis=0)
        for j, pair in enumerate(chosen):
            anchored = (anchor == j) & (pair >= 0)
            weight[anchored] *= self.alone[j][pair[anchored]]
            for k in range(j + 1, len(chosen)):
                both = anchored & (chosen[k] >= 0)
                weight[both] *= self._member_ratio(j, k, pair[both], chosen[k][both])
        return weight / self.evidence

    def _member_ratio(self, j: int, k: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """ℓ. Evidence that the two rows share, such as being bright, counts once."""
        ours, theirs, link = self.sides[j], self.sides[k], self.links[j, k]
        news = (theirs.evidence[b] - link.correlation * ours.evidence[a]) / (1 + link.correlation)
        return link.counterpart.density(ours.offset[a], theirs.offset[b]) / theirs.chance[b] * np.exp(news)

    def _field_odds(self, j: int, k: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The terms of D, for j's candidates and then for k's: g ψ / λ of each partner, and 1 − g of having none."""
        link, (a, b), first, second = self.links[j, k], self.partners[j, k], self.sides[j], self.sides[k]
        density = link.field.density(first.offset[a], second.offset[b])
        for ours, theirs, partner, g in zip((first, second), (second, first), (b, a), link.listed, strict=True):
            yield g * density / theirs.chance[partner], 1 - g * ours.seen_by(theirs, link.field.width)

    def _weigh(self) -> None:
        """Set `probability` (of each side's pairs) and `by_set` (of each set, for each source)."""
        sides, sets = self.sides, np.arange(len(self.shares))
        # prior[c, s]: where only the references c cover a source, it can be seen only in those.
        self.prior = np.array([np.bincount(sets & covering, self.shares, len(sets)) for covering in sets])
        self.alone = [side.ratio.copy() for side in sides]
        self.ratios, self.sums = {}, {}
        for (j, k), (a, b) in self.partners.items():
            self.ratios[j, k] = self._member_ratio(j, k, a, b)
            self.sums[j, k] = np.bincount(a, self.ratios[j, k], len(sides[j].source))
            for m, own, (odds, unlisted) in zip((j, k), (a, b), self._field_odds(j, k), strict=True):
                self.alone[m] /= unlisted + np.bincount(own, odds, len(unlisted))

        weights, self.by_set = {}, np.zeros((len(sets), len(self.covering)))
        self.by_set[0] = self.prior[self.covering, 0]
        for members in sets[1:]:
            j, *others = (k for k in range(len(sides)) if members >> k & 1)
            weight = self.prior[self.covering, members][sides[j].source] * self.alone[j]
            weights[j, *others] = weight * np.prod([self.sums[j, k] for k in others], axis=0)
            self.by_set[members] = sides[j].candidates.total(weights[j, *others])
        self.evidence = self.by_set.sum(axis=0)
        self.by_set /= self.evidence
        self.probability = [np.zeros(len(side.source)) for side in sides]
        for (j, *others), weight in weights.items():
            weight /= self.evidence[sides[j].source]
            self.probability[j] += weight
            for k in others:
                a, b = self.partners[j, k]
                share = self.ratios[j, k] / self.sums[j, k][a]
                self.probability[k] += np.bincount(b, weight[a] * share, len(sides[k].source))

    def _step(self) -> None:
        """One step of expectation and maximisation."""
        sets, counts = np.arange(len(self.shares)), np.full(len(self.shares), 1 / len(self.shares))
        for covering in np.unique(self.covering):
            seen = self.by_set[:, self.covering == covering].sum(axis=1)
            counts += self.shares * (seen / np.maximum(self.prior[covering], 1e-300))[sets & covering]
        self.links = {pair: self._refitted(*pair) for pair in self.links}
        self.shares = counts / counts.sum()
        self._weigh()

    def _refitted(self, j: int, k: int) -> Link:
        link, (a, b), ours, theirs = self.links[j, k], self.partners[j, k], self.sides[j], self.sides[k]
        sets = np.arange(len(self.shares))
        both, only = (self.shares[(sets >> j & 1 == 1) & (sets >> k & 1 == bit)].sum() for bit in (1, 0))
        true = self.probability[j][a] * both * self.ratios[j, k] / (only + both * self.sums[j, k][a])
        neither = np.maximum(1 - self.probability[j][a] - self.probability[k][b] + true, 0)
        listed = []
        for m, own, g, (odds, unlisted) in zip((j, k), (a, b), link.listed, self._field_odds(j, k), strict=True):
            false = np.maximum(1 - self.probability[m], 1e-9)
            odds = odds * np.minimum(neither / false[own], 1)  # a counterpart is no chance neighbour's partner
            total = unlisted + np.bincount(own, odds, len(unlisted))
            listed.append((false @ (1 - (1 - g) / total) + 0.5) / (false.sum() + 1))
            field = odds * (false / total)[own]
        offsets, widest = (ours.offset[a], theirs.offset[b]), theirs.width
        return replace(
            link,
            counterpart=link.counterpart.refitted(*offsets, true, widest, free=True),
            field=link.field.refitted(*offsets, true + field, widest, free=False),
            listed=(listed[0], listed[1]),
            correlation=_correlation(ours.evidence[a], theirs.evidence[b], true + field),
        )


def _correlation(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> float:
    a, b = (values - weights @ values / (weights.sum() + 1e-9) for values in (a, b))
    return float(np.clip(weights @ (a * b) / np.sqrt((weights @ a**2 + BELIEF) * (weights @ b**2 + BELIEF)), 0, 1))
