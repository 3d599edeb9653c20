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

from daskfind.core.errors import DaskfindError
from daskfind.core.files import hidden_beside
from daskfind.core.scratch import hand_over, keep_freed_pages

log = logging.getLogger(__name__)

TIMEOUT = "daskfind.timeout"
"""The key of dask's configuration that says how long to go without a worker."""
USABLE = 0.75
"""The part of a worker's memory limit that a search may fill: dask pauses a worker at 0.8."""
_LOOK_EVERY = 2.0  # seconds


def patience() -> float:
    """Seconds to wait for a worker."""
    timeout = dask.config.get(TIMEOUT, "2min")
    with suppress(KeyError, IndexError, ValueError):
        if (seconds := parse_timedelta(re.sub("mins?$", "m", str(timeout)))) > 0:
            return seconds
    raise DaskfindError(f"{timeout!r} is no time-out, such as 90s or 2h")


def await_workers(client: Any) -> list[dict[str, Any]]:
    """The scheduler's account of its workers, once there is one."""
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


def run_on_workers(client: Any, graph: dict[Any, Any], keys: list[Any], advance: Callable[[Any], None]) -> None:
    """Compute these keys of a graph, and call `advance` on each as it is done."""
    _await(client, client.get(graph, keys, sync=False), advance)


def _await(client: Any, futures: list[Any], advance: Callable[[Any], None]) -> None:
    """Wait for them all, or raise the first failure and cancel the rest."""
    finished: queue.SimpleQueue = queue.SimpleQueue()
    try:
        for future in futures:
            future.add_done_callback(finished.put)
        for _ in futures:
            with _cluster_failures():
                future = _next(client, finished)
                if future.status == "finished" and future.type is not _Refusal:
                    advance(future.key)
                    continue
                outcome = future.result()
            if isinstance(outcome, _Refusal):
                raise outcome.error
            advance(future.key)
    finally:
        for future in futures:
            future.release()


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
    from distributed import KilledWorker

    try:
        yield
    except KilledWorker as error:
        raise DaskfindError(f"workers kept dying in {key_split(error.task)}, probably for lack of memory") from error
    except (CancelledError, OSError) as error:
        raise DaskfindError("the cluster's scheduler went away or cancelled the run: run it again to resume") from error


class _Refusal:
    """Bad input or a failed write. A task returns it, as the worker would log a traceback if it were raised."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def _run(path: Path, digest: str, index: int, part: list[object], *awaited: _Refusal | None) -> _Refusal | None:
    from distributed import get_worker

    if refusal := next(filter(None, awaited), None):
        return refusal
    try:
        _load(path, digest)(index, part)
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
    return pickle.loads(pickled)
