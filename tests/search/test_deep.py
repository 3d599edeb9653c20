"""The default preset, against injected truth and on real cubes."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

from benchmarks.scoring import score
from daskfind import find, simulate
from tests.helpers import QUIET, assert_same_results, blob, mask_of, noise, write_cube

SHAPE = (200, 72, 72)


@pytest.mark.parametrize(
    "options",
    [{}, {"beam": 5.0, "channel_kms": 8.0, "uneven": 1.0}, {"stripes": 0.3, "continuum": 1.0}],
    ids=["clean", "uneven", "interference"],
)
def test_model_galaxies_are_found_with_their_fluxes(tmp_path, options):
    truth = simulate(tmp_path / "cube.fits", (800, 360, 360), sources=250, seed=1, **options)
    result = score(truth, find(tmp_path / "cube.fits", settings=QUIET).catalogue)
    (tmp_path / "cube.fits").unlink()
    assert result.true >= 0.9 * np.count_nonzero(truth["snr"] > 6)
    assert result.false <= 0.02 * result.true
    assert result.duplicates <= 0.01 * result.true
    assert result.flux[1:] == pytest.approx([1, 1, 1], abs=0.1)
    assert 0.6 <= result.coverage <= 0.76


@pytest.mark.parametrize(("channels", "pixels"), [(0, 9), (40, 0)])
@pytest.mark.parametrize("peak", [10, 200])
def test_a_faint_neighbour_keeps_its_own_row_and_flux(tmp_path, peak, channels, pixels):
    bright = blob(SHAPE, (80, 36, 30), peak=peak, channels=40)
    faint = blob(SHAPE, (80 + channels, 36, 30 + pixels), peak=3, channels=16)
    changes = QUIET | {"measure.physical": False}
    catalogue = find(write_cube(tmp_path / "cube.fits", noise(SHAPE) + bright + faint), settings=changes).catalogue
    catalogue.sort("f_sum")
    assert np.all(abs(catalogue["f_sum"] - [faint.sum(), bright.sum()]) < 2 * catalogue["err_f_sum"])
    assert len(catalogue) == 2


def test_two_horns_and_flagged_channels_make_one_row(tmp_path):
    horns = sum(blob(SHAPE, (z, 36, x), peak=4, channels=10) for z, x in ((60, 32), (140, 40)))
    data = noise(SHAPE) + horns + blob(SHAPE, (100, 36, 36), peak=0.8, channels=70, fwhm=6)
    data[95:101] = 0
    (source,) = find(write_cube(tmp_path / "cube.fits", data), settings=QUIET).catalogue
    assert source["z_min"] < 56
    assert source["z_max"] > 144
    assert source["flag"] & 4


@pytest.mark.parametrize("ripple", [0, 2])
def test_the_crests_of_a_ripple_are_no_galaxies_but_a_wide_line_is(tmp_path, ripple):
    shape = (1400, 120, 120)
    wave = np.sin(2 * np.pi * np.arange(shape[0]) / 240, dtype=np.float32)[:, None, None]
    data = noise(shape) + wave * blob(shape, (0, 20, 20), peak=ripple, channels=np.inf)
    data += blob(shape, (700, 60, 60), peak=2, channels=100)
    changes = QUIET | {"continuum.mode": "none"}
    (source,) = find(write_cube(tmp_path / "cube.fits", data), settings=changes).catalogue
    assert [source[axis] for axis in "zyx"] == pytest.approx([700, 60, 60], abs=10)


def test_a_crowd_is_taken_apart_whatever_the_split(tmp_path):
    shape = (640, 150, 150)
    data, galaxy = noise(shape), blob((9, 9, 9), (4, 4, 4), peak=20, channels=7)
    lattice = np.argwhere(np.tensordot([1, 2, 1], np.indices((20, 15, 15)), 1) % 5 == 0)  # no two pass for horns
    places = lattice * (30, 9, 9) + (30, 10, 10)
    for z, y, x in places:
        data[z - 4 : z + 5, y - 4 : y + 5, x - 4 : x + 5] += galaxy
    path, changes = write_cube(tmp_path / "cube.fits", data), QUIET | {"measure.physical": False}
    run = find(path, settings=changes)
    assert run.candidates["n_pix"].max().compute() > 0.1 * data.size
    distance, _ = KDTree(np.column_stack([run.catalogue[axis] for axis in "zyx"])).query(places)
    assert np.mean(distance < 2) > 0.95
    assert len(run.catalogue) < 1.02 * len(places)
    assert np.median(run.catalogue["f_sum"]) == pytest.approx(galaxy.sum(), rel=0.1)
    assert_same_results(run, find(path, settings=changes, block=(300, 70, 100)))


def test_an_artefact_throughout_the_band_is_no_crowd(tmp_path):
    shape = (640, 150, 150)
    patch = blob(shape, (0, 75, 75), peak=20, channels=np.inf, fwhm=40)
    lumps = patch * ndimage.gaussian_filter1d(noise(shape, 1), 8, axis=0)
    data = noise(shape) + lumps + blob(shape, (320, 75, 75), peak=30, channels=60, fwhm=10)
    assert len(find(write_cube(tmp_path / "cube.fits", data), settings=QUIET).catalogue) <= 3


def test_a_large_disc_is_no_crowd_though_its_detection_is_long(tmp_path):
    shape = (640, 200, 200)
    z, y, x = np.ogrid[-320:320, -100:100, -100:100]
    radius = np.hypot(y, x) + 1
    data = noise(shape) + (3 * (radius < 80) * np.exp(-(((z - 70 * x / radius) / 6) ** 2))).astype(np.float32)
    data += blob(shape, (490, 100, 160), peak=10, channels=200)
    changes = QUIET | {"continuum.mode": "none"}
    (source,) = find(write_cube(tmp_path / "cube.fits", data), settings=changes).catalogue
    assert [source["z_min"], source["z_max"]] == pytest.approx([245, 590], abs=6)


def test_flux_ignores_the_threshold_and_the_split(tmp_path):
    simulate(tmp_path / "cube.fits", (160, 90, 100), sources=8, snr=(10, 60), uneven=0.5, stripes=0.5)
    run = find(tmp_path / "cube.fits", settings=QUIET)
    strict = find(tmp_path / "cube.fits", settings=QUIET | {"detect.threshold": 5})
    assert len(run.catalogue) == 8
    np.testing.assert_allclose(np.sort(strict.catalogue["f_sum"]), np.sort(run.catalogue["f_sum"]), rtol=0.02)
    assert_same_results(run, find(tmp_path / "cube.fits", settings=QUIET, block=(70, 40, 33)))
    np.testing.assert_array_equal(
        mask_of(run), mask_of(find(tmp_path / "cube.fits", settings=QUIET, engine="dask-image"))
    )


def test_pure_noise_seldom_gives_a_source(tmp_path):
    cubes = (write_cube(tmp_path / "cube.fits", noise((64, 64, 64), seed)) for seed in range(20))
    assert sum(len(find(cube, settings=QUIET).catalogue) > 0 for cube in cubes) <= 2


@pytest.mark.parametrize(
    ("name", "galaxies"),
    [
        ("sofia_test_datacube.fits", [(91, 103), (114, 175), (114, 21), (135, 18)]),
        ("NGC_2903.fits", [(35, 45)]),
        ("eso121-g6.fits", [(25, 35)]),
        ("eridanus_sub_9_cube.fits", [(31, 46)]),
        ("eridanus_sub_20_cube.fits", [(28, 31)]),
        ("kapteyn_ngc6946.fits", [(51, 49)]),
        ("WEIN069.fits", [(32, 37), (107, 33)]),
        ("NGC4047.co.smo7msk.fits.gz", [(66, 64)]),
        ("hifriends_subcube.fits", []),
    ],
)
def test_each_real_galaxy_is_one_source(data, name, galaxies):
    catalogue = find(data / "cubes" / name, settings=QUIET).catalogue
    for x, y in galaxies:
        distance = np.hypot(catalogue["x"] - x, catalogue["y"] - y)
        assert distance.min() < 4
        assert np.count_nonzero(distance < 15) == 1
    others = np.sort(catalogue["f_sum"])[::-1][len(galaxies) :]  # faint companions, and the Milky Way's clouds
    assert len(others) <= 4 * bool(galaxies)
    assert others.sum() <= 0.1 * catalogue["f_sum"].sum()
