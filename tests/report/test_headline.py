"""The headline is the worst true finding about what was asked for."""

import numpy as np
import pytest

from fairjax import metrics, report
from fairjax.metrics.findings import separately
from fairjax.report import verdict

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")


def examined(counts, **more):
    """Of [clusters, groups] rows."""
    cells = np.repeat(np.arange(np.size(counts)), np.ravel(counts))
    return metrics.examine(*np.divmod(cells, np.shape(counts)[1]), **more)


def test_a_fail_on_any_attribute_is_a_fail():
    each = {
        "race": examined([[500, 500], [500, 500]]) | {"held_out": examined([[10, 4], [15, 21]])},
        "age": examined([[500, 300], [500, 700]]) | {"held_out": examined([[12, 9], [13, 16]])},
    }
    findings = separately(lambda values: each[values.name], {"race": [0], "age": [0]})
    assert findings["four_fifths"] == "fail"
    assert verdict.overall(findings) == ("The four-fifths rule fails.", "large")


@pytest.mark.parametrize(("fairness", "grade"), [("balance", "none"), (None, "large")])
def test_balance_is_not_blamed_for_the_confidence_that_it_gave_up(fairness, grade):
    groups = np.tile(np.repeat([0, 1], 300), 2)
    confidence = 0.6 + 0.2 * groups + np.random.default_rng(0).uniform(0, 0.1, 1200)
    findings = examined([[300, 300], [300, 300]], confidence=confidence)
    findings["fit"] = {"fairness": fairness, "reads_group": False}
    assert verdict.overall(findings)[1] == grade and "A real gap" in report.text(findings)


@pytest.mark.parametrize(("scale", "is_mentioned"), [(100, True), (1, False)])
def test_a_significant_gap_above_the_ratio_is_mentioned(scale, is_mentioned):
    findings = examined(scale * np.array([[50, 45], [50, 55]]))
    assert findings["four_fifths"] == "pass"
    for said in (report.text(findings), report.html(findings)):
        assert ("1607.4(D)" in said) == is_mentioned
    assert ("significant" in verdict.overall(findings)[0]) == is_mentioned
