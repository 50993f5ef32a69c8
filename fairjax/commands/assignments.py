"""Assigns a user's rows, and writes the file of their clusters."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairjax._runtime import outputs, stages, storage
from fairjax.datasets.user_files import Kept, UserData
from fairjax.errors import note, silenced
from fairjax.fair import Model
from fairjax.fair.prediction import assign, assign_values
from fairjax.metrics import categories


def renamed(kept: Kept | None, probabilities: int = 0, has_names: bool = False) -> Kept:
    """Renames the kept columns for the output, with a note for each name that changes.

    Args:
        kept: The user's columns, or None for none.
        probabilities: The number of clusters whose probabilities the output has.
        has_names: Whether the output has the clusters' names.

    Returns:
        The same columns, under names that a spreadsheet won't run as formulas. A name that clashes
        with another column of the output gets the prefix "kept_".
    """
    reserved = [*outputs.ASSIGNED, *outputs.REASONS, *_probability_names(probabilities)]
    reserved += [outputs.NAME] * has_names
    columns: dict[str, Sequence[str]] = {}
    for original, values in (kept or {}).items():
        name = storage.as_plain_text(original)
        while name.lower() in reserved or name in columns:
            name = f"kept_{name}"
        if name != original:
            note(f"The kept column {original!r} is written as {name!r}.")
        columns[name] = values
    return columns


def kept_names(names: Iterable[str]) -> list[str]:
    """Returns the names that `renamed` would give these columns, without any notes."""
    with silenced():
        columns = dict.fromkeys(names, ())
        return [*renamed(columns), *renamed(columns, has_names=True)]


@stages.stage("Assigning rows")
def assigned(model: Model, rows: UserData, are_read: bool = False) -> np.ndarray:
    """Assigns a user's rows to a model's clusters.

    Args:
        model: The trained model.
        rows: The rows.
        are_read: Whether the rows came from `for_model`, so that a table needs no second reading.

    Returns:
        [n, k] probabilities. A row with no value in any feature gets NaN, with a note.
    """
    if are_read and model.schema:
        probs = assign_values(model, rows.x, rows.groups)
    else:
        probs = assign(model, rows.x, rows.groups)
    is_blank = are_blank(rows.x)
    if is_blank.any():
        note(f"{is_blank.sum():,} row(s) have no value in any feature, and get no cluster.")
    return np.where(is_blank[:, None], np.nan, probs)


def are_blank(x: Any) -> np.ndarray:
    """[n] whether each row has no value in any feature. An image is never blank."""
    if x.ndim != 2 or x.shape[1] == 0:
        return np.zeros(len(x), bool)
    return np.asarray(pd.isna(x).all(axis=1))


@stages.stage("Writing the assignments")
def write(
    path: Path,
    probs: np.ndarray,
    kept: Kept,
    probabilities: bool = False,
    names: Sequence[str] = (),
) -> None:
    """Writes a CSV file with each row's number, cluster, confidence and kept cells.

    Args:
        path: The file to write.
        probs: [n, k] probabilities. A row of NaN gets no cluster and no confidence.
        kept: The user's columns, from `renamed`.
        probabilities: Also write the probability of every cluster, after the confidence.
        names: The clusters' names, if they have any. They stand before the kept columns.
    """
    clusters = categories.likeliest(probs)
    if names:
        kept = {
            outputs.NAME: ["" if pd.isna(cluster) else names[cluster] for cluster in clusters],
            **kept,
        }
    figures = {"confidence": probs.max(axis=1)}
    if probabilities:
        figures |= dict(zip(_probability_names(probs.shape[1]), probs.T, strict=True))
    figure_columns = (
        (None if np.isnan(value) else value for value in column) for column in figures.values()
    )
    kept_columns = (map(storage.as_plain_text, values) for values in kept.values())
    lines = zip(range(len(probs)), clusters, *figure_columns, *kept_columns, strict=True)
    storage.write_csv(path, [*outputs.ASSIGNED[:2], *figures, *kept], lines)


def _probability_names(k: int) -> list[str]:
    return [outputs.PROBABILITY.format(cluster) for cluster in range(k)]
