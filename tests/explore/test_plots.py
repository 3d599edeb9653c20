import numpy as np
import pytest
from astropy.io import fits
from astropy.visualization.wcsaxes import WCSAxes
from matplotlib.image import imread

from daskfind import DaskfindError, find, plots
from tests.helpers import blob, header, noise


def drawn(figure):
    """Its axes, once it has been shown as a notebook would."""
    assert figure._repr_png_().startswith(b"\x89PNG")
    return figure.axes


def test_a_channel_shows_the_data_and_outlines_the_source(cube, serra):
    axes = drawn(plots.channel(serra, 20, x=(15, 35), y=(20, 40)))[0]
    np.testing.assert_allclose(axes.images[0].get_array(), 1000 * fits.getdata(cube)[20, 20:40, 15:35], rtol=1e-6)
    (outline,) = axes.collections[0].get_paths()
    y, x = np.nonzero(serra.mask[20, 20:40, 15:35].compute())
    np.testing.assert_allclose(
        outline.get_extents().extents, np.array([x.min() + 14, y.min() + 19, x.max() + 15, y.max() + 20]) + 0.5
    )
    assert axes.wcs.pixel_to_world_values(0, 0) == pytest.approx((150, 2))


def test_a_channel_of_the_stages(serra):
    labels = serra.stages.labels
    axes = drawn(plots.channel(serra.stages, 20, data=labels, mask=labels))[0]
    np.testing.assert_array_equal(~axes.images[0].get_array().mask, labels[20] > 0)


def test_moments_and_a_source_s_page_hold_the_catalogue_s_flux(deep):
    source, beam_area = deep.catalogue[0], np.pi / np.log(16) * 3**2
    field, page = drawn(plots.moments(deep)), drawn(plots.source(deep, source["id"]))
    assert isinstance(field[0], WCSAxes) and isinstance(page[0], WCSAxes)
    # Maps follow the mask, and the catalogue's fluxes a slightly wider aperture.
    voxels, mask = deep.cube.to_dask().compute() / beam_area, deep.mask.compute()
    kms = 299792.458 * 18500 / (1.4e9 + 18500 * np.arange(len(voxels)))
    flux = (voxels * (mask > 0)).sum(axis=(1, 2)) @ kms
    assert field[0].images[0].get_array().sum() / beam_area == pytest.approx(flux, rel=1e-3)
    assert flux == pytest.approx(deep.catalogue["f_sum_kms"].sum(), rel=0.2)
    assert page[1].images[0].get_array().mean() == pytest.approx(source["cz"], abs=3)
    (masked,) = (line for axes in page for line in axes.lines if line.get_label() == "in the mask")
    assert masked.get_ydata().sum() / 1000 == pytest.approx(voxels[mask == source["id"]].sum(), rel=1e-3)
    assert (masked.axes.get_xlabel(), masked.axes.get_ylabel()) == ("cz (km/s)", "flux density (mJy)")


def test_channel_maps_are_means_of_the_cube_in_order_of_velocity(cube, serra):
    source = serra.catalogue[np.argmax(serra.catalogue["snr"])]
    *panels, _ = drawn(plots.channel_maps(serra, source["id"], count=30))
    speeds = [float(axes.texts[0].get_text().split()[0]) for axes in panels]
    assert speeds == sorted(speeds) and len(panels) == source["z_max"] - source["z_min"] + 3
    x0, x1, y0, y1 = np.add(panels[0].images[0].get_extent(), 0.5).astype(int)
    plane = fits.getdata(cube)[source["z_max"] + 1, y0:y1, x0:x1]
    np.testing.assert_allclose(panels[0].images[0].get_array(), 1000 * plane, rtol=1e-5)


def test_contours_lie_on_the_image_of_the_same_galaxy(serra, tmp_path):
    source, cards = serra.catalogue[np.argmax(serra.catalogue["snr"])], header()
    cards.update(CRVAL1=source["ra"], CRVAL2=source["dec"], CRPIX1=41, CRPIX2=61, CDELT1=3 / 3600, CDELT2=3 / 3600)
    fits.writeto(tmp_path / "image.fits", blob((1, 150, 150), (0, 60, 40), peak=9, channels=1, fwhm=9), cards)
    (axes,) = drawn(plots.overlay(serra, source["id"], tmp_path / "image.fits"))
    shades, (x0, x1, y0, y1) = axes.images[0].get_array().filled(0), axes.images[0].get_extent()
    y, x = (np.argwhere(shades > 0.9).mean(axis=0) + 0.5) / shades.shape * (y1 - y0, x1 - x0) + (y0, x0)
    assert (x, y) == pytest.approx((source["x"], source["y"]), abs=0.1)
    innermost = [path for path in axes.collections[0].get_paths() if len(path)][-1]
    assert innermost.contains_point((x, y))
    assert len(drawn(plots.source(serra, source["id"], image=tmp_path / "image.fits"))) == 5
    other = serra.catalogue[np.argmax(abs(serra.catalogue["x"] - source["x"]))]
    with pytest.raises(DaskfindError, match="does not cover"):
        plots.overlay(serra, other["id"], tmp_path / "image.fits")


@pytest.mark.parametrize("preset", ["deep", "serra2012"])
def test_noise_shows_a_loud_channel_and_a_loud_side(preset):
    data = noise((40, 120, 160))
    data[7] *= 3
    data[:, :, 120:] *= 2
    spectrum, sky = drawn(plots.noise(find(data, header=header(), preset=preset)))
    levels, image = spectrum.lines[0].get_ydata(), sky.images[0].get_array()
    assert levels[7] / np.median(levels) == pytest.approx(3, rel=0.15)
    assert image[:, -1].mean() / image[:, 0].mean() == pytest.approx(2, rel=0.15)


def test_the_paper_s_figure_is_written_and_counts_every_detection(serra, deep):
    assert imread(serra.folder.product("reliability.png")).std() > 0.05
    assert not deep.folder.product("reliability.png").exists()
    *planes, skellam = drawn(plots.reliability(serra))
    negative, positive = serra.detections
    labels = [f"negative ({negative})", f"positive ({positive})", f"accepted ({len(serra.catalogue)})"]
    assert planes[0].get_legend_handles_labels()[1] == labels
    assert [len(axes.collections) for axes in planes] == [2, 2, 2]
    assert skellam.lines[0].get_ydata().sum() / 4 == pytest.approx(1, abs=0.02)
    np.testing.assert_allclose(
        np.sort(planes[1].lines[2].get_ydata()), np.sort(np.log10(serra.catalogue["n_pix"])), atol=0.01
    )


def test_the_threshold_curve_is_what_retuning_keeps(deep):
    x, kept = drawn(plots.reliability(deep))[2].lines[0].get_data()
    assert kept[x == 0.2] == len(deep.retune({"select.reliability": 0.2}).selected)


@pytest.mark.parametrize(
    ("settings", "panels"),
    [({"axes": ["pix"]}, 2), ({"axes": ["sum", "peak", "chan", "axis_ratio"]}, 7), ({"enable": False}, 3)],
)
def test_reliability_on_other_axes(serra, settings, panels):
    assert len(drawn(plots.reliability(serra.retune({"reliability": settings})))) == panels


@pytest.mark.parametrize("preset", ["deep", "serra2012"])
def test_every_figure_without_detections_or_coordinates(preset):
    run = find(noise((20, 30, 30)), header=fits.Header(), preset=preset, settings={"detect.threshold": 9})
    assert run.detections == (0, 0)
    for figure in plots.reliability(run), plots.moments(run), plots.noise(run), plots.channel(run, 3):
        assert drawn(figure)


def test_what_does_not_exist_is_refused(deep):
    with pytest.raises(DaskfindError, match="no source has the id 999"):
        plots.source(deep, 999)
    with pytest.raises(DaskfindError, match="nothing to show"):
        plots.channel(deep, 70)
