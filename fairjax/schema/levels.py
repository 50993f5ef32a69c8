"""Which spellings stand for one category. `predict` and the exported SQL share these tables."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

TRUTH_PAIRS = (("true", "false"), ("yes", "no"), ("t", "f"), ("y", "n"), ("1", "0"))
TRUTHS = {word: word == pair[0] for pair in TRUTH_PAIRS for word in pair}

_NUMERAL = re.compile(r"-?[0-9]*\.?[0-9]*")
_WIDE_OR_NARROW = re.compile("[\uff00-\uffef]+")


def folded(text: str) -> str:
    """A text without its case and spaces, and with one way to write each accent and width."""
    if not text.isascii():
        text = _WIDE_OR_NARROW.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
        text = unicodedata.normalize("NFC", text).replace("İ", "i")
    return "".join(text.casefold().split())


def spelling(text: str, any_case: bool = False) -> str:
    """What all spellings of one category have in common: `PILOT` and `Pilot`, or `01` and `1.00`.

    A single letter keeps its case, since codes such as a and A may differ, unless `any_case`.
    """
    key = folded(text) if any_case or text[1:] else text
    if not is_numeral(key):
        return key
    key = (key.rstrip("0").removesuffix(".") if "." in key else key).lstrip("0")
    return "0" if key in ("", "-0") else key


def is_numeral(key: str) -> bool:
    """Whether a text is digits with at most a minus and a point."""
    return bool(key.strip("-.") and _NUMERAL.fullmatch(key))


def are_truths(names: Iterable[str]) -> bool:
    """Whether all names spell true or false. A letter needs its pair: f may mean female."""
    words = {spelling(name, any_case=True) for name in names}
    pairs = (pair for pair in TRUTH_PAIRS if len(pair[0]) == 1)
    is_paired = all((true in words) == (false in words) for true, false in pairs)
    return bool(words) and words <= TRUTHS.keys() and is_paired


def merged(names: Sequence[str], any_case: bool = False) -> list[str]:
    """For each name, the first of the names that spells the same category."""
    keys: list[object] = [spelling(name, any_case) for name in names]
    if are_truths(names):
        keys = [TRUTHS[spelling(name, any_case=True)] for name in names]
    first = dict(zip(reversed(keys), reversed(names), strict=True))
    return [first[key] for key in keys]


@dataclasses.dataclass(frozen=True)
class Lookup:
    """From a text to its category, or to None if it marks a missing one. The tables go in order.

    Attributes:
        exact: By the text itself.
        marks: Texts that are missing in any case, in lower case.
        spelled: By the text's `spelling`.
        any_case: As for `spelling`.
    """

    exact: Mapping[str, str | None]
    marks: frozenset[str]
    spelled: Mapping[str, str | None]
    any_case: bool

    @classmethod
    def of(
        cls, levels: Sequence[str], labels: Mapping[str, str], marks: Sequence[str], any_case: bool
    ) -> "Lookup":
        """That of known categories, of what codes stand for, and of the marks of a missing one."""
        known = {spelling(level, any_case): level for level in reversed(levels)}
        names: dict[str, str | None] = {level: level for level in levels}
        for code, label in labels.items():
            names[code] = label if label in levels else known.get(spelling(label, any_case), label)
        spelled: dict[str, str | None] = {}
        if are_truths(levels):
            by_truth = {TRUTHS[spelling(level, any_case=True)]: level for level in reversed(levels)}
            for word, truth in TRUTHS.items():
                if truth in by_truth:
                    spelled[word] = spelled[spelling(word.upper(), any_case)] = by_truth[truth]
        spelled |= {spelling(text, any_case): name for text, name in reversed(names.items())}
        spelled |= {spelling(mark): None for mark in marks if is_numeral(mark)}
        lower_case = frozenset(mark.casefold() for mark in marks if mark == mark.lower())
        return cls(names | dict.fromkeys(("", *marks)), lower_case, spelled, any_case)

    def __call__(self, text: str) -> str | None:
        """A text that no table knows is a category of its own."""
        text = unicodedata.normalize("NFC", text)  # macOS writes accents apart.
        if text in self.exact:
            return self.exact[text]
        if text.casefold() in self.marks:
            return None
        return self.spelled.get(spelling(text, self.any_case), text) if self.spelled else text
