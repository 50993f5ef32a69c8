import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks import streaming
from fairjax import fair
from fairjax.fair.objective.queue import Queue, queued_sinkhorn_loss


def test_the_queue_compares_the_newest_rows_of_each_cell_and_only_the_batch_has_a_gradient():
    rng = np.random.default_rng(0)
    probs = rng.dirichlet(np.ones(3), 60).astype(np.float32)
    groups = rng.integers(2, size=60)
    cells = 2 * probs[:48].argmax(1) + groups[:48]
    newest = np.concatenate([np.flatnonzero(cells == cell)[:8] for cell in range(6)])
    expected = fair.sinkhorn_loss(probs[newest], groups[newest], 2).mean

    def loss(probs):
        queue = Queue(probs[12:], jnp.array(groups[12:])).push(probs[:12], groups[:12])
        return queued_sinkhorn_loss(queue, 12, 2).mean

    value, gradient = jax.jit(jax.value_and_grad(loss))(probs)
    assert value == pytest.approx(float(expected), rel=5e-3)
    assert gradient[:12].any(1).all() and not gradient[12:].any()


@pytest.mark.usefixtures("optimized")
@pytest.mark.parametrize("seed", range(2))
def test_a_gap_of_five_points_shows_at_the_papers_size(seed):
    (level, _), (raised, slopes) = (streaming.signals(gap, 64, 20, seed) for gap in (0, 0.05))
    assert raised.min() > 2 * level.max()
    assert np.mean(slopes < 0) >= 0.9


def test_a_small_batch_gets_a_queue_and_training_logs_convergence(blobs):
    records = []
    config = {"k": 6, "encoder": "mlp", "recipe": "paper", "steps": 4, "width": 16}
    model = fair.fit(jax.random.key(0), *blobs[:2], config | {"batch_size": 8}, log=records.append)
    assert model.config["sinkhorn_queue"] == 64
    assert records[-1]["sinkhorn"] > 0 and records[-1]["sinkhorn_unconverged"] == 0
    assert not fair.prepare(*blobs[:2], config | {"batch_size": 64}).config["sinkhorn_queue"]

    hard = config | {"batch_size": 8, "sinkhorn_lambda": 1e5}
    fair.fit(jax.random.key(0), *blobs[:2], hard, log=records.append)
    assert records[-1]["sinkhorn_unconverged"] == 1
