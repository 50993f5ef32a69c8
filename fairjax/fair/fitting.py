"""`fit`: checks the input, prepares it, and hands it to the method that the config names."""

import functools
import warnings
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax import Array
from ml_collections import ConfigDict
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from fairjax.errors import FairjaxWarning, InputError
from fairjax.fair import config as configuration
from fairjax.fair import defaults, equalized, monitor, pretrained, sampling, training
from fairjax.fair.baselines import dfc, kmeans
from fairjax.fair.features import FeaturePreprocessor
from fairjax.fair.model import Model
from fairjax.fair.preprocessing import Preprocessor, checked_inputs
from fairjax.metrics import categories

_MAX_GROUPS = 64
_SMALL_GROUP = 20


def fit(
    key: Array,
    x: ArrayLike,
    groups: ArrayLike,
    config: ConfigDict | Mapping[str, Any],
    *,
    progress: bool = False,
    log: monitor.Log | None = None,
) -> Model:
    """Learns clusters whose confidence is equal across groups, or those of a baseline.

    Args:
        key: The source of all randomness.
        x: [n, p] vectors, or [n, h, w] or [n, h, w, c] images (0 to 255, or floats from 0 to 1).
        groups: [n] sensitive group of each row, as numbers or strings; or [n, attributes], whose
            combinations are the groups.
        config: `default_config(k)` with any changes, or a dict of just the changes.
        progress: Show a progress bar on stderr.
        log: Called every `config.log_every` steps with the step, the phase and the mean losses.

    Raises:
        InputError: Before training starts, if the data or the config can't be used.
        DivergenceError: If the loss stops being finite.
    """
    inputs = checked_inputs(x)
    names, group_ids = categories.encode_groups(groups, len(inputs))
    _check_groups(names, np.bincount(group_ids))
    fields = defaults.resolve(config, inputs.shape, len(names))
    preprocessor: Preprocessor | FeaturePreprocessor
    if fields["features"] == "resnet50":
        preprocessor = FeaturePreprocessor.fit(inputs, fields["image_size"], fields["resnet"])
    else:
        preprocessor = Preprocessor.fit(inputs, fields["image_size"])
    prepared = preprocessor(inputs)

    start = _starting_point(key, prepared, fields)
    if fields["method"] not in configuration.DEEP_METHODS:
        return Model(fields, tuple(names), preprocessor, start["encoder"], start["centers"])

    structure, hyper = configuration.split(fields, preprocessor.shape, len(names))
    data_key, train_key = jax.random.split(key)
    data = sampling.make_data(data_key, prepared, group_ids, len(names))
    train: Any = equalized.train
    if fields["method"] == "dfc":
        train = functools.partial(dfc.train, weights=dfc.Weights(**fields["dfc"]))
    with tqdm(total=structure.steps, disable=not progress, unit="step", mininterval=1) as bar:
        report = monitor.Monitor(bar, fields["log_every"], log)
        variables, centers = train(train_key, data, start, hyper, structure, report)
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((variables, centers))):
        raise monitor.diverged("The weights", structure.steps)
    return Model(fields, tuple(names), preprocessor, variables, centers)


def _starting_point(key: Array, prepared: np.ndarray, fields: dict[str, Any]) -> training.Params:
    """The parameters that do not start at random."""
    if fields["method"] not in configuration.DEEP_METHODS or fields["encoder"] == "residual":
        projection, centers = kmeans.fit(key, prepared, fields["k"])
        return {"encoder": {"span": projection}, "centers": fields["embedding_radius"] * centers}
    if fields["encoder"] == "resnet50":
        weights = pretrained.load_resnet(fields["resnet"]["weights"])
        return {"encoder": {"backbone": weights["params"]}}
    return {}


def _check_groups(names: list[Any], sizes: np.ndarray) -> None:
    if len(names) < 2:
        raise InputError(
            f"Every row is in the group {names[0]!r}, so there is nothing to equalize. Give two "
            "groups or more."
        )
    if len(names) > _MAX_GROUPS:
        raise InputError(
            f"There are {len(names)} distinct groups, and the limit is {_MAX_GROUPS}. Merge "
            "groups, or put a continuous attribute into bands."
        )
    if sizes.min() < _SMALL_GROUP:
        warnings.warn(
            f"The group {names[sizes.argmin()]!r} has only {sizes.min()} row(s), so its clusters "
            "and fairness figures will be unreliable.",
            FairjaxWarning,
            stacklevel=3,
        )
