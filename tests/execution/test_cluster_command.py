"""`find` with --cluster and --scheduler, as commands."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import dask
import psutil
import pytest
from distributed import Client

from daskfind import DaskfindError, find, open_run
from daskfind.cli import main
from daskfind.execution.scheduler import Tasks, run_tasks
from tests.execution.cases import (
    BLOCK,
    DEEP,
    REPLACING,
    family,
    kill_before,
    listening,
    options,
    results,
    running,
    wait_until,
)
from tests.helpers import assert_same_results

DASKFIND = sys.executable, "-m", "daskfind"
LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


def dask_process(role, file, *more):
    """In a folder of its own, as on another machine."""
    command = sys.executable, "-m", "dask", role, "--scheduler-file", file, *LOOPBACK, *more
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    return running(*command, cwd=file.parent, env=environment, stderr=subprocess.DEVNULL)


def worker(file):
    return dask_process("worker", file, "--nthreads", 2, "--no-nanny")


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    file = tmp_path_factory.mktemp("scheduler") / "scheduler.json"
    with dask_process("scheduler", file, "--port", 0):
        wait_until(file.exists)
        yield file


def test_no_worker_comes(scheduler, cube, tmp_path, capsys):
    assert main(["find", str(cube), "-o", str(tmp_path), "--scheduler", str(scheduler), "--timeout", "1s"]) == 1
    assert "no worker came in 1 s" in capsys.readouterr().err
    with (
        Client(scheduler_file=scheduler),
        dask.config.set({"daskfind.timeout": 1}),
        pytest.raises(DaskfindError, match="no worker came"),
    ):
        find(cube, tmp_path)


def test_the_last_worker_dies_and_then_the_client(scheduler, cube, expected, tmp_path, monkeypatch):
    out = tmp_path / "out"
    with worker(scheduler), Client(scheduler_file=scheduler) as client:
        client.wait_for_workers(1, 60)
        monkeypatch.chdir(tmp_path)
        with pytest.raises(DaskfindError, match="cannot see elsewhere: the output folder must have the same path"):
            run_tasks([Tasks("unseen", abs, [0])], threads=1, folder=Path("elsewhere"))
        client.run(kill_before, "*/detect-1-*/3")
        with dask.config.set({"daskfind.timeout": 1}), pytest.raises(DaskfindError, match="no worker came"):
            find(cube, out, block=BLOCK, **REPLACING)
    done = results(out)

    # Paths relative to a folder that is not the worker's.
    command = *DASKFIND, "find", os.path.relpath(cube), "-o", "out", *options(REPLACING), "--scheduler"
    with worker(scheduler), Client(scheduler_file=scheduler) as client:
        client.wait_for_workers(1, 60)
        with running(*command, scheduler) as process:
            client.run(kill_before, "*/seams-*/2", process.pid)
            assert process.wait(120) == -signal.SIGKILL
        with running(*command, client.scheduler.address) as process:
            assert process.wait(120) == 0
    assert done and done.items() < results(out).items()
    assert_same_results(open_run(out), expected["replacing"])


@contextmanager
def local_search(cube, out, block):
    """Yields the process, once its workers have stored something, and the dashboard's address."""
    command = *DASKFIND, "find", cube, "-o", out, *options(DEEP, block), "--cluster", "local", "--workers", 1
    with running(*command, "--threads", 1, stderr=subprocess.PIPE, start_new_session=True) as process:
        label, address = process.stderr.readline().split()
        assert label == "Dashboard:"
        wait_until(lambda: results(out))
        yield process, address


def test_the_dashboard_serves_during_a_run(cube, expected, tmp_path):
    with local_search(cube, tmp_path, BLOCK) as (process, address):
        assert address.startswith("http://127.0.0.1:")
        with ExitStack() as held:
            for child in family(process.pid)[1:]:
                child.suspend()
                held.callback(child.resume)
            with build_opener(ProxyHandler({})).open(address, timeout=60) as page:
                assert "<title>Dask" in page.read().decode()
            assert {socket.ip for socket in listening(*family(process.pid))} == {"127.0.0.1"}
        assert process.wait(120) == 0
        assert "Traceback" not in (errors := process.stderr.read()), errors
    assert_same_results(open_run(tmp_path), expected["deep"])


@pytest.mark.parametrize(("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)])
def test_a_signal_closes_the_cluster(cube, tmp_path, send, number):
    with local_search(cube, tmp_path, (8, 8, 8)) as (process, _):
        children = family(process.pid)[1:]
        send(process.pid, number)  # Ctrl-C reaches the workers too
        assert process.wait(120) == 128 + number
        assert "Traceback" not in (errors := process.stderr.read()), errors
    wait_until(lambda: all(map(_ended, children)))


def _ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_default_run_opens_no_port(cube, tmp_path):
    script = """import sys
def forbid(event, args):
    if event in ("socket.bind", "socket.connect"):
        print(event, args, file=sys.stderr)
sys.addaudithook(forbid)
from daskfind.cli import main
sys.exit(main())"""
    command = sys.executable, "-c", script, "find", cube, "-o", tmp_path
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "socket." not in finished.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--workers 2", "--workers needs --cluster"),
        ("--cluster local --workers 0", "workers must be at least 1"),
        ("--cluster local --workers 4 --memory 1GB", "memory is too little"),
        ("--cluster local --timeout soon", "'soon' is no time-out"),
        ("--cluster pbs", "there is no qsub command"),
        ("--scheduler absent.json --timeout 0.1s", "neither a scheduler's file nor an address"),
    ],
)
def test_refusals(cube, tmp_path, capsys, monkeypatch, arguments, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["find", str(cube), "-o", str(tmp_path), *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_dask_still_works_after_the_first_cluster_of_a_process():
    script = """import dask
from daskfind.execution.cluster import connect
with connect(cluster="local", workers=1, threads=1):
    pass
print(dask.delayed(abs)(-7).compute())"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "7\n", done.stderr
