"""Telling a wide line from the crest of a baseline that is uneven throughout."""

import math
from collections.abc import Iterator

import numpy as np

from daskfind.core.window import Window
from daskfind.io.cube import Cube
from daskfind.refine.aperture import extent, weighted_spectrum
from daskfind.refine.resolution import Resolution

STRETCH_KMS, UNEVEN_SNR = 280, 1.5
"""Stretches of this width have a median |S/N| of 0.67 in noise, and above this on a baseline that is not flat."""
STRETCHES = 6
"""The most that are looked at on either side of the line, and the fewest that count in all."""
CLEAR_LEAD = 3
"""A baseline is flat once quiet stretches lead by this many. Each is dear to read, and most baselines are flat."""


def is_ripple(cube: Cube, aperture: np.ndarray, interference: np.ndarray, scale: Resolution) -> bool:
    """Whether most stretches of the spectrum around a wide line are not zero."""
    step = scale.span(STRETCH_KMS)
    if aperture["z1"] - aperture["z0"] < step or aperture["snr"] < 0:
        return False
    limit, loud, quiet = max(UNEVEN_SNR, 0.1 * aperture["snr"]), 0, 0
    for window in _stretches(extent(aperture).grown((0, 1, 1)) & Window.whole(cube.shape), step, cube.shape[0]):
        gaussian = np.array([aperture[name] for name in ("y", "x", "yy", "xy", "xx")]) - (*window.start[1:], 0, 0, 0)
        spectrum = weighted_spectrum(np.nan_to_num(cube.read(window)), gaussian, scale) / interference[window.slices[0]]
        is_loud = abs(spectrum.sum()) > limit * math.sqrt(step)
        loud, quiet = loud + is_loud, quiet + (not is_loud)
        if quiet - loud >= CLEAR_LEAD:
            break
    return loud + quiet >= STRETCHES and loud > quiet


def _stretches(line: Window, step: int, channels: int) -> Iterator[Window]:
    """Runs of `step` channels at the place of a line, from the nearest outwards."""
    for n in range(STRETCHES):
        for first in (line.start[0] - (n + 1) * step, line.stop[0] + n * step):
            if 0 <= first <= channels - step:
                yield Window((first, *line.start[1:]), (first + step, *line.stop[1:]))
