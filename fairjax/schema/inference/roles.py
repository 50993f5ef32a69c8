"""Which typed columns don't describe a person, and so are no features unless they are named."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.schema import columns
from fairjax.schema.table import ROWS_AS_EVIDENCE
from fairjax.schema.values import kind_of

FREE_TEXT = "free text, which needs embedding as vectors"

_FEW = 20  # With no more distinct values than this, a column is no identifier.
_ID_NAME = re.compile(
    r"(^| )(id|uuid|guid|id ?(no|nr|num|number|code)|seqn|serial|respondent)$|^id |^unnamed: \d+$"
    r"|^index$|^(resp(ondent|onse)?|case|cust(omer)?|user|client|patient|subject|person|hh|row|p)id$"
)
# Whole numbers under these names are ids though they repeat, as they do in a panel.
_UNIT_NAME = re.compile(
    r"(subj(ect)?|participant|patient|student|person|individual|customer|employee|household|family"
    r"|firm|case|obs) ?(no|nr|num|number)?|nr|.*[a-z]id"
)
_WORD_IN_ID = re.compile(r"([ao]|fl?u|liqu|ac|lip|cov|sol|val|hum|rap|[gb]r|\b[bkm])id$")
_SERIAL_NAME = re.compile(r"(^| )(no\.?|nr\.?|num|number|key|code|row|#|phone)$|[a-z]id$")
_ACCOUNT_NAME = re.compile(
    r"(^| )((acc(oun)?t?|card|policy|member(ship)?|contract|cust(omer)?|client|passport|licen[cs]e"
    r"|invoice|order|(tele)?phone|mobile|social security|tax|record)"
    r" ?(no\.?|nr\.?|nbr|num|number|#)"
    r"|iban|ssn|mrn)$|^(account|acct|(tele)?phone|mobile)$"
)
_PERSON_NAME = re.compile(
    r"(^| )((sur|fore|nick|vor|nach|first ?|last ?|middle ?|given ?|family ?|full ?|maiden ?)names?"
    r"|[fl]name|pr[eé]nom|apellidos?|cognome)$"
)
# These may also name a product or a place, of which there are few.
_ANY_NAME = re.compile(
    r"((cust(omer)?|client|employee|patient|student|member|person|contact|user|respondent) ?)?name"
    r"|nom|nombre"
)
_PROSE = (
    "\\S+\\s+\\S+\\s+\\S+\\s+\\S|[\u0e00-\u0e7f\u3040-\u9fff]{8}"  # Or a script with no spaces.
)
_SURVEY_WEIGHT = re.compile(
    r"(^| )(sampl?(e|ing)?|survey|final|fnl|per(s|son|sonal)?|household|hh|design|case|psp"
    r"|pop(ulation)?|base|raked?|replicate|expansion|analy(sis|tic)|(post ?)?strat\w*)"
    r" ?(weights?|wgh?t|wt)( ?\d+)?$|(^| )(d|p|a|an|f|i) ?weights?( ?\d+)?$|^weight w\d|^ipw$"
)
# Such as wtssall or asecwt; but lwt, the last weight, is a body's.
_SHORT_WEIGHT = re.compile(r"(^| )wt(ss|mec|int|f|sa|dr)|[a-z] ?wt ?\d*$|. ?wgh?t|wgh?t.")
_BODY = re.compile(r"body|brain|birth|^b ?w|baby|kg|lb|gram|pound|net |gross|curb|loss|gain|change")
_DESIGN = re.compile(
    r"\w{0,4}(psu|ssu)|(\w+ )?(stratum|strata)( \w+)?|v?strat|sdmvstra|fpc|(primary )?sampling unit"
    r"|(sampling|inclusion|selection) prob(ability)?|interviewer( \w+)?|collector id"
)
_COLLECTION = re.compile(
    r"(.* )?time ?stamp|inw\w{1,4}|duration \(in seconds\)|(date|time|day|year) of (the )?interview"
    r"|(interview|survey|response|submission|completion|recorded|export|extract) ?"
    r"(date|time|start|end|duration|length|year|month|day)( time)?|(submitted|recorded)( at| on)?"
)
# What survey tools add to each response.
_PARADATA = re.compile(
    r"progress|finished|status|location (lat|long)itude|distribution channel|user language"
)
_OWN_DATE = re.compile(
    r"join|birth|dob|hire|sign|regist|since|enrol|open|creat|first|last|purchase|order|admi|due"
)
_ANY_DATE = re.compile(r"((start|end)(ed)? ?)?(date|time)?( ?time)?( at)?")


def unusable(values: pd.Series) -> str | None:
    """Why no feature can be made of a column, if none can."""
    if values.isna().all():
        return "has no value"
    if kind_of(values) != "category":
        return None
    sample = values.dropna().head(ROWS_AS_EVIDENCE).astype(str)
    is_varied = sample.nunique() > min(max(len(sample) / 4, 5), 100)
    if is_varied and sample.str.contains(_PROSE).mean() > 0.5:
        return FREE_TEXT
    is_rare = values.value_counts().max() < limits.LEAST_SHOWN
    return f"no value has {limits.LEAST_SHOWN} rows" if is_rare else None


def unwanted(values: pd.Series, names: Iterable[str]) -> str | None:
    """Why a column is no feature, unless it is named as one. `names` are the table's columns."""
    kind, name = kind_of(values), columns.words(values.name)
    if kind == "vector":
        present = values.dropna()
        return "never varies" if all(np.array_equal(v, present.iloc[0]) for v in present) else None
    others = [*map(columns.words, names)] if name == "prob" or _PARADATA.fullmatch(name) else []
    is_design = _DESIGN.fullmatch(name) or (name == "prob" and any(map(_DESIGN.fullmatch, others)))
    reasons = {
        "a survey weight": kind == "number" and _is_weight(name, values.dropna()),
        "survey design": is_design or "response id" in others,
        "a time of collection": _COLLECTION.fullmatch(name) or _are_times(name, values),
        "a person's name": kind == "category" and _are_names(name, values),
        "an identifier": _is_identifier(name, values),
        "never varies": values.nunique(dropna=kind != "category") < 2,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def names_an_id(name: str) -> bool:
    """Whether a column's `columns.words` say that it tells people or things apart."""
    is_unit = _UNIT_NAME.fullmatch(name) and not _WORD_IN_ID.search(name)
    return bool(
        is_unit
        or _ID_NAME.search(name)
        or _ACCOUNT_NAME.search(name)
        or "email" in name.replace(" ", "")
    )


def _is_weight(name: str, values: pd.Series) -> bool:
    if _BODY.search(name) or (values < 0).any():
        return False
    if _SURVEY_WEIGHT.search(name):
        return True
    # Under any other name the values must bear it out. They have a mean of about one, or they count
    # people and vary far more than bodies do.
    off_one = abs(values.mean() - 1) if (values % 1).any() else np.inf
    is_wide = values.quantile(0.99) > 8 * values[values > 0].quantile(0.01)
    if _SHORT_WEIGHT.search(name):
        return bool(off_one < 0.15 or is_wide)
    if not re.search(r"weight|wgh?t|wt(\b|\d)|gewicht|poids|peso", name):
        return False
    if " " in name:
        return bool(off_one < 0.02)
    return bool(off_one < 0.15 or (is_wide and values.median() > 300))


def _are_times(name: str, values: pd.Series) -> bool:
    """Fieldwork is over in about a year, and its dates have a time of day or a bare name."""
    if kind_of(values) != "date" or _OWN_DATE.search(name):
        return False
    has_times = (values != values.dt.normalize())[values.notna()].mean() > 0.5
    is_brief = values.max() - values.min() < pd.Timedelta(days=500)
    return bool(is_brief and (has_times or _ANY_DATE.fullmatch(name)))


def _are_names(name: str, values: pd.Series) -> bool:
    is_varied = values.nunique() > _FEW
    return bool(_PERSON_NAME.search(name) or (is_varied and _ANY_NAME.fullmatch(name)))


def _is_identifier(name: str, values: pd.Series) -> bool:
    distinct, count, kind = values.nunique(), values.count(), kind_of(values)
    says_id = _ID_NAME.search(name) or _ACCOUNT_NAME.search(name)
    if says_id and (distinct > _FEW or distinct == count):
        return True
    if kind == "category":
        return distinct > count / 2 if distinct > _FEW else distinct == count > 5
    if kind != "number":
        return False
    numbers = values.dropna().astype(float)
    if numbers.abs().min() >= 2**53:  # So long that they may be rounded to a few values.
        return True
    if distinct <= _FEW:
        return False
    is_named = _UNIT_NAME.fullmatch(name) and not _WORD_IN_ID.search(name)
    # Among so many whole numbers in so short a range, a measure would have had ten ties.
    is_serial = np.ptp(numbers) < max(1.2 * count, count**2 / 20) or _SERIAL_NAME.search(name)
    return bool((is_named or (is_serial and distinct == count)) and (numbers % 1 == 0).all())
