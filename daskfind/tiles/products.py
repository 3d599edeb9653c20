"""Products that tiles write into the run folder, and that the merge only has to move into place."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from daskfind.core.files import hidden_beside, remove
from daskfind.core.identity import fingerprint
from daskfind.core.stored import Stored
from daskfind.execution.folder import RunFolder, Search
from daskfind.execution.retries import retried
from daskfind.pipeline import Plan
from daskfind.products.registry import Product, products
from daskfind.run import Run
from daskfind.tiles.workspace import TileWorkspace


@dataclass(frozen=True)
class Writing:
    """The products of a search as tasks: one for each tile where a product is `in_parts`, and else one in all.

    So every file has one writer. A task's stored result lists its files and their sizes.
    """

    plan: Plan
    folder: RunFolder
    count: int

    @cached_property
    def tasks(self) -> list[tuple[Product, slice]]:
        """Each task's product, and which of the product's own tasks it runs."""
        parts = [(product, self.count if product.in_parts else 1) for product in products(self.plan.config)]
        return [(product, slice(part, None, count)) for product, count in parts for part in range(count)]

    @cached_property
    def stored(self) -> Stored:
        name = f"products-{fingerprint(self.plan.request, self.plan.version, self.count)}"
        return Stored(self.folder.work / name, len(self.tasks))

    @property
    def files(self) -> Path:
        """Where the written products wait."""
        return self.stored.folder / "files"

    def write(self, work: TileWorkspace, *, whole: bool) -> None:
        """Do the share of `work`'s tiles, or the `whole`, after all stages of the plan, which runs in `work`."""
        while self.plan.declare_next():
            pass
        work.compute()
        draft = _Draft(self.folder.out, self.folder.name, {"search": [self.plan.request, self.plan.version]})
        work.run_claimed(self.stored, partial(self._write_tasks, Run.store(draft, self.plan), work), whole=whole)

    def forget_damaged(self) -> None:
        """Count the tasks as missing whose files are gone or cut short."""
        for folder in self.stored.damaged():
            remove(folder)
        for index in set(range(self.stored.count)) - set(self.stored.missing()):
            sizes = {self.files / name: size for name, size in json.loads(self.stored[index]["sizes"].item()).items()}
            if not all(path.exists() and path.stat().st_size == size for path, size in sizes.items()):
                remove(self.stored.folder / str(index))

    def adopting(self) -> RunFolder:
        """The run folder, made to take these products in place of writing them."""
        endings = [ending for product in products(self.plan.config) for ending in sorted(product.endings)]
        written = [self.files / self.folder.product(ending).name for ending in endings]
        return _Adopting(self.folder.out, self.folder.name, written)

    def _write_tasks(self, run: Run, work: TileWorkspace, indices: Sequence[int]) -> None:
        for index in indices:
            product, work.part = self.tasks[index]
            self.stored.save(index, {"sizes": np.array(json.dumps(retried(self._write, run, product)))})

    def _write(self, run: Run, product: Product) -> dict[str, int]:
        (hidden := hidden_beside(self.files)).mkdir()
        try:
            product.write(run, *(hidden / self.folder.product(ending).name for ending in product.endings))
            sizes = {}
            for parent, _, names in hidden.walk():
                (target := self.files / parent.relative_to(hidden)).mkdir(exist_ok=True)
                for name in names:
                    sizes[str((target / name).relative_to(self.files))] = (parent / name).stat().st_size
                    (parent / name).replace(target / name)
            return sizes
        finally:
            remove(hidden)


@dataclass(frozen=True)
class _Draft(RunFolder):
    """Keeps the record in memory: only the merge may change the one on disk."""

    entries: dict[str, Any] = field(compare=False)

    def record(self) -> dict[str, Any]:
        return self.entries

    def update(self, **entries: Any) -> None:
        self.entries.update(json.loads(json.dumps(entries)))


@dataclass(frozen=True)
class _Adopting(RunFolder):
    waiting: Sequence[Path] = field(compare=False)

    def begin_products(self, search: Search, *, replacing: Sequence[Path], sparing: Sequence[Path]) -> None:
        super().begin_products(search, replacing=replacing, sparing=sparing)
        for path in filter(Path.exists, self.waiting):
            with self.publishing(replace=bool(replacing)) as hidden:
                path.rename(hidden / path.name)
