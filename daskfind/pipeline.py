"""The stages of a search, in order, and the plan that runs them on one cube."""

import math
from pathlib import Path
from typing import Any

from dask.utils import format_bytes

import daskfind
from daskfind.absorption import find_absorption, mark_absorption
from daskfind.config import Config
from daskfind.core.identity import fingerprint
from daskfind.detect import Blocks, Finder, Split, choose_blocks, detect, measure_noise
from daskfind.edits.stages import (
    accept_candidates,
    add_comments,
    merge_and_reject,
    place_edits,
    restore_accepted,
    split_sources,
)
from daskfind.execution.stage import Results, Stage
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube, ingest, open_cube
from daskfind.io.cube.content import files_digest
from daskfind.measure import measure, tabulate
from daskfind.measure.physical import add_physical
from daskfind.measure.shapes import fit_shapes
from daskfind.merge import Merged, list_candidates, merge
from daskfind.prepare import prepare
from daskfind.reliability import rate, select
from daskfind.segment import dilate, keep_labels, read_labels, segment

STAGES: tuple[Stage[Any], ...] = (
    prepare,
    measure_noise,
    choose_blocks,
    detect,
    merge,
    list_candidates,
    find_absorption,
    mark_absorption,
    rate,
    place_edits,
    accept_candidates,
    select,
    read_labels,
    keep_labels,
    segment,
    restore_accepted,
    dilate,
    split_sources,
    merge_and_reject,
    measure,
    fit_shapes,
    tabulate,
    add_physical,
    add_comments,
)


class Plan(Results):
    """The search of one cube. `plan[Prepared]`, `plan[Sources]` and so on are the results of its stages.

    Parameters
    ----------
    cube : Cube
        The cube as it was opened.
    config : Config
        The settings. Each stage sees only the sections that it asks for.
    work : Workspace
        Where the stages store their results.
    split : Split
        How the detection is shared among tasks.
    """

    def __init__(self, cube: Cube, config: Config, work: Workspace, split: Split) -> None:
        super().__init__(STAGES, work, [cube, split, *(section for _, section in config)])
        self.cube, self.config, self.split = cube, config, split

    @property
    def inputs(self) -> list[Path]:
        """The files that the search reads."""
        return [path.resolve() for path in (self.cube.path, *self.config.files()) if path]

    @property
    def request(self) -> str:
        """A fingerprint of the data and the settings. Blocks and budget change no result, and are left out."""
        return fingerprint(
            self.cube,
            [files_digest(path) for path in self.config.files() if path.exists()],
            self.config,
            self.split.engine,
        )

    @property
    def version(self) -> str:
        """A fingerprint of the code that decides the results."""
        return fingerprint(daskfind.__version__, [stage.version for stage in self.stages])

    @property
    def disk(self) -> int:
        """The bytes of stages and of products that are as large as the cube."""
        output, voxels = self.config.output, math.prod(self[Blocks].grid.shape)
        cubes = output.filtered + (output.noise and self.config.scale.mode in ("local", "auto"))
        return voxels // 8 + 4 * voxels * cubes + 4 * math.prod(self.cube.shape) * (not self.cube.random_access)

    def ready(self) -> Plan:
        """This plan on a cube whose windows are cheap to read: an array or gzip is copied into the run folder once."""
        if self.cube.random_access:
            return self
        work = Workspace(self.work.folder, threads=self.work.threads)
        store = work.copy_of(self.cube.fingerprint)
        copy = open_cube(store) if store.exists() else ingest(self.cube, store)
        copy.identity = self.cube.identity
        return Plan(copy, self.config, work, self.split)

    def describe(self) -> dict[str, str]:
        """What the search will do and what it will cost, as labels and lines for people."""
        finder, blocks, budget, grid = self[Finder], self[Blocks], self.split.budget, self[Merged].mask.grid
        sky = ", ".join(dict.fromkeys(f"{kernel.fwhm:g}" for kernel in finder.kernels))
        spectral = ", ".join(dict.fromkeys(str(kernel.width) for kernel in finder.kernels))
        return {
            "kernels": f"{sky} pixels × {spectral} channels" if finder.kernels else "none",
            "engine": blocks.engine,
            "blocks": f"{len(grid)} of {' × '.join(map(str, grid.block))} voxels (z, y, x)",
            "passes": str(len(finder.passes)),
            "memory": f"{format_bytes(blocks.memory)} on {budget.threads} thread(s),"
            f" of a budget of {format_bytes(budget.memory)}",
            "scratch disk": format_bytes(self.disk),
            "tasks": f"{sum(job.stored.count for job in self.work.jobs)} up to the merge: "
            + ", ".join(f"{job.name} {job.stored.count}" for job in self.work.jobs),
        }
