"""One catalogue from runs that overlap.

runs -> fields -> outlines -> grouping -> conventions -> combining
"""

from daskfind.survey.combine.combining import combine, summary

__all__ = ["combine", "summary"]
