"""cells.parquet: a slide's cells on disk, written and read one row group at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mdss.arrays import Ints
from mdss.cells.classes import CLASS_NAMES, UNCLASSIFIED
from mdss.cells.outlines import STEPS_PER_PIXEL, to_steps
from mdss.cells.table import Cells, Outlines, concatenate
from mdss.errors import MdssError
from mdss.parquet import from_arrow, open_stamped, stamped, to_arrow

FORMAT = 1
# About 8 MB: large enough to make the overhead small, small enough to skip by position.
ROW_GROUP_CELLS = 16_384
NUCLEUS_COLUMNS = ("nucleus_outline_x", "nucleus_outline_y")
BOUNDARY_COLUMNS = ("cell_outline_x", "cell_outline_y")
OUTLINE_COLUMNS = (*NUCLEUS_COLUMNS, *BOUNDARY_COLUMNS)
FIXED_COLUMNS = ("x", "y", "class", *OUTLINE_COLUMNS)
CLASS_TYPE = pa.dictionary(pa.int8(), pa.string())
RING_TYPE = pa.list_(pa.field("element", pa.int32(), nullable=False))


class CellsWriter:
    """Write batches as they come. The file appears, whole, when the block ends without error."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._waiting: list[Cells] = []
        self._names: list[str] = []
        self._parts: list[Path] = []
        self._open_part = ExitStack()

    def __enter__(self) -> Self:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._scratch = TemporaryDirectory(prefix=".partial-", dir=self._path.parent)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        with self._scratch, self._open_part:
            if error is None:
                self._finish()

    def write(self, cells: Cells) -> None:
        self._waiting.append(cells)
        if sum(map(len, self._waiting)) >= ROW_GROUP_CELLS:
            self._flush()

    def _flush(self) -> None:
        cells, self._waiting = concatenate(self._waiting), []
        new_names = [name for name in cells.measurements if name not in self._names]
        if new_names or not self._parts:
            self._names += new_names
            self._start_part()
        if len(cells):
            table = pa.Table.from_arrays(
                _columns_of(cells, self._names), schema=self._writer.schema
            )
            self._writer.write_table(table, row_group_size=2 * ROW_GROUP_CELLS)

    def _start_part(self) -> None:
        self._open_part.close()
        self._parts.append(Path(self._scratch.name, str(len(self._parts))))
        self._writer = self._open_part.enter_context(_parquet_writer(self._parts[-1], self._names))

    def _finish(self) -> None:
        self._flush()
        if len(self._parts) > 1:
            # A Parquet file's columns are fixed, so a late measurement began a new part.
            narrow_parts = list(self._parts)
            self._start_part()
            for part in narrow_parts:
                for cells in iter_cells(part):
                    self.write(cells)
            self._flush()
        self._open_part.close()
        self._parts[-1].replace(self._path)


def iter_cells(path: Path) -> Iterator[Cells]:
    file, _ = open_stamped(path, FORMAT)
    with file:
        yield from _read_groups(path, file, range(file.num_row_groups), file.schema_arrow.names)


def read_cells(
    path: Path, *, measurements: Sequence[str] | None = None, outlines: bool = True
) -> Cells:
    """All the cells, with the named measurements (all by default) that the file has."""
    file, _ = open_stamped(path, FORMAT)
    columns = [
        name
        for name in file.schema_arrow.names
        if name in FIXED_COLUMNS or measurements is None or name in measurements
        if outlines or name not in OUTLINE_COLUMNS
    ]
    with file:
        return concatenate(_read_groups(path, file, range(file.num_row_groups), columns))


def read_cells_in(path: Path, box: Sequence[float]) -> Cells:
    """The nuclei, unmeasured, whose centroids lie in (left, top, right, bottom)."""
    left, top, right, bottom = box
    file, _ = open_stamped(path, FORMAT)

    def may_hold_some(group: int) -> bool:
        x, y = (file.metadata.row_group(group).column(axis).statistics for axis in (0, 1))
        return bool(x.max >= left and x.min < right and y.max >= top and y.min < bottom)

    with file:
        groups = filter(may_hold_some, range(file.num_row_groups))
        return concatenate(
            cells.take(
                (cells.x >= left) & (cells.x < right) & (cells.y >= top) & (cells.y < bottom)
            )
            for cells in _read_groups(path, file, groups, ("x", "y", "class", *NUCLEUS_COLUMNS))
        )


def _parquet_writer(path: Path, names: Sequence[str]) -> pq.ParquetWriter:
    fields = [
        *(pa.field(name, pa.float64(), nullable=False) for name in ("x", "y")),
        pa.field("class", CLASS_TYPE),
        *(pa.field(name, pa.float32(), nullable=False) for name in names),
        *(pa.field(name, RING_TYPE, nullable=False) for name in OUTLINE_COLUMNS),
    ]
    # Measured floats hardly compress, and delta packing does the work for the outlines.
    return pq.ParquetWriter(
        path,
        stamped(pa.schema(fields), FORMAT, outline_steps_per_pixel=STEPS_PER_PIXEL),
        compression="none",
        use_dictionary=["class"],
        write_statistics=["x", "y"],
        column_encoding={f"{name}.list.element": "DELTA_BINARY_PACKED" for name in OUTLINE_COLUMNS},
    )


def _columns_of(cells: Cells, names: Sequence[str]) -> list[pa.Array]:
    arrays = [to_arrow(np.asarray(axis, np.float64)) for axis in (cells.x, cells.y)]
    arrays.append(_class_array(cells.classes))
    arrays += [to_arrow(np.asarray(cells.measurement(name), np.float32)) for name in names]
    for outlines in (cells.nuclei, cells.boundaries):
        rings = outlines or Outlines.blank(len(cells))
        offsets = to_arrow(rings.offsets.astype(np.int32))
        for axis in to_steps(rings.points).T:
            arrays.append(pa.ListArray.from_arrays(offsets, to_arrow(axis), RING_TYPE))
    return arrays


def _class_array(codes: Ints) -> pa.Array:
    present = np.packbits(codes != UNCLASSIFIED, bitorder="little")
    buffers = [pa.py_buffer(present), pa.py_buffer(np.maximum(codes, 0).astype(np.int8))]
    names = to_arrow(np.array(CLASS_NAMES))
    return pa.DictionaryArray.from_buffers(CLASS_TYPE, len(codes), buffers, names)


def _read_groups(
    path: Path, file: pq.ParquetFile, groups: Iterable[int], columns: Sequence[str]
) -> Iterator[Cells]:
    for group in groups:
        try:
            table = file.read_row_group(group, columns, use_threads=False)
        except (OSError, pa.ArrowInvalid) as error:
            raise MdssError(f"{path}: is damaged ({str(error).splitlines()[0]})") from error
        yield from map(_cells_of, table.to_batches())


def _cells_of(batch: pa.RecordBatch) -> Cells:
    names = [name for name in batch.schema.names if name not in FIXED_COLUMNS]
    return Cells(
        from_arrow(batch["x"]),
        from_arrow(batch["y"]),
        _class_codes(batch["class"]),
        {name: from_arrow(batch[name]) for name in names},
        _outlines(batch, NUCLEUS_COLUMNS),
        _outlines(batch, BOUNDARY_COLUMNS),
    )


def _class_codes(array: pa.DictionaryArray) -> Ints:
    present, indices = array.buffers()
    codes = [CLASS_NAMES.index(name) for name in array.dictionary.to_pylist()]
    found = np.frombuffer(indices, np.int8, len(array))
    if array.null_count:
        bits = np.unpackbits(np.frombuffer(present, np.uint8), count=len(array), bitorder="little")
        found = np.where(bits, found, -1)
    return np.array([*codes, UNCLASSIFIED], np.int8)[found]


def _outlines(batch: pa.RecordBatch, columns: Sequence[str]) -> Outlines | None:
    if columns[0] not in batch.schema.names or not len(batch[columns[0]].values):
        return None
    steps = np.column_stack([from_arrow(batch[name].values) for name in columns])
    return Outlines(steps / STEPS_PER_PIXEL, from_arrow(batch[columns[0]].offsets).astype(np.int64))
