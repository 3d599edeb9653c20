"""What the report adds to a search."""

from collections.abc import Iterator

from benchmarks.bench import GIB, Bench
from daskfind import open_run

CUBES = {"4 GiB": (GIB[4], {}), "1 GiB, crowded": (GIB[1], {"sources": 7000})}


def report(bench: Bench, cubes: dict = CUBES, repeats: int = 3) -> Iterator[dict]:
    """The best of a few searches without the report and with it, taken in turn."""
    for name, (shape, options) in cubes.items():
        cube = bench.cube(shape, **options)
        costs = [
            [bench.run("find", cube, "--set", f"output.report={on}") for on in ("false", "true")]
            for _ in range(repeats)
        ]
        without, full = (min(cost.seconds for cost in column) for column in zip(*costs, strict=True))
        run = open_run(bench.folder / "out")
        yield {
            "cube": name,
            "sources": len(run.catalogue),
            "without the report": f"{without:.1f} s",
            "with it": f"{full:.1f} s",
            "its share": f"{1 - without / full:.0%}",
            "page": f"{run.folder.product('report.html').stat().st_size / 1e6:.1f} MB",
        }
