"""A polynomial baseline for each pixel, and its fit to the channels that show no line."""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from daskfind.config.prepare import Continuum
from daskfind.core.errors import DaskfindError
from daskfind.core.jit import jit
from daskfind.core.stored import Stored
from daskfind.core.window import Window
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.prepare.noise.statistics import measure_rows
from daskfind.prepare.sky import declare_maps
from daskfind.prepare.steps import subtract_product


@lru_cache(maxsize=16)
def legendre(channels: int, terms: int) -> np.ndarray:
    """The first Legendre polynomials over the band, as shape (terms, channels)."""
    return np.polynomial.legendre.legvander(np.linspace(-1, 1, channels), terms - 1).T.astype(np.float32, order="C")


@dataclass(frozen=True)
class SubtractPolynomials:
    """A step. Map `i` of `maps` holds each pixel's coefficient of Legendre polynomial `i`."""

    maps: Stored
    channels: int

    def __call__(self, data: np.ndarray, window: Window) -> None:
        z, y, x = window.slices
        for term, polynomial in enumerate(legendre(self.channels, self.maps.count)):
            subtract_product(data, polynomial[z], self.maps[term]["map"][y, x])


def declare_polynomials(work: Workspace, cube: Cube, settings: Continuum) -> SubtractPolynomials:
    if cube.shape[0] <= 5 * settings.shift:
        raise DaskfindError(f"continuum.shift = {settings.shift} needs more than {5 * settings.shift} channels")
    fit = partial(fit_line_free, settings)
    maps = declare_maps(work, "continuum", cube, fit, settings.order + 1)
    return SubtractPolynomials(maps, cube.shape[0])


def fit_line_free(settings: Continuum, spectra: np.ndarray) -> np.ndarray:
    """Legendre coefficients, as shape (order + 1, n), of spectra of shape (n, nz); zero where there is no fit."""
    shift, channels = settings.shift, spectra.shape[1]
    changes = np.abs(spectra[:, : -2 * shift] - spectra[:, 2 * shift :])
    limits = settings.threshold * measure_rows(changes, "mad", upper=True)[0]
    lines = np.zeros(spectra.shape, bool)
    lines[:, shift:-shift] = changes > limits.astype(np.float32)[:, None]
    free = np.isfinite(spectra) & ~lines
    for offset in range(1, min(settings.padding + 1, channels)):
        free[:, offset:] &= ~lines[:, :-offset]
        free[:, :-offset] &= ~lines[:, offset:]
    count, sum_t, sum_tt, sum_v, sum_tv = _sums(spectra, free, legendre(channels, 2)[1])
    with np.errstate(all="ignore"):
        slope = (count * sum_tv - sum_t * sum_v) / (count * sum_tt - sum_t**2) if settings.order else 0 * count
        fitted = np.array([(sum_v - slope * sum_t) / count, slope])
    return np.where(count > settings.order, fitted, 0)[: settings.order + 1]


@jit
def _sums(spectra: np.ndarray, free: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The sums of 1, t, t², v and t v over the free channels of each spectrum v, where t is `places`."""
    sums = np.empty((5, len(spectra)))
    for i in range(len(spectra)):
        count = sum_t = sum_tt = sum_v = sum_tv = 0.0
        for z in range(len(places)):
            weight, value = np.float64(free[i, z]), np.float64(spectra[i, z])
            t, v = weight * places[z], weight * (value if value == value else 0.0)
            count, sum_t, sum_tt, sum_v, sum_tv = count + weight, sum_t + t, sum_tt + t * t, sum_v + v, sum_tv + t * v
        sums[0, i], sums[1, i], sums[2, i], sums[3, i], sums[4, i] = count, sum_t, sum_tt, sum_v, sum_tv
    return sums
