"""Stages whose results are stored under a fingerprint: the one mechanism behind resuming, retuning and tiles."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from daskfind.core.errors import DaskfindError
from daskfind.core.files import atomic, remove
from daskfind.core.mapping import mapped
from daskfind.execution.scheduler import run_tasks

FORMAT_VERSION = 1

Arrays = Mapping[str, Any]

_PARSING = threading.Lock()
"""NumPy reads a header with `ast`, which in Python 3.11.7 can crash if another thread is in it too."""


def fingerprint(*depends: object) -> str:
    """A digest of settings, stored stages, strings and numbers: anything whose repr says all of it."""
    return hashlib.sha256(repr((FORMAT_VERSION, depends)).encode()).hexdigest()[:16]


def save_array(path: Path, array: Any) -> None:
    """Like `np.save`, which on a full disk can lose the end of a real file without an error."""
    with path.open("wb") as file:
        np.save(SimpleNamespace(write=file.write), array)


@dataclass(frozen=True, repr=False)
class Stored:
    """The results of a stage: a few named arrays for each of its `count` tasks. Cheap to send to a worker."""

    folder: Path
    count: int

    def __repr__(self) -> str:
        return self.folder.name

    def load(self, index: int, name: str) -> np.ndarray:
        """One array of one task, read-only and mapped rather than read."""
        return _loader(self.folder, index, name)()

    def gather(self, name: str) -> np.ndarray:
        """One array of every task, joined."""
        return np.concatenate([self.load(index, name) for index in range(self.count)])

    def missing(self) -> list[int]:
        done = {path.name for path in self.folder.glob("[0-9]*")}
        return [index for index in range(self.count) if str(index) not in done]


@lru_cache(maxsize=64)
def _loader(folder: Path, index: int, name: str) -> Callable[[], np.ndarray]:
    """Only small arrays stay mapped between uses, since mapped pages count as memory."""
    path = folder / str(index) / f"{name}.npy"
    try:
        with _PARSING:
            array = np.load(path, mmap_mode="r")
    except (FileNotFoundError, EOFError, ValueError) as error:
        raise DaskfindError(f"{folder} is damaged ({error}): delete it and run the search again") from error
    if array.nbytes <= 2**21:
        return partial(np.asarray, array)
    pages = partial(mapped, path, array.offset, array.offset + array.nbytes)
    shape, dtype, strides = array.shape, array.dtype, array.strides
    return lambda: np.ndarray(shape, dtype, pages(), strides=strides)


@dataclass(frozen=True)
class Stage:
    """Independent tasks, numbered from 0, that each return the arrays to store."""

    name: str
    task: Callable[[int], Arrays]
    stored: Stored

    def __call__(self, index: int) -> None:
        target = self.stored.folder / str(index)
        if target.exists():
            return
        arrays = self.task(index)
        with atomic(target, replace=False) as unfinished:
            unfinished.mkdir()
            for name, array in arrays.items():
                save_array(unfinished / f"{name}.npy", array)


class Workspace:
    """The stages of one search, in order, and the folder that holds their results."""

    def __init__(self, folder: Path, *, threads: int | None = None) -> None:
        self.folder = folder.absolute()
        self.threads = threads
        self.stages: list[Stage] = []
        self.copies: set[Path] = set()

    def declare(self, name: str, task: Callable[[int], Arrays], count: int, *, depends: Iterable[object]) -> Stored:
        """Add a stage without running it. Its tasks may load any stage declared before it.

        `task` must pickle small: a `partial` of a module's function with paths, settings and `Stored` results.
        `depends` is everything that decides the results.
        """
        stored = Stored(self.folder / f"{name}-{fingerprint(count, *depends)}", count)
        self.stages.append(Stage(name, task, stored))
        return stored

    def copy_of(self, cube: str) -> Path:
        """Where to keep a Zarr copy of the cube of this fingerprint, if its own windows are slow to read."""
        self.copies.add(path := self.folder / f"cube-{cube}.zarr")
        return path

    def compute(self) -> None:
        """Run the tasks of the declared stages that have no stored result yet."""
        for stage in self.stages:
            self.map(stage.name, stage, stage.stored.missing())

    def map(self, name: str, task: Callable[[int], object], indices: Iterable[int]) -> None:
        """Run tasks that keep their own results, such as those that write products."""
        run_tasks(name, task, list(indices), threads=self.threads, folder=self.folder)

    def prune(self) -> None:
        """Delete what earlier searches with other settings left here."""
        for path in set(self.folder.glob("*-*/")) - {stage.stored.folder for stage in self.stages} - self.copies:
            remove(path)
