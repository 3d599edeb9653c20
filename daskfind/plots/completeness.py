"""What `inject` measured."""

import numpy as np
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, NullFormatter

from daskfind.plots.figure import Figure

_AGAINST = {"snr": "S/N", "line_width": "line width (km/s)", "size": "diameter (beams)"}


def completeness(galaxies: Table, bins: Table, grid: Table) -> Figure:
    """Draw completeness and flux bias against S/N, line width and size, and completeness against flux and width.

    Parameters
    ----------
    galaxies, bins, grid : astropy.table.Table
        An `Injection`'s `galaxies`, `completeness` and `grid`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure = Figure(figsize=(11, 9.5), layout="constrained")
    upper, lower = np.ravel(np.array(figure.subfigures(2, height_ratios=[5, 3])))
    axes = upper.subplots(2, len(_AGAINST), sharex="col", sharey="row")
    for (top, bottom), (name, label) in zip(axes.T, _AGAINST.items(), strict=True):
        own = bins[bins["against"] == name]
        centres = np.sqrt(own["low"] * own["high"])
        top.errorbar(centres, own["completeness"], own["err_completeness"], fmt="o-")
        bottom.plot(galaxies[name], np.asarray(galaxies["f_sum"]) / np.asarray(galaxies["flux"]), ".", c="0.8", ms=3)
        bottom.axhline(1, c="0.3", lw=0.8)
        bottom.errorbar(centres, own["flux_ratio"], own["err_flux_ratio"], fmt="o-", c="C1")
        bottom.set(xscale="log", xlabel=label)
        _label_plainly(bottom.xaxis)
    axes[0, 0].set(ylabel="completeness", ylim=(-0.03, 1.05))
    axes[1, 0].set(ylabel="measured / true flux", ylim=(0, 2))
    plane, curves = lower.subplots(1, 2)
    _draw_plane(plane, galaxies, grid)
    _draw_curves(curves, grid)
    for axis in plane.xaxis, plane.yaxis, curves.xaxis:
        _label_plainly(axis)
    return figure


def _label_plainly(axis: Axis) -> None:
    axis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())


def _draw_plane(axes: Axes, galaxies: Table, grid: Table) -> None:
    """The galaxies by flux and width, and the fitted flux at which half are found."""
    for found, marker, colour, label in (True, "o", "C0", "found"), (False, "x", "C3", "missed"):
        some = galaxies[galaxies["found"] == found]
        axes.scatter(some["w50"], some["flux"], s=9, c=colour, marker=marker, lw=0.8, label=label)
    if "flux_50" in grid.meta:
        widths = np.array([galaxies["w50"].min(), galaxies["w50"].max()])
        half = grid.meta["flux_50"] * (widths / grid.meta["pivot_kms"]) ** grid.meta["slope"]
        axes.plot(widths, half, c="k", label="half complete")
    axes.set(xscale="log", yscale="log", xlabel="w50 (km/s)", ylabel=f"true flux ({galaxies['flux'].unit})")
    axes.legend(fontsize="small")


def _draw_curves(axes: Axes, grid: Table) -> None:
    for n, row in enumerate(grid.group_by("w50_low").groups):
        flux, label = (
            np.sqrt(row["flux_low"] * row["flux_high"]),
            "{:.0f} to {:.0f} km/s".format(*row["w50_low", "w50_high"][0]),
        )
        axes.errorbar(flux, row["completeness"], row["err_completeness"], fmt="o", c=f"C{n}", ms=4, label=label)
        axes.plot(flux, row["fitted"], c=f"C{n}", lw=1)
    axes.set(xscale="log", xlabel=f"true flux ({grid['flux_low'].unit})", ylabel="completeness", ylim=(-0.03, 1.05))
    axes.legend(fontsize="small")
