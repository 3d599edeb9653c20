import gzip
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
from astropy.io import fits

from daskfind import Config, DaskfindError, find, open_run
from daskfind.cli import main
from daskfind.detect import Blocks
from daskfind.tiles import Tiles
from tests.execution.cases import BLOCK, CASES, DEEP, REPLACING, options, results, running, stages
from tests.helpers import assert_same_results


def planned(cube, out, count, case=DEEP, **keywords):
    return Tiles.create(cube, out, Config.load(case["preset"], changes=case["settings"]), count=count, **keywords)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("count", [1, 3, 7])
def test_any_count_of_tiles_gives_the_same_results(cube, expected, tmp_path, name, count):
    assert len(planned(cube, tmp_path, count, CASES[name]).plan[Blocks].grid) >= count
    for tile in [*reversed(range(count)), 0]:
        Tiles.open(tmp_path).run(tile)
    assert_same_results(Tiles.open(tmp_path).merge(), expected[name])


def test_phases_share_every_task_once(cube, expected, tmp_path):
    tiles = planned(cube, tmp_path, 3, REPLACING, block=BLOCK)
    assert tiles.phases[-1] == "detect" and "detect-1" in tiles.phases
    for number, phase in enumerate(tiles.phases):
        for tile in range(3):
            before = results(tmp_path)
            tiles.run(tile, number if tile else phase)
            new = results(tmp_path).keys() - before.keys()
            assert stages(new) & set(tiles.phases) == {phase}
            assert {int(path.name) % 3 for path in new if stages([path]) == {phase}} == {tile}
    done = results(tmp_path)
    assert_same_results(tiles.merge(), expected["replacing"])
    assert done.items() < results(tmp_path).items()


def test_processes_side_by_side_on_a_gzipped_cube(cube, expected, tmp_path, capsys):
    packed, out = tmp_path / "field.fits.gz", str(tmp_path / "out")
    packed.write_bytes(gzip.compress(cube.read_bytes(), 1))
    assert main(["tiles", "plan", str(packed), "-o", out, "--count", "3", *options(REPLACING)]) == 0
    assert "phase 0" in capsys.readouterr().out
    with ExitStack() as stack:
        command = sys.executable, "-m", "daskfind", "tiles", "run", out
        jobs = [stack.enter_context(running(*command, tile, stderr=subprocess.DEVNULL)) for tile in (0, 1, 2, 2)]
        assert [job.wait(120) for job in jobs] == [0] * 4
    for step in (["merge", out], ["run", out, "1"], ["merge", out]):
        assert main(["tiles", *step]) == 0
    assert_same_results(open_run(out), expected["replacing"])


def test_merge_names_the_missing_tiles(cube, tmp_path):
    tiles = planned(cube, tmp_path, 7)
    tiles.run(2)
    with pytest.raises(DaskfindError, match=r"6 of 7 tiles are missing: 0,1,3-6$"):
        tiles.merge()
    assert not list(tmp_path.glob("field_*"))


def test_more_tiles_than_blocks(cube, expected, tmp_path):
    tiles = planned(cube, tmp_path, 50, block=(48, 56, 32))
    tiles.run(49)
    assert not results(tmp_path) and tiles.missing() == [0, 1]
    tiles.run(0)
    tiles.run(1)
    assert_same_results(tiles.merge(), expected["deep"])


def test_a_changed_cube_is_noticed(cube, tmp_path):
    copy = shutil.copy(cube, tmp_path)
    planned(copy, tmp_path, 2).run(0)
    with fits.open(copy, mode="update") as hdus:
        hdus[0].data[0, 0, 0] += 1
    with pytest.raises(DaskfindError, match="has changed: plan the tiles again"):
        Tiles.open(tmp_path)


def test_tiles_of_an_earlier_plan_do_not_count(cube, tmp_path):
    planned(cube, tmp_path, 2).run(0)
    assert planned(cube, tmp_path, 2).missing() == [1]
    assert planned(cube, tmp_path, 2, REPLACING).missing() == [0, 1]


def test_tiles_and_find_keep_each_other_out(cube, tmp_path):
    tiles = planned(cube, tmp_path, 2)
    with tiles.folder.locked(shared=True):
        tiles.run(0)
        with pytest.raises(DaskfindError, match="another run"):
            find(cube, tmp_path, **DEEP)
    with tiles.folder.locked(), pytest.raises(DaskfindError, match="another run"):
        tiles.run(1)


def test_overwrite_covers_only_the_results_that_the_plan_saw(cube, expected, tmp_path):
    find(cube, tmp_path, **REPLACING)
    with pytest.raises(DaskfindError, match="--overwrite"):
        planned(cube, tmp_path, 1)
    tiles = planned(cube, tmp_path, 1, overwrite=True)
    tiles.run(0)
    assert_same_results(tiles.merge(), expected["deep"])
    find(cube, tmp_path, overwrite=True, settings=DEEP["settings"] | {"select.reliability": 0.99})
    tiles.run(0)
    with pytest.raises(DaskfindError, match="--overwrite"):
        tiles.merge()


def test_refusals(cube, expected, tmp_path):
    with pytest.raises(DaskfindError, match="holds no plan"):
        Tiles.open(expected["deep"].folder.out)
    with pytest.raises(DaskfindError, match="count of tiles"):
        planned(cube, tmp_path, 0)
    tiles = planned(cube, tmp_path, 2)
    for arguments, message in {(2,): "no tile 2", (-1,): "no tile -1", (0, "merge"): "no phase merge"}.items():
        with pytest.raises(DaskfindError, match=message):
            tiles.run(*arguments)
