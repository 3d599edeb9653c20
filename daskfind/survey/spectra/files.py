"""The cubes that `photometry` and `stack` read, and the files that they write."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from daskfind.config import Config
from daskfind.core.errors import DaskfindError
from daskfind.core.files import atomic, refuse_existing
from daskfind.io.cube import Cube, open_cube
from daskfind.io.tables.write import output_format

type Name = str | PathLike[str]


def open_cubes(cubes: Any, header: Any, config: Config) -> list[Cube]:
    """One cube, or a list of them."""
    cubes = cubes if isinstance(cubes, list | tuple) else [cubes]
    if not cubes:
        raise DaskfindError("there are no cubes to measure in")
    return [open_cube(cube, header, beam=config.input.beam or None) for cube in cubes]


def outputs(
    out: Name | None, plot: Name | None, *, beside: Sequence[str], inputs: Sequence[Any], overwrite: bool
) -> list[Path]:
    """The path of the table, then those with the endings `beside` it; none without `out`.

    They and the plot are checked before the work starts, so that neither it nor an input is lost.
    """
    tables, figures = [], [Path(plot).expanduser()] if plot is not None else []
    if out is not None:
        output_format(path := Path(out).expanduser())
        tables = [path, *(path.with_name(path.stem + ending) for ending in beside)]
    if figures and figures[0].suffix.lower() not in (".png", ".pdf", ".svg"):
        raise DaskfindError(f"cannot draw {plot}: its name must end in .png, .pdf or .svg")
    names = (source.path if isinstance(source, Cube) else source for source in inputs)
    taken = [Path(name).expanduser().resolve() for name in names if isinstance(name, str | PathLike)]
    for path in tables + figures:
        if path.is_dir() or any(map(path.resolve().is_relative_to, taken)):
            raise DaskfindError(f"{path} would replace an input or a folder: choose another name")
        refuse_existing(path, overwrite=overwrite)
    for path in tables + figures:
        path.parent.mkdir(parents=True, exist_ok=True)
    return tables


def save_figure(figure: Any, name: Name) -> None:
    """Write a figure whole or not at all, in the format that its suffix names."""
    with atomic(Path(name).expanduser()) as partial:
        figure.savefig(partial)
