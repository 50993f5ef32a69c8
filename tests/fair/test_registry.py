"""What holds for every method, because it is in `fair.METHODS`."""

import warnings

import jax
import numpy as np
import pytest

from fairjax import fair, metrics, report
from fairjax.cli.main import make_parser
from fairjax.errors import FairjaxWarning
from fairjax.experiments.reproduction import fair_runs, tabulation

KEY = jax.random.key(0)
PHASES = {
    "kmeans": [],
    "dfc": ["autoencoder", "teachers", "fair"],
    "fcmi": ["warmup", "fair"],
}


@pytest.mark.parametrize("method", PHASES)
def test_a_saved_baseline_assigns_unseen_points_without_groups(method, blobs, quick, tmp_path):
    (x, groups, labels), records = blobs, []
    settings = (quick if PHASES[method] else {"k": 3}) | {"method": method}
    model = fair.fit(KEY, x[:180], groups[:180], settings, log=records.append)
    fair.save(model, tmp_path)
    probs = fair.assign(fair.load(tmp_path), x[180:])
    np.testing.assert_array_equal(probs, fair.assign(model, x[180:]))
    findings = metrics.examine(probs, groups[180:], labels[180:])
    assert findings["accuracy"] == 1
    assert [*dict.fromkeys(record["phase"] for record in records)] == PHASES[method]
    assert fair.METHODS[method].optimizes in report.html(findings, model=model)


@pytest.mark.parametrize("name", fair.METHODS)
def test_the_command_and_the_tables_know_it(name):
    flags = ["cluster", "x.csv", "--k=2", "--out=y", "--method", name]
    assert make_parser().parse_args(flags).method == name
    assert tabulation.row_name(name) == fair.METHODS[name].title
    assert (name in fair_runs.BASELINES) == (name != "equalized")


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"method": "kmeans", "steps": 500}, "kmeans ignores config.steps."),
        ({"method": "kmeans", "group_norm": True}, "kmeans ignores config.group_norm."),
        ({"method": "dfc", "sinkhorn_weight": 0.5}, "ignores config.sinkhorn_weight."),
        ({"method": "fcmi", "falg": {"delta": 0.1}}, "ignores config.falg.delta."),
        ({"temperature": 0.2}, "unless config.steps is set, ignores config.temperature."),
        ({"encoder": "mlp", "temperature": 0.2}, None),
        ({"method": "falg", "falg": {"delta": 0.1}}, None),
        ({"method": "fcmi", "fcmi": {"rounds": 2}, "warmup_fraction": 0.1}, None),
    ],
)
def test_a_setting_that_the_method_ignores_gets_a_note(blobs, changes, note):
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", FairjaxWarning)
        problem = fair.prepare(*blobs[:2], {"k": 3} | changes)
        fair.prepare(*blobs[:2], problem.config)  # A run's own config asks for nothing.
    assert [str(found.message).endswith(note) for found in notes] == [True] * bool(note)


@pytest.mark.filterwarnings("ignore::fairjax.errors.FairjaxWarning")
@pytest.mark.parametrize(
    "changes",
    [
        *({"method": name} for name in ("dfc", "fcmi", "kmeans")),
        *({"encoder": "mlp"}, {"start": "kmeans"}, {"start": "mixture"}, {"steps": 0}),
        {"fairness": "balance"},
    ],
    ids=str,
)
def test_what_is_called_pure_never_calls_the_host(changes, blobs):
    problem, key = fair.prepare(*blobs[:2], {"k": 3, "steps": 4} | changes), jax.random.key(0)

    def whole_run(data, hyper):
        state = problem.trainer.init(key, data)
        for phase in problem.trainer.phases:
            state = phase.step(key, phase.enter(key, state, data, hyper), data, hyper)[0]
        return fair.apply(problem.trainer.finish(state, data, hyper), data.x, data.groups)

    assert "callback" not in str(jax.make_jaxpr(whole_run)(problem.data, problem.hyper))
