"""The benchmark image sets, each made of two groups."""

import importlib.util
from collections.abc import Callable

import numpy as np
from PIL import Image
from scipy import ndimage
from sklearn import datasets

from fairjax.data.dataset import Dataset
from fairjax.errors import InputError, suggest


def reversed_digits() -> Dataset:
    """scikit-learn's 1,797 digits of 8 x 8 pixels, and their color reversal. Needs no download."""
    digits = datasets.load_digits()
    images = np.round(digits.images * 255 / 16).astype(np.uint8)
    return _with_reversal(images[..., None], digits.target)


def reversed_mnist() -> Dataset:
    """MNIST's 60,000 training images, and their color reversal."""
    return _with_reversal(*_from_tfds("FairjaxMnist"))


def mnist_usps() -> Dataset:
    """The training images of MNIST (60,000) and of USPS (7,291, enlarged to 28 x 28)."""
    mnist, mnist_labels = _from_tfds("FairjaxMnist")
    usps, usps_labels = _from_tfds("FairjaxUsps")
    enlarged = [
        Image.fromarray(u[..., 0]).resize((28, 28), Image.Resampling.BILINEAR) for u in usps
    ]
    return Dataset(
        x=np.concatenate([mnist, np.array(enlarged)[..., None]]),
        groups=np.repeat(["mnist", "usps"], [len(mnist), len(usps)]),
        labels=np.concatenate([mnist_labels, usps_labels]),
    )


_BY_NAME: dict[str, Callable[[], Dataset]] = {
    make.__name__: make for make in (reversed_digits, reversed_mnist, mnist_usps)
}


def load(name: str) -> Dataset:
    """One of this module's data sets, by the name of its function."""
    if name not in _BY_NAME:
        raise InputError(f"There is no data set {name!r}. {suggest(name, _BY_NAME)}")
    return _BY_NAME[name]()


def blur_last_group(dataset: Dataset, sigma: float) -> Dataset:
    """Makes one group harder: a Gaussian blur of `sigma` pixels on the last group by name."""
    if not 0 <= sigma < np.inf:
        raise InputError(f"The blur is {sigma}. Give a width in pixels, zero or more.")
    groups = np.asarray(dataset.groups)
    rows = groups == np.unique(groups)[-1]
    blurred = ndimage.gaussian_filter(
        dataset.x[rows].astype(np.float32), sigma, mode="nearest", axes=(1, 2)
    )
    x = dataset.x.copy()
    x[rows] = blurred.round()
    return dataset._replace(x=x)


def _with_reversal(images: np.ndarray, labels: np.ndarray) -> Dataset:
    return Dataset(
        x=np.concatenate([images, 255 - images]),
        groups=np.repeat(["original", "reversed"], len(images)),
        labels=np.tile(labels, 2),
        origins=np.tile(np.arange(len(images)), 2),
    )


def _from_tfds(builder: str) -> tuple[np.ndarray, np.ndarray]:
    if importlib.util.find_spec("array_record") is None:
        raise InputError(
            "MNIST and USPS are stored with array_record, which runs on Linux only. Elsewhere, "
            "save the images as .npz and use `fairjax cluster`."
        )
    from fairjax.data import tfds_builders

    return tfds_builders.load(getattr(tfds_builders, builder)())
