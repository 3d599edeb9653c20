"""Rating peaks that were not detections of their own, such as a dwarf within the detection of a spiral."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from daskfind.core.stored import Stored
from daskfind.detect import Kernel
from daskfind.execution.workspace import Workspace
from daskfind.reliability import peaks
from daskfind.reliability.space import Rows
from daskfind.reliability.stage import Rated, fit_peaks


@dataclass(frozen=True)
class PeakRating:
    """Gives the reliability of rows with `peak_snr`, `kernel_xy` and `kernel_z`, of which a source needs `least`."""

    model: Stored | None
    kernels: Sequence[Kernel]
    threshold: float
    least: float

    @classmethod
    def declare(cls, work: Workspace, rated: Rated, least: float) -> PeakRating:
        candidates, model = rated.candidates, rated.model
        if model and rated.settings.method != "peaks":
            model = work.declare("peak-odds", partial(fit_peaks, candidates, rated.space, rated.settings), 1)
        return cls(model, candidates.kernels, candidates.threshold, least)

    def __call__(self, rows: Rows, *, echo: np.ndarray | bool = False) -> np.ndarray:
        if self.model is None:
            return np.ones(len(rows["peak_snr"]))
        return peaks.rate(rows, self.model[0]["odds"], self.kernels, self.threshold, echo=echo)
