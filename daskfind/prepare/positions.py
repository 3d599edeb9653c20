"""A user's list of sky positions, as pixels of the cube."""

from pathlib import Path

import numpy as np

from daskfind.core.errors import DaskfindError
from daskfind.io.cube import Axes


def read_pixels(path: Path, axes: Axes, *, setting: str) -> np.ndarray:
    """Rows of (x, y), without positions that the projection cannot show. `setting` is the one that names `path`."""
    from daskfind.io.tables import read_positions

    if not axes.has_sky or axes.frame is None:
        raise DaskfindError(f"{setting} needs a cube with sky coordinates")
    sky = read_positions(path, frame=axes.frame).transform_to(axes.frame).spherical
    pixels = np.column_stack(axes.pixel(sky.lon.deg, sky.lat.deg))
    return pixels[np.isfinite(pixels).all(axis=1)]
