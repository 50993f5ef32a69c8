"""A trained model, and prediction with it."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.fair import scorecards
from fairjax.fair.core.interface import Settings
from fairjax.fair.core.toolkit import Fitted, from_embeddings
from fairjax.fair.inputs.arrays import Preprocessor, checked_inputs
from fairjax.fair.inputs.features import FeaturePreprocessor
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.methods import balanced, corrected
from fairjax.fair.nets import running
from fairjax.fair.plan import Plan
from fairjax.metrics import categories
from fairjax.metrics.weights import without_weights
from fairjax.schema import columns, containers, inference, levels
from fairjax.schema.fields import Field, Schema
from fairjax.schema.table import Table

AnyPreprocessor = Preprocessor | FeaturePreprocessor | TablePreprocessor


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """What `fit` learns.

    Attributes:
        plan: Its `config`, and the user's own encoder and method if it has either.
        group_names: The groups seen in training, sorted.
        preprocessor: Prepares users' rows.
        variables: The encoder's "params", and the "statistics" frozen from the training data.
            A method that trains nothing has only a "span".
        centers: [k, d] cluster centers.
        sensitive: The names of the columns that gave the groups, if any did.
        pixel_ranges: For "integer" and "float" picture files of over 8 bits, the values that were
            taken for black and for white. New pictures are scaled by the same.
        reason: Why a table's clusters have their start.
        pricing: Any prices on the clusters, for their balance or their least size.
        rare_groups: The places in `group_names` of those with too few rows to name in a file.
        stand_in: The place of the group that stands for any other, if rare ones were pooled.
        is_safe: Whether each of its figures and names rests on ten people, or is private.
        stored_outcome: Its `outcome`, if its file left out the small counts that gave it.
        shares: Each cluster's share of the rows that it was fitted on, if that is known.
    """

    plan: Plan
    group_names: tuple[Any, ...]
    preprocessor: AnyPreprocessor = dataclasses.field(repr=False)
    variables: dict[str, Any] = dataclasses.field(repr=False)
    centers: Array = dataclasses.field(repr=False)
    sensitive: tuple[str, ...] = ()
    pixel_ranges: dict[str, Sequence[float]] = dataclasses.field(default_factory=dict)
    reason: str = ""
    pricing: dict[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    rare_groups: tuple[int, ...] = ()
    shares: tuple[float, ...] = ()
    stand_in: int | None = None
    is_safe: bool = False
    stored_outcome: balanced.Outcome | None = None

    @property
    def config(self) -> dict[str, Any]:
        """The settings that its method read, with none left open. Parts are only named."""
        return self.plan.config

    @property
    def schema(self) -> Schema | None:
        """How it reads a table's columns, if it was trained on a table."""
        return getattr(self.preprocessor, "schema", None)

    @property
    def group_fields(self) -> list[Field]:
        """How it reads each sensitive column, with the values that it knows as levels."""
        given = {field.name: field for field in self.schema.having("group")} if self.schema else {}
        known = categories.values_in(self.group_names, len(self.sensitive))
        return [
            dataclasses.replace(given.get(name, Field(name, "group", "category")), levels=values)
            for name, values in zip(self.sensitive, known, strict=True)
        ]

    @property
    def fitted(self) -> Fitted:
        """The model as `apply` takes it."""
        kit = self.plan.toolkit(self.preprocessor.shape, len(self.group_names))
        return Fitted(self.variables, self.centers, self.plan.hyper, kit, self.pricing)

    def prepare(self, x: Any) -> np.ndarray:
        """Rows of the form that the model was trained on, as `apply` takes them."""
        return self.preprocessor(checked_inputs(x))

    @property
    def needs_groups(self) -> bool:
        """Whether prediction needs each point's group."""
        return self.fitted.kit.needs_groups

    @property
    def is_aligned(self) -> bool:
        """Whether it undoes a shift between the groups."""
        return self.plan.method is corrected.METHOD and self.config["align_groups"]

    @property
    def choice(self) -> str:
        """What a table's clusters start from, and why, and whether the model reads the group."""
        structure, said = self.structure, []
        if self.reason:
            kind = "a mixture" if self.config["start"] == "mixture" else "k-means"
            said.append(f"The clusters start from {kind}. {self.reason}")
        if self.config.get("linear_correction"):
            said.append("A linear correction makes the groups' confidences more alike.")
        if self.is_aligned:
            said.append(
                "The groups' measurements are shifted against each other, and were aligned."
            )
        has_use = self.is_aligned or self.plan.method is balanced.METHOD or structure.sees_groups
        if has_use and structure.needs_groups:
            said.append("The model reads each row's group.")
        elif has_use:
            said.append(
                "The model does not read a row's group, but estimates it from the features."
            )
        elif said and self.config["use_group"]:
            said.append("The model therefore has no use for the group, and predicts without it.")
        return " ".join(said)

    @property
    def outcome(self) -> balanced.Outcome | None:
        """Whether a model for balance reached its ratio, and at what price. Else None."""
        if self.plan.method is not balanced.METHOD:
            return None
        return self.stored_outcome or balanced.of_balance(
            self.pricing, self.config, self.group_names
        )

    @property
    def structure(self) -> Settings:
        """The method's static settings."""
        return self.fitted.kit.structure


def embed(model: Model, x: Any, groups: Any = None) -> np.ndarray:
    """[n, d] embeddings, in the space of `model.centers`. The arguments are those of `assign`."""
    return _embedded(model, *prepared_rows(model, x, groups))


def prepared_rows(model: Model, x: Any, groups: Any) -> tuple[np.ndarray, np.ndarray]:
    """The prepared rows, and their group indices."""
    inputs, groups = _rows(model, x, groups)
    group_ids = _group_ids(model, groups, len(inputs))
    return model.preprocessor(inputs), group_ids


def _embedded(model: Model, prepared: np.ndarray, group_ids: np.ndarray) -> np.ndarray:
    kit = model.fitted.kit
    encode = functools.partial(kit.encode, model.variables)
    embeddings = running.in_chunks(encode, prepared, group_ids, size=kit.chunk_size)
    is_finite = np.isfinite(embeddings).all(1)
    if not is_finite.all():
        raise InputError(
            f"Row {is_finite.argmin()} (counted from 0) lies too far outside the fitted range to "
            "be placed. Check its values, or remove it."
        )
    return model.config["embedding_radius"] * embeddings


def probs_of(model: Model, prepared: np.ndarray, group_ids: np.ndarray) -> np.ndarray:
    """[n, k] probabilities of prepared rows, each on its own."""
    soften = functools.partial(_assign, jax.device_put(model.fitted))
    return running.in_chunks(soften, _embedded(model, prepared, group_ids), prepared, group_ids)


def assign(model: Model, x: Any, groups: Any = None) -> np.ndarray:
    """[n, k] probability of each point's belonging to each cluster; the largest is its confidence.

    A point's result does not depend on the others that it comes with, except under Falg,
    which makes each batch fair as a whole.

    Args:
        model: From `fit` or `load`.
        x: Rows of the form that the model was trained on.
        groups: Each row's group, as for `fit`. May be left out unless `model.needs_groups`.

    >>> model = fair.fit(key, x, groups, {"k": 3, "method": "kmeans"})
    >>> probs = fair.assign(model, x)
    >>> clusters, confidence = probs.argmax(1), probs.max(1)
    """
    method = model.plan.method
    if method.balance:
        x, groups = _rows(model, x, groups)
        if groups is None:
            raise InputError(
                f"{method.title} balances the groups of the rows that it assigns. Give groups."
            )
        return method.balance(embed(model, x, groups), model.centers, groups, model.config)
    if not isinstance(model.preprocessor, TablePreprocessor):
        return probs_of(model, *prepared_rows(model, x, groups))
    inputs, groups = _rows(model, x, groups)
    return assign_values(model, model.preprocessor.read(inputs), groups)


def assign_values(model: Model, frame: pd.DataFrame, groups: Any) -> np.ndarray:
    """`assign`, for a table's features that have been read by the model's own fields."""
    assert isinstance(model.preprocessor, TablePreprocessor)
    if model.plan.method.balance:
        return assign(model, frame, groups)
    group_ids = _group_ids(model, groups, len(frame))
    probs = probs_of(model, model.preprocessor.encode(frame), group_ids)
    if card := scorecards.find(model):
        card.settle_ties(probs, model.preprocessor, frame, group_ids)
    return probs


_assign = jax.jit(from_embeddings)


def with_groups(model: Model, x: Any, groups: Any, labels: Any, weights: Any) -> tuple[Any, ...]:
    """Those four, checked for an audit. A table may hold the groups and the weights."""
    x, groups, labels, weights = containers.aligned(
        x=x, groups=groups, labels=labels, weights=weights
    )
    x, weights = without_weights(checked_inputs(x), weights)
    if isinstance(x, pd.DataFrame):
        groups = (model.sensitive or None) if groups is None else groups
        x, groups = categories.without_groups(x, groups)
    if groups is None:
        raise InputError("To compare groups, every row's must be known. Give groups.")
    return x, groups, labels, weights


def _rows(model: Model, x: Any, groups: Any) -> tuple[Any, Any]:
    """Checked inputs; and the groups as given, or else from the table if the model needs them."""
    x, groups = containers.aligned(x=x, groups=groups)
    inputs = checked_inputs(x)
    if not isinstance(inputs, pd.DataFrame):
        return inputs, groups
    if not model.needs_groups:
        return inputs, None
    if groups is None:
        if absent := [name for name in model.sensitive if not columns.matches(name, inputs)]:
            other = ", or train without --use-group" * model.config.get("use_group", False)
            raise InputError(
                f"This model needs each row's group, and the table has no column {absent[0]!r}. "
                f"Give groups{other}."
            )
        return inputs, groups_in(Table.of(inputs), model.group_fields) if model.sensitive else None
    return inputs, categories.without_groups(inputs, groups)[1]


def groups_in(table: Table, fields: Sequence[Field]) -> pd.DataFrame:
    """A table's sensitive columns, by a model's `group_fields`."""
    named = (dataclasses.replace(field, name=table.find(field.name)) for field in fields)
    return pd.DataFrame({field.name: inference.typed(table, field)[1] for field in named})


def _group_ids(model: Model, groups: Any, n: int) -> np.ndarray:
    if not model.structure.needs_groups:
        return np.zeros(n, np.int32)
    if groups is None:
        other = ", or train without --use-group" * model.config.get("use_group", False)
        raise InputError(f"This model reads each row's group to predict. Give groups{other}.")
    names, codes = categories.combined(categories.as_written(groups, n))
    # A file may give as text what training had as numbers.
    texts, places = categories.encode(pd.Series(model.group_names), "", len(model.group_names))
    known = {
        levels.spelling(str(name), any_case=True): i for i, name in enumerate(model.group_names)
    }
    known |= {texts[place]: i for i, place in enumerate(places)}
    known |= {str(name): i for i, name in enumerate(model.group_names)}
    known |= {name: i for i, name in enumerate(model.group_names)}
    spellings = ((name, str(name), levels.spelling(str(name), any_case=True)) for name in names)
    ids = [next((known[s] for s in own if s in known), -1) for own in spellings]
    unknown = int(np.sum(np.array(ids)[codes] < 0))
    # Where most of many rows have another group, the file is coded otherwise.
    if unknown and model.stand_in is not None and unknown < max(n / 2, limits.LEAST_SHOWN):
        note(
            f"{unknown:,} row(s) are of groups that the model does not name, and count as "
            f"{model.group_names[model.stand_in]!r}."
        )
        ids = [model.stand_in if index < 0 else index for index in ids]
    if -1 in ids:
        raise InputError(
            f"The group {names[ids.index(-1)]!r} (row {np.argmax(codes == ids.index(-1))}) is not "
            f"one of the training data's, {list(model.group_names)}. Train on data that includes "
            "it, or remove its rows."
        )
    return np.array(ids, np.int32)[codes]
