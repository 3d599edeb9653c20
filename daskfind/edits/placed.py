"""The edits of a search: where each lies in the cube, and what has become of it."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from daskfind.core.mask import Sources
from daskfind.edits.file import Edit
from daskfind.edits.places import fitting

MOST_NAMED = 8
"""The lines that one warning lists. The report lists them all."""
OUTSIDE, NO_SKY = "it lies outside the cube", "the cube has no sky coordinates: give x, y and z"
NOTHING, SEVERAL = "no source is there", "several sources are there: give freq"


@dataclass(frozen=True)
class Edits:
    """The rows of `input.edits` with their `voxels` (z, y, x).

    By a row's number, the stages enter in `candidates` the one that it accepts, and in `faults` why it did nothing.
    """

    name: str
    rows: list[Edit]
    voxels: np.ndarray
    beam: float
    candidates: dict[int, np.void] = field(default_factory=dict)
    faults: dict[int, str] = field(default_factory=dict)

    def having(self, *actions: str) -> list[int]:
        """The numbers of the rows with these actions that have not failed."""
        return [n for n, row in enumerate(self.rows) if row.action in actions and n not in self.faults]

    def place(self, numbers: list[int], sources: Sources) -> dict[int, int]:
        """For each of these edits, the row of the source that it fits. One that fits none, or several, gets a fault."""
        rows, table = {}, sources.table
        for n in numbers:
            found = fitting(self.voxels[n], table, sources.mask, self.beam, anywhere=self.rows[n].action == "split")
            if len(found) == 1:
                rows[n] = found[0]
            else:
                self.faults[n] = SEVERAL if found else NOTHING
        return rows

    @property
    def notes(self) -> list[str]:
        applied = len(self.rows) - len(self.faults)
        return [f"{applied} of {len(self.rows)} edits in {self.name} applied"] if self.name else []

    @property
    def warnings(self) -> list[str]:
        """A line for each kind of fault."""
        named = defaultdict(list)
        for n, fault in sorted(self.faults.items()):
            named[fault].append(f"line {self.rows[n].line} ({self.rows[n].action or 'comment'})")
        return [
            f"edits in {self.name} that did nothing, because {fault}: {', '.join(lines[:MOST_NAMED])}"
            + f" and {len(lines) - MOST_NAMED} more" * (len(lines) > MOST_NAMED)
            for fault, lines in named.items()
        ]
