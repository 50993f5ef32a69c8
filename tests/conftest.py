import gc
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import hypothesis
import jax
import jaxlib
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from fairjax import fair
from fairjax.cli import runtime
from fairjax.cli.main import main
from fairjax.errors import InputError
from fairjax.fair.deep.nets import pretrained, sentence_files
from fairjax.fair.inputs.sentences import load
from fairjax.fair.train.checkpoints import Checkpoints
from tests import sentences

ROOT = Path(__file__).parents[1]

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
        # Most tests compile much and compute little. These make compiling several times faster.
        os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
        # On a GPU, processes share its memory, add in one order, and keep a CPU's digits.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        os.environ["XLA_FLAGS"] = "--xla_gpu_deterministic_ops=true"
        os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
        if jaxlib.__version__.startswith("0.10."):  # Later ones abort at this flag.
            os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
    elif hasattr(os, "sched_setaffinity"):  # Cores of its own, or XLA's threads would contend.
        worker, cores = config.workerinput, sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(
            0, cores[int(worker["workerid"][2:]) :: worker["workercount"]] or cores
        )
    gc.set_threshold(200_000)  # Tracing makes millions of objects, and little garbage.
    jax.config.update("jax_disable_most_optimizations", True)
    jax.config.update("jax_default_matmul_precision", "highest")
    runtime.cache_compiled_code()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` leaves out all that needs real data or a download, so it is the same anywhere."""
    for item in items:
        if {"raw_dir", "imagenet_weights", "default_encoder"} & {*item.fixturenames}:
            item.add_marker("long")


@pytest.fixture(scope="module", autouse=True)
def room_for_code():
    """The tests' own compiled code fills the memory maps too, and fairjax never forgets that."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 25_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture(scope="session")
def raw_dir():
    folder = Path(os.environ.get("FAIRJAX_RAW_DIR", "unset"))
    names = "mnist", "usps", "office31", "mtfl", "graphs", "tables", "voices", "baskets"
    if not all((folder / name).is_dir() for name in names):
        pytest.skip(f"needs {', '.join(names)} under $FAIRJAX_RAW_DIR")
    return folder


@pytest.fixture(scope="session")
def imagenet_weights():
    try:
        return pretrained.RESNET.load(pretrained.RESNET.name)
    except InputError:
        pytest.skip("needs ResNet-50's weights from Hugging Face")


@pytest.fixture(scope="session")
def default_encoder():
    try:
        return load(sentence_files.DEFAULT)
    except InputError:
        pytest.skip("needs the default sentence encoder from Hugging Face")


@pytest.fixture(scope="session")
def encoder_folder(tmp_path_factory):
    return str(sentences.save_encoder(tmp_path_factory.mktemp("sentences")))


@pytest.fixture(scope="session")
def weights_folder(tmp_path_factory):
    """A ResNet-50 file in timm's layout, with random numbers: for tests that need no download."""
    rng, tensors = np.random.default_rng(0), {}

    def add(convolution, norm, outputs, inputs, size):
        kernel = rng.standard_normal((outputs, inputs, size, size), np.float32)
        tensors[f"{convolution}.weight"] = kernel / (size * inputs**0.5)
        for name, value in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            tensors[f"{norm}.{name}"] = np.full(outputs, value, np.float32)

    add("conv1", "bn1", inputs := 64, 3, 7)
    for stage, blocks in enumerate((3, 4, 6, 3)):
        width = 64 << stage
        add(*(f"layer{stage + 1}.0.downsample.{i}" for i in (0, 1)), 4 * width, inputs, 1)
        for name in (f"layer{stage + 1}.{block}" for block in range(blocks)):
            add(f"{name}.conv1", f"{name}.bn1", width, inputs, 1)
            add(f"{name}.conv2", f"{name}.bn2", width, width, 3)
            add(f"{name}.conv3", f"{name}.bn3", inputs := 4 * width, width, 1)
    folder = tmp_path_factory.mktemp("weights")
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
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
def optimized(monkeypatch):
    """For tests that compute more than they compile, and for their subprocesses."""
    monkeypatch.delenv("JAX_DISABLE_MOST_OPTIMIZATIONS")
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(scope="session")
def launch():
    """Runs a launch script in a process of its own."""

    def launch(script, config, workdir, *flags):
        command = [f"launch/{script}.py", f"--config={config}", f"--workdir={workdir}", *flags]
        return subprocess.run(
            [sys.executable, *command], cwd=ROOT, capture_output=True, text=True, timeout=600
        )

    return launch


@pytest.fixture(scope="session")
def files_in():
    """Every file under a folder, with its content."""
    return lambda folder: {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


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
        *notes, error = err.splitlines()
        assert all(note.startswith("note: ") for note in notes)
        assert error.startswith("error: ") and cause in error
        assert sorted(tmp_path.rglob("*")) == before

    return refused


@pytest.fixture(scope="session")
def adult(raw_dir):
    """Five z-scored columns of the census, and sex."""
    table = pd.read_csv(raw_dir / "tables" / "adult.csv.gz", skipinitialspace=True)
    x = table[["age", "final-weight", "education-num", "capital-gain", "hours-per-week"]]
    return ((x - x.mean()) / x.std()).to_numpy(), table["sex"].to_numpy(str)


@pytest.fixture(scope="session")
def kmeans_cost():
    def cost(x, probs):
        members = (x[probs.argmax(1) == cluster] for cluster in set(probs.argmax(1)))
        return sum(np.square(rows - rows.mean(0)).sum() for rows in members)

    return cost


@pytest.fixture
def must_resume(monkeypatch):
    """Fails a run that finds no checkpoint to go on from."""
    newest = Checkpoints.newest
    monkeypatch.setattr(
        Checkpoints, "newest", lambda *given: newest(*given) or pytest.fail("It started again.")
    )
