"""Models on disk: model.json and weights.safetensors in one folder. Nothing is pickled."""

import dataclasses
import functools
import hashlib
import math
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax import linen as nn
from flax import traverse_util
from flax.errors import FlaxError

from fairjax import limits
from fairjax._runtime import folders, outputs, storage
from fairjax.errors import InputError, note
from fairjax.fair import config as configuration
from fairjax.fair.core.interface import Method, Parts
from fairjax.fair.inputs.arrays import Preprocessor
from fairjax.fair.inputs.features import Backbone, FeaturePreprocessor
from fairjax.fair.inputs.tabular import Column, TablePreprocessor
from fairjax.fair.methods.balanced import Outcome
from fairjax.fair.model import AnyPreprocessor, Model
from fairjax.fair.plan import Plan
from fairjax.schema import columns
from fairjax.schema.disclosure import POOLED
from fairjax.schema.fields import Schema


def save(model: Model, folder: storage.PathLike) -> None:
    """Writes model.json and weights.safetensors, replacing any model in that folder."""
    pricing, outcome = _without_small_counts(model)
    arrays = {
        "variables": model.variables,
        "centers": model.centers,
        "pricing": pricing,
        "preprocessor": _arrays_of(model.preprocessor),
    }
    in_order = functools.partial(np.asarray, order="C")  # A scalar stays one.
    flat = traverse_util.flatten_dict(jax.tree.map(in_order, arrays), sep="/")
    weights = safetensors.numpy.save(flat)
    description = storage.header("model") | {
        "needs_groups": model.needs_groups,
        "groups": _group_names(model),
        "sensitive": model.sensitive,
        "raw_shape": model.preprocessor.raw_shape,
        "prepared_shape": model.preprocessor.shape,
        "shares": model.shares,
        "reason": model.reason,
        "stand_in": model.stand_in,
        "safe_to_pass_on": model.is_safe,
        "outcome": outcome and outcome._asdict(),
        "config": model.config,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    if isinstance(model.preprocessor, TablePreprocessor):
        description["schema"] = model.preprocessor.schema.to_json()
        description["columns"] = [dataclasses.asdict(c) for c in model.preprocessor.columns]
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
) -> Model:
    """Reads a model from the folder that `save` wrote, or from a result that holds it as model/.

    A model of the user's own `encoder`, `method` or `features` needs it given again.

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
        config = configuration.with_tuples(description["config"])
        model = Model(
            plan=Plan(config, parts),
            group_names=tuple(description["groups"]),
            preprocessor=_preprocessor(description, config, arrays.get("preprocessor", {}), parts),
            variables=jax.device_put(arrays.get("variables", {})),
            centers=jax.device_put(arrays["centers"]),
            sensitive=tuple(description["sensitive"]),
            pixel_ranges=description.get("pixel_ranges", {}),
            shares=tuple(description.get("shares", ())),
            reason=description.get("reason", ""),
            pricing=jax.device_put(arrays.get("pricing", {})),
            stand_in=description.get("stand_in"),
            is_safe=description.get("safe_to_pass_on", False),
            stored_outcome=_outcome(description.get("outcome")),
        )
        model.plan.settings(model.preprocessor.shape, len(model.group_names))
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = f"model.json lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"The model in {folder} is damaged: {cause}. Restore it from a copy, or train again."
        ) from None
    if parts.encoder is not None:
        _check_fits(model, folder)
    return model


def _without_small_counts(model: Model) -> tuple[dict[str, Any], Outcome | None]:
    """The pricing with one figure for all counts under ten, and any outcome that they gave."""
    counts = np.asarray(model.pricing.get("counts", ()), np.float32)
    if not (is_small := counts < limits.LEAST_SHOWN).any():
        return model.pricing, None
    outcome = model.outcome  # More digits of the ratio would tell the counts.
    outcome = outcome and outcome._replace(ratio=math.floor(10 * outcome.ratio + 1e-6) / 10)
    return model.pricing | {
        "counts": np.where(is_small, np.float32(limits.LEAST_SHOWN / 2), counts)
    }, outcome


def _outcome(stored: dict[str, Any] | None) -> Outcome | None:
    return Outcome(**configuration.with_tuples(stored)) if stored else None


def _group_names(model: Model) -> list[Any]:
    """A few people's group is not named, unless the model must know it to predict."""
    hidden = () if model.needs_groups else model.rare_groups
    return [
        POOLED if index in hidden and name != columns.MISSING else name
        for index, name in enumerate(model.group_names)
    ]


def _own_parts(config: dict[str, Any], given: Parts, folder: Path) -> Parts:
    """Of the parts that were given, those that the model was trained with."""
    stored, parts = config.get("parts", {}), {}
    for name in ("encoder", "method", "features"):
        if name in stored and name not in given.given():
            raise InputError(
                f"The model in {folder} has its own {name}, {stored[name]}, and code is not "
                f"stored. Give it again: fair.load(folder, {name}=...), or --config FILE."
            )
        if name in stored:
            parts[name] = given.given()[name]
            if given.describe()[name] != stored[name]:
                note(f"The model in {folder} was trained with the {name} {stored[name]}.")
    return Parts(**parts)


def _check_fits(model: Model, folder: Path) -> None:
    """Refuses a module whose parameters are not those that were saved."""
    x, groups = np.zeros((1, *model.preprocessor.shape), np.float32), np.zeros(1, np.int32)
    try:
        found = jax.eval_shape(model.fitted.kit.encode, model.variables, x, groups)
        if found.shape[1:] != model.centers.shape[1:]:
            raise ValueError(f"it returns {found.shape[1:]}, and not {model.centers.shape[1:]}")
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
        fields = map(configuration.with_tuples, description["columns"])
        return TablePreprocessor(
            tuple(Column(**own) for own in fields), Schema.of(description["schema"])
        )
    raw_shape = tuple(description["raw_shape"])
    if config["features"] == "input":
        return Preprocessor(raw_shape, tuple(description["prepared_shape"]), **arrays)
    backbone = Backbone.of(config, raw_shape, parts.features, arrays.get("backbone"))
    return FeaturePreprocessor(raw_shape, backbone, arrays["mean"], arrays["basis"])
