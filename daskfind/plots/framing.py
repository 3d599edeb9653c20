"""Which part of the cube the pictures of a source show, in the report and in figures alike."""

from typing import Any

import numpy as np

from daskfind.core.window import Window
from daskfind.measure import Imager

LEAST_CHANNELS, LEAST_BEAMS = 12, 1.5
"""The margins around a source, which show its baseline and the noise beside it."""
CHANNEL_MAPS = 12


def surroundings(imager: Imager, source: Any) -> Window:
    """The bounds of a row of the catalogue, with margins."""
    box, cube = imager.box(source), imager.cube
    pixels = round(LEAST_BEAMS * cube.axes.beam_pixels)
    return box.grown((max(LEAST_CHANNELS, box.shape[0] // 4), pixels, pixels)) & Window.whole(cube.shape)


def channel_bins(box: Window, window: Window, count: int = CHANNEL_MAPS) -> np.ndarray:
    """The edges of up to `count` equal bins of channels: across a source's `box`, and one beyond each end."""
    channels = box.shape[0]
    width = -(-channels // max(count - 2, 1))
    count = min(count, -(-channels // width) + 2)
    edges = box.start[0] + (channels - count * width) // 2 + width * np.arange(count + 1)
    return np.unique(edges.clip(window.start[0], window.stop[0]))
