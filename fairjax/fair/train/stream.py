"""The batches of a set of pictures that is too large to keep on the devices.

A step's rows depend on its number alone. So a run resumes anywhere, all trials of a sweep share one
stream, and each host reads just the pictures that its own devices take.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding

from fairjax.fair.data import Streamed
from fairjax.images import loading
from fairjax.images.pixels import as_bytes


@dataclasses.dataclass(frozen=True, eq=False)
class Stream:
    """Goes through all pictures in epochs, each in a new order.

    Attributes:
        images: Checked [n, h, w, c] images, in memory or lazy.
        groups: [n] their group indices.
        weights: [n] if given, a picture comes as often as its weight says.
        batch_size: Pictures a step.
        in_turn: Whether a batch takes the groups in turn. Each group then has epochs of its own.
    """

    images: Any
    groups: np.ndarray
    weights: np.ndarray | None
    batch_size: int
    in_turn: bool

    def rows(self, step: int) -> np.ndarray:
        """Returns the [batch_size] row numbers of a step, counted from 0."""
        rows = np.empty(self.batch_size, int)
        for index, order in enumerate(self._orders):
            slots = rows[index :: len(self._orders)]
            slots[:] = [order[step * len(slots) + place] for place in range(len(slots))]
        return rows

    @contextlib.contextmanager
    def batches(
        self, steps: range, sharding: NamedSharding, threads: int | None = None
    ) -> Iterator[Iterator[Streamed]]:
        """Decodes batches and sends them to the devices, ahead of the steps that take them.

        Args:
            steps: The steps' numbers.
            sharding: How a batch's rows are split over the devices.
            threads: How many batches are read at once; by default one for each core.

        Yields:
            An iterator of each step's pictures.
        """
        self.rows(0)  # The orders are made before the threads can race for them.
        with loading.ahead(functools.partial(self._load, sharding), steps, threads) as batches:
            yield batches

    def _load(self, sharding: NamedSharding, step: int) -> Streamed:
        shards = 1 if sharding.is_fully_replicated else sharding.num_devices
        rows = np.resize(self.rows(step), -(-self.batch_size // shards) * shards)

        def pixels_of(index: Any) -> np.ndarray:
            return as_bytes(self.images[rows[index[0]]])

        groups = self.groups[rows].astype(np.int32)
        shape = len(rows), *self.images.shape[1:]
        return Streamed(
            pixels=jax.make_array_from_callback(shape, sharding, pixels_of),
            groups=jax.make_array_from_callback(groups.shape, sharding, groups.__getitem__),
        )

    @functools.cached_property
    def _orders(self) -> list[Any]:
        """An endless sequence of row numbers for each group, or one for all rows."""
        import grain

        strata = self.groups if self.in_turn else np.zeros_like(self.groups)
        members = (np.flatnonzero(strata == stratum) for stratum in range(strata.max() + 1))
        return [
            grain.MapDataset.source(self._weighted(rows)).shuffle(seed).repeat()
            for seed, rows in enumerate(members)
        ]

    def _weighted(self, rows: np.ndarray) -> np.ndarray:
        """As many rows again, each repeated in proportion to its weight."""
        if self.weights is None:
            return rows
        ends = np.cumsum(self.weights[rows], dtype=float)
        return rows[np.searchsorted(ends, (np.arange(len(rows)) + 0.5) * ends[-1] / len(rows))]
