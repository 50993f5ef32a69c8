import functools
import shutil
from pathlib import Path

import huggingface_hub
import jax
import numpy as np
import pytest
import safetensors.numpy

from fairjax import fair
from fairjax.cli import configs
from fairjax.errors import FairjaxWarning, InputError
from fairjax.fair import plan
from fairjax.fair.deep.nets import pretrained
from fairjax.fair.deep.nets.backbones import ResNet50
from fairjax.fair.inputs import backbone, cache

KEY = jax.random.key(0)
PHOTOS = np.random.default_rng(0).integers(256, size=(42, 70, 66, 3), dtype=np.uint8)
GROUPS = np.arange(42) % 2

# From timm 1.0.32's resnet50.a1_in1k on PyTorch 2.13, in eval mode and then in train mode:
# some channels, their values for the two images, and each image's mean over all channels.
REFERENCE = {
    False: (
        [904, 1218, 1324, 1815, 1895, 2014],
        [
            [3.7741, 2.2776, 1.646, 2.3646, 4.0389, 3.7983],
            [3.7956, 2.3864, 2.844, 4.8071, 2.1433, 3.2234],
        ],
        [0.073906, 0.091793],
    ),
    "statistics": (
        [103, 276, 396, 609, 1128, 2014],
        [
            [0.3929, 0.4802, 0.373, 0.7885, 0.4163, 1.3972],
            [0.5055, 0.3062, 0.2975, 0.8735, 0.5525, 1.5952],
        ],
        [0.053240, 0.062357],
    ),
}


@pytest.mark.parametrize("mutable", REFERENCE)
def test_features_match_timms(imagenet_weights, mutable):
    speed, row, column, channel = np.ogrid[1:3, :96, :80, :3]
    x = np.sin(row * speed / 7 + channel) * np.cos(column * (channel + 1) / (3 * speed)) / 2
    run = jax.jit(lambda *arguments: ResNet50().apply(*arguments, mutable=mutable))
    result = run(imagenet_weights, x, np.ones((2, 1)))
    (found,) = result[0] if mutable else result
    channels, values, means = REFERENCE[mutable]
    np.testing.assert_allclose(found[:, np.array(channels)], values, atol=1e-3)
    np.testing.assert_allclose(found.mean(1), means, atol=1e-5)


def test_weights_that_cant_be_had_are_an_error_with_a_remedy(tmp_path, weights_folder, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", offline)
    content = (weights_folder / "model.safetensors").read_bytes()
    (tmp_path / "cut.safetensors").write_bytes(content[:1_000_000])
    safetensors.numpy.save_file({"conv1.weight": np.zeros(3)}, tmp_path / "other.safetensors")
    for source, cause in [
        ("nobody/resnet50", "can't be downloaded"),
        (tmp_path, "no ResNet-50 weights at"),
        (tmp_path / "cut.safetensors", "is damaged"),
        (tmp_path / "other.safetensors", "not a ResNet-50"),
    ]:
        with pytest.raises(InputError, match=f"{cause}.*Put model.safetensors .* in a folder"):
            fair.fit(
                KEY,
                PHOTOS,
                GROUPS,
                {"k": 2, "method": "resnet", "resnet": {"weights": str(source)}},
            )


def test_a_frozen_model_caches_features_and_outlasts_its_weights(
    weights_folder, tmp_path, monkeypatch
):
    source = shutil.copytree(weights_folder, tmp_path / "weights")
    settings = {
        "k": 3,
        "method": "resnet",
        "image_size": 32,
        "resnet": {"weights": str(source), "blocks": [2, 5]},
    }
    model = fair.fit(KEY, PHOTOS, GROUPS, settings)
    probs = fair.assign(model, PHOTOS)
    fair.save(model, tmp_path / "model")
    shutil.rmtree(source)

    with monkeypatch.context() as patch:
        patch.setattr(backbone.Backbone, "compute", lambda *_, **__: pytest.fail("computed again"))
        np.testing.assert_allclose(fair.assign(model, PHOTOS[::-1]), probs[::-1], atol=1e-6)
    monkeypatch.setenv("FAIRJAX_CACHE_DIR", str(tmp_path / "empty"))
    again = fair.assign(fair.load(tmp_path / "model"), PHOTOS[5:12])
    np.testing.assert_allclose(again, probs[5:12], atol=1e-4)


def test_the_cache_tells_networks_apart_and_may_be_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRJAX_CACHE_DIR", str(tmp_path))
    x = np.arange(6.0).reshape(3, 2)

    def cached(function, rows, fingerprint):
        contents = [row.tobytes() for row in rows]
        return cache.cached(lambda places: function(rows[places]), contents, fingerprint)

    assert cached(np.negative, x[:2], b"a").tolist() == (-x[:2]).tolist()
    assert cached(np.square, x, b"a").tolist() == [[0, -1], [-2, -3], [16, 25]]
    assert cached(np.square, x, b"b").tolist() == (x**2).tolist()
    next(tmp_path.rglob("*.sqlite")).write_bytes(b"not a database" * 100)
    with pytest.warns(FairjaxWarning, match="can't be cached"):
        assert cached(np.square, x, b"a").tolist() == (x**2).tolist()


def test_photographs_get_frozen_features_and_small_images_do_not():
    def chosen(side, **changes):
        images = np.broadcast_to(np.linspace(0, 1, side)[:, None], (100, side, side, 3))
        fields = plan.resolve({"k": 2, **changes}, images, 2).config
        return fields["features"], fields.get("encoder", "mlp"), fields["image_size"]

    assert chosen(28) == ("input", "cnn", 28)
    assert chosen(28, method="resnet") == ("resnet50", "mlp", 64)
    assert chosen(144) == chosen(144, method="dfc") == ("dinov2", "mlp", 224)
    assert chosen(144, recipe="paper") == ("resnet50", "linear", 224)
    assert chosen(144, encoder="resnet50") == ("input", "resnet50", 224)
    assert chosen(144, method="kmeans")[::2] == chosen(144, encoder="cnn")[::2] == ("input", 32)


@pytest.mark.long
def test_the_end_to_end_config_trains_the_whole_network_in_bfloat16(weights_folder):
    settings = configs.load(Path(__file__).parents[4] / "configs" / "office31_end_to_end.py")
    settings.update(k=3, image_size=32, batch_size=8, steps=2)
    settings.resnet.weights = str(weights_folder)
    records = []
    model = fair.fit(KEY, PHOTOS, GROUPS, settings, log=records.append)
    assert records[-1].keys() >= {"contrastive", "sinkhorn", "entropy"}

    start = pretrained.RESNET.load(str(weights_folder))
    moved = jax.tree.map(
        lambda a, b: np.abs(a - b).max(), model.variables["params"]["backbone"], start["params"]
    )
    assert min(jax.tree.leaves(moved)) > 0 and max(jax.tree.leaves(moved)) < 1e-3
    assert np.abs(model.variables["statistics"]["backbone"]["bn1"]["variance"] - 1).max() > 0.1
    probs = fair.assign(model, PHOTOS)
    np.testing.assert_allclose(fair.assign(model, PHOTOS[3:4]), probs[3:4], atol=1e-3)

    encode = functools.partial(model.rule.embedding.kit.module.apply, model.variables)
    program = jax.make_jaxpr(encode)(model.prepare(PHOTOS[:2]), np.ones((2, 1), np.float32))
    products = [
        e for e in program.eqns if e.primitive.name in ("conv_general_dilated", "dot_general")
    ]
    assert sum(e.outvars[0].aval.dtype == "bfloat16" for e in products) == 53  # Each convolution.


def test_end_to_end_every_field_is_read_or_refused():
    def prepared(**changes):
        config = {"k": 2, "recipe": "paper", "encoder": "resnet50", "image_size": 32} | changes
        return fair.prepare(PHOTOS, np.arange(len(PHOTOS)) % 2, config)

    def pooled_width(blocks):
        module = prepared(resnet={"blocks": blocks}).kit.module
        shapes = jax.eval_shape(
            module.init, jax.random.key(0), np.ones((2, 32, 32, 3)), np.ones((2, 1))
        )
        return len(shapes["params"]["projection"]["kernel"])

    assert [*map(pooled_width, [(16,), (13,), (3, 16)])] == [2048, 1024, 2304]
    for changes in {"resnet": {"components": 9}}, {"dinov2": {"tokens": "class"}}, {"width": 9}:
        with pytest.raises(InputError, match="has no use for config"):
            prepared(**changes)
