"""A sampled slide's folder, read back as sequences of patches without opening the slide."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from mdss.arrays import Floats, Ints, Rgb
from mdss.cells.table import Cells
from mdss.files import replacing
from mdss.parquet import from_arrow, open_stamped, stamped, to_arrow
from mdss.sampling.features import FEATURE_NAMES, tile_features
from mdss.sampling.grid import Grid
from mdss.sampling.mapped import map_array
from mdss.settings.sampling import FeatureSettings, SamplingSettings

FORMAT = 1
TILES = "tiles.parquet"
SEQUENCES = "sequences.parquet"
RASTER = "raster.bin"  # (blocks, pixels, pixels, 3)
PATCHES = "patches.bin"  # (sequences, length, 6): y and x in the first block, then 2 x 2 blocks
SAMPLING_FILES = (TILES, SEQUENCES, RASTER, PATCHES)

Columns = dict[str, NDArray[Any]]


class SampledSlide:
    """Holds no file, map or pixels between calls, so a study may keep any number of them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        file, about = open_stamped(folder / SEQUENCES, FORMAT)
        self.name: str = about["name"]
        self.mpp: float = about["mpp"]
        self.sampling = SamplingSettings(**about["sampling"])
        self.grid = Grid(about["width"], about["height"], self.mpp, self.sampling)
        self.tile_px, self.patch_px = self.grid.tile_px, self.grid.patch_px
        self._count: int = file.metadata.num_rows // self.sampling.sequence_length

    def __len__(self) -> int:
        return self._count

    @cached_property
    def feature_settings(self) -> FeatureSettings:
        return FeatureSettings(**open_stamped(self.folder / TILES, FORMAT)[1]["features"])

    @property
    def centres(self) -> Floats:
        """(sequences, length, 2): x and y of each patch, in slide pixels. Read at each use."""
        return self._patch_columns("x", "y")

    @cached_property
    def tiles(self) -> Ints:
        """(sequences, 2): row and column of each sequence's tile."""
        return self._patch_columns("row", "col")[:, 0].copy()

    @cached_property
    def features(self) -> Floats:
        """(sequences, features), not standardised."""
        columns = read_columns(self.folder / TILES, FEATURE_NAMES)
        return self._by_sequence(np.column_stack(list(columns.values())))

    def features_under(self, cells: Cells, choices: Sequence[FeatureSettings]) -> list[Floats]:
        """What `features` would be under each choice, given the cells that were sampled."""
        kept = read_columns(self.folder / TILES, ["kept"])["kept"]
        return [self._by_sequence(each) for each in tile_features(cells, self.grid, kept, choices)]

    def tile_table(self) -> Columns:
        """The columns of tiles.parquet."""
        return read_columns(self.folder / TILES)

    def patches(self, indices: Sequence[int] | Ints) -> Rgb:
        """The pixels of some sequences: (len(indices), length, pixels, pixels, 3)."""
        size = self.sampling.patch_pixels
        places = map_array(self.folder / PATCHES)[np.asarray(indices, np.int64)]
        blocks = map_array(self.folder / RASTER)
        pixels = np.empty((*places.shape[:2], size, size, 3), np.uint8)
        pairs = zip(pixels.reshape(-1, size, size, 3), places.reshape(-1, 6).tolist(), strict=True)
        for patch, (y, x, top_left, top_right, bottom_left, bottom_right) in pairs:
            high, wide = size - y, size - x
            patch[:high, :wide] = blocks[top_left, y:, x:]
            patch[:high, wide:] = blocks[top_right, y:, :x]
            patch[high:, :wide] = blocks[bottom_left, :y, x:]
            patch[high:, wide:] = blocks[bottom_right, :y, :x]
        return pixels

    def _patch_columns(self, *names: str) -> NDArray[Any]:
        values = np.column_stack(list(read_columns(self.folder / SEQUENCES, names).values()))
        return values.reshape(-1, self.sampling.sequence_length, len(names))

    def _by_sequence(self, by_tile: Floats) -> Floats:
        row, col = self.tiles.T
        return np.asarray(by_tile[row * self.grid.shape[1] + col])


def read_columns(path: Path, names: Sequence[str] | None = None) -> Columns:
    table = open_stamped(path, FORMAT)[0].read(names and list(names), use_threads=False)
    return {name: from_arrow(table[name].combine_chunks()) for name in table.column_names}


def write_columns(path: Path, columns: Columns, **about: object) -> None:
    table = pa.table({name: to_arrow(values) for name, values in columns.items()})
    with replacing(path) as partial:
        metadata = stamped(table.schema, FORMAT, **about).metadata
        pq.write_table(table.replace_schema_metadata(metadata), partial)
