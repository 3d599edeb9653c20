"""Mask dilation against SciPy's."""

import numpy as np
from scipy import ndimage

from daskfind import find
from daskfind.core.arrays import structured
from daskfind.core.mask import RUN
from daskfind.core.window import Grid
from daskfind.execution.workspace import Workspace
from daskfind.segment.claims import Claims, claimed, settle
from tests.helpers import QUIET, assert_same_results, blob, mask_of, noise, write_cube

SHAPE = (24, 40, 44)


def dilated(folder, data, seeds, block=None, **dilate):
    given = {"detect.enable": False, "input.mask": write_cube(folder / "seeds.fits", seeds.astype(np.float32))}
    changes = QUIET | given | {"reliability.enable": False, "dilate": {"enable": True, **dilate}}
    return find(write_cube(folder / "cube.fits", data), preset="serra2012", settings=changes, block=block)


def test_every_step_is_a_line_and_a_disc_and_the_larger_source_wins(tmp_path):
    data, seeds = noise(SHAPE) + 3, np.zeros(SHAPE, int)
    data[:, 10, 12] = np.nan
    seeds[10, 12:14, 12:14], seeds[10:13, 12:16, 17:20] = 1, 2
    y, x = np.ogrid[-3:4, -3:4]
    element = np.broadcast_to(y**2 + x**2 <= 9, (5, 7, 7))
    small, large = (ndimage.binary_dilation(seeds == n, element) for n in (1, 2))
    expected = np.where(seeds > 0, seeds, np.where(large, 2, small)) * ~np.isnan(data)
    run = dilated(tmp_path, data, seeds, iterations_xy=3, iterations_z=2, threshold=-1)
    np.testing.assert_array_equal(mask_of(run), expected)
    assert run.catalogue["n_pix"].tolist() == np.bincount(expected.ravel())[1:].tolist()
    assert_same_results(run, dilated(tmp_path, data, seeds, (9, 13, 15), iterations_xy=3, iterations_z=2, threshold=-1))


def test_growth_stops_where_the_flux_does(tmp_path):
    galaxy = blob(SHAPE, (12, 20, 20), peak=1000, channels=6, fwhm=4)
    seeds = (galaxy > 500) & (abs(np.arange(24) - 12) <= 1)[:, None, None]
    mask = mask_of(dilated(tmp_path, galaxy + noise(SHAPE) / 100, seeds)) > 0
    assert np.flatnonzero(mask.any(axis=(1, 2))).tolist() == list(range(9, 16))
    assert 0.998 < galaxy[mask].sum() / galaxy.sum() < 0.99999


def test_a_source_that_loses_every_voxel_is_dropped(tmp_path):
    work, grid = Workspace(tmp_path), Grid((1, 1, 10), (1, 1, 4))
    table = structured({"n_pix": np.array([1, 9, 5])})
    runs = np.array([(0, 0, 2, 3, 1), (0, 0, 1, 6, 2), (0, 0, 5, 8, 3)], RUN)
    claims = Claims.declare(work, work.keep("claim", claimed([runs], table)))
    sources = settle(work, claims, work.keep("roster", {"sources": table, "ids": [1, 2, 3]}), grid, priority="n_pix")
    work.compute()
    assert sources.mask.read(grid.channels(0, 1)).ravel().tolist() == [0, 1, 1, 1, 1, 1, 2, 2, 0, 0]
    assert sources.table[["id", "n_pix", "x_min"]].tolist() == [(1, 5, 1), (2, 2, 6)]
