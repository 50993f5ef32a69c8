import jax
import numpy as np

from fairjax.fair.data import make_data
from fairjax.fair.deep import mixes


def test_weights_give_every_group_the_mean_mix():
    counts = 1e5 * np.array([[8.0, 2], [1, 4], [15, 15]])
    drawn = counts * mixes.evening_weights(counts)
    np.testing.assert_allclose(drawn / drawn.sum(1, keepdims=True), 0.5, atol=1e-3)


def test_mixes_that_differ_by_chance_alone_are_left_alone():
    rng = np.random.default_rng(0)
    tables = [rng.multinomial([600, 150, 300], np.full(30, 1 / 30)) for _ in range(20)]
    weights = np.array([mixes.evening_weights(counts) for counts in tables])
    assert np.abs(weights - 1).mean() < 0.03


def test_rows_are_drawn_by_their_weights_and_within_their_groups():
    groups = np.arange(90) % 3
    data = jax.device_put(make_data(np.zeros((90, 1)), groups, 3))
    weights = np.where(np.arange(90) % 2, 1.0, 0.0) * (1 + groups)
    members = np.asarray(mixes.resampled(data, jax.device_put(weights)))
    assert groups[members].tolist() == sorted(groups)
    assert np.abs(np.bincount(members, minlength=90) - 2 * (weights > 0)).max() <= 1
    assert mixes.resampled(data, jax.numpy.ones(90)).tolist() == data.members.tolist()


def test_groups_that_hold_the_classes_unequally_are_drawn_as_if_alike():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1, 2], 1500)
    shares = np.array([[0.7, 0.2, 0.1], [0.1, 0.7, 0.2], [0.2, 0.1, 0.7]])
    labels = np.concatenate([rng.choice(3, 1500, p=mix) for mix in shares])
    x = (np.eye(3)[labels] + 0.1 * rng.normal(size=(4500, 3))).astype(np.float32)
    data = jax.device_put(make_data(x, groups, 3))
    members = np.asarray(mixes.members(jax.random.key(0), data.x, data, data, 3))
    drawn = [np.bincount(labels[rows]) / 1500 for rows in members.reshape(3, -1)]
    np.testing.assert_allclose(drawn, 1 / 3, atol=0.04)
