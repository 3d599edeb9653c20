"""The plan of a search: its stages up to the merge, declared but not yet run, and what they will cost."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from dask.utils import format_bytes

from daskfind.config import Config
from daskfind.core.errors import DaskfindError
from daskfind.core.window import Grid, Triple, triple
from daskfind.detect import Engine, Finder, Footprint, choose_kernels, declare_detection, declare_levels
from daskfind.execution.budget import PROCESS, Budget, require_disk
from daskfind.execution.store import Workspace, fingerprint
from daskfind.io.cube import Cube, ingest, open_cube
from daskfind.merge import Merged, declare_merge
from daskfind.prepare import Prepared, prepare
from daskfind.reliability import Space, space_for

MAX_BLOCKS = 1_000_000


@dataclass(frozen=True)
class Plan:
    """`identity` changes with whatever can change the results, and so not with the blocks or the budget."""

    cube: Cube
    config: Config
    engine: Engine
    budget: Budget
    work: Workspace
    prepared: Prepared
    finder: Finder
    merged: Merged
    space: Space
    identity: str

    @classmethod
    def make(
        cls,
        cube: Cube,
        config: Config,
        folder: Path,
        budget: Budget,
        *,
        engine: Engine = "fused",
        block: Triple | None = None,
        earlier_block: Triple | None = None,
    ) -> Plan:
        """`earlier_block` is taken if it fits the budget, so that blocks which are already done still count."""
        if engine not in get_args(Engine):
            raise DaskfindError(f"unknown engine {engine!r}: choose from {', '.join(get_args(Engine))}")
        work = Workspace(folder, threads=budget.threads)
        prepared = prepare(work, cube, config)
        searched = prepared.searched
        kernels = choose_kernels(searched, config.detect)
        grid = _grid(searched.shape, Footprint.of(kernels, config, engine), budget, block, earlier_block)
        finder = Finder(searched, prepared.mask, kernels, declare_levels(work, searched, kernels, config), config)
        merged = declare_merge(work, declare_detection(work, finder, grid, engine), config.link)
        space = space_for(searched, config.reliability)
        inputs = [part.fingerprint for part in (searched, prepared.measured, prepared.mask, space) if part]
        identity = fingerprint(inputs, config.flat(), engine)
        return cls(cube, config, engine, budget, work, prepared, finder, merged, space, identity)

    @property
    def grid(self) -> Grid:
        return self.merged.mask.grid

    @property
    def memory(self) -> int:
        """The bytes that one process holds during detection."""
        footprint = Footprint.of(self.finder.kernels, self.config, self.engine)
        return PROCESS + min(self.budget.threads, len(self.grid)) * footprint.memory(self.grid.block, self.grid.shape)

    @property
    def disk(self) -> int:
        """The bytes of stages and of products that are as large as the cube."""
        output, voxels = self.config.output, math.prod(self.grid.shape)
        cubes = output.filtered + (output.noise and self.config.scale.mode in ("local", "auto"))
        return voxels // 8 + 4 * voxels * cubes + 4 * math.prod(self.cube.shape) * (not self.cube.random_access)

    @property
    def inputs(self) -> list[Path]:
        """The files that the search reads."""
        settings = (value for _, section in self.config for _, value in section)
        return [path.resolve() for path in (self.cube.path, *settings) if isinstance(path, Path)]

    def ready(self) -> Plan:
        """This plan on a cube whose windows are cheap to read: an array or gzip is copied into the run folder once."""
        if self.cube.random_access:
            return self
        store = self.work.copy_of(self.cube.fingerprint)
        copy = open_cube(store) if store.exists() else ingest(self.cube, store)
        copy.identity = self.cube.identity
        plan = self.make(copy, self.config, self.work.folder, self.budget, engine=self.engine, block=self.grid.block)
        plan.work.copies |= self.work.copies
        return plan

    def require_disk(self) -> None:
        require_disk(self.work.folder, self.disk)

    def describe(self) -> dict[str, str]:
        kernels, stages = self.finder.kernels, self.work.stages
        sky = ", ".join(dict.fromkeys(f"{kernel.fwhm:g}" for kernel in kernels))
        spectral = ", ".join(dict.fromkeys(str(kernel.width) for kernel in kernels))
        return {
            "kernels": f"{sky} pixels × {spectral} channels" if kernels else "none",
            "engine": self.engine,
            "blocks": f"{len(self.grid)} of {' × '.join(map(str, self.grid.block))} voxels (z, y, x)",
            "passes": str(len(self.finder.passes)),
            "memory": f"{format_bytes(self.memory)} on {self.budget.threads} thread(s),"
            f" of a budget of {format_bytes(self.budget.memory)}",
            "scratch disk": format_bytes(self.disk),
            "tasks": f"{sum(stage.stored.count for stage in stages)} up to the merge: "
            + ", ".join(f"{stage.name} {stage.stored.count}" for stage in stages),
        }


def _grid(shape: Triple, footprint: Footprint, budget: Budget, block: Triple | None, earlier: Triple | None) -> Grid:
    if block is not None and (len(block) != 3 or min(block) < 1):
        raise DaskfindError(f"a block is three positive numbers Z,Y,X, not {block}")
    if block is None and earlier is not None and footprint.memory(earlier, shape) <= budget.per_task:
        block = earlier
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
    return grid
