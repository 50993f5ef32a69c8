"""`publish`, its simulation, and what is made of a release. Only the first two read rows."""

import dataclasses
import functools
import itertools
import secrets
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array

from fairjax import fair, hierarchy
from fairjax._runtime import stages
from fairjax._runtime.storage import PathLike
from fairjax.errors import InputError
from fairjax.metrics.findings import check_ratio
from fairjax.privacy import budget as budgets
from fairjax.privacy import gaussian, guarantee, noise
from fairjax.privacy.budget import Budget
from fairjax.segments import deployment, lloyd, measurement, people, queries, reading
from fairjax.segments.lloyd import Segments
from fairjax.segments.measurement import Measured
from fairjax.segments.queries import Linear
from fairjax.segments.reading import Public
from fairjax.segments.scales import Answer, Scales

MOST_SEGMENTS = 50


class Released(NamedTuple):
    """All that the noise lets out: the attributes of `Segments`, and their measurement."""

    scales: Scales
    centers: Array
    rule: Linear
    measured: Measured

    @property
    def counts(self) -> Array:
        """[k, groups + 1] noisy numbers of rows, the last of those without a group."""
        return self.measured.counts

    @property
    def count_deviation(self) -> Array:
        """[] of the noise in each of those."""
        return self.measured.count_deviation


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
        model = deployment.model_of(self.public, Segments(*self.released[:3]), self.min_ratio)
        shares = (self.sizes + 1e-9) / np.sum(self.sizes + 1e-9)
        rounded = tuple(shares.astype(float).round(3).tolist())
        return dataclasses.replace(model, shares=rounded, is_safe=self.privacy["private"])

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
    person: str | None = None,
    one_row_each: bool = False,
) -> Publication:
    """Releases k segments of a table under (ε, δ), which hide any one row, or any one `person`.

    The noise is drawn exactly, from the operating system's entropy. Each call spends ε again.
    Warnings tell how many cells were missing, unreadable, unlisted or clipped, and a table with no
    rows, or with a column that is mostly unread, is refused. Neither is private.

    Args:
        x: A table.
        schema: Public: a Table Schema, or its file, with each number's bounds and each category's
            values. Nothing is inferred from the rows.
        k: The number of segments.
        epsilon: The privacy loss; smaller is more private.
        delta: Far below 1 / the number of rows, such as 1e-6.
        sensitive: The columns whose groups are balanced; by default the schema's, if any.
        min_ratio: The least ratio that passes. Segments that reach it anyway get no prices.
        budget: An account, or its file. It is charged before any noise is drawn.
        person: The column that tells people apart. Only each one's first row is used.
        one_row_each: Go on without `person`, though a column that looks like an id repeats.

    >>> bounds = {"minimum": -9, "maximum": 9}
    >>> schema = {"fields": [{"name": "a", "type": "number", "constraints": bounds}]}
    >>> publication = segments.publish({"a": x[:, 0]}, schema, k=2, epsilon=1.0, delta=1e-6)
    >>> fair.assign(publication.model, {"a": [0.5]}).shape
    (1, 2)
    """
    terms = checked_terms(k, epsilon, delta, min_ratio, person)
    public = reading.public_of(schema, sensitive)
    return of_values(
        private_values(x, public, person, one_row_each), public, k, terms, min_ratio, budget
    )


@stages.stage("Reading")
def private_values(x: Any, public: Public, person: str | None, one_row_each: bool) -> pd.DataFrame:
    """The values of a `Table` or a frame, with one row for each person; or a refusal."""
    table = reading.checked_table(x, public)
    if person is not None:
        table = people.first_rows(table, person)
    elif not one_row_each:
        people.check_one_row_each(table, public)
    return reading.read(table, public)


@stages.stage("Finding private segments")
def of_values(
    frame: pd.DataFrame,
    public: Public,
    k: int,
    terms: guarantee.Terms,
    min_ratio: float,
    budget: Budget | PathLike | None,
) -> Publication:
    """`publish`, of what `private_values` gives."""
    guarantee.check_private(terms)
    answer, release_id = gaussian.Secure(terms.epsilon, terms.delta), secrets.token_hex(16)
    if budget is not None:
        Budget(budget).spend(terms, release_id)
    with budgets.after_charge(budget, terms):
        released = jax.device_get(release(jax.random.key(0), frame, public, k, answer, min_ratio))
    privacy = guarantee.statement(terms, noise.SECURE_NOISE, True, release_id, of_table=True)
    return Publication(public, released, privacy | {"rho": answer.rho}, min_ratio)


def release(
    key: Array, frame: pd.DataFrame, public: Public, k: int, answer: Answer, min_ratio: float = 0.8
) -> Released:
    """Searches for segments, and then measures them by the very rule that is deployed."""
    rows = jax.device_put(queries.chunked(reading.rows_of(frame, public)))
    segments = lloyd.search(key, rows, public, k, answer, min_ratio)
    place = functools.partial(deployment.clusters_of, frame, public)
    if isinstance(segments.centers, jax.core.Tracer):
        shape = jax.ShapeDtypeStruct((len(frame),), np.int32)
        clusters = jax.pure_callback(place, shape, segments, vmap_method="sequential")
    else:
        clusters = place(segments)
    clusters = jax.numpy.pad(clusters, (0, rows.groups.size - len(frame)), constant_values=-1)
    shares = lloyd.shares_of(public)
    measured = measurement.measure(
        rows,
        clusters.reshape(rows.groups.shape),
        public,
        k,
        answer,
        (shares["audit"], shares["profiles"]),
    )
    return Released(segments.scales, segments.centers, segments.rule, measured)


def simulate(
    key: Array, x: Any, schema: Any, k: int, epsilon: float, delta: float, *, sensitive: Any = None
) -> Publication:
    """`publish` with noise from a key, for experiments. It protects nothing."""
    released = simulate_arrays(key, x, schema, k, epsilon, delta, sensitive=sensitive)
    terms = checked_terms(k, epsilon, delta)
    privacy = guarantee.statement(terms, noise.SIMULATED_NOISE, False, None, of_table=True)
    return Publication(reading.public_of(schema, sensitive), jax.device_get(released), privacy)


def simulate_arrays(
    key: Array, x: Any, schema: Any, k: int, epsilon: Any, delta: float, *, sensitive: Any = None
) -> Released:
    """The noisy arrays of `simulate`. It jits, and vmaps over the key and ε."""
    checked_terms(k, 1.0 if isinstance(epsilon, jax.core.Tracer) else epsilon, delta)
    public, (noise_key, search_key) = reading.public_of(schema, sensitive), jax.random.split(key)
    frame = private_values(x, public, None, one_row_each=True)
    return release(search_key, frame, public, k, gaussian.Simulated(noise_key, epsilon, delta))


def checked_terms(
    k: int, epsilon: float, delta: float, min_ratio: float = 0.8, person: str | None = None
) -> guarantee.Terms:
    """Refuses numbers for which there is no release."""
    check_ratio(min_ratio)
    guarantee.check_epsilon(epsilon, 1.0)
    if not (isinstance(k, int | np.integer) and 2 <= k <= MOST_SEGMENTS):
        raise InputError(f"k is {k}. Give a whole number from 2 to {MOST_SEGMENTS}.")
    if not (guarantee.checked_delta(delta) >= 1e-30 and epsilon >= 1e-6):
        raise InputError("Gaussian noise needs an ε from 1e-6, and a δ above zero, such as 1e-6.")
    unit = guarantee.ROW if person is None else "person"
    return guarantee.Terms(unit, float(epsilon), 1.0, float(delta))
