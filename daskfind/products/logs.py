"""What preparing the cube found, as text in SoFiA's layout. Positions count from `origin`."""

from collections.abc import Iterator

from daskfind.core.window import Triple, Window
from daskfind.prepare import Prepared
from daskfind.prepare.noise import Field
from daskfind.products.text import CREATOR


def noise_lines(noise: Field, channels: int, origin: Triple) -> Iterator[str]:
    yield f"# Measured noise spectrum\n# Creator: {CREATOR}\n#\n# Channel\tNoise"
    spectrum = noise.evaluate(Window.whole((channels, 1, 1))).ravel()
    yield from (f"{z}\t{value:.9g}" for z, value in enumerate(spectrum.tolist(), origin[0]))


def flag_lines(prepared: Prepared, origin: Triple) -> Iterator[str]:
    z0, y0, x0 = origin
    yield f"# Flagged automatically\n# Creator: {CREATOR}\n#\n# C z: a channel\n# P x y: a pixel\n"
    yield from (f"C {z + z0}" for z in prepared.flagged_channels.tolist())
    yield from (f"P {x + x0} {y + y0}" for y, x in prepared.flagged_pixels.tolist())
