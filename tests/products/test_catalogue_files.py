import sqlite3
from contextlib import closing
from datetime import datetime
from itertools import pairwise
from xml.etree import ElementTree

import astropy.units as u
import numpy as np
import pytest
from astropy.io import votable
from astropy.table import Table

from daskfind.io.tables import read_table
from daskfind.products.catalogue import unit_text
from tests.measure.scenes import galaxies, header, scene

DATA, LABELS = galaxies()
PREFIX = "=a'); <b>&\"nan"
FORMATS = ["xml", "fits", "ecsv", "csv", "parquet", "txt", "sql"]


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    cards = header(EQUINOX=None, EPOCH=1950.0)
    found = scene(tmp_path_factory.mktemp("é b"), DATA, LABELS, cards, {"measure.prefix": PREFIX})
    found.catalogue["skew"][0] = np.nan
    found.catalogue.meta["warnings"] = ["noise < 3σ & rising"]
    found.write(formats=FORMATS)
    return found


@pytest.mark.parametrize("suffix", FORMATS[:5])
def test_tables_read_back(found, suffix):
    table = read_table(found.folder / f"B_cat.{suffix}")
    assert table.colnames == found.catalogue.colnames
    assert list(table["name"]) == list(found.catalogue["name"])
    for name in table.colnames[1:]:
        np.testing.assert_array_equal(np.ma.filled(table[name].astype(float), np.nan), found.catalogue[name])
        assert suffix == "csv" or table[name].unit == found.catalogue[name].unit
    assert suffix == "csv" or (table.meta["RADESYS"], table.meta["EQUINOX"]) == ("FK4", 1950)


@pytest.mark.filterwarnings("error")
def test_the_votable_is_valid_and_describes_the_run(found):
    resource = votable.parse(found.folder / "B_cat.xml", verify="exception").resources[0]
    assert [(c.system, c.equinox) for c in resource.coordinate_systems] == [("eq_FK4", "B1950")]
    assert [info.value for info in resource.infos] == found.catalogue.meta["warnings"]
    assert {p.name: p.value for p in resource.params}["measure.prefix"] == PREFIX
    assert all(field.ucd and field.description for field in resource.tables[0].fields)


def test_what_sofiax_reads(found):
    resource = ElementTree.parse(found.folder / "B_cat.xml").find("{*}RESOURCE")
    assert datetime.strptime(resource.find("{*}PARAM[@name='Time']").get("value"), "%a, %d %b %Y, %H:%M:%S")
    cells = [cell.text for cell in resource.find(".//{*}TABLEDATA/{*}TR")]
    assert (cells[1], cells[16], cells[20]) == ("1", "0", "nan")  # id, flag and skew


def test_text_values_end_under_their_names(found):
    lines = (found.folder / "B_cat.txt").read_text().splitlines()
    names = next(line for line in lines if line.split()[:2] == ["#", "name"])
    ends = [names.find(name) + len(name) for name in found.catalogue.colnames]  # as pyFAT finds them
    values = [float(lines[-1][start:stop]) for start, stop in pairwise(ends)]
    np.testing.assert_allclose(values, list(found.catalogue[-1])[1:], rtol=1e-9)
    as_sip_reads = Table.read(found.folder / "B_cat.txt", format="ascii", header_start=18)
    assert as_sip_reads.colnames == found.catalogue.colnames
    assert list(as_sip_reads["name"]) == list(found.catalogue["name"])


def test_sql_keeps_text_as_text(found):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript((found.folder / "B_cat.sql").read_text())
        rows = database.execute("SELECT name, f_sum, skew IS NULL FROM `SoFiA-Catalogue`").fetchall()
    assert rows == [(row["name"], pytest.approx(row["f_sum"]), row["id"] == 1) for row in found.catalogue]


@pytest.mark.parametrize("unit", ["K", "MJy/sr", "ct", "1e-3 K", None])
def test_units_survive_the_votable_and_plain_text(tmp_path, unit):
    found = scene(tmp_path, DATA, LABELS, header(BUNIT=unit, BMAJ=None))
    table = Table.read(found.write()[0])
    assert [c.unit for c in table.itercols()] == [c.unit for c in found.catalogue.itercols()]
    assert u.Unit(unit_text(found.catalogue["f_sum"].unit)) == found.catalogue["f_sum"].unit
