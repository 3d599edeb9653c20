"""The optional columns that help a match: magnitudes, position errors and velocities."""

import numpy as np
from astropy.table import Table

from daskfind.core.constants import LIGHT_KMS
from daskfind.io.tables.columns import numbers, plain_name
from daskfind.io.tables.velocities import VelocityColumn

# Patterns for plain names, the most telling first.
MAGNITUDES = ["mag|magnitude", r"(?!e[a-z]?mag|.*(err|sig|unc|flag|image)).*mag.*"]
ERRORS = [
    "pos(ition)?(al)?(err(or)?|unc|sigma)|(e|err|error|sigma)pos|radecerr|errmaj",
    "errx|era(j2000|icrs)?|raerr(or)?",
    "snr",
]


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


def velocities(table: Table, column: VelocityColumn) -> np.ndarray:
    """cz in km/s, with NaN for 0 and −1, which stand for "not measured", and for frequencies that H I cannot have."""
    redshifts = column.redshifts(table)
    redshifts[np.isin(numbers(table, column.name), [0, -1])] = np.nan
    if column.convention == "frequency":
        redshifts[(redshifts < -0.01) | (redshifts > 6)] = np.nan
    return LIGHT_KMS * redshifts
