"""Each stage of a search as a dask array, of which each chunk is computed from its own surroundings alone."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from typing import Any

import numpy as np

from daskfind.config import Config
from daskfind.config.schema import Changes
from daskfind.core.arrays import look_up
from daskfind.core.files import folder_until_exit
from daskfind.core.lazy import lazy_array
from daskfind.core.mask import clip, paint
from daskfind.core.summary import html_summary
from daskfind.core.window import Grid, Window
from daskfind.detect import Finder, Split
from daskfind.detect.steps import Search
from daskfind.execution.budget import Budget
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import open_cube
from daskfind.merge import Candidates, Merged
from daskfind.pipeline import Plan
from daskfind.prepare import Prepared
lazy from daskfind.detect.definition import Stages

CHUNKS = (32, 256, 256)


def open_stages(
    cube: Any,
    *,
    header: Any = None,
    preset: str | None = None,
    config: Config | str | PathLike[str] | None = None,
    settings: Changes | None = None,
    scratch: str | PathLike[str] | None = None,
) -> LazyStages:
    """The stages of a search that has not been run, as lazy arrays. Only the noise is measured now.

    Parameters
    ----------
    cube, header, preset, config, settings
        As for `daskfind.find`.
    scratch : path, optional
        Where to make the folder that holds the noise until Python exits. A cluster's workers must be able to reach it.

    Returns
    -------
    LazyStages
    """
    config = Config.choose(preset, config, settings)
    cube = open_cube(cube, header, beam=config.input.beam or None)
    split = Split(Budget.settle(None, None, math.prod(cube.shape)))
    plan = Plan(cube, config, Workspace(folder_until_exit(scratch)), split).ready()
    plan[Finder]
    plan.work.compute()
    return LazyStages(plan)


class LazyStages:
    """Dask arrays of the shape of `cube`, in the order of the method. Slice one, then `compute` it.

    They are the arrays of the dask-image engine.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, self.cube, self.kernels = plan, plan[Prepared].measured, plan[Finder].kernels
        self.config = plan.config
        self._search = plan[Finder].search(range(len(self.kernels)))

    @cached_property
    def prepared(self) -> Any:
        """The cube as it is searched: flagged, without baselines, and divided by the noise if that is scaled."""
        return self._lazy("prepared", self._search.cube.read, np.float32)

    @cached_property
    def smoothed(self) -> list[Any]:
        """An array for each of `kernels`."""
        cube, steps = self._search.cube, self._search.steps[: len(self.kernels)]
        # Only replacement makes a kernel depend on those before it. Each reads no more halo than it needs.
        searches = (Search(cube, steps[n if s.replacement is None else 0 : n + 1]) for n, s in enumerate(steps))
        return [self._engine(search).last_smoothed.trimmed for search in searches]

    @cached_property
    def mask(self) -> Any:
        """The voxels that exceed the threshold in any smoothed cube."""
        return self._engine(replace(self._search, opening=False)).mask.trimmed

    @cached_property
    def opened(self) -> Any:
        """The mask as it is linked: after opening, `input.mask` and positivity, as far as they are set."""
        return self._engine(self._search).opened.trimmed

    @cached_property
    def labels(self) -> Any:
        """Each detection's row among the candidates, counted from 1, or 0 where `filter` has cut it.

        Only the whole cube can say what belongs together, so the first use runs detection if that is not done.
        """
        plan = self._plan
        candidates = plan[Candidates]
        plan.work.compute()
        return self._lazy("labels", partial(_labels, plan[Merged], candidates), np.int32)

    def _engine(self, search: Search) -> Stages:
        return Stages(search, Grid(self.cube.shape, CHUNKS))

    def _lazy(self, name: str, read: Callable[[Window], np.ndarray], dtype: type) -> Any:
        return lazy_array(read, self.cube.shape, dtype, name=name, chunks=CHUNKS)

    def _repr_html_(self) -> str:
        facts = {"Shape (z, y, x)": str(self.cube.shape)}
        facts |= {"Kernels": self._plan.describe()["kernels"], "Arrays": "prepared, smoothed, mask, opened, labels"}
        return html_summary(facts.items())


def _labels(merged: Merged, candidates: Candidates, window: Window) -> np.ndarray:
    labels = np.zeros(window.shape, np.int32)
    for block in merged.mask.grid.touching(window):
        runs = clip(merged.mask.stored[block]["runs"], window)
        firsts, runs["label"], before = merged.owners(block)[runs["label"] - 1], 0, 0
        for rows in candidates:
            if len(rows) and (near := (firsts >= rows["first"][0]) & (firsts <= rows["first"][-1])).any():
                runs["label"][near] = look_up(rows["first"], before + 1 + np.arange(len(rows)), firsts[near])
            before += len(rows)
        labels += paint(runs, window)
    return labels
