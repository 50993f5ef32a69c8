"""Keeps a long series of fits from using up the process's memory maps.

A run's compiled code holds some thousands of maps. Linux allows a process 65,530 by default, and
XLA aborts it when it can get no more. So near the limit fairjax forgets its own compiled code,
which compiles again if it is called again. The caller's compiled code is never touched.
"""

import gc
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

_MAPS = Path("/proc/self/maps")
_MOST_MAPS = 40_000

_FUNCTIONS: weakref.WeakSet[Any] = weakref.WeakSet()


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """Returns `jax.jit(function, **options)`, whose compiled code `make_room` may forget."""
    jitted = jax.jit(function, **options)
    _FUNCTIONS.add(jitted)
    return jitted


def make_room() -> None:
    """Forgets the code of every function from `jit`, if the process is near its limit."""
    if _MAPS.exists() and _MAPS.read_bytes().count(b"\n") > _MOST_MAPS:
        for function in [*_FUNCTIONS]:
            function.clear_cache()
        gc.collect()
