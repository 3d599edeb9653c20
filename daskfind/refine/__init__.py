"""Refining the masks of the selected sources, before they are measured."""

from daskfind.config.refine import Apertures, Dilate
from daskfind.core.mask import Sources
from daskfind.detect import Finder
from daskfind.execution.stage import stage
from daskfind.execution.workspace import Workspace
from daskfind.refine.dilate import dilate
from daskfind.refine.galaxies import fit_galaxies

__all__ = ["refine"]


@stage(version=1, reads_results=True)
def refine(work: Workspace, finder: Finder, sources: Sources, apertures: Apertures, settings: Dilate) -> Sources:
    if apertures.enable:
        sources = fit_galaxies(work, finder, sources)
    if settings.enable:
        if settings.per_noise:
            settings = settings.model_copy(update={"threshold": settings.threshold / finder.levels.rms})
        sources = dilate(work, finder.cube, sources, settings)
    return sources
