"""`find`: from a cube to a catalogue."""

import logging
import math
from os import PathLike
from pathlib import Path
from typing import Any

from daskfind.config import Config
from daskfind.config.schema import Changes
from daskfind.core.errors import DaskfindError
from daskfind.core.files import folder_until_exit
from daskfind.core.window import Triple
from daskfind.detect import Engine
from daskfind.execution.budget import Budget
from daskfind.execution.folder import RunFolder
from daskfind.io.cube import open_cube
from daskfind.measure import measure
from daskfind.merge import gather_candidates
from daskfind.plan import Plan
from daskfind.products.everything import expected_products, write_all
from daskfind.refine import refine
from daskfind.reliability import declare_reliability, select_sources
from daskfind.run import Run

log = logging.getLogger(__name__)


def find(
    cube: Any,
    out: str | PathLike[str] | None = None,
    *,
    header: Any = None,
    preset: str | None = None,
    config: Config | str | PathLike[str] | None = None,
    settings: Changes | None = None,
    engine: Engine = "fused",
    block: Triple | None = None,
    memory: str | int | None = None,
    threads: int | None = None,
    overwrite: bool = False,
) -> Run:
    """Search a cube, on the active `distributed.Client` if there is one and on local threads otherwise.

    `cube` is whatever `open_cube` takes; an array needs its `header`. The products go into the folder `out`, or else
    into a temporary one that lasts until Python exits. The settings are a `preset`, changed by a TOML file
    `config` (or given whole as a `Config`), then by `settings` such as `{"detect.threshold": 4.5}`.
    `block` (z, y, x) follows from `memory`, the budget of each process such as "2GB", unless it is given; neither
    changes the results. The same call again resumes; replacing finished results needs `overwrite`.
    """
    plan, folder = plan_search(
        open_cube(cube, header),
        folder_until_exit() if out is None else out,
        Config.choose(preset, config, settings),
        engine=engine,
        block=block,
        memory=memory,
        threads=threads,
    )
    return complete(plan, folder, overwrite=overwrite)


def plan_search(
    cube: Any,
    out: str | PathLike[str],
    config: Config,
    *,
    engine: Engine,
    block: Triple | None,
    memory: str | int | None,
    threads: int | None,
) -> tuple[Plan, RunFolder]:
    """What `find` would do, and where. Nothing is read but headers, and nothing is written."""
    cube = open_cube(cube, beam=config.input.beam or None)
    folder = RunFolder(Path(out).expanduser().absolute(), config.output.name or cube.name)
    budget = Budget.settle(memory, threads, math.prod(cube.shape))
    earlier = folder.record().get("block")
    return Plan.make(cube, config, folder.work, budget, engine=engine, block=block, earlier_block=earlier), folder


def complete(plan: Plan, folder: RunFolder, *, overwrite: bool) -> Run:
    """Do whatever part of a plan is not done yet."""
    with folder.locked():
        if folder.is_finished(plan.identity):
            log.info("%s: nothing to do, the results in %s are up to date", folder.name, folder.out)
            return Run(folder)
        admit(plan, folder, overwrite=overwrite)
        run = _search(plan.ready(), folder)
        folder.update(finished=plan.identity)
        run.plan.work.prune()
        return run


def admit(plan: Plan, folder: RunFolder, *, overwrite: bool) -> None:
    """Refuse a search that would harm files or cannot finish, before it starts."""
    products = expected_products(folder, plan.config)
    for path in plan.inputs:
        if any(path.is_relative_to(product.resolve()) for product in products):
            raise DaskfindError(f"the input {path} would be overwritten: choose another folder or output.name")
    if not overwrite:
        folder.refuse_replacing(plan.identity, products)
    plan.require_disk()
    folder.update(block=plan.grid.block)


def _search(plan: Plan, folder: RunFolder) -> Run:
    work, config = plan.work, plan.config
    work.compute()  # prepare, noise, detect, merge
    candidates = gather_candidates(work, plan.merged, plan.finder, config.filter)
    rated = declare_reliability(work, candidates, plan.space, plan.finder)
    sources = select_sources(work, plan.merged, rated, config.select)
    sources = refine(work, plan.finder, sources)
    catalogue = measure(work, plan.prepared.measured, sources, config)

    warnings = [*plan.cube.axes.warnings, *plan.finder.levels.warnings, *rated.warnings]
    for warning in warnings:
        log.warning("%s: warning: %s", folder.name, warning)
    catalogue.meta["warnings"] = warnings
    catalogue["rel"].description = "; ".join([catalogue["rel"].description, *rated.warnings])

    folder.clear_products(expected_products(folder, config), sparing=plan.inputs)
    run = Run.store(folder, plan, rated, sources, catalogue)
    folder.update(products=[path.name for path in write_all(run)])
    return run
