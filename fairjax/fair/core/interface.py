"""What a term, a trainer and a method are, and the parts that a user may bring."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from jax import Array
from jax.typing import ArrayLike

from fairjax.errors import InputError, name_of
from fairjax.fair.core.augmentation import Augmentation
from fairjax.fair.core.sampling import Data
from fairjax.fair.nets import encoders, from_nnx, pretrained
from fairjax.fair.objective import losses

Hyper = Mapping[str, Any]  # The config's real numbers by name; flat, so that it vmaps.
Losses = dict[str, Array]


Params = dict[str, Any]

# A new use goes at the end, or a stored run would resume with other random numbers.
_USES = ("init", "centers", "batch", "views", "decoder", "adversary", "dropout", "mixes")


_IN_A_RECORD = ("loss", "step", "phase")


class Outputs(NamedTuple):
    """What a step has made of a batch of n rows. XLA computes only what some term reads.

    Attributes:
        x: [n, ...] prepared inputs.
        groups: [n] their group indices.
        anchors: [n, d] embeddings of a random view of each.
        partners: [n, d] embeddings of a view of each one's partner, which is the row itself or a
            near neighbor. A method that draws no partners has `embeddings` here.
        embeddings: [n, d] embeddings of the inputs themselves.
        probs: [n, k] assignments of those. Until the centers are placed, the batch's first rows
            stand in for them, and no gradient flows through `probs`.
        views: [n, ...] the views that `anchors` embeds.
        partner_groups: [n] the partners' group indices.
        rows: [n] row numbers in the training data.
        state: The trainer's `State`. Gradients flow to its `params`.
    """

    x: Array
    groups: Array
    anchors: Array
    partners: Array
    embeddings: Array
    probs: Array
    views: Array
    partner_groups: Array
    rows: Array
    state: Any


Term = Callable[[Outputs, Hyper], Array]


def total(terms: Mapping[str, Term], outputs: Outputs, hyper: Hyper) -> tuple[Array, Losses]:
    """The sum of the terms, each times hyper["NAME_weight"] or 1; and each by name, unweighted."""
    values = {name: jnp.asarray(term(outputs, hyper)) for name, term in terms.items()}
    for name, value in values.items():
        if value.shape:
            raise InputError(
                f"The term {name!r} gave an array of shape {value.shape}. Make it return one "
                "number, such as the mean."
            )
    loss = jnp.asarray(sum(hyper.get(f"{name}_weight", 1.0) * values[name] for name in values))
    return loss, {"loss": loss, **values}


class State(NamedTuple):
    """All that changes in training.

    Attributes:
        step: [] updates since the optimizer started.
        params: What it updates: "encoder", "centers", and any more of the method's.
        opt_state: Its own state.
        memory: A pytree of all else that the method keeps, such as recent embeddings of all rows.
    """

    step: Array
    params: Params
    opt_state: optax.OptState
    memory: Any


Enter = Callable[[Array, State, Data, Hyper], State]
Step = Callable[[Array, State, Data, Hyper], tuple[State, Losses]]


class Phase(NamedTuple):
    """A stretch of training. Both functions take `(key, state, data, hyper)`, with the run's key.

    Attributes:
        name: For the log. Phases in a row may share one.
        steps: How often `step` is called.
        enter: Gives the state to start from: it may place centers, or embed all rows.
        step: Gives the state after one update, and the loss and its terms by name.
    """

    name: str
    steps: int
    enter: Enter
    step: Step


class Trainer(NamedTuple):
    """A method for one shape of problem, as pure functions that jit and vmap.

    Attributes:
        init: `(key, data)` to the first `State`.
        phases: In order. K-means has none.
        finish: `(state, data, hyper)` to the `Fitted` that `apply` takes.
    """

    init: Callable[[Array, Data], State]
    phases: tuple[Phase, ...]
    finish: Callable[[State, Data, Hyper], Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """What fixes a method's shapes and branches. It is static under jit.

    A method adds fields in a subclass. Each is read from the config's field of the same name.

    Attributes:
        k: Clusters.
        num_groups: Groups.
        input_shape: Of one prepared row: (features,) or (height, width, channels).
        settings: The method's own section of the config, less the real numbers.
    """

    k: int
    num_groups: int
    input_shape: tuple[int, ...]
    settings: Mapping[str, Any]

    @property
    def sees_groups(self) -> bool:
        """Whether the model takes each row's group, or an estimate of it."""
        return False

    @property
    def needs_groups(self) -> bool:
        """Whether a prediction reads the true one."""
        return self.sees_groups

    def membership(self, groups: Array) -> Array:
        """What an encoder is given for [n] group indices: one-hot rows, or one column of ones."""
        if self.sees_groups:
            return jax.nn.one_hot(groups, self.num_groups)
        return jnp.ones((len(groups), 1))


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderSettings(Settings):
    """Those of a method that trains an encoder. The defaults serve one that leaves a field out."""

    encoder: str = "mlp"
    width: int = 256
    embedding_dim: int = 32
    steps: int = 500
    batch_size: int = 128
    group_norm: bool = False
    balanced_batches: bool = False
    resnet: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.batch_size < 2 * self.num_groups:
            raise InputError(
                f"A batch of {self.batch_size} is too small for {self.num_groups} groups. Merge "
                "groups, or raise config.batch_size."
            )

    @property
    def sees_groups(self) -> bool:
        return self.group_norm

    def module(self) -> nn.Module:
        """The encoder that `encoder` names."""
        if self.resnet and self.encoder == "resnet50":
            pooled = encoders.PooledResNet50(self.resnet["dtype"])
            return encoders.Spherical(pooled, self.embedding_dim)
        if self.encoder == "linear":
            return encoders.Linear()
        backbone = encoders.CNN if self.encoder == "cnn" else encoders.MLP
        return encoders.Spherical(backbone(self.width), self.embedding_dim)


class DataShape(NamedTuple):
    """What a method's defaults may depend on.

    Attributes:
        rows: Of the training data.
        k: Clusters.
        num_groups: Groups.
        image_size: The longer side of images after resizing; None for vectors and tables.
        recipe: The config's.
        frozen_features: The rows are a pretrained network's features.
        pretrained: The encoder starts from pretrained weights.
    """

    rows: int
    k: int
    num_groups: int
    image_size: int | None
    recipe: str
    frozen_features: bool
    pretrained: bool


def student_t(embeddings: Array, centers: Array, hyper: Hyper) -> Array:
    """The paper's rule for [n, k] assignments."""
    return losses.soft_assignment(embeddings, centers, hyper["dof"])


def usual_defaults(shape: DataShape) -> dict[str, Any]:
    """A choice for each config field that a `Toolkit` reads. A method adds to it, or changes it.

    >>> shape = fair.DataShape(2000, 5, 2, None, "default", False, False)
    >>> fair.usual_defaults(shape)["batch_size"]
    128
    """
    n, k = shape.rows, shape.k
    fewest_steps, most_steps = (1500, 10_000) if shape.image_size else (500, 3000)
    views = Augmentation()._asdict()
    usual = {
        **dict.fromkeys(("encoder", "weight_decay")),
        "embedding_dim": max(32, 2 * k),
        "width": 256,
        "embedding_radius": 4.0,
        "steps": min(max(100 * round(0.4 * math.sqrt(n)), fewest_steps), most_steps),
        "batch_size": min(max(128, 4 * k, 16 * shape.num_groups), 1024),
        "learning_rate": 4e-3,
        "group_norm": False,
        "balanced_batches": False,
        "augmentation": views,
    }
    if shape.frozen_features:
        return usual | {"steps": 600, "augmentation": views | {"noise": 1.0}}
    if shape.pretrained:
        views |= {"flip": 0.5, "zoom": 0.3, "shift": 0.12, "elastic": 0.0}
        return usual | {"learning_rate": 2e-4}
    if shape.image_size and shape.image_size < 20:  # Too small to turn far or to erase.
        views |= {"rotation": 0.15, "erase": 0.0, "tone": 0.0}
    return usual


def usual_min_size(shape: DataShape) -> int:
    """The fewest rows in a table's cluster: 10 to 50, and at most a quarter of an even share."""
    if shape.image_size is not None:
        return 0
    return min(max(shape.rows // 500, 10), 50, shape.rows // (4 * shape.k))


def usual_start(key: Array, data: Data, settings: Any) -> Params:
    """The published weights of an encoder that has any."""
    if getattr(settings, "encoder", None) != "resnet50":
        return {}
    return {"encoder": {"backbone": pretrained.RESNET.load(settings.resnet["weights"])["params"]}}


@dataclasses.dataclass(frozen=True, eq=False)
class Method:
    """All that `fit`, the command, sweeps, the report and the tables know of a method.

    Attributes:
        name: Its `config.method`.
        build: A `Toolkit` to its `Trainer`, whose functions are pure JAX.
        title: What tables call it; its name by default.
        optimizes: What the report says of its clusters, in a sentence.
        defaults: A `DataShape` to its choice for each config field that it reads. None leaves the
            field as `default_config` has it. A user who sets any other field gets a note.
        settings: Fields of its own with their defaults, which become the section `config.NAME`.
            Real numbers are in `hyper["NAME.FIELD"]`, and the others in `kit.structure.settings`.
        fixed: Config fields that it overrules.
        assign: `(embeddings, centers, hyper)` to [n, k] probabilities.
        embed: `(variables, x, groups)` to unscaled embeddings, if not by the toolkit's encoder.
        balance: `(embeddings, centers, groups, config)` to probabilities, in place of `assign`,
            for a method that makes each batch fair as a whole.
        start: `(key, data, settings)` to the arrays that `init` finds in `data.start`. It runs on
            the host, so it may read files or call NumPy. `kit.init` takes them for parameters.
        structure: The frozen dataclass of its static settings, which become `kit.structure`.
    """

    name: str
    build: Callable[[Any], Trainer]
    title: str = ""
    optimizes: str = ""
    defaults: Callable[[DataShape], Mapping[str, Any]] = usual_defaults
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    fixed: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    assign: Callable[[Array, Array, Hyper], Array] = student_t
    embed: Callable[[Params, Array, Array], Array] | None = None
    balance: Callable[[Any, Array, Any, Mapping[str, Any]], Any] | None = None
    start: Callable[[Array, Data, Any], Params] = usual_start
    structure: type[Settings] = EncoderSettings


def subkey(key: Array, use: str, step: ArrayLike = 0) -> Array:
    """A run's key for one use at one step. No key is carried along, so none needs saving."""
    return jax.random.fold_in(jax.random.fold_in(key, _USES.index(use)), step)


@dataclasses.dataclass(frozen=True, eq=False)
class Parts:
    """The objects that `fit` takes beside a config. Equal parts share their compiled code."""

    encoder: nn.Module | None = None
    terms: Mapping[str, Term] = dataclasses.field(default_factory=dict)
    optimizer: optax.GradientTransformation | None = None
    augment: Callable[..., Any] | None = None
    method: Method | None = None
    features: Callable[[Array], Array] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "encoder", from_nnx.wrapped(self.encoder))
        kinds: dict[str, tuple[Any, str]] = {
            "encoder": (nn.Module, "an instance of a Flax module"),
            "features": (Callable, "a function from images to vectors"),
            "terms": (Mapping, "a dict from names to functions of (outputs, hyper)"),
            "optimizer": (optax.GradientTransformation, "one such as optax.sgd(0.1)"),
            "augment": (Callable, "a function of (key, batch)"),
            "method": (Method, "a fair.Method, or the name of one of ours"),
        }
        for name, part in self.given().items():
            if not isinstance(part, kinds[name][0]):
                raise InputError(f"{name} is {part!r}. Give {kinds[name][1]}.")
        for name, term in self.terms.items():
            if not (isinstance(name, str) and name.isidentifier()) or name in _IN_A_RECORD:
                raise InputError(f"A term can't be called {name!r}. Give it a name like 'spread'.")
            if not callable(term):
                raise InputError(f"The term {name!r} is {term!r}. Give {kinds['terms'][1]}.")

    def given(self) -> dict[str, Any]:
        """Those that there are, by name."""
        return {name: part for name, part in vars(self).items() if part not in (None, {})}

    def for_prediction(self) -> dict[str, Any]:
        """Those that a model keeps, and that `load` must be given again."""
        return {"encoder": self.encoder, "method": self.method, "features": self.features}

    def describe(self) -> dict[str, Any]:
        """Each one's name, which is all that is stored of it."""
        names: dict[str, Any] = {name: name_of(part) for name, part in self.given().items()}
        names |= {"method": self.method.name} if self.method else {}
        terms = {name: name_of(term) for name, term in self.terms.items()}
        return names | {"terms": terms} if terms else names

    def _key(self) -> Hashable:
        others = self.encoder, self.optimizer, self.augment, self.method, self.features
        return *self.terms, *map(_hashable, (*others, *self.terms.values()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Parts) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


def _hashable(part: Any) -> Hashable:
    try:
        return hash(part), part
    except TypeError:  # Such as a module with a list among its fields.
        return id(part)
