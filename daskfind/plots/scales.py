"""The units in which pictures show a cube: km/s along the spectrum, mJy, and Jy km/s."""

from dataclasses import dataclass

import astropy.units as u
import numpy as np

from daskfind.config import Config
from daskfind.core.constants import LIGHT_KMS
from daskfind.io.cube import Cube
from daskfind.measure import Calibration
from daskfind.measure.catalogue import pixel_origin
from daskfind.measure.line import Line
from daskfind.plots.contents import labelled, readable


@dataclass(frozen=True)
class Scale:
    """A quantity with a value for each channel."""

    name: str
    unit: str
    values: np.ndarray

    @property
    def label(self) -> str:
        return labelled(self.name, self.unit)


@dataclass(frozen=True)
class Scales:
    """A cube's spectral axis, and the factors that turn what an `Imager` gives into what astronomers quote.

    Attributes
    ----------
    spectral : Scale
        The axis's own velocities, or cz where the line is known, or else its own coordinate.
    voxel, density : Scale
        The factors for voxels and for spectra.
    moment, flux : Scale
        The factors that also multiply them by the channel's width, in rest-frame km/s where that is known.
    """

    spectral: Scale
    voxel: Scale
    density: Scale
    moment: Scale
    flux: Scale

    @classmethod
    def of(cls, cube: Cube, config: Config) -> Scales:
        calibration, z = Calibration(cube.axes, cube.shape[0], config.measure), np.arange(cube.shape[0])
        line, name, units = Line.of(cube.axes, config.physical), calibration.spectral_name, calibration.units
        spectral = _scale(name, calibration.spectral * units["spectral"])
        if name == "chan":
            spectral = Scale("channel", "", z + float(pixel_origin(cube, config.measure)[0]))
        elif not name.startswith("v_") and np.isfinite(redshift := line.redshift(z)).all():
            spectral = Scale("cz", "km/s", LIGHT_KMS * redshift)
        ones, kms = np.ones(len(z)), line.channel_kms(z)
        width = kms * u.km / u.s if np.isfinite(kms).all() else ones * u.one
        return cls(
            spectral,
            _scale("brightness", ones * units["voxel"]),
            _scale("flux density", ones * units["density"]),
            _scale("moment 0", width * units["voxel"]),
            _scale("flux", width * units["density"]),
        )


def _scale(name: str, quantity: u.Quantity) -> Scale:
    values, unit = readable(quantity.value, quantity.unit)
    return Scale(name, unit, values)
