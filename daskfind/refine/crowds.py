"""Crowds: galaxies so close that the wide kernels have joined them into detections which are too large to peel.

They are taken apart in cells that the cube alone decides. A cell is searched once, and not again after each aperture.
"""

import itertools
import math
from functools import partial

import numpy as np

from daskfind.core.mask import bounds, clip, extents, paint
from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Grid, Window
from daskfind.execution.workspace import Workspace
from daskfind.refine.aperture import APERTURE, fill
from daskfind.refine.peel import LEAST_SNR, MOST_VOXELS, Cutout, Peak, Peeler

CROWD_KMS, SPREAD_KMS = 1500, 300
"""A crowd spans more than the first, and its apertures scatter by more than the second. One disc's never do."""
NEGATIVE_SHARE, BRIGHT_SNR = 0.25, 30
"""A detection is an artefact if more than this share of its apertures' S/N² is negative. None counts as brighter."""


def declare_crowds(work: Workspace, peeler: Peeler, unpeeled: np.ndarray) -> Stored | None:
    """The apertures of any crowds among the detections that peeling has given up on."""
    crowds = unpeeled[extents(unpeeled)[0] > peeler.scale.span(CROWD_KMS)]
    channels, pixels, _ = peeler.room
    side = math.isqrt(MOST_VOXELS // (4 * channels)) - 2 * pixels
    if not len(crowds) or side < pixels:
        return None
    grid = Grid(peeler.finder.cube.shape, (2 * channels, side, side))
    cells = np.unique([cell for crowd in crowds for cell in grid.touching(bounds(crowd))])
    task = partial(_peel_cell, peeler, crowds["id"], grid, cells)
    peeled = work.declare("crowd-cells", task, len(cells))
    return work.declare("crowds", partial(_of_true_crowds, peeled, peeler.scale.span(SPREAD_KMS)), 1)


def _peel_cell(peeler: Peeler, ids: np.ndarray, grid: Grid, cells: np.ndarray, index: int) -> Arrays:
    """Peaks just outside the cell are fitted too, and then left to their own cells: else their wings would count."""
    cell, whole = grid[int(cells[index])], Window.whole(grid.shape)
    window, box = cell.grown(peeler.room) & whole, cell.grown(n // 2 for n in peeler.room) & whole
    runs = peeler.mask.runs(window)
    ours = np.isin(runs["label"], ids)
    if not len(clip(runs[ours], cell)):
        return {"apertures": np.empty(0, APERTURE)}
    cutout = Cutout.of(window, peeler.finder.cube.read(window), without=paint(runs[~ours], window) > 0)
    labels = paint(clip(runs[ours], box), box)
    free, found = labels > 0, []
    peaks = peeler.peaks(cutout, free, box)
    for peak in (peeler.peak_at(peaks, box, place) for place in _summits(peaks) if free.flat[place]):
        if (snr := _snr_left(peeler, cutout, peak)) >= LEAST_SNR:
            voxel = Window.voxel(peak.place)
            near = voxel.grown(peeler.room) & window
            part = Cutout(near, cutout.data[near.within(window)], cutout.clear)
            aperture = peeler.take(part, peak._replace(snr=snr), labels[voxel.within(box)].item())
            fill(free, box, aperture, False)
            found += [aperture] * (voxel & cell).size
    return {"apertures": np.array(found, APERTURE)}


def _of_true_crowds(peeled: Stored, spread: int, _: int) -> Arrays:
    """The positive apertures, but none of an artefact or of one large galaxy: those stay whole."""
    apertures = peeled.gather("apertures")
    apertures["crowded"] = True
    _ids, parent, counts = np.unique(apertures["parent"], return_inverse=True, return_counts=True)

    def mean(values: np.ndarray) -> np.ndarray:
        return (np.bincount(parent, values) / counts)[parent]

    snr, z = apertures["snr"].clip(-BRIGHT_SNR, BRIGHT_SNR), (apertures["z0"] + apertures["z1"]) / 2
    is_emission = mean(snr.clip(max=0) ** 2) <= NEGATIVE_SHARE * mean(snr**2)
    return {"apertures": apertures[(snr > 0) & is_emission & (mean((z - mean(z)) ** 2) > spread**2)]}


def _summits(peaks: np.ndarray) -> list[int]:
    """The flat indices of the peaks that no neighbouring voxel exceeds, highest first."""
    flat, (_, ny, nx) = peaks.ravel(), peaks.shape
    places = np.flatnonzero(flat)
    for z, y, x in itertools.product((0, -1, 1), repeat=3):
        places = places[flat[places] >= flat.take(places + (z * ny + y) * nx + x, mode="clip")]
    return places[np.argsort(~flat[places], kind="stable")].tolist()


def _snr_left(peeler: Peeler, cutout: Cutout, peak: Peak) -> float:
    """What remains of a peak under its kernel, now that brighter ones are blanked."""
    kernel, voxel = peak.kernel, Window.voxel(peak.place)
    reach = voxel.grown(kernel.reach)
    part = reach & cutout.window
    _, rows, columns = part.within(reach)
    total = kernel.weights[rows] @ cutout.data[part.within(cutout.window)].sum(axis=0) @ kernel.weights[columns]
    noise = peeler.search.steps[peeler.finder.kernels.index(kernel)].noise(voxel).item()
    return abs(float(total)) / kernel.width / noise
