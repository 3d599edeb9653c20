"""Cross-identification beside its peers.

python -m benchmarks.matching mock             the paper's geometry, against the truth and the limit
python -m benchmarks.matching cosmos FOLDER    COSMOS_XMM.fits and COSMOS_OPTICAL.fits, beside NWAY
python -m benchmarks.matching several          two references at once, against the truth and beside NWAY
python -m benchmarks.matching unrelated        how often unrelated catalogues pass for related
python -m benchmarks.matching alfalfa FOLDER   alfalfa_a100.csv, beside the nearest neighbour
python -m benchmarks.matching speed            whole processes, beside astropy and STILTS

NWAY's nway.py must be on the PATH. STILTS is left out unless it is there too.
"""

import argparse
import logging
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.table import Table, vstack

from benchmarks.bench import cost
from daskfind import match
from daskfind.crossmatch.mock import SHAPES, mock_catalogues, observed, true_scores, with_galaxies
from daskfind.io.tables import read_table

FALSE_RATES = 0.01, 0.03, 0.05, 0.10
SHIFTS = 12
# The sources' error and each survey's in arcseconds, the share of the sky's objects that each lists, and their density.
SURVEYS = {
    "coarse sources, one field": (3, (0.1, 0.3), 0.8, 8e-3),
    "coarse sources, fields mostly apart": (3, (0.1, 0.3), 0.15, 4e-2),
    "like errors": (1, (1, 1), 0.6, 2e-2),
    "precise sources": (0.1, (1.5, 2), 0.6, 2e-2),
}
ASTROPY = """
import sys
from astropy.coordinates import SkyCoord
from astropy.table import Table
sources, reference = Table.read(sys.argv[1]), Table.read(sys.argv[2])
ours, theirs = (SkyCoord(table["ra"], table["dec"], unit="deg") for table in (sources, reference))
row, separation, _ = ours.match_to_catalog_sky(theirs)
row[separation.arcsec > 18] = -1
sources["match_row"], sources["separation"] = row, separation.arcsec
sources.write(sys.argv[3], overwrite=True)
"""

Rows = Iterator[dict[str, object]]


def limit(sources: Table, reference: Table, shape: str, fraction: float) -> tuple[float, float]:
    """Completeness and reliability of posteriors above 0.5, given the mock's true pattern, fraction and density."""
    ours, theirs = (SkyCoord(table["ra"], table["dec"]) for table in (sources, reference))
    source, row, separation, _ = theirs.search_around_sky(ours, 18 * u.arcsec)
    angle = ours[source].position_angle(theirs[row]).rad - np.radians(sources["roll"].data[source])
    offset = separation.arcsec * (np.sin(angle) + 1j * np.cos(angle))
    centres = SHAPES[shape](np.random.default_rng(0), 2000)
    pattern = sum(np.exp(-0.5 * (np.abs(offset - centre) / 1.7) ** 2) for centre in centres) / len(centres)
    odds = fraction * pattern / (2 * np.pi * 1.7**2 * 8.35e-4)
    likely = odds > 0.5 * (1 - fraction + np.bincount(source, odds)[source])
    match_row = np.full(len(sources), -1)
    match_row[source[likely]] = row[likely]
    return true_scores(match_row, sources["true_row"])


def mock() -> Rows:
    for shape, fraction in [*((shape, 0.95) for shape in SHAPES), ("two peaks", 0.3)]:
        sources, reference = mock_catalogues(shape=shape, fraction=fraction)
        row: dict[str, object] = {"mock": shape, "f": f"{np.mean(sources['true_row'] >= 0):.3f}"}
        for method, radius in ("nearest", 10), ("pattern", 18), ("bayes", None):
            result = match(sources, reference, method=method, radius=radius, roll_column="roll")
            c, r = true_scores(result.table["match_row"], sources["true_row"])
            guess = result.estimate
            row[method] = f"{c:.3f}, {r:.3f}"
            errors = guess.fraction - np.mean(sources["true_row"] >= 0), guess.completeness - c, guess.reliability - r
            row["worst estimate"] = max(row.pop("worst estimate", 0), round(max(map(abs, errors)), 3))
        yield row | {"limit": "{:.3f}, {:.3f}".format(*limit(sources, reference, shape, fraction))}


def cosmos(folder: Path) -> Rows:
    """X-ray sources kept at the cut on P(any counterpart) that each share of shifted sources passes."""
    real, optical = read_table(folder / "COSMOS_XMM.fits"), folder / "COSMOS_OPTICAL.fits"
    shifted = vstack([real] * SHIFTS, metadata_conflicts="silent")
    angle = np.repeat(np.arange(SHIFTS) * 360 / SHIFTS, len(real)) * u.deg
    moved = SkyCoord(shifted["RA"], shifted["DEC"], unit="deg").directional_offset_by(angle, 45 * u.arcsec)
    shifted["RA"], shifted["DEC"], shifted["ID"] = moved.ra.deg, moved.dec.deg, np.arange(len(shifted))
    shifted.meta = real.meta | {"SKYAREA": SHIFTS * real.meta["SKYAREA"]}
    for magnitude in "none", "MAG":
        result = match(real, optical, magnitude_column=magnitude)
        # The shifted sources are judged by the real ones' model: on their own they would be found unrelated.
        chance = match(shifted, optical, magnitude_column=magnitude, radius=result.candidates.radius).candidates
        ours = 1 - result.table["p_none"], chance.total(result.model.posterior(chance))
        for tool, (p_real, p_shifted) in ("daskfind", ours), ("NWAY", _nway(real, shifted, optical, magnitude)):
            kept = {f"{rate:.0%}": int(np.sum(p_real > np.quantile(p_shifted, 1 - rate))) for rate in FALSE_RATES}
            yield {"magnitudes": magnitude, "tool": tool, **kept}


def _nway(real: Table, shifted: Table, optical: Path, magnitude: str) -> list[np.ndarray]:
    """p_any of both tables, with the options of NWAY's manual. The second run takes the first one's magnitude prior."""
    found = []
    with tempfile.TemporaryDirectory() as scratch:
        for table, prior in (real, "auto"), (shifted, "OPT_MAG_fit.txt"):
            table.write(Path(scratch, "xmm.fits"), overwrite=True)
            command = ["nway.py", "xmm.fits", ":pos_err", optical.resolve(), "0.1"]
            command += ["--out=out.fits", "--radius=15", "--prior-completeness=0.9"]
            command += ["--mag", f"OPT:{magnitude}", prior, "--mag-radius=3.5"] if magnitude != "none" else []
            subprocess.run(command, cwd=scratch, check=True, capture_output=True)
            out = Table.read(Path(scratch, "out.fits"))
            found.append(np.array(out["p_any"][np.unique(out["XMM_ID"], return_index=True)[1]]))
    return found


def several() -> Rows:
    """Two surveys of one sky: the sources whose whole combination is right, and how many each tool expects to be."""
    for case, (blur, errors, field, density) in SURVEYS.items():
        sources, sky = mock_catalogues(
            3000, shape="one peak", blur=blur, fraction=0.8, density=density, field_radius=0.5
        )
        references, truth = zip(
            *(observed(sources, sky, error=error, field=field, seed=k) for k, error in enumerate(errors)), strict=True
        )
        joint, alone = match(sources, *references).table, [match(sources, one).table for one in references]
        chances = [np.where(table["match_row"] >= 0, table["p_match"], table["p_none"]) for table in alone]
        answers = {
            "daskfind": ([joint["match_row_1"], joint["match_row_2"]], joint["p_joint"]),
            "daskfind, one at a time": ([table["match_row"] for table in alone], np.prod(chances, axis=0)),
            "NWAY": _nway_combinations([sources, *references], [blur, *errors], truth),
        }
        for tool, (rows, probability) in answers.items():
            right = np.all(np.equal(rows, truth), axis=0)
            scores = "{:.3f}, {:.3f}".format(*true_scores(np.ravel(rows), np.ravel(truth)))
            yield {
                "case": case,
                "tool": tool,
                "right": f"{right.mean():.3f}",
                "expected": f"{probability.mean():.3f}",
                "c, r": scores,
            }


def _nway_combinations(tables: list[Table], errors: list[float], truth: tuple) -> tuple[np.ndarray, np.ndarray]:
    """The most probable combination of rows and its probability, given the true errors and completeness.

    NWAY leaves the cut on p_any to its users, so it gets the one that makes most combinations right.
    """
    with tempfile.TemporaryDirectory() as scratch:
        command = [
            "nway.py",
            "--out=out.fits",
            "--prior-completeness=0.72:0.72",
            f"--radius={5 * np.hypot(errors[0], max(errors[1:]))}",
        ]
        for name, table, error in zip("SAB", tables, errors, strict=True):
            meta = {"EXTNAME": name, "SKYAREA": np.pi * (0.5 if name == "S" else 0.52) ** 2}
            Table({"ID": np.arange(len(table)), "RA": table["ra"], "DEC": table["dec"]}, meta=meta).write(
                Path(scratch, f"{name}.fits")
            )
            command += [f"{name}.fits", str(error)]
        subprocess.run(command, cwd=scratch, check=True, capture_output=True)
        out = Table.read(Path(scratch, "out.fits"), mask_invalid=False)
    best = out[out["match_flag"] == 1]
    best = best[np.unique(best["S_ID"], return_index=True)[1]]
    rows, p_any, p_i = np.full((2, len(tables[0])), -1), np.zeros(len(tables[0])), np.zeros(len(tables[0]))
    rows[:, best["S_ID"]] = np.maximum([best["A_ID"], best["B_ID"]], -1)
    p_any[best["S_ID"]], p_i[best["S_ID"]] = best["p_any"], best["p_i"]
    cuts = np.quantile(p_any, np.linspace(0, 1, 101))
    kept = p_any > max(cuts, key=lambda cut: np.all(np.where(p_any > cut, rows, -1) == truth, axis=0).sum())
    return np.where(kept, rows, -1), np.where(kept, p_any * p_i, 1 - p_any)


def unrelated(trials: int = 150) -> Rows:
    """Twenty sources that have no counterpart, and twenty of which half have one: the trials that find a relation."""
    for fraction, dressed in (0, False), (0, True), (0.5, False):
        count = 0
        for seed in range(trials):
            field = mock_catalogues(20, shape="one peak", fraction=fraction, field_radius=0.2, seed=seed)
            count += match(*(with_galaxies(*field, seed=seed) if dressed else field)).related
        yield {"with a counterpart": fraction, "magnitudes and velocities": dressed, "related": f"{count} of {trials}"}


def alfalfa(folder: Path) -> Rows:
    """H I positions against the survey's optical counterparts, among random galaxies: c, r and proper less false."""
    survey, random = read_table(folder / "alfalfa_a100.csv"), np.random.default_rng(0)
    survey = survey[(np.abs(survey["RAdeg_HI"] - 180) < 30) & (np.abs(survey["DECdeg_HI"] - 18) < 12)]
    has = np.asarray(survey["RAdeg_OC"] != 0)
    true_row, (south, north) = np.where(has, np.cumsum(has) - 1, -1), np.sin(np.radians([5.5, 30.5]))
    for density in 100, 1000, 3000:
        count = int(density * 61 * np.degrees(north - south))
        ra = np.append(survey["RAdeg_OC"][has], random.uniform(149.5, 210.5, count))
        dec = np.append(survey["DECdeg_OC"][has], np.degrees(np.arcsin(random.uniform(south, north, count))))
        catalogues, columns = (survey, Table({"ra": ra, "dec": dec})), ("RAdeg_HI", "DECdeg_HI")
        near = match(*catalogues, source_columns=columns, method="nearest", radius=150).table
        separation = near["separation"].filled(np.inf)
        cuts = (np.where(separation <= cut, near["match_row"], -1) for cut in range(5, 150))
        choices = {"nearest at its best": max(cuts, key=partial(_net, true_row=true_row))}
        choices["bayes"] = match(*catalogues, source_columns=columns).table["match_row"]
        # And at the threshold that gives as many matches as bayes.
        equal = np.sort(separation)[np.sum(choices["bayes"] >= 0) - 1]
        choices["nearest, as many"] = np.where(separation <= equal, near["match_row"], -1)
        cells = {
            method: "{:.3f}, {:.3f}, {}".format(*true_scores(rows, true_row), _net(rows, true_row))
            for method, rows in choices.items()
        }
        yield {"sources": len(survey), "galaxies per deg²": density, **cells}


def _net(match_row: np.ndarray, true_row: np.ndarray) -> int:
    """Proper matches less false ones."""
    return int(np.where(match_row == true_row, 1, -1)[match_row >= 0].sum())


def speed(sources: int = 1_000_000, repeats: int = 3) -> Rows:
    """Sources against ten times as many objects, from FITS to FITS or ECSV, within 18″: the best of the repeats."""
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs, out = (Path(scratch, name) for name in ("sources.fits", "reference.fits", "out.fits"))
        daskfind = [sys.executable, "-m", "daskfind", "match", ours, theirs, "--radius=18arcsec", "--overwrite", "-o"]
        sky = ["matcher=sky", "params=18", "values1=ra dec", "values2=ra dec", "find=best1", "join=all1"]
        commands = {
            "daskfind": [*daskfind, out],
            "daskfind, to ECSV": [*daskfind, out.with_suffix(".ecsv")],
            "astropy": [sys.executable, "-c", ASTROPY, ours, theirs, out],
            "STILTS": ["stilts", "tmatch2", f"in1={ours}", f"in2={theirs}", f"out={out}", "progress=none", *sky],
        }
        if not shutil.which("stilts"):
            del commands["STILTS"]
        for field, radius in ("whole sky", 180.0), ("900 deg²", 17.0):
            _write_mock(sources, radius, ours, theirs)
            costs = {tool: min(cost(*command) for _ in range(repeats)) for tool, command in commands.items()}
            for tool, (seconds, _, gigabytes) in costs.items():
                figures = {"seconds": seconds, "peak GB": gigabytes, "ratio": seconds / costs["daskfind"][0]}
                yield {"field": field, "tool": tool, **{name: round(value, 2) for name, value in figures.items()}}


def _write_mock(count: int, radius: float, ours: Path, theirs: Path) -> None:
    area = 4 * np.pi * (np.degrees(3600) * np.sin(np.radians(radius) / 2)) ** 2
    tables = mock_catalogues(count, shape="one peak", density=9.05 * count / area, field_radius=radius)
    for table, path in zip(tables, (ours, theirs), strict=True):
        table["ra", "dec"].write(path, overwrite=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    benchmarks = parser.add_subparsers(required=True)
    for benchmark in mock, cosmos, several, unrelated, alfalfa, speed:
        command = benchmarks.add_parser(benchmark.__name__)
        command.set_defaults(benchmark=benchmark)
        if benchmark in (cosmos, alfalfa):
            command.add_argument("folder", type=Path)
        elif benchmark is unrelated:
            command.add_argument("--trials", type=int, default=150)
        elif benchmark is speed:
            command.add_argument("--sources", type=int, default=1_000_000)
            command.add_argument("--repeats", type=int, default=3)
    options = vars(parser.parse_args())
    logging.disable(logging.WARNING)
    Table(list(options.pop("benchmark")(**options))).pprint_all()


if __name__ == "__main__":
    main()
