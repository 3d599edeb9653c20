"""Writing a mock H I cube and its truth table."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table

from daskfind.core.constants import FWHM_PER_SIGMA, HI_HZ, LIGHT_KMS
from daskfind.core.errors import DaskfindError
from daskfind.core.files import atomic, refuse_existing
from daskfind.core.window import Grid, Triple, Window, triple
from daskfind.execution.budget import require_disk
from daskfind.simulation.background import Continuum, Noise, Stripes
from daskfind.simulation.galaxies import Galaxies
from daskfind.simulation.population import ROTATION, SIZE, SNR, Range, draw_galaxies

_CENTRAL_FREQUENCY = 1.4e9
_PIXEL_DEG = 10 / 3600
_VOXELS_PER_SOURCE = 1_000_000


def simulate(
    path: str | os.PathLike,
    shape: Sequence[int],
    *,
    sources: int | None = None,
    seed: int = 0,
    beam: float = 3.0,
    channel_kms: float = 3.9,
    rms: float = 1.6e-3,
    snr: Range = SNR,
    size: Range = SIZE,
    rotation: Range = ROTATION,
    galaxies: str = "smooth",
    uneven: float = 0.0,
    stripes: float = 0.0,
    continuum: float = 0.0,
    threads: int | None = None,
    overwrite: bool = False,
) -> Table:
    """Write a mock H I cube as FITS and, beside it, its truth table as `<stem>_truth.ecsv`.

    Parameters
    ----------
    path : path
        The cube's file, which ends in .fits.
    shape : (int, int, int)
        Its channels, rows and columns. Pixels are 10 arcsec wide.
    sources : int, optional
        The number of galaxies. By default, one for each million voxels.
    seed : int
        The seed of all random numbers.
    beam : float
        The beam's FWHM in pixels.
    channel_kms : float
        The width of a channel, in km/s.
    rms : float
        The noise in Jy/beam.
    snr, size, rotation : (float, float)
        The ranges of the galaxies' S/N, their diameter in beams, and their rotation speed in km/s.
    galaxies : {"smooth", "lifelike"}
        Smooth discs, or discs with holes, arms, clumps, a heavier side and a warp.
    uneven : float
        The fraction by which the noise rises towards the corners. It also adds noisy channels.
    stripes, continuum : float
        The amplitudes of interference and of continuum residuals, in units of `rms`.
    threads : int, optional
        By default, one for each core. The result does not depend on it.
    overwrite : bool
        Replace existing files.

    Returns
    -------
    astropy.table.Table
        The truth: each galaxy's position in pixels, S/N, flux in Jy Hz, line width, diameter and inclination.
    """
    path = Path(path).expanduser()
    truth_path = path.with_name(f"{path.stem}_truth.ecsv")
    if len(shape) != 3 or not all(1 < n < 2**20 for n in shape):
        raise DaskfindError(f"shape must be three lengths (z, y, x) from 2 to a million, not {tuple(shape)}")
    shape = triple(shape)
    _check_between(1, 50, beam=beam)
    _check_between(0.05, 1000, channel_kms=channel_kms)
    _check_between(1e-12, 1e6, rms=rms)
    _check_between(0, 1000, uneven=uneven, stripes=stripes, continuum=continuum)
    _check_between(0, math.inf, seed=seed)
    _check_between(1, math.inf, threads=1 if threads is None else threads)
    header = _header(shape, beam, channel_kms)
    _check_targets(path, truth_path, 4 * math.prod(shape), overwrite)

    count = round(math.prod(shape) / _VOXELS_PER_SOURCE) if sources is None else sources
    drawn = draw_galaxies(
        shape,
        count,
        beam=beam,
        channel_kms=channel_kms,
        snr=snr,
        size=size,
        rotation=rotation,
        galaxies=galaxies,
        seed=seed,
    )
    for_noise, for_stripes, for_continuum = np.random.default_rng(seed).spawn(3)
    noise = Noise(shape, for_noise, beam=beam, rms=rms, uneven=uneven)
    drawn = drawn.in_noise(noise.level(*(drawn.rows[axis] for axis in "zyx")))
    layers = (
        Stripes(shape, for_stripes, beam=beam, amplitude=stripes * rms),
        Continuum(shape, for_continuum, beam=beam, amplitude=continuum * rms),
        drawn,
    )
    truth = drawn.truth()
    truth.rename_column("flux", "flux_jy_hz")
    truth["flux_jy_hz"] *= header["CDELT3"] / (2 * math.pi * (beam / FWHM_PER_SIGMA) ** 2)
    with atomic(truth_path) as partial_truth, atomic(path) as partial_cube:
        _write_cube(partial_cube, header, noise, layers, threads)
        truth.write(partial_truth, format="ascii.ecsv")
    return truth


def _check_between(low: float, high: float, **settings: float) -> None:
    for name, value in settings.items():
        if not low <= value <= high:
            raise DaskfindError(f"{name} must be from {low:g} to {high:g}, not {value}")


def _check_targets(path: Path, truth_path: Path, size: int, overwrite: bool) -> None:
    if path.suffix.lower() not in (".fits", ".fit") or path.is_dir():
        raise DaskfindError(f"{path} must name a file that ends in .fits")
    refuse_existing(path, truth_path, overwrite=overwrite)
    require_disk(path.absolute().parent, size)


def _header(shape: Triple, beam: float, channel_kms: float) -> fits.Header:
    nz, ny, nx = shape
    if channel_kms * nz > LIGHT_KMS:
        raise DaskfindError(f"{nz} channels of {channel_kms} km/s span more than the speed of light")
    header = fits.Header({"SIMPLE": True, "BITPIX": -32, "NAXIS": 3, "NAXIS1": nx, "NAXIS2": ny, "NAXIS3": nz})
    axes = (
        ("RA---SIN", "deg", 150.0, -_PIXEL_DEG, nx),
        ("DEC--SIN", "deg", 30.0, _PIXEL_DEG, ny),
        ("FREQ", "Hz", _CENTRAL_FREQUENCY, _CENTRAL_FREQUENCY * channel_kms / LIGHT_KMS, nz),
    )
    for n, (kind, unit, value, step, length) in enumerate(axes, 1):
        cards = {"CTYPE": kind, "CUNIT": unit, "CRVAL": value, "CDELT": step, "CRPIX": (length + 1) / 2}
        header.update({f"{key}{n}": card for key, card in cards.items()})
    header.update(BUNIT="Jy/beam", BMAJ=beam * _PIXEL_DEG, BMIN=beam * _PIXEL_DEG, BPA=0.0)
    header.update(RADESYS="ICRS", SPECSYS="BARYCENT", RESTFRQ=HI_HZ, ORIGIN="daskfind simulate")
    return header


def _write_cube(
    path: Path, header: fits.Header, noise: Noise, layers: Sequence[Stripes | Continuum | Galaxies], threads: int | None
) -> None:
    nz, ny, nx = noise.shape
    cards = header.tostring().encode()
    # Bands that fit in cache, and are deep enough that a galaxy lies in few of them.
    rows = min(max(2**17 // nx, 16), ny)
    blocks = Grid(noise.shape, (max(2**23 // (rows * nx), 1), rows, nx))

    def write(block: Window) -> None:
        voxels = np.empty(block.shape, np.float32)
        noise.fill(block, voxels)
        for layer in layers:
            layer.add_to(block, voxels)
        with path.open("r+b") as file:
            for z, plane in enumerate(voxels, block.start[0]):
                file.seek(len(cards) + 4 * (z * ny + block.start[1]) * nx)
                file.write(plane.astype(">f4").data)

    with path.open("wb") as file:
        file.write(cards)
        file.truncate(len(cards) + math.ceil(4 * nz * ny * nx / 2880) * 2880)
    with ThreadPoolExecutor(threads or min(os.cpu_count() or 1, 16)) as pool:
        list(pool.map(write, blocks))
