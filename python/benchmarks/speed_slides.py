"""Reading beside OpenSlide's `read_region`, and the survey with and without quality control."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import openslide
import tifffile

from benchmarks.timing import DATA, SCRATCH, Row, time_call
from mdss.settings.slides import QualitySettings, TissueSettings
from mdss.slides.opening import open_slide
from mdss.slides.survey import survey_slide

BLOCK_PX = 960
SLIDES = ("small_slides/CMU-1-Small-Region.svs", "slides/breast_40x.svs", "slides/colon_20x.svs")


def survey(path: Path, *, quality: bool) -> None:
    with open_slide(path) as slide:
        found = survey_slide(slide, TissueSettings(), QualitySettings(enabled=quality))
    found.tissue_region()
    found.artefact_region()


def survey_row(path: Path, name: str) -> Row:
    checked, plain = (time_call(partial(survey, path, quality=on)) for on in (True, False))
    return Row(f"Survey with quality control, {name}", checked, "tissue mask alone", plain)


def reading_row(path: Path) -> Row:
    slide, reference = open_slide(path), openslide.OpenSlide(path)
    found = survey_slide(slide, TissueSettings(), QualitySettings(enabled=False))
    step = round(BLOCK_PX / found.downsample)
    corners = [
        (column * BLOCK_PX, row * BLOCK_PX)
        for row, column in product(*(range(-(-side // step)) for side in found.tissue.shape))
        if found.tissue[row * step :, column * step :][:step, :step].any()
    ]

    def direct() -> None:
        for x, y in corners:
            slide.read_level(0, x, y, BLOCK_PX, BLOCK_PX)

    def plain() -> None:
        for corner in corners:
            np.asarray(reference.read_region(corner, 0, (BLOCK_PX, BLOCK_PX)))

    return Row(f"Read the tissue, {path.stem}", time_call(direct), "read_region", time_call(plain))


def without_pyramid(path: Path) -> Path:
    """The same tiles, with the coarser levels left out."""
    SCRATCH.mkdir(exist_ok=True)
    flat = SCRATCH / f"flat_{path.name}"
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        tiles = tiff.filehandle.read_segments(page.dataoffsets, page.databytecounts, sort=False)
        tifffile.imwrite(
            flat,
            (tile for tile, _ in tiles),
            shape=page.shape,
            dtype=page.dtype,
            tile=page.tile,
            compression=page.compression,
            photometric=page.photometric,
            description=page.description,
            metadata=None,
        )
    return flat


def rows() -> Iterator[Row]:
    paths = [DATA / name for name in SLIDES]
    survey(paths[0], quality=True)  # loads the compiled code
    for path in paths:
        yield reading_row(path)
        yield survey_row(path, path.stem)
    yield survey_row(without_pyramid(paths[1]), f"{paths[1].stem} with no pyramid")
