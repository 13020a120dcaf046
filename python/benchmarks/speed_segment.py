"""`mdss segment` with all measurements, beside one read of the same tissue and beside QuPath.

One read is the CPU time that OpenSlide takes to read, at full resolution, every block of the slide
that meets the region. It carries QuPath's recorded cost over to a machine that has no QuPath.
"""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import openslide
import psutil
import shapely

import mdss
from benchmarks.timing import DATA, SCRATCH, Cost, Row, time_call, time_command
from mdss.cells.annotations import read_region
from mdss.qupath.finding import find_qupath
from mdss.settings.qupath import QuPathSettings

OUT = SCRATCH / "segment"
SMALL = DATA / "small_slides" / "CMU-1-Small-Region.svs"
QUPATH_READS = {"breast_40x": 18.6, "colon_20x": 61.0}
BLOCK_PX = 960
MEMORY_INTERVAL_S = 0.2


def segment(slide: Path, *options: object, engine: str = "builtin", workers: int = 2) -> Cost:
    """Run the command afresh. The peak is that of all its processes together."""
    shutil.rmtree(OUT, ignore_errors=True)
    options += ("--out", OUT, "--all-measurements", "--engine", engine, "--workers", workers)
    peak = 0.0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(time_command, "mdss", "segment", slide, *options)
        while wait([running], MEMORY_INTERVAL_S).not_done:
            with suppress(psutil.NoSuchProcess):
                tree = psutil.Process().children(recursive=True)
                peak = max(peak, sum(process.memory_info().rss for process in tree) / 2**20)
    cost = running.result()
    return replace(cost, peak_mib=max(peak, cost.peak_mib))


def one_read(path: Path, region: Path | None) -> Cost:
    slide = openslide.OpenSlide(path)
    area = read_region(region) if region else shapely.box(0, 0, *slide.dimensions)
    corners = [
        (x, y)
        for y, x in product(*(range(0, side, BLOCK_PX) for side in slide.dimensions[::-1]))
        if area.intersects(shapely.box(x, y, x + BLOCK_PX, y + BLOCK_PX))
    ]

    def read() -> None:
        for corner in corners:
            slide.read_region(corner, 0, (BLOCK_PX, BLOCK_PX))

    return time_call(read)


def slide_rows(slide: Path, region: Path | None) -> Iterator[Row]:
    read, options = one_read(slide, region), ("--region", region) if region else ()

    def beside_read(work: str, cost: Cost) -> Row:
        reads = cost.cpu_s / read.cpu_s
        note = f"{reads:.2f} reads"
        if recorded := QUPATH_READS.get(slide.stem):
            note += f"; QuPath's recorded {recorded:g} are {recorded / reads:.1f} times that"
        return Row(f"{work}, {slide.stem}", cost, "one read", read, note)

    one, two = (segment(slide, *options, workers=workers) for workers in (1, 2))
    yield beside_read("`mdss segment`, 1 worker", one)
    work = f"`mdss segment`, 2 workers, {slide.stem}"
    yield Row(work, two, "1 worker", one, f"{one.wall_s / two.wall_s:.2f} times as fast")
    shutil.rmtree(OUT)
    call = partial(mdss.segment, slide, out=OUT, region=region, all_measurements=True)
    yield beside_read(
        "`mdss.segment`, 1 worker", time_call(partial(call, engine="builtin", workers=1))
    )
    if qupath := find_qupath(QuPathSettings()):
        theirs = segment(slide, *options, engine="qupath")
        yield Row(work, two, f"the same with QuPath {qupath.version}", theirs)


def rows() -> Iterator[Row]:
    segment(SMALL)  # compiles what is not yet compiled
    yield from slide_rows(SMALL, None)
    for name in QUPATH_READS:
        region = DATA / "qupath" / "whole_slides" / f"{name}.tissue.geojson"
        yield from slide_rows(DATA / "slides" / f"{name}.svs", region)
