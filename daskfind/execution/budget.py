"""The memory and threads that a search may use."""

import runpy
import shutil
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from dask.system import CPU_COUNT
from dask.utils import format_bytes, parse_bytes

from daskfind.core.errors import DaskfindError
from daskfind.execution.scheduler import active_client
from daskfind.execution.workers import USABLE, await_workers

PROCESS = 420_000_000
"""Bytes that the interpreter, its libraries and the compiler take."""
TASK = 250_000_000
"""The most that a task outside detection holds."""
DEFAULT_TASK = 480_000_000


@dataclass(frozen=True)
class Budget:
    """Bytes and threads for each of `processes` processes."""

    memory: int
    threads: int
    processes: int = 1

    @classmethod
    def settle(cls, memory: str | int | None, threads: int | None, voxels: int) -> Budget:
        """What the user asked for, completed from the active client's smallest worker or else from this machine."""
        if threads is not None and threads < 1:
            raise DaskfindError(f"threads must be at least 1, not {threads}")
        task = _task_memory(voxels)
        limit, processes, whose = machine_memory(), 1, ""
        if (client := active_client()) is not None:
            workers = await_workers(client)
            threads = max(worker["nthreads"] for worker in workers)
            limit = min((int(USABLE * w["memory_limit"]) for w in workers if w["memory_limit"]), default=limit)
            processes = max(len(workers), len(getattr(client.cluster, "plan", ())))  # some may still be queued
            whose = " for each worker"
        size = min(PROCESS + (threads or CPU_COUNT) * DEFAULT_TASK if memory is None else parse_memory(memory), limit)
        threads = threads or max(min(CPU_COUNT, (size - PROCESS) // task), 1)
        if size < PROCESS + threads * task:
            need = format_bytes(PROCESS + threads * task)
            raise DaskfindError(f"{format_bytes(size)} of memory{whose} is too little: {threads} thread(s) need {need}")
        return cls(size, threads, processes)

    @classmethod
    def unlimited(cls) -> Budget:
        """For looking at a search that has already run."""
        return cls(2**62, CPU_COUNT)

    @property
    def per_task(self) -> int:
        return (self.memory - PROCESS) // self.threads

    def shared(self, voxels: int) -> tuple[int, int]:
        """How many processes of one thread fit in place of this one's threads, and the bytes of each."""
        count = min(self.threads, self.memory // (PROCESS + _task_memory(voxels)))
        return count, self.memory // max(count, 1)


def _task_memory(voxels: int) -> int:
    return min(TASK, 32 * voxels)


@cache
def machine_memory() -> int:
    """The bytes that a search may take: most of dask's limit, which knows of a container's or a job's own."""
    package = find_spec("distributed")
    assert package and package.origin
    # That one module alone, since importing all of distributed would add a fifth to a small search.
    return int(0.8 * runpy.run_path(str(Path(package.origin).with_name("system.py")))["MEMORY_LIMIT"])


def parse_memory(memory: str | int) -> int:
    try:
        return parse_bytes(memory)
    except ValueError, IndexError:
        raise DaskfindError(f"{memory!r} is no amount of memory, such as 2GB") from None


def require_disk(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if needed > free:
        raise DaskfindError(f"this needs {format_bytes(needed)} of disk in {folder}, but {format_bytes(free)} is free")
