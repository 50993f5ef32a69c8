"""The `data` section of an experiment's config, and the three splits that it describes."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict, FieldReference
from ml_collections.config_dict import placeholder

from fairjax._runtime import hosts
from fairjax.datasets import image_sets, table_sets, user_files
from fairjax.datasets.dataset import (
    Dataset,
    blur_last_group,
    subsample,
    with_binary_labels,
    with_imbalance,
    with_spoiled_groups,
)
from fairjax.errors import InputError, name_of, note
from fairjax.fair.inputs.arrays import checked_inputs
from fairjax.io import tables
from fairjax.metrics import categories
from fairjax.schema import containers
from fairjax.schema.declared import Declared

_PAPER_SHARES = (0.64, 0.16, 0.2)  # Of training, validation and test.

# Every repetition splits the same rows, so these draws do not follow the experiment's seed.
_SAMPLING_SEED = 0


class Splits(NamedTuple):
    """Three disjoint parts of a data set."""

    train: Dataset
    validation: Dataset
    test: Dataset


def split(
    dataset: Dataset, seed: int, shares: tuple[float, ...] | None = None, fold: int = 0
) -> Splits:
    """Splits a data set at random, and never parts rows of one origin.

    Args:
        dataset: The whole set.
        seed: Draws the split.
        shares: The shares of training, validation and test; by default the paper's.
        fold: Moves the split along by this many test parts. With one seed and the paper's shares,
            folds 0 to 4 test every row once.

    Returns:
        The three parts, shuffled and without their origins.

    Raises:
        InputError: If the shares are not three positive numbers that add up to 1.
    """
    shares = shares or _PAPER_SHARES
    if len(shares) != 3 or min(shares) <= 0 or not np.isclose(sum(shares), 1):
        raise InputError(f"The shares are {shares}. Give three above zero that add up to 1.")
    rng = np.random.default_rng(seed)
    origins = np.arange(len(dataset.x)) if dataset.origins is None else dataset.origins
    distinct, origin_of_row = np.unique(origins, return_inverse=True)
    # The origins are spread evenly around a circle, which each fold turns by one test part.
    positions = (rng.permutation(len(distinct)) + 0.5) / len(distinct)
    part_of_origin = np.digitize((positions + fold * shares[2]) % 1, np.cumsum(shares[:2]))
    part_of_row = part_of_origin[origin_of_row]
    rows = (rng.permutation(np.flatnonzero(part_of_row == part)) for part in range(3))
    return Splits(*(dataset._replace(origins=None).take(part) for part in rows))


def default_config(name: Any) -> ConfigDict:
    """Makes the `data` section of a config, which names the data and how to change it.

    Args:
        name: One of our sets; a prepared TFDS set; the path of a table, an .npz or a folder of
            pictures; or a function that returns `(x, groups)` or `(x, groups, labels)`.

    Returns:
        A locked section, with the data left as it comes.
    """
    config = ConfigDict()
    config.name = name_of(name) if callable(name) else str(name)
    config.load = FieldReference(name if callable(name) else None, object)
    config.binary = False  # Two classes: digits 0-4 against 5-9. It needs k = 2.
    config.imbalance = placeholder(float)  # One group has this many times the upper classes.
    config.exclusive = False  # Under an imbalance, an image or its reversal is kept, never both.
    config.max_rows = placeholder(int)  # A random sample of this many.
    config.blur = 0.0  # Pixels of Gaussian blur on one group, to open a confidence gap.
    config.group_missing = 0.0  # The share of the training rows whose group is taken away,
    config.group_noise = 0.0  # and the share that get another. The audit has the true groups.
    config.split_seed = placeholder(int)  # Draws the split; the run's seed by default.
    config.shares = placeholder(tuple)  # Of training, validation and test: (0.64, 0.16, 0.2).
    config.fold = 0  # Moves the split along by this many test parts, for cross-validation.

    # For a table or a TFDS set.
    config.group = "group"  # A column, or a feature such as "attributes/Eyeglasses"; or "reversal".
    config.label = "label"  # "" for none.
    config.schema = placeholder(str)  # A file from `fairjax schema`, in place of those two.
    config.data_dir = placeholder(str)  # $TFDS_DATA_DIR or ~/tensorflow_datasets by default.
    config.split = "train"
    config.image = "image"
    return config.lock()


def load(config: ConfigDict) -> Splits:
    """Loads, changes and splits the data set that an experiment's config names.

    Args:
        config: An experiment's config, with a `data` section and a `seed`.

    Returns:
        The training, validation and test parts.

    Raises:
        InputError: If the config names no data set, or its settings contradict each other.
    """
    if "data" not in config:
        raise InputError("The config names no data set. Start from one such as mnist_usps.py.")
    seed = split_seed(config)
    if seed < 0:
        raise InputError(f"config.data.split_seed is {seed}. Give 0 or more.")
    if config.data.binary and config.get("k", 2) != 2:
        raise InputError(
            f"config.data.binary leaves two classes, which can match only two of {config.k} "
            "clusters. Set config.k to 2."
        )
    if jax.process_count() > 1:  # Hosts may share a cache, so the first fills it alone.
        hosts.on_first(lambda: len(whole(config.data).x))
    shares = config.data.get("shares")
    fold = config.data.get("fold", 0)
    splits = split(change(whole(config.data), config.data), seed, shares, fold)
    missing = config.data.get("group_missing", 0.0)
    wrong = config.data.get("group_noise", 0.0)
    return splits._replace(train=with_spoiled_groups(splits.train, missing, wrong, seed))


def split_seed(config: ConfigDict) -> int:
    """The seed that draws an experiment's split."""
    return config.seed if config.data.split_seed is None else config.data.split_seed


def change(dataset: Dataset, config: ConfigDict) -> Dataset:
    """Relabels, samples and blurs a loaded set.

    Args:
        dataset: From `whole`.
        config: The `data` section.

    Returns:
        The changed set, which is the same for every seed of an experiment.
    """
    if config.binary:
        dataset = with_binary_labels(dataset)
    if config.imbalance is not None:
        imbalance = config.imbalance
        exclusive = config.exclusive
        dataset = with_imbalance(dataset, imbalance, config.max_rows, _SAMPLING_SEED, exclusive)
    if config.max_rows is not None and config.max_rows < len(dataset.x):
        dataset = subsample(dataset, config.max_rows, _SAMPLING_SEED)
    return blur_last_group(dataset, config.blur) if config.blur else dataset


def whole(config: ConfigDict) -> Dataset:
    """Loads a data set as it comes, before any change or split.

    Args:
        config: The `data` section.

    Returns:
        The set from the section's function, or else the set or file of the section's name.

    Raises:
        InputError: If the data came from a function that this config no longer holds.
    """
    name = config.name
    path = Path(config.name)
    if callable(config.get("load")):
        return _from_user_data(user_files.UserData(*config.load()))
    if config.get("load"):
        raise InputError(
            f"The data came from the function {name}. Use the config file that has it."
        )
    if name in table_sets.BY_NAME:
        return table_sets.BY_NAME[name]()
    if name not in image_sets.BY_NAME and name and path.exists():
        is_table = tables.is_table(path)
        columns = Declared(config.group, config.label or None) if is_table else Declared()
        declared = Declared(schema=config.schema) if config.get("schema") else columns
        return _from_user_data(user_files.for_training(path, declared))
    options = {field: config[field] for field in ("data_dir", "split", "image", "group", "label")}
    return image_sets.load(name, **options, max_rows=None if config.imbalance else config.max_rows)


def _from_user_data(rows: user_files.UserData) -> Dataset:
    """Checks a user's rows, and makes a data set of them."""
    x, groups, labels = containers.aligned(x=rows.x, groups=rows.groups, labels=rows.labels)
    if groups is None:
        raise InputError("An experiment needs groups, and these data have none. Add them.")
    x = checked_inputs(x)
    names, codes = categories.encode_groups(groups, len(x))
    if labels is not None:
        classes = categories.encode_labels(labels, len(x))
        labels = classes if classes.min() >= 0 else np.where(classes < 0, np.nan, classes)
    if rows.schema:
        rows.schema.tell()
    if rows.weights is not None:
        note("An experiment counts every row alike, and ignores the weights.")
    return Dataset(x, np.array(names)[codes], labels, schema=rows.schema)


def described(config: ConfigDict) -> dict[str, Any]:
    """Turns a `data` section into plain JSON, with a function's name in place of the function."""
    return config.to_dict() | {"load": config.get("load") and config.name}
