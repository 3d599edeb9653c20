"""A galaxy from the user's own cube, as clouds that can be scaled and turned."""

import numpy as np
lazy from scipy import ndimage

from daskfind.core.constants import MAD_TO_STD
from daskfind.core.errors import DaskfindError
from daskfind.core.window import Window
from daskfind.io.cube import Cube

MOST_VOXELS = 2**24
CLOUDS = 2**14
THRESHOLD = 4.0
"""The galaxy is the brightest patch above this many σ, after smoothing by a voxel."""


def template_clouds(cube: Cube) -> np.ndarray:
    """The brightest source of a small cube, with or without noise, as clouds like those of `smooth_disc`."""
    if (whole := Window.whole(cube.shape)).size > MOST_VOXELS:
        raise DaskfindError(f"the template {cube.name} has more than {MOST_VOXELS:,} voxels: cut out its galaxy")
    data = np.nan_to_num(cube.read(whole))
    smoothed = ndimage.gaussian_filter(data, 1)
    noise = -MAD_TO_STD * np.median(smoothed[smoothed < 0]) if (smoothed < 0).any() else 0
    labels, count = ndimage.label(smoothed > max(THRESHOLD * noise, 0.005 * smoothed.max(), 0))
    if not count:
        raise DaskfindError(f"the template {cube.name} holds no emission")
    own = labels == 1 + np.bincount(labels.ravel(), smoothed.ravel())[1:].argmax()
    if not (flux := data[own].clip(0).astype(float)).any() or smoothed[own].max() < 2 * THRESHOLD * noise:
        raise DaskfindError(f"the template {cube.name} holds no bright source")

    # Evenly through the flux, each cloud somewhere in its voxel.
    voxels = np.searchsorted(flux.cumsum() / flux.sum(), (np.arange(CLOUDS) + 0.5) / CLOUDS)
    places = np.argwhere(own)[voxels] + np.random.default_rng(0).uniform(-0.5, 0.5, (CLOUDS, 3))
    z, y, x = (places - places.mean(0)).T
    radius = np.hypot(x, y).max()
    return np.array([x / radius, y / radius, z / abs(z).max(), np.ones(CLOUDS)])
