"""`fit`, and `prepare` for those who write the loop themselves."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import optax
import pandas as pd
from jax import Array

from fairjax._runtime import stages, storage, workdirs
from fairjax.errors import InputError
from fairjax.fair import fitting, problems
from fairjax.fair.config import Config, checked, with_parts
from fairjax.fair.deep.method import Method, Term
from fairjax.fair.inputs.rows import Rows, checked_rows
from fairjax.fair.model import Model
from fairjax.fair.plan import resolve
from fairjax.fair.prediction import assign
from fairjax.fair.problems import Problem
from fairjax.fair.train.checkpoints import Checkpoints
from fairjax.fair.train.loop import Log
from fairjax.schema.declared import Names
from fairjax.schema.inference import carried_over
from fairjax.schema.table import Table


def fit(
    key: Array,
    x: Any,
    groups: Any,
    config: Config,
    *,
    progress: bool = False,
    log: Log | None = None,
    workdir: storage.PathLike | None = None,
    devices: Sequence[jax.Device] | None = None,
    encoder: Any = None,
    terms: Mapping[str, Term] | None = None,
    optimizer: optax.GradientTransformation | None = None,
    augment: Callable[[Array, Array], Array] | None = None,
    method: Method | str | None = None,
    features: Callable[[Array], Array] | str | None = None,
    fairness: str | None = None,
    min_ratio: float | None = None,
    min_size: int | None = None,
    use_group: bool | None = None,
    sample_weight: Any = None,
    schema: Any = None,
    text: Names = None,
    separately: bool | None = None,
    like: Model | None = None,
) -> Model:
    """Learns clusters whose confidence is equal across groups, balanced ones, or a baseline's.

    Args:
        key: The source of all randomness.
        x: A table (pandas, polars, Arrow or a dict of columns); [n, p] vectors, dense or sparse;
            a list of texts; [n, h, w] or [n, h, w, c] images (0 to 255, or floats from 0 to 1); or
            any sequence of pictures, such as a list of paths, a memmap, or a TFDS or Grain source.
            Every column of a table may become a feature, so drop any label.
        groups: [n] sensitive group of each row, as numbers or strings; or [n, attributes], whose
            combinations are the groups; or the names of those columns of the DataFrame; or
            [n, groups] probabilities. With None, it just clusters.
        config: `default_config(k)` with any changes, or a dict of just the changes.
        progress: Show the devices and a progress bar on stderr.
        log: Called every `config.log_every` steps with the step, the phase and the mean losses.
        workdir: Keeps checkpoints. The same call again goes on from the newest.
        devices: Each batch is split over these; by default all, on every host.
        encoder: A Linen or NNX module, called as `module(x, membership)` on prepared rows. What it
            returns is normalized and scaled to the embeddings.
        terms: Functions of `(outputs, hyper)` by name. Each is added to every step's loss, times
            the config's NAME_weight or else 1, and is logged by its name.
        optimizer: Takes the place of AdamW, and of its schedule.
        augment: `(key, batch)` to one random view of each prepared row, in place of ours.
        method: A method of the user's own. Like the encoder, it may also be a name.
        features: A frozen backbone: a JAX function from [n, h, w, c] images, from -0.5 to 0.5, to
            [n, p] vectors. Its results are cached on disk.
        fairness: "confidence" or "balance". It overrules the config's, as the next three do.
        min_ratio: For balance, the least ratio of two groups' rates of getting into a cluster. If
            that is not reached there is a warning, and `model.outcome` tells.
        min_size: The fewest of these rows in a cluster.
        use_group: Whether the model may read a row's group when it predicts.
        sample_weight: [n] survey weights, or the name of that column.
        schema: A file from `fairjax schema`, or its content. By default a table's is inferred.
        text: The table's columns of free text. A table that has nothing else needs no such name.
        separately: Balance and audit each sensitive attribute on its own, not their combinations.
        like: An earlier model. The fit starts from its clusters, and keeps their numbers and
            names, and its schema.

    Returns:
        The model, for `assign`, `examine` and `save`.

    Raises:
        InputError: Before training starts, if the data or the config can't be used, or are not
            those of the run in `workdir`.
        DivergenceError: If the loss stops being finite.

    >>> model = fair.fit(key, x, groups, {"k": 3, "steps": 20})
    >>> fair.assign(model, x[:5]).shape
    (5, 3)
    """
    config = with_parts(
        config,
        encoder=encoder,
        terms=terms,
        optimizer=optimizer,
        augment=augment,
        method=method,
        features=features,
    )
    config = checked(
        config,
        fairness=fairness,
        min_ratio=min_ratio,
        min_size=min_size,
        use_group=use_group,
        separately=separately,
    )
    if not jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key):
        key = jax.random.wrap_key_data(key)  # One from `jax.random.PRNGKey`.
    if like and len(like.centers) != config["k"]:
        raise InputError(f"The earlier model has {len(like.centers)} clusters. Give that k.")
    rows = checked_rows(x, groups, sample_weight, schema, config["separately"], text)
    if like and like.schema and schema is None and isinstance(rows.inputs, pd.DataFrame):
        rows = dataclasses.replace(rows, schema=carried_over(like.schema, Table.of(rows.inputs)))
    named = functools.partial(dataclasses.replace, names=like.names if like else ())
    with stages.shown(progress):
        problem = resumable(rows, config, workdir, like and assign(like, x, groups).argmax(1))
        if workdir is None:
            return named(fitting.run(key, problem, progress, log, None, devices))
        inputs = {"data": rows.describe(), "key": jax.random.key_data(key).tolist()}
        with workdirs.claim(workdir, problem.config, inputs, chosen=problem.chosen):
            checkpoints = Checkpoints(Path(workdir) / workdirs.CHECKPOINTS)
            return named(fitting.run(key, problem, progress, log, checkpoints, devices))


def prepare(x: Any, groups: Any, config: Config, *, key: Array | None = None) -> Problem:
    """Prepares what `fit` would run, for a loop of your own.

    Args:
        x: The rows, as for `fit`.
        groups: Their [n] groups, as for `fit`.
        config: The settings, as for `fit`. Parts come by `with_parts`.
        key: For the method's start on the host, such as k-means, whose result is `data.start`. By
            default it is `jax.random.key(config.seed)`.

    Returns:
        A problem, with the `trainer`, `data` and `hyper` of the run.

    >>> problem = fair.prepare(x, groups, {"k": 3})
    >>> state = jax.jit(problem.trainer.init)(key, problem.data)
    >>> state.params["centers"].shape
    (3, 3)
    """
    rows = checked_rows(x, groups, separately=checked(config)["separately"])
    return dataclasses.replace(resumable(rows, config, None), key=key)


def resumable(
    rows: Rows, config: Config, workdir: storage.PathLike | None, like: Any = None
) -> Problem:
    """Prepares a problem, with the open fields chosen as they were for any run in the workdir.

    Args:
        rows: Checked training data.
        config: As for `fit`.
        workdir: The folder of an earlier run, if there may be one.
        like: [n] each row's cluster under an earlier model, to start from.

    Returns:
        The problem.
    """
    earlier = workdirs.chosen_earlier(workdir)
    plan = resolve(config, rows.inputs, len(rows.group_names), earlier)
    return problems.prepare(rows, plan, like)
