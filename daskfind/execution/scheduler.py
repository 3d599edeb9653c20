"""The executor: groups of tasks become one dask graph, for the active distributed client or else local threads."""

import sys
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import batched
from pathlib import Path
from typing import Any

import dask.threaded
import numpy as np
from dask.system import CPU_COUNT
from dask.task_spec import List, Task, TaskRef
from threadpoolctl import ThreadpoolController

from daskfind.core.scratch import hand_over
from daskfind.execution.progress import progress
from daskfind.execution.retries import retried
lazy from daskfind.execution.workers import run_on_workers, sent

NODES_PER_JOB = 1024
"""A job with more tasks runs several in each node of the graph, as long as every thread still gets a few nodes."""
_NODES_PER_THREAD = 4
_LARGEST_BUNDLE = 32  # a failure has to wait for the running bundles
PARTS_PER_GRAPH = 128
"""A part of a collection can take two hundred tasks, so this many keep a graph to some tens of megabytes."""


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

    @cached_property
    def parts(self) -> np.ndarray:
        """The collection's parts. Their steps are not fused, so that the dashboard shows each by its name."""
        assert self.over
        return np.ravel(np.array(self.over().to_delayed(optimize_graph=False), object))


type Bundle = tuple[int, ...]
type Round = dict[Tasks, Sequence[int]]


def active_client() -> Any:
    """The current `distributed.Client`, or None. Where nothing imported distributed, there can be none."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].get_client()
    except ValueError:
        return None


def run_tasks(groups: Sequence[Tasks], *, threads: int | None, folder: Path | None) -> None:
    """Run each task as soon as those that it waits for are done. If one fails, none outlives this call.

    A cluster's workers must see `folder`; without one, the tasks stay in this process.
    """
    groups = [group for group in groups if group.indices]
    if not groups:
        return
    names = [group.name for group in groups for _ in group.indices]
    with progress(names) as advance, ExitStack() as stack:
        calls: dict[Tasks, Callable[..., object]] = {group: partial(_run, group.name, group.task) for group in groups}
        if folder is not None and (client := active_client()) is not None:
            calls = {group: stack.enter_context(sent(call, folder)) for group, call in calls.items()}
            get, threads = partial(run_on_workers, client), sum(client.nthreads().values())
        else:
            stack.enter_context(_native_pools().limit(limits=1))
            # A pool of its own, so that no task outlives a failure and the threads' scratch arrays are freed.
            get = partial(_run_on_threads, stack.enter_context(ThreadPoolExecutor(threads := threads or CPU_COUNT)))
        for tasks in _rounds(groups):
            bundles = {group: _bundles(indices, threads) for group, indices in tasks.items()}
            steps = {(group.key, it[0]): [group.name] * len(it) for group in bundles for it in bundles[group]}
            get(graph_of(bundles, calls), list(steps), partial(_advance, advance, steps))


@cache
def _native_pools() -> ThreadpoolController:
    """Those of BLAS. Beside busy tasks its threads only spin, which slowed matrix products a hundredfold."""
    return ThreadpoolController()


def _advance(advance: Callable[[str], None], steps: Mapping[Any, list[str]], key: Any) -> None:
    for name in steps.get(key, ()):
        advance(name)


def _bundles(indices: Sequence[int], threads: int) -> list[Bundle]:
    """The tasks that share a node of the graph. A scheduler spends about a millisecond on each node."""
    size = -(-len(indices) // max(NODES_PER_JOB, _NODES_PER_THREAD * threads))
    return list(batched(indices, min(size, _LARGEST_BUNDLE), strict=False))


def _rounds(groups: Sequence[Tasks]) -> list[Round]:
    """The tasks of each graph. A collection reads its inputs by itself, so it must start a new one."""
    rounds: list[Round] = []
    for group in groups:
        if group.over:
            rounds += ({group: some} for some in batched(group.indices, PARTS_PER_GRAPH, strict=False))
        elif rounds:
            rounds[-1][group] = group.indices
        else:
            rounds.append({group: group.indices})
    return rounds


def graph_of(bundles: Mapping[Tasks, list[Bundle]], calls: Mapping[Tasks, Callable[..., object]]) -> dict[Any, Any]:
    """The dask graph in which each group's call gets a bundle, a list of its parts, and the outcomes it waited for."""
    graph: dict[Any, Any] = {}
    nodes: dict[Tasks, dict[int, Any]] = {}
    for group, own in bundles.items():
        nodes[group] = {index: (group.key, bundle[0]) for bundle in own for index in bundle}
        parts = {index: group.parts[index].key for index in nodes[group]} if group.over else {}
        if parts:
            graph.update(group.parts[0].__dask_graph__().cull(set(parts.values())))
        for bundle in own:
            awaited: set[Any] = set()
            for other, some in group.after.items():
                if other in nodes and some is None:
                    awaited.add(f"done-{other.key}")
                elif other in nodes and some:
                    awaited |= {nodes[other].get(n) for index in bundle for n in some(index)} - {None}
            given, key = List(*(TaskRef(parts[index]) for index in bundle if parts)), (group.key, bundle[0])
            graph[key] = Task(key, calls[group], bundle, given, *map(TaskRef, awaited))
        done = f"done-{group.key}"
        graph[done] = Task(done, _first_failure, *(TaskRef((group.key, bundle[0])) for bundle in own))
    return graph


def _run_on_threads(pool: Executor, graph: dict[Any, Any], keys: list[Any], advance: Callable[[Any], object]) -> None:
    dask.threaded.get(graph, keys, pool=pool, callbacks=[(None, None, None, lambda key, *_: advance(key), None)])


def _run(name: str, task: Callable[..., object], bundle: Bundle, parts: list[object], *_: object) -> None:
    hand_over(name)
    for place, index in enumerate(bundle):
        retried(task, index, *parts[place : place + 1])


def _first_failure(*outcomes: object) -> object:
    return next(filter(None, outcomes), None)
