"""One tiny experiment, run alone, killed, on four devices, and on two hosts."""

import concurrent.futures
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

from fairjax import fair, metrics
from fairjax.cli import configs
from fairjax.errors import InputError
from fairjax.experiments import datasets, searches, training

pytestmark = pytest.mark.long

CONFIG = Path(__file__).with_name("tiny_config.py")
TREES = searches.with_sweep(
    searches.tree_config("les_miserables"),
    grid={"epsilon": (0.1, 10.0), "seed": range(3), "method": ["shift"]},
)

KILLED_WHILE_SAVING = """
import os, signal, sys
from fairjax._runtime import storage
from fairjax.cli import configs, runtime
from fairjax.experiments import training

def write_json(path, content, write=storage.write_json):
    if path.name == "checkpoint.json" and content["step"] == 12:
        path.write_text('{"format": ')
        os.kill(os.getpid(), signal.SIGKILL)
    write(path, content)

storage.write_json = write_json
runtime.cache_compiled_code()
training.run(configs.load(sys.argv[1]), sys.argv[2])
"""

ON_FOUR_DEVICES = """
import sys, jax
from fairjax.cli import configs
from fairjax.experiments import searches, training
from fairjax.fair.deep import steps

def augment(key, x, *rest, augment=steps.augment):
    jax.debug.inspect_array_sharding(
        x, callback=lambda how: print("rows", how.shard_shape(x.shape)[0])
    )
    return augment(key, x, *rest)

config, folder = configs.load(sys.argv[1]), sys.argv[2]
steps.augment, plain = augment, steps.augment
training.run(config, f"{folder}/train")
steps.augment = plain
searches.run(config, f"{folder}/sweep")
searches.run(configs.load(f"{folder}/trees.json"), f"{folder}/trees")
"""


def python(script, *arguments, **variables):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def read(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("alone")
    training.run(configs.load(CONFIG), workdir)
    return workdir


@pytest.fixture(scope="module")
def trees_alone(tmp_path_factory):
    searches.run(TREES, workdir := tmp_path_factory.mktemp("trees"))
    return pd.read_csv(workdir / "results.csv")


@pytest.fixture(scope="module")
def assert_like_alone(alone):
    test = datasets.load(configs.load(CONFIG)).test

    def check(workdir):
        if (workdir / "log.jsonl").exists():
            logs = (pd.read_json(f / "log.jsonl", lines=True) for f in (workdir, alone))
            pd.testing.assert_frame_equal(*logs, rtol=2e-3, atol=1e-4)
        found, expected = (fair.assign(fair.load(f), test.x, test.groups) for f in (workdir, alone))
        np.testing.assert_allclose(found, expected, atol=2e-3)

    return check


def test_a_workdir_has_test_scores_checkpoints_and_a_record(alone):
    config = configs.load(CONFIG)
    test = datasets.load(config).test
    probs = fair.assign(fair.load(alone), test.x, test.groups)
    expected = metrics.audit(probs, test.groups, test.labels) | {"resumed_from_step": 0}
    assert read(alone / "metrics.json") == pytest.approx(expected)
    assert sorted(path.name for path in (alone / "checkpoints").iterdir()) == ["16", "18", "20"]
    assert read(alone / "run.json")["versions"]["numpy"] == np.__version__
    assert configs.load(alone / "config.json").data.to_dict() == config.data.to_dict()


def test_a_run_killed_while_saving_ends_bit_identical(alone, launch, files_in, tmp_path):
    assert python(KILLED_WHILE_SAVING, CONFIG, tmp_path).returncode == -signal.SIGKILL
    assert list(tmp_path.glob("checkpoints/.*/*/12/checkpoint.json"))
    done = launch("train", alone / "config.json", tmp_path)
    assert done.returncode == 0, done.stderr
    assert f"Devices: {jax.device_count()} x " in done.stderr
    assert files_in(tmp_path / "model") == files_in(alone / "model")
    assert (tmp_path / "log.jsonl").read_text() == (alone / "log.jsonl").read_text()
    expected = read(alone / "metrics.json") | {"resumed_from_step": 10}
    assert read(tmp_path / "metrics.json") == expected
    assert not list(tmp_path.glob("checkpoints/.*"))


def test_another_seed_is_refused_with_the_difference(alone, files_in):
    config, before = configs.load(CONFIG), files_in(alone)
    config.seed = 5
    with pytest.raises(InputError, match=r"config\.seed was 3, and is now 5; .*checksum"):
        training.run(config, alone)
    assert files_in(alone) == before


def test_four_devices_give_the_result_of_one(assert_like_alone, trees_alone, tmp_path):
    (tmp_path / "trees.json").write_text(TREES.to_json())
    done = python(ON_FOUR_DEVICES, CONFIG, tmp_path, JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu")
    assert done.returncode == 0, done.stderr
    assert "Devices: 4 x cpu" in done.stderr
    assert set(done.stdout.splitlines()) == {"rows 16"}  # Of 32 anchors and their partners.
    assert_like_alone(tmp_path / "train")
    assert_like_alone(tmp_path / "sweep" / "trials" / "0")
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "trees/results.csv"), trees_alone, rtol=0.01
    )
    table = pd.read_csv(tmp_path / "sweep" / "results.csv")
    assert table["trial"][table["chosen"]].item() == read(tmp_path / "sweep/metrics.json")["trial"]


def test_parts_in_a_config_file_reach_a_launch_on_two_devices(launch, tmp_path, monkeypatch):
    path = CONFIG.with_name("parts_config.py")
    config = configs.override(configs.load(path), ["--config.even_weight=9"])
    with pytest.warns(match=r"ignores config\.learning_rate"):
        training.run(config, tmp_path / "one")
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    done = launch("train", path, tmp_path / "two", "--config.even_weight=9")
    assert done.returncode == 0 and "Devices: 2 x cpu" in done.stderr, done.stderr
    logs = [pd.read_json(tmp_path / name / "log.jsonl", lines=True) for name in ("one", "two")]
    pd.testing.assert_frame_equal(*logs, rtol=2e-3, atol=1e-4)
    assert logs[0]["even"].min() > 0
    # Two processes describe the same parts alike, so either could go on with the other's run.
    assert read(tmp_path / "one/config.json") == read(tmp_path / "two/config.json")


@pytest.fixture
def on_two_hosts(launch, tmp_path, monkeypatch):
    """Returns the first host's workdir. Each has its own, as if they shared no disk."""
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")

    def run(script, config, *flags):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            flags += (
                f"--coordinator_address=127.0.0.1:{probe.getsockname()[1]}",
                "--num_processes=2",
            )

        def host(index):
            return launch(script, config, tmp_path / str(index), *flags, f"--process_id={index}")

        with concurrent.futures.ThreadPoolExecutor() as pool:
            first, second = pool.map(host, (0, 1))
        assert (first.returncode, second.returncode) == (0, 0), first.stderr + second.stderr
        assert "Devices: 2 x cpu, in 2 processes" in first.stderr
        assert "| ---" in first.stdout and "| ---" not in second.stdout
        assert not (tmp_path / "1").exists()
        return tmp_path / "0"

    return run


def test_two_hosts_train_as_one_and_only_the_first_writes(on_two_hosts, assert_like_alone):
    assert_like_alone(on_two_hosts("train", CONFIG))


def test_two_hosts_share_a_sweeps_trials(on_two_hosts, trees_alone, tmp_path):
    (tmp_path / "trees.json").write_text(TREES.to_json())
    table = pd.read_csv(on_two_hosts("sweep", tmp_path / "trees.json") / "results.csv")
    pd.testing.assert_frame_equal(table, trees_alone, rtol=0.01)


def test_a_config_without_a_sweep_is_refused(tmp_path):
    with pytest.raises(InputError, match="has no sweep"):
        searches.run(training.default_config("reversed_digits", k=3), tmp_path)
