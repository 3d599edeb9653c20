"""What a match against several references found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack

from daskfind.core.summary import html_summary
from daskfind.crossmatch.joint import Joint
from daskfind.crossmatch.result import Match, extended, text_summary
from daskfind.io.tables import write_table
lazy from daskfind.plots.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class JointMatch:
    """The result of `match` with several references, which are numbered from 1. Printing it gives a summary.

    Attributes
    ----------
    table : astropy.table.Table
        Each source with its counterpart in each reference.
    pairs : astropy.table.Table
        Every candidate in every reference, with its probability.
    matches : list of Match
        One for each reference. For `bayes`, its probabilities take the other references into account.
    """

    matches: list[Match]
    joint: Joint | None
    members: list[int]  # the references that `joint` ties together, in its order

    @classmethod
    def of(cls, matches: Sequence[Match]) -> JointMatch:
        """Tie together the references that `bayes` found related to the sources."""
        matches, members = list(matches), [k for k, one in enumerate(matches) if one.related and one.method == "bayes"]
        if len(members) < 2:
            return cls(matches, None, [])
        members.sort(key=lambda k: matches[k].model.pattern.width)
        joint = Joint.fitted([matches[k].candidates for k in members], [matches[k].model for k in members])
        for k, probability in zip(members, joint.probability, strict=True):
            matches[k] = replace(matches[k], posterior=probability)
        return cls(matches, joint, members)

    @cached_property
    def table(self) -> Table:
        """The sources in order, with p_any and p_joint, and for reference n the columns of `Match.table`, numbered."""
        columns = {name: values.astype(np.float32) for name, values in self._probabilities.items()}
        for number, one in enumerate(self.matches, 1):
            columns |= one.added_columns(number)
        return extended(self.matches[0].sources, columns)

    @cached_property
    def _probabilities(self) -> dict[str, np.ndarray]:
        nothing = np.array([one.p_none for one in self.matches])
        chosen = np.full(nothing.shape, -1)
        for pairs, one in zip(chosen, self.matches, strict=True):
            pairs[one.candidates.source[one.chosen]] = one.chosen
        each = np.array([np.append(one.probability, 0)[k] for one, k in zip(self.matches, chosen, strict=True)])
        each = np.where(chosen < 0, nothing, each)
        none, whole = (np.delete(values, self.members, axis=0).prod(axis=0) for values in (nothing, each))
        if self.joint:
            # Rival sources are weighed in each reference afterwards, so the joint figures follow by proportion.
            before = np.array([np.append(one.posterior, 0)[k] for one, k in zip(self.matches, chosen, strict=True)])
            empty = np.array([1 - one.candidates.total(one.posterior) for one in self.matches])
            before = np.where(chosen < 0, empty, before)
            none = none * _rescaled(self.joint.by_set[0], empty[self.members], nothing[self.members])
            combination = self.joint.probability_of(list(chosen[self.members]))
            whole = whole * _rescaled(combination, before[self.members], each[self.members])
        return {"p_any": 1 - none, "p_joint": whole}

    @cached_property
    def pairs(self) -> Table:
        """The rows of each `Match.pairs`, with the number of their `reference`."""
        pairs = vstack([one.pairs for one in self.matches])
        numbers = np.repeat(np.arange(len(self.matches)) + 1, [len(one.candidates) for one in self.matches])
        pairs.add_column(numbers, name="reference", index=1)
        return pairs[np.argsort(pairs["source_row"], kind="stable")]

    @property
    def warnings(self) -> list[str]:
        return [f"Reference {n}: {line}" for n, one in enumerate(self.matches, 1) for line in one.warnings]

    def write(self, path: str | Path) -> None:
        """Write `table`, in the format of the path's suffix."""
        write_table(self.table, path)

    def plot(self) -> Figure:
        """The panels of `Match.plot`, in a row for each reference."""
        figure = Figure(figsize=(20, 4.5 * len(self.matches)), layout="constrained")
        for number, (one, row) in enumerate(
            zip(self.matches, figure.subfigures(len(self.matches), squeeze=False).flat, strict=True), 1
        ):
            row.suptitle(f"Reference {number}", x=0, ha="left", weight="bold")
            one.draw(*row.subplots(1, 4))
        return figure

    def summary(self) -> list[tuple[str, str]]:
        """The lines that printing gives, as names and values."""
        count = sum(np.bincount(one.candidates.source[one.chosen], minlength=len(one.sources)) for one in self.matches)
        anywhere, everywhere = np.count_nonzero(count), np.count_nonzero(count == len(self.matches))
        lines = [("Matched", f"{anywhere:,} of {np.size(count):,} sources in any reference, {everywhere:,} in all")]
        for number, one in enumerate(self.matches, 1):
            lines.append((f"Reference {number}", one.reference.name))
            lines += [(f"  {name}", text) for name, text in one.summary(offsets_alone=False)]
        return lines

    def __repr__(self) -> str:
        return text_summary(self.summary())

    def _repr_html_(self) -> str:
        return html_summary([*self.summary(), *(("Warning", warning) for warning in self.warnings)])


def _rescaled(joint: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The probability that several things hold at once, when the probability of each changes: (things, sources)."""
    scaled = joint * np.prod((after + 1e-12) / (np.maximum(before, 0) + 1e-12), axis=0)
    return np.clip(scaled, 1 - (1 - after).sum(axis=0), after.min(axis=0)).clip(0)  # Fréchet's bounds
