"""Completeness as a function of flux and line width, averaged over the searched volume.

Model galaxies are drawn by S/N, so at one flux they are not a fair sample of the cube's noise or of their sizes. The
chance of finding one is therefore fitted against S/N, width and size first. That gives each galaxy, in its own place,
the flux at which it would be found half of the time, and the function describes those fluxes.
"""

from dataclasses import dataclass

import astropy.units as u
import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike
lazy from scipy import optimize, special

from daskfind.survey.injection.completeness import share_error

PIVOT_KMS = 200.0
FORMULA = "top * Phi((log10(flux / flux_50) - slope * log10(w50 / pivot_kms)) / scatter)"
FEWEST = 5
"""There is no fit unless this many galaxies were found, and as many missed."""
FLUX_BINS, WIDTH_BINS = 10, 4
_DRAWS = 200
# The logarithm of the S/N at half completeness, its slopes with width and size, the logarithm of the scatter, and the
# share that is lost however bright. These loose expectations keep a fit to few galaxies finite.
_EXPECTED, _LATITUDE = np.array([0.75, 0, 0, -2.5, 0]), np.array([0.5, 0.3, 0.3, 0.7, 0.05])


@dataclass(frozen=True)
class CompletenessFunction:
    """The share of galaxies that a search finds: top × Φ((log₁₀(flux / flux_50) − slope × log₁₀(w50 / 200)) / scatter).

    Φ is the cumulative normal distribution. Call the object with fluxes and widths to evaluate it.

    Attributes
    ----------
    flux_50 : float
        The flux, in `unit`, at which half of `top` is found at a width of 200 km/s.
    slope : float
        The power of the width with which that flux rises.
    scatter : float
        The width of the transition, in dex.
    top : float
        The completeness of bright galaxies.
    unit : Unit
        That of the catalogue's `f_sum`.
    draws : ndarray of shape (draws, 4)
        Those four parameters, drawn from their uncertainty.
    """

    flux_50: float
    slope: float
    scatter: float
    top: float
    unit: u.UnitBase
    draws: np.ndarray

    def __call__(self, flux: ArrayLike, w50: ArrayLike) -> np.ndarray:
        """The completeness at true fluxes, in `unit`, and rest-frame widths, in km/s. Either may have its own unit."""
        return self._evaluate((self.flux_50, self.slope, self.scatter, self.top), flux, w50)

    def error(self, flux: ArrayLike, w50: ArrayLike) -> np.ndarray:
        """The 1σ error of the completeness, from the number of model galaxies."""
        value = self(flux, w50)
        return np.sqrt(sum((self._evaluate(draw, flux, w50) - value) ** 2 for draw in self.draws) / len(self.draws))

    def parameters(self) -> dict[str, float | str]:
        """The formula, and its parameters with their errors."""
        described: dict[str, float | str] = {"formula": FORMULA, "unit": str(self.unit), "pivot_kms": PIVOT_KMS}
        for name, draws in zip(("flux_50", "slope", "scatter", "top"), self.draws.T, strict=True):
            described |= {name: float(getattr(self, name)), f"err_{name}": float(draws.std())}
        return described

    def _evaluate(self, parameters: tuple[float, ...], flux: ArrayLike, w50: ArrayLike) -> np.ndarray:
        flux_50, slope, scatter, top = parameters
        fluxes, widths = u.Quantity(flux, self.unit).value, u.Quantity(w50, "km/s").value
        with np.errstate(divide="ignore", invalid="ignore"):
            above = np.log10(fluxes.clip(0) / flux_50) - slope * np.log10(widths / PIVOT_KMS)
        return top * special.ndtr(above / scatter)


def fit_completeness(galaxies: Table) -> tuple[CompletenessFunction | None, Table]:
    """The function, or None if too few galaxies were found or missed, and the completeness on a grid."""
    found = np.asarray(galaxies["found"])
    flux, width, snr, size = (np.log10(np.asarray(galaxies[name])) for name in ("flux", "w50", "snr", "size"))
    width, unit = width - np.log10(PIVOT_KMS), galaxies["flux"].unit or u.one
    if min(found.sum(), (~found).sum()) < FEWEST:
        return None, _grid(galaxies, None, None)
    terms = np.array([np.ones(len(found)), width - width.mean(), size - size.mean()])

    def residuals(p: np.ndarray) -> np.ndarray:
        chance = _chance(p, snr - p[:3] @ terms)
        deviance = -2 * np.log(np.where(found, chance, 1 - chance).clip(1e-12))
        return np.append(np.sqrt(deviance + 1e-12), (p - _EXPECTED) / _LATITUDE)

    def summarised(p: np.ndarray, rows: np.ndarray) -> tuple[float, float, float, float]:
        halves = (flux - snr + p[:3] @ terms)[rows]
        # The little ridge leaves the slope at that of a matched filter where all widths are alike.
        offsets = width[rows] - width[rows].mean()
        slope = (offsets @ halves + 0.005) / (offsets @ offsets + 0.01)
        rest = halves - slope * width[rows]
        return 10 ** rest.mean(), slope, np.hypot(np.exp(p[3]), rest.std()), 1 - abs(p[4])

    best = optimize.least_squares(
        residuals, _EXPECTED + _LATITUDE / 10, bounds=([-np.inf] * 4 + [0], [np.inf] * 4 + [1])
    ).x
    rng, everyone = np.random.default_rng(0), np.arange(len(found))
    drawn = rng.multivariate_normal(best, _covariance(best, snr, terms), _DRAWS, method="eigh")
    draws = np.array([summarised(p, rng.choice(everyone, len(found))) for p in drawn])
    function = CompletenessFunction(*summarised(best, everyone), unit, draws)
    return function, _grid(galaxies, function, (best, best[:3] @ terms))


def _chance(p: np.ndarray, above: np.ndarray) -> np.ndarray:
    return (1 - p[4]) * special.ndtr(above / np.exp(p[3]))


def _covariance(p: np.ndarray, snr: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The inverse of Fisher's information."""
    chance = _chance(p, snr - p[:3] @ terms)
    slopes = np.array([(_chance(q, snr - q[:3] @ terms) - chance) / 1e-6 for q in p + 1e-6 * np.eye(5)])
    variance = (chance * (1 - chance)).clip(1 / len(snr))
    return np.linalg.inv(slopes / variance @ slopes.T + np.diag(_LATITUDE**-2))


def _grid(galaxies: Table, function: CompletenessFunction | None, fit: tuple[np.ndarray, np.ndarray] | None) -> Table:
    """A row for each cell. Where a flux lies beyond the S/N that was drawn in part of the cube, the fit fills in."""
    flux, width, snr, found = (np.asarray(galaxies[name]) for name in ("flux", "w50", "snr", "found"))
    flux_edges = np.geomspace(flux.min(), flux.max(), FLUX_BINS + 1)
    width_edges = np.quantile(width, np.linspace(0, 1, WIDTH_BINS + 1))
    flux_bins, width_bins = np.searchsorted(flux_edges[1:-1], flux), np.searchsorted(width_edges[1:-1], width)
    rows = []
    for w, f in np.ndindex(WIDTH_BINS, FLUX_BINS):
        alike, edges = width_bins == w, flux_edges[f : f + 2]
        hits = found[alike & (flux_bins == f)]
        share, fitted = hits.mean() if len(hits) else np.nan, np.nan
        error = share_error(share, len(hits))
        if function and fit and alike.any():
            fluxes = np.geomspace(edges[0], edges[1], 9)[1::2, None]
            rescaled = snr[alike] * fluxes / flux[alike]
            undrawn = (rescaled < snr.min()) | (rescaled > snr.max())
            filled = (_chance(fit[0], np.log10(rescaled) - fit[1][alike]) * undrawn).mean()
            share, fitted = share * (1 - undrawn.mean()) + filled, function(fluxes, width[alike]).mean()
        rows.append((*edges, *width_edges[w : w + 2], len(hits), hits.sum(), share, error, fitted))
    names = "flux_low", "flux_high", "w50_low", "w50_high", "injected", "found", "completeness", "err_completeness"
    units = dict.fromkeys(names[:2], galaxies["flux"].unit) | dict.fromkeys(names[2:4], "km/s")
    return Table(rows=rows, names=(*names, "fitted"), units=units, meta=function.parameters() if function else {})
