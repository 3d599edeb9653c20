"""A search's record in the output folder: what was asked, whether it finished, and which files are its own."""

import fcntl
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from daskfind.core.errors import DaskfindError
from daskfind.core.files import atomic, finished_name, hidden_beside, refuse_existing, remove
from daskfind.core.stored import Stored
from daskfind.execution.migration import files_of_format_1, from_format_1

log = logging.getLogger(__name__)

HIDDEN = ".daskfind"
FORMAT = 2

type Search = tuple[str, str]
"""The fingerprints of the data and settings, and of the code."""


@dataclass(frozen=True)
class RunFolder:
    """The search of the cube called `name`, whose products go into `out` and whose stages into `work`."""

    out: Path
    name: str

    @staticmethod
    def names(out: Path) -> list[str]:
        """The cubes that have been searched into a folder."""
        return sorted(path.parent.name for path in (out / HIDDEN).glob("*/run.json"))

    @classmethod
    def existing(cls, out: Path, name: str | None = None) -> RunFolder:
        names = cls.names(out)
        if name is None and len(names) > 1:
            raise DaskfindError(f"{out} holds several runs; name one of {', '.join(names)}")
        if not names or name not in (None, *names):
            raise DaskfindError(f"{out} holds no run" + (f" called {name}" if name else ""))
        return cls(out.absolute(), name or names[0])

    @property
    def work(self) -> Path:
        return self.out / HIDDEN / self.name

    def product(self, ending: str) -> Path:
        return self.out / f"{self.name}_{ending}"

    @property
    def written(self) -> float:
        """The time of the record's last change."""
        return (self.work / "run.json").stat().st_mtime

    def record(self) -> dict[str, Any]:
        """The record in today's format, whichever release wrote it."""
        path = self.work / "run.json"
        try:
            record = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {"format": FORMAT}
        except ValueError:
            raise DaskfindError(f"{path} is damaged: delete it and run the search again") from None
        if record["format"] > FORMAT:
            raise DaskfindError(f"{self.out} was written by a newer daskfind")
        return record if record["format"] == FORMAT else from_format_1(record, self.work) | {"format": FORMAT}

    def update(self, **entries: Any) -> None:
        with atomic(self.work / "run.json") as path:
            path.write_text(json.dumps(self.record() | entries, indent=1), encoding="utf-8")

    @contextmanager
    def locked(self, *, shared: bool = False) -> Iterator[None]:
        """Keep other runs out; tiles, which only add to the stages, share the lock. It ends when a run dies."""
        self.work.mkdir(parents=True, exist_ok=True)
        with (self.work / "lock").open("a+") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_NB | (fcntl.LOCK_SH if shared else fcntl.LOCK_EX))
            except BlockingIOError:
                raise DaskfindError(f"another run is searching {self.name} in {self.out}") from None
            except OSError as error:  # some parallel file systems are mounted without locks
                log.warning("warning: cannot lock %s (%s): start no other search in it", self.out, error.strerror)
            if not shared:
                for leftover in [*self.work.glob("*/.partial-*"), *self.work.glob(".partial-*")]:
                    remove(leftover)
            yield

    def is_finished(self, search: Search) -> bool:
        """Whether this search has finished here, and its results and every file of its products are still there."""
        record = self.record()
        if not record.get("finished") or record["search"] != list(search):
            return False
        results = (Stored(self.work / name, count) for name, count, _ in record["results"]["stored"].values())
        return all(map(self.has, record["products"])) and not any(it.missing() or it.damaged() for it in results)

    def has(self, product: str) -> bool:
        """Whether a product of the search is there, with all its files."""
        return product in self.record()["products"] and all(path.exists() for path in self._files(product))

    def refuse_replacing(self, search: Search, products: Sequence[Path]) -> None:
        """Raise if the folder holds the results of another search, or files by these names that no run here wrote."""
        record = self.record()
        request, version = record.get("search", search)
        if (request, version) != search and (record.get("finished") or record.get("products")):
            cause = "another version of daskfind" if version != search[1] else "other settings or data"
            raise DaskfindError(
                f"{self.out} holds results for {self.name} from {cause}: use --overwrite to replace them"
            )
        refuse_existing(*(path for path in products if path.name not in record.get("products", ())))

    def begin_products(self, search: Search, *, replacing: Sequence[Path], sparing: Sequence[Path]) -> None:
        """Make the folder that of this search. Given files to replace, delete those and the files of earlier runs."""
        products = self.record().get("products", [])
        self.update(finished=False, products=products)
        for path in self.out.glob(".partial-*"):
            if finished_name(path) == self.name:
                remove(path)
        if replacing:
            for path in [*(file for name in products for file in self._files(name)), *replacing]:
                if not path.is_dir() and not any(path.resolve().is_relative_to(spared) for spared in sparing):
                    path.unlink(missing_ok=True)
            for name in products:
                _remove_empty_folders(self.out / name)
        self.update(search=search, products=[] if replacing else products)

    @contextmanager
    def publishing(self, *, replace: bool) -> Iterator[Path]:
        """A hidden folder to write products into. They move out at the end, over existing files only to `replace`."""
        (hidden := hidden_beside(self.out / self.name)).mkdir()
        try:
            yield hidden
            for product in sorted(hidden.iterdir()):
                self._publish(product, self.out / product.name, replace=replace)
        finally:
            remove(hidden)

    def _publish(self, product: Path, target: Path, *, replace: bool) -> None:
        files = [str(path.relative_to(product)) for path in product.rglob("*") if path.is_file()]
        with atomic(self.work / "products" / f"{product.name}.json") as path:
            path.write_text(json.dumps(files or [""]))
        self.update(products=list(dict.fromkeys([*self.record()["products"], product.name])))
        for name in files if target.is_dir() else [""]:
            if replace or not (target / name).exists():
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                (product / name).replace(target / name)

    def _files(self, name: str) -> list[Path]:
        """The files that daskfind wrote for a product: not those that a user put into its folder."""
        product, listed = self.out / name, self.work / "products" / f"{name}.json"
        if not listed.exists():
            return [product / file for file in (files_of_format_1(product, self.work) if product.is_dir() else [""])]
        try:
            return [product / file for file in json.loads(listed.read_bytes())]
        except ValueError:
            raise DaskfindError(f"{listed} is damaged: delete it and {product}, and run the search again") from None


def _remove_empty_folders(top: Path) -> None:
    for folder, _, _ in top.walk(top_down=False):
        with suppress(OSError):
            folder.rmdir()
