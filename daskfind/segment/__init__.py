"""From selected detections to sources: which voxels hold emission, and whose they are."""

from daskfind.segment.dilation import dilate
from daskfind.segment.given import keep_labels, read_labels
from daskfind.segment.stage import segment

__all__ = ["dilate", "keep_labels", "read_labels", "segment"]
