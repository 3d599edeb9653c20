"""Rows that repeat an object, sources that want the same object, and references that list the same objects."""

from itertools import product

import numpy as np
import pytest
from astropy.table import Table, vstack
from hypothesis import given, settings
from hypothesis import strategies as st

from daskfind import DaskfindError, match
from daskfind.cli import main
from daskfind.crossmatch.candidates import Candidates
from daskfind.crossmatch.exclusive import over_assignments
from daskfind.crossmatch.mock import mock_catalogues, observed, true_scores, with_galaxies
from daskfind.io.tables import read_table, write_table


def field(count=600, **options):
    return mock_catalogues(count, **{"shape": "one peak", "fraction": 0.8, "field_radius": 0.3} | options)


def moved(table, arcseconds, seed=0):
    random, table = np.random.default_rng(seed), table.copy()
    for name in "ra", "dec":
        table[name] += random.normal(0, arcseconds / 3600, len(table))
    return table


@pytest.mark.parametrize(("copies", "scatter", "share"), [(1, 0, 1), (7, 0, 1), (1, 0.2, 1), (3, 0.1, 0.3)])
def test_repeated_rows_count_as_one(copies, scatter, share):
    sources, reference = field()
    strip = reference[reference["dec"] <= np.quantile(reference["dec"], share)]
    clean, result = (
        match(sources, reference),
        match(sources, vstack([reference, *(moved(strip, scatter, k) for k in range(copies))])),
    )
    assert np.mean(result.table["match_row"] == clean.table["match_row"]) > 0.99
    assert np.abs(result.table["p_match"] - clean.table["p_match"]).mean() < 0.01
    assert "reference rows repeat another" in repr(result)
    assert "repeat" not in repr(clean)


def test_close_rows_that_differ_are_two_objects():
    sources, reference = with_galaxies(*field(blur=8, density=1e-4, field_radius=1))
    knots = moved(reference, 1)
    knots["mag"], knots["redshift"] = reference["mag"] + 3, np.nan
    result = match(sources, vstack([knots[np.isfinite(knots["mag"])], reference]), radius=40)
    assert result.repeated[0] < 0.01 * len(sources)


def test_of_repeated_rows_the_one_with_a_redshift_stays():
    sources, reference = with_galaxies(*field())
    bare = reference.copy()
    bare["redshift"] = np.nan
    table, expected = (
        match(sources, vstack([bare, reference]), radius=9).table,
        match(sources, reference, radius=9).table,
    )
    np.testing.assert_array_equal(table["ref_redshift"].filled(np.nan), expected["ref_redshift"].filled(np.nan))


def test_unrelated_sources_seldom_pass_for_related():
    """Seeds of the first 200 on which even odds would have passed them."""
    assert not any(match(*field(20, fraction=0, seed=seed)).related for seed in [68, 87, 154, 186])


@settings(max_examples=25)
@given(seed=st.integers(0, 999), sources=st.integers(1, 5), objects=st.integers(1, 4))
def test_exclusive_probabilities_are_those_of_every_assignment(seed, sources, objects):
    random = np.random.default_rng(seed)
    odds = random.uniform(0.5, 20, (sources, objects)) * (random.random((sources, objects)) < 0.7)
    weights, total = np.zeros((sources, objects + 1)), 0
    for rows in product(range(-1, objects), repeat=sources):
        if len(taken := [row for row in rows if row >= 0]) == len(set(taken)):
            total += (weight := np.prod([odds[k, row] for k, row in enumerate(rows) if row >= 0]))
            weights[range(sources), rows] += weight
    source, row = np.nonzero(odds)
    alone = (odds / (1 + odds.sum(axis=1, keepdims=True)))[source, row]
    found = over_assignments(
        Candidates({"source": source}, np.ones(sources), 1), row, alone, 1 / (1 + odds.sum(axis=1))
    )
    np.testing.assert_allclose(found, weights[source, row] / total, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"min_probability": 0.1}, {"method": "pattern"}, {"method": "nearest"}])
def test_one_to_one_in_a_crowd(options):
    sources, reference = field(1500, blur=3, density=1e-4, field_radius=0.09)
    free, strict = (match(sources, reference, radius=15, one_to_one=flag, **options) for flag in (False, True))
    rows = [result.table["match_row"][result.table["match_row"] >= 0] for result in (free, strict)]
    assert len(set(rows[0])) < len(rows[0])
    assert len(set(rows[1])) == len(rows[1]) > 700
    assert np.bincount(strict.pairs["reference_row"], strict.pairs["p"]).max() < 1.0001
    if not options:
        scores = [true_scores(result.table["match_row"], sources["true_row"]) for result in (free, strict)]
        assert sum(scores[1]) > sum(scores[0]) + 0.03
        assert strict.estimate.reliability == pytest.approx(scores[1][1], abs=0.03)


def test_one_to_one_gives_a_repeated_source_its_counterpart_once():
    sources, reference = field(100, fraction=1)
    rows = match(vstack([sources, sources]), reference, one_to_one=True).table["match_row"]
    assert np.mean(rows[:100] == sources["true_row"]) > 0.95
    assert np.all(rows[100:] == -1)


def surveys(errors, blur, share, density, count=1500, dress=False):
    sources, sky = field(count, blur=blur, density=density, field_radius=0.25)
    sources, sky = with_galaxies(sources, sky) if dress else (sources, sky)
    seen = [observed(sources, sky, error=error, field=share, seed=k) for k, error in enumerate(errors)]
    return sources, *zip(*seen, strict=True)


def judged(table, truth):
    return np.all([table[f"match_row_{n}"] == rows for n, rows in enumerate(truth, 1)], axis=0)


@pytest.mark.parametrize(
    ("errors", "blur", "share", "density", "dress", "gain"),
    [
        ((0.3, 0.1), 3, 0.9, 4e-3, False, 0.02),  # a chance neighbour in both must not count twice
        ((0.3, 0.1), 6, 0.9, 8e-3, True, 0.0),  # nor must its brightness
        ((0.1, 0.3), 3, 0.1, 4e-2, False, 0.2),
        ((1.5, 2), 0.1, 0.6, 1e-2, False, 0.0),
        ((0.5, 0.1, 1), 2, 0.5, 1e-2, False, 0.1),
    ],
)
def test_joint_probabilities_are_true_as_often_as_they_say(errors, blur, share, density, dress, gain):
    sources, references, truth = surveys(errors, blur, share, density, dress=dress)
    table = match(sources, *references, radius=5 * np.hypot(blur, max(errors))).table
    right = judged(table, truth)
    alone = [match(sources, one, radius=5 * np.hypot(blur, max(errors))).table["match_row"] for one in references]
    assert right.mean() > np.all(np.equal(alone, truth), axis=0).mean() + gain
    for part in np.array_split(np.argsort(table["p_joint"]), 3):
        assert right[part].mean() == pytest.approx(table["p_joint"][part].mean(), abs=0.06)
    for part in np.array_split(np.argsort(table["p_any"]), 3):
        assert (np.max(truth, axis=0) >= 0)[part].mean() == pytest.approx(table["p_any"][part].mean(), abs=0.08)


def test_references_that_are_unrelated_or_cover_half_of_the_sky():
    sources, (whole, other), truth = surveys((0.2, 0.2), 1.5, 0.6, 4e-3, count=800)
    north, stranger = other[other["dec"] > 30], field(0, seed=5)[1]
    table = match(sources, [stranger, north, whole], radius=8).table
    south = sources["dec"] < 29.99
    assert np.all(table["match_row_1"] == -1)
    alone = match(sources, whole, radius=8).table
    assert np.abs(table["p_none_3"] - alone["p_none"])[south].mean() < 0.02
    np.testing.assert_allclose(table["p_any"][south], 1 - table["p_none_3"][south], atol=1e-5)
    assert min(true_scores(table["match_row_3"], truth[0])) > 0.88


@pytest.mark.parametrize("options", [[], ["--one-to-one"], ["--method", "nearest"]])
def test_the_command_takes_several_references(tmp_path, monkeypatch, capsys, options):
    monkeypatch.chdir(tmp_path)
    sources, (first, second), truth = surveys((0.2, 0.4), 1, 0.6, 1e-3, count=200)
    second.rename_columns(["ra", "dec"], ["p", "q"])
    for table, name in (sources, "s.fits"), (first, "a.fits"), (second, "b.csv"):
        write_table(table, name)
    options += ["--reference-columns", "auto", "--reference-columns", "p,q", "--pairs", "pairs.csv"]
    options += ["--plot", "m.svg"] * (len(options) == 6)
    assert main(["match", "s.fits", "a.fits", "b.csv", "-o", "m.ecsv", *options]) == 0
    assert "b.csv" in capsys.readouterr().out
    table = Table.read("m.ecsv")
    assert judged(table, truth).mean() > 0.93
    assert (
        table["ref2_p"].compressed().tolist() == second["p"][table["match_row_2"][table["match_row_2"] >= 0]].tolist()
    )
    assert np.all(table["p_joint"] <= np.where(table["match_row_1"] >= 0, table["p_match_1"], table["p_none_1"]) + 1e-6)
    assert set(read_table("pairs.csv")["reference"]) == {1, 2}


def test_options_must_fit_the_references():
    sources, reference = field(5)
    with pytest.raises(DaskfindError, match="there are 3 for 2"):
        match(sources, reference, reference, radius=[1, 2, 3])
