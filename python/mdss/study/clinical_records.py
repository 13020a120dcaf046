"""What a clinical table holds once it is read, and who was left out."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mdss.study.outcomes import History, Outcome
from mdss.study.table_values import plain

EVERYTHING = "everything"


@dataclass(frozen=True)
class Exclusion:
    kind: Literal["patient", "slide"]
    name: str
    reason: str
    stage: str = EVERYTHING  # the analysis that does without it


@dataclass(frozen=True)
class ClinicalPatient:
    id: str
    site: str
    slides: tuple[str, ...]  # the cells of the table's slide column
    history: History
    label: bool | None
    label_reason: str
    survival: Outcome | str  # disease-specific; text says why it is not known
    recurrence: Outcome | str
    covariates: Mapping[str, float | str | None]
    described: Mapping[str, float | str | None]  # for the cohort table, but not for the models


@dataclass(frozen=True)
class ClinicalTable:
    path: Path
    patients: dict[str, ClinicalPatient]  # by ID, or by "ID (site)" where two sites use one ID
    exclusions: list[Exclusion] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)  # the header read for each setting
    notes: list[str] = field(default_factory=list)


def patient_key(name: str) -> str:
    """Equal for IDs that differ only in case or spaces. `P1 2` stays apart from `P12`."""
    return re.sub(r"(?<!\d) | (?!\d)", "", plain(name))
