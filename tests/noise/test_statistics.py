import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from daskfind.core.constants import MAD_TO_STD
from daskfind.prepare.noise import estimate
from daskfind.prepare.noise.statistics import measure_rows

ANY_VALUES = arrays(np.float32, st.integers(0, 200), elements=st.floats(width=32))
RANGES = {"negative": lambda v: v[v < 0], "positive": lambda v: v[v > 0], "full": lambda v: v}


@given(ANY_VALUES, st.sampled_from(list(RANGES)))
def test_statistics_equal_numpy_s_for_any_values(values, flux_range):
    chosen = RANGES[flux_range](values[np.isfinite(values)].astype(float))
    expected = (MAD_TO_STD * np.median(np.abs(chosen)), np.sqrt(np.mean(chosen**2))) if len(chosen) else (np.nan,) * 2
    found = estimate(values, "mad", flux_range), estimate(values, "std", flux_range)
    np.testing.assert_allclose(found, expected, rtol=1e-12)


@given(ANY_VALUES)
def test_the_median_is_exact(values):
    finite = values[np.isfinite(values)].astype(float)
    np.testing.assert_array_equal(estimate(values, "median", "full"), np.median(finite) if len(finite) else np.nan)


@pytest.mark.parametrize("draw", ["standard_normal", "standard_cauchy", "poisson"])
def test_rows_of_very_different_scales_and_with_ties(draw):
    rows = (getattr(np.random.default_rng(0), draw)(size=(7, 5000)) * 1e3 ** np.arange(-3, 4)[:, None]).astype("f4")
    np.testing.assert_array_equal(measure_rows(rows, "median")[0], np.median(rows.astype(float), axis=1))
    np.testing.assert_array_equal(measure_rows(rows, "median", upper=True)[0], np.sort(rows)[:, 2500])


@pytest.mark.parametrize("flux_range", RANGES)
def test_the_gaussian_fit_ignores_bright_voxels(flux_range):
    values = np.random.default_rng(1).normal(0, 2e-3, 400_000)
    values[::50] *= 100
    assert estimate(values, "gauss", flux_range) == pytest.approx(2e-3, rel=0.01)


def test_the_gaussian_fit_of_nothing_is_nan():
    assert np.isnan([estimate(values, "gauss", "negative") for values in (np.ones(9), np.zeros(9), np.empty(0))]).all()
