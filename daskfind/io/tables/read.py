"""Reading a whole table, in the format that its suffix names."""

import csv
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table
from astropy.utils.exceptions import AstropyWarning
lazy import pyarrow
lazy from astropy.io import votable
lazy from pyarrow import parquet

from daskfind.core.errors import DaskfindError
from daskfind.io.tables.formats import SYSTEMS, format_of, parquet_files
lazy from daskfind.io.tables.arrow import from_parquet
lazy from daskfind.io.tables.text import read_layout, read_rows


def read_table(path: str | Path) -> Table:
    """Read a table, in the format that its suffix names.

    Parameters
    ----------
    path : str or Path
        A FITS, VOTable, ECSV or Parquet table; a CDS, IPAC or SExtractor table; or delimited UTF-8 text such as CSV
        and SoFiA's plain catalogue.

    Returns
    -------
    astropy.table.Table
        With the units that the file gives, and its frame as RADESYS and EQUINOX in `meta`.
    """
    path = Path(path)
    with reading(path):
        return READERS[format_of(path)](path)


def as_table(catalogue: Any) -> Table:
    """Turn any catalogue that a user may pass into a table.

    Parameters
    ----------
    catalogue : str, Path, astropy.table.Table, SkyCoord, or pandas or dask DataFrame
        It is neither changed nor copied.

    Returns
    -------
    astropy.table.Table
        A SkyCoord, or the first column that is one, becomes the ICRS columns `ra` and `dec`.
    """
    if isinstance(catalogue, str | Path):
        catalogue = read_table(catalogue)
    elif hasattr(catalogue, "npartitions"):
        return as_table(catalogue.compute())
    elif hasattr(catalogue, "select_dtypes"):
        catalogue = from_parquet(pyarrow.Table.from_pandas(catalogue, preserve_index=False))
    elif hasattr(catalogue, "transform_to"):
        catalogue = Table([catalogue.reshape(-1)], names=["position"])
    if not isinstance(catalogue, Table):
        raise DaskfindError(f"a catalogue is a path, a table or a dataframe, not {type(catalogue).__name__}")
    table = Table(catalogue, copy=False)
    for name in [name for name in table.colnames if hasattr(table[name], "transform_to")][:1]:
        position = table.columns.pop(name).icrs
        table["ra"], table["dec"] = position.ra.to("deg"), position.dec.to("deg")
        table.meta = {**table.meta, "RADESYS": "ICRS"}
    return table


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever is wrong with a table's file in one line."""
    if not path.exists():
        raise DaskfindError(f"{path} does not exist")
    try:
        with warnings.catch_warnings(action="ignore", category=AstropyWarning):
            yield
    except UnicodeDecodeError as error:
        raise DaskfindError(f"{path} is not UTF-8 text: save it as UTF-8, or give it its format's suffix") from error
    except (ValueError, OSError, TypeError, LookupError, EOFError, csv.Error) as error:
        raise DaskfindError(f"cannot read {path} as a table: {' '.join(str(error).split())[:200]}") from error


def _read_votable(path: Path) -> Table:
    document = votable.parse(str(path))
    element = document.get_first_table()
    table = element.to_table(use_names_over_ids=True)
    for name, column in list(table.columns.items()):
        if column.dtype == object and all(isinstance(cell, str) for cell in column):
            table[name] = column.astype(str)
    used = {field.ref for field in element.fields}
    systems = [coosys for coosys in document.iter_coosys() if coosys.system in SYSTEMS]
    for coosys in sorted(systems, key=lambda coosys: coosys.ID not in used)[:1]:
        table.meta["RADESYS"] = SYSTEMS[coosys.system]
        if coosys.equinox:
            table.meta["EQUINOX"] = float(coosys.equinox.lstrip("BJ"))
    return table


def _read_cds(path: Path) -> Table:
    """A position in separate columns of hours, degrees, minutes and seconds is also given in degrees."""
    table = Table.read(path, format="ascii.cds")
    if "DE-" in table.colnames:
        table.rename_column("DE-", "DEsign")  # without its mark, it would pass for the declination
    if {"RAh", "DEsign", "DEd"} <= set(table.colnames) and "RAdeg" not in table.colnames:
        hours, degrees = (
            sum(table[name].astype(float) / 60**n for n, name in enumerate(parts) if name in table.colnames)
            for parts in (("RAh", "RAm", "RAs"), ("DEd", "DEm", "DEs"))
        )
        table["RAdeg"], table["DEdeg"] = 15 * hours, np.where(np.asarray(table["DEsign"]) == "-", -1, 1) * degrees
        table["RAdeg"].unit = table["DEdeg"].unit = "deg"
    return table


READERS: dict[str, Callable[[Path], Table]] = {
    "fits": lambda path: Table.read(path, format="fits", character_as_bytes=False),
    "votable": _read_votable,
    "ecsv": lambda path: Table.read(path, format="ascii.ecsv", encoding="utf-8-sig"),
    "parquet": lambda path: from_parquet(parquet.read_table(parquet_files(path), partitioning=None)),
    "cds": _read_cds,
    "ipac": lambda path: Table.read(path, format="ascii.ipac"),
    "sextractor": lambda path: Table.read(path, format="ascii.sextractor"),
    "csv": lambda path: read_rows(path, read_layout(path)),
}
