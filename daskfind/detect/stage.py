"""Detection as stages: a task per block and pass, whose last pass leaves labelled runs and fragments."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypedDict

import numpy as np

from daskfind.config.search import Link
from daskfind.core.mask import Mask, link_runs
from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Grid, Window
from daskfind.detect import fused
from daskfind.detect.blocks import Blocks
from daskfind.detect.finder import Finder
from daskfind.detect.fragments import measure_fragments
from daskfind.detect.signs import as_smoothed, split_by_sign
from daskfind.detect.steps import Found, Search
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Workspace
lazy from daskfind.detect.definition import labelled_blocks

type Searched = tuple[Window, Found]
"""A block, and what either engine found in it."""


class Block(TypedDict):
    """What the detection of one block leaves: its labelled runs, their sums, and the runs near its faces."""

    runs: np.ndarray
    fragments: np.ndarray
    border: np.ndarray
    negative: np.ndarray
    """Which fragments may link only to negative ones."""


@dataclass(frozen=True)
class Detected:
    """The detected voxels, labelled block by block."""

    grid: Grid
    blocks: Stored[Block]

    @property
    def mask(self) -> Mask:
        return Mask(self.grid, self.blocks)


@stage(version=3)
def detect(work: Workspace, finder: Finder, blocks: Blocks, link: Link) -> Detected:
    """Smooth, clip, open and label each block. With replacement that can take several passes over the cube."""
    grid, mask = blocks.grid, None

    def declare[R: Arrays](name: str, keep: Callable[[Searched], R], kernels: range) -> Stored[R]:
        search = partial(finder.search, kernels, mask)
        if blocks.engine == "fused":
            return work.declare(name, partial(_fused_block, keep, search, grid), len(grid))
        return work.declare(name, keep, len(grid), over=partial(labelled_blocks, search, grid))

    *first, last = finder.passes
    for number, kernels in enumerate(first, start=1):
        mask = Mask(grid, declare(f"detect-{number}", _mask_block, kernels))
    return Detected(grid, declare("detect", partial(_label_block, finder, link), last))


def _fused_block[R](keep: Callable[[Searched], R], search: Callable[[], Search], grid: Grid, index: int) -> R:
    return keep((grid[index], fused.search_block(search(), grid[index])))


def _mask_block(block: Searched) -> Arrays:
    _, found = block
    found.runs["label"] = 1
    return {"runs": found.runs}


def _label_block(finder: Finder, link: Link, block: Searched) -> Block:
    core, found = block
    if finder.seeding and finder.has_peaks:
        found = as_smoothed(found, finder.levels.by_number)
    found, negative = split_by_sign(found) if finder.signed else (found, np.zeros(len(found.runs), bool))
    found.runs["label"] = link_runs(found.runs, link, negative) + 1
    border = _near_faces(found.runs, core, link)
    return {
        "runs": found.runs,
        "fragments": measure_fragments(found, finder.cube.shape, finder.levels.rms),
        "border": found.runs[border],
        "negative": np.bincount(found.runs["label"], negative)[1:] > 0,
    }


def _near_faces(runs: np.ndarray, core: Window, link: Link) -> np.ndarray:
    inner = core.grown((-link.radius_z, -link.radius_xy, -link.radius_xy))
    (z0, y0, x0), (z1, y1, x1), z, y = inner.start, inner.stop, runs["z"], runs["y"]
    return (z < z0) | (z >= z1) | (y < y0) | (y >= y1) | (runs["x0"] < x0) | (runs["x1"] > x1)
