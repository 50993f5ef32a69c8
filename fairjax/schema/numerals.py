"""Numbers as people and spreadsheets write them, with either decimal mark.

Texts are read an array at a time, by Arrow's elementwise kernels, so none affects another.
"""

import string
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairjax.errors import InputError

_GAPS = " '\u2019\xa0\u202f\u2009"
CURRENCY_SIGNS = "$€£¥₹₩"
_CURRENCY = f"[{_GAPS}]*(?:US\\$|[{CURRENCY_SIGNS}]|USD|EUR|GBP|CHF)[{_GAPS}]*"
_BLANKS = ("", "?", "-", "--", "—", "–", ".", "na", "n/a", "n.a.", "nan", "null", "none", "\\n")
_MARKS = {None: None, ".": ".", "point": ".", ",": ",", "comma": ","}
STATA_MISSING = tuple(f".{letter}" for letter in string.ascii_lowercase)
_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?")
BLANKS = (*_BLANKS, *_SPREADSHEET_ERRORS, *STATA_MISSING)  # Ways to write that there is no number.
BOUND = r"^[<>≤≥]=? ?([0-9.,]+)$|^([0-9.,]+) ?\+$"  # Top-coded or censored, as 90+ and <5 are.

# The numbers by which surveys say that a value is missing, such as -9, 88, 998 and 99.9.
CODES = (
    *(-digit for digit in range(1, 10)),
    *range(7, 10),
    *(int("9" * n + last) for n in range(1, 12) for last in "6789"),
    *(-int("9" * n + last) for n in range(1, 12) for last in "123456789"),
    *(sign * int(digit * n) for n in range(2, 12) for digit in "678" for sign in (1, -1)),
    *(
        sign * float(f"{'9' * n}.{'9' * m}")
        for n in range(1, 9)
        for m in (1, 2, 3)
        for sign in (1, -1)
    ),
)

Texts: TypeAlias = pd.Series | pa.Array


def _pattern(mark: str, other: str) -> str:
    thousands = f"[1-9][0-9]{{0,2}}(?:[{other}{_GAPS}][0-9]{{3}})+"
    lakhs = f"[1-9][0-9]?(?:[{other}][0-9]{{2}})+[{other}][0-9]{{3}}"
    whole = f"(?:[0-9]+|{thousands}|{lakhs})"
    return f"[+-]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = "^-?[0-9]+([.,][0-9]+)?$"
_MAY_BE_NUMBER = "^([^A-Za-z]|[eE]|USD?|EUR|GBP|CHF)*[0-9\uff10-\uff19]"
# What may stand around the digits, from the outside in, and what is left of it.
_ADORNMENTS = (
    ("^'", ""),  # A spreadsheet's guard.
    (f"^([-+(]?){_CURRENCY}", r"\1"),
    (f"(?:{_CURRENCY}|[{_GAPS}]*%)([-)]?)$", r"\1"),
    (r"^\((.*)\)$|^([0-9][0-9.,]*)-$", r"-\1\2"),
)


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
    def votes(self) -> np.ndarray:
        """[n] 1 where a text can only have a decimal point, and -1 where only a decimal comma."""
        return np.isnan(self.comma).astype(int) - np.isnan(self.point)

    def under(self, mark: str) -> np.ndarray:
        """[n] values, with the ambiguous ones read by `mark`."""
        first, second = (self.point, self.comma) if mark == "." else (self.comma, self.point)
        return np.where(np.isnan(first), second, first)


def decimal_mark(given: str | None) -> str | None:
    """The mark that a user names, as "." or ","."""
    if given not in _MARKS:
        raise InputError(f"decimal is {given!r}. Give 'point' or 'comma'.")
    return _MARKS[given]


def is_blank(texts: Texts) -> np.ndarray:
    """[n] whether each text is one of the `BLANKS`, in any case."""
    return mask(pc.is_in(pc.utf8_lower(as_arrow(texts)), pa.array(BLANKS, pa.large_string())))


def mask(booleans: pa.Array) -> np.ndarray:
    """Arrow's booleans as NumPy's."""
    return booleans.to_numpy(zero_copy_only=False)


def read(texts: Texts) -> Readings:
    """Reads stripped texts such as 1e+05, 1 234,5, (12.50), $3 and 45%."""
    if isinstance(texts, pd.Series):
        encoded = as_arrow(texts).dictionary_encode()
        return Readings(*np.array(read(encoded.dictionary))[:, encoded.indices.to_numpy()])
    readings = np.full((2, len(texts)), np.nan)
    # Most texts are plain numbers or words, and are spared the passes that the others take.
    is_plain = mask(pc.match_substring_regex(texts, _PLAIN))
    if len(plain := texts.filter(is_plain)):
        readings[:, is_plain] = _read_plain(plain)
    if len(rest := np.flatnonzero(~is_plain)):
        rest = rest[mask(pc.match_substring_regex(texts.take(rest), _MAY_BE_NUMBER))]
    if len(rest):
        readings[:, rest] = _read_adorned(texts.take(rest))
    return Readings(*np.where(np.isfinite(readings), readings, np.nan))


def _read_plain(texts: pa.Array) -> Readings:
    values = pc.replace_substring(texts, ",", ".").cast(pa.float64()).to_numpy()
    has_point, has_comma = (mask(pc.match_substring(texts, mark)) for mark in ".,")
    may_be_thousands = mask(pc.match_substring_regex(texts, "^-?[1-9][0-9]{0,2}[.,][0-9]{3}$"))
    thousands = np.rint(1000 * np.where(may_be_thousands, values, np.nan))
    return Readings(np.where(has_comma, thousands, values), np.where(has_point, thousands, values))


def _read_adorned(texts: pa.Array) -> Readings:
    has_wide_letters = pc.match_substring_regex(texts, "[\uff00-\uffef]")
    texts = pc.if_else(has_wide_letters, pc.utf8_normalize(texts, "NFKC"), texts)
    texts = pc.replace_substring(texts, "\u2212", "-")
    factors = np.where(mask(pc.match_substring(texts, "%")), 0.01, 1.0)
    for adornment, bare in _ADORNMENTS:
        texts = pc.replace_substring_regex(texts, adornment, bare, max_replacements=1)

    def under(mark: str, other: str) -> np.ndarray:
        digits = pc.if_else(pc.match_substring_regex(texts, f"^{_PATTERNS[mark]}$"), texts, "nan")
        digits = pc.replace_substring_regex(digits, f"[{other}{_GAPS}]", "")
        return pc.replace_substring(digits, mark, ".").cast(pa.float64()).to_numpy() * factors

    return Readings(under(".", ","), under(",", "."))


def as_arrow(texts: Texts) -> pa.Array:
    """The texts as one array, with "" for a null."""
    array = pa.array(texts, pa.large_string()) if isinstance(texts, pd.Series) else texts
    return (array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array).fill_null("")
