"""Joining a dask cluster, or starting one that only its owner can use."""

import json
import logging
import os
import re
import shlex
import shutil
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask.config
from dask.system import CPU_COUNT
from dask.utils import format_bytes

from daskfind.core.errors import DaskfindError
from daskfind.execution.budget import DEFAULT_TASK, PROCESS, TASK, machine_memory, parse_memory
from daskfind.execution.workers import TIMEOUT, USABLE, await_workers, patience

log = logging.getLogger(__name__)

_DASHBOARD = "127.0.0.1:8787"
_QUEUES = {"slurm": "SLURMCluster", "pbs": "PBSCluster"}
_QUEUE_TIMEOUT = "30min"
_CONNECT_SECONDS = 20
_IGNORE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"  # the client closes its workers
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
    """The active client of a running `scheduler` (an address or a file), or of a new `cluster`: local, slurm or pbs.

    A new cluster has `workers` processes (jobs, in a queue) of `threads` threads, and ends with the block. `memory`
    is for all of a local cluster, and for each worker in a queue. `timeout` is the longest time without a worker.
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
        from distributed import Client

        if scheduler is not None:
            client = stack.enter_context(_join(scheduler))
            dashboard = client.dashboard_link
        else:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Port .* is already in use")  # the one in use is printed
                start = (
                    _local(workers, threads, size) if cluster == "local" else _queued(cluster, workers, threads, size)
                )
                started = stack.enter_context(start)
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
    from distributed import Client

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


@contextmanager
def _local(workers: int | None, threads: int | None, memory: int | None) -> Iterator[Any]:
    """Processes on this machine. Its keys stay in memory."""
    from distributed import LocalCluster

    shared = (memory or machine_memory()) - PROCESS  # this process holds the client and the scheduler
    workers = workers or max(min(CPU_COUNT // (threads or 1), shared // (PROCESS + (threads or 1) * TASK)), 1)
    share = shared // workers
    if share <= PROCESS:
        need = format_bytes(PROCESS + workers * (PROCESS + (threads or 1) * TASK))
        raise DaskfindError(f"the memory is too little: a local cluster of {workers} worker(s) needs {need}")
    with (
        TemporaryDirectory(prefix="daskfind-") as scratch,
        dask.config.set({"temporary-directory": scratch} | _UNHURRIED),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=threads or max(min(CPU_COUNT // workers, (share - PROCESS) // TASK), 1),
            memory_limit=int(share / USABLE),
            preload=[_IGNORE_CTRL_C],
            host="127.0.0.1",
            security=True,
            dashboard_address=_DASHBOARD,
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster


@contextmanager
def _queued(system: Any, jobs: int | None, threads: int | None, memory: int | None) -> Iterator[Any]:
    """Jobs in a batch queue, as dask's `jobqueue` settings describe them."""
    import dask_jobqueue

    kind, site = getattr(dask_jobqueue, _QUEUES[system]), dask.config.get(f"jobqueue.{system}")
    if not shutil.which(kind.job_cls.submit_command):
        raise DaskfindError(f"cannot start a {system} cluster: there is no {kind.job_cls.submit_command} command here")
    processes = site["processes"] or 1
    cores = threads * processes if threads else site["cores"] or 4 * processes
    budget = processes * memory if memory else processes * PROCESS + cores * DEFAULT_TASK
    with (
        _keys(Path(os.path.expandvars(site["shared-temp-directory"] or "~")).expanduser()) as security,
        kind(
            cores=cores,
            processes=processes,
            memory=(not memory and site["memory"]) or int(budget / USABLE),
            python=site["python"] or shlex.quote(sys.executable),
            security=security,
            scheduler_options=site["scheduler-options"] | {"dashboard_address": _DASHBOARD},
            worker_extra_args=[*site["worker-extra-args"], "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        cluster.sync(_submit, cluster, jobs or 2)
        yield cluster


async def _submit(cluster: Any, jobs: int) -> None:
    """Awaited, as `scale` would only log a job that the queue refuses."""
    from distributed.core import Status

    for _ in range(jobs):
        cluster.worker_spec.update(cluster.new_worker_spec())
    try:
        await cluster
    except RuntimeError as error:
        for job in cluster.workers.values():
            job.status = Status.failed  # or closing the cluster fails an assertion
        raise DaskfindError(f"the queue refused a job: {str(error).rpartition('stderr:')[2].strip()}") from None


@contextmanager
def _keys(parent: Path) -> Iterator[Any]:
    """A throw-away key, in a folder that jobs can reach and other users cannot."""
    from distributed import Security

    class ForJobScripts(Security):
        def get_tls_config_for_role(self, role: str) -> dict[str, Any]:
            # dask-jobqueue pastes the workers' paths into a shell script as they are.
            config = super().get_tls_config_for_role(role)
            return {name: text and shlex.quote(text) for name, text in config.items()} if role == "worker" else config

    with TemporaryDirectory(prefix=".daskfind-keys-", dir=parent.absolute()) as folder:
        made, path = Security.temporary(), Path(folder, "key.pem")
        path.touch(mode=0o600)
        path.write_text(made.tls_worker_key + made.tls_worker_cert)
        roles = {
            f"tls_{role}_{part}": str(path) for role in ("client", "scheduler", "worker") for part in ("key", "cert")
        }
        yield ForJobScripts(require_encryption=True, tls_ca_file=str(path), **roles)
