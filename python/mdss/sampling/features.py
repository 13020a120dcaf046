"""The regional features: smoothed log ratios over a tile and its kept neighbours."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mdss.arrays import Floats, Mask
from mdss.cells.classes import IMMUNE, OTHER, TUMOR
from mdss.cells.measurements import NUCLEUS_AREA
from mdss.cells.table import Cells
from mdss.sampling.grid import Grid
from mdss.settings.sampling import FeatureSettings

FEATURE_NAMES = (
    "immune_tumor_area",
    "immune_all_area",
    "immune_tumor_count",
    "tumor_immune_size",
    "tumor_clustered",
    "immune_clustered",
    "immune_tumor_clustered",
)

# Every count is smoothed by one imagined cell with a nucleus of this area, so no ratio is 0 or 1/0.
TYPICAL_NUCLEUS_UM2 = 30.0


def tile_features(
    cells: Cells, grid: Grid, kept: Mask, choices: Sequence[FeatureSettings]
) -> Iterator[Floats]:
    """For each choice of settings, (tiles, features) row by row, with NaN for dropped tiles."""
    # Imported here, since those who only name the features need neither SciPy nor numba.
    from mdss.sampling.clusters import Neighbours

    tiles = grid.tile_numbers(cells.x, cells.y)

    def around(values: Floats | Mask) -> Floats:
        own = (np.bincount(tiles, values, len(kept)) * kept).reshape(grid.shape)
        return np.ravel(sliding_window_view(np.pad(own, 1), (3, 3)).sum(axis=(2, 3)))

    tumor, immune = cells.classes == TUMOR, cells.classes == IMMUNE
    areas = np.nan_to_num(cells.measurement(NUCLEUS_AREA), nan=TYPICAL_NUCLEUS_UM2)
    tumor_count, immune_count = around(tumor) + 1, around(immune) + 1
    tumor_area = around(areas * tumor) + TYPICAL_NUCLEUS_UM2
    immune_area = around(areas * immune) + TYPICAL_NUCLEUS_UM2
    all_area = tumor_area + immune_area + around(areas * (cells.classes == OTHER))

    neighbours = Neighbours(
        np.column_stack([cells.x, cells.y]) * grid.mpp,
        np.where(tumor | immune, cells.classes, -1),
        max(choice.cluster_radius_um for choice in choices),
    )
    for choice in choices:
        clustered = neighbours.cluster_sizes(choice.cluster_radius_um) >= choice.min_cluster_size
        tumor_clustered = around(clustered & tumor) + 1
        immune_clustered = around(clustered & immune) + 1
        ratios = [
            immune_area / tumor_area,
            immune_area / all_area,
            immune_count / tumor_count,
            (tumor_area / tumor_count) / (immune_area / immune_count),
            tumor_clustered / (tumor_count + 1),
            immune_clustered / (immune_count + 1),
            immune_clustered / tumor_clustered,
        ]
        yield np.where(kept, np.log(ratios), np.nan).T.astype(np.float32)
