"""Two catalogues with known counterparts, by default in the geometry of Derriere, Ott & Gastaud (2003)."""

from collections.abc import Callable

import numpy as np
from astropy import units as u
from astropy.coordinates import offset_by
from astropy.table import Table

from daskfind.core.constants import LIGHT_KMS

Shape = Callable[[np.random.Generator, int], np.ndarray]

# Each draws offsets x + iy on the detector, in arcseconds, before the blur.
SHAPES: dict[str, Shape] = {
    "two peaks": lambda random, n: random.choice([-7.5 + 1.5j, 5 + 1.5j], n),
    "one peak": lambda random, n: np.zeros(n, complex),
    "ring": lambda random, n: 8 * np.exp(2j * np.pi * random.random(n)),
    "elongated": lambda random, n: random.normal(0, 4, n) * np.exp(0.5j),
}


def mock_catalogues(
    count: int = 7197,
    *,
    shape: str = "two peaks",
    blur: float | np.ndarray = 1.7,
    fraction: float = 0.95,
    density: float = 8.35e-4,
    field_radius: float = 2.5,
    centre: tuple[float, float] = (150.0, 30.0),
    seed: int = 0,
) -> tuple[Table, Table]:
    """Draw sources, and a reference catalogue that holds their counterparts among unrelated objects.

    Parameters
    ----------
    count : int
        The number of sources.
    shape : {"two peaks", "one peak", "ring", "elongated"}
        The pattern of the counterparts' offsets in the detector's frame.
    blur : float or array of shape (count,)
        The Gaussian scatter about that pattern along each axis, in arcseconds.
    fraction : float
        The share of sources that have a counterpart.
    density : float
        Unrelated objects per square arcsecond.
    field_radius, centre : float, and pair of float
        The circle of sky, in degrees.
    seed : int
        The same seed gives the same catalogues.

    Returns
    -------
    sources, reference : astropy.table.Table
        Both have `ra` and `dec`. The sources also have `roll`, and `true_row`: their counterpart's row, or −1.
    """
    random = np.random.default_rng(seed)

    def scattered(n: int, radius: float) -> tuple[u.Quantity, u.Quantity]:
        distance = 2 * np.arcsin(np.sqrt(random.random(n)) * np.sin(np.radians(radius) / 2))
        return offset_by(*(centre * u.deg), random.uniform(0, 360, n) * u.deg, distance * u.rad)

    ra, dec = scattered(count, field_radius)
    roll = random.uniform(0, 360, count) * u.deg
    offset = SHAPES[shape](random, count) + blur * (random.normal(size=count) + 1j * random.normal(size=count))
    true = offset_by(ra, dec, roll + np.arctan2(offset.real, offset.imag) * u.rad, np.abs(offset) * u.arcsec)
    wider = min(field_radius + 0.02, 180)
    field = scattered(round(density * 4 * np.pi * (np.degrees(3600) * np.sin(np.radians(wider) / 2)) ** 2), wider)
    has = random.random(count) < fraction
    order = random.permutation(has.sum() + len(field[0]))
    reference = [np.concatenate([ours[has], others])[order].deg for ours, others in zip(true, field, strict=True)]
    true_row = np.full(count, -1)
    true_row[has] = np.argsort(order)[: has.sum()]
    sources = Table({"ra": ra.deg * u.deg, "dec": dec.deg * u.deg, "roll": roll, "true_row": true_row})
    return sources, Table(reference, names=["ra", "dec"], units=["deg", "deg"])


def with_galaxies(sources: Table, reference: Table, *, seed: int = 0) -> tuple[Table, Table]:
    """Dress mock catalogues as an H I survey and a galaxy catalogue.

    Parameters
    ----------
    sources, reference : astropy.table.Table
        From `mock_catalogues`.
    seed : int
        The same seed gives the same values.

    Returns
    -------
    sources, reference : astropy.table.Table
        Copies, with `v_opt` (km/s) for the sources, and `mag` and, if they are bright, `redshift` for the galaxies.
    """
    random, sources, reference = np.random.default_rng([seed, 1]), sources.copy(), reference.copy()
    has = sources["true_row"] >= 0
    true = sources["true_row"][has]
    velocity = random.uniform(1000, 15000, len(sources))
    mag, redshift = 22 - random.exponential(1.2, len(reference)), 0.3 * np.sqrt(random.random(len(reference)))
    mag[true] = random.normal(17.5, 1.5, len(true))
    redshift[true] = random.normal(velocity[has], 40) / LIGHT_KMS
    sources["v_opt"] = velocity * u.km / u.s
    reference["mag"] = np.where(random.random(len(mag)) < 0.05, np.nan, mag)
    reference["redshift"] = np.where(random.normal(mag, 0.5) < 17.8, redshift, np.nan)
    return sources, reference


def observed(
    sources: Table, sky: Table, *, error: float, field: float = 0.7, counterparts: float = 0.9, seed: int = 0
) -> tuple[Table, np.ndarray]:
    """One survey's catalogue of a mock sky. Several such catalogues list some of the same objects.

    Parameters
    ----------
    sources, sky : astropy.table.Table
        From `mock_catalogues`.
    error : float
        The survey's position error along each axis, in arcseconds.
    field, counterparts : float
        The shares of the unrelated objects, and of the sources' counterparts, that it lists.
    seed : int
        Give each survey its own.

    Returns
    -------
    reference : astropy.table.Table
        The objects that it lists, with the sky's columns.
    true_row : array of shape (sources,)
        The row of each source's counterpart, or −1.
    """
    random, true_row = np.random.default_rng([seed, 2]), np.asarray(sources["true_row"])
    listed = random.random(len(sky)) < np.where(np.isin(np.arange(len(sky)), true_row), counterparts, field)
    reference = sky[listed]
    angle, distance = random.uniform(0, 360, len(reference)), random.rayleigh(error, len(reference))
    ra, dec = offset_by(reference["ra"].quantity, reference["dec"].quantity, angle * u.deg, distance * u.arcsec)
    reference["ra"][:], reference["dec"][:] = ra.deg, dec.deg
    return reference, np.where((true_row >= 0) & listed[true_row], np.cumsum(listed)[true_row] - 1, -1)


def true_scores(match_row: np.ndarray, true_row: np.ndarray) -> tuple[float, float]:
    """Judge matches against the truth.

    Parameters
    ----------
    match_row, true_row : arrays of shape (sources,)
        The reference's row that each source was matched to, and the right one; −1 for none.

    Returns
    -------
    completeness, reliability : float
        The proper matches over the sources with a counterpart, and over all matches.
    """
    proper = int(np.sum((match_row == true_row) & (true_row >= 0)))
    return proper / max(int(np.sum(true_row >= 0)), 1), proper / max(int(np.sum(match_row >= 0)), 1)
