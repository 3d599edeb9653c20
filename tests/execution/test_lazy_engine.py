"""The dask-image engine as a graph, and beside the fused one where kernels skip rows or weigh their halves."""

from collections import Counter

import numpy as np
import pytest
from dask.core import get_dependencies
from dask.utils import key_split

from daskfind.core.mask import paint
from daskfind.core.window import Grid, Window
from daskfind.detect import Kernel, fused
from daskfind.detect.definition import Stages, labelled_blocks
from daskfind.detect.steps import TAG_BITS, Search, Step
from daskfind.io.cube import open_cube
from tests.helpers import blob, noise, write_cube

SHAPE = (30, 45, 50)
KERNELS = [Kernel(0, 1), Kernel(0, 4), Kernel(3, 7), Kernel(9, 7, stride=4), Kernel(9, 71, stride=4)]


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    data = noise(SHAPE) + blob(SHAPE, (15, 21, 25), peak=4, channels=9, fwhm=9)
    data -= blob(SHAPE, (3, 40, 5), peak=5, channels=4)
    data[20:, :5, :9] = np.nan
    cube = open_cube(write_cube(tmp_path_factory.mktemp("lazy") / "cube.fits", data))
    rms = (np.full(SHAPE[0], 1 / np.sqrt(k.width * (1 + k.fwhm**2 / 9)), np.float32) for k in KERNELS)
    steps = (Step(n, k, 2.5, next(rms), balanced=k.width % 2 == 1) for n, k in enumerate(KERNELS))
    return Search(cube, tuple(steps), peaks=True)


@pytest.mark.parametrize("block", [SHAPE, (11, 15, 26), (30, 3, 50)])
def test_the_engines_find_the_same_voxels_and_peaks(search, block):
    whole = Window.whole(SHAPE)
    found = fused.search_block(search, whole)
    found.runs["label"] = 1
    mask = paint(found.runs, whole) > 0
    expected, peaks = found.peaks[whole.slices][mask], Stages(search, Grid(SHAPE, block)).peaks.trimmed.compute()
    assert 0.01 < mask.mean() < 0.3
    np.testing.assert_array_equal(peaks > 0, mask)
    np.testing.assert_array_equal(peaks[mask] & TAG_BITS, expected & TAG_BITS)
    np.testing.assert_allclose(peaks[mask].view(np.float32), expected.view(np.float32), rtol=1e-4)


def test_each_block_is_its_own_chain_of_named_steps(search):
    graphs = [dict(labelled_blocks(lambda: search, Grid(SHAPE, block)).dask) for block in (SHAPE, (10, 15, 10))]
    one, many = (Counter(map(key_split, graph)) for graph in graphs)
    assert {"read", "correlate", "running-totals", "clip", "components"} <= one.keys()
    assert (one["read"], one["correlate"]) == (1, 4)  # each sky kernel once, along y and along x
    assert many == {name: 45 * count for name, count in one.items()}
    assert all(other[1:] == key[1:] for key in graphs[1] for other in get_dependencies(graphs[1], key))
