"""`mdss segment` on a slide of 6 gigapixels and 2 million cells, beside one a ninth of its size.

Both repeat a square of colon_20x, whose compressed tiles are copied as they are. Time should grow
in line with the tissue, and memory should stay low.
"""

import shutil
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import tifffile

from benchmarks.speed_segment import OUT, SMALL, segment
from benchmarks.timing import DATA, SCRATCH, Row
from mdss.study.areas import stored_areas
from mdss.study.folder import SlideFolder

SOURCE = DATA / "slides" / "colon_20x.svs"
# The square's corner and side are whole tiles at every level of the pyramid.
LEFT, TOP, SIDE = 11_520, 0, 15_360
REPEATS = (3, 1), (9, 3)  # across and down


def repeated_tiles(page: tifffile.TiffPage, factor: int, across: int, down: int) -> Iterator[bytes]:
    left, top, side = (length // factor // page.tilewidth for length in (LEFT, TOP, SIDE))
    segments = page.parent.filehandle.read_segments(
        page.dataoffsets, page.databytecounts, sort=False
    )
    tiles, columns = [tile for tile, _ in segments], page.chunked[1]
    for row, column in product(range(side * down), range(side * across)):
        yield tiles[(top + row % side) * columns + left + column % side]


def write_repeated(path: Path, across: int, down: int) -> None:
    with tifffile.TiffFile(SOURCE) as source, tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for page in (page for page in source.pages if page.is_tiled):
            factor = round(source.pages.first.imagewidth / page.imagewidth)
            tiff.write(
                repeated_tiles(page, factor, across, down),
                shape=(SIDE * down // factor, SIDE * across // factor, 3),
                dtype=page.dtype,
                tile=page.tile,
                compression=page.compression,
                photometric=page.photometric,
                description="Aperio Image Library\n|MPP = 0.5",
                metadata=None,
            )


def row(across: int, down: int) -> Row:
    slide = SCRATCH / "repeated.svs"
    write_repeated(slide, across, down)
    cost = segment(slide)
    folder = SlideFolder(OUT / slide.stem)
    record = folder.record()
    tissue_mm2 = stored_areas(folder).searched.area * record.pixel_size_um**2 / 1e6
    slide.unlink()
    shutil.rmtree(OUT)
    work = (
        f"`mdss segment`, 2 workers, {record.width * record.height / 1e9:.1f} gigapixels, "
        f"{tissue_mm2:.0f} mm2, {sum(record.counts.values()):,} cells"
    )
    return Row(work, cost, note=f"{cost.cpu_s / tissue_mm2:.3f} CPU s a mm2")


def rows() -> Iterator[Row]:
    segment(SMALL)  # compiles what is not yet compiled
    for across, down in REPEATS:
        yield row(across, down)
