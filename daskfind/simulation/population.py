"""Drawing galaxies at random for a cube."""

import math

import numpy as np

from daskfind.core.errors import DaskfindError
from daskfind.core.window import Triple
from daskfind.io.cube import Cube
from daskfind.simulation.galaxies import GALAXY, Galaxies, snr_of_unit_flux
from daskfind.simulation.kernels import LINE_REACH, beam_weights
from daskfind.simulation.template import template_clouds

Range = tuple[float, float]

SNR: Range = (3.0, 40.0)
SIZE: Range = (0.7, 4.0)
ROTATION: Range = (25.0, 220.0)
KINDS = "smooth", "lifelike"
MOST_GALAXIES = 1_000_000
_DISPERSION_KMS: Range = (7.0, 12.0)
_TRIES = 20


def draw_galaxies(
    shape: Triple,
    count: int,
    *,
    beam: float,
    channel_kms: float,
    snr: Range = SNR,
    size: Range = SIZE,
    rotation: Range = ROTATION,
    galaxies: str | Cube = "smooth",
    seed: int = 0,
) -> Galaxies:
    """Draw randomly oriented galaxies that lie wholly inside a cube, with fluxes for noise of rms 1.

    They overlap only in a cube that has no room left.

    Parameters
    ----------
    shape : (int, int, int)
        The cube's channels, rows and columns.
    count : int
        How many to draw.
    beam : float
        The FWHM of a round beam, in pixels.
    channel_kms : float
        The width of a channel, in km/s.
    snr, size : (float, float)
        The ranges of the S/N in a filter of the galaxy's own shape, and of the diameter in beams. Both are log-uniform.
    rotation : (float, float)
        The range of the rotation speed in km/s, which is uniform.
    galaxies : {"smooth", "lifelike"} or Cube
        Smooth discs; discs with holes, arms, clumps, a heavier side and a warp; or copies of the galaxy in a cube.
    seed : int
        The seed of all random numbers.

    Returns
    -------
    Galaxies
        Its `add_to` adds them to a window of a cube, and its `truth` lists them.
    """
    if isinstance(galaxies, str) and galaxies not in KINDS:
        raise DaskfindError(f"galaxies must be {' or '.join(KINDS)}, not {galaxies!r}")
    if not 0 <= count <= MOST_GALAXIES:
        raise DaskfindError(f"the number of sources must be from 0 to {MOST_GALAXIES:,}, not {count}")
    for name, (low, high) in {"snr": snr, "size": size, "rotation": rotation}.items():
        if not 0 < low <= high < math.inf:
            raise DaskfindError(f"{name} must be a range of positive numbers, low to high, not {low}, {high}")
    rng = np.random.default_rng(seed)
    rows = np.empty(0, GALAXY)
    for _ in range(_TRIES):
        discs = _draw_discs(rng, max(count, 100), beam, channel_kms, size, rotation)
        rows = np.append(rows, discs[(2 * _halves(discs) < shape).all(axis=1)])[:count]
        if len(rows) == count:
            break
    else:
        raise DaskfindError(f"galaxies of this size and rotation do not fit in a cube of shape {shape}")
    rows["z"], rows["y"], rows["x"] = (_place(rng, shape, _halves(rows)) + rng.uniform(-0.49, 0.49, (count, 3))).T
    rows["snr"] = _log_uniform(rng, snr, count)
    if galaxies == "lifelike":
        rows["pattern"] = rng.integers(1, 2**62, count)
    template = None if isinstance(galaxies, str) else template_clouds(galaxies)
    rows["flux"] = rows["snr"] / [snr_of_unit_flux(galaxy, beam, template) for galaxy in rows]
    return Galaxies(rows, beam, channel_kms, template)


def _draw_discs(
    rng: np.random.Generator, count: int, beam: float, channel_kms: float, size: Range, rotation: Range
) -> np.ndarray:
    rows = np.zeros(count, GALAXY)
    rows["radius"] = beam / 2 * _log_uniform(rng, size, count)
    rows["inclination"] = np.arccos(rng.uniform(0.1, 1, count))
    rows["angle"] = rng.uniform(0, 2 * math.pi, count)
    rows["rotation"] = rng.uniform(*rotation, count) / channel_kms
    # Channels would miss part of a line much narrower than one of them.
    rows["dispersion"] = np.maximum(rng.uniform(*_DISPERSION_KMS, count) / channel_kms, 0.6)
    rows["half_z"] = np.ceil(rows["rotation"] * np.sin(rows["inclination"]) + LINE_REACH * rows["dispersion"])
    rows["half_xy"] = np.ceil(rows["radius"] + 0.5) + len(beam_weights(beam)) // 2
    return rows


def _log_uniform(rng: np.random.Generator, span: Range, count: int) -> np.ndarray:
    return span[0] * (span[1] / span[0]) ** rng.random(count)


def _halves(rows: np.ndarray) -> np.ndarray:
    return np.column_stack([rows["half_z"], rows["half_xy"], rows["half_xy"]])


def _place(rng: np.random.Generator, shape: Triple, halves: np.ndarray) -> np.ndarray:
    """A central voxel for each galaxy: the first of some tries that is clear of the others, or else the last."""
    cell = math.ceil((math.prod(shape) / 2**25) ** (1 / 3))
    taken = np.zeros([-(-n // cell) for n in shape], bool)
    centres = np.empty_like(halves)
    for index, half in enumerate(halves):
        tries = rng.integers(half, shape - half, (_TRIES, 3))
        for centre, low, high in zip(tries, (tries - half) // cell, (tries + half) // cell + 1, strict=True):
            centres[index], box = centre, taken[low[0] : high[0], low[1] : high[1], low[2] : high[2]]
            if not box.any():
                break
        box[...] = True
    return centres
