"""Drawing charts, and the figure of the reliabilities."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from daskfind.explore import Tuning
from daskfind.plots.contents import BLUE, INK, KINDS, Curves, Plane, centres
from daskfind.plots.figure import Figure
from daskfind.plots.reliability_data import reliability_charts, thresholds
from daskfind.run import Run

CONTOURS = np.array([0.04, 0.2, 0.6])
"""As shares of the highest density of negative detections."""
DARK_RED = "#7d1410"


def sheet(width: float, height: float, *, right: float = 0.5, gap: float = 0.3) -> Figure:
    """An empty figure with its margins in inches. Layout engines draw all twice, and misjudge sky axes."""
    figure = Figure((width, height), dpi=90)
    figure.subplots_adjust(1 / width, 0.65 / height, 1 - right / width, 1 - 0.45 / height, wspace=gap, hspace=0.3)
    return figure


def reliability(result: Run | Tuning) -> Figure:
    """Draw the negative, positive and accepted detections in the planes in which they were rated.

    For the `density` method, this is the figure of Serra, Jurek & Flöer 2012: contours of both signs' densities under
    the kernel, and the Skellam histogram. For `peaks`, it is peak S/N by kernel, and what each threshold would keep.

    Parameters
    ----------
    result : Run or Tuning
        A finished search, or what its `retune` returned.

    Returns
    -------
    matplotlib.figure.Figure
    """
    charts = reliability_charts(result.rated, result.config, result.rated.candidates.kernels)
    if result.config.reliability.enable and result.config.reliability.method == "peaks":
        sources = result.catalogue["rel"] if isinstance(result, Run) else None
        charts.append(thresholds(result.rated, result.config, sources))
    columns = min(len(charts), 4)
    rows = -(-len(charts) // columns)
    figure = sheet(4.1 * columns, 4.3 * rows, right=0.15)
    for number, chart in enumerate(charts):
        axes = figure.add_subplot(rows, columns, number + 1)
        if isinstance(chart, Curves):
            draw_curves(axes, chart)
        else:
            _draw_plane(axes, chart, legend=number == 0)
    return figure


def draw_curves(axes: Axes, chart: Curves) -> None:
    """Draw a chart of lines, with its names and its legend."""
    for name, (colour, values) in chart.lines.items():
        axes.plot(chart.x, values, color=colour, drawstyle="steps-mid", linewidth=1.3, label=name)
    if chart.mark is not None:
        axes.axvline(chart.mark, color=INK, linestyle=":", linewidth=1)
    if chart.log:
        axes.set(ylim=(0.5, 2 * max(values.max(initial=1) for _, values in chart.lines.values())), yscale="log")
        axes.yaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_locator=NullLocator())
    else:
        axes.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    if len(chart.lines) > 1:
        low, high = axes.get_ylim()
        axes.set_ylim(low, high + 0.15 * (high - low))
        axes.legend(loc="upper right", fontsize="small", framealpha=0.8, edgecolor="none")
    axes.margins(x=0)
    _name(axes, chart)


def _draw_plane(axes: Axes, plane: Plane, *, legend: bool) -> None:
    x, y = (centres(limits, plane.counts.shape[1]) for limits in plane.limits)
    size = np.interp(np.count_nonzero(plane.counts), [500, 10_000], [3.5, 1.5])
    negative, rejected, accepted = plane.counts.sum(axis=(1, 2))
    totals = negative, rejected + accepted, accepted
    for (name, colour), counts, total, layer in zip(KINDS.items(), plane.counts, totals, (1, 0, 3), strict=True):
        j, i = np.nonzero(counts)
        axes.plot(x[i], y[j], "o", color=colour, ms=size + layer / 3, mew=0, zorder=layer, label=f"{name} ({total:,})")
    if plane.kernel is not None and negative:
        densities = _densities(plane, plane.kernel)
        for density, colour in zip(densities, (DARK_RED, BLUE), strict=True):
            axes.contour(x, y, density, CONTOURS * densities[0].max(), colors=colour, linewidths=0.7, zorder=2)
    if plane.rows:
        step = -(-len(plane.rows) // 24)
        axes.set_yticks(np.arange(0.5, len(plane.rows), step), plane.rows[::step], fontsize="x-small")
    else:
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
    if legend:
        corner: Any = "upper right" if plane.rows else "lower right"
        axes.legend(loc=corner, fontsize="small", framealpha=0.8, edgecolor="none", handletextpad=0)
    axes.set(xlim=plane.limits[0], ylim=plane.limits[1])
    _name(axes, plane)


def _densities(plane: Plane, kernel: np.ndarray) -> np.ndarray:
    """The negative and the positive counts, convolved with the kernel, which is widened by a cell."""
    cells = plane.counts.shape[1]
    size, cell = (3 * cells // 2,) * 2, np.diff(plane.limits) / cells
    (xx, xy), (_, yy) = kernel / (cell * cell.T) + np.eye(2)
    u, v = np.fft.rfftfreq(size[1]), np.fft.fftfreq(size[0])[:, None]
    taper = np.exp(-2 * np.pi**2 * (xx * u**2 + 2 * xy * u * v + yy * v**2))
    counts = np.array([plane.counts[0], plane.counts[1:].sum(axis=0)], np.float32)
    return np.fft.irfft2(np.fft.rfft2(counts, size) * taper.astype(np.float32), size)[:, :cells, :cells]


def _name(axes: Axes, chart: Plane | Curves) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5]))
    axes.set(xlabel=chart.xlabel, ylabel=chart.ylabel)
    axes.set_title(chart.title, y=1)  # a given place spares measuring the axes
