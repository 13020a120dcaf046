from pathlib import Path

import numpy as np
import pytest

from mdss.cells.classes import IMMUNE, OTHER, TUMOR
from mdss.cells.classifiers.examples import pair_labels
from mdss.cells.classifiers.labelled import LabelledImage
from mdss.cells.classifiers.validation import Agreement, confusion_table, patient_folds
from tests.support.cells import cells_at


def example(patient="p"):
    """Two detections on one tumor nucleus; an immune and a stromal one; a missed tumor nucleus."""
    cells = cells_at([0.0, 3.0, 50.0, 100.0], [0.0] * 4)
    centres = np.array([[2.0, 0], [50, 0], [100, 0], [200, 0]])
    source = LabelledImage(Path("a.tif"), Path("a.geojson"), patient)
    return pair_labels(source, cells, centres, np.array([TUMOR, IMMUNE, OTHER, TUMOR]), 6.0)


def test_a_nucleus_labels_only_its_nearest_detection():
    assert example().cells.classes.tolist() == [OTHER, TUMOR, IMMUNE, OTHER]
    assert example().missed.tolist() == [1, 0, 0]


def test_false_and_missed_detections_count_against_a_class():
    table = confusion_table(example(), np.array([TUMOR, TUMOR, IMMUNE, TUMOR]))
    agreement = Agreement(table[None])
    assert agreement.f1(TUMOR) == pytest.approx(2 * 1 / (2 + 3))
    assert agreement.mean_f1 == pytest.approx(0.7)
    assert agreement.etils_error() == pytest.approx(100 / 3 - 100 / 4)
    assert agreement.etils_error(min_cells=4) is None


def test_each_image_is_held_out_once_and_apart_from_its_patients_others():
    examples = [example(f"p{number % 7}") for number in range(20)]
    folds = patient_folds(examples, seed=3)
    assert sorted(id(one) for _, unseen in folds for one in unseen) == sorted(map(id, examples))
    for seen, unseen in folds:
        assert not {one.source.patient for one in seen} & {one.source.patient for one in unseen}
    assert not patient_folds(examples[::7], seed=3)
