"""Writing a table, in the format that its suffix names."""

import io
import re
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Column, MaskedColumn, Table
from astropy.utils.exceptions import AstropyWarning
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from astropy.io import votable
lazy from pyarrow import csv

from daskfind.core.errors import DaskfindError
from daskfind.core.files import atomic, refuse_existing
from daskfind.io.tables.formats import FITS_BLOCK, FORMULA, SUFFIXES, SYSTEMS
lazy from daskfind.io.tables.arrow import to_arrow

BATCH_ROWS = 50_000


def write_table(table: Table, path: str | Path) -> None:
    """Write or replace a table's file, which appears whole or not at all.

    Parameters
    ----------
    table : astropy.table.Table
        Its frame is RADESYS and EQUINOX in `meta`.
    path : str or Path
        A .fits, .xml, .vot, .ecsv, .csv or .parquet file. All but CSV keep the units and the frame.
    """
    path = Path(path)
    writer = WRITERS[output_format(path)]
    with atomic(path) as partial, warnings.catch_warnings(action="ignore", category=AstropyWarning):
        writer(table, partial)


def check_outputs(
    tables: Sequence[Path | None], plot: Path | None, *others: Path, inputs: Sequence[Path], overwrite: bool
) -> None:
    """Refuse outputs that cannot or must not be written, before the work, so that none is lost. None is skipped."""
    for table in filter(None, tables):
        output_format(table)
    if plot and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise DaskfindError(f"cannot draw {plot}: its name must end in .png, .pdf or .svg")
    taken = [path.resolve() for path in inputs]
    for path in filter(None, [*tables, plot, *others]):
        if any(map(path.resolve().is_relative_to, taken)):
            raise DaskfindError(f"{path} would change an input or another output: choose another name")
        refuse_existing(path, overwrite=overwrite)
        taken.append(path.resolve())


def output_format(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise DaskfindError(f"cannot write {path}: a table's name must end in one of {', '.join(SUFFIXES)}")
    return SUFFIXES[path.suffix.lower()]


def _write_fits(table: Table, path: Path) -> None:
    table = Table(table, copy=False)
    for name, column in list(table.columns.items()):
        if column.dtype.kind == "U":  # astropy encodes only ASCII itself
            table[name] = np.char.encode(np.asarray(np.ma.filled(column, "")), "utf-8")
    table.rename_columns(table.colnames, [name.encode("ascii", "backslashreplace").decode() for name in table.colnames])
    if not all(map(_is_plain_number, table.itercols())):
        table.write(path, format="fits")
        return
    # astropy copies the whole table several times to print it, which took a sixth of a large match.
    table[:0].write(path, format="fits")
    with fits.open(path) as (primary, empty):
        empty.header["NAXIS2"] = len(table)
        path.write_text(primary.header.tostring() + empty.header.tostring(), encoding="ascii")
    rows = np.empty(BATCH_ROWS, [(column.name, column.dtype.newbyteorder(">")) for column in table.itercols()])
    with path.open("ab") as file:
        for start in range(0, len(table), BATCH_ROWS):
            batch = rows[: len(table) - start]
            for column in table.itercols():
                batch[column.name] = np.ma.filled(column.data[start : start + BATCH_ROWS], np.nan)
            file.write(batch.data)
        file.write(bytes(-file.tell() % FITS_BLOCK))


def _is_plain_number(column: object) -> bool:
    """Whether FITS stores a column as it is in memory, but for the byte order and with NaN where it is masked."""
    if not isinstance(column, Column) or column.ndim > 1:
        return False
    return column.dtype.str[1:] in ("f4", "f8") + ("i2", "i4", "i8") * (not isinstance(column, MaskedColumn))


def _write_votable(table: Table, path: Path) -> None:
    document = votable.from_table(table)
    for system, radesys in SYSTEMS.items():
        if table.meta.get("RADESYS") == radesys:
            year = table.meta.get("EQUINOX")
            equinox = f"{'B' if radesys == 'FK4' else 'J'}{year:g}" if year else None
            coosys = votable.tree.CooSys(ID="frame", system=system, equinox=equinox, config=document.config)
            document.resources[0].coordinate_systems.append(coosys)
    document.to_xml(str(path))


def _write_ecsv(table: Table, path: Path) -> None:
    plain = all(isinstance(c, np.ndarray) and c.ndim == 1 and c.dtype.kind in "biufSU" for c in table.itercols())
    header = io.StringIO()
    (table[:0] if plain else table).write(header, format="ascii.ecsv", delimiter=",")
    path.write_text(header.getvalue(), encoding="utf-8", newline="")
    if plain:
        _append_rows(table, path, guard=False)


def _write_csv(table: Table, path: Path) -> None:
    if wide := [name for name in table.colnames if table[name].ndim > 1]:
        raise DaskfindError(f"CSV cannot hold the array column {wide[0]!r}: write FITS or ECSV")
    names = (re.sub(f"^{FORMULA}", r"'\1", name).replace('"', '""') for name in table.colnames)
    header = ",".join(name if name.isidentifier() else f'"{name}"' for name in names)
    path.write_text(header + "\n", encoding="utf-8", newline="")
    _append_rows(table, path, guard=True)


def _append_rows(table: Table, path: Path, *, guard: bool) -> None:
    """Print the rows on all cores. With `guard`, text that a spreadsheet would run gets an apostrophe first."""

    def printed(start: int) -> pa.Buffer:
        columns = [to_arrow(column[start : start + BATCH_ROWS]) for column in table.itercols()]
        if guard:
            columns = [
                pc.replace_substring_regex(c, f"^{FORMULA}", r"'\1") if c.type == pa.string() else c for c in columns
            ]
        text = pa.BufferOutputStream()
        rows = pa.Table.from_arrays(columns, table.colnames)
        csv.write_csv(rows, text, csv.WriteOptions(include_header=False))
        return text.getvalue()

    with path.open("ab") as file, ThreadPoolExecutor(pa.cpu_count()) as pool:
        file.writelines(pool.map(printed, range(0, len(table), BATCH_ROWS)))


WRITERS = {
    "fits": _write_fits,
    "votable": _write_votable,
    "ecsv": _write_ecsv,
    "parquet": lambda table, path: table.write(path, format="parquet"),
    "csv": _write_csv,
}
