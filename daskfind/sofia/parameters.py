"""Reading parameter files and `key=value` arguments."""

import difflib
import logging
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from daskfind.core.errors import DaskfindError
from daskfind.sofia.keys import ALIASES, KEYS, NEWER, NEWER_MIN_SNR

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 2**20
_SPELLINGS = {key.lower(): (key,) for key in KEYS} | {alias.lower(): keys for alias, keys in ALIASES.items()}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", tuple: "numbers between commas"}


def read_parameters(arguments: Iterable[str | os.PathLike]) -> dict[str, Any]:
    """Read SoFiA's parameters.

    Parameters
    ----------
    arguments : iterable of str or path
        Parameter files and `key=value` texts. As in SoFiA, the last value of a key counts.

    Returns
    -------
    dict
        The given values by key. Keys of SoFiA 2.6 or 2.7 bring the default of `filter.minSNR` with them, unless an
        older cut on S/N is given.
    """
    given, unknown, names = {}, [], set()
    for place, line in _lines(arguments):
        name, equals, text = (part.strip() for part in line.partition("="))
        names.add(name.lower())
        if name.lower() not in _SPELLINGS:
            hints = "".join(f" (did you mean {hint}?)" for hint in difflib.get_close_matches(name, KEYS, 1, 0.8))
            unknown.append(f"{place}: {name[:60]!r} is no SoFiA parameter{hints}")
        elif not equals:
            raise DaskfindError(f"{place}: {name} has no '='")
        for key in _SPELLINGS.get(name.lower(), ()):
            kind = type(KEYS[key].default)
            try:
                given[key] = _parsed(text.strip("\"'"), kind)
            except ValueError, KeyError:
                raise DaskfindError(f"{place}: {name} must be {_KINDS[kind]}, not {text[:60]!r}") from None
    if unknown and given.get("pipeline.pedantic", True):
        raise DaskfindError(unknown[0])
    for fault in unknown:
        log.warning("warning: %s, and is ignored", fault)
    if names & set(map(str.lower, NEWER)) and not {"reliability.minSNR", "reliability.fmin"} & given.keys():
        given.setdefault("filter.minSNR", NEWER_MIN_SNR)
    return given


def _lines(arguments: Iterable[str | os.PathLike]) -> Iterator[tuple[str, str]]:
    """Each setting without its comment, and where it stands."""
    for argument in map(str, arguments):
        if "=" in argument and not os.path.isfile(argument):  # noqa: PTH113 - Path raises for a long argument
            yield "command line", argument
            continue
        for number, line in enumerate(_text(Path(argument).expanduser()).splitlines(), 1):
            if line.strip()[:1].isalnum():  # any other start makes a comment
                yield f"{argument}, line {number}", line.partition("#")[0]


def _text(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES or b"\0" in content:
        raise DaskfindError(f"{path} is no parameter file in UTF-8; give a cube as input.data=FILE")
    return content.decode("utf-8-sig", errors="surrogateescape")  # SoFiA passes the bytes of paths on as they are


def _parsed(text: str, kind: type) -> Any:
    """As in SoFiA, an empty value is false, zero or nothing."""
    if kind is str or not text:
        return kind(text or kind())
    if kind is bool:
        return {"true": True, "false": False}[text.lower()]
    if kind is tuple:
        return tuple(_parsed(part, float) for part in text.strip("[]()").replace(",", " ").split())
    number = float(text)
    if not math.isfinite(number) or kind(number) != number:
        raise ValueError(text)
    return kind(number)
