"""Times whole processes; or rivals in turns, so that a busy moment slows them alike."""

import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from joblib import cpu_count

from fairjax.report import tables

_SECONDS_A_TURN = 0.25


class Comparison(NamedTuple):
    """One measure: seconds for each side once it is warm, and what our first call adds."""

    measure: str
    peer: str
    our_seconds: float
    peer_seconds: float | None
    compilation: float | None = None


class Usage(NamedTuple):
    """What a process took."""

    seconds: float
    processor_seconds: float
    peak_gb: float


def run_python(*arguments: str, **variables: str) -> Usage:
    """Runs Python with more environment variables, and drops its stdout."""
    start = time.perf_counter()
    env = os.environ | variables
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, env=env)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(arguments)} failed.")
    return Usage(
        time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6
    )


def seconds(function: Callable[[], Any]) -> float:
    """Times one call."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def compare(
    measure: str,
    ours: Callable[[], Any],
    make_peers: Callable[[], Mapping[str, Callable[[], Any]]],
    turns: int = 9,
) -> list[Comparison]:
    """Times our function and its peers in turns. Every function must wait for its result.

    Args:
        measure: The name of what is timed.
        ours: Our side.
        make_peers: Gives the peers by name. It is called after our first call, since checking the
            peers would compile our code.
        turns: How many turns to take.

    Returns:
        A comparison with each peer, of the medians over turns of each function's mean time.
    """
    first_call = seconds(ours)
    peers = make_peers()
    for peer in peers.values():
        peer()
    functions = [ours, *peers.values()]
    calls = [max(1, int(_SECONDS_A_TURN / seconds(function))) for function in functions]
    means = [
        [np.mean([seconds(f) for _ in range(n)]) for f, n in zip(functions, calls, strict=True)]
        for _ in range(turns)
    ]
    our_seconds, *peers_seconds = np.median(means, axis=0)
    by_peer = dict(zip(peers, peers_seconds, strict=True)) or {"none": None}
    return [
        Comparison(measure, name, our_seconds, peer_seconds, first_call - our_seconds)
        for name, peer_seconds in by_peer.items()
    ]


def table(comparisons: Iterable[Comparison]) -> str:
    """Makes a Markdown table of the comparisons, and prints each row to stderr as it comes."""

    def duration(value: float | None) -> str:
        if value is None or value <= 0:
            return "-"
        return f"{value:.3g} s" if value >= 1 else f"{1000 * value:.3g} ms"

    rows = []
    for measure, peer, our_seconds, peer_seconds, compilation in comparisons:
        ratio = "-"
        if peer_seconds:
            digits = 0 if peer_seconds > 20 * our_seconds else 2
            ratio = f"{peer_seconds / our_seconds:.{digits}f}x"
        rows.append(
            [measure, peer, ratio, *map(duration, (our_seconds, peer_seconds, compilation))]
        )
        print(*rows[-1], sep=" | ", file=sys.stderr)
    header = ["measure", "peer", "speed-up", "fairjax", "the peer", "our compilation"]
    return tables.markdown(header, rows)


def machine() -> str:
    """Names the processor, any GPU, and the version of JAX."""
    path = Path("/proc/cpuinfo")
    about = path.read_text() if path.exists() else ""
    name = [*re.findall(r"model name\s*: (.*)", about), platform.machine()][0]
    gpu = "" if jax.default_backend() == "cpu" else f"{jax.devices()[0].device_kind} and "
    return f"{gpu}{cpu_count()} core(s) of {name}, with JAX {jax.__version__}"
