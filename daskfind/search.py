"""`find`: from a cube to a catalogue and its products."""

import copy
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
from daskfind.detect import Blocks, Engine, Split
from daskfind.edits import read_edits
from daskfind.execution.budget import Budget, require_disk
from daskfind.execution.folder import RunFolder
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import open_cube
from daskfind.pipeline import Plan
from daskfind.products import product_paths, write_products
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
    """Search a cube for sources, on the active `distributed.Client` if there is one and on local threads otherwise.

    The same call again resumes an interrupted search, and brings back products that were deleted.

    Parameters
    ----------
    cube : path, array, SpectralCube or Cube
        Whatever `open_cube` takes.
    out : path, optional
        The folder for the products. By default, a temporary one that lasts until Python exits.
    header : astropy.io.fits.Header, dict, WCS or path, optional
        The header of an array, or of Zarr from another program.
    preset : {"deep", "serra2012"}, optional
        The settings to start from; "deep" by default.
    config : path or Config, optional
        A TOML file that changes the preset, or all settings at once.
    settings : dict, optional
        Further changes, such as ``{"detect.threshold": 4.5}``.
    engine : {"fused", "dask-image"}
        The compiled detection, or its slow definition as lazy dask arrays.
    block : (int, int, int), optional
        The voxels (z, y, x) that one task detects in. By default they follow from `memory`. No result depends on it.
    memory : str or int, optional
        The budget of each process, such as "2GB", or in bytes.
    threads : int, optional
        By default, one for each core that the memory allows.
    overwrite : bool
        Replace the results of another search of this cube in `out`.

    Returns
    -------
    Run
        The catalogue, the mask and the candidates.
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
    """What `find` would do with these arguments, and where. Nothing is written."""
    cube = copy.copy(open_cube(cube, beam=config.input.beam or None))
    cube.identity = (cube.fingerprint,)  # plain text, which the run's record can hold
    folder = RunFolder(Path(out).expanduser().absolute(), config.output.name or cube.name)
    budget = Budget.settle(memory, threads, math.prod(cube.shape))
    split = Split(budget, engine, block, earlier=folder.record().get("block"))
    plan = Plan(cube, config, Workspace(folder.work, threads=budget.threads), split)
    plan[Blocks]  # a search that cannot run is refused now
    if config.input.edits:
        read_edits(config.input.edits)
    return plan, folder


def complete(plan: Plan, folder: RunFolder, *, overwrite: bool) -> Run:
    """Do whatever part of a plan is not done yet."""
    search = plan.request, plan.version
    with folder.locked():
        if folder.is_finished(search) and not overwrite:
            log.info("%s: nothing to do, the results in %s are up to date", folder.name, folder.out)
            return Run(folder)
        admit(plan, folder, overwrite=overwrite)
        plan = plan.ready()
        while plan.declare_next():
            pass
        plan.work.compute()
        folder.begin_products(search, replacing=product_paths(folder, plan.config) * overwrite, sparing=plan.inputs)
        run = Run.store(folder, plan)
        for warning in run.warnings:
            log.warning("%s: warning: %s", folder.name, warning)
        write_products(run, replace=overwrite)
        folder.update(finished=True)
        plan.work.prune()
        return run


def admit(plan: Plan, folder: RunFolder, *, overwrite: bool) -> None:
    """Refuse a search that would harm files or cannot finish, before it starts."""
    products = product_paths(folder, plan.config)
    for path in plan.inputs:
        if any(path.is_relative_to(product.resolve()) for product in products):
            raise DaskfindError(f"the input {path} would be overwritten: choose another folder or output.name")
    if not overwrite:
        folder.refuse_replacing((plan.request, plan.version), products)
    require_disk(folder.work, plan.disk)
    folder.update(block=plan[Blocks].grid.block)
