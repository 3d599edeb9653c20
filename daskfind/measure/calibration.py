"""From sums of voxels to physical quantities, channel by channel."""

import math

import astropy.units as u
import numpy as np

from daskfind.config.output import Measure
from daskfind.io.cube import Axes

_JANSKY_UNITS = (u.Jy / u.beam, u.Jy / u.pix, u.Jy)


class Calibration:
    """The factors and units of a cube's measurements. Arrays have one value for each channel.

    A voxel times `scale` is in `units["voxel"]`. The sum of those over a channel, times `density`, is a flux density
    in `units["density"]`; times `width` too, it is a flux in `units["flux"]`. `beam_area` is in pixels, and 1 where
    the beam is unknown. Maps and spectra run along `spectral`, in steps of `step`.
    """

    def __init__(self, axes: Axes, channels: int, settings: Measure) -> None:
        z, ones = np.arange(channels, dtype=float), np.ones(channels)
        world = settings.wcs and axes.has_spectral
        spectral, step = (axes.spectral(z), axes.channel_width(z)) if world else (z * u.one, ones * u.one)
        self.spectral_name = axes.spectral_name if world else "chan"
        self.spectral, self.step = spectral.value, step.value

        self.header_beam_area = math.pi / math.log(16) * axes.beam.pixels**2 if axes.beam else 1.0
        self.beam_area = np.asarray(axes.beam_area(z)) if axes.beam else ones

        voxel, density, width = axes.unit, ones * u.one, ones * u.one
        if settings.physical:
            voxel = next((unit for unit in _JANSKY_UNITS if unit.is_equivalent(voxel)), voxel)
            density, width = self._pixel_share(voxel, axes), axes.channel_width(z)
        self.scale = float(axes.unit.to(voxel))
        self.density, self.width = density.value, width.value
        self.correlated = self.beam_area if settings.physical else ones  # as SoFiA, whose plain errors ignore the beam
        self.units = {
            "voxel": voxel,
            "density": voxel * density.unit,
            "flux": voxel * density.unit * width.unit,
            "width": width.unit if settings.physical and axes.has_spectral else u.pix,
            "spectral": spectral.unit,
        }

    def _pixel_share(self, voxel: u.UnitBase, axes: Axes) -> u.Quantity:
        """What one pixel holds of the thing that the voxels' unit is per: a beam, a pixel or a solid angle."""
        ones = np.ones_like(self.beam_area)
        if u.beam in voxel.bases and axes.beam:
            return u.beam / self.beam_area
        if u.pix in voxel.bases:
            return ones * u.pix
        if axes.pixel_size is not None and voxel.is_equivalent(u.K):
            return ones * axes.pixel_size.to(u.arcsec) ** 2
        if axes.pixel_size is not None and voxel.is_equivalent(u.Jy / u.sr):
            return ones * (axes.pixel_size**2).to(u.Jy / voxel)
        return ones * u.one
