"""Sampling beside a plain sampler that reads and resizes each patch from the slide."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import openslide
from PIL import Image
from scipy.spatial import Delaunay

from benchmarks.timing import DATA, SCRATCH, Cost, Row, time_call, time_command
from mdss.arrays import Floats
from mdss.cells.classes import OTHER
from mdss.cells.measurements import NUCLEUS_AREA
from mdss.cells.store import read_cells
from mdss.cells.table import Cells
from mdss.sampling.sampled import SampledSlide
from mdss.sampling.sampler import sample_slide
from mdss.settings.sampling import FeatureSettings, SamplingSettings
from mdss.slides.opening import open_slide
from mdss.slides.survey import Survey

TIMED_TILES = 8
BASELINE = "plain sampler: read_region and resize for each patch"


def rows() -> Iterator[Row]:
    for name in ("breast_40x", "colon_20x"):
        yield from slide_rows(DATA / "slides" / f"{name}.svs")


def slide_rows(path: Path) -> Iterator[Row]:
    name, scratch = path.stem, SCRATCH / "sampling"
    shutil.rmtree(scratch, ignore_errors=True)
    time_command("mdss", "segment", path, "--engine", "builtin", "--out", scratch / "cells")
    segmented, out = scratch / "cells" / name, scratch / "api"
    cells = read_cells(segmented / "cells.parquet", measurements=[NUCLEUS_AREA], outlines=False)
    survey = Survey.load(segmented / "survey.npz")

    sample(path, cells, survey, out / "warm")  # loads the compiled code
    cost = time_call(lambda: sample(path, cells, survey, out))
    sampled = SampledSlide(out)
    plain, reading_s = plain_costs(path, cells, sampled)
    note = (
        f"{len(sampled)} sequences; the baseline is scaled from about {TIMED_TILES} tiles, and "
        f"reading just the accepted patches takes {reading_s:.1f} CPU s of it"
    )
    yield Row(f"sample_slide and all patch pixels, {name}", cost, BASELINE, plain, note)

    export = segmented / "cells.geojson.gz"
    cost = time_command("mdss-sample", "--geojson", export, "--out", scratch / "command")
    yield Row(f"mdss-sample, {name}", cost, BASELINE, plain, "with start-up, import and survey")
    shutil.rmtree(scratch)


def sample(path: Path, cells: Cells, survey: Survey, out: Path) -> None:
    with open_slide(path) as slide:
        sample_slide(
            slide,
            cells,
            survey.tissue_region(),
            out,
            name=path.stem,
            glass=survey.glass,
            avoid=survey.artefact_region(),
            sampling=SamplingSettings(),
            features=FeatureSettings(),
        )
    sampled = SampledSlide(out)
    for sequence in range(len(sampled)):
        sampled.patches([sequence])


def plain_costs(path: Path, cells: Cells, sampled: SampledSlide) -> tuple[Cost, float]:
    """The plain sampler's cost, and the CPU seconds of reading just the accepted patches."""
    tiles = sampled.tile_table()
    corners = np.column_stack([tiles["x"], tiles["y"]])
    occupied, kept = corners[tiles["cells"] > 0], corners[tiles["kept"]]
    with openslide.OpenSlide(path) as slide:
        plain = PlainSampler(slide, cells, sampled.patch_px)
        parts = [
            scaled_cost(plain.white_share_of_tile, occupied),
            scaled_cost(plain.sequences_of_tile, kept),
            time_call(lambda: Delaunay(np.column_stack([cells.x, cells.y]))),
        ]
        by_tile = np.array_split(sampled.centres.reshape(-1, 2), len(kept))
        reading = scaled_cost(lambda centres: [plain.patch(each) for each in centres], by_tile)
    return Cost(sum(c.wall_s for c in parts), sum(c.cpu_s for c in parts)), reading.cpu_s


def scaled_cost(function: Callable[[Floats], object], tiles: Sequence[Floats]) -> Cost:
    chosen = tiles[:: max(1, len(tiles) // TIMED_TILES)]
    cost, scale = time_call(lambda: [function(tile) for tile in chosen]), len(tiles) / len(chosen)
    return Cost(cost.wall_s * scale, cost.cpu_s * scale)


class PlainSampler:
    """The default rules, one patch at a time. A patch is read only once its cells have passed."""

    def __init__(self, slide: openslide.OpenSlide, cells: Cells, patch_px: float) -> None:
        self.slide, self.cells, self.side = slide, cells, round(patch_px)
        self.random = np.random.default_rng(0)

    def white_share_of_tile(self, corner: Floats) -> float:
        return white_share(self.read(corner, 5 * self.side))

    def sequences_of_tile(self, corner: Floats) -> list[Image.Image]:
        middle, side = corner + 2.5 * self.side, self.side
        near = self.cells.take(
            np.hypot(self.cells.x - middle[0], self.cells.y - middle[1]) < 15 * side
        )
        patches = []
        for x, y in self.random.normal(middle, 3 * side, (10_000, 2)):
            classes = near.classes[(abs(near.x - x) < side / 2) & (abs(near.y - y) < side / 2)]
            if (classes != OTHER).sum() >= 10 and (classes == OTHER).mean() <= 0.7:
                patch = self.patch(np.array([x, y]))
                if white_share(patch) <= 0.5:
                    patches.append(patch)
            if len(patches) == 120:
                break
        return patches

    def patch(self, centre: Floats) -> Image.Image:
        return self.read(centre - self.side / 2, self.side).resize((100, 100))

    def read(self, corner: Floats, side: int) -> Image.Image:
        return self.slide.read_region(corner.astype(int).tolist(), 0, (side, side)).convert("RGB")


def white_share(picture: Image.Image) -> float:
    return float((np.asarray(picture).mean(axis=2) > 217).mean())
