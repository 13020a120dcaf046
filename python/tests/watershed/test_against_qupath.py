"""Each step against QuPath's intermediate images, and the cells against its recorded runs."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

from mdss.settings.detection import DetectionSettings
from mdss.slides.opening import open_slide
from mdss.watershed.fragments import find_dark_fragments
from mdss.watershed.images import unframed
from mdss.watershed.laplacian import height_of, laplacian_heights
from mdss.watershed.nuclei import LEAST_PEAK, find_nuclei, subtract_background
from mdss.watershed.splitting import split_clumps
from mdss.watershed.stains import Stains
from mdss.watershed.working_image import read_working_image
from tests.support.agreement import references
from tests.watershed.plain import SQUARE, framed, labels_of

SETTINGS = DetectionSettings()
STAINS = Stains.from_settings(SETTINGS)


@pytest.fixture(scope="module", params=[("cmu_crop", 0.499), ("puma_094", 0.5)], ids=lambda p: p[0])
def stages(data, request):
    name, mpp = request.param
    rgb = np.array(Image.open(data / f"qupath/stages/{name}_input_rgb.png").convert("RGB"))
    image = STAINS.detection_image(rgb)
    theirs = np.load(data / f"qupath/stages/{name}_stages.npz")
    ours = subtract_background(image, STAINS, SETTINGS, mpp)[0]
    return SimpleNamespace(**theirs, image=image, ours=ours, mpp=mpp, sigma=1.5 / mpp)


def share_differing(ours, theirs):
    return (ours != theirs).sum() / theirs.sum()


def dark_fragments(stages):
    labels = stages.fragment_labels
    numbers = np.arange(1, labels.max() + 1)
    means = ndimage.mean(stages.subtracted, labels, numbers)
    return np.isin(labels, numbers[means > SETTINGS.threshold])


def test_the_resampled_pixels(data):
    theirs = np.array(Image.open(data / "qupath/stages/puma_094_input_rgb.png").convert("RGB"))
    with open_slide(data / "melanoma/training_set_metastatic_roi_094.tif", mpp=0.23) as slide:
        ours = read_working_image(slide, (0, 0, 1024, 1024), 0.5 / 0.23)
    assert (abs(ours.astype(int) - theirs) <= 1).mean() > 0.995


def test_hematoxylin_and_its_background(stages):
    hematoxylin = STAINS.lowest + STAINS.step * unframed(stages.image)
    assert_allclose(hematoxylin, stages.hematoxylin, atol=STAINS.step)
    assert_allclose(STAINS.step * unframed(stages.ours), stages.subtracted, atol=2 * STAINS.step)


def test_the_laplacian(stages):
    heights = unframed(laplacian_heights(stages.ours, stages.sigma))
    ours = STAINS.step * (heights / height_of(1, stages.sigma)) ** 2
    assert_allclose(ours, stages.log.clip(0), atol=1e-4)


def test_the_fragments(stages):
    heights = laplacian_heights(stages.ours, stages.sigma)
    least, threshold = height_of(LEAST_PEAK / STAINS.step, stages.sigma), 0.1 / STAINS.step
    kept = find_dark_fragments(heights, least, stages.ours, threshold, None)
    assert share_differing(unframed(kept), dark_fragments(stages)) < 0.002


def test_the_splitting(stages):
    merged = ndimage.binary_dilation(dark_fragments(stages), SQUARE) & (stages.log > 0)
    mask = framed(ndimage.binary_fill_holes(merged, SQUARE))
    assert share_differing(unframed(mask), stages.mask_after_split) > 0.01
    split_clumps(mask)
    assert share_differing(unframed(mask), stages.mask_after_split) < 0.001


def test_the_nuclei(stages):
    nuclei = find_nuclei(stages.image, None, STAINS, SETTINGS, stages.mpp)
    theirs = stages.nucleus_labels
    assert nuclei.count == pytest.approx(theirs.max(), abs=2)
    assert share_differing(labels_of(nuclei, theirs.shape) > 0, theirs > 0) < 0.005


@pytest.mark.parametrize("index", range(14))
def test_the_cells_of_each_recorded_run(data, index):
    reference = references(data, "detections")[index]
    found = reference.agreement()
    assert found.f1 >= (0.98 if reference.downsample == 1 else 0.95), reference.name
    assert_array_equal(list(found.ours.measurements), list(found.theirs.measurements))
    assert max(found.median_errors().values()) < 0.01
    if reference.name.startswith("OS-1"):
        assert len(found.ours) == pytest.approx(319, rel=0.02)  # the published count
    else:
        assert found.same_class() >= 0.97


def test_the_cells_of_a_whole_slide(data):
    (breast,) = (each for each in references(data, "whole_slides") if each.name == "breast_40x")
    assert breast.agreement().f1 >= 0.95
