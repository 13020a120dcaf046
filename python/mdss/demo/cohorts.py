"""Three synthetic cohorts, laid out as project folders."""

from pathlib import Path

import geojson
import numpy as np

from mdss.cells.classes import CLASS_COLORS, CLASS_NAMES
from mdss.demo.drawing import MPP, Stain, draw_section
from mdss.demo.outcomes import SyntheticPatient, invent_patients
from mdss.demo.tissue import Section, lay_out
from mdss.files import write_text
from mdss.parallel import map_in_threads, progress
from mdss.report.spreadsheet import write_csv
from mdss.slides.pyramid import write_pyramid

STAINS = {
    "site-a": Stain((0.68, 0.76, 0.30), (0.17, 0.86, 0.42), (244, 243, 245)),
    "site-b": Stain((0.74, 0.76, 0.27), (0.16, 0.74, 0.30), (238, 239, 243)),
    "site-c": Stain((0.60, 0.74, 0.33), (0.18, 0.97, 0.55), (247, 243, 241)),
}
SITES = tuple(STAINS)
ANNOTATED_SUBJECTS = 9  # as many as the paper's cell classifier learnt from
# Image sizes in um by the suffix of their names. Every eighth patient has two images.
ONE_IMAGE = {"": (1800.0, 1080.0)}
TWO_IMAGES = {"_a": (1200.0, 1080.0), "_b": (1200.0, 620.0)}
TWO_IMAGES_EVERY = 8

PROJECT = """\
# A synthetic cohort drawn by `mdss demo`. None of these patients exists.
slides = "slides"

[clinical]
table = "clinical.csv"
"""


def write_demo_cohorts(
    root: Path, *, seed: int, workers: int, patients: tuple[int, int, int] = (42, 24, 24)
) -> None:
    """Write one project a site. The first is for training, and has the cell annotations."""
    jobs = []
    for index, (site, count) in enumerate(zip(SITES, patients, strict=True)):
        cohort = invent_patients(site[-1].upper(), count, np.random.default_rng([seed, index]))
        rows = [list(patient.row.values()) for patient in cohort]
        write_csv(root / site / "clinical.csv", list(cohort[0].row), rows)
        write_text(root / site / "project.toml", PROJECT)
        jobs += [(index, number, patient) for number, patient in enumerate(cohort, 1)]

    def draw(job: tuple[int, int, SyntheticPatient]) -> None:
        index, number, patient = job
        _write_images(
            root / SITES[index],
            patient,
            ONE_IMAGE if number % TWO_IMAGES_EVERY else TWO_IMAGES,
            np.random.default_rng([seed, index, number]),
            annotate=index == 0 and number <= ANNOTATED_SUBJECTS,
        )

    list(progress(map_in_threads(draw, jobs, workers), "Drawing slides", len(jobs)))


def _write_images(
    project: Path,
    patient: SyntheticPatient,
    sizes: dict[str, tuple[float, float]],
    random: np.random.Generator,
    *,
    annotate: bool,
) -> None:
    for suffix, size in sizes.items():
        name = patient.id + suffix
        section = lay_out(size, patient.risk, random)
        rgb = draw_section(section, STAINS[project.name], random)
        write_pyramid(project / "slides" / f"{name}.tif", rgb, MPP)
        if annotate:
            _write_points(project / "annotations" / f"{name}.geojson", section)


def _write_points(path: Path, section: Section) -> None:
    """Every drawn cell's true class, as QuPath exports point annotations."""
    points = (np.column_stack([section.x, section.y]) / MPP).round(1)
    features = [
        geojson.Feature(
            geometry=geojson.MultiPoint(points[section.classes == code].tolist()),
            properties={
                "objectType": "annotation",
                "classification": {"name": name, "color": CLASS_COLORS[code]},
            },
        )
        for code, name in enumerate(CLASS_NAMES)
    ]
    write_text(path, geojson.dumps(geojson.FeatureCollection(features)))
