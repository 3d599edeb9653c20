"""Windows and runs, against slices of whole arrays."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from daskfind.core.gather import read_each
from daskfind.core.mask import clip, find_runs, joined, paint, silhouette
from daskfind.core.window import Grid, Window

SHAPE = (70, 200, 200)
VOXELS = np.arange(np.prod(SHAPE), dtype=np.float32).reshape(SHAPE)


@st.composite
def windows(draw, shape=SHAPE):
    ranges = [sorted(draw(st.sets(st.integers(0, n), min_size=2, max_size=2))) for n in shape]
    return Window(*zip(*ranges, strict=True))


@given(st.lists(windows(), max_size=30), st.integers(1, VOXELS.size))
def test_many_windows_read_together_are_those_read_alone(wanted, largest):
    arrays = read_each(lambda window: VOXELS[window.slices].copy(), wanted, largest=largest)
    for window, array in zip(wanted, arrays, strict=True):
        assert array is None if window.size > largest else np.array_equal(array, VOXELS[window.slices])


@given(st.integers(0, 99), windows((6, 7, 20)))
def test_runs_found_in_blocks_join_into_any_window(seed, window):
    labels = np.random.default_rng(seed).integers(0, 3, (6, 7, 20))
    runs = clip(joined(find_runs(labels[block.slices], block) for block in Grid(labels.shape, (4, 3, 8))), window)
    np.testing.assert_array_equal(paint(runs, window), expected := labels[window.slices])
    highest = np.take_along_axis(expected[::-1], (expected[::-1] > 0).argmax(axis=0)[None], axis=0)[0]
    np.testing.assert_array_equal(silhouette(runs, window), highest)
