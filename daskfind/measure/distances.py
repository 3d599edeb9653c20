"""Distances and H I masses."""

import astropy.units as u
import numpy as np
lazy from astropy import cosmology

from daskfind.config.physical import Physical
from daskfind.core.constants import HI_HZ, LIGHT_KMS

GALACTIC_KMS = 500.0
"""Gas of the Milky Way, its high-velocity clouds and the Local Group reach this velocity, which is no distance."""
SOLAR_MASSES = 49.7
"""Of optically thin H I, for a flux of 1 Jy Hz at a luminosity distance of 1 Mpc (Meyer et al. 2017)."""
_NODES = 200


def distances(redshift: np.ndarray, settings: Physical) -> np.ndarray:
    """Luminosity distances in Mpc: the one that the settings give, or else that of each redshift.

    They are NaN where the redshift is NaN, or too small to be cosmological.
    """
    if settings.distance:
        return np.full(np.shape(redshift), settings.distance)
    found, far = np.full(np.shape(redshift), np.nan), redshift * LIGHT_KMS > GALACTIC_KMS
    if far.any():
        universe = next(getattr(cosmology, name) for name in cosmology.available if name.lower() == settings.cosmology)
        changes = {"H0": settings.hubble, "Om0": settings.matter}
        universe = universe.clone(**{name: value for name, value in changes.items() if value})
        # Each distance is an integral, so many are interpolated between few.
        nodes = np.unique(redshift[far])
        nodes = nodes if len(nodes) <= _NODES else np.geomspace(nodes[0], nodes[-1], _NODES)
        found[far] = redshift[far] * np.interp(redshift[far], nodes, universe.luminosity_distance(nodes).value / nodes)
    return found


def mass_per_flux(redshift: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Solar masses of H I for each Jy km/s in the rest frame, at luminosity distances in Mpc."""
    return SOLAR_MASSES * distance**2 * HI_HZ / (1 + redshift) / LIGHT_KMS


def jansky(unit: u.UnitBase, frequency: np.ndarray) -> np.ndarray:
    """The Jy in one `unit` of flux density, or of brightness temperature times solid angle; otherwise NaN."""
    if unit.is_equivalent(u.K * u.sr):
        at_1_hz = u.K.to(u.Jy / u.sr, equivalencies=u.brightness_temperature(1 * u.Hz))
        return unit.to(u.K * u.sr) * at_1_hz * frequency**2
    return np.full(np.shape(frequency), unit.to(u.Jy) if unit.is_equivalent(u.Jy) else np.nan)
