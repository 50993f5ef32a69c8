"""Finds the columns that don't describe a person, and so are features only if the user names them.

The patterns of names match a column's `columns.words`: lower case, with a space between words.
"""

import re
import shlex
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.errors import InputError
from fairjax.schema import columns
from fairjax.schema.fields import Field
from fairjax.schema.inference import kinds
from fairjax.schema.table import ROWS_AS_EVIDENCE, Table
from fairjax.schema.values import kind_of

NO_VALUE = "has no value"
FREE_TEXT = "free text, which --text would take by its meaning"

_FEW = 20  # A column with no more distinct values than this is an identifier only if none repeats.
_MOST_NUMBERED_GROUPS = 12

# Identifiers.
_ID_NAME = re.compile(
    r"(^| )(id|uuid|guid|id ?(no|nr|num|number|code)|seqn|serial|respondent)$|^id |^unnamed: \d+$"
    r"|^index$|^(resp(ondent|onse)?|case|cust(omer)?|user|client|patient|subject|person|hh|row|p)id$"
)
# Whole numbers under these names are ids even if they repeat, as they do in a panel.
_UNIT_NAME = re.compile(
    r"(subj(ect)?|participant|patient|student|person|individual|customer|employee|household|family"
    r"|firm|case|obs) ?(no|nr|num|number)?|nr|.*[a-z]id"
)
# Ordinary words that end in "id", such as paid, fluid and acid.
_WORD_ENDING_IN_ID = re.compile(r"([ao]|fl?u|liqu|ac|lip|cov|sol|val|hum|rap|[gb]r|\b[bkm])id$")
# Whole numbers under these names are ids if none repeats.
_SERIAL_NAME = re.compile(r"(^| )(no\.?|nr\.?|num|number|key|code|row|#|phone)$|[a-z]id$")
_ACCOUNT_NAME = re.compile(
    r"(^| )((acc(oun)?t?|card|policy|member(ship)?|contract|cust(omer)?|client|passport|licen[cs]e"
    r"|invoice|order|(tele)?phone|mobile|social security|tax|record)"
    r" ?(no\.?|nr\.?|nbr|num|number|#)"
    r"|iban|ssn|mrn)$|^(account|acct|(tele)?phone|mobile)$"
)

# People's names, and free text.
_PERSON_NAME = re.compile(
    r"(^| )((sur|fore|nick|vor|nach|first ?|last ?|middle ?|given ?|family ?|full ?|maiden ?)names?"
    r"|[fl]name|pr[eé]nom|apellidos?|cognome)$"
)
# These may also be the names of products or places, but then the column has few distinct values.
_ANY_NAME = re.compile(
    r"((cust(omer)?|client|employee|patient|student|member|person|contact|user|respondent) ?)?name"
    r"|nom|nombre"
)
# Four words, or eight characters of a script that has no spaces.
_PROSE = "\\S+\\s+\\S+\\s+\\S+\\s+\\S|[\u0e00-\u0e7f\u3040-\u9fff]{8}"

# Survey weights and survey design.
_SURVEY_WEIGHT = re.compile(
    r"(^| )(sampl?(e|ing)?|survey|final|fnl|per(s|son|sonal)?|household|hh|design|case|psp"
    r"|pop(ulation)?|base|raked?|replicate|expansion|analy(sis|tic)|(post ?)?strat\w*)"
    r" ?(weights?|wgh?t|wt)( ?\d+)?$|(^| )(d|p|a|an|f|i) ?weights?( ?\d+)?$|^weight w\d|^ipw$"
)
# Such as wtssall or asecwt. These need more evidence, since lwt, for one, is a body weight.
_SHORT_WEIGHT = re.compile(r"(^| )wt(ss|mec|int|f|sa|dr)|[a-z] ?wt ?\d*$|. ?wgh?t|wgh?t.")
_ANY_WEIGHT = re.compile(r"weight|wgh?t|wt(\b|\d)|gewicht|poids|peso")
_PHYSICAL_WEIGHT = re.compile(
    r"body|brain|birth|^b ?w|baby|kg|lb|gram|pound|net |gross|curb|loss|gain|change"
)
_DESIGN = re.compile(
    r"\w{0,4}(psu|ssu)|(\w+ )?(stratum|strata)( \w+)?|v?strat|sdmvstra|fpc|(primary )?sampling unit"
    r"|(sampling|inclusion|selection) prob(ability)?|interviewer( \w+)?|collector id"
)

# When and how the rows were collected.
_COLLECTION_TIME = re.compile(
    r"(.* )?time ?stamp|inw\w{1,4}|duration \(in seconds\)|(date|time|day|year) of (the )?interview"
    r"|(interview|survey|response|submission|completion|recorded|export|extract) ?"
    r"(date|time|start|end|duration|length|year|month|day)( time)?|(submitted|recorded)( at| on)?"
)
# What survey tools add to each response.
_PARADATA = re.compile(
    r"progress|finished|status|location (lat|long)itude|distribution channel|user language"
)
# Dates in a person's life, and names that don't say what a date is the date of.
_PERSONAL_DATE = re.compile(
    r"join|birth|dob|hire|sign|regist|since|enrol|open|creat|first|last|purchase|order|admi|due"
)
_GENERIC_DATE = re.compile(r"((start|end)(ed)? ?)?(date|time)?( ?time)?( at)?")


def unusable(values: pd.Series) -> str | None:
    """Tells why a column can't be a feature, even if the user names it as one.

    Args:
        values: [n] the column's values, once read.

    Returns:
        The reason, or None if the column is usable.
    """
    if values.isna().all():
        return NO_VALUE
    if kind_of(values) != "category":
        return None
    sample = values.dropna().head(ROWS_AS_EVIDENCE).astype(str)
    is_varied = sample.nunique() > min(max(len(sample) / 4, 5), 100)
    if is_varied and sample.str.contains(_PROSE).mean() > 0.5:
        return FREE_TEXT
    if values.value_counts().max() < limits.LEAST_SHOWN:
        return f"no value has {limits.LEAST_SHOWN} rows"
    return None


def unwanted(values: pd.Series, names: Iterable[str]) -> str | None:
    """Tells why a column is not a feature, unless the user names it as one.

    Args:
        values: [n] the column's values, once read, under the column's name. Some must be present.
        names: The names of all the table's columns.

    Returns:
        The reason, such as "an identifier", or None if the column describes a person.
    """
    kind = kind_of(values)
    if kind == "vector":
        vectors = values.dropna()
        is_constant = all(np.array_equal(vector, vectors.iloc[0]) for vector in vectors)
        return "never varies" if is_constant else None
    name = columns.words(values.name)
    if kind == "number" and _is_survey_weight(name, values):
        return "a survey weight"
    if _is_survey_design(name, names):
        return "survey design"
    if _COLLECTION_TIME.fullmatch(name) or (kind == "date" and _are_fieldwork_dates(name, values)):
        return "a time of collection"
    if kind == "category" and _are_peoples_names(name, values):
        return "a person's name"
    if _is_identifier(name, values):
        return "an identifier"
    if values.nunique(dropna=kind != "category") < 2:  # A missing category counts as one more.
        return "never varies"
    return None


def check_no_measure(table: Table, field: Field, groups: pd.Series) -> None:
    """Refuses groups that are the many values of a number, such as ages in years.

    Args:
        table: The rows.
        field: The settled field of the groups.
        groups: [n] its values.

    Raises:
        InputError: With the advice to cut the number into bands.
    """
    if groups.nunique() <= _MOST_NUMBERED_GROUPS or kinds.infer(table, field.name) != "number":
        return
    numbers = pd.to_numeric(groups.astype(str), errors="coerce").dropna()
    cut = f"{numbers.median():.2g}" if len(numbers) else "40"
    raise InputError(
        f"{field.name!r} is a number with {groups.nunique():,} values, and each would be a group "
        f"too small to judge. Cut it into bands, as with --bands "
        f"{shlex.quote(f'{field.name}={float(cut):g}')}; or if its values are codes, give "
        f"--categorical {shlex.quote(field.name)}."
    )


def names_an_id(name: str) -> bool:
    """Whether a name, as `columns.words`, says that its column tells people or things apart."""
    return _is_unit_name(name) or _is_id_name(name) or "email" in name.replace(" ", "")


def _is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name) or _ACCOUNT_NAME.search(name))


def _is_unit_name(name: str) -> bool:
    return bool(_UNIT_NAME.fullmatch(name)) and not _WORD_ENDING_IN_ID.search(name)


def _is_survey_weight(name: str, values: pd.Series) -> bool:
    may_be = any(names.search(name) for names in (_SURVEY_WEIGHT, _SHORT_WEIGHT, _ANY_WEIGHT))
    if not may_be or _PHYSICAL_WEIGHT.search(name) or (values < 0).any():
        return False
    values = values.dropna()
    if _SURVEY_WEIGHT.search(name):
        return True
    # Under any other name, the values must bear it out. Survey weights either have a mean of about
    # one, or they count people and vary far more than body weights do.
    distance_from_one = abs(values.mean() - 1) if (values % 1).any() else np.inf
    varies_widely = values.quantile(0.99) > 8 * values[values > 0].quantile(0.01)
    if _SHORT_WEIGHT.search(name):
        return bool(distance_from_one < 0.15 or varies_widely)
    if " " in name:  # The other words probably say what is weighed.
        return bool(distance_from_one < 0.02)
    return bool(distance_from_one < 0.15 or (varies_widely and values.median() > 300))


def _is_survey_design(name: str, all_names: Iterable[str]) -> bool:
    """Whether a column describes the sampling or the survey tool, given the table's other names."""
    if name != "prob" and not _PARADATA.fullmatch(name):
        return bool(_DESIGN.fullmatch(name))
    # Names such as "status" and "prob" describe a person, except in a survey tool's export. Beside
    # strata or sampling units, "prob" is also the probability of selection.
    other_names = [columns.words(other) for other in all_names]
    is_tool_export = "response id" in other_names
    return is_tool_export or (name == "prob" and any(map(_DESIGN.fullmatch, other_names)))


def _are_fieldwork_dates(name: str, values: pd.Series) -> bool:
    """Fieldwork is over in about a year, and its dates have a time of day or a generic name."""
    if _PERSONAL_DATE.search(name):
        return False
    has_times = (values != values.dt.normalize())[values.notna()].mean() > 0.5
    is_brief = values.max() - values.min() < pd.Timedelta(days=500)
    return bool(is_brief and (has_times or _GENERIC_DATE.fullmatch(name)))


def _are_peoples_names(name: str, values: pd.Series) -> bool:
    is_varied = values.nunique() > _FEW
    return bool(_PERSON_NAME.search(name) or (is_varied and _ANY_NAME.fullmatch(name)))


def _is_identifier(name: str, values: pd.Series) -> bool:
    num_distinct = values.nunique()
    num_rows = values.count()
    never_repeats = num_distinct == num_rows
    if _is_id_name(name) and (num_distinct > _FEW or never_repeats):
        return True
    kind = kind_of(values)
    if kind == "category":
        if num_distinct > _FEW:
            return num_distinct > num_rows / 2
        return never_repeats and num_rows > 5
    if kind != "number":
        return False

    numbers = values.dropna().astype(float)
    if numbers.abs().min() >= 2**53:  # Ids so long that floats may round them to a few values.
        return True
    if num_distinct <= _FEW or not (numbers % 1 == 0).all():
        return False
    if _is_unit_name(name):
        return True
    # Serial numbers nearly fill their range. Or else the range is so short that n measurements
    # would have had n² / (2 · range) > 10 ties.
    is_dense = np.ptp(numbers) < max(1.2 * num_rows, num_rows**2 / 20)
    return bool(never_repeats and (is_dense or _SERIAL_NAME.search(name)))
