"""Where names become objects: a config is resolved, once, into the `Plan` of a run."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax.core import FrozenDict

from fairjax import images, limits
from fairjax.errors import InputError, note
from fairjax.fair import config as configuration
from fairjax.fair.config import OWN, Config, filled, flat
from fairjax.fair.core.interface import DataShape, Hyper, Method, Parts, Settings
from fairjax.fair.core.toolkit import Toolkit
from fairjax.fair.methods import METHODS, balanced, contrastive, corrected

# Every run reads these. A method's `defaults` name the other fields that it does.
_SHARED = (
    *("k", "method", "fairness", "min_ratio", "separately", "seed", "log_every"),
    *("keep_ids", "one_scale", "features", "image_size", "dof", "embedding_radius"),
)
# A part is used by the methods that read the first of these fields. It replaces the others.
_FIELDS_OF_PARTS = {
    "encoder": ("encoder",),
    "terms": ("steps",),
    "optimizer": ("learning_rate", "learning_rate", "weight_decay"),
    "augment": ("augmentation", "augmentation"),
}

# Equal arguments give the same object, so that nothing is traced twice.
_toolkit = functools.lru_cache(maxsize=64)(Toolkit)


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """A config, resolved for some data.

    Attributes:
        config: The fields that the run reads, as plain JSON. Under "parts" it names any of those.
        parts: The user's own, as far as the method uses them.
        chosen: The names of the fields that the user left open.
        kept: Those of them that a resumed run has from its beginning.
    """

    config: dict[str, Any]
    parts: Parts
    chosen: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()

    @property
    def method(self) -> Method:
        return method_of(self.config, self.parts)

    @property
    def hyper(self) -> Hyper:
        """The config's real numbers. They are traced, so a sweep can vmap over them."""
        fields = flat(self.config).items()
        return {name: np.float32(value) for name, value in fields if is_traced(name, value)}

    def settings(self, input_shape: tuple[int, ...], num_groups: int) -> Settings:
        """The rest of the config, as the method's frozen dataclass."""
        method = self.method
        own = {**method.settings, **self.config[method.name]} if method.settings else {}
        static = {name: value for name, value in own.items() if not is_traced(name, value)}
        sizes = {"input_shape": input_shape, "num_groups": num_groups}
        values = FrozenDict[str, Any](self.config | sizes | {"settings": static})
        names = (field.name for field in dataclasses.fields(method.structure))
        return method.structure(**{name: values[name] for name in names if name in values})

    def toolkit(self, input_shape: tuple[int, ...], num_groups: int) -> Toolkit:
        """What the method builds its trainer from, for prepared rows of this shape."""
        return _toolkit(self.settings(input_shape, num_groups), self.method, self.parts)

    def updated(self, **fields: Any) -> "Plan":
        """A copy with other values in these fields."""
        return dataclasses.replace(self, config=self.config | fields)


def is_traced(name: str, value: Any) -> bool:
    """Whether a setting is in `hyper`, and so can differ between trials that are vmapped."""
    return isinstance(value, float) and not name.endswith("_fraction")


def method_of(fields: Mapping[str, Any], parts: Parts) -> Method:
    """The method of a config whose encoder has been chosen."""
    if fields["method"] != "equalized":
        return METHODS.get(fields["method"]) or parts.method  # type: ignore[return-value]
    if fields["fairness"] == "balance":
        return balanced.METHOD
    return corrected.METHOD if fields["encoder"] == "residual" else contrastive.METHOD


def resolve(
    config: Config,
    inputs: Any,
    num_groups: int,
    earlier: Mapping[str, Any] | None = None,
) -> Plan:
    """Chooses what a config leaves open, and tells of any field that the method will ignore.

    Args:
        config: As for `fit`.
        inputs: Checked [n, p] or [n, h, w, c] rows.
        num_groups: In the data.
        earlier: What was chosen when the run began, if it is being resumed.
    """
    given, data_shape = configuration.checked(config), inputs.shape
    offered, n, k = configuration.parts_of(given), data_shape[0], given["k"]
    if k > n:
        raise InputError(f"k is {k}, but there are only {n} rows. Ask for fewer clusters.")
    limits.check("rows", n, "x")
    limits.check("clusters", k, "The clustering")
    limits.check("values", n * k, "The table of each row's probabilities")

    fields = filled(given, earlier or {}) | dict(method_of(given, offered).fixed)
    fields = _with_networks(fields, inputs, offered)
    method = method_of(fields, offered)
    shape = DataShape(
        *(n, k, num_groups, fields["image_size"], fields["recipe"]),
        frozen_features=fields["features"] != "input",
        pretrained=fields["encoder"] == "resnet50",
    )
    defaults = method.defaults(shape)
    for name in defaults.keys() - fields.keys():
        raise InputError(
            f"The defaults of {method.name} set {name!r}, which is no config field. List it in the "
            "method's `settings`."
        )
    parts = _used_parts(offered, method, fields, defaults)
    read = _read_fields(fields, defaults, method, parts, shape)
    chosen = tuple(name for name, value in flat(given).items() if value is None)
    kept = tuple(name for name, value in flat(earlier or {}).items() if value is not None)
    plan = Plan(read | ({"parts": parts.describe()} if parts.given() else {}), parts, chosen, kept)
    _check(plan, data_shape, num_groups)
    _tell_ignored(plan, given, defaults)
    return plan


def _with_networks(fields: dict[str, Any], inputs: Any, parts: Parts) -> dict[str, Any]:
    """The config with its `features`, `image_size` and `encoder`."""
    features, shape = fields["features"], inputs.shape
    if features is None:
        needs_pixels = fields["encoder"] in ("cnn", "resnet50", OWN)
        backbone = "resnet50" if fields["recipe"] == "paper" else "dinov2"
        features = "input" if needs_pixels or not images.are_photographs(inputs) else backbone
    encoder, is_frozen = fields["encoder"], features != "input"
    is_pretrained = is_frozen or encoder == "resnet50"

    if len(shape) != 4:
        if is_pretrained or encoder == "cnn":
            network = {"dinov2": "DINOv2", OWN: "Your backbone"}.get(features, "ResNet-50")
            raise InputError(
                f"{network if is_pretrained else 'The cnn encoder'} needs images, and the data "
                "are vectors or a table. Choose another method or encoder."
            )
        is_ours = fields["method"] == "equalized" and fields["recipe"] == "default"
        encoder = encoder or ("residual" if is_ours and parts.augment is None else "mlp")
        return fields | {"features": features, "image_size": None, "encoder": encoder}
    if is_frozen and encoder in ("cnn", "resnet50"):
        raise InputError(
            f"The {encoder} encoder needs pixels, and frozen features are vectors. Set "
            "config.features='input', or choose the encoder 'mlp' or 'residual'."
        )
    side = max(shape[1:3])
    least, most = (4, 224) if OWN in (encoder, features) else (16, 32)
    if is_pretrained and features != OWN:
        side, least, most = 2 * side, 64, 224
    size = fields["image_size"] or min(max(side, least), most)
    if is_frozen and fields["recipe"] == "paper" and fields["method"] == "equalized":
        encoder = encoder or "linear"
    encoder = encoder or ("cnn" if size >= 20 and not is_frozen else "mlp")
    return fields | {"features": features, "image_size": size, "encoder": encoder}


def _used_parts(
    parts: Parts, method: Method, fields: Mapping[str, Any], defaults: Mapping[str, Any]
) -> Parts:
    names = [name for name, (field, *_) in _FIELDS_OF_PARTS.items() if field in defaults]
    used = {name: part for name, part in parts.given().items() if name in names}
    if fields["encoder"] != OWN:
        used.pop("encoder", None)
    used["features"] = parts.features if fields["features"] == OWN else None
    return Parts(**used, method=method if method is parts.method else None)


def _read_fields(
    fields: dict[str, Any],
    defaults: Mapping[str, Any],
    method: Method,
    parts: Parts,
    shape: DataShape,
) -> dict[str, Any]:
    """The fields that a run reads, with the method's choice in those that are open."""
    paper = contrastive.defaults(shape._replace(recipe="paper"))
    fields = filled(filled(fields, defaults), paper)
    names = {*_SHARED, *defaults, method.name, *(f"{name}_weight" for name in parts.terms)}
    if parts.terms or parts.method:  # A user's code may read any number that is no other's weight.
        numbers = (name for name in paper if is_traced(name, fields[name]))
        names |= {"augmentation", *(name for name in numbers if not name.endswith("_weight"))}
    if fields["features"] == "dinov2":
        names.add("dinov2")
    if "resnet50" in (fields["features"], fields["encoder"]):
        names.add("resnet")
    return {name: value for name, value in fields.items() if name in names}


def _check(plan: Plan, data_shape: tuple[int, ...], num_groups: int) -> None:
    config, method = plan.config, plan.method
    if config["method"] != "equalized" and config["fairness"] != "confidence":
        raise InputError(
            f"The method {config['method']} has no choice of fairness. Leave out either --method "
            "or --fairness."
        )
    if config.get("encoder") == "residual" and method is not corrected.METHOD:
        raise InputError(
            f"{method.title or method.name} has no use for the residual encoder. Choose the "
            "encoder 'mlp'."
        )
    if config.get("steps") == 0 and method is not corrected.METHOD:
        raise InputError("config.steps is 0. Give a number above zero.")
    if config.get("encoder") == "linear" and config["features"] == "input" and data_shape[2:]:
        raise InputError(
            "The linear encoder needs vectors. Set config.features, or another encoder."
        )
    if config.get("min_size", 0) * config["k"] > data_shape[0]:
        raise InputError(
            f"{config['k']} clusters of {config['min_size']:,} rows need more than the "
            f"{data_shape[0]:,} that are fitted. Lower --min-size or --k."
        )
    plan.settings(data_shape[1:], num_groups)  # The method's own checks.


def _tell_ignored(plan: Plan, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    read, usual, used = flat(plan.config), flat(defaults), plan.parts.given()
    replaced = {
        field for name in used.keys() & _FIELDS_OF_PARTS for field in _FIELDS_OF_PARTS[name][1:]
    }
    ignored = [
        f"config.{name}"
        for name, value in sorted(configuration.changes_in(given).items())
        if value != (usual if name.partition(".")[0] in replaced else read).get(name)
    ]
    offered = configuration.parts_of(given).given()
    ignored += [name for name in _FIELDS_OF_PARTS if name in offered and name not in used]
    if ignored:
        who = plan.method.name if plan.method is balanced.METHOD else read["method"]
        encoder = f" with the {read['encoder']} encoder" if "encoder" in read else ""
        note(f"The method {who}{encoder} ignores {', '.join(ignored)}.")
