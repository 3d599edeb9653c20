import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats

from daskfind import DaskfindError, open_cube, simulate
from daskfind.cli import main
from daskfind.core.window import Grid, Window
from daskfind.simulation import draw_galaxies
from daskfind.simulation.background import Continuum, Noise, Stripes

SHAPE = (60, 50, 70)


@pytest.fixture
def mock(tmp_path):
    def make(shape, **options):
        truth = simulate(tmp_path / "mock.fits", shape, overwrite=True, **{"sources": 0, "rms": 1} | options)
        return fits.getdata(tmp_path / "mock.fits").astype(float), truth

    return make


@pytest.mark.parametrize("beam", [2.5, 6])
def test_noise_is_gaussian_and_correlated_by_the_beam(mock, beam):
    noise, _ = mock((64, 256, 256), beam=beam, rms=2e-3)
    noise /= 2e-3
    assert_allclose([noise.mean(), noise.std(), stats.kurtosis(noise, None)], [0, 1, 0], atol=0.025)
    assert_allclose((abs(noise) > 3.5).mean(), 2 * stats.norm.sf(3.5), rtol=0.2)
    assert_allclose([noise[:, edge].std() for edge in (0, -1)], 1, atol=0.06)
    neighbours = [(noise * np.roll(noise, 2, axis)).mean() for axis in range(3)]
    assert_allclose(neighbours, [0, 0.25 ** (4 / beam**2), 0.25 ** (4 / beam**2)], atol=0.015)


@pytest.mark.parametrize(("beam", "channel_kms"), [(2.5, 1.5), (3, 3.9), (6, 25)])
def test_truth_describes_the_galaxies(mock, tmp_path, beam, channel_kms):
    shape, options = (400, 100, 100), {"beam": beam, "channel_kms": channel_kms, "rms": 0.5, "rotation": (25, 120)}
    noise, _ = mock(shape, **options)
    cube, truth = mock(shape, sources=5, **options)
    axes, models = open_cube(tmp_path / "mock.fits").axes, cube - noise
    assert_allclose([axes.beam.pixels, axes.channel_kms], [beam, channel_kms], rtol=1e-6)
    assert_array_equal(Table.read(tmp_path / "mock_truth.ecsv"), truth)
    for row in truth:
        centre = [round(row[axis]) for axis in "zyx"]
        box = Window.whole((1, 1, 1)).shifted(centre).grown((row["half_z"], row["half_xy"], row["half_xy"]))
        model = models[box.slices].copy()
        models[box.slices] = 0
        assert_allclose(model.sum() * axes.channel_width(0).value / axes.beam_area(0), row["flux_jy_hz"], rtol=2e-3)
        assert_allclose(np.add(ndimage.center_of_mass(model), box.start), [row[axis] for axis in "zyx"], atol=0.15)
        sigma = beam / 2.3548
        smoothed = ndimage.gaussian_filter(np.pad(model, 10), (0, sigma, sigma), mode="constant")
        filter_noise = 0.5 * 2 * np.sqrt(np.pi) * sigma * np.linalg.norm(smoothed)
        assert_allclose((model**2).sum() / filter_noise, row["snr"], rtol=0.01)
        spectrum = model.sum((1, 2))
        width = np.ptp(np.flatnonzero(spectrum > spectrum.max() / 2)) + 1
        assert abs(width * channel_kms - row["line_width"]) < 25 + channel_kms
    assert not models.any()


@given(st.tuples(*(st.integers(7, n) for n in SHAPE)))
@settings(max_examples=8)
def test_voxels_do_not_depend_on_the_window(block):
    rng = np.random.default_rng(1)
    noise = Noise(SHAPE, rng, beam=3, rms=1, uneven=1)
    layers = [layer(SHAPE, rng, beam=3, amplitude=1) for layer in (Stripes, Continuum)]
    layers.append(draw_galaxies(SHAPE, 30, beam=3, channel_kms=8))
    whole, pieced = np.empty((2, *SHAPE), np.float32)
    for window, voxels in [(Window.whole(SHAPE), whole), *((part, pieced[part.slices]) for part in Grid(SHAPE, block))]:
        noise.fill(window, voxels)
        for layer in layers:
            layer.add_to(window, voxels)
    assert_array_equal(pieced, whole)


def test_seed_alone_decides(mock):
    options = {"sources": 20, "uneven": 1, "stripes": 1, "continuum": 1}
    one, four, other = (
        mock((30, 200, 1500), threads=threads, seed=seed, **options)[0] for threads, seed in ((1, 0), (4, 0), (4, 1))
    )
    assert_array_equal(one, four)
    assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 0.05


def test_faults(mock):
    shape = (200, 100, 100)
    clean, _ = mock(shape)
    gain = mock(shape, uneven=1)[0] / clean
    assert_allclose(gain[:, 0, 0] / gain[:, 50, 50], 2, rtol=1e-5)
    assert gain[:, 50, 50].max() > 3 and np.median(gain[:, 50, 50]) < 1.2
    stripes = abs(mock(shape, stripes=0.3)[0] - clean).max((1, 2))
    assert_allclose(stripes[stripes > 0], 0.3, rtol=0.01)
    assert 8 <= np.count_nonzero(stripes) <= 80
    residual = abs(mock(shape, continuum=2)[0] - clean)
    assert residual.max((1, 2)).all() and 0 < (residual.max(0) > 0.5).mean() < 0.02


def test_command_replaces_nothing_unasked(tmp_path, capsys):
    command = ["simulate", str(tmp_path / "new" / "a.fits"), "--shape", "60,50,70", "--sources", "3", "--snr", "9,9"]
    assert main(command) == 0
    assert_allclose(Table.read(tmp_path / "new" / "a_truth.ecsv")["snr"], [9] * 3)
    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert main([*command, "--overwrite"]) == 0


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((10, 10), {}, "shape"),
        ((10, 0, 10), {}, "shape"),
        ((50_000, 10**5, 10**5), {}, "disk"),
        ((5, 5, 5), {"sources": 1}, "do not fit"),
        (SHAPE, {"sources": -1}, "sources"),
        (SHAPE, {"beam": float("nan")}, "beam"),
        (SHAPE, {"snr": (5, 2)}, "snr"),
        (SHAPE, {"seed": -1}, "seed"),
    ],
)
def test_impossible_requests_write_nothing(tmp_path, shape, options, cause):
    with pytest.raises(DaskfindError, match=cause):
        simulate(tmp_path / "a.fits", shape, **options)
    assert not list(tmp_path.iterdir())


def test_lifelike_galaxies_are_lopsided_and_keep_their_flux_and_their_extent():
    shape, whole, lopsided = (150, 60, 60), Window.whole((150, 60, 60)), {}
    for kind in ("smooth", "lifelike"):
        galaxies = draw_galaxies(shape, 1, beam=3, channel_kms=4, size=(10, 10), galaxies=kind, seed=3)
        galaxies.rows["x"], galaxies.rows["y"] = 29.5, 29.5
        galaxies.add_to(whole, voxels := np.zeros(shape, np.float32))
        image = voxels.sum(0)
        assert image.sum() == pytest.approx(galaxies.rows["flux"][0], rel=2e-3)
        lopsided[kind] = abs(image - image[::-1, ::-1]).sum() / image.sum() / 2
    assert lopsided["smooth"] < 0.01
    assert 0.05 < lopsided["lifelike"] < 0.4


def test_a_template_without_a_galaxy_and_an_unknown_kind_are_refused(mock, tmp_path):
    mock(SHAPE)
    for galaxies, message in (open_cube(tmp_path / "mock.fits"), "holds no"), ("spiral", "smooth or lifelike"):
        with pytest.raises(DaskfindError, match=message):
            draw_galaxies(SHAPE, 1, beam=3, channel_kms=4, galaxies=galaxies)
