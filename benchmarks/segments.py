"""Private segments of Adult and Credit: their cost and their balance on rows that were held out.

    python -m benchmarks.segments [--draws=10] [--epsilons=1]

Each draw takes a random half, and simulated noise at δ = 1e-6. Costs are the squared distances to
each segment's mean, on z-scored columns with categories one-hot, over those of scikit-learn's
k-means. The schemas have the tables' own ranges, rounded outward, which stand for public ones.
diffprivlib gets the true z-scores and their ranges for nothing, and spends no δ.
"""

import itertools
import sys
import warnings
from typing import Any
from unittest import mock

import jax
import numpy as np
import pandas as pd
from absl import app, flags
from sklearn.cluster import KMeans

from benchmarks import census
from fairjax import fair, metrics, segments
from fairjax.cli import runtime
from fairjax.errors import silenced
from fairjax.report import tables

DELTA = 1e-6
GROUPS = {"Adult": "sex", "Credit": "SEX"}


def schema_of(table: pd.DataFrame, group: str) -> dict[str, Any]:
    """Makes a stand-in for a public schema: ranges rounded outward, and lists of values."""
    fields = []
    constraints: dict[str, Any]
    for name, values in table.items():
        if name == group or values.dtype.kind not in "if":
            kind = "string"
            constraints = {"enum": sorted({*values} - {"?"})}
        else:
            step = 10 ** max(int(np.log10(np.ptp(values))) - 1, 0)
            low = int(values.min() // step * step)
            high = int(-(-values.max() // step) * step)
            kind = "number"
            constraints = {"minimum": low, "maximum": high}
        fields.append({"name": name, "type": kind, "constraints": constraints})
    return {"fields": fields}


def peer(points: np.ndarray, train: np.ndarray, k: int, epsilon: float, seed: int) -> np.ndarray:
    """The held-out rows' clusters by diffprivlib's k-means."""
    # Its forests, which are not needed here, no longer load with scikit-learn.
    sys.modules.setdefault("diffprivlib.models.forest", mock.Mock())
    from diffprivlib.models import KMeans as PrivateKMeans

    model = PrivateKMeans(
        k, epsilon=epsilon, bounds=(points.min(0), points.max(0)), random_state=seed
    )
    with warnings.catch_warnings(action="ignore"):
        return model.fit(points[train]).predict(points[~train])


def draw(name: str, k: int, epsilons: list[float], seed: int) -> list[list[Any]]:
    """Measures one split of a table, with one draw of the noise for each ε.

    Args:
        name: The table, as for `census.read`.
        k: The number of segments.
        epsilons: The values of ε to try.
        seed: Draws the split and the noise.

    Returns:
        For each ε, the costs over k-means's of the peer, of our segments and of our balanced
        segments; and the balanced segments' selection ratio.
    """
    table = census.read(name)
    group = GROUPS[name]
    x = table.drop(columns=group)
    train = census.half(len(table), seed)
    points = census.encoded(x)
    key = jax.random.key(seed)
    rows = []
    plain = KMeans(k, n_init=10, random_state=seed).fit(points[train]).predict(points[~train])
    for epsilon in epsilons:
        clusterings = [peer(points.to_numpy(), train, k, epsilon, seed)]
        for data, sensitive in ((x, None), (table, group)):
            schema = schema_of(data, group)
            with silenced():
                publication = segments.simulate(
                    key, data[train], schema, k, epsilon, DELTA, sensitive=sensitive
                )
            clusterings.append(fair.assign(publication.model, x[~train]).argmax(1))
        costs = [
            census.cost(points[~train], clusters) / census.cost(points[~train], plain)
            for clusters in clusterings
        ]
        rows.append(
            [*costs, metrics.audit(clusterings[-1], table[group][~train])["selection_ratio"]]
        )
    return rows


def main(_: list[str]) -> None:
    runtime.cache_compiled_code()
    epsilons = [*map(float, flags.FLAGS.epsilons)]
    rows = []
    for name, k in itertools.product(GROUPS, (5, 10)):
        by_draw = np.array([draw(name, k, epsilons, seed) for seed in range(flags.FLAGS.draws)])
        for epsilon, figures in zip(epsilons, by_draw.transpose(1, 2, 0), strict=True):
            reached = f"{np.sum(figures[-1] >= 0.8)} of {flags.FLAGS.draws}"
            spreads = (tables.mean_and_spread(values, 2) for values in figures)
            rows.append([f"{name}, k = {k}", f"{epsilon:g}", *spreads, reached])
    header = ["cost / k-means's", "ε", "diffprivlib", "fairjax", "balanced by sex", "its ratio"]
    print(tables.markdown([*header, "draws at 0.8"], rows))


if __name__ == "__main__":
    flags.DEFINE_integer("draws", 10, "Of the split and the noise.")
    flags.DEFINE_list("epsilons", ["0.1", "0.5", "1", "4"], "Each gets a row.")
    app.run(main)
