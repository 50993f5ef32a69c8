"""A long series of fits must not use up the process's memory maps, nor touch the caller's code."""

import jax
import numpy as np
import pytest

from fairjax import fair
from fairjax._runtime import compiled

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not compiled._MAPS.exists(), reason="Only Linux lists them."),
]


def maps():
    return compiled._MAPS.read_bytes().count(b"\n")


def test_near_the_limit_a_fit_forgets_its_own_compiled_code_and_no_other(monkeypatch):
    traces = []
    callers = jax.jit(lambda x: traces.append(x) or x + 1)
    callers(0)
    x, groups = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 2

    def fit(width):
        config = {"k": 2, "steps": 2, "start": "kmeans", "width": width, "batch_size": 16}
        return fair.fit(jax.random.key(0), x, groups, config)

    monkeypatch.setattr(compiled, "_MOST_MAPS", 0)
    models = [fit(8)]
    compiled.make_room()
    before = maps()
    models.append(fit(9))
    taken = maps() - before
    compiled.make_room()
    assert maps() - before < taken / 4
    callers(0)
    assert len(traces) == 1 and fair.assign(models[0], x).shape == (40, 2)
