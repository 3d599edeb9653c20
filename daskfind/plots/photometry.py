"""The spectra that `photometry` took."""

import math
from collections.abc import Sequence

import numpy as np
from astropy.table import Table

from daskfind.plots.figure import Figure

PANELS, ACROSS = 20, 5


def spectra(table: Table, rows: Sequence[int] | None = None) -> Figure:
    """Draw the spectra of targets, each with its window shaded.

    Parameters
    ----------
    table : astropy.table.Table
        As `photometry` returns it.
    rows : sequence of int, optional
        The rows to draw, from 0. By default, the twenty of the highest signal-to-noise ratio.

    Returns
    -------
    matplotlib.figure.Figure
    """
    snr, velocity = np.asarray(table["snr"]), table.meta["velocity"].value
    if rows is None:
        rows = np.argsort(-snr)[: min(PANELS, np.isfinite(snr).sum())].tolist()
    across, down = int(np.clip(len(rows), 1, ACROSS)), max(math.ceil(len(rows) / ACROSS), 1)
    figure = Figure(figsize=(1 + 2.6 * across, 0.8 + 1.9 * down), layout="constrained")
    for n, number in enumerate(rows):
        row, axes = table[number], figure.add_subplot(down, across, n + 1)
        axes.axvspan(-row["window"] / 2, row["window"] / 2, color="C1", alpha=0.15, lw=0)
        axes.axhline(0, c="0.5", lw=0.6)
        axes.step(velocity, row["spectrum"], where="mid", lw=0.8)
        flag = f", flag {row['flag']}" if row["flag"] else ""
        axes.set_title(f"row {number}: S/N {snr[number]:.1f}{flag}", fontsize="medium")
        axes.set_xlim(velocity[0], velocity[-1])
    figure.supxlabel("rest-frame velocity from the target (km/s)" if len(rows) else "no target was measured")
    figure.supylabel(f"flux density ({table['spectrum'].unit})")
    return figure
