"""Numbers as people and spreadsheets write them, with either decimal mark. A column at a time."""

import string
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairjax.errors import InputError

_GAPS = " '\u2019\xa0\u202f\u2009"
_CURRENCY = "(?:[$€£¥₹]|US\\$|USD|EUR|GBP|CHF)"
_BLANKS = ("", "?", "-", "--", "—", "–", ".", "na", "n/a", "n.a.", "nan", "null", "none", "\\n")
_MARKS = {None: None, ".": ".", "point": ".", ",": ",", "comma": ","}
STATA_MISSING = tuple(f".{letter}" for letter in string.ascii_lowercase)
_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?")


def _pattern(mark: str, other: str) -> str:
    thousands = f"[1-9][0-9]{{0,2}}(?:[{other}{_GAPS}][0-9]{{3}})+"
    lakhs = f"[1-9][0-9]?(?:[{other}][0-9]{{2}})+[{other}][0-9]{{3}}"
    whole = f"(?:[0-9]+|{thousands}|{lakhs})"
    return f"[+-]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class Readings(NamedTuple):
    """A column's [n] values under each decimal mark; NaN where a text is no number under it."""

    point: np.ndarray
    comma: np.ndarray

    @property
    def is_number(self) -> np.ndarray:
        """[n] whether a text is a number under either mark."""
        return ~np.isnan(self.point) | ~np.isnan(self.comma)

    @property
    def is_ambiguous(self) -> np.ndarray:
        """[n] whether the marks give two different numbers, as they do for 1,500."""
        return np.abs(self.point - self.comma) > 0

    @property
    def votes(self) -> int:
        """How many more texts can only have a decimal point than can only have a decimal comma."""
        return int(np.isnan(self.comma).sum() - np.isnan(self.point).sum())

    def contradict(self, mark: str) -> bool:
        """Whether some text needs a mark to be read, and most others speak against this one."""
        return bool(self.is_ambiguous.any() and self.votes and (self.votes > 0) != (mark == "."))

    def under(self, mark: str) -> np.ndarray:
        """[n] values, with the ambiguous ones read by `mark`."""
        first, second = (self.point, self.comma) if mark == "." else (self.comma, self.point)
        return np.where(np.isnan(first), second, first)


def decimal_mark(given: str | None) -> str | None:
    """The mark that a user names, as "." or ","."""
    if given not in _MARKS:
        raise InputError(f"decimal is {given!r}. Give 'point' or 'comma'.")
    return _MARKS[given]


def written(number: float) -> str:
    """Text that reads back as this very number, whichever the decimal mark is."""
    text = repr(float(number)).removesuffix(".0")
    # A last zero tells 1.234 from a thousand and more.
    return text + "0" * (text[-4:-3] == "." and "e" not in text)


def is_blank(texts: pd.Series) -> np.ndarray:
    """[n] whether each text is one of the ways to write that a number is missing."""
    return texts.str.lower().isin((*_BLANKS, *_SPREADSHEET_ERRORS, *STATA_MISSING)).to_numpy(bool)


def without_bounds(texts: pd.Series) -> pd.Series:
    """The numbers of top-coded and censored values, such as 90+ and <5. Other texts stay."""
    return texts.str.replace(r"^[<>≤≥]=? ?([0-9.,]+)$|^([0-9.,]+) ?\+$", r"\1\2", regex=True)


def read(texts: pd.Series) -> Readings:
    """Reads stripped texts such as 1e+05, 1 234,5, (12.50), $3 and 45%."""
    codes, distinct = pd.factorize(texts)
    bare = pd.Series(distinct, dtype=texts.dtype)
    # Most columns hold only words or only counts, and are spared the passes below.
    if not bare.str.contains("[0-9\uff01-\uff19]").any():
        return Readings(*np.full((2, len(codes)), np.nan))
    if bare.str.fullmatch("[0-9]{1,15}").all():
        counts = bare.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
        return Readings(counts[codes], counts[codes])
    factors = np.ones(len(bare))
    if not bare.str.fullmatch("[0-9.,eE+-]*").all():
        if bare.str.contains("[\uff01-\uff19]").any():  # Full-width digits.
            bare = bare.str.normalize("NFKC")
        bare = bare.str.replace("\u2212", "-").str.replace("^'", "", regex=True)
        bare = bare.str.replace(f"[{_GAPS}]*{_CURRENCY}[{_GAPS}]*", "", regex=True)
        factors = np.where(bare.str.endswith("%"), 0.01, 1.0)
        bare = bare.str.replace(f"[{_GAPS}]*%$", "", regex=True)
        bare = bare.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    bare = bare.str.replace("^([0-9][0-9.,]*)-$", r"-\1", regex=True)

    def under(mark: str, other: str) -> np.ndarray:
        digits = bare.where(bare.str.fullmatch(_PATTERNS[mark]), "nan")
        digits = digits.str.replace(f"[+]?[{other}{_GAPS}]", "", regex=True).str.replace(mark, ".")
        values = digits.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan) * factors
        return np.where(np.isfinite(values), values, np.nan)[codes]

    return Readings(under(".", ","), under(",", "."))
