"""Reliability as stages: one task learns from the negative detections, then each partition is rated."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from daskfind.config.search import Reliability
from daskfind.detect import Finder
from daskfind.execution.store import Arrays, Stored, Workspace
from daskfind.io.cube import Cube
from daskfind.merge import Candidates
from daskfind.prepare.positions import read_pixels
from daskfind.reliability import peaks
from daskfind.reliability.density import Cloud, density
from daskfind.reliability.kernel import LEAST_NEGATIVES, Fit, fit_kernel, whitened
from daskfind.reliability.space import Space

SIGNS = "positive", "negative"


@dataclass(frozen=True)
class Rated:
    """Candidates and their reliabilities: 0 for negative ones, or 1 for all where no `model` was asked for."""

    candidates: Candidates
    space: Space
    settings: Reliability
    model: Stored | None
    stored: Stored

    def rel(self, index: int) -> np.ndarray:
        return self.stored.load(index, "rel")

    @property
    def fit(self) -> Fit | None:
        """The kernel of the `density` method."""
        if self.model is None or self.settings.method != "density":
            return None
        covariance, scale, negatives, skellam = (self.model.load(0, name) for name in Fit._fields)
        return Fit(covariance, float(scale), int(negatives), skellam)

    @property
    def warnings(self) -> list[str]:
        if self.model is None or (negatives := int(self.model.load(0, "negatives"))) >= LEAST_NEGATIVES:
            return []
        return [f"rel is poorly constrained: there are too few negative detections ({negatives})"]


def space_for(cube: Cube, settings: Reliability) -> Space:
    if settings.exclude is None or not settings.enable:
        return Space(settings.axes)
    return Space(settings.axes, read_pixels(settings.exclude, cube.axes, setting="reliability.exclude"))


def declare_reliability(work: Workspace, candidates: Candidates, space: Space, finder: Finder) -> Rated:
    model, settings = None, finder.config.reliability
    if settings.enable:
        task = partial(_fit_peaks if settings.method == "peaks" else _fit_densities, candidates, space, finder)
        model = work.declare("negatives", task, 1, depends=(candidates.stored, settings, space.fingerprint))
    task = partial(_rate, candidates, space, finder, model)
    stored = work.declare("reliability", task, candidates.stored.count, depends=(candidates.stored, model))
    return Rated(candidates, space, settings, model, stored)


def _fit_peaks(candidates: Candidates, space: Space, finder: Finder, _: int) -> Arrays:
    return {
        "odds": peaks.fit_odds(candidates, space, finder.kernels, finder.config.detect.threshold),
        "negatives": sum(np.count_nonzero(space.counted(rows, -1)) for rows in candidates),
    }


def _fit_densities(candidates: Candidates, space: Space, finder: Finder, _: int) -> Arrays:
    fit, clouds = fit_kernel(candidates, space, finder.config.reliability)
    arrays = fit._asdict()
    for name, cloud in zip(SIGNS, clouds, strict=True):
        arrays |= {name: cloud.points, f"{name}_weights": cloud.weights}
    return arrays


def _rate(candidates: Candidates, space: Space, finder: Finder, model: Stored | None, index: int) -> Arrays:
    rows = candidates[index]
    if model is None:
        return {"rel": np.ones(len(rows))}
    rel, positive = np.zeros(len(rows)), space.counted(rows, 1)
    if finder.config.reliability.method == "peaks":
        rel[positive] = peaks.rate(
            rows[positive], model.load(0, "odds"), finder.kernels, finder.config.detect.threshold
        )
    else:
        targets = whitened(space.points(rows, 1), model.load(0, "covariance"))
        p, n = (density(Cloud(model.load(0, name), model.load(0, f"{name}_weights")), targets) for name in SIGNS)
        rel[positive] = np.maximum(1 - n / p, 0)
    return {"rel": rel * (rows["snr"] >= finder.config.reliability.min_snr)}
