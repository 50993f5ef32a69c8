"""From cells to a schema. This is the only code that may look at a whole column."""

from fairjax.schema.inference.settling import (
    all_typed,
    carried_over,
    categories_of,
    features_of,
    marks_in,
    read_by,
    settle,
    typed,
)
