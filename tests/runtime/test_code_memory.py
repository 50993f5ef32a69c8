"""A long series of fits must not use up the process's memory maps."""

import jax
import numpy as np
import pytest

from fairjax import fair
from fairjax._runtime import hosts

pytestmark = pytest.mark.skipif(not hosts._MAPS.exists(), reason="Only Linux lists them.")


@pytest.mark.parametrize(("most", "traces"), [(10**9, 1), (0, 2)])
def test_a_fit_forgets_compiled_code_only_near_the_limit(monkeypatch, most, traces):
    seen = []
    earlier = jax.jit(lambda x: seen.append(x) or x + 1)
    earlier(0)
    monkeypatch.setattr(hosts, "_MOST", most)
    x = np.random.default_rng(0).normal(size=(40, 2))
    fair.fit(jax.random.key(0), x, np.arange(40) % 2, {"k": 2, "steps": 2, "align_groups": False})
    earlier(0)
    assert len(seen) == traces
