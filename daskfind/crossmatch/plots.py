"""The paper's figures."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from daskfind.crossmatch.pattern import sigma_pattern
from daskfind.plots.figure import Figure

if TYPE_CHECKING:
    from daskfind.crossmatch.result import Match

MOST_POINTS = 30_000


def summary_figure(match: Match) -> Figure:
    figure = Figure(figsize=(11, 9), layout="constrained")
    for axes, draw in zip(figure.subplots(2, 2).flat, (_offsets, _pattern, _rho, _trade_off), strict=True):
        draw(axes, match)
    return figure


def _offset_plane(axes: Axes, match: Match, title: str) -> None:
    limits = -match.candidates.radius, match.candidates.radius
    x, y = ("detector x", "detector y") if match.pattern.rolled else ("east", "north")
    axes.set(title=title, xlabel=f"Offset {x} (″)", ylabel=f"Offset {y} (″)", xlim=limits, ylim=limits, aspect=1)


def _offsets(axes: Axes, match: Match) -> None:
    x, y, count = match.candidates.pairs["x"], match.candidates.pairs["y"], len(match.candidates)
    shown = np.arange(0, count, count // MOST_POINTS + 1)
    is_match = np.isin(shown, match.chosen)
    size = np.clip(4000 / max(len(shown), 1), 1.5, 20)
    for pairs, colour, label in (shown[~is_match], "0.6", "other candidates"), (shown[is_match], "C0", "matches"):
        axes.scatter(x[pairs], y[pairs], size, colour, linewidths=0, label=label, rasterized=True)
    axes.legend(loc="upper right", markerscale=np.sqrt(20 / size))
    _offset_plane(axes, match, f"{count:,} pairs")


def _pattern(axes: Axes, match: Match) -> None:
    radius = match.pattern.radius
    if match.method == "pattern":
        title, image = f"The {match.sigmas:g}σ pattern", sigma_pattern(match.pattern.counts, match.sigmas)
        image /= (2 * radius / len(image)) ** 2
    else:
        axis = np.linspace(-radius, radius, 301)
        title, image = "The smooth pattern", match.pattern.smooth.density(*np.meshgrid(axis, axis))
    if not match.related:
        title, image = "No pattern: the catalogues look unrelated", np.zeros_like(image)
    drawn = axes.imshow(image, origin="lower", extent=(-radius, radius, -radius, radius), cmap="Blues", vmin=0)
    axes.figure.colorbar(drawn, ax=axes, label="Probability per square arcsecond", shrink=0.8)
    _offset_plane(axes, match, title)


def _rho(axes: Axes, match: Match) -> None:
    validation = match.validation
    axes.stairs(validation.observed, validation.edges, fill=True, alpha=0.4, label="observed")
    axes.stairs(validation.chance, validation.edges, color="k", linestyle="--", baseline=None, label="chance")
    meaning = "distance to the nearest peak" if len(validation.peaks) else "radius of a circle as large as the contour"
    axes.set(title="Pairs and the chance model", xlabel=f"ρ, {meaning} (″)", ylabel="Pairs")
    axes.set_xlim(0, validation.edges[np.count_nonzero(validation.chance) or 1])
    axes.legend(loc="upper right")
    right = axes.twinx()
    right.stairs(validation.p, validation.edges, color="C1", baseline=None)
    right.set_ylim(0, 1.02)
    right.set_ylabel("p(ρ)", color="C1")


def _trade_off(axes: Axes, match: Match) -> None:
    """Each method's curve as its threshold loosens."""
    counterparts = max(match.estimate.fraction * match.candidates.covered, 1)
    for method, score in {"nearest": -match.candidates.separation, match.method: match.score}.items():
        best = match.candidates.best(score)
        proper = np.cumsum(match.probability[best[np.argsort(-score[best])]])
        shown = slice(None, None, len(best) // 1000 + 1)
        reliability = proper / np.arange(1, len(best) + 1)
        axes.plot(np.minimum(proper / counterparts, 1)[shown], reliability[shown], label=method)
    axes.plot(match.estimate.completeness, match.estimate.reliability, "k*", markersize=12, label="adopted")
    axes.set(
        title="Estimated without truth", xlabel="Completeness", ylabel="Reliability", xlim=(0, 1.02), ylim=(0, 1.02)
    )
    axes.legend(loc="lower right")
