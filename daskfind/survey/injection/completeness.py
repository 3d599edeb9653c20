"""Completeness and flux bias in bins of S/N, line width and size."""

import numpy as np
from astropy.table import Table
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from daskfind.core.constants import MAD_TO_STD
from daskfind.plots.figure import Figure

AGAINST = {"snr": "S/N", "line_width": "line width (km/s)", "size": "diameter (beams)"}
BINS = 8
COLUMNS = (
    "against",
    "low",
    "high",
    "injected",
    "found",
    "completeness",
    "err_completeness",
    "flux_ratio",
    "err_flux_ratio",
)


def completeness(galaxies: Table) -> Table:
    """A row for each bin of each quantity. `flux_ratio` is the median of measured over true flux. Errors are 1σ."""
    rows, ratios = [], np.asarray(galaxies["f_sum"]) / np.asarray(galaxies["flux"])
    for name in AGAINST:
        values = np.asarray(galaxies[name])
        edges = np.geomspace(values.min(), values.max(), BINS + 1)
        bins = np.searchsorted(edges[1:-1], values)
        for n in np.unique(bins):
            count, found = np.count_nonzero(bins == n), ratios[(bins == n) & galaxies["found"]]
            share = len(found) / count
            wilson = np.sqrt(count * share * (1 - share) + 0.25) / (count + 1)
            rows.append((name, edges[n], edges[n + 1], count, len(found), share, wilson, *_median(found)))
    return Table(rows=rows, names=COLUMNS)


def _median(values: np.ndarray) -> tuple[float, float]:
    if len(values) < 3:
        return np.nan, np.nan
    median = float(np.median(values))
    return median, np.sqrt(np.pi / 2 / len(values)) * MAD_TO_STD * np.median(abs(values - median))


def plot(galaxies: Table, table: Table) -> Figure:
    figure = Figure(figsize=(11, 6), layout="constrained")
    axes = figure.subplots(2, len(AGAINST), sharex="col", sharey="row")
    for (top, bottom), (name, label) in zip(axes.T, AGAINST.items(), strict=True):
        bins = table[table["against"] == name]
        centres = np.sqrt(bins["low"] * bins["high"])
        top.errorbar(centres, bins["completeness"], bins["err_completeness"], fmt="o-")
        bottom.plot(galaxies[name], np.asarray(galaxies["f_sum"]) / np.asarray(galaxies["flux"]), ".", c="0.8", ms=3)
        bottom.axhline(1, c="0.3", lw=0.8)
        bottom.errorbar(centres, bins["flux_ratio"], bins["err_flux_ratio"], fmt="o-", c="C1")
        bottom.set(xscale="log", xlabel=label)
        bottom.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=ScalarFormatter())
        bottom.xaxis.set_minor_formatter(NullFormatter())
    axes[0, 0].set(ylabel="completeness", ylim=(-0.03, 1.05))
    axes[1, 0].set(ylabel="measured / true flux", ylim=(0, 2))
    return figure
