"""Putting model galaxies into a searched cube, and finding them again in its catalogue."""

from dataclasses import dataclass, replace

import astropy.units as u
import numpy as np
from astropy.table import Table

from daskfind.core.mask import bounds
from daskfind.core.window import Window, triple
from daskfind.io.cube import Cube, open_map
from daskfind.io.cube.cube import Reader
from daskfind.measure import Calibration
from daskfind.measure.parameters import line_widths
from daskfind.prepare.noise import estimate
from daskfind.run import Run
from daskfind.simulation import Galaxies
from daskfind.simulation.galaxies import extent, render

NOISE_MARGIN = (5, 12, 12)
CORE = 0.25
"""A galaxy's core is where it has more than this share of its peak. A source whose mask meets it has found it."""


@dataclass(frozen=True)
class _Adding:
    reader: Reader
    galaxies: Galaxies
    origin: tuple[int, int, int]

    def __call__(self, window: Window, out: np.ndarray) -> None:
        self.reader(window, out)
        self.galaxies.add_to(window.shifted(-n for n in self.origin), out)


def placed(galaxies: Galaxies, baseline: Run) -> Galaxies:
    """Those that lie neither on a blank nor on a source of the cube's own, brightened for the noise around each."""
    cube, rms = baseline.cube, np.full(len(galaxies), np.nan)
    for n, galaxy in enumerate(galaxies.rows):
        box, centre = extent(galaxy), triple(round(galaxy[axis]) for axis in "zyx")
        window = box.grown(NOISE_MARGIN) & Window.whole(cube.shape)
        data = cube.read(window)
        if not len(baseline.sources.mask.runs(box)) and np.isfinite(data[tuple(np.subtract(centre, window.start))]):
            rms[n] = estimate(data, "mad", "negative")
    return galaxies[rms > 0].in_noise(rms[rms > 0])


def with_galaxies(galaxies: Galaxies, baseline: Run) -> Cube:
    """The baseline's file with the galaxies added, so that they have their flux after inversion and gain."""
    cube, given, rows = baseline.plan.cube, baseline.config.input, galaxies.rows.copy()
    rows["flux"] *= -1 if given.invert else 1
    if given.gain:
        gain = open_map(given.gain, baseline.cube)
        for galaxy in rows:
            voxel = Window.voxel(round(galaxy[axis]) for axis in "zyx")
            galaxy["flux"] *= gain.read(voxel).item()
    reader = _Adding(cube.reader, replace(galaxies, rows=rows), baseline.cube.origin)
    return cube.with_reader(reader, token=(rows.tobytes(), galaxies.template))


def recovered(galaxies: Galaxies, run: Run, baseline: Run) -> tuple[Table, int]:
    """The truth beside what the search measured, and the number of rows that are neither a galaxy's nor the cube's."""
    ids, cube, table = np.zeros(len(galaxies), int), baseline.cube, galaxies.truth()
    widths = np.empty(len(galaxies))
    explained = {int(row["id"]) for row in run.sources.table if len(baseline.sources.mask.runs(bounds(row)))}
    for n, galaxy in enumerate(galaxies.rows):
        box = extent(galaxy)
        model = render(galaxy, galaxies.beam, np.arange(box.start[0], box.stop[0]), template=galaxies.template)
        widths[n] = line_widths(model.sum((1, 2))[None], np.array([len(model)]))["w50"].item()
        core = model > CORE * model.max()
        labels = run.sources.mask.read(box)[core]
        met, which = np.unique(labels, return_inverse=True)
        ids[n] = met[np.bincount(which, model[core] * (labels > 0)).argmax()]
        explained.update(met.tolist())

    calibration, z = Calibration(cube.axes, cube.shape[0], run.config.measure), table["z"].round().astype(int)
    unit = calibration.units["flux"]
    table["flux"] = u.Quantity(table["flux"] * calibration.scale * (calibration.density * calibration.width)[z], unit)
    table["w50"] = widths * galaxies.channel_kms * u.km / u.s
    table["found"] = ids > 0
    row_of = {label: row for row, label in enumerate([0, *run.catalogue["id"].tolist()])}
    for name in ("f_sum", "err_f_sum", "rel"):
        table[name] = np.append(np.nan, run.catalogue[name])[[row_of[label] for label in ids.tolist()]]
        table[name].unit = run.catalogue[name].unit
    for axis, offset in zip("zyx", cube.origin, strict=True):
        table[axis] += offset * run.config.measure.offset
    return table, len(run.catalogue) - len(explained - {0})
