import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdss.errors import MdssError
from mdss.model.folds import make_folds
from mdss.model.patients import Patient


def cohort(labels, sites=None):
    sites = sites or [""] * len(labels)
    return [Patient(str(i), [], bool(label), sites[i]) for i, label in enumerate(labels)]


@given(st.integers(3, 40), st.integers(3, 40), st.integers(1, 9), st.randoms())
def test_everyone_is_scored_once_by_a_fold_that_never_saw_them(
    recurrent, favourable, sites, random
):
    labels = [1] * recurrent + [0] * favourable
    folds = make_folds(cohort(labels, [str(random.randrange(sites)) for _ in labels]), 5, 0)
    everyone = list(range(len(labels)))
    assert len(folds) == min(5, recurrent, favourable)
    assert sorted(i for fold in folds for i in fold.scored) == everyone
    for fold in folds:
        assert fold.scored
        assert sorted(fold.fit + fold.stop + fold.scored) == everyone
        assert {labels[i] for i in fold.fit} == {labels[i] for i in fold.stop} == {0, 1}


def test_folds_are_stratified_and_seeded():
    labels = [1] * 10 + [0] * 40
    folds = make_folds(cohort(labels), 5, 0)
    assert [(len(f.scored), sum(labels[i] for i in f.scored)) for f in folds] == [(10, 2)] * 5
    assert folds == make_folds(cohort(labels), 5, 0) != make_folds(cohort(labels), 5, 1)


def test_with_enough_sites_no_fold_is_scored_on_a_site_it_learnt_from():
    sites = [f"site {i // 6}" for i in range(42)]
    for fold in make_folds(cohort([0, 1] * 21, sites), 5, 0):
        assert not {sites[i] for i in fold.scored} & {sites[i] for i in fold.fit + fold.stop}


def test_a_site_with_most_of_the_patients_is_spread_over_the_folds():
    sites = ["large"] * 40 + list("aabbccddee")
    for fold in make_folds(cohort([0, 1] * 25, sites), 5, 0):
        assert [sites[i] for i in fold.scored].count("large") == 8


@pytest.mark.parametrize(
    ("labels", "counts"), [([], "0 and 0"), ([1] * 9, "9 and 0"), ([1, 1, 0, 0, 0], "2 and 3")]
)
def test_too_few_patients_or_one_class_is_refused(labels, counts):
    with pytest.raises(MdssError, match=f"at least 3 recurrent and 3 favourable.* has {counts}"):
        make_folds(cohort(labels), 5, 0)
