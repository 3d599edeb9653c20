"""The voxels of a galaxy: its apertures or, if it is bright and resolved, the part of them near its emission."""

import math

import numpy as np

from daskfind.core.constants import FWHM_PER_SIGMA
from daskfind.core.mask import find_runs
from daskfind.core.window import Window
from daskfind.detect.kernels import Kernel
from daskfind.detect.sample import smoothed_cubes
from daskfind.io.cube import Cube
from daskfind.refine.aperture import fill
from daskfind.refine.dilate import FAR, steps_from
from daskfind.refine.resolution import Resolution

RESOLVED_BEAMS, BRIGHT_SNR = 2.0, 25
"""From this FWHM and S/N on, a disc fills only a thin sheet of its apertures, and the rest would blur its maps."""
EMISSION_SNR, SMOOTHING_KMS, MARGIN_KMS = 4.0, 25, 12


def outline(cube: Cube, window: Window, apertures: np.ndarray, scale: Resolution, *, whole: bool) -> np.ndarray:
    """A boolean array of a window, which must hold the `whole` galaxy for anything to be trimmed."""
    inside = np.zeros(window.shape, bool)
    fill(inside, window, apertures, True)
    if not apertures["clear"].all():
        inside &= ~np.isnan(cube.read(window))
    size = math.sqrt(np.max(apertures["yy"] + apertures["xx"]) / 2) / scale.beam
    if not whole or size < RESOLVED_BEAMS or apertures["snr"].max() < BRIGHT_SNR:
        return inside

    beam, width = FWHM_PER_SIGMA * scale.beam, scale.span(SMOOTHING_KMS) | 1
    noise = scale.weighted_noise(scale.beam**2, 0, scale.beam**2) / math.sqrt(width + scale.channels - 1)
    emission = inside & (next(smoothed_cubes(cube, [Kernel(beam, width)], window)) > EMISSION_SNR * noise)
    near = steps_from(find_runs(emission, window), window, scale.span(MARGIN_KMS), round(min(beam, 30)), ~inside) < FAR
    data, rest = cube.read(window), inside & ~near
    count = int(rest.sum()) or 1
    error = scale.rms * math.sqrt(count * scale.correlated_voxels(count / len(data)))
    return near if data[rest].sum() < min(2.5 * error, 0.2 * data[near].sum()) else inside
