"""Users' rows and a plan, prepared once for any number of runs; and the model of a run's rule."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import pandas as pd
from flax import traverse_util
from jax import Array

from fairjax import limits
from fairjax._runtime import hosts
from fairjax.errors import note
from fairjax.fair import array_api, methods, pytrees
from fairjax.fair.algorithm import IterativeSolver, Settings, Settled, Solver
from fairjax.fair.config import flat
from fairjax.fair.data import Data, Earlier, make_data, stratified_sample
from fairjax.fair.deep.augmentation import Augmentation
from fairjax.fair.deep.nets import running
from fairjax.fair.deep.toolkit import Toolkit
from fairjax.fair.info import NO_GROUPS, FitInfo, Summary
from fairjax.fair.inputs import groups
from fairjax.fair.inputs.arrays import Preprocessor, are_embeddings, subset
from fairjax.fair.inputs.backbone import View
from fairjax.fair.inputs.features import FeaturePreprocessor
from fairjax.fair.inputs.rows import Rows
from fairjax.fair.inputs.tabular import TablePreprocessor
from fairjax.fair.inputs.texts import TextEncoder
from fairjax.fair.model import AnyPreprocessor, Model
from fairjax.fair.plan import Plan
from fairjax.fair.rule import Rule, apply_on_host
from fairjax.fair.solvers import outcome
from fairjax.fair.train.stream import Stream
from fairjax.fair.trainer import Hyper, Trainer
from fairjax.images.lazy import LazyImages
from fairjax.metrics import categories, quality
from fairjax.schema import columns, disclosure
from fairjax.schema.declared import Declared

_GROUP_FEATURES = 784  # The most values of a picture from which its group is estimated.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """All that a fit needs: a `trainer`, its `data` and its `hyper`.

    Attributes:
        rows: The rows as the user gave them, with the groups that they are trained in.
        plan: The plan, with nothing left open.
        preprocessor: From those rows to `host_data`.
        host_data: The prepared rows, or a sample of many pictures, as NumPy arrays.
        reason: Why the rows' values led to these settings.
        settled: The names of the fields that the rows' values decided.
        key: For the start in `data`; by default the key of the config's seed.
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
        are_open = set(self.plan.chosen) - set(self.settled)
        return [name for name in flat(self.config) if name in are_open]

    @property
    def structure(self) -> Settings:
        """The method's static settings."""
        return self.plan.settings(self.preprocessor.shape, len(self.rows.group_names))

    @property
    def kit(self) -> Toolkit:
        """What the trainer is built from, for a method that trains a network."""
        return self.plan.toolkit(self.preprocessor.shape, len(self.rows.group_names))

    @functools.cached_property
    def trainer(self) -> Trainer:
        """The method's pure functions."""
        method = self.plan.method
        if isinstance(method, Solver):
            return methods.as_trainer(method, self.structure, self.hyper)
        if isinstance(method, IterativeSolver):
            return method.build(self.structure)
        return self.kit.trainer

    @functools.cached_property
    def data(self) -> Data:
        """The prepared rows `x`, their `groups` and the method's `start`, on the default device."""
        with jax.ensure_compile_time_eval():  # It may first be asked for under jit.
            key = jax.random.key(self.config["seed"]) if self.key is None else self.key
            return jax.device_put(self.started(key))

    @functools.cached_property
    def stream(self) -> Stream | None:
        """The pictures to train on, if `data` has only a sample of them."""
        if self.host_data.sampled_rows is None or not self.plan.streams:
            return None
        structure = self.kit.structure
        in_turn = structure.streams_groups_in_turn
        rows = self.rows
        return Stream(rows.inputs, rows.groups, rows.weights, structure.batch_size, in_turn)

    def batches(self) -> Iterator[Data]:
        """Yields the `data` for each step of the trainer in turn, with any streamed pictures."""
        steps = range(sum(phase.steps for phase in self.trainer.phases))
        if self.stream is None:
            yield from (self.data for _ in steps)
            return
        sharding = hosts.whole(hosts.in_a_row([*self.data.x.devices()]))
        with self.stream.batches(steps, sharding) as batches:
            yield from (self.data._replace(streamed=batch) for batch in batches)

    def started(self, key: Array) -> Data:
        """Returns `host_data` with the method's start, which the first host computes for all."""
        method = self.plan.method
        if method.start is None:
            return self.host_data
        start = functools.partial(method.start, key, self.host_data, self.structure)
        if isinstance(method, Solver):  # Its hosts share no computation, and so need not agree.
            return self.host_data._replace(start=start())
        shared = hosts.on_first(lambda: pytrees.to_dicts(start()))
        return self.host_data._replace(start=pytrees.from_dicts(shared))

    def for_trial(self, plan: Plan) -> "Problem":
        """Returns the problem of a plan that differs only in its seed and its real numbers."""
        settled = {name: self.config[name] for name in self.settled}
        return dataclasses.replace(self, plan=plan.updated(**settled))

    def model(self, fitted: Rule) -> Model:
        """Makes a model of a trainer's result.

        Args:
            fitted: The rule of one run. Its numbers replace the config's.

        Returns:
            The model. Under any earlier model, its clusters keep the numbers that they had.
        """
        model = self.bare_model(fitted)
        rule = model.rule
        data = self.host_data
        k = len(rule.centers)
        clusters = apply_on_host(rule, data.x, data.groups).argmax(1)
        if data.like:
            overlaps = np.eye(k)[data.like.clusters].T @ np.eye(k)[clusters]
            order = quality.best_matching(overlaps)
            rule = rule.reordered(order)
            clusters = np.argsort(order)[clusters]
        counts = np.zeros((k, len(data.sizes)))
        np.add.at(counts, (clusters, data.groups), 1 if data.weights is None else data.weights)
        sizes = np.bincount(clusters, minlength=k)

        has_small_cluster = bool(sizes[sizes > 0].min() < limits.LEAST_SHOWN)
        # Only a table's columns are gated, and a cluster's center is the mean of its members.
        is_gated = model.schema is not None and len(clusters) >= disclosure.LEAST_ROWS
        is_gated &= not _has_text(self.preprocessor)  # Its weights may tell of a rare word.
        describe = self.plan.method.describe
        summary = Summary(rule, data, model.config, model.group_names, counts, self.reason)
        info = dataclasses.replace(
            model.info,
            shares=tuple((counts.sum(1) / len(clusters)).round(3).tolist()),
            has_small_cell=bool(counts.min() < limits.LEAST_SHOWN),
            has_small_cluster=has_small_cluster,
            is_safe=is_gated and not has_small_cluster and not model.rare_groups,
            warnings=tuple(self._size_warnings(sizes)),
        )
        info = dataclasses.replace(info, **describe(summary)) if describe else info
        return dataclasses.replace(
            model, rule=dataclasses.replace(rule, diagnostics=None), info=info
        )

    def bare_model(self, fitted: Rule) -> Model:
        """Returns a model that can predict, without the pass over the rows that `model` makes."""
        hyper = {name: np.float32(fitted.hyper[name]) for name in self.hyper}
        changed = {name: float(str(new)) for name, new in hyper.items() if new != self.hyper[name]}
        method = self.plan.method
        rows = self.rows
        return Model(
            config=self.config | traverse_util.unflatten_dict(flat(self.config) | changed, sep="."),
            rule=dataclasses.replace(
                jax.device_get(fitted), hyper=hyper, assign_batch=method.balance
            ),
            info=FitInfo.of(method.name, method.optimizes, method.fairness)
            if len(rows.group_names) > 1
            else FitInfo(NO_GROUPS),
            preprocessor=self.preprocessor,
            group_names=rows.group_names,
            sensitive=rows.sensitive,
            pixel_ranges=rows.inputs.source.ranges if isinstance(rows.inputs, LazyImages) else {},
            rare_groups=tuple(np.flatnonzero(self.host_data.sizes < limits.LEAST_SHOWN).tolist()),
            stand_in=rows.stand_in,
        )

    def _size_warnings(self, sizes: np.ndarray) -> list[str]:
        # An empty cluster comes of too few distinct rows, which the default least size can't cause.
        if "min_size" in self.plan.chosen and not sizes.all():
            return []
        return outcome.too_small(sizes, self.config.get("min_size", 0))


def prepare(rows: Rows, plan: Plan, like: np.ndarray | None = None) -> Problem:
    """Prepares the rows as the plan says, and settles the fields that depend on their values.

    Args:
        rows: Checked training data.
        plan: From `plan.resolve`.
        like: [n] each row's cluster under an earlier model, for the fit to start from.

    Returns:
        The problem.
    """
    config = plan.config
    _tell_of_missing_groups(rows, plan)
    fields: dict[str, Any] = {}
    if config["one_scale"] is None:
        is_array = isinstance(rows.inputs, np.ndarray) and rows.inputs.ndim == 2
        fields["one_scale"] = is_array and are_embeddings(rows.inputs)
    preprocessor = _fit_preprocessor(rows, plan.updated(**fields))
    if config.get("fill_groups") or config.get("correct_groups"):
        read = functools.partial(_group_features, rows.inputs, preprocessor)
        fills = bool(config.get("fill_groups"))
        rows = groups.estimated(rows, read, fills, bool(config.get("correct_groups")))
    if isinstance(preprocessor, FeaturePreprocessor) and config.get("erase_group"):
        has_group = rows.is_known_group[rows.groups]
        preprocessor = preprocessor.without_groups(rows.inputs, rows.groups, has_group, config["k"])
    num_groups = len(rows.group_names)
    data = _host_data(rows, plan, preprocessor)
    if like is not None:
        like = like if data.sampled_rows is None else like[data.sampled_rows]
        members = np.eye(config["k"], dtype=np.float32)[like]
        sums = members.T @ array_api.fill_blanks(data.x.reshape(len(like), -1))
        data = data._replace(like=Earlier(like, sums / np.maximum(members.sum(0), 1)[:, None]))

    if config.get("encoder") == "linear":
        fields["embedding_dim"] = preprocessor.shape[0]
    if plan.parts.encoder is not None:
        memberships = num_groups if config.get("group_norm") else 1
        encoder = plan.parts.encoder
        fields["embedding_dim"] = running.embedding_size(encoder, preprocessor.shape, memberships)
    if _has_text(preprocessor) and _is_start_open(plan):
        fields["start"] = "graph"
    settle = plan.method.settle
    choice = (
        settle(data, config | fields, set(plan.chosen) - set(plan.kept)) if settle else Settled()
    )
    fields |= choice.fields
    settled = tuple(name for name, value in fields.items() if value != config[name])
    return Problem(rows, plan.updated(**fields), preprocessor, data, choice.reason, settled)


def _has_text(preprocessor: AnyPreprocessor) -> bool:
    return isinstance(preprocessor, TablePreprocessor) and bool(preprocessor.text_columns)


def _is_start_open(plan: Plan) -> bool:
    return "start" in plan.config and plan.config["start"] is None


def _host_data(rows: Rows, plan: Plan, preprocessor: AnyPreprocessor) -> Data:
    """The prepared rows: all of them, or a sample of more pictures than `sample_size`."""
    config = plan.config
    taken: Any = slice(None)
    sampled_rows = views = None
    if len(rows.inputs) > config.get("sample_size", np.inf):
        taken = sampled_rows = stratified_sample(rows.groups, config["sample_size"])
        if not plan.streams:
            note(
                f"The method {config['method']} can't stream pictures, and is fitted on a sample "
                f"of {len(taken):,}."
            )
    if isinstance(preprocessor, FeaturePreprocessor):
        x = preprocessor.for_training(rows.inputs)
        if config.get("cached_views"):
            strength = Augmentation(**config["augmentation"])
            viewers = (View(number, strength) for number in range(config["cached_views"]))
            of_views = [preprocessor.for_training(rows.inputs, view) for view in viewers]
            views = np.stack([*of_views, x], axis=1)
    else:
        x = preprocessor(subset(rows.inputs, taken))
    attributes = rows.attribute_indicators(config["separately"])
    weights = subset(rows.weights, taken)
    data = make_data(x, rows.groups[taken], len(rows.group_names), weights, attributes)
    layout = getattr(preprocessor, "layout", None)
    return data._replace(layout=layout, views=views, sampled_rows=sampled_rows)


def _group_features(inputs: Any, preprocessor: AnyPreprocessor, rows: np.ndarray) -> np.ndarray:
    """[m, p] prepared values of some rows, from which to estimate their groups."""
    inputs = subset(inputs, rows)
    if isinstance(preprocessor, FeaturePreprocessor):
        return preprocessor.for_training(inputs)
    if len(preprocessor.shape) == 1:
        return preprocessor(inputs)
    assert isinstance(preprocessor, Preprocessor)
    *sides, channels = preprocessor.shape
    side = min(max(sides), math.isqrt(_GROUP_FEATURES // channels))
    return Preprocessor.fit(inputs, side)(inputs).reshape(len(rows), -1)


def _fit_preprocessor(rows: Rows, plan: Plan) -> AnyPreprocessor:
    inputs = rows.inputs
    config = plan.config
    if isinstance(inputs, pd.DataFrame):
        features = [*map(str, inputs)] if config["keep_ids"] else None
        # Spelling tells languages apart, so it helps only where the groups are then aligned.
        has_spelling = _is_start_open(plan) or config.get("start") == "graph"
        return TablePreprocessor.fit(
            inputs,
            Declared(features=features, schema=rows.schema, text=rows.text),
            rows.weights,
            # Rows that are too few for a cluster of their own must not set a column's scale either.
            outliers=min(config.get("min_size", 0), len(inputs) // 100 + 1) - 1,
            # Scaled up, a rare category would set its few members far apart, often of one group.
            for_scorecard=config["fairness"] == "balance",
            groups=rows.common_values,
            keeps_blanks=plan.skips_blanks,
            text_encoder=functools.partial(
                TextEncoder.of, config.get("text_encoder"), has_spelling
            ),
        )
    if config["features"] != "input":
        return FeaturePreprocessor.fit(inputs, config, plan.parts.features)
    return Preprocessor.fit(inputs, config["image_size"], config["one_scale"], plan.skips_blanks)


def _tell_of_missing_groups(rows: Rows, plan: Plan) -> None:
    if not (count := categories.are_missing([*rows.group_names])[rows.groups].sum()):
        return
    has_none = not rows.attribute_indicators(plan.config["separately"]).any(-1).all()
    if has_none and plan.method.skips_blanks:
        treatment = "are clustered, but count in no group"
    elif has_none and plan.config.get("fill_groups"):
        treatment = "are trained in the group that their features suggest"
    else:
        treatment = f"are trained on together as {columns.MISSING!r}"
    names = " or ".join(map(repr, rows.sensitive)) or "The group"
    note(f"{names} is missing in {count} row(s), which {treatment}.")
