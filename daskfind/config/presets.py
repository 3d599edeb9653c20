"""Named starting points, as changes to the schema's defaults."""

from typing import Any

from daskfind.config.prepare import Flaws

PLAIN = frozendict[str, Any](
    {
        **{f"flaws.{name}": False for name in Flaws.model_fields},
        "absorption.enable": False,
        "continuum.mode": "none",
        "scale.mode": "none",
        "detect.interference": False,
        "reliability.method": "density",
        "select.reliability": 0.99,
        "apertures.enable": False,
        "physical.enable": False,
        "output.moment_threshold": 0.0,
    }
)
"""Turns off all that the defaults do unasked. SoFiA's files and the settings of stored runs start from here."""

PRESETS = frozendict[str, frozendict[str, Any]](
    deep=frozendict(),
    serra2012=PLAIN
    | {
        "detect.kernels_xy": (0, 6),
        "detect.kernels_z": (1, 2, 4, 8, 16, 32),
        "detect.opening": True,
        "reliability.min_snr": 1.25,
        "physical.enable": True,
    },
)
DEFAULT_PRESET = "deep"
