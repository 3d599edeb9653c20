"""A user's own mask, whose labels say which voxels are whose."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from daskfind.config.search import Link
from daskfind.core.arrays import columns_of, structured
from daskfind.core.mask import Mask, Sources, boxes_of, find_runs, joined, joined_boxes
from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Grid
from daskfind.detect import Blocks, Finder
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube

SLAB_VOXELS = 2**21
LARGEST_LABEL = 2**24
"""Cubes are read as float32, which holds whole numbers exactly up to here."""


@dataclass(frozen=True)
class Labels:
    """The runs and boxes of `input.mask` by block, or None if it is only added to what a finder detects."""

    stored: Stored | None


@stage(version=1)
def read_labels(work: Workspace, finder: Finder, blocks: Blocks, link: Link) -> Labels:
    """Read the labels of `input.mask`, where it alone says what to measure."""
    if finder.given is None or finder.kernels or finder.plain.enable or not link.keep_labels:
        return Labels(None)
    return Labels(work.declare("given", partial(_read, finder.given, finder.cube, blocks.grid), len(blocks.grid)))


@stage(version=1, reads_results=True)
def keep_labels(work: Workspace, labels: Labels, linked: Sources) -> Sources:
    """Make each label a source of that id. A mask of one value, or of fractions, has no labels and stays as linked."""
    if labels.stored is None or not labels.stored.gather("whole").all():
        return linked
    boxes = columns_of(joined_boxes(labels.stored.gather("boxes")))
    if (count := len(boxes["id"])) < 2:
        return linked
    table = structured(boxes | {"rel": np.ones(count), "first": np.full(count, -1)})
    return Sources(work.keep("sources", {"sources": table}), Mask(linked.mask.grid, labels.stored))


def _read(given: Cube, cube: Cube, grid: Grid, block: int) -> Arrays:
    parts, whole = [], True
    for slab in grid[block].slabs(SLAB_VOXELS):
        values = np.where(np.isnan(cube.read(slab)), 0, np.nan_to_num(given.read(slab)))
        labels = values.clip(0, LARGEST_LABEL).astype(np.int32)
        whole &= bool((labels == values).all())
        parts.append(find_runs(labels, slab))
    return {"runs": (runs := joined(parts)), "boxes": boxes_of(runs), "whole": [whole]}
