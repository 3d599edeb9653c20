"""From sources and a reference to candidates, within a radius that is given or found from the data."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from daskfind.crossmatch.candidates import Candidates, sample
from daskfind.crossmatch.density import ZOrderCurve
from daskfind.crossmatch.learning import learn
from daskfind.crossmatch.priors import Field, Priors
from daskfind.crossmatch.reference import Columns, Reference, ReferenceColumns
from daskfind.crossmatch.search import SourceIndex
from daskfind.crossmatch.sources import Sources

log = logging.getLogger(__name__)

PILOT_SOURCES, PILOT_PAIRS = 4_000, 60_000
WIDEST_PILOT = 900.0  # arcsec


class Surroundings:
    """Making one takes a pass over the reference, which measures its field and finds the pairs within `radius`."""

    def __init__(self, sources: Sources, reference: Reference, columns: ReferenceColumns, radius: float | None) -> None:
        self.sources, self.reference, self.columns = sources, reference, columns
        self.placed = np.flatnonzero(np.isfinite(sources.dec))
        with ThreadPoolExecutor(1) as pool:
            indexing = pool.submit(SourceIndex, sources.ra, sources.dec, radius) if radius else None
            curve = ZOrderCurve(sources.ra[self.placed], sources.dec[self.placed])
        pairs, objects = reference.scan(columns, indexing.result() if indexing else None, curve)
        self.density, self.covered = np.zeros(len(sources.ra)), np.zeros(len(sources.ra), bool)
        self.density[self.placed], self.covered[self.placed] = curve.density(objects.pop("place"))
        self.field = Field(objects)
        self.priors = Priors.unlearnt(self.field)
        self.found = self._described(pairs, radius) if radius else None

    def candidates(self, radius: float) -> Candidates:
        if self.found is None or self.found.radius < radius:
            self.found = self._search(self.placed, radius)
        return self.found if self.found.radius == radius else self._covering(self.found.within(radius))

    def natural_radius(self) -> float:
        """A radius that holds the pattern and a border, from a sample of the sources in a far wider circle."""
        if not self.covered.any():
            return 60.0
        pilot = sample(np.flatnonzero(self.covered), PILOT_SOURCES)
        one_by_chance = float(1 / np.sqrt(np.pi * self.density[pilot].mean()))
        radius = min(one_by_chance * np.sqrt(np.clip(PILOT_PAIRS / len(pilot), 15, 300)), WIDEST_PILOT)
        wide = self._search(pilot, radius).of(pilot)
        wide = wide.within(radius := _cut_out_radius(wide))
        fallback = _rounded(min(radius, 2 * one_by_chance, 60))
        for _ in range(3):  # the fit improves as the circle closes in
            span = self._span(wide.within(radius))
            if span is None:
                return fallback if radius == wide.radius else _rounded(radius)
            inner, outer, count = span
            if inner > max(one_by_chance, outer / 2):  # more likely a test on shifted positions than a wish
                log.warning("One catalogue looks shifted by about %.0f″: a radius beyond that would match them", inner)
                return min(fallback, _rounded(inner / 2))
            before, radius = radius, min(max(outer * (1.6 + 2 / np.sqrt(count)), 0.1), wide.radius)
            if radius > 0.5 * before:
                break
        return _rounded(radius)

    def _span(self, candidates: Candidates) -> tuple[float, float, int] | None:
        """The separations between which likely counterparts lie, and their number; None if there are none."""
        posterior = learn(candidates, self.priors)[0].posterior(candidates)
        likely = posterior > min(0.1, posterior.max(initial=0) / 2)
        if not likely.any():
            return None
        separation, weights = candidates.separation[likely], posterior[likely]
        inner, outer = np.quantile(separation, [0.1, 0.99], weights=weights, method="inverted_cdf")
        return float(inner), float(outer), len(weights)

    def _search(self, rows: np.ndarray, radius: float) -> Candidates:
        dec = np.full(len(self.density), np.nan)
        dec[rows] = self.sources.dec[rows]
        index = SourceIndex(self.sources.ra, dec, radius)
        return self._described(self.reference.scan(self.columns, index)[0], radius)

    def _described(self, pairs: Columns, radius: float) -> Candidates:
        source = pairs["source"]
        if self.sources.roll is not None:
            cos, sin = (turn(self.sources.roll).astype(np.float32)[source] for turn in (np.cos, np.sin))
            pairs["x"], pairs["y"] = pairs["x"] * cos - pairs["y"] * sin, pairs["x"] * sin + pairs["y"] * cos
        if self.sources.error is not None:
            pairs["error"] = self.sources.error[source]
        pairs |= self.field.describe(pairs, self.sources.velocity)
        return self._covering(Candidates(pairs, self.density, radius))

    def _covering(self, candidates: Candidates) -> Candidates:
        """A source that has a candidate is covered, whatever the gaps around it suggest."""
        covered = self.covered.copy()
        covered[candidates.source] = True
        return replace(candidates, density=self.density * covered)


def _cut_out_radius(candidates: Candidates) -> float:
    """Where an even field of neighbours stops short, as in a reference made of cone searches; else the radius."""
    edges = candidates.radius * 1.1 ** np.arange(-60, 1)
    inside = np.searchsorted(np.sort(candidates.separation), edges)
    counts = inside[2:] - inside[:-2]
    density = counts / (np.pi * (edges[2:] ** 2 - edges[:-2] ** 2))
    for k in range(4, len(edges) - 3):
        even = counts[k - 2] >= 20 and density[k - 4] < 1.3 * density[k - 2]
        surplus = inside[k] - density[k + 1] * np.pi * edges[k] ** 2  # counterparts could give one to a source
        if even and density[k - 2] > 3 * density[k + 1] and surplus > candidates.covered:
            return float(edges[k])
    return candidates.radius


def _rounded(radius: float) -> float:
    return float(f"{radius:.2g}")
