import jax
import numpy as np
import pandas as pd
import pytest

from fairjax import fair, metrics, report
from fairjax.errors import InputError

N, RNG = 600, np.random.default_rng(0)
PROBS, GROUPS, LABELS = (
    RNG.dirichlet([1, 1, 1], N),
    RNG.integers(2, size=N),
    RNG.integers(3, size=N),
)
WHOLE, X = RNG.integers(1, 6, N) + 4 * (PROBS.argmax(1) == GROUPS), RNG.normal(size=(N, 2))


def test_whole_weights_give_the_figures_of_repeated_rows_but_not_their_certainty():
    weighted = metrics.examine(PROBS, GROUPS, LABELS, features=X, sample_weight=WHOLE)
    *arrays, x = (np.repeat(own, WHOLE, 0) for own in (PROBS, GROUPS, LABELS, X))
    repeated = metrics.examine(*arrays, features=x)
    for name in (*metrics.audit(PROBS, GROUPS), "cost_ratio"):
        assert weighted[name] == pytest.approx(repeated[name]), name
    for ours, theirs in zip(weighted["clusters"], repeated["clusters"], strict=True):
        for name in ("share", "mean_confidence", "accuracy"):
            assert ours["groups"][0][name] == pytest.approx(theirs["groups"][0][name])
    for name in ("selection_ratio", "accuracy", "mean_confidence"):
        assert np.ptp(weighted["intervals"][name]) > 1.8 * np.ptp(repeated["intervals"][name])


def test_the_weights_scale_does_not_matter():
    plain = metrics.examine(PROBS, GROUPS, LABELS)
    assert metrics.examine(PROBS, GROUPS, LABELS, sample_weight=[1e6] * N) == plain | {
        "effective_rows": N
    }


def test_uneven_weights_make_no_false_findings():
    rng, fails, gaps = np.random.default_rng(1), 0, 0
    for _ in range(100):
        probs, groups = rng.dirichlet([1, 1], 300), rng.integers(2, size=300)
        weights = rng.lognormal(0, 0.8, 300) * np.where(probs[:, 0] > 0.5, 1, 3)
        found = metrics.examine(probs, groups, sample_weight=weights)
        fails += found["four_fifths"] == "fail"
        gaps += found["chance"]["confidence_difference"]["p_value"] < 0.05
    assert fails <= 6 and gaps <= 10


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf, "heavy"])
def test_a_bad_weight_is_refused_with_its_row(bad):
    with pytest.raises(InputError, match="in row 1 "):
        metrics.audit([0, 1, 0], ["f", "m", "m"], sample_weight=[1, bad, 1])


def test_weights_reach_the_fit_and_the_page():
    # Of three kinds, the two heavy ones get the two clusters, though they lie closer together.
    kinds = np.arange(N) % 3
    people = pd.DataFrame({"x": np.array([0, 4, 12])[kinds] + RNG.normal(0, 0.1, N), "sex": GROUPS})
    people["w"] = np.array([300, 100, 1])[kinds]
    model = fair.fit(jax.random.key(0), people, "sex", {"k": 2}, sample_weight="w")
    clusters = fair.assign(model, people).argmax(1)
    assert model.preprocessor.shape == (1,) and clusters[0] != clusters[1] == clusters[2]
    assert sorted(model.info.shares) == pytest.approx([101 / 401, 300 / 401], abs=1e-3)
    findings = fair.examine(model, people, sample_weight="w")
    assert "74.8%</b> of the population" in report.html(
        findings, people, model=model, sample_weight="w"
    )


def test_balance_is_of_the_weighted_rates(optimized):
    rng = np.random.default_rng(0)
    x, groups = rng.normal(size=(3000, 2)) * [3, 1], rng.integers(2, size=3000)
    weights = np.where((x[:, 0] > 0) == groups, 3, 1)
    how = {"fairness": "balance", "use_group": True, "sample_weight": weights}
    probs = fair.assign(
        fair.fit(jax.random.key(0), x @ [[1, 1], [1, -1]], groups, {"k": 2}, **how),
        x @ [[1, 1], [1, -1]],
        groups,
    )
    assert metrics.audit(probs, groups, sample_weight=weights)["selection_ratio"] >= 0.8


def test_a_cluster_that_holds_nearly_everyone_leads_the_headline():
    findings = metrics.examine(np.arange(1000) % 25 // 23, np.arange(1000) % 2)
    assert report.text(findings).startswith("Cluster 0 holds nearly everyone.")
