"""Channels that are far noisier than their neighbours, or blank.

The search weighs channels by dividing by their noise. A flux is a plain sum, so in the measured cube such a channel is
drawn towards the straight line between its neighbours, by as much as it lacks in weight.
"""

from dataclasses import dataclass

import numpy as np
lazy from scipy import ndimage

from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Window
from daskfind.io.cube import Cube
from daskfind.prepare.flaws.kinds import Flaw, channel_list, runs_of
from daskfind.prepare.noise.statistics import measure_rows

NOISY, WILD, DEAD = 2.0, 10.0, 0.2
"""Noise over that of the neighbours. A noisy channel loses weight; a wild or a dead one tells nothing."""
LONGEST_GAP = 8
"""Longer runs are not interpolated: a whole line could hide in them."""
WILD_REACH = 64
"""A wild channel is compared with this many on either side."""
LOPSIDED = 2.0
"""Noise is symmetric. Where one extreme is this many times the other, a source raises the noise."""
DYNAMIC_RANGE = 50.0
"""A channel is not wild if its source, such as a maser, stands this far above even its raised noise."""
OUTSTANDING = 4.0
"""In a noisy channel, a voxel keeps its weight where it differs from its neighbours by well over this many σ."""
LEAST_SAMPLE = 200
"""With fewer valid pixels, a channel's noise is too uncertain to judge."""


def judge_channels(channels: np.ndarray) -> Arrays:
    """How to weigh each channel, from the sweep's statistics of shape (tiles, channels).

    Returns
    -------
    dict
        For each channel: its `weight`, from 0 to 1; whether it is `useless`; the channels `below` and `above` to
        interpolate between, or -1; its `noise`; its `ratio` to the neighbours' noise; and the `error` that it then adds
        to a sum, over what its own noise would add.
    """
    valid = channels["valid"].sum(0)
    noise, sharp = (_typical(channels[name], channels["valid"]) for name in ("noise", "sharp"))
    noise[valid < LEAST_SAMPLE] = np.nan
    # Emission that fills a channel raises its sharpness but not its negative side.
    near = [_over_neighbours(values, LONGEST_GAP) for values in (noise, sharp)]
    far = [_over_neighbours(values, WILD_REACH) for values in (noise, sharp)]
    extremes = np.abs([np.fmax.reduce(channels["max"]), np.fmin.reduce(channels["min"])])
    lopsided = extremes.max(0) > LOPSIDED * extremes.min(0)
    bright = lopsided & (extremes.max(0) > DYNAMIC_RANGE * noise)
    useless = (far[0] >= WILD) & np.where(far[1] >= WILD, ~bright, ~lopsided) | (np.maximum(*near) < DEAD)
    ratio = np.minimum(*near)
    weight = np.where(lopsided, 1, np.fmin((NOISY / ratio) ** 2, 1)) * ~useless * (valid > 0)

    below, above = np.full((2, len(weight)), -1)
    error = np.ones(len(weight))
    for first, stop in runs_of(weight < 1):
        if first and stop < len(weight) and stop - first <= LONGEST_GAP:
            below[first:stop], above[first:stop], own = first - 1, stop, weight[first:stop]
            borrowed = 2 * ((1 + np.sum(1 - own) / 2) ** 2 - 1) / len(own)  # each neighbour now counts for more
            raised = np.where(own > 0, np.fmax(ratio[first:stop], 1), 1)
            error[first:stop] = np.sqrt(own**2 + borrowed / raised**2)
    ratio = np.where(useless, far[0], ratio)
    names = "weight", "useless", "below", "above", "noise", "ratio", "error"
    return dict(zip(names, (weight, useless, below, above, noise, ratio, error), strict=True))


def _typical(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The geometric mean over the tiles, in which a tile that is blank in some channels makes no step."""
    known = (values > 0) & (counts > 0)
    logs = np.log(np.where(known, values, np.nan))
    usual = np.nan_to_num(measure_rows(logs, "median")[0])[:, None]
    weights = known * counts
    with np.errstate(invalid="ignore"):
        change = np.nansum(weights * (logs - usual), 0) / weights.sum(0)
        return np.exp(change + np.sum(weights * usual) / weights.sum())


def _over_neighbours(values: np.ndarray, reach: int) -> np.ndarray:
    ratios, known = np.full(len(values), np.nan), np.isfinite(values)
    if known.sum() > 2:
        size = min(2 * reach + 1, known.sum() - 1 | 1)
        ratios[known] = values[known] / ndimage.median_filter(values[known], size, mode="mirror")
    return ratios


@dataclass(frozen=True)
class BlankUseless:
    """A step that blanks the wild and the dead channels."""

    judged: Stored

    def __call__(self, data: np.ndarray, window: Window) -> None:
        if (useless := self.judged[0]["useless"][window.slices[0]]).any():
            data[useless] = np.nan


@dataclass(frozen=True)
class WeighChannels:
    """A step for `cube`, from which it reads the neighbours of a channel that lacks weight."""

    cube: Cube
    judged: Stored

    def __call__(self, data: np.ndarray, window: Window) -> None:
        judged, first = self.judged[0], window.start[0]
        for z in first + np.flatnonzero(judged["below"][window.slices[0]] >= 0):
            below, above, own = int(judged["below"][z]), int(judged["above"][z]), data[z - first]
            lower, upper = (self._plane(data, window, channel) for channel in (below, above))
            expected = lower + (upper - lower) * np.float32((z - below) / (above - below))
            change = own - expected
            with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
                doubt = np.square(np.square(np.float32(OUTSTANDING * judged["noise"][z]) / change))
                mixed = expected + change * np.fmax(1 - doubt, np.float32(judged["weight"][z]))
            if judged["weight"][z]:
                np.copyto(own, mixed, where=np.isfinite(mixed))
            else:
                np.copyto(own, expected, where=np.isnan(own))

    def _plane(self, data: np.ndarray, window: Window, z: int) -> np.ndarray:
        if window.start[0] <= z < window.stop[0]:
            return data[z - window.start[0]]
        return self.cube.read(Window((z, *window.start[1:]), (z + 1, *window.stop[1:])))[0]

    @property
    def errors(self) -> np.ndarray:
        """What each channel adds to the error of a sum, over what its noise would add."""
        return self.judged[0]["error"]

    def touched(self, window: Window) -> Flaw:
        changed = (self.judged[0]["below"] >= 0) | self.judged[0]["useless"]
        z = slice(max(window.start[0], 0), window.stop[0])
        blank = Flaw.BLANK if (changed[z] & (self.judged[0]["weight"][z] == 0)).any() else Flaw(0)
        return Flaw.CHANNEL | blank if changed[z].any() else Flaw(0)

    @property
    def notes(self) -> list[str]:
        weight, useless, below, ratio = (self.judged[0][name] for name in ("weight", "useless", "below", "ratio"))
        notes, origin = [], self.cube.origin[0]
        for chosen, done in ((useless, "Blanked"), ((weight > 0) & (below >= 0), "Weighed down")):
            if chosen.any():
                levels = " to ".join(dict.fromkeys(f"{f(ratio[chosen]):.3g}" for f in (np.fmin.reduce, np.fmax.reduce)))
                notes.append(f"{done} {channel_list(chosen, origin)}, with {levels} times the noise of the neighbours")
        if (filled := (weight == 0) & (below >= 0)).any():
            notes.append(f"Interpolated across the blank {channel_list(filled, origin)} in measuring")
        return notes
