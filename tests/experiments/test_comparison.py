import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fairjax import fair, metrics
from fairjax.errors import InputError
from fairjax.experiments import comparison, datasets, searches, training

pytestmark = pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")


@pytest.fixture
def table(blobs, tmp_path):
    frame = pd.DataFrame(blobs[0]).add_prefix("x").assign(sex=blobs[1], kind=blobs[2])
    frame.to_csv(tmp_path / "own.csv", index=False)
    config = training.default_config(tmp_path / "own.csv", 3)
    config.data.update(group="sex", label="kind")
    return frame, config


def test_methods_by_seeds_on_one_s_own_table(table, tmp_path):
    (frame, config), folder = table, tmp_path / "runs"
    largest = {"largest": lambda probs, groups, labels: np.bincount(probs.argmax(1)).max()}
    config = comparison.with_comparison(config, largest, {"short": {"steps": 10}})
    text = comparison.run(config, folder, ["short", "kmeans"], [0, 1])
    results = pd.read_csv(folder / "results.csv")
    assert results[["method", "seed"]].values.tolist() == [
        [m, s] for m in ("short", "kmeans") for s in (0, 1)
    ]
    own, other = (pd.read_csv(folder / m / "1" / "predictions.csv") for m in ("short", "kmeans"))
    assert own["row"].tolist() == [*range(len(frame))] and own["split"].equals(other["split"])
    test = own["split"] == "test"
    found = metrics.audit(own["cluster"][test], frame["sex"][test], frame["kind"][test])
    assert results["accuracy"][1] == pytest.approx(found["accuracy"])
    assert results["largest"][1] == own["cluster"][test].value_counts().max()
    assert f"{results['largest'][:2].mean():.3f} ± {results['largest'][:2].std():.3f}" in text
    assert (
        r"$\pm$" in (folder / "results.tex").read_text()
        and r"equalized\_odds" in (folder / "results.tex").read_text()
    )
    (events,) = (folder / "short/0/tensorboard").iterdir()
    assert (
        b"train/sinkhorn" in events.read_bytes() and b"validation/accuracy" in events.read_bytes()
    )

    assert comparison.run(config, folder, ["short", "kmeans"], [0, 1]) == text
    assert json.loads((folder / "short/0/metrics.json").read_text())["resumed_from_step"] == 10
    with pytest.raises(InputError, match="Did you mean 'kmeans'"):
        comparison.run(config, folder, ["kmean"], [0])


def test_a_sweep_takes_a_table_too(table, tmp_path):
    config = searches.with_sweep(table[1], grid={"k": (2, 3)})
    config.method = "kmeans"
    searches.run(config, tmp_path / "sweep")
    assert [c.name for c in fair.load(tmp_path / "sweep").preprocessor.columns] == [
        "x0",
        "x1",
        "x2",
    ]


@pytest.mark.parametrize("kind", ["npz", "folder", "function"])
def test_other_forms_of_one_s_own_data(kind, tmp_path):
    x = np.random.default_rng(0).integers(256, size=(40, 6, 6, 1), dtype=np.uint8)
    groups = np.repeat(["a", "b"], 20)
    np.savez(tmp_path / "own.npz", x=x, groups=groups)
    for row, group in enumerate(groups):
        (tmp_path / "own" / group).mkdir(parents=True, exist_ok=True)
        Image.fromarray(x[row, ..., 0]).save(tmp_path / "own" / group / f"{row:02}.png")
    source = {
        "npz": tmp_path / "own.npz",
        "folder": tmp_path / "own",
        "function": lambda: (x, groups),
    }
    config = training.default_config(source[kind], 2)
    config.method = "kmeans"
    for part in datasets.load(config):
        np.testing.assert_array_equal(part.x[:], x[part.rows])
    assert training.run(config, tmp_path / "run")["accuracy"] is None
    assert len(pd.read_csv(tmp_path / "run" / "predictions.csv")) == 40


def test_two_classes_need_two_clusters():
    config = training.default_config("reversed_digits", 10)
    config.data.binary = True
    with pytest.raises(InputError, match=r"Set config\.k to 2"):
        datasets.load(config)
