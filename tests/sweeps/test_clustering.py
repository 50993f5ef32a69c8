import json
import shutil

import jax
import numpy as np
import pandas as pd
import pytest

from fairjax import fair, metrics, sweeps
from fairjax.errors import DivergenceError, InputError
from fairjax.fair.deep import steps
from fairjax.fair.train.sharding import Job
from fairjax.metrics.scores import KEYS

pytestmark = pytest.mark.long

CONFIG = {"k": 3, "encoder": "mlp", "steps": 20, "batch_size": 32, "width": 8, "embedding_dim": 4}
TRIALS = [
    {"seed": 0},
    {"seed": 1, "learning_rate": 1e30},
    {"seed": 2, "temperature": 0.3, "sinkhorn_weight": 3.0, "augmentation": {"noise": 0.4}},
    {"seed": 3},
]


@pytest.fixture(scope="module")
def sweep(blobs):
    def sweep(trials=TRIALS, labels=blobs[2], **options):
        options |= {"validation": (*blobs[:2], labels), "chunk_size": 2}
        return sweeps.fair_clustering(*blobs[:2], CONFIG, trials, **options)

    return sweep


@pytest.fixture(scope="module")
def finished(sweep, tmp_path_factory):
    """The sweep, its workdir, and how many terms were in each trace of a step."""
    workdir, traces, step = tmp_path_factory.mktemp("sweep"), [], steps.total
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(steps, "total", lambda *a: traces.append(len(a[0])) or step(*a))
        return sweep(workdir=workdir), workdir, traces


def test_all_chunks_share_one_trace_of_each_phase(finished):
    assert finished[2] == [2, 1, 4]


@pytest.mark.parametrize("number", [0, 2])
def test_a_vmapped_trial_equals_the_same_run_alone(finished, blobs, number):
    (result, workdir, _), (x, groups, labels) = finished, blobs
    key = jax.random.key(TRIALS[number]["seed"])
    alone = fair.assign(fair.fit(key, x, groups, CONFIG | TRIALS[number]), x)
    vmapped = fair.assign(fair.load(workdir / "trials" / str(number)), x)
    np.testing.assert_allclose(vmapped, alone, atol=1e-3)
    row = result.table.loc[number, list(KEYS)].to_dict()
    assert row == pytest.approx(metrics.audit(vmapped, groups, labels))


def test_the_files_mark_the_trial_that_diverged_and_hold_the_choice(finished):
    result, workdir, _ = finished
    table = pd.read_csv(workdir / "results.csv")
    assert table["diverged"].tolist() == [False, True, False, False]
    assert table["accuracy"].isna().tolist() == table["diverged"].tolist()
    assert table["temperature"].tolist() == [0.5, 0.5, 0.3, 0.5]
    assert table["trial"][table["chosen"]].item() == result.chosen != 1
    chosen = json.loads((workdir / "chosen_config.json").read_text())
    assert chosen["seed"] == fair.load(workdir).config["seed"] == result.chosen
    assert (workdir / "pareto.png").read_bytes().startswith(b"\x89PNG")


def test_labels_change_neither_the_trials_nor_the_choice(finished, sweep, blobs):
    true, shuffled = finished[0], sweep(labels=np.random.default_rng(0).permutation(blobs[2]))
    differing = true.table.compare(shuffled.table).columns.get_level_values(0)
    assert set(differing) == {"accuracy", "nmi", "equalized_odds"}
    np.testing.assert_array_equal(true.model.centers, shuffled.model.centers)


def test_a_sweep_that_is_cut_short_repeats_nothing_and_ends_identical(
    finished, sweep, files_in, tmp_path, monkeypatch
):
    steps, advance = [], Job.step

    def crashing(job, phase, state, batch):
        steps.append(int(state.step[0]))
        if len(steps) == 32:  # Step 11 of the second chunk.
            raise MemoryError
        return advance(job, phase, state, batch)

    monkeypatch.setattr(Job, "step", crashing)
    with pytest.raises(MemoryError):
        sweep(workdir=tmp_path)
    sweep(workdir=tmp_path)
    assert steps[32:] == list(range(10, 20))
    assert files_in(tmp_path) == files_in(finished[1])


def test_other_trials_in_the_same_workdir_are_refused(finished, sweep, tmp_path):
    shutil.copytree(finished[1], tmp_path, dirs_exist_ok=True)
    with pytest.raises(InputError, match=r"trial 3\.seed was 3, and is now 9"):
        sweep([*TRIALS[:3], {"seed": 9}], workdir=tmp_path)


def test_when_every_trial_diverges_the_table_is_still_written(sweep, tmp_path):
    with pytest.raises(DivergenceError, match="Every trial"):
        sweep([TRIALS[1]] * 2, workdir=tmp_path)
    assert pd.read_csv(tmp_path / "results.csv")["diverged"].all()


@pytest.mark.quick
@pytest.mark.filterwarnings("ignore:The method kmeans ignores")
def test_structural_fields_loop_outside_the_vmap(blobs, quick):
    trials = sweeps.plan({"method": ["kmeans", "equalized"], "seed": range(2)})
    result = sweeps.fair_clustering(*blobs[:2], quick, trials, validation=blobs)
    assert result.table["method"].tolist() == ["kmeans"] * 2 + ["equalized"] * 2
    assert result.table["accuracy"].tolist() == [1] * 4


@pytest.mark.parametrize(
    ("trial", "message"),
    [
        ({"sinkhorn_wieght": 1.0}, "Did you mean 'sinkhorn_weight'"),
        ({"temperature": -1.0}, "above zero"),
        ({"k": 999}, "only 240 rows"),
        ({"data.blur": 1.0}, "one sweep for each"),
    ],
)
def test_a_bad_last_trial_is_refused_before_the_first_runs(sweep, trial, message, tmp_path):
    with pytest.raises(InputError, match=message):
        sweep([*TRIALS, trial], workdir=tmp_path)
    assert not list(tmp_path.iterdir())
