"""What a few labels show of the groups' errors, and what allowing for overlap does to outcomes.

    python -m benchmarks.decisions review|outcomes

Both use the default's clusters of tables with true classes, from $FAIRJAX_RAW_DIR.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from absl import app

from benchmarks import kinds
from fairjax import fair
from fairjax.errors import silenced
from fairjax.fair.prediction import posteriors
from fairjax.metrics import errors, outcomes, quality, review, rows
from fairjax.report import tables

LABELS = (100, 200, 400)
DRAWS = 100
GAPS = (0, 0.1, 0.15, 0.2, 0.3)
POPULATION = 20_000  # A table's rows are repeated up to this many, so that no sample is a census.


class Clustered(NamedTuple):
    """A table's [n] clusters, groups and classes, and its [n, k] posteriors under any mixture."""

    clusters: np.ndarray
    groups: np.ndarray
    classes: np.ndarray
    posteriors: np.ndarray | None


def clustered() -> Iterator[Clustered]:
    """Fits the default to each table of `people` and `kinds`."""
    for table in (kinds.read_folder("people") | kinds.read_folder("kinds")).values():
        x = table.drop(columns=["group", "label"])
        classes, names = pd.factorize(table["label"])
        model = fair.fit(jax.random.key(0), x, table["group"], {"k": len(names)})
        groups = pd.factorize(table["group"], use_na_sentinel=False)[0]
        yield Clustered(fair.assign(model, x).argmax(1), groups, classes, posteriors(model, x))


def _errors(rng: np.random.Generator, table: Clustered, labels: int | None) -> dict:
    """The finding "errors" of a review of the population, or with None of the whole table."""
    drawn, weights = np.arange(len(table.clusters)), None
    if labels:
        population = np.tile(drawn, -(-POPULATION // len(drawn)))
        places, weights = review.draw(
            rng, table.clusters[population], table.groups[population], labels
        )
        drawn = population[places]
    sample = rows.read(
        table.clusters[drawn], table.groups[drawn], table.classes[drawn], None, weights
    )
    return errors.by_group(rng, sample)


def reviews() -> str:
    """Tables of how often a review's intervals hold the truth, and how often it finds a gap."""
    rng = np.random.default_rng(0)
    records = []
    for place, table in enumerate(clustered()):
        truth = {group["group"]: group["rate"] for group in _errors(rng, table, None)["groups"]}
        cells = len({*zip(table.clusters, table.groups, strict=True)})
        for labels in (count for count in LABELS if count >= cells):
            for _ in range(DRAWS):
                for group in _errors(rng, table, labels)["groups"]:
                    low, high = group["interval"]
                    records.append(
                        (labels, place, low <= truth[group["group"]] <= high, high - low)
                    )
    runs = pd.DataFrame(records, columns=["labels", "table", "covers", "width"])
    by_table = runs.groupby(["labels", "table"]).mean().groupby("labels")
    coverage = [
        [
            str(labels),
            str(len(of)),
            f"{of['covers'].mean():.1%}",
            f"{of['covers'].min():.1%}",
            f"{100 * of['width'].median():.0f} points",
        ]
        for labels, of in by_table
    ]
    header = ["labels", "tables", "covers the truth", "on the worst table", "median width"]
    power = [
        [str(labels), *(f"{_power(rng, labels, gap):.0%}" for gap in GAPS)] for labels in LABELS
    ]
    gaps = [f"{100 * gap:.0f} points" if gap else "no gap" for gap in GAPS]
    return f"{tables.markdown(header, coverage)}\n\n{tables.markdown(['labels', *gaps], power)}"


def _power(rng: np.random.Generator, labels: int, gap: float) -> float:
    """How often a gap is found for a tenth of the people, where 15% of the others are misplaced."""
    groups = (np.arange(POPULATION) % 10 == 0).astype(int)
    classes = rng.integers(4, size=POPULATION)
    ranks = pd.Series(rng.random(POPULATION)).groupby(groups).rank(pct=True).to_numpy()
    is_wrong = ranks <= 0.15 + gap * groups
    table = Clustered(
        (classes + is_wrong * rng.integers(1, 4, POPULATION)) % 4, groups, classes, None
    )
    return float(
        np.mean([_errors(rng, table, labels)["gap"]["interval"][0] > 0 for _ in range(4 * DRAWS)])
    )


def unmixed() -> str:
    """A table of the error in a made-up outcome's mean, which depends on the true class alone."""
    rng = np.random.default_rng(0)
    records = []
    for table in clustered():
        if table.posteriors is None:
            continue
        k = table.posteriors.shape[1]
        sample = outcomes.Sample(table.clusters, np.ones(len(table.clusters)), k)
        matched = quality.best_matching(quality.contingency(table.clusters, table.classes))
        used = np.unique(table.clusters)
        unmixings = np.eye(k), outcomes.unmixing(sample, table.posteriors)
        gaps = []
        for means in rng.normal(size=(DRAWS, k)):
            values = means[table.classes] + rng.normal(size=len(table.classes))
            estimates = [outcomes.means(sample, values, unmixing).value for unmixing in unmixings]
            gaps.append(
                [np.abs(estimate[used] - means[matched[used]]).mean() for estimate in estimates]
            )
        records.append(np.mean(gaps, 0))
    plain, allowing = np.transpose(records)
    lines = [
        ["as assigned", f"{plain.mean():.3f}", f"{np.sum(plain < allowing)} of {len(plain)}"],
        [
            "allowing for overlap",
            f"{allowing.mean():.3f}",
            f"{np.sum(allowing < plain)} of {len(plain)}",
        ],
    ]
    return tables.markdown(["", "mean absolute error", "tables on which it is nearer"], lines)


def main(arguments: list[str]) -> None:
    sections = {"review": reviews, "outcomes": unmixed}
    if len(arguments) != 2 or arguments[1] not in sections:
        raise app.UsageError(f"Name one of {', '.join(sections)}.")
    with silenced():
        print(sections[arguments[1]]())


if __name__ == "__main__":
    app.run(main)
