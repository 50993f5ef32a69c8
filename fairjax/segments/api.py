"""`publish` and its simulations, which read rows; and `Publication`, which never does."""

import dataclasses
import functools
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
from fairjax.segments import deployment, lloyd, measurement, people, queries, reading, ward
from fairjax.segments.lloyd import Segments
from fairjax.segments.measurement import Measured
from fairjax.segments.queries import Linear
from fairjax.segments.reading import Public
from fairjax.segments.scales import Answer, Scales

MOST_SEGMENTS = 50


class Released(NamedTuple):
    """All that the noise lets out: the segments, and their measurement.

    Attributes:
        scales: The columns' scales, from noisy histograms.
        centers: [k, p] the segments' centers, in standardized numbers and levels' shares.
        rule: The k segments' scores. A row joins the segment of its lowest score.
        measured: Each segment's noisy counts and sums.
    """

    scales: Scales
    centers: Array
    rule: Linear
    measured: Measured

    @property
    def counts(self) -> Array:
        """[k, groups + 1] noisy numbers of rows, with the last column for rows without a group."""
        return self.measured.counts

    @property
    def count_deviation(self) -> Array:
        """[] the standard deviation of the noise in each of `counts`."""
        return self.measured.count_deviation


@dataclasses.dataclass(frozen=True, eq=False)
class Publication:
    """A table's segments, all of which may be published.

    Attributes:
        public: What the schema says.
        released: The noisy arrays.
        privacy: The guarantee; the content of privacy.json.
        min_ratio: The least selection ratio that passes the verdict.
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
        segments = Segments(self.released.scales, self.released.centers, self.released.rule)
        model = deployment.model_of(self.public, segments, self.min_ratio)
        shares = (self.sizes + 1e-9) / np.sum(self.sizes + 1e-9)
        rounded = tuple(shares.astype(float).round(3).tolist())
        info = dataclasses.replace(model.info, shares=rounded, is_safe=self.privacy["private"])
        return dataclasses.replace(model, info=info)

    @property
    def tree(self) -> hierarchy.Tree:
        """Ward's merges of the segments. A union of balanced segments is balanced."""
        linkage = ward.linkage(np.asarray(self.released.centers), self.sizes + 1)
        return hierarchy.Tree(linkage, tuple(range(len(self.sizes))), self.privacy)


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

    Returns:
        The segments' scorecard, sizes, tree and guarantee, all of which may be published.

    Raises:
        InputError: If the terms, the schema or the table are refused. No ε has then been spent.
        BudgetError: If the budget can't take the release.

    >>> bounds = {"minimum": -9, "maximum": 9}
    >>> schema = {"fields": [{"name": "a", "type": "number", "constraints": bounds}]}
    >>> publication = segments.publish({"a": x[:, 0]}, schema, k=2, epsilon=1.0, delta=1e-6)
    >>> fair.assign(publication.model, {"a": [0.5]}).shape
    (1, 2)
    """
    terms = checked_terms(k, epsilon, delta, min_ratio, person)
    public = reading.public_of(schema, sensitive)
    frame = private_values(x, public, person, one_row_each)
    return of_values(frame, public, k, terms, min_ratio, budget)


@stages.stage("Reading")
def private_values(x: Any, public: Public, person: str | None, one_row_each: bool) -> pd.DataFrame:
    """Reads a table's values by the schema, with one row for each person. It spends no ε.

    Args:
        x: A `Table` or a frame.
        public: What the schema says.
        person: The column that tells people apart, if any. Only each one's first row is kept.
        one_row_each: Go on without `person`, though a column that looks like an id repeats.

    Returns:
        The private values of the features and the groups.

    Raises:
        InputError: If the table does not fit the schema, or an id of people repeats.
    """
    table = reading.checked_table(x, public.schema)
    table = people.one_row_each(table, public.schema, person, one_row_each)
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
    """Charges the budget, and releases the segments of values that have been read.

    Args:
        frame: From `private_values`.
        public: What the schema says.
        k: The number of segments.
        terms: From `checked_terms`.
        min_ratio: The least selection ratio that passes.
        budget: An account, or its file. It is charged before any noise is drawn.

    Returns:
        The publication, with secure noise.
    """
    guarantee.check_private(terms)
    answer = gaussian.Secure(terms.epsilon, terms.delta)
    release_id = secrets.token_hex(16)
    if budget is not None:
        Budget(budget).spend(terms, release_id)
    with budgets.after_charge(budget, terms):
        released = jax.device_get(release(jax.random.key(0), frame, public, k, answer, min_ratio))
    privacy = guarantee.statement(
        terms, noise.SECURE_NOISE, is_intact=True, release_id=release_id, subject="table"
    )
    return Publication(public, released, privacy | {"rho": answer.rho}, min_ratio)


def release(
    key: Array, frame: pd.DataFrame, public: Public, k: int, answer: Answer, min_ratio: float = 0.8
) -> Released:
    """Searches for segments, and then measures them by the very rule that is deployed.

    Args:
        key: Seeds the search, and need not be secret.
        frame: From `private_values`.
        public: What the schema says.
        k: The number of segments.
        answer: Adds the noise to each query. The queries' shares add up to its whole budget.
        min_ratio: The selection ratio to reach.

    Returns:
        The noisy arrays.
    """
    rows = jax.device_put(queries.chunked(reading.rows_of(frame, public)))
    segments = lloyd.search(key, rows, public, k, answer, min_ratio)
    assign = functools.partial(deployment.clusters_of, frame, public)
    if isinstance(segments.centers, jax.core.Tracer):  # The deployed rule runs on the host.
        shape = jax.ShapeDtypeStruct((len(frame),), np.int32)
        clusters = jax.pure_callback(assign, shape, segments, vmap_method="sequential")
    else:
        clusters = assign(segments)
    clusters = jax.numpy.pad(clusters, (0, rows.groups.size - len(frame)), constant_values=-1)
    shares = lloyd.shares_of(public)
    measured = measurement.measure(
        rows,
        clusters.reshape(rows.groups.shape),
        public,
        k,
        answer,
        count_share=shares["audit"],
        profile_share=shares["profiles"],
    )
    return Released(segments.scales, segments.centers, segments.rule, measured)


def simulate(
    key: Array, x: Any, schema: Any, k: int, epsilon: float, delta: float, *, sensitive: Any = None
) -> Publication:
    """Runs `publish` with noise from a key, for experiments. It protects nothing.

    Args:
        key: Draws the noise, and seeds the search.
        x: A table.
        schema: A Table Schema, or its file, as for `publish`.
        k: The number of segments.
        epsilon: The ε whose noise is simulated.
        delta: The δ whose noise is simulated.
        sensitive: The columns whose groups are balanced; by default the schema's, if any.

    Returns:
        A publication that is marked as not private.
    """
    released = simulate_arrays(key, x, schema, k, epsilon, delta, sensitive=sensitive)
    terms = checked_terms(k, epsilon, delta)
    privacy = guarantee.statement(
        terms, noise.SIMULATED_NOISE, is_intact=False, release_id=None, subject="table"
    )
    return Publication(reading.public_of(schema, sensitive), jax.device_get(released), privacy)


def simulate_arrays(
    key: Array, x: Any, schema: Any, k: int, epsilon: Any, delta: float, *, sensitive: Any = None
) -> Released:
    """Runs `simulate` as far as its noisy arrays. It jits, and vmaps over the key and ε.

    Args:
        key: Draws the noise, and seeds the search.
        x: A table.
        schema: A Table Schema, or its file, as for `publish`.
        k: The number of segments.
        epsilon: The ε whose noise is simulated.
        delta: The δ whose noise is simulated.
        sensitive: The columns whose groups are balanced; by default the schema's, if any.

    Returns:
        The noisy arrays, as a pytree.
    """
    checked_terms(k, 1.0 if isinstance(epsilon, jax.core.Tracer) else epsilon, delta)
    public = reading.public_of(schema, sensitive)
    noise_key, search_key = jax.random.split(key)
    frame = private_values(x, public, None, one_row_each=True)
    return release(search_key, frame, public, k, gaussian.Simulated(noise_key, epsilon, delta))


def checked_terms(
    k: int,
    epsilon: float,
    delta: float,
    min_ratio: float = 0.8,
    person: str | None = None,
    most: int = MOST_SEGMENTS,
) -> guarantee.Terms:
    """Checks the numbers of a table's release.

    Args:
        k: The number of segments.
        epsilon: The ε of (ε, δ)-differential privacy.
        delta: The δ of (ε, δ)-differential privacy.
        min_ratio: The least selection ratio that passes.
        person: The column that tells people apart, if any.
        most: The largest k.

    Returns:
        The terms, whose unit is a person if `person` is given, and else a row.

    Raises:
        InputError: If there is no release for these numbers.
    """
    check_ratio(min_ratio)
    guarantee.check_epsilon(epsilon, 1.0)
    if not (isinstance(k, int | np.integer) and 2 <= k <= most):
        raise InputError(f"k is {k}. Give a whole number from 2 to {most}.")
    if not (guarantee.checked_delta(delta) >= 1e-30 and epsilon >= 1e-6):
        raise InputError("Gaussian noise needs an ε from 1e-6, and a δ above zero, such as 1e-6.")
    unit = guarantee.ROW if person is None else "person"
    return guarantee.Terms(unit, float(epsilon), 1.0, float(delta))
