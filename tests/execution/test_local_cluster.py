"""A cluster of processes that daskfind starts on this machine."""

import errno
import os
import time
from contextlib import suppress
from functools import partial

import dask.array as da
import numpy as np
import psutil
import pytest
from dask.utils import key_split
from distributed import Client, Security

from daskfind import DaskfindError, find, ingest
from daskfind.core import stored
from daskfind.core.scratch import scratch
from daskfind.execution.budget import PROCESS, Budget
from daskfind.execution.cluster import connect
from daskfind.execution.workspace import Workspace
from tests.execution.cases import BLOCK, CASES, DEEP, family, kill_before, listening
from tests.helpers import assert_same_results

MEMORY = 2_000_000_000


@pytest.fixture(scope="module")
def client(expected):
    with connect(cluster="local", workers=2, threads=1, memory=MEMORY) as client:
        yield client


@pytest.mark.parametrize("name", CASES)
def test_same_results_from_tasks_named_after_their_stages(client, cube, expected, tmp_path, name):
    run = find(cube, tmp_path, block=BLOCK, **CASES[name])
    assert_same_results(run, expected[name])
    assert {"noise", "detect", "seams", "measure"} <= set(client.cluster.scheduler.task_prefixes)
    for path in expected[name].folder.out.rglob("*.fits"):
        assert (tmp_path / path.relative_to(expected[name].folder.out)).read_bytes() == path.read_bytes()


def test_dask_image_engine_on_a_zarr_store(client, cube, expected, tmp_path):
    store = ingest(cube, tmp_path / "field.zarr")
    run = find(store, tmp_path, engine="dask-image", block=(48, 56, 32), **CASES["replacing"])
    assert_same_results(run, expected["replacing"])


def test_the_memory_is_for_all_processes_together(client):
    budget = Budget.settle(MEMORY, None, 10**9)
    assert (budget.processes, budget.threads) == (2, 1)
    assert 0.99 * MEMORY < PROCESS + 2 * budget.memory <= MEMORY


def test_only_loopback_and_only_with_the_key(client):
    assert {address.ip for address in listening(*family(os.getpid()))} == {"127.0.0.1"}
    assert all(address.startswith("tls://") for address in [client.scheduler.address, *client.nthreads()])
    with pytest.raises(OSError):
        Client(client.scheduler.address, security=Security.temporary(), timeout=1, set_as_default=False)


def test_a_failure_cancels_the_other_tasks_and_outlives_none(client, tmp_path):
    def task(index):
        (tmp_path / f"began {index}").touch()
        with suppress(FileExistsError):
            (tmp_path / "failed").mkdir()
            raise DaskfindError("a channel is damaged")
        time.sleep(0.5)
        (tmp_path / f"ended {index}").touch()

    work = Workspace(tmp_path)
    with pytest.raises(DaskfindError, match=r"^a channel is damaged$"):
        work.map("failing", task, range(100))
    ended = len(list(tmp_path.glob("ended *")))
    work.map("next", abs, range(4))
    assert not [key for key in client.cluster.scheduler.tasks if key_split(key) == "failing"]
    assert len(list(tmp_path.glob("began *"))) == ended + 1 < 20


@pytest.mark.parametrize("reads", [None, lambda index: [index]])
def test_no_task_runs_on_what_was_refused(client, tmp_path, reads):
    def refuse(_):
        raise DaskfindError("refused")

    def follow(_, index):
        (tmp_path / "followed").touch()

    work = Workspace(tmp_path)
    first = work.declare("first", refuse, 2)
    second = work.declare("second", partial(follow, first), 2, reads={first: reads})
    work.declare("third", partial(follow, second), 1)
    with pytest.raises(DaskfindError, match=r"^refused$"):
        work.compute()
    assert not (tmp_path / "followed").exists()


def test_an_error_in_a_collection_is_not_blamed_on_the_scheduler(client, tmp_path):
    def unreadable():
        return da.ones(2, chunks=1).map_blocks(lambda _: (tmp_path / "absent").read_bytes(), meta=np.ones(0))

    work = Workspace(tmp_path)
    work.declare("reading", lambda _: {}, 2, over=unreadable)
    with pytest.raises(FileNotFoundError, match="absent"):
        work.compute()


def test_a_passing_io_error_is_retried(client, tmp_path):
    def task(index):
        with suppress(FileExistsError):
            (tmp_path / f"tried {index}").mkdir()
            raise OSError(errno.ESTALE, "Stale file handle")
        return {"index": [index]}

    work = Workspace(tmp_path)
    results = work.declare("flaky", task, 2)
    work.compute()
    assert results.gather("index").tolist() == [0, 1]


def test_workers_map_nothing_that_a_later_search_may_delete(client, cube, tmp_path):
    def hold_up_to(size):
        stored.HELD_BYTES = size

    client.run(hold_up_to, 256)  # so that this small search maps its arrays as a large one does
    try:
        find(cube, tmp_path, block=BLOCK, **DEEP)
    finally:
        client.run(hold_up_to, stored.HELD_BYTES)
    for pid in client.run(os.getpid).values():
        assert not [it.path for it in psutil.Process(pid).memory_maps() if it.path.startswith(str(tmp_path))]


def test_a_bug_keeps_its_type(client, tmp_path):
    with pytest.raises(ZeroDivisionError):
        Workspace(tmp_path).map("dividing", partial(divmod, 1), range(3))


def test_a_task_is_pickled_once_and_loaded_once_by_each_worker(client, tmp_path):
    def load():
        with (tmp_path / "loads").open("a") as file:
            file.write(".")
        return abs

    class Task:
        def __reduce__(self):
            pickles.append(self)
            return load, ()

    pickles = []
    Workspace(tmp_path).map("counted", Task(), range(40))
    assert len(pickles) == 1
    assert (tmp_path / "loads").read_text() in (".", "..")


def test_a_worker_that_scratch_arrays_paused_goes_on(client, tmp_path):
    def fill(index):
        from distributed import get_worker

        worker = get_worker()
        room = 0.85 * worker.memory_manager.memory_limit - psutil.Process().memory_info().rss
        scratch(f"large {index}", (int(room),), "u1").fill(1)
        while worker.status.name != "paused":
            time.sleep(0.05)

    Workspace(tmp_path).map("filling", fill, range(3))
    assert client.cluster.scheduler.task_prefixes["filling"].state_counts["memory"] == 3


def test_a_worker_is_killed_while_it_stores_a_block(client, cube, expected, tmp_path):
    before = client.nthreads().keys()
    client.run(kill_before, f"{tmp_path}/*/detect-*/[0-9]*", token=tmp_path / "killed")
    run = find(cube, tmp_path, block=(12, 28, 32), **DEEP)
    assert len(before - client.nthreads().keys()) == 1
    assert_same_results(run, expected["deep"])


def test_a_task_that_kills_every_worker_is_named(client, tmp_path, monkeypatch):
    monkeypatch.setattr(client.cluster.scheduler, "allowed_failures", 0)
    with pytest.raises(DaskfindError, match="workers kept dying in fatal"):
        Workspace(tmp_path).map("fatal", os._exit, [1])
