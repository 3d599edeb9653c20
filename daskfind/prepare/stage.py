"""The order of preparation."""

from dataclasses import dataclass
from functools import partial

import astropy.units as u
import numpy as np

from daskfind.config.prepare import Continuum, Flag, Input, Ripple, Scale
from daskfind.core.errors import DaskfindError
from daskfind.core.window import Window
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.prepare import flags
from daskfind.prepare.continuum import declare_polynomials
from daskfind.prepare.noise import Field, declare_auto_field, declare_field, declare_local
from daskfind.prepare.residuals import declare_residuals
from daskfind.prepare.side import Combine, open_side
from daskfind.prepare.steps import Invert, Step, Unscaled, as_layer, then


@dataclass(frozen=True)
class Prepared:
    """The cube as later stages read it, once the declared stages have been computed.

    `searched` has flags, weights and baselines applied and is divided by `noise`, the field that `scale` fitted.
    `measured` has the same flags and baselines in the cube's own units. `mask` is the input mask.
    """

    searched: Cube
    measured: Cube
    mask: Cube | None = None
    noise: Field | None = None
    odd_channels: flags.BlankChannels | None = None
    odd_pixels: flags.BlankPixels | None = None
    noise_unit: u.UnitBase = u.one
    """The unit of the cube whose noise is fitted. Noise and weights from files leave it none."""

    @property
    def flagged_channels(self) -> np.ndarray:
        """The channels that `flag.auto` flagged."""
        return self.odd_channels.channels if self.odd_channels else np.empty(0, int)

    @property
    def flagged_pixels(self) -> np.ndarray:
        """The pixels that `flag.auto` flagged, as rows of (y, x)."""
        return np.argwhere(self.odd_pixels.flagged) if self.odd_pixels else np.empty((0, 2), int)


@stage(version=1)
def prepare(
    work: Workspace, cube: Cube, given: Input, flag: Flag, continuum: Continuum, scale: Scale, ripple: Ripple
) -> Prepared:
    """Declare the jobs that fit each step's model, each to the cube as the steps before it have left it."""
    cube = _region(cube, given.region)
    side = partial(open_side, work, like=cube)
    searched = measured = then(cube, *_flags(work, cube, flag), *[Invert()] * given.invert)

    files = (given.primary_beam, "multiply"), (given.noise, "divide"), (given.weights, "weight")
    scalings: list[Step] = [Combine(side(path), how) for path, how in files if path]
    searched = then(searched, *scalings)

    if baseline := _continuum(work, searched, continuum):
        searched = then(searched, baseline)
        if continuum.measured:
            measured = then(measured, _in_own_units(baseline, scalings))

    if noise := _noise(work, searched, scale):
        scalings.append(noise.divide)
        searched = then(searched, noise.divide)

    channels = flags.declare_odd_channels(work, searched, flag.threshold) if flag.auto in ("channels", "both") else None
    pixels = flags.declare_odd_pixels(work, searched, flag.threshold) if flag.auto in ("pixels", "both") else None
    odd: list[Step] = [step for step in (channels, pixels) if step]
    searched, measured = then(searched, *odd), then(measured, *odd)

    if ripple.enable:
        level = _ripple(work, searched, ripple)
        searched = then(searched, level)
        if ripple.measured:
            measured = then(measured, _in_own_units(level, scalings))

    if given.gain:
        measured = then(measured, Combine(side(given.gain), "divide"))
    unit = u.one if given.noise or given.weights else cube.axes.unit
    return Prepared(searched, measured, side(given.mask) if given.mask else None, noise, channels, pixels, unit)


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


def _continuum(work: Workspace, cube: Cube, continuum: Continuum) -> Step | None:
    if continuum.mode == "polynomial":
        return declare_polynomials(work, cube, continuum)
    return declare_residuals(work, cube) if continuum.mode == "auto" else None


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
