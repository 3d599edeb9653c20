"""A finished search, opened from its folder."""

from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Column, Table

from daskfind.config import Config
from daskfind.config.schema import Changes
from daskfind.core.errors import DaskfindError
from daskfind.core.files import atomic
from daskfind.core.lazy import lazy_array
from daskfind.core.mask import Mask, Sources
from daskfind.core.summary import html_summary
from daskfind.core.window import Grid, triple
from daskfind.execution.budget import Budget
from daskfind.execution.folder import RunFolder
from daskfind.execution.store import Stored, save_array
from daskfind.explore import LazyStages, Tuning
from daskfind.io.cube import Cube, open_cube
from daskfind.merge import Candidates
from daskfind.plan import Plan
from daskfind.reliability import Rated


def open_run(out: str | PathLike[str], name: str | None = None) -> Run:
    """The finished search in a folder; `name` is the cube's, where the folder holds several."""
    folder = RunFolder.existing(Path(out), name)
    if not folder.record().get("finished"):
        raise DaskfindError(f"the search of {folder.name} in {out} is not finished: run it again to resume")
    return Run(folder)


class Run:
    """The results of a search. Only `plan`, `cube`, `rated`, `stages` and `retune` need the searched cube."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.name = folder.name
        self._record = folder.record()["results"]

    @classmethod
    def store(cls, folder: RunFolder, plan: Plan, rated: Rated, sources: Sources, catalogue: Table) -> Run:
        stages = {
            "candidates": rated.candidates.stored,
            "model": rated.model,
            "rel": rated.stored,
            "mask": sources.mask.stored,
        }
        for name, rows in {"sources": sources.table, "catalogue": catalogue.as_array()}.items():
            with atomic(folder.work / f"{name}.npy") as path:
                save_array(path, rows)
        signs = sum(np.bincount(rows["f_sum"] > 0, minlength=2) for rows in rated.candidates)
        cube = plan.cube.path
        assert cube is not None
        is_own_copy = cube.parent.samefile(folder.work)  # and so moves with the folder
        record = {
            "cube": cube.name if is_own_copy else str(cube),
            "copy_of": plan.cube.identity if is_own_copy else None,
            "settings": plan.config.flat(),
            "engine": plan.engine,
            "grid": [plan.grid.shape, plan.grid.block],
            "detected": repr(plan.merged.joined),
            "stages": {role: [repr(stored), stored.count] for role, stored in stages.items() if stored},
            "candidates": np.asarray(signs).tolist(),
            "meta": dict(catalogue.meta),
            "columns": {c.name: [c.unit and str(c.unit), c.description, dict(c.meta)] for c in catalogue.itercols()},
        }
        folder.update(results=record)
        run = cls(folder)
        vars(run).update(plan=plan, rated=rated, catalogue=catalogue, config=plan.config)
        return run

    @cached_property
    def catalogue(self) -> Table:
        """The sources, with units."""
        rows = np.load(self.folder.work / "catalogue.npy")
        columns = [
            Column(rows[name], name, unit=unit, description=description, meta=meta)
            for name, (unit, description, meta) in self._record["columns"].items()
        ]
        return Table(columns, meta=self._record["meta"])

    @property
    def candidates(self) -> Any:
        """Every detection, negative and rejected ones too, as a dask dataframe."""
        import dask.dataframe as dd

        return dd.read_parquet([str(self.folder.product("candidates.parquet"))], split_row_groups=True)

    @property
    def mask(self) -> Any:
        """The source ids by voxel, as a dask array."""
        return lazy_array(self.sources.mask.read, self.sources.mask.grid.shape, np.int32, name="mask")

    @cached_property
    def config(self) -> Config:
        return Config().updated(self._record["settings"])

    @property
    def warnings(self) -> list[str]:
        return self._record["meta"]["warnings"]

    @property
    def files(self) -> list[Path]:
        return [self.folder.out / name for name in self.folder.record()["products"]]

    @cached_property
    def sources(self) -> Sources:
        grid = Grid(*map(triple, self._record["grid"]))
        return Sources(np.load(self.folder.work / "sources.npy"), Mask(grid, self._stored("mask")))

    @cached_property
    def plan(self) -> Plan:
        cube = open_cube(self.folder.work / self._record["cube"], beam=self.config.input.beam or None)
        cube.identity = tuple(self._record["copy_of"] or cube.identity)
        block, engine = triple(self._record["grid"][1]), self._record["engine"]
        plan = Plan.make(cube, self.config, self.folder.work, Budget.unlimited(), engine=engine, block=block)
        if repr(plan.merged.joined) != self._record["detected"]:
            raise DaskfindError(f"{cube.path} has changed since it was searched")
        return plan

    @property
    def cube(self) -> Cube:
        """The cube as the sources were measured on it."""
        return self.plan.prepared.measured

    @cached_property
    def rated(self) -> Rated:
        model = self._stored("model") if "model" in self._record["stages"] else None
        return Rated(
            Candidates(self._stored("candidates")), self.plan.space, self.config.reliability, model, self._stored("rel")
        )

    @property
    def expected_false(self) -> float | None:
        """How many of the sources are expected to be noise; None without reliabilities."""
        return float(np.sum(1 - self.catalogue["rel"])) if self.config.reliability.enable else None

    @property
    def detections(self) -> tuple[int, int]:
        """The numbers of negative and of positive candidates."""
        return tuple(self._record["candidates"])

    @cached_property
    def stages(self) -> LazyStages:
        """The prepared and smoothed cubes, the masks and the labels, as lazy dask arrays."""
        return LazyStages(self.plan)

    def retune(self, settings: Changes) -> Tuning:
        """Rate and select again with changes such as `{"select.reliability": 0.9}`, leaving the run as it is.

        To keep the choice, call `find(cube, out, config=tuning.config, overwrite=True)`, which reuses the detection.
        """
        return Tuning(self.plan, self.rated.candidates, settings)

    def summary(self) -> str:
        negative, positive = self.detections
        sources = f"{len(self.catalogue):,} source{'s' * (len(self.catalogue) != 1)}"
        lines = [f"{self.name}: {sources}, from {positive:,} positive and {negative:,} negative detections"]
        if self.expected_false is not None:
            lines.append(f"  expected number of false sources: {self.expected_false:.2f}")
        return "\n".join([*lines, *(f"  {path}" for path in self.files)])

    def __repr__(self) -> str:
        return f"<Run {self.name!r}: {len(self.catalogue)} sources in {self.folder.out}>"

    def _repr_html_(self) -> str:
        negative, positive = self.detections
        facts = {"Run": self.name, "Sources": len(self.catalogue)}
        facts["Detections"] = f"{positive:,} positive, {negative:,} negative"
        if self.expected_false is not None:
            facts["Expected false"] = f"{self.expected_false:.2f}"
        facts |= {"Folder": self.folder.out, "Files": ", ".join(path.name for path in self.files)}
        return html_summary([*facts.items(), *(("Warning", warning) for warning in self.warnings)])

    def _stored(self, role: str) -> Stored:
        name, count = self._record["stages"][role]
        return Stored(self.folder.work / name, count)
