"""What all maps share: axes with sky coordinates, images with colour bars, moments, the beam and a scale."""

from typing import Any

import numpy as np
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from daskfind.core.window import Window
from daskfind.io.cube import Cube
from daskfind.measure import Imager, Maps
from daskfind.plots.contents import INK
from daskfind.plots.figure import Figure
from daskfind.plots.scales import Scales

LEAST_SNR = 3
"""Moment 1 is left blank in fainter pixels, where noise decides it."""
_SKY_NAMES = {"ra": "Right ascension", "dec": "Declination", "l": "Galactic longitude", "b": "Galactic latitude"}


def extent(window: Window) -> list[float]:
    """The left, right, bottom and top edges of a window, in the cube's pixels."""
    return [corner[axis] - 0.5 for axis in (2, 1) for corner in (window.start, window.stop)]


def sky_axes(figure: Figure, place: Any, cube: Cube, window: Window, title: str) -> Any:
    """Axes at a `place` that `add_subplot` takes, whose data coordinates are the cube's pixels."""
    axes: Any = figure.add_subplot(place, projection=cube.axes.wcs.celestial if cube.axes.has_sky else None)
    axes.set(title=title, xlim=extent(window)[:2], ylim=extent(window)[2:], aspect=1)
    if not cube.axes.has_sky:
        axes.set(xlabel="x", ylabel="y")
        return axes
    for coordinate, name in zip(axes.coords, cube.axes.sky_names, strict=True):
        coordinate.set_axislabel(_SKY_NAMES.get(name, name))
        coordinate.set_ticks(number=4)
        coordinate.set_ticklabel(exclude_overlapping=True, size="small")
    return axes


def show(axes: Any, image: np.ndarray, window: Window, label: str, **style: Any) -> None:
    """An image of a window, with a colour bar."""
    drawn = axes.imshow(image, extent=extent(window), origin="lower", **style)
    axes.figure.colorbar(drawn, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label=label, format="%.6g")


def draw_moments(first: Any, second: Any, imager: Imager, scales: Scales, maps: Maps, window: Window) -> None:
    """Moments 0 and 1, each on its own sky axes."""
    calibration = imager.calibration
    order = np.argsort(calibration.spectral)

    def where_the_line_is(values: np.ndarray) -> np.ndarray:
        place = np.nan_to_num(maps.mom1, nan=np.median(calibration.spectral))
        return np.interp(place, calibration.spectral[order], values[order])

    mom0 = maps.mom0 * where_the_line_is(scales.moment.values / calibration.step)
    show(first, np.where(maps.chan > 0, mom0, np.nan), window, scales.moment.unit, cmap="magma_r")
    blank = np.isnan(maps.mom1) | (abs(maps.snr) < LEAST_SNR)
    mom1 = np.where(blank, np.nan, where_the_line_is(scales.spectral.values))
    show(second, mom1, window, scales.spectral.label, cmap="turbo")
    for axes in first, second:
        draw_beam_and_scale(axes, imager.cube, window)


def draw_beam_and_scale(axes: Any, cube: Cube, window: Window) -> None:
    """The beam in the lower left corner and a scale in the lower right, as far as the header gives them."""
    if not cube.axes.has_sky or cube.axes.pixel_size is None:
        return
    pixel, (z, y, x) = cube.axes.pixel_size.to_value("arcsec"), np.add(window.start, window.stop) / 2
    if beam := cube.axes.beam:
        # Its angle counts from north through east, which need not be up and left.
        lon, lat = cube.axes.sky(x, y, z)
        angle, step = np.radians(beam.pa), pixel / 3600
        tip = cube.axes.pixel(lon + step * np.sin(angle) / np.cos(np.radians(lat)), lat + step * np.cos(angle), z)
        margin = 0.5 * beam.major / pixel + 0.03 * window.shape[2] - 0.5
        corner, turn = np.add(window.start[:0:-1], margin), np.degrees(np.arctan2(tip[1] - y, tip[0] - x))
        axes.add_patch(Ellipse(tuple(corner), beam.major / pixel, beam.minor / pixel, angle=turn, fc="0.85", ec="0.3"))
    rough = pixel * window.shape[2] / 5
    unit, sign = (3600, "°") if rough > 2400 else (60, "′") if rough > 45 else (1, "″")
    size = MaxNLocator(1, steps=[1, 2, 5, 10]).tick_values(0, 0.7 * rough / unit)[-1]
    bar = AnchoredSizeBar(
        axes.transData,
        size * unit / pixel,
        f"{size:g}{sign}",
        "lower right",
        borderpad=0.5,
        label_top=True,
        frameon=False,
        color=INK,
    )
    axes.add_artist(bar)
