from dataclasses import replace

import pytest

from mdss.study.outcomes import Ending, History, Outcome, label_of, recurrence_of, survival_of

WELL = History(dmr=False, follow_up_months=40, melanoma_death=False, death=False)
CENSORED, EVENT, OTHER = Ending


@pytest.mark.parametrize(
    ("changes", "label", "survival", "recurrence"),
    [
        ({}, False, (40, CENSORED), (40, CENSORED)),
        ({"follow_up_months": 24}, False, (24, CENSORED), (24, CENSORED)),
        ({"follow_up_months": 23.9}, None, (23.9, CENSORED), (23.9, CENSORED)),
        ({"follow_up_months": None}, None, None, None),
        ({"dmr": True, "dmr_months": 3, "follow_up_months": 4}, True, (4, CENSORED), (3, EVENT)),
        ({"dmr": True}, True, (40, CENSORED), None),
        ({"dmr": None}, None, (40, CENSORED), None),
        ({"dmr_months": 10}, None, (40, CENSORED), (10, CENSORED)),
        ({"dmr_months": 0}, False, (40, CENSORED), (40, CENSORED)),
        ({"melanoma_death": True, "death": True}, True, (40, EVENT), (40, EVENT)),
        ({"death": True}, False, (40, OTHER), (40, OTHER)),
        ({"death": True, "follow_up_months": 9}, None, (9, OTHER), (9, OTHER)),
        ({"death": True, "melanoma_death": None}, None, None, None),
    ],
)
def test_label_and_endpoints(changes, label, survival, recurrence):
    history = replace(WELL, **changes)
    assert label_of(history, 24)[0] is label
    for found, expected in ((survival_of(history), survival), (recurrence_of(history), recurrence)):
        assert found == Outcome(*expected) if expected else isinstance(found, str)


@pytest.mark.parametrize(("months", "label"), [(16, False), (16.1, None), (None, None)])
def test_follow_up_counts_from_a_local_recurrence(months, label):
    history = replace(WELL, local_recurrence=True, local_recurrence_months=months)
    assert label_of(history, 24)[0] is label
    assert recurrence_of(history) == Outcome(40, CENSORED)
