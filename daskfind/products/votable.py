"""A table as a VOTable.

Rows are printed from one format string. For 600 sources that takes 15 ms of CPU, and astropy's writer 115 ms: 4% of the
search of the GiB that holds them, and far more in a crowded field.
"""

import re
import time
from collections.abc import Iterator
from html import escape

import astropy.units as u
from astropy.table import Column, Table

from daskfind.config import Config
from daskfind.io.cube import Axes
from daskfind.products.text import CREATOR, cells

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_SPECIAL_NUMBERS = frozendict({"nan": "NaN", "inf": "+Inf", "-inf": "-Inf"})


def votable_lines(table: Table, axes: Axes, config: Config) -> Iterator[str]:
    """With the frame as COOSYS, the settings and the table's `meta` as PARAMs, and each warning as an INFO."""
    yield '<?xml version="1.0" encoding="utf-8"?>'
    yield '<VOTABLE version="1.4" xmlns="http://www.ivoa.net/xml/VOTable/v1.3">\n<RESOURCE>'
    yield f"<DESCRIPTION>Sources found by {CREATOR}</DESCRIPTION>"
    yield from (f"<INFO{_attributes(name='warning', value=line)}/>" for line in table.meta["comments"])
    if axes.frame_name:
        yield f"<COOSYS{_attributes(ID='frame', system=axes.frame_name, equinox=axes.equinox)}/>"
    about = {"Time": time.strftime("%a, %d %b %Y, %H:%M:%S", time.gmtime()), "Creator": CREATOR}
    about |= {key: value for key, value in table.meta.items() if key != "comments"}
    for name, value in (about | config.flat()).items():
        text = _setting(value)
        yield f'<PARAM{_attributes(name=name, datatype=_text_type(text), arraysize="*")} value="{_xml(text)}"/>'
    yield '<TABLE name="sources">'
    yield from (_field(column, framed=bool(axes.frame_name)) for column in table.itercols())
    yield "<DATA><TABLEDATA>"
    row = "<TR>" + "<TD>%s</TD>" * len(table.columns) + "</TR>"
    # SoFiAX knows a missing value only as "nan", which the standard does not allow.
    spelling = _SPECIAL_NUMBERS | ({"nan": "nan"} if config.output.dialect == "sofia" else {})
    yield from (row % values for values in cells(table, _xml, lambda value: spelling[str(value)]))
    yield "</TABLEDATA></DATA>\n</TABLE>\n</RESOURCE>\n</VOTABLE>"


def _field(column: Column, *, framed: bool) -> str:
    is_text, ucd = column.dtype.kind == "U", column.meta.get("ucd", "")
    numbers = {"f": "double", "i": "long", "u": "long", "b": "boolean"}
    attributes = _attributes(
        name=column.name,
        datatype=_text_type("".join(column.tolist())) if is_text else numbers[column.dtype.kind],
        arraysize=max(column.itemsize // 4, 2) if is_text else None,
        unit=column.unit and _vo_unit(column.unit),
        ucd=ucd,
        ref="frame" if framed and column.unit == u.deg and ucd.startswith("pos") and "posAng" not in ucd else None,
    )
    return f"<FIELD{attributes}><DESCRIPTION>{_xml(column.description or '')}</DESCRIPTION></FIELD>"


def _text_type(text: str) -> str:
    return "char" if text.isascii() else "unicodeChar"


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
    return escape(_NOT_XML.sub("?", text)).replace("\r", "&#13;").encode("ascii", "xmlcharrefreplace").decode()
