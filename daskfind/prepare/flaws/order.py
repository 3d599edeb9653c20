"""The order in which flaws are taken out."""

from dataclasses import dataclass
from functools import partial

from daskfind.config.prepare import Continuum, Flaws
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.prepare.flaws.channels import BlankUseless, WeighChannels
from daskfind.prepare.flaws.kinds import Mending
from daskfind.prepare.flaws.layout import Layout
from daskfind.prepare.flaws.mend import MendBlocks, summarise
from daskfind.prepare.flaws.milky_way import declare_milky_way
from daskfind.prepare.flaws.residuals import declare_residuals
from daskfind.prepare.flaws.sweep import sweep_block
from daskfind.prepare.steps import Step, then


@dataclass(frozen=True)
class Mended:
    """A cube without its flaws, in its own units.

    Attributes
    ----------
    searched, measured : Cube
        The cube for each use. Only the measured one has its channels weighed and interpolated, by `weighing`.
    hidden : tuple
        Steps that blank what is not to be searched. They come after the noise has been measured.
    steps : tuple
        The steps that can tell what they did.
    """

    searched: Cube
    measured: Cube
    hidden: tuple[Step, ...] = ()
    steps: tuple[Mending, ...] = ()
    weighing: WeighChannels | None = None


def declare_flaws(work: Workspace, cube: Cube, flaws: Flaws, continuum: Continuum) -> Mended:
    """Declare the jobs that find a cube's flaws, and wrap the cube in the steps that take them out."""
    if not any(dict(flaws).values()) and continuum.mode != "auto":
        return Mended(cube, cube)
    layout = Layout.of(cube)
    swept = work.declare("flaws", partial(sweep_block, cube, layout, flaws), len(layout.blocks))
    summary = work.declare("flaws-summary", partial(summarise, swept, layout), 1)
    blocks = MendBlocks(layout, swept, summary, cube.origin)
    cube = then(cube, blocks, *[BlankUseless(summary)] * flaws.channels)
    steps: list[Mending] = [blocks]

    hidden: list[Step] = []
    if flaws.milky_way and (galaxy := declare_milky_way(work, cube, layout, swept)):
        cube = then(cube, galaxy.level)
        hidden.append(galaxy.blank)
        steps.append(galaxy)

    searched = measured = cube
    if continuum.mode == "auto":
        residuals = declare_residuals(work, then(cube, *hidden), layout, swept, summary)
        searched = then(cube, residuals)
        measured = searched if continuum.measured else cube
        steps.append(residuals)

    if weighing := WeighChannels(measured, summary) if flaws.channels else None:
        measured = then(measured, weighing)
        steps.append(weighing)
    return Mended(searched, measured, tuple(hidden), tuple(steps), weighing)
