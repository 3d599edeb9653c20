"""Figures of one source, as the report shows it: its page, its channel maps, and its contours over an image."""

from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
from matplotlib.colors import AsinhNorm
from matplotlib.ticker import MaxNLocator

from daskfind.core.errors import DaskfindError
from daskfind.core.mask import silhouette
from daskfind.core.window import Window
from daskfind.measure import Cubelet, Imager
from daskfind.plots.backdrop import Backdrop, backdrop_file
from daskfind.plots.charts import draw_curves, sheet
from daskfind.plots.contents import BLUE, PALE, RED, Curves, labelled
from daskfind.plots.figure import Figure
from daskfind.plots.framing import CHANNEL_MAPS, channel_bins, peak_and_noise, surroundings
from daskfind.plots.scales import Scales
from daskfind.plots.sky_axes import draw_beam_and_scale, draw_moments, extent, sky_axes
from daskfind.run import Run

IMAGE_PIXELS = 600
"""Along a side of an image under contours, which is enough for print."""


def source(run: Run, id: int, *, image: str | PathLike[str] | None = None) -> Figure:
    """Draw a source's page: moments 0 and 1, its spectrum, and a position-velocity slice.

    Parameters
    ----------
    run : Run
        A finished search.
    id : int
        The source's `id` in the catalogue.
    image : path, optional
        A FITS image with sky coordinates, for a further panel with contours over it.

    Returns
    -------
    matplotlib.figure.Figure
    """
    cubelet, scales = _cubelet(run, id), Scales.of(run.cube, run.config)
    row, window, columns = run.catalogue[run.catalogue["id"] == id][0], cubelet.window, 3 if image else 2
    figure = sheet(5.75 * columns, 8.6, right=1.1, gap=0.5)
    figure.subplots_adjust(top=0.91)
    reliability = f", reliability {row['rel']:.3f}" * run.config.reliability.enable
    figure.suptitle(f"{row['name']}:  S/N {row['snr']:.1f}{reliability}", parse_math=False)
    grid = figure.add_gridspec(2, columns)
    first, second = (sky_axes(figure, grid[0, n], run.cube, window, f"Moment {n}") for n in (0, 1))
    draw_moments(first, second, cubelet.imager, scales, cubelet.maps(), window)
    if image:
        _draw_overlay(figure, grid[0, 2], cubelet, scales, image)

    z, spectral = window.slices[0], scales.spectral
    around, inside = (cubelet.spectrum(aperture=whole).f_sum * scales.density.values[z] for whole in (True, False))
    lines = {"in its outline": (PALE, around), "in the mask": (BLUE, inside)}
    spectrum = Curves("Spectrum", spectral.label, scales.density.label, spectral.values[z], lines)
    draw_curves(axes := figure.add_subplot(grid[1, :-1]), spectrum)
    axes.ticklabel_format(useOffset=False)
    _draw_slice(figure.add_subplot(grid[1, -1]), cubelet, scales, row["kin_pa"])
    return figure


def channel_maps(run: Run, id: int, *, count: int = CHANNEL_MAPS) -> Figure:
    """Draw the mean of the cube in bins of channels across a source, with the outline of its mask in each.

    Parameters
    ----------
    run : Run
        A finished search.
    id : int
        The source's `id` in the catalogue.
    count : int
        The most maps. The first and the last lie beyond the source's mask.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if count < 3:
        raise DaskfindError(f"count must be at least 3, not {count}")
    cubelet, scales = _cubelet(run, id), Scales.of(run.cube, run.config)
    window, spectral = cubelet.window, scales.spectral
    edges = channel_bins(cubelet.imager.box(cubelet.source), window, count)
    maps = cubelet.channel_maps(edges) * scales.voxel.values[0]
    centres = np.interp((edges[:-1] + edges[1:] - 1) / 2, np.arange(len(spectral.values)), spectral.values)
    sigma = peak_and_noise(maps.ravel())[1] or 1.0
    norm = AsinhNorm(3 * sigma, np.nanmin(maps), np.nanmax(maps))
    columns = int(np.ceil(np.sqrt(len(maps))))
    rows = -(-len(maps) // columns)
    figure = sheet(
        2.3 * columns + 2.2, 2.3 * rows * np.clip(window.shape[1] / window.shape[2], 0.5, 2) + 1.1, right=1.2
    )
    grid, digits = figure.add_gridspec(rows, columns, wspace=0.04, hspace=0.04), _digits(centres)
    for place, n in enumerate(np.argsort(centres)):
        axes = sky_axes(figure, grid[place], run.cube, window, "")
        drawn = axes.imshow(maps[n], "Greys", norm=norm, extent=extent(window), origin="lower")
        part = Window((edges[n], *window.start[1:]), (edges[n + 1], *window.stop[1:]))
        runs = run.sources.mask.runs(part)
        outline = np.pad(silhouette(runs[runs["label"] == id], part) > 0, 1)
        axes.contour(outline, [0.5], extent=extent(window.grown((0, 1, 1))), origin="lower", colors=RED, linewidths=0.8)
        label = f"{centres[n]:.{digits}f} {spectral.unit}"
        axes.text(0.04, 0.96, label, va="top", transform=axes.transAxes, bbox={"fc": "white", "ec": "none", "pad": 1})
        if place == (rows - 1) * columns:
            draw_beam_and_scale(axes, run.cube, window)
        else:
            _unlabel(axes)
    bar = figure.add_axes((1 - 1.05 / figure.get_figwidth(), 0.2, 0.015, 0.6))
    figure.colorbar(drawn, cax=bar, label=scales.voxel.unit, format="%.4g", ticks=MaxNLocator(5))
    return figure


def overlay(run: Run, id: int, image: str | PathLike[str] | None = None) -> Figure:
    """Draw contours of a source's moment 0 over an optical or continuum image.

    The moment sums the source's channels without its mask, and the contours lie at 2, 4, 8... times its noise.

    Parameters
    ----------
    run : Run
        A finished search.
    id : int
        The source's `id` in the catalogue.
    image : path, optional
        A FITS image with sky coordinates, in any frame and projection. By default, the report's.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if not (image := image or backdrop_file(run.config)):
        raise DaskfindError("give a FITS image to draw the contours on")
    figure = sheet(6, 5.6)
    _draw_overlay(figure, 111, _cubelet(run, id), Scales.of(run.cube, run.config), image)
    return figure


def _cubelet(run: Run, id: int) -> Cubelet:
    if not (rows := run.catalogue[run.catalogue["id"] == id]):
        raise DaskfindError(f"no source has the id {id}: the catalogue holds {len(run.catalogue)}")
    rows["kin_pa"][:] = np.maximum(np.asarray(rows["kin_pa"]), 0)  # too faint for an angle: slice along y
    imager = Imager(run.cube, replace(run.sources.mask, margin=0.0), run.config)  # the mask itself, not the aperture
    return Cubelet(imager, rows[0], next(imager.patches([surroundings(imager, rows[0])])))


def _draw_overlay(figure: Figure, place: Any, cubelet: Cubelet, scales: Scales, image: str | PathLike[str]) -> None:
    cube, window, backdrop = cubelet.imager.cube, cubelet.window, Backdrop.open(image)
    (shades,) = backdrop.cutouts(backdrop.meshes(cube.axes, [window]), IMAGE_PIXELS)
    if np.isnan(shades).all():
        raise DaskfindError(f"{image} does not cover source {cubelet.label}")
    z = cubelet.imager.box(cubelet.source).slices[0]
    (mom0,) = cubelet.channel_maps(np.array([z.start, z.stop])) * scales.moment.values[z].sum()
    peak, sigma = peak_and_noise(mom0.ravel())
    lowest = max(2 * sigma, peak / 1000)
    axes = sky_axes(figure, place, cube, window, f"Contours at 1, 2, 4... × {lowest:.3g} {scales.moment.unit}")
    axes.imshow(shades, "Greys", clim=(0, 1), extent=extent(window), origin="lower")
    axes.contour(mom0, lowest * 2.0 ** np.arange(11), extent=extent(window), origin="lower", colors=RED, linewidths=1)
    draw_beam_and_scale(axes, cube, window)


def _draw_slice(axes: Any, cubelet: Cubelet, scales: Scales, angle: float) -> None:
    pv, pixel = cubelet.pv() * scales.voxel.values[0], cubelet.imager.cube.axes.pixel_size
    offsets = (np.arange(pv.shape[1]) - pv.shape[1] // 2) * (1 if pixel is None else pixel.to_value("arcsec"))
    axes.set(xlabel=labelled("offset", "pixels" if pixel is None else "arcsec"), ylabel=scales.spectral.label)
    axes.set_title("Slice along y: too faint for an angle" if angle < 0 else f"Slice at kin_pa {angle:.0f}°")
    axes.ticklabel_format(useOffset=False)
    along = scales.spectral.values[cubelet.window.slices[0]]
    drawn = axes.pcolormesh(offsets, along, pv, cmap="Greys", rasterized=True)
    axes.figure.colorbar(drawn, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label=scales.voxel.unit)


def _digits(values: np.ndarray) -> int:
    """The decimals that tell neighbours apart."""
    return int(np.clip(np.ceil(-np.log10(np.abs(np.diff(values)).min(initial=1))), 0, 6))


def _unlabel(axes: Any) -> None:
    for coordinate in getattr(axes, "coords", ()):
        coordinate.set_ticklabel_visible(False)
        coordinate.set_axislabel("")
    axes.set(xlabel="", ylabel="")
    if not hasattr(axes, "coords"):
        axes.tick_params(labelbottom=False, labelleft=False)
