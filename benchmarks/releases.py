"""Whether a release's margins cover the truth, and whether balanced releases are steady.

    python -m benchmarks.releases [--draws=100]

Each draw simulates a release, writes its figures as `fairjax publish` does, and compares them with
those of the same rows under the released model. A true mean is of the values as they are, and not
as the schema's bounds clip them.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import pandas as pd
from absl import app, flags
from sklearn.metrics import adjusted_rand_score

from benchmarks import census
from benchmarks.segments import DELTA, schema_of
from fairjax import fair, metrics, segments
from fairjax.cli import runtime
from fairjax.errors import silenced
from fairjax.report import tables
from fairjax.segments import traits, verdict

ROWS = 20_000
STEADY_ROWS = 3000
STEADY_DRAWS = 48

_DRAWS = flags.DEFINE_integer("draws", 100, "Of the noise, for each table.")


def schema_with(**bounds: tuple[float, float]) -> dict[str, Any]:
    """A public schema of sex, and of numbers with these bounds."""
    sex = {"name": "sex", "type": "string", "constraints": {"enum": ["f", "m"]}}
    numbers = (
        {"name": name, "type": "number", "constraints": {"minimum": low, "maximum": high}}
        for name, (low, high) in bounds.items()
    )
    return {"fields": [sex, *numbers]}


def people() -> Iterator[tuple[str, pd.DataFrame, dict[str, Any], int]]:
    """Each table's name, rows, schema and k."""
    rng = np.random.default_rng(0)
    sex = rng.choice(["f", "m"], ROWS)
    is_senior = rng.random(ROWS) < 0.5
    age = rng.normal(30 + 25 * is_senior, 5)
    hours = rng.normal(np.where(sex == "m", 38, 33), 8)
    guide = pd.DataFrame({"sex": sex, "age": age, "hours": hours}).round()
    bounds = {"age": (16, 90), "hours": (0, 80)}
    yield "the guide's members", guide, schema_with(**bounds), 3
    adult = census.read("Adult")
    yield "Adult", adult, schema_of(adult, "sex"), 5
    paid = guide.assign(income=rng.lognormal(10.5 + 0.3 * is_senior, 0.8))
    for most in (1_000_000, 150_000):
        schema = schema_with(**bounds, income=(0, most))
        yield f"with a log-normal income, bounded at {most:,}", paid, schema, 3
    gaps = guide.assign(hours=guide["hours"].mask(rng.random(ROWS) < 0.4))
    yield "with 40% of the hours missing", gaps, schema_with(**bounds), 3


def _covers(figure: str, margin: str, truth: float) -> bool:
    """Whether a figure of profiles.csv, with its margin, holds the truth."""

    def number(text: str) -> float:
        return float(text.split()[-1].replace(",", "").rstrip("%")) / (100 if "%" in text else 1)

    error = truth - number(figure)
    allowed = number(margin)
    is_low = figure.startswith("at least")
    is_high = figure.startswith("at most")
    return (is_high or error >= -allowed) and (is_low or error <= allowed)


def judged(publication: segments.Publication, table: pd.DataFrame) -> dict[str, list[bool]]:
    """Checks each published figure against the rows, and lists the outcomes by kind of figure."""
    clusters = fair.assign(publication.model, table).argmax(1)
    findings = verdict.findings(publication)
    counts = pd.crosstab(clusters, table["sex"]).reindex(
        range(len(publication.sizes)), fill_value=0
    )
    checks = {
        "counts": [
            *(np.abs(counts.to_numpy() - findings["counts"]) <= findings["count_margin"]).ravel(),
            *(np.abs(counts.sum(axis=1) - findings["sizes"]) <= findings["size_margin"]),
        ],
        "means": [],
        "shares": [],
        "overall": [],
    }
    for trait in traits.profiles(publication):
        column = table[trait.column]
        is_member = clusters == trait.cluster
        if trait.value == "any other" or not is_member.any():
            continue
        values = column == trait.value if trait.value else column
        kind = "shares" if trait.value else "means"
        checks[kind].append(_covers(trait.in_cluster, trait.margin, values[is_member].mean()))
        if trait.cluster == 0 and not trait.value:
            checks["overall"].append(_covers(trait.overall, trait.overall_margin, values.mean()))
    # The hardest rule to judge is one that the rows miss by a hair.
    ratio = metrics.audit(clusters, table["sex"])["selection_ratio"] or 0.0
    strict = dataclasses.replace(publication, min_ratio=ratio + 1e-6)
    checks["false Pass at 0.8"] = [findings["four_fifths"] == "pass" and ratio < 0.8]
    checks["at a rule just missed"] = [verdict.findings(strict)["four_fifths"] == "pass"]
    return checks


def coverage(draws: int) -> str:
    """The share of the figures that are within their margins, and of false Passes."""
    rows = []
    for name, table, schema, k in people():
        by_draw = []
        for seed in range(draws):
            key = jax.random.key(seed)
            publication = segments.simulate(key, table, schema, k, 1.0, DELTA, sensitive="sex")
            by_draw.append(judged(publication, table))
        checks = {kind: np.concatenate([draw[kind] for draw in by_draw]) for kind in by_draw[0]}
        shares = (
            f"{outcomes.mean():.1%}" if len(outcomes) else "-" for outcomes in checks.values()
        )
        rows.append([name, *shares])
    return tables.markdown(["within their margins, at ε = 1", *checks], rows)


def three_classes(seed: int, lean: float, shift: float) -> tuple[pd.DataFrame, np.ndarray]:
    """Clear classes, whose shares of men are `lean` apart. Men's scores have a `shift`."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(3, size=STEADY_ROWS)
    is_man = rng.random(STEADY_ROWS) < 0.5 + lean * (classes - 1)
    columns = {
        "sex": np.where(is_man, "m", "f"),
        "age": rng.normal(28 + 16 * classes, 4),
        "income": rng.normal(np.array([25_000, 55_000, 40_000])[classes], 4000),
        "score": rng.normal(2 + 1.5 * classes + shift * is_man, 0.6),
    }
    return pd.DataFrame(columns), classes


def steadiness() -> str:
    """How many balanced releases lose classes that were nearly balanced already."""
    schema = schema_with(age=(10, 90), income=(0, 100_000), score=(0, 8))
    rows = []
    cases = {
        "even": (0, 0),
        "even, with a feature that tells of sex": (0, 0.3),
        "49%, 50% and 51% men": (0.01, 0),
        "47%, 50% and 53% men": (0.03, 0),
    }
    for name, (lean, shift) in cases.items():
        scores = []
        ratios = []
        for seed in range(STEADY_DRAWS):
            table, classes = three_classes(seed, lean, shift)
            publication = segments.simulate(
                jax.random.key(seed), table, schema, 3, 2.0, DELTA, sensitive="sex"
            )
            scores.append(
                adjusted_rand_score(classes, fair.assign(publication.model, table).argmax(1))
            )
            ratios.append(metrics.audit(classes, table["sex"])["selection_ratio"])
        class_ratios = np.array(ratios, float)
        counts = (
            f"{np.sum(is_missed)} of {STEADY_DRAWS}"
            for is_missed in (np.array(scores) < 0.9, class_ratios < 0.8)
        )
        rows.append(
            [name, f"{np.median(scores):.2f}", *counts, tables.mean_and_spread(class_ratios, 2)]
        )
    header = ["classes", "median index", "under 0.9", "classes that miss 0.8", "the classes' ratio"]
    return tables.markdown(header, rows)


def main(_: list[str]) -> None:
    runtime.cache_compiled_code()
    with silenced():
        print(coverage(_DRAWS.value), steadiness(), sep="\n\n")


if __name__ == "__main__":
    app.run(main)
