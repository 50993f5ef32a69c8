"""The maps from prepared rows to the space in which a `Rule` has its centers."""

import concurrent.futures
import dataclasses
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from fairjax.fair import array_api
from fairjax.fair.array_api import AnyArray
from fairjax.fair.pytrees import pytree

CORNER = 2.5  # A row that is sure of its class in a mixture lies this far along that class's axis.
HOST_ROWS = 4096  # Rows that NumPy embeds at once.


class Embedding:
    """A pytree that is called with prepared rows and their groups."""

    def __call__(self, x: AnyArray, groups: AnyArray) -> AnyArray:
        """Embeds rows, each on its own. It is pure.

        Args:
            x: [n, ...] prepared rows.
            groups: [n] group indices, which are ignored unless `needs_groups`.

        Returns:
            [n, d] embeddings, before they are scaled by the rule's radius.
        """
        raise NotImplementedError

    @property
    def needs_groups(self) -> bool:
        """Whether it reads each row's group."""
        return False

    @property
    def estimates_missing_groups(self) -> bool:
        """Whether it takes -1 for a row's group, and then estimates it."""
        return False

    def with_groups(self, reads_group: bool) -> Self:
        """Returns the embedding that reads the group or that estimates it, if it can do either."""
        return self

    def average_row(self, size: int) -> np.ndarray:
        """Returns the [size] prepared row that is average, on the scales that it reads."""
        return np.zeros(size, np.float32)

    def as_projection(self) -> "Projection | None":
        """Returns the embedding as one linear map, if it is one."""
        return None

    def on_host(self, x: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Embeds any number of rows in bounded memory.

        It computes in double precision, so that a row's float32 result does not depend on the rows
        that come with it.
        """
        chunks = (slice(start, start + HOST_ROWS) for start in range(0, len(x), HOST_ROWS))
        parts = [self(x[rows].astype(float), groups[rows]).astype(np.float32) for rows in chunks]
        return np.concatenate(parts)


@pytree
class Projection(Embedding):
    """A linear map of the rows, in which a blank counts as its column's mean.

    Attributes:
        matrix: [p, d].
        bias: [d], if there is one.
    """

    matrix: AnyArray
    bias: AnyArray | None = None

    def __call__(self, x: AnyArray, groups: AnyArray) -> AnyArray:
        projected = array_api.matmul(array_api.fill_blanks(x.reshape(len(x), -1)), self.matrix)
        return projected if self.bias is None else projected + self.bias

    def as_projection(self) -> "Projection":
        return self


@pytree
class Corrected(Embedding):
    """A classical clustering's embedding, plus a small correction for equal confidence."""

    start: Embedding
    correction: Embedding

    def __call__(self, x: AnyArray, groups: AnyArray) -> AnyArray:
        return self.start(x, groups) + self.correction(x, groups)

    @property
    def needs_groups(self) -> bool:
        return self.start.needs_groups or self.correction.needs_groups

    def with_groups(self, reads_group: bool) -> Self:
        return dataclasses.replace(self, start=self.start.with_groups(reads_group))

    def as_projection(self) -> Projection | None:
        start = self.start.as_projection()
        correction = self.correction.as_projection()
        if start is None or correction is None:
            return None
        return Projection(start.matrix.astype(float) + correction.matrix, correction.bias)

    def average_row(self, size: int) -> np.ndarray:
        return self.start.average_row(size)

    def on_host(self, x: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return self.start.on_host(x, groups) + self.correction.on_host(x, groups)


def in_chunks(
    function: Callable[..., Any], *arrays: np.ndarray, size: int, threads: int = 1
) -> np.ndarray:
    """Calls a jitted function of rows on chunks of one shape.

    It then compiles once, and rounds every row alike. The last chunk is padded with the last row.

    Args:
        function: From [size, ...] arrays to a [size, ...] array.
        *arrays: The [n, ...] arguments.
        size: The rows in a chunk.
        threads: How many chunks are under way at once.

    Returns:
        The [n, ...] results.
    """

    def call(start: int) -> Any:
        rows = range(start, start + size)
        return function(*(array.take(rows, axis=0, mode="clip") for array in arrays))

    n = len(arrays[0])
    starts = range(0, n, size)
    if threads == 1:
        return np.concatenate([*map(call, starts)])[:n]
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        return np.concatenate([*pool.map(lambda start: np.asarray(call(start)), starts)])[:n]
