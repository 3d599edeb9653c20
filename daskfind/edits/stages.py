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
from daskfind.edits.relabel import with_parts, with_regrouped
from daskfind.edits.splitting import split_source
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.measure import COLUMNS
from daskfind.measure.line import Line
from daskfind.merge import Merged
from daskfind.prepare import Prepared
from daskfind.reliability import Accepted, Rated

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
        """The id of the source that each of these rows fits. A row that fits none, or several, gets a fault."""
        ids, table = {}, sources.table
        for n in numbers:
            found = fitting(self.voxels[n], table, sources.mask, self.beam, anywhere=self.rows[n].action == "split")
            if len(found) == 1:
                ids[n] = found[0]
            else:
                self.faults[n] = SEVERAL if found else NOTHING
        return ids

    @property
    def notes(self) -> list[str]:
        return [f"{len(self.rows) - len(self.faults)} of {len(self.rows)} edits in {self.name} applied"] * bool(
            self.name
        )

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
    table, mask = (
        structured(columns_of(rows) | {"id": np.arange(1, len(rows) + 1)}),
        CandidateMask.of(merged, rows["first"]),
    )
    found = (fitting(voxel, table, mask, edits.beam) for voxel in voxels)
    return Accepted(tuple(sorted({int(rows["first"][ids[0] - 1]) for ids in found if len(ids) == 1})))


@stage(version=1)
def split_sources(work: Workspace, edits: Edits, prepared: Prepared, sources: Sources) -> Sources:
    """Divide each source among the places of its rows, or in two if it has one row."""
    if not edits.having("split"):
        return sources
    work.compute()
    named, table = defaultdict(list), sources.table
    for n, label in edits.place(edits.having("split"), sources).items():
        named[label].append(n)
    # A lone row beside a source with another row names a part of a split that this search has made by itself.
    marked = table[np.array(list(named), int) - 1]
    rows = {
        label: numbers
        for label, numbers in sorted(named.items())
        if len(numbers) > 1 or np.count_nonzero(adjoining(table[label - 1], marked, edits.beam)) == 1
    }
    jobs = [(label, edits.voxels[numbers]) for label, numbers in rows.items()]
    stored = work.declare("split", partial(_split, prepared.searched, sources, jobs), len(jobs))
    work.compute()
    parts = {label: result["runs"] for label, result in zip(rows, stored, strict=True)}
    for label in [label for label, runs in parts.items() if runs["label"].max() == 1]:
        edits.faults.update(dict.fromkeys(rows[label], "the source has no second peak: give a row for each part"))
        del parts[label]
    return with_parts(work, sources, parts) if parts else sources


def _split(cube: Cube, sources: Sources, jobs: list[tuple[int, np.ndarray]], index: int) -> Arrays:
    label, voxels = jobs[index]
    return {"runs": split_source(cube, sources.mask, sources.table[label - 1], voxels)}


@stage(version=1)
def merge_and_reject(work: Workspace, edits: Edits, merged: Merged, sources: Sources) -> Sources:
    """Join the sources of each group, and drop the rejected ones. A source that is also accepted stays."""
    if not edits.having("merge", "reject"):
        return sources
    work.compute()
    # Rejecting a candidate that was not selected anyway must not reach for the source beside it.
    rejects = [n for n in edits.having("reject") if not on_other_detection(edits.voxels[n], merged, sources)]
    ids = edits.place([*rejects, *edits.having("merge", "accept")], sources)
    accepted, rejected = {ids[n] for n in edits.having("accept")}, []
    for n in filter(ids.__contains__, rejects):
        if ids[n] in accepted:
            edits.faults[n] = "another edit accepts the same source"
        else:
            rejected.append(ids[n])
    groups = defaultdict(list)
    for n in edits.having("merge"):
        if ids[n] in rejected:
            edits.faults[n] = "another edit rejects the same source"
        else:
            groups[edits.rows[n].group].append(n)
    pairs = [(ids[numbers[0]] - 1, ids[n] - 1) for numbers in groups.values() for n in numbers]
    edits.faults.update({numbers[0]: "its group has no other part" for numbers in groups.values() if len(numbers) == 1})
    joined = components(len(sources.table), np.array(pairs, np.int64).reshape(-1, 2))
    return with_regrouped(work, sources, joined, np.isin(sources.table["id"], rejected, invert=True))


@stage(version=1)
def add_comments(edits: Edits, sources: Sources, catalogue: Table) -> Table:
    """Add the column `comment`, and to `meta` the warnings and what became of each edit."""
    if not edits.name:
        return catalogue
    ids = edits.place(edits.having("accept", ""), sources)
    # The other rows have been judged, and only bring their comments. One that failed may have a source all the same.
    for n, row in enumerate(edits.rows):
        fault = edits.faults.get(n)
        if n not in ids and fault not in (OUTSIDE, NO_SKY, NOTHING, SEVERAL) and (fault or row.action != "reject"):
            ids[n] = next(iter(fitting(edits.voxels[n], sources.table, sources.mask, edits.beam)), 0)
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
