"""Finding a column by its name, and reading it as numbers."""

import logging
import re
from collections.abc import Sequence

import numpy as np
from astropy.table import Table

from daskfind.core.errors import DaskfindError

log = logging.getLogger(__name__)


def plain_name(name: str) -> str:
    """A name without case, punctuation or a bracketed unit: "R.A. (deg)" is "ra"."""
    return re.sub(r"[(\[].*|[\W_]", "", name.lower())


def listed(table: Table) -> str:
    return ", ".join(table.colnames[:40]) + (", ..." if len(table.colnames) > 40 else "")


def named_column(table: Table, name: str) -> str:
    """The column that a user means by `name`, in whatever letter case."""
    found = [name] if name in table.colnames else [c for c in table.colnames if c.lower() == name.strip().lower()]
    if len(found) != 1:
        raise DaskfindError(f"no column is named {name!r}; there are: {listed(table)}")
    return found[0]


def optional_column(
    table: Table, name: str | None, patterns: Sequence[str], what: str, *, among: Sequence[str] | None = None
) -> str | None:
    """The column that the user named, none for "none", or the only one of numbers that fits the earliest pattern."""
    if name is not None:
        return None if name.lower() == "none" else named_column(table, name)
    among = table.colnames if among is None else among
    usable = [c for c in among if table[c].dtype.kind in "iuf" and table[c].ndim == 1]
    for pattern in patterns:
        found = [c for c in usable if re.fullmatch(pattern, plain_name(c))]
        if len(found) > 1:
            log.warning("No %s is used, since it could be any of %s: name its column", what, ", ".join(found))
        if found:
            return found[0] if len(found) == 1 else None
    for column in [c for c in among if re.fullmatch("|".join(patterns), plain_name(c))][:1]:
        log.warning("No %s is used, since some cells of the column %s are not plain numbers", what, column)
    return None


def unit_of(table: Table, name: str) -> str:
    """A column's unit as text, from the table or from brackets in its name; empty if it has none."""
    bracketed = re.search(r"[(\[](.*)[)\]]", name)
    return str(table[name].unit or (bracketed[1] if bracketed else "")).strip()


def numbers(table: Table, name: str) -> np.ndarray:
    """A column as a new float64 array, with NaN where it is masked or not finite."""
    column = table[name]
    if column.dtype.kind not in "iuf" or column.ndim != 1:
        odd = next((c for c in np.ma.compressed(column).astype(str) if not re.fullmatch(r"[+-]?[\d.]+", c)), "")
        raise DaskfindError(f"column {name!r} must hold one number in each row, but has {str(odd)!r}")
    values = np.array(column, dtype=float)
    values[np.ma.getmask(column) | np.isinf(values)] = np.nan
    return values
