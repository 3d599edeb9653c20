"""A user's optical or continuum image, resampled onto the pixels of a cube to lie under its contours."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning
lazy from astropy.coordinates import SkyCoord
lazy from astropy.wcs import WCS
lazy from scipy import ndimage

from daskfind.config import Config
from daskfind.core.errors import DaskfindError
from daskfind.core.window import Window
from daskfind.io.cube import Axes

NODES = 5
"""Along each side of a window, the points that go through both projections. Those between them are interpolated."""
MOST_READ = 2048
"""Along each side of a cut-out, the most pixels of the image that are read."""
SHADES = 2, 99.7
"""The percentiles of a cut-out that become white and black."""


@dataclass(frozen=True)
class Backdrop:
    """The first plane of HDU `number` of a FITS file. Get one from `open`. It is cheap to send to a worker."""

    path: Path
    number: int

    @classmethod
    def open(cls, path: str | PathLike[str]) -> Backdrop:
        """The first image in the file that has sky coordinates."""
        with _opened(path := Path(path).expanduser()) as hdus:
            for number, hdu in enumerate(hdus):
                if hdu.is_image and len(hdu.shape) >= 2 and _sky_of(hdu, hdus).has_celestial:
                    return cls(path, number)
        raise DaskfindError(f"{path} holds no image with sky coordinates")

    def meshes(self, axes: Axes, windows: Sequence[Window]) -> np.ndarray:
        """Where each window of a cube lies in the image: its (y, x) there, of shape (windows, 2, NODES, NODES)."""
        if not (axes.has_sky and axes.frame_name):
            raise DaskfindError(f"{self.path} cannot be shown: the cube has no sky coordinates")
        ends = np.array([(window.start, window.stop) for window in windows], float).reshape(-1, 2, 3) - 0.5
        _, y, x = np.linspace(ends[:, 0], ends[:, 1], NODES).T
        x, y, z = np.broadcast_arrays(x[:, None, :], y[:, :, None], ends[:, :, :1].mean(axis=1, keepdims=True))
        places = SkyCoord(*axes.sky(x, y, z), unit="deg", frame=axes.frame)
        with _opened(self.path) as hdus:
            return np.stack(_sky_of(hdus[self.number], hdus).world_to_pixel(places)[::-1], axis=1)

    def cutouts(self, meshes: np.ndarray, size: int) -> list[np.ndarray]:
        """The image over each window, as `size` × `size` shades from 0 to 1; NaN where it has no pixel."""
        at = (np.arange(size) + 0.5) * (NODES - 1) / size
        weights = np.maximum(1 - abs(at[:, None] - np.arange(NODES)), 0)
        with _opened(self.path) as hdus:
            return [_shaded(_resampled(hdus[self.number], weights @ mesh @ weights.T)) for mesh in meshes]


def backdrop_file(config: Config) -> Path | None:
    """The image that the settings name for this."""
    return config.output.report_image or config.input.continuum


@contextmanager
def _opened(path: Path) -> Iterator[fits.HDUList]:
    try:
        with warnings.catch_warnings(action="ignore", category=AstropyWarning), fits.open(path) as hdus:
            yield hdus
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise DaskfindError(f"cannot read the image {path}: {' '.join(str(error).split())[:200]}") from None


def _sky_of(hdu: Any, hdus: fits.HDUList) -> WCS:
    return WCS(hdu.header, hdus, naxis=2)


def _resampled(hdu: Any, pixels: np.ndarray) -> np.ndarray:
    """The image at `pixels`, of shape (2, y, x), and averaged first where its own are finer."""
    shape = np.array(hdu.shape[-2:])
    inside = ((pixels >= -0.5) & (pixels <= shape[:, None, None] - 0.5)).all(axis=0)
    values = np.full(inside.shape, np.nan, np.float32)
    if inside.any():
        wanted = pixels[:, inside]
        start = np.maximum(wanted.min(axis=1).astype(int), 0)
        stop = np.minimum(wanted.max(axis=1).astype(int) + 2, shape)
        stride = -(-int((stop - start).max()) // MOST_READ)
        rows, columns = map(slice, start.tolist(), stop.tolist(), (stride, stride), strict=True)
        image = np.asarray(hdu.section[(0,) * (len(hdu.shape) - 2) + (rows, columns)], np.float32)
        width = max(round(np.nanmedian(np.hypot(*np.diff(pixels))) / stride), 1)
        known = np.isfinite(image)
        total, share = (
            ndimage.map_coordinates(
                ndimage.uniform_filter(plane, width | 1), (wanted - start[:, None]) / stride, order=1, mode="nearest"
            )
            for plane in (np.where(known, image, 0), known.astype(np.float32))
        )
        values[inside] = np.divide(total, share, out=np.full_like(total, np.nan), where=share > 0.5)
    return values


def _shaded(values: np.ndarray) -> np.ndarray:
    """Stretched so that the sky's noise, a faint disc and a bright core all show."""
    if not (known := values[np.isfinite(values)]).size:
        return values
    low, sky, high = np.percentile(known, [SHADES[0], 50, SHADES[1]])
    soft = max(sky - low, (high - sky) / 100) or 1.0
    black = np.arcsinh(max((high - sky) / soft, 3))
    return np.clip((np.arcsinh((values - sky) / soft) + 1) / (black + 1), 0, 1)
