import gzip
import subprocess
import sys

import numpy as np
import pytest

from fairjax.datasets import image_sets
from fairjax.errors import InputError

IMAGES = np.random.default_rng(0).integers(256, size=(5, 28, 28), dtype=np.uint8)
LABELS = np.array([3, 1, 4, 1, 5], np.uint8)


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


@pytest.fixture
def raw(tmp_path, monkeypatch):
    """A tiny MNIST and USPS in the publishers' layouts, with the test files unpacked."""
    usps = b"6.0000 " + b"-1.0000 " * 255 + b"1.0000 \n" + b"2" + b" 1" * 256 + b"\n"
    files = {
        "mnist/train-images-idx3-ubyte.gz": gzip.compress(idx(IMAGES)),
        "mnist/train-labels-idx1-ubyte.gz": gzip.compress(idx(LABELS)),
        "mnist/t10k-images-idx3-ubyte": idx(IMAGES[:2]),
        "mnist/t10k-labels-idx1-ubyte": idx(LABELS[:2]),
        "usps/zip.train.gz": gzip.compress(usps),
        "usps/zip.test": usps,
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    monkeypatch.setenv("FAIRJAX_RAW_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.quick
def test_records_come_back_whole_and_in_order(raw):
    reversal = image_sets.load("reversed_mnist")
    np.testing.assert_array_equal(reversal.x[..., 0], [*IMAGES, *(255 - IMAGES)])
    both = image_sets.load("mnist_usps")
    assert both.labels.tolist() == [*LABELS, 6, 2]
    assert both.groups.tolist() == ["mnist"] * 5 + ["usps"] * 2
    assert both.x[5:, [0, -1], -1, 0].tolist() == [[0, 255], [255, 255]]


def test_tensorflow_is_never_imported(raw):
    script = (
        "import sys; from fairjax.datasets import image_sets\n"
        "image_sets.mnist_usps(); assert 'tensorflow' not in sys.modules"
    )
    assert not subprocess.run(
        [sys.executable, "-c", script], check=True, stdout=subprocess.PIPE
    ).stdout


@pytest.mark.parametrize("name", ["mnist/train-images-idx3-ubyte.gz", "usps/zip.train.gz"])
def test_a_cut_off_or_missing_file_is_named_even_after_a_good_run(raw, name):
    image_sets.mnist_usps()
    (raw / name).write_bytes((raw / name).read_bytes()[:-1])
    with pytest.raises(InputError, match=f"{name} is cut off"):
        image_sets.mnist_usps()
    (raw / name).unlink()
    with pytest.raises(InputError, match=r"Put .* in \$FAIRJAX_RAW_DIR"):
        image_sets.mnist_usps()


def test_the_real_sets_have_their_published_counts(raw_dir):
    both = image_sets.mnist_usps()
    counts = {
        group: np.bincount(both.labels[both.groups == group]).tolist()
        for group in ("mnist", "usps")
    }
    assert counts == {
        "mnist": [5923, 6742, 5958, 6131, 5842, 5421, 5918, 6265, 5851, 5949],
        "usps": [1194, 1005, 731, 658, 652, 556, 664, 645, 542, 644],
    }
