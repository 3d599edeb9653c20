"""The sparse mask: runs of voxels along x, stored block by block."""

from daskfind.core.mask.boxes import BOUNDS, bounds, boxes, extents, moved
from daskfind.core.mask.link import components, link_runs
from daskfind.core.mask.runs import (
    RUN,
    clip,
    find_runs,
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
    "clip",
    "components",
    "extents",
    "find_runs",
    "joined",
    "link_runs",
    "moved",
    "paint",
    "raster_key",
    "raster_order",
    "refuse_crowding",
    "silhouette",
]
