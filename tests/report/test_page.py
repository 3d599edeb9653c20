"""Reading the report: its table, field, pictures and charts."""

import math
from itertools import pairwise, product

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table, vstack

from daskfind import find, open_run
from daskfind.measure import patch
from daskfind.report import page, write_report
from tests.helpers import blob, header, noise

PICTURE = """m.stampOf({ table: (await import("#run")).tables[argument[0]], row: argument[1] }).then(stamp =>
    JSON.stringify(stamp, (_, value) => value instanceof Float32Array ? [...value] : value)).then(JSON.parse)"""


def ids(report):
    return list(map(int, report.column("id")))


def test_table_field_and_source_share_a_small_screen(run, report):
    report.show(run)
    assert ids(report) == list(run.catalogue["id"][np.argsort(-run.catalogue["snr"])])
    assert report.painted("#vetting canvas") == [True] * 7
    for shown in report.page.locator("#rows tr.open td:first-child, #vetting canvas, #comment, #export").all():
        box = shown.bounding_box()
        assert box["y"] + box["height"] <= 660 and box["x"] + box["width"] <= 1366 and box["height"] > 20
    texts = report.written(lambda: report.press("j"))
    assert {"RA", "Dec", "cz (km/s)", "Jy/beam km/s", "mJy", "mJy/beam"} <= set(texts)
    report.page.click("#show-overview")
    assert all(report.painted("#overview canvas"))


def test_filters_give_their_rows_or_say_why_not(run, report):
    table = run.catalogue[np.argsort(-run.catalogue["snr"])]
    snr, flux, order = table["snr"], np.sort(table["f_sum"])[1:3].mean(), table["id"]
    wanted = {
        f"snr > {snr[2:].mean()} and snr < {snr[:2].mean()}": order[1:3],
        f"{snr[2:].mean()}<SNR<={snr[:2].mean()}": order[1:3],
        f"f_sum > {flux:,.0f}": order[table["f_sum"] > flux],
        f"id = {order[0]} or id == {order[3]}, freq > 1000 MHz": order[[0, 3]],
        f"id != {order[0]} {table['name'][2][-12:]}": order[2:3],
    }
    report.show(run)
    for text, rows in wanted.items():
        report.page.fill("#filter", text)
        assert (ids(report), report.text("filter-note")) == (list(rows), ""), text
    notes = {"flux > 3": "no column “flux”", "rel < 0,99": "not a number", "snr >": "needs a column and a value"}
    for text, note in (notes | {"snr > 1 snr > 1e9": "No row passes “snr > 1e9”", "(snr > 1)": "Brackets"}).items():
        report.page.fill("#filter", text)
        assert note in report.text("filter-note")


def test_the_url_and_the_tabs_keep_my_place(run, report):
    report.show(run).page.click("#head th:nth-child(2) button")
    report.page.fill("#filter", "id > 1")
    report.press("Enter", "Home", "j")
    place = [2, 3, 4], run.catalogue["name"][2], "id > 1"
    for leave in "#show-rejected", "#show-overview":
        report.page.click(leave)
        report.page.reload()
        report.page.click("#show-sources")
        assert (ids(report), report.text("source-name"), report.page.input_value("#filter")) == place


def test_the_field_and_the_table_follow_each_other(run, report):
    box = report.show(run).page.locator("#field").bounding_box()
    report.page.mouse.click(box["x"] + 0.2 * box["width"], box["y"] + 0.5 * box["height"])
    leftmost = run.catalogue[np.argmin(run.catalogue["x"])]
    assert report.page.inner_text("#rows tr.open td:nth-child(2)") == str(leftmost["id"])
    whole = report.settled().page.locator("#field").screenshot()
    report.page.mouse.move(box["x"] + 0.55 * box["width"], box["y"] + 1)
    report.page.mouse.down()
    report.page.mouse.move(box["x"] + box["width"] - 1, box["y"] + box["height"] - 1)
    report.page.mouse.up()
    assert set(ids(report)) == set(run.catalogue["id"]) - {leftmost["id"]}
    assert report.settled().page.locator("#field").screenshot() != whole
    report.page.mouse.click(box["x"] + 0.2 * box["width"], box["y"] + 0.5 * box["height"])
    assert report.text("source-name") != leftmost["name"]


def test_the_threshold_table_agrees_with_the_header(run, report):
    report.show(run).page.click("#show-overview")
    _, kept, change, false = report.page.locator("#threshold-table .current td").all_inner_texts()
    assert change == "this run" and report.text("counts") == f"{kept} sources, {false} expected false"


def test_rejected_candidates_have_a_place_a_flux_and_pictures_but_no_angle(run, report):
    texts = report.show(run).written(lambda: report.page.click("#show-rejected"))
    assert report.painted("#pictures canvas") == [True] * 5 and not any("angle -" in text for text in texts)
    assert "Slice along y: too faint for an angle" in texts
    candidates = run.candidates.compute().reset_index(drop=True)
    best = candidates.loc[ids(report)[0] - 1]
    assert best["rel"] == candidates.query("f_sum > 0 and id == 0")["rel"].max()
    z, y, x = (int(float(report.column(axis)[0])) for axis in "zyx")
    labels = run.stages.labels.compute()
    assert float(report.column("ra")[0]) == pytest.approx(run.cube.axes.sky(x, y, z)[0], abs=1e-5)
    assert labels[z, y, x] == ids(report)[0]


def test_faint_candidates_have_the_flux_of_their_whole_lines(report):
    shape, places = (60, 80, 80), list(product((15, 40, 65), repeat=2))
    lines = sum(blob(shape, (30, y, x), peak=1.2, channels=21) for y, x in places)
    run = find(noise(shape) + lines, header=header(), settings={"select.min_pixels": 10_000})
    report.show(run).page.click("#show-rejected")
    report.page.fill(
        "#filter", " or ".join(f"{y - 2} < y < {y + 2}, {x - 2} < x < {x + 2}, 20<z<40" for y, x in places)
    )
    fluxes = list(map(float, report.settled().column("f_sum_kms")))
    true = lines.sum() / len(places) * 299792.458 * 18500 / 1.4e9 / (np.pi / np.log(16) * 9)
    assert len(fluxes) >= 6 and np.median(fluxes) == pytest.approx(true, rel=0.2)


@pytest.mark.parametrize("piece", [2**22, 2000])
def test_pictures_are_sums_of_the_cube(monkeypatch, report, piece):
    monkeypatch.setattr(patch, "PIECE_VOXELS", piece)
    data = noise((60, 50, 70)) + blob((60, 50, 70), (30, 25, 40), peak=9, channels=7, fwhm=5)
    run = find(data, header=header(), preset="serra2012", settings={"input.region": [3, 59, 5, 49, 10, 69]})
    source, stamp = (
        run.catalogue[np.argmax(run.catalogue["snr"])],
        report.show(run).module("stamps", PICTURE, ["sources", 0]),
    )
    window = tuple(slice(a, a + n) for a, n in zip(stamp["start"], stamp["shape"], strict=True))
    voxels, mask = data[3:, 5:, 10:][window], run.mask[window].compute() == source["id"]

    def assert_shows(name, values):
        shown = np.array(stamp[name]["values"], float).reshape(np.shape(values))
        np.testing.assert_allclose(shown, values, rtol=0.03, atol=stamp[name]["soft"] / 20 or np.max(values) / 200)

    assert_shows("mom0", voxels[mask.any(axis=(1, 2))].sum(axis=0) * 299792.458 * 18500 / source["freq"])
    assert [value is not None for value in stamp["mom1"]["values"]] == mask.any(axis=0).ravel().tolist()
    beam = np.pi / np.log(16) * 9
    assert_shows("spectra", [1000 * (voxels * m).sum(axis=(1, 2)) / beam for m in (mask, mask.any(axis=0))])
    edges = np.subtract(stamp["edges"], stamp["start"][0])
    assert_shows("channels", [1000 * voxels[a:b].mean(axis=0) for a, b in pairwise(edges)])
    # The page's coordinates are the catalogue's, whatever the region's offset.
    sky = report.module("sky", "m.skyAt(...argument)", [source["x"] - 10, source["y"] - 5])
    assert sky == pytest.approx([source["ra"], source["dec"]], abs=1e-6)


def test_an_image_in_another_frame_lies_under_the_contours(cube, run, report, tmp_path):
    source, cards = run.catalogue[np.argmax(run.catalogue["snr"])], fits.Header()
    star = SkyCoord(*run.cube.axes.sky(source["x"] + 3, source["y"] - 2, 0), unit="deg").galactic
    cards.update(CTYPE1="GLON-TAN", CRVAL1=star.l.deg, CDELT1=-1 / 3600, CRPIX1=201)
    cards.update(CTYPE2="GLAT-TAN", CRVAL2=star.b.deg, CDELT2=1 / 3600, CRPIX2=151)
    image = blob((1, 300, 400), (0, 150, 200), peak=1000, channels=1, fwhm=12)[0].astype(np.int16)
    fits.HDUList([fits.PrimaryHDU(), fits.CompImageHDU(image, cards)]).writeto(tmp_path / "optical.fits")
    report.show(find(cube, tmp_path, settings={"output.report_image": tmp_path / "optical.fits"}))
    assert report.painted("#pictures canvas") == [True] * 6
    stamp = report.module("stamps", PICTURE, ["sources", 0])
    shades = np.array(stamp["image"]["values"], float).reshape(stamp["image"]["height"], -1)
    share = (np.argwhere(shades > 0.9).mean(axis=0) + 0.5) / shades.shape
    at = np.add(stamp["start"][1:], share * stamp["shape"][1:] - 0.5)
    assert at == pytest.approx([source["y"] - 2, source["x"] + 3], abs=0.15)

    (tmp_path / "optical.fits").write_text("not an image")
    report.show(find(cube, tmp_path, settings={"output.report_image": tmp_path / "optical.fits"}, overwrite=True))
    report.page.reload()
    assert "cannot read the image" in report.settled().text("warnings")


def test_markup_in_a_name_or_card_is_text(cube, tmp_path, report):
    name, card, cards = "<img src=x onerror=alert(1)>$data", "</script><!-- pictures --><script>alert(1)", header()
    cards["OBJECT"] = card
    fits.writeto(tmp_path / f"{name}.fits", fits.getdata(cube), cards)
    report.show(find(tmp_path / f"{name}.fits", tmp_path, settings={"measure.prefix": "<b>"}))
    assert report.text("name") == name and card in report.text("subtitle")
    assert report.text("source-name").startswith("<b>")
    assert report.page.locator("img, b").count() == 0


@pytest.mark.parametrize("preset", ["deep", "serra2012"])
def test_no_detections_no_coordinates_and_blanks(preset, report):
    data = noise((20, 30, 30))
    data[4] = data[:, :14] = np.nan
    run = find(data, header=fits.Header(), preset=preset, settings={"detect.threshold": 9})
    report.show(run).press("j", "a", "n", "s", "u")
    assert report.text("source-name") == "Nothing to show"
    assert report.page.locator("#warnings li").all_inner_texts() == run.warnings
    for tab in "rejected", "marks", "overview":
        report.page.click(f"#show-{tab}")


def test_negative_sources_without_reliability_in_galactic_axes(report):
    cards, shape = header(), (30, 40, 40)
    cards.update(CTYPE1="GLON-CAR", CRVAL1=0.05, CTYPE2="GLAT-CAR", CRVAL2=0.0, BUNIT="K")
    settings = {"reliability.enable": False, "select.negative": True, "select.min_snr": 6}
    data = noise(shape) - blob(shape, (15, 20, 18), peak=9, channels=7, fwhm=5)
    run = find(data, header=cards, preset="serra2012", settings=settings)
    texts = report.show(run).written(lambda: report.press("Home"))
    assert float(report.column("snr")[0]) < -10 and "reliability is off" in report.text("counts")
    assert report.painted("#pictures canvas") == [True] * 5
    assert {"Galactic longitude (°)", "K km/s", "0"} <= set(texts) and any(text.startswith("359.9") for text in texts)


def test_pictures_that_do_not_fit_the_page_lie_beside_it(run, report, monkeypatch, tmp_path):
    monkeypatch.setattr(page, "MOST_BYTES", 0)
    write_report(tmp_path / "a #1_report.html", run)
    assert "pack-0" not in (tmp_path / "a #1_report.html").read_text("utf-8")
    report.page.goto((tmp_path / "a #1_report.html").as_uri())
    assert report.settled().painted("#pictures canvas") == [True] * 5


def test_twenty_thousand_rows(cube, report, tmp_path):
    run = find(cube, tmp_path, settings={"output.report_pictures": 2, "output.report": False})
    run.catalogue = vstack([run.catalogue] * 5000)
    run.catalogue["snr"], run.catalogue["id"][1:-1] = np.linspace(100, 5, 20_000), np.arange(5, 20_003)
    write_report(run.folder.product("report.html"), run)
    report.show(open_run(tmp_path)).press("End", "r")
    assert (report.text("listed"), report.text("left")) == ("20,000 of 20,000", "19,999 left")
    assert len(ids(report)) < 100 and report.page.locator("#rows tr.open").is_visible()
    assert report.painted("#pictures canvas") == [True] * 5
    report.page.eval_on_selector("#scroller", "scroller => scroller.scrollTop = scroller.scrollHeight / 2")
    report.page.click("#rows td:nth-child(2):text-is('10010')")
    assert "no pictures" in report.settled().text("pictures")


def test_absorption_lines_and_removed_flaws_are_shown(report):
    shape = (80, 60, 60)
    data = noise(shape) - blob(shape, (40, 25, 35), peak=12, channels=5)
    data[:, 40:, :] += 3 * blob((1, 20, 60), (0, 10, 15), peak=1, channels=1)
    run = find(data, header=header(), settings={"input.region": [2, 79, 3, 59, 4, 59]})
    report.show(run).page.click("#show-absorption")
    (line,) = Table.read(run.folder.product("absorption.xml"))
    shown = [float(report.settled().column(axis)[0]) for axis in "zyx"]
    assert shown == pytest.approx(tuple(line["z", "y", "x"]), abs=0.051) and math.dist(shown, (40, 25, 35)) < 1
    assert report.painted("#pictures canvas") == [True] * 5
    spectrum = report.module("stamps", PICTURE, ["absorption", 0])["spectra"]["values"]
    assert min(spectrum) == pytest.approx(1000 * data[:, 25, 35].min(), rel=0.1)
    assert report.page.locator("#reject").is_hidden()
    report.press("r").page.click("#show-overview")
    assert report.text("show-marks") == "Marks (0)"
    assert len(run.notes) > 1 and report.page.locator("#notes li").all_inner_texts()[: len(run.notes)] == run.notes
