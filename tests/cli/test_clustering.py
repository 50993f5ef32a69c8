import json

import numpy as np
import pytest


@pytest.fixture
def data(blobs, tmp_path):
    np.savez(tmp_path / "data.npz", x=blobs[0], groups=blobs[1], labels=blobs[2])
    return tmp_path / "data.npz"


@pytest.fixture
def flags(quick):
    return ["--k", 3, *(f"--config.{name}={value}" for name, value in quick.items())]


@pytest.mark.quick
def test_cluster_then_predict(run, data, flags, blobs, tmp_path):
    out = tmp_path / "out"
    status, said, progress = run("cluster", data, "--out", out, *flags)
    assert status == 0 and "confidence_difference" in said and "120/120" in progress
    assert json.loads((out / "metrics.json").read_text())["accuracy"] == 1
    assert json.loads((out / "log.jsonl").read_text().splitlines()[-1])["step"] == 120
    table = np.genfromtxt(out / "assignments.csv", delimiter=",", names=True)
    assert table.dtype.names == ("row", "cluster", "confidence")
    assert table["row"].tolist() == list(range(240))

    np.savez(tmp_path / "new.npz", x=blobs[0])
    assert run("predict", out, tmp_path / "new.npz", "--out", tmp_path / "new.csv")[0] == 0
    assert (tmp_path / "new.csv").read_bytes() == (out / "assignments.csv").read_bytes()


def test_shuffling_the_labels_changes_no_weight_but_the_seed_does(run, flags, blobs, tmp_path):
    x, groups, labels = blobs

    def train(name, labels, seed):
        np.savez(tmp_path / f"{name}.npz", x=x, groups=groups, labels=labels)
        run("cluster", tmp_path / f"{name}.npz", "--out", tmp_path / name, "--seed", seed, *flags)
        return (tmp_path / name / "model" / "weights.safetensors").read_bytes()

    weights = train("true", labels, 0)
    assert train("shuffled", np.random.default_rng(0).permutation(labels), 0) == weights
    assert train("reseeded", labels, 1) != weights


def test_flags_override_a_config_file(run, data, flags, tmp_path):
    (tmp_path / "config.py").write_text(
        "import ml_collections\n"
        "def get_config(): return ml_collections.ConfigDict("
        "{'dof': 2.0, 'temperature': 0.9, 'encoder': 'mlp'})"
    )
    changes = "--config.temperature=0.4", "--config.augmentation.noise", "0.1"
    out = tmp_path / "out"
    run("cluster", data, "--out", out, "--config", tmp_path / "config.py", *changes, *flags)
    config = json.loads((out / "model" / "model.json").read_text())["config"]
    assert (config["dof"], config["temperature"], config["augmentation"]["noise"]) == (2, 0.4, 0.1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--k 1", "2 or more"),
        ("--k 241", "only 240 rows"),
        ("--k 3 --config.stpes=5", "Did you mean 'steps'"),
        ("--k 3 --config.steps=many", "many"),
        ("--k 3 --method=dfc --config.steps=0", "above zero"),
        ("--k 3 --config missing.py", "no config file"),
    ],
)
def test_bad_settings(refused, data, tmp_path, arguments, cause):
    refused(cause, "cluster", data, "--out", tmp_path / "out", *arguments.split())


def test_bad_files(refused, data, blobs, tmp_path):
    x, groups, labels = blobs
    command = "cluster", data, "--k", 3, "--out", tmp_path / "out"
    whole = data.read_bytes()
    data.write_bytes(whole[: len(whole) // 2])
    refused("cut off", *command)
    data.write_bytes(whole[:500] + b"damage" + whole[506:])
    refused("damaged", *command)
    np.savez(data, x=x)
    refused("needs groups", *command, "--method=falg")
    np.savez(data, x=x, groups=groups, labels=labels[1:])
    refused("239 values for 240 rows", *command)
    np.savez(data, x=x, groups=groups.astype(object))
    refused("Python objects", *command)
    data.unlink()
    refused("no file", *command)
