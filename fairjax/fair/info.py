"""What a model tells of its own fit. Reports read this, and never guess at a model's kind."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fairjax.fair.data import Data
from fairjax.fair.rule import RADIUS, Rule

EQUAL_CONFIDENCE = (
    "These clusters were optimized for equal confidence: within each cluster, every group should "
    "be assigned as surely as any other."
)
BALANCE = (
    "These clusters were optimized for balance: every group should get into each cluster at nearly "
    "the same rate."
)
NO_GROUPS = "These clusters were made without groups, so no notion of fairness was optimized."
LINEAR_CORRECTION = "A linear correction makes the groups' confidences more alike."
ALIGNED = "The groups' measurements are shifted against each other, and were aligned."
RELEASE = "private segments"  # The `method` in the config of a model from `publish`.

_RELEASED = "They were found from noisy sums, for a release."


class Outcome(NamedTuple):
    """What a search for balance came to, on the rows that were fitted.

    Attributes:
        reached: Whether the ratio is `min_ratio` or more, and no cluster is too small.
        ratio: The selection ratio, among the groups that are large enough to be balanced.
        price: The k-means cost over the cost of plain k-means.
        warnings: What the model's user must know, in sentences.
    """

    reached: bool
    ratio: float
    price: float
    warnings: tuple[str, ...]


class Likelihood(NamedTuple):
    """How well a mixture fits the rows that it was fitted on, as latent class tools report it.

    Attributes:
        rows: The number of rows that the figures are of.
        parameters: The number of free parameters.
        log_likelihood: Of the rows given their groups, after the numbers are transformed.
        bic: parameters × log(rows) - 2 × log_likelihood (Schwarz, 1978). Lower is better.
        entropy: 1 - the posteriors' mean entropy / log(k). It is 1 if every row's class is certain.
    """

    rows: int
    parameters: int
    log_likelihood: float
    bic: float
    entropy: float


@dataclasses.dataclass(frozen=True)
class FitInfo:
    """What was optimized, why, and how it came out.

    Attributes:
        optimized: What the clusters were made for, in a sentence.
        fairness: "confidence" or "balance", if one of our fair methods optimized it.
        choice: What the fit chose for these rows and why, and whether the model reads the group.
        is_plain_kmeans: Whether the clusters are k-means's, so that a comparison would be idle.
        is_aligned: Whether the model undoes a shift between the groups.
        estimates_mixes: Whether it allows for groups that hold the classes unequally.
        shares: Each cluster's share of the fitted rows, if that is known.
        has_small_cell: Whether a group has under ten members in some cluster.
        has_small_cluster: Whether a cluster has under ten members, whose values its center tells.
        is_safe: Whether each of the model's figures and names rests on ten people, or is private.
        warnings: Which demands the clusters miss on the fitted rows, in sentences.
        outcome: How a search for balance came out.
        likelihood: How well a mixture fits.
    """

    optimized: str
    fairness: str | None = None
    choice: str = ""
    is_plain_kmeans: bool = False
    is_aligned: bool = False
    estimates_mixes: bool = False
    shares: tuple[float, ...] = ()
    has_small_cell: bool = False
    has_small_cluster: bool = False
    is_safe: bool = False
    warnings: tuple[str, ...] = ()
    outcome: Outcome | None = None
    likelihood: Likelihood | None = None

    @classmethod
    def of(cls, name: str, optimizes: str, fairness: str | None, **fields: Any) -> "FitInfo":
        """Returns the info of a fit by the `Algorithm` that has these three attributes."""
        return cls(optimizes or f"These clusters come from the method {name}.", fairness, **fields)

    @classmethod
    def of_release(cls, is_balanced: bool, **fields: Any) -> "FitInfo":
        """Returns the info of private segments, with or without balance."""
        if is_balanced:
            choice = f"{_RELEASED} {use_of_group(reads_group=False)}"
            return cls(BALANCE, "balance", choice, **fields)
        optimized = "These are k-means clusters. No notion of fairness was optimized."
        return cls(optimized, None, _RELEASED, **fields)

    def to_json(self) -> dict[str, Any]:
        """Returns the fields as plain JSON."""
        records = {"outcome": self.outcome, "likelihood": self.likelihood}
        return vars(self) | {name: record and record._asdict() for name, record in records.items()}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "FitInfo":
        """The inverse of `to_json`."""
        outcome = fields["outcome"]
        restored = {
            "shares": tuple(fields["shares"]),
            "warnings": tuple(fields["warnings"]),
            "outcome": outcome and Outcome(**outcome | {"warnings": tuple(outcome["warnings"])}),
            "likelihood": fields["likelihood"] and Likelihood(**fields["likelihood"]),
        }
        return cls(**{**fields, **restored})


class Summary(NamedTuple):
    """A finished fit, for its algorithm to describe.

    Attributes:
        rule: The result, with its `diagnostics`.
        data: The training set.
        config: The fields that the algorithm read.
        group_names: The name of each group index.
        counts: [k, groups] the weight of the rows of each group in each cluster.
        reason: Why the algorithm's `settle` chose as it did.
    """

    rule: Rule
    data: Data
    config: Mapping[str, Any]
    group_names: tuple[Any, ...]
    counts: np.ndarray
    reason: str


def use_of_group(reads_group: bool) -> str:
    """Says how a model that has a use for each row's group comes by it."""
    if reads_group:
        return "The model reads each row's group."
    return "The model does not read a row's group, but estimates it from the features."


def config_of_release(k: int, is_balanced: bool, min_ratio: float) -> dict[str, Any]:
    """Returns the few settings that a model of private segments has."""
    return {
        "method": RELEASE,
        "k": k,
        "fairness": "balance" if is_balanced else None,
        "min_ratio": min_ratio,
        "embedding_radius": RADIUS,
        "dof": 1.0,
    }
