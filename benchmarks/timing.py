"""Times whole processes; or rivals in turns, so that a busy moment slows them alike."""

import os
import subprocess
import sys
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


class Usage(NamedTuple):
    """What a process took."""

    seconds: float
    processor_seconds: float
    peak_gb: float


def run_python(*arguments: str, **variables: str) -> Usage:
    """Runs Python with more environment variables, and drops its stdout."""
    start, env = time.perf_counter(), os.environ | variables
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, env=env)
    _, status, used = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(arguments)} failed.")
    return Usage(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1e6)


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
