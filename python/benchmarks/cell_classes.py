"""The three kinds of cell classifier under one cross-validation by patient, and on melanoma.

Run as `python -m benchmarks.cell_classes [KIND]...` from python/, with OMP_NUM_THREADS=1.
Pictures and each fold's classifier go to bench/cell_classes/; `--reuse` loads those classifiers.
"""

import argparse
import csv
from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import shapely

from benchmarks.timing import DATA, SCRATCH, time_call
from mdss.cells.class_names import class_code
from mdss.cells.classes import CLASS_NAMES, IMMUNE, TUMOR
from mdss.cells.classifiers.classifier import Origin
from mdss.cells.classifiers.examples import MATCH_UM, pair_labels
from mdss.cells.classifiers.labelled import PUMA, LabelledImage, find_labelled_images
from mdss.cells.classifiers.loading import load_classifier
from mdss.cells.classifiers.training import fitter, read_examples
from mdss.cells.classifiers.validation import (
    MIN_CELLS_FOR_ETILS,
    Agreement,
    etils,
    measure_agreement,
    patient_folds,
)
from mdss.cells.measurements import NUCLEUS_AREA
from mdss.cells.table import concatenate
from mdss.report import pictures
from mdss.settings.cells import ClassSettings
from mdss.settings.detection import DetectionSettings
from mdss.slides.opening import open_slide
from mdss.watershed.detect import detect_cells
from tests.support.array_slides import slide_from_array
from tests.support.artefacts import restained

OUT = SCRATCH / "cell_classes"
KINDS = ("paper", "forest", "network")
SEED = 0
STRENGTHS = (0.75, 1.33)
CLASSES, DETECTION = ClassSettings(), DetectionSettings()

DARK = DATA / "melanoma" / "training_set_metastatic_roi_094.tif"
# Region 094 has no labels. These areas are model-labelled, from its picture.
LYMPHOCYTE_FIELDS = shapely.box(275, 0, 500, 80) | shapely.Polygon(
    [(680, 640), (850, 620), (1024, 560), (1024, 1024), (700, 1024), (600, 860)]
)
TUMOR_SHEET = shapely.union_all(
    shapely.box([0, 0, 540], [140, 760, 0], [620, 550, 1024], [760, 930, 270])
)
LARGE_NUCLEUS_UM2 = 50
DISPERSED = LabelledImage(
    DATA / "melanoma" / "metastatic_roi_076_halfres.png",
    DATA / "melanoma" / "metastatic_roi_076_halfres_points.csv",
    "076",
    mpp=0.5,
)
# 4.2 mm2 that is all tissue.
TIMED_SLIDE, TIMED_PIXELS = DATA / "slides" / "colon_20x.svs", (11_264, 1_984, 15_360, 6_080)


def all_cells(slide):
    return concatenate(detect_cells(slide, None, DETECTION))


def whole(slide):
    return slide.read_level(0, 0, 0, slide.width, slide.height)


def trained(kind, fold, examples, reuse):
    path = OUT / f"{kind}-{fold}"
    if not (reuse and path.exists()):
        path.write_bytes(fitter(kind)(examples, Origin(), SEED, 1))
    return load_classifier(path, CLASSES)


@cache
def restained_image(source, strength):
    """The image with every optical density multiplied, and the cells that are found in it then."""
    with source.open() as slide:
        slide = slide_from_array(restained(whole(slide), strength), slide.mpp)
    return all_cells(slide), slide


def with_hematoxylin(cells, strength):
    scaled = {n: v * strength for n, v in cells.measurements.items() if "Hematoxylin" in n}
    return replace(cells, measurements=cells.measurements | scaled)


def stain_shifts(classifier, example):
    """How far the image's eTILs moves. The network reads no measurements, so it has fewer."""

    def score(cells, slide):
        return etils(np.bincount(classifier.classify(cells, slide), minlength=len(CLASS_NAMES)))

    with example.source.open() as slide:
        usual = score(example.cells, slide)
    for strength in STRENGTHS:
        moved = score(*restained_image(example.source, strength))
        yield f"eTILs shift, image's stain x{strength}", abs(moved - usual)
        if classifier.kind == "qupath":
            moved = score(with_hematoxylin(example.cells, strength), None)
            yield f"eTILs shift, hematoxylin measurements x{strength}", abs(moved - usual)


def on_dark_region(classifier):
    with open_slide(DARK, mpp=PUMA.mpp) as slide:
        cells = all_cells(slide)
        calls = classifier.classify(cells, slide)
    large = cells.measurements[NUCLEUS_AREA] >= LARGE_NUCLEUS_UM2
    fields = shapely.intersects_xy(LYMPHOCYTE_FIELDS, cells.x, cells.y)
    sheet = shapely.intersects_xy(TUMOR_SHEET, cells.x, cells.y)
    yield "094: lymphocyte fields called immune, %", 100 * (calls[fields] == IMMUNE).mean()
    yield "094: large cells called tumor, %", 100 * (calls[sheet & large] == TUMOR).mean()


def on_dispersed_region(classifier):
    with DISPERSED.annotations.open() as file:
        rows = list(csv.DictReader(file))
    centres = np.array([(float(row["x"]), float(row["y"])) for row in rows])
    codes = np.array([class_code(row["class"], CLASSES) for row in rows])
    with DISPERSED.open() as slide:
        example = pair_labels(DISPERSED, all_cells(slide), centres, codes, MATCH_UM / slide.mpp)
    agreement = measure_agreement(classifier, [example])
    yield "076: F1", agreement.mean_f1
    yield "076: F1, tumor", agreement.f1(TUMOR)
    yield "076: eTILs error", agreement.etils_error()


def cpu_seconds_per_mm2(classifier):
    """Of classifying alone, with the pixels that it reads, in the detector's batches."""
    region = shapely.box(*TIMED_PIXELS)
    with open_slide(TIMED_SLIDE) as slide:
        batches = list(detect_cells(slide, region, DETECTION))
        classifier.classify(batches[0], slide)
        cost = time_call(lambda: [classifier.classify(cells, slide) for cells in batches])
    return cost.cpu_s / (region.area * slide.mpp**2 / 1e6)


def draw_dark_region(classifier, name):
    with open_slide(DARK, mpp=PUMA.mpp) as slide:
        cells = all_cells(slide)
        cells = replace(cells, classes=classifier.classify(cells, slide))
        view = pictures.View.of((0, 0, slide.width, slide.height), slide.width)
        ground = view.show(whole(slide), 1)
    pictures.stacked(ground, pictures.cells_layer(view, cells)).save(OUT / f"094-{name}.png")


def means(pairs):
    values = defaultdict(list)
    for name, value in pairs:
        values[name].append(value)
    return {name: np.mean(values[name]) for name in sorted(values)}


def on_melanoma(classifiers, name):
    draw_dark_region(classifiers[0], name)
    checks = (on_dark_region, on_dispersed_region)
    return means(pair for one in classifiers for check in checks for pair in check(one))


def cross_validate(kind, folds, reuse):
    """On melanoma, the figures are means over the folds' classifiers."""
    classifiers = [trained(kind, fold, seen, reuse) for fold, (seen, _) in enumerate(folds)]
    tests = [(one, unseen) for one, (_, unseen) in zip(classifiers, folds, strict=True)]
    agreement = Agreement.pool([measure_agreement(*test) for test in tests])
    return {
        "F1": agreement.mean_f1,
        "F1, tumor": agreement.f1(TUMOR),
        "F1, immune": agreement.f1(IMMUNE),
        "eTILs error": agreement.etils_error(),
        f"eTILs error, {MIN_CELLS_FOR_ETILS}+ cells": agreement.etils_error(MIN_CELLS_FOR_ETILS),
        **means(
            pair for one, unseen in tests for image in unseen for pair in stain_shifts(one, image)
        ),
        **on_melanoma(classifiers, kind),
        "CPU s per mm2": cpu_seconds_per_mm2(classifiers[0]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=KINDS, metavar="KIND")
    parser.add_argument("--reuse", action="store_true")
    arguments = parser.parse_args()
    OUT.mkdir(parents=True, exist_ok=True)
    images = find_labelled_images(DATA / "labelled_cells", OUT)
    folds = patient_folds(read_examples(images, DETECTION, CLASSES, 1), SEED)
    columns = {kind: cross_validate(kind, folds, arguments.reuse) for kind in arguments.kinds}
    columns["shipped"] = on_melanoma([load_classifier(None, CLASSES)], "shipped")
    print("| |", " | ".join(columns), "|")
    for name in dict.fromkeys(name for column in columns.values() for name in column):
        digits = 3 if "F1" in name or "CPU" in name else 1
        values = (f"{one[name]:.{digits}f}" if name in one else "" for one in columns.values())
        print(f"| {name} |", " | ".join(values), "|")


if __name__ == "__main__":
    main()
