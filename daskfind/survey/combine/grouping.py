"""Which detections are one galaxy, and which of them is the best measurement.

Runs are added one at a time, and each detection joins the galaxy that it fits best, one to one. So two neighbours
that a run tells apart stay apart, and the cost does not grow with the square of the runs that share a field. Then the
parts of a galaxy that some run broke up, as at its edge, are joined to the whole.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from daskfind.core.arrays import look_up
from daskfind.survey.combine.outlines import Cut, neighbours, offsets, radius, sorted_set, touch

ALIKE = 0.15
"""A detection further than this from its galaxy, in sizes of their boxes, shows another part of it."""
SHORT_IF_CUT, SHORT_IF_WHOLE = 0.95, 0.5
"""A measurement is passed over if its flux is surely below this share of one that is cut."""
SIGMAS = 3
MOST_OF_A_BLEND = 0.6
"""Better detections replace a blend if they hold this share of its flux."""


def galaxies(runs: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """All runs' outlines, joined, and for each the index of its galaxy's best measurement."""
    outlines = np.concatenate(runs)
    outlines["run"] = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
    galaxy = _run_by_run(outlines, np.cumsum([0, *map(len, runs)]))
    rank = _ranks(outlines, galaxy)
    best = np.full(len(outlines), len(outlines))
    np.minimum.at(best, galaxy, rank)
    best = np.argsort(rank)[best[galaxy]]
    return outlines, _wholes(outlines, best, rank)[best]


def rejected(outlines: np.ndarray, best: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The best measurements of the galaxies that some run's edits reject. `places["run"]` says which run's."""
    where = np.nan_to_num(np.column_stack([places["centroid"], places["frequency"]]))
    _, first, same = np.unique(where, axis=0, return_index=True, return_inverse=True)
    place, row = neighbours(places[first], outlines)
    offset = offsets(outlines[row], places[first[place]])
    distance = np.linalg.norm(np.nan_to_num(offset), axis=1)
    # A run that has applied the edit, and still lists the galaxy, knows that it meant something else.
    count = max(outlines["run"].max(initial=0), places["run"].max(initial=0)) + 1
    applied = np.isin(place * count + outlines["run"][row], same * count + places["run"])
    fits = (distance <= 1) & ~np.isin(place * len(best) + best[row], (place * len(best) + best[row])[applied])
    place, row, distance, whole_band = place[fits], row[fits], distance[fits], np.isnan(offset[fits, 2])
    return np.unique(best[np.append(row[_least(place, distance)], row[whole_band])])


def _run_by_run(outlines: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The first detection of each detection's galaxy."""
    galaxy, known = np.arange(len(outlines)), list[np.ndarray]()  # for each run, the detections that showed news
    limits = np.full((len(starts) - 1, 2, 4), np.nan)
    for run, (start, stop) in enumerate(pairwise(starts)):
        new, is_news = outlines[start:stop], np.ones(stop - start, bool)
        if len(new):
            reach, channel = radius(new)[:, None], 2 * new["channel"]
            limits[run, 0] = np.column_stack([new["middle"] - reach, new["band"][:, 0] - channel]).min(axis=0)
            limits[run, 1] = np.column_stack([new["middle"] + reach, new["band"][:, 1] + channel]).max(axis=0)
        overlap = np.all((limits[:run, 0] <= limits[run, 1]) & (limits[run, 0] <= limits[:run, 1]), axis=1)
        if overlap.any():
            old = np.concatenate([known[other] for other in np.flatnonzero(overlap)])
            margin, middle = radius(outlines[old])[:, None], outlines["middle"][old]
            old = old[np.all((limits[run, 0, :3] <= middle + margin) & (middle - margin <= limits[run, 1, :3]), axis=1)]
            ours, theirs = neighbours(new, outlines[old])
            distance, theirs = _distance(new[ours], outlines[old[theirs]]), galaxy[old[theirs]]
            for pair in _one_to_one(ours, theirs, distance):
                galaxy[start + ours[pair]], is_news[ours[pair]] = theirs[pair], distance[pair] > ALIKE
        known.append(start + np.flatnonzero(is_news))
    return galaxy


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between two detections' centroids, in sizes of their boxes; infinite if they cannot be one galaxy."""
    holds, held = (np.all(offsets(*pair) <= 1, axis=1) for pair in ((first, second), (second, first)))
    first_cut, second_cut = first["cut"] > Cut.WHOLE, second["cut"] > Cut.WHOLE
    both_at_edges = np.minimum(first["cut"], second["cut"]) == Cut.AT_EDGE
    fits = (holds & (held | second_cut)) | (held & first_cut) | (both_at_edges & touch(first, second))
    on_sky = np.linalg.norm(first["centroid"] - second["centroid"], axis=1) / (radius(first) + radius(second))
    in_band = (first["frequency"] - second["frequency"]) / (np.diff(first["band"]) + np.diff(second["band"]))[:, 0]
    return np.where(fits & (first["flux"] * second["flux"] >= 0), np.hypot(on_sky, 2 * in_band), np.inf)


def _one_to_one(ours: np.ndarray, theirs: np.ndarray, distance: np.ndarray) -> list[np.ndarray]:
    """The pairs to take, the closest first, so that each of either side is in one at most."""
    left, taken = np.flatnonzero(np.isfinite(distance)), []
    while len(left):
        taken.append(left[np.intersect1d(_least(ours[left], distance[left]), _least(theirs[left], distance[left]))])
        left = left[~np.isin(ours[left], ours[taken[-1]]) & ~np.isin(theirs[left], theirs[taken[-1]])]
    return taken


def _least(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The index of each label's least value; the first in a tie."""
    order = np.argsort(values, kind="stable")
    return order[np.unique(labels[order], return_index=True)[1]]


def _ranks(outlines: np.ndarray, galaxy: np.ndarray) -> np.ndarray:
    """0 for the best detection: as a user shaped it, then not short of flux, then whole, then in the lowest noise."""
    flux, error, cut = np.abs(outlines["flux"]), outlines["error"], outlines["cut"] > Cut.WHOLE
    at_least = np.zeros(len(outlines))
    np.maximum.at(at_least, galaxy[cut], (flux - SIGMAS / 2 * error)[cut])
    short = flux + SIGMAS / 2 * error < np.where(cut, SHORT_IF_CUT, SHORT_IF_WHOLE) * at_least[galaxy]
    rank = np.empty(len(outlines), int)
    rank[np.lexsort((outlines["noise"], outlines["cut"], short, ~outlines["shaped"]))] = np.arange(len(outlines))
    return rank


def _wholes(outlines: np.ndarray, best: np.ndarray, rank: np.ndarray) -> np.ndarray:
    """For each best measurement, itself or else the one that stands for it because one is a part of the other."""
    kept, runs, flux = sorted_set(best), outlines["run"].astype(int), np.abs(outlines["flux"])
    whole, part = (kept[side] for side in neighbours(*[outlines[kept]] * 2))
    count = runs.max(initial=0) + 1
    seen = sorted_set(best * count + runs)
    pairs = (flux[whole] > flux[part]) & (outlines["flux"][whole] * outlines["flux"][part] > 0)
    whole, part = whole[pairs], part[pairs]
    pairs = look_up(seen, np.ones(len(seen)), part * count + runs[whole]) == 0  # else the whole's run tells them apart
    whole, part = whole[pairs], part[pairs]

    large, small = outlines[whole], outlines[part]
    offset = offsets(large, small)
    in_box, in_ellipsoid = np.all(offset <= 1, axis=1), np.linalg.norm(offset, axis=1) <= 1
    inside = np.where((small["cut"] > Cut.WHOLE) | large["shaped"] | small["shaped"], in_box, in_ellipsoid)
    # A run that has nothing else for the whole has broken it up, and may be right to.
    broken = look_up(seen, np.ones(len(seen)), whole * count + small["run"]) == 0
    continues = touch(large, small) & ((small["cut"] == Cut.AT_EDGE) | (broken & (large["cut"] == Cut.AT_EDGE)))
    inside |= continues
    by_run = np.unique(whole * count + small["run"], return_inverse=True)[1]
    most = np.bincount(by_run, flux[part] * inside)[by_run] > MOST_OF_A_BLEND * flux[whole]
    replaces = inside & broken & (rank[part] < rank[whole]) & (most | small["shaped"])
    absorbs = inside & ~small["shaped"] & (continues | (large["cut"] < Cut.AT_EDGE) | large["shaped"])
    absorbs &= ~np.isin(whole, whole[replaces])
    replaces &= ~np.isin(part, part[absorbs])  # so that no chain leads back to its start

    stands_for = np.arange(len(outlines))
    for gone, stays, pairs in (part, whole, absorbs), (whole, part, replaces):
        nearest = np.flatnonzero(pairs)[_least(gone[pairs], np.linalg.norm(offset[pairs], axis=1))]
        stands_for[gone[nearest]] = stays[nearest]
    while not np.array_equal(stands_for, further := stands_for[stands_for]):
        stands_for = further
    return stands_for
