"""Absorption as stages: find and measure the lines, then mark the negative candidates that they explain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from astropy.table import Table

from daskfind.absorption import blind
from daskfind.absorption.continuum import ContinuumImage
from daskfind.absorption.profiles import Dip, deepest_dip, dips, is_trough, measure_line, optical_depth
from daskfind.absorption.sightlines import Sightline, major_pixels
from daskfind.absorption.table import LIMIT_KMS, LIMIT_SIGMAS, ROW, rows_of, tabulate_lines
from daskfind.config.output import Measure
from daskfind.config.prepare import Absorption, Input
from daskfind.core.arrays import columns_of, structured
from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Triple
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.merge import Candidates
from daskfind.prepare import Prepared

MARGIN_WIDTHS, MARGIN_CHANNELS = 8, 64
"""A detection's spectrum is read this far beyond it, to see any ripple and to measure the noise."""
TRIALS_PER_CHANNEL = 4.0
"""All the boxcars that are tried on a spectrum count as this many independent trials for each channel."""
WIDEST = 1 / 3
"""As a share of the band, the widest line that is looked for towards a continuum source."""
LIMIT_CHANNELS = 8
"""In place of `LIMIT_KMS`, where the channels' width is unknown."""


@dataclass(frozen=True)
class AbsorptionLines:
    """The absorption lines of a search. `stored` is None where they were not looked for."""

    stored: Stored | None
    cube: Cube
    origin: Triple
    optical_depths: bool

    @property
    def table(self) -> Table | None:
        """A row for each line, and for each continuum source without one, in the order of y, x and z."""
        if self.stored is None:
            return None
        return tabulate_lines(self.stored[0]["lines"], self.cube.axes, self.origin, optical_depths=self.optical_depths)

    @property
    def notes(self) -> list[str]:
        lines = self.stored[0]["lines"] if self.stored else np.empty(0, ROW)
        found = np.isfinite(lines["z"]).sum()
        limits = f", and limits towards {len(lines) - found:,} continuum source(s)" * int(len(lines) > found)
        return [f"Found {found:,} absorption line(s){limits}"] * (len(lines) > 0)


@stage(version=3)
def find_absorption(
    work: Workspace, candidates: Candidates, prepared: Prepared, given: Input, settings: Absorption, measure: Measure
) -> AbsorptionLines:
    """List the significant, beam-sized negative lines, and search towards each source of `input.continuum`."""
    cube = prepared.measured
    lines = AbsorptionLines(None, cube, cube.origin if measure.offset else (0, 0, 0), given.continuum is not None)
    if not settings.enable or given.invert:
        return lines
    negatives = work.declare("absorption-negatives", partial(_count_negatives, candidates), 1)
    task = partial(_search_candidates, candidates, negatives, prepared.searched, cube, settings)
    found = [work.declare("absorption-blind", task, candidates.stored.count)]
    if given.continuum:
        image = ContinuumImage.open(given.continuum, cube)
        sources = work.declare("continuum-sources", partial(_list_sources, image, cube), len(image.tiles))
        task = partial(_search_sources, sources, prepared.searched, cube, settings)
        found.insert(0, work.declare("absorption-continuum", task, sources.count))
    return replace(lines, stored=work.declare("absorption", partial(_join, found, major_pixels(cube.axes)), 1))


@stage(version=1)
def mark_absorption(work: Workspace, candidates: Candidates, lines: AbsorptionLines) -> Candidates:
    """Add the column `absorption`, which keeps a negative candidate out of those that set the reliability."""
    if lines.stored is None:
        return candidates
    task = partial(_mark, candidates, lines.stored, lines.cube)
    return replace(candidates, stored=work.declare("candidates-marked", task, candidates.stored.count))


def _count_negatives(candidates: Candidates, _: int) -> Arrays:
    return {"count": sum(np.count_nonzero(rows["f_sum"] < 0) for rows in candidates)}


def _peaks(rows: np.ndarray, shape: Triple) -> tuple[np.ndarray, ...]:
    """The S/N, the z, y and x, and the width in channels of each candidate's most significant part."""
    if "peak_snr" in (rows.dtype.names or ()):
        return rows["peak_snr"], *np.unravel_index(rows["peak_at"], shape), rows["kernel_z"]
    return np.abs(rows["snr"]), *(np.rint(rows[axis]).astype(int) for axis in "zyx"), rows["n_chan"]


def _search_candidates(
    candidates: Candidates, negatives: Stored, searched: Cube, measured: Cube, settings: Absorption, index: int
) -> Arrays:
    rows = candidates[index]
    peaks = _peaks(rows[rows["f_sum"] < 0], searched.shape)
    chances = blind.chance(peaks[0], candidates.threshold, int(negatives[0]["count"]))
    lines = []
    for chance, snr, z, y, x, width in zip(
        *(c[chances < settings.chance].tolist() for c in (chances, *peaks)), strict=True
    ):
        width = int(width)
        if (place := blind.point_source(searched, slice(z - width // 2, z + width // 2 + 1), y, x)) is None:
            continue
        reach = MARGIN_WIDTHS * width + MARGIN_CHANNELS
        sightline = Sightline.read(measured, slice(first := max(z - reach, 0), z + reach), *place)
        near = np.abs(first + np.arange(len(sightline.spectrum)) - z) <= width + 1
        if sightline.noise.rms > 0:
            dip = deepest_dip(np.where(near, sightline.spectrum, 0), sightline.noise, near.sum())
            if dip.snr > 0 and not is_trough(sightline.spectrum, dip):
                lines.append(_line(sightline, dip, first, *place) | {"snr": snr, "chance": chance})
    return {"lines": rows_of(lines)}


def _line(sightline: Sightline, dip: Dip, first: int, y: float, x: float) -> dict[str, float]:
    line = measure_line(sightline.spectrum, sightline.noise, dip)
    line |= {name: line[name] + first for name in ("z", "z_min", "z_max")}
    doubt = sightline.doubt[dip.first : dip.stop].max()
    return line | {"y": y, "x": x, "err_depth": math.hypot(line["err_depth"], doubt), "in_emission": float(doubt > 0)}


def _list_sources(image: ContinuumImage, cube: Cube, index: int) -> Arrays:
    return {"sources": image.sources(index, cube)}


def _search_sources(sources: Stored, searched: Cube, measured: Cube, settings: Absorption, index: int) -> Arrays:
    band, lines = slice(0, measured.shape[0]), []
    trials = TRIALS_PER_CHANNEL * band.stop * sum(len(tile["sources"]) for tile in sources)
    width = max(round(LIMIT_KMS / kms), 1) if (kms := measured.axes.channel_kms) else LIMIT_CHANNELS
    for y, x, continuum in sources[index]["sources"].tolist():
        sightline = Sightline.read(measured, band, y, x)
        noise = sightline.noise
        # Against a source that is fainter than the noise of a wide line, not even total absorption would show.
        if not continuum > LIMIT_SIGMAS * noise.of_sum(width) / width or np.isnan(sightline.spectrum).all():
            continue
        limits = {
            "continuum": continuum,
            "tau_limit": -math.log(share) if (share := 1 - LIMIT_SIGMAS * noise.rms / continuum) > 0 else np.nan,
            "tau_int_limit": -width * math.log(1 - LIMIT_SIGMAS * noise.of_sum(width) / width / continuum),
        }
        # The searched cube has the same noise in every channel.
        scores, found = Sightline.read(searched, band, y, x), []
        for dip in dips(scores.spectrum, scores.noise, int(WIDEST * band.stop)) if scores.noise.rms > 0 else ():
            chance = -math.expm1(-trials * math.erfc(dip.snr / math.sqrt(2)) / 2)
            if chance >= settings.chance or np.nansum(sightline.spectrum[dip.first : dip.stop]) >= 0:
                break
            if is_trough(scores.spectrum, dip):
                continue
            line = _line(sightline, dip, 0, y, x) | {"snr": dip.snr, "chance": chance}
            found.append(line | _optical_depths(sightline, line, continuum))
        lines += [line | limits for line in found or [{"y": y, "x": x, "err_depth": noise.rms}]]
    return {"lines": rows_of(lines)}


def _optical_depths(sightline: Sightline, line: dict[str, float], continuum: float) -> dict[str, float]:
    channels, noise = slice(int(line["z_min"]), int(line["z_max"]) + 1), sightline.noise
    tau = optical_depth(-np.nan_to_num(sightline.spectrum[channels]), continuum, noise.rms)
    errors = noise.of_sum(len(tau)) * math.sqrt(np.mean(np.exp(2 * tau))), sightline.doubt[channels] @ np.exp(tau)
    return {
        "tau_peak": float(optical_depth(line["depth"], continuum, line["err_depth"])),
        "tau_int": tau.sum(),
        "err_tau_int": math.hypot(*errors) / continuum,
    }


def _join(found: list[Stored], beam: float, _: int) -> Arrays:
    """Each line once: as it was found towards its continuum source, or else as its strongest detection."""
    parts = [stored.gather("lines") for stored in found]
    rows = np.concatenate([part[np.lexsort((part["z"], part["x"], part["y"], -part["snr"]))] for part in parts])
    keep = np.ones(len(rows), bool)
    for n in range(len(rows)):
        keep[n] = not (keep[:n] & _explains(rows[:n], [rows[axis][n] for axis in "zyx"], beam)).any()
    return {"lines": np.sort(rows[keep], order=["y", "x", "z"])}


def _explains(lines: np.ndarray, place: Sequence[np.ndarray], beam: float, reach: np.ndarray | int = 1) -> np.ndarray:
    """Whether a place (z, y, x) is within a beam of a line, and within `reach` channels."""
    z, y, x = place
    along = (lines["z_min"] - reach <= z) & (z <= lines["z_max"] + reach)
    return along & (np.hypot(lines["y"] - y, lines["x"] - x) <= beam)


def _mark(candidates: Candidates, lines: Stored, cube: Cube, index: int) -> Arrays:
    rows = candidates[index]
    _, *place, width = _peaks(rows, cube.shape)
    marked = np.zeros(len(rows), bool)
    for line in lines[0]["lines"]:
        marked |= _explains(line, place, major_pixels(cube.axes), width // 2 + 1)
    return {"candidates": structured(columns_of(rows) | {"absorption": marked & (rows["f_sum"] < 0)})}
