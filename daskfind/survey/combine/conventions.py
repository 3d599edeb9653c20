"""Bringing the runs' columns to one frame, one spectral coordinate, one standard of rest and one unit."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import astropy.units as u
import numpy as np

from daskfind.core.constants import LIGHT_KMS
from daskfind.measure.distances import distances, mass_per_flux
from daskfind.measure.names import source_names
from daskfind.survey.combine.fields import SOLAR_MOTIONS, Field

log = logging.getLogger(__name__)

PIXEL_POSITIONS = frozenset(
    {axis + end for axis in "xyz" for end in ("", "_min", "_max", "_peak")} | {"z_w50", "z_wm50"}
)

type Quantities = dict[str, tuple[np.ndarray, u.UnitBase | None]]


@dataclass(frozen=True)
class Conventions:
    """What the runs differ in. Whatever they agree in stays as it is."""

    sky: bool  # to ICRS
    rest: bool  # to the barycentre
    spectral: bool  # to frequencies, with widths in Hz and fluxes in Jy Hz

    @classmethod
    def of(cls, fields: Sequence[Field]) -> Conventions:
        frames = {"ICRS" if field.is_icrs else (field.axes.frame_name, field.axes.equinox) for field in fields}
        standards = {field.standard_of_rest for field in fields}
        if len(standards) > 1 and (unknown := sorted(name or "none" for name in standards - set(SOLAR_MOTIONS))):
            log.warning("The runs' standards of rest differ, and %s is taken as barycentric", ", ".join(unknown))
        rest = len({SOLAR_MOTIONS.get(name, SOLAR_MOTIONS["BARYCENT"]) for name in standards}) > 1
        axes = {(f.axes.spectral_name, f.catalogue["f_sum"].unit) for f in fields}
        lines = {round(np.log(f.line.rest_frequency), 7) for f in fields if f.axes.spectral_name != "freq"}
        unplaced = not all(field.config.measure.wcs for field in fields)
        spectral = rest or unplaced or len(axes) > 1 or len(lines) > 1
        for field in fields:
            if spectral and field.axes.spectral_name != "freq" and field.line is not field.stated_line:
                log.warning(
                    "%s names no rest frequency, so that of H I turns its velocities into frequencies", field.label
                )
        return cls(len(frames) > 1 or unplaced, rest, spectral)

    def meta(self, fields: Sequence[Field]) -> dict[str, object]:
        """The FITS keywords that hold for the combined catalogue."""
        first, keys = fields[0].catalogue.meta, ("RADESYS", "EQUINOX", "SPECSYS", "RESTFRQ")
        meta = {k: first[k] for k in keys if k in first and all(f.catalogue.meta.get(k) == first[k] for f in fields)}
        if self.sky or ("RADESYS" not in meta and fields[0].is_icrs):
            meta = {key: value for key, value in meta.items() if key != "EQUINOX"} | {"RADESYS": "ICRS"}
        return meta | ({"SPECSYS": "BARYCENT"} if self.rest else {})

    def columns(self, field: Field) -> Quantities:
        """A run's columns and their units, without pixel positions."""
        table = field.catalogue
        columns: Quantities = {
            c.name: (np.asarray(c), c.unit) for c in table.itercols() if c.name not in PIXEL_POSITIONS
        }
        for suffix in "", "_peak":
            if f"v_app{suffix}" in columns:  # a run of format 1 gives that name to AIPS's velocities too
                columns[field.axes.spectral_name + suffix] = columns.pop(f"v_app{suffix}")
            if self.sky:
                for name in field.axes.sky_names:
                    columns.pop(name + suffix, None)
                ra, dec = field.icrs(*field.pixels(suffix))
                columns |= {f"ra{suffix}": (ra, u.deg), f"dec{suffix}": (dec, u.deg)}
            if self.spectral:
                columns.pop(field.axes.spectral_name + suffix, None)
                frequency = field.line.frequency(field.pixels(suffix)[0]) * self._doppler(field)
                columns[f"freq{suffix}"] = frequency, u.Hz
        if self.sky and not (field.is_icrs and field.config.measure.wcs):
            columns["name"] = _icrs_names(field, *(columns[name][0] for name in ("id", "ra", "dec"))), None
        if self.spectral:
            z = field.pixels()[0]
            hertz, (jy, unit) = field.width_in_hz(z), field.density_in_jy(z)
            columns |= {name: (columns[name][0] * hertz, u.Hz) for name in ("w20", "w50", "wm50")}
            columns |= {name: (columns[name][0] * hertz * jy, unit * u.Hz) for name in ("f_sum", "err_f_sum")}
        if self.rest and "cz" in columns:
            columns |= _moved(columns, field, self._doppler(field))
        return columns

    def _doppler(self, field: Field) -> np.ndarray | float:
        return field.to_barycentre(field.outlines["centroid"]) if self.rest else 1.0


def _icrs_names(field: Field, ids: np.ndarray, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """The names that the run would have given, had its cube been in ICRS."""
    header = field.axes.header
    header.update(CTYPE1="RA---SIN", CTYPE2="DEC--SIN", RADESYS="ICRS")
    header.remove("EQUINOX", ignore_missing=True)
    return source_names(field.config.measure.prefix, ids, ra, dec, replace(field.axes, cards=header.tostring()))


def _moved(columns: Quantities, field: Field, doppler: np.ndarray | float) -> Quantities:
    """The columns that follow from the redshift, in another standard of rest."""
    old = columns["cz"][0] / LIGHT_KMS
    new = (1 + old) / doppler - 1
    moved = {"cz": LIGHT_KMS * new, "distance": distances(new, field.config.physical)}
    if "m_hi" in columns:
        per_flux = np.where(columns["f_sum_kms"][0] > 0, mass_per_flux(new, moved["distance"]), np.nan)
        moved |= {"m_hi": columns["f_sum_kms"][0] * per_flux, "err_m_hi": columns["err_f_sum_kms"][0] * per_flux}
    return {name: (values, columns[name][1]) for name, values in moved.items()}
