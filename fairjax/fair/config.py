"""The user's config, and its reading into a static `Structure` and traced `Hyperparams`."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from jax.typing import ArrayLike
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from fairjax.errors import InputError, suggest
from fairjax.fair.augmentation import Augmentation


def default_config(k: int = 10, recipe: str = "default") -> ConfigDict:
    """Settings for `fit`. A field left at None is chosen from the recipe and the data.

    Args:
        k: Number of clusters.
        recipe: "paper" trains the paper's three terms and nothing else. "default" adds the rest.
    """
    config = ConfigDict()
    config.k = placeholder(int)
    config.recipe = placeholder(str)
    config.seed = 0  # Read by the command and the launch scripts; `fit` takes a key.

    # The model.
    config.encoder = placeholder(str)  # "cnn" for images of 20 pixels a side or more, or "mlp".
    config.image_size = placeholder(int)  # Longer side after resizing: the input's, within 16-32.
    config.width = 256  # Units in the last hidden layer; the other layers scale with it.
    config.embedding_dim = placeholder(int)  # 32, or 2k if that is more.
    config.embedding_radius = 4.0  # Embeddings lie on a sphere. A larger one is more confident.
    config.dof = 1.0  # Student's t degrees of freedom, the paper's α.

    # Optimization: AdamW, with a short ramp and then cosine decay.
    config.steps = placeholder(int)  # Grows with the number of rows.
    config.batch_size = placeholder(int)  # Points a step, each seen twice. Grows with k and groups.
    config.learning_rate = 4e-3
    config.weight_decay = 0.05
    config.log_every = 50

    # The paper's three terms.
    config.contrastive_weight = 1.0
    config.temperature = 0.5
    config.entropy_weight = placeholder(float)  # 0.1; the paper's recipe needs 0.5 not to go flat.
    config.sinkhorn_weight = 0.5
    config.sinkhorn_lambda = 20.0
    config.kernel_width = 1.0

    # The default recipe's additions. The paper's recipe leaves them all off.
    config.group_norm = placeholder(
        bool
    )  # Statistics per group, for images. `assign` needs groups.
    config.group_negatives = placeholder(bool)  # Contrast a point with its own group only.
    config.balanced_batches = placeholder(bool)  # Draw equally from each group.
    config.warmup_fraction = placeholder(float)  # Share of steps that also reconstruct the input.
    config.reconstruction_weight = placeholder(float)
    config.neighbor_fraction = placeholder(float)  # Share of steps between warm-up and clustering.
    config.neighbors = placeholder(int)  # Partners come from about this many nearest; 0 for none.
    config.cross_group_share = placeholder(float)  # Share of partners from another group.
    config.information_weight = placeholder(float)  # Mutual information of partners' assignments.
    config.hold_confidence = placeholder(bool)  # Don't let the Sinkhorn term win by flattening.
    config.sharpening = 3.0  # Power on the assignments in that term alone.

    # The largest change of each kind; see `Augmentation`.
    config.augmentation = ConfigDict({name: placeholder(float) for name in Augmentation._fields})
    config.lock()
    _assign(config, {"k": k, "recipe": recipe})
    return config


@dataclasses.dataclass(frozen=True)
class Structure:
    """All that fixes a shape or a branch; static under jit. Fields mean what the config's do."""

    k: int
    num_groups: int
    input_shape: tuple[int, ...]  # Of one prepared input: (features,) or (height, width, channels).
    encoder: str
    width: int
    embedding_dim: int
    steps: int
    warmup_steps: int
    neighbor_steps: int
    batch_size: int
    group_norm: bool
    group_negatives: bool
    balanced_batches: bool
    neighbors: int
    hold_confidence: bool


class Hyperparams(NamedTuple):
    """The numbers of training; traced, so they can be vmapped. They mean what the config's do."""

    embedding_radius: ArrayLike
    dof: ArrayLike
    learning_rate: ArrayLike
    weight_decay: ArrayLike
    contrastive_weight: ArrayLike
    temperature: ArrayLike
    entropy_weight: ArrayLike
    sinkhorn_weight: ArrayLike
    sinkhorn_lambda: ArrayLike
    kernel_width: ArrayLike
    reconstruction_weight: ArrayLike
    cross_group_share: ArrayLike
    information_weight: ArrayLike
    sharpening: ArrayLike
    augmentation: Augmentation


_CHOICES = {"recipe": ("default", "paper"), "encoder": ("mlp", "cnn")}
_LEAST = {"k": 2, "batch_size": 4, "width": 8, "embedding_dim": 2, "image_size": 4}
_POSITIVE = (
    *("steps", "log_every", "embedding_radius", "dof", "learning_rate", "temperature"),
    *("sinkhorn_lambda", "kernel_width", "sharpening"),
)
_SHARES = ("warmup_fraction", "neighbor_fraction", "cross_group_share")


def checked(config: Mapping[str, Any] | ConfigDict) -> dict[str, Any]:
    """A plain copy of a whole or partial config, with every name, type and range checked."""
    fields = config.to_dict() if isinstance(config, ConfigDict) else dict(config)
    fields.pop("data", None)  # An experiment's config also names its data set.
    complete = default_config()
    _assign(complete, fields)
    return complete.to_dict()


def _assign(config: ConfigDict, fields: Mapping[str, Any], prefix: str = "config.") -> None:
    for name, value in fields.items():
        if name not in config:
            raise InputError(f"There is no field {prefix}{name}. {suggest(name, config.keys())}")
        if isinstance(config[name], ConfigDict) and isinstance(value, Mapping | ConfigDict):
            _assign(config[name], dict(value.items()), f"{prefix}{name}.")
        elif value is not None:
            value = value.item() if getattr(value, "shape", None) == () else value
            try:
                config[name] = value
            except TypeError:
                kind = config.get_type(name).__name__
                raise InputError(f"{prefix}{name} is {value!r}. Give a {kind} value.") from None
            if remedy := _remedy(name, config[name]):
                raise InputError(f"{prefix}{name} is {value!r}. {remedy}")


def _remedy(name: str, value: Any) -> str | None:
    if name in _CHOICES:
        return None if value in _CHOICES[name] else suggest(value, _CHOICES[name])
    if name in _POSITIVE:
        return None if 0 < value < math.inf else "Give a finite number above zero."
    if name in _SHARES:
        return None if 0 <= value <= 1 else "Give a share from 0 to 1."
    least = _LEAST.get(name, 0)
    return None if least <= value < math.inf else f"Give a finite number, {least} or more."


def resolve(
    config: Mapping[str, Any] | ConfigDict, data_shape: tuple[int, ...], num_groups: int
) -> dict[str, Any]:
    """A checked config with every None replaced, for data of shape [n, p] or [n, h, w, c]."""
    fields = checked(config)
    n, k, is_image = data_shape[0], fields["k"], len(data_shape) == 4
    if k > n:
        raise InputError(f"k is {k}, but there are only {n} rows. Ask for fewer clusters.")
    side = fields["image_size"] or min(max(*data_shape[1:3], 16), 32)
    is_coarse = side < 20  # Too few pixels for convolutions, or to spare any.
    fewest_steps, most_steps = (1500, 10_000) if is_image else (500, 3000)
    added = fields["recipe"] == "default"
    chosen = {
        "encoder": "cnn" if is_image and not is_coarse else "mlp",
        "image_size": side if is_image else None,
        "embedding_dim": max(32, 2 * k),
        "steps": min(max(100 * round(0.4 * math.sqrt(n)), fewest_steps), most_steps),
        "batch_size": min(max(128, 4 * k, 16 * num_groups), 1024),
        "entropy_weight": 0.1 if added else 0.5,
        "group_norm": added and is_image,
        "group_negatives": added,
        "balanced_batches": added,
        "warmup_fraction": 0.25 * added,
        "reconstruction_weight": 2.0 * added,
        "neighbor_fraction": 0.4 * added,
        "neighbors": min(max(n // (500 * k), 2), 4) * added,
        "cross_group_share": 0.2 * added,
        "information_weight": 2.0 * added,
        "hold_confidence": added,
    }
    fields |= {name: value for name, value in chosen.items() if fields[name] is None}
    views = Augmentation(rotation=0.15, erase=0.0, tone=0.0) if is_coarse else Augmentation()
    for name, value in views._asdict().items():
        if fields["augmentation"][name] is None:
            fields["augmentation"][name] = value
    _check_together(fields, is_image, num_groups)
    return fields


def _check_together(fields: dict[str, Any], is_image: bool, num_groups: int) -> None:
    if fields["encoder"] == "cnn" and not is_image:
        raise InputError("The cnn encoder needs images, and x holds vectors. Use encoder 'mlp'.")
    if fields["warmup_fraction"] + fields["neighbor_fraction"] >= 1:
        raise InputError(
            "warmup_fraction and neighbor_fraction leave no steps for clustering. Make their sum "
            "less than 1."
        )
    if fields["batch_size"] < 2 * num_groups:
        raise InputError(
            f"A batch of {fields['batch_size']} is too small for {num_groups} groups. Merge "
            "groups, or raise config.batch_size."
        )


def split(
    fields: Mapping[str, Any], input_shape: tuple[int, ...], num_groups: int
) -> tuple[Structure, Hyperparams]:
    """Parts a resolved config into what jit holds static and what it traces."""
    derived = {
        "num_groups": num_groups,
        "input_shape": input_shape,
        "warmup_steps": int(fields["steps"] * fields["warmup_fraction"]),
        "neighbor_steps": int(fields["steps"] * fields["neighbor_fraction"]),
        "augmentation": Augmentation(**fields["augmentation"]),
    }
    values = {**fields, **derived}
    structure = Structure(**{f.name: values[f.name] for f in dataclasses.fields(Structure)})
    return structure, Hyperparams(**{name: values[name] for name in Hyperparams._fields})
