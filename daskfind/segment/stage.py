"""Segmentation as jobs: regions claim voxels, tiles of one region are sewn together, and the claims are settled."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from daskfind.config.search import Link, Select
from daskfind.config.segment import Apertures
from daskfind.core.gather import read_each
from daskfind.core.mask import Mask, Sources, bounds, boxes_of, clip, components, find_runs, joined, paint, touching
from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Window, triple
from daskfind.detect import Finder
from daskfind.execution.batches import in_batches
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.merge import Merged
from daskfind.prepare import Prepared
from daskfind.reliability import Accepted, PeakRating, Rated, least_reliability
from daskfind.reliability.peaks import LEAST_ECHO
from daskfind.reliability.selection import declare_selection
from daskfind.segment.claims import Claims, claimed, settle
from daskfind.segment.cutout import SOURCE, Segmenter
from daskfind.segment.regions import WINDOW_VOXELS, groups_of, regions, zones

APERTURE_BEAMS, APERTURE_CHANNELS = 0.25, 1
"""Fluxes are summed at least this far beyond the mask. With these, those of model galaxies are right on average."""
SEGMENTED_RELIABILITY = 0.5
"""Candidates are segmented from this reliability on, so that a higher threshold only picks among stored sources."""


@stage(version=10, reads_results=True)
def segment(
    work: Workspace,
    finder: Finder,
    prepared: Prepared,
    merged: Merged,
    rated: Rated,
    accepted: Accepted,
    selected: Sources,
    selection: Select,
    link: Link,
    settings: Apertures,
) -> Sources:
    """Follow the emission around the detections, divide it among sources, and keep the reliable ones."""
    if not settings.enable or not finder.kernels:
        return selected
    shape, beam, least = finder.cube.shape, finder.cube.axes.beam_pixels, least_reliability(rated, selection)
    lenient = min(least, SEGMENTED_RELIABILITY)
    detections = declare_selection(work, merged, rated, accepted, selection.model_copy(update={"reliability": lenient}))
    work.compute()
    emitting = detections.table[detections.table["f_sum"] > 0]
    groups = groups_of(boxes := zones(emitting, shape, beam))
    cut = regions(boxes, groups, shape, beam)
    order, edges = in_batches(cut["window"][:, 0], np.diff(cut["window"], axis=1)[:, 0].prod(axis=1))
    plan = work.keep("regions", {"regions": cut[order], "detections": emitting, "zones": boxes, "groups": groups})
    rating = PeakRating.declare(work, rated, lenient)
    task = partial(_segment, finder, prepared.measured, link.positivity, rating, detections.mask, plan, edges)
    claims = Claims.declare(work, work.declare("segment", task, len(edges) - 1))
    seams = work.declare("sew", partial(_sew, claims), claims.stored.count)
    roster = work.declare("roster", partial(_roster, claims, seams, plan, selected.stored, least), 1)
    sources = settle(work, claims, roster, detections.mask.grid, priority="peak_snr")
    return replace(sources, mask=replace(sources.mask, margin=APERTURE_BEAMS * beam, margin_z=APERTURE_CHANNELS))


def _segment(
    finder: Finder,
    measured: Cube,
    positivity: bool,
    rating: PeakRating,
    detected: Mask,
    plan: Stored,
    edges: tuple[int, ...],
    index: int,
) -> Arrays:
    search = finder.search(range(len(finder.kernels)))
    least = max(LEAST_ECHO, finder.detect.threshold)
    steps = tuple(replace(step, threshold=least) for step in search.steps[: len(finder.kernels)])
    segmenter = Segmenter(replace(search, steps=steps), finder.cube.axes.beam_pixels, rating, detected)
    batch, detections, boxes, groups = (plan[0][name] for name in ("regions", "detections", "zones", "groups"))
    batch = batch[edges[index] : edges[index + 1]]
    windows = [Window(*map(triple, corners)) for corners in batch["window"]]
    around = np.flatnonzero(touching(boxes, Window.around(windows))) if windows else np.empty(0, int)
    held = [np.empty((0, 2), np.int64)]
    parts, beyond, faces, tables, count = [], [], [], [np.empty(0, SOURCE)], 0
    for region, window, data in zip(
        batch, windows, read_each(finder.cube.read, windows, largest=WINDOW_VOXELS), strict=True
    ):
        assert data is not None
        near = around[touching(boxes[around], window)]
        runs, sources, holders = segmenter(data, window, detections[near], boxes[near], groups[near] == region["group"])
        held.append(np.column_stack([holders + count - 1, near])[holders > 0])
        if len(runs) and (positivity or np.isnan(data.min())):  # what is only blank for the search is still measured
            runs = _measurable(runs, measured, positivity)
        core = Window(*map(triple, region["core"]))
        runs["label"] += count
        parts.append(clip(runs, core))
        for face in _beyond(core, window, math.ceil(segmenter.beam)):
            beyond.append(clip(runs, face))
            faces.append((face.start, face.stop))
        tables.append(sources)
        count += len(sources)
    return claimed(parts, np.concatenate(tables)) | {
        "beyond": joined(beyond),
        "faces": np.array(faces),
        "held": np.concatenate(held),
    }


def _measurable(runs: np.ndarray, measured: Cube, positivity: bool) -> np.ndarray:
    """The runs without blank voxels and, for `positivity`, negative ones."""
    box = Window.around([bounds(row) for row in boxes_of(runs)])
    values = measured.read(box)
    return find_runs(paint(runs, box) * (values >= (0 if positivity else -np.inf)), box)


def _beyond(core: Window, window: Window, depth: int) -> list[Window]:
    """The layers of voxels beyond a tile's six faces, which are its neighbours' to give out."""
    if core == window:
        return []
    steps, near = np.diag(core.shape), core.grown([depth] * 3) & window
    return [layer for step in (*steps, *-steps) if (layer := core.shifted(step) & near).size]


def _sew(claims: Claims, index: int) -> Arrays:
    """Pairs of labels that two tiles gave to one source: they share over half of the smaller's voxels in a layer."""
    pairs, own = [np.empty((0, 2), np.int64)], claims.stored[index]
    for start, stop in own["faces"].tolist():
        layer = Window(triple(start), triple(stop))
        ours, theirs = (paint(runs, layer).ravel() for runs in (clip(own["beyond"], layer), claims.runs(layer)))
        keys, shared = np.unique((ours.astype(np.int64) << 32 | theirs)[(ours > 0) & (theirs > 0)], return_counts=True)
        both = np.column_stack(np.divmod(keys, 2**32))
        smaller = np.minimum(np.bincount(ours)[both[:, 0]], np.bincount(theirs)[both[:, 1]])
        pairs.append(both[2 * shared > smaller] + (claims.offset(index) - 1, -1))
    return {"pairs": np.concatenate(pairs)}


def _roster(claims: Claims, seams: Stored, plan: Stored, selected: Stored, least: float, _: int) -> Arrays:
    """Each source takes the row of its strongest piece, and its id by its detection, then by its peak.

    It is kept if it has the `least` reliability, or holds the peak of a `selected` detection.
    """
    pieces, firsts = claims.stored.gather("sources"), plan[0]["detections"]["first"]
    # Pieces that hold the peak of one detection are one source, so the detections are nodes too.
    held = np.concatenate([part["held"] + (claims.offset(n), len(pieces)) for n, part in enumerate(claims.stored)])
    group = components(len(pieces) + len(firsts), np.concatenate([seams.gather("pairs"), held]))
    group, wanted = group[: len(pieces)], group[len(pieces) :][np.isin(firsts, selected[0]["sources"]["first"])]
    order = np.lexsort((pieces["peak_at"], -pieces["peak_snr"], group))
    sources = pieces[order[np.unique(group[order], return_index=True)[1]]]
    kept = np.flatnonzero((sources["rel"] >= least) | np.isin(np.arange(len(sources)), wanted))
    kept = kept[np.lexsort((sources["peak_at"][kept], sources["first"][kept]))]
    ids = np.zeros(len(sources), int)
    ids[kept] = 1 + np.arange(len(kept))
    return {"sources": sources[kept], "ids": ids[group]}
