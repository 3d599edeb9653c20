"""The sources of a continuum image, as the cube's beam sees them. The image may have any grid, unit and beam."""

import math
from dataclasses import dataclass
from pathlib import Path

import astropy.units as u
import numpy as np
lazy from astropy.coordinates import SkyCoord
lazy from scipy import ndimage

from daskfind.core.constants import FWHM_PER_SIGMA
from daskfind.core.errors import DaskfindError
from daskfind.core.window import Grid, Window
from daskfind.io.cube import Axes, Cube, open_image
from daskfind.prepare.noise import estimate

TILE = 512
LEAST_SNR = 7.0
"""Of a peak in the image."""
SOURCE = np.dtype([("y", "f8"), ("x", "f8"), ("continuum", "f8")])


@dataclass(frozen=True)
class ContinuumImage:
    """An image, the `factor` to the cube's unit and beam, and the σ in its pixels that smooths it to that beam."""

    image: Cube
    factor: float
    sigma: float

    @classmethod
    def open(cls, path: Path, cube: Cube) -> ContinuumImage:
        image, axes = open_image(path), cube.axes
        own = image.axes
        if image.shape[0] > 1:
            raise DaskfindError(f"input.continuum must be one image, but {path} has {image.shape[0]} channels")
        if not (own.has_sky and axes.has_sky) and image.shape[1:] not in (cube.shape[1:], cube.file_shape[1:]):
            raise DaskfindError(f"{path} and the cube need sky coordinates, since they differ in shape")
        if u.one not in (own.unit, axes.unit) and not own.unit.is_equivalent(axes.unit):
            raise DaskfindError(f"{path} is in {own.unit}, which does not convert to the cube's {axes.unit}")
        factor = 1.0 if u.one in (own.unit, axes.unit) else own.unit.to(axes.unit)
        ratio = axes.beam.major * axes.beam.minor / (own.beam.major * own.beam.minor) if axes.beam and own.beam else 1
        if ratio <= 1:
            return cls(image, factor, 0.0)
        per_beam = u.beam in axes.unit.bases
        return cls(image, factor * (ratio if per_beam else 1), own.beam_pixels * math.sqrt(ratio - 1) / FWHM_PER_SIGMA)

    @property
    def tiles(self) -> Grid:
        return Grid(self.image.shape, (1, TILE, TILE))

    def sources(self, index: int, cube: Cube) -> np.ndarray:
        """The significant peaks in a tile that lie in the cube, as `SOURCE` rows in the cube's pixels and unit."""
        tile = self.tiles[index]
        beam = math.hypot(self.image.axes.beam_pixels, FWHM_PER_SIGMA * self.sigma)
        reach = math.ceil(beam)
        window = tile.grown((0, 3 * reach, 3 * reach)) & Window.whole(self.image.shape)
        (raw,) = self.image.read(window)
        values = ndimage.gaussian_filter(np.nan_to_num(raw), self.sigma, mode="constant") * self.factor
        noise = np.nan_to_num(estimate(np.where(np.isnan(raw), np.nan, values), "mad", "negative"))
        peaks = (values == ndimage.maximum_filter(values, 2 * reach + 1)) & (values > LEAST_SNR * noise)
        own = np.zeros_like(peaks)
        own[tile.within(window)[1:]] = True
        labels, count = ndimage.label(peaks)  # a source between two pixels peaks in both
        y, x = np.nonzero(peaks)
        y, x = (c[np.unique(labels[y, x], return_index=True)[1]] for c in (y, x)) if count else (y, x)
        y, x = y[own[y, x]], x[own[y, x]]
        padded = np.log(np.pad(np.maximum(values, 1e-30), 1, "edge"), dtype=float)
        dy, rise_y = _vertex(padded[y, x + 1], padded[y + 1, x + 1], padded[y + 2, x + 1])
        dx, rise_x = _vertex(padded[y + 1, x], padded[y + 1, x + 1], padded[y + 1, x + 2])
        rows = np.empty(len(y), SOURCE)
        rows["continuum"] = values[y, x] * np.exp(rise_y + rise_x)
        rows["x"], rows["y"] = self._in_cube(x + dx + window.start[2], y + dy + window.start[1], cube)
        inside = [np.abs(rows[axis] - (n - 1) / 2) < n / 2 for axis, n in zip("yx", cube.shape[1:], strict=True)]
        return rows[np.all(inside, axis=0)]

    def _in_cube(self, x: np.ndarray, y: np.ndarray, cube: Cube) -> tuple[np.ndarray, np.ndarray]:
        if not len(x):
            return x, y
        if self.image.axes.has_sky and cube.axes.has_sky:
            return cube.axes.pixel(*_converted(*self.image.axes.sky(x, y, 0), self.image.axes, cube.axes))
        _, y0, x0 = (0, 0, 0) if self.image.shape[1:] == cube.shape[1:] else cube.origin
        return x - x0, y - y0


def _converted(lon: np.ndarray, lat: np.ndarray, source: Axes, target: Axes) -> tuple[np.ndarray, np.ndarray]:
    if not (source.frame_name and target.frame_name):
        return lon, lat
    sky = SkyCoord(lon, lat, unit="deg", frame=source.frame).transform_to(target.frame, merge_attributes=False)
    return sky.spherical.lon.deg, sky.spherical.lat.deg


def _vertex(before: np.ndarray, middle: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offset of a parabola's top from the middle of three logarithms, and its rise; 0 beside a blank or an edge."""
    curvature = 2 * middle - before - after
    usable = (curvature > 0) & (np.minimum(before, after) > middle - 3) & (np.maximum(before, after) <= middle)
    offset = np.divide(after - before, 2 * curvature, np.zeros_like(middle), where=usable)
    return offset, 0.5 * curvature * offset**2
