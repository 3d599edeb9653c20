"""Masks for the pictures of rows that have no mask of their own."""

from dataclasses import dataclass

import numpy as np

from daskfind.core.arrays import Columns
from daskfind.core.mask import Mask, bounds, find_runs, joined, touching
from daskfind.core.window import Triple, Window
from daskfind.merge.neighbours import line_boxes


@dataclass(frozen=True, kw_only=True)
class Footprints(Mask):
    """The largest ellipse in each of some `boxes`, in all its channels, without the stored sources if they `hide` it.

    Where two overlap, the later one has the voxel.
    """

    boxes: np.ndarray
    hide: bool = False

    def runs(self, window: Window) -> np.ndarray:
        parts, low, high = [], *([self.boxes[f"{axis}_{end}"] for axis in "zyx"] for end in ("min", "max"))
        for row in self.boxes[touching(np.transpose([low, np.add(high, 1)], (2, 0, 1)), window)]:
            part = (box := bounds(row)) & window
            y, x = ((np.arange(part.start[n], part.stop[n]) + 0.5 - box.start[n]) / box.shape[n] - 0.5 for n in (1, 2))
            inside = np.broadcast_to(np.hypot(y[:, None], x) <= 0.5, part.shape)
            if self.hide:
                inside = inside & (Mask(self.grid, self.stored, self.name).read(part) == 0)
            parts.append(find_runs(row["id"] * inside, part))
        return joined(parts)


def kernel_bounds(candidates: Columns, shape: Triple, beam: float) -> Columns:
    """The bounds of the line that each candidate stands for, with half a beam to spare on the sky.

    A faint line passes the threshold in only a few voxels of a smoothed cube, and these hold almost none of its flux.
    """
    margin = round(beam / 2)
    ends = line_boxes(candidates, shape, beam, margin=(0, margin, margin)).clip(0, shape)
    return {f"{axis}_{end}": ends[:, k, n] - k for n, axis in enumerate("zyx") for k, end in enumerate(("min", "max"))}
