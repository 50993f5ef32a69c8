"""The user's config: its fields, the parts that it may carry, and the checks on both."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import optax
from flax import linen as nn
from flax import traverse_util
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from fairjax import migrate
from fairjax.errors import InputError, suggest
from fairjax.fair.algorithm import Algorithm
from fairjax.fair.deep.augmentation import Augmentation
from fairjax.fair.deep.method import Term
from fairjax.fair.deep.nets.backbones import BLOCKS
from fairjax.fair.deep.nets.pretrained import DINOV2, RESNET
from fairjax.fair.deep.parts import Parts
from fairjax.fair.inputs.backbone import TOKENS
from fairjax.fair.methods import METHODS
from fairjax.fair.solvers import balance, mixture

Config: TypeAlias = ConfigDict | Mapping[str, Any]

OWN = "own"
SECTIONS = ("data", "sweep", "compare")  # An experiment's config has these as well.

_WITH_SECTIONS = tuple(m for m in (*METHODS.values(), balance.SOLVER) if m.settings)
_CHOICES: dict[str, tuple[str, ...]] = {
    "method": tuple(METHODS),
    "fairness": ("confidence", "balance"),
    "rule": ("scorecard", "networks"),
    "recipe": ("default", "paper"),
    "features": ("input", "dinov2", "resnet50"),
    "tokens": tuple(TOKENS),
    "encoder": ("mlp", "cnn", "residual", "linear", "resnet50"),
    "start": ("mixture", "kmeans", "graph"),
    "dtype": ("bfloat16", "float32"),
}
_LEAST = {
    **dict.fromkeys(("k", "embedding_dim", "components"), 2),
    **dict.fromkeys(("batch_size", "image_size"), 4),
    **dict.fromkeys(("width", "sample_size"), 8),
}
_POSITIVE = (
    *("log_every", "embedding_radius", "dof", "learning_rate", "temperature"),
    *("sinkhorn_lambda", "kernel_width", "sharpening", "restarts", "rounds"),
)
_SHARES = (
    *("warmup_fraction", "neighbor_fraction", "cross_group_share", "min_ratio"),
    *("flip", "crop", "color", "solarize"),
)


def default_config(k: int = 10, recipe: str = "default", method: str = "equalized") -> ConfigDict:
    """Settings for `fit`. A field left at None is chosen from the method, the recipe and the data.

    Args:
        k: Number of clusters.
        recipe: "paper" trains the paper's three terms and nothing else. "default" adds the rest.
        method: A name in `METHODS`. "equalized" is ours, and the others are baselines.

    Returns:
        A locked ConfigDict.

    >>> config = fair.default_config(k=5)
    >>> config.sinkhorn_weight = 2.0
    >>> config.k, config.steps
    (5, None)
    """
    config = ConfigDict()
    config.k = placeholder(int)
    config.method = placeholder(str)
    config.recipe = placeholder(str)
    config.seed = 0  # Read by the command and the launch scripts; `fit` takes a key.
    config.fairness = "confidence"  # What ours makes equal; or "balance", the groups' rates.
    config.min_ratio = 0.8  # The least ratio of those rates, for balance and for the verdict.
    config.separately = False  # Balance and audit each sensitive attribute on its own.
    config.rule = placeholder(str)  # For balance: a "scorecard", or "networks", which cost less.
    config.scorecard_bands = placeholder(bool)  # A number may earn points by bands.
    config.min_size = placeholder(int)  # The fewest rows in a cluster.

    # The model.
    config.features = placeholder(str)  # "dinov2" for photographs; or "resnet50", or "input".
    config.encoder = placeholder(str)  # "mlp", "cnn", "residual", "linear" or "resnet50".
    config.cached_views = placeholder(int)  # Of each picture, through a frozen backbone.
    config.sample_size = placeholder(int)  # Pictures kept on the device. Any more are streamed.
    config.image_size = placeholder(int)  # Longer side after resizing.
    config.width = placeholder(int)  # Units in the last hidden layer. The others scale with it.
    config.embedding_dim = placeholder(int)  # 32, or 2k if that is more.
    config.embedding_radius = placeholder(float)  # Scales embeddings; larger is more confident.
    config.dof = 1.0  # Student's t degrees of freedom, the paper's α.
    config.start = placeholder(str)  # Of a table's clusters: "mixture", "kmeans" or "graph".
    config.text_encoder = placeholder(str)  # A sentence encoder's name on Hugging Face, or folder.
    config.align_groups = placeholder(bool)  # Each group has its own offset in the mixture.
    config.linear_correction = placeholder(bool)  # False trains a network in its place.
    config.one_scale = placeholder(bool)  # An array's columns share a unit, as an embedding's do.
    config.use_group = False  # Lets a model predict with the group, and not estimate it.
    config.keep_ids = False  # Use a table's columns even if they look like identifiers.

    config.mixture = ConfigDict(mixture.Options()._asdict())  # Its docstring explains each.

    config.dinov2 = ConfigDict()
    config.dinov2.weights = DINOV2.name  # A name on Hugging Face, or a folder.
    config.dinov2.tokens = "both"  # The features: "class", the mean of the "patches", or "both".
    config.dinov2.components = 128  # This many of their principal components are kept.
    config.dinov2.dtype = "bfloat16"  # Of its products on an accelerator; or "float32".

    config.resnet = ConfigDict()
    config.resnet.weights = RESNET.name
    config.resnet.blocks = (16,)  # These blocks' outputs are pooled, of 1-16.
    config.resnet.components = 128
    config.resnet.dtype = "bfloat16"  # Of activations when it is trained; or "float32".

    # Optimization: AdamW, with a short ramp and then cosine decay.
    config.steps = placeholder(int)  # For a table 0, which trains no network.
    config.batch_size = placeholder(int)  # Points a step, each seen twice. Grows with k and groups.
    config.learning_rate = placeholder(float)
    config.weight_decay = 0.05
    config.log_every = 50

    # The paper's three terms.
    config.contrastive_weight = placeholder(float)
    config.temperature = placeholder(float)
    config.entropy_weight = placeholder(float)  # The paper's recipe needs more, not to go flat.
    config.sinkhorn_weight = placeholder(float)  # For a table it scales the correction.
    config.sinkhorn_lambda = 20.0
    config.kernel_width = 1.0
    config.sinkhorn_queue = placeholder(int)  # Recent rows compared in each cell; 0 for the batch.
    config.fill_groups = placeholder(bool)  # A network trains on an estimate of a missing group.

    # The default recipe's additions. The paper's recipe leaves them all off.
    config.estimate_mixes = placeholder(bool)  # Allow for groups that hold the classes unequally.
    config.correct_groups = placeholder(bool)  # Overrule a group that the picture contradicts.
    config.erase_group = placeholder(bool)  # Take the group out of frozen features, linearly.
    config.group_norm = placeholder(bool)  # Normalize with each group's own statistics.
    config.group_negatives = placeholder(bool)  # Contrast a point with its own group only.
    config.balanced_batches = placeholder(bool)  # Draw equally from each group.
    config.warmup_fraction = placeholder(float)  # Share of steps that also reconstruct the input.
    config.reconstruction_weight = placeholder(float)
    config.neighbor_fraction = placeholder(float)  # Share of steps between warm-up and clustering.
    config.neighbors = placeholder(int)  # Partners come from about this many nearest; 0 for none.
    config.cross_group_share = placeholder(float)  # Share of partners from another group.
    config.information_weight = placeholder(float)  # Mutual information of partners' assignments.
    config.hold_confidence = placeholder(bool)  # Don't let the Sinkhorn term win by flattening.
    config.unequal_sizes = placeholder(bool)  # Look for clusters of pictures that differ in size.
    config.sharpening = 3.0  # Power on the assignments in that term alone.
    config.displacement_weight = placeholder(float)  # Holds the residual encoder near its start.

    for known in _WITH_SECTIONS:  # Each method's own settings are in its file.
        config[known.name] = dict(known.settings)

    # The largest change of each kind; see `Augmentation`.
    config.augmentation = ConfigDict({name: placeholder(float) for name in Augmentation._fields})
    config.lock()
    _assign(config, {"k": k, "recipe": recipe, "method": method}, _CHOICES)
    return config


def with_parts(
    config: Config,
    *,
    encoder: Any = None,
    terms: Mapping[str, Term] | None = None,
    optimizer: optax.GradientTransformation | None = None,
    augment: Callable[..., Any] | None = None,
    method: Algorithm | str | None = None,
    features: Callable[..., Any] | str | None = None,
) -> ConfigDict:
    """Puts arguments of `fit` into a config, for a config file or a sweep.

    Args:
        config: A whole config, or a dict of changes.
        encoder: A Flax module, or the name of one of ours.
        terms: Loss terms by name.
        optimizer: In place of AdamW.
        augment: From `(key, batch)` to a view of each row.
        method: A `Method`, or the name of one of ours.
        features: A frozen backbone, or the name of one of ours.

    Returns:
        A copy of the config that carries them. It gains a field NAME_weight for each term, and a
        section for a method's own settings.

    >>> even = lambda outputs, hyper: outputs.probs.mean(0).var()
    >>> fair.with_parts({"k": 3}, terms={"even": even}).even_weight
    1.0
    """
    fields = config.to_dict() if isinstance(config, ConfigDict) else dict(config)
    fields = migrate.saved_config(fields)
    method = next((name for name, ours in METHODS.items() if ours is method), method)
    if isinstance(method, str):
        fields["method"] = method
        method = None
    if isinstance(encoder, str):
        fields["encoder"] = encoder
        encoder = None
    if isinstance(features, str):
        fields["features"] = features
        features = None
    elif features is not None:
        fields["features"] = OWN
    new = Parts(encoder, {} if terms is None else terms, optimizer, augment, method, features)
    parts = _joined(fields.pop("parts", None) or Parts(), new)
    fields |= {"encoder": OWN} if encoder is not None else {}
    fields |= {"method": method.name} if method else {}

    complete, choices = _with_fields_for(parts)
    _assign(complete, {name: fields[name] for name in fields if name not in SECTIONS}, choices)
    with complete.unlocked():
        for name in filter(fields.__contains__, SECTIONS):
            section = config[name]
            complete[name] = ConfigDict(section) if isinstance(section, ConfigDict) else section
        if parts.given():
            complete.parts = parts
    return complete.lock()


def checked(config: Config, **changes: Any) -> dict[str, Any]:
    """Returns a whole, checked config as a plain dict, with any changes that are not None."""
    whole = with_parts(config)
    _assign(whole, changes, _with_fields_for(parts_of(whole))[1])
    return {name: value for name, value in whole.to_dict().items() if name not in SECTIONS}


def parts_of(fields: Mapping[str, Any]) -> Parts:
    """Returns the parts that a checked config carries."""
    return fields.get("parts") or Parts()


def described(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a checked config as plain JSON, with names in place of any parts."""
    return {n: v.describe() if isinstance(v, Parts) else v for n, v in fields.items()}


def flat(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a checked config's settings, with names such as "augmentation.noise"."""
    settings = {name: value for name, value in fields.items() if name != "parts"}
    return traverse_util.flatten_dict(settings, sep=".")


def changes_in(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the `flat` settings in which a checked config departs from the default one."""
    blank = flat(_with_fields_for(parts_of(fields))[0].to_dict())
    return {name: value for name, value in flat(fields).items() if value != blank[name]}


def filled(fields: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a copy of a checked config whose fields of None have their `values`."""
    return {
        name: filled(value, values.get(name) or {})
        if isinstance(value, dict)
        else (values.get(name) if value is None else value)
        for name, value in fields.items()
    }


def with_tuples(section: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a config that has been through JSON, with tuples again where that made lists."""
    settings = traverse_util.flatten_dict(dict(section), keep_empty_nodes=True).items()
    restored = {n: tuple(v) if isinstance(v, list) else v for n, v in settings}
    return traverse_util.unflatten_dict(restored)


def _joined(old: Parts | Mapping[str, Any], new: Parts) -> Parts:
    """A config's parts, with new ones added. A stored config only names its own."""
    if isinstance(old, Parts):
        joined = Parts(**old.given() | new.given())
        return dataclasses.replace(joined, terms={**old.terms, **new.terms})
    missing = sorted({*old, *old.get("terms", ())} - {*new.given(), *new.terms})
    if missing:
        raise InputError(
            f"This config is of a run that brought its own {' and '.join(missing)}, and code is "
            "not stored. Pass the same parts again, or use the config file that names them."
        )
    return new


def _with_fields_for(parts: Parts) -> tuple[ConfigDict, dict[str, tuple[str, ...]]]:
    """The default config with the fields that these parts add, and the names that it may hold."""
    config = default_config()
    choices = dict(_CHOICES)
    method = parts.method
    added: dict[str, Any] = {f"{name}_weight": 1.0 for name in parts.terms}
    if method:
        if method.name in METHODS or not method.name.isidentifier():
            raise InputError(
                f"A method can't be called {method.name!r}. Give it a name of its own."
            )
        choices["method"] += (method.name,)
        added |= {method.name: dict(method.settings)} if method.settings else {}
    for name in parts.given().keys() & {"encoder", "features"}:
        choices[name] += (OWN,)
    for name in added.keys() & {*config, *SECTIONS, "parts"}:
        raise InputError(f"config.{name} is in use already. Give your part another name.")
    with config.unlocked():
        config.update(added)
    return config.lock(), choices


def _assign(
    config: ConfigDict,
    fields: Mapping[str, Any],
    choices: Mapping[str, tuple[str, ...]] | None,
    prefix: str = "config.",
) -> None:
    """Sets fields after checking their names and types; and their ranges, given `choices`."""
    for name, value in fields.items():
        if name not in config:
            hint = " A term's weight needs its term." * name.endswith("_weight")
            raise InputError(
                f"There is no field {prefix}{name}. {suggest(name, config.keys())}{hint}"
            )
        if isinstance(config[name], ConfigDict):
            if not isinstance(value, Mapping | ConfigDict):
                raise InputError(
                    f"{prefix}{name} is a section. Set its fields: {list(config[name])}."
                )
            is_users = choices and name in choices["method"] and name not in METHODS
            checks = None if is_users else choices
            _assign(config[name], dict(value.items()), checks, f"{prefix}{name}.")
        elif isinstance(value, nn.Module | Algorithm):
            raise InputError(f"{prefix}{name} takes a name. Pass the object to fit as {name}=.")
        elif value is not None:
            value = value.item() if getattr(value, "shape", None) == () else value
            try:
                config[name] = tuple(value) if isinstance(value, list) else value
            except TypeError:
                kind = config.get_type(name).__name__
                raise InputError(f"{prefix}{name} is {value!r}. Give a {kind} value.") from None
            if choices and (remedy := _remedy(name, config[name], choices)):
                raise InputError(f"{prefix}{name} is {value!r}. {remedy}")


def _remedy(name: str, value: Any, choices: Mapping[str, tuple[str, ...]]) -> str | None:
    if name in choices:
        return None if value in choices[name] else suggest(value, choices[name])
    if name in ("weights", "text_encoder"):
        return None if value else "Name a folder, or a model on Hugging Face."
    if name == "blocks":
        valid = value and all(isinstance(block, int) and 1 <= block <= BLOCKS for block in value)
        return None if valid else f"Give block numbers from 1 to {BLOCKS}, such as (13, 14)."
    if name == "delta":
        return None if 0 <= value < 1 else "Give a number from 0 to below 1."
    if name in _POSITIVE:
        return None if 0 < value < math.inf else "Give a finite number above zero."
    if name in _SHARES:
        return None if 0 <= value <= 1 else "Give a share from 0 to 1."
    if name == "seed":
        return None if 0 <= value < 1 << 32 else "Give a whole number from 0 to 4294967295."
    least = _LEAST.get(name, 0)
    return None if least <= value < math.inf else f"Give a finite number, {least} or more."
