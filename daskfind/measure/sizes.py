"""Sizes and angles on the sky, without the beam."""

import numpy as np
from numpy.typing import ArrayLike

from daskfind.core.arrays import Columns
from daskfind.core.constants import FWHM_PER_SIGMA
from daskfind.io.cube import Axes

RESOLVED = 0.5
"""A source has an angle and an inclination if its major axis is above this many beams, and above √(`NOISY` / S/N)."""
NOISY = 8.0
"""Noise alone makes about one point source in twenty seem that large."""


def deconvolved(
    axes: Axes, moments: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray, snr: np.ndarray
) -> Columns:
    """The sizes and orientations of Gaussians on the sky, without the beam.

    Parameters
    ----------
    axes : Axes
        Of a cube with sky coordinates and a beam.
    moments : ndarray of shape (n, 2, 2)
        The Gaussians' covariance along x and y, in pixels².
    x, y, z, snr : ndarray of shape (n,)
        Their centres in pixels, and their signal-to-noise ratios.

    Returns
    -------
    dict of ndarray
        `size_maj` and `size_min`, the FWHM in arcsec, which is 0 along an axis that is no wider than the beam; `pa` in
        degrees east of north, from 0 to 180; and `inclination`, that of a thin round disc in degrees. The last two are
        NaN for a source that is not resolved.
    """
    steps, beam = sky_steps(axes, x, y, z), beam_covariance(axes, z)
    (ee, en), (_, nn) = np.moveaxis(steps @ (moments - beam) @ steps.swapaxes(1, 2), 0, 2)
    mean, contrast = (ee + nn) / 2, np.hypot((nn - ee) / 2, en)
    major, minor = np.sqrt(np.maximum([mean + contrast, mean - contrast], 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        in_beams = major / np.sqrt(np.sqrt(np.linalg.det(steps @ beam @ steps.swapaxes(1, 2))))
        known = np.where(in_beams > np.fmax(RESOLVED, np.sqrt(NOISY / snr)), 1, np.nan)
        return {
            "size_maj": FWHM_PER_SIGMA * major,
            "size_min": FWHM_PER_SIGMA * minor,
            "pa": np.degrees(np.arctan2(2 * en, nn - ee)) / 2 % 180 * known,
            "inclination": np.degrees(np.arccos(minor / major)) * known,
        }


def sky_steps(axes: Axes, x: ArrayLike, y: ArrayLike, z: ArrayLike) -> np.ndarray:
    """The arcseconds east and north (rows) of a pixel's step along x and y (columns), as shape (..., 2, 2)."""
    steps = []
    for dx, dy in (0.5, 0), (0, 0.5):
        before, after = (np.radians(axes.sky(np.add(x, s * dx), np.add(y, s * dy), z)) for s in (-1, 1))
        steps.append(_direction(*after) - _direction(*before))
    lon, lat = np.radians(axes.sky(x, y, z))
    compass = np.stack([_direction(lon + np.pi / 2, 0 * lat), _direction(lon, lat + np.pi / 2)], axis=-2)
    return 3600 * np.degrees(compass @ np.stack(steps, axis=-1))


def beam_covariance(axes: Axes, z: np.ndarray) -> np.ndarray:
    """The beam's second moments along x and y in channels `z`, in pixels², as shape (n, 2, 2).

    An imager's beam is fixed on its grid of pixels, with an angle from the north at the middle of the field.
    """
    assert axes.beams is not None
    major, minor, angle = axes.beams[np.rint(z).astype(int).clip(0, len(axes.beams) - 1)].T
    sin, cos = np.sin(np.radians(angle)), np.cos(np.radians(angle))
    on_sky = np.moveaxis(np.array([[major * sin, minor * cos], [major * cos, -minor * sin]]), 2, 0) / FWHM_PER_SIGMA
    header = axes.header
    middle = ((header[f"NAXIS{n}"] - 1) / 2 for n in (1, 2, 3))
    in_pixels = np.linalg.inv(sky_steps(axes, *middle)) @ on_sky
    return in_pixels @ in_pixels.swapaxes(1, 2)


def _direction(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)
