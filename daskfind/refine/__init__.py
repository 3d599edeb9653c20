"""Refining the masks of the selected sources, before they are measured."""

from daskfind.core.mask import Sources
from daskfind.detect import Finder
from daskfind.execution.store import Workspace
from daskfind.refine.dilate import dilate
from daskfind.refine.galaxies import fit_galaxies

__all__ = ["refine"]


def refine(work: Workspace, finder: Finder, sources: Sources) -> Sources:
    if finder.config.apertures.enable:
        sources = fit_galaxies(work, finder, sources)
    if (settings := finder.config.dilate).enable:
        if settings.per_noise:
            settings = settings.model_copy(update={"threshold": settings.threshold / finder.levels.rms})
        sources = dilate(work, finder.cube, sources, settings)
    return sources
