"""Where names become objects: a config is resolved, once, into the `Plan` of a run."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax.core import FrozenDict

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.fair import config as configuration
from fairjax.fair.algorithm import Algorithm, DataShape, Settings
from fairjax.fair.config import OWN, Config, filled, flat
from fairjax.fair.deep import contrastive, residual, toolkit
from fairjax.fair.deep.method import Method
from fairjax.fair.deep.parts import Parts
from fairjax.fair.inputs.arrays import resized_shape
from fairjax.fair.methods import METHODS
from fairjax.fair.solvers import balance, table
from fairjax.fair.trainer import Hyper
from fairjax.images.photographs import are_photographs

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
# A field that has no effect while another, the key, is off.
_IDLE_WITHOUT = {
    "warmup_fraction": ("reconstruction_weight",),
    "neighbors": ("cross_group_share",),
    "information_weight": ("sharpening",),
    "group_norm": ("use_group",),
}
_IDLE_END_TO_END = ("resnet.components", "augmentation.noise", "one_scale", "keep_ids")
_SAMPLED_VALUES = 1 << 27  # Half a gigabyte of prepared pictures stays on each device,
_SAMPLED_PICTURES = 1024, 4096  # or within these bounds, if that is more,
_SAMPLED_A_CLUSTER = 64  # this many pictures for each cluster.


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """A config, resolved for some data.

    Attributes:
        config: The fields that the run reads, as plain JSON. Under "parts" it names any of those.
        parts: The user's own parts, as far as the method uses them.
        chosen: The names of the fields that the user left open.
        kept: The open fields that a resumed run keeps from its beginning.
    """

    config: dict[str, Any]
    parts: Parts
    chosen: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()

    @property
    def method(self) -> Algorithm:
        """The solver or the method that the config names."""
        return method_of(self.config, self.parts)

    @property
    def hyper(self) -> Hyper:
        """The config's real numbers. They are traced, so a sweep can vmap over them."""
        fields = flat(self.config).items()
        return {name: np.float32(value) for name, value in fields if is_traced(name, value)}

    @property
    def skips_blanks(self) -> bool:
        """Whether a blank stays NaN in the prepared rows. A user's term gets finite rows."""
        return self.method.skips_blanks and not self.parts.terms

    @property
    def streams(self) -> bool:
        """Whether its method can train on pictures beyond the sample that the devices hold."""
        return isinstance(self.method, Method) and self.method.streams

    def settings(self, input_shape: tuple[int, ...], num_groups: int) -> Settings:
        """Returns the rest of the config as the method's frozen dataclass.

        Args:
            input_shape: The shape of one prepared row.
            num_groups: The number of groups.

        Returns:
            An instance of the method's `structure`.
        """
        method = self.method
        section = {**method.settings, **self.config[method.name]} if method.settings else {}
        static = {name: value for name, value in section.items() if not is_traced(name, value)}
        sizes = {"input_shape": input_shape, "num_groups": num_groups}
        values = FrozenDict[str, Any](self.config | sizes | {"settings": static})
        names = (field.name for field in dataclasses.fields(method.structure))
        return method.structure(**{name: values[name] for name in names if name in values})

    def toolkit(self, input_shape: tuple[int, ...], num_groups: int) -> toolkit.Toolkit:
        """Returns what a `Method` builds its trainer from. The arguments are as for `settings`."""
        assert isinstance(self.method, Method)
        return toolkit.shared(self.settings(input_shape, num_groups), self.method, self.parts)

    def updated(self, **fields: Any) -> "Plan":
        """Returns a copy with other values in these fields."""
        return dataclasses.replace(self, config=self.config | fields)


def is_traced(name: str, value: Any) -> bool:
    """Whether a setting is in `hyper`, and so can differ between trials that are vmapped."""
    is_static = name.endswith("_fraction") or name.startswith("mixture.")
    return isinstance(value, float) and not is_static


def method_of(fields: Mapping[str, Any], parts: Parts) -> Algorithm:
    """Returns the solver or the method of a config whose encoder has been chosen."""
    if fields["method"] != "equalized":
        return METHODS.get(fields["method"]) or parts.method  # type: ignore[return-value]
    if fields["fairness"] == "balance":
        return balance.SOLVER
    if fields.get("encoder", "residual") != "residual":
        return contrastive.METHOD
    return table.SOLVER if fields["steps"] == 0 else residual.METHOD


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
        num_groups: The number of groups in the data.
        earlier: What was chosen when the run began, if it is being resumed.

    Returns:
        The plan. Only what depends on the rows' values is still open.

    Raises:
        InputError: If the config does not suit itself or the data.
    """
    given = configuration.checked(config)
    offered = configuration.parts_of(given)
    n = len(inputs)
    k = given["k"]
    if k > n:
        raise InputError(f"k is {k}, but there are only {n} rows. Ask for fewer clusters.")
    limits.check("rows", n, "x")
    limits.check("clusters", k, "The clustering")
    limits.check("values", n * k, "The table of each row's probabilities")

    fields = filled(given, earlier or {}) | dict(method_of(given, offered).fixed)
    if num_groups == 1:
        fields = _without_fairness(fields)
    fields |= _networks(fields, inputs, offered)
    if fields["encoder"] == "residual" and not _asks_for_training(fields, offered):
        fields["steps"] = 0
    method = method_of(fields, offered)
    shape = DataShape(
        rows=n,
        k=k,
        num_groups=num_groups,
        image_size=fields["image_size"],
        recipe=fields["recipe"],
        frozen_features=fields["features"] != "input",
        pretrained=fields["encoder"] == "resnet50",
    )
    defaults = dict(method.defaults(shape))
    if fields["features"] == "input" and fields["image_size"]:
        row_shape = resized_shape(inputs.shape[1:], fields["image_size"])
        defaults["sample_size"] = _usual_sample_size(method, k, row_shape)
    for name in defaults.keys() - fields.keys():
        raise InputError(
            f"The defaults of {method.name} set {name!r}, which is no config field. List it in the "
            "method's `settings`."
        )
    parts = _used_parts(offered, method, fields, defaults)
    read = _read_fields(fields, defaults, method, parts, shape)
    if parts.given():
        read["parts"] = parts.describe()
    chosen = tuple(name for name, value in flat(given).items() if value is None)
    kept = tuple(name for name, value in flat(earlier or {}).items() if value is not None)
    plan = Plan(read, parts, chosen, kept)
    _check(plan, inputs.shape, num_groups)
    _tell_ignored(plan, given, defaults)
    return plan


def _without_fairness(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of a fit that has no groups, and so just clusters."""
    method = fields["method"]
    if fields["fairness"] == "balance" or method in ("falg", "dfc", "fcmi") or fields["use_group"]:
        what = "--use-group" if fields["use_group"] else f"The method {method}"
        what = "Balance" if fields["fairness"] == "balance" else what
        raise InputError(f"{what} needs groups. Name their column with --sensitive.")
    off = dict.fromkeys(("group_norm", "estimate_mixes", "correct_groups", "erase_group"), False)
    return fields | off | {"sinkhorn_weight": 0.0, "sinkhorn_queue": 0, "cross_group_share": 0.0}


def _usual_sample_size(method: Algorithm, k: int, row_shape: tuple[int, ...]) -> int:
    """A method that can't stream keeps as many pictures as the limit on values allows."""
    values = math.prod(row_shape)
    most = limits.LIMITS["values"] // values
    if not (isinstance(method, Method) and method.streams):
        return most
    for_clusters = int(np.clip(_SAMPLED_A_CLUSTER * k, *_SAMPLED_PICTURES))
    return min(max(_SAMPLED_VALUES // values, for_clusters), most)


def _asks_for_training(fields: Mapping[str, Any], parts: Parts) -> bool:
    """Whether a table's config has something that only a network has a use for."""
    if fields["method"] != "equalized":
        return True
    if fields["steps"] is not None:
        return fields["steps"] > 0
    return bool(
        parts.terms
        or parts.optimizer
        or fields["recipe"] == "paper"
        or fields["linear_correction"] is False
        or fields["learning_rate"] is not None
        or fields["displacement_weight"] is not None
        or fields["entropy_weight"]
        or fields["group_norm"]
    )


def _networks(fields: Mapping[str, Any], inputs: Any, parts: Parts) -> dict[str, Any]:
    """The config's `features`, `image_size` and `encoder`."""
    features = fields["features"]
    encoder = fields["encoder"]
    is_paper = fields["recipe"] == "paper"
    is_ours = fields["method"] == "equalized"
    if features is None:
        needs_pixels = encoder in ("cnn", "resnet50", OWN)
        backbone = "resnet50" if is_paper else "dinov2"
        features = "input" if needs_pixels or not are_photographs(inputs) else backbone
    is_frozen = features != "input"
    is_pretrained = is_frozen or encoder == "resnet50"
    if is_ours and fields["steps"] == 0:
        encoder = encoder or "residual"

    if len(inputs.shape) != 4:
        if is_pretrained or encoder == "cnn":
            network = {"dinov2": "DINOv2", OWN: "Your backbone"}.get(features, "ResNet-50")
            raise InputError(
                f"{network if is_pretrained else 'The cnn encoder'} needs images, and the data "
                "are vectors or a table. Choose another method or encoder."
            )
        is_classical = is_ours and not is_paper and parts.augment is None
        encoder = encoder or ("residual" if is_classical else "mlp")
        return {"features": features, "image_size": None, "encoder": encoder}
    if is_frozen and encoder in ("cnn", "resnet50"):
        raise InputError(
            f"The {encoder} encoder needs pixels, and frozen features are vectors. Set "
            "config.features='input', or choose the encoder 'mlp' or 'residual'."
        )
    side = max(inputs.shape[1:3])
    if is_pretrained and features != OWN:
        usual_size = np.clip(2 * side, 64, 224)
    elif OWN in (encoder, features):
        usual_size = np.clip(side, 4, 224)
    else:
        usual_size = np.clip(side, 16, 32)
    size = fields["image_size"] or int(usual_size)
    if is_frozen and is_paper and is_ours:
        encoder = encoder or "linear"
    encoder = encoder or ("cnn" if size >= 20 and not is_frozen else "mlp")
    return {"features": features, "image_size": size, "encoder": encoder}


def _used_parts(
    parts: Parts, method: Algorithm, fields: Mapping[str, Any], defaults: Mapping[str, Any]
) -> Parts:
    names = [name for name, (field, *_) in _FIELDS_OF_PARTS.items() if field in defaults]
    names = names if isinstance(method, Method) else []
    used = {name: part for name, part in parts.given().items() if name in names}
    if fields["encoder"] != OWN:
        used.pop("encoder", None)
    used["features"] = parts.features if fields["features"] == OWN else None
    return Parts(**used, method=method if method is parts.method else None)


def _read_fields(
    fields: dict[str, Any],
    defaults: Mapping[str, Any],
    method: Algorithm,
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
    if fields["text_encoder"]:
        names.add("text_encoder")
    if fields["features"] == "dinov2":
        names.add("dinov2")
    if "resnet50" in (fields["features"], fields["encoder"]):
        names.add("resnet")
    return {name: value for name, value in fields.items() if name in names}


def _check(plan: Plan, data_shape: tuple[int, ...], num_groups: int) -> None:
    config = plan.config
    method = plan.method
    if config["method"] != "equalized" and config["fairness"] != "confidence":
        raise InputError(
            f"The method {config['method']} has no choice of fairness. Leave out either --method "
            "or --fairness."
        )
    if config.get("encoder") == "residual" and method is not residual.METHOD:
        raise InputError(
            f"{method.title or method.name} has no use for the residual encoder. Choose the "
            "encoder 'mlp'."
        )
    if config.get("steps") == 0 and method is not table.SOLVER:
        raise InputError("config.steps is 0. Give a number above zero.")
    are_pixels = config["features"] == "input" and len(data_shape) == 4
    if are_pixels and config.get("encoder") == "linear":
        raise InputError(
            "The linear encoder needs vectors. Set config.features, or another encoder."
        )
    if are_pixels and config.get("start") in ("mixture", "graph"):
        raise InputError(
            f"A {config['start']} needs a table or vectors, not pixels. Leave config.start unset."
        )
    if config.get("sample_size", config["k"]) < config["k"]:
        raise InputError("config.sample_size is less than k. Raise it.")
    if config.get("min_size", 0) * config["k"] > data_shape[0]:
        raise InputError(
            f"{config['k']} clusters of {config['min_size']:,} rows need more than the "
            f"{data_shape[0]:,} that are fitted. Lower --min-size or --k."
        )
    plan.settings(data_shape[1:], num_groups)  # The method's own checks.


def _tell_ignored(plan: Plan, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    read = flat(plan.config)
    usual = flat(defaults)
    used = plan.parts.given()
    if plan.method is table.SOLVER:
        read["encoder"] = "residual"  # That name is how pictures ask for this solver.
    replaced = {
        field for name in used.keys() & _FIELDS_OF_PARTS for field in _FIELDS_OF_PARTS[name][1:]
    }
    is_end_to_end = read.get("encoder") == "resnet50"
    idle = _idle_end_to_end(read) if is_end_to_end else set()
    ignored = [
        f"config.{name}"
        for name, value in sorted(configuration.changes_in(given).items())
        if value
        != (usual if name in idle or name.partition(".")[0] in replaced else read).get(name)
    ]
    offered = configuration.parts_of(given).given()
    ignored += [name for name in _FIELDS_OF_PARTS if name in offered and name not in used]
    if not ignored:
        return
    if is_end_to_end:  # Hours of an accelerator are too many to spend on a misunderstanding.
        raise InputError(
            f"With these settings, training ResNet-50 end to end has no use for "
            f"{', '.join(ignored)}. Leave that unset."
        )
    if plan.method is table.SOLVER:
        subject = "The default for tables, which trains no network unless config.steps is set,"
    elif plan.method is balance.SOLVER:
        subject = "The method balance"
    else:
        encoder = f" with the {read['encoder']} encoder" if "encoder" in read else ""
        subject = f"The method {read['method']}{encoder}"
    note(f"{subject} ignores {', '.join(ignored)}.")


def _idle_end_to_end(read: Mapping[str, Any]) -> set[str]:
    """The fields that a run with the encoder "resnet50" records, and that change nothing in it."""
    idle = {*_IDLE_END_TO_END}
    for switch, fields in _IDLE_WITHOUT.items():
        if switch in read and not read[switch]:
            idle.update(fields)
    has_decoder = read["method"] != "equalized" or read["warmup_fraction"]
    return idle if has_decoder else idle | {"width"}
