"""`photometry`, against injected fluxes and the scatter of empty places."""

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.cosmology import Planck18
from astropy.io import fits
from astropy.table import Table

from daskfind import DaskfindError, open_cube, photometry
from daskfind.cli import main
from daskfind.core.constants import HI_HZ, LIGHT_KMS
from daskfind.survey.spectra import TargetFlag, batch, extraction
from tests.helpers import blob, header, noise, write_cube

SHAPE, CHANNEL_HZ = (500, 64, 64), 18500.0
PLACE = (250, 31.3, 30.6)


@pytest.fixture(scope="module")
def empty():
    return noise(SHAPE)


def point(place, peak, channels=41, fwhm=3.0):
    return blob(SHAPE, place, peak=peak, channels=channels, fwhm=fwhm)


def anywhere(shape, count, seed=0):
    return np.random.default_rng(seed).uniform(0, np.subtract(shape, 1), (count, 3))


@pytest.mark.parametrize("aperture", [None, "30arcsec", "1.5'", "20kpc"])
def test_a_point_source_has_its_flux_in_any_aperture(empty, targets_at, tmp_path, aperture):
    cube = write_cube(tmp_path / "a.fits", empty + point(PLACE, 500))
    (row,) = photometry(cube, targets_at(cube, [PLACE]), aperture=aperture)
    assert row["f_sum"] == pytest.approx(500 * 41 * CHANNEL_HZ, rel=0.01)
    assert (row["flag"], row["limit"]) == (0, 3 * row["err_f_sum"])
    z = row["redshift"]
    assert row["f_sum_kms"] == pytest.approx(row["f_sum"] * LIGHT_KMS * (1 + z) / HI_HZ)
    assert row["m_hi"] == pytest.approx(49.7 * Planck18.luminosity_distance(z).value ** 2 * row["f_sum"], rel=1e-3)
    if aperture == "20kpc":
        assert row["aperture"] == pytest.approx(20 * Planck18.arcsec_per_kpc_proper(z).value, rel=1e-3)


def test_a_resolved_source_is_flagged_until_the_aperture_holds_it(empty, targets_at, tmp_path):
    cube = write_cube(tmp_path / "a.fits", empty + point(PLACE, 20, fwhm=6))
    small, large = (photometry(cube, targets_at(cube, [PLACE]), aperture=radius)[0] for radius in (None, 90))
    assert (small["flag"], large["flag"]) == (TargetFlag.EXTENDED, 0)
    assert large["f_sum"] == pytest.approx(4 * 20 * 41 * CHANNEL_HZ, rel=0.03)


def test_the_spectrum_runs_towards_higher_velocity_and_holds_the_flux(empty, targets_at, tmp_path):
    cube = write_cube(tmp_path / "a.fits", empty + point((240, *PLACE[1:]), 100, channels=5))
    table = photometry(cube, targets_at(cube, [PLACE]))
    velocity, spectrum = table.meta["velocity"].value, table["spectrum"][0]
    bright = spectrum > 5
    assert np.average(velocity[bright], weights=spectrum[bright]) == pytest.approx(10 * 3.95, abs=1)
    assert spectrum[abs(velocity) < 100].sum() * np.diff(velocity)[0] == pytest.approx(table["f_sum_kms"][0], rel=0.02)
    assert table["rms"][0] == pytest.approx(1.05, abs=0.1)


@pytest.mark.parametrize(("kind", "aperture"), [("plain", None), ("plain", 40), ("smoothed", None), ("uneven", None)])
def test_empty_places_scatter_as_their_errors_say(targets_at, tmp_path, kind, aperture):
    data = noise((302, 110, 110), seed=1)
    if kind == "smoothed":
        data = (data[2:] + 2 * data[1:-1] + data[:-2]) / 4
    if kind == "uneven":
        data *= np.geomspace(1, 6, 110, dtype=np.float32)
        data[100:300:40] *= 10
    cube = write_cube(tmp_path / "a.fits", data)
    table = photometry(cube, targets_at(cube, anywhere(data.shape, 1500)), aperture=aperture)
    assert np.mean(abs(table["snr"]) < 1) == pytest.approx(0.68, abs=0.04)
    assert np.mean(table["flag"] & (TargetFlag.CONFUSED | TargetFlag.EXTENDED) > 0) < 0.01


def test_empty_places_in_real_noise(data):
    cube = open_cube(data / "cubes" / "sofia_test_datacube.fits")
    z, y, x = anywhere(cube.shape, 1000).T
    position = SkyCoord(*cube.axes.sky(x, y, z), unit="deg", frame=cube.axes.frame)
    table = photometry(cube, Table({"position": position, "v_app": cube.axes.spectral(z)}))
    empty = table["flag"] & TargetFlag.CONFUSED == 0  # the cube holds galaxies
    assert np.mean(abs(table["snr"][empty]) < 1) == pytest.approx(0.68, abs=0.04)


def test_stripes_that_last_through_the_window_raise_the_error(empty, targets_at, tmp_path):
    data = empty.copy()
    data[225:276] += np.cos(np.arange(64) / 2.1)
    cube = write_cube(tmp_path / "a.fits", data)
    places = anywhere(SHAPE, 200) * [0, 1, 1] + [250, 0, 0]
    assert np.std(photometry(cube, targets_at(cube, places), preset="serra2012")["snr"]) < 1.5


@pytest.mark.parametrize("shape", ["level", "slope", "ripple"])
def test_continuum_is_removed_and_takes_none_of_a_faint_line(empty, targets_at, tmp_path, shape):
    t = np.linspace(-1, 1, SHAPE[0])[:, None, None]
    continuum = (
        point(PLACE, 1, channels=1000) * {"level": 3, "slope": 3 + 2 * t, "ripple": 3 + np.sin(5 * t + 1)}[shape]
    )
    fluxes = []
    for peak in (0, 0.15):
        cube = write_cube(tmp_path / f"{peak}.fits", (empty + continuum + point(PLACE, peak)).astype(np.float32))
        (row,) = photometry(cube, targets_at(cube, [PLACE]))
        assert abs(row["snr"]) < 3.5
        assert row["err_f_sum"] < 2.2 * np.sqrt(51) * CHANNEL_HZ
        assert bool(row["flag"] & TargetFlag.BASELINE) == (shape == "ripple")
        fluxes.append(row["f_sum"])
    assert fluxes[1] - fluxes[0] == pytest.approx(0.15 * 41 * CHANNEL_HZ, rel=0.01)


def test_another_line_in_the_spectrum_does_not_move_the_baseline(empty, targets_at, tmp_path):
    rows = []
    for peak in (0, 30):
        cube = write_cube(tmp_path / f"{peak}.fits", empty + point((400, *PLACE[1:]), peak, channels=80))
        rows.append(photometry(cube, targets_at(cube, [PLACE]))[0])
    assert rows[1]["f_sum"] == pytest.approx(rows[0]["f_sum"], abs=0.5 * rows[0]["err_f_sum"])
    assert rows[1]["err_f_sum"] == pytest.approx(rows[0]["err_f_sum"], rel=0.1)


def test_every_target_keeps_its_row_and_says_what_is_wrong(empty, targets_at, tmp_path):
    data = empty + point((100, 15, 15), 10) + point((400, 45, 45), 10)
    data[:, 5:12, 50:57] = np.nan
    data[180:184] = np.nan
    cube = write_cube(tmp_path / "a.fits", data)
    cases = [
        ((100, 15, 15), 0),
        ((250, 200, 30), TargetFlag.OUTSIDE),
        ((600, 30, 30), TargetFlag.OUTSIDE),
        ((300, 8, 53), TargetFlag.BLANK),
        ((180, 50, 15), TargetFlag.BLANK),
        ((5, 50, 30), TargetFlag.SPECTRAL_EDGE),
        ((300, 30, -0.3), TargetFlag.SKY_EDGE),
        ((400, 45, 48.5), TargetFlag.CONFUSED),
        ((140, 15, 15.1), TargetFlag.CONFUSED),
        ((300, 50, 20), TargetFlag.SHARED),
        ((305, 51, 20), TargetFlag.SHARED),
        ((300, 30, 30), TargetFlag.OUTSIDE),
    ]
    targets = targets_at(cube, [place for place, _ in cases])
    targets["redshift"][-1], targets["flag"] = np.nan, np.arange(len(cases))
    table = photometry(cube, targets)
    flags = [flag & ~TargetFlag.SHARED if n in (0, 8) else flag for n, flag in enumerate(table["flag"].tolist())]
    assert flags == [flag for _, flag in cases]
    assert np.flatnonzero(np.isnan(table["f_sum"])).tolist() == [1, 2, 3, 11]
    assert table["target_flag"].tolist() == list(range(len(cases)))
    assert targets.colnames == ["ra", "dec", "redshift", "flag"]


def test_no_result_depends_on_batches_slabs_or_other_targets(empty, targets_at, tmp_path, monkeypatch):
    cube = write_cube(tmp_path / "a.fits", empty)
    targets = targets_at(cube, anywhere(SHAPE, 60))
    whole = photometry(cube, targets, aperture=25)
    monkeypatch.setattr(batch, "_SLAB_CHANNELS", 7)
    monkeypatch.setattr(extraction, "_BATCH_BYTES", 10**5)
    part = photometry(cube, targets[::3], aperture=25, threads=2)
    for name in ("f_sum", "err_f_sum", "spectrum"):
        np.testing.assert_allclose(part[name], whole[name][::3], rtol=1e-10)


def test_of_overlapping_cubes_the_whole_and_quiet_one_counts_whatever_its_axes(empty, targets_at, tmp_path):
    source = point(PLACE, 50)
    noisy = write_cube(tmp_path / "noisy.fits", 3 * empty + source)
    cut = write_cube(tmp_path / "cut.fits", (0.1 * empty + source)[:260])
    cards = header()
    cards.update(CTYPE3="VRAD", CUNIT3="km/s", CDELT3=LIGHT_KMS * CHANNEL_HZ / HI_HZ, CRPIX3=SHAPE[0])
    cards.update(CRVAL3=LIGHT_KMS * (1 - 1.4e9 / HI_HZ))
    fits.writeto(tmp_path / "velocity.fits", (empty + source)[::-1], cards)
    table = photometry([noisy, cut, tmp_path / "velocity.fits"], targets_at(noisy, [PLACE, (100, 10, 10)]))
    assert table["cube"].tolist() == ["velocity", "cut"]
    assert table["f_sum"].quantity[0].to_value("Jy Hz") == pytest.approx(50 * 41 * CHANNEL_HZ, rel=0.01)


def test_an_oblique_beam_other_frames_and_columns_of_widths(empty, targets_at, tmp_path):
    cards = header()
    cards.update(BMAJ=50 / 3600, BMIN=25 / 3600, BPA=30.0)
    _, y, x = np.ogrid[:1, : SHAPE[1], : SHAPE[2]]
    north, east, angle = y - PLACE[1], PLACE[2] - x, np.radians(30)
    along, across = north * np.cos(angle) + east * np.sin(angle), east * np.cos(angle) - north * np.sin(angle)
    line = abs(np.arange(SHAPE[0]) - 250)[:, None, None] <= 40
    data = empty + 500 * line * 0.5 ** (4 * (along**2 / 25 + across**2 / 6.25))
    fits.writeto(cube := tmp_path / "a.fits", data.astype(np.float32), cards)
    plain = targets_at(cube, [PLACE])
    galactic = SkyCoord(plain["ra"], plain["dec"], unit="deg").galactic
    frequency = (HI_HZ / (1 + plain["redshift"]) * u.Hz).to("MHz")
    targets = Table({"GLON": galactic.l.deg, "GLAT": galactic.b.deg, "Freq": frequency, "W20": [340.0]})
    assert photometry(cube, targets, width="w20")["f_sum"][0] == pytest.approx(500 * 81 * CHANNEL_HZ, rel=0.005)


def test_the_command_writes_a_table_spectra_and_a_figure(empty, targets_at, tmp_path, capsys):
    cube = write_cube(tmp_path / "a.fits", empty + point(PLACE, 5))
    targets_at(cube, [PLACE, (100, 10, 10), (100, 10, 500)]).write(listed := tmp_path / "targets.csv")
    command = ["photometry", str(cube), "--targets", str(listed), "-o", str(tmp_path / "out" / "fluxes.ecsv")]
    assert main([*command, "--plot", str(tmp_path / "out" / "spectra.png"), "--width", "180km/s"]) == 0
    assert "2 of 3 targets measured, 1 of them above 3σ" in capsys.readouterr().out
    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert names == ["fluxes.ecsv", "fluxes_spectra.fits", "spectra.png"]
    table, spectra = Table.read(tmp_path / "out" / names[0]), Table.read(tmp_path / "out" / names[1])
    assert table["f_sum"].unit == table["limit"].unit == "Jy Hz"
    velocity = spectra.meta["1CRVL1"] + spectra.meta["1CDLT1"] * np.arange(spectra["spectrum"].shape[1])
    assert spectra["spectrum"][0][abs(velocity) < 70].mean() == pytest.approx(5, rel=0.15)
    assert main(command) == 1
    assert main([*command[:-1], str(listed), "--overwrite"]) == 1
    assert "would replace an input" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cards", "options", "message"),
    [
        ({}, {"width": "30arcsec"}, "the width must be like 200km/s"),
        ({}, {"width": -5}, "above zero"),
        ({}, {"width": "w50"}, "column 'w50' must hold one number in each row, but has 'wide'"),
        ({}, {"aperture": "wide"}, "the aperture must be like 30arcsec"),
        ({}, {"velocity_column": "none"}, "need a redshift"),
        ({}, {"out": "a.doc"}, "must end in"),
        ({"RESTFRQ": 0.0}, {}, "physical.rest_frequency"),
        ({"BMAJ": 0.0}, {}, "input.beam"),
    ],
)
def test_bad_input_is_named(empty, cards, options, message):
    given = header()
    given.update(cards)
    targets = Table({"ra": [150.0], "dec": [2.0], "redshift": [0.013], "w50": ["wide"]})
    with pytest.raises(DaskfindError, match=message):
        photometry(empty, targets, header=given, **options)


def test_doubtful_units_and_conventions_of_targets_are_named(empty, caplog):
    with pytest.raises(DaskfindError, match="freq_mhz"):
        photometry(empty, Table({"ra": [150.0], "dec": [2.0], "freq": [1402.0]}), header=header())
    photometry(empty, Table({"ra": [10.0], "dec": [2.0], "v_rad": [3900.0]}), header=header())
    assert "v_radio" in caplog.text
