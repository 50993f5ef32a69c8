"""The Sinkhorn term on a queue of recent assignments, for batches that are small for their k.

At k = 31 and a batch of 64, a cluster holds about one row of each group, and the divergence between
two single rows is noise. Here each step compares the last few dozen rows of every cell, as MoCo
(He et al., 2020) does its negatives. Only the batch's own rows have a gradient.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from fairjax.fair.objective import sinkhorn
from fairjax.fair.objective.sinkhorn import SinkhornLoss


class Queue(NamedTuple):
    """[size, k] recent assignments and their [size] groups, the newest first."""

    probs: Array
    groups: Array

    def push(self, probs: Array, groups: Array) -> "Queue":
        """Returns the queue with a batch in front, and without as many of its oldest rows."""
        size = len(self.probs)
        batch = (sinkhorn.on_every_device(array) for array in (probs, groups))
        older = jax.lax.stop_gradient(self)
        return Queue(*(jnp.concatenate(pair)[:size] for pair in zip(batch, older, strict=True)))


def queued_sinkhorn_loss(
    queue: Queue, fresh: int, num_groups: int, *numbers: Any, **options: Any
) -> SinkhornLoss:
    """`sinkhorn_loss` of the newest rows of each cell, up to an even share of the queue.

    Args:
        queue: After the batch has been pushed.
        fresh: The size of that batch.
        num_groups: Static number of groups.
        *numbers: The λ and the kernel's width of `sinkhorn_loss`.
        **options: Its `cost`, `tolerance` and `max_iterations`.

    Returns:
        The divergence. Its gradient is scaled by the rows compared over the fresh ones, so that the
        batch stands for them all.
    """
    size, k = queue.probs.shape
    depth = size // (k * num_groups)
    cells = queue.probs.argmax(1) * num_groups + queue.groups
    is_member = cells == jnp.arange(k * num_groups)[:, None]
    # Each cell's first members, found by their running count. A missing one is past the end.
    rows = jax.vmap(jnp.searchsorted, (0, None))(is_member.cumsum(1), jnp.arange(1, depth + 1))
    rows = rows.reshape(k, num_groups * depth)
    is_present = rows < size
    groups = jnp.repeat(jnp.arange(num_groups), depth)

    def of_cluster(rows: Array, is_present: Array) -> SinkhornLoss:
        probs = queue.probs.at[rows].get(mode="clip")
        return sinkhorn.sinkhorn_loss(
            probs, groups, num_groups, *numbers, weights=is_present, capacity=depth, **options
        )

    losses = jax.vmap(of_cluster)(rows, is_present)
    present_groups = is_present[:, ::depth].sum(1)
    ordered_pairs = jnp.sum(present_groups * (present_groups - 1))
    is_valid = ((queue.groups >= 0) & (queue.groups < num_groups)).all()
    total = losses.total.sum() * jnp.where(is_valid, 1, jnp.nan)
    scale = is_present.sum() / jnp.maximum((rows < fresh).sum(), 1)
    fixed = jax.lax.stop_gradient(total)
    total = fixed + scale * (total - fixed)
    return SinkhornLoss(total, total / jnp.maximum(ordered_pairs, 1), losses.converged.all())
