"""The stages that apply edits: accepting before segmentation, the rest after it, and comments on the catalogue."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from astropy.table import Column, Table

from daskfind.config.physical import Physical
from daskfind.config.prepare import Input
from daskfind.config.search import Select
from daskfind.core.arrays import columns_of, structured
from daskfind.core.mask import Sources, components
from daskfind.core.stored import Arrays
from daskfind.edits.file import Edit, read_edits
from daskfind.edits.places import (
    CandidateMask,
    adjoining,
    edits_line,
    encloses,
    fitting,
    offsets,
    on_other_detection,
    voxels_of,
)
from daskfind.edits.relabel import Relabeller
from daskfind.edits.splitting import split_source
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.measure import COLUMNS
from daskfind.measure.line import Line
from daskfind.merge import Merged
from daskfind.prepare import Prepared
from daskfind.reliability import Accepted, Rated
from daskfind.segment.given import Labels

MOST_NAMED = 8
"""The lines that one warning lists. The report lists them all."""
OUTSIDE, NO_SKY = "it lies outside the cube", "the cube has no sky coordinates: give x, y and z"
NOTHING, SEVERAL = "no source is there", "several sources are there: give freq"


@dataclass(frozen=True)
class Edits:
    """The rows of `input.edits` with their `voxels` (z, y, x). The stages enter in `faults` why a row did nothing."""

    name: str
    rows: list[Edit]
    voxels: np.ndarray
    beam: float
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


@stage(version=1)
def place_edits(given: Input, prepared: Prepared, physical: Physical) -> Edits:
    """Read the edits, and find the voxel of each."""
    cube = prepared.measured
    if not given.edits:
        return Edits("", [], np.empty((0, 3)), cube.axes.beam_pixels)
    line = edits_line(Line.of(cube.axes, physical))
    rows = read_edits(given.edits, line.rest_frequency)
    edits = Edits(given.edits.name, rows, voxels_of(rows, cube, line), cube.axes.beam_pixels)
    margin = 0.5 + np.array([0, edits.beam, edits.beam])  # a source that the edge cuts may have its middle beyond it
    outside = ((edits.voxels < -margin) | (edits.voxels > np.subtract(cube.shape, 1) + margin)).any(axis=1)
    for n in np.flatnonzero(outside | np.isnan(edits.voxels[:, 1:]).any(axis=1)).tolist():
        edits.faults[n] = OUTSIDE if cube.axes.has_sky or outside[n] else NO_SKY
    return edits


@stage(version=1)
def accept_candidates(work: Workspace, edits: Edits, merged: Merged, rated: Rated, settings: Select) -> Accepted:
    """Name the candidates that are accepted or merged, so that they are selected whatever their reliability."""
    voxels = edits.voxels[edits.having("accept", "merge")]
    if not len(voxels):
        return Accepted()
    work.compute()
    parts = []
    for rows in rated.candidates:
        near = np.zeros(len(rows), bool)
        for voxel in voxels:
            near |= encloses(voxel, rows) | (offsets(voxel, rows, edits.beam) <= 1)
        parts.append(rows[near & ((rows["f_sum"] > 0) | settings.negative)])
    rows = np.concatenate(parts)
    table = structured(columns_of(rows) | {"id": np.arange(1, len(rows) + 1)})
    found = (fitting(voxel, table, CandidateMask.of(merged, rows["first"]), edits.beam) for voxel in voxels)
    return Accepted(tuple(sorted({int(rows["first"][fits[0]]) for fits in found if len(fits) == 1})))


@stage(version=1)
def split_sources(work: Workspace, edits: Edits, prepared: Prepared, labels: Labels, sources: Sources) -> Sources:
    """Divide each source among the places of its edits, or in two if it has one."""
    if not edits.having("split"):
        return sources
    work.compute()
    named, table = defaultdict(list), sources.table
    for n, row in edits.place(edits.having("split"), sources).items():
        named[row].append(n)
    # A lone edit beside a source with another names a part of a split that this search has made by itself.
    wanted = {
        row: numbers
        for row, numbers in sorted(named.items())
        if len(numbers) > 1 or np.count_nonzero(adjoining(table[row], table[list(named)], edits.beam)) == 1
    }
    jobs = [(row, edits.voxels[numbers]) for row, numbers in wanted.items()]
    stored = work.declare("split", partial(_split, prepared.searched, sources, jobs), len(jobs))
    work.compute()
    parts = {row: result["runs"] for row, result in zip(wanted, stored, strict=True)}
    for row in [row for row, runs in parts.items() if runs["label"].max() == 1]:
        edits.faults.update(dict.fromkeys(wanted[row], "the source has no second peak: give a row for each part"))
        del parts[row]
    return Relabeller(work, sources, labels.stored is not None).with_parts(parts) if parts else sources


def _split(cube: Cube, sources: Sources, jobs: list[tuple[int, np.ndarray]], index: int) -> Arrays:
    row, voxels = jobs[index]
    return {"runs": split_source(cube, sources.mask, sources.table[row], voxels)}


@stage(version=1)
def merge_and_reject(work: Workspace, edits: Edits, merged: Merged, labels: Labels, sources: Sources) -> Sources:
    """Join the sources of each group, and drop the rejected ones. A source that is also accepted stays."""
    if not edits.having("merge", "reject"):
        return sources
    work.compute()
    # Rejecting a candidate that was not selected anyway must not reach for the source beside it.
    rejects = [n for n in edits.having("reject") if not on_other_detection(edits.voxels[n], merged, sources)]
    rows = edits.place([*rejects, *edits.having("merge", "accept")], sources)
    accepted, kept = {rows[n] for n in edits.having("accept")}, np.ones(len(sources.table), bool)
    for n in rows.keys() & rejects:
        kept[rows[n]] = rows[n] in accepted
        if rows[n] in accepted:
            edits.faults[n] = "another edit accepts the same source"
    groups = defaultdict(list)
    for n in edits.having("merge"):
        if kept[rows[n]]:
            groups[edits.rows[n].group].append(n)
        else:
            edits.faults[n] = "another edit rejects the same source"
    edits.faults.update({numbers[0]: "its group has no other part" for numbers in groups.values() if len(numbers) == 1})
    pairs = np.array([(rows[numbers[0]], rows[n]) for numbers in groups.values() for n in numbers], np.int64)
    joined = components(len(kept), pairs.reshape(-1, 2))
    return Relabeller(work, sources, labels.stored is not None).with_groups(joined, kept)


@stage(version=1)
def add_comments(edits: Edits, sources: Sources, catalogue: Table) -> Table:
    """Add the column `comment`, and to `meta` the warnings and what became of each edit."""
    if not edits.name:
        return catalogue
    rows, table = edits.place(edits.having("accept", ""), sources), sources.table
    # The other edits have been judged, and only bring their comments. One that failed may have a source all the same.
    for n, edit in enumerate(edits.rows):
        fault = edits.faults.get(n)
        placed = (
            n not in rows and fault not in (OUTSIDE, NO_SKY, NOTHING, SEVERAL) and (fault or edit.action != "reject")
        )
        if placed and (found := fitting(edits.voxels[n], table, sources.mask, edits.beam)):
            rows[n] = found[0]
    ids = {n: int(table["id"][row]) for n, row in rows.items()}
    comments: dict[int, dict[str, None]] = defaultdict(dict)
    for n, label in sorted(ids.items()):
        comments[label][edits.rows[n].comment] = None
    catalogue = catalogue.copy(copy_data=False)
    texts = ["; ".join(filter(None, comments.get(label, ()))) for label in catalogue["id"].tolist()]
    _, ucd, description = COLUMNS["comment"]
    catalogue["comment"] = Column(texts, dtype=str, description=description, meta={"ucd": ucd})
    outcomes = [
        {
            name: None if isinstance(value, float) and math.isnan(value) else value
            for name, value in row._asdict().items()
        }
        | {"id": ids.get(n, 0), "fault": edits.faults.get(n, "")}
        for n, row in enumerate(edits.rows)
    ]
    catalogue.meta = catalogue.meta | {"edits": outcomes, "warnings": [*catalogue.meta["warnings"], *edits.warnings]}
    return catalogue
