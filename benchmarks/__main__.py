"""Run groups of benchmarks and print a Markdown table for each. It takes about two hours and 45 GB of disk in all."""

import argparse
import logging
from pathlib import Path

from benchmarks import combining, depth, formats, matching, paper, projection, report, scale, speed, survey
from benchmarks.bench import Bench

GROUPS = {
    "headline": speed.headline,
    "wallaby": speed.wallaby,
    "many-cubes": speed.many_cubes,
    "shapes": speed.shapes,
    "features": speed.features,
    "commands": speed.commands,
    "formats": formats.in_place,
    "compressed": formats.compressed,
    "photometry": survey.speed,
    "combine": combining.speed,
    "report": report.report,
    "sizes": scale.sizes,
    "stress": scale.stress,
    "workers": scale.workers,
    "projection": projection.projection,
    "tables": scale.tables,
    "match": lambda _: matching.speed(repeats=2),
    "depth": depth.mocks,
    "crowds": depth.crowds,
    "calibration": depth.calibration,
    "real-noise": depth.real_noise,
    "empty-places": survey.empty_places,
    "stacks": survey.faint_stacks,
    "discs": survey.shapes,
    "pieces": combining.pieces,
    "paper": paper.experiments,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)} (default: all)")
    parser.add_argument("--folder", type=Path, required=True, help="for the cubes, which are kept for the next time")
    parser.add_argument("--sofia", help="the binary of SoFiA 2.5.1")
    parser.add_argument("--sofia-avx2", help="the binary of its AVX2 branch")
    parser.add_argument("--real-cube", type=Path, help="a small real cube to put model galaxies into")
    parser.add_argument("--mocks", type=Path, nargs="*", default=[], help="further cubes with a *_truth.ecsv to score")
    parser.add_argument("--threads", type=int, default=2)
    options = vars(parser.parse_args())
    logging.disable(logging.WARNING)
    groups, bench = options.pop("groups") or GROUPS, Bench(**options)
    for name in groups:
        print(f"\n### {name}\n")
        for number, row in enumerate(GROUPS[name](bench)):
            if not number:
                print("|", " | ".join(row), "|\n|" + " --- |" * len(row))
            print("|", " | ".join(map(str, row.values())), "|", flush=True)


if __name__ == "__main__":
    main()
