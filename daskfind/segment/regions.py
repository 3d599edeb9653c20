"""The cut-outs in which sources are told apart. They follow from the detections alone, never from the blocks."""

import math

import numpy as np

from daskfind.core.mask import components, overlapping, touching
from daskfind.core.window import Grid, Triple, Window, triple
from daskfind.merge import line_boxes

HORN_CHANNELS = 32
"""Peaks are looked for this far beyond a detection's line, where a second horn may lie that is too faint by itself."""
ZONE_BEAMS, ROOM_BEAMS, ROOM_CHANNELS = 1.0, 1.5, 8
"""They are also looked for this far around its peak's kernel on the sky, and may then grow this much further."""
HALO_BEAMS, HALO_CHANNELS, WIDEST_HALO = 4, 64, 48
"""What a tile sees of its neighbours: enough to judge a galaxy that its face cuts. The last is in pixels."""
WINDOW_VOXELS = 5 * 2**20
"""A cut-out takes 35 bytes a voxel, and a task may hold 250 MB."""

REGION = np.dtype([("group", np.int64), ("core", np.int64, (2, 3)), ("window", np.int64, (2, 3))])
"""A region gives out the voxels of its `core`, and looks at those of its `window`. Both are a start and a stop."""


def zones(detections: np.ndarray, shape: Triple, beam: float) -> np.ndarray:
    """The box around each detection in which peaks are looked for, as (detection, start and stop, axis)."""
    sky = math.ceil(ZONE_BEAMS * beam)
    return line_boxes(detections, shape, beam, margin=(HORN_CHANNELS, sky, sky)).clip(0, shape)


def groups_of(boxes: np.ndarray) -> np.ndarray:
    """A number for each box. Two share it if one box around both is no larger than the two together."""
    pairs = overlapping(boxes, boxes)
    starts, stops = boxes[pairs, 0], boxes[pairs, 1]
    together = (stops.max(axis=1) - starts.min(axis=1)).prod(axis=1)
    return components(len(boxes), pairs[together <= (stops - starts).prod(axis=2).sum(axis=1)])


def regions(boxes: np.ndarray, groups: np.ndarray, shape: Triple, beam: float) -> np.ndarray:
    """The surroundings of each group of boxes, in as many tiles as memory asks for."""
    room = (ROOM_CHANNELS, *[math.ceil(ROOM_BEAMS * beam)] * 2)
    halo = (HALO_CHANNELS, *[min(math.ceil(HALO_BEAMS * beam), WIDEST_HALO)] * 2)
    rows, order = [], np.argsort(groups, kind="stable")
    for group, members in enumerate(np.split(boxes[order], np.flatnonzero(np.diff(groups[order])) + 1)[: len(boxes)]):
        whole = hull(members).grown(room) & Window.whole(shape)
        for tile in Grid(whole.shape, _tile(whole.shape, halo)):
            core = tile.shifted(whole.start)
            near = members[touching(members, core.grown(room))]
            if len(near):
                core &= hull(near).grown(room)
                window = core.grown(halo) & whole
                rows.append((group, (core.start, core.stop), (window.start, window.stop)))
    return np.array(rows, REGION)


def hull(boxes: np.ndarray) -> Window:
    return Window(triple(boxes[:, 0].min(axis=0)), triple(boxes[:, 1].max(axis=0)))


def _tile(shape: Triple, halo: tuple[int, ...]) -> Triple:
    """Cut the axis that is longest in halos once more, until a tile with its halo fits."""
    counts = [1, 1, 1]
    while True:
        tile = [-(-n // count) for n, count in zip(shape, counts, strict=True)]
        if math.prod(min(side + 2 * h, n) for side, h, n in zip(tile, halo, shape, strict=True)) <= WINDOW_VOXELS:
            return triple(tile)
        counts[int(np.argmax(np.divide(tile, halo)))] += 1
