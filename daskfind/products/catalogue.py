"""The catalogue in each of its formats."""

from collections.abc import Iterator
from pathlib import Path

from astropy.table import Table

from daskfind.config import Config
from daskfind.io.cube import Axes
from daskfind.io.cube.header import find_axes, text
from daskfind.products.journal import latex_lines, machine_readable_lines
from daskfind.products.text import CREATOR, cells, one_line, unit_text, write_lines
from daskfind.products.votable import votable_lines
lazy from daskfind.io.tables import write_table

_TXT_HEADER_LINE = 18  # where SoFiA-image-pipeline looks for the columns' names
_TXT_WIDTH = 17  # holds a number of ten digits with its sign and exponent, and a space


def write_catalogue(path: Path, catalogue: Table, axes: Axes, config: Config) -> None:
    """Write a table of sources in the format that the suffix of `path` names."""
    meta = {key: value for key, value in catalogue.meta.items() if isinstance(value, str | int | float)}
    table = Table(
        catalogue, copy=False, meta=meta | {"comments": list(dict.fromkeys(catalogue.meta.get("warnings", ())))}
    )
    for suffix in ("", "_peak"):
        ours, theirs = axes.spectral_name + suffix, spectral_label(axes, config) + suffix
        if ours in table.colnames and ours != theirs:
            table.rename_column(ours, theirs)
    match path.suffix:
        case ".xml":
            write_lines(path, votable_lines(table, axes, config))
        case ".txt":
            write_lines(path, _fixed_width(table))
        case ".sql":
            write_lines(path, _sql(table))
        case ".tex":
            write_lines(path, latex_lines(table))
        case ".mrt":
            write_lines(path, machine_readable_lines(table))
        case _:
            table.meta["comments"] = [line.encode("unicode_escape").decode() for line in table.meta["comments"]]
            write_table(table, path)


def spectral_label(axes: Axes, config: Config) -> str:
    """What files call the spectral coordinate. SoFiA calls any VELO axis `v_app`, whatever its convention."""
    if config.output.dialect == "sofia" and axes.has_spectral:
        header = axes.original_header
        if text(header, f"CTYPE{find_axes(header)[0]}").startswith("VELO"):
            return "v_app"
    return axes.spectral_name


def _fixed_width(catalogue: Table) -> Iterator[str]:
    """Each value ends under the end of its column's name."""

    def quoted(cell: str) -> str:
        return '"' + one_line(cell).replace('"', '""') + '"'

    columns = list(catalogue.itercols())
    units = [unit_text(column.unit) or "-" for column in columns]
    widths = [
        max(map(len, [c.name, *map(quoted, c.tolist())])) + 2 if c.dtype.kind == "U" else max(len(unit) + 1, _TXT_WIDTH)
        for c, unit in zip(columns, units, strict=True)
    ]
    notes = ["Source catalogue", f"Creator: {CREATOR}", "The rows below give each column's number, name and unit."]
    yield from (f"# {note}".rstrip() for note in (notes + [""] * _TXT_HEADER_LINE)[: _TXT_HEADER_LINE - 1])
    for labels in (range(1, len(columns) + 1), catalogue.colnames, units):
        yield "#" + "".join(f"{label:>{width}}" for label, width in zip(labels, widths, strict=True))[1:]
    yield ""
    row = "".join(f"%{w}{'.10g' if c.dtype.kind == 'f' else 's'}" for c, w in zip(columns, widths, strict=True))
    yield from (row % values for values in cells(catalogue, quoted))


def _sql(catalogue: Table) -> Iterator[str]:
    """For MySQL, MariaDB and SQLite."""
    types = {"f": "DOUBLE PRECISION", "i": "BIGINT", "U": "TEXT"}
    yield f"-- Source catalogue\n-- Creator: {CREATOR}\n\nCREATE TABLE IF NOT EXISTS `SoFiA-Catalogue` ("
    yield from (
        f"\t`{c.name}` {'VARCHAR(255)' if c.name == 'name' else types[c.dtype.kind]}," for c in catalogue.itercols()
    )
    yield "\tPRIMARY KEY (`id`)\n);\n\nBEGIN;"
    for values in cells(catalogue, _sql_text, lambda _: "NULL"):
        yield f"INSERT INTO `SoFiA-Catalogue` VALUES ({', '.join(map(str, values))});"
    yield "COMMIT;"


def _sql_text(cell: str) -> str:
    """MySQL and SQLite differ on backslashes in quotes, but read hexadecimal alike."""
    if "\\" in cell or not cell.isprintable():
        return f"CAST(X'{cell.encode().hex()}' AS CHAR)"
    return "'" + cell.replace("'", "''") + "'"
