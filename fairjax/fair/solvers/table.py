"""The default for tables and vectors: a classical clustering, with its confidences corrected."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import threadpoolctl
from jax import Array

from fairjax._runtime import stages
from fairjax.fair import algorithm, info
from fairjax.fair.algorithm import DataShape, Settled, Solver, usual_min_size
from fairjax.fair.data import Data
from fairjax.fair.rule import RADIUS, Rule
from fairjax.fair.solvers import correction, graph, kmeans, mixture, multipliers
from fairjax.fair.solvers.mixture import Options
from fairjax.fair.trainer import Hyper

_STARTS = {
    "mixture": "a mixture",
    "kmeans": "k-means",
    "graph": "a graph of neighbors, in which the groups are aligned",
}
_HEAPED = (
    "Most columns are categories or have many equal values, and a mixture would only have split "
    "the rows on those."
)

# On small arrays, threads only wait.
_on_one_thread = threadpoolctl.threadpool_limits.wrap(limits=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class StartSettings(algorithm.Settings):
    """The settings of the classical clustering.

    Attributes:
        start: "mixture", "kmeans" or "graph"; None until `settle` has chosen.
        align_groups: Whether each group has its own offset in the mixture.
        use_group: Whether the mixture reads each row's group when it predicts.
        min_size: The fewest rows in a cluster.
        linear_correction: Whether its confidences are corrected by a linear map.
        mixture: The fields of `mixture.Options`.
    """

    use_group: bool
    min_size: int
    start: str | None = None
    align_groups: bool = True
    linear_correction: bool = False
    mixture: Mapping[str, Any] | None = None

    @property
    def options(self) -> Options:
        """The mixture's options."""
        return Options(**self.mixture or {})


class Start(NamedTuple):
    """What the host prepares: a rule or the mixture's inputs, and the correction's rows."""

    clustering: Rule | mixture.Inputs
    corrected_rows: correction.Sample | None


@_on_one_thread
def fit(key: Array, data: Data, settings: StartSettings, hyper: Hyper) -> Rule:
    """Clusters a table, and makes the groups' confidences alike. It is pure, in NumPy or in JAX.

    Args:
        key: Draws the mixture's starts.
        data: The training set, with the result of `prepare` as its `start`.
        settings: The static settings.
        hyper: The run's numbers. "sinkhorn_weight" scales the correction.

    Returns:
        The rule.
    """
    rule = cluster(key, data.start.clustering, settings).with_hyper(hyper)
    if settings.linear_correction:
        rule = correction.fit(rule, data, data.start.corrected_rows)
    return multipliers.with_min_size(rule, data, settings.min_size)


@stages.stage("Fitting mixtures")
def cluster(key: Array, prepared: Rule | mixture.Inputs, settings: StartSettings) -> Rule:
    """Returns the classical clustering's rule, from the result of `prepare_clustering`."""
    if isinstance(prepared, Rule):
        return prepared
    return mixture.fit(key, prepared, settings.options, settings.use_group)


def prepare(key: Array, data: Data, settings: StartSettings) -> Start:
    """Does on the host what depends on no number in `hyper`. The arguments are as for `fit`."""
    corrected_rows = correction.sample_of(data) if settings.linear_correction else None
    return Start(prepare_clustering(key, data, settings), corrected_rows)


def prepare_clustering(key: Array, data: Data, settings: StartSettings) -> Rule | mixture.Inputs:
    """Runs k-means or spectral clustering, or reads the rows for the mixture."""
    if settings.start == "graph":
        return graph.fit(key, data, settings.k)
    if settings.start == "kmeans":
        return kmeans.fit(
            key, data, settings.k, settings.min_size, kmeans.Effort.as_a_start(settings.k)
        )
    arguments = settings.k, settings.min_size, settings.align_groups, settings.options
    return _on_one_thread(mixture.prepare)(data, *arguments)


def defaults(shape: DataShape) -> dict[str, Any]:
    """Returns the settings for this data."""
    is_ours = shape.recipe != "paper"
    chosen = {
        **dict.fromkeys(("recipe", "sinkhorn_lambda", "kernel_width", "use_group", "mixture")),
        "start": "kmeans" if shape.image_size or not is_ours else None,
        "align_groups": True,
        "linear_correction": True,
        "sinkhorn_weight": 0.5,
        "embedding_radius": RADIUS,
        "min_size": usual_min_size(shape) if is_ours else 0,
        "steps": 0,
    }
    return chosen | {"erase_group": is_ours} if shape.frozen_features else chosen


@_on_one_thread
def settle(data: Data, config: Mapping[str, Any], open_fields: set[str]) -> Settled:
    """Chooses an open `start` by the rows' values, alike for every key."""
    if config["start"]:
        return Settled()
    if config["k"] > mixture.MOST_CLUSTERS:
        return Settled(
            {"start": "kmeans"}, f"A mixture takes up to {mixture.MOST_CLUSTERS} clusters."
        )
    if mixture.strays_from_kmeans(data, config["k"], Options(**config["mixture"])):
        return Settled({"start": "kmeans"}, _HEAPED)
    return Settled({"start": "mixture"})


def describe(summary: info.Summary) -> dict[str, Any]:
    """Returns the fields of `FitInfo` that tell of a table's start and its correction."""
    rule = summary.rule
    config = summary.config
    uncorrected = rule.uncorrected()
    start = (uncorrected or rule).embedding
    is_aligned = False
    likelihood = None
    if isinstance(start, mixture.Mixture):
        is_aligned = mixture.are_shifted(start, summary.data)
        likelihood = mixture.likelihood(start, summary.data)
    is_linear = bool(uncorrected and config["linear_correction"] and not config["steps"])
    return {
        "choice": choice(config["start"], summary.reason, is_linear, is_aligned, rule.needs_groups),
        "is_plain_kmeans": config["start"] == "kmeans" and not uncorrected and not rule.prices,
        "is_aligned": is_aligned,
        "estimates_mixes": is_aligned,
        "likelihood": likelihood,
    }


def choice(start: str, reason: str, is_linear: bool, is_aligned: bool, reads_group: bool) -> str:
    """Says what a table's clusters start from and why, and whether the model reads the group.

    Args:
        start: "mixture", "kmeans" or "graph".
        reason: Why, if the rows decided it.
        is_linear: Whether there is a linear correction.
        is_aligned: Whether the groups were found to be shifted.
        reads_group: Whether prediction reads the group.

    Returns:
        A few sentences.
    """
    sentences = [f"The clusters start from {_STARTS[start]}.", reason]
    if is_linear:
        sentences.append(info.LINEAR_CORRECTION)
    if is_aligned:
        sentences.append(info.ALIGNED)
    if is_aligned or reads_group:
        sentences.append(info.use_of_group(reads_group))
    return " ".join(filter(None, sentences))


SOLVER = Solver(
    "table",
    fit,
    title="Equalized confidence",
    optimizes=info.EQUAL_CONFIDENCE,
    fairness="confidence",
    defaults=defaults,
    structure=StartSettings,
    skips_blanks=True,
    settle=settle,
    start=prepare,
    describe=describe,
)
