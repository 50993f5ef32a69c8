"""Sets of pictures that are larger than the sample on the devices."""

import collections
import os
import subprocess
import sys

import grain
import jax
import numpy as np
import pytest
from PIL import Image

from fairjax import fair, io
from fairjax.errors import InputError
from fairjax.fair.train.stream import Stream
from fairjax.images import decoding, lazy
from fairjax.io.arrays import read_npz

pytestmark = pytest.mark.long

KEY = jax.random.key(0)
PIXELS = np.random.default_rng(0).integers(128, size=(300, 8, 8, 3), dtype=np.uint8)
GROUPS = np.repeat(["a", "b"], [200, 100])
# Each group has its own color, so that learning to tell them apart ends at once.
PIXELS[GROUPS == "a", ..., 0] += 128
PIXELS[GROUPS == "b", ..., 1] += 128
CONFIG = {"k": 3, "steps": 20, "batch_size": 16, "width": 16, "sample_size": 64, "log_every": 2}
CONFIG |= {"estimate_mixes": False, "unequal_sizes": False}

ON_FOUR_DEVICES = """
import re, jax, numpy as np
from fairjax import fair
from fairjax.fair.train import sharding

pixels = np.random.default_rng(0).integers(256, size=(300, 8, 8, 3), dtype=np.uint8)
config = {"k": 3, "steps": 3, "batch_size": 16, "width": 16, "sample_size": 64, "recipe": "paper"}
key = jax.random.key(0)
for queue in 0, 16:
    problem = fair.prepare(pixels, np.arange(300) % 2, config | {"sinkhorn_queue": queue})
    arguments = problem.trainer, key, problem.host_data, problem.hyper
    phase = problem.trainer.phases[-1]
    losses = []
    for count in 1, 4:
        job = sharding.place(*arguments, jax.devices()[:count], problem.stream)
        state = job.enter(phase, problem.trainer.init(key, problem.host_data))
        with job.batches(0) as batches:
            batch = next(batches)
        program = jax.jit(lambda *given: job.step(phase, *given)).lower(state, batch).compile()
        losses.append(program(state, batch)[1]["loss"])
    np.testing.assert_allclose(*losses, rtol=1e-3)
    assert batch.pixels.dtype == np.uint8
    assert {shard.data.shape[0] for shard in batch.pixels.addressable_shards} == {4}
    text = program.as_text()
    collectives = re.findall(r" (?:all-[a-z-]+|collective-permute|reduce-scatter)[(].*", text)
    assert collectives and "while/body" in text
    print(sum("/while/" in line for line in collectives))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for number, (pixels, group) in enumerate(zip(PIXELS, GROUPS, strict=True)):
        (folder / group).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(folder / group / f"{number:03}.png")
    return folder


@pytest.fixture(scope="module")
def expected():
    return fair.assign(fair.fit(KEY, PIXELS, GROUPS, CONFIG), PIXELS)


@pytest.fixture
def decodes(monkeypatch):
    counts = collections.Counter()
    decode = decoding.decode
    monkeypatch.setattr(
        decoding, "decode", lambda path, *rest: counts.update([path]) or decode(path, *rest)
    )
    return counts


@pytest.mark.parametrize("kind", ["folder", "paths", "bytes", "memmap", "grain", "npz"])
def test_every_kind_of_source_gives_the_same_model(kind, folder, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(lazy, "MOST_IN_MEMORY", 100)
    paths = sorted(folder.rglob("*.png"))
    np.save(tmp_path / "x.npy", PIXELS)
    np.savez(tmp_path / "x.npz", groups=GROUPS, x=PIXELS)
    x = {
        "folder": io.read_pictures(folder).x,
        "paths": [*map(str, paths)],
        "bytes": [path.read_bytes() for path in paths],
        "memmap": np.load(tmp_path / "x.npy", mmap_mode="r"),
        "grain": grain.MapDataset.source([{"image": pixels} for pixels in PIXELS]),
        "npz": read_npz(tmp_path / "x.npz")[0],
    }[kind]
    assert kind != "npz" or isinstance(x, np.memmap)
    np.testing.assert_array_equal(fair.assign(fair.fit(KEY, x, GROUPS, CONFIG), x), expected)


def test_a_resumed_stream_ends_with_the_same_bits(folder, expected, tmp_path, request):
    x = io.read_pictures(folder).x
    for step in 6, 14:
        with pytest.raises(ZeroDivisionError):
            crash = lambda record, step=step: 1 / (record["step"] - step)  # noqa: E731
            fair.fit(KEY, x, GROUPS, CONFIG, workdir=tmp_path, log=crash)
    request.getfixturevalue("must_resume")
    model = fair.fit(KEY, x, GROUPS, CONFIG, workdir=tmp_path)
    np.testing.assert_array_equal(fair.assign(model, x), expected)
    with pytest.raises(InputError, match="checksum"):
        fair.fit(KEY, x.take(np.arange(300)[::-1]), GROUPS, CONFIG, workdir=tmp_path)


def test_pictures_outside_the_sample_are_trained_on(expected):
    changed = PIXELS.copy()
    problem = fair.prepare(PIXELS, GROUPS, CONFIG)
    outside = np.setdiff1d(np.arange(300), problem.host_data.sampled_rows)
    assert len(outside) > 200
    changed[outside] //= 2
    assert not np.allclose(fair.assign(fair.fit(KEY, changed, GROUPS, CONFIG), PIXELS), expected)


def test_a_loop_over_the_problems_batches_gives_what_fit_gives(expected):
    problem = fair.prepare(PIXELS, GROUPS, CONFIG)
    state = problem.trainer.init(KEY, problem.data)
    batches = problem.batches()
    for phase in problem.trainer.phases:
        state = phase.enter(KEY, state, problem.data, problem.hyper)
        for _ in range(phase.steps):
            state, _ = phase.step(KEY, state, next(batches), problem.hyper)
    model = problem.model(problem.trainer.finish(state, problem.data, problem.hyper))
    np.testing.assert_allclose(fair.assign(model, PIXELS), expected, atol=1e-3)


@pytest.mark.parametrize("in_turn", [False, True])
def test_an_epoch_takes_every_picture_once(in_turn):
    groups = np.repeat([0, 1], [200, 100])
    stream = Stream(PIXELS, groups, None, 20, in_turn)
    steps = 20 if in_turn else 15
    counts = np.bincount(np.concatenate([stream.rows(step) for step in range(steps)]))
    np.testing.assert_array_equal(counts, 1 + groups * in_turn)
    assert stream.rows(steps).tolist() != stream.rows(0).tolist()


@pytest.mark.parametrize("views", [0, 2])
def test_frozen_features_decode_each_picture_once_for_each_view(folder, decodes, views):
    def features(images):
        return images.reshape(len(images), -1)[:, views : views + 20]

    config = {"k": 3, "steps": 2, "batch_size": 16, "width": 16, "cached_views": views}
    x = io.read_pictures(folder).x
    fair.assign(fair.fit(KEY, x, GROUPS, config, features=features), x)
    assert len(decodes) == 300 and max(decodes.values()) == 1 + views


def test_four_devices_split_each_batch_and_the_sinkhorn_loop_holds_no_collective():
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    output = subprocess.check_output([sys.executable, "-c", ON_FOUR_DEVICES], env=env, text=True)
    assert output.split() == ["0", "0"]
