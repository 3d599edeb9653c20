"""The user's targets: where they are, and the window and the aperture to measure them in."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import astropy.units as u
import numpy as np
from astropy.table import Table
lazy from astropy.coordinates import SkyCoord

from daskfind.config.physical import Physical
from daskfind.core.errors import DaskfindError
from daskfind.io.cube.units import LOWEST_FREQUENCY
from daskfind.io.tables import as_table, position_columns, velocity_column
from daskfind.io.tables.columns import listed, named_column, numbers, plain_name, unit_of
from daskfind.measure.distances import distances
from daskfind.measure.line import Line

log = logging.getLogger(__name__)

type Size = u.Quantity | str | float

DEFAULT_WIDTH_KMS = 200.0
_MARKS = str.maketrans({'"': "arcsec", "″": "arcsec", "'": "arcmin", "′": "arcmin"})


@dataclass(frozen=True)
class Targets:
    """Arrays with a value for each target, which is NaN where the table has none.

    Attributes
    ----------
    table : astropy.table.Table
        The user's own.
    ra, dec : ndarray
        ICRS, in degrees.
    spectral : ndarray
        The redshift or, if `by_frequency`, the observed frequency in Hz.
    width : ndarray
        The full width of the window, in km/s in the rest frame.
    radius : Quantity
        The aperture's radius, as an angle or as a length at the target. Zero is a point source's aperture.
    """

    table: Table
    ra: np.ndarray
    dec: np.ndarray
    spectral: np.ndarray
    by_frequency: bool
    width: np.ndarray
    radius: u.Quantity

    @classmethod
    def read(
        cls, targets: Any, *, width: Size, aperture: Size | None, columns: Sequence[str] | None, velocity: str | None
    ) -> Targets:
        """From whatever `as_table` takes. `width` and `aperture` are one size for all, or the name of a column."""
        table = as_table(targets)
        if not len(table):
            raise DaskfindError("the table of targets has no rows")
        try:
            ra, dec = position_columns(table, columns).icrs(table)
        except DaskfindError as error:
            raise DaskfindError(f"the targets: {error} (--target-columns names their position)") from None
        if (column := velocity_column(table, velocity)) is None:
            raise DaskfindError(
                f"the targets need a redshift, velocity or frequency: give --velocity-column, one of: {listed(table)}"
            )
        by_frequency = column.convention == "frequency"
        spectral = column.values(table) if by_frequency else column.redshifts(table)
        if by_frequency and np.any((spectral > 0) & (spectral < LOWEST_FREQUENCY)):
            raise DaskfindError(f"the targets' {column.name} is too low to be in Hz: name its unit, as in freq_mhz")
        if plain_name(column.name).removesuffix("kms") == "vrad" and column.convention == "optical":
            log.warning("warning: the targets' %s is read as cz; name radio velocities v_radio", column.name)
        widths = _sizes(table, "width", width, [u.km / u.s], "200km/s").value
        if aperture is None:
            radii = np.zeros(len(table)) * u.arcsec
        else:
            radii = _sizes(table, "aperture", aperture, [u.arcsec, u.kpc], "30arcsec or 20kpc")
        return cls(table, ra, dec, spectral, by_frequency, widths, radii)

    def __len__(self) -> int:
        return len(self.ra)

    @property
    def usual_width(self) -> float:
        return float(np.nanmedian(self.width))

    def followed_by(self, ra: np.ndarray, dec: np.ndarray) -> Targets:
        """These targets, and then the same again at other positions."""
        twice: dict[str, Any] = {name: np.tile(getattr(self, name), 2) for name in ("spectral", "width", "radius")}
        return replace(self, ra=np.append(self.ra, ra), dec=np.append(self.dec, dec), **twice)

    def positions(self, line: Line) -> tuple[np.ndarray, np.ndarray]:
        """Longitude and latitude in a cube's own frame, in degrees."""
        if line.axes.frame_name in ("ICRS", None):
            return self.ra, self.dec
        place = SkyCoord(self.ra, self.dec, unit="deg").transform_to(line.axes.frame, merge_attributes=False).spherical
        return place.lon.deg, place.lat.deg

    def channels(self, line: Line, count: int) -> np.ndarray:
        """The fractional channel of each target in a cube of `count` channels; NaN outside its band."""
        z = np.arange(count + 1) - 0.5
        along = line.frequency(z) if self.by_frequency else line.redshift(z)
        if not np.isfinite(along).all():
            raise DaskfindError(
                "the targets cannot be placed along the spectrum without the line's rest frequency: "
                "give it with --set physical.rest_frequency=1420.405752MHz, or the like"
            )
        rising = slice(None, None, 1 if along[-1] > along[0] else -1)
        return np.interp(self.spectral, along[rising], z[rising], left=np.nan, right=np.nan)

    def arcseconds(self, redshift: np.ndarray, rows: np.ndarray, settings: Physical) -> np.ndarray:
        """The apertures' radii of some rows, at these redshifts; NaN for a length at an unknown distance."""
        if self.radius.unit == u.arcsec:
            return self.radius.value[rows]
        angular_distance = distances(redshift, settings) / (1 + redshift) ** 2
        return u.rad.to(u.arcsec, self.radius[rows].to_value(u.Mpc) / angular_distance)


def _sizes(table: Table, option: str, size: Size, units: Sequence[u.UnitBase], example: str) -> u.Quantity:
    """A positive size for each row, in the first of `units` that fits. A bare number is in the very first."""
    try:
        if isinstance(size, str) and size.strip().lower() in map(str.lower, table.colnames):
            name = named_column(table, size)
            sizes = u.Quantity(numbers(table, name), unit_of(table, name))
        else:
            sizes = u.Quantity(size.translate(_MARKS) if isinstance(size, str) else size) * np.ones(len(table))
        if sizes.unit == u.one:
            sizes = sizes.value * units[0]
        sizes = sizes.to(next(filter(sizes.unit.is_equivalent, units), units[0]))
    except DaskfindError:
        raise
    except TypeError, ValueError:
        raise DaskfindError(f"the {option} must be like {example}, or a column of those, not {size!r}") from None
    usable = (sizes.value > 0) & np.isfinite(sizes.value)
    if not usable.any():
        raise DaskfindError(f"the {option} must be above zero, not {size!r}")
    return np.where(usable, sizes, np.nan)
