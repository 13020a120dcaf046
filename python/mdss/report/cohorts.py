"""What a study hands to its report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from mdss.study.clinical_records import ClinicalTable, Exclusion

Role = Literal["train", "cutoff", "test"]


@dataclass(frozen=True)
class PatientScores:
    score: float
    features_only: float | None = None
    ablated: Mapping[str, float] = field(default_factory=dict)  # the score without each feature
    features: Mapping[str, float] = field(default_factory=dict)  # each feature's mean
    etils: float | None = None


@dataclass(frozen=True)
class CohortScores:
    name: str
    role: Role
    table: ClinicalTable
    scores: Mapping[str, PatientScores]  # by the keys of table.patients; scored patients only
    exclusions: Sequence[Exclusion] = ()  # beyond the table's own
