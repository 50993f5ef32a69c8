"""The processes and devices of a run. All processes compute, and only the first touches files.

All the processes must call `on_first`, `largest`, `check_same` and `by_shares` in the same order.
With one process those do the obvious thing, at no cost.
"""

import collections
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from flax import serialization
from jax import Array
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from fairjax.errors import FairjaxError, InputError

Result = TypeVar("Result")

Tree = TypeVar("Tree")
Item = TypeVar("Item")


def is_first() -> bool:
    """Whether this is the process that reads and writes the workdir."""
    return jax.process_index() == 0


def on_first(function: Callable[[], Result]) -> Result:
    """Calls `function` in the first process alone, and gives every process its result or error.

    The result may hold None, numbers, text, NumPy arrays, lists, and dicts with text for keys.
    """
    if jax.process_count() == 1:
        return function()
    packed = b""
    failure = None
    if is_first():
        try:
            packed = serialization.msgpack_serialize({"result": function()})
        except Exception as error:  # The others must hear of it, or they would wait forever.
            packed = serialization.msgpack_serialize({"error": str(error)})
            failure = error
    message = serialization.msgpack_restore(_broadcast(packed))
    if "error" in message:
        raise failure or FairjaxError(f"The first host stopped: {message['error']}")
    return message["result"]


def largest(number: int) -> int:
    """The largest of the processes' numbers."""
    if jax.process_count() == 1:
        return number
    return int(multihost_utils.process_allgather(np.int32(number)).max())


def check_same(text: str, what: str) -> None:
    """Refuses a run whose processes were given different things."""
    if largest(on_first(lambda: text) != text):
        raise InputError(f"The hosts differ in their {what}. Give them all the same.")


def by_shares(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Has each process compute a function of its share of [n] rows, and gives all the [n, ...]."""
    count = jax.process_count()
    if count == 1:
        return function(rows)
    share = -(-len(rows) // count)
    places = share * jax.process_index() + np.arange(share)
    results = function(rows.take(places, mode="clip"))
    return np.asarray(multihost_utils.process_allgather(results, tiled=True))[: len(rows)]


def describe(devices: Sequence[jax.Device] | None = None) -> str:
    """Such as "8 x NVIDIA H100 (gpu), in 2 processes"; of all devices by default."""
    devices = devices or jax.devices()
    kinds = collections.Counter(f"{d.device_kind} ({d.platform})" for d in devices)
    text = ", ".join(f"{count} x {kind}" for kind, count in kinds.items())
    text = text.replace("cpu (cpu)", "cpu")
    processes = len({device.process_index for device in devices})
    return f"{text}, in {processes} processes" if processes > 1 else text


def announce(devices: Sequence[jax.Device] | None = None) -> None:
    """Says on stderr what a run computes on."""
    print(f"Devices: {describe(devices)}", file=sys.stderr)


def _broadcast(content: bytes) -> bytes:
    # Lengths go as two words, since JAX has no 64-bit integers by default.
    words = multihost_utils.broadcast_one_to_all(np.array(divmod(len(content), 1 << 30), np.int32))
    length = (int(words[0]) << 30) + int(words[1])
    # Each size is a compilation, so there are few.
    padded = np.frombuffer(content.ljust(max(4096, 1 << length.bit_length()), b"\0"), np.int32)
    return np.asarray(multihost_utils.broadcast_one_to_all(padded)).tobytes()[:length]


def in_a_row(devices: Sequence[jax.Device], axis: str = "devices") -> Mesh:
    """A mesh of one axis, along which XLA works out the communication."""
    return Mesh(np.array(devices), (axis,), axis_types=(AxisType.Auto,))


def split(mesh: Mesh) -> NamedSharding:
    """Each device has a part of the first axis."""
    return NamedSharding(mesh, PartitionSpec(*mesh.axis_names))


def whole(mesh: Mesh) -> NamedSharding:
    """Each device has all."""
    return NamedSharding(mesh, PartitionSpec())


def padded(items: Sequence[Item], size: int) -> list[Item]:
    """The items, with the last repeated up to a size that divides among the devices."""
    return [*items, *[items[-1]] * (size - len(items))]


def put(tree: Tree, sharding: NamedSharding) -> Tree:
    """Arrays on the devices, from values that every process has whole."""

    def put_array(value: Any) -> Array:
        array = np.asarray(value)
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    return jax.tree.map(put_array, tree)


def put_keys(keys: Array, sharding: NamedSharding) -> Array:
    """`put`, for random keys."""
    bits = put(jax.random.key_data(keys), sharding)
    return jax.random.wrap_key_data(bits, impl=jax.random.key_impl(keys))


def fetch(tree: Tree) -> Tree:
    """NumPy arrays, whole in every process."""
    leaves: list[Any] = [leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, Array)]
    if not all(leaf.is_fully_addressable or leaf.is_fully_replicated for leaf in leaves):
        tree = jax.jit(_identity, out_shardings=whole(leaves[0].sharding.mesh))(tree)
    # Copies, since on a CPU a view would keep the device's array from being donated.
    return jax.tree.map(np.array, jax.device_get(tree))


def _identity(tree: Tree) -> Tree:
    return tree
