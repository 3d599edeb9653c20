"""Absorption lines: among the negative detections, and towards the sources of a continuum image."""

from daskfind.absorption.stage import AbsorptionLines, find_absorption, mark_absorption

__all__ = ["AbsorptionLines", "find_absorption", "mark_absorption"]
