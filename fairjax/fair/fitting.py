"""`fit`: checks the input, and drives the pure trainer through its phases."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jax import Array
from ml_collections import ConfigDict
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from fairjax.errors import DivergenceError, FairjaxWarning, InputError
from fairjax.fair import config as configuration
from fairjax.fair import sampling, training
from fairjax.fair.config import Hyperparams, Structure
from fairjax.fair.model import Model, encode
from fairjax.fair.preprocessing import Preprocessor, checked_inputs
from fairjax.fair.sampling import Data
from fairjax.fair.training import State
from fairjax.metrics import categories

_MAX_GROUPS = 64
_SMALL_GROUP = 20
_STATISTICS_ROWS = 4096
_KMEANS_ROWS = 8192
_NEIGHBOR_SEARCHES = 10  # How many times in a run all rows are embedded afresh, at most.


def fit(
    key: Array,
    x: ArrayLike,
    groups: ArrayLike,
    config: ConfigDict | Mapping[str, Any],
    *,
    progress: bool = False,
    log: Callable[[dict[str, Any]], None] | None = None,
) -> Model:
    """Learns an encoder and cluster centers whose confidence is equal across groups.

    Args:
        key: The source of all randomness.
        x: [n, p] vectors, or [n, h, w] or [n, h, w, c] images (0 to 255, or floats from 0 to 1).
        groups: [n] sensitive group of each row, as numbers or strings.
        config: `default_config(k)` with any changes, or a dict of just the changes.
        progress: Show a progress bar on stderr.
        log: Called every `config.log_every` steps with the step, the phase and the mean losses.

    Raises:
        InputError: Before training starts, if the data or the config can't be used.
        DivergenceError: If the loss stops being finite.
    """
    inputs = checked_inputs(x)
    names, group_ids = categories.encode(groups, "groups", len(inputs))
    _check_groups(names, np.bincount(group_ids))
    fields = configuration.resolve(config, inputs.shape, len(names))
    preprocessor = Preprocessor.fit(inputs, fields["image_size"])
    structure, hyper = configuration.split(fields, preprocessor.shape, len(names))

    data_key, train_key = jax.random.split(key)
    data = sampling.make_data(data_key, preprocessor(inputs), group_ids, len(names))
    pending = []
    with tqdm(total=structure.steps, disable=not progress, unit="step", mininterval=1) as bar:
        for done, (state, info) in enumerate(_train(train_key, data, hyper, structure), 1):
            pending.append(info)
            phase = training.phase_at(done - 1, structure)
            phase_ends = done == structure.steps or training.phase_at(done, structure) != phase
            # Only here does the host wait for the device.
            if phase_ends or done % fields["log_every"] == 0:
                means = _mean_losses(jax.device_get(pending), done)
                bar.set_postfix(phase=phase.value, loss=means["loss"], refresh=False)
                bar.update(len(pending))
                pending, params = [], state.params
                if log:
                    log({"step": done, "phase": phase.value, **means})

    variables = _frozen_variables(params, data, structure)
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((variables, params))):
        raise _diverged("The weights", structure.steps)
    return Model(fields, tuple(names), preprocessor, variables, params["centers"])


def _train(
    key: Array, data: Data, hyper: Hyperparams, structure: Structure
) -> Iterator[tuple[State, dict[str, Array]]]:
    """Yields the state and the losses after each step."""
    init_key, centers_key, batch_key, view_key = jax.random.split(key, 4)
    state, hyper = training.init(init_key, structure), jax.device_put(hyper)
    joint_start = structure.warmup_steps + structure.neighbor_steps
    search_every = max(structure.steps // _NEIGHBOR_SEARCHES, 1)
    embeddings = None

    def embed(rows: Any) -> np.ndarray:
        variables = _frozen_variables(state.params, data, structure)
        return encode(variables, np.asarray(data.x)[rows], np.asarray(data.groups)[rows], structure)

    for step in range(structure.steps):
        since_warmup = step - structure.warmup_steps
        if structure.neighbors and since_warmup >= 0 and since_warmup % search_every == 0:
            embeddings = jax.device_put(embed(slice(None)))
        if step == joint_start:
            rows = sampling.representative_rows(data, min(len(data.x), _KMEANS_ROWS), False)
            state = training.place_centers(centers_key, state, hyper.embedding_radius * embed(rows))
        phase = training.phase_at(step, structure)
        batch = sampling.draw_batch(
            jax.random.fold_in(batch_key, step),
            data,
            structure,
            embeddings,
            hyper.cross_group_share,
        )
        state, info = training.step(
            jax.random.fold_in(view_key, step), state, batch, hyper, structure, phase
        )
        yield state, info


def _frozen_variables(params: training.Params, data: Data, structure: Structure) -> dict[str, Any]:
    """The encoder's parameters, with statistics taken from training rows that are not augmented."""
    balanced = structure.balanced_batches or structure.group_norm
    rows = sampling.representative_rows(data, _STATISTICS_ROWS, balanced)
    _, statistics = training.encode_batch(
        params["encoder"], data.x[rows], data.groups[rows], structure
    )
    return {"params": params["encoder"], "statistics": statistics}


def _check_groups(names: list[Any], sizes: np.ndarray) -> None:
    if len(names) < 2:
        raise InputError(
            f"Every row is in the group {names[0]!r}, so there is nothing to equalize. Give two "
            "groups or more."
        )
    if len(names) > _MAX_GROUPS:
        raise InputError(
            f"There are {len(names)} distinct groups, and the limit is {_MAX_GROUPS}. Merge "
            "groups, or put a continuous attribute into bands."
        )
    if sizes.min() < _SMALL_GROUP:
        warnings.warn(
            f"The group {names[sizes.argmin()]!r} has only {sizes.min()} row(s), so its clusters "
            "and fairness figures will be unreliable.",
            FairjaxWarning,
            stacklevel=3,
        )


def _mean_losses(infos: list[dict[str, np.ndarray]], last_step: int) -> dict[str, float]:
    for step, info in enumerate(infos, last_step - len(infos) + 1):
        if broken := [name for name, value in info.items() if not np.isfinite(value)]:
            raise _diverged(f"The loss ({', '.join(broken)})", step)
    return {name: float(np.mean([info[name] for info in infos], dtype=float)) for name in infos[0]}


def _diverged(what: str, step: int) -> DivergenceError:
    return DivergenceError(
        f"{what} became NaN or infinite at step {step}, so training stopped. Lower "
        "config.learning_rate or the loss weights."
    )
