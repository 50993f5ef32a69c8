import shutil

import jax
import networkx as nx
import pandas as pd
import pytest

from fairjax import hierarchy, sweeps
from fairjax.errors import InputError
from fairjax.hierarchy import api

GRAPH = nx.les_miserables_graph()
TRIALS = sweeps.plan({"epsilon": (0.01, 1.0, 100.0), "seed": range(2)})


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("trees")
    return sweeps.private_trees(GRAPH, TRIALS, chunk_size=3, workdir=workdir), workdir


def test_a_vmapped_trial_equals_the_same_tree_built_alone(finished):
    for row in finished[0].table.itertuples():
        noise_key, search_key = jax.random.split(jax.random.key(row.seed))
        tree = hierarchy.build(
            search_key, hierarchy.simulate_release(noise_key, GRAPH, row.epsilon)
        )
        assert row.cost == pytest.approx(hierarchy.dasgupta_cost(tree, GRAPH), rel=2e-3)


@pytest.mark.quick
def test_it_chooses_the_least_epsilon_that_costs_little(finished):
    result, workdir = finished
    costs = pd.read_csv(workdir / "results.csv").groupby("epsilon")["relative_cost"].mean()
    assert costs[100] < costs[1] < 1.05 < costs[0.01]
    assert result.config.epsilon == 1


def test_finished_trials_are_kept(finished, files_in, tmp_path, monkeypatch):
    shutil.copytree(finished[1], tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / "trials" / "4")
    chunks, cut = [], api.build_together
    monkeypatch.setattr(
        api, "build_together", lambda *arguments: chunks.append(None) or cut(*arguments)
    )
    sweeps.private_trees(GRAPH, TRIALS, chunk_size=3, workdir=tmp_path)
    assert len(chunks) == 1 and files_in(tmp_path) == files_in(finished[1])
    with pytest.raises(InputError, match=r"graph\.nodes was 77, and is now 34"):
        sweeps.private_trees(nx.karate_club_graph(), TRIALS, workdir=tmp_path)


@pytest.mark.parametrize(
    ("trial", "message"),
    [
        ({"epsilno": 1}, "'epsilon'"),
        ({"epsilon": 0}, "above zero"),
        ({"method": "shfit"}, "'shift'"),
    ],
)
def test_bad_trials(trial, message):
    with pytest.raises(InputError, match=message):
        sweeps.private_trees(GRAPH, [trial])
