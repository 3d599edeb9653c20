"""The catalogue for a paper: a LaTeX table of the columns that papers quote, and a machine-readable table of all."""

import io
import math
from collections.abc import Iterator

import astropy.units as u
import numpy as np
from astropy.table import Column, MaskedColumn, Table

from daskfind.products.text import CREATOR, one_line

# Of each group, the first column that the catalogue has: its heading, and its decimals where it has no error.
_PAPER_COLUMNS: tuple[dict[str, tuple[str, int | None]], ...] = (
    {"name": ("Name", None)},
    {"ra": ("RA", 5), "l": ("$l$", 5), "lon": ("Longitude", 5), "x": ("$x$", 1)},
    {"dec": ("Dec", 5), "b": ("$b$", 5), "lat": ("Latitude", 5), "y": ("$y$", 1)},
    {"cz": ("$cz$", 1), "freq": (r"$\nu$", 3), "v_rad": (r"$v_\mathrm{rad}$", 1), "v_opt": (r"$v_\mathrm{opt}$", 1)}
    | {"v_app": ("$v$", 1), "z": ("Channel", 1)},
    {"w50_kms": ("$W_{50}$", 1), "w50": ("$W_{50}$", None)},
    {"w20_kms": ("$W_{20}$", 1)},
    {"f_sum_kms": ("Flux", None), "f_sum": ("Flux", None)},
    {"distance": (r"$D_\mathrm{L}$", None)},
    {"m_hi": (r"$M_\mathrm{HI}$", None)},
    {"size_maj": ("Size", None)},
    {"pa": ("PA", 0)},
    {"inclination": ("$i$", 0)},
    {"peak_snr": ("S/N", 1)},
    {"flag": ("Flag", 0)},
    {"comment": ("Comment", None)},
)
_PAPER_UNITS = frozendict({u.Hz: u.MHz, u.m / u.s: u.km / u.s})
_ESCAPES = str.maketrans(
    {c: f"\\{c}" for c in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}"}  # the last two would extend a row's \\
)


def latex_lines(catalogue: Table) -> Iterator[str]:
    """A `longtable`, with each value rounded to its error."""
    paper, units = Table(), {}
    for group in _PAPER_COLUMNS:
        if name := next((name for name in group if name in catalogue.colnames), None):
            (heading, decimals), column = group[name], catalogue[name]
            unit = _PAPER_UNITS.get(column.unit, column.unit)
            paper[heading] = np.array(_latex_cells(column, catalogue.columns.get(f"err_{name}"), unit, decimals), str)
            units[heading] = "" if unit is None else "deg" if unit == u.deg else unit.to_string("latex_inline")
    layout = {"tabletype": None, "units": units, "header_start": r"\hline", "header_end": r"\hline\endhead"}
    layout |= {"data_end": r"\hline", "col_align": "".join("l" if c in ("Name", "Comment") else "r" for c in units)}
    paper.write(text := io.StringIO(), format="ascii.latex", latexdict=layout)
    opening, *rows, closing = text.getvalue().splitlines()
    yield rf"% Sources found by {CREATOR}. Needs \usepackage{{longtable}}."
    yield from (opening.replace("tabular", "longtable"), *rows, closing.replace("tabular", "longtable"))


def _latex_cells(column: Column, errors: Column | None, unit: u.UnitBase | None, decimals: int | None) -> list[str]:
    if column.dtype.kind == "U":
        return [one_line(text).translate(_ESCAPES) for text in column.tolist()]
    values = np.array([column, np.zeros(len(column)) if errors is None else errors], float)
    values *= column.unit.to(unit) if unit else 1
    return [_latex_number(value, error, decimals) for value, error in values.T.tolist()]


def _latex_number(value: float, error: float, decimals: int | None) -> str:
    """To two digits of the error; without one, to `decimals`, or else to three digits."""
    if not math.isfinite(value):
        return r"\ldots"
    has_error, size = 0 < error < math.inf, math.floor(math.log10(abs(value) or 1))
    if has_error or decimals is None:
        decimals = 1 - math.floor(math.log10(error)) if has_error else 2 - size
    power = size if decimals < -1 or (decimals > 5 and size < -3) else 0
    numbers = [value, error] if has_error else [value]
    text = r" \pm ".join(f"{number / 10.0**power:.{max(decimals + power, 0)}f}" for number in numbers)
    return f"${text}$" if not power else rf"${f'({text})' if has_error else text} \times 10^{{{power}}}$"


def machine_readable_lines(catalogue: Table) -> Iterator[str]:
    """The format of the CDS and of the AAS journals, which is plain ASCII. Authors fill in its title and names."""
    table = Table([_machine_readable(column) for column in catalogue.itercols()])
    if not len(table):  # astropy takes each column's width from its values, so it gets one row of blanks to drop
        table.add_row(["" if c.dtype.kind == "U" else 0 for c in table.itercols()])
    table.write(text := io.StringIO(), format="ascii.mrt")
    yield from text.getvalue().splitlines()[: None if len(catalogue) else -1]


def _machine_readable(column: Column) -> Column:
    unit, description = column.unit, column.description or column.name
    if unit is not None and u.beam in unit.bases:  # astropy's CDS units lack the beam
        unit, description = unit * u.beam, f"{description}, per beam"
    try:
        unit = unit and u.Unit(unit.to_string("cds"), format="cds")
    except ValueError:
        unit, description = None, f"{description}, in {unit}"
    values, layout = np.asarray(column), None
    if values.dtype.kind == "U":
        values = np.array(
            [one_line(text).encode("ascii", "backslashreplace").decode() for text in values.tolist()], str
        )
    elif values.dtype.kind == "f":
        layout = ".7f" if unit == u.deg else ".9E" if "em.freq" in column.meta.get("ucd", "") else ".6E"
    missing = ~np.isfinite(values) if values.dtype.kind == "f" else np.zeros(len(values), bool)
    result = MaskedColumn(values, column.name, mask=missing, unit=unit, description=description, format=layout)
    return result if missing.any() else result.filled()
