"""review.csv: a sample of rows for someone to label, which `fairjax audit` takes back."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairjax._runtime import storage
from fairjax.datasets.user_files import Kept, UserData
from fairjax.errors import InputError, note
from fairjax.metrics import categories, review, weights
from fairjax.schema import columns
from fairjax.schema.declared import Declared
from fairjax.schema.table import Table

_FIRST = ("row", "cluster")
_LAST = ("weight", "label")


def check(count: int | None, rows: UserData, k: int) -> None:
    """Refuses a sample that could not have a row of each group in each cluster."""
    if count is None:
        return
    cells = k * len(categories.encode_groups(rows.groups, len(rows.x))[0])
    if count < cells:
        raise InputError(
            f"--review is {count}, and it draws from each group in each cluster. Give at least "
            f"{cells}; 200 is usual."
        )


def write(path: Path, rows: UserData, probs: np.ndarray, kept: Kept, count: int, seed: int) -> None:
    """Draws the rows, and writes them with an empty column for their labels.

    Args:
        path: The file to write.
        rows: The user's data.
        probs: [n, k] their assignments. A row of NaN is never drawn.
        kept: The user's columns, from `assignments.renamed`.
        count: How many rows to draw.
        seed: For the draw.
    """
    placed = np.flatnonzero(~np.isnan(probs[:, 0]))
    clusters = probs.argmax(1)
    groups = categories.encode_groups(rows.groups, len(probs))[1]
    rng = np.random.default_rng(seed)
    places, stands_for = review.draw(rng, clusters[placed], groups[placed], count)
    drawn = placed[places]
    if len(drawn) < count:
        note(f"There are only {len(drawn):,} rows to review, so {path.name} has them all.")
    stands_for = stands_for * weights.checked(rows.weights, len(probs))[drawn]

    cells: dict[str, Any] = dict(zip(_FIRST, (drawn, clusters[drawn]), strict=True))
    sensitive = _sensitive_columns(rows.groups)
    for name, values in [
        *sensitive.items(),
        *(part for part in kept.items() if part[0] not in sensitive),
    ]:
        name = storage.as_plain_text(name)
        while name.lower() in (*_FIRST, *_LAST) or name in cells:
            name = f"kept_{name}"
        cells[name] = [storage.as_plain_text(values[row]) for row in drawn]
    cells |= dict(zip(_LAST, (stands_for.round(4), [""] * len(drawn)), strict=True))
    storage.write_csv(path, [*cells], zip(*cells.values(), strict=True))


def with_its_columns(table: Table, declared: Declared) -> Declared:
    """Names a review.csv's weights and labels. Without its weights, every share is wrong."""
    names = [columns.plain(name) for name in table.frame]
    if declared.schema or not {*_FIRST, *_LAST} <= {*names}:
        return declared
    weight, label = _LAST
    if declared.label is None and not table.texts(table.find(label)).str.strip().astype(bool).any():
        raise InputError(f"{table} has no labels yet. Write each row's true class under {label!r}.")
    return declared._replace(weight=declared.weight or weight, label=declared.label or label)


def _sensitive_columns(groups: Any) -> dict[str, list[str]]:
    if groups is None:
        return {}
    frame = pd.DataFrame(categories.as_columns(groups)).rename(columns={0: "group"})
    return {
        str(name): categories.as_text(values).replace(columns.MISSING, "").tolist()
        for name, values in frame.items()
    }
