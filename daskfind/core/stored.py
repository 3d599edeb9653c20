"""Arrays in the run folder: written whole, with checksums, and checked whenever they are read."""

import io
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import google_crc32c
import numpy as np

from daskfind.core.errors import DaskfindError
from daskfind.core.files import atomic
from daskfind.core.mapping import mapped

type Arrays = Mapping[str, Any]

CHECKSUMS = "checksums.json"
HELD_BYTES = 2**21
"""An array up to this size stays in memory between uses. A larger one is mapped anew for each, and so takes none."""


@dataclass(frozen=True)
class Stored[R: Arrays = Arrays]:
    """What the `count` tasks of a job returned: `stored[i]` holds the named, read-only arrays of task `i`.

    The folder's name is a fingerprint of all that decides them. The object itself is cheap to send to a worker.
    """

    folder: Path
    count: int
    checked: bool = True
    """Run folders of format 1 have no checksums."""

    @property
    def identity(self) -> str:
        return self.folder.name

    def __getitem__(self, index: int) -> R:
        return cast(R, _Result(self, index))

    def __iter__(self) -> Iterator[R]:
        return map(self.__getitem__, range(self.count))

    def gather(self, name: str) -> np.ndarray:
        """One array of every task, joined."""
        return np.concatenate([result[name] for result in self])

    def save(self, index: int, arrays: R) -> None:
        """Store a task's result. It takes its name only when it is complete, and one that is already there stays."""
        with atomic(self.folder / str(index), replace=False) as folder:
            folder.mkdir()
            checksums = {name: _save(folder / f"{name}.npy", array) for name, array in arrays.items()}
            (folder / CHECKSUMS).write_text(json.dumps(checksums))

    def missing(self) -> list[int]:
        """The tasks that have stored nothing."""
        done = {path.name for path in self.folder.glob("[0-9]*")}
        return [index for index in range(self.count) if str(index) not in done]

    def damaged(self) -> list[Path]:
        """The folders of the tasks whose arrays are no longer as they were stored. This reads them all."""
        return [folder for folder in self.folder.glob("[0-9]*") if self.checked and not _is_sound(folder)]


@dataclass(frozen=True)
class _Result:
    stored: Stored[Any]
    index: int

    def __getitem__(self, name: str) -> np.ndarray:
        return _loader(self.stored, self.index, name)()


@lru_cache(maxsize=64)
def _loader(stored: Stored[Any], index: int, name: str) -> Callable[[], np.ndarray]:
    path = stored.folder / str(index) / f"{name}.npy"
    try:
        content = path.read_bytes() if path.stat().st_size <= HELD_BYTES else None
        if stored.checked:
            checksum = _checksum(path) if content is None else google_crc32c.value(content)
            if checksum != json.loads(path.with_name(CHECKSUMS).read_bytes())[name]:
                raise ValueError
        array = np.load(path, mmap_mode="r") if content is None else np.load(io.BytesIO(content))
    except FileNotFoundError, EOFError, KeyError, ValueError:
        raise DaskfindError(
            f"{stored.folder} is damaged, or a later search replaced it: run the search again, or open it anew"
        ) from None
    if content is not None:
        array.flags.writeable = False
        return partial(np.asarray, array)
    pages = partial(mapped, path, array.offset, array.offset + array.nbytes)
    shape, dtype, strides = array.shape, array.dtype, array.strides
    return lambda: np.ndarray(shape, dtype, pages(), strides=strides)


def _save(path: Path, array: Any) -> int:
    checksum = 0

    def write(content: bytes) -> None:
        nonlocal checksum
        checksum = google_crc32c.extend(checksum, content)
        file.write(content)

    with path.open("wb") as file:
        np.save(SimpleNamespace(write=write), array)  # given a real file, NumPy can miss that the disk is full
    return checksum


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while content := file.read(HELD_BYTES):
            checksum = google_crc32c.extend(checksum, content)
    return checksum


def _is_sound(folder: Path) -> bool:
    try:
        checksums = json.loads((folder / CHECKSUMS).read_bytes())
        return all(_checksum(folder / f"{name}.npy") == value for name, value in checksums.items())
    except FileNotFoundError, ValueError:
        return False
