"""A measurement and its error as text."""

import math


def with_error(value: float, error: float) -> str:
    """Both rounded to the error's second digit, as in "1,310 ± 200", or "(2.74 ± 0.41)e8" if far from 1."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return f"{value:.3g} ± {error:.2g}"
    power = math.floor(math.log10(max(abs(value), error)))
    shown = 0 if -3 <= power <= 5 else power
    value, error = value / 10**shown, error / 10**shown
    digits = 1 - math.floor(math.log10(error))
    text = " ± ".join(f"{round(number, digits):,.{max(digits, 0)}f}" for number in (value, error))
    return f"({text})e{shown}" if shown else text
