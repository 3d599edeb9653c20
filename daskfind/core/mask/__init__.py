"""The sparse mask: runs of voxels along x, stored block by block."""

from daskfind.core.mask.boxes import (
    BOUNDS,
    bounds,
    boxes,
    boxes_of,
    extents,
    joined_boxes,
    moved,
    overlapping,
    touching,
)
from daskfind.core.mask.link import components, link_runs
from daskfind.core.mask.runs import (
    RUN,
    clip,
    find_runs,
    grow,
    joined,
    paint,
    raster_key,
    raster_order,
    refuse_crowding,
    silhouette,
)
from daskfind.core.mask.stored import Mask, Sources

__all__ = [
    "BOUNDS",
    "RUN",
    "Mask",
    "Sources",
    "bounds",
    "boxes",
    "boxes_of",
    "clip",
    "components",
    "extents",
    "find_runs",
    "grow",
    "joined",
    "joined_boxes",
    "link_runs",
    "moved",
    "overlapping",
    "paint",
    "raster_key",
    "raster_order",
    "refuse_crowding",
    "silhouette",
    "touching",
]
