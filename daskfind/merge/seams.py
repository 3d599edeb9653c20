"""The reduction: each block pairs its fragments with its neighbours', and one task joins the pairs."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from daskfind.config.search import Link
from daskfind.core.mask import Mask, clip, components, link_runs, raster_order
from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Window
from daskfind.detect import FRAGMENT, Detected, combine
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Reads, Workspace


@dataclass(frozen=True)
class Merged:
    """A mask of fragments, and the detections that several of them make together.

    A fragment's node is its block's number × 2³² + its place in that block.
    """

    mask: Mask
    joined: Stored

    def detections(self, first: int, last: int) -> np.ndarray:
        """The whole detections whose `first` voxel lies in the channels from `first` up to `last`, sorted by it."""
        grid = self.mask.grid
        span = np.array([first, last]) * grid.shape[1] * grid.shape[2]
        joined = self.joined[0]["detections"]
        parts = [joined[slice(*np.searchsorted(joined["first"], span))]]
        for block in grid.touching(grid.channels(first, last)):
            fragments = self.mask.stored[block]["fragments"]
            places = np.arange(*np.searchsorted(fragments["first"], span))
            parts.append(fragments[np.setdiff1d(places, self._joined_in(block)[0], assume_unique=True)])
        detections = np.concatenate(parts, dtype=FRAGMENT)
        return detections[np.argsort(detections["first"])]

    def owners(self, block: int) -> np.ndarray:
        """For each fragment of a block, the `first` voxel of the detection that it belongs to."""
        owners = self.mask.stored[block]["fragments"]["first"].copy()
        places, firsts = self._joined_in(block)
        owners[places] = firsts
        return owners

    @property
    def per_channel(self) -> np.ndarray:
        """How many detections start in each channel."""
        return self.joined[0]["per_channel"]

    def _joined_in(self, block: int) -> tuple[np.ndarray, np.ndarray]:
        nodes = self.joined[0]["nodes"]
        part = slice(*np.searchsorted(nodes, [block << 32, block + 1 << 32]))
        return nodes[part] & 0xFFFFFFFF, self.joined[0]["owners"][part]


@stage(version=1)
def merge(work: Workspace, detected: Detected, link: Link) -> Merged:
    """Join the fragments that touch across the faces of blocks."""
    mask, grid = detected.mask, detected.grid
    reads: Reads = {detected.blocks: lambda index: grid.touching(_surroundings(grid[index], link))}
    pairs = work.declare("seams", partial(_pair_across, mask, link), len(grid), reads=reads)
    return Merged(mask, work.declare("merge", partial(_join, mask, pairs), 1))


def _surroundings(block: Window, link: Link) -> Window:
    return block.grown((link.radius_z, link.radius_xy, link.radius_xy))


def _pair_across(mask: Mask, link: Link, index: int) -> Arrays:
    """Pairs of nodes that connect this block's fragments with those of later blocks."""
    near = _surroundings(mask.grid[index], link)
    parts = {block: clip(mask.stored[block]["border"], near) for block in mask.grid.touching(near) if block >= index}
    runs = np.concatenate(list(parts.values()))
    nodes = np.concatenate([(block << 32) - 1 + part["label"].astype(np.int64) for block, part in parts.items()])
    negative = np.concatenate([mask.stored[block]["negative"][part["label"] - 1] for block, part in parts.items()])
    order = raster_order(runs)
    runs, nodes = runs[order], nodes[order]
    runs["label"] = np.unique(nodes, return_inverse=True)[1] + 1
    group = link_runs(runs, link, negative[order])
    leaders = nodes[np.unique(group, return_index=True)[1]]
    members, where = np.unique(nodes, return_index=True)
    pairs = np.column_stack([members, leaders[group[where]]])
    return {"pairs": pairs[pairs[:, 0] != pairs[:, 1]]}


def _join(mask: Mask, pairs: Stored, _: int) -> Arrays:
    nodes, ends = np.unique(pairs.gather("pairs"), return_inverse=True)
    group = components(len(nodes), ends.reshape(-1, 2))
    channels = mask.grid.shape[0]
    per_channel, parts = np.zeros(channels, np.int64), []
    for block, places in enumerate(np.split(nodes, np.searchsorted(nodes, np.arange(1, len(mask.grid)) << 32))):
        fragments = mask.stored[block]["fragments"]
        parts.append(fragments[places & 0xFFFFFFFF])
        per_channel += np.bincount(np.delete(fragments["z_min"], places & 0xFFFFFFFF), minlength=channels)
    detections = combine(np.concatenate(parts, dtype=FRAGMENT), group)
    return {
        "nodes": nodes,
        "owners": detections["first"][group],
        "detections": detections[np.argsort(detections["first"])],
        "per_channel": per_channel + np.bincount(detections["z_min"], minlength=channels),
    }
