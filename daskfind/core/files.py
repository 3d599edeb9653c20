"""Writing so that nothing is lost, and a partial file never passes for a finished one."""

import atexit
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from daskfind.core.errors import DaskfindError


def refuse_existing(*paths: Path, overwrite: bool = False) -> None:
    for path in paths:
        if path.exists() and not overwrite:
            raise DaskfindError(f"{path} exists: use --overwrite to replace it")


def folder_until_exit(parent: str | os.PathLike[str] | None = None) -> Path:
    """A new folder that is deleted when Python exits."""
    folder = Path(tempfile.mkdtemp(prefix="daskfind-", dir=parent))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def hidden_beside(path: Path) -> Path:
    """A fresh name that marks a file or a folder as unfinished."""
    return path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{finished_name(path)}")


def finished_name(path: Path) -> str:
    return path.name.split("-", 2)[-1] if path.name.startswith(".partial-") else path.name


@contextmanager
def atomic(path: Path, *, replace: bool = True) -> Iterator[Path]:
    """A hidden path beside `path`, for a file or a folder, that takes its name only if the block succeeds.

    Without `replace`, a folder that another process has finished in the meantime stays.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial, old = hidden_beside(path), hidden_beside(path)
    try:
        yield partial
        if replace and partial.is_dir() and path.exists():
            path.rename(old)
        try:
            partial.replace(path)
        except OSError:
            if replace or not path.exists():
                raise
    finally:
        remove(partial)
        remove(old)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path.rename(hidden_beside(path)))  # half of a folder must not keep its name
    else:
        path.unlink(missing_ok=True)
