"""The modes that need no settings, beside the truth that was put in."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from daskfind.core.window import Window
from daskfind.io.cube import open_cube

SHAPE = 400, 144, 144
WHOLE = Window.whole(SHAPE)
Z, Y, X = np.ogrid[WHOLE.slices]
RADIUS = np.hypot(Y - 72, X - 72) / 72
BAND = Z / 400 - 0.5


@pytest.fixture(scope="module")
def noise():
    white = np.random.default_rng(0).standard_normal(SHAPE, np.float32)
    smooth = ndimage.gaussian_filter(white, (0, 1.27, 1.27), mode="wrap")
    return smooth / smooth.std()


def spot(y, x, sigma=1.27):
    return np.exp(-((Y - y) ** 2 + (X - x) ** 2) / (2 * sigma**2))


def line(z, channels):
    return abs(Z - z) < channels / 2


def errors(prepared, data, truth):
    ratio = prepared(data, {"scale.mode": "auto"}).noise.evaluate(WHOLE) / truth
    return ratio[np.isfinite(data)] - 1


def test_even_noise_gets_a_flat_model(prepared, noise):
    found = errors(prepared, noise, 1)
    assert abs(found.mean()) < 0.01
    assert found.std() < 0.003


@pytest.mark.parametrize(
    ("truth", "rms"),
    [
        ((1 + 0.3 * BAND) * np.where(Z % 37 == 5, 3, 1) * np.where(Z == 200, 10, 1) * (1 + 0.4 * RADIUS**2), 0.01),
        (np.where(RADIUS < 1, np.exp(2 * RADIUS**2 * (1 + 0.2 * BAND)), np.nan), 0.02),
        ((spot(40, 40, 30) + spot(100, 60, 30) + spot(70, 110, 30) + 0.05) ** -0.5, 0.02),
    ],
    ids=["noisy channels", "primary beam", "mosaic"],
)
def test_uneven_noise_is_followed(prepared, noise, truth, rms):
    found = errors(prepared, noise * truth, truth)
    assert np.sqrt(np.mean(found**2)) < rms


def test_a_galaxy_that_fills_much_of_the_cube_leaves_the_noise_alone(prepared, noise):
    galaxy = 30 * spot(72, 72, 16) * np.exp(-0.5 * ((Z - 200 - 4 * (X - 72)) / 50) ** 2)
    found = errors(prepared, noise + galaxy, 1)
    assert np.abs(found).max() < 0.06


@pytest.mark.parametrize("data", [np.ones((5, 9, 9)), np.full((5, 9, 9), np.nan), np.float32([[[-1, 2], [3, -4]]] * 2)])
def test_a_cube_without_measurable_noise_is_not_scaled(prepared, data):
    result = prepared(data, {"scale.mode": "auto", "continuum.mode": "auto"})
    assert_array_equal(result.searched.read(Window.whole(data.shape)), data)


@pytest.mark.parametrize(
    "residual",
    [
        spot(50, 60) * 2,
        spot(50, 60) * -20,
        spot(50, 60) * 6 * BAND,
        spot(50, 60) * (2 + np.sin(14 * BAND)),
        spot(50, 60) * (15 - 7 * BAND + 2 * np.sin(10 * BAND)),
        spot(70, 70, 20) * -0.3,
    ],
    ids=["offset", "strong negative", "slope", "ripple", "strong ripple", "extended"],
)
def test_continuum_residuals_sink_into_the_noise(prepared, noise, residual):
    def smoothed(data):
        return ndimage.gaussian_filter(data.reshape(10, 40, 144, 144).mean(1), (0, 2, 2))

    cleaned = prepared(noise + residual, {"continuum.mode": "auto"}).searched.read(WHOLE)
    limit = 5 * smoothed(noise).std()
    assert np.abs(smoothed(noise + residual)).max() > limit
    assert np.abs(smoothed(cleaned)).max() < limit


def test_galaxies_are_not_taken_for_continuum(prepared, noise):
    galaxies = [
        0.4 * spot(20, 20, 2) * line(100, 50),
        100 * spot(100, 40, 10) * line(40, 80),
        5 * spot(40, 110, 3) * (line(90, 50) + line(300, 40)),
    ]
    data = noise + sum(galaxies)
    removed = data - prepared(data, {"continuum.mode": "auto"}).searched.read(WHOLE)
    for galaxy in galaxies:
        inside = galaxy > 0.02 * galaxy.max()
        assert abs(removed[inside].sum()) < 0.002 * galaxy[inside].sum()


def test_a_galaxy_on_top_of_a_residual_keeps_its_flux(prepared, noise):
    galaxy = 4 * spot(50, 60, 2) * line(150, 40)
    cleaned = prepared(noise + galaxy + spot(50, 60, 2), {"continuum.mode": "auto"}).searched.read(WHOLE)
    inside = galaxy > 0.4
    assert (cleaned - noise)[inside].sum() == pytest.approx(galaxy[inside].sum(), rel=0.1)


@pytest.mark.parametrize("name", ["NGC_2903", "eso121-g6", "sofia_test_datacube"])
def test_a_narrow_band_is_left_alone(prepared, data, name):
    cube = open_cube(data / "cubes" / f"{name}.fits")
    window = Window.whole(cube.shape)
    assert_array_equal(prepared(cube, {"continuum.mode": "auto"}).searched.read(window), cube.read(window))
