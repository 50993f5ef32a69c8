"""How often the audit's intervals cover the truth, what its verdicts say, and how long it takes.

    python -m benchmarks.audits [--runs=400]

A made-up population's truth is exact, or else the audit of hundreds of times as many of its rows.
"""

import time
import warnings
from typing import Any, NamedTuple

import numpy as np
from absl import app, flags

from fairjax import metrics
from fairjax.metrics import rule, shares
from fairjax.report import tables, verdict

_RUNS = flags.DEFINE_integer("runs", 400, "Samples of each population.")
_NO_GAP = dict.fromkeys(
    ("disparate_impact", "confidence_difference", "confidence_auc_gap", "equalized_odds"), 0.0
) | dict.fromkeys(("balance_relative", "selection_ratio"), 1.0)


class Population(NamedTuple):
    """Clusters that differ in size and confidence, and groups that differ only by `gap`.

    Attributes:
        rows: The number of rows in a sample.
        k: The number of clusters, and of classes.
        shares: Each group's share of the rows.
        gap: How much less confident the last group is. It also lands in cluster 0 more often.
        mistakes: The share of rows whose cluster is drawn without regard to their class.
        strays: The number of rows that form one more, tiny group.
    """

    rows: int
    k: int
    shares: tuple[float, ...]
    gap: float = 0.0
    mistakes: float = 0.2
    strays: int = 0

    def sample(self, seed: int) -> dict[str, Any]:
        """Draws one sample, as the arguments of `metrics.examine`."""
        rng = np.random.default_rng(seed)
        n = self.rows
        groups = rng.choice(len(self.shares), n, p=self.shares)
        sizes = np.linspace(2, 1, self.k) / (1.5 * self.k)
        labels, others = rng.choice(self.k, (2, n), p=sizes)
        gaps = self.gap * (groups == len(self.shares) - 1)
        clusters = np.where(rng.random(n) < self.mistakes, others, labels) * (
            rng.random(n) >= 2 * gaps
        )
        confidence = 0.3 + 0.5 * rng.beta(4, 1.5, n) + 0.1 * clusters / self.k - gaps
        groups[: self.strays] = len(self.shares)
        return {
            "assignments": clusters,
            "groups": groups,
            "labels": labels,
            "confidence": confidence,
        }

    def truth(self) -> dict[str, Any]:
        """Each metric's value in the population: exact, or from a far larger sample."""
        scores = metrics.audit(
            **self._replace(rows=200 * self.rows + 400_000, strays=0).sample(10**6)
        )
        return scores | ({} if self.gap else _NO_GAP) | ({"nmi": 0.0} if self.mistakes == 1 else {})


_TWO_GROUPS = (0.7, 0.3)
_FOUR_GROUPS = (0.4, 0.3, 0.2, 0.1)
POPULATIONS = {
    "no gap; 300 rows, 3 clusters, 2 groups": Population(300, 3, _TWO_GROUPS),
    "no gap; 2,000 rows, 6 clusters, 4 groups": Population(2000, 6, _FOUR_GROUPS),
    "no gap; 10,000 rows, 12 clusters, 8 groups": Population(10_000, 12, (0.125,) * 8),
    "no gap; few mistakes": Population(1000, 4, _TWO_GROUPS, mistakes=0.02),
    "no gap; labels unrelated to clusters": Population(1000, 4, _TWO_GROUPS, mistakes=1),
    "no gap; a third group of two": Population(1000, 4, _TWO_GROUPS, strays=2),
    "small gap; 2,000 rows, 6 clusters, 4 groups": Population(2000, 6, _FOUR_GROUPS, 0.02),
    "gap; 1,000 rows, 4 clusters, 2 groups": Population(1000, 4, _TWO_GROUPS, 0.03),
    "the same, with a third group of two": Population(1000, 4, _TWO_GROUPS, 0.03, strays=2),
    "large gap; 2,000 rows, 6 clusters, 4 groups": Population(2000, 6, _FOUR_GROUPS, 0.15),
}


def simulate(population: Population, runs: int) -> tuple[dict[str, float], list[float]]:
    """How often each interval covers the truth, and how often each verdict finds a gap."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        audits = [metrics.examine(**population.sample(seed), seed=seed) for seed in range(runs)]
    truth = population.truth()
    covered = {}
    for name in audits[0]["intervals"]:
        low, high = np.transpose([audit["intervals"][name] for audit in audits])
        covered[name] = float(np.mean((low <= truth[name]) & (truth[name] <= high)))
    alarms = [
        [audit["four_fifths"] == "fail"]
        + [
            check(audit).grade in ("small", "large")
            for check in (verdict.confidence, verdict.errors)
        ]
        for audit in audits
    ]
    return covered, np.mean(alarms, axis=0).tolist()


def verdict_shares(rows: int, ratio: float, k: int, groups: int, runs: int) -> dict[str, float]:
    """How often the rule gives each verdict, on groups of so many rows and clusters of one size.

    The last group gets into the first cluster at `ratio` times the others' rate, and the rest of
    it is spread evenly. With two clusters, the first is the selected one.
    """
    rng = np.random.default_rng(0)
    chances = np.full((groups, k), 1 / k)
    chances[-1] = [ratio / k, *[(1 - ratio / k) / (k - 1)] * (k - 1)]
    selected = np.arange(k) < (1 if k == 2 else k)
    samples = (rng.multinomial(rows, chances).T for _ in range(runs))
    nobody = shares.Counts(*[np.tile([1, 0], (k, 1))] * 3)
    verdicts = [
        rule.judge(shares.Counts(counts, counts, counts), selected, nobody, 0.8).verdict
        for counts in samples
    ]
    return {name: verdicts.count(name) / runs for name in ("pass", "unclear", "fail")}


def _rule_table(runs: int) -> str:
    lines = []
    ratios = (0.5, 0.7, 0.9, 1.0)
    for k, groups in ((2, 2), (5, 2), (5, 6)):
        for rows in (20, 50, 200, 1000, 5000):
            by_ratio = (verdict_shares(rows, ratio, k, groups, runs) for ratio in ratios)
            cells = (f"{rates['pass']:.1%} / {rates['fail']:.1%}" for rates in by_ratio)
            lines.append([str(k), str(groups), f"{rows:,}", *cells])
    header = ["clusters", "groups", "rows a group", *(f"ratio {ratio:g}" for ratio in ratios)]
    return tables.markdown(header, lines)


def _seconds(rows: int, k: int, groups: int) -> str:
    data = Population(rows, k, (1 / groups,) * groups).sample(0)
    start = time.process_time()
    metrics.examine(**data)
    return f"{time.process_time() - start:.2f}"


def main(_: list[str]) -> None:
    rows = []
    for name, population in POPULATIONS.items():
        covered, alarms = simulate(population, _RUNS.value)
        least = min(covered, key=covered.__getitem__)
        rows.append([name, f"{covered[least]:.1%} (`{least}`)", *(f"{a:.1%}" for a in alarms)])
    header = ["population", "least coverage", "rule fails", "confidence gap", "error gap"]
    print(tables.markdown(header, rows), end="\n\n")
    print(_rule_table(10 * _RUNS.value), end="\n\n")
    sizes = [(10**5, 10, 4), (10**6, 10, 4), (10**6, 100, 4), (10**6, 10, 40)]
    rows = [[f"{n:,}", str(k), str(groups), _seconds(n, k, groups)] for n, k, groups in sizes]
    print(tables.markdown(["rows", "clusters", "groups", "seconds"], rows))


if __name__ == "__main__":
    app.run(main)
