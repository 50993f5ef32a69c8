"""Reads numbers as people and spreadsheets write them, with either decimal mark.

Texts are read an array at a time, by Arrow's elementwise kernels, so no text affects another.
"""

import string
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairjax.errors import InputError

_GAPS = " '\u2019\xa0\u202f\u2009"  # The spaces and apostrophes that may separate thousands.
CURRENCY_SIGNS = "$€£¥₹₩"
_CURRENCY = f"[{_GAPS}]*(?:US\\$|[{CURRENCY_SIGNS}]|USD|EUR|GBP|CHF)[{_GAPS}]*"
_BLANKS = ("", "?", "-", "--", "—", "–", ".", "na", "n/a", "n.a.", "nan", "null", "none", "\\n")
_DECIMAL_MARKS = {None: None, ".": ".", "point": ".", ",": ",", "comma": ","}
STATA_MISSING = tuple(f".{letter}" for letter in string.ascii_lowercase)
_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?")
BLANKS = (*_BLANKS, *_SPREADSHEET_ERRORS, *STATA_MISSING)  # Ways to write that there is no number.
BOUND = r"^[<>≤≥]=? ?([0-9.,]+)$|^([0-9.,]+) ?\+$"  # Top-coded or censored, as 90+ and <5 are.

# The numbers by which surveys say that a value is missing, such as -9, 88, 998 and 99.9.
CODES = (
    *(-digit for digit in range(1, 10)),
    *range(7, 10),
    *(int("9" * nines + last) for nines in range(1, 12) for last in "6789"),
    *(-int("9" * nines + last) for nines in range(1, 12) for last in "123456789"),
    *(sign * int(digit * length) for length in range(2, 12) for digit in "678" for sign in (1, -1)),
    *(
        sign * float(f"{'9' * nines}.{'9' * decimals}")
        for nines in range(1, 9)
        for decimals in (1, 2, 3)
        for sign in (1, -1)
    ),
)

Texts: TypeAlias = pd.Series | pa.Array


def _number_pattern(decimal: str, separator: str) -> str:
    """The regex of a number with this decimal mark and this thousands separator."""
    thousands = f"[1-9][0-9]{{0,2}}(?:[{separator}{_GAPS}][0-9]{{3}})+"
    lakhs = f"[1-9][0-9]?(?:[{separator}][0-9]{{2}})+[{separator}][0-9]{{3}}"  # As in 12,34,567.
    whole = f"(?:[0-9]+|{thousands}|{lakhs})"
    return f"^[+-]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?$"


_PLAIN = "^-?[0-9]+([.,][0-9]+)?$"
_MAY_BE_NUMBER = "^([^A-Za-z]|[eE]|USD?|EUR|GBP|CHF)*[0-9\uff10-\uff19]"
# What may stand around the digits, from the outside in: a regex and its replacement.
_ADORNMENTS = (
    ("^'", ""),  # The apostrophe by which a spreadsheet keeps a number as text.
    (f"^([-+(]?){_CURRENCY}", r"\1"),
    (f"(?:{_CURRENCY}|[{_GAPS}]*%)([-)]?)$", r"\1"),
    (r"^\((.*)\)$|^([0-9][0-9.,]*)-$", r"-\1\2"),  # In accounts, (5) and 5- are negative.
)


class Readings(NamedTuple):
    """The values of texts under each decimal mark, with NaN where a text is not a number.

    Attributes:
        point: [n] the values if the decimal mark is a point.
        comma: [n] the values if the decimal mark is a comma.
    """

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
        """[n] 1 if a text is a number only with a decimal point, -1 if only with a comma, or 0."""
        return np.isnan(self.comma).astype(int) - np.isnan(self.point)

    def under(self, mark: str) -> np.ndarray:
        """Chooses one value for each text.

        Args:
            mark: The decimal mark, "." or ",", by which to read the ambiguous texts.

        Returns:
            [n] values. A text that is a number only under the other mark gets that number.
        """
        preferred = self.point if mark == "." else self.comma
        fallback = self.comma if mark == "." else self.point
        return np.where(np.isnan(preferred), fallback, preferred)


def decimal_mark(given: str | None) -> str | None:
    """Converts the value of the flag `--decimal` to a character.

    Args:
        given: "point", "comma", either character itself, or None.

    Returns:
        ".", "," or None.

    Raises:
        InputError: For any other value.
    """
    if given not in _DECIMAL_MARKS:
        raise InputError(f"decimal is {given!r}. Give 'point' or 'comma'.")
    return _DECIMAL_MARKS[given]


def is_blank(texts: Texts) -> np.ndarray:
    """[n] whether each text is one of the `BLANKS`, in any case."""
    lower_case = pc.utf8_lower(as_arrow(texts))
    return mask(pc.is_in(lower_case, pa.array(BLANKS, pa.large_string())))


def mask(booleans: pa.Array) -> np.ndarray:
    """Converts an Arrow array of booleans to NumPy."""
    return booleans.to_numpy(zero_copy_only=False)


def read(texts: Texts) -> Readings:
    """Reads texts as numbers under both decimal marks.

    Args:
        texts: [n] stripped texts, such as 1e+05, 1 234,5, (12.50), $3 and 45%.

    Returns:
        The values, with NaN for a text that is not a finite number. A percentage is divided by 100.
    """
    if isinstance(texts, pd.Series):  # A column repeats its texts, so each is read only once.
        encoded = as_arrow(texts).dictionary_encode()
        point, comma = read(encoded.dictionary)
        codes = encoded.indices.to_numpy()
        return Readings(point[codes], comma[codes])

    # Most texts are plain numbers or words, and skip the slow passes that the others need.
    readings = np.full((2, len(texts)), np.nan)
    is_plain = mask(pc.match_substring_regex(texts, _PLAIN))
    if is_plain.any():
        readings[:, is_plain] = _read_plain(texts.filter(is_plain))
    candidates = np.flatnonzero(~is_plain)
    if len(candidates):
        may_be_number = mask(pc.match_substring_regex(texts.take(candidates), _MAY_BE_NUMBER))
        candidates = candidates[may_be_number]
    if len(candidates):
        readings[:, candidates] = _read_adorned(texts.take(candidates))
    return Readings(*np.where(np.isfinite(readings), readings, np.nan))


def _read_plain(texts: pa.Array) -> Readings:
    """Reads digits with at most one point or comma, which may be decimal or separate thousands."""
    as_decimal = pc.replace_substring(texts, ",", ".").cast(pa.float64()).to_numpy()
    may_be_thousands = mask(pc.match_substring_regex(texts, "^-?[1-9][0-9]{0,2}[.,][0-9]{3}$"))
    as_thousands = np.rint(1000 * np.where(may_be_thousands, as_decimal, np.nan))
    has_point = mask(pc.match_substring(texts, "."))
    has_comma = mask(pc.match_substring(texts, ","))
    return Readings(
        point=np.where(has_comma, as_thousands, as_decimal),
        comma=np.where(has_point, as_thousands, as_decimal),
    )


def _read_adorned(texts: pa.Array) -> Readings:
    """Reads numbers that may have currencies, percent signs, separators, exponents or brackets."""
    has_wide_letters = pc.match_substring_regex(texts, "[\uff00-\uffef]")
    texts = pc.if_else(has_wide_letters, pc.utf8_normalize(texts, "NFKC"), texts)
    texts = pc.replace_substring(texts, "\u2212", "-")  # The typographic minus.
    factors = np.where(mask(pc.match_substring(texts, "%")), 0.01, 1.0)
    for adornment, replacement in _ADORNMENTS:
        texts = pc.replace_substring_regex(texts, adornment, replacement, max_replacements=1)

    def values_under(decimal: str, separator: str) -> np.ndarray:
        is_number = pc.match_substring_regex(texts, _number_pattern(decimal, separator))
        digits = pc.if_else(is_number, texts, "nan")
        digits = pc.replace_substring_regex(digits, f"[{separator}{_GAPS}]", "")
        return pc.replace_substring(digits, decimal, ".").cast(pa.float64()).to_numpy() * factors

    return Readings(point=values_under(".", ","), comma=values_under(",", "."))


def as_arrow(texts: Texts) -> pa.Array:
    """Converts texts to one contiguous Arrow array, with "" for a null."""
    array = pa.array(texts, pa.large_string()) if isinstance(texts, pd.Series) else texts
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    return array.fill_null("")
