"""A finished search, opened from its folder."""

from copy import deepcopy
from functools import cache, cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Column, Table
from astropy.units import Unit

from daskfind.config import Config
from daskfind.config.schema import Changes
from daskfind.core.errors import DaskfindError
from daskfind.core.files import folder_until_exit
from daskfind.core.lazy import lazy_array
from daskfind.core.mask import Mask, Sources
from daskfind.core.stored import Stored
from daskfind.core.summary import html_summary
from daskfind.core.window import Grid, Triple, triple
from daskfind.detect import Blocks, Finder, Kernel, Split
from daskfind.execution.budget import Budget
from daskfind.execution.folder import RunFolder
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Axes, Cube, open_cube
from daskfind.merge import Candidates
from daskfind.pipeline import Plan
from daskfind.prepare import Prepared
from daskfind.reliability import Listing, Rated, space_for
lazy from daskfind.explore import LazyStages, Tuning

_unit = cache(Unit)  # parsing is slow, and `combine` opens thousands of runs


def open_run(out: str | PathLike[str], name: str | None = None) -> Run:
    """Open the results of a finished search.

    Parameters
    ----------
    out : path
        The folder that `find` wrote into.
    name : str, optional
        The cube's name, where the folder holds the searches of several.
    """
    folder = RunFolder.existing(Path(out).expanduser(), name)
    if not folder.record().get("finished"):
        raise DaskfindError(f"the search of {folder.name} in {out} is not finished: run it again to resume")
    return Run(folder)


class Run:
    """The results of one search. Only `plan`, `cube`, `rated`, `stages` and `retune` need the searched cube.

    If another search replaces it in its folder, whatever has not been read by then raises `DaskfindError`.
    """

    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.name = folder, folder.name
        record = folder.record()
        self._search, self._results = record["search"], record["results"]

    @classmethod
    def store(cls, folder: RunFolder, plan: Plan) -> Run:
        """Record where the results of a computed plan are, so that they open without it."""
        rated, sources, catalogue = plan[Rated], plan[Sources], plan[Table]
        stored: dict[str, Stored[Any] | None] = {
            "candidates": rated.candidates.stored,
            "model": rated.model,
            "rel": rated.stored,
            "mask": sources.mask.stored,
            "sources": sources.stored,
            "catalogue": plan.work.keep("catalogue", {"catalogue": catalogue.as_array()}),
        }
        signs = sum(np.bincount(rows["f_sum"] > 0, minlength=2) for rows in rated.candidates)
        cube, axes = plan.cube.path, plan[Prepared].measured.axes
        assert cube is not None
        results = {
            "cube": cube.name if cube.parent.samefile(folder.work) else str(cube),  # its own copy moves with the folder
            "identity": plan.cube.identity[0],
            "settings": plan.config.flat(),
            "engine": plan.split.engine,
            "block": plan[Blocks].grid.block,
            "grid": [sources.mask.grid.shape, sources.mask.grid.block],
            "margins": [sources.mask.margin, sources.mask.margin_z],
            "kernels": [(kernel.fwhm, kernel.width) for kernel in rated.candidates.kernels],
            "stored": {role: [part.folder.name, part.count, True] for role, part in stored.items() if part},
            "candidates": np.asarray(signs).tolist(),
            "meta": dict(catalogue.meta),
            "notes": plan.notes,
            "header": [axes.cards, None if axes.beams is None else axes.beams.tolist()],
            "columns": {c.name: [c.unit and str(c.unit), c.description, dict(c.meta)] for c in catalogue.itercols()},
        }
        folder.update(results=results)
        run = cls(folder)
        vars(run).update(plan=plan, rated=rated, catalogue=catalogue, config=plan.config)
        return run

    @cached_property
    def catalogue(self) -> Table:
        """The sources, with units."""
        rows = self._stored("catalogue")[0]["catalogue"]
        columns = [
            Column(rows[name], name, unit=unit and _unit(unit), description=description, meta=meta)
            for name, (unit, description, meta) in self._results["columns"].items()
        ]
        return Table(columns, meta=deepcopy(self._results["meta"]), copy=False)

    @property
    def candidates(self) -> Any:
        """Every detection, negative and rejected ones too, as a dask dataframe."""
        return self.listing.frame

    @property
    def mask(self) -> Any:
        """The source ids by voxel, as a dask array."""
        return lazy_array(self.sources.mask.read, self.sources.mask.grid.shape, np.int32, name="mask")

    @cached_property
    def config(self) -> Config:
        """The settings of the search. Steps that were added to daskfind after it ran are off."""
        return Config.plain(self._results["settings"])

    @property
    def warnings(self) -> list[str]:
        return self._results["meta"]["warnings"]

    @property
    def files(self) -> list[Path]:
        """The products."""
        return [self.folder.out / name for name in self._record()["products"]]

    @cached_property
    def sources(self) -> Sources:
        """The sparse mask and the bounds of its sources."""
        return Sources(
            self._stored("sources"),
            Mask(Grid(*map(triple, self._results["grid"])), self._stored("mask"), "runs", *self._results["margins"]),
        )

    @cached_property
    def plan(self) -> Plan:
        """The stages of the search, of which the preparation and the noise are ready to read."""
        cube = self._open_cube()
        split = Split(Budget.unlimited(), self._results["engine"], triple(self._results["block"]))
        plan = Plan(cube, self.config, Workspace(self.folder.work), split)
        plan[Finder]
        if any(job.stored.missing() or job.stored.damaged() for job in plan.work.jobs):
            # An earlier version stored them, or they are damaged. Looking at a run must not change it.
            plan = Plan(cube, self.config, Workspace(folder_until_exit(), local=True), split)
            plan[Finder]
            plan.work.compute()
        return plan

    @property
    def cube(self) -> Cube:
        """The cube as the sources were measured on it."""
        self._record()
        return self.plan[Prepared].measured

    @cached_property
    def axes(self) -> Axes:
        """The coordinates and the beam of what was searched. Only a run of format 1 needs its cube for them."""
        if "header" not in self._results:
            return self.cube.axes
        cards, beams = self._results["header"]
        return Axes(cards, None if beams is None else np.array(beams))

    @property
    def shape(self) -> Triple:
        """The voxels (z, y, x) that were searched."""
        return triple(self._results["grid"][0])

    @property
    def origin(self) -> Triple:
        """The pixel (z, y, x) that the catalogue gives to the first voxel of the mask."""
        region = self.config.input.region if self.config.measure.offset else ()
        return triple(region[::2] or (0, 0, 0))

    @cached_property
    def rated(self) -> Rated:
        """The candidates with their reliabilities."""
        model, settings = self._stored("model") if "model" in self._results["stored"] else None, self.config.reliability
        return Rated(self._candidates, space_for(self.cube, settings), settings, model, self._stored("rel"))

    @property
    def expected_false(self) -> float | None:
        """How many of the sources are expected to be noise; None without reliabilities."""
        return float(np.sum(1 - self.catalogue["rel"])) if self.config.reliability.enable else None

    @property
    def detections(self) -> tuple[int, int]:
        """The numbers of negative and of positive candidates."""
        return tuple(self._results["candidates"])

    @cached_property
    def stages(self) -> LazyStages:
        """The prepared and smoothed cubes, the masks and the labels, as lazy dask arrays."""
        return LazyStages(self.plan)

    def retune(self, settings: Changes) -> Tuning:
        """Rate and select again under other settings, leaving the run as it is.

        To keep the choice, call `find(cube, out, config=tuning.config, overwrite=True)`, which reuses the detection.

        Parameters
        ----------
        settings : dict
            Changes to `reliability.*` and `select.*`, such as ``{"select.reliability": 0.9}``.
        """
        return Tuning(self.plan, self.rated, settings)

    def summary(self) -> str:
        """What the command prints at the end of a search."""
        negative, positive = self.detections
        sources = f"{len(self.catalogue):,} source{'s' * (len(self.catalogue) != 1)}"
        lines = [f"{self.name}: {sources}, from {positive:,} positive and {negative:,} negative detections"]
        if self.expected_false is not None:
            lines.append(f"  expected number of false sources: {self.expected_false:.2f}")
        return "\n".join([*lines, *(f"  {line}" for line in (*self.notes, *self.files))])

    @property
    def notes(self) -> list[str]:
        """What the stages did that a user should know of, such as a flaw that was taken out."""
        return self._results.get("notes", [])

    def __repr__(self) -> str:
        return f"<Run {self.name!r}: {len(self.catalogue)} sources in {self.folder.out}>"

    def _repr_html_(self) -> str:
        negative, positive = self.detections
        facts = {"Run": self.name, "Sources": len(self.catalogue)}
        facts["Detections"] = f"{positive:,} positive, {negative:,} negative"
        if self.expected_false is not None:
            facts["Expected false"] = f"{self.expected_false:.2f}"
        facts |= {"Folder": self.folder.out, "Files": ", ".join(path.name for path in self.files)}
        remarks = [*(("Note", note) for note in self.notes), *(("Warning", warning) for warning in self.warnings)]
        return html_summary([*facts.items(), *remarks])

    @property
    def listing(self) -> Listing:
        """The candidates as users see them, a partition at a time."""
        return Listing(self._candidates, self._stored("rel"), self._stored("sources"), self.origin)

    @property
    def _candidates(self) -> Candidates:
        kernels = [Kernel(fwhm, width) for fwhm, width in self._results["kernels"]]
        return Candidates(self._stored("candidates"), kernels, self.config.detect.threshold)

    def _record(self) -> dict[str, Any]:
        if (record := self.folder.record()).get("search") != self._search:
            raise DaskfindError(f"this Run is out of date: another search replaced it in {self.folder.out}")
        return record

    def _stored(self, role: str) -> Stored[Any]:
        self._record()
        if file := self._results.get("tables", {}).get(role):
            return Workspace(folder_until_exit()).keep(role, {role: np.load(self.folder.work / file)})
        name, count, checked = self._results["stored"][role]
        return Stored(self.folder.work / name, count, checked)

    def _open_cube(self) -> Cube:
        self._record()
        path = self.folder.work / self._results["cube"]
        cube, identity = open_cube(path, beam=self.config.input.beam or None), self._results["identity"]
        # Where no identity was recorded, a cube that has not been written since the search must be the same.
        changed = cube.fingerprint != identity if identity else path.stat().st_mtime > self.folder.written
        if changed and path.parent != self.folder.work:
            raise DaskfindError(f"{path} has changed since it was searched")
        cube.identity = (identity or cube.fingerprint,)
        return cube
