"""What a match found."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from astropy.table import Column, MaskedColumn, Table
lazy from matplotlib.axes import Axes

from daskfind.core.summary import html_summary
from daskfind.crossmatch.bayes import Model
from daskfind.crossmatch.candidates import Candidates
from daskfind.crossmatch.choice import Rule
from daskfind.crossmatch.estimates import Validation, validate
from daskfind.crossmatch.pattern import Pattern, sigma_pattern
from daskfind.crossmatch.reference import Reference
from daskfind.io.tables import write_table
lazy from daskfind.crossmatch.exclusive import assign, exclusive_probability
lazy from daskfind.plots import matching as panels
lazy from daskfind.plots.figure import Figure


@dataclass(frozen=True)
class Estimate:
    """How good the matches are, judged without truth."""

    fraction: float  # f: of the sources that the reference covers, those that have a counterpart
    completeness: float  # c = R / fN, for R proper matches
    reliability: float  # r = R / A, for A matches


@dataclass(frozen=True, repr=False, eq=False)
class Match:
    """The result of `match` with one reference. Printing it gives a summary.

    Attributes
    ----------
    table : astropy.table.Table
        Each source with its counterpart.
    pairs : astropy.table.Table
        Every candidate with its probability.
    estimate : Estimate
        The share of sources with a counterpart, and the matches' completeness and reliability.
    pattern : Pattern
        Where counterparts lie around their sources; it can be saved, and applied to other sources.
    """

    rule: Rule
    sources: Table
    reference: Reference
    candidates: Candidates
    model: Model
    pattern: Pattern
    posterior: np.ndarray  # of each pair, with each source judged by itself
    columns: dict[str, str]  # the optional ones that were used
    repeated: tuple[int, float]  # how many candidates' rows repeat another, and within how many arcseconds

    @property
    def method(self) -> str:
        return self.rule.method

    @property
    def related(self) -> bool:
        """Whether the sources have more neighbours than chance explains."""
        return self.model.fraction > 0

    @cached_property
    def validation(self) -> Validation:
        """The pairs against their distance ρ from the pattern's peaks."""
        chance = self.model.chance_density(self.candidates.density)
        return validate(self.candidates, self.model.pattern, chance, self.posterior)

    @cached_property
    def probability(self) -> np.ndarray:
        """Of each pair, by the method in use."""
        p = self.posterior if self.method == "bayes" else self.validation.probability(self.candidates) * self.related
        return exclusive_probability(self.candidates, p) if self.rule.one_to_one else p

    @cached_property
    def p_none(self) -> np.ndarray:
        """Of each source, that the reference holds no counterpart."""
        return np.clip(1 - self.candidates.total(self.probability), 0, 1)

    @cached_property
    def _scores(self) -> tuple[np.ndarray, float]:
        return self.rule.scores(self.candidates, self.probability, self.pattern)

    @cached_property
    def chosen(self) -> np.ndarray:
        """The pairs that are matches, in rising order."""
        score, least = self._scores
        if self.rule.one_to_one:
            return assign(self.candidates, score, least)
        best = self.candidates.best(score)
        return best[score[best] > least]

    @cached_property
    def table(self) -> Table:
        """The sources in order, with match_row, p_match, p_none, separation and their counterparts' columns."""
        return extended(self.sources, self.added_columns())

    def added_columns(self, number: int | None = None) -> dict[str, np.ndarray]:
        """The columns that `table` adds to the sources', with the reference's `number` in their names."""
        source, rows = self.candidates.source[self.chosen], self.candidates.pairs["row"][self.chosen]
        place = np.full(len(self.sources), -1)
        place[source] = np.arange(len(source))
        own = {
            "match_row": np.append(rows, -1)[place],
            "p_match": np.append(self.probability[self.chosen], 0).astype(np.float32)[place],
            "p_none": self.p_none.astype(np.float32),
            "separation": _spread(Column(self.candidates.separation[self.chosen], unit="arcsec"), place),
        }
        theirs = (column for column in self.reference.rows(rows).itercols() if isinstance(column, Column))
        own = {f"{name}_{number}" if number else name: values for name, values in own.items()}
        return own | {f"ref{number or ''}_{column.name}": _spread(column, place) for column in theirs}

    @cached_property
    def pairs(self) -> Table:
        """Every candidate, by source and the most probable first. dx and dy are east and north unless rolled."""
        pairs, is_match = self.candidates.pairs, np.zeros(len(self.candidates), bool)
        is_match[self.chosen] = True
        table = Table({"source_row": pairs["source"], "reference_row": pairs["row"]})
        for name, values in ("dx", pairs["x"]), ("dy", pairs["y"]), ("separation", self.candidates.separation):
            table[name] = Column(values, unit="arcsec")
        table["p"], table["is_match"] = self.probability.astype(np.float32), is_match
        return table[np.lexsort((-self.probability, pairs["source"]))]

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """By the posteriors (for bayes), by the paper's p(ρ) corrected for rival candidates, and by p(ρ) itself."""
        fraction, covered = self.validation.fraction * self.related, max(self.candidates.covered, 1)
        corrected = self.validation.probability(self.candidates) if self.method == "bayes" else self.probability
        ways = {
            "posteriors": (self.probability.sum() / covered, self.probability[self.chosen]),
            "p(ρ) with rivals": (fraction, corrected[self.chosen]),
            "p(ρ) alone": (fraction, self.validation.uncorrected(self.chosen)),
        }
        return {
            way: Estimate(
                float(f), min(float(p.sum() / (f * covered)), 1) if f else 0, float(p.mean()) if len(p) else 0
            )
            for way, (f, p) in ways.items()
            if way != "posteriors" or self.method == "bayes"
        }

    @property
    def estimate(self) -> Estimate:
        """The best of the `estimates`."""
        return next(iter(self.estimates.values()))

    @property
    def warnings(self) -> list[str]:
        radius = self.candidates.radius
        if not self.related:
            return [f"The catalogues look unrelated: within {radius:g}″, chance explains the sources' neighbours"]
        if self.probability[self.candidates.separation > 0.85 * radius].sum() > 0.03 * self.probability.sum() + 2:
            return [f"The pattern reaches the edge of the search, so counterparts may lie beyond {radius:g}″"]
        return []

    def write(self, path: str | Path) -> None:
        """Write `table`, in the format of the path's suffix."""
        write_table(self.table, path)

    def plot(self) -> Figure:
        """The offsets, the pattern, the pairs against ρ, and completeness against reliability."""
        figure = Figure(figsize=(11, 9), layout="constrained")
        self.draw(*figure.subplots(2, 2).flat)
        return figure

    def draw(self, *axes: Axes) -> None:
        """Draw the panels of `plot` on four matplotlib axes."""
        found, known, checks, estimate = self.candidates, self.pattern, self.validation, self.estimate
        panels.offsets(axes[0], found.pairs["x"], found.pairs["y"], self.chosen, found.radius, rolled=known.rolled)
        if self.method == "pattern":
            title, image = f"The {self.rule.sigmas:g}σ pattern", sigma_pattern(known.counts, self.rule.sigmas)
            image /= (2 * known.radius / len(image)) ** 2
        else:
            axis = np.linspace(-known.radius, known.radius, 301)
            title, image = "The smooth pattern", known.smooth.density(*np.meshgrid(axis, axis))
        title = title if self.related else "No pattern: the catalogues look unrelated"
        panels.pattern(axes[1], title, image * self.related, known.radius, rolled=known.rolled)
        panels.chance_model(
            axes[2], checks.edges, checks.observed, checks.chance, checks.p, peaked=checks.peaks.size > 0
        )
        ranked = {}
        for method, score in {"nearest": -found.separation, self.method: self._scores[0]}.items():
            best = found.best(score)
            ranked[method] = self.probability[best[np.argsort(-score[best])]]
        adopted = estimate.completeness, estimate.reliability
        panels.trade_off(axes[3], ranked, max(estimate.fraction * found.covered, 1), adopted)

    def summary(self, *, offsets_alone: bool = True) -> list[tuple[str, str]]:
        """The lines that printing gives, as names and values. `offsets_alone` is false beside other references."""
        least, (repeats, reach) = abs(self._scores[1]), self.repeated
        limit = {"bayes": f"p > {least:g}", "pattern": f"{self.rule.sigmas:g}σ", "nearest": f"{least:.3g}″"}
        how = f"{self.method}, {limit[self.method]}" + ", one to one" * self.rule.one_to_one
        alike = f"within {reach:.2g}″" if reach else "exactly"
        lines = {
            "Matched": f"{len(self.chosen):,} of {len(self.sources):,} sources ({how})",
            "Candidates": f"{len(self.candidates):,} within {self.candidates.radius:g}″",
            "Duplicates": f"{repeats:,} reference rows repeat another {alike}, and count as one with it"
            * bool(repeats),
            "Covered by the reference": f"{self.candidates.covered:,} sources",
            "Columns used": ", ".join(["positions", *(f"{name} ({what})" for what, name in self.columns.items())]),
        }
        # p(ρ) knows only offsets, so it would underrate matches that rest on more.
        informed = "class" in self.candidates.pairs or self.rule.one_to_one or not offsets_alone
        for way, e in list(self.estimates.items())[: 1 if informed and self.method == "bayes" else None]:
            lines[f"By {way}"] = (
                f"{e.fraction:.1%} have a counterpart; {e.completeness:.1%} complete, {e.reliability:.1%} reliable"
            )
        return [(name, text) for name, text in lines.items() if text]

    def __repr__(self) -> str:
        return text_summary(self.summary())

    def _repr_html_(self) -> str:
        return html_summary([*self.summary(), *(("Warning", warning) for warning in self.warnings)])


def text_summary(lines: list[tuple[str, str]]) -> str:
    """Names and values, with the values in a column."""
    width = max(len(name) for name, _ in lines) + 2
    return "\n".join(f"{name + ':':{width}}{text}" for name, text in lines)


def extended(sources: Table, columns: dict[str, np.ndarray]) -> Table:
    """The sources with more columns. They may come from another match, so a name in use moves to `source_*`."""
    table = Table(sources, copy=False)
    table.meta = {key: value for key, value in table.meta.items() if key in ("RADESYS", "EQUINOX")}
    for name, column in columns.items():
        earlier = name
        while earlier in table.colnames:
            earlier = f"source_{earlier}"
        if earlier != name:
            table.rename_column(name, earlier)
        table.add_column(column, name=name, copy=False)
    return table


def _spread(column: Column, place: np.ndarray) -> MaskedColumn:
    """column[place], masked where the place is −1."""
    blank = np.zeros((1, *column.shape[1:]), column.dtype)
    values = np.concatenate([np.asarray(column), blank])[place]
    mask = np.concatenate([np.ma.getmaskarray(column), np.ones(blank.shape, bool)])[place]
    return MaskedColumn(values, mask=mask, unit=column.unit, description=column.description, copy=False)
