"""`publish`, its simulation, and what is made of a release. Only the first two read rows."""

import dataclasses
import itertools
import secrets
from typing import Any

import jax
import numpy as np
from jax import Array

from fairjax import fair, hierarchy
from fairjax._runtime import stages
from fairjax._runtime.storage import PathLike
from fairjax.errors import InputError
from fairjax.fair.core import kmeans
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.plan import resolve
from fairjax.metrics.findings import check_ratio
from fairjax.privacy import gaussian, guarantee, noise
from fairjax.privacy.budget import Budget
from fairjax.segments import lloyd, queries, reading
from fairjax.segments.lloyd import Released
from fairjax.segments.reading import Public

MOST_SEGMENTS = 50


@dataclasses.dataclass(frozen=True, eq=False)
class Publication:
    """A table's segments, all of which may be published.

    Attributes:
        public: What the schema says.
        released: The noisy arrays.
        privacy: The guarantee; the content of privacy.json.
        min_ratio: Of the verdict.
    """

    public: Public = dataclasses.field(repr=False)
    released: Released = dataclasses.field(repr=False)
    privacy: dict[str, Any]
    min_ratio: float = 0.8

    @property
    def sizes(self) -> np.ndarray:
        """[k] noisy numbers of rows."""
        return np.maximum(np.sum(self.released.counts, 1), 0)

    @property
    def model(self) -> fair.Model:
        """The scorecard, for `fair.assign` and `fair.to_sql`. It never reads the group."""
        (known, centers, rule, *_), table = self.released, _preprocessor(self.public, self.released)
        k, points = len(centers), np.asarray(centers - known.mean, float)
        span = kmeans.span_of(points)
        unit = float(known.variance * k / len(span)) ** 0.5
        # The prices are what the rule adds to the squared distance from each center.
        places, bias = points @ span, rule.bias + known.mean @ rule.slopes
        slopes, bias = rule.slopes + 2 * span @ places.T, bias - np.square(places).sum(1)
        pricing = {"prices": np.eye(k) / unit**2, "linear": {"slopes": slopes, "bias": bias}}
        arrays = {"span": span / unit}, kmeans.RADIUS * places / unit, pricing
        variables, centers, pricing = jax.tree.map(np.float32, arrays)
        config = {"k": k, "method": "kmeans", "min_ratio": self.min_ratio, "one_scale": False}
        names, sizes = self.public.group_names or ("all",), self.sizes + 1e-9
        return fair.Model(
            resolve(config, np.empty((k, 1)), len(names)),
            names,
            table,
            variables,
            centers,
            sensitive=tuple(field.name for field in self.public.groups),
            pricing=pricing,
            shares=tuple((sizes / sizes.sum()).astype(float).round(3).tolist()),
        )

    @property
    def tree(self) -> hierarchy.Tree:
        """Ward's merges of the segments. A union of balanced segments is balanced."""
        centers, sizes = [*np.asarray(self.released.centers, float)], [*self.sizes + 1.0]
        leaves, left, rows, total = [1] * len(sizes), [*range(len(sizes))], [], 0.0

        def cost(pair: tuple[int, int]) -> float:
            a, b = pair
            return np.square(centers[a] - centers[b]).sum() / (1 / sizes[a] + 1 / sizes[b])

        while len(left) > 1:
            a, b = min(itertools.combinations(left, 2), key=cost)
            total += cost((a, b)) / (self.sizes + 1).sum() + 1e-6
            centers.append(np.average([centers[a], centers[b]], 0, [sizes[a], sizes[b]]))
            sizes.append(sizes[a] + sizes[b])
            leaves.append(leaves[a] + leaves[b])
            left = [*sorted({*left} - {a, b}), len(sizes) - 1]
            rows.append([a, b, round(total, 6), leaves[-1]])
        return hierarchy.Tree(np.array(rows, float), tuple(range(len(self.sizes))), self.privacy)


def publish(
    x: Any,
    schema: Any,
    k: int,
    epsilon: float,
    delta: float,
    *,
    sensitive: Any = None,
    min_ratio: float = 0.8,
    budget: Budget | PathLike | None = None,
) -> Publication:
    """Releases k segments of a table under (ε, δ), for neighbors that add or remove one row.

    The noise is drawn exactly, from the operating system's entropy. Each call spends ε again.
    Warnings tell how many cells were missing, unreadable, unlisted or clipped, and a table with no
    rows, or with a column that is mostly unread, is refused. Neither is private.

    Args:
        x: A table with one row for each person.
        schema: Public: a Table Schema, or its file, with each number's bounds and each category's
            values. Nothing is inferred from the rows.
        k: The number of segments.
        epsilon: The privacy loss; smaller is more private.
        delta: Far below 1 / the number of rows, such as 1e-6.
        sensitive: The columns whose groups are balanced; by default the schema's, if any.
        min_ratio: For the verdict.
        budget: An account, or its file. It is charged before any noise is drawn.

    >>> bounds = {"minimum": -9, "maximum": 9}
    >>> schema = {"fields": [{"name": "a", "type": "number", "constraints": bounds}]}
    >>> publication = segments.publish({"a": x[:, 0]}, schema, k=2, epsilon=1.0, delta=1e-6)
    >>> fair.assign(publication.model, {"a": [0.5]}).shape
    (1, 2)
    """
    checked_terms(k, epsilon, delta, min_ratio)
    return of_table(x, reading.public_of(schema, sensitive), k, epsilon, delta, min_ratio, budget)


@stages.stage("Finding private segments")
def of_table(
    x: Any,
    public: Public,
    k: int,
    epsilon: float,
    delta: float,
    min_ratio: float,
    budget: Budget | PathLike | None,
) -> Publication:
    """`publish`, of a `Table` or any frame, by a schema that has been checked."""
    terms = checked_terms(k, epsilon, delta, min_ratio)
    guarantee.check_private(terms)
    rows, release_id = queries.chunked(reading.rows_of(x, public)), secrets.token_hex(16)
    answer = gaussian.Secure(terms.epsilon, terms.delta)
    if budget is not None:
        Budget(budget).spend(terms, release_id)
    released = lloyd.release(jax.random.key(0), jax.device_put(rows), public, k, answer)
    privacy = guarantee.statement(terms, noise.SECURE_NOISE, True, release_id) | {"rho": answer.rho}
    return Publication(public, jax.device_get(released), privacy, min_ratio)


def simulate(
    key: Array, x: Any, schema: Any, k: int, epsilon: float, delta: float, *, sensitive: Any = None
) -> Publication:
    """`publish` with noise from a key, for experiments. It protects nothing."""
    released = simulate_arrays(key, x, schema, k, epsilon, delta, sensitive=sensitive)
    terms = checked_terms(k, epsilon, delta)
    privacy = guarantee.statement(terms, noise.SIMULATED_NOISE, False, None)
    return Publication(reading.public_of(schema, sensitive), jax.device_get(released), privacy)


def simulate_arrays(
    key: Array, x: Any, schema: Any, k: int, epsilon: Any, delta: float, *, sensitive: Any = None
) -> Released:
    """The noisy arrays of `simulate`. It jits, and vmaps over the key and ε."""
    checked_terms(k, 1.0 if isinstance(epsilon, jax.core.Tracer) else epsilon, delta)
    public, (noise_key, search_key) = reading.public_of(schema, sensitive), jax.random.split(key)
    rows = jax.device_put(queries.chunked(reading.rows_of(x, public)))
    return lloyd.release(search_key, rows, public, k, gaussian.Simulated(noise_key, epsilon, delta))


def checked_terms(k: int, epsilon: float, delta: float, min_ratio: float = 0.8) -> guarantee.Terms:
    """Refuses numbers for which there is no release."""
    check_ratio(min_ratio)
    guarantee.check_epsilon(epsilon, 1.0)
    if not (isinstance(k, int | np.integer) and 2 <= k <= MOST_SEGMENTS):
        raise InputError(f"k is {k}. Give a whole number from 2 to {MOST_SEGMENTS}.")
    if not (guarantee.checked_delta(delta) >= 1e-30 and epsilon >= 1e-6):
        raise InputError("Gaussian noise needs an ε from 1e-6, and a δ above zero, such as 1e-6.")
    return guarantee.Terms(guarantee.ROW, float(epsilon), 1.0, float(delta))


def _preprocessor(public: Public, released: Released) -> TablePreprocessor:
    """The encoder that read the rows, with the released scales in place of the public ones."""
    known, columns = released.scales, []
    for place, column in enumerate(public.columns[: len(public.numbers)]):
        low, high = column.limits
        mean = low + column.scale * int(known.means[place])
        scale = column.scale * float(known.deviations[place])
        reach = queries.FARTHEST * scale
        middles = mean + scale * np.asarray(known.values[place], float)
        columns.append(
            dataclasses.replace(
                column,
                scale=scale,
                mean=mean,
                median=mean,
                limits=(max(low, mean - reach), min(high, mean + reach)),
                usual=_usual_sizes(middles, np.asarray(known.chances[place], float)),
            )
        )
    shares = np.split(known.mean, np.cumsum([len(columns), *public.widths])[:-1])[1:]
    for column, own in zip(public.columns[len(columns) :], shares, strict=True):
        columns.append(dataclasses.replace(column, shares=tuple(own.tolist())))
    return TablePreprocessor(tuple(columns), public.schema)


def _usual_sizes(middles: np.ndarray, chances: np.ndarray) -> tuple[float, ...]:
    """`Column.usual` from a noisy histogram. The ends reach a bin further, as bins are coarse."""
    sizes, places = np.unique(np.abs(middles[chances > 0]), return_inverse=True)
    below = np.cumsum(np.bincount(places, chances[chances > 0]))
    low, median, high = np.searchsorted(below, np.array([0.01, 0.5, 0.99]) * below[-1])
    padded = np.concatenate([[0], sizes, 2 * sizes[-1:]])
    usual = padded[[low, median + 1, high + 2]]
    return tuple(float(f"{size:.3g}") for size in usual) if usual[1] > 0 else ()
