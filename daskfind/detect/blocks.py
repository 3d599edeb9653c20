"""Choosing the blocks: the shape that wastes least on halos within a task's share of the memory."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from dask.utils import format_bytes

from daskfind.config.search import Detect
from daskfind.core.errors import DaskfindError
from daskfind.core.simd import LANES
from daskfind.core.window import Grid, Triple, triple
from daskfind.detect.finder import Finder
from daskfind.detect.kernels import Kernel, halo_of, split_passes
from daskfind.execution.budget import PROCESS, Budget
from daskfind.execution.stage import stage
from daskfind.io.cube.readers import WORTH_SKIPPING

LARGEST_WINDOW = 2**27
"""Voxels. Larger blocks save little more on halos, and lose more work to a failure."""
MAX_BLOCKS = 1_000_000
NS_PER_VOXEL, NS_PER_COLUMN, NS_TO_SEARCH, NS_PER_TASK = 0.8, 0.35, 6.0, 4e6
"""What it takes to read a voxel, to pass over one in its row of the file, and to search one; and to start a task."""

Engine = Literal["fused", "dask-image"]


@dataclass(frozen=True)
class Split:
    """What the user asked of the detection's tasks. A `block` of None follows from the `budget`."""

    budget: Budget
    engine: Engine = "fused"
    block: Triple | None = None
    earlier: Triple | None = None
    """The block of an earlier search. It is taken if it fits the budget, so that blocks which are done still count."""


@dataclass(frozen=True)
class Blocks:
    """The detection's tasks, and the bytes that one process holds while it runs them."""

    grid: Grid
    engine: Engine
    memory: int


@stage(version=1)
def choose_blocks(finder: Finder, split: Split) -> Blocks:
    """Cut the cube into blocks that fit the budget, or refuse the search."""
    budget, block, shape = split.budget, split.block, finder.cube.shape
    if split.engine not in get_args(Engine):
        raise DaskfindError(f"unknown engine {split.engine!r}: choose from {', '.join(get_args(Engine))}")
    if block is not None and (len(block) != 3 or min(block) < 1):
        raise DaskfindError(f"a block is three positive numbers Z,Y,X, not {block}")
    footprint = Footprint.of(finder.kernels, finder.detect, split.engine)
    if block is None and split.earlier and footprint.memory(split.earlier, shape) <= budget.per_task:
        block = split.earlier
    block = block or footprint.choose_block(shape, budget.per_task, budget.threads * budget.processes)
    grid = Grid(shape, triple(map(min, block, shape, strict=False)))
    need = PROCESS + min(budget.threads, len(grid)) * footprint.memory(grid.block, shape)
    if need > budget.memory:
        raise DaskfindError(
            f"blocks of {grid.block} with these kernels need {format_bytes(need)} of memory on {budget.threads}"
            f" thread(s), but the budget is {format_bytes(budget.memory)}: raise --memory"
        )
    if len(grid) > MAX_BLOCKS:
        raise DaskfindError(f"{len(grid):,} blocks exceed the limit of {MAX_BLOCKS:,}: use larger ones")
    return Blocks(grid, split.engine, need)


@dataclass(frozen=True)
class Footprint:
    """What the detection of one block holds in memory."""

    halo: Triple
    bytes_per_voxel: float
    smoothed: float
    """The share of the halo that is searched too, because later kernels need its mask."""

    @classmethod
    def of(cls, kernels: Sequence[Kernel], detect: Detect, engine: str) -> Footprint:
        chained = detect.replacement is not None
        halos = [
            halo_of([kernels[n] for n in part], chained=chained) for part in split_passes(kernels, chained=chained)
        ]
        # The data and their smoothed copy, the peaks or else the replaced voxels, a local noise, bits and runs.
        fused = 8 + (1 if chained else 4) + 4 * detect.rescale + 1
        halo = triple(np.max(halos, axis=0) + 2 * detect.opening)
        return cls(halo, fused if engine == "fused" else 36, 0.7 if chained else 0.15)

    def window(self, block: Triple, shape: Triple) -> int:
        nz, ny, nx = (min(b + 2 * h, n) for b, h, n in zip(block, self.halo, shape, strict=True))
        return nz * ny * -(-nx // LANES) * LANES

    def memory(self, block: Triple, shape: Triple) -> int:
        return int(self.window(block, shape) * self.bytes_per_voxel)

    def choose_block(self, shape: Triple, memory: int, threads: int) -> Triple:
        """The quickest block whose task needs at most `memory` bytes or, if there is none, the smallest."""
        limit = min(memory / self.bytes_per_voxel, LARGEST_WINDOW)
        sides = [sorted({max(-(-n // round(1.15**k)), min(n, 32)) for k in range(60)}) for n in shape]
        fitting = [block for block in itertools.product(*sides) if self.window(triple(block), shape) <= limit]
        smallest = triple(choices[0] for choices in sides)
        return min(map(triple, fitting), key=lambda block: self._time(block, shape, threads), default=smallest)

    def _time(self, block: Triple, shape: Triple, threads: int) -> float:
        """In nanoseconds, roughly: each thread's share of the blocks. A file gives up its rows whole, or nearly so."""
        counts = [-(-n // b) for n, b in zip(shape, block, strict=True)]
        nz, ny, nx = (n / c + 2 * h * (c - 1) / c for n, c, h in zip(shape, counts, self.halo, strict=True))
        reading = nz * ny * (NS_PER_VOXEL * nx + NS_PER_COLUMN * min(shape[2], nx + WORTH_SKIPPING // 4))
        z, y, x = (
            n / c + self.smoothed * 2 * h * (c - 1) / c for n, c, h in zip(shape, counts, self.halo, strict=True)
        )
        return -(-math.prod(counts) // threads) * (reading + NS_TO_SEARCH * z * y * (x + LANES) + NS_PER_TASK)
