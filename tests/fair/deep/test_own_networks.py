"""NNX encoders, frozen backbones, and terms that would do nothing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from fairjax import fair
from fairjax.errors import InputError
from fairjax.fair.deep.augmentation import Augmentation, augment

KEY = jax.random.key(0)
SHORT = {"k": 3, "steps": 6, "batch_size": 16, "warmup_fraction": 0.0, "neighbor_fraction": 0.0}
SHORT |= {"neighbors": 0, "estimate_mixes": False, "min_size": 0}


class Net(nnx.Module):
    def __init__(self, size, rngs):
        self.layers = nnx.List([nnx.Linear(size, 8, rngs=rngs), nnx.BatchNorm(8, rngs=rngs)])
        self.drop, self.last = nnx.Dropout(0.5, rngs=rngs), nnx.Linear(8, 4, rngs=rngs)

    def __call__(self, x):
        return self.last(self.drop(nnx.relu(self.layers[1](self.layers[0](x)))))


@pytest.mark.parametrize("is_bridged", [False, True])
def test_an_nnx_encoder_gives_a_row_the_same_cluster_alone(blobs, is_bridged, tmp_path):
    x, groups, _ = blobs
    module = Net(x.shape[1], nnx.Rngs(0))
    before = np.array(module.last.kernel[...])
    encoder = nnx.bridge.to_linen(Net, x.shape[1]) if is_bridged else module
    model = fair.fit(KEY, x, groups, SHORT, encoder=encoder)
    alone = np.concatenate([fair.assign(model, x[row : row + 1]) for row in range(9)])
    np.testing.assert_allclose(alone, fair.assign(model, x)[:9], atol=1e-5)
    if not is_bridged:
        np.testing.assert_array_equal(module.last.kernel[...], before)
        assert 0 < np.abs(model.variables["params"]["backbone"]["last.kernel"] - before).max() < 0.1
        fair.save(model, tmp_path)
        again = fair.load(tmp_path, encoder=Net(x.shape[1], nnx.Rngs(1)))
        np.testing.assert_allclose(fair.assign(again, x[:9]), alone, atol=1e-5)


def test_a_frozen_backbone_is_cached_with_its_views(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRJAX_CACHE_DIR", str(tmp_path / "cache"))
    x, seen = np.random.default_rng(0).integers(256, size=(70, 8, 8, 3), dtype=np.uint8), []

    def backbone(images):
        jax.debug.callback(lambda: seen.append(1))
        return images.reshape(len(images), -1)[:, :12]

    config = {"k": 2, "recipe": "paper", "steps": 3, "batch_size": 16}
    model = fair.fit(KEY, x, np.arange(70) % 2, config, features=backbone)
    calls, data = (
        len(seen),
        fair.prepare(x, np.arange(70) % 2, fair.with_parts(config, features=backbone)).data,
    )
    assert len(seen) == calls + 4  # Only the four batches of the probe that identifies it.
    assert data.views.shape == (70, 3, 12) and not np.allclose(data.views[:, 0], data.views[:, 1])
    fair.save(model, tmp_path / "model")
    with pytest.raises(InputError, match="its own features"):
        fair.load(tmp_path / "model")
    again = fair.load(tmp_path / "model", features=backbone)
    np.testing.assert_array_equal(fair.assign(again, x), fair.assign(model, x))


@pytest.mark.parametrize(
    "term",
    [
        lambda outputs, _: jnp.mean(outputs.probs.argmax(1) == 0),
        lambda outputs, _: outputs.x.var(),
        lambda outputs, _: outputs.state.params["centers"].var(),  # A table's are held.
    ],
)
def test_a_term_without_a_gradient_is_refused_by_name(blobs, term):
    config = {"k": 3, "steps": 2, "start": "kmeans"}
    with pytest.raises(InputError, match="No gradient of the term 'idle'"):
        fair.fit(KEY, *blobs[:2], config, terms={"idle": term})


def test_solarized_views_of_a_picture_and_its_reversal_are_alike():
    x, only = jax.random.uniform(KEY, (2, 8, 8, 1)) - 0.5, Augmentation(*[0.0] * 12, 1.0)
    np.testing.assert_allclose(augment(KEY, x, only), augment(KEY, -x, only), atol=1e-5)
