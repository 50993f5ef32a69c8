"""Models on disk: model.json and weights.safetensors in one folder. Nothing is pickled."""

import dataclasses
import hashlib
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax import linen as nn
from flax import traverse_util
from flax.errors import FlaxError

from fairjax._runtime import folders, outputs, storage
from fairjax.errors import InputError, note
from fairjax.fair import config as configuration
from fairjax.fair import info, pytrees, stored
from fairjax.fair.deep.method import Method
from fairjax.fair.deep.parts import Parts
from fairjax.fair.info import FitInfo
from fairjax.fair.inputs.arrays import Preprocessor
from fairjax.fair.inputs.backbone import Backbone
from fairjax.fair.inputs.column import Column
from fairjax.fair.inputs.features import FeaturePreprocessor
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.model import AnyPreprocessor, Model
from fairjax.fair.plan import Plan
from fairjax.fair.rule import Rule
from fairjax.schema import columns
from fairjax.schema.disclosure import POOLED
from fairjax.schema.fields import Schema

_FIRST_WITH_A_RULE = 6  # The format version.


def save(model: Model, folder: storage.PathLike) -> None:
    """Writes model.json and weights.safetensors, replacing any model in that folder.

    Args:
        model: From `fit` or `load`.
        folder: It is made if need be.
    """
    rule_outline, rule_arrays = _taken_apart(model.rule)
    arrays = {"rule": rule_arrays, "preprocessor": _arrays_of(model.preprocessor)}
    flat = traverse_util.flatten_dict(arrays, sep="/")
    weights = safetensors.numpy.save({path: np.asarray(flat[path], order="C") for path in flat})
    description = storage.header("model") | {
        "needs_groups": model.needs_groups,
        "groups": _group_names(model),
        "sensitive": model.sensitive,
        "raw_shape": model.preprocessor.raw_shape,
        "prepared_shape": model.preprocessor.shape,
        "stand_in": model.stand_in,
        "names": model.names,
        "info": _without_small_counts(model.info).to_json(),
        "rule": rule_outline,
        "config": model.config,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    if isinstance(model.preprocessor, TablePreprocessor):
        description["schema"] = model.preprocessor.schema.to_json()
        description["columns"] = [*map(dataclasses.asdict, model.preprocessor.columns)]
    elif isinstance(model.preprocessor, Preprocessor):
        description["keeps_blanks"] = model.preprocessor.keeps_blanks
    if model.pixel_ranges:
        description["pixel_ranges"] = model.pixel_ranges
    with outputs.saving(folder, outputs.MODEL) as stage:
        (stage / "weights.safetensors").write_bytes(weights)
        storage.write_json(stage / "model.json", description)


def load(
    folder: storage.PathLike,
    *,
    encoder: nn.Module | None = None,
    method: Method | None = None,
    features: Any = None,
    text_encoder: storage.PathLike | None = None,
) -> Model:
    """Reads a model that this or any earlier release saved.

    Args:
        folder: What `save` wrote, or a result that holds it as model/.
        encoder: The user's own encoder again, if the model has one. Code is not stored.
        method: The user's own method again, if the model has one.
        features: The user's own backbone again, if the model has one.
        text_encoder: Another place of the model's sentence encoder, whose weights are not stored.

    Returns:
        The model.

    Raises:
        InputError: If the files are damaged, or a part is missing or does not fit.

    >>> fair.save(fair.fit(key, x, groups, {"k": 3, "method": "kmeans"}), "model")
    >>> fair.load("model").centers.shape
    (3, 3)
    """
    folder = Path(folder)
    folders.restore(folder)
    if not (folder / "model.json").exists() and (folder / "model").is_dir():
        folder /= "model"
    description = storage.read_document(folder / "model.json", "model")
    parts = _own_parts(
        description.get("config", {}), Parts(encoder, method=method, features=features), folder
    )
    try:
        weights = (folder / "weights.safetensors").read_bytes()
        if hashlib.sha256(weights).hexdigest() != description["weights_sha256"]:
            raise ValueError("weights.safetensors does not match its checksum")
        arrays = traverse_util.unflatten_dict(safetensors.numpy.load(weights), sep="/")
        model = _model(description, arrays, parts)
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = f"model.json lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"The model in {folder} is damaged: {cause}. Restore it from a copy, or train again."
        ) from None
    if parts.encoder is not None:
        _check_fits(model, folder)
    if text_encoder and isinstance(model.preprocessor, TablePreprocessor):
        preprocessor = model.preprocessor.with_text_encoder(str(text_encoder))
        return dataclasses.replace(model, preprocessor=preprocessor)
    return model


def _model(description: dict[str, Any], arrays: dict[str, Any], parts: Parts) -> Model:
    config = configuration.with_tuples(description["config"])
    plan = Plan(config, parts)
    preprocessor = _preprocessor(description, config, arrays.get("preprocessor", {}), parts)
    code = _code_of(plan, preprocessor.shape, len(description["groups"]))
    if description["format_version"] < _FIRST_WITH_A_RULE:
        config, rule, fit_info = stored.model(description, arrays, plan, code)
    else:
        flat = description["rule"] | traverse_util.flatten_dict(arrays["rule"], sep="/")
        fields = traverse_util.unflatten_dict(flat, sep="/") | {"hyper": plan.hyper}
        rule = pytrees.from_dicts(fields, **code)
        fit_info = FitInfo.from_json(description["info"])
    return Model(
        config=config,
        rule=rule,
        info=fit_info,
        preprocessor=preprocessor,
        group_names=tuple(description["groups"]),
        sensitive=tuple(description["sensitive"]),
        pixel_ranges=description.get("pixel_ranges", {}),
        stand_in=description.get("stand_in"),
        names=tuple(description.get("names", ())),
    )


def _taken_apart(rule: Rule) -> tuple[dict[str, Any], dict[str, Any]]:
    """The rule's types and flags by their paths, and its arrays. The config has its numbers."""
    fields = pytrees.to_dicts(rule)
    del fields["hyper"]
    outline: dict[str, Any] = {}
    arrays = {}
    for path, leaf in traverse_util.flatten_dict(fields, keep_empty_nodes=True, sep="/").items():
        if isinstance(leaf, str | bool):
            outline[path] = leaf
        elif leaf is traverse_util.empty_node:
            outline[path] = {}
        else:
            arrays[path] = leaf
    return outline, arrays


def _code_of(plan: Plan, input_shape: tuple[int, ...], num_groups: int) -> Mapping[str, Any]:
    """The fields of a rule that are not stored, by name."""
    if plan.config["method"] == info.RELEASE:
        return {}
    if not isinstance(plan.method, Method):
        return {"assign_batch": plan.method.balance}
    kit = plan.toolkit(input_shape, num_groups)
    return {"kit": kit, **kit.assignment()}


def _without_small_counts(fit_info: FitInfo) -> FitInfo:
    """All the digits of a selection ratio would tell the count of a small cell."""
    if not (fit_info.outcome and fit_info.has_small_cell):
        return fit_info
    ratio = math.floor(10 * fit_info.outcome.ratio + 1e-6) / 10
    return dataclasses.replace(fit_info, outcome=fit_info.outcome._replace(ratio=ratio))


def _group_names(model: Model) -> list[Any]:
    """A few people's group is not named, unless the model must know it to predict."""
    hidden = () if model.needs_groups else model.rare_groups
    return [
        POOLED if index in hidden and name != columns.MISSING else name
        for index, name in enumerate(model.group_names)
    ]


def _own_parts(config: dict[str, Any], given: Parts, folder: Path) -> Parts:
    """Of the parts that were given, those that the model was trained with."""
    names = config.get("parts", {})
    parts = {}
    for kind in filter(names.__contains__, ("encoder", "method", "features")):
        if kind not in given.given():
            raise InputError(
                f"The model in {folder} has its own {kind}, {names[kind]}, and code is not "
                f"stored. Give it again: fair.load(folder, {kind}=...), or --config FILE."
            )
        parts[kind] = given.given()[kind]
        if given.describe()[kind] != names[kind]:
            note(f"The model in {folder} was trained with the {kind} {names[kind]}.")
    return Parts(**parts)


def _check_fits(model: Model, folder: Path) -> None:
    """Refuses a module whose parameters are not those that were saved."""
    x = np.zeros((1, *model.preprocessor.shape), np.float32)
    try:
        shape = jax.eval_shape(lambda: model.rule.embedding(x, np.zeros(1, np.int32))).shape[1:]
        if shape != model.centers.shape[1:]:
            raise ValueError(f"it returns {shape}, and not {model.centers.shape[1:]}")
    except (TypeError, ValueError, FlaxError) as error:
        raise InputError(
            f"The encoder does not fit the model in {folder}: {error} Give the module that it was "
            "trained with."
        ) from None


def _arrays_of(preprocessor: AnyPreprocessor) -> dict[str, Any]:
    if isinstance(preprocessor, TablePreprocessor):
        return {}  # It stands in model.json, where a person can read it.
    if isinstance(preprocessor, Preprocessor):
        return {"mean": preprocessor.mean, "scale": preprocessor.scale}
    # The backbone goes in too, so that the model outlasts wherever its weights came from.
    backbone = preprocessor.backbone.variables
    return {"mean": preprocessor.mean, "basis": preprocessor.basis, "backbone": backbone}


def _preprocessor(
    description: dict[str, Any], config: dict[str, Any], arrays: dict[str, Any], parts: Parts
) -> AnyPreprocessor:
    if "columns" in description:
        encoders = map(Column.from_json, description["columns"])
        return TablePreprocessor(tuple(encoders), Schema.of(description["schema"]))
    raw_shape = tuple(description["raw_shape"])
    if config["features"] == "input":
        shape = tuple(description["prepared_shape"])
        keeps_blanks = description.get("keeps_blanks", False)
        return Preprocessor(raw_shape, shape, **arrays, keeps_blanks=keeps_blanks)
    backbone = Backbone.of(config, raw_shape, parts.features, arrays.get("backbone"))
    return FeaturePreprocessor(raw_shape, backbone, arrays["mean"], arrays["basis"])
