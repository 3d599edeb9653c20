"""The stages that apply edits: accepting before segmentation, the rest after it, and comments on the catalogue."""

import math
from collections import defaultdict
from functools import partial

import numpy as np
from astropy.table import Column, Table

from daskfind.config.physical import Physical
from daskfind.config.prepare import Input
from daskfind.config.search import Select
from daskfind.core.arrays import columns_of, structured
from daskfind.core.mask import Sources, bounds, components, find_runs, joined
from daskfind.core.stored import Arrays
from daskfind.core.window import Window
from daskfind.edits.file import read_edits
from daskfind.edits.placed import NO_SKY, NOTHING, OUTSIDE, SEVERAL, Edits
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
from daskfind.measure.patch import PIECE_VOXELS
from daskfind.merge import Merged
from daskfind.prepare import Prepared
from daskfind.reliability import Accepted, Rated
from daskfind.segment.given import Labels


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
    if not (numbers := edits.having("accept", "merge")):
        return Accepted()
    work.compute()
    parts = []
    for index, rows in enumerate(rated.candidates):
        near = np.zeros(len(rows), bool)
        for voxel in edits.voxels[numbers]:
            near |= encloses(voxel, rows) | (offsets(voxel, rows, edits.beam) <= 1)
        near &= (rows["f_sum"] > 0) | settings.negative
        parts.append(structured(columns_of(rows[near]) | {"rel": rated.rel(index)[near]}))
    rows = np.concatenate(parts)
    table = structured(columns_of(rows) | {"id": np.arange(1, len(rows) + 1)})
    for n in numbers:
        if len(found := fitting(edits.voxels[n], table, CandidateMask.of(merged, rows["first"]), edits.beam)) == 1:
            edits.candidates[n] = table[found[0]]
    return Accepted(tuple(sorted({int(candidate["first"]) for candidate in edits.candidates.values()})))


@stage(version=1)
def restore_accepted(work: Workspace, edits: Edits, merged: Merged, sources: Sources) -> Sources:
    """Keep an accepted candidate as it was detected, where segmentation took it for the echo of a neighbour."""
    if not (candidates := {n: row for n, row in edits.candidates.items() if "peak_at" in (row.dtype.names or ())}):
        return sources
    work.compute()
    table, mask, lost = sources.table, sources.mask, {}
    for n, candidate in candidates.items():
        if not fitting(edits.voxels[n], table, mask, edits.beam):
            # Its source may also have shrunk away from the place, but then it still holds the peak.
            edits.voxels[n] = np.unravel_index(candidate["peak_at"], mask.grid.shape)
            if not len(mask.runs(Window.voxel(edits.voxels[n]))):
                lost[int(candidate["first"])] = candidate
    if not lost:
        return sources
    detected, rows = CandidateMask.of(merged, np.array(sorted(lost))), np.array([lost[key] for key in sorted(lost)])
    runs = joined(
        find_runs(label * ((detected.read(slab) == label) & (mask.read(slab) == 0)), slab)
        for label, row in enumerate(rows, 1)
        for slab in bounds(row).slabs(PIECE_VOXELS)
    )
    return Relabeller(work, sources, keep_ids=False).with_more(rows, runs)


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
    together = components(len(kept), pairs.reshape(-1, 2))
    return Relabeller(work, sources, labels.stored is not None).with_groups(together, kept)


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
