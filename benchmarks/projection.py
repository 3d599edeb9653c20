"""A projection to a cube of 0.9 TB: its graphs run with empty tasks, and the rest is scaled from smaller searches."""

import json
import math
import sys
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

from astropy.io import fits

from benchmarks.bench import GIB, Bench, cost
from benchmarks.speed import SMALL, Rows
from daskfind import Config, find
from daskfind.execution import workspace
from daskfind.execution.cluster import connect
from daskfind.execution.scheduler import Tasks, run_tasks
from daskfind.io.cube import open_cube
from daskfind.merge import Merged
from daskfind.search import plan_search

TERABYTE = (6668, 5851, 5851)
SIZES = GIB[1], GIB[4]


def projection(bench: Bench) -> Rows:
    """With n workers a search takes serial + parallel / n, so half the efficiency is gone at n = parallel / serial.

    The last row is a lower bound. Whatever is one task at 4 GiB counts as serial and as growing with the cube, though
    the candidates of a larger one come in many partitions and the sample of its noise grows more slowly.
    """
    find(bench.cube(SMALL), bench.out())  # compiles and imports
    (small, _), (large, counts) = (_profile(bench.cube(shape), bench.out()) for shape in SIZES)
    least, most, whole = map(math.prod, (*SIZES, TERABYTE))
    parallel, single = (b + max(b - a, 0) * (whole - most) / (most - least) for a, b in zip(small, large, strict=True))
    counts = {name: round(count * whole / most) if count > 1 else 1 for name, count in counts.items()}

    answer = bench.folder / "projection.json"
    spent = cost(sys.executable, "-m", __name__, _hollow_cube(bench), json.dumps(counts), answer)
    tasks, scheduling = json.loads(answer.read_text())
    rows = {
        "Empty tasks, run on a real scheduler": f"{tasks:,}",
        "Memory of the client and the scheduler": f"{spent.gigabytes:.2f} GB",
        "Their serial time, planning included": f"{scheduling:.1f} s",
        "Projected time of the shared tasks": f"{parallel:,.0f} core-seconds",
        "Projected time of the single tasks and of writing the tables": f"{single:.0f} s",
        "Threads at half efficiency, by the scheduler alone": f"{parallel / scheduling:,.0f}",
        "… and with the single tasks, at least": f"{parallel / (scheduling + single):,.0f}",
    }
    for case, value in rows.items():
        yield {"Projection for 6668 × 5851 × 5851 voxels": case, "Value": value}


def _profile(cube: Path, out: Path) -> tuple[tuple[float, float], Counter[str]]:
    """A search's CPU seconds in jobs of several tasks and in all else, and the number of tasks of each job."""
    shared, counts = 0.0, Counter[str]()

    def one_by_one(groups: list[Tasks], **where: object) -> None:
        nonlocal shared
        for group in groups:
            start = time.process_time()
            run_tasks([group], **where)
            shared += (time.process_time() - start) * (len(group.indices) > 1)
            counts[group.name] += len(group.indices)

    with patch.object(workspace, "run_tasks", one_by_one):
        start = time.process_time()
        find(cube, out, threads=2)
    return (shared, time.process_time() - start - shared), +counts


def _hollow_cube(bench: Bench) -> Path:
    """A file of the full size that takes no room."""
    header = fits.getheader(bench.cube(SIZES[0]))
    header.update(NAXIS1=TERABYTE[2], NAXIS2=TERABYTE[1], NAXIS3=TERABYTE[0])
    header.tofile(hollow := bench.out() / "terabyte.fits")
    with hollow.open("r+b") as file:
        file.truncate(hollow.stat().st_size + -(-4 * math.prod(TERABYTE) // 2880) * 2880)
    return hollow


def _run_empty_tasks(cube: Path, counts: dict[str, int]) -> tuple[int, float]:
    """The true graph up to the merge, then each later job by itself. Gives the tasks, and this process's CPU time."""
    total = 0

    def emptied(groups: list[Tasks], **where: object) -> None:
        nonlocal total
        for group in groups:
            group.task, group.over = abs, None
            total += len(group.indices)
        run_tasks(groups, **where)

    with connect(cluster="local", workers=2, threads=1), patch.object(workspace, "run_tasks", emptied):
        start = time.process_time()
        resources = {"engine": "fused", "block": None, "memory": None, "threads": None}
        plan, _ = plan_search(open_cube(cube), cube.parent, Config.load(), **resources)
        plan[Merged]
        plan.work.compute()
        for name in counts.keys() - {job.name for job in plan.work.jobs}:
            plan.work.map(name, abs, range(counts[name]))
        return total, time.process_time() - start


if __name__ == "__main__":
    Path(sys.argv[3]).write_text(json.dumps(_run_empty_tasks(Path(sys.argv[1]), json.loads(sys.argv[2]))))
