"""Which spellings stand for one category. `predict` and the exported SQL share these tables."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

_TRUTH_PAIRS = (("true", "false"), ("yes", "no"), ("t", "f"), ("y", "n"), ("1", "0"))
TRUTHS = {word: word == pair[0] for pair in _TRUTH_PAIRS for word in pair}

_NUMERAL = re.compile(r"-?[0-9]*\.?[0-9]*")
_WIDE_OR_NARROW = re.compile("[\uff00-\uffef]+")  # Unicode's full-width and half-width forms.


def folded(text: str) -> str:
    """Drops a text's case and spaces, and normalizes its accents and the width of its letters."""
    if not text.isascii():
        text = _WIDE_OR_NARROW.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
        # Casefolding would turn the Turkish İ into an i and a combining dot.
        text = unicodedata.normalize("NFC", text).replace("İ", "i")
    return "".join(text.casefold().split())


def spelling(text: str, any_case: bool = False) -> str:
    """Reduces a text to the key that all spellings of its category share.

    Args:
        text: A stripped text.
        any_case: Whether a single letter loses its case too. By default it keeps it, since codes
            such as a and A may differ.

    Returns:
        The key, which is equal for `PILOT` and `Pilot`, and for `01` and `1.00`.
    """
    key = folded(text) if any_case or len(text) > 1 else text
    if not is_numeral(key):
        return key
    if "." in key:
        key = key.rstrip("0").removesuffix(".")
    key = key.lstrip("0")
    return "0" if key in ("", "-0") else key


def is_numeral(key: str) -> bool:
    """Whether a text is digits, with at most a leading minus and a decimal point."""
    return bool(key.strip("-.") and _NUMERAL.fullmatch(key))


def _are_truths(names: Iterable[str]) -> bool:
    """Whether all names spell true or false. One character needs its pair: f may mean female."""
    words = {spelling(name, any_case=True) for name in names}
    are_paired = all(
        (true in words) == (false in words) for true, false in _TRUTH_PAIRS if len(true) == 1
    )
    return bool(words) and words <= TRUTHS.keys() and are_paired


def _truth_of(name: str) -> bool:
    return TRUTHS[spelling(name, any_case=True)]


def merged(names: Sequence[str], any_case: bool = False) -> list[str]:
    """Gives all spellings of each category one name.

    Args:
        names: The categories' texts, with the preferred spellings first.
        any_case: Whether single letters that differ in case are one category.

    Returns:
        For each name, the first name that spells the same category. If all names are booleans,
        words such as "yes" and "true" are one category.
    """
    keys: Sequence[object]
    if _are_truths(names):
        keys = [_truth_of(name) for name in names]
    else:
        keys = [spelling(name, any_case) for name in names]
    first_name: dict[object, str] = {}
    for key, name in zip(keys, names, strict=True):
        first_name.setdefault(key, name)
    return [first_name[key] for key in keys]


@dataclasses.dataclass(frozen=True)
class Lookup:
    """Maps a text to its category, or to None if it is missing. The tables are tried in order.

    Attributes:
        exact: The category of each text, as it is written.
        marks: Casefolded texts that are missing in any case.
        spelled: The category of each `spelling`.
        any_case: Whether single letters that differ in case are one category.
    """

    exact: Mapping[str, str | None]
    marks: frozenset[str]
    spelled: Mapping[str, str | None]
    any_case: bool

    @classmethod
    def of(
        cls, levels: Sequence[str], labels: Mapping[str, str], marks: Sequence[str], any_case: bool
    ) -> "Lookup":
        """Builds the tables for one field.

        Args:
            levels: The known categories.
            labels: The label of each code.
            marks: The texts that mean "no value". A mark in lower case matches in any case.
            any_case: Whether single letters that differ in case are one category.

        Returns:
            The lookup. Where two levels share a spelling, the first one gets its other spellings.
        """
        # Here and below, `reversed` lets the first entry overwrite later ones.
        level_by_spelling = {spelling(level, any_case): level for level in reversed(levels)}
        exact: dict[str, str | None] = {level: level for level in levels}
        for code, label in labels.items():
            if label in levels:
                exact[code] = label
            else:
                exact[code] = level_by_spelling.get(spelling(label, any_case), label)

        spelled: dict[str, str | None] = {}
        if _are_truths(levels):
            level_by_truth = {_truth_of(level): level for level in reversed(levels)}
            for word, truth in TRUTHS.items():
                if truth in level_by_truth:
                    spelled[word] = level_by_truth[truth]
                    spelled[spelling(word.upper(), any_case)] = level_by_truth[truth]
        spelled |= {spelling(text, any_case): level for text, level in reversed(exact.items())}
        spelled |= {spelling(mark): None for mark in marks if is_numeral(mark)}

        exact |= dict.fromkeys(("", *marks), None)
        caseless_marks = frozenset(mark.casefold() for mark in marks if mark == mark.lower())
        return cls(exact, caseless_marks, spelled, any_case)

    def __call__(self, text: str) -> str | None:
        """Returns a stripped text's category. A text that no table knows is a new category."""
        text = unicodedata.normalize("NFC", text)  # macOS writes accents as separate characters.
        if text in self.exact:
            return self.exact[text]
        if text.casefold() in self.marks:
            return None
        if not self.spelled:
            return text
        return self.spelled.get(spelling(text, self.any_case), text)
