"""Both engines against a plain whole-array version of the method, whatever the blocks."""

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from scipy import ndimage, sparse, spatial

from daskfind import find
from daskfind.detect import Finder, Kernel
from tests.helpers import QUIET, assert_same_results, blob, mask_of, noise, write_cube

EVERYTHING = QUIET | {"reliability.enable": False, "select.negative": True, "detect.threshold": 2.8}
METHODS = [
    {},
    {"detect.kernels_xy": (0, 3), "detect.kernels_z": (0, 4, 7), "detect.opening": False, "link.shape": "ellipsoid"},
    {"detect.kernels_xy": (2, 5), "detect.kernels_z": (0, 3), "detect.replacement": 2, "link.radius_xy": 2},
    {
        "detect.kernels_xy": (0, 3, 8),
        "detect.kernels_z": (0, 3, 15),
        "detect.gaussian": "boxes",
        "detect.replacement": 1.5,
        "detect.opening": False,
        "threshold.enable": True,
        "threshold.value": 2.5,
        "link.positivity": True,
        "link.shape": "ellipsoid",
        "link.radius_xy": 3,
        "link.radius_z": 2,
    },
]


@st.composite
def cubes(draw):
    shape = tuple(draw(st.integers(low, high)) for low, high in ((3, 45), (3, 50), (3, 150)))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    data = noise(shape, rng.integers(1000))
    for _ in range(4):
        data += blob(shape, rng.integers(shape), peak=rng.uniform(-6, 12), channels=rng.integers(20), fwhm=5)
    if draw(st.booleans()):
        data[rng.random(shape) < 0.01] = np.nan
        data[rng.integers(shape[0]), :, : shape[2] // 2] = np.nan
    block = tuple(draw(st.integers(-(-n // 3), n)) for n in shape)
    return data, block


def whole_array_mask(data, finder):
    """The mask, or None where a voxel lies within rounding of a threshold."""
    levels, mask = finder.levels, np.zeros(data.shape, bool)
    steps = [(k, finder.detect.threshold * levels.smoothed_rms(n), True) for n, k in enumerate(finder.kernels)]
    steps += [(Kernel(), finder.plain.value * levels.plain_rms, False)] * finder.plain.enable
    for kernel, limit, replacing in steps:
        cube = np.nan_to_num(data).astype(float)
        if replacing and finder.detect.replacement is not None:
            cube[mask] = np.copysign(finder.detect.replacement * levels.rms, cube[mask])
        if kernel.boxes:
            for axis in (1, 2):
                cube = ndimage.correlate1d(cube, kernel.weights, axis, mode="constant")
        else:
            cube = ndimage.gaussian_filter(cube, kernel.fwhm / 2.354820045, axes=(1, 2), mode="constant")
        cube = abs(ndimage.uniform_filter1d(cube, kernel.width, axis=0, mode="constant"))
        if np.any(abs(cube - limit) < 2e-6 * limit):
            return None
        mask |= (cube > limit) & ~np.isnan(data)
    if finder.detect.opening:
        mask = ndimage.binary_opening(mask, np.ones((3, 3, 3)))
    return mask & (data >= 0) if finder.positivity else mask


def whole_array_labels(mask, link):
    if link.radius_xy == link.radius_z == 1:
        return ndimage.label(mask, np.ones((3, 3, 3)) if link.shape == "box" else None)[0]
    voxels = np.argwhere(mask) / (link.radius_z, link.radius_xy, link.radius_xy)
    tree = spatial.KDTree(voxels)
    near = tree.query_pairs(1 + 1e-9, p=np.inf if link.shape == "box" else 2, output_type="ndarray")
    graph = sparse.coo_array((np.ones(len(near)), near.T), shape=(len(voxels),) * 2)
    labels = np.zeros(mask.shape, int)
    labels[mask] = sparse.csgraph.connected_components(graph, directed=False)[1] + 1
    return labels


def check(folder, data, block, method, engine):
    path = write_cube(folder / "cube.fits", data)
    options = {"preset": "serra2012", "settings": EVERYTHING | method, "engine": engine}
    whole = find(path, block=data.shape, **options)
    mask = whole_array_mask(data, whole.plan[Finder])
    assume(mask is not None)
    np.testing.assert_array_equal(mask_of(whole), whole_array_labels(mask, whole.config.link))
    assert_same_results(whole, find(path, block=block, **options))


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=15, suppress_health_check=[HealthCheck.too_slow])
@given(cubes())
def test_fused_engine(tmp_path_factory, method, case):
    check(tmp_path_factory.mktemp("case"), *case, method, "fused")


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=3, suppress_health_check=[HealthCheck.too_slow])
@given(cubes())
def test_dask_image_engine(tmp_path_factory, method, case):
    data, block = case
    halves = tuple(max(b, -(-n // 2)) for b, n in zip(block, data.shape, strict=True))
    check(tmp_path_factory.mktemp("case"), data, halves, method, "dask-image")


def test_a_diagonal_merges_across_corners_of_blocks(tmp_path):
    given_mask = np.zeros((12, 12, 12), np.float32)
    given_mask[(np.arange(12),) * 3] = 1
    changes = {"detect.enable": False, "input.mask": write_cube(tmp_path / "mask.fits", given_mask)}
    cube = write_cube(tmp_path / "cube.fits", noise(given_mask.shape))
    run = find(cube, preset="serra2012", settings=EVERYTHING | changes, block=(2, 3, 2))
    assert list(run.catalogue["n_pix"]) == [12]


def test_a_huge_voxel_does_not_round_away_what_follows_it_in_the_spectrum(tmp_path):
    data = noise((60, 20, 20)) + blob((60, 20, 20), (45, 10, 10), peak=3, channels=9)
    data[2, 10, 10] = 1e9
    changes = EVERYTHING | {"detect.kernels_xy": (0,), "detect.kernels_z": (3, 9), "detect.opening": False}
    run = find(write_cube(tmp_path / "cube.fits", data), preset="serra2012", settings=changes, block=data.shape)
    np.testing.assert_array_equal(mask_of(run)[10:] > 0, whole_array_mask(data, run.plan[Finder])[10:])
    assert mask_of(run)[45, 10, 10]


@pytest.mark.parametrize("mode", ["spectral", "local"])
def test_engines_agree_when_noise_is_scaled_after_each_smoothing(tmp_path, mode):
    data = noise((40, 70, 80)) * np.linspace(1, 3, 40, dtype=np.float32)[:, None, None]
    path = write_cube(tmp_path / "cube.fits", data + blob(data.shape, (20, 30, 40), peak=15, channels=9))
    changes = EVERYTHING | METHODS[2] | {"scale.mode": mode, "scale.interpolate": True, "detect.rescale": True}
    fused = find(path, preset="serra2012", settings=changes)
    assert mask_of(fused)[20, 30, 40]
    assert_same_results(fused, find(path, preset="serra2012", settings=changes, block=(15, 30, 33)))
    assert_same_results(fused, find(path, preset="serra2012", settings=changes, engine="dask-image"))


@pytest.mark.parametrize(("fwhm", "box", "repeats"), [(3, 3, 3), (6, 5, 3), (10, 7, 5)])
def test_boxes_are_a_repeated_boxcar(fwhm, box, repeats):
    expected = np.ones(1)
    for _ in range(repeats):
        expected = np.convolve(expected, np.ones(box) / box)
    np.testing.assert_allclose(Kernel(fwhm, boxes=True).weights, expected, rtol=1e-6)
