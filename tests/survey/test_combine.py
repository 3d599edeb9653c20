"""Pieces of one cube, searched apart and combined, against the search of the whole."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import FK4, LSRK, SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

from daskfind import DaskfindError, combine, find, match, open_run, simulate
from daskfind.cli import main
from daskfind.core.constants import HI_HZ, LIGHT_KMS
from daskfind.io.tables import read_table

QUIET = {"output.report": False, "output.plots": False}
PIECES = [np.s_[z, :, x] for z in (np.s_[0:150], np.s_[50:200]) for x in (np.s_[0:90], np.s_[50:140])]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survey")
    simulate(folder / "cube.fits", (200, 100, 140), sources=24, seed=3, snr=(15, 60), rotation=(30, 70), size=(1, 3))
    data, header = fits.getdata(folder / "cube.fits", header=True)
    search(folder / "whole", data, header)
    for number, piece in enumerate(PIECES):
        cut = header.copy()
        cut["CRPIX3"], cut["CRPIX1"] = header["CRPIX3"] - piece[0].start, header["CRPIX1"] - piece[2].start
        search(folder / f"piece{number}", data[piece], cut)
    return folder


def search(out, data, header, **settings):
    fits.writeto(cube := out.with_suffix(".fits"), data, header)
    find(cube, out, settings=QUIET | settings)
    cube.unlink()
    return out


def pieces(folder):
    return [folder / f"piece{number}" for number in range(4)]


def counterparts(table, whole):
    """The nearest row of the whole cube's catalogue, in beams and in tens of channels, and that distance."""
    sky = SkyCoord(table["ra"], table["dec"])[:, None].separation(SkyCoord(whole["ra"], whole["dec"])).arcsec / 30
    distance = np.hypot(sky, (np.asarray(table["freq"])[:, None] - np.asarray(whole["freq"])) / 2e5)
    return distance.argmin(axis=1), distance.min(axis=1)


def test_four_pieces_give_the_whole(folder):
    table, whole = combine(pieces(folder)), open_run(folder / "whole").catalogue
    row, distance = counterparts(table, whole)
    real = distance < 1
    assert len(set(row[real])) == real.sum() >= 0.97 * len(whole)
    assert np.all(table["snr"][~real] < 7)  # a piece may have a peak of noise that the whole has not
    bright = real & (whole["snr"][row] > 15)
    assert bright.sum() > 5
    np.testing.assert_allclose(table["f_sum"][bright], whole["f_sum"][row][bright], rtol=0.05)
    assert table["f_sum"].unit == whole["f_sum"].unit
    assert not {"x", "y_min", "z_max", "x_peak", "z_w50"} & set(table.colnames)
    assert table["n_runs"].max() > 1
    for source in table:
        own = open_run(folder / source["run"]).catalogue[source["run_id"] - 1]
        assert (own["name"], own["f_sum"]) == (source["name"], source["f_sum"])
        assert source["run"] in source["runs"].split("; ")
        assert len(source["runs"].split("; ")) == source["n_runs"]


def test_order_and_repetition_change_nothing(folder):
    expected = combine(pieces(folder))
    again = combine([*pieces(folder)[::-1], open_run(folder / "piece2")])
    assert all(np.array_equal(again[name], expected[name]) for name in ("name", "runs", "run", "f_sum"))
    assert sorted(combine(folder / "whole")["name"]) == sorted(open_run(folder / "whole").catalogue["name"])


def test_the_lower_noise_wins_and_earlier_names_can_stay(folder):
    data, header = fits.getdata(folder / "cube.fits", header=True)
    simulate(folder / "noise.fits", data.shape, sources=0, seed=4)
    noisy = search(folder / "noisy", data + 0.8 * fits.getdata(folder / "noise.fits"), header)
    first, both = combine(noisy), combine([noisy, folder / "whole"])
    assert set(both["run"][(both["n_runs"] == 2) & (both["flag"] == 0)]) == {"whole"}
    assert len(set(first["name"]) & set(both["name"])) < len(first) / 2
    assert set(first["name"]) <= set(combine([noisy, folder / "whole"], names=first)["name"])


def test_another_grid_frame_axis_and_standard_of_rest(folder):
    """The same sky in B1950, mirrored, in mJy/beam, and in radio velocities of the LSRK, as astropy gives them."""
    data, header = fits.getdata(folder / "cube.fits", header=True)
    centre = SkyCoord(header["CRVAL1"], header["CRVAL2"], unit="deg")
    old, north = (c.transform_to(FK4()) for c in (centre, centre.directional_offset_by(0, 1 * u.arcmin)))
    rest = {"radial_velocity": 0 * u.km / u.s, "pm_dec": 0 * u.mas / u.yr, "pm_ra_cosdec": 0 * u.mas / u.yr}
    seen = SkyCoord(centre.ra, centre.dec, distance=1 * u.kpc, **rest).transform_to(LSRK())
    other, scale = header.copy(), 1e3 * LIGHT_KMS / HI_HZ / (1 + seen.radial_velocity.value / LIGHT_KMS)
    other.update(RADESYS="FK4", EQUINOX=1950.0, CRVAL1=old.ra.deg, CRVAL2=old.dec.deg, BUNIT="mJy/beam")
    other.update(LONPOLE=180 + old.position_angle(north).wrap_at("180d").deg)
    other.update(CDELT1=-header["CDELT1"], CRPIX1=141 - header["CRPIX1"])
    other.update(CTYPE3="VRAD", CUNIT3="m/s", SPECSYS="LSRK", CDELT3=-scale * header["CDELT3"])
    other["CRVAL3"] = 1e3 * LIGHT_KMS - scale * header["CRVAL3"]
    corners = WCS(other).celestial.pixel_to_world(139, 0), WCS(header).celestial.pixel_to_world(0, 0)
    assert corners[0].icrs.separation(corners[1]).arcsec < 0.1

    turned = search(folder / "turned", 990 * data[:, :, ::-1], other)
    table, whole = combine([folder / "whole", turned]), open_run(folder / "whole").catalogue
    row, distance = counterparts(table, whole)
    assert np.mean(table["run"] == "turned") > 0.7
    assert np.all(table["n_runs"] == 2)
    assert sorted(row) == list(range(len(whole)))
    assert np.median(distance) < 0.01
    assert (table.meta["RADESYS"], table.meta["SPECSYS"]) == ("ICRS", "BARYCENT")
    assert all(name.startswith("daskfind J") for name in table["name"])
    same = table["n_pix"] == whole["n_pix"][row]  # a mirrored cube's noise is sampled elsewhere, which moves some masks
    for name, ratio in {"f_sum": 0.99, "m_hi": 0.99, "w50": 1, "cz": 1, "distance": 1}.items():
        ratios = table[name].quantity / whole[name].quantity[row]
        assert np.median(ratios[same]).value == pytest.approx(ratio, rel=2e-4)


def test_vetting_in_one_run_holds_for_all(folder):
    data, header = fits.getdata(folder / "cube.fits", header=True)
    before = combine(pieces(folder))
    gone, noted = before[before["n_runs"] > 1][:2]
    rows = [("reject", *gone["ra", "dec", "freq"], "stripe"), ("accept", *noted["ra", "dec", "freq"], 'a, "é"\nmore')]
    Table(rows=rows, names=["action", "ra", "dec", "freq", "comment"]).write(folder / "edits.csv")
    vetted = search(folder / "vetted", 2 * data, header, **{"input.edits": str(folder / "edits.csv")})
    (folder / "edits.csv").unlink()
    table = combine([*pieces(folder), vetted], folder / "vetted.ecsv")
    assert set(before["name"]) - set(table["name"]) == {gone["name"]}
    assert counterparts(Table(gone), table)[1] > 1
    commented = read_table(folder / "vetted.ecsv")[table["comment"] != ""]
    assert (commented["name"].tolist(), commented["comment"].tolist()) == ([noted["name"]], [rows[1][-1]])


@pytest.mark.parametrize("name", ["all.ecsv", "all.fits", "all.xml", "all.csv", "all.parquet"])
def test_the_command(folder, tmp_path, capsys, name):
    plot = ["--plot", str(tmp_path / "all.png")] * (name == "all.ecsv")
    command = ["combine", *map(str, pieces(folder)), "-o", str(tmp_path / name), *plot]
    assert main(command) == 0
    table, whole = read_table(tmp_path / name), open_run(folder / "whole").catalogue
    assert f"{len(table)} sources" in capsys.readouterr().out
    matched = match(tmp_path / name, whole, method="nearest", radius=30)
    assert matched.columns["velocity"] == "cz"
    assert np.all(matched.table["match_row"][table["snr"] > 7] >= 0)
    assert len(list(tmp_path.iterdir())) == 1 + bool(plot)
    assert main(command) == 1


def test_a_run_without_sources_and_folders_without_runs(folder, tmp_path):
    simulate(tmp_path / "noise.fits", (60, 40, 40), sources=0)
    empty = search(tmp_path / "empty", *fits.getdata(tmp_path / "noise.fits", header=True))
    assert len(combine(empty, tmp_path / "none.ecsv", plot=tmp_path / "none.svg")) == 0
    assert len(combine([empty, shutil.copytree(folder / "whole", tmp_path / "moved")])) == len(
        combine(folder / "whole")
    )
    with pytest.raises(DaskfindError, match="holds no run"):
        combine([empty, tmp_path])


def test_a_run_of_format_1_beside_a_new_one(folder, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "stored" / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    (old,) = open_run(tmp_path / "run").catalogue
    table = combine([tmp_path / "run", shutil.copytree(folder / "whole", tmp_path / "new")])
    (row,) = table[table["run"] == "run"]
    assert (row["f_sum"], row["ra"]) == pytest.approx((old["f_sum"], old["ra"]))
    assert np.isnan(row["m_hi"])
