import numpy as np
import pytest
import shapely

from mdss.cells.measurements import NUCLEUS_AREA
from mdss.cells.table import concatenate
from mdss.sampling.features import FEATURE_NAMES
from mdss.sampling.sampler import update_features
from mdss.settings.sampling import FeatureSettings
from tests.support.plain_sampling import plain_cluster_sizes, plain_features, within
from tests.support.sampled import painted, sample, scattered_cells

REGION = shapely.box(0, 0, 2000, 1000)
WIDE = FeatureSettings(cluster_radius_um=16, min_cluster_size=3)


@pytest.fixture(scope="module")
def cells():
    """Two rows of four tiles, each with its own mix. The second tile is nearly all other."""
    return concatenate(
        scattered_cells(
            shapely.box(500 * col, 500 * row, 500 * col + 500, 500 * row + 500),
            per_mm2=6000,
            immune=0.1 + 0.2 * col * row,
            other=0.9 if (row, col) == (0, 1) else 0.1,
            seed=4 * row + col,
        )
        for row in range(2)
        for col in range(4)
    )


@pytest.fixture(scope="module")
def slide(tmp_path_factory, cells):
    folder = tmp_path_factory.mktemp("features")
    return sample(folder, painted(REGION, 2000, 1000), cells, REGION, name="a")[0]


def test_features_cover_a_tile_and_its_kept_neighbours(slide, cells):
    tiles = slide.tile_table()
    assert np.flatnonzero(~tiles["kept"]).tolist() == [1]
    assert all(np.isnan(tiles[name][1]) for name in FEATURE_NAMES)
    points = np.column_stack([cells.x, cells.y]) * 1.25
    clustered = plain_cluster_sizes(points, cells.classes, 10) >= 5
    assert clustered[cells.classes == 0].sum() > 100

    for (row, col), found in zip(slide.tiles, slide.features, strict=True):
        chosen = within(cells, 500 * col - 500, 500 * row - 500, 1500) & ~within(cells, 500, 0, 500)
        expected = plain_features(cells, chosen, clustered)
        assert dict(zip(FEATURE_NAMES, found, strict=True)) == pytest.approx(expected, abs=1e-5)


def test_other_cluster_settings_need_no_slide(tmp_path, slide, cells):
    rgb = painted(REGION, 2000, 1000)
    afresh, _ = sample(tmp_path / "afresh", rgb, cells, REGION, name="a", features=WIDE)
    usual, wide = slide.features_under(cells, [FeatureSettings(), WIDE])
    assert np.array_equal(usual, slide.features)
    assert np.array_equal(wide, afresh.features)
    assert not np.allclose(wide, usual)
    assert afresh.feature_settings == WIDE

    update_features(slide.folder, tmp_path / "updated", cells, WIDE)
    (written,) = (tmp_path / "updated").iterdir()
    assert written.read_bytes() == (afresh.folder / "tiles.parquet").read_bytes()


def test_features_stay_finite_without_immune_cells_or_some_areas(tmp_path):
    region = shapely.box(0, 0, 500, 500)
    cells = scattered_cells(region, immune=0)
    cells.measurements[NUCLEUS_AREA][:5] = np.nan
    slide, _ = sample(tmp_path, painted(region, 500, 500), cells, region)
    assert len(slide) == 6
    assert np.isfinite(slide.features).all()
