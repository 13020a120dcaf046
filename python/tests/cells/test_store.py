import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from mdss.cells import store
from mdss.cells.store import CellsWriter, iter_cells, read_cells, read_cells_in
from mdss.cells.table import concatenate
from mdss.errors import MdssError
from tests.support.cells import assert_same_cells, cells_at, random_cells


@pytest.fixture(autouse=True)
def small_row_groups(monkeypatch):
    monkeypatch.setattr(store, "ROW_GROUP_CELLS", 20)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cells.parquet"


def write(path, *batches):
    with CellsWriter(path) as writer:
        for cells in batches:
            writer.write(cells)


def test_batches_come_back_exactly(path):
    batches = [random_cells(count, count) for count in (7, 0, 95, 1, 13)]
    write(path, *batches)
    assert_same_cells(read_cells(path), concatenate(batches))
    assert max(map(len, iter_cells(path))) <= 40


def test_any_parquet_reader_sees_names_and_hundredths(path):
    cells = random_cells(4)
    write(path, cells)
    table = pq.read_table(path).to_pydict()
    assert table["class"] == [None, "Tumor", "Immune cells", "Other"]
    assert table["x"] == cells.x.tolist()
    assert table["Nucleus: Area"] == cells.measurements["Nucleus: Area"].tolist()
    assert table["nucleus_outline_y"][2] == [round(100 * y) for _, y in cells.nuclei.ring(2)]


@pytest.mark.parametrize("batches", [[], [random_cells(0)]])
def test_no_cells_is_a_valid_file(path, batches):
    write(path, *batches)
    assert pq.read_table(path).column_names[:3] == ["x", "y", "class"]
    assert len(read_cells(path)) == len(read_cells_in(path, (0, 0, 9, 9))) == 0


def test_measurements_that_appear_late_are_kept(path):
    batches = [random_cells(25, names=names) for names in (["a"], ["b", "a"], ["a"], ["c"])]
    write(path, *batches, cells_at([1], [2]))
    assert_same_cells(read_cells(path), concatenate([*batches, cells_at([1], [2])]))
    assert list(path.parent.iterdir()) == [path]


def test_only_the_columns_asked_for_are_read(path):
    write(path, random_cells(5))
    cells = read_cells(path, measurements=["Cell: Area", "absent"], outlines=False)
    assert (list(cells.measurements), cells.nuclei, cells.boundaries) == (
        ["Cell: Area"],
        None,
        None,
    )


def test_a_box_reads_only_the_row_groups_it_meets(path, monkeypatch):
    cells = random_cells(400)
    cells = cells.take(np.argsort(cells.y))
    write(path, cells)
    read = []
    convert = store._cells_of
    monkeypatch.setattr(store, "_cells_of", lambda batch: read.append(batch) or convert(batch))
    inside = (cells.x >= 500) & (cells.x < 4000) & (cells.y >= 1000) & (cells.y < 1500)
    nuclei = replace(cells.take(inside), measurements={}, boundaries=None)
    assert_same_cells(read_cells_in(path, (500, 1000, 4000, 1500)), nuclei)
    assert 1 <= len(read) <= 3


def test_a_failure_leaves_the_earlier_file(path):
    write(path, random_cells(3))
    with pytest.raises(KeyboardInterrupt), CellsWriter(path) as writer:
        writer.write(random_cells(50))
        raise KeyboardInterrupt
    assert len(read_cells(path)) == 3
    assert list(path.parent.iterdir()) == [path]


def test_a_newer_or_truncated_file_is_refused(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT", 2)
        write(path, random_cells(3))
    with pytest.raises(MdssError, match="newer mdss"):
        read_cells(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(MdssError, match="cannot be read as Parquet"):
        read_cells(path)


def test_storing_cells_imports_nothing_heavy(path):
    write(path, random_cells(9))
    script = """
import sys
from pathlib import Path
from mdss.cells import annotations, geojson_writer, store, til, tumor_region
cells = store.read_cells(Path(sys.argv[1]))
with store.CellsWriter(Path(sys.argv[1])) as writer:
    writer.write(cells)
print(*{"pandas", "torch", "scipy.spatial", "scipy.ndimage"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script, path]).strip() == b""
