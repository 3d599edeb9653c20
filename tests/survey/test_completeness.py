"""The completeness function, against a made-up search whose completeness is known."""

import numpy as np
import pytest
from astropy import units as u
from astropy.table import Table
from scipy.stats import norm

from daskfind.survey.injection.function import fit_completeness

TOP, SHARPNESS, NOISE_SCATTER = 0.95, 0.08, 0.25


def experiment(count, seed):
    """Half are found at S/N 6, whose flux is 1000 at 200 km/s, in noise that varies across the cube."""
    rng = np.random.default_rng(seed)
    snr, width, size = (np.exp(rng.uniform(*np.log(span), count)) for span in ((3, 40), (30, 500), (1, 4)))
    flux = 1000 * snr / 6 * np.sqrt(width / 200) * 10 ** rng.normal(0, NOISE_SCATTER, count)
    found = rng.random(count) < TOP * norm.cdf(np.log10(snr / 6) / SHARPNESS)
    return Table({"snr": snr, "w50": width, "size": size, "flux": flux * u.Jy * u.Hz, "found": found})


def truth(flux, width):
    return TOP * norm.cdf(np.log10(flux / 1000 / np.sqrt(width / 200)) / np.hypot(SHARPNESS, NOISE_SCATTER))


def test_function_and_grid_hold_for_the_whole_cube_though_galaxies_are_drawn_by_snr():
    function, grid = fit_completeness(experiment(8000, seed=0))
    flux, width = np.geomspace(100, 1e4, 20), np.array([[50], [200], [400]])
    np.testing.assert_allclose(function(flux, width), truth(flux, width), atol=0.025)
    assert function(1 * u.Jy * u.kHz, 2e5 * u.m / u.s) == pytest.approx(TOP / 2, abs=0.025)
    assert function(-5, 200) == 0
    full = grid[grid["injected"] > 30]
    middle = (np.sqrt(full[f"{name}_low"] * full[f"{name}_high"]) for name in ("flux", "w50"))
    np.testing.assert_allclose(full["completeness"], truth(*middle), atol=0.08)


def test_its_errors_match_its_scatter():
    functions = [fit_completeness(experiment(400, seed))[0] for seed in range(25)]
    pulls = [(function(1000, 200) - TOP / 2) / function.error(1000, 200) for function in functions]
    assert np.sqrt(np.mean(np.square(pulls))) == pytest.approx(1, abs=0.35)
