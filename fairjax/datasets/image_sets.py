"""The benchmark image sets, and any other that TFDS has prepared."""

from collections.abc import Callable

import numpy as np
from PIL import Image
from sklearn import datasets

from fairjax.datasets import raw, table_sets
from fairjax.datasets.dataset import Dataset, subsample
from fairjax.errors import InputError, suggest
from fairjax.images import white

REVERSAL = "reversal"


def reversed_digits() -> Dataset:
    """scikit-learn's 1,797 digits of 8 x 8 pixels, and their color reversal. Needs no download."""
    digits = datasets.load_digits()
    images = np.round(digits.images * 255 / 16).astype(np.uint8)
    return _with_reversal(images[..., None], digits.target)


def reversed_mnist() -> Dataset:
    """MNIST's 60,000 training images, and their color reversal."""
    images, labels = raw.mnist()
    return _with_reversal(images[..., None], labels)


def mnist_usps() -> Dataset:
    """The training images of MNIST (60,000) and of USPS (7,291, enlarged to 28 x 28)."""
    mnist, mnist_labels = raw.mnist()
    usps, usps_labels = raw.usps()
    enlarged = [Image.fromarray(u).resize((28, 28), Image.Resampling.BILINEAR) for u in usps]
    return Dataset(
        x=np.concatenate([mnist, np.array(enlarged)])[..., None],
        groups=np.repeat(["mnist", "usps"], [len(mnist), len(usps)]),
        labels=np.concatenate([mnist_labels, usps_labels]),
    )


def office31() -> Dataset:
    """Photographs of 31 kinds of object, with the domain (Amazon or Webcam) as the group."""
    return raw.office31()


def mtfl() -> Dataset:
    """MTFL's training faces, with glasses as the group and gender as the label."""
    return raw.mtfl()


BY_NAME: dict[str, Callable[[], Dataset]] = {
    make.__name__: make for make in (reversed_digits, reversed_mnist, mnist_usps, office31, mtfl)
}


def load(
    name: str,
    *,
    data_dir: str | None = None,
    split: str = "train",
    image: str = "image",
    group: str = "group",
    label: str = "label",
    max_rows: int | None = None,
) -> Dataset:
    """One of this module's data sets by the name of its function, or else a prepared TFDS set.

    The other arguments are for a TFDS set: where it is, and which split and features to read.
    The group "reversal" joins the images with their color reversal, and the label "" reads none.
    With `max_rows`, only the rows that `subsample` would keep are read.
    """
    if name in BY_NAME:
        return BY_NAME[name]()
    from fairjax.datasets import tfds_sources

    if (builder := tfds_sources.find(name, data_dir)) is None:
        known = [*BY_NAME, *table_sets.BY_NAME]
        raise InputError(
            f"There is no data set or file {name!r}. {suggest(name, known)} A TFDS set must be "
            "prepared first, under $TFDS_DATA_DIR or config.data.data_dir."
        )
    if group not in (*(known := tfds_sources.feature_names(builder)), REVERSAL):
        raise InputError(
            f"{name} has no feature {group!r} for config.data.group. "
            f"{suggest(group, [*known, REVERSAL])}"
        )
    wanted = [image, *([group] if group != REVERSAL else []), *([label] if label else [])]
    n = tfds_sources.size(builder, split)
    numbers = np.arange(n * (1 + (group == REVERSAL)))
    numbers = numbers if max_rows is None else subsample(Dataset(numbers, None), max_rows).x
    rows, origins = np.unique(numbers % n, return_inverse=True)
    columns = dict(zip(wanted, tfds_sources.read(builder, split, *wanted, rows=rows), strict=True))
    if group != REVERSAL:
        return Dataset(columns[image], columns[group], columns.get(label), rows=numbers)
    both = _with_reversal(columns[image], columns.get(label))
    return both.take(origins + len(rows) * (numbers >= n))._replace(rows=numbers)


def _with_reversal(images: np.ndarray, labels: np.ndarray | None) -> Dataset:
    return Dataset(
        x=np.concatenate([images, white(images) - images]),
        groups=np.repeat(["original", "reversed"], len(images)),
        labels=None if labels is None else np.tile(labels, 2),
        origins=np.tile(np.arange(len(images)), 2),
    )
