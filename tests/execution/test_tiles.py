import gzip
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from astropy.io import fits

from daskfind import Config, DaskfindError, find, open_run, pipeline
from daskfind.cli import main
from daskfind.core.mask import Sources
from daskfind.core.stored import Stored
from daskfind.detect import Blocks
from daskfind.execution import batches
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Workspace
from daskfind.tiles import Tiles
from daskfind.tiles.workspace import TileWorkspace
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


def products(out):
    return {path.relative_to(out): path.read_bytes() for path in out.glob("field_*/**/*") if path.is_file()} | {
        path.relative_to(out): path.read_bytes() for path in out.glob("*.fits")
    }


def test_phases_share_every_task_once(cube, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "_BATCH_VOXELS", 1)  # a task for each source
    tiles = planned(cube, tmp_path, 3, REPLACING, block=BLOCK)
    assert {"detect-1", "detect", "merge", "rate", "select", "measure", "products"} <= set(tiles.phases)
    jobs = {"merge": "seams", "select": "label"}
    for number, phase in enumerate(tiles.phases):
        for tile in range(3):
            before = results(tmp_path)
            tiles.run(tile, number if tile else phase)
            new = results(tmp_path).keys() - before.keys()
            if number <= tiles.phases.index("detect"):
                assert stages(new) & set(tiles.phases) == {phase}
            if number <= tiles.phases.index("detect") or phase in (*jobs, "measure", "products"):
                assert {int(path.name) % 3 for path in new if stages([path]) == {jobs.get(phase, phase)}} == {tile}
            if phase == "products":
                assert not list(tmp_path.glob("field_*"))
                cubelets = len(list(tmp_path.glob(".daskfind/*/products-*/files/*/*_cube.fits")))
                assert (cubelets == len(expected["replacing"].catalogue)) == (tile == 2) and cubelets
    done = {path: time for path, time in results(tmp_path).items() if stages([path]) != {"products"}}
    written = {path.stat().st_ino for path in tmp_path.glob(".daskfind/*/products-*/files/**/*")}
    run = tiles.merge()
    assert_same_results(run, expected["replacing"])
    assert products(tmp_path) == products(expected["replacing"].folder.out)
    assert [path.name for path in run.files] == [path.name for path in expected["replacing"].files]
    assert {path.stat().st_ino for path in run.files} <= written and results(tmp_path).items() <= done.items()


def test_a_new_stage_is_a_phase(cube, tmp_path, monkeypatch):
    @stage(version=1)
    def count_on(work: Workspace, _: Sources) -> Stored:
        return work.declare("counting", lambda index: {"index": [index]}, 5)

    monkeypatch.setattr(pipeline, "STAGES", (*pipeline.STAGES, count_on))
    planned(cube, tmp_path, 4).run(1, "count_on", every=2)
    assert sorted(path.name for path in results(tmp_path) if stages([path]) == {"counting"}) == ["1", "3"]


def test_tiles_side_by_side_do_no_task_twice_and_take_over_from_one_that_fails(tmp_path):
    def task(index):
        began.append(index)
        time.sleep(0.01)
        if index == 4 and began.count(4) == 1:
            raise MemoryError
        return {"index": [index]}

    def tile(number):
        work = TileWorkspace(tmp_path, range(number, 4, 4), 4, threads=1)
        stored = work.declare("job", task, 10)
        work.compute()
        return stored.gather("index").tolist()

    began = []
    with ThreadPoolExecutor(3) as pool:  # the fourth never starts
        outcomes = [pool.submit(tile, number) for number in range(3)]
    assert [it.result() for it in outcomes if not it.exception()] == [list(range(10))] * 2
    assert sorted(began) == sorted([*range(10), 4])


def test_the_merge_mends_products_and_a_plan_mends_stages(cube, expected, tmp_path):
    tiles = planned(cube, tmp_path, 3, REPLACING)
    tiles.run(0, every=1)
    next(tmp_path.glob(".daskfind/*/detect-????????????????/1/border.npy")).write_bytes(b"damaged")
    assert planned(cube, tmp_path, 3, REPLACING).missing() == [1]
    tiles.run(0, "products", every=2)
    next(tmp_path.glob(".daskfind/*/products-*/files/*/*_cube.fits")).write_bytes(b"cut short")
    tiles.merge()
    assert products(tmp_path) == products(expected["replacing"].folder.out)


def test_processes_side_by_side_on_a_gzipped_cube(cube, expected, tmp_path, capsys):
    packed, out = tmp_path / "field.fits.gz", str(tmp_path / "out")
    packed.write_bytes(gzip.compress(cube.read_bytes(), 1))
    assert main(["tiles", "plan", str(packed), "-o", out, "--count", "3", *options(REPLACING)]) == 0
    assert "phase 0" in capsys.readouterr().out
    with ExitStack() as stack:
        command = sys.executable, "-m", "daskfind", "tiles", "run", out, "--phase=products"
        jobs = [stack.enter_context(running(*command, tile, stderr=subprocess.DEVNULL)) for tile in (0, 2, 2)]
        assert [job.wait(120) for job in jobs] == [0] * 3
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
    for arguments, message in {(2,): "no tile 2", (-1,): "no tile -1", (0, "sing"): "no phase sing"}.items():
        with pytest.raises(DaskfindError, match=message):
            tiles.run(*arguments)
