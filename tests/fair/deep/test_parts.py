"""A researcher's own encoder, terms, optimizer, views and method, each as an argument."""

import dataclasses
import json
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from flax import linen as nn
from flax import nnx

from fairjax import fair, metrics, sweeps
from fairjax.errors import FairjaxWarning, InputError

pytestmark = pytest.mark.long

KEY = jax.random.key(0)
SHORT = {"k": 3, "steps": 12, "batch_size": 16, "log_every": 4}
ONE_PHASE = SHORT | {"warmup_fraction": 0.0, "neighbor_fraction": 0.0, "neighbors": 0}


class Net(nn.Module):
    """With a field that can't be hashed, and the layers that differ in training."""

    sizes: list

    @nn.compact
    def __call__(self, x, membership, train=True):
        x = nn.Dense(self.sizes[0])(x.reshape(len(x), -1))
        x = nn.BatchNorm(use_running_average=not train)(x)
        self.sow("intermediates", "hidden", x)
        return nn.Dense(self.sizes[1])(nn.Dropout(0.1, deterministic=False)(nn.relu(x)))


def spread(outputs, hyper):
    return jnp.mean(outputs.embeddings[:, 0] ** 2) + outputs.probs[:, 0].mean()


def jitter(key, x):
    return x + 0.05 * jax.random.normal(key, x.shape)


NET = Net([16, 5])
# Its state holds a random key, and it asks for the loss.
NOISY = optax.chain(
    optax.add_noise(1e-6, 0.5, 0), optax.adam(0.01), optax.contrib.reduce_on_plateau()
)
ALL = {"encoder": NET, "terms": {"spread": spread}, "optimizer": NOISY, "augment": jitter}


@pytest.fixture(scope="module", params=["table", "images"])
def trained(request, blobs):
    """Rows, their groups, a model with every part, and its log."""
    x, records = pd.DataFrame(blobs[0][:, :3]).add_prefix("c"), []
    if request.param == "images":
        x = np.random.default_rng(0).integers(256, size=(240, 6, 9), dtype=np.uint8)
    model = fair.fit(
        KEY, x, blobs[1], ONE_PHASE | {"spread_weight": 0.5}, log=records.append, **ALL
    )
    return x, blobs[1], model, records


def test_the_embedding_is_the_modules_and_no_row_affects_another(trained):
    x, groups, model, _ = trained
    embeddings = fair.embed(model, x, groups)
    assert embeddings.shape == (240, 5) and model.config["embedding_dim"] == 5
    assert model.preprocessor.shape in ((3,), (6, 9, 1))
    np.testing.assert_allclose(fair.embed(model, x[7:8], groups[7:8]), embeddings[7:8], atol=1e-5)
    # BatchNorm's statistics are those of the training rows.
    layers = model.variables["params"]["backbone"]["Dense_0"]
    hidden = model.prepare(x).reshape(240, -1) @ layers["kernel"] + layers["bias"]
    found = model.variables["batch_stats"]["backbone"]["BatchNorm_0"]["var"]
    np.testing.assert_allclose(found, hidden.var(0), rtol=0.1)


def test_a_term_is_logged_and_added_at_the_configs_weight(trained):
    for found in trained[3]:
        ours = found["contrastive"] + 0.5 * found["sinkhorn"] + 0.1 * found["entropy"]
        expected = ours - 2 * found["information"] + 0.5 * found["spread"]
        assert found["loss"] == pytest.approx(expected, abs=1e-5)


def test_a_model_loads_when_given_its_encoder_again(trained, tmp_path):
    x, groups, model, _ = trained
    fair.save(model, tmp_path)
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"model.json", "weights.safetensors"}
    for again in (fair.load(tmp_path, encoder=Net([16, 5])), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(fair.assign(again, x, groups), fair.assign(model, x, groups))
        assert again.config == model.config
    with pytest.raises(InputError, match=r"its own encoder, Net, .*encoder="):
        fair.load(tmp_path)
    with pytest.raises(InputError, match="does not fit"):
        fair.load(tmp_path, encoder=Net([16, 6]))
    with pytest.raises(InputError, match=r"brought its own augment and .*spread"):
        fair.prepare(x, groups, model.config)


def test_a_term_joins_every_phase_at_weight_one(blobs):
    records, config = [], SHORT | {"encoder": "mlp", "width": 8}
    fair.fit(KEY, *blobs[:2], config, terms={"spread": spread}, log=records.append)
    assert {r["phase"] for r in records if r["spread"] > 0} == {"warmup", "neighbors", "joint"}
    found = next(record for record in records if record["phase"] == "neighbors")
    assert found["loss"] == pytest.approx(found["contrastive"] + found["spread"])


def test_the_optimizer_is_the_users_and_moves_nothing_that_is_held(blobs):
    """With no gradient, each step of this one halves the parameters."""
    halving = optax.chain(optax.scale(0.0), optax.add_decayed_weights(-0.5))
    config = fair.with_parts(SHORT | {"steps": 2, "start": "kmeans"}, optimizer=halving)
    problem = fair.prepare(*blobs[:2], config)
    before = problem.trainer.init(KEY, problem.data).params
    model = fair.fit(KEY, *blobs[:2], config)
    first, last = (
        p["backbone"]["Dense_0"]["kernel"] for p in (before["encoder"], model.variables["params"])
    )
    np.testing.assert_allclose(last, first / 4)
    np.testing.assert_array_equal(
        model.rule.embedding.start.matrix, before["encoder"]["start"].matrix
    )
    np.testing.assert_array_equal(model.centers, 2 * before["centers"])


def test_the_views_are_the_users(blobs):
    records, terms = [], {"gap": lambda out, _: jnp.mean(out.views - out.x) + 0 * out.anchors.sum()}
    config, shift = SHORT | {"method": "fcmi", "warmup_fraction": 0.0}, lambda key, x: x + 3
    with pytest.warns(FairjaxWarning, match=r"ignores config\.augmentation\.noise"):
        fair.prepare(*blobs[:2], fair.with_parts({"augmentation": {"noise": 0.1}}, augment=shift))
    fair.fit(KEY, *blobs[:2], config, terms=terms, augment=shift, log=records.append)
    assert [record["gap"] for record in records] == pytest.approx([3] * 3)


def test_a_run_with_parts_resumes_bit_for_bit_and_knows_other_parts(trained, tmp_path):
    x, groups, model, _ = trained

    def fit(log=None, **changes):
        config = ONE_PHASE | {"spread_weight": 0.5}
        return fair.fit(KEY, x, groups, config, log=log, workdir=tmp_path, **ALL | changes)

    with pytest.raises(ZeroDivisionError):
        fit(lambda record: 1 / (record["step"] - 8))
    for name, part in [("augment", lambda key, x: x), ("terms", {"spread": lambda *_: 0.0})]:
        with pytest.raises(InputError, match=rf"different run: config\.parts\.{name}\S* was"):
            fit(**{name: part})
    with pytest.warns(FairjaxWarning, match="by name only"):
        jax.tree.map(np.testing.assert_array_equal, fit().variables, model.variables)


def test_a_terms_weight_sweeps_in_one_trace(blobs, tmp_path):
    traces = []

    def counted(outputs, hyper):
        traces.append(None)
        return spread(outputs, hyper)

    config = fair.with_parts(ONE_PHASE, encoder=NET, terms={"mine": counted})
    sweep = sweeps.fair_clustering(
        *blobs[:2], config, sweeps.plan({"mine_weight": (0.0, 3.0)}), workdir=tmp_path, chunk_size=2
    )
    # The second trace looks for its gradient.
    assert len(traces) == 2 and sweep.table["mine_weight"].tolist() == [0, 3]
    swept = [fair.load(tmp_path / "trials" / n, encoder=NET) for n in "01"]
    config.mine_weight = 3.0
    alone = fair.assign(fair.fit(KEY, *blobs[:2], config), blobs[0])
    np.testing.assert_allclose(fair.assign(swept[1], blobs[0]), alone, atol=2e-3)
    assert np.abs(fair.assign(swept[0], blobs[0]) - alone).max() > 0.01
    assert sweep.config.parts.encoder is NET and sweep.config.embedding_dim == 5
    assert json.loads((tmp_path / "chosen_config.json").read_text())["parts"]["terms"]["mine"]


def soft_kmeans(kit):
    """A method that shares nothing with ours: it has no encoder, and an optimizer of its own."""

    def init(key, data):
        return fair.State(jnp.int32(0), {"centers": data.x[: kit.structure.k]}, (), {})

    def step(key, state, data, hyper):
        probs = fair.soft_assignment(data.x, state.params["centers"]) ** hyper["soft.power"]
        centers = probs.T @ data.x / probs.sum(0)[:, None]
        moved = jnp.abs(centers - state.params["centers"]).max()
        return state._replace(step=state.step + 1, params={"centers": centers}), {"loss": moved}

    def finish(state, data, hyper):
        return fair.Fitted({}, state.params["centers"], hyper, kit)

    phase = fair.Phase("means", kit.structure.settings["rounds"], kit.keep, step)
    return fair.Trainer(init, (phase,), finish)


SOFT = fair.Method(
    "soft",
    soft_kmeans,
    defaults=lambda shape: {"embedding_radius": 1.0},
    settings={"power": 4.0, "rounds": 7},
    embed=lambda variables, x, groups: x,
)


def test_a_method_from_outside_is_fitted_swept_resumed_and_saved(blobs, tmp_path):
    (x, groups, labels), records = blobs, []
    for _ in range(2):
        config, workdir = {"k": 3, "soft": {"rounds": 5}}, tmp_path / "run"
        model = fair.fit(KEY, x, groups, config, method=SOFT, log=records.append, workdir=workdir)
    assert [(record["step"], record["phase"]) for record in records] == [(5, "means")] * 2
    fair.save(model, tmp_path / "model")
    probs = fair.assign(fair.load(tmp_path / "model", method=SOFT), x)
    assert metrics.audit(probs, groups, labels)["accuracy"] == 1

    trials = sweeps.plan({"soft.power": (2.0, 8.0), "method": ("soft", "kmeans")})
    with pytest.warns(FairjaxWarning, match="kmeans ignores config.soft.power"):
        table = sweeps.fair_clustering(
            x, groups, fair.with_parts({"k": 3}, method=SOFT), trials
        ).table
    assert table["mean_confidence"].nunique() == 3


class Scaled(nn.Module):
    @nn.compact
    def __call__(self, x, membership):
        init = nn.with_partitioning(nn.initializers.lecun_normal(), (None, None))
        return self.param("scale", nn.initializers.ones, ()) * nn.Dense(2, kernel_init=init)(x)


class Bare(nn.Module):
    def __call__(self, x, membership):
        return x[:, :3]


class Stateful(nnx.Module):
    def __init__(self, rngs):
        self.layer = nnx.Linear(4, 2, rngs=rngs)

    def __call__(self, x, membership):
        return self.layer(x)


@pytest.mark.parametrize("module", [Scaled(), Bare(), nnx.bridge.to_linen(Stateful)])
def test_modules_of_other_kinds_save_and_load(module, blobs, tmp_path):
    problem = fair.prepare(*blobs[:2], fair.with_parts(SHORT, encoder=module))
    state = problem.trainer.init(KEY, problem.data)
    state.params["centers"] += jnp.eye(*state.params["centers"].shape)
    fitted = problem.trainer.finish(state, problem.data, problem.hyper)
    fair.save(problem.model(fitted), tmp_path)
    probs = fair.assign(fair.load(tmp_path, encoder=module), blobs[0])
    np.testing.assert_allclose(probs, fair.apply(fitted, problem.data.x), atol=1e-5)
    assert probs.std(0).max() > 0.01


def test_ours_may_be_given_by_name_or_as_they_are():
    config = fair.with_parts({}, method=fair.METHODS["dfc"], encoder="mlp")
    assert (config.method, config.encoder, "parts" in config) == ("dfc", "mlp", False)


class Flat(nn.Module):
    def __call__(self, x, membership):
        return x[:, 0]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"encoder": Net}, "an instance of a Flax module"),
        ({"encoder": nn.Dense(3)}, r"fails as module\(x, membership\)"),
        ({"encoder": Flat()}, r"returned \(3,\)"),
        ({"terms": spread}, "a dict from names"),
        ({"terms": {"loss": spread}}, "can't be called 'loss'"),
        ({"terms": {"sinkhorn": spread}}, "sinkhorn_weight is in use"),
        ({"terms": {"rows": lambda outputs, _: outputs.probs}}, r"shape \(16, 3\)"),
        ({"optimizer": optax.sgd}, r"such as optax\.sgd"),
        ({"augment": lambda key, x: x[:1]}, "one view of each row"),
        ({"method": dataclasses.replace(SOFT, name="dfc")}, "a name of its own"),
    ],
)
def test_a_bad_part_is_refused_by_name(blobs, parts, message):
    with pytest.raises(InputError, match=message):
        fair.fit(KEY, *blobs[:2], SHORT, **parts)


def test_a_part_that_the_method_has_no_use_for_gets_a_note(blobs, tmp_path):
    with pytest.warns(FairjaxWarning, match="kmeans ignores .*encoder, terms, optimizer, augment"):
        model = fair.fit(KEY, *blobs[:2], {"k": 3, "method": "kmeans"}, **ALL)
    fair.save(model, tmp_path)
    assert "parts" not in fair.load(tmp_path).config
