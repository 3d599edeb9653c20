"""Settings for redshifts, distances and masses."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field
lazy import astropy.units as u

from daskfind.config.section import Section


def _in(unit: str) -> BeforeValidator:
    """Lets a number be given with any unit of its kind, such as `115.27GHz`."""

    def convert(value: Any) -> Any:
        if not (isinstance(value, str) or hasattr(value, "unit")):
            return value
        try:
            quantity = u.Quantity(value)
            return float(quantity.value if quantity.unit == u.one else quantity.to_value(unit))
        except TypeError, ValueError:
            raise ValueError(f"must be a number of {unit}, or have a unit that converts to it") from None

    return BeforeValidator(convert)


class Physical(Section):
    """The columns for a paper: velocities, distances, masses and sizes."""

    enable: bool = True
    """Add these columns to the catalogue."""
    rest_frequency: Annotated[float, Field(ge=1e6), _in("Hz")] | None = None
    """The line's rest frequency in place of the header's: in Hz, or such as `1420.405752MHz`."""
    distance: Annotated[float, Field(gt=0), _in("Mpc")] | None = None
    """The luminosity distance of every source, in place of that from its redshift: in Mpc, or such as `50kpc`."""
    cosmology: Literal["planck18", "planck15", "planck13", "wmap9", "wmap7", "wmap5", "wmap3", "wmap1"] = "planck18"
    """One of astropy's cosmologies."""
    hubble: Annotated[float, Field(ge=10, le=200)] | None = None
    """H0 in km/s/Mpc, in place of that cosmology's."""
    matter: Annotated[float, Field(gt=0, le=1)] | None = None
    """The density of matter in a flat universe, in place of that cosmology's."""
