"""Translates the arrays of models before version 6, and of checkpoints before version 3.

Those told their kind by which arrays they had. This is the one place that still reads them so.
`fairjax.migrate` has already brought their JSON up to version 5.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from fairjax import limits
from fairjax.errors import InputError
from fairjax.fair import info
from fairjax.fair.algorithm import Solver
from fairjax.fair.deep import contrastive, residual
from fairjax.fair.deep.network import Network
from fairjax.fair.embeddings import Corrected, Embedding, Projection
from fairjax.fair.info import FitInfo, Outcome
from fairjax.fair.inputs.rows import without_missing_values
from fairjax.fair.plan import Plan
from fairjax.fair.prices import FlatPrices, GroupNetworks, Prices
from fairjax.fair.rule import Rule
from fairjax.fair.solvers import balance, outcome, proxy, table
from fairjax.fair.stored_embeddings import StoredAlignment, StoredMixture, StoredReading
from fairjax.fair.train.checkpoints import Checkpoint
from fairjax.fair.trainer import State

Arrays = Mapping[str, Any]

_OF_THE_START = ("alignment", "mixture", "span")
# A table's model recorded these though it had no network.
_OF_A_NETWORK = (
    *("encoder", "width", "embedding_dim", "batch_size", "learning_rate", "weight_decay"),
    *("entropy_weight", "displacement_weight", "group_norm", "balanced_batches", "hold_confidence"),
)


def model(
    description: Mapping[str, Any], arrays: Arrays, plan: Plan, code: Mapping[str, Any]
) -> tuple[dict[str, Any], Rule, FitInfo]:
    """Reads a model of versions 1 to 5.

    Args:
        description: Its model.json.
        arrays: Its weights, as nested dicts.
        plan: Of its config.
        code: The fields of its rule that are not stored.

    Returns:
        Its config, its rule and its info.
    """
    config = plan.config
    pricing = arrays.get("pricing", {})
    rule = Rule(
        embedding=_embedding(arrays.get("variables", {}), plan, code),
        centers=arrays["centers"],
        hyper=plan.hyper,
        prices=_prices(pricing),
        assign=code.get("assign"),
        assign_batch=code.get("assign_batch"),
    )
    shared = {
        "shares": tuple(description.get("shares", ())),
        "is_safe": description.get("safe_to_pass_on", False),
    }
    if config["method"] == "kmeans" and "linear" in pricing:  # Only a release had both.
        is_balanced = bool(description["sensitive"])
        released = info.config_of_release(config["k"], is_balanced, config["min_ratio"])
        return released, rule, FitInfo.of_release(is_balanced, **shared)

    if "counts" in pricing:
        sizes = pricing["counts"].sum(1)
        shared["shares"] = shared["shares"] or tuple((sizes / sizes.sum()).tolist())
        shared["has_small_cluster"] = bool(sizes[sizes > 0].min() < limits.LEAST_SHOWN)
        shared["has_small_cell"] = bool(pricing["counts"].min() < limits.LEAST_SHOWN)
    method = plan.method
    fields = shared | _particulars(description, pricing, plan, rule)
    if method is table.SOLVER:
        config = {name: value for name, value in config.items() if name not in _OF_A_NETWORK}
    return config, rule, FitInfo.of(method.name, method.optimizes, method.fairness, **fields)


def _embedding(variables: Arrays, plan: Plan, code: Mapping[str, Any]) -> Embedding:
    config = plan.config
    reads_group = bool(
        config.get("group_norm") or (config.get("use_group") and config.get("align_groups"))
    )
    if isinstance(plan.method, Solver) or plan.method is balance.SOLVER:
        return _start(variables, reads_group)
    variables = dict(variables)
    if plan.method is residual.METHOD:
        params = _with_start_gathered(variables["params"], reads_group)
        start = params.pop("start")
        return Corrected(start, Network(variables | {"params": params}, code["kit"]))
    networks = GroupNetworks(**variables.pop("proxy")) if "proxy" in variables else None
    return Network(variables, code["kit"], networks)


def _start(arrays: Arrays, reads_group: bool) -> Embedding:
    """A "span" was a projection: of the rows, of an "alignment", or added to a "mixture"."""
    if "alignment" in arrays:
        return StoredAlignment(**arrays["alignment"], span=arrays["span"], reads_group=reads_group)
    if "mixture" not in arrays:
        return Projection(arrays["span"])
    fields = {**arrays["mixture"], "reading": StoredReading(**arrays["mixture"]["reading"])}
    mixture = StoredMixture(**fields, reads_group=reads_group)
    return Corrected(mixture, Projection(arrays["span"])) if "span" in arrays else mixture


def _with_start_gathered(params: Arrays, reads_group: bool) -> dict[str, Any]:
    network = {name: part for name, part in params.items() if name not in _OF_THE_START}
    return network | {"start": _start(params, reads_group)}


def _prices(pricing: Arrays) -> Prices | None:
    if "prices" not in pricing:
        return None
    values = pricing["prices"]
    if "proxy" in pricing:
        return balance.prices_of(values, GroupNetworks(**pricing["proxy"]))
    if "linear" in pricing:
        return balance.prices_of(values.astype(float), proxy.Regression(**pricing["linear"]))
    return FlatPrices(values[:, 0]) if values.shape[1] == 1 else balance.prices_of(values, None)


def _particulars(
    description: Mapping[str, Any], pricing: Arrays, plan: Plan, rule: Rule
) -> dict[str, Any]:
    """What the method's `describe` would have said."""
    config = plan.config
    if plan.method is balance.SOLVER:
        return {
            "choice": info.use_of_group(rule.needs_groups),
            "outcome": _outcome(description, pricing, config),
        }
    if plan.method in (table.SOLVER, residual.METHOD):
        is_aligned = bool(config.get("align_groups"))
        is_linear = bool(config.get("linear_correction"))
        start = config.get("start") or ("mixture" if is_aligned else "kmeans")
        reason = description.get("reason", "")
        return {
            "choice": table.choice(start, reason, is_linear, is_aligned, rule.needs_groups),
            "is_aligned": is_aligned,
            "estimates_mixes": is_aligned,
            "is_plain_kmeans": start == "kmeans" and not (is_linear or config["steps"]),
        }
    if isinstance(plan.method, Solver):
        return {"is_plain_kmeans": rule.assign_batch is None}
    return {
        "choice": info.use_of_group(rule.needs_groups) if config.get("group_norm") else "",
        "estimates_mixes": plan.method is contrastive.METHOD and config["estimate_mixes"],
    }


def _outcome(description: Mapping[str, Any], pricing: Arrays, config: Mapping[str, Any]) -> Outcome:
    if stored := description.get("outcome"):
        return Outcome(**stored | {"warnings": tuple(stored["warnings"])})
    names = tuple(description["groups"])
    attributes = without_missing_values(pricing.get("margins", np.eye(len(names))[:, None]), names)
    return outcome.of_balance(pricing["counts"], float(pricing["cost"]), attributes, config, names)


def residual_state(settings: residual.Settings, checkpoint: Checkpoint, fresh: State) -> State:
    """Reads an older checkpoint of the residual network, which goes on from its stored start.

    The start's arrays stood among the network's, in the parameters and in the optimizer's moments.
    Which of them a run had is found by trying each form against the checkpoint.

    Args:
        settings: The run's static settings.
        checkpoint: Of version 1 or 2.
        fresh: The run's first state, as it is made today.

    Returns:
        The checkpoint's state in today's form.
    """
    reads_group = settings.group_norm or (settings.use_group and settings.align_groups)
    sizes = settings.input_shape[0], settings.k, settings.num_groups

    def map_encoders(function: Any, state: State) -> State:
        def is_encoder(node: Any) -> bool:
            return isinstance(node, dict) and "backbone" in node

        return jax.tree.map(
            lambda node: function(node) if is_encoder(node) else node, state, is_leaf=is_encoder
        )

    for start in _forms_of_a_start(np.shape(fresh.step), *sizes):

        def as_stored(encoder: Arrays, start: Arrays = start) -> Arrays:
            return {name: part for name, part in encoder.items() if name != "start"} | {**start}

        like = map_encoders(as_stored, fresh._replace(memory={}))
        leaves, structure = jax.tree.flatten(like)
        arrays = checkpoint.arrays(like)
        if [*map(np.ndim, arrays)] == [*map(np.ndim, leaves)]:
            state = jax.tree.unflatten(structure, arrays)
            state = map_encoders(lambda encoder: _with_start_gathered(encoder, reads_group), state)
            return state._replace(memory=fresh.memory | {"blank_terms": None})
    raise InputError(
        "The newest checkpoint does not fit this run's encoder and optimizer. Restore them as they "
        "were, choose another workdir, or pass --overwrite to start again."
    )


def _forms_of_a_start(trials: tuple[int, ...], p: int, k: int, groups: int) -> Iterator[Arrays]:
    """Stand-ins of the right ranks. Orbax stores no empty array, so only those need true shapes."""

    def stand_in(*shape: int) -> np.ndarray:
        return np.zeros((*trials, *shape), np.float32)

    span = {"span": stand_in(1, 1)}
    yield span
    ranks = {"basis": 2, "means": 2, "offsets": 2, "priors": 1, "quirks": 3, "scales": 2}
    ranks |= {"tweaks": 3, "whitener": 2}
    yield span | {"alignment": {name: stand_in(*[1] * rank) for name, rank in ranks.items()}}
    for d, levels in ((1, 1), (1, 0), (0, 1)):
        reading = {"basis": stand_in(p, d)}
        reading |= dict.fromkeys(("mean", "origins", "units"), stand_in(1))
        reading |= dict.fromkeys(("highs", "lows", "places"), stand_in(levels))
        mixture = {
            "cells": stand_in(groups, k, d),
            "log_levels": stand_in(k, levels),
            "log_weights": stand_in(1, 1),
            "reading": reading,
            "temperature": stand_in(),
            "whiteners": stand_in(k, d, d),
        }
        yield {"mixture": mixture}
        yield span | {"mixture": mixture}
