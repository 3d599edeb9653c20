"""Targets in one cube's pixels and channels, and their division among tasks."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
lazy from astropy.coordinates import SkyCoord

from daskfind.config.physical import Physical
from daskfind.core.errors import DaskfindError
from daskfind.core.window import Triple
from daskfind.io.cube import Cube
from daskfind.measure.line import Line
from daskfind.measure.sizes import beam_covariance
from daskfind.survey.spectra.flags import TargetFlag
from daskfind.survey.spectra.kernels import APERTURES, PLACE, PROBES, REACH
from daskfind.survey.spectra.targets import Targets

_BAND_ROWS, _BAND_COLUMNS, _BAND_CHANNELS = 64, 2048, 4096


def place(targets: Targets, line: Line, shape: Triple, settings: Physical) -> np.ndarray:
    """The targets that lie inside a cube, as rows of `PLACE`."""
    axes, (nz, ny, nx) = line.axes, shape
    if not (axes.has_sky and axes.has_spectral):
        raise DaskfindError("targets cannot be found in a cube without sky and spectral coordinates")
    if axes.beam is None or axes.pixel_size is None:
        raise DaskfindError("the beam is unknown: give its FWHM in arcseconds with --set input.beam=30, or the like")
    z = targets.channels(line, nz)
    rows = np.flatnonzero(np.isfinite(z + targets.ra + targets.width))
    lon, lat = targets.positions(line)
    x, y = axes.pixel(lon[rows], lat[rows], z[rows]) if len(rows) else np.empty((2, 0))
    inside = _inside(x, y, nx, ny)
    places = np.zeros(np.count_nonzero(inside), PLACE)
    if not len(places):
        return places
    places["row"], places["x"], places["y"], places["z"] = rows[inside], x[inside], y[inside], z[rows[inside]]

    pixel = float(axes.pixel_size.to_value("arcsec"))
    radius = targets.arcseconds(line.redshift(places["z"]), places["row"], settings) / pixel
    places, radius = places[np.isfinite(radius)], np.minimum(radius[np.isfinite(radius)], math.hypot(ny, nx))
    _set_windows(places, targets.width[places["row"]] / line.channel_kms(places["z"]), nz)
    _set_grids(places, radius, axes.beam.major / pixel)
    places["beam"] = np.linalg.inv(beam_covariance(axes, places["z"]))
    room = np.minimum(nx / 2 - abs(places["x"] - (nx - 1) / 2), ny / 2 - abs(places["y"] - (ny - 1) / 2))
    places["flag"] |= (room < np.maximum(radius, 0.5)) * int(TargetFlag.SKY_EDGE)
    return places


def _set_windows(places: np.ndarray, channels: np.ndarray, nz: int) -> None:
    length = np.rint(channels).clip(1, 2 * nz + 1)
    first = np.floor(places["z"] - length / 2 + 1)
    places["first"] = first.clip(0, nz - 1)
    places["length"] = (first + length).clip(1, nz) - places["first"]
    places["flag"] |= (places["length"] < length) * int(TargetFlag.SPECTRAL_EDGE)


def _set_grids(places: np.ndarray, radius: np.ndarray, beam: float) -> None:
    """Apertures lie apart, for independent noise. Probes cover the aperture and a beam around it, without gaps."""
    least = math.ceil(beam - 0.05)
    places["radius"][:, APERTURES] = radius
    places["pitch"][:, APERTURES] = np.maximum(np.ceil(2 * radius + beam / 2), least) if radius.any() else least
    places["reach"] = (1 if radius.any() else REACH), REACH  # wide apertures are costly, and the probes help them out
    places["pitch"][:, PROBES] = pitch = np.maximum(np.ceil((radius + beam) / REACH), least)
    places["radius"][:, PROBES] = np.where(pitch > 1.5 * least, 0.6 * pitch, 0)


def empty_places(
    targets: Targets, cubes: Sequence[Cube], settings: Physical, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For each target a position in a random direction just beyond its grid, in the same cube: ICRS degrees, or NaN."""
    ra, dec = np.full((2, len(targets)), np.nan)
    for cube in cubes:
        line, (_, ny, nx) = Line.of(cube.axes, settings), cube.shape
        with naming(cube):
            places = place(targets, line, cube.shape, settings)
        places = places[np.isnan(ra[places["row"]])]
        angles = rng.uniform(0, 2 * np.pi, len(places))[:, None] + np.linspace(0, 2 * np.pi, 8, endpoint=False)
        distance = (2 * REACH + 1) * places["pitch"][:, PROBES, None]
        x, y = places["x"][:, None] + distance * np.cos(angles), places["y"][:, None] + distance * np.sin(angles)
        first = np.arange(len(places)), _inside(x, y, nx, ny).argmax(1)
        if len(places):
            frame = "icrs" if cube.axes.frame_name is None else cube.axes.frame
            found = SkyCoord(*cube.axes.sky(x[first], y[first], places["z"]), unit="deg", frame=frame).icrs
            ra[places["row"]], dec[places["row"]] = found.ra.deg, found.dec.deg
    return ra, dec


@contextmanager
def naming(cube: Cube) -> Iterator[None]:
    """Say which cube an error is about."""
    try:
        yield
    except DaskfindError as error:
        raise DaskfindError(f"{cube.name}: {error}") from None


def _inside(x: np.ndarray, y: np.ndarray, nx: int, ny: int) -> np.ndarray:
    return (abs(x - (nx - 1) / 2) < nx / 2) & (abs(y - (ny - 1) / 2) < ny / 2)


def in_batches(places: np.ndarray, most: int) -> tuple[np.ndarray, list[int]]:
    """The places in order, and the edges of batches of at most `most`. Each lies in a band of rows, as files do."""
    rows = max(_BAND_ROWS, 4 * int((places["reach"] * places["pitch"]).max()))
    bands = np.array([places["z"] // _BAND_CHANNELS, places["x"] // _BAND_COLUMNS, places["y"] // rows]).clip(0)
    order = np.lexsort((places["y"], *bands[::-1]))
    starts = np.flatnonzero(np.diff(bands[:, order], prepend=-1).any(axis=0))
    edges = [0]
    for start, stop in zip(starts, [*starts[1:], len(places)], strict=True):
        edges += np.linspace(start, stop, math.ceil((stop - start) / most) + 1).round().astype(int)[1:].tolist()
    return places[order], edges
