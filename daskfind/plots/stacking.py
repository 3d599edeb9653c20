"""The mean spectrum that `stack` made."""

import math

import numpy as np
from astropy.table import Table

from daskfind.core.uncertainty import with_error
from daskfind.plots.figure import Figure

BINS_PER_WINDOW = 8
_PANELS = {"flux": ("f_sum", "mean flux density"), "mass": ("m_hi", "mean H I mass")}


def stacked(table: Table) -> Figure:
    """Draw a stack in flux and, for H I, in mass, over its control. The window is shaded.

    Parameters
    ----------
    table : astropy.table.Table
        As `stack` returns or writes it. Narrow channels are averaged for the figure.

    Returns
    -------
    matplotlib.figure.Figure
    """
    meta, panels = table.meta, [name for name in _PANELS if name in table.colnames]
    step = max(round(meta["width"] / BINS_PER_WINDOW / (table["velocity"][1] - table["velocity"][0])), 1)

    def binned(name: str) -> np.ndarray:
        values = np.ma.filled(table[name], np.nan)
        return np.asarray(values[len(values) % step // 2 :][: len(values) // step * step]).reshape(-1, step).mean(1)

    # Neighbouring channels share noise, so the control says how far averaging them lowers it.
    scores = binned("control_flux") / binned("err_control_flux")
    scores = scores[np.isfinite(scores)]
    narrowing = math.sqrt(np.mean(scores**2) if len(scores) > BINS_PER_WINDOW else 1 / step)
    figure = Figure(figsize=(8, 0.8 + 3 * len(panels)), layout="constrained")
    velocity, grid = binned("velocity"), figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, name in zip(grid, panels, strict=True):
        (total, label), error = _PANELS[name], binned(f"err_{name}") * narrowing
        axes.axvspan(-meta["width"] / 2, meta["width"] / 2, color="C1", alpha=0.15, lw=0)
        axes.fill_between(velocity, -error, error, step="mid", color="0.85", label="±1σ")
        axes.step(velocity, binned(f"control_{name}"), where="mid", c="0.45", lw=0.8, label="empty places")
        axes.step(velocity, binned(name), where="mid", c="C0", label=f"{meta['stacked']} targets")
        unit = meta["unit"] if name == "flux" else "M☉"
        axes.set_title(f"{with_error(meta[total], meta[f'err_{total}'])} {unit}", loc="left")
        axes.set_ylabel(f"{label} ({table[name].unit if name == 'flux' else 'M☉ per km/s'})")
    grid[0].legend(frameon=False)
    grid[-1].set_xlabel("rest-frame velocity from the target (km/s)")
    return figure
