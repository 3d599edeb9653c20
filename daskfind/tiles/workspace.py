"""Sharing jobs among processes that meet only in a folder."""

import fcntl
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from daskfind.core.stored import Stored
from daskfind.execution.workspace import Job, Workspace


class TileWorkspace(Workspace):
    """The workspace of some of `count` tiles. Task i of every job is in the share of tile i % `count`.

    Where a whole job is needed, a tile does its own share, then those that no other is doing, and waits for the rest.
    It deletes nothing, because another host may have it mapped.
    """

    def __init__(self, folder: Path, tiles: range, count: int, *, threads: int) -> None:
        super().__init__(folder, threads=threads)
        self.tiles, self.count, self.enough = tiles, count, threads
        self.part = slice(None)
        """Which of its tasks `map` runs."""

    def compute(self, *_: object) -> None:
        """See that the declared jobs are complete."""
        for stored in list(self._pending):
            self._complete(stored)

    def compute_own(self, job: Job) -> None:
        """Do these tiles' share of a declared job, after all of the earlier ones."""
        if not any(index % self.count in self.tiles for index in job.stored.missing()):
            return
        for stored in list(self._pending)[: list(self._pending).index(job.stored)]:
            self._complete(stored)
        self._run_shares(job.stored, whole=False)

    def map(self, name: str, task: Callable[[int], object], indices: Iterable[int]) -> None:
        super().map(name, task, list(indices)[self.part])

    def run_claimed(self, stored: Stored[Any], run: Callable[[list[int]], None], *, whole: bool) -> None:
        """`run` the missing tasks of the `whole` job or of these tiles, claiming enough at a time for the threads."""
        stored.folder.mkdir(parents=True, exist_ok=True)  # NFS would remember for a minute that it is absent
        while left := Counter(i % self.count for i in stored.missing() if whole or i % self.count in self.tiles):
            shares = sorted(left, key=lambda tile: (tile not in self.tiles, (tile - self.tiles.start) % self.count))
            with ExitStack() as claims:
                taken: set[int] = set()
                for share in shares:
                    if _claim(claims, stored, share, wait=False):
                        taken.add(share)
                    if sum(left[tile] for tile in taken) >= self.enough:
                        break
                if not taken:  # it waits only with empty hands, so no two tiles wait for each other
                    _claim(claims, stored, shares[0], wait=True)
                    taken.add(shares[0])
                run([index for index in stored.missing() if index % self.count in taken])

    def _complete(self, stored: Stored[Any]) -> None:
        self._run_shares(stored, whole=True)
        del self._pending[stored]

    def _run_shares(self, stored: Stored[Any], *, whole: bool) -> None:
        def run(indices: list[int]) -> None:
            tasks.indices = indices
            self._run([tasks])

        tasks = self._pending[stored]
        self.run_claimed(stored, run, whole=whole)


def _claim(claims: ExitStack, stored: Stored[Any], share: int, *, wait: bool) -> bool:
    """Lock a share until `claims` closes or the process dies.

    The lock only saves work. Where the file system has none, two tiles may do the same task, and one result stays.
    """
    with ExitStack() as attempt:
        file = attempt.enter_context((stored.folder / f"claim-{share}").open("a"))
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        claims.push(attempt.pop_all())
        return True
