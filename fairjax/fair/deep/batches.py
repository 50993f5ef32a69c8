"""The batch of a training step: drawn from the rows on the device, or streamed in from outside.

A method remembers things of single rows, such as their neighbors, only for the rows on the device.
Where those are a sample, a streamed picture takes over what is known of its *stand-in*, the nearest
picture of its group in the sample.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from fairjax.fair import sampling
from fairjax.fair.data import Data, prepared_pixels
from fairjax.fair.deep import mixes
from fairjax.fair.sampling import Batch
from fairjax.fair.trainer import Hyper, Params, State

Encode = Callable[[Params, Array, Array], Array]


def draw(
    structure: Any, encode: Encode, paired: bool, key: Array, state: State, data: Data, hyper: Hyper
) -> Batch:
    """Makes a step's batch.

    Args:
        structure: The method's static settings.
        encode: From `(variables, x, groups)` to embeddings, for finding stand-ins.
        paired: Whether each row comes with a partner. If not, groups are drawn equally.
        key: For this step.
        state: Its memory may have "members" to draw from, "embeddings" in which partners are near
            neighbors, and a "sample" of `(variables, embeddings)` in which to find stand-ins.
        data: The training set, with any pictures that are streamed for this step.
        hyper: The step's numbers.

    Returns:
        The anchors, followed by any partners.
    """
    anchor_key, partner_key = jax.random.split(key) if paired else (key, key)
    in_turn = structure.balanced_batches or not paired
    if data.streamed is None:
        anchors = sampling.draw(
            anchor_key, mixes.as_drawn(state, data), structure.batch_size, in_turn
        )
    else:
        anchors = _streamed(structure, encode, in_turn, anchor_key, state, data)
    if not paired:
        return anchors

    partners = anchors
    if "embeddings" in state.memory and structure.neighbors:
        search = state.memory["embeddings"], data.groups, structure.neighbors
        rows = sampling.near_neighbors(
            partner_key, anchors.rows, *search, hyper["cross_group_share"]
        )
        partners = sampling.take(data, rows)
        if data.streamed is not None:
            # A stand-in that is its own partner means the picture itself.
            partners = _where(rows == anchors.rows, anchors, partners)
    return jax.tree.map(lambda *halves: jnp.concatenate(halves), anchors, partners)


def _streamed(
    structure: Any, encode: Encode, in_turn: bool, key: Array, state: State, data: Data
) -> Batch:
    """The streamed pictures, under the row numbers of their stand-ins."""
    assert data.streamed is not None
    pixels, groups = (array[: structure.batch_size] for array in data.streamed)
    x = prepared_pixels(pixels, structure.input_shape)
    if "sample" not in state.memory:
        return Batch(jnp.zeros_like(groups), x, groups)
    variables, embeddings = state.memory["sample"]
    similarity = encode(variables, x, groups) @ embeddings.T
    rows = jnp.where(groups[:, None] == data.groups, similarity, -jnp.inf).argmax(1)
    anchors = Batch(rows, x, groups)
    if "members" not in state.memory:
        return anchors

    # Evening out the mixes dropped some of the sample's rows, and repeated others in their places.
    copies = jnp.bincount(state.memory["members"], length=len(embeddings))
    repeated = data._replace(weights=jnp.maximum(copies - 1, 1e-3))
    return _where(copies[rows] > 0, anchors, sampling.draw(key, repeated, len(rows), in_turn))


def _where(condition: Array, chosen: Batch, other: Batch) -> Batch:
    return jax.tree.map(jax.vmap(jnp.where), Batch(*[condition] * 3), chosen, other)
