"""scikit-learn's interface to `fairjax.fair` and `fairjax.hierarchy`, which do all the work."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import jax
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin
from sklearn.base import ClassNamePrefixFeaturesOutMixin as NamedOutputs
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fairjax import fair, hierarchy, segments
from fairjax.errors import InputError
from fairjax.fair import typical_rows
from fairjax.fair.inputs.arrays import are_texts, checked_inputs
from fairjax.hierarchy.api import checked_cut
from fairjax.hierarchy.denoisers.methods import checked_method
from fairjax.hierarchy.graph import nodes_as_given
from fairjax.hierarchy.topology import Roster, names_in
from fairjax.hierarchy.tree import check_k
from fairjax.privacy import guarantee
from fairjax.schema import containers
from fairjax.schema.fields import Schema
from fairjax.schema.table import Table
from fairjax.segments.reading import schema_of_bounds
from fairjax.sweeps import selection

RandomState = int | np.random.RandomState | None


@dataclasses.dataclass(eq=False, repr=False)
class FairClustering(NamedOutputs, ClusterMixin, TransformerMixin, BaseEstimator):
    """Clusters of equal confidence across groups, or balanced ones: `fair.fit` as an estimator.

    `sensitive_features` is each row's group, or the names of those columns of a DataFrame.
    Prediction needs it only if `model_.needs_groups`.

    Args:
        n_clusters: The config's k.
        method: A name in `fair.METHODS`, or a `fair.Method`. By default the config's.
        config: Any other settings, as for `fair.fit`.
        encoder: A Flax module, as for `fair.fit`.
        terms: Functions by name, which are added to the loss.
        optimizer: In place of AdamW.
        augment: In place of our random views.
        random_state: A whole number n gives the model of `fair.fit(jax.random.key(n), ...)`.
        fairness: "confidence" or "balance".
        min_ratio: For balance, the least ratio of two groups' rates of getting into a cluster.
        min_size: The fewest rows in a cluster.
        use_group: Whether prediction may read the group.
        separately: Balance each attribute on its own.
        text: A table's columns of free text. A list of strings needs no such name.

    Attributes:
        model_: The `fair.Model`, which `fair.save` and `report.html` take.
        labels_: [n] cluster of each training row.
        cluster_centers_: [k, ...] the mean training row of each cluster, in the form and the units
            of X. Of a DataFrame it has the columns `feature_names_in_`: a category gets its
            commonest value, and a column that is no feature NaN. `model_.centers` has the centers
            in the space of `transform`.
    """

    __metadata_request__fit: ClassVar = {"sensitive_features": True, "sample_weight": None}
    __metadata_request__predict: ClassVar = {"sensitive_features": True}
    __metadata_request__predict_proba: ClassVar = {"sensitive_features": True}
    __metadata_request__transform: ClassVar = {"sensitive_features": True}
    # A Pipeline always offers weights, and must hear that none are wanted.
    __metadata_request__score: ClassVar = {"sensitive_features": True, "sample_weight": None}

    n_clusters: int = 8
    _: dataclasses.KW_ONLY
    method: str | fair.Method | None = None
    config: Mapping[str, Any] | None = None
    encoder: Any = None
    terms: Mapping[str, fair.Term] | None = None
    optimizer: Any = None
    augment: Callable[..., Any] | None = None
    random_state: RandomState = None
    fairness: str | None = None
    min_ratio: float | None = None
    min_size: int | None = None
    use_group: bool | None = None
    separately: bool | None = None
    text: Any = None

    def fit(
        self, X: Any, y: Any = None, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learns the clusters.

        Args:
            X: A table, texts, vectors or images.
            y: Never read.
            sensitive_features: Each row's group, or the names of those columns of a DataFrame.
            sample_weight: [n] survey weights, or the name of that column.

        Returns:
            The estimator.
        """
        x = self._rows(X, reset=True)
        seed = _seed(self.random_state)
        if sensitive_features is None:
            raise InputError(
                "Fair clustering needs each row's group. Give sensitive_features=; to a Pipeline, "
                "as STEP__sensitive_features=."
            )
        config = {**(self.config or {}), "k": self.n_clusters, "seed": seed}
        names = "method", "encoder", "terms", "optimizer", "augment"
        settings = "fairness", "min_ratio", "min_size", "use_group", "separately"
        parts = {name: getattr(self, name) for name in (*names, *settings)}
        self.model_ = fair.fit(
            jax.random.key(seed),
            x,
            sensitive_features,
            config,
            sample_weight=sample_weight,
            text=self.text,
            **parts,
        )
        self.labels_ = fair.assign(self.model_, x, sensitive_features).argmax(1)
        self.cluster_centers_ = typical_rows.of_clusters(
            self.model_, x, self.labels_, sample_weight
        )
        self._n_features_out = self.model_.centers.shape[1]
        return self

    def predict_proba(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """Returns [n, k] probabilities, as `fair.assign` does."""
        x = self._rows(X)
        return fair.assign(self.model_, x, sensitive_features)

    def predict(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """Returns the likeliest cluster of each row."""
        return self.predict_proba(X, sensitive_features=sensitive_features).argmax(1)

    def transform(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """Returns [n, d] embeddings, as `fair.embed` does."""
        x = self._rows(X)
        return fair.embed(self.model_, x, sensitive_features)

    def fit_transform(
        self, X: Any, y: Any = None, *, sensitive_features: Any = None, **more: Any
    ) -> Any:
        """`fit`, and then `transform`."""
        groups = {"sensitive_features": sensitive_features}
        return self.fit(X, **groups, **more).transform(X, **groups)

    def score(self, X: Any, y: Any = None, *, sensitive_features: Any = None) -> float:
        """Returns the score by which a sweep chooses, which reads no label. Higher is better."""
        x = self._rows(X)
        return selection.score(self.model_, x, sensitive_features)

    def _rows(self, X: Any, reset: bool = False) -> Any:
        """Tables and images go to `fair` as they are, which finds a table's columns by name."""
        if not reset:
            check_is_fitted(self)
        if are_texts(X):
            X = checked_inputs(X)
        if (frame := containers.as_frame(X)) is not None:
            return validate_data(self, frame, skip_check_array=True) if reset else frame
        options = {"accept_sparse": True, "allow_nd": True, "ensure_min_samples": 1 + reset}
        return validate_data(self, X, reset=reset, ensure_all_finite="allow-nan", **options)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


@dataclasses.dataclass(eq=False, repr=False)
class PrivateHierarchy(ClusterMixin, BaseEstimator):
    """A differentially private tree: `hierarchy.release` and `build` as an estimator.

    X is anything that `hierarchy.release` takes. Every fit spends `epsilon` again, so a search
    spends it once for each fit, and a score on the true weights is not private at all.

    Args:
        n_clusters: How many flat clusters `labels_` has.
        epsilon: The ε of (ε, δ)-differential privacy; smaller is more private.
        sensitivity: How much weight, or how many events, the noise hides.
        protect: The unit of privacy: "weight", "event", "edge" or "person". It must be given.
        nodes: A public list of the nodes, which every unit but "weight" needs.
        delta: The δ of (ε, δ)-differential privacy, under "weight" or "person".
        person: Under "person", the column of X that tells people apart.
        item: Under "person", the column of X that names each row's item.
        budget: A `hierarchy.Budget`, or its file, which every fit charges.
        min_weight: A public lower bound on the weights, as for `hierarchy.as_graph`.
        method: How weights are estimated from the release; a name in `hierarchy.METHODS`.
        cut: How each cluster is split, as for `hierarchy.build`.
        random_state: Seeds the search alone. The noise is secure, and so is never repeated.

    Attributes:
        tree_: The `hierarchy.Tree`, whose `privacy` says what is protected.
        nodes_: The nodes' names, in the order of `nodes`, or else sorted. The order of X may itself
            be private, so it is not kept.
        labels_: [n] flat cluster of each node in `nodes_`.
    """

    n_clusters: int = 2
    _: dataclasses.KW_ONLY
    epsilon: float = 1.0
    sensitivity: float = 1.0
    protect: str | None = None
    nodes: Any = None
    delta: float = 0.0
    person: Any = None
    item: Any = None
    budget: Any = None
    min_weight: float | None = None
    method: str = "denoised"
    cut: str = "spectral"
    random_state: RandomState = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Releases the data with noise, and builds the tree from the release.

        Args:
            X: A graph, such as an [n, n] matrix of similarities; under "person", a table.
            y: Never read.

        Returns:
            The fitted estimator.
        """
        unit, *_ = guarantee.checked_terms(self.protect, self.epsilon, self.sensitivity, self.delta)
        if unit != "person":
            if containers.is_sparse(X) or isinstance(X, np.ndarray | list):
                options = {"ensure_all_finite": "allow-nan", "ensure_non_negative": True}
                X = validate_data(self, X, accept_sparse="coo", **options)
            data: Any = hierarchy.as_graph(X, min_weight=self.min_weight, nodes=self.nodes)
        elif isinstance(X, hierarchy.Baskets):
            data = X
        elif self.nodes is None:
            raise guarantee.missing_nodes(unit)
        else:
            data = hierarchy.as_baskets(X, self.nodes, person=self.person, item=self.item)
        # A mistake found after the release would have cost its ε.
        check_k(self.n_clusters, len(data.nodes))
        checked_cut(self.cut, len(data.nodes))
        checked_method(self.method, unit)
        terms = {"protect": self.protect, "delta": self.delta, "budget": self.budget}
        release = hierarchy.release(data, self.epsilon, self.sensitivity, **terms)
        key = jax.random.key(_seed(self.random_state))
        self.tree_ = hierarchy.build(key, release, self.method, cut=self.cut)

        labels = hierarchy.flat_clusters(self.tree_, self.n_clusters)
        self.nodes_ = self.tree_.nodes if self.nodes is None else names_in(self.nodes)
        self.labels_ = labels[Roster(self.tree_.nodes).places(self.nodes_)]
        self.n_features_in_ = len(self.nodes_)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fits the tree, and gives each node its flat cluster.

        Args:
            X: As for `fit`.
            y: Never read.

        Returns:
            [n] flat cluster of each node, in the order of `nodes`, or else of X.
        """
        labels = self.fit(X).labels_
        if self.nodes is not None:
            return labels
        return labels[Roster(self.nodes_).places(nodes_as_given(X))]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.non_deterministic = True
        return tags


@dataclasses.dataclass(eq=False, repr=False)
class PrivateSegments(ClusterMixin, BaseEstimator):
    """Differentially private segments of a table: `segments.publish` as an estimator.

    The columns' ranges must be public, and are never read from X: give `schema` or `bounds`.
    Every fit draws secure noise and spends `epsilon` again, so there is no `random_state`. No
    `labels_` is kept, since it would tell of each row. A cell that is NaN, infinite or unreadable
    counts as missing, and a number is clipped to its bounds.

    Args:
        n_clusters: The number of segments, up to 50. A single segment holds every row whatever
            the data, so it releases nothing and spends no ε.
        schema: A public Table Schema, or its file, as for `segments.publish`. A table's columns
            are found by name. An array has one column for each field, in the schema's order.
        bounds: In place of a schema, where every column is a number: public `(low, high)`, each
            one number for all columns or a [d] array. The number of columns in X, and their
            names, are then taken as public too.
        epsilon: The ε of (ε, δ)-differential privacy; smaller is more private.
        delta: The δ of (ε, δ)-differential privacy, far below 1 / the number of rows.
        sensitive: The names of the schema's columns whose groups are balanced.
        budget: A `hierarchy.Budget`, or its file, which every fit charges.
        person: The column that tells people apart. Only each person's first row is used.
        one_row_each: Go on without `person`, though a column that looks like an id repeats.

    Attributes:
        publication_: What `segments.save` takes; None for a single segment.
        model_: The publication's scorecard, a `fair.Model`; None for a single segment.
        n_features_in_: The number of the schema's fields, or with `bounds` of X's columns.
        feature_names_in_: [d] names of those columns, if X had names. A table's columns outside
            the schema are not public, and so are not recorded.
    """

    n_clusters: int = 5
    _: dataclasses.KW_ONLY
    schema: Any = None
    bounds: Any = None
    epsilon: float = 1.0
    delta: float = 1e-6
    sensitive: Any = None
    budget: Any = None
    person: str | None = None
    one_row_each: bool = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Releases the segments.

        Args:
            X: A table, or an [n, d] array.
            y: Never read.

        Returns:
            The fitted estimator.

        Raises:
            ValueError: If a parameter or the shape of X is wrong, or `segments.publish` refuses
                the table. No ε has then been spent.
        """
        self._check_parameters(X)
        table = self._table(X, reset=True)
        schema = self.schema
        if schema is None:
            schema = schema_of_bounds(self._column_names(), self.bounds)
        if self.n_clusters == 1:
            self.publication_: segments.Publication | None = None
            self.model_: fair.Model | None = None
            return self
        self.publication_ = segments.publish(
            table,
            schema,
            self.n_clusters,
            self.epsilon,
            self.delta,
            sensitive=self.sensitive,
            budget=self.budget,
            person=self.person,
            one_row_each=self.one_row_each,
        )
        self.model_ = self.publication_.model
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Assigns rows to the released segments, which spends no ε.

        Args:
            X: A table, or an [n, d] array.

        Returns:
            [n] segment of each row, which is as private as the row.
        """
        check_is_fitted(self, "model_")
        table = self._table(X, reset=False)
        if self.model_ is None:
            return np.zeros(len(table.frame if isinstance(table, Table) else table), int)
        return fair.assign(self.model_, table).argmax(1)

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Releases the segments, and assigns the same rows to them.

        Args:
            X: A table, or an [n, d] array.
            y: Never read.

        Returns:
            [n] segment of each row, which is as private as the row.
        """
        return self.fit(X).predict(X)

    def _check_parameters(self, X: Any) -> None:
        """Refuses a fit that has no public description of its columns, or two."""
        if self.schema is None and self.bounds is None:
            raise InputError(
                "Private segments need a public schema of the columns. Give schema=, or "
                "bounds=(low, high) if every column is a number."
            )
        if self.bounds is None:
            return
        if self.schema is not None:
            raise InputError("A schema has its own bounds. Give schema= or bounds=, not both.")
        if self.sensitive is not None or self.person is not None:
            raise InputError(
                "With bounds=, every column is a feature. For sensitive= or person=, give schema=."
            )
        if isinstance(X, list) and any(isinstance(row, Mapping) for row in X):
            raise InputError(
                "The keys of records come from the rows, so they can't be taken as public names "
                "of columns. Give schema=."
            )

    def _table(self, X: Any, reset: bool) -> Any:
        """X with the columns' public names. Only its type and shape are checked, and no value."""
        if reset and self.schema is not None:
            self._schema_names = [field.name for field in Schema.of(self.schema).fields]
        elif reset:
            self._schema_names = []
        table: Any = X if isinstance(X, Table) else containers.as_frame(X)
        if table is None:
            return self._table_of_array(X, reset)
        if not self._schema_names:
            frame = table.frame if isinstance(table, Table) else table
            validate_data(self, frame, reset=reset, skip_check_array=True)
            return frame.set_axis(self._column_names(), axis=1)
        if reset:
            self.n_features_in_ = len(self._schema_names)
            self.feature_names_in_ = np.array(self._schema_names, object)
        return table

    def _table_of_array(self, X: Any, reset: bool) -> pd.DataFrame:
        # One type for a whole list would let one cell change how the others are read.
        cells = np.array(X, object) if isinstance(X, list | tuple) else X
        cells = validate_data(self, cells, reset=reset, dtype=None, ensure_all_finite=False)
        names = self._column_names()
        if cells.shape[1] != len(names):
            raise InputError(
                f"X has {cells.shape[1]} columns, and the schema has {len(names)} fields. Give an "
                "array one column for each field, in the schema's order."
            )
        return pd.DataFrame(cells, columns=names, dtype=object if cells.dtype == object else None)

    def _column_names(self) -> list[str]:
        """The schema's names, or else those of X, or else x0, x1 and so on."""
        numbered = [f"x{place}" for place in range(self.n_features_in_)]
        return self._schema_names or list(getattr(self, "feature_names_in_", numbered))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.non_deterministic = True
        return tags


def _seed(random_state: RandomState) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
