"""Which column holds a table's redshifts, velocities or line frequencies, and in what convention."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from astropy import units as u
from astropy.table import Table

from daskfind.core.constants import HI_HZ, LIGHT_KMS
from daskfind.core.errors import DaskfindError
from daskfind.io.tables.columns import numbers, optional_column, plain_name, unit_of

# By convention: the redshift of a value in km/s or Hz, given the line's rest frequency.
REDSHIFT_OF: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "redshift": lambda z, rest: z,
    "optical": lambda v, rest: v / LIGHT_KMS,
    "radio": lambda v, rest: v / (LIGHT_KMS - v),
    "relativistic": lambda v, rest: np.sqrt((LIGHT_KMS + v) / (LIGHT_KMS - v)) - 1,
    "frequency": lambda frequency, rest: rest / frequency - 1,
}
REDSHIFT = "redshift|z|z(spec|sp|helio|hel|best|phot)|(spec|photo)z"
# Patterns for plain names, the most telling first. A daskfind catalogue has `cz` beside its cube's own coordinate.
NAMES = (
    "cz(hel|helio)?(kms)?",
    "redshift|z(spec|sp|helio|hel)|specz",
    "(v(opt|optical|rad|radio|app|hel|helio|sys|lsr)?|hrv|vel|velocity)(kms)?",
    "freq(uency)?([kmg]?hz)?",
    REDSHIFT,
)
UNIT_ENDINGS = frozendict(kms="km/s", khz="kHz", mhz="MHz", ghz="GHz")  # as in freq_mhz
SOFIA_CONVENTIONS = frozendict(v_opt="optical", v_rad="radio", v_app="relativistic")
UNKNOWN = -99, -999, -9999


@dataclass(frozen=True)
class VelocityColumn:
    """A column that places rows along the spectrum.

    Attributes
    ----------
    name : str
        The column's name.
    convention : {"redshift", "optical", "radio", "relativistic", "frequency"}
        What its numbers are.
    scale : float
        The factor that turns them into km/s, or into Hz for a frequency.
    """

    name: str
    convention: str
    scale: float = 1.0

    def values(self, table: Table) -> np.ndarray:
        """The column in km/s or Hz, or as a redshift, with NaN where it is blank, −99, −999 or −9999."""
        values = numbers(table, self.name)
        values[np.isin(values, UNKNOWN)] = np.nan
        return values * self.scale

    def redshifts(self, table: Table, rest_frequency: float = HI_HZ) -> np.ndarray:
        """Each row's redshift, or NaN. Only a column of frequencies needs the line's `rest_frequency`, in Hz."""
        with np.errstate(divide="ignore", invalid="ignore"):
            redshifts = REDSHIFT_OF[self.convention](self.values(table), rest_frequency)
        return np.where((redshifts > -1) & np.isfinite(redshifts), redshifts, np.nan)


def velocity_column(table: Table, name: str | None = None) -> VelocityColumn | None:
    """Recognise the column of redshifts, velocities or frequencies.

    Parameters
    ----------
    table : astropy.table.Table
        Only its names, types and units are looked at.
    name : str, optional
        The column to use, in any letter case, or "none". By default it is found by its name.

    Returns
    -------
    VelocityColumn or None
        None if no column has a usual name, or if several are equally likely, which a warning lists.
    """
    usable = [column for column in table.colnames if not _is_pixel_or_band(table, column)]
    name = optional_column(table, name, NAMES, "velocity", among=usable)
    if name is None:
        return None
    plain = plain_name(name)
    unit = unit_of(table, name) or UNIT_ENDINGS.get(plain[-3:], "")
    if re.fullmatch(REDSHIFT, plain) or (not unit and re.search("^z|(?<!c)z$|redshift", plain)):
        return VelocityColumn(name, "redshift")
    if plain.startswith("freq") or unit.lower().endswith("hz"):
        return VelocityColumn(name, "frequency", _scale(name, UNIT_ENDINGS.get(unit.lower(), unit or "Hz"), "Hz"))
    # Elsewhere v_rad is any radial velocity, and in km/s.
    if name in SOFIA_CONVENTIONS and (_is_catalogue(table) or unit.replace(" ", "") == "m/s"):
        ucd = str((table[name].info.meta or {}).get("ucd"))  # SoFiA's v_app stands for any axis named VELO
        convention = {"opt": "optical", "radio": "radio"}.get(ucd.rpartition(".")[2], SOFIA_CONVENTIONS[name])
        return VelocityColumn(name, convention, _scale(name, unit.lower() or "m/s", "km/s"))
    convention = "radio" if "radio" in plain else "optical"
    return VelocityColumn(name, convention, _scale(name, unit.lower() or "km/s", "km/s"))


def _is_catalogue(table: Table) -> bool:
    """Whether the table came from SoFiA or a search. `photometry` adds an `f_sum` too, beside its `limit`."""
    return ("target_f_sum" if "limit" in table.colnames else "f_sum") in table.colnames


def _is_pixel_or_band(table: Table, name: str) -> bool:
    """Whether a column named z or V is a pixel coordinate or a magnitude."""
    if plain_name(name) not in ("z", "v"):
        return False
    return bool({"x", "g", "i", "r"} & set(map(plain_name, table.colnames))) or unit_of(table, name) in ("pix", "mag")


def _scale(name: str, unit: str, wanted: str) -> float:
    try:
        return u.Unit(unit).to(wanted)
    except ValueError:
        raise DaskfindError(f"column {name!r} is in {unit}, which is no velocity or frequency") from None
