"""Edits on a cube whose galaxies are known."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

from daskfind import DaskfindError, find, open_run, simulate
from daskfind.core.mask import bounds
from daskfind.core.window import Window
from daskfind.edits import splitting
from tests.helpers import QUIET, assert_same_results, blob, header, mask_of, noise, write_cube

SHAPE = (50, 64, 80)
LONE, LEFT, RIGHT, FAINT = (12, 15, 24), (34, 15, 20), (34, 15, 40), (12, 48, 62)
PAIR = (32, 46, 30), (32, 46, 37)
"""They overlap too much for a search to part them."""
PEAKS = {LONE: 8, LEFT: 6, RIGHT: 7, PAIR[0]: 16, PAIR[1]: 11, FAINT: 2}
SETTINGS = QUIET | {"select.min_snr": 7}
"""The cut on S/N leaves out the faint galaxy."""
UNIT_FLUX = 7 * (5 / 3) ** 2 * 18500


def sky(seed=0):
    return noise(SHAPE, seed) + sum(blob(SHAPE, at, peak=peak, channels=7, fwhm=5) for at, peak in PEAKS.items())


def row(action, voxel, comment="", group=""):
    ra, dec, freq = WCS(header()).pixel_to_world_values(*voxel[::-1])
    return f"{action},{ra},{dec},{freq},{comment},{group}"


def source_at(run, voxel):
    """Its row, or None."""
    label = mask_of(run)[voxel]
    return run.catalogue[label - 1] if label else None


@pytest.fixture(scope="module")
def cube(tmp_path_factory):
    return write_cube(tmp_path_factory.mktemp("edits") / "field.fits", sky())


@pytest.fixture(scope="module")
def plain(cube):
    run = find(cube, cube.parent / "plain", settings=SETTINGS)
    assert len(run.catalogue) == 4 and source_at(run, FAINT) is None
    return run


@pytest.fixture
def edited(cube, tmp_path):
    def edited(*rows, cube=cube, out=cube.parent / "edited", settings=(), **options):
        (path := tmp_path / "edits.csv").write_text("\n".join(["action,ra,dec,freq,comment,group", *rows]), "utf-8")
        return find(cube, out, settings=SETTINGS | {"input.edits": path, **dict(settings)}, overwrite=True, **options)

    return edited


EVERY_KIND = [
    row("reject", LONE, "RFI"),
    row("accept", FAINT, "=has a counterpart"),
    row("merge", LEFT, group="a"),
    row("merge", RIGHT, "one disc", "a"),
    row("split", PAIR[0]),
    row("split", PAIR[1], "compañero"),
]


def assert_every_kind_holds(run):
    assert [edit["fault"] for edit in run.catalogue.meta["edits"]] == [""] * 6
    assert list(run.catalogue["id"]) == [1, 2, 3, 4]
    assert sorted(run.catalogue["comment"]) == ["", "=has a counterpart", "compañero", "one disc"]


def test_every_kind_of_edit(plain, edited):
    run = edited(*EVERY_KIND, settings={"output.moments": True})
    assert_every_kind_holds(run)
    assert "6 of 6 edits in edits.csv applied" in run.summary() and run.warnings == plain.warnings
    before, after = mask_of(plain), mask_of(run)
    assert not after[before == before[LONE]].any()
    np.testing.assert_array_equal(np.nan_to_num(fits.getdata(run.folder.product("mom0.fits"))) != 0, after.any(axis=0))
    faint = source_at(run, FAINT)
    assert faint["f_sum"] == pytest.approx(2 * UNIT_FLUX, abs=3 * faint["err_f_sum"])

    np.testing.assert_array_equal(after == after[LEFT], np.isin(before, [before[LEFT], before[RIGHT]]))
    fluxes = [source_at(plain, voxel)["f_sum"] for voxel in (LEFT, RIGHT)]
    merged, mask = source_at(run, LEFT), run.sources.mask
    assert merged["f_sum"] == pytest.approx(sum(fluxes), abs=merged["err_f_sum"])
    # It is measured again, in the wider aperture of a larger source.
    aperture = mask.grown(Window.whole(SHAPE), mask.margin_z, mask.margin_of(bounds(merged))) == merged["id"]
    voxels = run.cube.to_dask().compute()[aperture]
    assert merged["f_sum"] == pytest.approx(voxels.sum(dtype=float) * 18500 / (np.pi / np.log(16) * 9), rel=1e-6)

    np.testing.assert_array_equal(np.isin(after, [after[voxel] for voxel in PAIR]), before == before[PAIR[0]])
    for voxel in PAIR:
        part = source_at(run, voxel)
        assert part["f_sum"] == pytest.approx(PEAKS[voxel] * UNIT_FLUX, rel=0.25)
        assert (part["z"], part["y"], part["x"]) == pytest.approx(voxel, abs=1)
    assert list(run.catalogue["n_pix"]) == np.bincount(after.ravel())[1:].tolist()
    for saved in Table.read(run.folder.product("cat.xml")), open_run(run.folder.out).catalogue:
        assert list(saved["comment"]) == list(run.catalogue["comment"])


def test_edits_detect_nothing_again_and_keep_the_invariant(cube, edited, tmp_path):
    before = find(cube, tmp_path / "out", settings=SETTINGS)
    selected, stages = (
        len(before.retune({}).selected),
        {path: path.stat().st_mtime_ns for path in before.folder.work.glob("detect-*/*")},
    )
    run = edited(*EVERY_KIND, out=tmp_path / "out")
    assert stages and stages == {path: path.stat().st_mtime_ns for path in run.folder.work.glob("detect-*/*")}
    assert_same_results(run, edited(*EVERY_KIND, out=tmp_path / "blocks", block=(32, 32, 32)))
    (tmp_path / "edits.csv").unlink()
    assert len(open_run(tmp_path / "out").retune({}).selected) == selected


def test_edits_hold_in_a_region_of_a_reimaged_cube(edited, tmp_path):
    """It has other noise, falling velocities in place of frequencies, and Galactic axes."""
    cards, centre = header(), SkyCoord(150, 2, unit="deg")
    north = centre.galactic.position_angle(centre.directional_offset_by(0 * centre.ra.unit, 0.01 * centre.dec).galactic)
    cards.update(CTYPE1="GLON-SIN", CRVAL1=centre.galactic.l.deg, CTYPE2="GLAT-SIN", CRVAL2=centre.galactic.b.deg)
    kms = 299792.458 / cards["RESTFRQ"]
    cards.update(LONPOLE=(180 + north.deg) % 360, CTYPE3="VRAD", CUNIT3="km/s", CRPIX3=SHAPE[0], CDELT3=18500 * kms)
    cards["CRVAL3"] = (cards["RESTFRQ"] - 1.4e9) * kms
    fits.writeto(tmp_path / "again.fits", sky(seed=1)[::-1], cards)
    settings = {"input.region": [2, 48, 3, 62, 4, 78]}
    assert_every_kind_holds(edited(*EVERY_KIND, cube=tmp_path / "again.fits", out=tmp_path, settings=settings))


@pytest.mark.parametrize("place", [PAIR[0], PAIR[1], (32, 46, 33)])
def test_one_split_row_cuts_at_the_deepest_saddle(edited, place):
    run = edited(row("split", place))
    assert sorted(source_at(run, voxel)["x"] for voxel in PAIR) == pytest.approx([30, 37], abs=1)


def test_a_large_source_is_split_on_a_coarser_grid(plain, monkeypatch):
    label = mask_of(plain)[PAIR[0]]
    monkeypatch.setattr(splitting, "MOST_CELLS", 1500)
    runs = splitting.split_source(plain.cube, plain.sources.mask, plain.sources.table[label - 1], np.array(PAIR))
    assert (runs["x1"] - runs["x0"]).sum() == plain.catalogue["n_pix"][label - 1]
    middle = runs[(runs["z"] == 32) & (runs["y"] == 46)]
    assert middle["label"].tolist() == [1, 2] and 32 <= middle["x1"][0] <= 35


def test_an_edit_that_fits_nothing_is_reported_and_changes_nothing(plain, edited):
    source = source_at(plain, PAIR[0])
    faults = {
        row("reject", (45, 30, 70)): "no source is there",
        row("reject", (32, source["y_max"] + 1, source["x_max"])): "no source is there",
        row("reject", (32, 46, 300)): "it lies outside the cube",
        row("reject", (90, 46, 30)): "it lies outside the cube",
        row("reject", LEFT): "another edit accepts the same source",
        row("accept", (35, 16, 20)): "",
        row("merge", RIGHT, group="b"): "its group has no other part",
        row("split", LONE, "double?"): "the source has no second peak: give a row for each part",
    }
    run = edited(*faults)
    np.testing.assert_array_equal(mask_of(run), mask_of(plain))
    assert [edit["fault"] for edit in run.catalogue.meta["edits"]] == list(faults.values())
    assert "because no source is there: line 2 (reject), line 3 (reject)" in str(run.warnings)
    assert source_at(run, LONE)["comment"] == "double?"


def test_a_place_without_a_frequency_needs_one_source_there(edited):
    rows = [row("reject", voxel).split(",") for voxel in (RIGHT, (0, 15, 22))]
    run = edited(*(",".join(cells[:3]) for cells in rows))
    assert source_at(run, RIGHT) is None and len(run.catalogue) == 3
    assert "several sources are there" in run.warnings[-1]


def test_all_sources_can_be_rejected(edited):
    run = edited(*(row("reject", voxel) for voxel in (LONE, LEFT, RIGHT, PAIR[0])), settings={"output.report": True})
    assert len(run.catalogue) == 0 and not mask_of(run).any()


def test_a_bad_file_stops_the_search_before_it_starts(edited, tmp_path):
    with pytest.raises(DaskfindError, match="line 2 has the action 'drop'"):
        edited(row("drop", LONE), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_rejecting_an_unselected_candidate_spares_the_source_beside_it(edited, tmp_path):
    speck = (35, 20, 20)
    data = (
        noise(SHAPE) + blob(SHAPE, (20, 20, 20), peak=8, channels=21, fwhm=4) + blob(SHAPE, speck, peak=9, channels=1)
    )
    cube = write_cube(tmp_path / "speck.fits", data)
    settings = {"detect.kernels_z": [1], "select.min_snr": 12, "apertures.enable": False}
    run = edited(row("reject", speck), cube=cube, out=tmp_path, settings=settings)
    assert len(run.catalogue) == 1 and run.catalogue.meta["edits"][0]["fault"] == ""
    beside = row("reject", (33, 20, 20))
    assert not edited(beside, cube=cube, out=tmp_path, settings=settings).catalogue


def test_one_part_of_a_split_can_be_rejected(edited):
    run = edited(row("split", PAIR[0], "stays"), row("split", PAIR[1], "goes"), row("reject", PAIR[1]))
    assert not any(edit["fault"] for edit in run.catalogue.meta["edits"])
    assert source_at(run, PAIR[1]) is None and source_at(run, PAIR[0])["comment"] == "stays"


def test_the_labels_of_a_given_mask_stay(plain, edited, tmp_path):
    before = mask_of(plain)
    write_cube(tmp_path / "mask.fits", 10 * before)
    settings = {"input.mask": tmp_path / "mask.fits", "detect.enable": False, "reliability.enable": False}
    after = mask_of(edited(*EVERY_KIND, out=tmp_path, preset="serra2012", settings=settings))
    assert (after[LONE], after[LEFT]) == (0, after[RIGHT]) and after[LEFT] == 10 * min(before[LEFT], before[RIGHT])
    assert [after[voxel] for voxel in PAIR] == [10 * before[PAIR[0]], 41]

    # The parts are now sources of their own, and the same rows must not cut each in two.
    write_cube(tmp_path / "mask.fits", after)
    again = edited(*EVERY_KIND[-2:], out=tmp_path, preset="serra2012", settings=settings)
    np.testing.assert_array_equal(mask_of(again), after)
    assert not any(edit["fault"] for edit in again.catalogue.meta["edits"])


def test_every_accepted_candidate_is_in_a_source(edited, tmp_path):
    """Also those that the widest kernels raise beside a galaxy, and that segmentation drops."""
    simulate(tmp_path / "crowd.fits", (200, 50, 50), sources=6, snr=(10, 20), seed=1)
    options = {"cube": tmp_path / "crowd.fits", "out": tmp_path, "settings": {"select.min_snr": 0}}
    before = edited(**options)
    best = before.candidates.compute().query("id == 0 and f_sum > 0").nlargest(40, "peak_snr")
    x, y, z = best[["x", "y", "z"]].to_numpy().T
    places = zip(*before.cube.axes.sky(x, y, z), before.cube.axes.spectral(z).value, strict=True)
    run = edited(*(f"accept,{ra},{dec},{freq}" for ra, dec, freq in places), **options)
    assert all(edit["id"] for edit in run.catalogue.meta["edits"]) and any(run.folder.work.glob("restored-*"))
    assert list(run.catalogue["n_pix"]) == np.bincount(mask_of(run).ravel())[1:].tolist()
