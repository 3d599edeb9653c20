"""The optional columns that help a match: magnitudes, position errors and velocities."""

import logging
import re

import numpy as np
from astropy import units as u
from astropy.table import Table

from daskfind.core.constants import HI_HZ, LIGHT_KMS
from daskfind.core.errors import DaskfindError
from daskfind.io.tables.columns import named_column, numbers, plain_name, unit_of

log = logging.getLogger(__name__)

SOFIA_VELOCITIES = "v_opt", "v_rad", "v_app"
REDSHIFT = "redshift|z|z(spec|sp|helio|hel|best|phot)|(spec|photo)z"

# Patterns for plain names, the most telling first.
MAGNITUDES = ["mag|magnitude", r"(?!e[a-z]?mag|.*(err|sig|unc|flag|image)).*mag.*"]
ERRORS = [
    "pos(ition)?(al)?(err(or)?|unc|sigma)|(e|err|error|sigma)pos|radecerr|errmaj",
    "errx|era(j2000|icrs)?|raerr(or)?",
    "snr",
]
VELOCITIES = [
    "cz|v(opt|rad|app|hel|helio|sys|lsr)?|hrv|vel|velocity|redshift|z(spec|sp|helio|hel)|specz|freq(uency)?",
    REDSHIFT,
]


def choose(table: Table, name: str | None, patterns: list[str], what: str) -> str | None:
    """The column that the user named, no column for "none", or else the only one with a usual name."""
    if name is not None:
        return None if name.lower() == "none" else named_column(table, name)
    usable = [
        c for c in table.colnames if table[c].dtype.kind in "iuf" and table[c].ndim == 1 and not _false_z(table, c)
    ]
    for pattern in patterns:
        found = [column for column in usable if re.fullmatch(pattern, plain_name(column))]
        if len(found) > 1:
            log.warning("No %s is used, since it could be any of %s: name its column", what, ", ".join(found))
        if found:
            return found[0] if len(found) == 1 else None
    return None


def _false_z(table: Table, name: str) -> bool:
    """Whether a column named z or V is a pixel coordinate or a magnitude."""
    if plain_name(name) not in ("z", "v"):
        return False
    return bool({"x", "i", "r"} & set(map(plain_name, table.colnames))) or unit_of(table, name) in ("pix", "mag")


def magnitudes(table: Table, name: str) -> np.ndarray:
    """Magnitudes, or any measure of brightness. ±99 and the like are NaN."""
    values = numbers(table, name).astype(np.float32)
    values[np.isin(np.abs(values), np.array([99, 99.9, 99.99, 99.999, 999, 9999], np.float32))] = np.nan
    return values


def position_errors(table: Table, name: str) -> np.ndarray:
    """Position errors in any unit, since only their ratios matter; NaN where unknown."""
    values = numbers(table, name)
    if name == "err_x" and "err_y" in table.colnames:
        values = np.hypot(values, numbers(table, "err_y"))
    values[values <= 0] = np.nan
    return 1 / values if plain_name(name) == "snr" else values


def velocities(table: Table, name: str) -> np.ndarray:
    """cz in km/s, from a velocity, a redshift or the frequency of H I; NaN where unknown."""
    values, unit = numbers(table, name), unit_of(table, name)
    values[np.isin(values, [0, -1, -99, -999, -9999])] = np.nan
    from_sofia = "f_sum" in table.colnames  # elsewhere v_rad is any radial velocity, and in km/s
    if re.fullmatch(REDSHIFT, plain_name(name)):
        return LIGHT_KMS * values
    if plain_name(name).startswith("freq") or unit.endswith("Hz"):
        redshift = HI_HZ / (values * _factor(name, unit or "Hz", "Hz")) - 1
        is_hi = (redshift > -0.01) & (redshift < 6)  # else it is another line
        return np.where(is_hi, LIGHT_KMS * redshift, np.nan)
    if not unit and re.search("^z|z$|redshift", plain_name(name)) and "cz" not in plain_name(name):
        return LIGHT_KMS * values
    unit = unit or ("m/s" if from_sofia and name in SOFIA_VELOCITIES else "km/s")
    beta = values * _factor(name, unit, "km/s") / LIGHT_KMS
    if from_sofia and name == "v_rad":
        return LIGHT_KMS * beta / (1 - beta)
    if from_sofia and name == "v_app":
        return LIGHT_KMS * (np.sqrt((1 + beta) / (1 - beta)) - 1)
    return LIGHT_KMS * beta


def _factor(name: str, unit: str, wanted: str) -> float:
    try:
        return u.Unit(unit.lower() if wanted == "km/s" else unit).to(wanted)
    except ValueError:
        raise DaskfindError(f"column {name!r} is in {unit}, which is no velocity or frequency") from None
