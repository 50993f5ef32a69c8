"""What every solver returns: a rule that assigns one prepared row at a time."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fairjax.errors import InputError
from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray
from fairjax.fair.embeddings import HOST_ROWS, Corrected, Embedding
from fairjax.fair.objective.assignment import squared_distances, student_t
from fairjax.fair.prices import GroupPrices, LinearTerms, Prices
from fairjax.fair.pytrees import code, pytree
from fairjax.fair.trainer import Hyper

RADIUS = 2.0  # The classical solvers' `embedding_radius`.
USUAL_HYPER = {"embedding_radius": np.float32(RADIUS), "dof": np.float32(1)}

Assignment = Callable[[AnyArray, AnyArray, Hyper], Array]
BatchAssignment = Callable[[np.ndarray, np.ndarray, Any, Mapping[str, Any]], np.ndarray]


@pytree
class Rule:
    """Embeds a row, and gives it Student's t of its squared distances from the centers.

    Attributes:
        embedding: From prepared rows to [n, d] points, which are then scaled by the radius.
        centers: [k, d] cluster centers, at that scale.
        hyper: The numbers that it was fitted with. It reads "embedding_radius" and "dof".
        prices: Added to the squared distances, for balance or for a least size.
        blank_terms: [k, p] what each entry of a row adds to its squared distances when it is at its
            mean. Taking that off for a blank leaves its column out of every distance.
        diagnostics: What the solver measured on its way. Prediction never reads it.
        assign: From `(embeddings, centers, hyper)` to probabilities, in place of Student's t.
        assign_batch: The `balance` of a method that has no rule for single rows.
    """

    embedding: Embedding
    centers: AnyArray
    hyper: Hyper
    prices: Prices | None = None
    blank_terms: AnyArray | None = None
    diagnostics: Any = None
    assign: Assignment | None = code(default=None)
    assign_batch: BatchAssignment | None = code(default=None)

    @property
    def radius(self) -> AnyArray:
        """What embeddings are scaled by. A larger radius makes every row more confident."""
        return self.hyper["embedding_radius"]

    @property
    def needs_groups(self) -> bool:
        """Whether its embedding or its prices read a row's group."""
        return self.embedding.needs_groups or isinstance(self.prices, GroupPrices)

    def probabilities(self, embeddings: AnyArray, x: AnyArray, groups: AnyArray) -> AnyArray:
        """Assigns rows that have been embedded.

        Args:
            embeddings: [n, d] the rows' embeddings, scaled by the radius.
            x: [n, ...] the prepared rows.
            groups: [n] their group indices.

        Returns:
            [n, k] probabilities whose rows sum to one.
        """
        if self.assign:
            return self.assign(embeddings, self.centers, self.hyper)
        return student_t(self.costs(embeddings, x, groups), self.hyper["dof"])

    def costs(self, embeddings: AnyArray, x: AnyArray, groups: AnyArray) -> AnyArray:
        """Returns the [n, k] squared distances with prices added and blanks left out.

        The arguments are those of `probabilities`.
        """
        distances = squared_distances(embeddings, self.centers)
        if self.prices is None and self.blank_terms is None:
            return distances
        x = x.reshape(len(x), -1)
        charges = 0 if self.prices is None else self.prices(array_api.fill_blanks(x), groups)
        if self.blank_terms is not None:
            is_blank = array_api.namespace(x).isnan(x).astype(x.dtype)
            charges = charges - array_api.matmul(is_blank, self.blank_terms.T)
        costs = distances + self.radius**2 * charges
        # Only differences between costs matter, so the cheapest counts as the nearest would.
        return costs - (costs.min(1) - distances.min(1))[:, None]

    def linear_points(self) -> LinearTerms | None:
        """Returns each cluster's points as a linear function of a row, if the rule is one.

        The cluster with most points wins. A blank entry earns its `blank_terms` instead.
        """
        projection = self.embedding.as_projection()
        if self.assign_batch or projection is None:
            return None
        prices = self.prices.linear_terms() if self.prices else LinearTerms(np.zeros(1))
        if prices is None:
            return None
        centers = self.centers.astype(float) / float(self.radius)
        if projection.bias is not None:
            centers -= projection.bias
        return LinearTerms(
            base=-np.square(centers).sum(1) - prices.base,
            slopes=2 * projection.matrix.astype(float) @ centers.T - prices.slopes,
            by_group=None if prices.by_group is None else -prices.by_group,
            steps=prices.steps and prices.steps._replace(amounts=-prices.steps.amounts),
        )

    def with_hyper(self, hyper: Hyper) -> "Rule":
        """Returns the rule under other numbers, with its centers at their radius."""
        centers = self.centers / self.radius * hyper["embedding_radius"]
        return dataclasses.replace(self, centers=centers, hyper=dict(hyper))

    def uncorrected(self) -> "Rule | None":
        """Returns the rule without its correction for equal confidence, if it has one."""
        if not isinstance(self.embedding, Corrected):
            return None
        return dataclasses.replace(self, embedding=self.embedding.start)

    def reordered(self, order: np.ndarray) -> "Rule":
        """Returns the rule whose cluster c is this rule's cluster order[c]."""
        return dataclasses.replace(
            self,
            centers=self.centers[order],
            prices=self.prices and self.prices.reordered(order),
            blank_terms=None if self.blank_terms is None else self.blank_terms[order],
        )


@jax.default_matmul_precision("highest")
def apply(fitted: Rule, x: Array, groups: Array | None = None) -> Array:
    """Assigns prepared rows. It is pure, and jits, vmaps and differentiates.

    Args:
        fitted: A rule, from a trainer's `finish` or from `model.fitted`.
        x: [n, ...] prepared rows, such as `data.x` or `model.prepare(rows)`.
        groups: [n] indices into the sorted group names, if the rule needs groups.

    Returns:
        [n, k] probabilities whose rows sum to one.

    >>> model = fair.fit(key, x, groups, {"k": 3, "method": "kmeans"})
    >>> jax.jit(fair.apply)(model.fitted, model.prepare(x[:5])).shape
    (5, 3)
    """
    if fitted.assign_batch:
        raise InputError("This method has no rule for single rows. Use fair.assign.")
    if groups is None and fitted.needs_groups:
        raise InputError("This model reads the group to predict. Give each row's group.")
    groups = jnp.zeros(len(x), int) if groups is None else groups
    rule, x, groups = jax.tree.map(jnp.asarray, (fitted, x, groups))
    return rule.probabilities(rule.radius * rule.embedding(x, groups), x, groups)


def embed_on_host(rule: Rule, x: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Embeds any number of prepared rows. Only a network compiles anything.

    Args:
        rule: A rule of NumPy arrays.
        x: [n, ...] prepared rows.
        groups: [n] their group indices.

    Returns:
        [n, d] embeddings, at the scale of the rule's centers.

    Raises:
        InputError: If a row's embedding is not finite.
    """
    embeddings = rule.radius * rule.embedding.on_host(x, groups)
    is_finite = np.isfinite(embeddings).all(1)
    if not is_finite.all():
        raise InputError(
            f"Row {is_finite.argmin()} (counted from 0) lies too far outside the fitted range to "
            "be placed. Check its values, or remove it."
        )
    return embeddings


def apply_on_host(rule: Rule, x: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns the [n, k] probabilities of `apply`, for the arguments of `embed_on_host`."""
    embeddings = embed_on_host(rule, x, groups)
    probs = np.empty((len(x), len(rule.centers)), np.float32)
    for start in range(0, len(x), HOST_ROWS):
        rows = slice(start, start + HOST_ROWS)
        inputs = x[rows].astype(float) if x.ndim == 2 else x[rows]
        probs[rows] = rule.probabilities(embeddings[rows], inputs, groups[rows])
    return probs
