"""What the charts of the reliabilities show, counted from one partition of the candidates at a time."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

import numpy as np

from daskfind.config import Config
from daskfind.detect import Kernel
from daskfind.plots.contents import BLUE, INK, KINDS, RED, Curves, Plane, centres
from daskfind.reliability import AXES, Rated, eligible, least_reliability, selector

CELLS, STEPS = 240, 100
"""Along a side of a plane, and between reliabilities of 0 and 1."""
PEAK_REACH = 2.5
"""Peak S/N is shown up to this many times the threshold, where noise has long ended."""


def reliability_charts(rated: Rated, config: Config, kernels: Sequence[Kernel]) -> list[Plane | Curves]:
    """The detections of either sign, in the planes in which they were rated."""
    if config.reliability.enable and config.reliability.method == "peaks":
        plane = _peak_plane(rated, config, kernels)
        return [plane, _peak_counts(plane)]
    fit = rated.fit
    return [*_density_planes(rated, config), *([_skellam(fit.skellam)] if fit else [])]


def thresholds(rated: Rated, config: Config, sources: np.ndarray | None = None) -> Curves:
    """How many sources each value of `select.reliability` would keep, and how many of them would be noise.

    `sources` holds the catalogue's reliabilities. They stand in for the selected candidates, which were joined, split
    and edited since, so that the counts at the run's own threshold are the catalogue's.
    """
    least = least_reliability(rated, config.select)
    x = np.union1d(np.arange(STEPS // 10, STEPS) / STEPS, [least])
    edges, sums = np.append(x, np.inf), np.zeros((2, len(x)))

    def add(rel: np.ndarray, place: np.ndarray) -> None:
        sums[:] += [np.histogram(place, edges, weights=weights)[0] for weights in (None, 1 - rel)]

    for index, rows in enumerate(rated.candidates):
        rel = rated.rel(index)[eligible(rows, config.select)]
        rel = rel if sources is None else rel[rel < least]
        add(rel, rel)
    if sources is not None:
        add(np.asarray(sources), np.maximum(np.asarray(sources), least))
    kept, false = np.cumsum(sums[:, ::-1], axis=1)[:, ::-1]
    lines = {"kept": (BLUE, kept), "expected false": (RED, false)}
    return Curves("What another threshold would keep", "select.reliability", "sources", x, lines, mark=least)


def _density_planes(rated: Rated, config: Config) -> Iterator[Plane]:
    """Each pair of the axes; a lone axis is set against the size of the detections."""
    names, fit = list(rated.space.axes), rated.fit
    if len(names) == 1:
        names, fit = [*names, "sum" if names == ["pix"] else "pix"], None

    def place(rows: np.ndarray) -> list[np.ndarray]:
        return [AXES[name].of(rows) for name in names]

    ends = [(part.min(axis=1), part.max(axis=1)) for _, part in _by_kind(rated, config, place) if part.size]
    ends = ends or [(np.zeros(len(names)), np.ones(len(names)))]
    low, high = np.min(ends, axis=(0, 1)), np.max(ends, axis=(0, 1))
    margin = np.where(high > low, 0.08 * (high - low), 0.5)
    limits, pairs = np.column_stack([low - margin, high + margin]), list(combinations(range(len(names)), 2))
    counts = _count(_by_kind(rated, config, place), limits, pairs)
    for (x, y), cells in zip(pairs, counts, strict=True):
        kernel = fit.covariance[np.ix_([x, y], [x, y])] if fit else None
        yield Plane("", AXES[names[x]].label, AXES[names[y]].label, limits[[x, y]], cells, kernel)


def _peak_plane(rated: Rated, config: Config, kernels: Sequence[Kernel]) -> Plane:
    def place(rows: np.ndarray) -> list[np.ndarray]:
        band = sum(n * ((rows["kernel_xy"] == k.fwhm) & (rows["kernel_z"] == k.width)) for n, k in enumerate(kernels))
        return [rows["peak_snr"], band + 0.15 + 0.7 * np.random.default_rng(0).random(len(rows))]

    threshold = config.detect.threshold
    limits = np.array([[threshold, PEAK_REACH * threshold], [0, len(kernels)]], float)
    (counts,) = _count(_by_kind(rated, config, place), limits, [(0, 1)])
    names = [f"{round(kernel.fwhm, 1):g} × {kernel.width}" for kernel in kernels]
    xlabel = "peak S/N (higher ones at the edge)"
    return Plane("Peaks by kernel", xlabel, "kernel (pixels × channels)", limits, counts, rows=names)


def _by_kind(
    rated: Rated, config: Config, place: Callable[[np.ndarray], list[np.ndarray]]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each partition, its detections' numbers in KINDS and their places, of shape (axes, detections)."""
    selected = selector(rated, config.select)
    for index, rows in enumerate(rated.candidates):
        positive, negative = (rated.space.counted(rows, sign) for sign in (1, -1))
        kind = positive * (1 + selected(rows, rated.rel(index)))
        with np.errstate(divide="ignore", invalid="ignore"):
            points = np.array(place(rows), float)
        shown = (positive | negative) & np.isfinite(points).all(axis=0)
        yield kind[shown], points[:, shown]


def _count(parts: Iterator[tuple[np.ndarray, np.ndarray]], limits: np.ndarray, pairs: list) -> np.ndarray:
    counts = np.zeros((len(pairs), len(KINDS) * CELLS**2), int)
    for kind, points in parts:
        cells = np.clip((points - limits[:, :1]) / np.diff(limits) * CELLS, 0, CELLS - 3).astype(int)
        for total, (x, y) in zip(counts, pairs, strict=True):
            total += np.bincount((kind * CELLS + cells[y]) * CELLS + cells[x], minlength=len(total))
    return counts.reshape(len(pairs), len(KINDS), CELLS, CELLS)


def _peak_counts(plane: Plane, bins: int = 48) -> Curves:
    negative, rejected, accepted = plane.counts.sum(axis=1).reshape(len(KINDS), bins, -1).sum(axis=2)
    totals = {"negative": negative, "positive": rejected + accepted, "accepted": accepted}
    lines = {kind: (KINDS[kind], total) for kind, total in totals.items()}
    return Curves("Peaks of either sign", plane.xlabel, "detections", centres(plane.limits[0], bins), lines, log=True)


def _skellam(values: np.ndarray, width: float = 0.25) -> Curves:
    edges = np.arange(-4, 4 + width, width)
    x = edges[1:] - width / 2
    lines = {
        "at negatives": (RED, np.histogram(values, edges)[0] / (max(len(values), 1) * width)),
        "unit Gaussian": (INK, np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)),
    }
    return Curves("", "(P − N) / √(P + N)", "probability density", x, lines, mark=0)
