"""Processes of this machine that start with the libraries already imported."""

import logging
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import forkserver


def start_fork_server() -> None:
    """Import the workers' libraries once for them all, in another process while this one imports its own."""
    forkserver.set_forkserver_preload(["daskfind.execution.preloaded"])
    forkserver.ensure_running()


@contextmanager
def process_pool(count: int) -> Iterator[Executor]:
    """For whole searches that are too small to share: they spend their time in Python, where threads take turns."""
    start_fork_server()
    as_the_command = partial(logging.basicConfig, format="%(message)s")
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("forkserver"), as_the_command)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
