"""Moment maps, spectra and position-velocity slices as arrays, for files and figures alike."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import astropy.units as u
import numpy as np

from daskfind.config import Config
from daskfind.core.mask import Mask, bounds, boxes
from daskfind.core.window import Window
from daskfind.io.cube import Cube
from daskfind.measure import projections
from daskfind.measure.calibration import Calibration
from daskfind.measure.catalogue import pixel_origin
from daskfind.measure.line import Line
from daskfind.measure.patch import Patch, patches, strips

MOMENT_COLUMNS = "rms", "f_sum"
"""What moment maps need of a source, beside its id and its bounds."""
_HI_COLUMN = 1.823e18  # atoms per cm² for each K km/s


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

    Parameters
    ----------
    cube : Cube
        As `Run.cube` gives it.
    mask : array of shape (z, y, x), or Mask
        The source ids by voxel, such as `Run.mask`. An array says nothing of the wider aperture in which a search
        may have summed fluxes, so spectra then cover the mask alone. `Imager.of` knows that aperture.
    config : Config
        The settings of the search, such as `Run.config`.

    Attributes
    ----------
    units : dict
        The unit of each map, of `cube` and `pv`, and of a spectrum's `spectral` and `f_sum`.
    """

    def __init__(self, cube: Cube, mask: Any, config: Config) -> None:
        self.cube, self.config, self.settings = cube, config, config.output
        self.mask: Any = mask if isinstance(mask, Mask) else _ArrayMask(mask)
        self.origin = pixel_origin(cube, config.measure)
        self.calibration = calibration = Calibration(cube.axes, cube.shape[0], config.measure)
        voxel, spectral = calibration.units["voxel"], calibration.units["spectral"]
        self.units = dict.fromkeys(["cube", "pv", "pv_min"], voxel) | dict.fromkeys(
            ["mom1", "mom2", "spectral"], spectral
        )
        self.units |= {"mom0": voxel * spectral, "f_sum": calibration.units["density"], "nhi": u.cm**-2}
        # Moment 0 is per the header's one beam, also where each channel has its own.
        beams = calibration.header_beam_area / calibration.beam_area if u.beam in voxel.bases else 1
        self._steps = calibration.step * beams

    @classmethod
    def of(cls, run: Any) -> Imager:
        """The imager of a finished search, from `find` or `open_run`."""
        return cls(run.cube, run.sources.mask, run.config)

    def cubelets(self, sources: Any) -> Iterator[Cubelet]:
        """The surroundings of some rows of the catalogue, in their order."""
        own, channels = [self.box(source) for source in sources], max(self.settings.margin_z, self.mask.margin_z)
        pixels = (max(self.settings.margin_xy, int(self.mask.margin_of(box))) for box in own)
        windows = [box.grown((channels, sky, sky)) for box, sky in zip(own, pixels, strict=True)]
        return map(partial(Cubelet, self), sources, self.patches(windows, own), strict=False)

    def field(self, catalogue: Any, window: Window | None = None) -> Maps:
        """The maps of all sources, over a window of the cube or all of it. Only their boxes are read.

        Where a source lies alone, these are the maps of its cubelet. `snr` is left blank.
        """
        window = window or Window.whole(self.cube.shape)
        sources, y0 = boxes(catalogue, *MOMENT_COLUMNS), window.start[1] + self.origin[1]
        pixels = np.zeros(window.shape[1:], projections.PIXEL)
        near = sources[(sources["y_max"] >= y0) & (sources["y_min"] < y0 + window.shape[1])]
        parts = [(source, part) for source in near if (part := self.box(source) & window).size]
        for (source, _), patch in zip(parts, self.patches([part for _, part in parts]), strict=True):
            self.add_moments(patch, source, pixels, window)
        return _maps(pixels, np.nan)

    @cached_property
    def column_factors(self) -> np.ndarray | None:
        """For each channel, the H I column density in cm⁻² of one unit of moment 0.

        None unless the line is H I and the voxels convert to a brightness temperature T. The gas is taken to be
        optically thin: N = 1.823e18 (1 + z) ∫ T dv, with v in km/s in the source's frame (Meyer et al. 2017).
        """
        axes, voxel, z = self.cube.axes, self.units["cube"], np.arange(self.cube.shape[0])
        if not (line := Line.of(axes, self.config.physical)).is_hi:
            return None
        brightness = np.ones(len(z)) * voxel
        if axes.pixel_size is not None and u.pix in voxel.bases:
            brightness = brightness * u.pix / axes.pixel_size**2
        elif axes.pixel_size is not None and u.beam in voxel.bases and axes.beam:
            brightness = brightness * u.beam / (self.calibration.header_beam_area * axes.pixel_size**2)
        if not brightness.unit.is_equivalent((u.K, u.Jy / u.sr)):
            return None
        kelvin = brightness.to_value(u.K, u.brightness_temperature(line.frequency(z) * u.Hz))
        return _HI_COLUMN * (1 + line.redshift(z)) * kelvin * line.channel_kms(z) / self.calibration.step

    def box(self, source: Any) -> Window:
        """A source's bounding box in the cube."""
        return bounds(source).shifted(-start for start in self.origin)

    def patches(self, windows: Sequence[Window], own: Sequence[Window] = ()) -> Iterator[Patch]:
        """Only given their sources' `own` boxes do they hold the apertures; otherwise spectra cover the mask alone."""
        return patches(self.cube, self.mask, windows, self.calibration.scale, boxes=own)

    def add_moments(self, patch: Patch, source: Any, pixels: np.ndarray, window: Window) -> None:
        """Add one source to `pixels`, which covers `window` on the sky. This is the one rule of all moment maps."""
        rms = float(source["rms"])
        threshold = self.settings.moment_threshold * rms if rms > 0 else 0.0
        sign = -1.0 if "f_sum" in source.dtype.names and source["f_sum"] < 0 else 1.0
        for piece in patch.columns():
            z, (_, y, x) = piece.window.slices[0], piece.window.start
            corner = y - window.start[1], x - window.start[2]
            spectral, steps = self.calibration.spectral[z], self._steps[z]
            projections.add_moments(
                piece.data, piece.labels, int(source["id"]), sign, threshold, spectral, steps, corner, pixels
            )


@dataclass(frozen=True)
class _ArrayMask:
    ids: Any
    margin_z = 0

    def margin_of(self, _: Window) -> float:
        return 0.0

    def read(self, window: Window) -> np.ndarray:
        return np.asarray(self.ids[window.slices], np.int32)


class Cubelet:
    """One source with `output.margin_xy` and `output.margin_z` around it. Its pictures cover `window` of the cube."""

    def __init__(self, imager: Imager, source: Any, patch: Patch) -> None:
        self.imager, self.source, self.label = imager, source, int(source["id"])
        self.patch, self.window = patch, patch.window

    def maps(self) -> Maps:
        """The moment maps of this source alone."""
        return Maps(*map(np.concatenate, zip(*self.map_strips(), strict=True)))

    def map_strips(self) -> Iterator[Maps]:
        """The same maps, some rows at a time."""
        for strip in strips(self.window.shape):
            window = strip.shifted(self.window.start)
            patch = self.patch if window == self.window else next(self.imager.patches([window]))
            pixels = np.zeros(window.shape[1:], projections.PIXEL)
            self.imager.add_moments(patch, self.source, pixels, window)
            yield _maps(pixels, float(self.source["rms"]))

    def column_density(self, mom0: np.ndarray) -> np.ndarray | None:
        """This source's moment 0 as atoms of H I per cm²; None if the cube does not allow it."""
        if (factors := self.imager.column_factors) is None:
            return None
        channel = self.source["z"] - self.imager.origin[0]
        return mom0 * np.float32(np.interp(channel, np.arange(len(factors)), factors))

    def spectrum(self, *, aperture: bool = False) -> Spectrum:
        """Summed where `f_sum` is; or, with `aperture`, over the outline of that on the sky in every channel."""
        flux, count = np.zeros((2, self.window.shape[0]))
        for piece in self.patch.columns():
            projections.add_spectrum(piece.data, piece.apertures, self.label, aperture, flux, count)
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
            projections.add_channels(piece.data, edges - z, corner, step, sums, counts)
        return np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)

    def pv(self, *, minor: bool = False, mask: bool = False) -> np.ndarray:
        """The position-velocity slice; shape (z, offset), in steps of one pixel, with the centroid in the middle.

        Parameters
        ----------
        minor : bool
            Cut at right angles to `kin_pa` rather than along it.
        mask : bool
            Cut through the mask rather than the cube. The result is true where it is mostly this source's.
        """
        reach, angle = max(self.window.shape[1:]) // 2, math.radians(self.source["kin_pa"] + 90 * minor)
        y, x = self.source["y"] - self.imager.origin[1], self.source["x"] - self.imager.origin[2]
        cut, covered = np.zeros((self.window.shape[0], 2 * reach + 1), np.float32), np.zeros(2 * reach + 1)
        for piece in self.patch.columns():
            values = (piece.labels == self.label).astype(np.float32) if mask else piece.data
            projections.add_slice(values, (y - piece.window.start[1], x - piece.window.start[2]), angle, cut, covered)
        return cut >= 0.5 if mask else np.where(covered > 1 - 1e-9, cut, np.nan)


def _maps(pixels: np.ndarray, rms: float) -> Maps:
    with np.errstate(divide="ignore", invalid="ignore"):
        mom1 = np.where(pixels["weight"] > 0, pixels["mean"], np.nan)
        mom2 = np.where(
            (pixels["weight"] > 0) & (pixels["squares"] > 0), np.sqrt(pixels["squares"] / pixels["weight"]), np.nan
        )
        snr = pixels["sum"] / ((rms or np.nan) * np.sqrt(pixels["chan"]))
    values = pixels["mom0"], mom1, mom2, pixels["chan"], snr
    return Maps(*map(np.array, values, MAP_TYPES.values(), strict=False))
