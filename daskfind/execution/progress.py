"""Progress: a bar on a terminal, and in a batch log a few lines for each long stage."""

import logging
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import Progress

log = logging.getLogger(__name__)

LONG_STAGE = 10.0
"""Seconds from which a stage is worth a line."""
LINE_INTERVAL = 60.0


@contextmanager
def progress(names: Iterable[str]) -> Iterator[Callable[[str], None]]:
    """Given the name of each step to come, yields the function to call with that name after the step."""
    totals = Counter(names)
    if totals.total() < 2 or not sys.stderr.isatty():
        yield _lines(totals)
        return
    with Progress(console=Console(stderr=True)) as bars:
        ids = {name: bars.add_task(f"{name:<16}", total=total) for name, total in totals.items() if total > 1}
        yield lambda name: bars.advance(ids[name]) if name in ids else None


def _lines(totals: Counter[str]) -> Callable[[str], None]:
    starts: dict[str, float] = {}
    done, due, last = Counter[str](), dict.fromkeys(totals, LONG_STAGE), time.monotonic()

    def advance(name: str) -> None:
        nonlocal last
        start, last = starts.setdefault(name, last), time.monotonic()
        done[name] += 1
        if last - start >= (LONG_STAGE if done[name] == totals[name] else due[name]):
            log.info("%s: %d of %d tasks done in %.0f s", name, done[name], totals[name], last - start)
            due[name] = last - start + LINE_INTERVAL

    return advance
