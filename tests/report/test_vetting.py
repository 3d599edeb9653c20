"""Marking in the page, and the way of the marks through a file and the next search."""

import csv

import numpy as np
import pytest
from astropy.io import fits

from daskfind import find
from daskfind.edits import read_edits
from tests.helpers import mask_of, write_cube

COMMENTS = ['=HYPERLINK("x"), <b>bold</b>', "'-5″; @née"]


def comment(report, text):
    report.press("c").page.keyboard.insert_text(text)
    report.press("Enter")


def test_marks_can_be_undone_and_survive_a_reload(run, report):
    report.show(run).press("a", "r")
    report.press("c").page.keyboard.insert_text(COMMENTS[0])
    report.page.click("#rows tr:last-child")
    assert report.page.input_value("#comment") == "" and report.column("comment")[2:] == [COMMENTS[0], ""]
    report.press("r", "u")
    assert report.column("mark") == ["accept", "reject", "", ""] and report.text("left") == "2 left"
    report.press("Home", "x", "n")
    report.page.reload()
    assert report.settled().column("mark") == ["", "reject", "", ""]
    assert report.page.input_value("#comment") == report.column("comment")[2] == COMMENTS[0]
    report.page.fill("#filter", "mark = reject or bold")
    assert report.text("listed") == "2 of 4" and report.page.locator("b").count() == 0


def test_marks_go_through_the_file_and_the_next_search(cube, run, report, tmp_path):
    pair = next(row for row in run.catalogue if abs(row["x"] - 69) < 3 and row["z"] > 30)
    others = [row for row in run.catalogue if row["id"] != pair["id"]]

    def go(row):
        report.page.click(f"#rows td:nth-child(2):text-is('{row['id']}')")
        return report.settled()

    report.show(run)
    comment(go(others[0]), COMMENTS[0])
    report.press("r")
    go(others[1]).press("m")
    comment(go(others[2]).press("m"), COMMENTS[1])
    box = go(pair).press("s").page.locator("#pictures canvas").first.bounding_box()
    for share in 0.35, 0.58:
        report.settled().page.mouse.click(box["x"] + share * box["width"], box["y"] + 0.46 * box["height"])
    report.page.click("#show-rejected")
    report.press("a")

    edits = read_edits(path := report.export(tmp_path / "edits.csv"))
    assert sorted(edit.action for edit in edits) == ["", "accept", "merge", "merge", "reject", "split", "split"]
    assert sorted(filter(None, (edit.comment for edit in edits))) == sorted(COMMENTS)
    with path.open(encoding="utf-8", newline="") as file:
        assert not any(row["comment"].startswith(tuple("=+-@")) for row in csv.DictReader(file))
    rejected = next(edit for edit in edits if edit.action == "reject")
    assert (rejected.ra, rejected.dec, rejected.freq) == pytest.approx(tuple(others[0]["ra", "dec", "freq"]), rel=1e-7)

    again = find(cube, tmp_path, settings={"input.edits": path})
    assert [edit["fault"] for edit in again.catalogue.meta["edits"]] == [""] * 7
    report.page.evaluate("localStorage.clear()")
    assert sorted(report.show(again).column("mark")) == ["accept", "merge", "split", "split"]
    assert COMMENTS[1] in report.column("comment")
    assert sorted(read_edits(report.export(tmp_path / "again.csv")), key=str)[0][:4] == sorted(edits, key=str)[0][:4]
    assert sorted((tmp_path / "again.csv").read_bytes().splitlines()) == sorted(path.read_bytes().splitlines())

    # The rejected source is now a rejected candidate, and its mark can be taken back for good.
    report.page.click("#show-rejected")
    report.page.fill("#filter", "mark = reject")
    report.press("Enter", "x").page.reload()
    assert report.settled().text("show-marks") == "Marks (6)"


def test_marks_follow_the_place_into_other_reports_and_browsers(cube, run, report, tmp_path):
    report.show(run).press("r", "a")
    comment(report, COMMENTS[1])
    path = report.export(tmp_path / "edits.csv")
    other = find(cube, tmp_path, preset="serra2012", settings={"input.region": [2, 58, 4, 68, 6, 88]})
    marked = report.show(other).column("mark"), report.column("comment")
    assert sorted(filter(None, marked[0])) == ["accept", "reject"] and COMMENTS[1] in marked[1]

    report.page.evaluate("localStorage.clear()")
    report.page.reload()
    assert not any(report.settled().column("mark"))
    report.page.set_input_files("#import-file", path)
    report.page.wait_for_selector("#message:has-text('Imported 3 marks.')")
    assert (report.column("mark"), report.column("comment")) == marked
    path.write_text("action,ra,dec,freq,comment\nreject,150,2,1400,\n")
    report.page.set_input_files("#import-file", path)
    report.page.wait_for_selector("#message:has-text('Nothing was imported')")

    cards = fits.getheader(cube)
    cards["CRVAL1"] += 1
    elsewhere = find(fits.getdata(cube), header=cards, preset="serra2012")
    assert report.show(elsewhere).text("show-marks") == "Marks (0)"


def test_a_cube_without_coordinates_is_vetted_by_its_pixels(cube, report, tmp_path):
    options = {"header": fits.Header(), "preset": "serra2012"}
    run = find(fits.getdata(cube), **options)
    name = report.show(run).text("source-name")
    path = report.press("r").export(tmp_path / "edits.csv")
    again = find(fits.getdata(cube), **options, settings={"input.edits": path, "input.region": [1, 59, 2, 69, 3, 89]})
    (gone,) = run.catalogue[run.catalogue["name"] == name]
    assert again.catalogue.meta["edits"][0]["fault"] == ""
    assert not any(abs(row["x"] - gone["x"]) + abs(row["y"] - gone["y"]) < 3 for row in again.catalogue)


def test_the_labels_of_a_users_mask_stay_through_vetting(cube, run, report, tmp_path):
    labels = np.array([0, 700, 5, 31, 12], np.int32)
    settings = {"input.mask": write_cube(tmp_path / "labels.fits", labels[mask_of(run)])}
    settings |= {"detect.enable": False, "reliability.enable": False}
    report.show(own := find(cube, tmp_path / "own", settings=settings), "#sort=id").press("Home")
    assert report.column("id") == ["5", "12", "31", "700"] and report.painted("#pictures canvas") == [True] * 5
    for row in own.catalogue:
        assert report.text("source-name") == row["name"]
        comment(report, f"was {row['id']}")
        report.press("r" if row["id"] == 12 else "a")
    again = find(cube, tmp_path / "again", settings=settings | {"input.edits": report.export(tmp_path / "edits.csv")})
    assert [tuple(row) for row in again.catalogue["id", "comment"]] == [(n, f"was {n}") for n in (5, 31, 700)]
    np.testing.assert_array_equal(mask_of(again), np.where(labels == 12, 0, labels)[mask_of(run)])
    assert report.show(again).column("mark") == ["accept"] * 3
