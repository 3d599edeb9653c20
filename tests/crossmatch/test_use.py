"""The inputs that users bring, and what they get back."""

import dask.dataframe as dd
import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import FK4, SkyCoord
from astropy.table import MaskedColumn, Table
from astropy.wcs import WCS
from distributed import Client

from daskfind import DaskfindError, match
from daskfind.cli import main
from daskfind.crossmatch import columns, search
from daskfind.crossmatch.mock import mock_catalogues, with_galaxies
from daskfind.crossmatch.sources import detector_roll
from daskfind.io.tables import pieces, read_table, velocity_column, write_table


@pytest.fixture
def catalogues():
    sources, reference = with_galaxies(*mock_catalogues(200, shape="one peak", field_radius=0.3))
    reference["name"] = [f"G{row}" for row in range(len(reference))]
    return sources, reference


@pytest.fixture
def files(catalogues, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for table, name in zip(catalogues, ["my sourcés.xml", "galaxies.fits"], strict=True):
        write_table(table, name)
    return ["match", "my sourcés.xml", "galaxies.fits"]


def assert_same(result, expected):
    np.testing.assert_array_equal(result.table["match_row"], expected.table["match_row"])
    np.testing.assert_allclose(result.table["p_match"], expected.table["p_match"], atol=1e-3)
    assert result.table["ref_name"].tolist() == expected.table["ref_name"].tolist()


def test_one_row_for_each_source(catalogues):
    sources, reference = catalogues
    sources["dec"] = MaskedColumn(sources["dec"], mask=np.arange(200) == 3)
    sources["ra"][5] = reference["ra"][0] = np.nan
    sources["separation"] = 7
    before = sources.copy()
    result = match(sources, reference)
    table, matched = result.table, result.table["match_row"] >= 0
    assert sources.colnames == before.colnames
    np.testing.assert_array_equal(table["ra"], before["ra"])
    assert table["match_row"][[3, 5]].tolist() == [-1, -1]
    assert np.all(table["source_separation"] == 7)
    assert table["ref_name"].tolist() == [f"G{row}" if row >= 0 else None for row in table["match_row"]]
    assert np.all(table["p_match"][matched] > 0.5)
    assert np.all(table["p_match"][~matched] == 0)
    np.testing.assert_allclose(
        table["p_none"] + np.bincount(result.pairs["source_row"], result.pairs["p"], 200), 1, 1e-5
    )
    np.testing.assert_array_equal(result.pairs["reference_row"][result.pairs["is_match"]], table["match_row"][matched])


@pytest.mark.parametrize("name", ["r.fits", "r.parquet", "r.csv", "r.ecsv", "folder"])
def test_a_reference_in_pieces(catalogues, tmp_path, monkeypatch, name):
    sources, reference = catalogues
    expected = match(sources, reference, radius=18)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 20_000)
    if name == "folder":
        dd.from_pandas(reference.to_pandas(), npartitions=12).to_parquet(tmp_path / name)
    else:
        write_table(reference, tmp_path / name)
    assert_same(match(sources, tmp_path / name, radius=18), expected)


def test_dataframes_on_a_cluster(catalogues, files):
    sources, reference = catalogues
    expected, frame = match(sources, reference, radius=18), dd.from_pandas(reference.to_pandas(), npartitions=5)
    assert_same(match(sources.to_pandas(), frame, radius=18), expected)
    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        assert_same(match(sources, frame, radius=18), expected)
        assert client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1] > 5
        assert main([*files, "-o", "m.fits", "--radius", "18", "--scheduler", client.scheduler.address]) == 0
    np.testing.assert_array_equal(read_table("m.fits")["match_row"], expected.table["match_row"])


def test_frames_and_notations(catalogues, tmp_path):
    sources, reference = catalogues
    place, expected = SkyCoord(sources["ra"], sources["dec"]), match(sources["ra", "dec"], reference, radius=18)
    old = place.transform_to(FK4())
    write_table(
        Table({"ra": old.ra.deg, "dec": old.dec.deg}, meta={"RADESYS": "FK4", "EQUINOX": 1950}), tmp_path / "b.xml"
    )
    typed = Table({"RA": place.ra.to_string("hour", sep=":"), "Dec": place.dec.to_string(sep=" ")})
    for same in (
        tmp_path / "b.xml",
        Table({"l": place.galactic.l.deg, "b": place.galactic.b.deg}),
        typed,
        place.galactic,
    ):
        assert_same(match(same, reference, radius=0.3 * u.arcmin), expected)


@pytest.mark.parametrize(
    ("name", "value", "unit", "from_sofia"),
    [
        ("freq", 1420405751.768 / 1.05, None, True),
        ("Freq (MHz)", 1420.405751768 / 1.05, None, False),
        ("v_opt", 0.05 * 299792458, None, True),
        ("v_rad", 0.05 / 1.05 * 299792458, "m/s", True),
        ("v_app", 0.1025 / 2.1025 * 299792458, "m/s", True),
        ("Vhelio", 0.05 * 299792.458, None, False),
        ("cz", 0.05 * 299792.458, "km/s", False),
        ("z", 0.05, None, False),
    ],
)
def test_velocities(name, value, unit, from_sofia):
    table = Table({name: [value]} | ({"f_sum": [1], "x": [2], "z": [3]} if from_sofia else {}), units={name: unit})
    assert velocity_column(table).name == name
    assert columns.velocities(table, velocity_column(table)) == pytest.approx(0.05 * 299792.458)


@pytest.mark.parametrize("own", ["freq", "v_opt", "v_rad", "redshift"])
def test_cz_goes_before_the_cubes_own_coordinate(own):
    table = Table({name: [7.0] for name in ("x", "z", "f_sum", "w50_kms", "f_sum_kms", own)} | {"cz": [15_000.0]})
    assert columns.velocities(table, velocity_column(table)) == pytest.approx(15_000)


@pytest.mark.parametrize(("kind", "beta"), [("opt", 0.05), ("radio", 0.05 / 1.05)])
def test_the_ucd_says_what_v_app_is(tmp_path, kind, beta):
    table = Table({"v_app": [beta * 299792458] * u.m / u.s})
    table["v_app"].meta["ucd"] = f"spect.dopplerVeloc.{kind}"
    write_table(table, tmp_path / "t.xml")
    table = read_table(tmp_path / "t.xml")
    assert velocity_column(table).redshifts(table) == pytest.approx(0.05)


def test_several_magnitudes_are_listed_and_left_unused(catalogues, caplog):
    sources, reference = catalogues
    reference["gmag"] = reference["e_gmag"] = reference["rmag"] = reference.columns.pop("mag")
    assert "magnitude" not in match(sources, reference, radius=18).columns
    assert "could be any of gmag, rmag:" in caplog.text


@pytest.mark.parametrize(("pointing", "hand"), [(["field"], 1), (["field"], -1), (["ra0", "dec0"], 1)])
def test_roll_from_detector_coordinates(pointing, hand):
    random, rows = np.random.default_rng(0), []
    for field, roll in enumerate(np.radians([10, 130, 250])):
        wcs = WCS(naxis=2)
        wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.crpix = ["RA---TAN", "DEC--TAN"], [100 * field, 30], [16.5, 16.5]
        wcs.wcs.cd = np.array([[hand * np.cos(roll), np.sin(roll)], [-hand * np.sin(roll), np.cos(roll)]]) / 600
        for x, y in random.uniform(0, 32, (4, 2)):
            rows.append((x, y, *map(float, wcs.pixel_to_world_values(x, y)), field, 100 * field, 30, roll))
    table = Table(rows=rows, names=["x", "y", "ra", "dec", "field", "ra0", "dec0", "roll"])
    roll = detector_roll(table, table["ra"].data, table["dec"].data, ["x", "y"], pointing)
    np.testing.assert_allclose(np.exp(1j * roll), np.exp(1j * table["roll"]), atol=2e-3)


@pytest.mark.parametrize("method", ["bayes", "pattern"])
def test_a_saved_pattern_serves_a_few_sources(tmp_path, method):
    match(*mock_catalogues(3000, field_radius=1), radius=18, roll_column="roll").pattern.save(tmp_path / "p.json")
    sources, reference = mock_catalogues(8, fraction=1, field_radius=0.2, seed=1)
    result = match(sources, reference, method=method, roll_column="roll", pattern=tmp_path / "p.json")
    assert len(result.model.pattern.weights) == 2
    assert np.sum(result.table["match_row"] == sources["true_row"]) >= 7
    with pytest.raises(DaskfindError, match="learnt with roll"):
        match(sources, reference, pattern=tmp_path / "p.json")


@pytest.mark.parametrize("method", ["bayes", "pattern", "nearest"])
@pytest.mark.parametrize("radius", [None, 18])
@pytest.mark.parametrize(("ours", "theirs"), [(0, 0), (0, 50), (50, 0), (1, 1), (50, 50)])
def test_a_catalogue_against_itself(catalogues, ours, theirs, method, radius):
    table = catalogues[1]
    result = match(table[:ours], table[:theirs], method=method, radius=radius)
    assert result.table["match_row"].tolist() == (list(range(ours)) if theirs else [-1] * ours)


def test_the_summary_escapes_names(catalogues):
    sources, reference = catalogues
    reference.rename_column("mag", "<script>")
    page = match(sources, reference, radius=18, magnitude_column="<script>")._repr_html_()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


@pytest.mark.parametrize("radius", ["70arcsec", "10arcmin"])
def test_too_many_pairs_are_refused(catalogues, monkeypatch, radius):
    monkeypatch.setattr(search, "MAX_PAIRS", 2_000)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 3_000)
    with pytest.raises(DaskfindError, match="more than 2,000 pairs"):
        match(*catalogues, radius=radius)


def test_the_command(catalogues, files, tmp_path, capsys):
    outputs = ["-o", "m.ecsv", "--pairs", "pairs.csv", "--plot", "m.png", "--save-pattern", "p.json"]
    assert main(files + outputs) == 0
    assert "mag (magnitude), v_opt (velocity), redshift (reference velocity)" in capsys.readouterr().out
    table = Table.read("m.ecsv")
    assert np.mean(table["match_row"] == table["true_row"]) > 0.98
    assert table["separation"].unit == u.arcsec
    assert read_table("pairs.csv")["dx"].std() > 1
    assert (tmp_path / "m.png").read_bytes().startswith(b"\x89PNG")
    assert main(files + outputs) == 1
    assert main([*files, "-o", "m.ecsv", "--overwrite", "--pattern", "p.json", "--method", "pattern"]) == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--radius", "10deg"], "at most 1°"),
        (["--radius", "3kg"], "must be an angle"),
        (["--roll-column", "pa"], "no column is named 'pa'; there are: ra, dec, roll"),
        (["--magnitude-column", "name"], "must hold one number in each row, but has 'G0'"),
        (["--source-columns", "ra"], "needs two columns"),
        (["--pattern", "galaxies.fits"], "not a pattern"),
        (["-o", "m.xlsx"], "must end in"),
        (["-o", "galaxies.fits", "--overwrite"], "would change an input"),
    ],
)
def test_bad_options_name_the_cause(files, tmp_path, capsys, options, cause):
    assert main([*files, "-o", "m.ecsv", *options]) == 1
    assert cause in capsys.readouterr().err
    assert len(list(tmp_path.iterdir())) == 2


def test_sofias_catalogue_needs_no_options(data):
    path = data / "sofia_reference" / "wsrt_plain_cat.xml"
    sources = read_table(path)
    _, field = mock_catalogues(0, density=2e-5, field_radius=1, centre=(sources["ra"][0], sources["dec"][0]))
    for k, source in enumerate(sources):
        field.insert_row(k, [source["ra"] + 0.002 * (-1) ** k, source["dec"] - 0.001])
    assert match(path, field).table["match_row"].tolist() == list(range(len(sources)))
