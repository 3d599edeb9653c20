"""The kinds of flaw, and how each is reported."""

from collections.abc import Iterable
from enum import IntFlag
from typing import Protocol

import numpy as np

from daskfind.core.window import Window

LISTED = 6
"""A note names this many places, and counts the rest."""


class Flaw(IntFlag):
    """What was done to a part of the cube. These are bits of the catalogue's `flag`."""

    BLANK = 4
    SPIKE = 32
    CHANNEL = 64
    STRIPES = 128
    CONTINUUM = 256
    MILKY_WAY = 512


class Mending(Protocol):
    """A step that takes flaws out, and can say so once its jobs have run."""

    def touched(self, window: Window) -> Flaw:
        """What it did inside a window."""

    @property
    def notes(self) -> list[str]:
        """What it did, where and how much, in a line for each kind of flaw."""


def listed(places: Iterable[str]) -> str:
    """Places for a note, such as `3, 7 to 9 and 4 more`."""
    names = list(places)
    return ", ".join(names[:LISTED]) + (f" and {len(names) - LISTED:,} more" if len(names) > LISTED else "")


def channel_list(chosen: np.ndarray, origin: int) -> str:
    """The true channels of a boolean spectrum for a note, counted from the file's channel `origin` on."""
    runs = runs_of(chosen) + origin
    names = (f"{first} to {stop - 1}" if stop > first + 1 else str(first) for first, stop in runs)
    return f"channel{'s' * int(chosen.sum() > 1)} {listed(names)}"


def runs_of(chosen: np.ndarray) -> np.ndarray:
    """The first and the end of each run of true values, as rows."""
    return np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
