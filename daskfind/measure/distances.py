"""Distances and H I masses."""

import astropy.units as u
import numpy as np
from numpy.polynomial.legendre import leggauss

from daskfind.config.physical import Physical
from daskfind.core.constants import HI_HZ, LIGHT_KMS

GALACTIC_KMS = 500.0
"""Gas of the Milky Way, its high-velocity clouds and the Local Group reach this velocity, which is no distance."""
SOLAR_MASSES = 49.7
"""Of optically thin H I, for a flux of 1 Jy Hz at a luminosity distance of 1 Mpc (Meyer et al. 2017)."""
COSMOLOGIES = frozendict(
    planck18=(67.66, 0.3111),
    planck15=(67.74, 0.30894),
    planck13=(67.77, 0.30856),
    wmap9=(69.32, 0.2865),
    wmap7=(70.4, 0.272),
    wmap5=(70.2, 0.277),
    wmap3=(70.1, 0.276),
    wmap1=(72, 0.257),
)
"""H0 and the density of matter, with massive neutrinos, of astropy's flat cosmologies. They give its distances to
0.05% up to a redshift of 2, and importing `astropy.cosmology` would add a quarter to the time of a small search."""
_NODES = 16


def distances(redshift: np.ndarray, settings: Physical) -> np.ndarray:
    """Luminosity distances in Mpc: the one that the settings give, or else that of each redshift.

    They are NaN where the redshift is NaN, or too small to be cosmological.
    """
    if settings.distance:
        return np.full(np.shape(redshift), settings.distance)
    hubble, matter = COSMOLOGIES[settings.cosmology]
    hubble, matter = settings.hubble or hubble, settings.matter or matter
    redshift = np.where(redshift * LIGHT_KMS > GALACTIC_KMS, redshift, np.nan)
    mean = sum(
        weight / 2 / np.sqrt(matter * (1 + redshift * (node + 1) / 2) ** 3 + 1 - matter)
        for node, weight in zip(*leggauss(_NODES), strict=True)
    )
    return LIGHT_KMS / hubble * redshift * (1 + redshift) * mean


def mass_per_flux(redshift: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Solar masses of H I for each Jy km/s in the rest frame, at luminosity distances in Mpc."""
    return SOLAR_MASSES * distance**2 * HI_HZ / (1 + redshift) / LIGHT_KMS


def jansky(unit: u.UnitBase, frequency: np.ndarray) -> np.ndarray:
    """The Jy in one `unit` of flux density, or of brightness temperature times solid angle; otherwise NaN."""
    if unit.is_equivalent(u.K * u.sr):
        at_1_hz = u.K.to(u.Jy / u.sr, equivalencies=u.brightness_temperature(1 * u.Hz))
        return unit.to(u.K * u.sr) * at_1_hz * frequency**2
    return np.full(np.shape(frequency), unit.to(u.Jy) if unit.is_equivalent(u.Jy) else np.nan)
