"""What all written text shares: the program's name, the spelling of units, and the rows of a table."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import astropy.units as u
import numpy as np
from astropy.table import Table

import daskfind

CREATOR = f"daskfind {daskfind.__version__}"
_ROWS_AT_ONCE = 10_000


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)


def unit_text(unit: u.UnitBase | None) -> str:
    """A unit without spaces, as SoFiA spells it and astropy reads it: `Jy/beam`, `Jy*m/s`. Empty for none."""
    if unit is None or unit == u.one:
        return ""
    terms = list(zip(unit.bases, unit.powers, strict=True))
    above = [f"{unit.scale:g}"] * (unit.scale != 1) + [f"{base**power}" for base, power in terms if power > 0]
    below = [f"{base**-power}" for base, power in terms if power < 0]
    if not above:
        return "*".join(f"{base}{power}" for base, power in terms)
    return "*".join(above) + (f"/({'*'.join(below)})" if len(below) > 1 else "".join(f"/{term}" for term in below))


def one_line(text: str) -> str:
    """The text with a space for each line break or other character that does not print."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def cells(table: Table, quote: Callable[[str], str], special: Callable[[float], object] = float) -> Iterator[tuple]:
    """The rows as plain values. Text goes through `quote`, and numbers that are not finite through `special`."""
    for start in range(0, len(table), _ROWS_AT_ONCE):
        columns = []
        for column in table.itercols():
            part = np.asarray(column)[start : start + _ROWS_AT_ONCE]
            values: list = list(map(quote, part.tolist())) if part.dtype.kind == "U" else part.tolist()
            for row in np.flatnonzero(~np.isfinite(part)) if part.dtype.kind == "f" else ():
                values[row] = special(values[row])
            columns.append(values)
        yield from zip(*columns, strict=True)
