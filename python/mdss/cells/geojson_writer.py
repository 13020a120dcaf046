"""Cells as the GeoJSON that QuPath 0.5 to 0.7 imports, streamed."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, Self, cast

import numpy as np
from isal import igzip

from mdss.arrays import Floats, Ints
from mdss.cells.classes import CLASS_COLORS, CLASS_NAMES
from mdss.cells.geojson_features import FORMAT
from mdss.cells.geojson_numbers import (
    MAX_NUMBER_BYTES,
    Words,
    as_words,
    eight_digits,
    put_float32,
    put_hundredths,
    put_word,
    word,
)
from mdss.cells.marks import id_before_serial
from mdss.cells.measurements import NUCLEUS_AREA
from mdss.cells.outlines import to_steps, valid_outlines
from mdss.cells.table import Cells, Outlines
from mdss.files import replacing
from mdss.jit import kernel

GZIP_LEVEL = 1
# This many cells make about half a megabyte, which stays in the processor's cache for gzip.
CHUNK_CELLS = 256

COMMA, NEXT_CORNER = word(","), word("],[")
# The fixed pieces of a feature, by their index. Those that depend on the class are at OPENING or
# CLASS plus its code, which is -1 if there is none.
GEOMETRY, POINT, POINT_END, POLYGON, POLYGON_END, NUCLEUS, CELL, DETECTION, FEATURE_END = range(9)
OPENING, CLASS, MEASUREMENT = 10, 14, 17
PIECES = (
    '","geometry":',
    '{"type":"Point","coordinates":[',
    "]}",
    '{"type":"Polygon","coordinates":[[[',
    "]]]}",
    ',"nucleusGeometry":',
    ',"properties":{"objectType":"cell",',
    ',"properties":{"objectType":"detection",',
    "}}}",
    *(f',\n{{"type":"Feature","id":"{id_before_serial(code)}' for code in range(-1, 3)),
    '"measurements":{',
    *(
        f'"classification":{{"name":"{name}","color":[{red},{green},{blue}]}},"measurements":{{'
        for name, (red, green, blue) in zip(CLASS_NAMES, CLASS_COLORS, strict=True)
    ),
)


class GeoJsonWriter:
    """Write batches as they come. The file appears, whole, when the block ends without error."""

    def __init__(self, path: Path, *, all_measurements: bool = False) -> None:
        self._path = path
        self._all_measurements = all_measurements
        self._written = 0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            partial = stack.enter_context(replacing(self._path))
            self._file: IO[bytes] = stack.enter_context(partial.open("wb"))
            if self._path.suffix.lower() == ".gz":
                self._file = stack.enter_context(_packing(self._file))
            self._file.write(b'{"type":"FeatureCollection","mdss_format":%d,"features":[' % FORMAT)
            stack.callback(self._file.write, b"\n]}\n")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def write(self, cells: Cells) -> None:
        names = [n for n in cells.measurements if self._all_measurements or n == NUCLEUS_AREA]
        values = np.empty((len(cells), len(names)), np.float32)
        for column, name in enumerate(names):
            values[:, column] = cells.measurements[name]
        pieces = _pieces(names)
        centroids = to_steps(np.column_stack([cells.x, cells.y]))
        classes = cells.classes.astype(np.int8)
        nuclei, nucleus_offsets = _rings(cells.nuclei, len(cells))
        boundaries, boundary_offsets = _rings(cells.boundaries, len(cells))
        numbers = 2 * np.diff(nucleus_offsets + boundary_offsets) + len(names) + 4
        most_bytes = pieces.nbytes + MAX_NUMBER_BYTES * numbers
        for start in range(0, len(cells), CHUNK_CELLS):
            rows, ends = slice(start, start + CHUNK_CELLS), slice(start, start + CHUNK_CELLS + 1)
            text = np.empty(most_bytes[rows].sum(), np.uint8)
            length = _put_features(
                *(as_words(text), pieces, self._written),
                *(centroids[rows], classes[rows], values[rows]),
                *(nuclei, nucleus_offsets[ends], boundaries, boundary_offsets[ends]),
            )
            self._file.write(text[0 if self._written else 1 : length].data)  # no comma at first
            self._written += len(classes[rows])


def _packing(file: IO[bytes]) -> IO[bytes]:
    """With no name or time in the header, the same cells give the same bytes."""
    packer = igzip.IGzipFile("", "wb", GZIP_LEVEL, file, mtime=0)  # type: ignore[no-untyped-call]
    return cast(IO[bytes], packer)


def _pieces(names: Sequence[str]) -> Words:
    """One row for each piece of text: its length in bytes, then its words."""
    keys = [f"{',' if i else ''}{json.dumps(name)}:" for i, name in enumerate(names)]
    pieces = [*PIECES, *keys]
    padded = np.array(pieces, f"S{max(map(len, pieces)) // 8 * 8 + 8}")
    words = padded.view(np.int64).reshape(len(pieces), -1)
    return np.column_stack([[len(piece) for piece in pieces], words])


def _rings(outlines: Outlines | None, count: int) -> tuple[Ints, Ints]:
    valid = valid_outlines(outlines) if outlines else Outlines.blank(count)
    return to_steps(valid.points), valid.offsets


@kernel
def _put_features(
    out: Words,
    pieces: Words,
    serial: int,
    centroids: Ints,
    classes: Ints,
    values: Floats,
    nuclei: Ints,
    nucleus_offsets: Ints,
    boundaries: Ints,
    boundary_offsets: Ints,
) -> int:
    """A cell without a boundary is a detection: its nucleus, or failing that its centroid."""

    def put(at: int, piece: int) -> int:
        for i in range((pieces[piece, 0] + 7) >> 3):
            put_word(out, at + 8 * i, pieces[piece, i + 1], 8)
        return at + int(pieces[piece, 0])

    at = 0
    for cell in range(len(classes)):
        nucleus = nuclei[nucleus_offsets[cell] : nucleus_offsets[cell + 1]]
        boundary = boundaries[boundary_offsets[cell] : boundary_offsets[cell + 1]]
        at = put_word(out, put(at, OPENING + classes[cell]), eight_digits(serial + cell), 8)
        at = put(at, GEOMETRY)
        if len(boundary) or len(nucleus):
            at = _put_ring(out, put(at, POLYGON), boundary if len(boundary) else nucleus)
            at = put(at, POLYGON_END)
        else:
            at = _put_position(out, put(at, POINT), centroids[cell, 0], centroids[cell, 1])
            at = put(at, POINT_END)
        if len(boundary) and len(nucleus):
            at = put(_put_ring(out, put(put(at, NUCLEUS), POLYGON), nucleus), POLYGON_END)
        at = put(at, CELL if len(boundary) else DETECTION)
        at = put(at, CLASS + classes[cell])
        for column in range(values.shape[1]):
            at = put_float32(out, put(at, MEASUREMENT + column), values[cell, column])
        at = put(at, FEATURE_END)
    return at


@kernel
def _put_ring(out: Words, at: int, ring: Ints) -> int:
    for corner in range(len(ring)):
        at = _put_position(out, at, ring[corner, 0], ring[corner, 1])
        at = put_word(out, at, NEXT_CORNER, 3)
    return _put_position(out, at, ring[0, 0], ring[0, 1])


@kernel
def _put_position(out: Words, at: int, x: int, y: int) -> int:
    return put_hundredths(out, put_word(out, put_hundredths(out, at, x), COMMA, 1), y)
