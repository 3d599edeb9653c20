"""The figure of a combined catalogue."""

import numpy as np
from astropy.table import Table
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from daskfind.measure.columns import COLUMNS, Flag
from daskfind.plots.figure import Figure

MOST_POINTS = 50_000
COLOURS = 10  # in matplotlib's cycle; more runs share them, and go without a legend


def combined(table: Table) -> Figure:
    """Draw the sources on the sky and along the spectrum, in the colour of the run that measured them.

    Parameters
    ----------
    table : astropy.table.Table
        As `daskfind.combine` returns it.

    Returns
    -------
    matplotlib.figure.Figure
        Rings mark the sources that several runs found, and crosses those that an edge cuts.
    """
    figure = Figure(figsize=(12, 5.5), layout="constrained")
    figure.suptitle(f"{len(table):,} sources")
    table = table[:: len(table) // MOST_POINTS + 1]
    lon, lat = (
        table[next(n for n in names if n in table.colnames)] for names in (("ra", "l", "lon"), ("dec", "b", "lat"))
    )
    spectral = table[next(n for n in ("cz", *COLUMNS) if n in table.colnames and _is_spectral(table, n))]
    values = spectral.quantity.to("MHz") if spectral.name == "freq" else spectral.quantity
    centre = np.degrees(np.angle(np.exp(1j * np.radians(np.asarray(lon))).sum()))
    x = (np.asarray(lon) - centre + 180) % 360 - 180 + centre  # whole, also across 0°
    runs, run = np.unique(np.asarray(table["run"]), return_inverse=True)
    size, twice = np.clip(20_000 / max(len(table), 1), 1, 25), np.asarray(table["n_runs"]) > 1
    cut = np.asarray(table["flag"]) & (Flag.SKY_EDGE | Flag.SPECTRAL_EDGE) > 0

    labels = _label(lat.name, "deg"), f"{'cz' if spectral.name == 'cz' else _label(spectral.name, '')} ({values.unit})"
    for axes, y, label in zip(figure.subplots(1, 2, sharex=True), (np.asarray(lat), values.value), labels, strict=True):
        for colour in range(COLOURS):
            shown = run % COLOURS == colour
            axes.scatter(x[shown], y[shown], size, f"C{colour}", linewidths=0, rasterized=True)
        axes.scatter(x[twice], y[twice], 3 * size, "none", edgecolors="k", linewidths=size / 35, rasterized=True)
        axes.scatter(x[cut], y[cut], 2 * size, "k", marker="x", linewidths=size / 35, rasterized=True)
        axes.set(xlabel=_label(lon.name, "deg"), ylabel=label)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(value, 8) % 360:.8g}"))
        axes.locator_params(axis="x", nbins=6)
    figure.axes[0].invert_xaxis()
    names = [name.replace("$", r"\$") for name in runs.tolist()] if len(runs) <= COLOURS else []
    keys = [Line2D([], [], ls="", marker="o", color=f"C{k}") for k in range(len(names))]
    keys += [Line2D([], [], ls="", marker=marker, color="k", fillstyle="none") for marker in "ox"]
    figure.legend(keys, [*names, "in several runs", "cut by an edge"], loc="outside right upper")
    return figure


def _is_spectral(table: Table, name: str) -> bool:
    """cz serves unless some run lacks it."""
    return bool(np.isfinite(table["cz"]).all()) if name == "cz" else COLUMNS[name].unit == "spectral"


def _label(name: str, unit: str) -> str:
    return COLUMNS[name].description.removesuffix(" of the centroid") + f" ({unit})" * bool(unit)
