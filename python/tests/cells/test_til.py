from dataclasses import replace

import msgspec
import numpy as np
import pytest
import shapely

from mdss.cells.til import TIL_MEANINGS, TilCounts, count_tils, til_call, til_scores, why_no_call
from tests.support.cells import cells_at


def test_the_five_scores_by_hand():
    # The region is 100 um square. The last two cells are unclassified, and outside.
    classes = [0] * 6 + [1] * 3 + [2] * 11 + [-1, 1]
    areas = {"Cell: Area": [100] * 6 + [50, 50, np.nan] + [70] * 13, "Nucleus: Area": [20] * 22}
    cells = cells_at([50] * 21 + [250], [50] * 22, classes, **areas)
    scores = til_scores(count_tils(cells, shapely.box(0, 0, 200, 200), 0.5))
    assert scores.keys() == TIL_MEANINGS.keys()
    assert list(scores.values()) == pytest.approx(
        [100 * 3 / 9, 100 * 3 / 20, 100 * 3 / 14, 3 / 0.01, 100 * 120 / (10_000 - 600)]
    )


def test_slides_pool_by_counts_not_by_scores():
    pooled = TilCounts(990, 10, 0, 3.0) + TilCounts(10, 10, 5, 1.0)
    assert til_scores(pooled)["eTILs"] == pytest.approx(100 * 20 / 1020)
    assert til_scores(pooled)["eaTILs"] == 5
    assert msgspec.json.decode(msgspec.json.encode(pooled), type=TilCounts) == pooled


def test_an_empty_region_has_no_scores():
    counts = count_tils(cells_at([1], [1]), shapely.MultiPolygon(), 0.5)
    assert set(til_scores(counts).values()) == {None}


def test_a_call_needs_a_confirmed_region_a_melanoma_classifier_and_cells():
    at_cutoff = TilCounts(tumor=834, immune=166)
    assert til_call(at_cutoff, confirmed=True, tissue="melanoma") == "high"
    assert til_call(replace(at_cutoff, immune=165), confirmed=True, tissue="melanoma") == "low"
    for counts, confirmed, tissue, reason in [
        (at_cutoff, False, "melanoma", "not been confirmed"),
        (at_cutoff, True, "breast", "not trained on melanoma"),
        (TilCounts(tumor=50, immune=49), True, "melanoma", "fewer than 100"),
    ]:
        assert til_call(counts, confirmed=confirmed, tissue=tissue) is None
        assert reason in why_no_call(counts, confirmed=confirmed, tissue=tissue)
