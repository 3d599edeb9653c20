"""Figures of a search. Each function returns a matplotlib Figure and leaves pyplot alone."""

lazy from daskfind.plots.charts import reliability
lazy from daskfind.plots.sky import channel, moments, noise, source

__all__ = ["channel", "moments", "noise", "reliability", "source"]
