"""The two files that users write: study.toml and each cohort's project.toml."""

from typing import Any, Literal

from pydantic import field_validator

from mdss.settings.base import Section, setting
from mdss.settings.cells import ClassSettings, TumorRegionSettings
from mdss.settings.clinical import ClinicalSettings, EvaluationSettings
from mdss.settings.detection import DetectionSettings
from mdss.settings.qupath import QuPathSettings
from mdss.settings.sampling import FeatureSettings, SamplingSettings
from mdss.settings.slides import QualitySettings, TissueSettings
from mdss.settings.training import TrainingSettings

Engine = Literal["auto", "qupath", "builtin"]


class Settings(Section):
    """study.toml. One set of settings serves all of a study's cohorts."""

    train: tuple[str, ...] = setting((), "mdss", "The project or projects that train the model")
    cutoff: str | None = setting(None, "mdss", "The project on which the cutoff is chosen")
    test: tuple[str, ...] = setting((), "mdss", "The projects to which the cutoff is applied")
    synthetic: bool = setting(False, "mdss", "Mark the model and every report as synthetic")

    engine: Engine = setting("auto", "mdss", "The cell detector; auto takes QuPath if installed")
    classifier: str | None = setting(
        None, "mdss", "The cell classifier's file, relative to this one; else the shipped forest"
    )
    all_measurements: bool = setting(
        False, "mdss", "Put all 41 measurements into cells.geojson.gz, not only the nuclear area"
    )
    min_tumor_cells: int = setting(
        5, "mdss", "A slide with fewer tumor cells is excluded as having no tumor", ge=0
    )
    slide_time_limit_minutes: float = setting(
        360.0, "mdss", "A slide that takes longer is stopped and fails", gt=0, le=100_000
    )

    tissue: TissueSettings = TissueSettings()
    quality: QualitySettings = QualitySettings()
    detection: DetectionSettings = DetectionSettings()
    qupath: QuPathSettings = QuPathSettings()
    classes: ClassSettings = ClassSettings()
    tumor_region: TumorRegionSettings = TumorRegionSettings()
    sampling: SamplingSettings = SamplingSettings()
    features: FeatureSettings = FeatureSettings()
    training: TrainingSettings = TrainingSettings()
    evaluation: EvaluationSettings = EvaluationSettings()

    @field_validator("train", "test", mode="before")
    @classmethod
    def one_or_many(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    def tables(self, *names: str) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(names))


class ProjectSettings(Section):
    """project.toml. Paths are relative to it."""

    slides: str = setting("slides", "mdss", "The folder of slides, or a QuPath .qpproj file")
    site: str = setting("", "mdss", "The hospital, for patients to whom the table gives none")
    mpp: float | None = setting(
        None, "mdss", "Micrometres per pixel, for slides that record no plausible size", gt=0
    )
    slide_mpp: dict[str, float] = setting(
        {}, "mdss", "Slide name = micrometres per pixel, overruling what the file records"
    )
    include: tuple[str, ...] = setting(
        (), "mdss", "Slides to keep although quality control objects"
    )
    exclude: tuple[str, ...] = setting((), "mdss", "Slides to leave out")
    clinical: ClinicalSettings = ClinicalSettings()
