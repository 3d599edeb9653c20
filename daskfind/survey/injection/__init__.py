"""Completeness and flux bias, from model galaxies added to the user's own cube as it is read."""

from daskfind.survey.injection.experiment import Injection, inject

__all__ = ["Injection", "inject"]
