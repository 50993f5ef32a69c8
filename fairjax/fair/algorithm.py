"""What `fit`, the command, sweeps and reports know of a way to cluster, network or not."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jax import Array

from fairjax.fair.data import Data
from fairjax.fair.info import Summary
from fairjax.fair.rule import BatchAssignment, Rule
from fairjax.fair.trainer import Hyper, Trainer


class DataShape(NamedTuple):
    """What a method's defaults may depend on.

    Attributes:
        rows: The number of training rows.
        k: The number of clusters.
        num_groups: The number of groups.
        image_size: The longer side of images after resizing; None for vectors and tables.
        recipe: The config's recipe.
        frozen_features: Whether the rows are a pretrained network's features.
        pretrained: Whether the encoder starts from pretrained weights.
    """

    rows: int
    k: int
    num_groups: int
    image_size: int | None
    recipe: str
    frozen_features: bool
    pretrained: bool


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """What fixes a method's shapes and branches. It is static under jit.

    A method adds fields in a subclass. Each is read from the config's field of the same name.

    Attributes:
        k: The number of clusters.
        num_groups: The number of groups.
        input_shape: The shape of one prepared row: (features,) or (height, width, channels).
        settings: The method's own section of the config, less the real numbers.
    """

    k: int
    num_groups: int
    input_shape: tuple[int, ...]
    settings: Mapping[str, Any]


class Settled(NamedTuple):
    """Config fields that were chosen from the rows' values, and a sentence on why."""

    fields: Mapping[str, Any] = {}
    reason: str = ""


@dataclasses.dataclass(frozen=True, eq=False)
class Algorithm:
    """The base of `Solver`, `IterativeSolver` and `Method`.

    Attributes:
        name: Its `config.method`.
        title: What tables call it; its name by default.
        optimizes: What the report says of its clusters, in a sentence.
        fairness: "confidence" or "balance", if it is one of our own fair methods.
        defaults: From a `DataShape` to its choice for each config field that it reads. None leaves
            the field as `default_config` has it. A user who sets any other field gets a note.
        settings: Fields of its own with their defaults, which become the section `config.NAME`.
            Real numbers are in `hyper["NAME.FIELD"]`, and the others in `Settings.settings`.
        fixed: Config fields that it overrules.
        structure: The frozen dataclass of its static settings.
        skips_blanks: Whether it takes a missing value as NaN. If not, the value is filled in.
        settle: From `(data, config, open_fields)` to what it chooses by the rows' values.
        start: From `(key, data, settings)` to the pytree `data.start`. It runs on the host, so it
            may read files or call scikit-learn.
        describe: From a `Summary` of the fit to the fields of `FitInfo` that are particular to it.
        balance: From `(embeddings, centers, groups, config)` to probabilities, for a method that
            makes each batch fair as a whole and has no rule for single rows.
    """

    name: str
    _: dataclasses.KW_ONLY
    title: str = ""
    optimizes: str = ""
    fairness: str | None = None
    defaults: Callable[[DataShape], Mapping[str, Any]]
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    fixed: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    structure: type[Settings] = Settings
    skips_blanks: bool = False
    settle: Callable[[Data, Mapping[str, Any], set[str]], Settled] | None = None
    start: Callable[[Array, Data, Any], Any] | None = None
    describe: Callable[[Summary], Mapping[str, Any]] | None = None
    balance: BatchAssignment | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Solver(Algorithm):
    """An algorithm that is one pure function, from `(key, data, settings, hyper)` to a `Rule`."""

    solve: Callable[[Array, Data, Any, Hyper], Rule]


@dataclasses.dataclass(frozen=True, eq=False)
class IterativeSolver(Algorithm):
    """An algorithm whose steps are logged and saved. `build` makes its trainer from `Settings`."""

    build: Callable[[Any], Trainer]


def usual_min_size(shape: DataShape) -> int:
    """Returns the fewest rows in a table's cluster: 10 to 50, or a quarter of an even share."""
    if shape.image_size is not None:
        return 0
    return min(max(shape.rows // 500, 10), 50, shape.rows // (4 * shape.k))
