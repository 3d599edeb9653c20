"""The reduction: each block pairs its fragments with its neighbours', and one task joins the pairs."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from daskfind.config.search import Link
from daskfind.core.mask import Mask, clip, components, link_runs, raster_order
from daskfind.detect import FRAGMENT, combine
from daskfind.execution.store import Arrays, Stored, Workspace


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
        joined = self.joined.load(0, "detections")
        parts = [joined[slice(*np.searchsorted(joined["first"], span))]]
        for block in grid.touching(grid.channels(first, last)):
            fragments = self.mask.stored.load(block, "fragments")
            places = np.arange(*np.searchsorted(fragments["first"], span))
            parts.append(fragments[np.setdiff1d(places, self._joined_in(block)[0], assume_unique=True)])
        detections = np.concatenate(parts, dtype=FRAGMENT)
        return detections[np.argsort(detections["first"])]

    def owners(self, block: int) -> np.ndarray:
        """For each fragment of a block, the `first` voxel of the detection that it belongs to."""
        owners = self.mask.stored.load(block, "fragments")["first"].copy()
        places, firsts = self._joined_in(block)
        owners[places] = firsts
        return owners

    @property
    def per_channel(self) -> np.ndarray:
        """How many detections start in each channel."""
        return self.joined.load(0, "per_channel")

    def _joined_in(self, block: int) -> tuple[np.ndarray, np.ndarray]:
        nodes = self.joined.load(0, "nodes")
        part = slice(*np.searchsorted(nodes, [block << 32, block + 1 << 32]))
        return nodes[part] & 0xFFFFFFFF, self.joined.load(0, "owners")[part]


def declare_merge(work: Workspace, mask: Mask, link: Link) -> Merged:
    pairs = work.declare("seams", partial(_pair_across, mask, link), len(mask.grid), depends=[mask.stored])
    return Merged(mask, work.declare("merge", partial(_join, mask, pairs), 1, depends=[pairs]))


def _pair_across(mask: Mask, link: Link, index: int) -> Arrays:
    """Pairs of nodes that connect this block's fragments with those of later blocks."""
    near = mask.grid[index].grown((link.radius_z, link.radius_xy, link.radius_xy))
    parts = {
        block: clip(mask.stored.load(block, "border"), near) for block in mask.grid.touching(near) if block >= index
    }
    runs = np.concatenate(list(parts.values()))
    nodes = np.concatenate([(block << 32) - 1 + part["label"].astype(np.int64) for block, part in parts.items()])
    order = raster_order(runs)
    runs, nodes = runs[order], nodes[order]
    runs["label"] = np.unique(nodes, return_inverse=True)[1] + 1
    group = link_runs(runs, link)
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
        fragments = mask.stored.load(block, "fragments")
        parts.append(fragments[places & 0xFFFFFFFF])
        per_channel += np.bincount(np.delete(fragments["z_min"], places & 0xFFFFFFFF), minlength=channels)
    detections = combine(np.concatenate(parts, dtype=FRAGMENT), group)
    return {
        "nodes": nodes,
        "owners": detections["first"][group],
        "detections": detections[np.argsort(detections["first"])],
        "per_channel": per_channel + np.bincount(detections["z_min"], minlength=channels),
    }
