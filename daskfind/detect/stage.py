"""Detection as stages: a task per block and pass, whose last pass leaves labelled runs and fragments."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from daskfind.config import Config
from daskfind.config.search import Link
from daskfind.core.mask import Mask, link_runs
from daskfind.core.window import Grid, Window
from daskfind.detect import fused
from daskfind.detect.fragments import measure_fragments
from daskfind.detect.kernels import Kernel, split_passes
from daskfind.detect.levels import Levels
from daskfind.detect.steps import Found, Search, Step
from daskfind.execution.store import Arrays, Workspace
from daskfind.io.cube import Cube

Engine = Literal["fused", "dask-image"]


@dataclass(frozen=True)
class Finder:
    """A cube and the settings that decide its mask. The noise levels are read only when a search is asked for."""

    cube: Cube
    given: Cube | None
    kernels: Sequence[Kernel]
    levels: Levels
    config: Config

    @property
    def passes(self) -> list[range]:
        return split_passes(self.kernels, chained=self.config.detect.replacement is not None)

    @property
    def has_peaks(self) -> bool:
        """After replacement a smoothed voxel no longer says how significant the data are."""
        return bool(self.kernels) and self.config.detect.replacement is None

    def search(self, numbers: range, earlier: Mask | None = None) -> Search:
        """The pass of the given kernels. The one that holds the last kernel also finishes the mask."""
        detect, plain, levels = self.config.detect, self.config.threshold, self.levels
        replacement = None if detect.replacement is None else detect.replacement * levels.rms
        steps = [
            Step(n, self.kernels[n], detect.threshold, levels.spectrum(n), replacement, levels.field) for n in numbers
        ]
        if numbers.stop < len(self.kernels):
            return Search(self.cube, tuple(steps), earlier)
        if plain.enable:
            threshold = plain.value / (1 if plain.mode == "relative" else levels.plain_rms)
            rms = np.full(self.cube.shape[0], levels.plain_rms, np.float32)
            steps.append(Step(len(self.kernels), Kernel(), threshold, rms))
        finish = detect.opening, self.given, self.config.link.positivity, self.has_peaks, self.config.apertures.enable
        return Search(self.cube, tuple(steps), earlier, *finish)


def declare_detection(work: Workspace, finder: Finder, grid: Grid, engine: Engine) -> Mask:
    """The mask, labelled block by block. Its stage also holds each block's `fragments` and `border` runs."""
    config, mask = finder.config, None
    depends = finder.levels, config.detect, grid, engine
    *first, last = finder.passes
    for number, kernels in enumerate(first, start=1):
        task = partial(_mask_block, finder, engine, grid, kernels, mask)
        mask = Mask(grid, work.declare(f"detect-{number}", task, len(grid), depends=depends))
    task = partial(_label_block, finder, engine, grid, last, mask)
    finish = config.threshold, config.link, config.apertures, finder.given and finder.given.fingerprint
    return Mask(grid, work.declare("detect", task, len(grid), depends=(*depends, *finish)))


def _search(engine: Engine, search: Search, core: Window) -> Found:
    if engine == "fused":
        return fused.search_block(search, core)
    from daskfind.detect import definition

    return definition.search_block(search, core)


def _mask_block(finder: Finder, engine: Engine, grid: Grid, kernels: range, earlier: Mask | None, index: int) -> Arrays:
    runs = _search(engine, finder.search(kernels, earlier), grid[index]).runs
    runs["label"] = 1
    return {"runs": runs}


def _label_block(
    finder: Finder, engine: Engine, grid: Grid, kernels: range, earlier: Mask | None, index: int
) -> Arrays:
    found, link = _search(engine, finder.search(kernels, earlier), grid[index]), finder.config.link
    found.runs["label"] = link_runs(found.runs, link) + 1
    return {
        "runs": found.runs,
        "fragments": measure_fragments(found, grid.shape, finder.levels.rms),
        "border": found.runs[_near_faces(found.runs, grid[index], link)],
    }


def _near_faces(runs: np.ndarray, core: Window, link: Link) -> np.ndarray:
    inner = core.grown((-link.radius_z, -link.radius_xy, -link.radius_xy))
    (z0, y0, x0), (z1, y1, x1), z, y = inner.start, inner.stop, runs["z"], runs["y"]
    return (z < z0) | (z >= z1) | (y < y0) | (y >= y1) | (runs["x0"] < x0) | (runs["x1"] > x1)
