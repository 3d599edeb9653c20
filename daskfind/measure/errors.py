"""The error of a flux, from the noise that was measured under kernels of about the aperture's size."""

import numpy as np

from daskfind.core.constants import FWHM_PER_SIGMA
from daskfind.detect import Finder

SIGMA_PER_RADIUS = 0.4
"""A Gaussian of this σ averages beam-sized noise as a disc does, within 4% for radii of one to three beams."""
CHOICE_VARIANCE = 1.7
"""An aperture that follows noisy data sums to a flux of this much more variance than a fixed one. It is fitted so
that two thirds of the model galaxies in the benchmarks `depth` and `real-noise` lie within their errors."""


def correlated_voxels(finder: Finder, pixels: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """The variance of sums over apertures, over that of as many independent voxels.

    Each kernel is an aperture that was laid on every empty place, so its noise holds the beam, the correlation between
    channels, and whatever else the cube has on that scale.

    Parameters
    ----------
    finder : Finder
        The kernels and their noise.
    pixels, channels : ndarray
        Each aperture's area on the sky and its depth.
    """
    levels, skies = finder.levels, sorted({kernel.fwhm for kernel in finder.kernels if kernel.fwhm})
    if not skies or levels.field is not None:
        return np.full(len(pixels), CHOICE_VARIANCE * np.pi / np.log(16) * finder.cube.axes.beam_pixels**2)
    by_sky = []
    for fwhm in skies:
        widths, ratios = np.transpose(
            sorted(
                (
                    kernel.width,
                    (levels.smoothed_rms(n) / levels.rms) ** 2 * kernel.width / np.sum(kernel.weights**2) ** 2,
                )
                for n, kernel in enumerate(finder.kernels)
                if kernel.fwhm == fwhm
            )
        )
        by_sky.append(np.interp(np.log(channels), np.log(widths), ratios))
    place = np.interp(
        np.log(SIGMA_PER_RADIUS * FWHM_PER_SIGMA * np.sqrt(pixels / np.pi)), np.log(skies), range(len(skies))
    )
    return CHOICE_VARIANCE * (np.maximum(1 - abs(place - np.arange(len(skies))[:, None]), 0) * by_sky).sum(axis=0)
