"""The panels that show a cross-identification, after Derriere, Ott & Gastaud (2003). Offsets are in arcseconds."""

import numpy as np
from matplotlib.axes import Axes

MOST_POINTS = 30_000


def offsets(axes: Axes, x: np.ndarray, y: np.ndarray, matches: np.ndarray, radius: float, *, rolled: bool) -> None:
    """Every pair's offset, east and north unless `rolled`. `matches` lists the pairs to pick out."""
    shown = np.arange(0, len(x), len(x) // MOST_POINTS + 1)
    is_match = np.isin(shown, matches)
    size = np.clip(4000 / max(len(shown), 1), 1.5, 20)
    for pairs, colour, label in (shown[~is_match], "0.6", "other candidates"), (shown[is_match], "C0", "matches"):
        axes.scatter(x[pairs], y[pairs], size, colour, linewidths=0, label=label, rasterized=True)
    axes.legend(loc="upper right", markerscale=np.sqrt(20 / size))
    _offset_plane(axes, f"{len(x):,} pairs", radius, rolled)


def pattern(axes: Axes, title: str, image: np.ndarray, radius: float, *, rolled: bool) -> None:
    """A (y, x) image of the probability per square arcsecond, from −radius to radius."""
    drawn = axes.imshow(image, origin="lower", extent=(-radius, radius, -radius, radius), cmap="Blues", vmin=0)
    axes.figure.colorbar(drawn, ax=axes, label="Probability per square arcsecond", shrink=0.8)
    _offset_plane(axes, title, radius, rolled)


def _offset_plane(axes: Axes, title: str, radius: float, rolled: bool) -> None:
    (x, y), limits = ("detector x", "detector y") if rolled else ("east", "north"), (-radius, radius)
    axes.set(title=title, xlabel=f"Offset {x} (″)", ylabel=f"Offset {y} (″)", xlim=limits, ylim=limits, aspect=1)


def chance_model(
    axes: Axes, edges: np.ndarray, observed: np.ndarray, chance: np.ndarray, p: np.ndarray, *, peaked: bool
) -> None:
    """The pairs observed and expected by chance in bins of ρ, and the probability p(ρ) that one is proper."""
    axes.stairs(observed, edges, fill=True, alpha=0.4, label="observed")
    axes.stairs(chance, edges, color="k", linestyle="--", baseline=None, label="chance")
    meaning = "distance to the nearest peak" if peaked else "radius of a circle as large as the contour"
    axes.set(title="Pairs and the chance model", xlabel=f"ρ, {meaning} (″)", ylabel="Pairs")
    axes.set_xlim(0, edges[np.count_nonzero(chance) or 1])
    axes.legend(loc="upper right")
    right = axes.twinx()
    right.stairs(p, edges, color="C1", baseline=None)
    right.set_ylim(0, 1.02)
    right.set_ylabel("p(ρ)", color="C1")


def trade_off(axes: Axes, ranked: dict[str, np.ndarray], counterparts: float, adopted: tuple[float, float]) -> None:
    """Reliability against completeness, from the probabilities of each method's matches as its threshold loosens."""
    for method, probabilities in ranked.items():
        proper, shown = np.cumsum(probabilities), slice(None, None, len(probabilities) // 1000 + 1)
        reliability = proper / np.arange(1, len(proper) + 1)
        axes.plot(np.minimum(proper / counterparts, 1)[shown], reliability[shown], label=method)
    axes.plot(*adopted, "k*", markersize=12, label="adopted")
    axes.set(title="Estimated without truth", xlabel="Completeness", ylabel="Reliability")
    axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
    axes.legend(loc="lower right")
