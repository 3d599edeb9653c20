"""A search's record in the output folder: what was asked, whether it finished, and which files are its own."""

import fcntl
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from daskfind.core.errors import DaskfindError
from daskfind.core.files import atomic, finished_name, refuse_existing, remove
from daskfind.execution.store import FORMAT_VERSION

log = logging.getLogger(__name__)

HIDDEN = ".daskfind"


@dataclass(frozen=True)
class RunFolder:
    """The search of the cube called `name`, whose products go into `out` and whose stages into `work`."""

    out: Path
    name: str

    @classmethod
    def existing(cls, out: Path, name: str | None = None) -> RunFolder:
        names = sorted(path.parent.name for path in (out / HIDDEN).glob("*/run.json"))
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

    def record(self) -> dict[str, Any]:
        path = self.work / "run.json"
        try:
            record = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {"format": FORMAT_VERSION}
        except ValueError:
            raise DaskfindError(f"{path} is damaged: delete it and run the search again") from None
        if record["format"] > FORMAT_VERSION:
            raise DaskfindError(f"{self.out} was written by a newer daskfind")
        return record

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

    def is_finished(self, identity: str) -> bool:
        record = self.record()
        return record.get("finished") == identity and all((self.out / name).exists() for name in record["products"])

    def refuse_replacing(self, identity: str, products: Sequence[Path]) -> None:
        """Raise if writing `products` would replace other finished results, or files that no run here wrote."""
        record = self.record()
        if record.get("finished") not in (None, identity):
            raise DaskfindError(
                f"{self.out} holds results for {self.name} from other settings or data: use --overwrite to replace them"
            )
        refuse_existing(*(path for path in products if path.name not in record.get("products", ())))

    def clear_products(self, coming: Sequence[Path], *, sparing: Sequence[Path]) -> None:
        """Delete the last run's products, and what a killed one left half written, and claim the `coming` ones."""
        old = self.record().get("products", [])
        self.update(finished=None, products=sorted({*old, *(path.name for path in coming)}))
        for path in self.out.iterdir():
            if finished_name(path) in old and not any(spared.is_relative_to(path.resolve()) for spared in sparing):
                remove(path)
