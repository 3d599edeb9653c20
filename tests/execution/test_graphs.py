"""How the executor turns jobs into graphs."""

from daskfind.execution import scheduler
from daskfind.execution.scheduler import PARTS_PER_GRAPH, Tasks, _bundles, _rounds, run_tasks


def test_a_large_collection_runs_in_graphs_of_a_fixed_size():
    before, after = Tasks("before", abs, [0]), Tasks("after", abs, [0])
    large = Tasks("large", abs, range(2 * PARTS_PER_GRAPH + 1), over=list)
    sizes = [{group.name: len(indices) for group, indices in it.items()} for it in _rounds([before, large, after])]
    assert sizes == [{"before": 1}, *[{"large": PARTS_PER_GRAPH}] * 2, {"large": 1, "after": 1}]


def test_large_jobs_are_bundled_as_far_as_the_threads_allow():
    assert [len(_bundles(range(10_000), threads)) for threads in (2, 500, 5000)] == [1000, 2000, 10_000]


def test_bundled_tasks_run_once_and_after_those_that_they_read(monkeypatch):
    monkeypatch.setattr(scheduler, "NODES_PER_JOB", 1)
    order = []
    first = Tasks("first", lambda index: order.append(("first", index)), [n for n in range(40) if n != 7])
    second = Tasks("second", lambda index: order.append(("second", index)), range(33), {first: lambda n: [n + 7]})
    run_tasks([first, second], threads=2, folder=None)
    assert sorted(order) == [(group.name, index) for group in (first, second) for index in group.indices]
    assert all(order.index(("first", n + 7)) < order.index(("second", n)) for n in range(1, 33))
