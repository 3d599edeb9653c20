"""Joining a dask cluster, or starting one that only its owner can use."""

import json
import logging
import re
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask.config
from dask.system import CPU_COUNT
from dask.utils import format_bytes
lazy from distributed import Client, LocalCluster

from daskfind.core.errors import DaskfindError
from daskfind.execution import tls
from daskfind.execution.budget import PROCESS, TASK, machine_memory, parse_memory
from daskfind.execution.processes import start_fork_server
from daskfind.execution.workers import TIMEOUT, USABLE, await_workers, patience
lazy from daskfind.execution.queues import queued

log = logging.getLogger(__name__)

_DASHBOARD = "127.0.0.1:8787"
_QUEUES = "slurm", "pbs"
_QUEUE_TIMEOUT = "30min"
_CONNECT_SECONDS = 20
_IGNORE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"  # the client closes its workers
_FORKED = {"distributed.worker.multiprocessing-method": "forkserver"}
_UNHURRIED = {"distributed.worker.profile.interval": "200ms", "distributed.admin.tick.interval": "200ms"}
"""Dask's watch on itself, which on a small machine takes the workers' cores."""


@contextmanager
def connect(
    scheduler: str | None = None,
    *,
    cluster: str | None = None,
    workers: int | None = None,
    threads: int | None = None,
    memory: str | int | None = None,
    timeout: str | float | None = None,
) -> Iterator[Any]:
    """Run the searches inside the block on a Dask cluster.

    Parameters
    ----------
    scheduler : str, optional
        The address of a running scheduler, or its scheduler file.
    cluster : {"local", "slurm", "pbs"}, optional
        The kind of cluster to start instead. It ends with the block.
    workers : int, optional
        The processes of a local cluster, by default one for each core, or the jobs in a queue, by default 2.
    threads : int, optional
        The threads of each worker.
    memory : str or int, optional
        Such as "8GB", or in bytes: for all of a local cluster, and for each worker in a queue.
    timeout : str or float, optional
        The longest time without a worker, such as "10min", or in seconds.

    Yields
    ------
    distributed.Client
        The active client.
    """
    if (scheduler is None) == (cluster is None) or cluster not in (None, "local", *_QUEUES):
        raise DaskfindError("give either a scheduler, or one of the clusters local, slurm and pbs")
    for name, count in {"workers": workers, "threads": threads}.items():
        if count is not None and count < 1:
            raise DaskfindError(f"{name} must be at least 1, not {count}")
    size = None if memory is None else parse_memory(memory)
    timeout = timeout or dask.config.get(TIMEOUT, _QUEUE_TIMEOUT if cluster in _QUEUES else None)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({TIMEOUT: timeout} if timeout else {}))
        patience()  # refuses a bad time-out before anything starts
        stack.enter_context(_unwinding_on_sigterm())
        if cluster == "local":
            workers, threads, size = _share_machine(workers, threads, size)
            start_fork_server()
        # Now, since the dashboard's threads fail on a pandas that the search is still importing.
        import_module("dask.dataframe")
        # Imported within `dask.config.set`, it would lose all its default settings at the end of that block.
        import_module("distributed")

        tls.isolate_failures()
        if scheduler is not None:
            client = stack.enter_context(_join(scheduler))
            dashboard = client.dashboard_link
        else:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Port .* is already in use")  # the one in use is printed
                if cluster == "local":
                    started = stack.enter_context(_local(workers, threads, size))
                else:
                    assert cluster
                    started = stack.enter_context(queued(cluster, workers or 2, threads, size, dashboard=_DASHBOARD))
            client = stack.enter_context(Client(started))
            dashboard = f"http://127.0.0.1:{started.scheduler.http_server.port}/status"
        log.info("Dashboard: %s", dashboard)
        await_workers(client)
        yield client


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """A batch system's SIGTERM would otherwise leave jobs in the queue and keys on disk."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _join(scheduler: str) -> Any:
    seconds = min(patience(), _CONNECT_SECONDS)
    is_address = re.fullmatch(r"\w+://.+|[^/]+:\d+", scheduler)
    address = scheduler if is_address else _address_in(Path(scheduler).expanduser(), seconds)
    try:
        return Client(address, timeout=seconds)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise DaskfindError(f"cannot reach a scheduler at {address}: {error}") from None


def _address_in(path: Path, seconds: float) -> str:
    """A scheduler that was started just now may not have written its file yet."""
    deadline = time.monotonic() + seconds
    while not (path.exists() and path.stat().st_size) and time.monotonic() < deadline:
        time.sleep(0.1)
    try:
        return json.loads(path.read_bytes())["address"]
    except OSError, ValueError, KeyError, TypeError:
        raise DaskfindError(f"{path} is neither a scheduler's file nor an address such as tls://host:8786") from None


def _share_machine(workers: int | None, threads: int | None, memory: int | None) -> tuple[int, int, int]:
    """The number of a local cluster's workers, and the threads and the memory limit of each."""
    shared = (memory or machine_memory()) - PROCESS  # this process holds the client and the scheduler
    workers = workers or max(min(CPU_COUNT // (threads or 1), shared // (PROCESS + (threads or 1) * TASK)), 1)
    share = shared // workers
    if share <= PROCESS:
        need = format_bytes(PROCESS + workers * (PROCESS + (threads or 1) * TASK))
        raise DaskfindError(f"the memory is too little: a local cluster of {workers} worker(s) needs {need}")
    return workers, threads or max(min(CPU_COUNT // workers, (share - PROCESS) // TASK), 1), int(share / USABLE)


@contextmanager
def _local(workers: int | None, threads: int | None, memory_limit: int | None) -> Iterator[Any]:
    """Processes on this machine. Its keys stay in memory."""
    with (
        TemporaryDirectory(prefix="daskfind-") as scratch,
        dask.config.set({"temporary-directory": scratch} | _FORKED | _UNHURRIED),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            memory_limit=memory_limit,
            preload=[_IGNORE_CTRL_C, tls.__name__],
            host="127.0.0.1",
            security=True,
            dashboard_address=_DASHBOARD,
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster
