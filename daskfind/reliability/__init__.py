"""Rating each positive detection from the negative ones, and selecting the sources."""

from daskfind.reliability.listing import Listing
from daskfind.reliability.rating import PeakRating
from daskfind.reliability.selection import Accepted, eligible, least_reliability, select, selector
from daskfind.reliability.space import AXES, Space
from daskfind.reliability.stage import Rated, rate, space_for

__all__ = [
    "AXES",
    "Accepted",
    "Listing",
    "PeakRating",
    "Rated",
    "Space",
    "eligible",
    "least_reliability",
    "rate",
    "select",
    "selector",
    "space_for",
]
