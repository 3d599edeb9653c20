"""`match`: from the user's tables and options to the counterparts in each reference."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import Table

from daskfind.core.errors import DaskfindError
from daskfind.crossmatch import columns
from daskfind.crossmatch.choice import Rule
from daskfind.crossmatch.duplicates import duplicates
from daskfind.crossmatch.learning import learn
from daskfind.crossmatch.pattern import Pattern, offset_map
from daskfind.crossmatch.reference import Reference, ReferenceColumns
from daskfind.crossmatch.result import Match
from daskfind.crossmatch.several import JointMatch
from daskfind.crossmatch.sources import Sources, detector_roll, roll_angles
from daskfind.crossmatch.surroundings import Surroundings
from daskfind.io.tables import as_table, velocities
from daskfind.io.tables.columns import optional_column
from daskfind.io.tables.positions import PositionColumns, position_columns

log = logging.getLogger(__name__)

MAX_RADIUS = 3600.0
MAX_REFERENCES = 6  # every set of them is weighed

type Each[T] = T | Sequence[T | None] | None  # one value for all references, or a list with one for each


def match(
    sources: Any,
    reference: Any,
    *others: Any,
    method: str = "bayes",
    radius: Each[u.Quantity | str | float] = None,
    min_probability: float = 0.5,
    sigmas: float = 1.0,
    one_to_one: bool = False,
    pattern: Each[Pattern | str | Path] = None,
    source_columns: Sequence[str] | None = None,
    reference_columns: Each[Sequence[str]] = None,
    roll_column: str | None = None,
    detector_columns: Sequence[str] | None = None,
    pointing_columns: Sequence[str] = (),
    error_column: str | None = None,
    magnitude_column: Each[str] = None,
    velocity_column: str | None = None,
    reference_velocity_column: Each[str] = None,
) -> Any:
    """Find each source's counterpart in one or more reference catalogues.

    Options that concern a reference take one value for all references, or a list with a value or None for each.

    Parameters
    ----------
    sources, reference, *others : path, astropy table, SkyCoord, or pandas or dask dataframe
        References may also come as one list. They are read in pieces, on the active `distributed.Client` if any.
    method : {"bayes", "pattern", "nearest"}
        Take the most probable candidate, the one highest on the paper's nσ pattern, or the nearest.
    radius : Quantity, str or float, optional
        How far to search, as an angle or in arcseconds. By default it is chosen from the data.
    min_probability : float
        For "bayes", the probability that a match must exceed.
    sigmas : float
        For "pattern", where the pattern is cut.
    one_to_one : bool
        Let no counterpart serve two sources.
    pattern : Pattern or path, optional
        The pattern of an earlier match, to apply instead of learning one.
    source_columns, reference_columns : pair of str, optional
        The two columns of each position, if their names do not tell.
    roll_column : str, optional
        The position angle of the detector's +y axis at each source, in degrees east of north.
    detector_columns, pointing_columns : sequence of str, optional
        Instead of a roll: the sources' x and y on the detector, and their pointing's label or its RA and Dec.
    error_column, velocity_column : str, optional
        The sources' position error and velocity. They are found by their names unless given; "none" uses none.
    magnitude_column, reference_velocity_column : str, optional
        Likewise for the reference's magnitude and velocity.

    Returns
    -------
    Match or JointMatch
        A `Match` for one reference, and a `JointMatch` for several.
    """
    catalogues = [*(reference if isinstance(reference, list | tuple) else [reference]), *others]
    if not 1 <= (count := len(catalogues)) <= MAX_REFERENCES:
        raise DaskfindError(f"a match takes 1 to {MAX_REFERENCES} references, not {count}")
    rule = Rule(method, min_probability, sigmas, None, one_to_one)
    radii = [_arcseconds(value) for value in _each(radius, count, "radius")]
    patterns = [Pattern.load(p) if isinstance(p, str | Path) else p for p in _each(pattern, count, "pattern")]
    table, references = as_table(sources), [Reference(catalogue) for catalogue in catalogues]

    ra, dec = _position(table, source_columns, "source").icrs(table)
    roll = roll_angles(table, roll_column) if roll_column else None
    if roll is None and detector_columns:
        roll = detector_roll(table, ra, dec, detector_columns, pointing_columns)
    if any(known and known.rolled != (roll is not None) for known in patterns):
        raise DaskfindError(f"the pattern was learnt {'with' if roll is None else 'without'} roll angles: do the same")
    error = optional_column(table, error_column, columns.ERRORS, "position error")
    velocity = velocities.velocity_column(table, velocity_column)

    one_pair = reference_columns and all(isinstance(name, str) for name in reference_columns)
    positions = _each([reference_columns] if one_pair else reference_columns, count, "pair of reference columns")
    magnitudes = _each(magnitude_column, count, "magnitude column")
    named = zip(
        references, positions, magnitudes, _each(reference_velocity_column, count, "velocity column"), strict=True
    )
    theirs = [_reference_columns(*names, velocity_wanted=velocity is not None) for names in named]
    if not any(found.velocity for found in theirs):
        if velocity and velocity_column:
            raise DaskfindError("the reference table has no known velocity column: name it")
        velocity = None

    errors = columns.position_errors(table, error) if error else None
    ours = Sources(ra, dec, roll, errors, columns.velocities(table, velocity) if velocity else None)
    matches = []
    for stream, found, given, known in zip(references, theirs, radii, patterns, strict=True):
        used = {"error": error, "magnitude": found.magnitude}
        if velocity and found.velocity:
            used |= {"velocity": velocity.name, "reference velocity": found.velocity.name}
        own_rule = replace(rule, radius=given or (known.radius if known else None))
        surroundings = Surroundings(ours, stream, found, own_rule.radius)
        matches.append(_match(table, surroundings, own_rule, known, {k: name for k, name in used.items() if name}))
    result = matches[0] if count == 1 else JointMatch.of(matches)
    for warning in result.warnings:
        log.warning(warning)
    return result


def _match(table: Table, surroundings: Surroundings, rule: Rule, known: Pattern | None, used: dict[str, str]) -> Match:
    """Against one reference."""
    radius = rule.radius or 0
    if rule.method == "nearest" or not radius:  # a threshold can cut through the pattern, which must be seen whole
        radius = max(radius, surroundings.natural_radius())
    candidates, smooth = surroundings.candidates(radius), known.smooth if known else None
    model, related = learn(candidates, surroundings.priors, smooth)
    repeats, reach = duplicates(candidates, model.pattern.width)
    repeated = len(np.unique(candidates.pairs["row"][repeats])), reach
    if len(repeats):
        candidates = candidates.subset(np.delete(np.arange(len(candidates)), repeats))
        model, related = learn(candidates, surroundings.priors, smooth)
    counts = offset_map(candidates.pairs["x"], candidates.pairs["y"], radius)
    pattern = known or Pattern(model.pattern, counts, radius, surroundings.sources.roll is not None)
    posterior = related * model.posterior(candidates)
    return Match(rule, table, surroundings.reference, candidates, model, pattern, posterior, used, repeated)


def _each(value: Any, count: int, what: str) -> list[Any]:
    values = list(value) or [None] if isinstance(value, list | tuple) else [value]
    if len(values) not in (1, count):
        raise DaskfindError(f"give one {what}, or one for each reference: there are {len(values)} for {count}")
    return values * (count // len(values))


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


def _position(table: Table, names: Sequence[str] | None, whose: str, name: str = "table") -> PositionColumns:
    try:
        return position_columns(table, names)
    except DaskfindError as error:
        raise DaskfindError(f"{whose} {name}: {error} (name them with --{whose}-columns)") from None


def _reference_columns(
    reference: Reference,
    position: Sequence[str] | None,
    magnitude: str | None,
    velocity: str | None,
    *,
    velocity_wanted: bool,
) -> ReferenceColumns:
    found = velocities.velocity_column(reference.head, velocity) if velocity_wanted or velocity else None
    if found and not velocity_wanted:
        raise DaskfindError("the source table has no known velocity column: name it")
    magnitude = optional_column(reference.head, magnitude, columns.MAGNITUDES, "magnitude")
    return ReferenceColumns(_position(reference.head, position, "reference", reference.name), magnitude, found)
