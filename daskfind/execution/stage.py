"""A stage of the search, and the order in which stages are planned."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from daskfind.execution.workspace import Workspace


@dataclass(frozen=True)
class Stage[R]:
    """A function that declares jobs in the `Workspace` and returns a handle on their results.

    Its annotations say what it needs and gives. A parameter receives the settings section of its type, or else the
    latest result of that type, so a stage that takes `Sources` and returns `Sources` slots in anywhere after selection.
    """

    declare: Callable[..., R]
    version: int
    reads_results: bool

    @property
    def name(self) -> str:
        return self.declare.__name__

    @property
    def needs(self) -> list[type]:
        return [parameter.annotation for parameter in inspect.signature(self.declare).parameters.values()]

    @property
    def gives(self) -> type[R]:
        return inspect.signature(self.declare).return_annotation


def stage[R](*, version: int, reads_results: bool = False) -> Callable[[Callable[..., R]], Stage[R]]:
    """Make a function a `Stage`.

    Parameters
    ----------
    version : int
        Raise it whenever a change to the code changes the stage's results. Stored ones are then computed again.
    reads_results : bool
        Whether the function itself, and not only its tasks, reads what earlier stages stored, as when their
        results decide its number of tasks. They are then run first.
    """
    return partial(Stage, version=version, reads_results=reads_results)


class Results:
    """The results of stages by their type. A stage is declared only when it, or a later one, is asked for."""

    def __init__(self, stages: Sequence[Stage[Any]], work: Workspace, given: Iterable[object]) -> None:
        self.stages, self.work = stages, work
        self._known: dict[type, Any] = {type(value): value for value in (work, *given)}
        self._declared = 0

    def __getitem__[R](self, kind: type[R]) -> R:
        """The last result of this type. Its jobs are declared, but run only at the next `work.compute()`."""
        while any(later.gives is kind for later in self.stages[self._declared :]):
            self.declare_next()
        return self._known[kind]

    @property
    def notes(self) -> list[str]:
        """The lines that the computed results have for the summary: those of each that has `notes`."""
        return [note for result in self._known.values() for note in getattr(result, "notes", ())]

    def declare_next(self) -> bool:
        """Declare one more stage, and say whether there was one."""
        if self._declared == len(self.stages):
            return False
        following = self.stages[self._declared]
        if following.reads_results:
            self.work.compute()
        self.work.versions.append(following.version)
        self._known[following.gives] = following.declare(*(self._known[kind] for kind in following.needs))
        self._declared += 1
        return True
