"""Files as users have them. Those under version_*/ came from the first release to write each.

They never change, and a new format version gets a new folder. The data in them are made up.
"""

import json
import shutil
from pathlib import Path

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from flax import linen as nn

from fairjax import fair, hierarchy, io, sweeps
from fairjax.datasets import user_files
from fairjax.experiments import datasets, training
from fairjax.experiments.reproduction import runner
from fairjax.schema.declared import Declared

pytestmark = pytest.mark.quick

FOLDER = Path(__file__).with_name("version_1")
ARRAYS = np.load(FOLDER / "arrays.npz")
SWEPT = {"k": 2, "steps": 10, "batch_size": 8, "width": 8, "log_every": 2}


@pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")
@pytest.mark.parametrize("name", ["table", "falg", "images", "vectors"])
def test_a_model_assigns_as_it_did(name):
    x = (
        ARRAYS[name]
        if name in ARRAYS
        else pd.read_csv(FOLDER / "table.csv", parse_dates=["joined"])
    )
    probs = fair.assign(
        fair.load(FOLDER / "models" / name), x, None if name not in ARRAYS else ARRAYS["groups"]
    )
    np.testing.assert_allclose(probs, ARRAYS[f"{name}_probs"], atol=1e-4)


@pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")
def test_models_of_vector_columns_and_of_deep_pictures_assign_as_they_did():
    folder = FOLDER.with_name("version_2")
    expected = json.loads((folder / "probs.json").read_text())
    table, pictures = (fair.load(folder / "models" / name) for name in expected)
    rows = user_files.for_model(folder / "pictures", pictures, Declared())[0].x
    np.testing.assert_allclose(fair.assign(pictures, rows), expected["pictures"], atol=1e-4)
    rows = io.read_table(folder / "table.csv")
    np.testing.assert_allclose(fair.assign(table, rows), expected["table"], atol=1e-4)


@pytest.mark.parametrize("name", ["inferring", "reading"])
def test_aligned_models_assign_as_they_did(name):
    folder = FOLDER.with_name("version_3")
    model, rows = fair.load(folder / "models" / name), io.read_table(folder / "table.csv")
    expected = json.loads((folder / "probs.json").read_text())[name]
    np.testing.assert_allclose(fair.assign(model, rows), expected, atol=1e-4)
    assert "shifted against each other" in model.choice


def test_a_balanced_model_assigns_as_it_did():
    folder = FOLDER.with_name("version_3")
    model, rows = fair.load(folder / "models" / "balanced"), io.read_table(folder / "table.csv")
    expected = json.loads((folder / "probs.json").read_text())["balanced"]
    np.testing.assert_allclose(fair.assign(model, rows), expected, atol=1e-4)
    assert model.outcome.price > 1 and not model.needs_groups


def test_a_stored_table_run_is_not_aligned_or_held_more_firmly_afterwards():
    config = fair.load(FOLDER / "models" / "table").config
    assert (config["align_groups"], config["displacement_weight"]) == (False, 0.001)


class Net(nn.Module):
    @nn.compact
    def __call__(self, x, membership):
        return nn.Dense(2)(nn.BatchNorm()(x))


def mine(outputs, hyper):
    return outputs.probs[:, 0].mean()


OWN = {"encoder": Net(), "terms": {"mine": mine}}


@pytest.mark.filterwarnings("ignore:The run goes on")
def test_a_model_and_a_checkpoint_with_their_own_parts(tmp_path, must_resume):
    folder, x = FOLDER.with_name("version_2"), ARRAYS["vectors"]
    expected = json.loads((folder / "own_probs.json").read_text())
    stored = fair.load(folder / "models" / "own", encoder=Net())
    np.testing.assert_allclose(fair.assign(stored, x), expected, atol=1e-4)

    workdir = shutil.copytree(folder / "workdir", tmp_path / "workdir")
    model = fair.fit(jax.random.key(0), x, ARRAYS["groups"], stored.config, workdir=workdir, **OWN)
    np.testing.assert_allclose(fair.assign(model, x), expected, atol=1e-3)


@pytest.mark.filterwarnings("ignore:The run goes on")
def test_a_checkpoint_goes_on_to_the_end_that_it_had(tmp_path, must_resume):
    workdir, records = shutil.copytree(FOLDER / "workdir", tmp_path / "workdir"), []
    config = json.loads((workdir / "config.json").read_text())
    x, groups = ARRAYS["vectors"], ARRAYS["groups"]
    model = fair.fit(jax.random.key(0), x, groups, config, log=records.append, workdir=workdir)
    assert [record["step"] for record in records] == [2, 4, 6, 8, 10]
    np.testing.assert_allclose(fair.assign(model, x), ARRAYS["vectors_probs"], atol=1e-3)


def test_a_tree_opens_whole(files_in, tmp_path):
    tree = hierarchy.load(FOLDER / "tree")
    assert tree.nodes == ("007", "=sum", "NA", "Zoë, 'Z'", "e")
    assert (tree.privacy["private"], tree.privacy["epsilon"]) == (True, 50)
    assert tree.privacy["unit"] == "weight"
    assert tree.linkage[:, [0, 1, 3]].tolist() == [[2, 3, 2], [1, 0, 2], [4, 5, 3], [7, 6, 5]]
    hierarchy.save(tree, tmp_path, k=2)
    for name in ("linkage.csv", "nodes.csv"):
        assert (tmp_path / name).read_bytes() == (FOLDER / "tree" / name).read_bytes()
    stored = (FOLDER / "tree" / "tree.nwk").read_bytes()
    assert (tmp_path / "tree.nwk").read_bytes() == stored.replace(b"'=sum'", b"=sum")


def test_a_budget_opens_whole_and_goes_on(tmp_path):
    budget = hierarchy.Budget(shutil.copy(FOLDER / "budget.json", tmp_path))
    before = budget.statement()
    assert (before.unit, before.spent, before.left) == ("person", (0.3, 1e-6), (0.7, 1e-6))
    terms = {"protect": "person", "nodes": ["a", "b"], "budget": budget}
    hierarchy.release([("p", "a"), ("p", "b")], 0.7, **terms)
    assert budget.statement().releases[:2] == before.releases
    with pytest.raises(hierarchy.BudgetError):
        hierarchy.release([], 0.1, **terms)


@pytest.mark.filterwarnings("ignore:The run goes on")
def test_a_checkpoint_from_the_middle_of_dfc_goes_on(tmp_path):
    workdir, records = shutil.copytree(FOLDER / "dfc_workdir", tmp_path / "workdir"), []
    config = json.loads((workdir / "config.json").read_text())
    x, groups = ARRAYS["vectors"], ARRAYS["groups"]
    model = fair.fit(jax.random.key(0), x, groups, config, log=records.append, workdir=workdir)
    stored = json.loads((FOLDER / "dfc_workdir/checkpoints/12/checkpoint.json").read_text())
    assert records[:6] == stored["log"]["records"] and records[-1]["step"] == 20
    expected = json.loads((FOLDER / "dfc_probs.json").read_text())
    np.testing.assert_allclose(fair.assign(model, x), expected, atol=1e-3)


def stored_table(name):
    return pd.read_csv(FOLDER / name / "results.csv")


@pytest.mark.filterwarnings("ignore:The run goes on")
def test_a_sweep_opens_and_trains_nothing(files_in, tmp_path):
    workdir = shutil.copytree(FOLDER / "sweep", tmp_path / "sweep")
    before, trials = files_in(workdir / "trials"), sweeps.plan({"sinkhorn_weight": (0.0, 2.0)})
    data = ARRAYS["vectors"], ARRAYS["groups"]
    sweep = sweeps.fair_clustering(*data, SWEPT, trials, workdir=workdir)
    assert files_in(workdir / "trials") == before
    assert sweep.table["merit"].tolist() == pytest.approx(stored_table("sweep")["merit"])


@pytest.mark.filterwarnings("ignore:The run goes on")
def test_a_sweep_of_trees_opens_and_builds_nothing(files_in, tmp_path):
    workdir = shutil.copytree(FOLDER / "tree_sweep", tmp_path / "sweep")
    trials = sweeps.plan({"epsilon": (0.5, 2.0)})
    sweep = sweeps.private_trees(nx.florentine_families_graph(), trials, workdir=workdir)
    assert files_in(workdir / "trials") == files_in(FOLDER / "tree_sweep" / "trials")
    assert sweep.table["cost"].tolist() == stored_table("tree_sweep")["cost"].tolist()


def test_a_reproduction_gives_its_tables_again_and_computes_nothing(
    files_in, tmp_path, monkeypatch
):
    workdir = shutil.copytree(FOLDER / "reproduction", tmp_path / "reproduction")
    usual = datasets.default_config

    def with_a_newer_field(name):
        with (config := usual(name)).unlocked():
            config.newer = 7
        return config

    monkeypatch.setattr(datasets, "default_config", with_a_newer_field)
    small = training.default_config("reversed_digits", k=2)
    small.update(steps=4, batch_size=16, width=8, image_size=16, neighbors=0)
    small.update(warmup_fraction=0.0, neighbor_fraction=0.0, data={"max_rows": 200})
    small.resnet.update(blocks=(2,), components=4)
    earlier = json.loads((workdir / "config.json").read_text())
    config = runner.default_config(dict.fromkeys(earlier["datasets"], small))
    config.update(workers=1, repetitions=1)
    config.candidates.update({name: tuple(own) for name, own in earlier["candidates"].items()})
    config.trees.update(draws=1, epsilons=(1.0,), cycle_nodes=(25,))

    items = runner.run(config, workdir, ["lower_bound"])["items"]
    stored = runner.read_results(FOLDER / "reproduction" / "results.json")["items"]
    assert files_in(workdir / "cells") == files_in(FOLDER / "reproduction" / "cells")
    assert items["lower_bound"] == stored["lower_bound"]
    assert items["table1"]["rows"] == stored["table1"]["rows"]


THIRD = FOLDER.with_name("version_3")
RUNS = {
    "corrected": {"k": 2, "steps": 10, "width": 8, "log_every": 2},
    "balanced": {"k": 2, "fairness": "balance", "balance": {"restarts": 2, "rounds": 5}},
    "contrastive": SWEPT | {"batch_size": 16, "embedding_dim": 4, "encoder": "mlp"},
}


@pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")
@pytest.mark.parametrize("from_its_file", [False, True])
@pytest.mark.parametrize("name", RUNS)
def test_each_of_our_methods_goes_on_from_a_checkpoint(name, from_its_file, tmp_path, must_resume):
    workdir = shutil.copytree(THIRD / "workdirs" / name, tmp_path / name)
    stored = json.loads((workdir / "config.json").read_text())
    config = stored if from_its_file else RUNS[name] | {"log_every": 2}
    x, groups = ARRAYS["vectors"], ARRAYS["groups"]
    model = fair.fit(jax.random.key(0), x, groups, config, workdir=workdir)
    expected = json.loads((THIRD / "workdirs" / "probs.json").read_text())[name]
    np.testing.assert_allclose(fair.assign(model, x, groups), expected, atol=1e-3)


@pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")
@pytest.mark.parametrize(
    ("name", "config", "grid"),
    [
        ("caution_sweep", RUNS["corrected"], {"displacement_weight": (0.001, 2.001)}),
        ("falg_sweep", {"k": 2, "method": "falg"}, {"falg.delta": (0.1, 0.4)}),
    ],
)
def test_a_sweep_over_a_field_that_was_renamed_opens(name, config, grid, files_in, tmp_path):
    workdir = shutil.copytree(THIRD / name, tmp_path / name)
    data = ARRAYS["vectors"], ARRAYS["groups"]
    sweep = sweeps.fair_clustering(*data, config, sweeps.plan(grid), workdir=workdir)
    assert files_in(workdir / "trials") == files_in(THIRD / name / "trials")
    stored = pd.read_csv(THIRD / name / "results.csv")
    assert sweep.table["merit"].tolist() == pytest.approx(stored["merit"])


def test_a_result_with_no_manifest_predicts_and_is_replaced_but_for_a_users_files(run, tmp_path):
    results, table = shutil.copytree(THIRD / "results", tmp_path / "results"), THIRD / "table.csv"
    predicted = results / "predicted.csv"
    before = pd.read_csv(predicted)
    assert run("predict", results / "cluster", table, "--out", predicted, "--overwrite")[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv(predicted), before, rtol=1e-6)

    (results / "cluster" / "notes.txt").write_text("mine")
    flags = "--k=3", "--sensitive=age", "--method=kmeans", "--out", results / "cluster"
    assert run("cluster", table, *flags)[0] == 2
    assert run("cluster", table, *flags, "--overwrite")[0] == 0
    assert fair.load(results / "cluster").config["k"] == 3
    assert (results / "cluster" / "notes.txt").read_text() == "mine"


def test_a_tree_of_hidden_ties_and_its_budget_open_and_go_on(run, tmp_path):
    results = shutil.copytree(THIRD / "results", tmp_path / "results")
    tree, budget = hierarchy.load(results / "tree"), hierarchy.Budget(results / "budget.json")
    assert (len(tree.nodes), tree.privacy["unit"], budget.statement().left) == (15, "edge", (4, 0))
    (tmp_path / "ties.csv").write_text("source,target\nMedici,Ridolfi\n")
    (tmp_path / "nodes.csv").write_text("node\nMedici\nRidolfi\nPazzi\n")
    flags = "--protect=edge", "--epsilon=4", "--nodes", tmp_path / "nodes.csv", "--overwrite"
    where = "--budget", results / "budget.json", "--out", results / "tree"
    assert run("tree", tmp_path / "ties.csv", *flags, *where)[0] == 0
    assert len(hierarchy.load(results / "tree").nodes) == 3 and budget.statement().left == (0, 0)


FOURTH = FOLDER.with_name("version_4")


@pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")
@pytest.mark.parametrize(
    "name", ["models/mixture", "models/corrected", "models/scorecard", "models/images", "published"]
)
def test_a_model_that_reads_no_group_assigns_as_it_did(name):
    rows = ARRAYS["images"] if "images" in name else io.read_table(FOURTH / "table.csv")
    expected = json.loads((FOURTH / "probs.json").read_text())[Path(name).name]
    np.testing.assert_allclose(
        fair.assign(fair.load(FOURTH / name), rows[:20]), expected, atol=1e-4
    )


@pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")
def test_a_run_from_a_mixture_goes_on(tmp_path, must_resume):
    workdir, x = shutil.copytree(FOURTH / "workdir", tmp_path / "workdir"), ARRAYS["vectors"]
    config = RUNS["corrected"]
    model = fair.fit(jax.random.key(0), x, ARRAYS["groups"], config, workdir=workdir)
    expected = json.loads((FOURTH / "probs.json").read_text())["workdir"]
    np.testing.assert_allclose(fair.assign(model, x[:20]), expected, atol=1e-3)


def test_a_schema_reads_its_table_as_it_did(run, tmp_path):
    flags = "--schema", FOURTH / "schema.json", "--k=2", "--method=kmeans", "--out", tmp_path
    status, _, said = run("cluster", FOURTH / "table.csv", *flags)
    assert status == 0 and "'-99.0' (6)" in said and fair.load(tmp_path).sensitive == ("sex",)


def test_published_segments_have_their_tree_and_their_charge(tmp_path):
    tree = hierarchy.load(FOURTH / "published")
    statement = hierarchy.Budget(shutil.copy(FOURTH / "budget.json", tmp_path)).statement()
    assert (len(tree.nodes), tree.privacy["unit"]) == (2, "row")
    assert (statement.unit, statement.spent) == ("row", (30, 1e-6))


def test_a_second_reproduction_computes_nothing(files_in, tmp_path):
    shutil.copytree(FOURTH / "reproduction", tmp_path, dirs_exist_ok=True)
    names = [
        "mnist_usps",
        "reversed_mnist",
        "office31",
        "mtfl",
        "figure2",
        "additions",
        "additions_usps",
    ]
    config = runner.default_config({name: training.default_config(name, 2) for name in names})
    config.trees.update(draws=1, epsilons=(1.0,), cycle_nodes=(25,))
    items = runner.run(config, tmp_path, ["lower_bound"])["items"]
    assert items == runner.read_results(FOURTH / "reproduction" / "results.json")["items"]
    assert files_in(tmp_path / "cells") == files_in(FOURTH / "reproduction" / "cells")


FIFTH = FOLDER.with_name("version_5")


@pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")
@pytest.mark.parametrize("name", ["model", "published"])
def test_a_model_of_durations_ticks_and_short_years_assigns_as_it_did(name):
    rows = pd.read_csv(FIFTH / "table.csv")[:20]
    expected = json.loads((FIFTH / "probs.json").read_text())[name]
    np.testing.assert_allclose(fair.assign(fair.load(FIFTH / name), rows), expected, atol=1e-4)


def test_a_schema_with_our_own_kinds_reads_its_table_as_it_did(run, tmp_path):
    flags = "--schema", FIFTH / "schema.json", "--k=2", "--method=kmeans", "--out", tmp_path
    assert run("cluster", FIFTH / "table.csv", *flags)[0] == 0
    ours, stored = (fair.load(own).preprocessor.columns for own in (tmp_path, FIFTH / "model"))
    assert [(c.name, c.kind, c.levels) for c in ours] == [
        (c.name, c.kind, c.levels) for c in stored
    ]
    np.testing.assert_allclose(*([c.mean for c in own] for own in (ours, stored)))


def test_an_earlier_release_claims_no_share_of_blanks_and_an_earlier_fit_keeps_its_own():
    released, fitted = (fair.load(FOURTH / name) for name in ("published", "models/scorecard"))
    assert {column.known for column in released.preprocessor.columns} == {None}
    assert None not in {column.known for column in fitted.preprocessor.columns}


SIXTH = FOLDER.with_name("version_6")


@pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")
@pytest.mark.parametrize("name", ["mixture", "network", "scorecard", "networks", "published"])
def test_a_rule_that_leaves_blanks_out_assigns_as_it_did(name):
    rows = pd.read_csv(SIXTH / "table.csv")[:20]
    expected = json.loads((SIXTH / "probs.json").read_text())[name]
    model = fair.load(SIXTH / "models" / name)
    np.testing.assert_allclose(fair.assign(model, rows), expected, atol=1e-4)
    assert model.info.fairness == ("confidence" if name in ("mixture", "network") else "balance")


@pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")
def test_a_run_on_a_table_with_blanks_goes_on(tmp_path, must_resume):
    workdir = shutil.copytree(SIXTH / "workdir", tmp_path / "workdir")
    table = pd.read_csv(SIXTH / "table.csv")
    model = fair.fit(jax.random.key(0), table, "sex", RUNS["corrected"], workdir=workdir)
    expected = json.loads((SIXTH / "probs.json").read_text())["network"]
    np.testing.assert_allclose(fair.assign(model, table[:20]), expected, atol=1e-3)


def assigns_as_it_did(name, table):
    model = fair.load(SIXTH / "models" / name)
    expected = json.loads((SIXTH / "bands_and_texts_probs.json").read_text())[name]
    np.testing.assert_allclose(fair.assign(model, pd.read_csv(SIXTH / table)), expected, atol=1e-3)
    return model


def test_a_scorecard_with_bands_assigns_as_it_did_and_keeps_its_names():
    assert assigns_as_it_did("banded", "customers.csv").names == ("First", "Zoë's", "")


@pytest.mark.parametrize("name", ["texts", "topics"])
def test_a_model_of_texts_assigns_as_it_did(name, default_encoder):
    assigns_as_it_did(name, "tickets.csv")


def test_a_budget_of_meetings_opens_whole(tmp_path):
    statement = hierarchy.Budget(shutil.copy(SIXTH / "budget.json", tmp_path)).statement()
    assert (statement.unit, statement.left) == ("meeting (60 s)", (3, 0))
