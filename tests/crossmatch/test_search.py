import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from hypothesis import given, settings
from hypothesis import strategies as st

from daskfind.crossmatch.density import ZOrderCurve
from daskfind.crossmatch.mock import mock_catalogues
from daskfind.crossmatch.search import SourceIndex


@settings(max_examples=40)
@given(
    ra=st.sampled_from([0.0, 90.0, 359.999]),
    dec=st.sampled_from([-90.0, -89.99, 0.0, 45.0, 89.5, 90.0]),
    radius=st.sampled_from([0.05, 18.0, 300.0, 3600.0]),
    seed=st.integers(0, 99),
)
def test_pairs_and_offsets_are_those_of_astropy(ra, dec, radius, seed):
    random, centre = np.random.default_rng(seed), SkyCoord(ra, dec, unit="deg")
    ours, theirs = (
        centre.directional_offset_by(random.uniform(0, 360, n) * u.deg, random.uniform(0, 5 * radius, n) * u.arcsec)
        for n in (40, 150)
    )
    batches = SourceIndex(ours.ra.deg, ours.dec.deg, radius).pairs(theirs.ra.deg, theirs.dec.deg)
    source, row, east, north = map(np.concatenate, zip(*batches, strict=True))
    separation = ours[:, None].separation(theirs).arcsec
    found = np.zeros(separation.shape, int)
    np.add.at(found, (source, row), 1)
    clear = np.abs(separation / radius - 1) > 1e-5
    np.testing.assert_array_equal(found[clear], (separation < radius)[clear])
    angle = ours[source].position_angle(theirs[row]).rad
    expected = separation[source, row] * [np.sin(angle), np.cos(angle)]
    np.testing.assert_allclose([east, north], expected, atol=1e-4 * radius)


def test_the_whole_sky_has_no_false_pairs():
    sources, reference = mock_catalogues(3000, fraction=0, density=1e-7, field_radius=180)
    ours, theirs = (SkyCoord(table["ra"], table["dec"]) for table in (sources, reference))
    batches = SourceIndex(ours.ra.deg, ours.dec.deg, 900).pairs(theirs.ra.deg, theirs.dec.deg)
    found = {pair for batch in batches for pair in zip(*batch[:2], strict=True)}
    assert found == set(zip(*theirs.search_around_sky(ours, 900 * u.arcsec)[:2], strict=True))


@pytest.mark.parametrize("centre", [(0.0, 0.0), (45.0, 90.0), (200.0, -60.0)])
def test_density_is_right_up_to_the_edge_of_the_coverage(centre):
    sources, _ = mock_catalogues(3000, density=0, field_radius=1.5, centre=centre)
    _, reference = mock_catalogues(0, density=1e-3, field_radius=1, centre=centre)
    curve = ZOrderCurve(sources["ra"].data, sources["dec"].data)
    density, covered = curve.density(curve.place(reference["ra"].data, reference["dec"].data)[1])
    distance = SkyCoord(sources["ra"], sources["dec"]).separation(SkyCoord(*centre, unit="deg")).deg
    assert density[distance < 1].mean() == pytest.approx(1e-3, rel=0.03)
    assert density[np.abs(distance - 0.97) < 0.03].mean() == pytest.approx(1e-3, rel=0.1)
    assert covered[distance < 1].mean() > 0.97
    assert covered[distance > 1.06].mean() < 0.01
