"""Tasks on the workers of a distributed client, which may be late, die or be short of memory."""

import hashlib
import logging
import os
import pickle
import queue
import re
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import cloudpickle
import dask.config
import psutil
from dask.utils import key_split, parse_timedelta
lazy from distributed import KilledWorker, get_worker

from daskfind.core.errors import DaskfindError
from daskfind.core.files import hidden_beside
from daskfind.core.scratch import hand_over, keep_freed_pages
lazy from daskfind.execution.tls import isolate_failures

log = logging.getLogger(__name__)

TIMEOUT = "daskfind.timeout"
"""The key of dask's configuration that says how long to go without a worker."""
USABLE = 0.75
"""The part of a worker's memory limit that a search may fill: dask pauses a worker at 0.8."""
_LOOK_EVERY = 2.0  # seconds
_CANCELLING = 0.2  # seconds in which workers hear that their tasks are cancelled


def patience() -> float:
    """Seconds to wait for a worker."""
    timeout = dask.config.get(TIMEOUT, "2min")
    with suppress(KeyError, IndexError, ValueError):
        if (seconds := parse_timedelta(re.sub("mins?$", "m", str(timeout)))) > 0:
            return seconds
    raise DaskfindError(f"{timeout!r} is no time-out, such as 90s or 2h")


def await_workers(client: Any) -> list[dict[str, Any]]:
    """The scheduler's account of its workers, once there is one."""
    isolate_failures()
    while not (workers := _workers(client)):
        # A task, because a cluster that adapts to its load starts no worker without one.
        _await(client, [client.submit(os.getpid, pure=False)], lambda _: None)
    return workers


@contextmanager
def sent(task: Callable[..., object], folder: Path) -> Iterator[Callable[..., object]]:
    """A small stand-in for a task that goes through `folder`: it outlives any worker, and shows that all see it."""
    folder.mkdir(parents=True, exist_ok=True)
    path, pickled = hidden_beside(folder / "task"), cloudpickle.dumps(task)
    try:
        path.write_bytes(pickled)
        yield partial(_run, path, hashlib.sha256(pickled).hexdigest())
    finally:
        path.unlink(missing_ok=True)


def run_on_workers(client: Any, graph: dict[Any, Any], keys: list[Any], advance: Callable[[Any], object]) -> None:
    """Compute these keys of a graph, and call `advance` on each as it is done.

    The first failure cancels the rest. It is raised once the running tasks have ended, since the caller may then
    delete what they read and write.
    """
    if failure := _await(client, client.get(graph, keys, sync=False), advance):
        with _cluster_failures():
            while _is_running(client, graph):
                pass
        raise failure


def _await(client: Any, futures: list[Any], advance: Callable[[Any], object]) -> BaseException | None:
    """Wait for them all, or return the first failure and cancel the rest."""
    finished: queue.SimpleQueue = queue.SimpleQueue()
    try:
        for future in futures:
            future.add_done_callback(finished.put)
        with _cluster_failures():
            for _ in futures:
                if failure := _failure(future := _next(client, finished)):
                    return failure
                advance(future.key)
        return None
    finally:
        for future in futures:
            future.release()


def _failure(future: Any) -> BaseException | None:
    if future.status == "finished" and future.type is not _Refusal:
        return None
    if future.status != "error":
        return outcome.error if isinstance(outcome := future.result(), _Refusal) else None
    if isinstance(error := future.exception(), KilledWorker):
        return DaskfindError(f"workers kept dying in {key_split(error.task)}, probably for lack of memory")
    return error.with_traceback(future.traceback())


def _is_running(client: Any, graph: dict[Any, Any]) -> bool:
    time.sleep(_CANCELLING)
    return any(key in graph for keys in client.run(_executing, on_error="ignore").values() for key in keys)


def _executing(dask_worker: Any) -> tuple[Any, ...]:
    return tuple(task.key for task in dask_worker.state.executing)


def _next(client: Any, finished: queue.SimpleQueue) -> Any:
    last_seen, told = time.monotonic(), False
    while True:
        try:
            return finished.get(timeout=_LOOK_EVERY)
        except queue.Empty:
            workers = _workers(client)
        if any(worker["status"] == "running" for worker in workers):
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > patience():
            trouble = "every worker was paused for lack of memory" if workers else "no worker came"
            raise DaskfindError(
                f"{trouble} in {patience():g} s: look at the cluster, or raise --timeout (dask's setting {TIMEOUT})"
            )
        elif not told:
            log.info("Waiting up to %g s for a worker", patience())
            told = True


def _workers(client: Any) -> list[dict[str, Any]]:
    return list(client.scheduler_info(n_workers=-1)["workers"].values())


@contextmanager
def _cluster_failures() -> Iterator[None]:
    try:
        yield
    except (CancelledError, OSError) as error:
        raise DaskfindError("the cluster's scheduler went away or cancelled the run: run it again to resume") from error


class _Refusal:
    """Bad input or a failed write. A task returns it, as the worker would log a traceback if it were raised."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def _run(path: Path, digest: str, bundle: object, parts: object, *awaited: _Refusal | None) -> _Refusal | None:
    if refusal := next(filter(None, awaited), None):
        return refusal
    try:
        _load(path, digest)(bundle, parts)
    except (DaskfindError, OSError) as error:
        return _Refusal(error)
    finally:
        # A paused worker runs no task, and so would never let go of its scratch arrays.
        limit = get_worker().memory_manager.memory_limit
        if limit and psutil.Process().memory_info().rss > USABLE * limit:
            hand_over("")
    return None


@lru_cache(maxsize=4)
def _load(path: Path, digest: str) -> Callable[..., object]:
    if not path.exists():
        raise DaskfindError(
            f"the worker on {socket.gethostname()} cannot see {path.parent}:"
            " the output folder must have the same path on all machines"
        )
    pickled = path.read_bytes()
    if hashlib.sha256(pickled).hexdigest() != digest:  # others may be able to write to the folder
        raise DaskfindError(f"{path} was changed during the run")
    keep_freed_pages()
    isolate_failures()
    return pickle.loads(pickled)
