"""How well a classifier agrees with the labels of patients that it has not seen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from mdss.arrays import Floats, Ints
from mdss.cells.classes import CLASS_NAMES, IMMUNE, OTHER, TUMOR
from mdss.cells.classifiers.classifier import UNKNOWN_TISSUE, Classifier
from mdss.cells.classifiers.examples import Example

FOLDS = 3
# One lymphocyte in a field of stroma has an eTILs of 100, which says little of a classifier.
MIN_CELLS_FOR_ETILS = 20
CLASS_COUNT = len(CLASS_NAMES)
# The confusion table's last row and column: no labelled nucleus, and no detection.
UNPAIRED = CLASS_COUNT


@dataclass(frozen=True)
class Agreement:
    """One confusion table an image: labels down, the classifier's calls across."""

    tables: Ints

    @classmethod
    def pool(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.tables for part in parts]))

    @property
    def confusion(self) -> Ints:
        return np.asarray(self.tables.sum(axis=0))

    def f1(self, code: int) -> float | None:
        """Over all images. A nucleus that was not detected counts against its class."""
        table = self.confusion
        if code == OTHER:  # the right call for a detection that is no labelled nucleus, too
            table[OTHER] += table[UNPAIRED]
            table[UNPAIRED] = 0
        total = table[code].sum() + table[:, code].sum()
        return float(2 * table[code, code] / total) if total else None

    @property
    def mean_f1(self) -> float | None:
        """Of tumor and immune cells, the two classes that every later step counts."""
        tumor, immune = self.f1(TUMOR), self.f1(IMMUNE)
        return None if tumor is None or immune is None else (tumor + immune) / 2

    def etils_error(self, min_cells: int = 1) -> float | None:
        """The mean absolute difference of an image's eTILs from its labels', in points.

        Only images with at least `min_cells` labelled tumor and immune cells count.
        """
        labelled, called = self.tables.sum(axis=2), self.tables.sum(axis=1)
        defined = labelled[:, [TUMOR, IMMUNE]].sum(axis=1) >= min_cells
        errors = np.abs(etils(called) - etils(labelled))[defined]
        return float(errors.mean()) if len(errors) else None


def etils(counts: Ints) -> Floats:
    """From rows of counts by class. Calling no tumor or immune cell at all scores 0."""
    immune = counts[..., IMMUNE]
    return np.asarray(100 * immune / np.maximum(immune + counts[..., TUMOR], 1))


def confusion_table(example: Example, calls: Ints) -> Ints:
    table = np.zeros((CLASS_COUNT + 1, CLASS_COUNT + 1), np.int64)
    np.add.at(table, (np.where(example.paired, example.cells.classes, UNPAIRED), calls), 1)
    table[:UNPAIRED, UNPAIRED] += example.missed
    return table


def measure_agreement(classifier: Classifier, examples: Sequence[Example]) -> Agreement:
    tables = []
    for example in examples:
        with example.source.open() as slide:
            tables.append(confusion_table(example, classifier.classify(example.cells, slide)))
    return Agreement(np.array(tables))


def patient_folds(
    examples: Sequence[Example], seed: int
) -> list[tuple[list[Example], list[Example]]]:
    """Training and held-out examples of each fold. None, if one would train without a class."""
    patients = sorted({example.source.patient for example in examples if len(example.cells)})
    if len(patients) < 2:
        return []
    order = np.random.default_rng(seed).permutation(len(patients))
    fold_of = {patient: place % FOLDS for patient, place in zip(patients, order, strict=True)}
    folds = [
        (
            [example for example in examples if fold_of.get(example.source.patient, 0) != fold],
            [example for example in examples if fold_of.get(example.source.patient, 0) == fold],
        )
        for fold in range(min(FOLDS, len(patients)))
    ]
    learnt = ({code for one in seen for code in np.unique(one.cells.classes)} for seen, _ in folds)
    return folds if all(len(codes) == CLASS_COUNT for codes in learnt) else []


@dataclass(frozen=True)
class ClassifierReport:
    path: Path
    kind: str
    tissue: str
    images: int
    patients: int
    counts: dict[str, int]
    unknown_classes: list[str]
    validated: bool
    trained: Agreement | None  # each patient's cells called by a classifier that had not seen them
    shipped: Agreement | None  # on the same cells
    shipped_has_seen: bool

    def text(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        cells = ", ".join(f"{count:,} {name}" for name, count in self.counts.items())
        yield f"Wrote {self.path} (kind: {self.kind}; tissue: {self.tissue})."
        yield f"Trained on {self.images} image(s) of {self.patients} patient(s): {cells}."
        if self.tissue == UNKNOWN_TISSUE:
            yield "If this is melanoma, add --tissue melanoma, or eTILs is not called high or low."
        if self.unknown_classes:
            names = ", ".join(map(repr, self.unknown_classes))
            yield f"Left out for an unknown class (see the [classes] settings): {names}."
        if not self.trained:
            if self.validated:
                yield "Not validated: that needs each class labelled in more patients."
            return
        columns = {"This classifier": self.trained}
        if self.shipped:
            columns["Shipped forest"] = self.shipped
        yield "\nCross-validated by patient:"
        yield from _figures(columns)
        if self.shipped and self.shipped_has_seen:
            yield "The shipped forest was trained on BRCA-M2C, so its figures may be too good."
        for title, agreement in columns.items():
            yield f"\n{title}: labels down, calls across"
            yield from _confusion(agreement)


def _figures(columns: dict[str, Agreement]) -> Iterator[str]:
    def shown(value: float | None, digits: int) -> str:
        return "n/a" if value is None else f"{value:.{digits}f}"

    results = columns.values()
    yield _row("", list(columns))
    for code, name in enumerate(CLASS_NAMES):
        yield _row(f"F1, {name}", [shown(one.f1(code), 3) for one in results])
    yield _row("F1, mean of tumor and immune", [shown(one.mean_f1, 3) for one in results])
    yield _row("eTILs error, points", [shown(one.etils_error(), 1) for one in results])
    yield _row(
        f"  in images with {MIN_CELLS_FOR_ETILS}+ such cells",
        [shown(one.etils_error(MIN_CELLS_FOR_ETILS), 1) for one in results],
    )


def _confusion(agreement: Agreement) -> Iterator[str]:
    table = agreement.confusion
    yield _row("", [*CLASS_NAMES, "Not detected"])
    for name, counts in zip(CLASS_NAMES, table, strict=False):
        yield _row(name, [f"{count:,}" for count in counts])
    if table[UNPAIRED].any():
        yield _row("No labelled nucleus", [f"{count:,}" for count in table[UNPAIRED, :UNPAIRED]])


def _row(title: str, values: Sequence[str]) -> str:
    return f"{title:32}" + "".join(f"{value:>17}" for value in values)
