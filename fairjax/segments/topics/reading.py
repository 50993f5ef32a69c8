"""From a private table to one vector for each row or person. Only a column's name is public."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax._runtime import stages
from fairjax.errors import InputError, note
from fairjax.fair.inputs.arrays import are_texts, checked_inputs
from fairjax.fair.inputs.texts import TextEncoder
from fairjax.schema import inference
from fairjax.schema.fields import USUAL_MISSING, Field, Schema
from fairjax.segments import people, reading
from fairjax.segments.topics import queries


class Source(NamedTuple):
    """All that is known of the rows without reading them.

    Attributes:
        field: The one column that is used: of the kind "text" or "vector".
        encoder: What embeds a text; None for vectors.
    """

    field: Field
    encoder: TextEncoder | None

    @property
    def schema(self) -> Schema:
        """The schema of a table that has only that column."""
        return Schema((self.field,))


def source_of(text: str | None, vector: str | None, text_encoder: str | None) -> Source:
    """Checks that exactly one column is named, and loads the encoder that a text needs."""
    if (text is None) == (vector is None):
        raise InputError("Name one column, with either --text or --vector.")
    if vector is not None and text_encoder is not None:
        raise InputError("--text-encoder is for --text, and vectors need none. Leave it out.")
    kind = "text" if vector is None else "vector"
    field = Field(str(vector if text is None else text), "feature", kind, missing=USUAL_MISSING)
    return Source(field, TextEncoder.of(text_encoder) if vector is None else None)


@stages.stage("Reading")
def private_vectors(x: Any, source: Source, person: str | None, one_row_each: bool) -> np.ndarray:
    """Reads and embeds the rows, each on its own. It spends no ε.

    Args:
        x: A table; a list of texts; or [n, d] vectors.
        source: The column, and its encoder.
        person: The column that tells people apart, if any. Only each one's first row is kept.
        one_row_each: Go on without `person`, though a column that looks like an id repeats.

    Returns:
        [n, d] the finite vectors of the rows that have a value.

    Raises:
        InputError: If no row has a value, vectors differ in size, or an id of people repeats.
    """
    name = source.field.name
    if are_texts(x) or (isinstance(x, np.ndarray) and x.ndim == 2):
        rows = checked_inputs(x)
        x = pd.DataFrame({name: [*rows] if isinstance(rows, np.ndarray) else rows.iloc[:, 0]})
    table = reading.checked_table(x, source.schema)
    table = people.one_row_each(table, source.schema, person, one_row_each)
    cells = inference.read_by(table, [source.field])[1][name]
    values = cells.dropna().tolist()
    if not values:
        raise InputError(f"In {table}, {name!r} has no {source.field.kind}. No ε was spent.")
    if len(values) < len(cells):
        note(f"For you alone: left out {len(cells) - len(values):,} row(s) with no {name!r}.")
    if source.encoder is None:
        return _stacked(values, name)

    limits.check("values", len(values) * source.encoder.network.width, "Once embedded, the table")
    if long := source.encoder.count_long(values):
        note(f"For you alone: {long:,} long text(s) are known by their beginning alone.")
    return source.encoder(values)


def _stacked(vectors: list[np.ndarray], name: str) -> np.ndarray:
    if not 2 <= len(vectors[0]) <= queries.MOST_WIDTH:
        raise InputError(
            f"The vectors in {name!r} have {len(vectors[0]):,} numbers. Give them 2 to "
            f"{queries.MOST_WIDTH:,}. No ε was spent."
        )
    return np.stack(vectors)
