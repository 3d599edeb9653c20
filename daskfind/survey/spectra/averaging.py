"""Means over targets, weighted by the inverse variance of their fluxes, with errors from a bootstrap."""

import math
from dataclasses import dataclass

import numpy as np

from daskfind.survey.spectra.extraction import Extraction
from daskfind.survey.spectra.overlaps import shared_variance
from daskfind.survey.spectra.targets import Targets

RESAMPLINGS = 1000
GROUPS = 1000
"""Beyond this many targets, the bootstrap draws groups of them, which gives the same errors in fixed memory."""


@dataclass(frozen=True)
class Sample:
    """Some of the measured targets.

    Attributes
    ----------
    weights, groups : ndarray of shape (targets,)
        The weight of each, 0 if it is not in the sample, and its group.
    draws : ndarray of shape (resamplings, groups)
        How often each resampling draws each group.
    sharing : float
        The factor by which noise that targets share raises the error of a mean. A bootstrap does not see it.
    """

    weights: np.ndarray
    groups: np.ndarray
    draws: np.ndarray
    sharing: float

    @classmethod
    def of(cls, targets: Targets, rows: np.ndarray, chosen: np.ndarray, rng: np.random.Generator) -> Sample:
        """The `chosen` ones of an extraction's `rows`."""
        errors = np.where(chosen, rows["err_f_sum"], np.inf)
        weights = (errors.min() / errors) ** 2 if chosen.any() else np.zeros(len(rows))
        size = int(np.clip(chosen.sum(), 1, GROUPS))
        draws = rng.multinomial(size, np.full(size, 1 / size), RESAMPLINGS).astype(float)
        return cls(weights, np.cumsum(chosen) % size, draws, math.sqrt(shared_variance(targets, rows, weights)))

    def mean_flux(self, rows: np.ndarray, factor: np.ndarray | float) -> tuple[float, float]:
        """The mean of `f_sum` times `factor`, and its error, which is never less than the noise alone gives."""
        weights = np.where(np.isfinite(factor), self.weights, 0)
        if not weights.any():
            return math.nan, math.nan
        totals = np.bincount(self.groups, np.nan_to_num(weights * rows["f_sum"] * factor))
        mean, error = self._bootstrap(totals[:, None], np.bincount(self.groups, weights)[:, None])
        noise = math.sqrt(np.nansum((weights * rows["err_f_sum"] * factor) ** 2)) / weights.sum()
        return float(mean[0]), float(np.fmax(error[0], self.sharing * noise))

    def mean_spectrum(self, found: Extraction, factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean of the spectra, each times its `factor`, and its error."""
        totals, weights = np.zeros((2, self.draws.shape[1], len(found.velocity)))
        for numbers, spectra in found.spectra():
            numbers, spectra = numbers[self.weights[numbers] > 0], spectra[self.weights[numbers] > 0]
            values = spectra * factor[numbers, None]
            weight = self.weights[numbers, None] * np.isfinite(values)
            np.add.at(totals, self.groups[numbers], weight * np.nan_to_num(values))
            np.add.at(weights, self.groups[numbers], weight)
        return self._bootstrap(totals, weights)

    def _bootstrap(self, totals: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From sums of shape (groups, channels). The error is NaN where fewer than two groups have data."""
        with np.errstate(divide="ignore", invalid="ignore"):
            mean, count = totals.sum(0) / weights.sum(0), np.count_nonzero(weights, axis=0)
            squares = (self.draws @ totals / (self.draws @ weights) - mean) ** 2
            variance = np.nansum(squares, axis=0) / np.isfinite(squares).sum(0)
            return mean, self.sharing * np.sqrt(variance * count / np.where(count > 1, count - 1, np.nan))
