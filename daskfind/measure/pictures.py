"""Moment maps, spectra and position-velocity slices as arrays, for files and figures alike."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import astropy.units as u
import numpy as np

from daskfind.config import Config
from daskfind.core.jit import jit
from daskfind.core.mask import Mask, bounds, boxes
from daskfind.core.window import Window
from daskfind.io.cube import Cube
from daskfind.measure.calibration import Calibration
from daskfind.measure.catalogue import pixel_origin
from daskfind.measure.patch import Patch, patches, strips

# Of one pixel: its sum, moment 0 and channels; then the flux above the threshold, its mean place and squared spread.
_PIXEL = np.dtype([(name, float) for name in ("sum", "mom0", "chan", "weight", "mean", "squares")])


class Maps(NamedTuple):
    """Arrays of shape (y, x), in `Imager.units`. Outside sources `mom0` and `chan` are 0, and the others NaN."""

    mom0: np.ndarray
    mom1: np.ndarray
    mom2: np.ndarray
    chan: np.ndarray
    snr: np.ndarray


MAP_TYPES = {kind: np.int32 if kind == "chan" else np.float32 for kind in Maps._fields}


class Spectrum(NamedTuple):
    """By channel: its number, its spectral coordinate, the flux density and the pixels summed."""

    chan: np.ndarray
    spectral: np.ndarray
    f_sum: np.ndarray
    n_pix: np.ndarray


class Imager:
    """Makes pictures of a catalogue's sources from the cube that they were measured on, and their mask.

    `units` has the unit of each map, of `cube` and `pv`, and of a spectrum's `spectral` and `f_sum`.
    """

    def __init__(self, cube: Cube, mask: Mask, config: Config) -> None:
        self.cube, self.mask, self.settings = cube, mask, config.output
        self.origin = pixel_origin(cube, config.measure)
        self.calibration = calibration = Calibration(cube.axes, cube.shape[0], config.measure)
        voxel, spectral = calibration.units["voxel"], calibration.units["spectral"]
        self.units = dict.fromkeys(["cube", "pv"], voxel) | dict.fromkeys(["mom1", "mom2", "spectral"], spectral)
        self.units |= {"mom0": voxel * spectral, "f_sum": calibration.units["density"]}
        # Moment 0 is per the header's one beam, also where each channel has its own.
        beams = calibration.header_beam_area / calibration.beam_area if u.beam in voxel.bases else 1
        self._steps = calibration.step * beams

    def cubelets(self, sources: Any) -> Iterator[Cubelet]:
        """The surroundings of some rows of the catalogue."""
        margin = self.settings.margin_z, self.settings.margin_xy, self.settings.margin_xy
        windows = [self.box(source).grown(margin) for source in sources]
        return map(partial(Cubelet, self), sources, self.patches(windows), strict=False)

    def field(self, catalogue: Any, window: Window | None = None) -> Maps:
        """The maps of all sources, over a window of the cube or all of it. Only their boxes are read."""
        window = window or Window.whole(self.cube.shape)
        sources, y0 = boxes(catalogue), window.start[1] + self.origin[1]
        pixels = np.zeros(window.shape[1:], _PIXEL)
        near = sources[(sources["y_max"] >= y0) & (sources["y_min"] < y0 + window.shape[1])]
        parts = {int(source["id"]): part for source in near if (part := self.box(source) & window).size}
        for label, patch in zip(parts, self.patches(list(parts.values())), strict=True):
            self.add_moments(patch, label, 0.0, pixels, window)
        return _maps(pixels, np.nan)

    def box(self, source: Any) -> Window:
        """A source's bounding box in the cube."""
        return bounds(source).shifted(-start for start in self.origin)

    def patches(self, windows: Sequence[Window]) -> Iterator[Patch]:
        return patches(self.cube, self.mask, windows, self.calibration.scale)

    def add_moments(self, patch: Patch, label: int, threshold: float, pixels: np.ndarray, window: Window) -> None:
        """Add one source to `pixels`, which covers `window` on the sky."""
        for piece in patch.columns():
            z, (_, y, x) = piece.window.slices[0], piece.window.start
            corner = y - window.start[1], x - window.start[2]
            spectral, steps = self.calibration.spectral[z], self._steps[z]
            _add_moments(piece.data, piece.labels, label, threshold, spectral, steps, corner, pixels)


class Cubelet:
    """One source with `output.margin_xy` and `output.margin_z` around it. Its pictures cover `window` of the cube."""

    def __init__(self, imager: Imager, source: Any, patch: Patch) -> None:
        self.imager, self.source, self.label = imager, source, int(source["id"])
        self.patch, self.window = patch, patch.window

    def maps(self) -> Maps:
        return Maps(*map(np.concatenate, zip(*self.map_strips(), strict=True)))

    def map_strips(self) -> Iterator[Maps]:
        """The same maps, some rows at a time."""
        rms = float(self.source["rms"])
        threshold = self.imager.settings.moment_threshold * rms if rms > 0 else 0.0
        for strip in strips(self.window.shape):
            window = strip.shifted(self.window.start)
            patch = self.patch if window == self.window else next(self.imager.patches([window]))
            pixels = np.zeros(window.shape[1:], _PIXEL)
            self.imager.add_moments(patch, self.label, threshold, pixels, window)
            yield _maps(pixels, rms)

    def spectrum(self, *, aperture: bool = False) -> Spectrum:
        """Summed in the mask; or, with `aperture`, over the mask's outline on the sky in every channel."""
        flux, count = np.zeros((2, self.window.shape[0]))
        for piece in self.patch.columns():
            inside = piece.labels == self.label
            outline = inside.any(axis=0)
            values = piece.data[:, outline]
            used = ~np.isnan(values) & (aperture or inside[:, outline])
            flux += np.where(used, values, 0).sum(axis=1, dtype=float)
            count += used.sum(axis=1)
        z, calibration = np.arange(self.window.start[0], self.window.stop[0]), self.imager.calibration
        return Spectrum(
            z + self.imager.origin[0], calibration.spectral[z], flux * calibration.density[z], count.astype(int)
        )

    def channel_maps(self, edges: np.ndarray, step: int = 1) -> np.ndarray:
        """The mean voxel, without the mask, in bins of channels and of `step` × `step` pixels.

        Bin `n` holds the cube's channels from `edges[n]` up to `edges[n + 1]`. The shape is (bins, y, x), and NaN
        marks what is wholly blank.
        """
        _, ny, nx = self.window.shape
        sums, counts = np.zeros((2, len(edges) - 1, -(-ny // step), -(-nx // step)), np.float32)
        for piece in self.patch.slabs():
            z, y, x = piece.window.start
            corner = y - self.window.start[1], x - self.window.start[2]
            _add_channels(piece.data, edges - z, corner, step, sums, counts)
        return np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)

    def pv(self) -> np.ndarray:
        """The cut along `kin_pa`; shape (z, offset), in steps of one pixel, with the centroid in the middle."""
        reach, angle = max(self.window.shape[1:]) // 2, np.radians(self.source["kin_pa"])
        offset = np.arange(-reach, reach + 1)
        y = self.source["y"] - self.imager.origin[1] + offset * np.cos(angle)
        x = self.source["x"] - self.imager.origin[2] - offset * np.sin(angle)
        # The four pixels around each point, and their bilinear weights.
        j, i = np.add.outer((0, 0, 1, 1), np.floor(y)), np.add.outer((0, 1, 0, 1), np.floor(x))
        weights = (1 - abs(j - y)) * (1 - abs(i - x))
        corners = np.full((self.window.shape[0], *weights.shape), np.nan, np.float32)
        for piece in self.patch.columns():
            (_, y0, x0), (_, y1, x1) = piece.window.start, piece.window.stop
            held = (j >= y0) & (j < y1) & (i >= x0) & (i < x1)
            corners[:, held] = piece.data[:, j[held].astype(int) - y0, i[held].astype(int) - x0]
        corners[:, weights == 0] = 0
        return (corners * weights.astype(np.float32)).sum(axis=1)


def _maps(pixels: np.ndarray, rms: float) -> Maps:
    with np.errstate(divide="ignore", invalid="ignore"):
        mom1 = np.where(pixels["weight"] > 0, pixels["mean"], np.nan)
        mom2 = np.where(
            (pixels["weight"] > 0) & (pixels["squares"] > 0), np.sqrt(pixels["squares"] / pixels["weight"]), np.nan
        )
        snr = pixels["sum"] / ((rms or np.nan) * np.sqrt(pixels["chan"]))
    values = pixels["mom0"], mom1, mom2, pixels["chan"], snr
    return Maps(*map(np.array, values, MAP_TYPES.values(), strict=False))


@jit
def _add_moments(
    data: np.ndarray,
    labels: np.ndarray,
    label: int,
    threshold: float,
    spectral: np.ndarray,
    steps: np.ndarray,
    corner: tuple[int, int],
    pixels: np.ndarray,
) -> None:
    for z in range(data.shape[0]):
        for y in range(data.shape[1]):
            for x in range(data.shape[2]):
                if labels[z, y, x] != label or np.isnan(data[z, y, x]):
                    continue
                f, pixel = data[z, y, x], pixels[y + corner[0], x + corner[1]]
                pixel["sum"] += f
                pixel["mom0"] += f * steps[z]
                pixel["chan"] += 1
                if f > threshold and pixel["weight"] + f != 0:  # Welford's update: frequencies would swamp plain sums
                    pixel["weight"] += f
                    offset = spectral[z] - pixel["mean"]
                    pixel["mean"] += offset * (f / pixel["weight"])
                    pixel["squares"] += f * offset * (spectral[z] - pixel["mean"])


@jit
def _add_channels(
    data: np.ndarray, edges: np.ndarray, corner: tuple[int, int], step: int, sums: np.ndarray, counts: np.ndarray
) -> None:
    nz, ny, nx = data.shape
    total, count = np.empty(nx, np.float32), np.empty(nx, np.float32)
    columns = (np.arange(nx) + corner[1]) // step
    for n in range(len(edges) - 1):
        for y in range(ny):
            total[:], count[:] = 0, 0
            for z in range(max(edges[n], 0), min(edges[n + 1], nz)):
                for x in range(nx):
                    known = not np.isnan(data[z, y, x])
                    total[x] += data[z, y, x] if known else np.float32(0)
                    count[x] += np.float32(known)
            row = (y + corner[0]) // step
            for x in range(nx):
                sums[n, row, columns[x]] += total[x]
                counts[n, row, columns[x]] += count[x]
