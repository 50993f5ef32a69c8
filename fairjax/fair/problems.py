"""Users' rows and plan, prepared once for any number of runs; and those runs on the devices."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax import traverse_util
from jax import Array

from fairjax import limits
from fairjax._runtime import hosts
from fairjax.errors import note
from fairjax.fair.config import flat
from fairjax.fair.core import sampling
from fairjax.fair.core.augmentation import Augmentation
from fairjax.fair.core.interface import Hyper, Parts, State, Trainer
from fairjax.fair.core.sampling import Data
from fairjax.fair.core.toolkit import Fitted, Toolkit
from fairjax.fair.inputs.arrays import Preprocessor, Rows, are_embeddings
from fairjax.fair.inputs.features import FeaturePreprocessor, View
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.methods import balanced, corrected
from fairjax.fair.model import AnyPreprocessor, Model, probs_of
from fairjax.fair.nets import running
from fairjax.fair.plan import Plan
from fairjax.fair.train import loop, sharding
from fairjax.fair.train.checkpoints import Checkpoints
from fairjax.fair.train.loop import Log, Monitor
from fairjax.images import LazyImages
from fairjax.metrics import quality
from fairjax.schema import disclosure
from fairjax.schema.declared import Declared

# A user who sets one of these wants a network to be trained, with a gap or without.
_OF_TRAINING = {
    "steps",
    "learning_rate",
    "sinkhorn_weight",
    "entropy_weight",
    "displacement_weight",
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """All that training needs: a `trainer`, its `data` and its `hyper`.

    Attributes:
        rows: As the user gave them.
        plan: With nothing left open.
        preprocessor: From those rows to `host_data`.
        host_data: The prepared rows, as NumPy arrays.
        reason: Why the rows have led to this start.
        settled: The fields that the rows' values decided.
        key: For the start in `data`; by default that of the config's seed.
    """

    rows: Rows
    plan: Plan
    preprocessor: AnyPreprocessor
    host_data: Data
    reason: str = ""
    settled: tuple[str, ...] = ()
    key: Array | None = None

    @property
    def config(self) -> dict[str, Any]:
        """The settings that the method reads, as plain JSON."""
        return self.plan.config

    @property
    def hyper(self) -> Hyper:
        """The config's real numbers by name."""
        return self.plan.hyper

    @property
    def chosen(self) -> list[str]:
        """The fields that the defaults chose, which a resumed run keeps."""
        return [n for n in flat(self.config) if n in self.plan.chosen and n not in self.settled]

    @functools.cached_property
    def kit(self) -> Toolkit:
        """What the trainer is built from."""
        return self.plan.toolkit(self.preprocessor.shape, len(self.rows.group_names))

    @property
    def trainer(self) -> Trainer:
        """The method's pure functions."""
        return self.kit.trainer

    @functools.cached_property
    def data(self) -> Data:
        """The prepared rows `x`, their `groups` and the method's `start`, on the default device."""
        with jax.ensure_compile_time_eval():  # It may first be asked for under jit.
            key = jax.random.key(self.config["seed"]) if self.key is None else self.key
            return jax.device_put(self.started(key))

    def started(self, key: Array) -> Data:
        """`host_data` with the method's start from this key. The first host computes it for all."""
        start = functools.partial(self.plan.method.start, key, self.host_data, self.kit.structure)
        return self.host_data._replace(start=hosts.on_first(start))

    def for_trial(self, plan: Plan) -> "Problem":
        """The problem of a plan that differs only in its seed and its real numbers."""
        settled = {n: self.config[n] for n in self.settled}
        return dataclasses.replace(self, plan=plan.updated(**settled))

    def model(self, fitted: Fitted) -> Model:
        """The model of a trainer's result, with the numbers that it was trained with."""
        used = {name: np.float32(fitted.hyper[name]) for name in self.hyper}
        changed = {n: float(str(used[n])) for n, old in self.hyper.items() if used[n] != old}
        config = self.config | traverse_util.unflatten_dict(flat(self.config) | changed, sep=".")
        rows, parts = self.rows, self.plan.parts
        rare = np.flatnonzero(np.bincount(rows.groups) < limits.LEAST_SHOWN)
        return Model(
            plan=Plan(config, Parts(**parts.for_prediction())),
            group_names=rows.group_names,
            preprocessor=self.preprocessor,
            variables=jax.device_put(fitted.variables),
            centers=jax.device_put(fitted.centers),
            pricing=jax.device_put(fitted.pricing),
            sensitive=rows.sensitive,
            pixel_ranges=rows.inputs.pixel_ranges if isinstance(rows.inputs, LazyImages) else {},
            reason=self.reason,
            rare_groups=tuple(rare.tolist()),
            stand_in=rows.stand_in,
        )


def prepare(rows: Rows, plan: Plan, like: np.ndarray | None = None) -> Problem:
    """Prepares the rows as the plan says, and settles the fields that depend on their values.

    `like` has each row's cluster under an earlier model, for a search to start from.
    """
    inputs, config, num_groups = rows.inputs, plan.config, len(rows.group_names)
    preprocessor: AnyPreprocessor
    fields, reason = dict[str, Any](), ""
    if config["one_scale"] is None:
        is_array = isinstance(inputs, np.ndarray) and inputs.ndim == 2
        fields["one_scale"] = is_array and are_embeddings(inputs)
    if isinstance(inputs, pd.DataFrame):
        # Rows that are too few for a cluster of their own must not set a column's scale either.
        outliers = min(config.get("min_size", 0), len(inputs) // 100 + 1) - 1
        named = [*map(str, inputs)] if config["keep_ids"] else None
        declared = Declared(features=named, schema=rows.schema)
        # Scaled up, a rare category would set its few members far apart, often of one group.
        one_hot = config["fairness"] == "balance"
        preprocessor = TablePreprocessor.fit(
            inputs, declared, rows.weights, outliers, one_hot, rows.common_values
        )
    elif config["features"] != "input":
        preprocessor = FeaturePreprocessor.fit(inputs, rows.groups, config, plan.parts.features)
    else:
        one_scale = fields.get("one_scale", config["one_scale"])
        preprocessor = Preprocessor.fit(inputs, config["image_size"], one_scale)
    data = sampling.make_data(preprocessor(inputs), rows.groups, num_groups, rows.weights)
    data = data._replace(layout=getattr(preprocessor, "layout", None))
    if isinstance(preprocessor, FeaturePreprocessor) and config.get("cached_views"):
        strength = Augmentation(**config["augmentation"])
        views = [preprocessor(inputs, View(n, strength)) for n in range(config["cached_views"])]
        data = data._replace(views=np.stack([*views, data.x], axis=1))
    if config.get("encoder") == "linear":
        fields["embedding_dim"] = preprocessor.shape[0]
    if like is not None:
        members = np.eye(config["k"], dtype=np.float32)[like]
        x = np.reshape(data.x, (len(like), -1))
        means = members.T @ x / np.maximum(members.sum(0), 1)[:, None]
        data = data._replace(like=sampling.Earlier(like, means))
    if plan.method is balanced.METHOD:
        if config["separately"]:
            values = np.eye(rows.attributes.max() + 1, dtype=np.float32)
            data = data._replace(margins=values[rows.attributes])
        if "min_size" in {*plan.chosen} - {*plan.kept}:
            fields["min_size"] = balanced.sure_min_size(data, config)
    if plan.method is corrected.METHOD:
        chosen, start, reason = corrected.settle(data, config, may_rest(plan))
        fields, data = fields | chosen, data._replace(start=start)
    if plan.parts.encoder is not None:
        columns = num_groups if config.get("group_norm") else 1
        size = running.embedding_size(plan.parts.encoder, preprocessor.shape, columns)
        fields["embedding_dim"] = size
    settled = tuple(name for name, value in fields.items() if value != config[name])
    return Problem(rows, plan.updated(**fields), preprocessor, data, reason, settled)


def may_rest(plan: Plan) -> bool:
    """Whether a plan leaves it to the rows whether a network is trained."""
    if plan.method is not corrected.METHOD or plan.parts.given():
        return False
    is_usual = not (plan.config["entropy_weight"] or plan.config["group_norm"])
    return is_usual and {*plan.chosen} - {*plan.kept} >= _OF_TRAINING


def train(
    key: Array,
    problem: Problem,
    progress: bool = False,
    log: Log | None = None,
    checkpoints: Checkpoints | None = None,
    devices: Sequence[jax.Device] | None = None,
    title: str = "",
    validate: Callable[[Model], dict[str, Any]] | None = None,
) -> Model:
    """`fit`, on a problem that is prepared already.

    A title is for one of several progress bars. At each checkpoint of the last phase, the log also
    gets what `validate` says of the model so far, as "validation".
    """
    if progress and not title:
        announce(problem, devices)
    if not problem.trainer.phases:  # There is nothing to split over devices, or to resume.
        return _with_shares(untrained(key, problem), problem.host_data)

    def watch(fitted: Fitted) -> dict[str, Any]:
        return validate(problem.model(fitted)) if validate else {}

    hosts.make_room()
    job = sharding.place(problem.trainer, key, problem.host_data, problem.hyper, devices)
    monitor = Monitor(job, problem.config["log_every"], title if progress else None, log)
    with contextlib.closing(monitor):
        state = _first_state(key, problem)
        fitted = loop.run(job, state, monitor, checkpoints, watch if validate else None)
    if not _is_finite(fitted):
        raise loop.diverged("The weights", job.steps)
    model = _with_shares(problem.model(fitted), problem.host_data)
    for warning in shortfalls(model, problem.plan):
        note(warning)
    return model


def announce(problem: Problem, devices: Sequence[jax.Device] | None = None) -> None:
    """Says on stderr how a table was read, and what the run computes on."""
    if isinstance(problem.preprocessor, TablePreprocessor) and hosts.is_first():
        print(problem.preprocessor.schema.describe(), end="\n\n", file=sys.stderr)
    hosts.announce(devices)


def train_together(
    problems: Sequence[Problem],
    size: int,
    devices: Sequence[jax.Device],
    title: str | None = None,
    checkpoints: Checkpoints | None = None,
) -> list[Model | int]:
    """For each problem what `train` gives from its seed, or the step at which it diverged.

    Args:
        problems: From one problem's `for_trial`.
        size: The job is padded to this many trials, a multiple of the number of devices, so that
            every chunk of a sweep runs the same compiled code.
        devices: The trials are split over these.
        title: For a progress bar.
        checkpoints: Of the whole job.
    """
    first, keys = problems[0], [jax.random.key(problem.config["seed"]) for problem in problems]
    if not first.trainer.phases:
        return [*map(untrained, keys, problems)]

    def stacked(trees: Sequence[Any]) -> Any:
        return jax.tree.map(lambda *leaves: jnp.stack(leaves), *hosts.padded(trees, size))

    hosts.make_room()
    hyper = stacked([problem.hyper for problem in problems])
    job = sharding.place(first.trainer, stacked(keys), first.host_data, hyper, devices)
    with contextlib.closing(Monitor(job, first.config["log_every"], title, None)) as monitor:
        results = loop.run(job, stacked([*map(_first_state, keys, problems)]), monitor, checkpoints)

    found: list[Model | int] = []
    for index, problem in enumerate(problems):
        fitted = jax.tree.map(lambda leaf, index=index: leaf[index], results)
        step = int(monitor.diverged_at[index])
        is_sound = not step and _is_finite(fitted)
        found.append(problem.model(fitted) if is_sound else step or job.steps)
    return found


def untrained(key: Array, problem: Problem) -> Model:
    """The model that enters every phase, and takes no step."""
    state, arguments = _first_state(key, problem), (problem.host_data, problem.hyper)
    for phase in problem.trainer.phases:
        state = phase.enter(key, state, *arguments)
    return problem.model(problem.trainer.finish(state, *arguments))


def shortfalls(model: Model, plan: Plan) -> Sequence[str]:
    """Which demands on balance and size a model misses on its own rows, in sentences."""
    if model.outcome:
        return model.outcome.warnings
    # An empty cluster comes of too few distinct rows, which the default least size can't cause.
    if not model.pricing or ("min_size" in plan.chosen and not np.all(model.pricing["counts"])):
        return ()
    return balanced.too_small(model.pricing, model.config["min_size"])


def _with_shares(model: Model, data: Data) -> Model:
    """Its clusters also get the numbers that most of their rows had under any earlier model."""
    clusters = probs_of(model, np.asarray(data.x), np.asarray(data.groups)).argmax(1)
    order = np.arange(k := len(model.centers))
    shares = np.bincount(clusters, data.weights, k) / len(clusters)
    if data.like:
        order = quality.best_matching(np.eye(k)[data.like.clusters].T @ np.eye(k)[clusters])
        moved = {n: own[order] for n, own in model.pricing.items() if n in ("prices", "counts")}
        model = dataclasses.replace(
            model, centers=model.centers[order], pricing=model.pricing | moved
        )
    # Only a table's columns are gated, and a cluster's center is the mean of its members.
    sizes = np.bincount(clusters)
    is_large = (
        len(clusters) >= disclosure.LEAST_ROWS and sizes[sizes > 0].min() >= limits.LEAST_SHOWN
    )
    is_safe = bool(model.schema and is_large and not model.rare_groups)
    return dataclasses.replace(
        model, shares=tuple(shares[order].round(3).tolist()), is_safe=is_safe
    )


def _first_state(key: Array, problem: Problem) -> State:
    return problem.trainer.init(key, problem.started(key))


def _is_finite(tree: Any) -> bool:
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree))
