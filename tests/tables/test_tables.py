import csv
import gzip

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import FK4, SkyCoord
from astropy.table import MaskedColumn, Table
from hypothesis import given
from hypothesis import strategies as st

from daskfind import DaskfindError
from daskfind.io.tables import read_positions, read_table, velocity_column, write, write_table
from daskfind.io.tables.positions import position_columns
from daskfind.io.tables.text import read_layout, read_rows, spans

SUFFIXES = [".fits", ".xml", ".vot", ".ecsv", ".csv", ".parquet"]
CLEAN = "name,ra,dec\nA 1,10.5,-0.25\nBé,200.0,45.5\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="my tablé.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("rows", [3, 0])
def test_round_trip(tmp_path, suffix, rows):
    table = Table(meta={"RADESYS": "FK4", "EQUINOX": 1950.0})
    table["name"] = ['Hé "x", y', "=1+1", "#3"]
    table["ra"], table["dec"] = [0.1, 1 / 3, 359.9] * u.deg, np.array([-1.5, 0, 89], ">f8") * u.deg
    table["n"] = MaskedColumn([1, 2, 2**60 + 1], mask=[False, True, False])
    table["flux"] = [1e-30, 2, 3] * u.Jy * u.Hz
    write_table(table[:rows], tmp_path / f"t{suffix}")
    back = read_table(tmp_path / f"t{suffix}")
    assert back.colnames == table.colnames
    assert all(back[name].tolist() == table[name][:rows].tolist() for name in table.colnames)
    if suffix != ".csv":
        assert back["flux"].unit == u.Jy * u.Hz
        assert read_positions(tmp_path / f"t{suffix}").frame.is_equivalent_frame(FK4())


def test_numbers_are_written_to_fits_as_astropy_writes_them(tmp_path, monkeypatch):
    monkeypatch.setattr(write, "BATCH_ROWS", 2)
    table = Table(
        {kind[-2:]: np.arange(5).astype(kind) for kind in ("i2", "i4", ">i8", "f8")}, meta={"RADESYS": "ICRS"}
    )
    table["some"] = MaskedColumn(np.arange(5, dtype="f4"), mask=[0, 1, 0, 0, 1], unit="arcsec", description="A few")
    write_table(table, tmp_path / "ours.fits")
    table.write(tmp_path / "theirs.fits")
    assert (tmp_path / "ours.fits").read_bytes() == (tmp_path / "theirs.fits").read_bytes()


def test_text_never_becomes_a_formula(tmp_path):
    cells = ["=SUM(A1)", "+1+1", "-2+3", "@x", "\t=1", " =1"]
    write_table(Table({"=name": cells, "dec": [-1.5] * 6}), tmp_path / "t.csv")
    rows = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))
    assert rows == [["'=name", "dec"]] + [[f"'{cell}", "-1.5"] for cell in cells]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "My sources\n\n" + CLEAN + "\n,,\n",
        "My sources,,\nsaved,2024-01-01,\n,,\n".replace("saved,2024-01-01,", "2024-01-01,,") + CLEAN,
        "# a, b, c\n" + CLEAN.replace("Bé", "# gone,1,2\n\nBé"),
        CLEAN.replace("dec\n", "dec\n,deg,deg\n---,--,--\n"),
        '# SoFiA source catalogue\n#  1  2  3\n# name ra dec\n#  - deg deg\n\n "A 1"  10.5 -0.25\n "Bé" 200.0  45.5\n',
    ],
)
def test_text_as_people_save_it(saved, text):
    table = read_table(saved(text))
    assert table.colnames == ["name", "ra", "dec"]
    assert [tuple(row) for row in table] == [("A 1", 10.5, -0.25), ("Bé", 200.0, 45.5)]


def test_compressed_text(saved):
    assert read_table(saved(gzip.compress(CLEAN.encode()), "t.csv.gz"))["ra"].tolist() == [10.5, 200]


NOTES = ["seen twice\ncheck the mask", 'a "big"\n\n# 2, really\nend', "plain", "one # two", "1,2,3\n4,5,6"]


@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize("first", range(len(NOTES)))
@pytest.mark.parametrize("order", [1, -1])
def test_quoted_cells_keep_their_line_breaks(tmp_path, delimiter, first, order):
    rows = [[note, 10.5 + k, -k] for k, note in enumerate(NOTES[first:] + NOTES[:first])]
    names = ["my\nnote", "ra", "dec"]
    with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=delimiter).writerows(row[::order] for row in [names, *rows])
    table = read_table(tmp_path / "t.csv")
    assert table.colnames == names[::order]
    assert [list(row)[::order] for row in table] == rows


@pytest.mark.parametrize(("delimiter", "quote"), [(",", ""), (",", '"'), (" ", '"'), ("\t", "")])
def test_another_delimiter_in_every_row_is_text(saved, delimiter, quote):
    rows = [["ra", "dec", "runs"], *([f"{k}.5", "2", f"{quote}north; south|deep{quote}"] for k in range(3))]
    table = read_table(saved("\n".join(map(delimiter.join, rows))))
    assert [tuple(row) for row in table] == [(k + 0.5, 2, "north; south|deep") for k in range(3)]


def test_marks_for_arcseconds_open_no_quote(saved):
    positions = read_positions(saved("""# to 1" or "so\nra,dec\n187°30'00",-0°30'\n10°00'00",1°30'\n"""))
    assert (positions.ra.deg.tolist(), positions.dec.deg.tolist()) == ([187.5, 10], [-0.5, 1.5])


@given(size=st.integers(1, 60), notes=st.sampled_from([NOTES, ["plain"]]))
def test_spans_of_bytes_hold_each_row_once(tmp_path_factory, size, notes):
    path, rows = tmp_path_factory.mktemp("spans") / "t.csv", list(enumerate(notes * 3))
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("a", "b"), *rows])
    layout = read_layout(path)
    assert [tuple(row) for span in spans(path, layout.start, size) for row in read_rows(path, layout, span)] == rows


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "t.csv", "no rows"),
        (CLEAN.encode("utf-16"), "t.csv", "not UTF-8"),
        (CLEAN + "C,1\nD,1,2\n", "t.csv", "Expected 3 columns, got 2"),
        ("ra,ra\n1,2\n", "t.csv", "two columns are named 'ra'"),
        ("x,y\n1,2\n", "t.csv", "there are: x, y"),
        ("ra_hi,dec_hi,ra_oc,dec_oc\n1,2,3,4\n", "t.csv", "ra_hi,dec_hi or ra_oc,dec_oc"),
        ("ra,dec\n1,200\n", "t.csv", "not a position on the sky"),
        ("ra,dec\n1,2\nsoon,3\n", "t.csv", "'soon' in column 'ra'"),
        *[("nonsense", f"t{suffix}", "cannot read") for suffix in SUFFIXES if suffix != ".csv"],
    ],
)
def test_bad_files_name_the_cause(saved, content, name, cause):
    with pytest.raises(DaskfindError, match=cause):
        read_positions(saved(content, name))


@pytest.mark.parametrize(
    "text",
    [
        "RAJ2000,DEJ2000,e_RAJ2000,e_DEJ2000\n187.5,-0.5,1,1\n",
        "R.A. (deg),Decl. (deg)\n187.5,-0.5\n,3\n-99,-99\n",
        "ra,dec,ra_peak,dec_peak,l,b\n187.5,-0.5,1,1,1,1\n",
        "ALPHA_J2000 DELTA_J2000\n187.5 -0.5\n",
        "hi_ra,hi_dec,pmra,pmdec\n187.5,-0.5,1,1\n",
        "RA [h],Dec\n12.5,-0.5\n",
        "ra,dec\n12:30:00.0,-00:30:00\n",
        "ra,dec\n12 30 00,−0 30\n",
        "ra,dec\n12h30m00s,-0d30m00s\n",
        "ra,dec\n187°30′00″,-0°30′00″\n",
    ],
)
def test_usual_names_and_notations(saved, text):
    positions = read_positions(saved(text))
    assert (positions.ra.deg.tolist(), positions.dec.deg.tolist()) == ([187.5], [-0.5])


@pytest.mark.parametrize("text", ["10.5 -3\n11\t4\n", "# continuum sources\n10.5, -3\n\n11, 4\n", "10.5 -3 # A\n11 4"])
def test_a_bare_list_is_in_the_given_frame(saved, text):
    positions = read_positions(saved(text, "flags.txt"), frame="galactic")
    assert (positions.l.deg.tolist(), positions.b.deg.tolist()) == ([10.5, 11], [-3, 4])


@pytest.mark.parametrize(("names", "frame"), [(("GLON", "GLAT"), "galactic"), (("RA_B1950", "DE_B1950"), "fk4")])
def test_frames_are_converted(names, frame):
    table = Table([[10.0, np.nan], [20.0, 1]], names=names)
    expected = SkyCoord(10, 20, unit="deg", frame=frame).icrs
    np.testing.assert_allclose(
        position_columns(table).icrs(table), [[expected.ra.deg, np.nan], [expected.dec.deg, np.nan]]
    )


def test_a_column_of_velocities_with_text_is_not_passed_over_in_silence(saved, caplog):
    assert velocity_column(read_table(saved('ra,dec,cz\n1,2,"1,445.5"\n'))) is None
    assert "cells of the column cz are not plain numbers" in caplog.text


@pytest.mark.parametrize(
    ("text", "cz"),
    [
        ("ra\tdec\tcz\n150.02\t2\t4,300\n1\t2\t950\n", [4300, 950]),
        ('ra,dec,cz\n150.02,2,"4,300.5"\n1,2,950\n', [4300.5, 950]),
        ("ra;dec;cz\n150,02;2;4.300\n1;2;14.950,5\n", [4300, 14950.5]),
        ("ra;dec;cz\n150,02;2;4\u00a0300,5\n1;2;1\u202f014\u202f950\n", [4300.5, 1014950]),
        ("ra;dec;cz\n150,02;2;4,300\n1;2;950\n", [4.3, 950]),
        ('ra,dec,cz,seen\n150.025,2,4.300,"3,5"\n1,2,950,1\n', [4.3, 950]),
    ],
)
def test_the_other_numbers_tell_thousands_from_decimals(saved, text, cz):
    assert read_table(saved(text))["cz"].tolist() == cz


@pytest.mark.parametrize(
    ("names", "value"),
    [
        ("freq_mhz", 1420.405751768 / 1.25),
        ("Frequency (GHZ)", 1.420405751768 / 1.25),
        ("cz_kms", 299792.458 / 4),
        ("v_radio", 299792.458 / 5),
        ("v_rad", 299792.458 / 4),
        ("v_rad f_sum", 299792458 / 5),
        ("v_opt f_sum limit", 299792.458 / 4),
        ("v_opt target_f_sum f_sum limit", 299792458 / 4),
    ],
)
def test_spellings_of_one_redshift(names, value):
    names = [names] if "(" in names else names.split()
    table = Table({name: [value] for name in names})
    assert velocity_column(table).redshifts(table) == pytest.approx([0.25])


CDS = """Title: Galaxies
================================================================================
Byte-by-byte Description of file: table1.txt
--------------------------------------------------------------------------------
   Bytes Format Units  Label Explanations
--------------------------------------------------------------------------------
   1-  2 I2     h      RAh   Hours
   4-  5 I2     min    RAm   Minutes
   7-  9 F3.1   s      RAs   Seconds
      11 A1     ---    DE-   Sign
  12- 13 I2     deg    DEd   Degrees
  15- 16 I2     arcmin DEm   Minutes
  18- 21 I4     km/s   cz    Velocity
--------------------------------------------------------------------------------
10 00 4.8 -00 30 4300
"""


@pytest.mark.parametrize(
    "text",
    [
        CDS,
        "\\fixlen = T\n|     ra|   dec|    cz|\n| double|double|double|\n"
        "|    deg|   deg|  km/s|\n  150.02   -0.5   4300\n",
        "#   1 ALPHA_J2000  RA [deg]\n#   2 DELTA_J2000  Dec [deg]\n#   3 CZ\n150.02 -0.5 4300\n",
        'Name\tRAJ2000\tDEJ2000\tcz\n \t"h:m:s"\t"d:m:s"\tkm/s\n-\t--\t--\t--\nA\t10 00 04.8\t-00 30 00\t4300\n',
        "ra_rad,dec_rad,cz\n2.618343,-0.0087266,4300\n",
        "ra_hours,dec_deg,cz\n10.0013333,-0.5,4300\n",
    ],
)
def test_tables_of_archives_and_other_programs(saved, text):
    table = read_table(saved(text, "table.txt"))
    np.testing.assert_allclose(position_columns(table).icrs(table), [[150.02], [-0.5]], rtol=1e-5)
    assert velocity_column(table).values(table) == [4300]


def test_minutes_are_no_position(saved):
    with pytest.raises(DaskfindError, match="no columns are named like RA and Dec"):
        read_positions(saved("RAh,RAm,DEd,DEm\n10,4,20,30\n"))


def test_sofia_catalogue(data):
    assert position_columns(read_table(data / "sofia_reference" / "wsrt_plain_cat.xml")).lon == "ra"
