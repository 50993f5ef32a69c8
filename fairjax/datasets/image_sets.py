"""The benchmark image sets, and any other that TFDS has prepared."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image
from sklearn import datasets

from fairjax.datasets import raw, table_sets
from fairjax.datasets.dataset import Dataset, subsample
from fairjax.errors import InputError, suggest
from fairjax.images import sources
from fairjax.images.pixels import white

# In place of a group feature, this name pairs each image with its color reversal.
REVERSAL = "reversal"


def reversed_digits() -> Dataset:
    """Loads scikit-learn's 1,797 digits of 8 x 8 pixels, and their color reversal, offline."""
    digits = datasets.load_digits()
    images = np.round(digits.images * 255 / 16).astype(np.uint8)
    return _with_reversal(images[..., None], digits.target)


def reversed_mnist() -> Dataset:
    """Loads MNIST's 60,000 training images, and their color reversal."""
    images, labels = raw.mnist()
    return _with_reversal(images[..., None], labels)


def mnist_usps() -> Dataset:
    """Loads the training images of MNIST (60,000) and of USPS (7,291, enlarged to 28 x 28)."""
    mnist, mnist_labels = raw.mnist()
    usps, usps_labels = raw.usps()
    enlarged = [
        Image.fromarray(image).resize((28, 28), Image.Resampling.BILINEAR) for image in usps
    ]
    return Dataset(
        x=np.concatenate([mnist, np.array(enlarged)])[..., None],
        groups=np.repeat(["mnist", "usps"], [len(mnist), len(usps)]),
        labels=np.concatenate([mnist_labels, usps_labels]),
    )


def office31() -> Dataset:
    """Loads photographs of 31 kinds of object, with the domain (Amazon or Webcam) as the group."""
    return raw.office31()


def mtfl() -> Dataset:
    """Loads MTFL's training faces, with glasses as the group and gender as the label."""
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
    """Loads a benchmark image set, or a prepared TFDS set.

    Args:
        name: A key of `BY_NAME`, or a TFDS set's name. The other arguments apply only to TFDS.
        data_dir: Where the set was prepared; by default TFDS's usual places.
        split: The split to read.
        image: The feature that holds the images.
        group: The feature that holds the groups. With "reversal", the two groups are the images
            and their color reversals.
        label: The feature that holds the classes, or "" for none.
        max_rows: If given, only the rows that `subsample` would keep are read.

    Returns:
        The data set, with [n, h, w, c] images.

    Raises:
        InputError: If the set, the split or a feature is unknown, or the files can't be read.
    """
    if name in BY_NAME:
        return BY_NAME[name]()
    from fairjax.datasets import tfds_sources  # TFDS is slow to import.

    builder = tfds_sources.find(name, data_dir)
    if builder is None:
        known = [*BY_NAME, *table_sets.BY_NAME]
        raise InputError(
            f"There is no data set or file {name!r}. {suggest(name, known)} A TFDS set must be "
            "prepared first, under $TFDS_DATA_DIR or config.data.data_dir."
        )
    known_groups = [*tfds_sources.feature_names(builder), REVERSAL]
    if group not in known_groups:
        raise InputError(
            f"{name} has no feature {group!r} for config.data.group. {suggest(group, known_groups)}"
        )
    is_reversal = group == REVERSAL
    features = [image] if is_reversal else [image, group]
    if label:
        features.append(label)

    # With reversal, the rows are numbered through all the originals and then all the reversals.
    num_records = tfds_sources.size(builder, split)
    rows = np.arange(2 * num_records if is_reversal else num_records)
    if max_rows is not None:
        rows = subsample(Dataset(x=rows, groups=None), max_rows).x
    records, record_of_row = np.unique(rows % num_records, return_inverse=True)
    arrays = tfds_sources.read(builder, split, *features, rows=records)
    columns = dict(zip(features, arrays, strict=True))
    if not is_reversal:
        return Dataset(columns[image], columns[group], columns.get(label), rows=rows)
    doubled = _with_reversal(columns[image], columns.get(label))
    is_reversed = rows >= num_records
    return doubled.take(record_of_row + len(records) * is_reversed)._replace(rows=rows)


def _with_reversal(images: Any, labels: np.ndarray | None) -> Dataset:
    """The images as one group, followed by their color reversals as another."""

    def picture(row: int) -> np.ndarray:
        return images[row] if row < len(images) else white(images) - images[row - len(images)]

    if isinstance(images, np.ndarray):
        both: Any = np.concatenate([images, white(images) - images])
    else:
        both = sources.of_records(picture, 2 * len(images))
    return Dataset(
        x=both,
        groups=np.repeat(["original", "reversed"], len(images)),
        labels=None if labels is None else np.tile(labels, 2),
        origins=np.tile(np.arange(len(images)), 2),
    )
