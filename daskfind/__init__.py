"""Find sources in radio spectral-line cubes of any size, in fixed memory."""

# Lazily, so that the command line starts at once.
lazy from daskfind.config import Config
lazy from daskfind.core.errors import DaskfindError
lazy from daskfind.crossmatch import match
lazy from daskfind.explore import open_stages
lazy from daskfind.io.cube import ingest, open_cube
lazy from daskfind.run import open_run
lazy from daskfind.search import find
lazy from daskfind.simulation import simulate
lazy from daskfind.survey.combine import combine
lazy from daskfind.survey.injection import inject
lazy from daskfind.survey.photometry import photometry
lazy from daskfind.survey.stacking import stack

__version__ = "0.2.0"
__all__ = [
    "Config",
    "DaskfindError",
    "combine",
    "find",
    "ingest",
    "inject",
    "match",
    "open_cube",
    "open_run",
    "open_stages",
    "photometry",
    "simulate",
    "stack",
]
