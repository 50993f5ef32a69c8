import jax
import numpy as np
import pytest

from fairjax import fair
from fairjax.errors import FairjaxWarning, InputError
from fairjax.fair import plan
from fairjax.fair.deep.nets import pretrained
from fairjax.fair.deep.nets.backbones import DinoV2
from fairjax.fair.inputs import backbone
from fairjax.fair.inputs.features import eraser

# From transformers 5.27's Dinov2Model on PyTorch 2.13: for two images, tokens 0, 1, 17 and 35,
# and of each the channels 0, 100 and 383.
REFERENCE = [
    [
        [-1.8139, -1.4165, 4.5078],
        [-2.5522, -1.9296, 2.3646],
        [-1.8209, -1.5473, 4.6063],
        [-2.1664, -2.0212, 0.0420],
    ],
    [
        [-2.7394, -3.1722, 3.8764],
        [-2.1066, -3.4862, -0.5637],
        [-1.9595, -3.1741, 0.3603],
        [-1.9358, -3.0994, -3.0175],
    ],
]


@pytest.fixture(scope="module")
def weights():
    try:
        return pretrained.DINOV2.load(pretrained.DINOV2.name)
    except InputError:
        pytest.skip("needs DINOv2's weights from Hugging Face")


def test_tokens_match_those_of_transformers(weights):
    speed, row, column, channel = np.ogrid[1:3, :98, :70, :3]
    x = np.sin(row * speed / 7 + channel) * np.cos(column * (channel + 1) / (3 * speed)) / 2
    tokens = np.asarray(jax.jit(DinoV2().apply)(weights, x))
    np.testing.assert_allclose(tokens[:, [0, 1, 17, 35]][..., [0, 100, 383]], REFERENCE, atol=1e-3)


def test_a_model_of_photographs_needs_no_group_and_keeps_its_backbone(
    weights, tmp_path, monkeypatch
):
    rng, groups = np.random.default_rng(0), np.arange(32) % 2
    photos = rng.integers(128, size=(32, 70, 66, 3), dtype=np.uint8)
    photos[groups == 1, :, :, 0] += 120
    settings = {"k": 2, "image_size": 28, "encoder": "residual", "steps": 2, "batch_size": 16}
    model = fair.fit(jax.random.key(0), photos, groups, settings)
    assert (model.config["features"], model.needs_groups) == ("dinov2", False)
    shift = (groups - 0.5) @ model.preprocessor.backbone(photos, np.arange(32))
    assert np.linalg.norm(shift @ model.preprocessor.basis) < 0.2 * np.linalg.norm(shift)

    fair.save(model, tmp_path)
    probs = fair.assign(model, photos)
    monkeypatch.setattr(pretrained, "_locate", lambda *_: pytest.fail("looked for weights"))
    monkeypatch.setattr(backbone.Backbone, "compute", lambda *_: pytest.fail("computed again"))
    np.testing.assert_allclose(fair.assign(fair.load(tmp_path), photos), probs, atol=1e-6)


def test_weights_of_another_network_are_refused(weights_folder):
    with pytest.raises(InputError, match=r"not a DINOv2-small .* config\.dinov2\.weights"):
        pretrained.DINOV2.load(str(weights_folder))


def test_only_features_chooses_the_backbone():
    def features(**config):
        return plan.resolve(
            {"k": 2, **config}, np.random.default_rng(0).random((9, 144, 144, 3)), 2
        ).config["features"]

    assert (features(), features(features="resnet50")) == ("dinov2", "resnet50")
    with pytest.warns(FairjaxWarning, match=r"ignores config\.resnet\.blocks"):
        assert features(resnet={"blocks": (13,)}) == "dinov2"


def test_the_eraser_is_leace_and_evens_any_number_of_groups():
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=500)
    x = rng.normal(size=(500, 6)) @ rng.normal(size=(6, 6)) + rng.normal(size=(3, 6))[groups]
    x -= x.mean(0)
    erased = x @ eraser(x, groups)
    np.testing.assert_allclose([erased[groups == g].mean(0) for g in range(3)], 0, atol=1e-9)

    gap = x[groups == 0].mean(0) - x[groups > 0].mean(0)
    probe = np.linalg.solve(x.T @ x, gap)
    by_formula = x - np.outer(x @ probe, gap) / (probe @ gap)
    np.testing.assert_allclose(x @ eraser(x, groups > 0), by_formula, atol=1e-9)


def test_erasure_within_clusters_takes_the_offset_and_spares_the_class_mix():
    rng = np.random.default_rng(0)
    groups = np.arange(4000) % 2
    classes = rng.random(4000) < 0.2 + 0.6 * groups
    x = np.c_[4 * classes, 8 * groups, 0 * groups] + rng.normal(size=(4000, 3))
    x -= x.mean(0)
    offsets = [np.linalg.norm([0, 8, 0] @ eraser(x, groups, own)) for own in (None, classes)]
    assert offsets[0] > 1 and offsets[1] < 0.2
