"""SQL that reads a number, a date or a duration as `schema.values` does, or gives `UNKNOWN`.

Each function gives the expressions of three steps, in each of which `v` is the result of the step
before. The first gets the cell's text, and the last gives a double, or NULL for a missing value.
"""

import string

from fairjax.errors import InputError
from fairjax.fair.sql.categories import usual_forms
from fairjax.fair.sql.syntax import ASCII, DIGITS, case, contains, has_only, is_in, text
from fairjax.schema import dates, levels, numerals, values
from fairjax.schema.fields import Field

UNKNOWN = "1e300"  # No number that is read comes near it.

_NOT_DIGITS = string.ascii_letters + string.punctuation + " "
_DAYS_BEFORE = (0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334)


def text_of_number(cell: str, field: Field) -> str:
    """A cell's text. A typed 36.500 is written with a point, and must not become 36,500."""
    written = f"TRIM(CAST({cell} AS TEXT))"
    if field.decimal != ",":
        return written
    # A typed column makes the literal a number; in SQLite it does not, but numbers precede texts.
    keeps_literal = f"CAST(COALESCE(NULLIF({cell}, {cell}), ' 0') AS TEXT) = ' 0'"
    follows_numbers = f"COALESCE({cell}, {cell}) > ' 0' OR CAST({cell} AS TEXT) LIKE ' %'"
    is_text = f"{keeps_literal} AND ({follows_numbers})"
    # Tested first, since DuckDB could not make the literal a boolean.
    has_no_point = f"{cell} IS NULL OR {written} NOT LIKE '%.%'"
    return case([(has_no_point, written), (is_text, written)], f"REPLACE({written}, '.', ',')")


def _missing(v: str, field: Field) -> list[tuple[str, str]]:
    """A word is no amount, so only the marks that are more than words need naming."""
    marks = [mark for mark in (*field.marks, *numerals.BLANKS) if mark.strip(_NOT_DIGITS)]
    any_case = is_in(f"LOWER({v})", (mark for mark in marks if mark == mark.lower()))
    return [
        (f"{v} IS NULL OR {has_only(v, _NOT_DIGITS)} OR {is_in(v, marks)} OR {any_case}", "NULL")
    ]


def _labels(v: str, field: Field) -> list[tuple[str, str]]:
    """The cases that turn the text of a rating scale's label into the text of its point."""
    cases = []
    for key, point in field.point_by_text.items():
        if "\0" in key:
            continue
        test = f"LOWER(REPLACE({v}, ' ', '')) = {text(key)}"
        forms = [form for form in usual_forms(field.scale[point]) if levels.folded(form) == key]
        cases.append((f"{test} OR {is_in(v, forms)}" if forms else test, text(point)))
    return cases


def number_steps(v: str, field: Field) -> tuple[str, str, str]:
    """Reads a label or takes off a currency or a bound's sign, respells the marks, and casts."""
    first, last = f"SUBSTR({v}, 1, 1)", f"SUBSTR({v}, LENGTH({v}))"
    rest, start = f"LTRIM(SUBSTR({v}, 2))", f"RTRIM(SUBSTR({v}, 1, LENGTH({v}) - 1))"
    words = field.truths.items() if field.is_bare else ()
    # Such a text may be a label in a spelling that the database can't fold.
    may_be_label = [(f"NOT {has_only(v, ASCII)}", "'?'")] if field.scale else []
    bare = [
        *_labels(v, field),
        *((f"LOWER({v}) = {text(word)}", f"'{value:.0f}'") for word, value in words),
        *_missing(v, field),
        *may_be_label,
        (contains(v, "%"), v),
        (is_in(first, numerals.CURRENCY_SIGNS), rest),
        (is_in(last, numerals.CURRENCY_SIGNS), start),
        (f"{first} IN ('<', '>') AND {has_only(f'SUBSTR({v}, 2)', '0123456789.,')}", rest),
        (f"{last} = '+' AND LTRIM({v}, '0123456789.,') = '+'", start),
    ]
    mark, group = (",", ".") if field.decimal == "," else (".", ",")
    ungrouped, is_percent = f"{v} NOT LIKE '%{group}%'", f"{last} = '%'"
    respelled = [
        *[(f"{is_percent} AND {ungrouped}", f"REPLACE({start}, ',', '.') || 'e-2'")]
        * field.is_bare,
        (ungrouped, f"LOWER(REPLACE({v}, ',', '.'))"),
        (f"LOWER({v}) LIKE '%e%'", "'?'"),
        (_is_grouped(v, mark, group), f"REPLACE(REPLACE({v}, '{group}', ''), ',', '.')"),
    ]
    cast = [(f"{v} IS NULL", "NULL"), (_is_plain(v), f"CAST({v} AS DOUBLE PRECISION)")]
    return case(bare, v), case(respelled, v), case(cast, UNKNOWN)


def _is_grouped(v: str, mark: str, group: str) -> str:
    """Whether the digits before any decimal mark stand in threes, as in 1,234,567."""
    unsigned = f"LTRIM({v}, '+-')"
    has_mark = f"{v} LIKE '%{mark}%'"
    whole = case([(has_mark, f"RTRIM(RTRIM({unsigned}, {DIGITS}), '{mark}')")], unsigned)
    groups = f"(LENGTH({v}) - LENGTH(REPLACE({v}, '{group}', '')))"
    return (
        f"{unsigned} NOT LIKE '0%' AND {groups} < 6 "
        f"AND LENGTH({whole}) - 4 * {groups} IN (1, 2, 3) "
        f"AND {whole} LIKE SUBSTR('%{f'{group}___' * 5}', 1, 1 + 4 * {groups})"
    )


def _is_plain(v: str) -> str:
    """Whether a text is a number such as -1.5e+05, which every database casts alike."""
    unsigned = f"SUBSTR({v}, CASE WHEN SUBSTR({v}, 1, 1) IN ('+', '-') THEN 2 ELSE 1 END)"
    # Without the digits at either end, and then the point and the digits after it.
    middle = f"LTRIM(LTRIM(TRIM({unsigned}, {DIGITS}), '.'), {DIGITS})"
    last_digits = f"LENGTH({v}) - LENGTH(RTRIM({v}, {DIGITS}))"
    has_exponent = (
        f"{middle} IN ('e', 'e+', 'e-') AND LTRIM({unsigned}, '.') NOT LIKE 'e%' "
        f"AND ({last_digits} < 3 OR ({last_digits} = 3 AND {v} LIKE '%1__'))"
    )
    is_sound = f"{last_digits} > 0 AND LENGTH({v}) < 60 AND {v} NOT LIKE '%..%'"
    return f"{is_sound} AND ({middle} = '' OR ({has_exponent}))"


def date_steps(v: str, field: Field) -> tuple[str, str, str]:
    """Puts the year first, then adds any seconds that are left out, and then counts days."""
    spellings = ["2001-02-03", "2001-02-03 00:00", "2001-02-03 00:00:00", "2001-02-03T00:00:00"]
    if values.of_texts(spellings, field).nunique() > 1 or dates.read_date(
        spellings[0], field.pattern, 0
    ) != dates.read_date(spellings[0], None, 0):
        raise InputError(
            f"In {field.name!r}, the model reads 2001-02-03 by {field.pattern}, and a database "
            "would not. Fit on dates that are written as 2024-12-31."
        )

    def reordered(year: int, month: int, day: int) -> str:
        parts = f"SUBSTR({v}, {year}, 4)", f"SUBSTR({v}, {month}, 2)", f"SUBSTR({v}, {day}, 2)"
        return " || '-' || ".join(parts) + f" || SUBSTR({v}, 11)"

    year_first = _missing(v, field)
    if not dates.is_unusual(field.pattern):
        dashed = f"REPLACE(REPLACE({v}, '/', '-'), '.', '-')"
        year_first.append((f"{dashed} LIKE '____-__-__%'", reordered(1, 6, 9)))
        if order := dates.order_of(field.pattern):
            month, day = (4, 1) if order == dates.DAY_FIRST else (1, 4)
            year_first.append((f"{dashed} LIKE '__-__-____%'", reordered(7, month, day)))
    padded = [(10, f"{v} || ' 00:00:00'"), (16, f"{v} || ':00'")]
    return case(year_first, v), case(padded, v, f"LENGTH({v})"), _days(v)


def _days(v: str) -> str:
    """Days since 1970 of 2024-12-31 23:59:59, with any fraction of a second and any zone."""
    places = {"year": (1, 4), "month": (6, 2), "day": (9, 2), "hour": (12, 2), "minute": (15, 2)}
    texts = {part: f"SUBSTR({v}, {start}, {size})" for part, (start, size) in places.items()}
    year, month, day, hour, minute = (f"CAST({part} AS INTEGER)" for part in texts.values())
    zone = f"LTRIM(SUBSTR({v}, 18), '.0123456789')"
    second = f"SUBSTR({v}, 18, LENGTH({v}) - 17 - LENGTH({zone}))"
    digits = " || ".join([*texts.values(), f"SUBSTR({v}, 18, 2)"])
    has_form = f"{v} LIKE '____-__-_____:__:__%' AND SUBSTR({v}, 11, 1) IN (' ', 'T')"
    has_offset = (
        f"({zone} LIKE '___' OR {zone} LIKE '___:__') AND SUBSTR({zone}, 1, 1) IN ('+', '-') "
        f"AND LTRIM(SUBSTR({zone}, 2, 2) || SUBSTR({zone}, 5), {DIGITS}) = ''"
    )
    has_digits = (
        f"LTRIM({digits}, {DIGITS}) = '' AND ({zone} IN ('', 'Z') OR ({has_offset})) AND "
        f"(LENGTH({second}) = 2 OR ({second} LIKE '__._%' AND TRIM({second}, {DIGITS}) = '.'))"
    )
    is_leap = f"{year} % 4 = 0 AND ({year} % 100 > 0 OR {year} % 400 = 0)"
    length = case([(f"{month} IN (4, 6, 9, 11)", 30), (f"{month} <> 2", 31), (is_leap, 29)], 28)
    seconds = f"CAST({second} AS DOUBLE PRECISION)"
    exists = (
        f"{year} > 0 AND {month} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND {length} "
        f"AND {hour} < 24 AND {minute} < 60 AND {seconds} < 60"
    )
    past = f"({year} - CASE WHEN {month} < 3 THEN 1 ELSE 0 END)"
    leaps = [f"({past} - {past} % {period}) / {period}" for period in (4, 100, 400)]
    days = f"365 * {year} + {leaps[0]} - {leaps[1]} + {leaps[2]} - 719528 + {day}"
    days += f" + {case(enumerate(_DAYS_BEFORE, 1), 'NULL', month)}"
    offset = " + ".join(
        f"{size} * CAST('0' || SUBSTR({zone}, {start}, 2) AS INTEGER)"
        for size, start in ((3600, 2), (60, 5))
    )
    ahead = f"CASE WHEN {zone} LIKE '-%' THEN -1 ELSE 1 END * ({offset})"
    total = f"{days} + (3600 * {hour} + 60 * {minute} + {seconds} - {ahead}) / 86400e0"
    # Only a CASE is sure to try its tests in order, and so to cast nothing that would fail.
    flaws = (f"NOT ({test})" for test in (has_form, has_digits, exists))
    return case([(f"{v} IS NULL", "NULL"), *((flaw, UNKNOWN) for flaw in flaws)], total)


def duration_steps(v: str, field: Field) -> tuple[str, str, str]:
    """Writes a clock's time with hours, minutes and seconds, and then counts days."""
    is_short = f"{v} NOT LIKE '%:%:%'"
    whole = f"'0:' || SUBSTR('0' || {v}, LENGTH({v}) - 3)"
    if field.pattern == dates.MINUTES_FIRST:
        padded = case([(f"{v} LIKE '_:__' OR {v} LIKE '__:__'", whole)], v)
    elif field.pattern in (None, "%H:%M", "%H:%M:%S"):
        padded = case([(is_short, f"{v} || ':00'")], v)
    else:  # The pattern may read a clock's time in a way of its own.
        padded = case([(f"{v} IS NULL", "NULL")], "'?'")
    hours = f"SUBSTR({v}, 1, LENGTH({v}) - 6)"
    minutes, seconds = (f"SUBSTR({v}, LENGTH({v}) - {back}, 2)" for back in (4, 1))
    hour, minute, second = (
        f"CAST({part} AS DOUBLE PRECISION)" for part in (hours, minutes, seconds)
    )
    flaws = (
        f"{v} NOT LIKE '%_:__:__' OR LENGTH({v}) > 12",
        f"LTRIM({hours} || {minutes} || {seconds}, {DIGITS}) <> ''",
        f"{minute} > 59 OR {second} > 59",
    )
    total = f"(3600 * {hour} + 60 * {minute} + {second}) / 86400e0"
    days = case([(f"{v} IS NULL", "NULL"), *((flaw, UNKNOWN) for flaw in flaws)], total)
    return case(_missing(v, field), v), padded, days
