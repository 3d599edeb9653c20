"""Delimited text: CSV as spreadsheets save it, and columns in spaces, such as SoFiA's plain catalogue."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from astropy import units as u
from astropy.table import Table

from daskfind.core.errors import DaskfindError
from daskfind.io.tables.arrow import from_arrow
from daskfind.io.tables.formats import FORMULA

NUMBER = re.compile(r"""'?[+\-−]?\.?\d[\d.,:eE+\-hmsd°'"′″ ]*""")  # sexagesimal too
MISSING = ["", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none"]
HEAD_LINES = 1000
GROUPED = r"[+-]?[1-9]\d{0,2}(?:[%s]\d{3})+"  # a whole number with marks between its thousands
SPACED_THOUSANDS = "[\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]([0-9]{3})"  # as French spreadsheets write them
# A whole cell in quotes, which may hold line breaks. Any other quote is just a character, as in 12°30'15".
QUOTED = rb"""(?:^|(?<=[,;|\t \r])|(?<=\xef\xbb\xbf))"(?:[^"]++|"")*+"(?=[,;|\s]|\Z)"""
COMMENT = rb"^[ \t]*#[^\r\n]*"
LINE = re.compile(rb"""(?m)(?!\Z)(?:%b|(?:%b|[^\r\n"]++|")*+)(?:\r\n?|\n|\Z)""" % (COMMENT, QUOTED))


@dataclass(frozen=True)
class Layout:
    """How a text file holds its table. The rows begin at byte `start`."""

    delimiter: str
    names: list[str]
    units: list[str]
    start: int
    has_header: bool  # as opposed to no names, or names in a comment
    thousands: str  # the point or the comma, if the other one is surely the decimal mark


def read_layout(path: Path) -> Layout:
    """Find the delimiter, the first row and the names above it, passing over titles, rules and comments."""
    with pa.input_stream(path) as stream:
        head = [line[0] for line in islice(LINE.finditer(stream.read(2**22)), HEAD_LINES)]
    lines = [line.decode("utf-8-sig").strip(" \r\n") for line in head]
    delimiter, width = _delimiter([line for line in lines if re.match(r"(?s)(?!#).*\w", line)])
    above: list[list[str]] = []
    has_header, start = False, 0
    for raw, line in zip(head, lines, strict=True):
        cells, comment = _cells(line.lstrip("#"), delimiter), line.startswith("#")
        if len(cells) == width and re.search(r"\w", line):
            if not any(map(NUMBER.fullmatch, cells)):
                if not (comment and has_header):
                    above.append(cells)
                    has_header = not comment
            elif not comment and (2 * sum(map(bool, cells)) > width or (above and all(above[-1]))):
                break
        start += len(raw)
    units = above.pop() if len(above) > 1 and _are_units(above[-1]) else [""] * width
    names = [re.sub(f"^'(?={FORMULA})", "", name) for name in above[-1]] if above else [""] * width
    names = [name or f"col{k + 1}" for k, name in enumerate(names)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise DaskfindError(f"two columns are named {twice[0]!r}")
    rows = (_cells(line, delimiter) for line in lines if not line.startswith("#"))
    thousands = _thousands(cell for row in rows for cell in row)
    return Layout(delimiter, names, units, start, has_header, "" if (delimiter, thousands) == (",", ".") else thousands)


def spans(path: Path, start: int, size: int) -> Iterator[tuple[int, int]]:
    """Cut a file from byte `start` into spans of whole rows, each of about `size` bytes."""
    with path.open("rb") as file:
        file.seek(start)
        while text := file.read(size) + file.readline():
            stop = file.tell()
            if b'"' in text and text.count(b'"') % 2:  # within a quoted cell, if a line soon closes it
                stop = next((file.tell() for line in islice(file, HEAD_LINES) if line.count(b'"') % 2), stop)
            yield start, stop
            start = file.seek(stop)


def read_rows(path: Path, layout: Layout, span: tuple[int, int] | None = None) -> Table:
    """Every row, or those in one of the `spans`."""
    with pa.input_stream(path) as stream:
        text = stream.read_at(span[1] - span[0], span[0]) if span else stream.read()[layout.start :]
    cells = _split(text, layout)
    table = Table([from_arrow(_typed(c, layout)) for c in cells], names=layout.names, copy=False)
    for column, unit in zip(table.itercols(), layout.units, strict=True):
        column.unit = _unit(unit)
    return table


def _cells(line: str, delimiter: str) -> list[str]:
    line = re.sub(r'(?s)("[^"]*")| # .*', r"\1", line.expandtabs()).strip() if delimiter == " " else line
    rows = csv.reader(io.StringIO(line, newline=""), delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(rows, [])]


def _delimiter(lines: list[str]) -> tuple[str, int]:
    """The delimiter that cuts the most lines into one number of cells, and that number. Spaces come last."""
    if not lines:
        raise DaskfindError("it holds no rows")
    lines = [re.sub(QUOTED, b"quoted", line.encode()).decode() for line in lines]
    spaced = any(re.fullmatch(r"[-+\d.:]+( +[-+\d.:]+)+", line) for line in lines)  # typed lists mix in tabs
    for delimiters in [" "] if spaced else ["\t;|,", " "]:
        # Last lines first, so that in a tie the rows outvote a title.
        votes = {d: Counter(len(_cells(line, d)) for line in reversed(lines)).most_common(1)[0] for d in delimiters}
        if able := [d for d in delimiters if votes[d][0] > 1]:
            best = max(able, key=lambda d: votes[d][1])
            return best, votes[best][0]
    return ",", 1


def _thousands(cells: Iterable[str]) -> str:
    """The mark in 4,300 beside 150.02, and in 4.300 beside 150,02; none where the numbers do not tell."""
    fractions = (re.fullmatch(r"[+\-−]?\d*([.,])\d+", cell) for cell in cells if not re.fullmatch(GROUPED % ".,", cell))
    return {".": ",", ",": "."}.get("".join({found[1] for found in fractions if found}), "")


def _unit(text: str) -> u.UnitBase | None:
    unit = u.Unit(text.strip("[]()"), parse_strict="silent")
    return None if isinstance(unit, u.UnrecognizedUnit) or unit == u.one else unit


def _are_units(cells: list[str]) -> bool:
    return 2 * sum(cell in ("", "-", "h:m:s", "d:m:s") or _unit(cell) is not None for cell in cells) > len(cells)


def _split(text: bytes, layout: Layout) -> list[pa.ChunkedArray]:
    """Columns of trimmed text, without the comments and the rows that are wholly blank."""
    if b"#" in text:
        text = re.sub(rb"(?m)(%b)|%b" % (QUOTED, COMMENT), rb"\1", text)
    if layout.delimiter == " ":
        even, lines = io.StringIO(), (line.decode() for line in LINE.findall(text))
        csv.writer(even, delimiter=" ").writerows(_cells(line, " ") for line in lines)
        text = even.getvalue().encode()
    table = pyarrow.csv.read_csv(
        pa.py_buffer(text or b"\n"),
        pyarrow.csv.ReadOptions(column_names=layout.names),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if re.search(r"\w", row.text) else "skip",
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(layout.names, pa.string())),
    )
    columns = [pc.utf8_trim_whitespace(column) for column in table.columns]
    filled = pc.greater(pc.max_element_wise(*map(pc.binary_length, columns)), 0)
    return [column.filter(filled) for column in columns]


def _typed(text: pa.ChunkedArray, layout: Layout) -> pa.ChunkedArray:
    """Integers or floats where every cell that is not missing is one."""
    numbers = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(MISSING)), None, pc.utf8_ltrim(text, "+"))
    if not pc.all(pc.string_is_ascii(numbers)).as_py():
        numbers = pc.replace_substring_regex(pc.replace_substring(numbers, "−", "-"), SPACED_THOUSANDS, r"\1")
    if layout.thousands and pc.any(marked := pc.match_substring(numbers, layout.thousands)).as_py():
        grouped = pc.match_substring_regex(numbers, rf"^{GROUPED % layout.thousands}([.,]\d+)?$")
        if grouped.equals(marked):
            numbers = pc.replace_substring(numbers, layout.thousands, "")
    if layout.delimiter != ",":
        numbers = pc.replace_substring(numbers, ",", ".")
    for kind in pa.int64(), pa.float64():
        with suppress(pa.ArrowInvalid):
            numbers[:100].cast(kind)  # Arrow is slow to give up on a long column
            return numbers.cast(kind)
    return pc.if_else(pc.equal(text, ""), None, pc.replace_substring_regex(text, f"^'{FORMULA}", r"\1"))
