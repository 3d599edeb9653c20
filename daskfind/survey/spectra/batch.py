"""One task: from a batch of placed targets to their fluxes, errors, flags and spectra."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legval

from daskfind.config.output import Measure
from daskfind.core.arrays import structured
from daskfind.core.scratch import scratch
from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Window, triple
from daskfind.io.cube import Cube
from daskfind.measure import Calibration
from daskfind.measure.line import Line
from daskfind.survey.spectra import kernels
from daskfind.survey.spectra.baseline import PARTS, TERMS, Baseline, fit_baselines
from daskfind.survey.spectra.flags import TargetFlag, confused, extended
from daskfind.survey.spectra.kernels import APERTURES, CENTRE, COUNT, LEAST_COVER, PROBES, SIDE
from daskfind.survey.spectra.noise import Noise, model_noise

LINE_KMS = 200.0
"""No baseline is fitted this close to a target, nor within a window's width of it: its line may reach that far."""
BASELINE_KMS = 400.0
"""In fewer channels than these beyond that, a baseline cannot be told from the wings of a line."""
LEVEL_WINDOWS = 3.0
"""With this many windows' worth of channels, a level adds at most 15% to the error, and is subtracted even where it
is not significant: residual continuum too faint to see in one spectrum would add up in a stack."""
_SLAB_VOXELS, _SLAB_CHANNELS = 2**22, 64
_AT_ONCE = 512


@dataclass(frozen=True)
class Recipe:
    """What is the same for all targets.

    Each spectrum has `bins` bins, with the window in the middle. It is returned in `channels` channels of `step` km/s
    about the target, with other lines blanked if `alone`.
    """

    bins: int
    baseline: bool
    channels: int
    step: float
    alone: bool
    measure: Measure

    def bytes_per_target(self, length: int) -> int:
        return 4 * (2 * 3 * SIDE**2 * self.bins + 2 * self.bins * length + self.channels)


def measure_batch(cube: Cube, rest: float, recipe: Recipe, stored: Stored, edges: list[int], index: int) -> Arrays:
    """The "targets" and "spectra" of one batch of the stored places, in the units of the cube's catalogue."""
    places = stored[0]["places"][edges[index] : edges[index + 1]].copy()
    grids, own = _read(cube, places, recipe.bins)
    line, calibration = Line(cube.axes, rest), Calibration(cube.axes, cube.shape[0], recipe.measure)
    parts = [slice(start, start + _AT_ONCE) for start in range(0, len(places), _AT_ONCE)]
    with np.errstate(all="ignore"):
        results = [_measure(places[p], [grid[p] for grid in grids], own[p], line, calibration, recipe) for p in parts]
    return dict(zip(("targets", "spectra"), map(np.concatenate, zip(*results, strict=True)), strict=True))


def _read(cube: Cube, places: np.ndarray, count: int) -> tuple[list[np.ndarray], np.ndarray]:
    """The bins of the apertures and, unless they are the same, of the probes; and the targets' own spectra."""
    grids = [APERTURES, PROBES] if places["radius"].any() else [APERTURES]
    bins = np.zeros((len(grids), len(places), SIDE**2, count, 3), np.float32)
    last = np.full(bins.shape[:3], np.nan, np.float32)
    own = np.full((len(places), 2, count * places["length"].max()), np.nan, np.float32)

    reach = (places["reach"] * places["pitch"] + places["radius"]).max(1) + 2
    start = places["first"] - count // 2 * places["length"]
    low = np.array([start, places["y"] - reach + 1, places["x"] - reach + 1]).T.clip(0).astype(int)
    high = np.array([start + count * places["length"], places["y"] + reach, places["x"] + reach]).T
    high = np.minimum(high, cube.shape).astype(int)
    depth = int(np.clip(_SLAB_VOXELS // math.prod(high.max(0)[1:] - low.min(0)[1:]), 1, _SLAB_CHANNELS))
    for z in range(low[:, 0].min(), high[:, 0].max(), depth):
        if (active := (low[:, 0] < z + depth) & (high[:, 0] > z)).any():
            window = Window(triple(low[active].min(0)), triple(high[active].max(0)))
            window &= Window((z, 0, 0), (z + depth, *cube.shape[1:]))
            slab = scratch("turned", (*window.shape[1:], window.shape[0]))
            boxes = np.stack([low[active], high[active]], axis=2) - np.array(window.start)[:, None]
            kernels.turn(cube.read(window, scratch("slab", window.shape)), boxes[:, 1:].reshape(-1, 4), slab)
            for grid in grids:
                kernels.add_slab(slab, window.start, places, grid, bins[grid], last[grid], own)
    return list(bins), own


def _measure(
    places: np.ndarray, grids: list[np.ndarray], own: np.ndarray, line: Line, calibration: Calibration, recipe: Recipe
) -> tuple[np.ndarray, np.ndarray]:
    middle, length, kms = recipe.bins // 2, places["length"], line.channel_kms(places["z"])
    spectra, cover = own[:, 0], own[:, 1]
    start, channel = places["first"] - middle * length, np.arange(spectra.shape[1])
    in_window = channel // length[:, None] == middle

    parts = _Parts(spectra, length, recipe.bins)
    apart = abs(parts.centres + (start - places["z"])[:, None]) > np.maximum(length, LINE_KMS / kms)[:, None]
    room = (parts.counts * apart).sum(1)
    possible = recipe.baseline & (room * kms >= BASELINE_KMS) & (room >= length)
    levelled = possible & (room >= LEVEL_WINDOWS * length)

    probes = model_noise(grids[-1], levelled)
    noise = model_noise(grids[0], levelled, probes.adding) if len(grids) > 1 else probes
    weights = np.nan_to_num(apart * parts.counts / noise.variance[:, CENTRE].repeat(PARTS, axis=1), posinf=0)
    window = slice(middle * PARTS, (middle + 1) * PARTS)
    fit = fit_baselines(parts.scaled(parts.centres), parts.means, weights, window, levelled, possible * max(TERMS))
    spectra = spectra - fit.coefficients[:, :1].astype(np.float32)
    curved = fit.terms > 1
    places_along = parts.scaled(channel[None])[curved].T
    spectra[curved] = own[curved, 0] - legval(places_along, fit.coefficients[curved].T, tensor=False).T

    z = (start[:, None] + channel).clip(0, len(calibration.width) - 1)
    density = (calibration.scale * calibration.density * calibration.beam_area).astype(np.float32)
    spectra *= density[z]
    widths = np.where(in_window, calibration.width[z], 0)
    valid = grids[0][:, CENTRE, middle, COUNT]
    # Blank channels are taken to be like the rest of the window.
    flux = np.nansum(spectra * widths, axis=1) * np.where(valid >= LEAST_COVER * length, length / valid, np.nan)
    variance = fit.misfit * (noise.variance[:, CENTRE, middle] / valid + fit.variance)
    error = np.where(np.isfinite(flux), np.sqrt(variance) * (density[z] * widths).sum(1), np.nan)

    is_blank = (in_window & ~(cover > 0.999)).any(1) & (places["flag"] & TargetFlag.SKY_EDGE == 0)
    flag = places["flag"] | (is_blank | (valid < length)) * int(TargetFlag.BLANK)
    around = np.s_[:, CENTRE, middle - 1 : middle + 2]
    own_errors = np.sqrt(
        fit.misfit[:, None] * (noise.variance[around] / grids[0][*around, COUNT] + fit.variance[:, None])
    )
    flag |= _flags(noise, probes, grids, parts.residuals(fit)[:, middle - 1 : middle + 2], own_errors)
    flag |= ((fit.terms > 2) | (fit.misfit > 2)) * int(TargetFlag.BASELINE)
    line_free = parts.by_channel(fit.kept) & np.isfinite(spectra)
    rms = np.sqrt(np.where(line_free, spectra**2, 0).sum(1) / line_free.sum(1))
    if recipe.alone:
        spectra[parts.by_channel((weights > 0) & ~fit.kept)] = np.nan
    resampled = np.empty((len(places), recipe.channels), np.float32)
    receding = line.recedes(places["z"])
    kernels.resample(spectra, places["z"] - start, np.where(receding, 1, -1) * recipe.step / kms, resampled)

    columns = {name: places[name] for name in ("row", "x", "y", "z")}
    columns |= {"f_sum": flux, "err_f_sum": error, "flag": flag, "rms": rms, "width": length * kms}
    columns |= {"per_kms": widths.sum(1) / (length * kms), "radius": places["radius"][:, APERTURES]}
    return structured(
        columns | {"redshift": line.redshift(places["z"]), "freq": line.frequency(places["z"])}
    ), resampled


def _flags(noise: Noise, probes: Noise, grids: list[np.ndarray], own: np.ndarray, own_errors: np.ndarray) -> np.ndarray:
    """`own` is the target's mean in the bin before its window, in the window, and in the bin after it."""
    window = np.s_[:, :, noise.excess.shape[2] // 2]
    errors = np.sqrt(noise.variance[window] / grids[0][*window, COUNT])
    probe_errors = np.sqrt(probes.variance[window] / grids[-1][*window, COUNT])
    is_confused = confused(probes.excess[window], probe_errors, own, own_errors)
    is_extended = extended(noise.excess[window], errors, own, own_errors) & ~is_confused
    return is_confused * int(TargetFlag.CONFUSED) | is_extended * int(TargetFlag.EXTENDED)


class _Parts:
    """Spectra of shape (targets, channels), averaged over `PARTS` parts of each of their bins."""

    def __init__(self, spectra: np.ndarray, length: np.ndarray, bins: int) -> None:
        self.length, self.channels = length[:, None], spectra.shape[1]
        edges = -(-np.arange(bins * PARTS + 1) * self.length // PARTS)
        valid = np.isfinite(spectra)
        sums, self.counts = (
            np.diff(np.take_along_axis(np.cumulative_sum(a, axis=1, dtype=float, include_initial=True), edges, 1))
            for a in (np.where(valid, spectra, 0), valid)
        )
        self.means, self.centres = sums / self.counts, (edges[:, 1:] + edges[:, :-1] - 1) / 2
        self._ends = valid.argmax(1)[:, None], self.channels - 1 - valid[:, ::-1].argmax(1)[:, None]

    def scaled(self, channels: np.ndarray) -> np.ndarray:
        """From -1 at each spectrum's first valid channel to 1 at its last."""
        first, last = self._ends
        return ((2 * channels - first - last) / np.maximum(last - first, 1)).clip(-1, 1)

    def residuals(self, fit: Baseline) -> np.ndarray:
        """The mean of each bin above a baseline."""
        model = legval(self.scaled(self.centres).T, fit.coefficients[:, : max(fit.terms.max(), 1)].T, tensor=False).T
        sums = np.nan_to_num(self.means - model) * self.counts
        return sums.reshape(len(sums), -1, PARTS).sum(2) / self.counts.reshape(len(sums), -1, PARTS).sum(2)

    def by_channel(self, values: np.ndarray) -> np.ndarray:
        """The value of each channel's part."""
        part = np.minimum(np.arange(self.channels) * PARTS // self.length, values.shape[1] - 1)
        return np.take_along_axis(values, part, 1)
