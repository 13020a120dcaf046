"""The values that R's survival and pROC packages give, read from their recorded output."""

import re

import numpy as np
import pandas as pd
import pytest

from mdss.stats.concordance import c_index
from mdss.stats.covariates import Covariate
from mdss.stats.cox import fit_cox, likelihood_ratio
from mdss.stats.inference import Z_95
from mdss.stats.proportional_hazards import hazards_test
from mdss.stats.roc import auc, auc_difference
from mdss.stats.survival import at_risk, kaplan_meier, logrank

FULL = ("sex", "age", "thickness", "ulcer")


@pytest.fixture(scope="module")
def r(data):
    """r(heading, label) is the numbers on the first line with that label below that heading."""
    text = (data / "survival/r_reference_values.txt").read_text()

    def numbers(heading, label):
        line = re.search(rf"^{re.escape(label)}(.*)", text[text.index(heading) :], re.M)[1]
        return [float(number) for number in re.findall(r"-?\d[\d.e-]*", line)]

    return numbers


@pytest.fixture(scope="module")
def danish(data):
    table = pd.read_csv(data / "survival/MASS_Melanoma.csv")
    return table.assign(event=table.status == 1, **{"log(thickness)": np.log(table.thickness)})


@pytest.fixture(scope="module")
def tcga(data):
    table = pd.read_csv(data / "survival/tcga_cdr_skcm.csv")
    table = table.rename(columns={"DSS.time": "time", "age_at_initial_pathologic_diagnosis": "age"})
    table = table[table.DSS.notna() & table.age.notna() & (table.time > 0)]
    return table.assign(event=table.DSS == 1, male=table.gender == "MALE")


def close(expected):
    return pytest.approx(expected, rel=1e-5)


def outcomes(table):
    return table.time.to_numpy(float), table.event.to_numpy()


def cox(table, names, strata=()):
    columns = ([Covariate(n, table[n].to_numpy(float)) for n in group] for group in (names, strata))
    return fit_cox(*outcomes(table), *columns)


@pytest.mark.parametrize(
    ("cohort", "heading", "names", "strata"),
    [
        ("danish", "Efron: sex \n", ["sex"], []),
        ("danish", "Efron: sex + age", FULL, []),
        ("danish", "stratified by ulcer", ["sex", "log(thickness)"], ["ulcer"]),
        ("tcga", "efron : age + male", ["age", "male"], []),
    ],
)
def test_cox_and_concordance(r, request, cohort, heading, names, strata):
    table = request.getfixturevalue(cohort)
    model = cox(table, names, strata)
    for term in model.terms:
        ratio = term.hazard_ratio()
        found = [term.coefficient, term.error, ratio.p, ratio.value, ratio.low, ratio.high]
        assert found == close(r(heading, term.covariate + " "))
    assert model.log_likelihood == close(r(heading, "loglik")[1])
    if not strata:
        risk = model.sample.design() @ [term.coefficient for term in model.terms]
        index = c_index(risk, *outcomes(table))
        assert [index.value, (index.high - index.value) / Z_95] == close(r(heading, "concordance"))


def test_proportional_hazards(r, danish):
    each, overall = hazards_test(cox(danish, FULL))
    for name, test in (each | {"GLOBAL": overall}).items():
        assert [test.chi2, test.df, test.p] == close(r("Proportional-hazards", name))


def test_likelihood_ratio(r, danish):
    clinical = cox(danish, FULL[1:])
    test = likelihood_ratio(cox(danish, FULL), "sex")
    assert test.chi2 == close(2 * (r("Efron: sex + age", "loglik")[1] - clinical.log_likelihood))
    assert test.df == 1


def test_logrank(r, danish, tcga):
    for table, column, name in (
        (danish, "sex", "sex"),
        (danish, "ulcer", "ulcer"),
        (tcga, "male", "gender"),
    ):
        test = logrank(*outcomes(table), table[column].to_numpy(bool))
        assert [test.chi2] == close(r("# MASS", f"log-rank chi-square by {name}"))


@pytest.mark.parametrize("row", "123")
def test_kaplan_meier(r, danish, row):
    day, risk, survival, _, low, high = r("type log-log", row)
    times, events = outcomes(danish)
    found = kaplan_meier(times, events).at(day)
    assert [found.value, found.low, found.high] == close([survival, low, high])
    assert at_risk(times, np.array([day])) == [risk]


def test_delong(r, data):
    table = pd.read_csv(data / "survival/pROC_aSAH.csv")
    poor = (table.outcome == "Poor").to_numpy()
    for name in ("s100b", "ndka", "wfns"):
        area = auc(table[name].to_numpy(float), poor)
        variance = ((area.high - area.value) / Z_95) ** 2
        assert [area.low, area.value, area.high, variance] == close(r("pROC_aSAH", name))
    paired = auc_difference(table.s100b.to_numpy(), table.ndka.to_numpy(), poor)
    z = paired.value / ((paired.high - paired.value) / Z_95)
    assert [z, paired.p] == close(r("pROC_aSAH", "paired DeLong s100b vs ndka:"))
