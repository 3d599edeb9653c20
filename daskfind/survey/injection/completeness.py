"""Completeness and flux bias in bins of S/N, line width and size."""

import numpy as np
from astropy.table import Table

from daskfind.core.constants import MAD_TO_STD

AGAINST = "snr", "line_width", "size"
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
            count, found = int(np.sum(bins == n)), ratios[(bins == n) & galaxies["found"]]
            share = len(found) / count
            rows.append(
                (name, edges[n], edges[n + 1], count, len(found), share, share_error(share, count), *_median(found))
            )
    return Table(rows=rows, names=COLUMNS)


def share_error(share: float, count: int) -> float:
    """Half of Wilson's 1σ interval for a share of `count` trials, which is not zero where all or none succeed."""
    return np.sqrt(count * share * (1 - share) + 0.25) / (count + 1)


def _median(values: np.ndarray) -> tuple[float, float]:
    if len(values) < 3:
        return np.nan, np.nan
    median = float(np.median(values))
    return median, np.sqrt(np.pi / 2 / len(values)) * MAD_TO_STD * np.median(abs(values - median))
