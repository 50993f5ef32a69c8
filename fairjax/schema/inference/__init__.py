"""Infers a schema from cells. This is the only code that may look at a whole column.

settling.py    the entry points, which combine the steps below
flags.py       what the user's flags and schema file say of each column
kinds.py       whether a column holds numbers, dates, categories and so on
spellings.py   its decimal mark, order of day and month, and century
missing.py     the codes by which it says that a value is missing
roles.py       whether it describes a person, and so is a feature
drafts.py      the file that `fairjax schema` writes, with suggested bounds and categories
standard.py    the strictest Frictionless type under which all its cells are valid
"""

from fairjax.schema.inference.flags import marks_in
from fairjax.schema.inference.settling import (
    all_typed,
    carried_over,
    categories_of,
    features_of,
    read_by,
    settle,
    typed,
)
