"""Absorption among the negative detections: those that noise cannot give, are of the beam's size and stand alone."""

import numpy as np
lazy from scipy import ndimage

from daskfind.absorption.sightlines import RING_BEAMS, box_around, major_pixels, ring
from daskfind.core.constants import FWHM_PER_SIGMA
from daskfind.io.cube import Cube
from daskfind.prepare.noise import estimate

DECAY = 1.1
"""Noise peaks thin out by e for this much in S/N²/2: a little slower than a Gaussian, as many kernels are tried."""
SURROUNDINGS_BEAMS = 6
EXTENDED = 0.45
"""A line is wider than the beam if this share of its depth is left on opposite sides of it, 1.5 beams away."""
LOCAL_SNR = 4.5
"""It must stand out from the other negative pixels around it too, as a sidelobe or the trough of a stripe does not."""


def chance(snr: np.ndarray, threshold: float, negatives: int) -> np.ndarray:
    """The probability that noise gives a peak of this S/N, in a search where it gave `negatives` above `threshold`."""
    return -np.expm1(-(negatives + 1) * np.exp((threshold**2 - np.square(snr)) / (2 * DECAY)))


def point_source(cube: Cube, z: slice, y: int, x: int) -> tuple[float, float] | None:
    """The y and x of a lone, beam-sized dip in these channels near a pixel; None if there is no such dip."""
    box, major = box_around(cube, z, y, x, SURROUNDINGS_BEAMS), major_pixels(cube.axes)
    image = sum(np.nansum(cube.read(slab), axis=0, dtype=float) for slab in box.slabs(2**22))
    valid = image != 0
    image = -ndimage.gaussian_filter(image, 0.7 * cube.axes.beam_pixels / FWHM_PER_SIGMA, mode="constant")
    rows, columns = np.mgrid[box.slices[1:]]
    top = np.unravel_index(np.where(np.hypot(rows - y, columns - x) <= major, image, -np.inf).argmax(), image.shape)
    depth, distance = image[top], np.hypot(rows - rows[top], columns - columns[top])
    offsets = ring(RING_BEAMS * major)
    sides = ndimage.map_coordinates(image, [top[0] + offsets.imag, top[1] + offsets.real], order=1)
    scatter = estimate(np.where(valid & (distance > RING_BEAMS * major), image, np.nan), "mad", "positive")
    if depth <= 0 or (sides[:4] + sides[4:]).max() > 2 * EXTENDED * depth or depth < LOCAL_SNR * scatter:
        return None
    weights = np.maximum(image - depth / 2, 0) * (distance <= major)
    return np.average(rows, weights=weights), np.average(columns, weights=weights)
