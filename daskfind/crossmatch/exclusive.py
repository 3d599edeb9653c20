"""Matching one to one, where no counterpart serves two sources.

Sources that claim the same objects form a group. Within it, a pair's probability is the weight of all the
assignments that hold the pair over the weight of all assignments, and both sums are exact.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from daskfind.core.jit import jit
from daskfind.crossmatch.candidates import Candidates

MOST_STEPS = 8
LARGEST_GROUP = 10  # sources; the sums take 2ⁿ steps
# A weaker claim binds no sources into a group. The later limits cut the groups that are still too large.
WEAKEST_CLAIMS = 0.001, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, np.inf


def exclusive_probability(candidates: Candidates, probability: np.ndarray) -> np.ndarray:
    """Each pair's probability when objects serve one source at most, from its probability when they may serve many."""
    row = np.unique(candidates.pairs["row"], return_inverse=True)[1]
    none = np.maximum(1 - candidates.total(probability), 1e-12)
    probability, unclaimed = probability * _first_claims(candidates, row, probability), 1.0
    # The chance density counted other sources' counterparts too. Here only the objects that nobody has are chance.
    for _ in range(MOST_STEPS):
        total = none * unclaimed + candidates.total(probability)
        result = over_assignments(candidates, row, probability / total[candidates.source], none * unclaimed / total)
        free = (1 - np.bincount(row, result)[row]).sum()
        before, unclaimed = unclaimed, (free + 1) / ((1 - result).sum() + 1)
        if unclaimed > 0.97 * before:
            break
    return result


def over_assignments(candidates: Candidates, row: np.ndarray, probability: np.ndarray, none: np.ndarray) -> np.ndarray:
    """The same for a fixed chance density. `row` numbers the objects from 0; `none` is each source's rest to 1."""
    source = candidates.source
    claims, group = _groups(source, row, probability)
    uncontested = probability.copy()
    uncontested[claims] = 0
    rest = none + candidates.total(uncontested)

    order = np.lexsort((row[claims], group))
    claims, group = claims[order], group[order]
    member = np.unique(group * len(rest) + source[claims], return_inverse=True)[1]
    starts = np.flatnonzero(np.diff(group, prepend=-1, append=-1))
    won = _assignment_sums(starts, member, row[claims], probability[claims] / rest[source[claims]])

    result = uncontested * (np.maximum(1 - np.bincount(source[claims], won, len(rest)), 0) / rest)[source]
    result[claims] = won
    return result / np.maximum(np.bincount(row, result), 1)[row]  # for the claims that were cut


def assign(candidates: Candidates, score: np.ndarray, least: float) -> np.ndarray:
    """The pairs taken in order of score, if above `least` and their source and object are still free; sorted."""
    source, row = candidates.source, candidates.pairs["row"]
    left = np.flatnonzero(score > least)
    left, taken = left[np.lexsort((source[left], -score[left]))], [left[:0]]
    while len(left):
        of_source, of_row = (np.unique(side[left], return_index=True)[1] for side in (source, row))
        best = left[np.intersect1d(of_source, of_row)]
        left = left[~np.isin(source[left], source[best]) & ~np.isin(row[left], row[best])]
        taken.append(best)
    return np.sort(np.concatenate(taken))


def _first_claims(candidates: Candidates, row: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """False for the pairs of a source that repeats an earlier one, since the two would tie for ever."""
    order = np.lexsort((candidates.source, candidates.pairs["x"], row))
    first = np.ones(len(row), bool)
    same = [np.diff(values[order]) == 0 for values in (row, candidates.pairs["x"], candidates.pairs["y"], probability)]
    first[order[1:]] = ~np.all(same, axis=0)
    return first


def _groups(source: np.ndarray, row: np.ndarray, probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs whose object another source claims too, and the group that each belongs to."""
    count, pairs = source.max(initial=-1) + 1, np.arange(len(row))
    size = count + row.max(initial=-1) + 1
    claims, groups = [], []
    for attempt, weakest in enumerate(WEAKEST_CLAIMS):
        pairs = pairs[probability[pairs] > weakest]
        pairs = pairs[np.bincount(row[pairs])[row[pairs]] > 1]
        links = coo_array((np.ones(len(pairs), bool), (source[pairs], count + row[pairs])), shape=(size, size))
        label = connected_components(links, directed=False)[1].astype(int)
        group = label[source[pairs]]
        small = np.bincount(label[:count])[group] <= LARGEST_GROUP
        claims.append(pairs[small])
        groups.append(group[small] + attempt * size)
        if not len(pairs := pairs[~small]):
            break
    return np.concatenate(claims), np.unique(np.concatenate(groups), return_inverse=True)[1]


@jit
def _assignment_sums(starts: np.ndarray, member: np.ndarray, row: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """The probability of each claim. Claims lie in order of group, then of row; a group's members are consecutive."""
    result = np.zeros(len(odds))
    for g in range(len(starts) - 1):
        first, stop = starts[g], starts[g + 1]
        lowest = member[first:stop].min()
        sets = 2 << (member[first:stop].max() - lowest)
        # after[k, s]: the weight of all ways to give out the objects from claim k on, if the sources in s are taken.
        after, next_object = np.ones((stop - first + 1, sets)), np.full(stop - first, stop - first)
        for k in range(stop - first - 1, -1, -1):
            if first + k + 1 < stop:
                next_object[k] = next_object[k + 1] if row[first + k + 1] == row[first + k] else k + 1
            bit = 1 << (member[first + k] - lowest)
            for s in range(sets):
                after[k, s] = after[k + 1, s] + (0 if s & bit else odds[first + k] * after[next_object[k], s | bit])
        # before[k, s]: the probability of coming to claim k, its object still free, with the sources in s taken.
        before = np.zeros((stop - first + 1, sets))
        before[0, 0] = 1
        for k in range(stop - first):
            bit = 1 << (member[first + k] - lowest)
            for s in range(sets):
                passed = before[k, s] * after[k + 1, s] / after[k, s]
                before[k + 1, s] += passed
                before[next_object[k], s | bit] += before[k, s] - passed
                result[first + k] += before[k, s] - passed
    return result
