"""Each rule of segmentation, on an array that can be checked by eye."""

import numpy as np
import pytest

from daskfind.core.window import Window
from daskfind.segment import regions
from daskfind.segment.cutout import _bridged, _unmatched
from daskfind.segment.emission import Part, _connected, _trim
from daskfind.segment.horns import join_horns
from daskfind.segment.tree import divide


def part(noise=0.1, saddle=np.inf):
    return Part(peak=None, kernel=0, noise=noise, saddle=saddle)


def sources_in(picture, noise=0.1, beam=3.0):
    """The sources of one part, whose brightness is a slice (channel, pixel), as a string for each channel."""
    brightness = np.array(picture, np.float32)[:, None, :].copy()
    owners, *_ = divide((brightness > 0).astype(np.int32), brightness, [part(noise)], beam)
    return ["".join(str(n or ".") for n in row) for row in owners[:, 0]]


def test_peaks_with_a_shallow_saddle_are_one_source():
    assert sources_in([[2, 9, 4, 8, 2]]) == ["11111"]


def test_peaks_with_a_deep_saddle_are_two():
    assert sources_in([[2, 9, 3, 0.5, 2, 8, 2]]) == ["1111222"]


def test_a_peak_that_noise_can_make_is_no_source():
    assert sources_in([[2, 9, 3, 0.5, 2, 8, 2]], noise=3) == ["1111111"]


def test_a_deeper_saddle_joins_where_the_velocity_is_the_same():
    same = [[2, 9, 3, 2, 3, 8, 2], [0, 0, 0, 0, 0, 0, 0]]
    offset = [[2, 9, 3, 2, 0, 0, 0], [0, 0, 0, 1.9, 3, 8, 2]]
    assert sources_in(same) == ["1111111", "......."]
    assert sources_in(offset) == ["1111...", "...2222"]


def test_horns_at_far_velocities_join_through_a_faint_trough():
    assert set(sources_in([[n] for n in (3, 9, 3, 1.6, 1.5, 1.4, 1.3, 1.5, 3, 8, 3)])) == {"1"}


def test_a_pair_that_is_one_source_alone_is_two_in_a_crowd():
    pair = [2, 9, 4, 3, 4, 8, 2, 0]
    assert sources_in([pair]) == ["1111111."]
    assert sources_in([pair * 14])[0].startswith(("1111222.", "1112222."))


@pytest.mark.parametrize(("saddle", "sources"), [(3.0, 1), (0.2, 2)])
def test_a_dip_within_the_rim_of_an_earlier_part_counts(saddle, sources):
    labels, brightness = np.array([[[1, 1, 1, 2, 2]]], np.int32), np.array([[[90, 9, 0, 3, 6]]], np.float32)
    assert len(divide(labels, brightness, [part(), part(saddle=saddle)], 3.0)[1]) == sources


def horns(trough, *, second=(20, 4), sigma=0.05):
    """The number of sources that two horns of brightness 1 make, with so much emission in every other channel."""
    data, labels = np.full((30, 9, 20), trough, np.float32), np.zeros((30, 9, 20), np.int32)
    for label, (z, x) in enumerate([(4, 4), second], 1):
        labels[z : z + 6, 2:7, x - 2 : x + 3] = label
    divided = divide(labels, (labels > 0).astype(np.float32), [part()] * 2, 3.0)
    return len(join_horns(*divided, data, lambda *_: sigma, 3.0)[1])


@pytest.mark.parametrize(
    ("trough", "options", "sources"),
    [
        (0.2, {}, 1),
        (0.0, {}, 2),
        (0.0, {"second": (11, 4), "sigma": 0.2}, 1),  # nearly touching, and too faint to show a trough
        (0.0, {"second": (11, 11), "sigma": 0.2}, 2),  # the same, over two beams apart
        (0.3, {"second": (20, 16)}, 2),  # four beams apart
    ],
)
def test_horns_that_do_not_touch_need_a_trough(trough, options, sources):
    assert horns(trough, **options) == sources


def test_a_contour_holds_what_connects_by_faces():
    above = np.array([[[1, 1, 0, 0], [0, 1, 0, 1], [0, 0, 1, 1]]], bool)
    inside, start, stop = _connected(above, (0, 0, 0))
    assert inside.tolist() == [[[1, 1, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0]]]
    assert (start, stop) == ((0, 0, 0), (1, 2, 2))


def test_the_empty_ends_that_a_boxcar_adds_are_trimmed():
    spectrum = np.array([0, 0, 0, 5, 1, 1, 1, 5, 0, 0], np.float32).reshape(-1, 1, 1)
    inside = np.ones(spectrum.shape, np.int32)
    _trim(inside, spectrum, 4, 5)
    assert inside.ravel().tolist() == [0, 0, 0, 1, 1, 1, 1, 1, 0, 0]


def test_peaks_that_several_troughs_mirror_are_doubted():
    peaks = np.array([50.0, 10, 9])
    assert _unmatched(peaks, [80.0]).tolist() == [1, 1, 1]
    assert _unmatched(peaks, [11.0, 10, 9]) == pytest.approx([1, 1 / 3, 1 / 3])


def test_emission_crosses_blank_channels_only_if_both_sides_have_it():
    data = np.random.default_rng(0).normal(0, 0.1, (3, 30, 30)).astype(np.float32)
    data[:, 5:10, 5:10] = data[0, 20:25, 20:25] = 4
    data[1] = np.nan
    assert _bridged(data, 3.0)[1, [7, 22], [7, 22]].tolist() == [4, 0]


def test_boxes_share_a_region_only_where_that_saves_work():
    corners = [(0, 0, 0), (9, 9, 9)], [(5, 0, 0), (14, 9, 9)], [(8, 8, 8), (17, 17, 17)]
    assert regions.groups_of(np.array(corners)).tolist() == [0, 0, 1]


def test_the_tiles_of_a_large_region_cover_it_once_and_fit_in_memory():
    shape = (900, 300, 280)
    tiles = regions.regions(np.array([[(0, 0, 0), shape]]), np.zeros(1, int), shape, 4.0)
    covered = np.zeros(shape, np.int8)
    for tile in tiles:
        covered[Window(*tile["core"]).slices] += 1
        assert Window(*tile["window"]).size <= regions.WINDOW_VOXELS
    assert np.all(covered == 1)
