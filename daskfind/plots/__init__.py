"""Figures of a search. Each function returns a matplotlib Figure and leaves pyplot alone.

`contents`, `scales`, `framing`, `backdrop` and the `*_data` modules say what is drawn, and need no matplotlib: the
report draws from them too.
"""

lazy from daskfind.plots.charts import reliability
lazy from daskfind.plots.sky import channel, moments, noise
lazy from daskfind.plots.sources import channel_maps, overlay, source

__all__ = ["channel", "channel_maps", "moments", "noise", "overlay", "reliability", "source"]
