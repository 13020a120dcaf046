import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines import AalenJohansenFitter
from scipy import optimize
from scipy.special import logsumexp

from mdss.stats.concordance import c_index
from mdss.stats.covariates import Covariate
from mdss.stats.cox import fit_cox, likelihood_ratio
from mdss.stats.inference import Unavailable, attempt
from mdss.stats.proportional_hazards import hazards_test
from mdss.stats.survival import cumulative_incidence, kaplan_meier, logrank

RANDOM = np.random.default_rng(1)
RISK, NOISE = RANDOM.normal(size=(2, 80))
TIMES = RANDOM.exponential(10 * np.exp(-RISK))
EVENTS = RANDOM.random(80) < 0.7
SCORE = Covariate("score", RISK)

tied_patients = st.lists(
    st.tuples(*[st.integers(0, top) for top in (3, 5, 2)]), min_size=1, max_size=20
)


@given(tied_patients)
def test_c_index_counts_pairs(rows):
    scores, times, status = np.array(rows, float).T
    events = status == 1
    pairs = [
        (np.sign(scores[i] - scores[j]) + 1) / 2
        for i in np.flatnonzero(events)
        for j in range(len(rows))
        if times[j] > times[i] or (times[j] == times[i] and not events[j])
    ]
    if pairs:
        assert c_index(scores, times, events).value == pytest.approx(np.mean(pairs))
    else:
        with pytest.raises(Unavailable):
            c_index(scores, times, events)


@given(tied_patients)
def test_incidences_and_survival_add_up_to_one(rows):
    _, times, status = np.array(rows, float).T
    first = cumulative_incidence(times, status == 1, status == 2)
    second = cumulative_incidence(times, status == 2, status == 1)
    assert first.values + second.values + kaplan_meier(times, status > 0).values == pytest.approx(1)
    assert np.all((first.low <= first.values) & (first.values <= first.high))


def test_incidence_matches_lifelines_without_ties():
    status = EVENTS * (1 + (NOISE > 0))
    theirs = AalenJohansenFitter().fit(TIMES, status, event_of_interest=1)
    ours = cumulative_incidence(TIMES, status == 1, status == 2)
    assert ours.values == pytest.approx(theirs.cumulative_density_.to_numpy()[:, 0])
    inner = slice(np.argmax(ours.values > 0), -1)  # lifelines has no band at 0 or the last patient
    band = np.sort(theirs.confidence_interval_.to_numpy(), axis=1)
    assert np.column_stack([ours.low, ours.high])[inner] == pytest.approx(band[inner])


def test_nothing_is_read_beyond_the_follow_up():
    times = np.array([1.0, 2.0])
    assert kaplan_meier(times, times < 2).at(3) is None
    assert kaplan_meier(times, times > 0).at(3).value == 0


@pytest.mark.parametrize("seed", range(12))
def test_cox_reaches_the_maximum_with_a_strong_skewed_score(seed):
    random = np.random.default_rng(seed)
    risk = random.normal(size=25)
    times, scores = random.exponential(np.exp(-4 * risk)), np.exp(2 * risk)

    def loss(coefficient):
        risks = coefficient * scores
        return sum(logsumexp(risks[times >= time]) for time in times) - risks.sum()

    best = optimize.minimize_scalar(loss).x
    model = attempt(fit_cox, times, np.ones(25, bool), [Covariate("score", scores)])
    if best * np.ptp(scores) > np.log(np.finfo(float).max):  # a hazard ratio that no float holds
        assert "nearly perfect separation" in str(model)
    else:
        assert model.terms[0].coefficient == pytest.approx(best, rel=1e-5)


def test_hazards_test_with_ties_and_strata_is_the_score_test_of_efrons_likelihood():
    times, strata = np.ceil(TIMES / 4), NOISE > 0
    model = fit_cox(times, EVENTS, [SCORE], [Covariate("stratum", strata * 1.0)])
    curve = kaplan_meier(times, EVENTS)

    def likelihood(coefficients):
        total = 0
        for time, stratum in set(zip(times[EVENTS], strata[EVENTS], strict=True)):
            risk = RISK * (coefficients @ [1, 1 - curve.at(time - 0.5).value])
            present = (times >= time) & (strata == stratum)
            failed = present & EVENTS & (times == time)
            gone = np.arange(failed.sum()) / failed.sum() * np.exp(risk[failed]).sum()
            total += risk[failed].sum() - np.log(np.exp(risk[present]).sum() - gone).sum()
        return total

    def gradient(at):
        return (
            np.array([likelihood(at + step) - likelihood(at - step) for step in np.eye(2) / 1e4])
            * 5e3
        )

    fitted = np.array([model.terms[0].coefficient, 0])
    information = -optimize.approx_fprime(fitted, gradient, 1e-5)
    expected = gradient(fitted) @ np.linalg.solve(information, gradient(fitted))
    assert hazards_test(model)[1].chi2 == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.ones(80), "constant"),
        (np.full(80, np.nan), "missing for every patient"),
        (3 * RISK + 1, "collinear"),
        (-TIMES, "perfect separation"),
        (-np.argsort(np.argsort(TIMES)) - 5 * RISK, "no finite fit"),
        ([f"text {number}" for number in range(80)], "over 20 categories"),
        (np.where(EVENTS, np.nan, NOISE), "no events among"),
    ],
)
def test_a_useless_covariate_is_set_aside_and_the_rest_given(values, cause):
    model = fit_cox(TIMES, EVENTS, [SCORE, Covariate.of("bad", list(values))])
    assert cause in model.set_aside["bad"]
    assert model.terms == fit_cox(TIMES, EVENTS, [SCORE]).terms


def test_a_category_without_events_becomes_a_stratum():
    stages = np.where(~EVENTS & (NOISE > 0), "I", np.where(NOISE > -0.5, "II", "III"))
    stage = Covariate.of("stage", stages.tolist())
    model = fit_cox(TIMES, EVENTS, [SCORE, stage])
    assert "no events with 'I'" in model.set_aside["stage"]
    assert model.terms == fit_cox(TIMES, EVENTS, [SCORE], [stage]).terms


def test_likelihood_ratio_compares_the_same_patients():
    missing = np.arange(80) < 15
    depth = Covariate("depth", NOISE)
    test = likelihood_ratio(
        fit_cox(TIMES, EVENTS, [Covariate("score", np.where(missing, np.nan, RISK)), depth]),
        "score",
    )
    full, reduced = (
        fit_cox(TIMES[~missing], EVENTS[~missing], [one.take(~missing) for one in covariates])
        for covariates in ([SCORE, depth], [depth])
    )
    assert test.chi2 == pytest.approx(2 * (full.log_likelihood - reduced.log_likelihood))


def test_logrank_says_why_not():
    with pytest.raises(Unavailable, match="high-risk group is empty"):
        logrank(TIMES, EVENTS, RISK > 99)
    with pytest.raises(Unavailable, match="no events"):
        logrank(TIMES, RISK > 99, RISK > 0)
