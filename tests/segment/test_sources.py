"""Whole searches of small cubes whose sources are known."""

import numpy as np
import pytest

from daskfind import find, simulate
from daskfind.segment import regions
from tests.helpers import QUIET, blob, mask_of, noise, write_cube

SHAPE = (120, 72, 80)
PIXELS = QUIET | {"measure.physical": False}


def test_a_bright_source_keeps_its_shape(tmp_path):
    model = blob(SHAPE, (60, 36, 40), peak=300, channels=20, fwhm=6)
    mask = mask_of(find(write_cube(tmp_path / "cube.fits", noise(SHAPE) + model), settings=QUIET)) > 0
    assert model[mask].sum() > 0.999 * model.sum()
    assert mask.sum() < 3 * np.count_nonzero(model > 1)


def test_lines_of_one_channel_and_of_a_third_of_the_band_get_their_widths(tmp_path):
    narrow = blob(SHAPE, (20, 20, 20), peak=15, channels=1)
    wide = blob(SHAPE, (70, 50, 55), peak=4, channels=40)
    rows = find(write_cube(tmp_path / "cube.fits", noise(SHAPE) + narrow + wide), settings=PIXELS).catalogue
    assert list(rows["w50"]) == pytest.approx([1, 41], rel=0.2)


def test_a_ring_is_one_source_in_one_tile_or_many(tmp_path, monkeypatch):
    z, y, x = np.ogrid[-60:60, -36:36, -40:40]
    radius = np.hypot(y, x) + 0.1
    ring = (6 * np.exp(-(((radius - 24) / 4) ** 2) - ((z - 12 * x / radius) / 3) ** 2)).astype(np.float32)
    path = write_cube(tmp_path / "cube.fits", noise(SHAPE) + ring)
    (whole,) = find(path, settings=PIXELS).catalogue
    monkeypatch.setattr(regions, "WINDOW_VOXELS", 120 * 50 * 50)
    (tiled,) = find(path, settings=PIXELS).catalogue
    assert [whole["f_sum"], tiled["f_sum"]] == pytest.approx([ring.sum()] * 2, rel=0.05)


def test_a_model_without_noise_gives_its_sources(tmp_path):
    models = [blob(SHAPE, (30, 20, 25), peak=1, channels=12, fwhm=5), blob(SHAPE, (80, 50, 55), peak=0.3, channels=20)]
    rows = find(write_cube(tmp_path / "cube.fits", sum(models)), settings=PIXELS).catalogue
    assert np.array(rows["z", "y", "x"].as_array().tolist()) == pytest.approx(np.array([(30, 20, 25), (80, 50, 55)]))
    assert list(rows["f_sum"]) == pytest.approx([model.sum() for model in models], rel=0.01)


def test_positivity_drops_negative_voxels_and_adds_no_row(tmp_path):
    data = noise(SHAPE) + blob(SHAPE, (60, 36, 40), peak=4, channels=20)
    run = find(write_cube(tmp_path / "cube.fits", data), settings=QUIET | {"link.positivity": True})
    assert len(run.catalogue) == 1
    assert data[mask_of(run) > 0].min() >= 0


def test_a_higher_threshold_picks_among_the_same_sources(tmp_path):
    simulate(tmp_path / "cube.fits", (200, 120, 120), sources=40, snr=(4, 12), seed=2)
    loose = find(tmp_path / "cube.fits", tmp_path, settings=QUIET | {"select.reliability": 0.6})
    rows, (stored,) = loose.catalogue, loose.folder.work.glob("segment-*")
    strict = find(tmp_path / "cube.fits", tmp_path, settings=QUIET | {"select.reliability": 0.995}, overwrite=True)
    assert stored.exists()
    assert 0 < len(strict.catalogue) < len(rows)
    assert list(strict.catalogue["n_pix"]) == list(rows["n_pix"][rows["rel"] >= 0.995])


@pytest.mark.parametrize("depth", [40, 70])
def test_a_deep_line_against_the_nucleus_leaves_one_disc(tmp_path, depth):
    disc = sum(blob(SHAPE, (60 + 6 * k, 36, 40 + 3 * k), peak=4, channels=14, fwhm=9) for k in range(-4, 5))
    data = noise(SHAPE, depth) + disc - blob(SHAPE, (60, 36, 40), peak=depth, channels=24)
    assert len(find(write_cube(tmp_path / "cube.fits", data), settings=QUIET).catalogue) == 1
