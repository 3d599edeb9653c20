"""Figures with sky coordinates: a channel, the field's moments and noise, and a source's page."""

from typing import Any

import numpy as np
from matplotlib.patches import Ellipse

from daskfind.core.errors import DaskfindError
from daskfind.core.window import Window
from daskfind.explore import LazyStages
from daskfind.io.cube import Cube
from daskfind.measure import Imager, Maps
from daskfind.plots.charts import draw_curves, sheet
from daskfind.plots.contents import BLUE, PALE, RED, Curves, labelled, readable
from daskfind.plots.figure import Figure
from daskfind.plots.noise_data import survey_noise
from daskfind.run import Run

Span = tuple[int, int] | None
"""The first pixel and the one after the last; None is the whole axis."""

MOST_NAMED = 60
LEAST_SNR = 3
"""On a source's page, moment 1 is left blank in fainter pixels, where noise decides it."""
_SKY_NAMES = {"ra": "Right ascension", "dec": "Declination", "l": "Galactic longitude", "b": "Galactic latitude"}


def channel(
    result: Run | LazyStages, z: int, *, data: Any = None, mask: Any = None, x: Span = None, y: Span = None
) -> Figure:
    """One channel with the outline of its mask. Only that much is read or computed.

    `data` and `mask` are any arrays of the cube's shape, such as stages; by default `result.cube` and `result.mask`.
    """
    cube = result.cube
    window = _window(cube, (z, z + 1), y, x)
    image, unit = readable(cube.read(window), cube.axes.unit) if data is None else (np.asarray(data[window.slices]), "")
    outline = np.asarray((result.mask if mask is None else mask)[window.slices])[0] != 0
    figure = sheet(6.6, 5.2)
    place, name = readable(cube.axes.spectral(z).value, cube.axes.spectral(z).unit)
    axes = _sky_axes(figure, 111, cube, window, f"Channel {z}" + f", {place:.6g} {name}" * bool(name))
    if image.dtype.kind == "f":
        low, high = np.percentile(finite, [0.5, 99.9]) if (finite := image[np.isfinite(image)]).size else (0, 1)
        _show(axes, image[0], window, unit, cmap="Greys", vmin=low, vmax=high)
    else:
        shades = np.ma.masked_where(image[0] == 0, (image[0].astype(int) - 1) % 12)
        axes.imshow(shades, "Set3", clim=(0, 12), extent=_extent(window), origin="lower", interpolation="none")
    edged = window.grown((0, 1, 1))
    axes.contour(np.pad(outline, 1), [0.5], extent=_extent(edged), origin="lower", colors=RED, linewidths=0.9)
    return figure


def moments(run: Run, *, x: Span = None, y: Span = None) -> Figure:
    """Moments 0 and 1 of all sources, with their ids if they are few."""
    imager, window = Imager(run.cube, run.sources.mask, run.config), _window(run.cube, None, y, x)
    figure = sheet(13, 5)
    first, _ = _draw_moments(figure, 121, imager, imager.field(run.catalogue, window), window)
    boxes = {int(row["id"]): imager.box(row) & window for row in run.catalogue}
    boxes = {label: box for label, box in boxes.items() if box.size}
    for label, box in boxes.items() if len(boxes) <= MOST_NAMED else ():
        first.text(box.stop[2], box.stop[1], str(label), color=BLUE, fontsize="small", clip_on=True)
    return figure


def noise(run: Run) -> Figure:
    """The noise against channel and position."""
    found, window = survey_noise(run.plan), Window.whole(run.cube.shape)
    figure = sheet(12, 4.6)
    draw_curves(figure.add_subplot(121), found.spectrum)
    axes = _sky_axes(figure, 122, run.cube, window, "On the sky")
    _show(axes, found.sky, window, found.unit, cmap="viridis", clim=found.shades)
    return figure


def source(run: Run, id: int) -> Figure:
    """The page of the source with this `id`: moments 0 and 1, its spectra, and a position-velocity slice."""
    if not (rows := run.catalogue[run.catalogue["id"] == id]):
        raise DaskfindError(f"no source has the id {id}: the catalogue holds {len(run.catalogue)}")
    imager, row = Imager(run.cube, run.sources.mask, run.config), rows[0]
    (cubelet,), figure = imager.cubelets(rows), sheet(11.5, 8.6, gap=0.4)
    figure.subplots_adjust(top=0.91)
    figure.suptitle(f"{row['name']}:  S/N {row['snr']:.1f}, reliability {row['rel']:.3f}", parse_math=False)
    _draw_moments(figure, 221, imager, cubelet.maps(), cubelet.window)

    masked, aperture = cubelet.spectrum(), cubelet.spectrum(aperture=True)
    along, unit = readable(masked.spectral, imager.units["spectral"])
    spectral = labelled(imager.calibration.spectral_name, unit)
    (inside, around), unit = readable([masked.f_sum, aperture.f_sum], imager.units["f_sum"])
    lines = {"in the aperture": (PALE, around), "in the mask": (BLUE, inside)}
    draw_curves(axes := figure.add_subplot(223), Curves("Spectrum", spectral, labelled("flux", unit), along, lines))
    axes.ticklabel_format(useOffset=False)

    pv, unit = readable(cubelet.pv(), imager.units["pv"])
    pixel = run.cube.axes.pixel_size
    offsets = (np.arange(pv.shape[1]) - pv.shape[1] // 2) * (1 if pixel is None else pixel.to_value("arcsec"))
    axes = figure.add_subplot(224, xlabel=labelled("offset", "pixels" if pixel is None else "arcsec"), ylabel=spectral)
    axes.set_title(f"Slice at position angle {row['kin_pa']:.0f}°")
    axes.ticklabel_format(useOffset=False)
    figure.colorbar(axes.pcolormesh(offsets, along, pv, cmap="Greys", rasterized=True), label=unit)
    return figure


def _draw_moments(figure: Figure, place: int, imager: Imager, maps: Maps, window: Window) -> list:
    both = [_sky_axes(figure, place + n, imager.cube, window, f"Moment {n}") for n in (0, 1)]
    mom0, unit = readable(np.where(maps.chan > 0, maps.mom0, np.nan), imager.units["mom0"])
    _show(both[0], mom0, window, unit, cmap="magma_r")
    mom1, unit = readable(np.where(abs(maps.snr) < LEAST_SNR, np.nan, maps.mom1), imager.units["mom1"])
    _show(both[1], mom1, window, unit, cmap="turbo")
    if beam := imager.cube.axes.beam:
        major, minor = beam.pixels * np.sqrt([beam.major / beam.minor, beam.minor / beam.major])
        corner = window.start[2] + major, window.start[1] + major
        both[0].add_patch(Ellipse(corner, minor, major, angle=beam.pa, facecolor="0.85", edgecolor="0.3"))
    return both


def _window(cube: Cube, *spans: Span) -> Window:
    (z0, z1), (y0, y1), (x0, x1) = (span or (0, n) for span, n in zip(spans, cube.shape, strict=True))
    if not (window := Window((z0, y0, x0), (z1, y1, x1)) & Window.whole(cube.shape)).size:
        raise DaskfindError(f"nothing to show there: the cube's shape (z, y, x) is {cube.shape}")
    return window


def _extent(window: Window) -> list[float]:
    return [corner[axis] - 0.5 for axis in (2, 1) for corner in (window.start, window.stop)]


def _sky_axes(figure: Figure, place: int, cube: Cube, window: Window, title: str) -> Any:
    """Axes whose data coordinates are the cube's pixels."""
    axes: Any = figure.add_subplot(place, projection=cube.axes.wcs.celestial if cube.axes.has_sky else None)
    axes.set(title=title, xlim=_extent(window)[:2], ylim=_extent(window)[2:], aspect=1)
    if not cube.axes.has_sky:
        axes.set(xlabel="x", ylabel="y")
        return axes
    for coordinate, name in zip(axes.coords, cube.axes.sky_names, strict=True):
        coordinate.set_axislabel(_SKY_NAMES.get(name, name))
        coordinate.set_ticks(number=4)
        coordinate.set_ticklabel(exclude_overlapping=True, size="small")
    return axes


def _show(axes: Any, image: np.ndarray, window: Window, unit: str, **style: Any) -> None:
    drawn = axes.imshow(image, extent=_extent(window), origin="lower", **style)
    axes.figure.colorbar(drawn, ax=axes, label=unit, format="%.6g")
