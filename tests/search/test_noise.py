"""Each kernel's noise against the whole smoothed cube's."""

import numpy as np
import pytest
from scipy import ndimage

from daskfind import find
from daskfind.core.window import Window
from daskfind.detect import Finder, sample
from daskfind.detect.sample import choose_patches
from tests.helpers import QUIET, noise, write_cube


def test_noise_is_within_half_a_percent_of_the_whole_cubes(tmp_path):
    data = noise((270, 140, 150)) * np.linspace(1, 2, 150, dtype=np.float32)
    data[:, :30, :40] = np.nan
    finder = find(write_cube(tmp_path / "cube.fits", data), preset="serra2012", settings=QUIET).plan[Finder]
    for number in (0, 5, 6, 11):
        kernel = finder.kernels[number]
        smoothed = ndimage.gaussian_filter(np.nan_to_num(data), kernel.fwhm / 2.3548, axes=(1, 2), mode="constant")
        smoothed = ndimage.uniform_filter1d(smoothed, kernel.width, axis=0, mode="constant")[~np.isnan(data)]
        assert finder.levels.smoothed_rms(number) == pytest.approx(
            -1.4826 * np.median(smoothed[smoothed < 0]), rel=0.005
        )


@pytest.mark.parametrize("shape", [(1024, 1024, 1024), (40_000, 200, 200), (6668, 5851, 5851)])
def test_patches_reach_every_channel(shape):
    patches = choose_patches(shape, 6.0)
    assert {z for patch in patches for z in range(patch.start[0], patch.stop[0], 16)} == set(range(0, shape[0], 16))
    assert sum(patch.size for patch in patches) < 0.6 * Window.whole(shape).size


def test_a_sample_gives_the_noise_of_a_cube_too_large_to_measure_whole(tmp_path, monkeypatch):
    data = noise((256, 256, 256)) * np.linspace(1, 1.5, 256, dtype=np.float32)
    monkeypatch.setattr(sample, "PATCH", (64, 32, 32))
    monkeypatch.setattr(sample, "LARGEST_SAMPLE", data.size // 4)
    assert sum(patch.size for patch in choose_patches(data.shape, 3.0)) <= data.size // 4
    finder = find(write_cube(tmp_path / "cube.fits", data), preset="serra2012", settings=QUIET).plan[Finder]
    assert finder.levels.rms == pytest.approx(-1.4826 * np.median(data[data < 0]), rel=0.015)
