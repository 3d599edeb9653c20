"""From detections to galaxies: apertures that belong together make one source, and the rest sources of their own."""

from functools import partial

import numpy as np

from daskfind.core.arrays import columns_of, structured
from daskfind.core.mask import Mask, Sources, bounds, components, find_runs
from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Window
from daskfind.detect import Finder
from daskfind.execution.batches import Batches
from daskfind.execution.workspace import Workspace
from daskfind.refine.aperture import extent
from daskfind.refine.claims import carried_columns, claimed, settle_claims
from daskfind.refine.crowds import declare_crowds
from daskfind.refine.kinship import near_pairs, relate
from daskfind.refine.outline import outline
from daskfind.refine.peel import MOST_VOXELS, Peeler
from daskfind.refine.resolution import Resolution

NEIGHBOUR_SNR = 6.0
"""A further peak in a detection is a source of its own from this S/N on."""
CONFIRMED_SNR = 3.0
"""A peak that its aperture does not confirm at this S/N is sharper than the beam, or the echo of a neighbour."""
FITTING_VARIANCE = 1.4
"""An aperture that is fitted to noisy data sums to a flux of this much more variance than a fixed one."""
PAIRS_PER_TASK = 256


def fit_galaxies(work: Workspace, finder: Finder, sources: Sources) -> Sources:
    carried = carried_columns(sources)
    detections = Batches.declare(work, "detections", sources.table, *carried)
    peeled = _declare_apertures(work, Peeler(finder, sources.mask), detections)
    paired = work.declare("neighbours", partial(_pair, finder, peeled), 1)
    work.compute()
    count = len(paired[0]["near"]) // PAIRS_PER_TASK + 1
    related = work.declare("kinship", partial(_relate, finder, paired), count)
    grouped = work.declare("galaxies", partial(_group, detections, paired, related), 1)
    work.compute()
    galaxies = Batches.declare(work, "unsettled", grouped[0]["sources"], *carried)
    claims = work.declare("fill", partial(_claim, finder, galaxies, grouped, sources.mask), len(galaxies))
    settled = settle_claims(work, galaxies, claims, sources.mask.grid, priority="peak_snr")
    table = settled.table
    correlated = Resolution.of(finder).correlated_voxels(table["n_pix"] / (table["z_max"] - table["z_min"] + 1))
    return Sources(
        work.keep(
            "sources", {"sources": structured(columns_of(table) | {"correlated": FITTING_VARIANCE * correlated})}
        ),
        settled.mask,
    )


def _declare_apertures(work: Workspace, peeler: Peeler, detections: Batches) -> list[Stored]:
    peeled = work.declare("apertures", partial(_peel, peeler, detections), len(detections))
    work.compute()
    table = detections.table
    crowds = declare_crowds(work, peeler, table[~np.isin(table["id"], peeled.gather("apertures")["parent"])])
    return [peeled, crowds] if crowds else [peeled]


def _peel(peeler: Peeler, detections: Batches, index: int) -> Arrays:
    return {"apertures": peeler.peel(detections[index])}


def _pair(finder: Finder, peeled: list[Stored], _: int) -> Arrays:
    apertures = np.concatenate([stored.gather("apertures") for stored in peeled])
    apertures = apertures[np.argsort(apertures["parent"], kind="stable")]
    return {"apertures": apertures, "near": near_pairs(apertures, Resolution.of(finder))}


def _relate(finder: Finder, paired: Stored, index: int) -> Arrays:
    part = slice(index * PAIRS_PER_TASK, (index + 1) * PAIRS_PER_TASK)
    return relate(finder.cube, paired[0]["apertures"], paired[0]["near"], part, Resolution.of(finder))


def _group(detections: Batches, paired: Stored, related: Stored, _: int) -> Arrays:
    """The sources, and their apertures in the order of their ids. A detection without apertures stays as it is."""
    apertures, parents = paired[0]["apertures"], detections.table
    group = components(len(apertures), related.gather("pairs"))
    apertures, group = np.append(apertures, related.gather("bridges")), np.append(group, group[related.gather("piers")])
    order = np.lexsort((-apertures["peak_snr"], group))
    brightest = apertures[order[np.unique(group[order], return_index=True)[1]]]
    first_found = brightest["peak_snr"] == parents["peak_snr"][brightest["parent"] - 1]
    kept = np.flatnonzero((first_found | (brightest["peak_snr"] >= NEIGHBOUR_SNR)) & (brightest["snr"] > CONFIRMED_SNR))

    # Each source starts as the row of the detection that held its brightest aperture, and takes its place in the order.
    fitted = parents[brightest["parent"][kept] - 1]
    fitted["peak_snr"] = brightest["peak_snr"][kept]
    for axis, place in zip("zyx", (brightest[name][kept] for name in ("z0", "y", "x")), strict=True):
        fitted[f"{axis}_min"] = fitted[f"{axis}_max"] = place  # which decides its batch
    rows = np.concatenate([fitted, parents[~np.isin(parents["id"], apertures["parent"])]])
    order = np.argsort(rows["id"], kind="stable")
    rows, ids = rows[order], np.zeros(len(brightest), np.int64)
    parent, rows["id"] = rows["id"].copy(), np.arange(1, len(rows) + 1)
    ids[kept] = np.argsort(order)[: len(kept)] + 1
    order = np.argsort(ids[group], kind="stable")
    return {"sources": rows, "parent": parent, "apertures": apertures[order], "owner": ids[group][order]}


def _claim(finder: Finder, galaxies: Batches, grouped: Stored, detected: Mask, index: int) -> Arrays:
    apertures, owner, parent = (grouped[0][name] for name in ("apertures", "owner", "parent"))
    parts, scale, cube = [], Resolution.of(finder), finder.cube
    for source in galaxies[index]:
        own = apertures[slice(*np.searchsorted(owner, [source["id"], source["id"] + 1]))]
        window = Window.around([extent(aperture) for aperture in own] or [bounds(source)]) & Window.whole(cube.shape)
        for slab in window.slabs(MOST_VOXELS // 2):
            if len(own):
                inside = outline(cube, slab, own, scale, whole=slab == window)
            else:
                inside = (detected.read(slab) == parent[source["id"] - 1]) & ~np.isnan(cube.read(slab))
            parts.append(find_runs(inside * np.int32(source["id"]), slab))
    return claimed(parts)
