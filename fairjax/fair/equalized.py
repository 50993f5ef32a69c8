"""Our method: drives the pure trainer through its phases."""

from typing import Any

import jax
import numpy as np
from jax import Array

from fairjax.fair import inference, sampling, training
from fairjax.fair.config import Hyperparams, Structure
from fairjax.fair.inference import Variables
from fairjax.fair.monitor import Report
from fairjax.fair.sampling import Data

_KMEANS_ROWS = 8192
_NEIGHBOR_SEARCHES = 10  # How many times in a run all rows are embedded afresh, at most.


def train(
    key: Array,
    data: Data,
    start: training.Params,
    hyper: Hyperparams,
    structure: Structure,
    report: Report,
) -> tuple[Variables, Array]:
    """The encoder's variables and the [k, d] centers. `start` is as for `training.init`."""
    init_key, centers_key, batch_key, view_key = jax.random.split(key, 4)
    state, hyper = training.init(init_key, structure, start), jax.device_put(hyper)
    joint_start = structure.warmup_steps + structure.neighbor_steps
    search_every = max(structure.steps // _NEIGHBOR_SEARCHES, 1)
    embeddings = None

    def embed(rows: Any) -> np.ndarray:
        variables = inference.freeze(state.params["encoder"], data, structure)
        x, groups = np.asarray(data.x)[rows], np.asarray(data.groups)[rows]
        return inference.encode(variables, x, groups, structure)

    for step in range(structure.steps):
        since_warmup = step - structure.warmup_steps
        if structure.neighbors and since_warmup >= 0 and since_warmup % search_every == 0:
            embeddings = jax.device_put(embed(slice(None)))
        if step == joint_start and "centers" not in start:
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
        state, losses = training.step(
            jax.random.fold_in(view_key, step), state, batch, hyper, structure, phase
        )
        report(phase.value, losses)
    return inference.freeze(state.params["encoder"], data, structure), state.params["centers"]
