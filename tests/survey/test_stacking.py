"""`stack`, against injected sources that are too faint to see singly."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.cosmology import Planck18
from astropy.table import Table, vstack

from daskfind import DaskfindError, open_cube, stack
from daskfind.cli import main
from daskfind.core.uncertainty import with_error
from daskfind.execution.cluster import connect
from tests.helpers import blob, noise, write_cube

SHAPE, CHANNEL_HZ = (520, 150, 150), 18500.0
PEAK = 0.195
"""Over 41 channels, a signal-to-noise ratio of 1."""
FLUX = PEAK * 41 * CHANNEL_HZ


def with_blobs(data, places, *, peak, channels=41, fwhm=3.0):
    data, reach = data.copy(), np.array([channels // 2 + 2, 2 * fwhm + 1, 2 * fwhm + 1], int)
    for place in places:
        low = np.maximum(place.astype(int) - reach, 0)
        part = data[tuple(map(slice, low, place.astype(int) + reach + 1, strict=True))]
        part += blob(part.shape, place - low, peak=peak, channels=channels, fwhm=fwhm)
    return data


def anywhere(count, seed):
    places = np.random.default_rng(seed).uniform((30, 3, 3), np.subtract(SHAPE, (31, 4, 4)), (count, 3))
    places[:, 0] = places[:, 0].round()
    return places


@pytest.fixture(scope="module")
def places():
    return anywhere(300, seed=1)


@pytest.fixture(scope="module")
def empty():
    return noise(SHAPE, seed=2)


@pytest.fixture(scope="module")
def faint(empty, places, tmp_path_factory):
    return write_cube(tmp_path_factory.mktemp("stack") / "faint.fits", with_blobs(empty, places, peak=PEAK))


def test_empty_places_stack_to_zero_and_faint_sources_add_their_flux(empty, faint, places, targets_at, tmp_path):
    targets = targets_at(faint, places)
    nothing, table = stack(write_cube(tmp_path / "empty.fits", empty), targets).meta, stack(faint, targets)
    meta = table.meta
    assert abs(nothing["f_sum"]) < 3 * nothing["err_f_sum"]
    assert abs(meta["control_f_sum"]) < 3 * meta["err_control_f_sum"]
    assert meta["f_sum"] - nothing["f_sum"] == pytest.approx(FLUX, rel=0.02)  # the noise is the same in both
    assert meta["err_f_sum"] == pytest.approx(FLUX / np.sqrt(300), rel=0.15)

    step, window = np.diff(table["velocity"])[0], abs(table["velocity"]) < 100
    assert table["flux"][window].sum() * step == pytest.approx(meta["f_sum_kms"], rel=0.03)
    assert table["mass"][window].sum() * step == pytest.approx(meta["m_hi"], rel=0.03)
    masses = 49.7 * Planck18.luminosity_distance(targets["redshift"]).value ** 2 * FLUX
    assert meta["m_hi"] == pytest.approx(masses.mean(), abs=3 * meta["err_m_hi"])
    assert np.std((table["flux"] / table["err_flux"])[~window]) == pytest.approx(1, abs=0.15)


def test_bright_galaxies_and_continuum_sources_leave_the_mean_alone(faint, places, targets_at, tmp_path):
    data = open_cube(faint).to_dask().compute()
    data = with_blobs(data, anywhere(8, seed=3), peak=15, channels=81, fwhm=12)
    data = with_blobs(data, places[:30] + np.array([5, 2, 2.5]), peak=30)
    data = with_blobs(data, places[30:50] + np.array([38, 0, 0]), peak=30)
    data = with_blobs(data, places[50:70] * [0, 1, 1] + (places[50:70, :1] + 200) % 520 * [1, 0, 0], peak=30)
    data = with_blobs(data, places[100:], peak=0.08, channels=2000)  # too faint to see in one spectrum
    targets = targets_at(faint, places)
    table = stack(write_cube(tmp_path / "bright.fits", data), targets)
    meta, alone = table.meta, stack(faint, targets).meta
    assert 50 <= meta["confused"] < 130
    assert meta["f_sum"] == pytest.approx(alone["f_sum"], abs=1.5 * alone["err_f_sum"])
    assert meta["f_sum"] == pytest.approx(FLUX, abs=3 * meta["err_f_sum"])
    assert meta["err_f_sum"] < 1.3 * alone["err_f_sum"]
    assert abs(np.mean(table["flux"][abs(table["velocity"]) > 300])) < 0.05 * PEAK


def test_targets_that_are_detected_count_in_the_mean(empty, places, targets_at, tmp_path):
    cube = write_cube(tmp_path / "a.fits", with_blobs(empty, places[:10], peak=50 * PEAK))
    meta = stack(cube, targets_at(cube, places[:100])).meta
    assert meta["detected"] == 10
    assert meta["f_sum"] == pytest.approx(5 * FLUX, rel=0.12)


def test_noisy_targets_count_for_less(empty, places, targets_at, tmp_path):
    cube = write_cube(tmp_path / "a.fits", empty * np.where(np.arange(150) < 75, 1, 10).astype(np.float32))
    assert stack(cube, targets_at(cube, places)).meta["err_f_sum"] == pytest.approx(FLUX / np.sqrt(150), rel=0.2)


def test_targets_listed_twice_or_in_two_cubes_gain_no_significance(faint, places, targets_at):
    targets = targets_at(faint, places)
    once, twice = stack(faint, targets).meta, stack([faint, faint], vstack([targets, targets])).meta
    assert twice["f_sum"] == pytest.approx(once["f_sum"])
    assert twice["err_f_sum"] == pytest.approx(once["err_f_sum"], rel=0.06)


def test_random_places_among_real_galaxies_stack_to_zero(data):
    cube = open_cube(data / "cubes" / "sofia_test_datacube.fits")
    z, y, x = np.random.default_rng(0).uniform(0, np.subtract(cube.shape, 1), (300, 3)).T
    position = SkyCoord(*cube.axes.sky(x, y, z), unit="deg", frame=cube.axes.frame)
    meta = stack(cube, Table({"position": position, "v_app": cube.axes.spectral(z)})).meta
    assert meta["confused"] > 0
    assert abs(meta["f_sum"]) < 3 * meta["err_f_sum"]


def test_the_command_gives_the_same_on_a_cluster(faint, places, targets_at, tmp_path, capsys):
    targets_at(faint, places[:80]).write(listed := tmp_path / "targets.ecsv")
    command = ["stack", str(faint), "--targets", str(listed), "-o", str(tmp_path / "stack.ecsv")]
    assert main([*command, "--plot", str(tmp_path / "stack.png")]) == 0
    assert "80 of 80 targets stacked" in capsys.readouterr().out
    with connect(cluster="local", workers=1):
        table = stack(faint, listed, tmp_path / "again.ecsv")
    written = Table.read(tmp_path / "stack.ecsv")
    assert (written.meta["f_sum"], written.meta["unit"]) == (table.meta["f_sum"], "Hz Jy")
    np.testing.assert_allclose(written["err_flux"], table["err_flux"], rtol=1e-10)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["again.ecsv", "stack.ecsv", "stack.png", "targets.ecsv"]


def test_one_target_has_its_own_error_and_none_is_refused(faint, targets_at):
    assert stack(faint, targets_at(faint, [(250, 70, 70)])).meta["err_f_sum"] == pytest.approx(FLUX, rel=0.25)
    with pytest.raises(DaskfindError, match="no target can be stacked: for 1, the target is in no cube"):
        stack(faint, targets_at(faint, [(250, 700, 70)]))


def test_means_are_printed_to_the_precision_of_their_errors():
    means = (1312.4, 204.0), (2.741e8, 4.12e7), (-0.01234, 0.0056), (3e-6, 2.5e-5), (12.34, np.nan)
    texts = ["1,310 ± 200", "(2.74 ± 0.41)e8", "-0.0123 ± 0.0056", "(0.3 ± 2.5)e-5", "12.3 ± nan"]
    assert [with_error(*mean) for mean in means] == texts
