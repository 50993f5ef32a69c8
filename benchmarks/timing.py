"""Times rivals in turns, so that a busy moment on the machine slows them alike."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_SECONDS_A_TURN = 0.25


class Comparison(NamedTuple):
    """One measure: seconds for each side once it is warm, and what our first call adds."""

    measure: str
    ours: float
    peer: float
    compilation: float | None


def seconds(function: Callable[[], Any]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def compare(
    ours: Callable[[], Any], peers: dict[str, Callable[[], Any]], turns: int = 9
) -> list[Comparison]:
    """The median over turns of each function's mean time. They must wait for their results."""
    functions, first = [ours, *peers.values()], seconds(ours)
    for peer in peers.values():
        peer()
    calls = [max(1, int(_SECONDS_A_TURN / seconds(function))) for function in functions]
    means = [
        [np.mean([seconds(f) for _ in range(n)]) for f, n in zip(functions, calls, strict=True)]
        for _ in range(turns)
    ]
    own, *others = np.median(means, axis=0)
    return [Comparison(n, own, peer, first - own) for n, peer in zip(peers, others, strict=True)]
