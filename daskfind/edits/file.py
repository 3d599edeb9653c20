"""The CSV file of edits, as the report exports it and as people type or save it."""

import csv
import math
import re
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.table import Table

from daskfind.core.constants import HI_HZ
from daskfind.core.errors import DaskfindError
from daskfind.io.tables import position_columns, velocity_column
from daskfind.io.tables.columns import plain_name
from daskfind.io.tables.read import reading
lazy from daskfind.io.tables.text import MISSING

ACTIONS = "reject", "accept", "merge", "split"
LOWEST_HZ = 1e7
"""The ionosphere's limit. A lower frequency is a number in MHz or GHz that lacks its unit."""
_QUANTITY = re.compile(r"([-+]?[\d.]+(?:e[-+]?\d+)?)\s*([kmg]?hz)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"\d{1,3}([,.'\s]\d{3}){2,}")  # with one separator it could be a decimal
_HERTZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}
_GUARD = re.compile(r"^'(?='*\s*[=+\-@])")  # the apostrophe that keeps a spreadsheet from running a cell


class Edit(NamedTuple):
    """One row of the file. Numbers that it does not give are NaN.

    Attributes
    ----------
    action : {"reject", "accept", "merge", "split", ""}
        Empty for a comment alone.
    ra, dec : float
        ICRS, in degrees.
    freq : float
        In Hz.
    x, y, z : float
        Pixels of the cube's file, from 0. They stand in for coordinates that the row or the cube lacks.
    comment, group : str
        Any text, and the label that the parts of one merge share.
    line : int
        Where the row starts in the file.
    """

    action: str
    ra: float
    dec: float
    freq: float
    x: float
    y: float
    z: float
    comment: str
    group: str
    line: int


def read_edits(path: str | PathLike[str], rest_frequency: float | None = None) -> list[Edit]:
    """Read a file of edits.

    Parameters
    ----------
    path : path
        UTF-8 CSV with the columns `action`, `ra`, `dec`, `freq` and perhaps `comment` and `group`. Positions and
        velocities may also have the names and notations that `match` knows.
    rest_frequency : float, optional
        In Hz, for a file that gives velocities or redshifts. By default, that of H I.

    Returns
    -------
    list of Edit
        In the order of the file.
    """
    path = Path(path)
    with reading(path):
        text = path.read_text(encoding="utf-8-sig")
    try:
        return _edits(text.split("\n"), rest_frequency or HI_HZ)
    except (DaskfindError, csv.Error) as error:
        raise DaskfindError(f"cannot use the edits in {path}: {error}") from None


def _edits(lines: list[str], rest_frequency: float) -> list[Edit]:
    start, delimiter, names = _header(lines)
    rows = dict(_rows(lines, start + 1, delimiter, names))
    if not rows:
        return []
    cells = {name: [row[n] for row in rows.values()] for n, name in enumerate(names) if name}
    plain, empty = {plain_name(name): column for name, column in cells.items()}, [""] * len(rows)
    x, y, z = (_numbers(plain.get(axis, empty) if "x" in plain else empty, rows)[0] for axis in "xyz")
    table = Table({name: [cell.replace("−", "-") for cell in column] for name, column in cells.items()})
    ra, dec = (x * np.nan, y * np.nan) if "x" in plain and "ra" not in plain else position_columns(table).icrs(table)
    freq = _frequencies(cells, rows, rest_frequency)
    comments, groups = ([_GUARD.sub("", cell) for cell in plain.get(name, empty)] for name in ("comment", "group"))
    actions = [action.lower() for action in plain["action"]]
    numbers = (values.tolist() for values in (ra, dec, freq, x, y, z))
    return [_checked(Edit(*fields)) for fields in zip(actions, *numbers, comments, groups, rows, strict=True)]


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line with a column `action`, which passes over titles; its delimiter; and its names."""
    for number, line in enumerate(lines):
        for delimiter in ",;\t|":
            names = [name.strip() for name in next(csv.reader([line.lstrip("# ")], delimiter=delimiter), [])]
            plain = [plain_name(name) for name in names if name]
            if "action" in plain and len(plain) > 2:
                if twice := [name for name in plain if plain.count(name) > 1]:
                    raise DaskfindError(f"two columns are named {twice[0]!r}")
                return number, delimiter, [re.sub(r"(?i)^(comment|note)s?$", "comment", name) for name in names]
    raise DaskfindError("it must start with the names of its columns: action,ra,dec,freq,comment")


def _rows(lines: list[str], start: int, delimiter: str, names: list[str]) -> Iterator[tuple[int, list[str]]]:
    """The number of each row's first line, and a cell for each name."""
    reader = csv.reader((line + "\n" for line in lines[start:]), delimiter=delimiter, skipinitialspace=True)
    line, width = start + 1, len(names)
    for row in reader:
        if any(cell.strip() for cell in row) and not row[0].startswith("#"):
            if start + reader.line_num > line and re.search(rf"(?im)^({'|'.join(ACTIONS)})[{delimiter}]", row[-1]):
                raise DaskfindError(f"line {line} opens a quotation mark that it does not close")
            if any(row[width:]):
                if names[-1] != "comment":
                    raise DaskfindError(f"line {line} has more cells than there are columns: quote its comment")
                (row,) = csv.reader([lines[line - 1]], delimiter=delimiter)  # with the spaces after its commas
                row[width - 1] = delimiter.join(row[width - 1 :])
            yield line, [cell.strip() for cell in (row + [""] * width)[:width]]
        line = start + reader.line_num + 1


def _numbers(cells: list[str], lines: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's number, and the Hz in its own unit; NaN where it has none."""
    numbers = np.full((2, len(cells)), np.nan)
    for n, (cell, line) in enumerate(zip(cells, lines, strict=True)):
        if cell.lower() not in MISSING:
            plain = re.sub(r"\D", "", cell) if _THOUSANDS.fullmatch(cell) else cell.replace("−", "-").replace(",", ".")
            if not (parts := _QUANTITY.fullmatch(plain)) or parts[1].count(".") > 1:
                raise DaskfindError(f"line {line} has {cell[:40]!r} where a plain number belongs")
            numbers[:, n] = float(parts[1]), _HERTZ.get((parts[2] or "").lower(), np.nan)
    return numbers[0], numbers[1]


def _frequencies(cells: dict[str, list[str]], lines: Iterable[int], rest_frequency: float) -> np.ndarray:
    """In Hz, from the column of frequencies or else of velocities. A cell may have its own unit, as in 1400.5 MHz."""
    names = [name for name in cells if plain_name(name).startswith("freq")] or list(cells)
    column = velocity_column(Table({name: [0.0] for name in names}))
    if column is None:
        if not {"x", "z"} <= set(map(plain_name, cells)):
            raise DaskfindError("it has no column freq, nor one of velocities or redshifts")
        return np.full(len(next(iter(cells.values()))), np.nan)
    values, hertz = _numbers(cells[column.name], lines)
    if column.convention == "frequency":
        return values * np.where(np.isnan(hertz), column.scale, hertz)
    return rest_frequency / (1 + column.redshifts(Table({column.name: values})))


def _checked(edit: Edit) -> Edit:
    if edit.action not in (*ACTIONS, "comment", ""):
        raise DaskfindError(f"line {edit.line} has the action {edit.action[:40]!r}: use one of {', '.join(ACTIONS)}")
    if math.isnan(edit.ra) and math.isnan(edit.x + edit.y):
        raise DaskfindError(f"line {edit.line} has no position")
    if edit.freq < LOWEST_HZ:
        raise DaskfindError(
            f"line {edit.line} has the frequency {edit.freq:g} Hz: give its unit, as in {edit.freq:g} MHz,"
            " or name the column freq (MHz)"
        )
    if edit.action == "merge" and not edit.group:
        raise DaskfindError(f"line {edit.line} is a merge without a group: give all its parts one label in `group`")
    return edit._replace(action="") if edit.action == "comment" else edit
