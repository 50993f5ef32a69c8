import os
import tempfile
from pathlib import Path

import hypothesis
import jax
import numpy as np
import pytest

from fairjax import fair
from fairjax.cli import runtime
from fairjax.cli.main import main

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config):
    # One cache for the run and its subprocesses, apart from the user's own.
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory(prefix="fairjax-tests-")
        config.add_cleanup(cache.cleanup)
        os.environ["FAIRJAX_CACHE_DIR"] = cache.name
    runtime.cache_compiled_code()


@pytest.fixture(scope="session")
def raw_dir():
    folder = Path(os.environ.get("FAIRJAX_RAW_DIR", "unset"))
    if not all((folder / name).is_dir() for name in ("mnist", "usps", "graphs")):
        pytest.skip("needs mnist/, usps/ and graphs/ under $FAIRJAX_RAW_DIR")
    return folder


@pytest.fixture(scope="session")
def blobs():
    """Three far-apart blobs in four columns of unlike scales, each holding two groups."""
    rng = np.random.default_rng(0)
    labels = np.arange(240) % 3
    x = (8 * np.eye(4)[labels] + rng.normal(size=(240, 4))) * [1, 1000, 0.01, 1]
    x[:, 3] = 7
    return x, rng.choice(["a", "b"], 240), labels


@pytest.fixture(scope="session")
def quick():
    """Settings small enough for a test; shared, so that compiled code is too."""
    return {"k": 3, "steps": 120, "batch_size": 32, "width": 32, "log_every": 20}


@pytest.fixture(scope="session")
def blob_model(blobs, quick):
    return fair.fit(jax.random.key(0), *blobs[:2], quick)


@pytest.fixture
def run(capsys):
    """Runs the command, and returns its status, stdout and stderr."""

    def run(*arguments):
        capsys.readouterr()
        try:
            main([str(argument) for argument in arguments])
            status = 0
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def refused(run, tmp_path):
    """Asserts that the command exits 2 with one error line that says `cause`, writing nothing."""

    def refused(cause, *arguments):
        before = sorted(tmp_path.rglob("*"))
        status, out, err = run(*arguments)
        assert (status, out) == (2, "")
        assert err.startswith("error: ") and err.count("\n") == 1
        assert cause in err
        assert sorted(tmp_path.rglob("*")) == before

    return refused
