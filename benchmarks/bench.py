"""Cubes to measure on, and the cost of a whole process."""

import math
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from daskfind import simulate

DASKFIND = [sys.executable, "-m", "daskfind"]
GIB = {
    1: (1024, 512, 512),
    4: (1024, 1024, 1024),
    10: (1280, 1024, 2048),
    30: (1920, 2048, 2048),
}

# SoFiA's parameters, as changes to its defaults.
SURVEY = {"scfind.threshold": 3.8, "linker.radiusXY": 2, "linker.radiusZ": 2, "reliability.enable": True}
SURVEY |= {"reliability.scaleKernel": 0.3, "reliability.plot": False, "parameter.physical": True}
LONG_SURVEY = SURVEY | {"scfind.kernelsZ": "0,3,7,15,31"}

# A small parent, since a child's peak memory starts from its parent's.
_TIMER = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, use = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, use.ru_utime + use.ru_stime, use.ru_maxrss * 1024 / 1e9)
sys.exit(os.waitstatus_to_exitcode(status) not in (0, 8))  # 8 is SoFiA's "no sources"
"""


class Cost(NamedTuple):
    seconds: float
    cpu: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def cost(*command: Any) -> Cost:
    done = subprocess.run([sys.executable, "-c", _TIMER, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed: {done.stderr[-2000:]}")
    return Cost(*map(float, done.stdout.split()))


def assignments(parameters: dict[str, Any]) -> list[str]:
    return [f"{key}={str(value).lower() if isinstance(value, bool) else value}" for key, value in parameters.items()]


@dataclass
class Bench:
    folder: Path
    sofia: str | None
    sofia_avx2: str | None
    real_cube: Path | None
    mocks: list[Path]
    threads: int

    def cube(self, shape: tuple[int, int, int], **options: Any) -> Path:
        """A simulated cube, by default with 600 galaxies to the GiB, read once so that it is cached if it fits."""
        options.setdefault("sources", max(round(600 * math.prod(shape) / 2**28), 5))
        name = "x".join(map(str, shape)) + "".join(f"-{key}{value}" for key, value in options.items())
        path = self.folder / f"{name}.fits"
        if not path.exists():
            simulate(path, shape, **options)
        return cached(path)

    def out(self) -> Path:
        """An empty folder."""
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        (self.folder / "out").mkdir(parents=True)
        return self.folder / "out"

    def run(self, command: str, cube: Path, *options: Any) -> Cost:
        return cost(*DASKFIND, command, cube, "-o", self.out(), "--threads", self.threads, *options)

    def parameters(self, cube: Path, parameters: dict[str, Any]) -> list[str]:
        files = {"input.data": cached(cube), "output.directory": self.out(), "output.filename": "run"}
        return assignments(files | {"pipeline.threads": self.threads} | parameters)

    def peer(self, binary: str | None, cube: Path, parameters: dict[str, Any]) -> Cost | None:
        return cost(binary, *self.parameters(cube, parameters)) if binary else None


def cached(path: Path) -> Path:
    for part in path.rglob("*") if path.is_dir() else [path]:
        if part.is_file() and part.stat().st_size < 12 * 2**30:
            with part.open("rb", buffering=0) as file:
                while file.read(2**24):
                    pass
    return path


def beside(ours: Cost, peer: Cost | None) -> str:
    return f"{peer} (**{peer.seconds / ours.seconds:.1f}×**)" if peer else ""
