"""A cube's spectral axis as the redshift of one line. The relations are those of Meyer et al. 2017."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from daskfind.config.physical import Physical
from daskfind.core.constants import HI_HZ, LIGHT_KMS
from daskfind.io.cube import Axes

HI_TOLERANCE = 5e-4
"""A rest frequency this close to that of H I is H I: headers round it as far as 1.42 GHz."""
_LIGHT = 1e3 * LIGHT_KMS


@dataclass(frozen=True)
class Line:
    """Frequencies, redshifts and rest-frame velocities along a cube's spectral axis.

    The methods take channels counted from 0, which may be fractional, and give NaN for what cannot be known.
    Nothing is moved to another standard of rest than the cube's own.

    Attributes
    ----------
    axes : Axes
        The cube's axes.
    rest_frequency : float
        The line's rest frequency in Hz, or NaN.
    """

    axes: Axes
    rest_frequency: float

    @classmethod
    def of(cls, axes: Axes, settings: Physical) -> Line:
        """The line that the settings name, or else the header."""
        return cls(axes, settings.rest_frequency or _stated_frequency(axes))

    @property
    def is_hi(self) -> bool:
        """Whether this is the 21 cm line."""
        return bool(abs(self.rest_frequency / HI_HZ - 1) < HI_TOLERANCE)

    def frequency(self, z: ArrayLike) -> np.ndarray:
        """The observed frequency in Hz."""
        if self._is_relative:
            return self._scaled_frequency(z) * self._axis_frequency
        return self._scaled_frequency(z)

    def redshift(self, z: ArrayLike) -> np.ndarray:
        """The line's redshift. An axis of velocities needs no rest frequency for it."""
        if self._is_relative and np.isnan(self.rest_frequency):
            return 1 / self._scaled_frequency(z) - 1
        return self.rest_frequency / self.frequency(z) - 1

    def channel_kms(self, z: ArrayLike) -> np.ndarray:
        """A channel's width in the rest frame of a source in it, c Δν/ν, in km/s."""
        low, high = self._scaled_frequency(np.subtract(z, 0.5)), self._scaled_frequency(np.add(z, 0.5))
        return 2 * LIGHT_KMS * abs(high - low) / (high + low)

    def recedes(self, z: ArrayLike) -> np.ndarray:
        """Whether the redshift rises from each channel to the next."""
        return self._scaled_frequency(np.add(z, 0.5)) < self._scaled_frequency(np.subtract(z, 0.5))

    @property
    def _is_relative(self) -> bool:
        return self.axes.spectral_name in ("v_rad", "v_opt", "v_app", "redshift")

    @property
    def _axis_frequency(self) -> float:
        """The frequency at which an axis of velocities is zero."""
        stated = _stated_frequency(self.axes)
        return self.rest_frequency if np.isnan(stated) else stated

    def _scaled_frequency(self, z: ArrayLike) -> np.ndarray:
        """The frequency in Hz or, on an axis of velocities, over `_axis_frequency`."""
        value = np.asarray(self.axes.spectral(z).value)
        with np.errstate(divide="ignore", invalid="ignore"):
            match self.axes.spectral_name:
                case "freq":
                    scaled = value
                case "wavenumber":
                    scaled = value * _LIGHT
                case "wave" | "wave_air":
                    scaled = _LIGHT / value
                case "v_rad":
                    scaled = 1 - value / _LIGHT
                case "v_opt":
                    scaled = 1 / (1 + value / _LIGHT)
                case "v_app":
                    scaled = np.sqrt((_LIGHT - value) / (_LIGHT + value))
                case "redshift":
                    scaled = 1 / (1 + value)
                case _:
                    scaled = value * np.nan
        return np.where(scaled > 0, scaled, np.nan)


def _stated_frequency(axes: Axes) -> float:
    header = axes.header
    return header.get("RESTFRQ") or _LIGHT / header.get("RESTWAV", np.nan)
