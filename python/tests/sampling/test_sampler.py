from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import stats

from mdss.cells.classes import OTHER, TUMOR, UNCLASSIFIED
from mdss.cells.table import Cells, concatenate
from mdss.errors import SlideError
from mdss.sampling.features import FEATURE_NAMES
from mdss.sampling.sampled import SAMPLING_FILES, SampledSlide
from mdss.sampling.sampler import sample_slide
from mdss.settings.sampling import FeatureSettings, SamplingSettings
from mdss.slides.opening import open_slide
from tests.support.plain_sampling import white_share, within
from tests.support.sampled import painted, sample, scattered_cells

ONE_TILE = shapely.box(0, 0, 500, 500)


def random_slide(seed):
    """Blobs of tissue with holes that the region ignores, and cells of uneven kinds and density."""
    random = np.random.default_rng(seed)
    width, height = random.integers(400, 1700, 2)

    def discs(count, least, most):
        centres = shapely.points(random.uniform(0, (width, height), (count, 2)))
        return shapely.buffer(centres, random.uniform(least, most, count))

    blobs = discs(4, 80, 500) & shapely.box(0, 0, width, height)
    region, holes, avoid = map(shapely.union_all, (blobs, discs(5, 20, 90), discs(2, 5, 60)))
    kinds = zip(
        blobs, (300, 900, 3000, 3000), random.permutation([0, 0.6, 0.75, 0.95]), strict=True
    )
    cells = concatenate(
        scattered_cells(blob, per_mm2=density, immune=0.05, other=other, seed=seed)
        for blob, density, other in kinds
    )
    return painted(region - holes, width, height), cells, region, avoid


@settings(max_examples=12)
@given(seed=st.integers(0, 10_000))
def test_tiles_and_patches_follow_the_rules(tmp_path_factory, seed):
    rgb, cells, region, avoid = random_slide(seed)
    slide, summary = sample(
        tmp_path_factory.mktemp("rules"), rgb, cells, region, name="a", avoid=avoid
    )
    tiles = pq.read_table(slide.folder / "tiles.parquet").to_pylist()
    yields = Counter(map(tuple, slide.tiles.tolist()))

    assert len(tiles) == -(-rgb.shape[0] // 500) * -(-rgb.shape[1] // 500)
    for tile in tiles:
        left, top = 500 * tile["col"], 500 * tile["row"]
        classes = cells.classes[within(cells, left, top, 500)]
        if not len(classes):
            reasons = {"no cells"}
        elif white_share(rgb, left, top, 500) > 0.65 and not tile["fitted"]:
            reasons = {"too much white"}
        elif (classes == OTHER).mean() > 0.8:
            reasons = {"too many other cells"}
        else:
            reasons = {"", "too few usable patches"}
        assert tile["reason"] in reasons
        assert tile["fitted"] or (tile["x"], tile["y"]) == (left, top)
        assert (
            tile["kept"] == (tile["reason"] == "") == (1 <= yields[tile["row"], tile["col"]] <= 6)
        )
    assert (summary.kept, summary.sequences) == (len(yields), len(slide))

    pixels = slide.patches(range(len(slide))).reshape(-1, 100, 100, 3)
    for (x, y), patch in zip(slide.centres.reshape(-1, 2), pixels, strict=True):
        left, top = round(x - 50), round(y - 50)
        classes = cells.classes[within(cells, left, top, 100)]
        assert min(left, top) >= 0
        assert np.array_equal(patch, rgb[top : top + 100, left : left + 100])
        assert white_share(rgb, left, top, 100) <= 0.5
        assert (classes == OTHER).mean() <= 0.7
        assert (classes != OTHER).sum() >= 10
        assert region.contains(shapely.Point(x, y))
        assert not avoid.intersects(shapely.box(left, top, left + 100, top + 100))


def test_the_files_have_the_public_columns(tmp_path):
    sample(tmp_path, painted(ONE_TILE, 1000, 500), scattered_cells(ONE_TILE), ONE_TILE)
    tiles = pq.read_table(tmp_path / "tiles.parquet").to_pydict()
    sequences = pq.read_table(tmp_path / "sequences.parquet").to_pydict()
    assert {"row", "col", "x", "y", "kept", "reason", *FEATURE_NAMES} <= set(tiles)
    assert tiles["kept"] == [True, False]
    assert list(sequences) == ["sequence", "row", "col", "x", "y"]
    assert Counter(sequences["sequence"]) == dict.fromkeys(range(6), 20)


@pytest.mark.parametrize(("white_rows", "kept"), [(325, True), (326, False)])
def test_a_tile_may_be_65_percent_white_and_no_more(tmp_path, white_rows, kept):
    rgb = np.full((500, 1000, 3), (200, 217, 234), np.uint8)  # a mean of 217 is not above it
    rgb[:white_rows, :500] = (200, 218, 234)
    region = shapely.box(0, 0, 1000, 500)
    slide, _ = sample(tmp_path, rgb, scattered_cells(region), region)
    assert slide.tile_table()["kept"].tolist() == [kept, True]


@pytest.mark.parametrize(("others", "kept"), [(800, True), (801, False)])
def test_a_tile_may_be_80_percent_other_and_no_more(tmp_path, others, kept):
    x, y = np.random.default_rng(0).uniform(0, 500, (2, 1100))
    classes = np.repeat([OTHER, TUMOR, UNCLASSIFIED], [others, 1000 - others, 100])
    cells = Cells(np.sort(x), y, classes.astype(np.int8))
    slide, _ = sample(tmp_path, painted(ONE_TILE, 500, 500), cells, ONE_TILE)
    assert slide.tile_table()["kept"].tolist() == [kept]


@pytest.mark.parametrize(
    ("white_rows", "nuclei", "others", "usable"),
    [
        (50, 10, 0, True),
        (51, 10, 0, False),
        (0, 9, 5, False),
        (0, 12, 28, True),
        (0, 12, 29, False),
    ],
)
def test_the_limits_of_a_patch(tmp_path, white_rows, nuclei, others, usable):
    region = shapely.box(0, 0, 100, 100)  # the slide has room for just one patch
    rgb = painted(region, 100, 100)
    rgb[:white_rows] = 255
    x, y = np.random.default_rng(0).uniform(0, 100, (2, nuclei + others))
    cells = Cells(x, y, np.repeat([TUMOR, OTHER], [nuclei, others]).astype(np.int8))
    sampling = SamplingSettings(tile_patches=1, sigma_patches=0.1)
    assert len(sample(tmp_path, rgb, cells, region, sampling=sampling)[0]) == 6 * usable


def test_dark_glass_is_still_white(tmp_path):
    tissue, region = shapely.box(0, 0, 600, 500), shapely.box(0, 0, 1000, 500)
    rgb = (painted(tissue, 1000, 500) * 0.85).astype(np.uint8)
    slide, _ = sample(tmp_path, rgb, scattered_cells(region), region, glass=245 * 0.85)
    assert slide.tile_table()["white_share"].tolist() == [0, 0.8]


def test_unscanned_black_is_glass(tmp_path):
    region = shapely.box(0, 0, 1000, 500)
    rgb = painted(shapely.box(0, 0, 600, 500), 1000, 500, glass=0)
    slide, _ = sample(tmp_path, rgb, scattered_cells(region), region)
    assert slide.tile_table()["white_share"] == pytest.approx([0, 0.8], abs=0.01)
    assert slide.patches(range(len(slide))).min() > 0


def test_centres_are_gaussian_around_the_tile_with_a_sigma_of_three_patches(tmp_path):
    region = shapely.box(0, 0, 2500, 2500)
    cells = scattered_cells(region, per_mm2=2500, other=0)
    sampling = SamplingSettings(sequences_per_tile=100)
    slide, _ = sample(
        tmp_path, painted(region, 2500, 2500), cells, region, name="a", sampling=sampling
    )
    offsets = slide.centres[(slide.tiles == 2).all(axis=1)].reshape(-1, 2) - 1250
    assert len(offsets) == 2000
    assert all(stats.kstest(axis, "norm", (0, 300)).pvalue > 0.01 for axis in offsets.T)
    assert abs(np.corrcoef(offsets.T)[0, 1]) < 0.06
    assert (np.abs(offsets) < 250).all(axis=1).mean() == pytest.approx(0.354, abs=0.03)


@pytest.mark.parametrize(("side", "fewest", "most"), [(20, 0, 0), (60, 2, 4), (140, 6, 6)])
def test_a_tile_yields_what_10_000_draws_find(tmp_path, side, fewest, most):
    # A draw hits a central square with a chance of about side**2 / (2 pi 300**2).
    region = shapely.box(0, 0, side, side)
    region = shapely.transform(region, lambda points: points + 255 - side / 2)
    cells = scattered_cells(ONE_TILE)
    slide, summary = sample(tmp_path, painted(ONE_TILE, 500, 500), cells, region, name="a")
    assert fewest <= len(slide) <= most
    assert slide.tile_table()["reason"].tolist() == ["" if most else "too few usable patches"]
    assert (summary.reason is None) == (most > 0)


def test_draws_depend_on_the_seed_the_name_and_the_tile_alone(tmp_path):
    region = shapely.box(0, 0, 2200, 1000)
    rgb, cells = painted(region, 2200, 1000), scattered_cells(region)
    first, _ = sample(tmp_path / "1", rgb, cells, region, name="a")
    shuffled = cells.take(np.random.default_rng(0).permutation(len(cells)))
    sample(tmp_path / "2", rgb, shuffled, region, name="a", workers=3)
    for name in SAMPLING_FILES:
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes()

    fewer, _ = sample(tmp_path / "3", rgb, cells.take(cells.x > 500), region, name="a")
    assert len(fewer) < len(first)
    assert np.array_equal(fewer.centres[-6:], first.centres[-6:])
    renamed, _ = sample(tmp_path / "4", rgb, cells, region, name="b")
    reseeded, _ = sample(
        tmp_path / "5", rgb, cells, region, name="a", sampling=SamplingSettings(seed=1)
    )
    assert (renamed.centres != first.centres).mean() > 0.9
    assert (reseeded.centres != first.centres).mean() > 0.9


def test_any_pixel_size_and_pyramid_gives_the_same_physical_patches(tmp_path):
    width_um, height_um = 910, 598
    coarse = np.random.default_rng(0).integers(60, 200, (46, 70, 3), np.uint8)
    region_um = shapely.box(0, 0, width_um, height_um)
    cells_um = scattered_cells(region_um, mpp=1)
    results = []
    for mpp, factor in [(0.5, 4), (0.25, 4), (0.23, 3), (0.26, 4.7)]:
        path = tmp_path / f"{mpp}.tif"
        with tifffile.TiffWriter(path) as tiff:
            for level, size in enumerate((mpp, mpp * factor)):
                shape = round(width_um / size), round(height_um / size)
                rgb = np.asarray(Image.fromarray(coarse).resize(shape, Image.Resampling.BILINEAR))
                tiff.write(rgb, tile=(256, 256), subfiletype=level, metadata=None)
        with open_slide(path, mpp=mpp) as slide:
            assert len(slide.downsamples) == 2
            sample_slide(
                slide,
                Cells(cells_um.x / mpp, cells_um.y / mpp, cells_um.classes, cells_um.measurements),
                shapely.box(0, 0, slide.width, slide.height),
                tmp_path / str(mpp),
                name="a",
                sampling=SamplingSettings(),
                features=FeatureSettings(),
            )
        results.append(SampledSlide(tmp_path / str(mpp)))
        path.unlink()

    first = results[0]
    assert len(first) == 12
    for other in results[1:]:
        assert other.tile_px * other.mpp == pytest.approx(625)
        assert other.centres * other.mpp == pytest.approx(first.centres * first.mpp)
        assert other.features == pytest.approx(first.features)
        assert np.abs(other.patches([0, 11]).astype(int) - first.patches([0, 11])).mean() < 2


@pytest.mark.parametrize(
    "shave",
    [
        shapely.box(100, 200, 1900, 320),
        shapely.box(100, 440, 1900, 560),
        shapely.LineString([(150, 150), (1850, 900)]).buffer(55),
        shapely.Point(1000, 500).buffer(90),
    ],
    ids=["level", "on a tile edge", "slanted", "small and on a tile corner"],
)
def test_a_thin_fragment_gets_fitted_tiles(tmp_path, shave):
    slide, summary = sample(tmp_path, painted(shave, 2000, 1000), scattered_cells(shave), shave)
    tiles = slide.tile_table()
    assert summary.fitted == summary.kept >= 4
    assert summary.reason is None
    assert (tiles["white_share"][tiles["kept"]] > 0.65).all()
    assert (tiles["height"][tiles["kept"]] < 400).all()
    assert (slide.patches(range(len(slide))).mean(axis=-1) > 217).mean(axis=(2, 3)).max() <= 0.5


def test_only_fragments_that_lose_every_tile_are_fitted_and_crumbs_are_not(tmp_path):
    block, shave = shapely.box(0, 0, 620, 500), shapely.box(0, 1200, 1000, 1320)
    region = shapely.union_all([block, shave, shapely.Point(1300, 700).buffer(90)])
    slide, _ = sample(tmp_path, painted(region, 1500, 1500), scattered_cells(region), region)
    tiles = slide.tile_table()
    assert tiles["kept"].reshape(3, 3).tolist() == [[1, 0, 0], [0, 0, 0], [1, 1, 0]]
    assert np.flatnonzero(tiles["fitted"]).tolist() == [6, 7]


@pytest.mark.parametrize(
    ("region", "cells", "cause"),
    [
        (shapely.Polygon(), concatenate([]), "holds no cells"),
        (ONE_TILE, concatenate([]), "holds no cells"),
        (ONE_TILE, scattered_cells(ONE_TILE, immune=0, other=1), "1 for too many other cells"),
        (ONE_TILE, scattered_cells(ONE_TILE, per_mm2=30), "1 for too few usable patches"),
        (shapely.box(0, 0, 500, 30), scattered_cells(shapely.box(0, 0, 500, 30)), "much white"),
    ],
)
def test_without_sequences_the_summary_says_why(tmp_path, region, cells, cause):
    slide, summary = sample(tmp_path, painted(region, 500, 500), cells, region)
    assert cause in summary.reason
    assert len(slide) == summary.sequences == summary.kept == 0
    assert (slide.centres.shape, slide.features.shape) == ((0, 20, 2), (0, 7))
    assert slide.patches([]).shape == (0, 20, 100, 100, 3)


def test_a_heap_of_cells_is_refused_at_once(tmp_path):
    heap = Cells(np.full(100_000, 7.0), np.full(100_000, 7.0), np.zeros(100_000, np.int8))
    with pytest.raises(SlideError, match="heap: 100000 cells lie within one square"):
        sample(tmp_path, painted(ONE_TILE, 500, 500), heap, ONE_TILE, name="heap")


def test_glass_is_not_stored(tmp_path):
    sample(tmp_path, painted(ONE_TILE, 3000, 2000), scattered_cells(ONE_TILE), ONE_TILE)
    assert (tmp_path / "raster.bin").stat().st_size < 1.01 * 3 * 600**2


def test_other_sizes_of_patch_and_sequence(tmp_path):
    region = shapely.box(0, 0, 900, 700)
    rgb = painted(region, 900, 700)
    sampling = SamplingSettings(patch_um=75, patch_pixels=60, tile_patches=3, sequence_length=7)
    slide, _ = sample(tmp_path, rgb, scattered_cells(region), region, sampling=sampling)
    x, y = slide.centres[-1, 6].round().astype(int)
    assert np.array_equal(slide.patches([-1])[0, 6], rgb[y - 30 : y + 30, x - 30 : x + 30])
