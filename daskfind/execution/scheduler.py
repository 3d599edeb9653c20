"""The executor: groups of tasks become one dask graph, for the active distributed client or else local threads."""

import sys
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import dask.threaded
import numpy as np
from dask.system import CPU_COUNT
from dask.task_spec import List, Task, TaskRef

from daskfind.core.scratch import hand_over
from daskfind.execution.progress import progress
lazy from daskfind.execution.workers import run_on_workers, sent


@dataclass(eq=False)
class Tasks:
    """The calls of `task` on each of `indices`. The dashboard and the progress bar show `name`."""

    name: str
    task: Callable[..., object]
    indices: Sequence[int]
    after: Mapping[Tasks, Callable[[int], Iterable[int]] | None] = frozendict()
    """The groups to wait for: wholly, or only for the tasks that the function lists for an index."""
    over: Callable[[], Any] | None = None
    """Makes a dask collection, of which each call also gets its part."""
    key: str = field(init=False)

    def __post_init__(self) -> None:
        self.key = f"{self.name}-{uuid.uuid4().hex}"


def active_client() -> Any:
    """The current `distributed.Client`, or None. Where nothing imported distributed, there can be none."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].get_client()
    except ValueError:
        return None


def run_tasks(groups: Sequence[Tasks], *, threads: int | None, folder: Path | None) -> None:
    """Run each task as soon as those that it waits for are done.

    A cluster's workers must see `folder`; without one, the tasks stay in this process.
    """
    groups = [group for group in groups if group.indices]
    # A collection reads its inputs by itself, so they must be there before its graph starts.
    if split := next((place for place, group in enumerate(groups) if place and group.over), None):
        run_tasks(groups[:split], threads=threads, folder=folder)
        return run_tasks(groups[split:], threads=threads, folder=folder)
    if not groups:
        return
    names = {(group.key, index): group.name for group in groups for index in group.indices}
    with progress(names.values()) as advance, ExitStack() as stack:
        calls: dict[Tasks, Callable[..., object]] = {group: partial(_run, group.name, group.task) for group in groups}
        if folder is not None and (client := active_client()) is not None:
            calls = {group: stack.enter_context(sent(call, folder)) for group, call in calls.items()}
            run_on_workers(client, graph_of(calls), list(names), lambda key: advance(names[key]))
        else:
            # A pool of its own, so that no task outlives a failure and the threads' scratch arrays are freed.
            pool = stack.enter_context(ThreadPoolExecutor(threads or CPU_COUNT))
            ticks = (None, None, None, lambda key, *_: key in names and advance(names[key]), None)
            dask.threaded.get(graph_of(calls), list(names), pool=pool, callbacks=[ticks])


def graph_of(calls: Mapping[Tasks, Callable[..., object]]) -> dict[Any, Any]:
    """The dask graph in which each group's call gets an index, a list of its part, and the outcomes it waited for."""
    graph: dict[Any, Any] = {}
    for group, call in calls.items():
        parts = np.ravel(np.array(group.over().to_delayed(), object)) if group.over else []
        graph.update(parts[0].__dask_graph__() if group.over else {})
        for index in group.indices:
            awaited: list[Any] = []
            for other, some in group.after.items():
                awaited += [f"done-{other.key}"] if some is None else [(other.key, n) for n in some(index)]
            part = List(*(TaskRef(part.key) for part in parts[index : index + 1]))
            waits = (TaskRef(key) for key in awaited if key in graph)
            graph[group.key, index] = Task((group.key, index), call, index, part, *waits)
        done = f"done-{group.key}"
        graph[done] = Task(done, _first_failure, *(TaskRef((group.key, index)) for index in group.indices))
    return graph


def _run(name: str, task: Callable[..., object], index: int, part: list[object], *_: object) -> None:
    hand_over(name)
    task(index, *part)


def _first_failure(*outcomes: object) -> object:
    return next(filter(None, outcomes), None)
