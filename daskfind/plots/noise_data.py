"""What the charts of the noise show: the model that the search fitted or, without one, a sample's."""

from typing import NamedTuple

import numpy as np

from daskfind.core.window import Window
from daskfind.io.cube import Cube
from daskfind.pipeline import Plan
from daskfind.plots.contents import BLUE, Curves, labelled, readable
from daskfind.plots.scales import Scales
from daskfind.prepare import Prepared
from daskfind.prepare.noise import Field
from daskfind.prepare.noise.statistics import measure_rows

SAMPLE = 2**23
"""The voxels that are read for the spectrum, and again for the map."""
CELLS, LEAST_CELL = 48, 12
"""The most cells along a side of the map, and the fewest pixels along a side of a cell."""


class Noise(NamedTuple):
    """`sky` is a coarse map of the whole field, and `shades` are the ends of its colour scale."""

    spectrum: Curves
    sky: np.ndarray
    shades: tuple[float, float]
    unit: str


def survey_noise(plan: Plan) -> Noise:
    """The noise of a search, in the units that astronomers quote."""
    cube, field, unit = plan[Prepared].searched, plan[Prepared].noise, plan[Prepared].noise_unit
    by_channel, sky = _modelled(field, cube) if field else (_sampled_spectrum(cube), _sampled_sky(cube))
    (by_channel, name), (sky, _) = readable(by_channel, unit), readable(sky, unit)
    title = "The fitted noise" if field else "Noise of a sample; the search did not scale by it"
    along = Scales.of(plan[Prepared].measured, plan.config).spectral
    spectrum = Curves(title, along.label, labelled("rms", name), along.values, {"noise": (BLUE, by_channel)})
    low, usual, high = np.percentile(known if (known := sky[np.isfinite(sky)]).size else [1], [0, 50, 99])
    # A scale of at least a tenth either way, on which even noise looks even.
    return Noise(spectrum, sky, (min(low, 0.9 * usual), max(high, 1.1 * usual)), name)


def _modelled(field: Field, cube: Cube) -> tuple[np.ndarray, np.ndarray]:
    """The spectrum at a pixel of median noise, and the map in a channel of median noise."""
    nz, ny, nx = cube.shape
    ys, xs = (((np.arange(CELLS) + 0.5) * n / CELLS).astype(int) for n in (ny, nx))

    def spectrum(y: int, x: int) -> np.ndarray:
        return field.evaluate(Window((0, y, x), (nz, y + 1, x + 1))).ravel()

    z = _median_place(spectrum(ny // 2, nx // 2))
    rows = (field.evaluate(Window((z, y, 0), (z + 1, y + 1, nx))).ravel() for y in ys)
    sky = np.array([np.broadcast_to(row, nx)[xs] for row in rows])
    j, i = divmod(_median_place(sky.ravel()), CELLS)
    return spectrum(ys[j], xs[i]), sky


def _median_place(values: np.ndarray) -> int:
    return int(np.argsort(values)[np.count_nonzero(~np.isnan(values)) // 2])


def _sampled_spectrum(cube: Cube) -> np.ndarray:
    nz, ny, nx = cube.shape
    reach = max(int(np.sqrt(SAMPLE / nz)) // 2, 8)
    centre = Window((0, ny // 2, nx // 2), (nz, ny // 2, nx // 2)).grown((0, reach, reach))
    return measure_rows(cube.read(centre & Window.whole(cube.shape)), "mad", "negative")[0]


def _sampled_sky(cube: Cube) -> np.ndarray:
    """A few rows of each cell, in the central channels."""
    nz, ny, nx = cube.shape
    down, across = (int(np.clip(n // LEAST_CELL, 1, CELLS)) for n in (ny, nx))
    rows = min(ny // down, LEAST_CELL)
    depth = int(np.clip(SAMPLE // (down * rows * nx), 1, nz))
    z, sky = (nz - depth) // 2, []
    columns = np.arange(across)[:, None] * nx // across + np.arange(nx // across)
    for y in (np.arange(down) * ny // down).tolist():
        strip = cube.read(Window((z, y, 0), (z + depth, y + rows, nx)))
        sky.append(measure_rows(np.moveaxis(strip[:, :, columns], 2, 0), "mad", "negative")[0])
    return np.array(sky)
