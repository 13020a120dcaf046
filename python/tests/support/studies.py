"""Small synthetic slides, projects and studies, and ways to run the commands on them."""

import hashlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from sklearn.ensemble import RandomForestClassifier

from mdss.cells.classes import IMMUNE, TUMOR
from mdss.cells.classifiers.classifier import Origin
from mdss.cells.classifiers.forest_export import export_forest
from mdss.cells.measurements import NUCLEUS_AREA
from mdss.demo.cohorts import STAINS
from mdss.demo.drawing import MPP, draw_section
from mdss.demo.tissue import lay_out
from mdss.slides.pyramid import write_pyramid

PROGRAMS = Path(sys.executable).parent
PATIENCE_S = 240
QUICK_SETTINGS = """
engine = "builtin"
classifier = "cells.json"

[sampling]
sequence_length = 4
patch_pixels = 50

[training]
folds = 2
max_epochs = 2
min_tissue_mm2 = 0.01
"""


def draw(seed=0, risk=0.0, size=(700.0, 620.0)):
    random = np.random.default_rng(seed)
    return draw_section(lay_out(size, risk, random), STAINS["site-a"], random)


def write_slide(path, seed=0, risk=0.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_pyramid(path, draw(seed, risk), MPP)
    return path


def write_classifier(path, largest_immune=28.0, tissue="synthetic"):
    """Small nuclei are immune, and the rest tumor."""
    areas = np.array([[largest_immune - 1], [largest_immune + 1]])
    forest = RandomForestClassifier(1, bootstrap=False).fit(areas, [IMMUNE, TUMOR])
    path.write_bytes(export_forest(forest, [NUCLEUS_AREA], Origin(tissue=tissue)))
    return path


def write_project(folder, patients, first_seed=0, settings=""):
    """One slide a patient. Every second patient recurs."""
    rows = ["patient,dmr,dmr_months,follow_up_months,melanoma_death"]
    (folder / "slides").mkdir(parents=True)
    for number, name in enumerate(patients):
        recurs = number % 2
        write_slide(folder / "slides" / f"{name}.tif", first_seed + number, 4 * recurs - 2)
        rows.append(f"{name},{recurs},{10 + number if recurs else ''},{30 + number},{recurs}")
    (folder / "clinical.csv").write_text("\n".join(rows) + "\n")
    (folder / "project.toml").write_text(settings)
    return folder


def write_study(root, roles=""):
    root.mkdir(parents=True, exist_ok=True)
    write_classifier(root / "cells.json")
    (root / "study.toml").write_text(roles + QUICK_SETTINGS)
    return root / "study.toml"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def write_areas(path, **by_class):
    features = [
        {
            "type": "Feature",
            "geometry": shape.__geo_interface__,
            "properties": {"objectType": "annotation", "classification": name.replace("_", " ")},
        }
        for name, shape in by_class.items()
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def start(*arguments, program="mdss", env=None, **options):
    return subprocess.Popen(
        [PROGRAMS / program, *map(str, arguments)],
        env=os.environ | (env or {}),
        **{"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, **options},
    )


def run(*arguments, **options):
    """The exit status and all that was printed."""
    process = start(*arguments, **options)
    output = process.communicate(timeout=PATIENCE_S)[0]
    assert "Traceback" not in output, output
    return process.returncode, output


def visible_files(root):
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def write_times(root):
    return {str(path.relative_to(root)): path.stat().st_mtime_ns for path in visible_files(root)}


def rewritten(root, action):
    """The names of the files under `root` that the action writes, but for slide.json."""
    before = write_times(root)
    action()
    changed = {name for name, time in write_times(root).items() if before.get(name) != time}
    return {Path(name).name for name in changed} - {"slide.json"}


def contents(root):
    """A hash of every file, which does not depend on where `root` is."""
    return {
        str(path.relative_to(root)): hashlib.sha256(
            path.read_bytes().replace(str(root).encode(), b"")
        ).hexdigest()
        for path in visible_files(root)
    }


def wait_until(condition, every=0.02):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(every)
    return result


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def with_startup_code(folder, code):
    """An environment in which every Python process first runs `code`."""
    folder.mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": str(folder)}
