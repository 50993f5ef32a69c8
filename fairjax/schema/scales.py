"""Tells rating scales from unordered codes, by what a file declares. No cell is looked at here."""

import collections
import itertools
import re
from collections.abc import Collection, Mapping

from fairjax.schema import columns, numerals
from fairjax.schema.cells import Metadata

FEWEST_POINTS = 3
MOST_POINTS = 11  # As in 0 to 10.
_SMALLEST_BATTERY = 3  # How many columns must share their labels to be a battery of ratings.

_WHOLE_NUMBER = re.compile("0|-?[1-9][0-9]{0,11}")
# These patterns match labels in lower case.
_OFF_SCALE = re.compile(r"no opinion|(not |un)sure|(can.?t|cannot) (say|choose)|prefer not.*")
_SCALE_WORD = re.compile(
    r"\b((dis|un|in)?(agree|satisfied|likely|important|accurate|happy|approve)"
    r"|never|rarely|seldom|sometimes|occasionally|often|usually|always|daily|weekly|monthly"
    r"|poor|bad|fair|good|excellent|worse|better|low|medium|high|none|mild|moderate|severe"
    r"|not at all|a little|a lot|slightly|somewhat|moderately|fairly|very|extremely|strongly)\b"
)
_MIDPOINT = re.compile(r"\b(neither|neutral)\b")
_LEADING_NUMBER = re.compile(
    r"(?:(?:under|over|up to|(?:less|more) than) |[<>≤≥]=? ?)?[$€£]? ?([-+]?[0-9]+(?:\.[0-9]+)?)"
)
_THOUSANDS_SEPARATOR = re.compile(r"(?<=[0-9])[,. ](?=[0-9]{3}\b)")
_OTHER = re.compile(r"[\W\d]*others?\b")
# Matches a name's `columns.words`.
_NOMINAL_NAME = re.compile(
    r"\b(region|state|country|county|province|district|city|marital|party|vote|brand|occupation"
    r"|job|industry|race|ethnicity|religion|language)\d*\b"
)


def find(metadata: Mapping[str, Metadata], ordinal: Collection[str]) -> dict[str, dict[str, str]]:
    """Finds the columns whose value labels are those of a rating scale.

    The codes of the answers must be evenly spaced, and there must be evidence of order: the file
    declares it, the labels read as a scale, or several columns share the labels.

    Args:
        metadata: The labels and missing codes of each column of one file.
        ordinal: The names of the columns that the file declares ordinal.

    Returns:
        For each such column, the label of each point of its scale, by ascending code.
    """
    points_by_name = {name: _points(declared) for name, declared in metadata.items()}
    names_by_points = collections.defaultdict(list)
    for name, points in points_by_name.items():
        if points:
            names_by_points[tuple(points.items())].append(name)

    scales: dict[str, dict[str, str]] = {}
    for names in names_by_points.values():
        points = points_by_name[names[0]]
        is_ordered = _are_ordered(points, names)
        scales |= {name: points for name in names if is_ordered or name in ordinal}
    return scales


def _points(declared: Metadata) -> dict[str, str]:
    """The labels of the answers by ascending code, or nothing if the codes can't be a scale's."""
    labels = declared.labels
    answers = set(labels) - set(declared.missing_codes)
    # Stata's missing values are letters. Every other code must be a whole number.
    answers = {code for code in answers if not re.fullmatch(r"\.?[a-z]", code)}
    if not all(map(_WHOLE_NUMBER.fullmatch, answers)):
        return {}
    codes = sorted(map(int, answers))
    while codes and _OFF_SCALE.fullmatch(labels[str(codes[-1])].lower()):
        codes.pop()
    if not _are_evenly_spaced(codes):
        codes = _without_codes_apart(codes)
    if not FEWEST_POINTS <= len(codes) <= MOST_POINTS:
        return {}
    return {str(code): labels[str(code)] for code in codes}


def _are_evenly_spaced(codes: list[int]) -> bool:
    return len({high - low for low, high in itertools.pairwise(codes)}) <= 1


def _without_codes_apart(codes: list[int]) -> list[int]:
    """The longest consecutive run of sorted codes, if all others are usual missing codes.

    This finds the scale 1 to 5 beside a 9 whose label says "no answer" in another language.
    """
    runs = itertools.groupby(enumerate(codes), key=lambda entry: entry[1] - entry[0])
    longest = max(([code for _, code in run] for _, run in runs), key=len)
    return longest if set(codes) - set(longest) <= set(numerals.CODES) else []


def _are_ordered(points: Mapping[str, str], names: list[str]) -> bool:
    """Whether labels show an order, given the names of all the columns that share them."""
    labels = [label.lower() for label in points.values()]
    coded_labels = list(zip(points, labels, strict=True))
    if all(label.startswith(f"{code}. ") for code, label in coded_labels):
        # Stata's `numlabel` writes the code before every label, ordered or not.
        labels = [label.partition(" ")[2] for label in labels]
    if any(map(_OTHER.match, labels)) or set(labels[:2]) == {"yes", "no"}:
        return False
    if _MIDPOINT.search(labels[0]) or _MIDPOINT.search(labels[-1]):
        return False  # Agree, disagree, neither: the codes are not in the order of the answers.
    if _have_scale_words(labels):
        return True

    # Unordered answers may be numbered too, or be shared, as by a first, second and third party.
    is_nominal = all(_NOMINAL_NAME.search(columns.words(name)) for name in names)
    are_numbered = all(label.startswith(f"{code} ") for code, label in coded_labels)
    if _are_bands(labels):
        return not (is_nominal and are_numbered)
    return len(names) >= _SMALLEST_BATTERY and not is_nominal


def _have_scale_words(labels: list[str]) -> bool:
    """Whether both ends, and most labels, have a word such as "agree", "never" or "very"."""
    has_word = [bool(_SCALE_WORD.search(label)) for label in labels]
    return has_word[0] and has_word[-1] and sum(has_word) > len(labels) / 2


def _are_bands(labels: list[str]) -> bool:
    """Whether labels start with rising or falling numbers, as 18-24 does. The ends need none."""
    matches = [_LEADING_NUMBER.match(_THOUSANDS_SEPARATOR.sub("", label)) for label in labels]
    numbers = [float(match[1]) for match in matches if match]
    if not all(matches[1:-1]) or len(set(numbers)) < 2:
        return False
    return numbers in (sorted(numbers), sorted(numbers, reverse=True))
