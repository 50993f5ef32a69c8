import csv
import json
from pathlib import Path

import numpy as np
import pytest

from fairjax import sweeps
from fairjax.cli import configs
from fairjax.datasets.dataset import Dataset
from fairjax.experiments import datasets
from fairjax.fair.config import checked

ROOT = Path(__file__).parents[2]


def test_the_split_is_64_16_20_and_keeps_an_image_with_its_reverse():
    origins = np.tile(np.arange(100), 2)
    dataset = Dataset(np.arange(200), np.repeat([0, 1], 100), origins=origins)
    parts = datasets.split(dataset, seed=0)
    assert [len(part.x) for part in parts] == [128, 32, 40]
    assert [len(set(part.x % 100)) for part in parts] == [64, 16, 20]
    assert sorted(np.concatenate([part.x for part in parts])) == list(range(200))
    assert parts.train.origins is None
    assert parts.test.x.tolist() == datasets.split(dataset, seed=0).test.x.tolist()
    assert set(parts.test.x) != set(datasets.split(dataset, seed=1).test.x)


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.py")), ids=lambda path: path.stem)
def test_each_config_loads_and_gives_its_own_command(path):
    config = configs.load(path)
    assert (
        f"launch/{path.stem}.py" in path.read_text() or f"configs/{path.name}" in path.read_text()
    )
    if "data" in config:
        assert checked(config)["k"] == config.k
    if "sweep" in config:
        assert len(sweeps.plan(config.sweep.grid)) >= 8


@pytest.mark.long
def test_a_short_run_on_mnist_usps_mixes_the_groups(launch, raw_dir, optimized, tmp_path):
    flags = "--config.steps=600", "--config.image_size=16", "--config.data.max_rows=10000"
    done = launch("train", "configs/mnist_usps.py", tmp_path, *flags)
    assert done.returncode == 0, done.stderr
    scores = json.loads((tmp_path / "validation_metrics.json").read_text())
    # If the two sources had clusters of their own, one cluster would take a fifth of one or more.
    assert scores["nmi"] > 0.6 and scores["disparate_impact"] < 0.13


def test_private_hc_compares_the_methods(launch, tmp_path):
    flags = "--config.graph=les_miserables", "--config.draws=2", "--config.epsilons=(0.1,1.0)"
    done = launch("private_hc", "configs/hc_sbm.py", tmp_path, *flags)
    assert done.returncode == 0, done.stderr
    rows = list(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))
    assert len(rows) == 2 * (1 + 2 * 5)
    total = {
        r["method"]: sum(float(s["cost"]) for s in rows if s["method"] == r["method"]) for r in rows
    }
    assert total["denoised"] < min(total["shift"], total["input-perturbation"])
    assert (tmp_path / "cost.png").stat().st_size > 0


def test_an_unknown_field_is_one_clear_error(launch, tmp_path):
    done = launch("train", "configs/reversed_digits.py", tmp_path / "run", "--config.sede=1")
    assert done.returncode == 2
    assert done.stderr == "error: There is no config field 'sede'. Did you mean 'seed'?\n"
    assert not list(tmp_path.iterdir())
