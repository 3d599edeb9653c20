"""Channels in which a smoothed cube is noisier than elsewhere: stripes of interference hide in single channels'
noise, but add up under a wide kernel.
"""

from collections.abc import Sequence

import numpy as np

from daskfind.core.stored import Stored
from daskfind.detect.kernels import FWHM_PER_SIGMA, Kernel
from daskfind.detect.sample import stride_for
from daskfind.io.cube import Cube
from daskfind.prepare.noise.statistics import measure_rows

SIGNIFICANCE = 3.5


def channel_noise(values: np.ndarray, step: int) -> np.ndarray:
    """Each channel's noise times the number of voxels behind it, and that number, measured in every `step`-th one."""
    noise, count = measure_rows(values[step // 2 :: step] if len(values) > step else values[:1], "mad", "negative")
    nearest = np.minimum(np.arange(len(values)) // step, len(count) - 1)
    return np.array([np.nan_to_num(noise) * count, count], np.float32)[:, nearest]


def excess_noise(cube: Cube, patches: Stored, kernels: Sequence[Kernel], rms: np.ndarray) -> np.ndarray:
    """The noise of each kernel and channel over that kernel's `rms` where it is significantly higher, else 1."""
    sums = np.zeros((len(kernels), 2, cube.shape[0]))
    for index in range(patches.count):
        first, part = patches[index]["first"], patches[index]["channels"][1:]
        sums[:, :, first : first + part.shape[2]] += part
    count = np.maximum(sums[:, 1], 1)
    area = np.array([2 * np.pi * (cube.axes.beam_pixels**2 + k.fwhm**2) / FWHM_PER_SIGMA**2 for k in kernels])
    error = 1.17 / np.sqrt(count * np.minimum(stride_for(cube.shape) ** 2 / area[:, None], 1))
    ratio = sums[:, 0] / count / rms[:, None]
    return np.where(ratio > 1.02 + SIGNIFICANCE * error, ratio, 1).astype(np.float32)
