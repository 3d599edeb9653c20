"""The catalogue in each of its formats. Rows are printed from one format string, for speed."""

import re
import time
from collections.abc import Iterator
from html import escape
from pathlib import Path

import astropy.units as u
from astropy.table import Column, Table

import daskfind
from daskfind.config import Config
from daskfind.core.files import atomic
from daskfind.io.cube import Axes

CREATOR = f"daskfind {daskfind.__version__}"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TXT_HEADER_LINE = 18  # where SoFiA-image-pipeline looks for the columns' names


def write_catalogue(path: Path, catalogue: Table, axes: Axes, config: Config) -> None:
    """In the format that the suffix names."""
    match path.suffix:
        case ".xml":
            write_lines(path, _votable(catalogue, axes, config))
        case ".txt":
            write_lines(path, _fixed_width(catalogue))
        case ".sql":
            write_lines(path, _sql(catalogue))
        case _:
            from daskfind.io.tables import write_table

            table = Table(catalogue, copy=False, meta=dict(catalogue.meta))
            table.meta.pop("warnings", None)
            table.meta["comments"] = [line.encode("unicode_escape").decode() for line in _warnings(catalogue)]
            write_table(table, path)


def write_lines(path: Path, lines: Iterator[str]) -> None:
    with atomic(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)


def unit_text(unit: u.UnitBase | None) -> str:
    """A unit without spaces, as SoFiA spells it: `Jy/beam`, `Jy*m/s`. Empty for none."""
    if unit is None or unit == u.one:
        return ""
    powers = sorted(zip(unit.bases, unit.powers, strict=True), key=lambda term: -term[1])
    text = "".join(f"{'*' if power > 0 else '/'}{base ** abs(power)}" for base, power in powers)
    return f"{unit.scale:g}{text}".removeprefix("1*")


def _warnings(catalogue: Table) -> list[str]:
    return list(dict.fromkeys(catalogue.meta.get("warnings", ())))


def _rows(catalogue: Table, names: list[str]) -> Iterator[tuple]:
    """The rows as plain values, with `names` in place of the first column."""
    for start in range(0, len(catalogue), 10_000):
        part = slice(start, start + 10_000)
        yield from zip(
            names[part], *(column.data[part].tolist() for column in catalogue.columns[1:].values()), strict=True
        )


def _votable(catalogue: Table, axes: Axes, config: Config) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="utf-8"?>'
    yield '<VOTABLE version="1.4" xmlns="http://www.ivoa.net/xml/VOTable/v1.3">\n<RESOURCE>'
    yield f"<DESCRIPTION>Sources found by {CREATOR}</DESCRIPTION>"
    yield from (f"<INFO{_attributes(name='warning', value=line)}/>" for line in _warnings(catalogue))
    if axes.frame_name:
        yield f"<COOSYS{_attributes(ID='frame', system=axes.frame_name, equinox=axes.equinox)}/>"
    frame = {key: value for key, value in catalogue.meta.items() if key.isupper()}
    about = {"Time": time.strftime("%a, %d %b %Y, %H:%M:%S", time.gmtime()), "Creator": CREATOR}
    for name, value in (about | frame | config.flat()).items():
        yield f'<PARAM{_attributes(name=name, datatype="char", arraysize="*")} value="{_xml(_setting(value))}"/>'
    yield '<TABLE name="sources">'
    yield from (_field(column, framed=bool(axes.frame_name)) for column in catalogue.itercols())
    yield "<DATA><TABLEDATA>"
    row = "<TR>" + "<TD>%s</TD>" * len(catalogue.columns) + "</TR>"
    yield from (row % values for values in _rows(catalogue, [_xml(name) for name in catalogue["name"].tolist()]))
    yield "</TABLEDATA></DATA>\n</TABLE>\n</RESOURCE>\n</VOTABLE>"


def _field(column: Column, *, framed: bool) -> str:
    datatype = {"f": "double", "i": "long", "U": "char"}[column.dtype.kind]
    ucd = column.meta.get("ucd", "")
    attributes = _attributes(
        name=column.name,
        datatype=datatype,
        arraysize=max(column.itemsize // 4, 2) if datatype == "char" else None,
        unit=column.unit and _vo_unit(column.unit),
        ucd=ucd,
        ref="frame" if framed and column.unit == u.deg and ucd != "pos.posAng" else None,
    )
    return f"<FIELD{attributes}><DESCRIPTION>{_xml(column.description or '')}</DESCRIPTION></FIELD>"


def _vo_unit(unit: u.UnitBase) -> str:
    try:
        return unit.to_string("vounit")
    except ValueError:  # a unit that the standard lacks
        return unit.to_string()


def _setting(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_setting, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _attributes(**values: object) -> str:
    return "".join(f' {name}="{_xml(str(value))}"' for name, value in values.items() if value)


def _xml(text: str) -> str:
    return escape(_NOT_XML.sub("?", text)).encode("ascii", "xmlcharrefreplace").decode()


def _fixed_width(catalogue: Table) -> Iterator[str]:
    """Each value ends under the end of its column's name."""
    names = ['"' + name.replace('"', '""') + '"' for name in catalogue["name"].tolist()]
    columns = list(catalogue.itercols())
    units = [unit_text(column.unit) or "-" for column in columns]
    widths = [max(len(unit) + 1, 17) for unit in units]
    widths[0] = max(map(len, ["name", *names])) + 2
    notes = ["Source catalogue", f"Creator: {CREATOR}", "The rows below give each column's number, name and unit."]
    yield from (f"# {note}".rstrip() for note in (notes + [""] * _TXT_HEADER_LINE)[: _TXT_HEADER_LINE - 1])
    for cells in (range(1, len(columns) + 1), catalogue.colnames, units):
        yield "#" + "".join(f"{cell:>{width}}" for cell, width in zip(cells, widths, strict=True))[1:]
    yield ""
    row = "".join(f"%{w}{'.10g' if c.dtype.kind == 'f' else 's'}" for c, w in zip(columns, widths, strict=True))
    yield from (row % values for values in _rows(catalogue, names))


def _sql(catalogue: Table) -> Iterator[str]:
    """For MySQL, MariaDB and SQLite. `measure.prefix` admits no backslash, on which they differ."""
    types = {"f": "DOUBLE PRECISION", "i": "BIGINT", "U": "VARCHAR(255)"}
    yield f"-- Source catalogue\n-- Creator: {CREATOR}\n\nCREATE TABLE IF NOT EXISTS `SoFiA-Catalogue` ("
    yield from (f"\t`{column.name}` {types[column.dtype.kind]}," for column in catalogue.itercols())
    yield "\tPRIMARY KEY (`id`)\n);\n\nBEGIN;"
    names = ["'" + name.replace("'", "''") + "'" for name in catalogue["name"].tolist()]
    for name, *numbers in _rows(catalogue, names):
        values = ", ".join(map(str, numbers)).replace("nan", "NULL")
        yield f"INSERT INTO `SoFiA-Catalogue` VALUES ({name}, {values});"
    yield "COMMIT;"
