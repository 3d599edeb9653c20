"""The spectrum of a point source, from a cut-out around it."""

import math
from dataclasses import dataclass

import numpy as np
lazy from scipy import ndimage

from daskfind.absorption.profiles import Noise
from daskfind.core.constants import FWHM_PER_SIGMA
from daskfind.core.window import Window
from daskfind.io.cube import Axes, Cube
from daskfind.prepare.noise.statistics import correlated_noise, measure_rows

RING_BEAMS, NOISE_BEAMS = 1.5, 3.0
"""Emission is taken from a ring of the first radius, which a point source does not reach, and noise from the second."""
EMISSION_SNR = 1.5
"""Where the ring's median is above this, the line lies in emission, and its depth is measured from that."""
WEIGHT_POWER = 8
"""Pixels count by this power of the beam. Noise is as smooth as the beam, so those far from the peak add little."""
SLAB_VOXELS = 2**22


def major_pixels(axes: Axes) -> float:
    """The FWHM of the beam's major axis, in pixels."""
    return axes.beam_pixels * (math.sqrt(axes.beam.major / axes.beam.minor) if axes.beam else 1)


def ring(radius: float) -> np.ndarray:
    """Eight offsets, as complex x + iy, around a circle."""
    return radius * np.exp(2j * np.pi * np.arange(8) / 8)


def box_around(cube: Cube, z: slice, y: float, x: float, beams: float) -> Window:
    """These channels of the square that reaches so many beams from a place, as far as they lie in the cube."""
    reach = math.ceil(beams * major_pixels(cube.axes))
    centre = Window((z.start, round(y), round(x)), (z.stop, round(y) + 1, round(x) + 1))
    return centre.grown((0, reach, reach)) & Window.whole(cube.shape)


@dataclass(frozen=True)
class Sightline:
    """A point source's spectrum in the cube's unit, less any emission around it, and its noise.

    `doubt` is how wrong that emission may be in each channel: the ring's brightest value, and 0 outside emission.
    """

    spectrum: np.ndarray
    noise: Noise
    doubt: np.ndarray

    @classmethod
    def read(cls, cube: Cube, z: slice, y: float, x: float) -> Sightline:
        """Fit the beam to each of these channels at a pixel position, and on two rings around it."""
        box, major = box_around(cube, z, y, x, NOISE_BEAMS + 1), major_pixels(cube.axes)
        places = complex(x, y) + np.concatenate([[0], ring(RING_BEAMS * major), ring(NOISE_BEAMS * major)])
        rows, columns = np.mgrid[box.slices[1:]].reshape(2, -1)
        beams = _beam(cube.axes, (columns + 1j * rows)[:, None] - places, y, x).astype(np.float32)
        weights, fitted = np.where(beams > 0.1, beams, 0) ** WEIGHT_POWER, []
        least = 0.25 * weights[:, 0] @ beams[:, 0]
        for slab in box.slabs(SLAB_VOXELS):
            data = cube.read(slab).reshape(slab.shape[0], -1)
            norms = np.isfinite(data) @ (weights * beams)
            fitted.append(np.nan_to_num(data) @ weights / np.where(norms > least, norms, np.nan))
        spectra = np.concatenate(fitted).astype(float)
        noise = Noise(*correlated_noise(spectra))
        around = spectra[:, 1:9]
        typical, most = (
            ndimage.uniform_filter1d(np.nan_to_num(values), 3)
            for values in (measure_rows(around, "median")[0], np.fmax.reduce(around, axis=1))
        )
        inside = ndimage.binary_propagation(typical > EMISSION_SNR * noise.rms, mask=typical > 0)
        return cls(spectra[:, 0] - typical * inside, noise, most * inside)


def _beam(axes: Axes, offsets: np.ndarray, y: float, x: float) -> np.ndarray:
    """The beam, with a peak of 1, at complex offsets x + iy in pixels from a place."""
    major, direction = major_pixels(axes), 1.0
    if axes.beam and axes.has_sky:
        lon, lat = axes.sky(x, y, 0)
        step, angle = axes.beam.major / 3600, math.radians(axes.beam.pa)
        tip = axes.pixel(lon + step * math.sin(angle) / np.cos(np.radians(lat)), lat + step * math.cos(angle), 0)
        direction = np.exp(1j * np.nan_to_num(np.arctan2(tip[1] - y, tip[0] - x)))
    turned = offsets / direction * FWHM_PER_SIGMA
    return np.exp(-0.5 * ((turned.real / major) ** 2 + (turned.imag * major / axes.beam_pixels**2) ** 2))
