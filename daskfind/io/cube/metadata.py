"""Putting together what a file of any format says about its cube: header, beams and list of channels."""

from dataclasses import dataclass, replace

import astropy.units as u
import numpy as np
from astropy.io import fits

from daskfind.core.errors import DaskfindError
from daskfind.core.window import Window
from daskfind.io.cube import header as headers
from daskfind.io.cube.axes import Axes
from daskfind.io.cube.beam import BeamTable, choose_beams, is_possible, size_in_pixels
from daskfind.io.cube.standard import with_spectrum
from daskfind.io.cube.units import parse_unit

_EVEN = 0.02  # channels: a list that is this near to a straight line is that line, stored with rounding


@dataclass(frozen=True)
class Channels:
    """The coordinate of each channel, with its FITS type (FREQ, VRAD, ...) and its unit, which may be empty."""

    kind: str
    unit: str
    values: np.ndarray

    @property
    def are_even(self) -> bool:
        line = np.linspace(self.values[0], self.values[-1], len(self.values))
        return bool(abs(self.values - line).max() <= _EVEN * np.ptp(line) / max(len(line) - 1, 1))


def read_axes(header: fits.Header, *, beams: BeamTable | None = None, channels: Channels | None = None) -> Axes:
    """The axes of the Stokes I cube in an array.

    Parameters
    ----------
    header : astropy.io.fits.Header
        The header as the file has it, with NAXIS cards that fit the array.
    beams : BeamTable, optional
        Beams that the file keeps outside the header.
    channels : Channels, optional
        Spectral coordinates that the file keeps outside the header. They replace the header's.
    """
    shape = headers.cube_shape(header)
    cards, spectrum = headers.cut(headers.readable(header), Window.whole(shape)), None
    if channels and channels.kind in headers.SPECTRAL and np.isfinite(channels.values).all():
        unit, si = parse_unit(channels.unit), headers.SPECTRAL[channels.kind][1]
        if unit is not None and unit.is_equivalent(si):
            channels = Channels(channels.kind, si, unit.to(si, channels.values))
        cards = with_spectrum(cards, channels.kind, channels.unit, channels.values)
        spectrum = None if channels.are_even else channels.values
    axes = Axes(cards.tostring(), None, spectrum)
    chosen, notes = choose_beams(header, shape[0], _pixel_arcsec(axes), beams)
    return replace(axes, beams=chosen, notes=tuple(notes))


def with_given_beam(axes: Axes, beams: np.ndarray) -> Axes:
    """The axes with the user's beam, of shape (1, 3), in place of the file's."""
    if (pixel := _pixel_arcsec(axes)) and not is_possible(beams, pixel):
        size = size_in_pixels(beams, pixel)
        raise DaskfindError(
            f"input.beam is in arcsec: {beams[0, 0]:g} would be {size:.3g} pixels of {pixel:.3g} arcsec"
        )
    return replace(axes, beams=beams, notes=tuple(note for note in axes.notes if "beam" not in note))


def _pixel_arcsec(axes: Axes) -> float | None:
    return None if axes.pixel_size is None else float(axes.pixel_size.to_value(u.arcsec))
