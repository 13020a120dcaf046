import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats
from sklearn import metrics

from mdss.errors import MdssError
from mdss.stats.calibration import calibrate, check_calibration
from mdss.stats.cutoff import choose_cutoff, confusion, median_cutoff
from mdss.stats.inference import Unavailable
from mdss.stats.roc import auc, auc_difference, roc_curve

patients = (
    st.lists(st.tuples(st.integers(0, 8), st.booleans()), min_size=2, max_size=30)
    .filter(lambda rows: len({label for _, label in rows}) == 2)
    .map(lambda rows: (np.array(rows)[:, 0] / 8, np.array(rows)[:, 1] == 1))
)


@given(patients)
def test_auc_is_never_flipped_and_is_the_area_under_the_curve(cohort):
    scores, labels = cohort
    area = metrics.roc_auc_score(labels, scores)
    assert auc(scores, labels).value == pytest.approx(area)
    assert auc(-scores, labels).value == pytest.approx(1 - area)
    assert metrics.auc(*roc_curve(scores, labels)) == pytest.approx(area)


def test_auc_without_variance():
    scores, labels = np.arange(8.0), np.arange(8) > 4
    assert auc(scores, labels).p == pytest.approx(stats.mannwhitneyu(scores[5:], scores[:5]).pvalue)
    assert auc(np.ones(8), labels).p is None
    assert auc_difference(scores, 2 * scores, labels).p is None
    with pytest.raises(Unavailable, match="only one class"):
        auc(scores, scores < 0)


@given(patients, st.sampled_from([0.5, 0.7, 0.9, 1.0]))
def test_cutoff_is_the_highest_that_is_sensitive_enough(cohort, least):
    scores, labels = cohort
    enough = [cutoff for cutoff in scores if np.mean(scores[labels] >= cutoff) >= least]
    assert choose_cutoff(scores, labels, least) == max(enough)


def test_cutoff_needs_a_recurrence():
    with pytest.raises(MdssError, match="no scored patient had"):
        choose_cutoff([0.2, 0.4], [False, False], 0.9)


def test_median_split_leaves_no_group_empty():
    assert median_cutoff(np.array([1.0, 2, 3, 9])) == 2.5
    assert median_cutoff(np.array([0.0, 0, 0, 1])) == 1


def test_the_papers_ghs_counts():
    high_risk = np.repeat([False, True], [24, 27])
    recurred = np.repeat([True, False, True, False], [5, 19, 24, 3])
    table = confusion(high_risk, recurred)
    assert (round(table.sensitivity.value, 2), round(table.specificity.value, 2)) == (0.83, 0.86)
    assert table.positive_predictive_value.value == 24 / 27
    assert table.negative_predictive_value.value == 19 / 24
    wilson = stats.binomtest(24, 29).proportion_ci(method="wilson")
    assert (table.sensitivity.low, table.sensitivity.high) == pytest.approx(tuple(wilson))


@given(patients.filter(lambda cohort: np.ptp(cohort[0]) > 0))
def test_calibration_maximises_firths_likelihood(cohort):
    scores, labels = cohort
    design = np.column_stack([np.ones(len(scores)), scores])

    def loss(coefficients):
        fitted = special.expit(design @ coefficients)
        information = (design.T * fitted * (1 - fitted)) @ design
        return -stats.bernoulli.logpmf(labels, fitted).sum() - np.linalg.slogdet(information)[1] / 2

    fit = calibrate(scores, labels)
    assert optimize.approx_fprime([fit.intercept, fit.slope], loss) == pytest.approx(0, abs=1e-4)


def test_calibration_check_finds_probabilities_that_are_too_extreme():
    random = np.random.default_rng(0)
    scores = random.normal(size=20_000)
    sharp, blunt = (random.random(len(scores)) < special.expit(slope * scores) for slope in (2, 1))
    fit = calibrate(scores, sharp)
    check = check_calibration(fit, scores, blunt)
    assert check.slope.value == pytest.approx(0.5, abs=0.03)
    assert check.brier == pytest.approx(metrics.brier_score_loss(blunt, fit.probability(scores)))
    assert np.mean([share.value for _, share in check.groups]) == pytest.approx(blunt.mean())
