"""Compiled code is kept on disk, so it must depend on shapes alone, and hold nobody's values."""

import jax
import pytest

from fairjax import fair


@pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")
def test_other_values_of_the_same_shape_compile_nothing(blobs, quick, caplog):
    x, groups, _ = blobs

    def compiled():
        return [message[:60] for message in caplog.messages if message.startswith("Compiling")]

    fair.examine(fair.fit(jax.random.key(0), x, groups, quick), x, groups)
    with jax.log_compiles():
        fair.examine(fair.fit(jax.random.key(1), x**3, groups[::-1], quick), x**3, groups[::-1])
        assert compiled() == []
        jax.jit(lambda: x + 1)()
        assert len(compiled()) == 1
