"""A dask cluster whose workers are jobs in a batch queue."""

import asyncio
import logging
import os
import shlex
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask.config
import dask_jobqueue
from dask.utils import parse_timedelta
from dask_jobqueue.core import Job
from distributed import Security
from distributed.core import Status

from daskfind.core.errors import DaskfindError
from daskfind.execution import tls
from daskfind.execution.budget import DEFAULT_TASK, PROCESS
from daskfind.execution.workers import USABLE

log = logging.getLogger(__name__)

_WORKER_OPTIONS = (
    *("--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
    *("--preload", tls.__name__, "--preload-nanny", tls.__name__),
)


@contextmanager
def queued(system: str, jobs: int, threads: int | None, memory: int | None, *, dashboard: str) -> Iterator[Any]:
    """Keep `jobs` jobs in the queue of "slurm" or "pbs", as dask's `jobqueue` settings describe them."""

    def site(key: str) -> Any:
        return dask.config.get(f"jobqueue.{system}.{key}")  # which finds a key with hyphens or with underscores

    kind = getattr(dask_jobqueue, f"{system.upper()}Cluster")
    if not shutil.which(kind.job_cls.submit_command):
        raise DaskfindError(f"cannot start a {system} cluster: there is no {kind.job_cls.submit_command} command here")
    processes = site("processes") or 1
    cores = threads * processes if threads else site("cores") or 4 * processes
    budget = processes * memory if memory else processes * PROCESS + cores * DEFAULT_TASK
    with (
        _keys(Path(os.path.expandvars(site("shared-temp-directory") or "~")).expanduser()) as security,
        kind(
            job_cls=type(kind.job_cls.__name__, (_Closing, kind.job_cls), {}),
            cores=cores,
            processes=processes,
            memory=(not memory and site("memory")) or int(budget / USABLE),
            python=site("python") or shlex.quote(sys.executable),
            security=security,
            scheduler_options=(site("scheduler-options") or {}) | {"dashboard_address": dashboard},
            worker_extra_args=[*(site("worker-extra-args") or ()), *_WORKER_OPTIONS],
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        cluster.sync(_submit, cluster, jobs)
        replacing = asyncio.run_coroutine_threadsafe(_replace_ended_jobs(cluster), cluster.loop.asyncio_loop)
        try:
            yield cluster
        finally:
            replacing.cancel()


class _Closing(Job):
    """Dask asserts that a closed cluster's jobs are closed, and those of dask-jobqueue never say so."""

    async def close(self) -> None:
        await super().close()
        self.status = Status.closed


async def _submit(cluster: Any, jobs: int, ended: Sequence[str] = ()) -> None:
    """Awaited, as `scale` would only log a job that the queue refuses."""
    for _ in range(jobs):
        cluster.worker_spec.update(cluster.new_worker_spec())
    for job in ended:  # only now, or a new job would get its name and pass for it
        del cluster.worker_spec[job]
    try:
        await cluster
    except RuntimeError as error:
        raise DaskfindError(f"the queue refused a job: {str(error).rpartition('stderr:')[2].strip()}") from None


async def _replace_ended_jobs(cluster: Any) -> None:
    """Submit a new job for each whose workers came and have left, as they do at its wall time.

    A job whose workers never come is not replaced, so a script that cannot start does not flood the queue.
    """
    grace = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))  # for a restart within the job
    last_seen: dict[str, float] = {}
    while True:
        await asyncio.sleep(grace / 10)
        names = [str(worker.name) for worker in cluster.scheduler.workers.values()]
        # The workers of a job with several processes have its name and a number.
        running = {*names, *(name.rpartition("-")[0] for name in names)} & cluster.worker_spec.keys()
        last_seen |= dict.fromkeys(running, now := time.monotonic())
        if ended := [job for job, seen in last_seen.items() if now - seen > grace]:
            log.info("Replacing %d job(s) that ended", len(ended))
            last_seen = {job: seen for job, seen in last_seen.items() if job not in ended}
            try:
                await asyncio.shield(_submit(cluster, len(ended), ended))  # or closing would miss a job on its way
            except DaskfindError as error:
                log.warning("warning: %s", error)


@contextmanager
def _keys(parent: Path) -> Iterator[Any]:
    """A throw-away key, in a folder that jobs can reach and other users cannot."""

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
