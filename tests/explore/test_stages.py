import numpy as np
import pytest
from astropy.io import fits
from scipy import ndimage

from daskfind import open_run
from daskfind.core.window import Window
from daskfind.explore import open_stages, stages
from daskfind.io.cube.readers import FitsReader
from tests.helpers import header, noise

SETTINGS = {"detect.kernels_xy": [0, 3], "detect.kernels_z": [1, 5], "detect.threshold": 3}


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(stages, "CHUNKS", (40, 50, 64))


@pytest.fixture
def reads(monkeypatch):
    windows, read = [], FitsReader.__call__

    def recorded(self, window, out):
        windows.append(window)
        read(self, window, out)

    monkeypatch.setattr(FitsReader, "__call__", recorded)
    return windows


def test_stages_equal_the_whole_array_method(cube):
    lazy, data = open_stages(cube, preset="serra2012", settings=SETTINGS), fits.getdata(cube).astype("f4")
    np.testing.assert_array_equal(lazy.prepared, data)
    sigma = 3 / np.sqrt(8 * np.log(2))
    smoothed = ndimage.uniform_filter1d(
        ndimage.gaussian_filter(data, (0, sigma, sigma), mode="constant"), 5, 0, mode="constant"
    )
    assert (lazy.kernels[3].fwhm, lazy.kernels[3].width) == (3, 5)
    np.testing.assert_allclose(lazy.smoothed[3], smoothed, atol=1e-5)
    mask = lazy.mask.compute()
    assert mask[abs(smoothed) > 3.2 * smoothed.std()].all() and mask.mean() < 0.03
    np.testing.assert_array_equal(lazy.opened, ndimage.binary_opening(mask, np.ones((3, 3, 3))))


def test_labels_are_the_rows_of_the_candidates_across_chunks_and_blocks(serra):
    lazy = open_run(serra.folder.out).stages
    labels = lazy.labels.compute()
    np.testing.assert_array_equal(labels, ndimage.label(lazy.opened.compute(), np.ones((3, 3, 3)))[0])
    np.testing.assert_array_equal(np.bincount(labels.ravel())[1:], serra.candidates["n_pix"].compute())


def test_stages_follow_replacement_through_several_passes(cube):
    settings = SETTINGS | {"detect.replacement": 2, "detect.kernels_z": [1, 45, 65], "detect.opening": False}
    lazy = open_stages(cube, preset="serra2012", settings=settings)
    part = np.s_[20, 20:40, 15:35]
    assert lazy.opened[part].compute().sum() > 30
    np.testing.assert_array_equal(lazy.opened[part], lazy.labels[part] > 0)


@pytest.mark.parametrize(("name", "halo"), [("prepared", (0, 0, 0)), ("mask", (2, 5, 5)), ("opened", (4, 7, 7))])
def test_a_channel_or_cutout_reads_only_its_chunks_and_their_halo(cube, reads, name, halo):
    array = getattr(open_stages(cube, preset="serra2012", settings=SETTINGS), name)
    channel = 20, Window((0, 0, 0), (40, 90, 110))
    cutout = np.s_[45:49, :9, 70:80], Window((40, 0, 64), (70, 50, 110))
    for index, window in channel, cutout:
        reads.clear()
        array[index].compute()
        assert Window.around(reads) == window.grown(halo) & Window.whole(array.shape)


def test_opening_the_stages_detects_nothing_until_labels_are_asked_for(cube, tmp_path):
    lazy = open_stages(cube, scratch=tmp_path)
    lazy.smoothed[0][3].compute()
    assert not list(tmp_path.glob("*/detect*"))
    assert lazy.labels[20, 30, 25].compute() > 0


def test_stages_of_an_array():
    data = noise((50, 60, 70))
    np.testing.assert_array_equal(open_stages(data, header=header(), preset="serra2012").prepared[7], data[7])
