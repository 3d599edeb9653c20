"""Reliability as stages: one task learns from the negative detections, then each partition is rated."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskfind.config.search import Reliability
from daskfind.core.stored import Arrays, Stored
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.merge import Candidates
from daskfind.prepare import Prepared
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
        return self.stored[index]["rel"]

    @property
    def fit(self) -> Fit | None:
        """The kernel of the `density` method."""
        if self.model is None or self.settings.method != "density":
            return None
        covariance, scale, negatives, skellam = (self.model[0][name] for name in Fit._fields)
        return Fit(covariance, float(scale), int(negatives), skellam)

    @property
    def warnings(self) -> list[str]:
        if self.model is None or (negatives := int(self.model[0]["negatives"])) >= LEAST_NEGATIVES:
            return []
        return [f"rel is poorly constrained: there are too few negative detections ({negatives})"]


def space_for(cube: Cube, settings: Reliability) -> Space:
    if settings.exclude is None or not settings.enable:
        return Space(settings.axes)
    return Space(settings.axes, read_pixels(settings.exclude, cube.axes, setting="reliability.exclude"))


@stage(version=4)
def rate(work: Workspace, candidates: Candidates, prepared: Prepared, settings: Reliability) -> Rated:
    """Learn from the negative detections, then rate each partition of the candidates' dataframe."""
    space, model = space_for(prepared.searched, settings), None
    if settings.enable and (candidates.kernels or settings.method != "peaks"):  # a user's own mask has no peaks
        fit = fit_peaks if settings.method == "peaks" else _fit_densities
        model = work.declare("negatives", partial(fit, candidates, space, settings), 1)
    column = partial(_reliabilities, candidates, space, settings, model)
    return Rated(
        candidates,
        space,
        settings,
        model,
        work.declare("reliability", _as_arrays, candidates.stored.count, over=column),
    )


def fit_peaks(candidates: Candidates, space: Space, _: Reliability, __: int) -> Arrays:
    return {
        "odds": peaks.fit_odds(candidates, space, candidates.kernels, candidates.threshold),
        "negatives": sum(np.count_nonzero(space.counted(rows, -1)) for rows in candidates),
    }


def _fit_densities(candidates: Candidates, space: Space, settings: Reliability, _: int) -> Arrays:
    fit, clouds = fit_kernel(candidates, space, settings)
    arrays = fit._asdict()
    for name, cloud in zip(SIGNS, clouds, strict=True):
        arrays |= {name: cloud.points, f"{name}_weights": cloud.weights}
    return arrays


def _reliabilities(candidates: Candidates, space: Space, settings: Reliability, model: Stored | None) -> Any:
    """The lazy column `rel` of the candidates."""
    rating = partial(_rate, candidates=candidates, space=space, settings=settings, model=model)
    return candidates.frame.map_partitions(rating, meta=("rel", float))


def _rate(rows: Any, *, candidates: Candidates, space: Space, settings: Reliability, model: Stored | None) -> Any:
    if model is None:
        return rows.assign(rel=1.0)["rel"]
    rel, positive, fitted = np.zeros(len(rows)), space.counted(rows, 1), model[0]
    if settings.method == "peaks":
        some = rows[positive]
        rel[positive] = peaks.rate(
            some, fitted["odds"], candidates.kernels, candidates.threshold, echo=some.get("echo", False)
        )
    else:
        targets = whitened(space.points(rows, 1), fitted["covariance"])
        p, n = (density(Cloud(fitted[name], fitted[f"{name}_weights"]), targets) for name in SIGNS)
        rel[positive] = np.maximum(1 - n / p, 0)
    return (rows["snr"] >= settings.min_snr) * rel


def _as_arrays(rel: Any) -> Arrays:
    return {"rel": rel.to_numpy()}
