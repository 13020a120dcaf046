"""`mdss tune`: the paper's grid search of the cluster settings, on training patients only."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mdss.arrays import Floats
from mdss.errors import MdssError
from mdss.files import digest, write_json
from mdss.sampling.sampled import SampledSlide
from mdss.settings.sampling import FeatureSettings
from mdss.study.checking import check_study
from mdss.study.cohort import Cohort
from mdss.study.freshness import is_current, locked, making
from mdss.study.preprocessing import preprocess
from mdss.study.project import DEFAULT_STUDY
from mdss.study.provenance import usable
from mdss.study.record import SlideRecord
from mdss.study.runner import Runner
from mdss.study.trained import work_folder
from mdss.study.training import members_of, training_patients

FORMAT = 1
GRID = "tune.json"
RADII_UM = (5.0, 7.5, 10.0, 15.0, 20.0)
MIN_SIZES = (2, 3, 5, 10, 20)
log = logging.getLogger("mdss")


@dataclass(frozen=True)
class Tuning:
    heat_map: Path
    auc: dict[FeatureSettings, float]
    slides: list[SlideRecord]


def tune(
    study: Path | str = DEFAULT_STUDY,
    *,
    radii_um: Sequence[float] = (),
    min_sizes: Sequence[int] = (),
    workers: int | None = None,
) -> Tuning:
    """The out-of-fold AUC at each Delaunay radius and least cluster size. No setting is changed."""
    from mdss.model.tuning import tune_features
    from mdss.report.tuning import TuningGrid, write_heat_map

    radii, sizes = sorted(set(radii_um or RADII_UM)), sorted(set(min_sizes or MIN_SIZES))
    try:
        choices = [
            FeatureSettings(cluster_radius_um=r, min_cluster_size=n) for r in radii for n in sizes
        ]
    except ValidationError as error:
        first = error.errors()[0]
        raise MdssError(f"{first['loc'][0]} = {first['input']}: {first['msg']}") from error
    with Runner(workers) as runner:
        cohorts = check_study(study, runner.worker, only_training=True).accept()
        records = preprocess(cohorts, runner)
    opened = cohorts[0].project.study

    def features_of(slide: SampledSlide) -> Sequence[Floats]:
        from mdss.study.areas import stored_areas
        from mdss.study.folder import SlideFolder

        folder = SlideFolder(slide.folder)
        return slide.features_under(stored_areas(folder).analysed_cells(folder), choices)

    with locked(opened.results), making(opened.results / GRID, grid_key(cohorts)):
        patients, work = training_patients(cohorts), work_folder(opened.model)
        aucs = tune_features(
            patients, opened.settings.training, work, features_of, announce=log.info
        )
        rows = [aucs[start : start + len(sizes)] for start in range(0, len(aucs), len(sizes))]
        grid = TuningGrid(radii, sizes, rows)
        write_json(opened.results / GRID, {"format": FORMAT, "grid": grid})
        write_heat_map(opened.results, grid)
    return Tuning(opened.results / "tune.svg", dict(zip(choices, aucs, strict=True)), records)


def grid_key(cohorts: Sequence[Cohort]) -> str:
    """Leaves the cluster settings out, so that the report still shows why they were chosen."""
    facts = [
        (
            cohort.label_of(name),
            [r.stages["sequences"].key for r in usable(cohort.records_of(name))],
        )
        for cohort, name in members_of(cohorts)
    ]
    return digest(FORMAT, facts, cohorts[0].project.study.settings.tables("training"))


def stored_grid(cohorts: Sequence[Cohort]) -> dict[str, Any] | None:
    path = cohorts[0].project.study.results / GRID
    return json.loads(path.read_bytes())["grid"] if is_current(path, grid_key(cohorts)) else None
