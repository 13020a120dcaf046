import numpy as np
import pytest

from mdss.model.draws import draw_sequences, draws_per_patient
from mdss.model.patients import Patient


@pytest.fixture
def cohort(trained):
    """One large recurrent tumor of four slides, and three small favourable ones."""
    slides = [patient.slides[0] for patient in trained.patients]
    return [Patient("large", slides[:4], True)] + [Patient(s.name, [s], False) for s in slides[4:7]]


def test_an_epoch_draws_the_same_capped_number_from_every_patient(cohort):
    assert [draws_per_patient(cohort, cap) for cap in (5, 1000)] == [5, cohort[1].sequence_count]
    draw = draw_sequences(cohort, range(4), 5, np.random.default_rng(0))
    assert [len(set(draw.sequence[draw.patient == i])) for i in range(4)] == [5] * 4


def test_classes_weigh_the_same_and_so_do_the_patients_of_a_class(cohort):
    draw = draw_sequences(cohort, range(4), 6, np.random.default_rng(0)).take(np.arange(21))
    totals = np.bincount(draw.patient, draw.weights().cpu())
    np.testing.assert_allclose(totals, 21 * np.array([1 / 2, 1 / 6, 1 / 6, 1 / 6]), rtol=1e-5)


def test_pixels_features_and_labels_stay_together_when_shuffled(cohort):
    random = np.random.default_rng(0)
    draw = draw_sequences(cohort, range(4), 10, random).take(random.permutation(40))
    features, patches, labels = draw.features(), draw.patches(slice(None)), draw.labels()
    for row, (number, sequence) in enumerate(zip(draw.patient, draw.sequence, strict=True)):
        slide, index = [(s, i) for s in cohort[number].slides for i in range(len(s))][sequence]
        np.testing.assert_array_equal(features[row], slide.features[index])
        np.testing.assert_array_equal(patches[row], slide.patches([index])[0])
        assert labels[row] == cohort[number].label
