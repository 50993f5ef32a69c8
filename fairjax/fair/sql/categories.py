"""SQL that reads a category as `schema.values` does, from the same tables, or gives `UNKNOWN`.

Each function gives the expressions of three steps, in each of which `v` is the result of the step
before. The first gets the cell's text. The last gives the place of a level, `OTHER`, or NULL.

Databases differ in which letters they can put in lower case. So a text that matches no level is
another category only if no folding of its letters could have made it match.
"""

import functools
import unicodedata
from collections.abc import Iterable, Sequence

from fairjax.fair.sql.syntax import ASCII, DIGITS, case, contains, has_only, is_in, text
from fairjax.schema import dates, levels
from fairjax.schema.fields import NOT_TICKED, TICKED, Field

OTHER, UNKNOWN = -1, -3

_LAST_FOLDED = 0x30000  # No character from here on changes when it is folded.
_MOST_CAPITALS = 12  # SQLite's parser takes only so many calls within each other.


def _decided(place: int | None) -> str:
    """A text that stands for a result. In capitals, it can't be a cell's text in lower case."""
    return "NULL" if place is None else f"'PLACE {place}'"


def category_steps(v: str, field: Field, known: Sequence[str]) -> tuple[str, str, str]:
    """Looks up a text as it is, and then by its `levels.spelling`."""
    lookup = field.lookup

    def place(name: str | None) -> int | None:
        return None if name is None else known.index(name) if name in known else OTHER

    # Text in other scripts is listed in its usual cases, which not every database can fold.
    written = {form for text in lookup.exact for form in (text, *usual_forms(text))}
    exact = {text: place(lookup(text)) for text in sorted(written) if "\0" not in text}
    spelled = {text(key): place(name) for key, name in lookup.spelled.items() if "\0" not in key}
    decided = {_decided(index): index for index in sorted({*exact.values()} - {None})}  # type: ignore[type-var]
    places = (decided | spelled).items()
    results = ((key, "NULL" if index is None else index) for key, index in places)
    last = case([(f"{v} IS NULL", "NULL")], case(results, _unmatched(v, field), v))
    return _folded(v, field, exact, lookup.any_case), _as_numeral(v), last


def option_steps(v: str, field: Field, known: Sequence[str]) -> tuple[str, str, str]:
    """Looks for the field's option between delimiters."""
    ticked, not_ticked = (
        known.index(answer) if answer in known else OTHER for answer in (TICKED, NOT_TICKED)
    )
    delimiter, key = str(field.delimiter), levels.spelling(str(field.option), any_case=True)
    marks = [text for text, name in field.lookup.exact.items() if name is None]
    folded = _folded(v, field, dict.fromkeys(marks), any_case=True)
    capitals = sorted({c for c in "".join(field.levels) if c.isupper() and not c.isascii()})
    for capital in capitals[:_MOST_CAPITALS]:
        folded = f"REPLACE({folded}, {text(capital)}, {text(levels.folded(capital))})"
    answer = f"({text(delimiter)} || {v} || {text(delimiter)})"
    is_foreign = f"NOT {has_only(v, ASCII + _stable_letters([*field.levels, *marks]))}"
    codes = [key for key, name in field.lookup.spelled.items() if name is None]
    cases = [
        (f"{v} IS NULL OR {is_in(v, ['', *codes])}", "NULL"),
        # Spaces are gone by now, so they can't part options.
        (f"{v} LIKE '[%' OR {is_foreign}" if delimiter.strip() else "1 = 1", UNKNOWN),
        (" OR ".join(_typed_doubts(v, [*marks, *codes])), UNKNOWN),
        (contains(answer, f"{delimiter}{key}{delimiter}"), ticked),
    ]
    if levels.is_numeral(key):  # It may be there as 02 or 2.0.
        cases.append(
            (f"{contains(answer, f'{delimiter}0')} AND {v} <> '0' OR {v} LIKE '%.%'", UNKNOWN)
        )
    return folded, _as_numeral(v), case(cases, not_ticked)


def usual_forms(text: str) -> list[str]:
    """Lists a text's usual cases and forms of accents, or nothing if any database can fold it."""
    forms = text, text.upper(), text.lower(), text.title(), text.capitalize()
    accents_apart = (unicodedata.normalize("NFD", form) for form in forms)
    return [] if text.isascii() else [*forms, *accents_apart]


def _folded(v: str, field: Field, exact: dict[str, int | None], any_case: bool) -> str:
    """The result for a text that is listed as it is, and else that text without case and spaces."""
    by_place: dict[int | None, list[str]] = {}
    for spelling, place in exact.items():
        by_place.setdefault(place, []).append(spelling)
    cases = [(is_in(v, texts), _decided(place)) for place, texts in by_place.items()]
    cases += [(is_in(f"LOWER({v})", ["", *field.lookup.marks]), "NULL")]
    cases += [] if any_case else [(f"LENGTH({v}) = 1", v)]
    return case(cases, f"LOWER(REPLACE({v}, ' ', ''))")


def _as_numeral(v: str) -> str:
    """A numeral without its idle zeros, as in `levels.spelling`."""
    unsigned = f"SUBSTR({v}, CASE WHEN {v} LIKE '-%' THEN 2 ELSE 1 END)"
    is_other = f"TRIM({unsigned}, {DIGITS}) NOT IN ('', '.') OR TRIM({v}, '-.') = ''"
    short = case([(f"{v} LIKE '%.%'", f"RTRIM(RTRIM({v}, '0'), '.')")], v)
    short = f"LTRIM({short}, '0')"
    return case([(is_other, v), (f"{short} IN ('', '-0')", "'0'")], short)


def _unmatched(v: str, field: Field) -> str:
    """`OTHER`, unless the text could be a level that the database writes or folds otherwise."""
    keys = [*field.lookup.exact, *field.lookup.spelled]
    doubts = _typed_doubts(v, keys)
    stable = _stable_letters(keys)
    may_fold = has_only(v, ASCII + stable + _letters_that_fold_to(keys))
    doubts.append(f"NOT {has_only(v, ASCII + stable)} AND {may_fold}")
    return case([(" OR ".join(f"({doubt})" for doubt in doubts), UNKNOWN)], OTHER)


def _typed_doubts(v: str, keys: Sequence[str]) -> list[str]:
    """Tests of whether a text could be one of the keys, as a database writes a typed value."""
    doubts = [f"{v} = 'nan'"]
    if any(map(levels.is_numeral, keys)):
        is_rounded = f"LENGTH({v}) > 15 AND {v} LIKE '%.%' OR {v} LIKE '%e+%' OR {v} LIKE '%e-%'"
        doubts.append(f"{has_only(v, '0123456789.e+-')} AND ({is_rounded})")
    if any(map(dates.match_date, keys)):
        doubts.append(f"{v} LIKE '____-__-____:__%'")
    return doubts


def _stable_letters(texts: Iterable[str]) -> str:
    """The letters beyond ASCII of these texts once folded, which no further folding changes."""
    letters = {letter for text in texts for letter in levels.folded(text) if not letter.isascii()}
    alone = (
        c for c in letters if unicodedata.category(c)[0] != "M" and not "\u1100" <= c <= "\u11ff"
    )
    return "".join(letter for letter in alone if levels.folded(letter) == letter)


def _letters_that_fold_to(texts: Iterable[str]) -> str:
    """Every character that could stand in another spelling of these texts."""
    parts = {*unicodedata.normalize("NFD", "".join(map(levels.folded, texts)))}
    return "".join(
        [*parts, *(letter for letter, folding in _foldings().items() if folding <= parts)]
    )


@functools.cache
def _foldings() -> dict[str, frozenset[str]]:
    """For each character that folding or decomposing changes, what it is made of."""
    letters = (chr(code) for code in range(1, _LAST_FOLDED) if not 0xD800 <= code <= 0xDFFF)
    each = ((c, unicodedata.normalize("NFD", levels.folded(c))) for c in letters)
    return {letter: frozenset(parts) for letter, parts in each if parts != letter}
