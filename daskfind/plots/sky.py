"""Figures of the field: a channel, the moments and the noise."""

from typing import Any

import numpy as np

from daskfind.core.errors import DaskfindError
from daskfind.core.window import Window
from daskfind.explore import LazyStages
from daskfind.io.cube import Cube
from daskfind.measure import Imager
from daskfind.plots.charts import draw_curves, sheet
from daskfind.plots.contents import BLUE, RED, readable
from daskfind.plots.figure import Figure
from daskfind.plots.noise_data import survey_noise
from daskfind.plots.scales import Scales
from daskfind.plots.sky_axes import draw_beam_and_scale, draw_moments, extent, show, sky_axes
from daskfind.run import Run

type Span = tuple[int, int] | None

MOST_NAMED = 60


def channel(
    result: Run | LazyStages, z: int, *, data: Any = None, mask: Any = None, x: Span = None, y: Span = None
) -> Figure:
    """Draw one channel with the outline of its mask. Only that much is read or computed.

    Parameters
    ----------
    result : Run or LazyStages
        A search, or its stages.
    z : int
        The channel, counted from 0 in the searched cube.
    data, mask : array, optional
        Any arrays of the cube's shape (z, y, x), such as stages. By default, `result.cube` and `result.mask`.
    x, y : (int, int), optional
        The first pixel to show and the one after the last. By default, the whole axis.

    Returns
    -------
    matplotlib.figure.Figure
    """
    cube, spectral = result.cube, Scales.of(result.cube, result.config).spectral
    window = _window(cube, (z, z + 1), y, x)
    image, unit = readable(cube.read(window), cube.axes.unit) if data is None else (np.asarray(data[window.slices]), "")
    outline = np.asarray((result.mask if mask is None else mask)[window.slices])[0] != 0
    figure = sheet(6.6, 5.2, right=1.1)
    title = f"Channel {z}" + f", {spectral.name} {spectral.values[z]:.6g} {spectral.unit}" * bool(spectral.unit)
    axes = sky_axes(figure, 111, cube, window, title)
    if image.dtype.kind == "f":
        low, high = np.percentile(finite, [0.5, 99.9]) if (finite := image[np.isfinite(image)]).size else (0, 1)
        show(axes, image[0], window, unit, cmap="Greys", vmin=low, vmax=high)
    else:
        shades = np.ma.masked_where(image[0] == 0, (image[0].astype(int) - 1) % 12)
        axes.imshow(shades, "Set3", clim=(0, 12), extent=extent(window), origin="lower", interpolation="none")
    edged = window.grown((0, 1, 1))
    axes.contour(np.pad(outline, 1), [0.5], extent=extent(edged), origin="lower", colors=RED, linewidths=0.9)
    draw_beam_and_scale(axes, cube, window)
    return figure


def moments(run: Run, *, x: Span = None, y: Span = None) -> Figure:
    """Draw moments 0 and 1 of all sources, with their ids if they are few.

    Parameters
    ----------
    run : Run
        A finished search.
    x, y : (int, int), optional
        The first pixel to show and the one after the last. By default, the whole axis.

    Returns
    -------
    matplotlib.figure.Figure
        Both maps are in km/s along the spectrum, where the cube allows it.
    """
    imager, window = Imager.of(run), _window(run.cube, None, y, x)
    figure = sheet(13, 5, right=1.1, gap=0.45)
    first, second = (sky_axes(figure, 121 + n, run.cube, window, f"Moment {n}") for n in (0, 1))
    draw_moments(first, second, imager, Scales.of(run.cube, run.config), imager.field(run.catalogue, window), window)
    boxes = {int(row["id"]): imager.box(row) & window for row in run.catalogue}
    boxes = {label: box for label, box in boxes.items() if box.size}
    for label, box in boxes.items() if len(boxes) <= MOST_NAMED else ():
        first.text(box.stop[2], box.stop[1], str(label), color=BLUE, fontsize="small", clip_on=True)
    return figure


def noise(run: Run) -> Figure:
    """Draw the noise along the spectrum and on the sky.

    Parameters
    ----------
    run : Run
        A finished search. If it did not scale by the noise, that of a sample of the cube is shown.

    Returns
    -------
    matplotlib.figure.Figure
    """
    found, window = survey_noise(run.plan), Window.whole(run.cube.shape)
    figure = sheet(12, 4.6, right=1.1)
    draw_curves(figure.add_subplot(121), found.spectrum)
    axes = sky_axes(figure, 122, run.cube, window, "On the sky")
    show(axes, found.sky, window, found.unit, cmap="viridis", clim=found.shades)
    return figure


def _window(cube: Cube, *spans: Span) -> Window:
    (z0, z1), (y0, y1), (x0, x1) = (span or (0, n) for span, n in zip(spans, cube.shape, strict=True))
    if not (window := Window((z0, y0, x0), (z1, y1, x1)) & Window.whole(cube.shape)).size:
        raise DaskfindError(f"nothing to show there: the cube's shape (z, y, x) is {cube.shape}")
    return window
