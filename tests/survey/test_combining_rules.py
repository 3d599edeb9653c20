"""Which detections are one galaxy, for boxes that one can check by eye. Units are arcseconds and channels."""

import numpy as np
import pytest

from daskfind.survey.combine.grouping import galaxies, rejected
from daskfind.survey.combine.outlines import OUTLINE, Cut, direction

ARCSEC, CHANNEL = np.radians(1 / 3600), 1e-5


def box(x, width=40, z=0, *, flux=10, noise=1, cut=Cut.WHOLE, shaped=False):
    outline, place = np.zeros(1, OUTLINE), direction(x / 3600, 0)
    outline["centroid"] = outline["middle"] = place
    outline["sides"] = np.array([[0, 1, 0], [0, 0, 1]]) * width / 2 * ARCSEC
    outline["frequency"], outline["band"] = 21 + z * CHANNEL, 21 + np.array([z - 10, z + 10]) * CHANNEL
    values = {"beam": 10 * ARCSEC, "channel": CHANNEL, "flux": flux, "error": 0.1, "noise": noise, "cut": cut}
    for name, value in (values | {"shaped": shaped}).items():
        outline[name] = value
    return outline


EDGE = {"cut": Cut.AT_EDGE}
# Two runs, and for each detection in turn the one that stands for it.
CASES = {
    "the lower noise": ([[box(0, noise=2)], [box(2)]], [1, 1]),
    "whole before cut": ([[box(10, 20, flux=5, **EDGE)], [box(0, noise=2)]], [1, 1]),
    "the fuller of two cut": ([[box(-15, 10, flux=2, **EDGE)], [box(5, 30, noise=2, **EDGE)]], [1, 1]),
    "across edges that only meet": ([[box(-10, 20, **EDGE)], [box(11, 20, flux=5, **EDGE)]], [0, 0]),
    "a horn beyond the edge": ([[box(0, **EDGE)], [box(0, z=19, flux=4)]], [0, 0]),
    "a speck is not the whole": ([[box(0, flux=1)], [box(1, noise=2, **EDGE)]], [1, 1]),
    "two on a line of sight": ([[box(0)], [box(0, z=30)]], [0, 1]),
    "emission and absorption": ([[box(0)], [box(0, flux=-10)]], [0, 1]),
    "a dwarf in a giant's box": (
        [[box(0, 200, flux=99), box(30, noise=2)], [box(0, 200, flux=99, noise=2), box(31)]],
        [0, 3, 0, 3],
    ),
    "a dwarf that one run misses": ([[box(0, 200, flux=99), box(30)], [box(0, 200, flux=99, noise=2)]], [0, 1, 0]),
    "a galaxy that the worse run breaks up": ([[box(0, 200, flux=20)], [box(-60, noise=2), box(60, noise=2)]], [0] * 3),
    "a blend that the better run resolves": ([[box(0, 200, flux=21, noise=2)], [box(-50), box(60)]], [1, 1, 2]),
    "a user's merge": ([[box(0, 200, flux=21, noise=2, shaped=True)], [box(-50), box(60)]], [0, 0, 0]),
    "a user's split": (
        [[box(0, 200, flux=21)], [box(-50, noise=2, shaped=True), box(60, noise=2, shaped=True)]],
        [1, 1, 2],
    ),
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("case", CASES)
def test_the_best_measurement_of_each_galaxy(case, order):
    runs, expected = CASES[case]
    runs = [np.concatenate(run) for run in runs]
    index = np.concatenate(np.split(np.arange(len(expected)), [len(runs[0])])[::order])
    assert index[galaxies(runs[::order])[1]].tolist() == np.array(expected)[index].tolist()


def test_many_runs_of_one_field():
    random = np.random.default_rng(0)
    runs = [np.concatenate([box(100 * k + random.normal(0, 2)) for k in range(5)]) for _ in range(60)]
    assert np.bincount(galaxies(runs)[1], minlength=5)[:5].tolist() == [60] * 5


def test_rejecting_a_speck_spares_the_galaxy_beside_it():
    outlines, best = galaxies([box(0, 200, flux=99), np.concatenate([box(0, 200, flux=99), box(500)])])
    places = np.concatenate([box(60, 0), box(503, 0), box(900, 0)])
    assert rejected(outlines, best, places).tolist() == [2]
