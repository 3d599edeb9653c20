"""Which part of the cube the pictures of a source show and on what scale, in the report and in figures alike."""

import math
from typing import Any

import numpy as np

from daskfind.core.jit import jit
from daskfind.core.window import Window
from daskfind.measure import Imager

LEAST_CHANNELS, LEAST_BEAMS = 12, 1.5
"""The margins around a source, which show its baseline and the noise beside it."""
CHANNEL_MAPS = 12


def surroundings(imager: Imager, source: Any) -> Window:
    """The bounds of a row of the catalogue, with margins."""
    box, cube = imager.box(source), imager.cube
    pixels = round(LEAST_BEAMS * cube.axes.beam_pixels)
    return box.grown((max(LEAST_CHANNELS, box.shape[0] // 5), pixels, pixels)) & Window.whole(cube.shape)


def channel_bins(box: Window, window: Window, count: int = CHANNEL_MAPS) -> np.ndarray:
    """The edges of up to `count` equal bins of channels: across a source's `box`, and one beyond each end."""
    channels = box.shape[0]
    width = -(-channels // max(count - 2, 1))
    count = min(count, -(-channels // width) + 2)
    first = box.start[0] + (channels - count * width) // 2
    return np.array(sorted({min(max(first + n * width, window.start[0]), window.stop[0]) for n in range(count + 1)}))


@jit
def peak_and_noise(values: np.ndarray) -> tuple[float, float]:
    """The largest absolute value of a flat array, and its σ from the values of the sign that has less flux."""
    peak, sums, counts = 0.0, np.zeros(2), np.zeros(2)
    for value in values:
        if not np.isnan(value):
            peak = max(peak, abs(value))
            sums[int(value > 0)] += abs(value)
            counts[int(value > 0)] += 1
    side = sums.argmin()
    return peak, math.sqrt(math.pi / 2) * sums[side] / max(counts[side], 1)
