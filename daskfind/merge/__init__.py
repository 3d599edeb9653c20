"""Merging fragments across the faces, edges and corners of blocks into candidates."""

from daskfind.merge.candidates import Candidates, list_candidates
from daskfind.merge.neighbours import bright, echoes, line_boxes
from daskfind.merge.seams import Merged, merge

__all__ = ["Candidates", "Merged", "bright", "echoes", "line_boxes", "list_candidates", "merge"]
