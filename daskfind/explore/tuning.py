"""Rating and selecting a finished search's candidates again."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from astropy.table import Table

from daskfind.config.schema import Changes
from daskfind.core.arrays import columns_of
from daskfind.core.errors import DaskfindError
from daskfind.core.files import folder_until_exit
from daskfind.core.mask import moved
from daskfind.core.summary import html_summary
from daskfind.execution.workspace import Workspace
from daskfind.measure.catalogue import pixel_origin
from daskfind.pipeline import Plan
from daskfind.prepare import Prepared
from daskfind.reliability import Rated, rate, selector

SHOWN = "x", "y", "z", "n_pix", "snr", "peak_snr", "kernel_xy", "kernel_z", "rel"


def some_candidates(plan: Plan, rated: Rated, choose: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Table:
    """What `choose(rows, rel)` picks from each partition, with `rel`, and with the catalogue's pixel coordinates."""
    kept, rels = [], []
    for index, rows in enumerate(rated.candidates):
        chosen = choose(rows, rated.rel(index))
        kept.append(rows[chosen])
        rels.append(rated.rel(index)[chosen])
    columns = columns_of(np.concatenate(kept)) | {"rel": np.concatenate(rels)}
    return Table(moved(columns, pixel_origin(plan[Prepared].measured, plan.config.measure)))


class Tuning:
    """A run's candidates under other `reliability` and `select` settings. Its `config` is ready for `find`."""

    def __init__(self, plan: Plan, rated: Rated, settings: Changes) -> None:
        self.plan, self.config = plan, plan.config.updated(settings)
        self.changes = self.config.differences(plan.config)
        for name in self.changes:
            if not name.startswith(("reliability.", "select.")):
                raise DaskfindError(f"{name} needs a new search: only reliability.* and select.* can be retuned")
        self.rated = rated
        if self.config.reliability != rated.settings:
            work = Workspace(folder_until_exit(), local=True)
            self.rated = rate.declare(work, rated.candidates, plan[Prepared], self.config.reliability)
            work.compute()

    @cached_property
    def selected(self) -> Table:
        """The candidates that pass, as they were detected: neither segmented nor measured."""
        table = some_candidates(self.plan, self.rated, selector(self.rated, self.config.select))
        return table[[name for name in SHOWN if name in table.colnames]]

    def _repr_html_(self) -> str:
        facts = {"Selected candidates": len(self.selected), **self.changes}
        if self.config.reliability.enable:
            facts["Expected false"] = f"{np.sum(1 - self.selected['rel']):.2f}"
        return html_summary([*facts.items(), *(("Warning", warning) for warning in self.rated.warnings)])
