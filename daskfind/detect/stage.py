"""Detection as stages: a task per block and pass, whose last pass leaves labelled runs and fragments."""

from dataclasses import dataclass
from functools import partial
from typing import TypedDict

import numpy as np

from daskfind.config.search import Link
from daskfind.core.mask import Mask, link_runs
from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Grid, Window
from daskfind.detect import fused
from daskfind.detect.blocks import Blocks, Engine
from daskfind.detect.finder import Finder
from daskfind.detect.fragments import measure_fragments
from daskfind.detect.steps import Found, Search
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Workspace
lazy from daskfind.detect.definition import search_block


class Block(TypedDict):
    """What the detection of one block leaves: its labelled runs, their sums, and the runs near its faces."""

    runs: np.ndarray
    fragments: np.ndarray
    border: np.ndarray


@dataclass(frozen=True)
class Detected:
    """The detected voxels, labelled block by block."""

    grid: Grid
    blocks: Stored[Block]

    @property
    def mask(self) -> Mask:
        return Mask(self.grid, self.blocks)


@stage(version=1)
def detect(work: Workspace, finder: Finder, blocks: Blocks, link: Link) -> Detected:
    """Smooth, clip, open and label each block. With replacement that can take several passes over the cube."""
    grid, mask = blocks.grid, None
    *first, last = finder.passes
    for number, kernels in enumerate(first, start=1):
        masking = partial(_mask_block, finder, blocks.engine, grid, kernels, mask)
        mask = Mask(grid, work.declare(f"detect-{number}", masking, len(grid)))
    task = partial(_label_block, finder, link, blocks.engine, grid, last, mask)
    return Detected(grid, work.declare("detect", task, len(grid)))


def _search(engine: Engine, search: Search, core: Window) -> Found:
    return (fused.search_block if engine == "fused" else search_block)(search, core)


def _mask_block(finder: Finder, engine: Engine, grid: Grid, kernels: range, earlier: Mask | None, index: int) -> Arrays:
    runs = _search(engine, finder.search(kernels, earlier), grid[index]).runs
    runs["label"] = 1
    return {"runs": runs}


def _label_block(
    finder: Finder, link: Link, engine: Engine, grid: Grid, kernels: range, earlier: Mask | None, index: int
) -> Block:
    found = _search(engine, finder.search(kernels, earlier), grid[index])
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
