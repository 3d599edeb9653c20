"""Absorption lines of known optical depth are put into noise, and the list is compared with them."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

from daskfind import DaskfindError, find
from tests.helpers import QUIET, assert_same_results, blob, header, noise, write_cube

SHAPE = 160, 90, 96
Z, Y, X = np.ogrid[: SHAPE[0], : SHAPE[1], : SHAPE[2]]
KMS = 299792.458 * 18500 / 1.4e9
# y, x, continuum over the noise; the line's channel, FWHM in channels and peak optical depth.
LINES = {
    "narrow": (15.3, 20.6, 100, 30, 4, 0.2),
    "saturated": (20, 70, 40, 120, 8, 2.0),
    "broad and shallow": (70, 75, 400, 80, 36, 0.008),
    "in a disc": (60, 30, 200, 70, 14, 0.3),
}
NO_LINE, TOO_FAINT = (42, 55, 50), (80, 50, 0.8)
GALAXY = 130, 45, 85


def spot(y, x, fwhm=3.0):
    return 0.5 ** (4 * ((Y - y) ** 2 + (X - x) ** 2) / fwhm**2)


def gaussian(centre, fwhm):
    return 0.5 ** (4 * (Z - centre) ** 2 / fwhm**2)


def at(table, y, x):
    (row,) = table[np.hypot(table["y"] - y, table["x"] - x) < 1]
    return row


def lines_of(run):
    (path,) = (path for path in run.files if path.name.endswith("_absorption.xml"))
    return Table.read(path)


def write_image(path, values, **cards):
    sky = {key: value for key, value in header().items() if not key.endswith("3")}
    fits.writeto(path, values.astype("f4"), fits.Header(sky | cards))
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("absorption")


@pytest.fixture(scope="module")
def cube(folder):
    data = noise(SHAPE) + 5 * spot(60, 30, 16) * gaussian(70, 40) + blob(SHAPE, GALAXY, peak=3, channels=14)
    for y, x, continuum, z, fwhm, tau in LINES.values():
        data += continuum * spot(y, x) * np.expm1(-tau * gaussian(z, fwhm))
    return write_cube(folder / "cube.fits", data.astype("f4"))


def sky(fwhm=3.0):
    return sum(flux * spot(y, x, fwhm)[0] for y, x, flux, *_ in (*LINES.values(), NO_LINE, TOO_FAINT))


@pytest.fixture(scope="module")
def image(folder):
    return write_image(folder / "continuum.fits", sky() + 0.05 * noise((1, *SHAPE[1:]), 1)[0])


@pytest.fixture(scope="module")
def blind(cube):
    return find(cube, settings=QUIET)


@pytest.fixture(scope="module")
def targeted(cube, image):
    return find(cube, settings=QUIET | {"input.continuum": image})


@pytest.mark.parametrize("name", LINES)
def test_a_line_has_its_place_width_and_depth(blind, name):
    y, x, continuum, z, fwhm, tau = LINES[name]
    row, channels = at(lines_of(blind), y, x), np.linspace(0, SHAPE[0], 16001)
    profile = -continuum * np.expm1(-tau * 0.5 ** (4 * (channels - z) ** 2 / fwhm**2))
    assert row["z"] == pytest.approx(z, abs=0.1 * fwhm)
    assert row["w50"] == pytest.approx(np.ptp(channels[profile > profile.max() / 2]) * KMS, rel=0.2)
    assert row["depth"] == pytest.approx(profile.max(), abs=3 * row["err_depth"])
    assert row["depth"] == pytest.approx(profile.max(), rel=0.2)
    assert (row["chance"] < 1e-6, row["in_emission"]) == (True, name == "in a disc")
    world = WCS(header()).pixel_to_world_values(row["x"], row["y"], row["z"])
    assert (row["ra"], row["dec"], row["freq"]) == pytest.approx(np.array(world), rel=1e-7)


def test_lines_are_counted_and_do_not_hide_emission(blind):
    assert len(lines_of(blind)) == len(LINES)
    assert "Found 4 absorption line(s)" in blind.summary()
    assert sorted(blind.catalogue["z"]) == pytest.approx([70, 130], abs=3)


def test_lines_are_kept_out_of_the_negatives(blind):
    rows = blind.candidates.compute(scheduler="synchronous")
    marked = rows[rows.absorption]
    assert len(marked) >= len(LINES)
    assert (marked.f_sum < 0).all()
    assert rows[(rows.f_sum < 0) & ~rows.absorption].peak_snr.max() < 6 < marked.peak_snr.max()


@pytest.mark.parametrize("name", LINES)
def test_optical_depths(targeted, name):
    y, x, continuum, _, fwhm, tau = LINES[name]
    row, integral = at(lines_of(targeted), y, x), tau * gaussian(80, fwhm).sum() * KMS
    assert row["continuum"] == pytest.approx(continuum, rel=0.01)
    assert row["tau_peak"] == pytest.approx(tau, abs=3 * row["err_depth"] / continuum * np.exp(tau))
    assert row["tau_int"] == pytest.approx(integral, abs=3 * row["err_tau_int"])
    assert row["err_tau_int"] < 0.3 * integral


def test_a_source_without_a_line_has_limits(targeted):
    table = lines_of(targeted)
    row, channels = at(table, *NO_LINE[:2]), 30 / KMS
    assert (len(table), row["detected"]) == (len(LINES) + 1, False)
    assert row["tau_limit"] == pytest.approx(3 / NO_LINE[2], rel=0.15)
    assert row["tau_int_limit"] == pytest.approx(3 / NO_LINE[2] * channels**0.5 * KMS, rel=0.2)
    assert "limits towards 1 continuum source(s)" in targeted.summary()


def test_an_image_may_have_another_grid_unit_and_beam(cube, targeted, folder):
    cards = {"BUNIT": "mJy/beam", "BMAJ": 25 / 3600, "BMIN": 25 / 3600, "CDELT1": 10 / 3600, "CRPIX1": SHAPE[2]}
    mirrored = write_image(folder / "other.fits", 1000 * sky(2.5)[:, ::-1] + noise((1, *SHAPE[1:]))[0], **cards)
    got, expected = lines_of(find(cube, settings=QUIET | {"input.continuum": mirrored})), lines_of(targeted)
    for row in expected:
        assert at(got, row["y"], row["x"])["continuum"] == pytest.approx(row["continuum"], rel=0.03)


def test_blocks_change_nothing(cube, image, targeted):
    other = find(cube, settings=QUIET | {"input.continuum": image}, block=(64, 32, 64))
    assert_same_results(other, targeted)
    assert lines_of(other).pformat(-1, -1) == lines_of(targeted).pformat(-1, -1)


def test_errors_are_true_and_noise_gives_no_line(tmp_path):
    places = [(y, x) for y in range(8, 85, 15) for x in range(8, 90, 16)]
    image, absorbed = (sum(100 * spot(y, x) for y, x in part) for part in (places, places[::2]))
    data = noise(SHAPE, 5) + absorbed * np.expm1(-0.04 * gaussian(80, 10))
    settings = QUIET | {"input.continuum": write_image(tmp_path / "continuum.fits", image[0] + 0.05 * data[0])}
    table = lines_of(find(write_cube(tmp_path / "cube.fits", data.astype("f4")), settings=settings))
    assert [at(table, *place)["detected"] for place in places] == [True, False] * (len(places) // 2)
    lines = table[table["detected"]]
    pulls = (lines["tau_int"] - 0.04 * gaussian(80, 10).sum() * KMS) / lines["err_tau_int"]
    assert abs(pulls.mean()) < 0.8
    assert 0.6 < pulls.std() < 1.4


def test_a_wide_negative_bowl_is_no_line(tmp_path):
    data = noise(SHAPE) - 3 * spot(45, 45, 14) * gaussian(80, 12)
    assert len(lines_of(find(write_cube(tmp_path / "bowl.fits", data.astype("f4")), settings=QUIET))) == 0


def test_the_troughs_of_a_standing_wave_are_no_lines_but_one_between_two_horns_is(tmp_path):
    horns = gaussian(68, 10) - gaussian(80, 10) + gaussian(92, 10)
    data = noise(SHAPE) + 5 * spot(20, 20) * np.sin(Z / 6) + 8 * spot(60, 60) * horns
    settings = QUIET | {"continuum.mode": "none"}
    (line,) = lines_of(find(write_cube(tmp_path / "wave.fits", data.astype("f4")), settings=settings))
    assert [line[axis] for axis in "zyx"] == pytest.approx([80, 60, 60], abs=1.5)


def test_it_can_be_turned_off(cube):
    run = find(cube, settings=QUIET | {"absorption.enable": False})
    assert not any("absorption.xml" in path.name for path in run.files)
    assert run.notes == []


def test_an_unfit_image_is_refused(cube, folder):
    with pytest.raises(DaskfindError, match="must be one image"):
        find(cube, settings={"input.continuum": cube})
    with pytest.raises(DaskfindError, match="does not convert"):
        find(cube, settings={"input.continuum": write_image(folder / "seconds.fits", sky(), BUNIT="K")})
