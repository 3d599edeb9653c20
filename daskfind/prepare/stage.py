"""The order of preparation."""

from dataclasses import dataclass
from functools import partial, reduce
from operator import or_

import astropy.units as u
import numpy as np

from daskfind.config.prepare import Continuum, Flag, Flaws, Input, Ripple, Scale
from daskfind.core.errors import DaskfindError
from daskfind.core.window import Window
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.prepare import flags
from daskfind.prepare.continuum import declare_polynomials
from daskfind.prepare.flaws import Flaw, Mended, declare_flaws
from daskfind.prepare.noise import Field, declare_auto_field, declare_field, declare_local
from daskfind.prepare.side import Combine, open_side
from daskfind.prepare.steps import Invert, Step, Unscaled, as_layer, then


@dataclass(frozen=True)
class Prepared:
    """The cube as later stages read it, once the declared stages have been computed.

    Attributes
    ----------
    searched : Cube
        With flags, weights and baselines applied and its flaws taken out, divided by `noise`.
    measured : Cube
        With the same flags and baselines, and without the same flaws, in the cube's own units.
    mask : Cube or None
        The input mask.
    noise : Field or None
        The noise that `scale` fitted.
    odd_channels, odd_pixels
        The steps of `flag.auto`.
    noise_unit : astropy unit
        The unit of the cube whose noise is fitted. Noise and weights from files leave it none.
    mended : Mended or None
        The steps that took out flaws.
    """

    searched: Cube
    measured: Cube
    mask: Cube | None = None
    noise: Field | None = None
    odd_channels: flags.BlankChannels | None = None
    odd_pixels: flags.BlankPixels | None = None
    noise_unit: u.UnitBase = u.one
    mended: Mended | None = None

    @property
    def notes(self) -> list[str]:
        """A line for each kind of flaw that was taken out, with where and how much."""
        return [note for step in (self.mended.steps if self.mended else ()) for note in step.notes]

    def touched(self, window: Window) -> Flaw:
        """The flag bits of the flaws that were taken out inside a window, such as a source's bounds."""
        return reduce(or_, (step.touched(window) for step in (self.mended.steps if self.mended else ())), Flaw(0))

    @property
    def error_factors(self) -> np.ndarray:
        """For each channel of `measured`, what it adds to the error of a sum, over what `noise` would add.

        It is 1 except in channels that were weighed or interpolated, whose neighbours then count for more.
        """
        weighing = self.mended and self.mended.weighing
        return weighing.errors if weighing else np.ones(self.measured.shape[0])

    @property
    def flagged_channels(self) -> np.ndarray:
        """The channels that `flag.auto` flagged."""
        return self.odd_channels.channels if self.odd_channels else np.empty(0, int)

    @property
    def flagged_pixels(self) -> np.ndarray:
        """The pixels that `flag.auto` flagged, as rows of (y, x)."""
        return np.argwhere(self.odd_pixels.flagged) if self.odd_pixels else np.empty((0, 2), int)


@stage(version=4)
def prepare(
    work: Workspace,
    cube: Cube,
    given: Input,
    flag: Flag,
    flaws: Flaws,
    continuum: Continuum,
    scale: Scale,
    ripple: Ripple,
) -> Prepared:
    """Declare the jobs that fit each step's model, each to the cube as the steps before it have left it."""
    cube = _region(cube, given.region)
    side = partial(open_side, work, like=cube)
    mended = declare_flaws(work, then(cube, *_flags(work, cube, flag), *[Invert()] * given.invert), flaws, continuum)
    searched, measured = mended.searched, mended.measured

    files = (given.primary_beam, "multiply"), (given.noise, "divide"), (given.weights, "weight")
    scalings: list[Step] = [Combine(side(path), how) for path, how in files if path]
    searched = then(searched, *scalings)

    if continuum.mode == "polynomial":
        baseline = declare_polynomials(work, searched, continuum)
        searched = then(searched, baseline)
        if continuum.measured:
            measured = then(measured, _in_own_units(baseline, scalings))

    if noise := _noise(work, searched, scale):
        scalings.append(noise.divide)
        searched = then(searched, noise.divide)

    channels = flags.declare_odd_channels(work, searched, flag.threshold) if flag.auto in ("channels", "both") else None
    pixels = flags.declare_odd_pixels(work, searched, flag.threshold) if flag.auto in ("pixels", "both") else None
    odd: list[Step] = [step for step in (channels, pixels) if step]
    searched, measured = then(searched, *mended.hidden, *odd), then(measured, *odd)

    if ripple.enable:
        level = _ripple(work, searched, ripple)
        searched = then(searched, level)
        if ripple.measured:
            measured = then(measured, _in_own_units(level, scalings))

    if given.gain:
        measured = then(measured, Combine(side(given.gain), "divide"))
    unit = u.one if given.noise or given.weights else cube.axes.unit
    return Prepared(searched, measured, side(given.mask) if given.mask else None, noise, channels, pixels, unit, mended)


def _region(cube: Cube, bounds: tuple[int, ...]) -> Cube:
    if not bounds:
        return cube
    window = flags.boxes(bounds)[0] & Window.whole(cube.shape)
    if not window.size:
        raise DaskfindError(f"input.region lies outside the cube, whose shape (z, y, x) is {cube.shape}")
    return cube.cutout(window)


def _flags(work: Workspace, cube: Cube, flag: Flag) -> list[Step]:
    steps: list[Step] = [flags.declare_zero_channels(work, cube)]
    if flag.regions:
        steps.append(flags.BlankBoxes([box.shifted(-n for n in cube.origin) for box in flags.boxes(flag.regions)]))
    if flag.catalogue:
        steps.append(flags.declare_catalogue(work, cube, flag.catalogue, flag.radius))
    if flag.cube:
        steps.append(Combine(open_side(work, flag.cube, cube), "flag"))
    return steps


def _noise(work: Workspace, cube: Cube, scale: Scale) -> Field | None:
    if scale.mode == "none":
        return None
    if scale.mode == "auto":
        return declare_auto_field(work, cube)
    return declare_field(work, "scale", partial(as_layer, cube), cube.shape, scale)


def _ripple(work: Workspace, cube: Cube, ripple: Ripple) -> Step:
    layers = partial(as_layer, cube)
    return declare_local(work, "ripple", layers, cube.shape, ripple, ripple.statistic).subtract


def _in_own_units(baseline: Step, scalings: list[Step]) -> Step:
    return Unscaled(baseline, tuple(scalings)) if scalings else baseline
