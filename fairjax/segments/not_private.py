"""Published segments or topics beside the same without privacy. This reads the true rows."""

from typing import NamedTuple

import jax
import numpy as np

from fairjax import fair, metrics
from fairjax.errors import InputError
from fairjax.fair import array_api, info
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.prediction import groups_in
from fairjax.fair.solvers import kmeans
from fairjax.metrics import quality
from fairjax.schema.table import Table
from fairjax.segments import api, people

_NO_PRIVACY = {"epsilon": 1e4, "delta": 1e-6}  # The noise in a count is then far under one row.


class Comparison(NamedTuple):
    """A release, and the same without privacy, on the true rows.

    Attributes:
        cost: The release's mean squared distance from a row to the mean of its segment.
        plain_cost: The same without privacy.
        total_cost: The same with all rows in one segment.
        agreement: The share of the rows that both put in one segment, under the best matching.
        ratios: The selection ratios of both, if the release has groups.
    """

    cost: float
    plain_cost: float
    total_cost: float
    agreement: float
    ratios: tuple[float, float] | None

    def in_words(self) -> str:
        """Says how far apart the two are."""
        if not 0 < self.plain_cost < self.total_cost:
            return "These rows are too few or too alike for a comparison."
        kept = np.clip((self.total_cost - self.cost) / (self.total_cost - self.plain_cost), 0, 1)
        words = (
            f"This release costs {self.cost / self.plain_cost:.2f} times as much as the same "
            f"without privacy, in squared distance from the rows to their clusters' means. It "
            f"explains {kept:.0%} as much of how the rows differ, and the two put "
            f"{self.agreement:.0%} of the rows in the same cluster."
        )
        if self.ratios:
            words += " Its true selection ratio is {:.2f}, against {:.2f} without privacy.".format(
                *self.ratios
            )
        return words


def check_released(model: fair.Model, folder: object) -> None:
    """Refuses a model that `publish` did not make."""
    if model.config["method"] != info.RELEASE:
        raise InputError(
            f"{folder} was made without privacy, and its report gives its cost. Give a folder "
            "from `fairjax publish` or `fairjax tree`."
        )


def compare(model: fair.Model, table: Table, person: str | None = None) -> Comparison:
    """Makes a release again without noise, and measures both on the true rows.

    Args:
        model: Of published segments, whose search is run again; or of topics, which k-means
            stands beside.
        table: The rows that it was made from.
        person: The column that tells people apart, if the release had one.

    Returns:
        The comparison.
    """
    encoder = model.preprocessor
    assert isinstance(encoder, TablePreprocessor)
    k = len(model.centers)
    table = people.one_row_each(table, encoder.schema, person, True)
    has_value = encoder.read(table.frame).notna().any(axis=1).to_numpy()
    if has_value.sum() < k:
        raise InputError(f"{table} has under {k} rows with a value. Give the release's own data.")
    x = array_api.fill_blanks(model.prepare(table.frame))[has_value]
    ours = fair.assign(model, table.frame).argmax(1)[has_value]
    if encoder.columns[0].is_embedding:
        plain = kmeans.rough_clusters(x, k, restarts=3)
    else:
        simulated = api.simulate(jax.random.key(0), table, encoder.schema, k, **_NO_PRIVACY)
        plain = fair.assign(simulated.model, table.frame).argmax(1)[has_value]

    def cost(clusters: np.ndarray) -> float:
        return float(quality.row_costs(x, clusters).mean())

    def ratio(clusters: np.ndarray) -> float:
        groups = groups_in(table, model.group_fields)[has_value]
        return metrics.audit(clusters, groups)["selection_ratio"] or 0.0

    return Comparison(
        cost=cost(ours),
        plain_cost=cost(plain),
        total_cost=cost(np.zeros_like(ours)),
        agreement=float(
            np.mean(quality.best_matching(quality.contingency(ours, plain))[ours] == plain)
        ),
        ratios=(ratio(ours), ratio(plain)) if model.sensitive else None,
    )
