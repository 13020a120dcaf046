import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdss.errors import SlideError
from mdss.slides.opening import open_slide
from mdss.slides.openslide_reader import openslide_scan
from mdss.slides.slide import Slide
from tests.support.array_slides import slide_from_array
from tests.support.slides import corrupt_tiles, noise, tissue, write_scn, write_svs, write_tiff

RGB = noise(500, 300)


def through_openslide(path):
    """As the formats that are not plain TIFFs are read."""
    return Slide(path, 0, openslide_scan(path), 0.5)


either_reader = pytest.mark.parametrize("opened", [open_slide, through_openslide])


@pytest.fixture(scope="module")
def readers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readers")
    return [
        slide_from_array(RGB, 0.5),
        open_slide(write_tiff(folder / "tiles.tif", RGB, tile=(48, 64), compression="zlib")),
        open_slide(write_tiff(folder / "strips.tif", RGB)),
        through_openslide(write_scn(folder / "bounds.scn", [(RGB, 0.5, (100, 200))])),
    ]


def plain_average(rgb, x, y, width, height, scale):
    def weights(start, count, size):
        low, pixel = start + scale * np.arange(count)[:, None], np.arange(size)
        return (np.minimum(low + scale, pixel + 1) - np.maximum(low, pixel)).clip(0) / scale

    ink = 255.0 - np.moveaxis(rgb, 2, 0)  # so that outside is white
    mean = weights(y, height, rgb.shape[0]) @ ink @ weights(x, width, rgb.shape[1]).T
    return 255 - np.moveaxis(mean, 0, 2)


@given(st.integers(-200, 600), st.integers(-200, 400), st.integers(1, 300), st.integers(1, 300))
def test_any_box_holds_the_images_pixels_and_white_around_them(readers, x, y, width, height):
    padded = np.pad(RGB, ((200, 400), (200, 400), (0, 0)), constant_values=255)
    for slide in readers:
        found = slide.read_level(0, x, y, width, height)
        assert np.array_equal(found, padded[y + 200 :, x + 200 :][:height, :width])


@given(st.floats(-50, 520), st.floats(-50, 320), st.integers(1, 60), st.floats(0.3, 40))
def test_reading_at_any_offset_and_scale_averages_areas(readers, x, y, side, scale):
    found = readers[1].read(x, y, side + 3, side, 0.5 * scale)
    assert np.abs(found - plain_average(RGB, x, y, side + 3, side, scale)).max() < 0.51


@pytest.mark.parametrize(
    ("mpp", "factors"), [(0.23, (4,)), (0.26, (3, 7)), (0.25, (2, 5)), (0.5, (4,)), (0.499, ())]
)
def test_the_same_micrometres_give_the_same_picture(tmp_path, mpp, factors):
    def scene(start_um, count, mpp):
        um = start_um + (np.arange(count) + 0.5) * mpp
        waves = 128 + 50 * np.sin(um / 6)[:, None] + 50 * np.cos(um / 5)
        return np.dstack([waves.round().astype(np.uint8)] * 3)

    path = write_svs(tmp_path / "a.svs", scene(0, 703, mpp), mpp, factors, compression="zlib")
    slide = open_slide(path)
    assert slide.downsamples == (1, *factors)
    patch = slide.read(20 / mpp, 20 / mpp, 100, 100, 1.25)
    assert np.abs(patch - scene(20, 100, 1.25).astype(int)).max() <= 4


def test_a_large_flat_image_is_read_in_little_memory(tmp_path):
    slide = open_slide(write_tiff(tmp_path / "a.tif", None, shape=(20_000, 1500, 3), dtype="u1"))
    slide.read(0, 0, 1, 1, 8)  # compiles
    tracemalloc.start()
    whole = slide.read(0, 0, 90, 1250, 8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not whole.any()
    assert peak < 20_000 * 1500 * 3 / 4


@pytest.mark.parametrize(
    ("opened", "keep"), [(open_slide, 0), (open_slide, 0.5), (through_openslide, 0)]
)
def test_a_corrupt_tile_is_counted_and_the_rest_is_read(tmp_path, opened, keep):
    path = write_svs(tmp_path / "a.svs", tissue(1680, 1680))
    intact = open_slide(path).read_level(0, 0, 0, 1680, 1680)
    corrupt_tiles(path, [8], keep=keep)
    slide = opened(path)
    for _ in range(2):
        found = slide.read_level(0, 0, 0, 1680, 1680)
    assert 1 / 49 <= slide.lost_share < 0.1
    for x, y, width, height in slide.lost_boxes:
        intact[y : y + height, x : x + width] = 255
    assert (found[240:480, 240:480] == 255).all()
    assert np.array_equal(found, intact)
    slide.require_intact()
    with pytest.raises(SlideError, match="10% of the tissue"):
        slide.require_intact(area_px=500 * 500)


@either_reader
def test_many_corrupt_tiles_fail_the_slide(tmp_path, opened):
    corrupt_tiles(path := write_svs(tmp_path / "a.svs", tissue(960, 960)), [1, 6])
    with pytest.raises(SlideError, match=r"a\.svs: corrupt tiles cover over 10%"):
        opened(path).read_level(0, 0, 0, 960, 960)


@either_reader
def test_a_corrupt_tile_of_a_coarse_level_is_rebuilt_from_the_finer(tmp_path, opened):
    path = write_svs(tmp_path / "a.svs", RGB, compression="zlib")
    corrupt_tiles(path, [0], page=1)
    slide = opened(path)
    assert np.abs(slide.read(0, 0, 125, 75, 2) - plain_average(RGB, 0, 0, 125, 75, 4)).max() < 0.51
    assert slide.lost_share == 0


def test_a_file_that_vanishes_fails_the_slide(tmp_path):
    slide = open_slide(path := write_svs(tmp_path / "a.svs", RGB))
    path.unlink()
    with pytest.raises(SlideError, match="cannot be read"):
        slide.read_level(0, 0, 0, 10, 10)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forked_processes_read_one_slide_at_once(readers):
    def check(seed):
        for x, y in np.random.default_rng(seed).integers(200, size=(20, 2)).tolist():
            for slide in readers:
                assert np.array_equal(slide.read_level(0, x, y, 99, 99), RGB[y:, x:][:99, :99])

    check(0)
    children = [
        multiprocessing.get_context("fork").Process(target=check, args=(n,)) for n in (1, 2)
    ]
    for child in children:
        child.start()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(3, 7)))
    for child in children:
        child.join()
        assert child.exitcode == 0
