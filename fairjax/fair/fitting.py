"""`fit`: checks the input, prepares it, and hands it to the method that the config names."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array
from ml_collections import ConfigDict
from tqdm.auto import tqdm

from fairjax.fair import config as configuration
from fairjax.fair import defaults, equalized, monitor, pretrained, sampling, tabular, training
from fairjax.fair.baselines import dfc, kmeans
from fairjax.fair.features import FeaturePreprocessor
from fairjax.fair.model import AnyPreprocessor, Model
from fairjax.fair.preprocessing import Preprocessor, checked_inputs
from fairjax.metrics import categories


def fit(
    key: Array,
    x: Any,
    groups: Any,
    config: ConfigDict | Mapping[str, Any],
    *,
    progress: bool = False,
    log: monitor.Log | None = None,
) -> Model:
    """Learns clusters whose confidence is equal across groups, or those of a baseline.

    Args:
        key: The source of all randomness.
        x: A DataFrame; [n, p] vectors; or [n, h, w] or [n, h, w, c] images (0 to 255, or floats
            from 0 to 1). Every column of a DataFrame may become a feature, so drop any label.
        groups: [n] sensitive group of each row, as numbers or strings; or [n, attributes], whose
            combinations are the groups; or the names of those columns of the DataFrame.
        config: `default_config(k)` with any changes, or a dict of just the changes.
        progress: Show a progress bar on stderr.
        log: Called every `config.log_every` steps with the step, the phase and the mean losses.

    Raises:
        InputError: Before training starts, if the data or the config can't be used.
        DivergenceError: If the loss stops being finite.
    """
    inputs = checked_inputs(x)
    if isinstance(inputs, pd.DataFrame):
        inputs, groups = tabular.without_groups(inputs, groups)
    names, group_ids = categories.encode_groups(groups, len(inputs))
    categories.check_groups(names, np.bincount(group_ids))
    fields = defaults.resolve(config, inputs.shape, len(names))
    preprocessor = _fit_preprocessor(inputs, fields)
    model = functools.partial(
        Model, fields, tuple(names), preprocessor, sensitive=categories.column_names(groups)
    )
    prepared = preprocessor(inputs)

    start = _starting_point(key, prepared, fields)
    if fields["method"] not in configuration.DEEP_METHODS:
        return model(start["encoder"], start["centers"])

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
    return model(variables, centers)


def _fit_preprocessor(inputs: Any, fields: dict[str, Any]) -> AnyPreprocessor:
    if isinstance(inputs, pd.DataFrame):
        return tabular.TablePreprocessor.fit(inputs, fields["keep_ids"])
    if fields["features"] == "resnet50":
        return FeaturePreprocessor.fit(inputs, fields["image_size"], fields["resnet"])
    return Preprocessor.fit(inputs, fields["image_size"])


def _starting_point(key: Array, prepared: np.ndarray, fields: dict[str, Any]) -> training.Params:
    """The parameters that do not start at random."""
    if fields["method"] not in configuration.DEEP_METHODS or fields["encoder"] == "residual":
        projection, centers = kmeans.fit(key, prepared, fields["k"])
        return {"encoder": {"span": projection}, "centers": fields["embedding_radius"] * centers}
    if fields["encoder"] == "resnet50":
        weights = pretrained.load_resnet(fields["resnet"]["weights"])
        return {"encoder": {"backbone": weights["params"]}}
    return {}
