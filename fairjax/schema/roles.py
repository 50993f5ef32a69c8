"""Which typed columns can't describe a row: those that name it, and those that hold prose."""

import re

import pandas as pd

from fairjax.schema import columns
from fairjax.schema.kinds import kind_of
from fairjax.schema.table import ROWS_AS_EVIDENCE

_FEW = 20  # With no more distinct values than this, a column is no identifier.
_ID_NAME = re.compile(r"(^| )(id|uuid|guid)$|^id |^unnamed: \d+$|^index$")
_SERIAL_NAME = re.compile(r"(^| )(no\.?|nr\.?|num|number|key|code|row|#|phone)$|[a-z]id$")
_PROSE = (
    "\\S+\\s+\\S+\\s+\\S+\\s+\\S|[\u0e00-\u0e7f\u3040-\u9fff]{8}"  # Some scripts have no spaces.
)


def is_identifier(values: pd.Series) -> bool:
    """Whether a column names its rows rather than describes them."""
    if (kind := kind_of(values)) == "vector":
        return False
    name = columns.plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(values.name)))
    distinct, count = values.nunique(), values.count()
    if _ID_NAME.search(name) and (distinct > _FEW or distinct == count):
        return True
    if kind == "category":
        return distinct > count / 2 if distinct > _FEW else distinct == count > 5
    if kind == "date" or distinct < count or distinct <= _FEW:
        return False
    numbers = values.dropna().astype(float)
    is_serial = numbers.max() - numbers.min() < 1.2 * count or _SERIAL_NAME.search(name)
    return bool(is_serial and (numbers % 1 == 0).all())


def is_free_text(values: pd.Series) -> bool:
    """Whether a column holds sentences, too many different ones to be categories."""
    if kind_of(values) != "category" or values.dtype == "category":
        return False
    sample = values.dropna().head(ROWS_AS_EVIDENCE)
    is_varied = sample.nunique() > min(max(len(sample) / 4, 5), 100)
    return bool(is_varied and sample.str.contains(_PROSE).mean() > 0.5)
