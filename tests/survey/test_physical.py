"""The catalogue's columns for a paper, against formulas and injected truth."""

import astropy.units as u
import numpy as np
import pytest
from astropy import cosmology
from scipy.special import erf

from daskfind import DaskfindError, find, simulate
from daskfind.config.physical import Physical
from daskfind.core.constants import HI_HZ, LIGHT_KMS
from daskfind.measure.distances import COSMOLOGIES, distances
from daskfind.measure.widths import fit_widths
from daskfind.simulation import draw_galaxies
from tests.helpers import QUIET, header, noise

SHAPE, REDSHIFT, CHANNEL_KMS = (120, 56, 56), 0.05, 8.0
W50, MAJOR, MINOR, ANGLE, PEAK = 180.0, 90.0, 45.0, 35.0, 40.0
FREQUENCY = HI_HZ / (1 + REDSHIFT)
CHANNEL_HZ = FREQUENCY * CHANNEL_KMS / LIGHT_KMS
PAPER = {"cz", "w50_kms", "f_sum_kms", "distance", "m_hi", "size_maj"}


@pytest.fixture(scope="module")
def galaxy():
    """A Gaussian through `header`'s beam of 30″, and its flux in Jy Hz."""
    z, y, x = np.ogrid[: SHAPE[0], : SHAPE[1], : SHAPE[2]]
    north, east, angle = 10.0 * (y - 27.3), -10.0 * (x - 28.4), np.radians(ANGLE)
    along, across = north * np.cos(angle) + east * np.sin(angle), east * np.cos(angle) - north * np.sin(angle)
    squares = along**2 / (MAJOR**2 + 900) + across**2 / (MINOR**2 + 900) + ((z - 60) * CHANNEL_KMS / W50) ** 2
    model = PEAK * 0.5 ** (4 * squares)
    return (model + noise(SHAPE)).astype(np.float32), model.sum() * CHANNEL_HZ / (9 * np.pi / np.log(16))


def row_of(data, settings=frozendict(), **cards):
    given = header()
    given.update({"CRVAL3": FREQUENCY, "CDELT3": CHANNEL_HZ, "CRPIX3": 61.0} | cards)
    catalogue = find(data, header=given, settings=QUIET | dict(settings)).catalogue
    return catalogue[catalogue["f_sum"].argmax()]


AXES = {
    "frequency": {},
    "radio": {"CTYPE3": "VRAD", "CUNIT3": "km/s", "CRVAL3": LIGHT_KMS * 0.05 / 1.05, "CDELT3": CHANNEL_KMS / 1.05},
    "optical": {"CTYPE3": "VOPT-F2W", "CUNIT3": "km/s", "CRVAL3": LIGHT_KMS * 0.05, "CDELT3": -CHANNEL_KMS * 1.05},
}


@pytest.mark.parametrize("axis", AXES)
def test_a_gaussian_at_redshift_005_has_its_values_on_any_axis(galaxy, axis):
    data, flux = galaxy
    row, distance = row_of(data, **AXES[axis]), cosmology.Planck18.luminosity_distance(REDSHIFT).value
    assert row["cz"] == pytest.approx(LIGHT_KMS * REDSHIFT, abs=3)
    assert row["distance"] == pytest.approx(distance, rel=1e-3)
    expected = {"w50_kms": W50, "w20_kms": W50 * np.sqrt(np.log2(5)), "size_maj": MAJOR, "size_min": MINOR}
    expected |= {"f_sum_kms": flux * LIGHT_KMS / FREQUENCY, "m_hi": 49.7 * distance**2 * flux}
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=0.03)
    assert (row["pa"], row["inclination"]) == pytest.approx((ANGLE, 60), abs=1.5)
    assert [row.table[name].unit for name in ("cz", "f_sum_kms", "m_hi")] == ["km/s", "Jy km/s", u.solMass]


def test_the_angle_follows_the_sky_and_kelvins_become_janskys(galaxy):
    data, flux = galaxy
    per_kelvin = (1 * u.K).to_value(u.Jy, u.brightness_temperature(FREQUENCY * u.Hz, 1.13309 * (30 * u.arcsec) ** 2))
    row = row_of(data, CDELT1=10 / 3600, BUNIT="K")
    assert row["pa"] == pytest.approx(180 - ANGLE, abs=1.5)
    assert row["f_sum_kms"] == pytest.approx(per_kelvin * flux * LIGHT_KMS / FREQUENCY, rel=0.03)


@pytest.mark.parametrize(
    ("cards", "settings", "missing"),
    [
        ({"RESTFRQ": 0.0}, {}, {"cz", "distance", "m_hi"}),
        ({"RESTFRQ": 0.0}, {"physical.rest_frequency": "1420.405752MHz"}, set()),
        ({"RESTFRQ": 1665.4e6}, {}, {"m_hi"}),
        ({"BMAJ": 0.0}, {}, {"f_sum_kms", "m_hi", "size_maj"}),
        ({}, {"physical.enable": False}, PAPER),
    ],
)
def test_what_cannot_be_known_is_left_out(galaxy, cards, settings, missing):
    assert PAPER - set(row_of(galaxy[0], settings, **cards).colnames) == missing


def test_a_galactic_velocity_gives_no_distance_unless_the_user_has_one(galaxy):
    nearby = {"CRVAL3": HI_HZ * (1 - 200 / LIGHT_KMS)}
    row = row_of(galaxy[0], **nearby)
    assert np.isnan([row["distance"], row["m_hi"]]).all()
    row = row_of(galaxy[0], {"physical.distance": "50kpc"}, **nearby)
    assert row["m_hi"] == pytest.approx(2.356e5 * 0.05**2 * row["f_sum_kms"], rel=3e-3)
    with pytest.raises(DaskfindError, match="number of Mpc"):
        row_of(galaxy[0], {"physical.distance": "far"})


def test_distances_are_those_of_astropy():
    redshifts = np.array([0.002, 0.05, 0.5, 2])
    universes = {(("cosmology", name.lower()),): getattr(cosmology, name) for name in cosmology.available}
    assert len(universes) == len(COSMOLOGIES)
    universes[("hubble", 70), ("matter", 0.3)] = cosmology.FlatLambdaCDM(70, 0.3)
    for settings, universe in universes.items():
        expected = universe.luminosity_distance(redshifts).value
        np.testing.assert_allclose(distances(redshifts, Physical(**dict(settings))), expected, rtol=5e-4)


@pytest.mark.parametrize("width", [2, 3, 20])
def test_widths_are_without_the_channels_own(width):
    edges = (np.arange(65) - 32.2) * np.sqrt(np.log(16)) / width
    found = fit_widths(np.diff(erf(edges))[None], np.array([1e-4]), np.array([10.0]))
    assert found["w50"][0] == pytest.approx(10 * width, rel=0.04)


@pytest.mark.parametrize("snr", [8, 25])
def test_faint_double_horns_have_unbiased_widths_and_fair_errors(snr):
    z = np.linspace(0, 127, 12701)
    profile = (erf((z - 34) / 3.5) - erf((z - 94) / 3.5)) * (1 + 0.6 * ((z - 64) / 30).clip(-1, 1) ** 2)
    sigma = np.linalg.norm(profile[::100]) / snr
    spectra = profile[::100] + np.random.default_rng(0).normal(0, sigma, (300, 128))
    found = fit_widths(spectra, np.full(300, sigma), np.full(300, 4.0))
    errors = found["w50"] - 4 * np.ptp(z[profile > profile.max() / 2])
    assert abs(np.median(errors)) < 0.02 * 240
    assert np.mean(abs(errors) < found["err_w50"]) == pytest.approx(0.68, abs=0.12)


def test_discs_have_their_size_angle_and_inclination(tmp_path):
    shape, options = (260, 130, 130), {"snr": (30, 80), "size": (4, 7), "rotation": (50, 120)}
    truth = simulate(tmp_path / "discs.fits", shape, sources=14, **options)
    angles = np.degrees(draw_galaxies(shape, 14, beam=3, channel_kms=3.9, **options).rows["angle"]) - 90
    catalogue = find(tmp_path / "discs.fits", settings=QUIET).catalogue
    rows = catalogue[sum((truth[axis][:, None] - catalogue[axis]) ** 2 for axis in "xyz").argmin(1)]
    assert np.median(rows["size_maj"] / (30 * truth["size"])) == pytest.approx(0.55, abs=0.03)  # for 1 - r²
    inclined = truth["inclination"] > 40
    assert np.median(abs((rows["pa"] - angles + 90) % 180 - 90)[inclined]) < 3
    assert np.median(abs(rows["inclination"] - truth["inclination"])[inclined]) < 4
