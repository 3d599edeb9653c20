"""`match`: three ways to choose among the candidates of one pair search."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import Table

from daskfind.core.errors import DaskfindError
from daskfind.crossmatch import columns
from daskfind.crossmatch.candidates import Candidates
from daskfind.crossmatch.estimates import validate
from daskfind.crossmatch.learning import learn
from daskfind.crossmatch.pattern import Pattern, map_bin, offset_map, sigma_pattern
from daskfind.crossmatch.reference import Reference, ReferenceColumns
from daskfind.crossmatch.result import Match
from daskfind.crossmatch.sources import Sources, detector_roll, roll_angles
from daskfind.crossmatch.surroundings import Surroundings
from daskfind.io.tables import as_table, velocities
from daskfind.io.tables.columns import optional_column
from daskfind.io.tables.positions import PositionColumns, position_columns

log = logging.getLogger(__name__)

METHODS = "bayes", "pattern", "nearest"
MAX_RADIUS = 3600.0


def match(
    sources: Any,
    reference: Any,
    *,
    method: str = "bayes",
    radius: u.Quantity | str | float | None = None,
    min_probability: float = 0.5,
    sigmas: float = 1.0,
    pattern: Pattern | str | Path | None = None,
    source_columns: Sequence[str] | None = None,
    reference_columns: Sequence[str] | None = None,
    roll_column: str | None = None,
    detector_columns: Sequence[str] | None = None,
    pointing_columns: Sequence[str] = (),
    error_column: str | None = None,
    magnitude_column: str | None = None,
    velocity_column: str | None = None,
    reference_velocity_column: str | None = None,
) -> Match:
    """Find each source's counterpart in a reference catalogue.

    Either catalogue is a path, an astropy table, a SkyCoord, or a pandas or dask dataframe. The reference is read
    in pieces, on the active `distributed.Client` if there is one.

    method: "bayes" takes the most probable candidate if it exceeds `min_probability`; "pattern" the one that lies
        highest on the pattern cut at `sigmas`; "nearest" the nearest within `radius`.
    radius: an angle, or a number of arcseconds. By default it is chosen from the data.
    pattern: that of an earlier match, or its file, to apply instead of learning one.
    source_columns, reference_columns: the two columns of each position, if their names do not tell.
    roll_column: the position angle of the detector's +y axis at each source, in degrees east of north.
    detector_columns, pointing_columns: instead of a roll, the sources' x and y on the detector, and their
        pointing's label, or its RA and Dec.
    error_column, velocity_column (of the sources), magnitude_column, reference_velocity_column: found by their
        names unless given; "none" leaves one unused.
    """
    _check(method, min_probability, sigmas)
    known = Pattern.load(pattern) if isinstance(pattern, str | Path) else pattern
    given = _arcseconds(radius if radius is not None or not known else known.radius)
    table, stream = as_table(sources), Reference(reference)

    ra, dec = _position(table, source_columns, "source").icrs(table)
    roll = roll_angles(table, roll_column) if roll_column else None
    if roll is None and detector_columns:
        roll = detector_roll(table, ra, dec, detector_columns, pointing_columns)
    if known and known.rolled != (roll is not None):
        raise DaskfindError(f"the pattern was learnt {'with' if known.rolled else 'without'} roll angles: do the same")
    ours, theirs = _velocity_columns(table, stream.head, velocity_column, reference_velocity_column)
    named = {
        "error": optional_column(table, error_column, columns.ERRORS, "position error"),
        "magnitude": optional_column(stream.head, magnitude_column, columns.MAGNITUDES, "magnitude"),
    } | ({"velocity": ours.name, "reference velocity": theirs.name} if ours and theirs else {})
    used = {what: name for what, name in named.items() if name}
    error = columns.position_errors(table, used["error"]) if "error" in used else None
    velocity = columns.velocities(table, ours) if ours else None
    position = _position(stream.head, reference_columns, "reference")
    wanted = ReferenceColumns(position, used.get("magnitude"), theirs)

    surroundings = Surroundings(Sources(ra, dec, roll, error, velocity), stream, wanted, given)
    # A threshold can cut through the pattern, and the estimates must see all of it.
    searched = max(given or 0, surroundings.natural_radius()) if method == "nearest" or not given else given
    candidates = surroundings.candidates(searched)
    model, related = learn(candidates, surroundings.priors, known.smooth if known else None)
    posterior = related * model.posterior(candidates)
    validation = validate(candidates, model.pattern, model.chance_density(candidates.density), posterior)
    x, y = candidates.pairs["x"], candidates.pairs["y"]
    learnt = known or Pattern(model.pattern, offset_map(x, y, searched), searched, roll is not None)

    probability = posterior if method == "bayes" else validation.probability(candidates) * bool(related)
    if method == "bayes":
        score, least = posterior, min_probability
    elif method == "pattern":
        height = sigma_pattern(learnt.counts, sigmas).ravel()[map_bin(x, y, learnt.radius)]
        score, least = height * (1 + 1e-9 * posterior) * (candidates.separation <= learnt.radius) * bool(related), 0
    else:
        score, least = -candidates.separation, -(given or _best_threshold(candidates, probability))
    best = candidates.best(score)
    result = Match(
        method, table, stream, candidates, model, learnt, validation, used, probability, score, least, best, sigmas
    )
    for warning in result.warnings:
        log.warning(warning)
    return result


def _check(method: str, min_probability: float, sigmas: float) -> None:
    if method not in METHODS:
        raise DaskfindError(f"the method must be one of {', '.join(METHODS)}, not {method!r}")
    if not 0 <= min_probability < 1:
        raise DaskfindError(f"the least probability must be from 0 to below 1, not {min_probability}")
    if not sigmas >= 0:
        raise DaskfindError(f"the pattern's cut must be 0σ or more, not {sigmas}")


def _arcseconds(radius: u.Quantity | str | float | None) -> float | None:
    if radius is None:
        return None
    if isinstance(radius, str):
        radius = radius.lower().translate(
            {ord(mark): "arcsec" for mark in '"″'} | {ord(mark): "arcmin" for mark in "'′"}
        )
    try:
        angle = u.Quantity(radius)
        value = float(angle.value if angle.unit == u.one else angle.to_value("arcsec"))
    except TypeError, ValueError:
        raise DaskfindError(f"the radius must be an angle such as 18arcsec or 2arcmin, not {radius!r}") from None
    if not 0 < value <= MAX_RADIUS:
        raise DaskfindError(f"the radius must be above 0 and at most 1°, not {radius}")
    return value


def _position(table: Table, names: Sequence[str] | None, whose: str) -> PositionColumns:
    try:
        return position_columns(table, names)
    except DaskfindError as error:
        raise DaskfindError(f"{whose} table: {error} (name them with --{whose}-columns)") from None


def _velocity_columns(sources: Table, reference: Table, name: str | None, other: str | None) -> tuple:
    ours = velocities.velocity_column(sources, name)
    theirs = velocities.velocity_column(reference, other) if ours or other else None
    if ours and theirs:
        return ours, theirs
    if (name and ours) or (other and theirs):
        raise DaskfindError(f"the {'reference' if ours else 'source'} table has no known velocity column: name it")
    return None, None


def _best_threshold(candidates: Candidates, probability: np.ndarray) -> float:
    """The distance at which the nearest neighbours' completeness and reliability have the largest product."""
    nearest = candidates.best(-candidates.separation)
    nearest = nearest[np.argsort(candidates.separation[nearest])]
    merit = np.cumsum(probability[nearest]) ** 2 / np.arange(1, len(nearest) + 1)
    return float(candidates.separation[nearest[merit.argmax()]]) * 1.0001 + 1e-6 if merit.any() else 0.0
