"""Runs that are killed, run out of disk, meet each other, or are repeated with a change."""

import logging
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import dask.threaded
import numpy as np
import pytest
from astropy.io import fits
from dask.core import get_dependencies

from daskfind import Config, DaskfindError, find, open_run, pipeline
from daskfind.cli import main
from daskfind.execution import progress
from daskfind.execution.workspace import Workspace
from daskfind.merge import Merged
from daskfind.search import plan_search
from tests.execution.cases import BLOCK, CASES, DEEP, REPLACING, options, results, stages
from tests.helpers import assert_same_results

DOOMED = """import sys
from tests.execution.cases import kill_before
from daskfind.cli import main
kill_before(sys.argv[1])
main(sys.argv[2:])"""


def assert_products_are_whole(out, expected):
    for path in out.glob("field_*"):
        original = expected.folder.out / path.name
        if path.is_dir():
            assert {part.name for part in path.iterdir()} == {part.name for part in original.iterdir()}
        elif path.suffix == ".fits":
            assert path.read_bytes() == original.read_bytes()
        elif path.suffix == ".xml":
            assert path.read_text().rstrip().endswith("</VOTABLE>")


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("deep", ["*/detect-*/5", "*/measure-*/0", "*/field_mask.zarr"]),
        ("replacing", ["*/detect-1-*/3", "*/field_cubelets"]),
    ],
)
def test_a_killed_run_resumes(cube, expected, tmp_path, name, points):
    done = {}
    for point in points:
        command = sys.executable, "-c", DOOMED, point, "find", cube, "-o", tmp_path, *options(CASES[name])
        assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == -signal.SIGKILL
        assert list(tmp_path.rglob(".partial-*"))
        assert done.items() <= (done := results(tmp_path)).items()
        assert_products_are_whole(tmp_path, expected[name])
        with pytest.raises(DaskfindError, match="not finished"):
            open_run(tmp_path)
    assert_same_results(find(cube, tmp_path, threads=1, **CASES[name]), expected[name])
    # Nothing was done twice, and only what served the finished moment maps has been cleared away.
    assert stages(dict(done.items() - results(tmp_path).items())) <= {"maps", "moments"} - stages(results(tmp_path))
    assert not list(tmp_path.rglob(".partial-*"))


@contextmanager
def files_of_at_most(size):
    """Longer writes are cut short and then fail, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_never_leaves_a_short_result(tmp_path):
    work = Workspace(tmp_path)
    stored = work.declare("small", lambda _: {"values": np.ones(200)}, 1)
    with pytest.raises(OSError), files_of_at_most(1000):
        work.compute()
    assert stored.missing() == [0]


@pytest.mark.parametrize("name", CASES)
def test_a_run_resumes_after_a_full_disk(cube, expected, tmp_path, name):
    failures = 0
    for size in (int(100 * 1.7**n) for n in range(30)):
        try:
            with files_of_at_most(size):
                run = find(cube, tmp_path, block=BLOCK, **CASES[name])
            break
        except OSError:
            failures += 1
            assert_products_are_whole(tmp_path, expected[name])
    assert failures > 5
    assert_products_are_whole(tmp_path, expected[name])
    assert_same_results(run, expected[name])


def test_a_second_run_is_kept_out(cube, tmp_path):
    run = find(cube, tmp_path, **DEEP)
    with run.folder.locked(), pytest.raises(DaskfindError, match="another run is searching field"):
        find(cube, tmp_path, overwrite=True, **REPLACING)
    assert all(path.exists() for path in run.files)


@pytest.mark.parametrize(
    ("change", "first"), [({"select.reliability": 0.99}, "select"), ({"detect.threshold": 4.4}, "detect")]
)
def test_a_changed_setting_reruns_only_later_stages(cube, tmp_path, change, first):
    find(cube, tmp_path / "changed", **DEEP)
    before, settings = results(tmp_path / "changed"), DEEP["settings"] | change
    with pytest.raises(DaskfindError, match="--overwrite"):
        find(cube, tmp_path / "changed", settings=settings)
    run = find(cube, tmp_path / "changed", settings=settings, overwrite=True)
    rerun = stages(path for path, _ in results(tmp_path / "changed").items() - before.items())
    order = [stage.name for stage in run.plan.work.jobs]
    assert first in rerun and not rerun & set(order[: order.index(first)])
    assert_same_results(run, find(cube, tmp_path / "fresh", settings=settings))


def test_a_changed_input_is_noticed(cube, tmp_path):
    copy = shutil.copy(cube, tmp_path)
    assert min(find(copy, tmp_path, **DEEP).catalogue["z"]) < 16
    with fits.open(copy, mode="update") as file:
        file[0].data[:16] = np.nan
    with pytest.raises(DaskfindError, match="other settings or data"):
        find(copy, tmp_path, **DEEP)
    assert min(find(copy, tmp_path, overwrite=True, **DEEP).catalogue["z"]) >= 16


def test_one_bad_cube_does_not_stop_the_rest(cube, expected, tmp_path, capsys):
    (tmp_path / "bad.fits").write_bytes(cube.read_bytes()[:50_000])
    cubes = [cube, tmp_path / "bad.fits", shutil.copy(cube, tmp_path / "last.fits")]
    assert main(["find", *map(str, cubes), "-o", str(tmp_path), *options(DEEP)]) == 1
    (error,) = (line for line in capsys.readouterr().err.splitlines() if "error" in line)
    assert "bad.fits" in error
    for name in ("field", "last"):
        assert_same_results(open_run(tmp_path, name), expected["deep"])


def test_a_run_that_cannot_fit_is_refused_before_it_starts(cube, tmp_path, monkeypatch):
    with pytest.raises(DaskfindError, match="memory is too little"):
        find(cube, tmp_path, memory="100MB")
    nearly_full = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    with pytest.raises(DaskfindError, match=r"needs .* of disk"):
        find(cube, tmp_path)
    assert not results(tmp_path)


@pytest.mark.parametrize("engine", ["fused", "dask-image"])
def test_the_graph_grows_linearly_with_blocks(cube, tmp_path, engine, monkeypatch):
    def size(block):
        """The tasks and the dependencies of all that goes to dask, up to the merge."""
        sizes, get = [], dask.threaded.get
        with monkeypatch.context() as patch:
            patch.setattr(
                dask.threaded, "get", lambda graph, *a, **k: sizes.append(_size(graph)) or get(graph, *a, **k)
            )
            config = Config.load("serra2012", changes={"detect.kernels_xy": [0], "detect.kernels_z": [3]})
            plan, _ = plan_search(cube, tmp_path, config, engine=engine, block=block, memory=None, threads=1)
            plan[Merged]
            plan.work.compute()
        return sum(sizes)

    size((48, 56, 64))  # the noise is now stored
    assert size((12, 14, 16)) / 64 < 1.8 * size((24, 28, 32)) / 8


def _size(graph):
    return sum(1 + len(get_dependencies(graph, key)) for key in graph)


def test_only_missing_products_come_back_and_users_files_stay(cube, tmp_path):
    settings = DEEP["settings"] | {"output.cubelets": True}
    find(cube, tmp_path, settings=settings)
    notes, spectrum = tmp_path / "field_cubelets/notes.txt", tmp_path / "field_cubelets/field_1_spec.txt"
    edited = [notes, spectrum, tmp_path / "field_cat.xml"]
    for path in edited:
        path.write_text("mine")
    (lost := tmp_path / "field_cubelets/field_1_mom0.fits").unlink()
    shutil.rmtree(tmp_path / "field_mask.zarr")
    find(cube, tmp_path, settings=settings)
    assert lost.exists() and (tmp_path / "field_mask.zarr/zarr.json").exists()
    assert [path.read_text() for path in edited] == ["mine"] * 3
    find(cube, tmp_path, **DEEP, overwrite=True)
    assert list(notes.parent.iterdir()) == [notes]


def test_damaged_results_are_never_read_and_are_computed_again(cube, expected, tmp_path):
    find(cube, tmp_path, **DEEP)
    for path in tmp_path.glob(".daskfind/*/*/*/*.npy"):
        path.write_bytes(path.read_bytes()[:-8] + b"damaged!")
    shutil.copytree(tmp_path, copy := tmp_path / "copy")
    with pytest.raises(DaskfindError, match="damaged"):
        open_run(copy).catalogue  # noqa: B018
    assert_same_results(find(cube, copy, **DEEP), expected["deep"])


def test_a_new_version_of_a_stage_reaches_a_finished_run(cube, tmp_path, monkeypatch):
    rows = len(find(cube, tmp_path, **DEEP).catalogue)
    before = results(tmp_path)
    newer = [replace(stage, version=99) if stage.name == "measure" else stage for stage in pipeline.STAGES]
    monkeypatch.setattr(pipeline, "STAGES", newer)
    assert len(open_run(tmp_path).catalogue) == rows > 0
    with pytest.raises(DaskfindError, match="another version of daskfind"):
        find(cube, tmp_path, **DEEP)
    find(cube, tmp_path, **DEEP, overwrite=True)
    rerun = stages(path for path, _ in results(tmp_path).items() - before.items())
    assert "measure" in rerun and "detect" not in rerun


def test_an_open_run_never_mixes_two_searches(cube, tmp_path):
    find(cube, tmp_path, **DEEP)
    run = open_run(tmp_path)
    catalogue = run.catalogue
    find(cube, tmp_path, overwrite=True, **REPLACING)
    assert run.catalogue is catalogue
    for name in ("mask", "candidates", "files", "cube"):
        with pytest.raises(DaskfindError, match="out of date"):
            getattr(run, name)


def test_a_batch_log_gets_a_line_for_a_long_stage_only(tmp_path, caplog, monkeypatch):
    with caplog.at_level(logging.INFO, "daskfind"):
        Workspace(tmp_path).map("short", abs, range(5))
        monkeypatch.setattr(progress, "LONG_STAGE", 0)
        Workspace(tmp_path).map("long", abs, range(5))
    assert [line.split(" done")[0] for line in caplog.messages] == ["long: 1 of 5 tasks", "long: 5 of 5 tasks"]
