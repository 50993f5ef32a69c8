import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fairjax import fair, metrics
from fairjax.cli import configs
from fairjax.data import image_sets
from fairjax.data.dataset import Dataset
from fairjax.experiments import splits
from fairjax.fair.config import checked

ROOT = Path(__file__).parents[2]


def launch(script, config, workdir, *flags):
    command = [f"launch/{script}.py", f"--config=configs/{config}.py", f"--workdir={workdir}"]
    return subprocess.run(
        [sys.executable, *command, *flags], cwd=ROOT, capture_output=True, text=True
    )


def test_the_split_is_64_16_20_and_keeps_an_image_with_its_reverse():
    origins = np.tile(np.arange(100), 2)
    dataset = Dataset(np.arange(200), np.repeat([0, 1], 100), origins=origins)
    parts = splits.split(dataset, seed=0)
    assert [len(part.x) for part in parts] == [128, 32, 40]
    assert [len(set(part.x % 100)) for part in parts] == [64, 16, 20]
    assert sorted(np.concatenate([part.x for part in parts])) == list(range(200))
    assert parts.train.origins is None
    assert parts.test.x.tolist() == splits.split(dataset, seed=0).test.x.tolist()
    assert set(parts.test.x) != set(splits.split(dataset, seed=1).test.x)


def test_train_reports_the_test_split_of_its_seed(tmp_path):
    flags = "--config.seed=3", "--config.steps=20", "--config.recipe=paper"
    done = launch("train", "reversed_digits", tmp_path, *flags)
    assert done.returncode == 0, done.stderr
    model, test = fair.load(tmp_path), splits.split(image_sets.reversed_digits(), 3).test
    assert not model.needs_groups
    expected = metrics.audit(fair.assign(model, test.x), test.groups, test.labels)
    assert json.loads((tmp_path / "metrics.json").read_text()) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["reversed_mnist", "mnist_usps"])
def test_the_mnist_configs_are_valid_and_name_their_data(name):
    config = configs.load(ROOT / "configs" / f"{name}.py")
    assert (checked(config)["k"], config.data.name) == (10, name)


def test_a_short_run_on_mnist_usps_mixes_the_groups(raw_dir, tmp_path):
    flags = "--config.steps=600", "--config.image_size=16", "--config.data.max_rows=10000"
    done = launch("train", "mnist_usps", tmp_path, *flags)
    assert done.returncode == 0, done.stderr
    scores = json.loads((tmp_path / "validation_metrics.json").read_text())
    assert scores["nmi"] > 0.6 and scores["empty_cells"] == 0


def test_private_hc_compares_the_methods(tmp_path):
    flags = "--config.graph=les_miserables", "--config.draws=2", "--config.epsilons=(0.1,1.0)"
    done = launch("private_hc", "hc_sbm", tmp_path, *flags)
    assert done.returncode == 0, done.stderr
    rows = list(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))
    assert len(rows) == 2 * (1 + 2 * 5)
    total = {
        r["method"]: sum(float(s["cost"]) for s in rows if s["method"] == r["method"]) for r in rows
    }
    assert total["denoised"] < min(total["shift"], total["input-perturbation"])
    assert (tmp_path / "cost.png").stat().st_size > 0


def test_an_unknown_field_is_one_clear_error(tmp_path):
    done = launch("train", "reversed_digits", tmp_path / "run", "--config.sede=1")
    assert done.returncode == 2
    assert done.stderr == "error: There is no config field 'sede'. Did you mean 'seed'?\n"
    assert not list(tmp_path.iterdir())
