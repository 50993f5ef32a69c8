"""Prices: what a `Rule` adds to a row's squared distance from each center.

They are the Lagrange multipliers of demands on balance and on the clusters' sizes, so a row that
takes its cheapest cluster meets those demands without knowing of any other row.
"""

import dataclasses
from typing import NamedTuple, Self

import numpy as np

from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray
from fairjax.fair.pytrees import pytree


@pytree
class GroupNetworks:
    """A few small networks, whose mean estimates a row's group. Each array's first axis is theirs.

    Attributes:
        bias: [networks, groups].
        direct: [networks, p, groups] weights that skip the hidden layer.
        hidden: [networks, p, width].
        hidden_bias: [networks, width].
        output: [networks, width, groups].
    """

    bias: AnyArray
    direct: AnyArray
    hidden: AnyArray
    hidden_bias: AnyArray
    output: AnyArray

    def logits(self, x: AnyArray) -> AnyArray:
        """Returns [..., n, groups] logits of [n, p] rows, with any axis of the networks first."""
        xp = array_api.namespace(self, x)
        x = xp.arcsinh(x)  # Or one outlying value would make the estimate certain.
        hidden = x @ self.hidden + self.hidden_bias[..., None, :]
        hidden = xp.where(hidden > 0, hidden, 0)
        return hidden @ self.output + x @ self.direct + self.bias[..., None, :]

    def __call__(self, x: AnyArray) -> AnyArray:
        """Returns [n, groups] probabilities of [n, p] rows."""
        return array_api.softmax(self.logits(x)).mean(0)


class Steps(NamedTuple):
    """For each step, its [steps] entry of a row, its [steps] cut, and the [steps, k] amounts."""

    entries: np.ndarray
    cuts: np.ndarray
    amounts: np.ndarray


class LinearTerms(NamedTuple):
    """A linear function of a row: base + x @ slopes + by_group[group].

    Attributes:
        base: [k].
        slopes: [p, k], or zero.
        by_group: [groups, k], if the function reads the group.
        steps: What it adds where an entry is above a cut, if it has bands.
    """

    base: np.ndarray
    slopes: AnyArray = 0.0
    by_group: np.ndarray | None = None
    steps: Steps | None = None


@pytree
class Prices:
    """The base of the kinds of price. The first axis of `values` is the cluster's."""

    values: AnyArray

    def __call__(self, x: AnyArray, groups: AnyArray) -> AnyArray:
        """Prices each cluster for each row.

        Args:
            x: [n, p] prepared rows, with blanks filled.
            groups: [n] group indices, which only `GroupPrices` reads.

        Returns:
            [n, k] or [k] prices, in units of unscaled squared distance.
        """
        raise NotImplementedError

    def linear_terms(self) -> LinearTerms | None:
        """Returns the prices as a linear function, if they are one."""
        return None

    def reordered(self, order: np.ndarray) -> Self:
        """Returns the prices under which cluster c is the former cluster order[c]."""
        return dataclasses.replace(self, values=self.values[order])


@pytree
class FlatPrices(Prices):
    """[k] prices that are the same for every row. They keep clusters from being too small."""

    def __call__(self, x: AnyArray, groups: AnyArray) -> AnyArray:
        return self.values

    def linear_terms(self) -> LinearTerms:
        return LinearTerms(self.values.astype(float))


@pytree
class GroupPrices(Prices):
    """[k, groups] prices, of which a row pays those of its group."""

    def __call__(self, x: AnyArray, groups: AnyArray) -> AnyArray:
        return self.values.T[groups]

    def linear_terms(self) -> LinearTerms:
        return LinearTerms(np.zeros(len(self.values)), by_group=self.values.T.astype(float))


@pytree
class LinearPrices(Prices):
    """Prices that are linear in the row: [k, p + 1] slopes, with the intercept last."""

    def __call__(self, x: AnyArray, groups: AnyArray) -> AnyArray:
        return array_api.matmul(x, self.values[:, :-1].T) + self.values[:, -1]

    def linear_terms(self) -> LinearTerms:
        values = self.values.T.astype(float)
        return LinearTerms(values[-1], values[:-1])


@pytree
class BandedPrices(Prices):
    """`LinearPrices` of a row that is extended by steps: 1 where an entry is above a cut, else 0.

    Attributes:
        values: [k, p + steps + 1], with the intercept last.
        entries: [steps] the entry of each step.
        cuts: [steps] its cut.
    """

    entries: AnyArray
    cuts: AnyArray

    def __call__(self, x: AnyArray, groups: AnyArray) -> AnyArray:
        return LinearPrices(self.values)(with_steps(x, self.entries, self.cuts), groups)

    def linear_terms(self) -> LinearTerms:
        terms = LinearPrices(self.values).linear_terms()
        slopes, amounts = np.split(terms.slopes, [-len(self.cuts)])
        return LinearTerms(terms.base, slopes, steps=Steps(self.entries, self.cuts, amounts))


def with_steps(x: AnyArray, entries: AnyArray, cuts: AnyArray) -> AnyArray:
    """Appends to [n, p] filled rows whether each of [steps] entries is above its cut."""
    return array_api.namespace(x, cuts).hstack([x, (x[:, entries] > cuts).astype(x.dtype)])


@pytree
class EstimatedPrices(Prices):
    """[k, groups] prices, weighted by the `networks`' estimate of a row's group."""

    networks: GroupNetworks

    def __call__(self, x: AnyArray, groups: AnyArray) -> AnyArray:
        return array_api.matmul(self.networks(x), self.values.T)
