"""Jobs whose results are stored under a fingerprint: the one mechanism behind resuming, retuning and tiles."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from daskfind.core.files import remove
from daskfind.core.identity import fingerprint
from daskfind.core.stored import Arrays, Stored
from daskfind.execution.scheduler import Tasks, run_tasks

log = logging.getLogger(__name__)

type Reads = Mapping[Stored[Any], Callable[[int], Iterable[int]]]


@dataclass(frozen=True)
class Job:
    """Independent tasks, numbered from 0, that each return the arrays to store. Calling it does and stores one."""

    name: str
    task: Callable[..., Arrays]
    stored: Stored[Any]

    def __call__(self, index: int, *part: object) -> None:
        if not (self.stored.folder / str(index)).exists():
            self.stored.save(index, self.task(*part or [index]))


class Workspace:
    """The jobs of one search, in order, and the folder that holds their results.

    Parameters
    ----------
    folder : Path
        Where results are stored.
    threads : int, optional
        How many tasks run at once where there is no `distributed.Client`. By default, one for each core.
    local : bool
        Run in this process even where there is a client, whose workers could not reach `folder`.
    """

    def __init__(self, folder: Path, *, threads: int | None = None, local: bool = False) -> None:
        self.folder, self.threads, self.local = folder.absolute(), threads, local
        self.jobs: list[Job] = []
        self.versions: list[int] = []
        """Those of the stages so far. They are part of every fingerprint."""
        self._kept: set[Path] = set()
        self._pending: dict[Stored[Any], Tasks] = {}

    def declare[R: Arrays](
        self,
        name: str,
        task: Callable[[Any], R],
        count: int,
        *,
        reads: Reads = frozendict(),
        over: Callable[[], Any] | None = None,
    ) -> Stored[R]:
        """Add a job without running it.

        Parameters
        ----------
        name : str
            For its folder, the progress bar and the dashboard.
        task : callable
            Turns a task's number into its arrays: a `partial` of a module's function, whose arguments are small.
            They make the job's fingerprint, and the `Stored` results among them are the jobs that it waits for.
        count : int
            The number of tasks.
        reads : mapping, optional
            Where a task needs only some tasks of an earlier job, a function that lists them. It then starts sooner.
        over : callable, optional
            A `partial` that makes a dask array or dataframe of `count` parts. Each task then gets its part in place of
            its number.
        """
        met: list[object] = []
        stored = Stored[R](self.folder / f"{name}-{fingerprint(self.versions, count, task, over, met=met)}", count)
        after = {self._pending[other]: reads.get(other) for other in self._pending if other in met}
        self.jobs.append(job := Job(name, task, stored))
        self._kept.add(stored.folder)
        self._pending[stored] = Tasks(name, job, [], after, over)
        return stored

    def keep(self, name: str, arrays: Arrays) -> Stored:
        """Store arrays that this process already has, such as a table of sources, so that tasks can read them."""
        stored: Stored = Stored(self.folder / f"{name}-{fingerprint(arrays)}", 1)
        self._kept.add(stored.folder)
        if _to_do(stored):
            stored.save(0, arrays)
        return stored

    def copy_of(self, cube: str) -> Path:
        """Where to keep a Zarr copy of the cube of this fingerprint, if its own windows are slow to read."""
        self._kept.add(path := self.folder / f"cube-{cube}.zarr")
        return path

    def compute(self, share: Callable[[Job, list[int]], Sequence[int]] = lambda _, indices: indices) -> None:
        """Run the declared tasks whose results are missing or damaged or, of each job, their `share`."""
        for stored, tasks in self._pending.items():
            tasks.indices = share(next(job for job in self.jobs if job.stored == stored), _to_do(stored))
        self._run(list(self._pending.values()))
        self._pending.clear()

    def map(self, name: str, task: Callable[[int], object], indices: Iterable[int]) -> None:
        """Run tasks that keep their own results, such as those that write products, after the declared ones."""
        self.compute()
        self._run([Tasks(name, task, list(indices))])

    def prune(self) -> None:
        """Delete what earlier searches with other settings left here."""
        for path in set(self.folder.glob("*-*/")) - self._kept:
            remove(path)

    def _run(self, groups: list[Tasks]) -> None:
        run_tasks(groups, threads=self.threads, folder=None if self.local else self.folder)


def _to_do(stored: Stored[Any]) -> list[int]:
    for folder in stored.damaged():
        log.warning("%s is damaged, and is computed again", folder)
        remove(folder)
    return stored.missing()
