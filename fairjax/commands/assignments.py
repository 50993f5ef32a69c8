"""Assigns a user's rows, and writes the file of their clusters."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairjax._runtime import outputs, stages, storage
from fairjax.datasets.user_files import Kept, UserData
from fairjax.errors import note, silenced
from fairjax.fair import Model
from fairjax.fair.prediction import assign, assign_values
from fairjax.schema.cells import TEXT
from fairjax.schema.numerals import as_arrow

_ROWS_AT_ONCE = 1 << 16
_NEEDS_CARE = r'^[^\pL\pN]|[,"\r\n]'  # It may be a formula, or need quotes.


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
        probs = np.where(is_blank[:, None], np.nan, probs)
    return probs


def are_blank(x: Any) -> np.ndarray:
    """[n] whether each row has no value in any feature. An image is never blank."""
    if x.ndim != 2 or x.shape[1] == 0:
        return np.zeros(len(x), bool)
    return np.asarray(pd.isna(x).all(axis=1))


@stages.stage("Writing the assignments")
def write(
    file: BinaryIO,
    probs: np.ndarray,
    kept: Kept,
    probabilities: bool = False,
    names: Sequence[str] = (),
    first_row: int = 0,
) -> None:
    """Writes the lines of a CSV file with each row's number, cluster, confidence and kept cells.

    Args:
        file: Where to write.
        probs: [n, k] probabilities. A row of NaN gets no cluster and no confidence.
        kept: The user's columns, from `renamed`.
        probabilities: Also write the probability of every cluster, after the confidence.
        names: The clusters' names, if they have any. They stand before the kept columns.
        first_row: The number of the first row. The header goes before row 0.
    """
    is_blank = np.isnan(probs[:, 0])
    clusters = pa.array(probs.argmax(1), mask=is_blank)
    figures = (
        pa.array(first_row + np.arange(len(probs))),
        clusters,
        pa.array(probs.max(1), mask=is_blank),
    )
    columns = dict(zip(outputs.ASSIGNED, figures, strict=True))
    for cluster, name in enumerate(_probability_names(probs.shape[1] * probabilities)):
        columns[name] = pa.array(probs[:, cluster], mask=is_blank)
    if names:
        columns[outputs.NAME] = _as_cells(names).take(clusters)
    columns |= {name: _as_cells(values) for name, values in kept.items()}
    if first_row == 0:
        file.write(f"{','.join(map(_quoted, columns))}\n".encode())
    for start in range(0, len(probs), _ROWS_AT_ONCE):
        cells = [
            column[start : start + _ROWS_AT_ONCE].cast(pa.large_string())
            for column in columns.values()
        ]
        lines = pc.binary_join_element_wise(*cells, _large(","), null_handling="replace")
        text = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), _large("\n"))
        file.writelines([text[0].as_buffer(), b"\n"])


def _large(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def _as_cells(texts: Sequence[str]) -> pa.Array:
    """A user's texts as CSV. Arrow's own writer would put quotes around every one of them."""
    cells = as_arrow(pd.Series(texts, dtype=TEXT))
    needs_care = pc.match_substring_regex(cells, _NEEDS_CARE)
    careful = [
        _quoted(storage.as_plain_text(text)) for text in cells.filter(needs_care).to_pylist()
    ]
    return pc.replace_with_mask(cells, needs_care, pa.array(careful, cells.type))


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if re.search('[,"\r\n]', text) else text


def _probability_names(k: int) -> list[str]:
    return [outputs.PROBABILITY.format(cluster) for cluster in range(k)]
