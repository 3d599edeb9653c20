"""The stored plan of a search in tiles, its phases, and the merge."""

import logging
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from daskfind.config import Config
from daskfind.core.errors import DaskfindError
from daskfind.core.files import remove
from daskfind.core.stored import CHECKSUMS, Stored
from daskfind.core.window import Grid, Triple, triple
from daskfind.detect import Blocks, Detected, Engine, Split
from daskfind.execution.folder import RunFolder
from daskfind.execution.workspace import Job, Workspace
from daskfind.io.cube import Cube
from daskfind.pipeline import Plan
from daskfind.run import Run
from daskfind.search import admit, complete, plan_search
from daskfind.tiles.products import Writing
from daskfind.tiles.workspace import TileWorkspace

log = logging.getLogger(__name__)

MAX_TILES = 100_000
LAST_PHASE = "products"
_SMALLEST_SIDE = 8


@dataclass(frozen=True)
class Tiles:
    """A search in `count` tiles. Tile k owns the tasks k, k + count, ... of each job."""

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
        """Plan a search and store the plan.

        Parameters
        ----------
        cube, out : path
            The cube, and the folder for the results. Every tile must see both under these paths.
        config : Config
            The settings.
        count : int
            The number of tiles.
        engine, block, memory, threads, overwrite
            As for `daskfind.find`. The memory and the threads are those of one tile.
        """
        if not 1 <= count <= MAX_TILES:
            raise DaskfindError(f"the count of tiles must be from 1 to {MAX_TILES:,}, not {count}")
        plan, folder = plan_search(cube, out, config, engine=engine, block=block, memory=memory, threads=threads)
        if block is None and (len(plan[Blocks].grid) < count or "block" not in folder.record()):
            plan = _spread(plan, count)
        with folder.locked():
            admit(plan, folder, overwrite=overwrite)
            _remove_damaged(folder)
            for job in _jobs_to_detection(plan.ready()):
                if job.name == "unpack":  # like the copy of a gzipped cube: not for tiles to race over
                    job(0)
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
        """Open a stored plan.

        Parameters
        ----------
        out : path
            The folder for the results.
        name : str, optional
            The cube's name, where the folder holds the plans of several.
        memory : str, optional
            The budget of this process, such as "4GB", in place of the plan's.
        threads : int, optional
            In place of the plan's.
        """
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
        """The work that can be shared, in order. Each phase needs all of those before it.

        Up to detection a phase is a job. The later jobs depend on what is detected, so there a phase is a stage.
        """
        *earlier, detect = _jobs_to_detection(self.plan)
        shared = dict.fromkeys(job.name for job in earlier if job.stored.count > 1)
        return [*shared, detect.name, *self._later_stages, LAST_PHASE]

    def run(self, tile: int, phase: str | int = "detect", *, every: int | None = None) -> None:
        """Do a tile's share of a phase, after whatever is missing of the phases before it.

        Parameters
        ----------
        tile : int
            From 0 to `count` - 1.
        phase : str or int
            One of `phases`, or its place among them.
        every : int, optional
            Also do the tiles `tile + every`, `tile + 2 * every` and so on.
        """
        if not 0 <= tile < self.count:
            raise DaskfindError(f"there is no tile {tile}: the plan has the tiles 0 to {self.count - 1}")
        if every is not None and every < 1:
            raise DaskfindError(f"every must be at least 1, not {every}")
        names = {str(key): name for number, name in enumerate(self.phases) for key in (number, name)}
        if (name := names.get(str(phase))) is None:
            raise DaskfindError(f"there is no phase {phase}: choose from {', '.join(self.phases)}, numbered from 0")
        with self.folder.locked(shared=True):
            if not self._is_finished():
                self._run(range(tile, self.count, every or self.count), name)
        log.info("Tile %d has finished %s", tile, name)

    def missing(self) -> list[int]:
        """The tiles that have yet to finish detection."""
        if self._is_finished():
            return []
        return sorted({index % self.count for index in _jobs_to_detection(self.plan.ready())[-1].stored.missing()})

    def merge(self, *, overwrite: bool = False) -> Run:
        """Do whatever the tiles have left of the phases after detection, and move the products into place.

        Parameters
        ----------
        overwrite : bool
            Replace the results of another search of this cube.
        """
        if missing := self.missing():
            raise DaskfindError(f"{len(missing)} of {self.count} tiles are missing: {_ranges(missing)}")
        folder, record = self.folder, self.folder.record()
        plan, work = self._plan_of(range(self.count))
        if (writing := Writing(plan, folder, self.count)).files.exists():
            with folder.locked():
                writing.forget_damaged()
                if writing.stored.missing():
                    _remove_damaged(folder)
                    writing.write(work, whole=True)
            folder = writing.adopting()
        # Leave to overwrite is for the results that were there when the plan was made, and no later ones.
        return complete(self.plan, folder, overwrite=overwrite or record.get("search") in record["tiles"]["replaces"])

    @property
    def _later_stages(self) -> dict[str, int]:
        """The places of the stages after detection that have jobs."""
        stages = list(enumerate(self.plan.stages))
        detection = max(place for place, stage in stages if stage.gives is Detected)
        return {stage.name: place for place, stage in stages[detection + 1 :] if Workspace in stage.needs}

    def _is_finished(self) -> bool:
        return self.folder.is_finished((self.plan.request, self.plan.version))

    def _plan_of(self, tiles: range) -> tuple[Plan, TileWorkspace]:
        work = TileWorkspace(self.folder.work, tiles, self.count, threads=self.plan.split.budget.threads)
        return _TilePlan(self.plan.ready().cube, self.plan.config, work, self.plan.split), work

    def _run(self, tiles: range, phase: str) -> None:
        plan, work = self._plan_of(tiles)
        if phase == LAST_PHASE:
            return Writing(plan, self.folder, self.count).write(work, whole=False)
        if phase not in self._later_stages:
            return work.compute_own([job for job in _jobs_to_detection(plan) if job.name == phase][-1])
        for _ in range(self._later_stages[phase] + 1):
            earlier = len(work.jobs)
            plan.declare_next()
        for job in work.jobs[earlier:]:
            if job.stored.count > 1:  # a single task is left to the first tile that needs it
                work.compute_own(job)


class _TilePlan(Plan):
    """Gives a tile's workspace to the stages, which ask for theirs by its exact type."""

    def __init__(self, cube: Cube, config: Config, work: TileWorkspace, split: Split) -> None:
        super().__init__(cube, config, work, split)
        self._known[Workspace] = work


def _jobs_to_detection(plan: Plan) -> list[Job]:
    blocks = plan[Detected].blocks
    return plan.work.jobs[: 1 + [job.stored for job in plan.work.jobs].index(blocks)]


def _remove_damaged(folder: RunFolder) -> None:
    """Tiles never delete what others may be reading, so this is done for them while none runs."""
    for job in folder.work.glob("*-*/"):
        if any(job.glob(f"*/{CHECKSUMS}")):
            for damaged in Stored(job, 0).damaged():
                log.warning("%s is damaged, and is computed again", damaged)
                remove(damaged)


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
