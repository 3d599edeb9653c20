"""One search as independent jobs that share only a folder. Each tile does its share of the search's own tasks."""

import logging
import random
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from daskfind.config import Config
from daskfind.core.errors import DaskfindError
from daskfind.core.window import Grid, Triple, triple
from daskfind.detect import Blocks, Detected, Engine, Split
from daskfind.execution.folder import RunFolder
from daskfind.execution.workspace import Job, Workspace
from daskfind.pipeline import Plan
from daskfind.run import Run
from daskfind.search import admit, complete, plan_search

log = logging.getLogger(__name__)

MAX_TILES = 100_000
_SMALLEST_SIDE = 8


@dataclass(frozen=True)
class Tiles:
    """A search in `count` tiles. Tile k owns the tasks k, k + count, ... of each stage up to detection."""

    plan: Plan
    folder: RunFolder
    count: int

    @classmethod
    def create(
        cls,
        cube: str | PathLike[str],
        out: str | PathLike[str],
        config: Config,
        *,
        count: int,
        engine: Engine = "fused",
        block: Triple | None = None,
        memory: str | int | None = None,
        threads: int | None = None,
        overwrite: bool = False,
    ) -> Tiles:
        """Store the plan in `out`. The `memory` and `threads` are those of one tile."""
        if not 1 <= count <= MAX_TILES:
            raise DaskfindError(f"the count of tiles must be from 1 to {MAX_TILES:,}, not {count}")
        plan, folder = plan_search(cube, out, config, engine=engine, block=block, memory=memory, threads=threads)
        if block is None and (len(plan[Blocks].grid) < count or "block" not in folder.record()):
            plan = _spread(plan, count)
        with folder.locked():
            admit(plan, folder, overwrite=overwrite)
            ready = plan.ready()
            for stage in _until(ready, "detect"):
                if stage.name == "unpack":  # like the copy of a gzipped cube: not for tiles to race over
                    stage(0)
            resources = {"memory": memory, "threads": plan.split.budget.threads if memory else threads}
            search = {
                "cube": str(plan.cube.path),
                "settings": config.flat(),
                "engine": engine,
                "block": plan[Blocks].grid.block,
            }
            replaces = [folder.record().get("search"), None] if overwrite else []
            folder.update(
                tiles={
                    "count": count,
                    "identity": [plan.request, plan.version],
                    "replaces": replaces,
                    **search,
                    **resources,
                }
            )
        return cls(plan, folder, count)

    @classmethod
    def open(
        cls, out: str | PathLike[str], name: str | None = None, *, memory: str | None = None, threads: int | None = None
    ) -> Tiles:
        """The plan stored in `out`, with other `memory` or `threads` if they are given."""
        folder = RunFolder.existing(Path(out).expanduser(), name)
        if (stored := folder.record().get("tiles")) is None:
            raise DaskfindError(f"{out} holds no plan of tiles: make one with `daskfind tiles plan`")
        plan, _ = plan_search(
            stored["cube"],
            folder.out,
            Config.plain(stored["settings"]),
            engine=stored["engine"],
            block=triple(stored["block"]),
            memory=memory or stored["memory"],
            threads=stored["threads"] if threads is None else threads,
        )
        if [plan.request, plan.version] != stored["identity"]:
            raise DaskfindError(f"{stored['cube']} or a file that goes with it has changed: plan the tiles again")
        return cls(plan, folder, stored["count"])

    @property
    def phases(self) -> list[str]:
        """The stages worth sharing, in order. Each needs all of those before it."""
        *earlier, detect = _until(self.plan, "detect")
        return [*dict.fromkeys(stage.name for stage in earlier if stage.stored.count > 1), detect.name]

    def run(self, tile: int, phase: str | int = "detect") -> None:
        """Do a tile's share of a phase, given by name or number, after whatever is missing of the stages before it."""
        if not 0 <= tile < self.count:
            raise DaskfindError(f"there is no tile {tile}: the plan has the tiles 0 to {self.count - 1}")
        names = {str(key): name for number, name in enumerate(self.phases) for key in (number, name)}
        if str(phase) not in names:
            raise DaskfindError(f"there is no phase {phase}: choose from {', '.join(self.phases)}, numbered from 0")
        with self.folder.locked(shared=True):
            plan = self.plan.ready()
            *earlier, last = _until(plan, names[str(phase)])
            if self.folder.is_finished((plan.request, plan.version)) or not self._share(last, tile):
                log.info("Tile %d has nothing left to do in %s", tile, last.name)
                return
            work = Workspace(plan.work.folder, threads=plan.work.threads)
            for stage in earlier:
                work.map(stage.name, stage, self._share(stage, tile))
                # In an order of its own, so that tiles which run side by side seldom do the same task.
                rest = stage.stored.missing()
                work.map(stage.name, stage, random.Random(tile).sample(rest, len(rest)))
            work.map(last.name, last, self._share(last, tile))
        log.info("Tile %d has finished %s", tile, last.name)

    def missing(self) -> list[int]:
        """The tiles that have yet to finish."""
        if self.folder.is_finished((self.plan.request, self.plan.version)):
            return []
        return sorted({index % self.count for index in _until(self.plan.ready(), "detect")[-1].stored.missing()})

    def merge(self, *, overwrite: bool = False) -> Run:
        """Join the tiles' detections, and do the rest of the search."""
        if missing := self.missing():
            raise DaskfindError(f"{len(missing)} of {self.count} tiles are missing: {_ranges(missing)}")
        record = self.folder.record()
        # Leave to overwrite is for the results that were there when the plan was made, and no later ones.
        return complete(
            self.plan, self.folder, overwrite=overwrite or record.get("search") in record["tiles"]["replaces"]
        )

    def _share(self, stage: Job, tile: int) -> list[int]:
        return [index for index in stage.stored.missing() if index % self.count == tile]


def _until(plan: Plan, name: str) -> list[Job]:
    """The stages up to and including the last one of that name."""
    plan[Detected]
    stages = plan.work.jobs
    return stages[: 1 + max(place for place, stage in enumerate(stages) if stage.name == name)]


def _spread(plan: Plan, count: int) -> Plan:
    """The plan with blocks that suit `count` processes, and with one for each where the cube is large enough."""

    def remade(block: Triple | None) -> Plan:
        split = Split(replace(plan.split.budget, processes=count), plan.split.engine, block)
        return Plan(plan.cube, plan.config, Workspace(plan.work.folder, threads=plan.work.threads), split)

    block = list(remade(None)[Blocks].grid.block)
    while len(Grid(plan[Blocks].grid.shape, triple(block))) < count and max(block) >= 2 * _SMALLEST_SIDE:
        block[block.index(max(block))] = (max(block) + 1) // 2
    return remade(triple(block))


def _ranges(numbers: list[int]) -> str:
    """As Slurm's --array takes them: 0,2,5-9."""
    have = set(numbers)
    firsts, lasts = ([n for n in numbers if n + step not in have] for step in (-1, 1))
    spans = zip(firsts, lasts, strict=True)
    return ",".join(f"{a}-{b}" if b > a + 1 else ",".join(map(str, range(a, b + 1))) for a, b in spans)
