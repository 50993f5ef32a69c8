import json
import subprocess
import sys

import jax
import numpy as np
import pytest

from fairjax import fair, metrics
from fairjax.errors import DivergenceError, InputError
from fairjax.fair.train import loop

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def pictures():
    rng = np.random.default_rng(0)
    pixels = rng.integers(64, size=(90, 40, 30, 3), dtype=np.uint8)
    groups = np.arange(90) % 3
    pixels[np.arange(90), :, :, groups] += 128  # Learning to tell them apart then ends at once.
    return pixels, groups


@pytest.fixture(scope="module")
def picture_model(pictures, quick):
    return fair.fit(KEY, *pictures, quick | {"steps": 6, "neighbor_fraction": 0.0}, use_group=True)


def test_finds_blobs_without_needing_groups_afterwards(blobs, blob_model):
    x, groups, labels = blobs
    probs = fair.assign(blob_model, x)
    assert metrics.audit(probs, groups, labels)["accuracy"] == 1
    np.testing.assert_array_equal(probs, fair.assign(blob_model, x, groups))
    by_hand = fair.soft_assignment(fair.embed(blob_model, x), blob_model.centers)
    np.testing.assert_allclose(probs, by_hand, atol=1e-6)


def test_an_assignment_does_not_depend_on_its_batch(pictures, picture_model):
    x, groups = pictures
    probs = fair.assign(picture_model, x, groups)
    for rows in ([5], np.flatnonzero(groups == 2), np.arange(700)[::-1] % 90):
        again = fair.assign(picture_model, x[rows], groups[rows])
        np.testing.assert_allclose(again, probs[rows], atol=1e-6)
    np.testing.assert_allclose(fair.assign(picture_model, x / 255, groups), probs, atol=1e-5)


def test_a_saved_model_predicts_the_same_in_a_new_process(pictures, picture_model, tmp_path):
    fair.save(picture_model, tmp_path / "model")
    np.savez(tmp_path / "data.npz", x=pictures[0], groups=pictures[1])
    script = (
        "import numpy as np; from fairjax import fair\n"
        "np.save('probs.npy', fair.assign(fair.load('model'), **np.load('data.npz')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = fair.assign(picture_model, *pictures)
    np.testing.assert_array_equal(np.load(tmp_path / "probs.npy"), expected)
    assert {p.name for p in (tmp_path / "model").glob("[!.]*")} == {
        "model.json",
        "weights.safetensors",
    }
    description = json.loads((tmp_path / "model" / "model.json").read_text())
    assert (description["format_version"], description["needs_groups"]) == (6, True)


def test_damaged_weights_are_refused(blob_model, tmp_path):
    fair.save(blob_model, tmp_path)
    weights = tmp_path / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    with pytest.raises(InputError, match="checksum"):
        fair.load(tmp_path)


def test_the_log_covers_every_phase(blobs, quick):
    records = []
    fair.fit(KEY, *blobs[:2], quick | {"encoder": "mlp"}, log=records.append)
    assert [r["step"] for r in records] == [20, 30, 40, 60, 78, 80, 100, 120]
    assert [r["phase"] for r in records] == ["warmup"] * 2 + ["neighbors"] * 3 + ["joint"] * 3
    assert records[-1].keys() >= {"loss", "contrastive", "sinkhorn", "entropy", "information"}


def test_a_diverging_run_stops(blobs, quick):
    with pytest.raises(DivergenceError, match=r"at step \d.*learning_rate"):
        fair.fit(KEY, *blobs[:2], quick | {"learning_rate": 1e30})


X, GROUPS = np.arange(200.0).reshape(50, 4), np.arange(50) % 2


@pytest.mark.parametrize(
    ("x", "groups", "config", "message"),
    [
        (np.where(X == 9, -np.inf, X), GROUPS, {}, "NaN or infinite in row 2"),
        (X, GROUPS[1:], {}, "49 values for 50 rows"),
        (X, 0 * GROUPS, {}, "two groups"),
        (X, GROUPS, {"k": 1}, "2 or more"),
        (X, GROUPS, {"k": 51}, "only 50 rows"),
        (X, GROUPS, {"k": 2.5}, "int"),
        (X, GROUPS, {"sinkhorn_wieght": 1.0}, "Did you mean 'sinkhorn_weight'"),
        (X, GROUPS, {"augmentation": {"nose": 1.0}}, "config.augmentation.nose"),
        (X, GROUPS, {"temperature": 0.0}, "above zero"),
        (X, GROUPS, {"entropy_weight": np.nan}, "finite"),
        (X, GROUPS, {"recipe": "papre"}, "'paper'"),
        (X, GROUPS, {"encoder": "cnn"}, "needs images"),
        (X, GROUPS, {"method": "resnet"}, "ResNet-50 needs images"),
        (X, GROUPS, {"method": "spectral"}, "Choose from .*'falg'"),
        (X, GROUPS, {"falg": {"delta": 1.0}}, "below 1"),
        (X, GROUPS, {"falg": 0.2}, "is a section"),
        (X, GROUPS, {"resnet": {"blocks": (17,)}}, "from 1 to 16"),
        (X, GROUPS, {"encoder": "mlp", "warmup_fraction": 0.7}, "no steps"),
        (X.reshape(50, 2, 2), GROUPS, {}, "floats from 0 to 1"),
        (np.zeros((50, 3, 8, 8)), GROUPS, {}, "channels"),
        (X[:, 0], GROUPS, {}, "shape"),
        (X.astype(str), GROUPS, {}, "real numbers"),
    ],
)
def test_bad_input_is_refused_before_training(x, groups, config, message, monkeypatch):
    monkeypatch.setattr(loop, "run", lambda *_: pytest.fail("training started"))
    with pytest.raises(InputError, match=message):
        fair.fit(KEY, x, groups, config)


def test_bad_input_at_prediction(pictures, picture_model):
    x, groups = pictures
    with pytest.raises(InputError, match=r"group 3 \(row 2\)"):
        fair.assign(picture_model, x, groups + 1)
    with pytest.raises(InputError, match="reads each row's group"):
        fair.assign(picture_model, x)
    with pytest.raises(InputError, match="trained on"):
        fair.assign(picture_model, x[:, 1:], groups)
