import sqlite3
from contextlib import closing
from datetime import datetime
from io import StringIO
from itertools import pairwise
from xml.etree import ElementTree

import astropy.units as u
import numpy as np
import pytest
from astropy.io import votable
from astropy.table import Column, Table

from daskfind.io.tables import read_table
from daskfind.products import journal
from daskfind.products.text import unit_text
from tests.measure.scenes import galaxies, header, scene

DATA, LABELS = galaxies()
PREFIX = "=a'); <b>&\"nan"
FORMATS = ["xml", "fits", "ecsv", "csv", "parquet", "txt", "sql", "tex", "mrt"]
COMMENTS = ["nan", "σ & 5% of_it \\input{x}\\');\n<b>--", ""]


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    cards = header(EQUINOX=None, EPOCH=1950.0)
    found = scene(tmp_path_factory.mktemp("é b"), DATA, LABELS, cards, {"measure.prefix": PREFIX})
    found.catalogue["skew"][0] = np.nan
    found.catalogue.meta["warnings"] = ["noise < 3σ & rising"]
    found.catalogue["comment"] = Column(COMMENTS, description="Comments", meta={"ucd": "meta.note"})
    found.catalogue.meta["edits"] = [{"action": "reject"}]
    found.write(formats=FORMATS)
    return found


@pytest.mark.parametrize("suffix", FORMATS[:5])
def test_tables_read_back(found, suffix):
    table = read_table(found.folder / f"B_cat.{suffix}")
    assert table.colnames == found.catalogue.colnames
    assert list(table["name"]) == list(found.catalogue["name"])
    assert table["comment"][1] == COMMENTS[1] and "edits" not in table.meta
    for name in table.colnames[1:-1]:
        np.testing.assert_array_equal(np.ma.filled(table[name].astype(float), np.nan), found.catalogue[name])
        assert suffix == "csv" or table[name].unit == found.catalogue[name].unit
    assert suffix == "csv" or (table.meta["RADESYS"], table.meta["EQUINOX"]) == ("FK4", 1950)


@pytest.mark.filterwarnings("error")
def test_the_votable_is_valid_and_describes_the_run(found):
    resource = votable.parse(found.folder / "B_cat.xml", verify="exception").resources[0]
    assert [(c.system, c.equinox) for c in resource.coordinate_systems] == [("eq_FK4", "B1950")]
    assert [info.value for info in resource.infos] == found.catalogue.meta["warnings"]
    assert {p.name: p.value for p in resource.params}["measure.prefix"] == PREFIX
    assert votable.validate(str(found.folder / "B_cat.xml"), output=StringIO())
    assert ElementTree.parse(found.folder / "B_cat.xml").findall(".//{*}TD")[20].text == "NaN"
    assert all(field.ucd and field.description for field in resource.tables[0].fields)


def test_what_sofiax_reads(found):
    resource = ElementTree.parse(found.write("X", dialect="sofia")[0]).find("{*}RESOURCE")
    assert datetime.strptime(resource.find("{*}PARAM[@name='Time']").get("value"), "%a, %d %b %Y, %H:%M:%S")
    cells = [cell.text for cell in resource.find(".//{*}TABLEDATA/{*}TR")]
    assert (cells[1], cells[16], cells[20]) == ("1", "0", "nan")  # id, flag and skew


def test_text_values_end_under_their_names(found):
    lines = (found.folder / "B_cat.txt").read_text().splitlines()
    names = next(line for line in lines if line.split()[:2] == ["#", "name"])
    ends = [names.find(name) + len(name) for name in found.catalogue.colnames]  # as pyFAT finds them
    values = [float(lines[-1][start:stop]) for start, stop in pairwise(ends[:-1])]
    np.testing.assert_allclose(values, list(found.catalogue[-1])[1:-1], rtol=1e-9)
    as_sip_reads = Table.read(found.folder / "B_cat.txt", format="ascii", header_start=18)
    assert as_sip_reads.colnames == found.catalogue.colnames
    assert list(as_sip_reads["name"]) == list(found.catalogue["name"])


def test_sql_keeps_text_as_text(found):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript((found.folder / "B_cat.sql").read_text())
        rows = database.execute("SELECT name, f_sum, skew IS NULL, comment FROM `SoFiA-Catalogue`").fetchall()
    assert rows == [
        (row["name"], pytest.approx(row["f_sum"]), row["id"] == 1, row["comment"]) for row in found.catalogue
    ]


@pytest.mark.parametrize("unit", ["K", "MJy/sr", "ct", "1e-3 K", None])
def test_units_survive_the_votable_and_plain_text(tmp_path, unit):
    found = scene(tmp_path, DATA, LABELS, header(BUNIT=unit, BMAJ=None))
    table = Table.read(found.write()[0])
    assert [c.unit for c in table.itercols()] == [c.unit for c in found.catalogue.itercols()]
    assert u.Unit(unit_text(found.catalogue["f_sum"].unit)) == found.catalogue["f_sum"].unit


def test_the_machine_readable_table(found):
    table = Table.read(found.folder / "B_cat.mrt", format="ascii.mrt")
    assert table.colnames == found.catalogue.colnames and table["skew"].mask.tolist() == [True, False, False]
    assert list(table["name"]) == list(found.catalogue["name"])
    assert table["comment"][1] == "\\u03c3" + COMMENTS[1][1:].replace("\n", " ")
    for name in ("ra", "freq", "f_sum", "n_pix"):
        assert table[name].unit == found.catalogue[name].unit
        np.testing.assert_allclose(table[name], found.catalogue[name], rtol=1e-6 if name == "f_sum" else 1e-9)
    assert (table["rms"].unit, table["rms"].description[-8:]) == (u.Jy, "per beam")


def test_the_latex_table(found):
    _, opening, *rows, closing = (found.folder / "B_cat.tex").read_text().splitlines()
    assert (opening[:17], closing) == (r"\begin{longtable}", r"\end{longtable}")
    cells = [row.removesuffix(r" \\").split(" & ") for row in rows if row.endswith("\\")]
    assert len(cells) == 5 and {len(row) for row in cells} == {len(opening) - 19}
    assert cells[3][-1] == r"σ \& 5\% of\_it \textbackslash{}input\{x\}\textbackslash{}'); \textless{}b\textgreater{}--"
    assert float(cells[2][1].strip("$")) == pytest.approx(found.catalogue["ra"][0], abs=1e-5)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (12.3456, 0.123, r"$12.35 \pm 0.12$"),
        (1234.5, 56, r"$1234 \pm 56$"),
        (3.2145e9, 1.1e8, r"$(3.21 \pm 0.11) \times 10^{9}$"),
        (-2.5e-7, 0, r"$-2.50 \times 10^{-7}$"),
        (61.26, np.nan, "$61.3$"),
        (np.nan, 1, r"\ldots"),
    ],
)
def test_latex_numbers(value, error, text):
    assert journal._latex_number(value, error, None) == text


@pytest.mark.parametrize("text", ["Jy/beam", "Jy m / (beam s)", "K arcsec2 m / s", "cm-2", "1e-3 K / s", "m-1 s-2"])
def test_astropy_reads_our_units(text):
    assert u.Unit(unit_text(u.Unit(text))) == u.Unit(text)
