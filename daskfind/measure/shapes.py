"""The stage that fits each source's image and spectrum, in the data around its mask and not only within it."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from daskfind.config.output import Measure
from daskfind.config.physical import Physical
from daskfind.core.arrays import structured
from daskfind.core.constants import FWHM_PER_SIGMA
from daskfind.core.jit import jit
from daskfind.core.mask import Mask, Sources, bounds
from daskfind.core.stored import Arrays, Stored
from daskfind.core.window import Window
from daskfind.execution.batches import Batches
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Workspace
from daskfind.io.cube import Cube
from daskfind.measure.line import Line
from daskfind.measure.patch import Patch, patches
from daskfind.measure.widths import fit_widths
from daskfind.prepare import Prepared
from daskfind.prepare.noise import estimate

MARGIN_BEAMS = 1.0
"""The image takes in this much around the mask, so that its size does not depend on where the mask was cut."""
FLAT_TOP = 0.4
"""The spectrum weighs pixels alike where the fitted Gaussian is above this share of its peak, and less beyond."""
_MAP_PIXELS, _NOISE_VOXELS, _FIT_VALUES = 256, 4096, 2**15


@dataclass(frozen=True)
class Shapes:
    """Line widths in km/s and second moments in pixels², batch by batch. `stored` is None where they are not wanted."""

    batches: Batches
    stored: Stored | None

    def gather(self) -> np.ndarray:
        """A row for each source, in the catalogue's order."""
        assert self.stored
        return self.stored.gather("shapes")[self.batches.places]


@stage(version=1, reads_results=True)
def fit_shapes(work: Workspace, prepared: Prepared, sources: Sources, measure: Measure, settings: Physical) -> Shapes:
    """Fit a Gaussian to each source's image and a profile to its spectrum."""
    batches = Batches.declare(work, "shape-boxes", sources.table)
    if not (settings.enable and measure.physical and measure.wcs):
        return Shapes(batches, None)
    return Shapes(
        batches, work.declare("shapes", partial(_fit_batch, prepared.measured, sources.mask, batches), len(batches))
    )


def _fit_batch(cube: Cube, mask: Mask, batches: Batches, index: int) -> Arrays:
    boxes, beam = batches[index], cube.axes.beam_pixels
    margin = math.ceil(MARGIN_BEAMS * beam)
    windows = [box.grown((3 + box.shape[0] // 5, margin, margin)) for box in map(bounds, boxes)]
    moments, noise, spectra = np.empty((len(boxes), 5)), np.empty(len(boxes)), []
    for n, patch in enumerate(patches(cube, mask, windows, 1)):
        sign, moments[n] = _fit_image(patch, int(boxes["id"][n]), margin, beam)
        spectrum, noise[n] = _spectrum(patch, int(boxes["id"][n]), moments[n], beam)
        spectra.append(sign * spectrum)
    kms = Line(cube.axes, np.nan).channel_kms((boxes["z_min"] + boxes["z_max"]) / 2) if len(boxes) else noise
    columns = {name: np.full(len(boxes), np.nan) for name in ("w50", "w20", "err_w50", "err_w20")}
    # Spectra are padded to a length that depends on their own alone, so that no batch changes their sums.
    lengths = np.array([2 ** math.ceil(math.log2(max(len(spectrum), 32))) for spectrum in spectra])
    for length in np.unique(lengths[np.isfinite(kms)]):
        alike = np.flatnonzero((lengths == length) & np.isfinite(kms))
        for rows in np.array_split(alike, min(math.ceil(len(alike) * length / _FIT_VALUES), len(alike))):
            padded = np.full((len(rows), length), np.nan)
            for row, n in zip(padded, rows.tolist(), strict=True):
                row[: len(spectra[n])] = spectra[n]
            for name, values in fit_widths(padded, noise[rows], kms[rows]).items():
                columns[name][rows] = values
    return {"shapes": structured(columns | dict(zip(("xx", "yy", "xy"), moments.T[2:], strict=True)))}


def _fit_image(patch: Patch, label: int, margin: int, beam: float) -> tuple[float, np.ndarray]:
    """The source's sign, and the x, y, xx, yy and xy of a Gaussian, in pixels of the patch."""
    _, ny, nx = patch.window.shape
    side = -(-max(ny, nx) // _MAP_PIXELS)
    maps = np.zeros((2, -(-ny // side), -(-nx // side)))
    for piece in patch.columns():
        _add_image(piece.data, piece.labels, label, margin, _corner(piece.window, patch), side, maps)
    sign = -1.0 if maps[1].sum() < 0 else 1.0
    x, y, *second = _fit_gaussian(sign * maps, (beam / side / FWHM_PER_SIGMA) ** 2)
    return sign, np.array([(x + 0.5) * side - 0.5, (y + 0.5) * side - 0.5, *np.multiply(second, side**2)])


def _spectrum(patch: Patch, label: int, gaussian: np.ndarray, beam: float) -> tuple[np.ndarray, float]:
    """The weighted sum of each channel, and its noise."""
    sums, totals, samples = np.zeros((2, patch.window.shape[0])), np.zeros(2), []
    step = patch.window.size // _NOISE_VOXELS | 1
    for piece in patch.columns():
        _add_spectrum(piece.data, piece.labels, label, _corner(piece.window, patch), gaussian, sums, totals)
        samples.append(piece.data.ravel()[::step][piece.labels.ravel()[::step] == 0])
    # The noise of a weighted sum, where it is correlated over twice the beam's area.
    correlated = math.pi / math.log(4) * beam**2
    rms = estimate(np.concatenate(samples), "mad", "full") if sum(map(len, samples)) else np.nan
    noise = rms * totals[0] / math.sqrt(1 + totals[0] ** 2 / totals[1] / correlated) if totals[1] else np.nan
    return np.where(sums[1] > totals[0] / 2, sums[0], np.nan), noise


def _corner(window: Window, patch: Patch) -> tuple[int, int]:
    return window.start[1] - patch.window.start[1], window.start[2] - patch.window.start[2]


@jit
def _add_image(
    data: np.ndarray, labels: np.ndarray, label: int, margin: int, corner: tuple[int, int], side: int, maps: np.ndarray
) -> None:
    """Add to `maps[1]` the moment 0 of the mask, and to `maps[0]` that of the channels which it has within `margin`."""
    nz, ny, nx = data.shape
    first, last = np.full((ny, nx), nz), np.full((ny, nx), -1)
    for z in range(nz):
        for y in range(ny):
            for x in range(nx):
                if labels[z, y, x] == label:
                    first[y, x], last[y, x] = min(first[y, x], z), z
    low, high = first.copy(), last.copy()
    for y in range(ny):
        for x in range(nx):
            for other in range(max(x - margin, 0), min(x + margin + 1, nx)):
                low[y, x], high[y, x] = min(low[y, x], first[y, other]), max(high[y, x], last[y, other])
    for y in range(ny):
        for x in range(nx):
            start, stop, wide, masked = nz, -1, 0.0, 0.0
            for other in range(max(y - margin, 0), min(y + margin + 1, ny)):
                start, stop = min(start, low[other, x]), max(stop, high[other, x])
            for z in range(start, stop + 1):
                value, owner = data[z, y, x], labels[z, y, x]
                if value == value and (owner == label or owner == 0):
                    wide, masked = wide + value, masked + (value if owner else 0)
            maps[0, (y + corner[0]) // side, (x + corner[1]) // side] += wide
            maps[1, (y + corner[0]) // side, (x + corner[1]) // side] += masked


@jit
def _fit_gaussian(maps: np.ndarray, beam: float) -> tuple[float, float, float, float, float]:
    """The least-squares Gaussian of `maps[0]`: that under whose weight the second moments are half its own.

    It starts from the moments of the positive part of `maps[1]`, and stays there if it finds no positive flux.
    """
    x = y = xx = yy = xy = 0.0
    for step in range(60):
        area = xx * yy - xy * xy
        total = sx = sy = sxx = syy = sxy = 0.0
        for j in range(maps.shape[1]):
            for i in range(maps.shape[2]):
                dx, dy = i - x, j - y
                if step == 0:
                    f = max(maps[1, j, i], 0) + 1e-30
                else:
                    square = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / area
                    f = maps[0, j, i] * math.exp(-square / 2) if square < 20 else 0.0
                total, sx, sy = total + f, sx + f * dx, sy + f * dy
                sxx, syy, sxy = sxx + f * dx * dx, syy + f * dy * dy, sxy + f * dx * dy
        sx, sy, gain = sx / total, sy / total, 2 if step else 1
        new = gain * (sxx / total - sx * sx), gain * (syy / total - sy * sy), gain * (sxy / total - sx * sy)
        if step == 0:
            new = new[0] + beam, new[1] + beam, new[2]
        elif not (total > 0 and new[0] > 0 and new[0] * new[1] - new[2] ** 2 > beam * beam / 16):
            break
        change = abs(new[0] - xx) + abs(new[1] - yy) + abs(new[2] - xy) + sx * sx + sy * sy
        x, y, (xx, yy, xy) = x + sx, y + sy, new
        if change < 5e-4 * (xx + yy):
            break
    return x, y, xx, yy, xy


@jit
def _add_spectrum(
    data: np.ndarray,
    labels: np.ndarray,
    label: int,
    corner: tuple[int, int],
    gaussian: np.ndarray,
    sums: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add to `sums` each channel's weighted flux and valid weight, and to `totals` the weights and their squares."""
    x, y, xx, yy, xy = gaussian
    for j in range(data.shape[1]):
        for i in range(data.shape[2]):
            dx, dy = i + corner[1] - x, j + corner[0] - y
            square = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / (xx * yy - xy * xy)
            if square < 9:
                weight = min(math.exp(-square / 2) / FLAT_TOP, 1)
                totals[0], totals[1] = totals[0] + weight, totals[1] + weight * weight
                for z in range(len(data)):
                    value, owner = data[z, j, i], labels[z, j, i]
                    if value == value:
                        sums[0, z] += weight * value if owner == label or owner == 0 else 0
                        sums[1, z] += weight
