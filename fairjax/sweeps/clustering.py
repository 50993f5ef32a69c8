"""Sweeps of fair clustering."""

import collections
import dataclasses
import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from flax import traverse_util
from ml_collections import ConfigDict

from fairjax import fair, metrics
from fairjax._runtime import folders, hosts, storage, workdirs
from fairjax.errors import DivergenceError, InputError
from fairjax.fair import array_api, fitting, problems
from fairjax.fair.algorithm import Solver
from fairjax.fair.config import SECTIONS, checked, described, filled, flat
from fairjax.fair.inputs.arrays import comparable_rows, subset
from fairjax.fair.inputs.rows import Rows, checked_rows
from fairjax.fair.plan import Plan, is_traced, resolve
from fairjax.fair.train.checkpoints import Checkpoints
from fairjax.metrics import categories, quality
from fairjax.metrics.scores import KEYS
from fairjax.report import curves
from fairjax.schema import containers
from fairjax.sweeps import plans, results, selection
from fairjax.sweeps.plans import Trial
from fairjax.sweeps.results import Row, Sweep, TrialStore


@dataclasses.dataclass(frozen=True)
class _Validation:
    inputs: Any
    groups: np.ndarray
    labels: Any


def fair_clustering(
    x: Any,
    groups: Any,
    config: ConfigDict | Mapping[str, Any],
    trials: Iterable[Mapping[str, Any]],
    *,
    validation: Sequence[Any] | None = None,
    chunk_size: int | None = None,
    progress: bool = False,
    workdir: storage.PathLike | None = None,
    overwrite: bool = False,
    devices: Sequence[jax.Device] | None = None,
    schema: Any = None,
) -> Sweep:
    """Trains a model for each trial, and chooses among them without labels.

    Each trial is `fair.fit(jax.random.key(seed), ...)` with its changes to the config. Trainers
    that differ only in their seed and in numbers that fix no shape run vmapped, which changes only
    their rounding. A table's solver runs trial by trial in NumPy, which is quicker than compiling.

    Args:
        x: The training rows, as for `fair.fit`.
        groups: Their groups, as for `fair.fit`.
        config: What the trials have in common, with any parts from `fair.with_parts`.
        trials: Each trial's changes to it; from `plan`.
        schema: As for `fair.fit`.
        validation: (x, groups) or (x, groups, labels) to score and choose on; by default the
            training rows. Labels fill the table and the figure, and reach nothing else.
        chunk_size: The most trials at once. By default as many as fit in memory.
        progress: Show the devices and progress bars on stderr.
        workdir: Gets the results. The same call again keeps its finished trials.
        overwrite: Remove an earlier sweep from the workdir first.
        devices: The trials are split over these; by default all, on every host.

    Returns:
        The table of trials, and the chosen trial's config and model.

    Raises:
        InputError: Before any training, if the data or any trial's settings can't be used.
        DivergenceError: If every trial diverges. One that does is only marked in the table.
    """
    given = config.to_dict() if isinstance(config, ConfigDict) else dict(config)
    base = checked(config)
    rows = checked_rows(x, groups, schema=schema, separately=base["separately"])
    trials = plans.checked_trials(trials)
    earlier = workdirs.chosen_earlier(None if overwrite else workdir)
    sections = {s: given[s] for s in SECTIONS if s in given}
    sizes = rows.inputs, len(rows.group_names)
    resolved = [resolve(_changed(base, trial), *sizes, earlier) for trial in trials]
    held_out, labels = (rows, None) if validation is None else _checked_validation(validation, rows)
    names = np.array(held_out.group_names, object)[held_out.groups]
    scored_on = _Validation(held_out.inputs, names, labels)
    plans.check_size(chunk_size)
    devices = list(devices or jax.devices())

    def inputs() -> dict[str, Any]:
        classes = None if labels is None else categories.encode_labels(labels, len(names))
        checksum = {"checksum of their labels": labels is not None and storage.digest(classes)[:16]}
        return {"data": rows.describe(), "validation data": held_out.describe() | checksum}

    stored = described(filled(base, earlier)) | sections
    with results.store_in(workdir, stored, trials, inputs, overwrite, [*flat(earlier)]) as store:
        if progress:
            hosts.announce(devices)
        for numbers in _families(resolved):
            if not store.rows.keys() >= {*numbers}:
                family = {number: resolved[number] for number in numbers}
                _run_family(rows, family, scored_on, store, devices, chunk_size, progress)

        # A trial whose method ignores a term has no weight for it, but the table shows one.
        settings = [
            flat(_changed(base, trial)) | flat(plan.config)
            for trial, plan in zip(trials, resolved, strict=True)
        ]
        axes = plans.names_in(trials)
        table = store.table([{name: fields[name] for name in axes} for fields in settings])
        table = table.astype({"diverged_at_step": "Int64", "empty_cells": "Int64"})
        if table["diverged"].all():
            store.write(table)
            raise DivergenceError(
                "Every trial diverged. Lower config.learning_rate or the loss weights."
            )
        balances = all(plan.config["fairness"] == "balance" for plan in resolved)
        chosen = _cheapest(table, base["min_ratio"]) if balances else _choose(table, axes[:-1])
        table["chosen"] = table.index == chosen
        parts = resolved[chosen].parts
        model = store.model(chosen, parts)
        read = (model or resolved[chosen]).config  # A model's has what the prepared rows decided.
        fields = {name: value for name, value in read.items() if name != "parts"}
        fields |= {"parts": parts} if parts.given() else {}
        config = ConfigDict(fields | {s: sections[s] for s in sections if s == "data"})
        figure = (curves.balance if balances else curves.fairness)(table, axes[:-1])
        sweep = Sweep(table, chosen, config.lock(), figure, model)
        store.write(sweep, described(config.to_dict()))
    return sweep


def _changed(base: dict[str, Any], trial: Trial) -> dict[str, Any]:
    if stray := [name for name in trial if name.split(".")[0] in SECTIONS]:
        raise InputError(f"A trial can't change {stray[0]}. Run one sweep for each of its values.")
    checked(base | traverse_util.unflatten_dict(trial, sep="."))
    return traverse_util.unflatten_dict(traverse_util.flatten_dict(base, sep=".") | trial, sep=".")


def _checked_validation(validation: Sequence[Any], training: Rows) -> tuple[Rows, Any]:
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise InputError("Give validation as (x, groups) or (x, groups, labels).")
    labels = validation[2] if len(validation) == 3 else None
    x, groups, labels = containers.aligned(x=validation[0], groups=validation[1], labels=labels)
    rows = checked_rows(x, groups)
    if unseen := {*map(str, rows.group_names)} - {*map(str, training.group_names)}:
        raise InputError(f"Only the validation data has the group {min(unseen)!r}. Split again.")
    if isinstance(training.inputs, pd.DataFrame):
        differs = not {*training.inputs} <= {*getattr(rows.inputs, "columns", ())}
    else:
        differs = rows.inputs.shape[1:] != training.inputs.shape[1:]
    if differs:
        raise InputError("The validation rows are unlike the training rows. Give them one form.")
    if labels is not None:
        categories.encode_labels(labels, len(rows.inputs))
    return rows, labels


def _families(resolved: Sequence[Plan]) -> list[list[int]]:
    """The trials' numbers, in lists that can be vmapped."""
    families = collections.defaultdict(list)
    for number, plan in enumerate(resolved):
        fields = flat(plan.config).items()
        static = {name: value for name, value in fields if not is_traced(name, value)}
        families[json.dumps(static | {"seed": None}, sort_keys=True)].append(number)
    return [*families.values()]


def _run_family(
    rows: Rows,
    resolved: dict[int, Plan],
    validation: _Validation,
    store: TrialStore,
    devices: Sequence[jax.Device],
    chunk_size: int | None,
    progress: bool,
) -> None:
    problem = problems.prepare(rows, next(iter(resolved.values())))
    if "start" in problem.config:
        store.check_no_earlier_table_default()
    workdir = store.workdir
    compared = comparable_rows(len(validation.inputs), problem.preprocessor.shape)
    prepared = array_api.fill_blanks(problem.preprocessor(subset(validation.inputs, compared)))
    estimate = functools.partial(_bytes_for_one, problem)
    for numbers, size in plans.deal([*resolved], devices, chunk_size, estimate):
        if store.rows.keys() >= {*numbers}:
            continue
        padded = hosts.padded(numbers, size)
        outcomes = fitting.run_together(
            [problem.for_trial(resolved[number]) for number in numbers],
            size,
            devices,
            f"trials {numbers[0]} to {numbers[-1]}" if progress else None,
            Checkpoints(workdir / workdirs.CHECKPOINTS, padded) if workdir else None,
        )
        for number, outcome in zip(numbers, outcomes, strict=True):
            row = functools.partial(_row, number, outcome, validation, prepared)
            store.add(row, None if isinstance(outcome, int) else outcome)
        if workdir:
            hosts.on_first(lambda: folders.remove(workdir, [workdirs.CHECKPOINTS]))


def _bytes_for_one(problem: problems.Problem) -> int:
    if isinstance(problem.plan.method, Solver):
        return 1  # Its trials run one by one.
    return plans.bytes_for_one(problem.trainer, jax.random.key(0), problem.data, problem.hyper)


def _row(number: int, outcome: fair.Model | int, data: _Validation, prepared: np.ndarray) -> Row:
    """A trial's metrics and its label-free assessment; all None if it diverged."""
    if not isinstance(outcome, int):
        probs = fair.assign(outcome, data.inputs, data.groups)
        if not np.isfinite(probs).all():
            outcome = outcome.config.get("steps", 0)
    if isinstance(outcome, int):
        blank = dict.fromkeys((*KEYS, "cost", "agreement", "merit", "flaws"))
        return {"trial": number, **blank, "diverged": True, "diverged_at_step": outcome}
    compared = comparable_rows(len(probs), prepared.shape[1:])
    assessment = selection.assess(probs[compared], prepared, data.groups[compared])
    costs = quality.row_costs(prepared.reshape(len(prepared), -1), probs[compared].argmax(1))
    return {
        "trial": number,
        **metrics.audit(probs, data.groups, data.labels),
        "cost": float(costs.mean()),
        "agreement": assessment.agreement,
        "merit": assessment.merit,
        "flaws": " ".join(assessment.flaws),
        "diverged": False,
        "diverged_at_step": None,
    }


def _cheapest(table: pd.DataFrame, min_ratio: float) -> int:
    """Of the trials that reach the ratio; or else the one that comes nearest."""
    ranks = table.assign(short=(min_ratio - table["selection_ratio"]).clip(lower=0))
    return int(ranks.sort_values(["diverged", "short", "cost"], kind="stable").index[0])


def _choose(table: pd.DataFrame, axes: Sequence[str]) -> int:
    """The best trial of the setting that is best over its seeds. It reads no label's metric."""
    settings = [repr([row[name] for name in axes]) for _, row in table.iterrows()]
    assessments = [
        None if row.diverged else selection.Assessment(row.flaws.split(), row.merit, row.agreement)
        for row in table[["diverged", "flaws", "merit", "agreement"]].itertuples()
    ]
    return selection.pick_over_seeds(settings, assessments)
