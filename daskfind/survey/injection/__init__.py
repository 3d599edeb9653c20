"""Completeness and flux bias, from model galaxies added to the user's own cube as it is read."""

from daskfind.survey.injection.experiment import Injection, inject
from daskfind.survey.injection.function import CompletenessFunction

__all__ = ["CompletenessFunction", "Injection", "inject"]
