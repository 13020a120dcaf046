import subprocess
import sys
from pathlib import Path

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from mdss.errors import SlideError
from mdss.slides.formats import slide_files, slide_name
from mdss.slides.opening import list_images, open_slide
from mdss.slides.pyramid import write_pyramid
from tests.support.slides import noise, reduced, tissue, write_scn, write_svs, write_tiff

RGB = noise(300, 200)
PLANES = np.moveaxis(RGB, 2, 0)
OME = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}


def pixels(slide, level=0):
    own = slide.downsamples[level]
    return slide.read_level(level, 0, 0, int(slide.width / own), int(slide.height / own))


@pytest.mark.parametrize(
    ("file", "name"),
    [("a.x.svs", "a.x"), ("b, [1] é.OME.TIF", "b, [1] é"), ("1.10.tiff", "1.10"), ("c.odd", "c")],
)
def test_a_name_loses_only_its_extension(file, name):
    assert slide_name(Path(file)) == name


def test_companion_files_belong_to_the_slide(tmp_path):
    (tmp_path / "a").mkdir()
    for name in ("a.mrxs", "a/Data0000.dat", "b-0.jpg", "other.jpg"):
        (tmp_path / name).touch()
    (tmp_path / "b.vms").write_text("[Virtual Microscope Specimen]\r\nImageFile=b-0.jpg\r\n")
    assert [file.name for file in slide_files(tmp_path / "a.mrxs")] == ["a.mrxs", "Data0000.dat"]
    assert [file.name for file in slide_files(tmp_path / "b.vms")] == ["b.vms", "b-0.jpg"]


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (RGB, {}),
        (RGB, {"rowsperstrip": 7, "compression": "lzw", "predictor": True}),
        (RGB, {"rowsperstrip": 200, "compression": "zlib", "bigtiff": True}),
        (RGB, {"tile": (64, 128)}),
        (RGB.astype(np.uint16) * 257, {}),
        (RGB.astype(np.uint16) * 256, {"byteorder": ">"}),
        (PLANES, {"planarconfig": "separate"}),
        (PLANES, {"planarconfig": "separate", "tile": (64, 64), "compression": "zstd"}),
        (PLANES, {"photometric": "minisblack", "ome": True, "metadata": {"axes": "CYX"}}),
        (np.dstack([RGB, np.full((200, 300), 255, np.uint8)]), {}),
    ],
)
def test_every_tiff_layout_gives_the_same_pixels(tmp_path, stored, options):
    with open_slide(write_tiff(tmp_path / "a.tif", stored, **options)) as slide:
        assert slide.mpp == pytest.approx(0.5)
        assert np.array_equal(pixels(slide), RGB)
        assert np.array_equal(slide.read_level(0, 70, 33, 100, 101), RGB[33:134, 70:170])


@pytest.mark.parametrize("mode", ["RGB", "L", "P"])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_pictures_read_as_pillow_shows_them(tmp_path, mode, suffix):
    picture = Image.fromarray(RGB).convert(mode)
    picture.save(path := tmp_path / f"a{suffix}")
    assert np.array_equal(pixels(open_slide(path, mpp=0.5)), picture.convert("RGB"))


def test_a_jpeg_is_known_by_its_content_and_may_state_its_pixel_size(tmp_path):
    Image.fromarray(RGB).save(path := tmp_path / "a.png", "JPEG", dpi=(50_800, 50_800))
    slide = open_slide(path)
    assert slide.mpp == 0.5
    assert np.array_equal(pixels(slide), Image.open(path))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_what_is_transparent_is_white(tmp_path, suffix):
    picture = Image.fromarray(np.dstack([RGB, noise(300, 200, seed=1)[..., 0]]))
    picture.save(path := tmp_path / f"a{suffix}")
    expected = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    found = pixels(open_slide(path, mpp=0.5))
    assert np.abs(found - np.asarray(expected, int)[..., :3]).max() <= 1


def test_tiles_that_were_never_scanned_are_white_and_not_lost(tmp_path):
    tiles = iter([RGB[:128, :128], None])
    path = write_tiff(tmp_path / "a.tif", tiles, shape=(128, 256, 3), dtype="u1", tile=(128, 128))
    slide = open_slide(path)
    assert (pixels(slide)[:, 128:] == 255).all()
    assert slide.lost_share == 0


def test_a_tile_left_out_of_an_aperio_level_still_shows_its_tissue(tmp_path):
    rgb = tissue(1920, 960)
    with tifffile.TiffFile(path := write_svs(tmp_path / "a.svs", rgb), mode="r+") as tiff:
        sizes = tiff.pages[1].tags["TileByteCounts"]
        sizes.overwrite((0, *sizes.value[1:]))
    assert pixels(open_slide(path), 1)[:, :240].mean() == pytest.approx(rgb.mean(), abs=5)


def test_a_written_pyramid_opens_alike_in_openslide(tmp_path):
    write_pyramid(path := tmp_path / "a.tif", tissue(1200, 400), 0.25)
    slide, reference = open_slide(path), openslide.OpenSlide(path)
    assert (slide.mpp, slide.downsamples, slide.opened_by_openslide) == (0.25, (1, 4), True)
    for level, size in enumerate(reference.level_dimensions):
        expected = reference.read_region((0, 0), level, size).convert("RGB")
        assert np.array_equal(pixels(slide, level), expected)


@pytest.mark.parametrize(
    "name",
    [
        "slides/breast_40x.svs",
        "small_slides/CMU-1-Small-Region.svs",
        "small_slides/TCGA-CR-7395-01A-01-TS1.svs",
        "small_slides/test3-TRITC-2-560.ndpi",
        "qupath/bounds/synthetic_leica.scn",
    ],
)
def test_real_slides_give_openslides_pixels(data, name):
    slide = open_slide(data / name, fallback_mpp=0.5)
    x, y = slide.width * 2 // 5, slide.height // 3
    corner = (slide.origin[0] + x, slide.origin[1] + y)
    expected = openslide.OpenSlide(data / name).read_region(corner, 0, (300, 300))
    assert np.array_equal(slide.read_level(0, x, y, 300, 300), expected.convert("RGB"))


def test_a_real_dicom_file_opens(data):
    slide = open_slide(data / "small_slides/sm_image.dcm")
    assert (slide.mpp, slide.width, round(pixels(slide).mean())) == (0.499, 50, 244)


def test_real_ome_tiffs_state_their_pixel_size(data):
    path = data / "small_slides/OS-1-detail.ome.tif"
    slide = open_slide(path)
    assert (round(slide.mpp, 4), slide.opened_by_openslide) == (0.2271, False)
    assert np.array_equal(pixels(slide), tifffile.imread(path))


def test_an_ome_tiff_gives_its_regions_and_never_its_photographs(tmp_path):
    large, small = noise(256, 256), noise(128, 128, seed=1)
    nanometres = {f"PhysicalSize{a}{b}": v for a in "XY" for b, v in (("", 500), ("Unit", "nm"))}
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as tiff:
        tiff.write(noise(400, 300), metadata={"Name": "slide_label", **OME})
        tiff.write(large, tile=(64, 64), subifds=1, metadata=OME)
        tiff.write(reduced(large, 2), tile=(64, 64), subfiletype=1)
        tiff.write(small, metadata=nanometres)
        tiff.write(reduced(small, 2), metadata={"PhysicalSizeX": 1, "PhysicalSizeY": 1})
        tiff.write(noise(90, 40), metadata={})  # a photograph that lost its name
        tiff.write(large, metadata=OME)
        tiff.write(noise(900, 20), metadata=OME)
    assert list_images(path) == [f"a_region{n}" for n in (1, 2, 3, 4)]
    first, second = open_slide(path), open_slide(path, image=1)
    assert (first.series, first.downsamples, second.series, second.mpp) == (1, (1, 2), 2, 0.5)
    assert np.array_equal(pixels(first, 1), reduced(large, 2))
    assert np.array_equal(pixels(second), small)


def test_a_label_shaped_like_a_level_is_not_one(tmp_path):
    rgb = tissue(480, 480)
    slide = open_slide(write_svs(tmp_path / "a.svs", rgb, label=np.zeros((30, 30, 3), np.uint8)))
    assert slide.downsamples == (1, 4)
    assert slide.read(0, 0, 30, 30, 8).min() > 0


def test_each_region_of_a_leica_file_is_an_image(tmp_path):
    regions = [(noise(256, 128), 0.25, (100, 200)), (noise(128, 256, seed=1), 0.5, (900, 50))]
    path = write_scn(tmp_path / "a.scn", regions)
    with pytest.raises(openslide.OpenSlideError):
        openslide.OpenSlide(path)
    assert list_images(path) == ["a_region1", "a_region2"]
    for image, (rgb, mpp, _) in enumerate(regions):
        slide = open_slide(path, image=image)
        assert (slide.mpp, slide.series, slide.opened_by_openslide) == (mpp, image + 1, False)
        assert np.array_equal(pixels(slide), rgb)
        assert np.array_equal(pixels(slide, 1), reduced(rgb, 4))
    with pytest.raises(SlideError, match="no region 3"):
        open_slide(path, image=2)


def test_coordinates_start_at_openslides_bounds(tmp_path):
    path = write_scn(tmp_path / "a.scn", [(noise(256, 128), 0.5, (100, 200))])
    slide, stated = open_slide(path), openslide.OpenSlide(path).properties
    bounds = [int(stated[f"openslide.bounds-{part}"]) for part in ("x", "y", "width", "height")]
    assert [*slide.origin, slide.width, slide.height] == bounds == [200, 400, 256, 128]
    assert list_images(path) == ["a"]


def test_imagej_states_its_unit_in_the_description(tmp_path):
    options = {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "micron"}}
    assert open_slide(write_tiff(tmp_path / "a.tif", RGB, None, **options)).mpp == 0.25


@pytest.mark.parametrize(
    ("mpp", "cause"),
    [(None, "no pixel size"), (2.5, "implausible"), (0.05, "implausible"), (84.67, "implausible")],
)
def test_a_missing_or_implausible_pixel_size_must_be_given(tmp_path, mpp, cause):
    for path in (write_tiff(tmp_path / "a.tif", RGB, mpp), write_svs(tmp_path / "a.svs", RGB, mpp)):
        with pytest.raises(SlideError, match=rf"{path.name}: .*{cause}.*--mpp.*project\.toml"):
            open_slide(path)
        assert open_slide(path, fallback_mpp=0.3).mpp == 0.3


def test_a_given_pixel_size_wins_and_is_checked_too(tmp_path):
    path = write_tiff(tmp_path / "a.tif", RGB)
    assert (open_slide(path, mpp=0.3).mpp, open_slide(path, fallback_mpp=0.3).mpp) == (0.3, 0.5)
    for mpp in (5, 0, float("nan")):
        with pytest.raises(SlideError, match="implausible"):
            open_slide(path, mpp=mpp)


@pytest.mark.parametrize("kept", [0, 0.0001, 0.02, 0.5, 0.99])
@pytest.mark.parametrize("suffix", [".svs", ".tif", ".png", ".jpg"])
def test_a_cut_file_fails_in_one_line(tmp_path, suffix, kept):
    path = tmp_path / f"a{suffix}"
    if suffix == ".svs":
        write_svs(path, RGB)
    else:
        Image.fromarray(RGB).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(SlideError, match=rf"^{path}: .*(empty|truncated|damaged).*$"):
        pixels(open_slide(path, mpp=0.5))


def test_other_files_are_refused_with_the_cause(tmp_path):
    (tmp_path / "text.svs").write_text("not a slide")
    write_tiff(tmp_path / "float.tif", RGB.astype(np.float32))
    for name, cause in (("text.svs", "not a slide"), ("float.tif", "RGB"), ("no.svs", "No such")):
        with pytest.raises(SlideError, match=cause):
            open_slide(tmp_path / name)


@pytest.mark.parametrize(
    ("side", "options", "cause"),
    [(20_000, {"rowsperstrip": 20_000}, "tiled TIFF"), (500_000, {"tile": (16_000,) * 2}, "limit")],
)
def test_a_tiff_past_the_limits_is_refused_from_its_header(tmp_path, side, options, cause):
    pieces = iter(lambda: b"x", None)
    shape = {"shape": (side, side, 3), "dtype": "u1", "compression": "zlib"}
    with pytest.raises(SlideError, match=cause):
        open_slide(write_tiff(tmp_path / "a.tif", pieces, **shape, **options))


def test_a_picture_past_the_limit_is_refused_from_its_header(tmp_path):
    Image.fromarray(RGB).save(path := tmp_path / "a.jpg")
    size = (200).to_bytes(2) + (300).to_bytes(2)
    path.write_bytes(path.read_bytes().replace(size, (60_000).to_bytes(2) * 2, 1))
    with pytest.raises(SlideError, match="60000 x 60000 is over the limit"):
        open_slide(path, mpp=0.5)


def test_opening_is_silent_and_imports_nothing_heavy(tmp_path):
    whole, cut = write_svs(tmp_path / "a.svs", RGB), tmp_path / "cut.svs"
    cut.write_bytes(whole.read_bytes()[:2000])
    script = """
import contextlib, pathlib, sys
from mdss.slides.opening import SlideError, open_slide
open_slide(pathlib.Path(sys.argv[1]))
with contextlib.suppress(SlideError):
    open_slide(pathlib.Path(sys.argv[2]))
print({"numba", "scipy", "shapely"} & {*sys.modules})
"""
    command = [sys.executable, "-c", script, whole, cut]
    assert subprocess.check_output(command, text=True, stderr=subprocess.STDOUT) == "set()\n"
