"""Lets one function run in NumPy, which compiles nothing, and in JAX, under jit and vmap.

XLA takes longer to compile a small table's fit than NumPy takes to run it. So the classical solvers
are written against `xp`, the namespace of their arrays. These are the few operations in which the
two libraries differ.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import scipy

AnyArray = Any  # Of NumPy or of JAX.
Carry = TypeVar("Carry")

_FEW_SEGMENTS = 16  # Up to here, a dense product is quicker than building a sparse matrix.


def namespace(*trees: Any) -> Any:
    """Returns `jax.numpy` if any leaf of the pytrees is a JAX array, and else `numpy`."""
    return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trees)) else np


def repeat(xp: Any, step: Callable[[Carry], Carry], carry: Carry, times: int) -> Carry:
    """Applies `step` to `carry` a number of times. JAX traces the step only once."""
    if xp is jnp:
        return jax.lax.fori_loop(0, times, lambda _, carry: step(carry), carry)
    for _ in range(times):
        carry = step(carry)
    return carry


def repeat_while(
    xp: Any, goes_on: Callable[[Carry], Any], step: Callable[[Carry], Carry], carry: Carry
) -> Carry:
    """Applies `step` to `carry` for as long as `goes_on(carry)` holds."""
    if xp is jnp:
        return jax.lax.while_loop(goes_on, step, carry)
    while goes_on(carry):
        carry = step(carry)
    return carry


def map(xp: Any, function: Callable[..., AnyArray], *arrays: AnyArray) -> AnyArray:
    """Calls a function on each slice of some arrays' first axis, and stacks the results."""
    if xp is jnp:
        return jax.lax.map(lambda slices: function(*slices), arrays)
    return np.stack([function(*slices) for slices in zip(*arrays, strict=True)])


def matmul(first: AnyArray, second: AnyArray) -> AnyArray:
    """Multiplies two matrices, with all of float32's digits on a GPU too."""
    if namespace(first, second) is jnp:
        return jnp.matmul(first, second, precision="highest")
    return first @ second


def solve(matrices: AnyArray, right: AnyArray) -> AnyArray:
    """Solves small positive definite systems.

    In JAX this is Gauss-Jordan elimination, which needs no pivoting on such matrices. On a CPU,
    jaxlib's LAPACK calls wait for their own thread pool, so that two at once can hang for good.

    Args:
        matrices: [..., d, d] positive definite matrices A.
        right: [..., d, r] right-hand sides B.

    Returns:
        [..., d, r] X with A X = B.
    """
    if namespace(matrices, right) is np:
        return np.linalg.solve(matrices, right)
    d = matrices.shape[-1]

    def eliminate(column: int, system: AnyArray) -> AnyArray:
        row = system[..., column, None, :]
        row = row / row[..., column, None]
        is_pivot = (jnp.arange(d) == column)[:, None]
        return jnp.where(is_pivot, row, system - system[..., column, None] * row)

    system = jnp.concatenate([matrices, right], -1)
    return jax.lax.fori_loop(0, d, eliminate, system)[..., d:] if d else right


def inverse(matrices: AnyArray) -> AnyArray:
    """Inverts [..., d, d] positive definite matrices, as `solve` does."""
    if namespace(matrices) is np:
        return np.linalg.inv(matrices)
    identity = jnp.eye(matrices.shape[-1], dtype=matrices.dtype)
    return solve(matrices, jnp.broadcast_to(identity, matrices.shape))


def segment_sum(values: AnyArray, segments: AnyArray, count: int) -> AnyArray:
    """Sums [n, ...] values by their [n] segments, into [count, ...]."""
    if namespace(values, segments) is jnp:
        return jax.ops.segment_sum(values, segments, count)
    if values.ndim == 1:
        return np.bincount(segments, values, count)
    if count <= _FEW_SEGMENTS:
        return (np.arange(count)[:, None] == segments).astype(values.dtype) @ values
    n = len(segments)
    members = scipy.sparse.csc_array(
        (np.ones(n, values.dtype), segments, np.arange(n + 1)), (count, n)
    )
    return members @ values


def softmax(logits: AnyArray, axis: int = -1) -> AnyArray:
    """Turns logits into probabilities that sum to one along an axis."""
    if namespace(logits) is jnp:
        return jax.nn.softmax(logits, axis)
    return scipy.special.softmax(logits, axis)


def logsumexp(logits: AnyArray, axis: int) -> AnyArray:
    """Returns log Σ exp(logits) along an axis, without overflow."""
    xp = namespace(logits)
    largest = logits.max(axis, keepdims=True)
    return xp.log(xp.exp(logits - largest).sum(axis)) + largest.squeeze(axis)


def one_hot(indices: AnyArray, count: int, dtype: Any = np.float32) -> AnyArray:
    """Returns [..., count] indicators of [...] indices."""
    return (indices[..., None] == namespace(indices).arange(count)).astype(dtype)


def fill_blanks(x: AnyArray) -> AnyArray:
    """Puts zero, a prepared column's mean, in place of each NaN."""
    xp = namespace(x)
    is_blank = xp.isnan(x)
    return x if xp is np and not is_blank.any() else xp.where(is_blank, 0, x)
