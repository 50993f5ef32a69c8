"""Prediction with a model, on users' rows and groups."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.fair.inputs.arrays import Preprocessor
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.model import Model
from fairjax.fair.rule import Rule, apply_on_host, embed_on_host
from fairjax.fair.solvers.mixture.model import Mixture
from fairjax.metrics import categories
from fairjax.metrics.weights import without_weights
from fairjax.schema import columns, containers, inference, levels
from fairjax.schema.fields import Field
from fairjax.schema.table import Table


def assign(model: Model, x: Any, groups: Any = None) -> np.ndarray:
    """Gives each row's probability of belonging to each cluster. The largest is its confidence.

    A row's result does not depend on the others that it comes with, except under Falg, which makes
    each batch fair as a whole.

    Args:
        model: From `fit` or `load`.
        x: Rows of the form that the model was fitted on.
        groups: Each row's group, as for `fit`. May be left out unless `model.needs_groups`.

    Returns:
        [n, k] probabilities whose rows sum to one.

    >>> model = fair.fit(key, x, groups, {"k": 3, "method": "kmeans"})
    >>> probs = fair.assign(model, x)
    >>> clusters, confidence = probs.argmax(1), probs.max(1)
    """
    inputs, groups = _inputs_and_groups(model, x, groups)
    if model.rule.assign_batch:
        if groups is None:
            raise InputError(
                f"The method {model.config['method']} balances the groups of the rows that it "
                "assigns. Give groups."
            )
        embeddings = embed(model, inputs, groups)
        return model.rule.assign_batch(embeddings, model.centers, groups, model.config)
    if isinstance(model.preprocessor, TablePreprocessor):
        return assign_values(model, model.preprocessor.read(inputs), groups)
    return _in_parts(apply_on_host, model, inputs, groups)


def assign_values(model: Model, frame: pd.DataFrame, groups: Any) -> np.ndarray:
    """Does what `assign` does, for a table whose features the model's own fields have read."""
    assert isinstance(model.preprocessor, TablePreprocessor)
    if model.rule.assign_batch:
        return assign(model, frame, groups)
    group_ids = _group_ids(model, groups, len(frame))
    probs = apply_on_host(model.rule, model.preprocessor.encode(frame), group_ids)
    if card := model.scorecard:
        card.settle_ties(probs, frame, group_ids)
    return probs


def embed(model: Model, x: Any, groups: Any = None) -> np.ndarray:
    """Maps rows into the space of `model.centers`.

    Args:
        model: From `fit` or `load`.
        x: Rows of the form that the model was fitted on.
        groups: Each row's group, as for `assign`.

    Returns:
        [n, d] embeddings.
    """
    return _in_parts(embed_on_host, model, *_inputs_and_groups(model, x, groups))


def posteriors(model: Model, x: Any, groups: Any = None) -> np.ndarray | None:
    """Gives a mixture's own probabilities, before they are softened and corrected for fairness.

    Args:
        model: From `fit` or `load`.
        x: Rows of the form that the model was fitted on.
        groups: Each row's group, as for `assign`.

    Returns:
        [n, k] the posterior of each cluster's class, or None if the model is no mixture.
    """
    mixture = (model.rule.uncorrected() or model.rule).embedding
    if not isinstance(mixture, Mixture):
        return None
    class_of_cluster = model.centers.argmax(1)  # Each center lies on its class's axis.
    return mixture.posteriors_on_host(*prepared_rows(model, x, groups))[:, class_of_cluster]


def _in_parts(
    function: Callable[[Rule, np.ndarray, np.ndarray], np.ndarray],
    model: Model,
    inputs: Any,
    groups: Any,
) -> np.ndarray:
    """Applies the model's rule to checked inputs. Pictures are never all prepared at once."""
    group_ids = _group_ids(model, groups, len(inputs))
    preprocessor = model.preprocessor
    if inputs.ndim == 2 or not isinstance(preprocessor, Preprocessor):
        return function(model.rule, preprocessor(inputs), group_ids)
    parts = preprocessor.in_parts(inputs)
    return np.concatenate([function(model.rule, part, group_ids[rows]) for rows, part in parts])


def prepared_rows(model: Model, x: Any, groups: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns the prepared rows and the [n] group indices that the model's rule takes."""
    inputs, groups = _inputs_and_groups(model, x, groups)
    group_ids = _group_ids(model, groups, len(inputs))
    return model.preprocessor(inputs), group_ids


def checked_for_audit(
    model: Model, x: Any, groups: Any, labels: Any, weights: Any
) -> tuple[Any, Any, Any, Any]:
    """Checks an audit's rows, and takes any groups and weights out of its table.

    Args:
        model: The model that is audited.
        x: Rows of the form that it was fitted on.
        groups: Their groups, or names of columns; by default the model's sensitive columns.
        labels: Their true classes, if any.
        weights: Their weights, or the name of that column, if any.

    Returns:
        The rows, groups, labels and weights.
    """
    x, groups, labels, weights = containers.aligned(
        x=x, groups=groups, labels=labels, weights=weights
    )
    x, weights = without_weights(model.checked(x), weights)
    if isinstance(x, pd.DataFrame):
        groups = (model.sensitive or None) if groups is None else groups
        x, groups = categories.without_groups(x, groups)
    if groups is None and model.has_groups:
        raise InputError("To compare groups, every row's must be known. Give groups.")
    return x, groups, labels, weights


def groups_in(table: Table, fields: Sequence[Field]) -> pd.DataFrame:
    """Reads a table's sensitive columns by a model's `group_fields`."""
    named = (dataclasses.replace(field, name=table.find(field.name)) for field in fields)
    return pd.DataFrame({field.name: inference.typed(table, field)[1] for field in named})


def _inputs_and_groups(model: Model, x: Any, groups: Any) -> tuple[Any, Any]:
    """Checked inputs; and the groups as given, or else from the table if the model needs them."""
    x, groups = containers.aligned(x=x, groups=groups)
    inputs = model.checked(x)
    if not isinstance(inputs, pd.DataFrame):
        return inputs, groups
    if not model.needs_groups:
        return inputs, None
    if groups is not None:
        return inputs, categories.without_groups(inputs, groups)[1]
    if absent := [name for name in model.sensitive if not columns.matches(name, inputs)]:
        raise InputError(
            f"This model needs each row's group, and the table has no column {absent[0]!r}. "
            f"Give groups{_other_remedy(model)}."
        )
    return inputs, groups_in(Table.of(inputs), model.group_fields) if model.sensitive else None


def _other_remedy(model: Model) -> str:
    return ", or train without --use-group" if model.config.get("use_group") else ""


def _group_ids(model: Model, groups: Any, n: int) -> np.ndarray:
    if not model.rule.needs_groups:
        return np.zeros(n, np.int32)
    if groups is None:
        raise InputError(
            f"This model reads each row's group to predict. Give groups{_other_remedy(model)}."
        )
    names, codes = categories.combined(categories.as_written(groups, n))
    ids = _places_of(names, model.group_names)
    is_estimated = categories.are_missing(names) & model.rule.embedding.estimates_missing_groups
    is_unknown = (np.array(ids) < 0) & ~is_estimated
    unknown = int(is_unknown[codes].sum())
    # Where most of many rows have another group, the file is coded otherwise.
    if unknown and model.stand_in is not None and unknown < max(n / 2, limits.LEAST_SHOWN):
        note(
            f"{unknown:,} row(s) are of groups that the model does not name, and count as "
            f"{model.group_names[model.stand_in]!r}."
        )
        ids = np.where(is_unknown, model.stand_in, ids).tolist()
    elif unknown:
        first = is_unknown.argmax()
        raise InputError(
            f"The group {names[first]!r} (row {np.argmax(codes == first)}) is not "
            f"one of the training data's, {list(model.group_names)}. Train on data that includes "
            "it, or remove its rows."
        )
    return np.array(ids, np.int32)[codes]


def _places_of(names: Sequence[Any], known: tuple[Any, ...]) -> list[int]:
    """Each name's place among the known groups, or -1. A file may give a number as text."""

    def spelling(name: Any) -> str:
        return levels.spelling(str(name), any_case=True)

    texts, text_places = categories.encode(pd.Series(known), "", len(known))
    # The closer spellings come later, and so win.
    place_of = {spelling(name): place for place, name in enumerate(known)}
    place_of |= {texts[text_place]: place for place, text_place in enumerate(text_places)}
    place_of |= {str(name): place for place, name in enumerate(known)}
    place_of |= {name: place for place, name in enumerate(known)}
    return [
        place_of.get(name, place_of.get(str(name), place_of.get(spelling(name), -1)))
        for name in names
    ]
