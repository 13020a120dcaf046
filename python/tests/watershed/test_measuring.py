"""Pixels, stains, outlines and measurements, against SciPy, scikit-image and shapely."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage
from scipy.spatial.distance import pdist
from skimage.measure import regionprops

from mdss.cells.outlines import to_polygons
from mdss.settings.detection import DetectionSettings
from mdss.slides.masks import mask_to_region
from mdss.watershed import working_image
from mdss.watershed.expansion import expand_nuclei
from mdss.watershed.images import unframed
from mdss.watershed.intensities import measure_intensities
from mdss.watershed.outlining import Placement, outline_objects
from mdss.watershed.runs import fill_holes, find_components
from mdss.watershed.stains import Stains
from tests.support.array_slides import slide_from_array
from tests.support.slides import noise
from tests.watershed.plain import blobs, discs, framed, labels_of, seeds

AT_ORIGIN = Placement((0, 0), 1.0, 1.0)


@pytest.mark.parametrize("block_pixels", [working_image.BLOCK_PIXELS, 2000, 10])
@pytest.mark.parametrize("downsample", [1.0, 1.002, 2.0, 2.174, 3.0, 7.5])
def test_the_working_image_is_sampled_bilinearly(monkeypatch, downsample, block_pixels):
    monkeypatch.setattr(working_image, "BLOCK_PIXELS", block_pixels)
    rgb, (left, top, right, bottom) = noise(120, 90), (13, 0, 120, 71)
    slide = slide_from_array(rgb, 0.25)
    image = working_image.read_working_image(slide, (left, top, right, bottom), downsample)
    centres = [
        start + (np.arange(int((stop - start) / downsample + 0.5)) + 0.5) * downsample - 0.5
        for start, stop in ((top, bottom), (left, right))
    ]
    grid = np.meshgrid(*centres, range(3), indexing="ij")
    expected = ndimage.map_coordinates(rgb.astype(float), grid, order=1, mode="nearest")
    assert_allclose(image, expected, atol=0.5 if downsample.is_integer() else 2.5)


def densities(rgb, settings):
    """Hematoxylin, eosin and the sum."""
    density = np.maximum(0, -np.log10(np.maximum(rgb, 1) / np.array(settings.background)))
    vectors = [settings.hematoxylin, settings.eosin, np.cross(settings.hematoxylin, settings.eosin)]
    unmixed = density @ np.linalg.inv([vector / np.linalg.norm(vector) for vector in vectors])
    return unmixed[..., 0], unmixed[..., 1], density.sum(axis=-1)


@pytest.mark.parametrize("background", [(255, 255, 255), (212, 208, 222)])
@pytest.mark.parametrize(("image", "index"), [("hematoxylin", 0), ("optical density sum", 2)])
def test_the_detection_image(image, index, background):
    settings = DetectionSettings(image=image, background=background)
    rgb, stains = noise(64, 40), Stains.from_settings(settings)
    rgb[0, :8] = np.argwhere(np.ones((2, 2, 2))) * 255  # the extremes
    ours = stains.lowest + stains.step * unframed(stains.detection_image(rgb))
    assert_allclose(ours, densities(rgb, settings)[index], atol=0.51 * stains.step)


def test_intensities():
    settings, rgb = DetectionSettings(), noise(70, 50)
    nuclei = find_components(
        framed(discs((50, 70), (0, 0, 6), (20, 25, 8), (34, 25, 4), (69, 49, 3)))
    )
    inner = labels_of(nuclei, (50, 70))
    cytoplasm = expand_nuclei(cells := framed(inner), nuclei.count, 5.0)
    measured = measure_intensities(rgb, nuclei, cytoplasm, Stains.from_settings(settings))
    parts = {"Nucleus": inner, "Cell": unframed(cells), "Cytoplasm": unframed(cells) - inner}
    images = dict(zip(("Hematoxylin", "Eosin"), densities(rgb, settings), strict=False))
    statistics = {"mean": np.mean, "sum": np.sum, "max": np.max, "min": np.min, "range": np.ptp}
    statistics["std dev"] = lambda values: values.std(ddof=1)
    assert len(measured) == 28
    for name, values in measured.items():
        part, stain, _, statistic = name.replace(":", "").split(" ", 3)
        expected = [statistics[statistic](images[stain][parts[part] == n]) for n in (1, 2, 3, 4)]
        assert_allclose(values, expected, rtol=1e-6, err_msg=name)


def outlined(mask, *, smooth, placement=AT_ORIGIN):
    mask = framed(mask)
    fill_holes(mask)
    objects = find_components(mask)
    labels = labels_of(objects, unframed(mask).shape)
    return labels, outline_objects(framed(labels), [objects], smooth, placement)


@given(seeds)
def test_unsmoothed_outlines_and_shapes_are_those_of_the_pixels(seed):
    labels, found = outlined(blobs((40, 50), seed, share=0.3), smooth=False)
    objects = zip(regionprops(labels), to_polygons(found.outlines), found.shapes, strict=True)
    for pixels, polygon, (area, _, _, greatest, least, eccentricity) in objects:
        (exact,) = mask_to_region(labels == pixels.label, 1).geoms
        exact = shapely.Polygon(exact.exterior)
        assert polygon.equals(exact)
        assert area == pixels.area
        assert greatest == pytest.approx(pdist(exact.exterior.coords).max())
        corners = np.array(exact.convex_hull.exterior.coords)
        normals = np.diff(corners, axis=0)[:, ::-1] * (1, -1)
        widths = np.ptp(corners @ normals.T, axis=0) / np.linalg.norm(normals, axis=1)
        assert least == pytest.approx(widths.min())
        major, minor = np.array(pixels.inertia_tensor_eigvals) + 1 / 12
        assert eccentricity == pytest.approx(np.sqrt(1 - minor / major), abs=1e-6)


@given(seeds, st.floats(0.3, 3), st.floats(0.1, 0.9))
def test_smoothed_outlines_are_valid_and_near_the_pixels(seed, smoothness, share):
    labels, found = outlined(blobs((40, 50), seed, share, smoothness), smooth=True)
    for label, polygon in enumerate(to_polygons(found.outlines), 1):
        assert polygon is None or polygon.is_valid
        assert polygon is None or mask_to_region(labels == label, 1).envelope.covers(polygon)
    assert (found.outlines.lengths[np.bincount(labels.ravel())[1:] > 3] >= 3).all()


def test_a_disc_is_placed_on_the_slide_and_measured_in_micrometres():
    placement = Placement((1000, 300), 2.0, 0.5)
    _, found = outlined(discs((90, 90), (50, 42, 30)), smooth=True, placement=placement)
    (polygon,) = to_polygons(found.outlines)
    assert polygon.centroid.coords[0] == pytest.approx((1101, 385), abs=0.5)
    assert found.areas[0] == pytest.approx(np.pi * 60**2, rel=0.02)
    assert found.shapes[0, :5] == pytest.approx([np.pi * 15**2, np.pi * 30, 1, 30, 30], rel=0.03)
    assert found.shapes[0, 5] < 0.1
