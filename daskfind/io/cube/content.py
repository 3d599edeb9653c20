"""Telling one input's voxels from another's, without reading a terabyte."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

_HASHED_WHOLE = 2**25  # bytes that SHA-256 takes in a few hundredths of a second
_SAMPLES, _SAMPLE_BYTES = 64, 4096  # under a second of seeking, even on a spinning disk


def files_digest(path: Path) -> str:
    """A digest that changes whenever a file, or any file in a folder, is written.

    Small inputs are hashed whole, so copying or touching them changes nothing. Large ones are known by their
    sizes, their times and a sample of their bytes. The time of the last change of status (ctime) moves with every
    write, and no program can set it back. The sample serves where a file system has no such time, or a coarse one.
    Device and inode numbers are left out, because they differ between the nodes of a cluster.
    """
    files = _files_in(path) if path.is_dir() else [path]
    statuses = [file.stat() for file in files]
    sizes = [status.st_size for status in statuses]
    digest = hashlib.sha256(repr([file.relative_to(path).parts for file in files] + sizes).encode())
    if sum(sizes) <= _HASHED_WHOLE:
        for file in files:
            with file.open("rb") as stream:
                hashlib.file_digest(stream, lambda: digest)
        return digest.hexdigest()
    digest.update(repr([(status.st_mtime_ns, status.st_ctime_ns) for status in statuses]).encode())
    ends = np.cumsum(sizes)
    for position in (np.arange(1, 2 * _SAMPLES, 2) * ends[-1] // (2 * _SAMPLES)).tolist():
        index = np.searchsorted(ends, position, side="right")
        with files[index].open("rb", buffering=0) as stream:
            stream.seek(position - ends[index], os.SEEK_END)
            digest.update(stream.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def _files_in(folder: Path) -> list[Path]:
    """Every file but those that merely looking at the folder can write: CASA's locks and Finder's notes."""
    walk = folder.walk(follow_symlinks=True)
    return sorted(
        parent / name for parent, _, names in walk for name in names if name not in ("table.lock", ".DS_Store")
    )


@dataclass(frozen=True)
class ArrayContent:
    """The voxels of a NumPy, dask or other array of three axes or more, read only when `identity` is asked for."""

    array: Any

    @property
    def identity(self) -> list[str]:
        """A dask array's name does not change with the data behind it, so it serves only beside their digest."""
        if folders := _zarr_folders(self.array):
            return [self.array.name, *map(files_digest, folders)]
        digest = hashlib.sha256(self.array.dtype.str.encode())
        if hasattr(self.array, "map_blocks"):
            ones = (1,) * self.array.ndim
            marks = self.array.map_blocks(_block_digest, chunks=(*ones[1:], 32), meta=np.empty(ones, np.uint8))
            digest.update(marks.compute().tobytes())
        else:
            for plane in np.ndindex(self.array.shape[:-2]):
                digest.update(_block_digest(np.asanyarray(self.array[plane])).data)
        return [digest.hexdigest()]


def _block_digest(values: np.ndarray) -> np.ndarray:
    """The SHA-256 of the values and their mask, as 32 bytes along the last of their axes."""
    digest = hashlib.sha256(np.ascontiguousarray(values).data)
    digest.update(np.ma.getmask(values).tobytes())
    return np.array(list(digest.digest()), np.uint8, ndmin=values.ndim)


def _zarr_folders(array: Any) -> list[Path]:
    """The folders that a dask array reads, if all that it reads is Zarr on disk."""
    if not hasattr(array, "dask"):
        return []
    graph = array.__dask_graph__()
    roots = [
        source for name, needs in graph.dependencies.items() if not needs for source in graph.layers[name].values()
    ]
    folders = [zarr_folder(source) for source in roots]
    return sorted(filter(None, folders)) if all(folders) else []


def zarr_folder(array: Any) -> Path | None:
    """Where a `zarr.Array` lies on disk, whether zarr or fsspec opened it; None for anything else."""
    store: Any = array.store if hasattr(array, "store_path") else None
    if hasattr(store, "root"):
        return store.root / array.path
    if hasattr(store, "fs") and "local" in store.fs.protocol:
        return Path(store.path, array.path)
    return None
