"""Which apertures belong to one galaxy: those that touch, and those with emission between them."""

import math

import numpy as np

from daskfind.core.arrays import Columns
from daskfind.core.window import Window
from daskfind.io.cube import Cube
from daskfind.refine.aperture import APERTURE, WIDEST_KMS, extent, fill, sigmas
from daskfind.refine.resolution import Resolution

CORE = 1.2
"""The radius at half power, in σ."""
REACH, HORN_REACH = 4.0, 2.5
"""Apertures are compared, and may be the two horns of one line, within this many times the sum of their σ."""
HORN_RATIO, HORN_KMS, BOTH_HORNS_KMS = 2.0, 150, 520
CLUMP_SIZE, CLUMP_REACH = 2.0, 3.5
"""Apertures of this many times the beam's variance are clumps, and reach this many σ."""
TROUGH = 0.3
"""Between two parts of a galaxy, about this share of the fainter one's brightness is expected."""
LOG_ODDS = {True: 1.0, False: -4.0}
"""That two apertures are one galaxy before what lies between them is seen, by whether they look like horns."""


def relate(cube: Cube, apertures: np.ndarray, near: np.ndarray, part: slice, scale: Resolution) -> Columns:
    """Of a `part` of the `near_pairs`: the `pairs` of one galaxy, and `bridges` over their gaps with their `piers`.

    The bridges are further apertures, and each one's pier is the number of an aperture of its galaxy.
    """
    a, b = apertures[near[part].T]
    touching, horns = _touch(a, b, scale), _like_horns(a, b, scale)
    # In a crowd there is emission between any two galaxies.
    doubtful = ~touching & (_span(a, b) <= scale.span(WIDEST_KMS)) & (horns | ~(a["crowded"] & b["crowded"]))
    nearby = near[np.isin(near, near[part][doubtful]).any(axis=1)]
    pairs, bridges, piers = near[part][touching].tolist(), [np.empty(0, APERTURE)], []
    for pair, like_horns in zip(near[part][doubtful], horns[doubtful].tolist(), strict=True):
        bridge, around = _between(*apertures[pair]), apertures[np.unique(nearby[np.isin(nearby, pair).any(axis=1)])]
        if _evidence(cube, [*apertures[pair], *bridge], around, scale) + LOG_ODDS[like_horns] > 0:
            pairs.append(pair)
            bridges.append(bridge)
            piers += [pair[0]] * len(bridge)
    return {
        "pairs": np.array(pairs, np.int64).reshape(-1, 2),
        "bridges": np.concatenate(bridges),
        "piers": np.array(piers, np.int64),
    }


def near_pairs(apertures: np.ndarray, scale: Resolution) -> np.ndarray:
    """The rows of two apertures that may belong together, from a sweep along x, in the order of the first."""
    dx, dy = (np.maximum(apertures["radius"], REACH) * np.sqrt(apertures[name]) for name in ("xx", "yy"))
    order = np.argsort(apertures["x"] - dx, kind="stable")
    ends = np.searchsorted((apertures["x"] - dx)[order], (apertures["x"] + dx)[order])
    places, y, z0, z1 = np.arange(len(order)), apertures["y"], apertures["z0"], apertures["z1"]
    found = [np.empty((0, 2), np.int64)]
    for lag in range(1, (ends - places).max(initial=0)):
        places = places[places + lag < ends[places]]
        i, j = order[places], order[places + lag]
        gap = np.maximum(z0[i], z0[j]) - np.minimum(z1[i], z1[j])
        near = (abs(y[i] - y[j]) <= dy[i] + dy[j]) & (gap <= scale.span(WIDEST_KMS))
        found.append(np.column_stack([i[near], j[near]]))
    return np.unique(np.concatenate(found), axis=0)


def _span(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.maximum(a["z1"], b["z1"]) - np.minimum(a["z0"], b["z0"])


def _gap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.maximum(a["z0"], b["z0"]) - np.minimum(a["z1"], b["z1"])


def _sizes(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Each one's σ along the line between their centres, as a share of that line."""
    return 1 / np.maximum([sigmas(a, b["y"], b["x"]), sigmas(b, a["y"], a["x"])], 1e-9)


def _touch(a: np.ndarray, b: np.ndarray, scale: Resolution) -> np.ndarray:
    """Whether the core of one reaches into the other. For like clumps of a resolved disc, their outskirts will do."""
    sa, sb = _sizes(a, b)
    resolved = np.minimum(a["yy"] + a["xx"], b["yy"] + b["xx"]) > 2 * CLUMP_SIZE * scale.beam**2
    inner = np.where(resolved & _alike(a, b) & _siblings(a, b), CLUMP_REACH, CORE)
    reach = np.maximum(a["radius"] * sa + inner * sb, b["radius"] * sb + inner * sa)
    return (_gap(a, b) <= np.maximum(a["pad"], b["pad"]) + 1) & (reach >= 1)


def _alike(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.maximum(a["snr"], b["snr"]) < HORN_RATIO * np.minimum(a["snr"], b["snr"])


def _siblings(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a["parent"] == b["parent"]) & ~a["crowded"]


def _like_horns(a: np.ndarray, b: np.ndarray, scale: Resolution) -> np.ndarray:
    narrow = np.maximum(a["z1"] - a["z0"], b["z1"] - b["z0"]) <= scale.span(HORN_KMS)
    near = (HORN_REACH * _sizes(a, b).sum(axis=0) >= 1) & (_span(a, b) <= scale.span(BOTH_HORNS_KMS))
    return _alike(a, b) & (_gap(a, b) >= 0) & near & (narrow | _siblings(a, b))


def _between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Apertures that change evenly from one to the other, as a rotating disc does."""
    depth = min(a["z1"] - a["z0"], b["z1"] - b["z0"])
    steps = min(math.ceil(max(2 / sum(_sizes(a, b)), 2 * _span(a, b) / depth)), 60)
    bridge, share = np.zeros(steps, APERTURE), (np.arange(steps) + 0.5) / steps
    for name in set(APERTURE.names or ()) - {"parent", "peak_snr", "clear", "crowded"}:
        bridge[name] = a[name] + share * (b[name] - a[name])
    return bridge


def _evidence(cube: Cube, chain: list[np.ndarray], around: np.ndarray, scale: Resolution) -> float:
    """The log likelihood ratio of a trough over nothing between the first two apertures of a chain.

    It is measured in the cores of the others, the bridge, where none of the apertures `around` it lies.
    """
    cores = np.array(chain, APERTURE)
    cores["radius"], cores["pad"] = CORE, 0
    window = Window.around([extent(core) for core in cores]) & Window.whole(cube.shape)
    data, (in_a, in_b, between) = cube.read(window), np.zeros((3, *window.shape), bool)
    for voxels, some in (in_a, cores[0]), (in_b, cores[1]), (between, cores[2:]):
        fill(voxels, window, some, True)
    fill(between, window, around, False)
    between &= ~np.isnan(data)
    if not between.any():
        return 0.0
    count, channels = np.count_nonzero(between), np.count_nonzero(between.any(axis=(1, 2)))
    error = scale.rms * math.sqrt(scale.correlated_voxels(count / channels) / count)
    level = min(np.nansum(data[voxels]) / max(np.count_nonzero(voxels), 1) for voxels in (in_a, in_b))
    # Between bright parts, anything significant will do.
    expected = min(TROUGH * level / error, 6)
    return expected * data[between].mean() / error - expected**2 / 2
