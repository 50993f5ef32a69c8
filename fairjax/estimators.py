"""scikit-learn's interface to `fairjax.fair` and `fairjax.hierarchy`, which do all the work."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import jax
import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin
from sklearn.base import ClassNamePrefixFeaturesOutMixin as NamedOutputs
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fairjax import fair, hierarchy, segments
from fairjax.errors import InputError
from fairjax.hierarchy.api import checked_cut
from fairjax.hierarchy.denoisers.methods import checked_method
from fairjax.hierarchy.graph import nodes_as_given
from fairjax.hierarchy.topology import Roster, names_in
from fairjax.hierarchy.tree import check_k
from fairjax.privacy import guarantee
from fairjax.schema import containers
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
        encoder: As for `fair.fit`, and so are the next three.
        terms: Added to the loss.
        optimizer: In place of AdamW.
        augment: In place of our views.
        random_state: A whole number n gives the model of `fair.fit(jax.random.key(n), ...)`.
        fairness: As for `fair.fit`, and so are the next three.
        min_ratio: For balance.
        min_size: The fewest rows in a cluster.
        use_group: Whether prediction may read the group.
        separately: Balance each attribute on its own.

    Attributes:
        model_: The `fair.Model`, which `fair.save` and `report.html` take.
        labels_: [n] cluster of each training row.
        cluster_centers_: [k, d] centers, in the space of `transform`.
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

    def fit(
        self, X: Any, y: Any = None, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learns the clusters. `y` is never read."""
        x, seed = self._rows(X, reset=True), _seed(self.random_state)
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
            **parts,
        )
        self.labels_ = fair.assign(self.model_, x, sensitive_features).argmax(1)
        self.cluster_centers_ = np.asarray(self.model_.centers)
        self._n_features_out = self.cluster_centers_.shape[1]
        return self

    def predict_proba(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """[n, k] probabilities; `fair.assign`."""
        x = self._rows(X)
        return fair.assign(self.model_, x, sensitive_features)

    def predict(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """[n] the likeliest cluster of each row."""
        return self.predict_proba(X, sensitive_features=sensitive_features).argmax(1)

    def transform(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """[n, d] embeddings; `fair.embed`."""
        x = self._rows(X)
        return fair.embed(self.model_, x, sensitive_features)

    def fit_transform(
        self, X: Any, y: Any = None, *, sensitive_features: Any = None, **more: Any
    ) -> Any:
        """`fit`, and then `transform`."""
        groups = {"sensitive_features": sensitive_features}
        return self.fit(X, **groups, **more).transform(X, **groups)

    def score(self, X: Any, y: Any = None, *, sensitive_features: Any = None) -> float:
        """The score by which a sweep chooses, which reads no label. Higher is better."""
        x = self._rows(X)
        return selection.score(self.model_, x, sensitive_features)

    def _rows(self, X: Any, reset: bool = False) -> Any:
        """Tables and images go to `fair` as they are, which finds a table's columns by name."""
        if not reset:
            check_is_fitted(self)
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
        epsilon: As for `hierarchy.release`.
        sensitivity: Likewise.
        protect: Likewise. It must be given.
        nodes: Likewise.
        delta: Likewise.
        person: Likewise.
        item: Likewise.
        budget: Likewise.
        min_weight: As for `hierarchy.as_graph`.
        method: As for `hierarchy.build`.
        cut: Likewise.
        random_state: Seeds the search alone. The noise is secure, and so is never repeated.

    Attributes:
        tree_: The `hierarchy.Tree`, whose `privacy` says what is protected.
        nodes_: The nodes' names, in the order of `nodes`, or else sorted. The order of X may itself
            be private, so it is not kept.
        labels_: [n] flat cluster of each of those.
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
        """Releases the data, and builds the tree. `y` is never read."""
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

        found = hierarchy.flat_clusters(self.tree_, self.n_clusters)
        self.nodes_ = self.tree_.nodes if self.nodes is None else names_in(self.nodes)
        self.labels_ = found[Roster(self.tree_.nodes).places(self.nodes_)]
        self.n_features_in_ = len(self.nodes_)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """[n] flat cluster of each node, in the order of `nodes`, or else of X."""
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

    Every fit spends `epsilon` again. It keeps no `labels_`, since those would tell of each row.

    Args:
        n_clusters: The number of segments.
        schema: As for `segments.publish`, and so are the others.
        epsilon: The privacy loss.
        delta: Its δ.
        sensitive: The names of the columns to balance.
        budget: An account to charge.
        person: The column that tells people apart.
        one_row_each: Go on without it, though an id repeats.

    Attributes:
        publication_: What `segments.save` takes.
        model_: Its scorecard.
    """

    n_clusters: int = 5
    _: dataclasses.KW_ONLY
    schema: Any = None
    epsilon: float = 1.0
    delta: float = 1e-6
    sensitive: Any = None
    budget: Any = None
    person: str | None = None
    one_row_each: bool = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Releases the segments. `y` is never read."""
        if self.schema is None:
            raise InputError("Private segments need a public schema of the columns. Give schema=.")
        terms = self.schema, self.n_clusters, self.epsilon, self.delta
        self.publication_ = segments.publish(
            X,
            *terms,
            sensitive=self.sensitive,
            budget=self.budget,
            person=self.person,
            one_row_each=self.one_row_each,
        )
        self.model_ = self.publication_.model
        return self

    def predict(self, X: Any) -> np.ndarray:
        """[n] each row's segment, which is as private as the row."""
        check_is_fitted(self)
        return fair.assign(self.model_, X).argmax(1)

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """`fit`, and then `predict`."""
        return self.fit(X).predict(X)


def _seed(random_state: RandomState) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
