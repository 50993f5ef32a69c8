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
    ours: float
    theirs: float | None
    compilation: float | None = None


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
    measure: str,
    ours: Callable[[], Any],
    make_peers: Callable[[], Mapping[str, Callable[[], Any]]],
    turns: int = 9,
) -> list[Comparison]:
    """The median over turns of each function's mean time. They must wait for their results.

    The peers are made after our first call, since checking them would compile our code.
    """
    first, peers = seconds(ours), make_peers()
    for peer in peers.values():
        peer()
    functions = [ours, *peers.values()]
    calls = [max(1, int(_SECONDS_A_TURN / seconds(function))) for function in functions]
    means = [
        [np.mean([seconds(f) for _ in range(n)]) for f, n in zip(functions, calls, strict=True)]
        for _ in range(turns)
    ]
    own, *others = np.median(means, axis=0)
    found = dict(zip(peers, others, strict=True)) or {"none": None}
    return [Comparison(measure, name, own, theirs, first - own) for name, theirs in found.items()]


def table(comparisons: Iterable[Comparison]) -> str:
    """Each row also goes to stderr as it comes."""

    def duration(value: float | None) -> str:
        if value is None or value <= 0:
            return "-"
        return f"{value:.3g} s" if value >= 1 else f"{1000 * value:.3g} ms"

    rows = []
    for measure, peer, ours, theirs, compilation in comparisons:
        ratio = f"{theirs / ours:.{0 if theirs > 20 * ours else 2}f}x" if theirs else "-"
        rows.append([measure, peer, ratio, *map(duration, (ours, theirs, compilation))])
        print(*rows[-1], sep=" | ", file=sys.stderr)
    header = ["measure", "peer", "speed-up", "fairjax", "the peer", "our compilation"]
    return tables.markdown(header, rows)


def machine() -> str:
    """What the times are from."""
    about = path.read_text() if (path := Path("/proc/cpuinfo")).exists() else ""
    name = [*re.findall(r"model name\s*: (.*)", about), platform.machine()][0]
    gpu = "" if jax.default_backend() == "cpu" else f"{jax.devices()[0].device_kind} and "
    return f"{gpu}{cpu_count()} core(s) of {name}, with JAX {jax.__version__}"
