"""A real QuPath if there is one, a fake one that replays recordings, and a small result folder."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import shapely

from mdss.cells.measurements import MEASUREMENTS
from mdss.cells.regions import PROPOSED_TUMOR_REGION, write_regions
from mdss.cells.store import CellsWriter
from mdss.cells.table import Cells, Outlines
from mdss.demo.cohorts import STAINS
from mdss.demo.drawing import MPP, draw_section
from mdss.demo.tissue import lay_out
from mdss.qupath.finding import find_qupath
from mdss.sampling.sampler import sample_slide
from mdss.settings.qupath import QuPathSettings
from mdss.settings.sampling import FeatureSettings, SamplingSettings
from mdss.settings.slides import QualitySettings, TissueSettings
from mdss.slides.opening import open_slide
from mdss.slides.pyramid import write_pyramid
from mdss.slides.survey import survey_slide

QUPATH = find_qupath(QuPathSettings())
needs_qupath = pytest.mark.skipif(
    QUPATH is None, reason="QuPath is not installed; MDSS_QUPATH names one in an unusual place"
)

FAKE_LAUNCHER = """\
#!{python}
import json, shutil, sys, time
from pathlib import Path

here = Path(__file__).parent
settings = json.loads(Path(sys.argv[2].removeprefix("--args=")).read_text())
job = settings["job"]
region = job["region"] and json.loads(Path(job["region"]).read_text())
seen = dict(argv=sys.argv[1:], settings=settings, region=region)
(here / "seen.json").write_text(json.dumps(seen))
play = json.loads((here / "play.json").read_text())
print(play["before"], job["started"], play["log"], sep="\\n", flush=True)
time.sleep(play["seconds"])
if play["export"]:
    shutil.copy(play["export"], job["cells"])
    Path(job["receipt"]).write_text(json.dumps(dict(cells=play["cells"])))
sys.exit(play["status"])
"""


def install_fake(home, version="0.7.0", jars="lib/app", launcher="bin/QuPath"):
    for path, text in (
        (home / jars / f"qupath-core-{version}.jar", ""),
        (home / jars / f"qupath-core-processing-{version}.jar", ""),
        (home / launcher, FAKE_LAUNCHER.format(python=sys.executable)),
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (home / launcher).chmod(0o755)
    return home


def replaying(home, export=None, *, cells=None, before="", log="", status=0, seconds=0):
    """A fake QuPath that prints a log, copies a recorded export into place, and exits."""
    install_fake(home)
    if export:
        text = (
            gzip.decompress(export.read_bytes()) if export.suffix == ".gz" else export.read_bytes()
        )
        cells = text.count(b'"objectType"') if cells is None else cells
        export = home / "export.geojson"
        export.write_bytes(text)
    play = {"export": export and str(export), "cells": cells, "before": before, "log": log}
    (home / "bin/play.json").write_text(json.dumps(play | {"status": status, "seconds": seconds}))
    return find_qupath(QuPathSettings(path=home))


def seen_by(fake):
    return json.loads(fake.launcher.with_name("seen.json").read_text())


def write_qpproj(qpproj, *builders):
    images = [{"serverBuilder": b, "entryID": n} for n, b in enumerate(builders, 1)]
    qpproj.parent.mkdir(parents=True, exist_ok=True)
    qpproj.write_text(json.dumps({"version": "0.7.0", "uri": qpproj.as_uri(), "images": images}))
    return qpproj


def reading(path, *args):
    return {"builderType": "uri", "uri": path.as_uri(), "args": args}


def run_script(*arguments):
    """Run the real QuPath's `script` command."""
    return subprocess.run(
        [QUPATH.launcher, "script", *map(str, arguments)],
        env=os.environ | {"LC_ALL": "C.UTF-8"},
        capture_output=True,
        text=True,
        timeout=600,
    )


def as_pathologist(qpproj, groovy):
    """Run Groovy on each image of a project, and save them as QuPath does."""
    done = run_script(f"--project={qpproj}", "--save", f"--cmd={groovy}; null")
    assert done.returncode == 0 and "[ERROR]" not in done.stdout, done.stdout


def objects_in(qpproj):
    """Each image's objects as GeoJSON features, as QuPath itself reads them from the project."""
    folder = qpproj.parent / "listed"
    folder.mkdir(exist_ok=True)
    groovy = """exportObjectsToGeoJson(getAllObjects(false) as List,
        buildPathInProject('listed', getProjectEntry().imageName), 'FEATURE_COLLECTION')"""
    done = run_script(f"--project={qpproj}", f"--cmd={groovy}")
    assert "[ERROR]" not in done.stdout, done.stdout
    return {path.name: read_features(path) for path in folder.iterdir()}


def read_features(path):
    data = path.read_bytes()
    return json.loads(gzip.decompress(data) if path.suffix == ".gz" else data)["features"]


def of_class(features, *names):
    return [each for each in features if class_of(each) in names]


def class_of(feature):
    return feature["properties"].get("classification", {}).get("name")


def draw_slide(path: Path, size_um=(700, 420), seed=0):
    """Write a synthetic slide, and return what was drawn on it."""
    random = np.random.default_rng(seed)
    section = lay_out(size_um, 0.0, random)
    write_pyramid(path, draw_section(section, STAINS["site-a"], random), MPP)
    return section


def write_results(slide_path, section, folder, *, shift=0.0):
    """A result folder whose cells are the drawn ones, as squares, moved by `shift` pixels."""
    x, y = section.x / MPP + shift, section.y / MPP
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])

    def squares(half):
        points = np.column_stack([x, y])[:, None] + half * corners
        return Outlines.from_lengths(points.reshape(-1, 2), np.full(len(x), 4))

    measurements = {
        name: np.full(len(x), 20 + i, np.float32) for i, name in enumerate(MEASUREMENTS)
    }
    cells = Cells(x, y, section.classes.astype(np.int8), measurements, squares(3), squares(5))
    folder.mkdir(parents=True, exist_ok=True)
    with CellsWriter(folder / "cells.parquet") as writer:
        writer.write(cells)
    write_regions(
        folder / "tumor_region.geojson", {PROPOSED_TUMOR_REGION: shapely.box(200, 200, 600, 500)}
    )
    with open_slide(slide_path) as slide:
        survey = survey_slide(slide, TissueSettings(), QualitySettings())
        survey.save(folder / "survey.npz")
        sample_slide(
            slide,
            cells,
            survey.tissue_region(),
            folder,
            name=folder.name,
            glass=survey.glass,
            sampling=SamplingSettings(),
            features=FeatureSettings(),
        )
    return cells
