from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator

from daskfind.config.prepare import Scale
from daskfind.core.errors import DaskfindError
from daskfind.core.window import Window
from daskfind.execution.workspace import Workspace
from daskfind.prepare.noise import declare_field, fit

SHAPE = 23, 41, 37
WHOLE = Window.whole(SHAPE)
DATA = np.random.default_rng(0).standard_normal(SHAPE, np.float32) * np.linspace(1, 3, 37, dtype=np.float32)
LOCAL = {"mode": "local", "window_xy": 14, "window_z": 9, "grid_z": 5}
CENTRES = range(1, 23, 5), range(3, 41, 7), range(1, 37, 7)


def layers(data, window):
    yield data[window.slices]
    yield 2 * data[window.slices]


def fitted(folder, data=DATA, **settings):
    work = Workspace(folder)
    field = declare_field(work, "noise", partial(layers, data), data.shape, Scale(**settings))
    work.compute()
    return field


def mad(values):
    return -1.482602218505602 * np.median(values[values < 0])


def at_centres():
    def around(z, y, x):
        return mad(DATA[max(z - 4, 0) : z + 5, max(y - 7, 0) : y + 8, max(x - 7, 0) : x + 8])

    return np.vectorize(around)(*np.ix_(*CENTRES))


def test_noise_per_channel(tmp_path):
    data = DATA.copy()
    data[3] = np.nan
    values = fitted(tmp_path, data, mode="spectral").evaluate(WHOLE, layer=1)
    assert values.shape == (23, 1, 1)
    expected = [np.nan if z == 3 else 2 * mad(plane) for z, plane in enumerate(DATA)]
    np.testing.assert_allclose(values.ravel(), expected, rtol=1e-6)


def test_a_large_plane_is_measured_in_tiles(tmp_path):
    data = np.random.default_rng(0).standard_normal((2, 1100, 1300), np.float32) * np.float32([[[1]], [[5]]])
    data[:, :600, :700] = np.nan
    data[:, 600:] *= 1.5
    values = fitted(tmp_path, data, mode="spectral").evaluate(Window.whole(data.shape))
    np.testing.assert_allclose(values.ravel(), [mad(plane) for plane in data], rtol=0.01)


@pytest.mark.parametrize("task_voxels", [2**24, 6000])
def test_each_voxel_takes_the_nearest_window(tmp_path, monkeypatch, task_voxels):
    monkeypatch.setattr(fit, "TASK_VOXELS", task_voxels)
    nearest = RegularGridInterpolator(CENTRES, at_centres(), "nearest", bounds_error=False, fill_value=None)
    np.testing.assert_allclose(fitted(tmp_path, **LOCAL).evaluate(WHOLE), nearest(tuple(np.indices(SHAPE))), rtol=1e-6)


def test_interpolation_is_linear_between_windows(tmp_path):
    expected = RegularGridInterpolator(CENTRES, at_centres(), bounds_error=False)(tuple(np.indices(SHAPE)))
    values, inside = fitted(tmp_path, **LOCAL, interpolate=True).evaluate(WHOLE), np.isfinite(expected)
    np.testing.assert_allclose(values[inside], expected[inside], rtol=1e-6)
    assert np.isfinite(values).all()


def test_values_do_not_depend_on_the_window(tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "TASK_VOXELS", 6000)
    data = DATA.copy()
    data[:, :20, :20] = np.nan
    field = fitted(tmp_path, data, **LOCAL, interpolate=True)
    whole = field.evaluate(WHOLE)
    assert np.isnan(whole[:, :10, :10]).all()
    assert np.isfinite(whole[np.isfinite(data)]).all()

    @given(st.tuples(*(st.lists(st.integers(0, n), min_size=2, max_size=2).map(sorted) for n in SHAPE)))
    def check(bounds):
        window = Window(*zip(*bounds, strict=True))
        np.testing.assert_array_equal(field.evaluate(window), whole[window.slices])
        view = DATA.copy()[window.slices]
        field.divide(view, window)
        np.testing.assert_array_equal(view, (DATA / whole)[window.slices])

    check()


def test_a_window_beyond_the_limit_is_refused(tmp_path):
    with pytest.raises(DaskfindError, match="window"):
        declare_field(Workspace(tmp_path), "n", None, (999,) * 3, Scale(mode="local", window_xy=900, window_z=900))
