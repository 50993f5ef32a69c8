"""Infers a column's decimal mark, its order of day and month, and its century.

A cell such as 1,5 or 31/12/2024 can be read in only one way, and so is a vote on how to read the
ambiguous cells, such as 1,500 or 01/02/2024.
"""

import dataclasses
import datetime
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from fairjax.errors import InputError, note
from fairjax.schema import dates, numerals
from fairjax.schema.cells import Cells, Type
from fairjax.schema.dates import DAY_FIRST, MONTH_FIRST
from fairjax.schema.fields import Field
from fairjax.schema.table import ROWS_AS_EVIDENCE, Table

_MAY_END_IN_YEAR = "^[0-9]{1,2}[-/.][0-9]{1,2}[-/.]"
_FLAG_OF_ORDER = {DAY_FIRST: "day-first", MONTH_FIRST: "month-first"}


class TwoReadingsError(InputError):
    """A value such as 1,500 or 01/02/2024 is ambiguous, and nothing in the table resolves it."""


@dataclasses.dataclass(frozen=True, eq=False)
class Spellings:
    """Settles and checks the spelling of fields, by the evidence in one table.

    Attributes:
        table: The rows, with any decimal mark and order of dates that the user gave.
    """

    table: Table

    def settled(self, field: Field) -> Field:
        """Settles how a field's numbers, dates or durations are spelled.

        Args:
            field: A field whose kind is settled.

        Returns:
            The field with its `decimal`, `pattern` and `last_year`, as its kind needs. The user's
            flags come first, then what the field already says, and then the cells.

        Raises:
            TwoReadingsError: If a cell is ambiguous, and nothing resolves it.
        """
        field = self._declared(field)
        cells = self.table.cells(field.name)
        if field.kind == "number":
            if self.table.decimal and _contradicts(cells, self.table.decimal):
                note(
                    f"{self.table}: some numbers in {field.name!r} have another mark than "
                    "--decimal gives."
                )
            decimal = field.decimal or self.decimal_mark(field.name)
            return dataclasses.replace(field, decimal=decimal)
        if field.kind == "date":
            pattern = field.pattern or _commoner_order(self.table, field.name)
            # Nobody is born in the future, so births need no inferred century.
            last_year = field.last_year or (None if field.is_birth else _last_year(cells))
            return dataclasses.replace(field, pattern=pattern, last_year=last_year)
        if field.kind == "duration" and not field.pattern and _has_minutes_first(cells):
            return dataclasses.replace(field, pattern=dates.MINUTES_FIRST)
        return field

    def decimal_mark(self, name: str) -> str:
        """Infers a column's decimal mark from its unambiguous numbers, or else from the table's.

        Args:
            name: The column's name.

        Returns:
            "." or ",".

        Raises:
            TwoReadingsError: If there is no evidence, and an ambiguous number has a comma or comes
                from a file with semicolons.
        """
        table = self.table
        cells = table.cells(name)
        if not cells.has_text:
            return "."
        votes = _votes_for_point(cells) or self._table_votes_for_point
        if votes:
            return "." if votes > 0 else ","
        # A point is decimal, unless semicolons hint at a country where it separates thousands.
        is_ambiguous = _are_ambiguous(cells)
        has_comma = numerals.mask(pc.match_substring(cells.distinct.texts, ","))
        is_doubtful = is_ambiguous & (has_comma[cells.distinct.codes] | (table.separator == ";"))
        if is_doubtful.any():
            raise _ambiguous_number_error(table, name, is_doubtful)
        if table.path and table.separator != "," and is_ambiguous.any():
            note(
                f"{table}: took the point for a decimal mark in {name!r}, as in "
                f"{_text_at(cells, is_ambiguous.argmax())}. If it is none, give --decimal=comma."
            )
        return "."

    def fitting(self, fields: Sequence[Field]) -> list[Field]:
        """Checks fields that were settled on other rows against this table.

        Args:
            fields: The settled fields, such as a model's.

        Returns:
            The fields with the user's flags applied. A decimal mark or an order of dates that a
            field leaves open is taken from this table.

        Raises:
            InputError: If the table's numbers or dates contradict a field, or stay ambiguous.
        """
        adapted = []
        for field in fields:
            field = _with_checked_date_order(self.table, self._declared(field))
            if field.kind == "number" and field.decimal is None:
                field = self.settled(field)
            adapted.append(field)
        if self.table.decimal is None:
            self._check_decimal_marks([field for field in adapted if field.kind == "number"])
        return adapted

    def _check_decimal_marks(self, fields: Sequence[Field]) -> None:
        """Refuses a number such as 1.500 if the table's other numbers contradict its field."""
        support = {}  # For each column of text, the net votes for its field's mark.
        ambiguous_columns = []
        for field in fields:
            cells = self.table.cells(field.name)
            if cells.has_text:
                votes = _votes_for_point(cells)
                support[field.name] = -votes if field.decimal == "," else votes
                if _are_ambiguous(cells).any():
                    ambiguous_columns.append(field.name)
        # A column with no votes follows the others, since one export has one convention.
        is_any_contradicted = any(votes < 0 for votes in support.values())
        for name in ambiguous_columns:
            if support[name] < 0 or (support[name] == 0 and is_any_contradicted):
                is_ambiguous = _are_ambiguous(self.table.cells(name))
                raise _ambiguous_number_error(self.table, name, is_ambiguous)

    def check_point(self, name: str) -> None:
        """Checks that a column for which nothing gives a decimal mark can be read with a point.

        Args:
            name: The column's name.

        Raises:
            TwoReadingsError: If a number is ambiguous, and the point is not plainly right.
        """
        is_ambiguous = _are_ambiguous(self.table.cells(name))
        if is_ambiguous.any() and self.decimal_mark(name) != ".":
            raise _ambiguous_number_error(self.table, name, is_ambiguous)

    def _declared(self, field: Field) -> Field:
        return declared(field, self.table.decimal, self.table.date_order)

    @functools.cached_property
    def _table_votes_for_point(self) -> int:
        """The net votes in the first rows of all the columns that hold numbers as text."""
        total = 0
        for _, column in self.table.frame.head(ROWS_AS_EVIDENCE).items():
            cells = Cells(column)
            if cells.usual_type == Type.TEXT and _share_of_numbers(cells) > 0.9:
                total += _votes_for_point(cells)
        return total


def declared(field: Field, decimal: str | None, date_order: str | None) -> Field:
    """Applies the user's flags `--decimal` and `--dates` to a field.

    Args:
        field: Any field.
        decimal: ".", "," or None.
        date_order: `DAY_FIRST`, `MONTH_FIRST` or None. It does not replace an unusual pattern.

    Returns:
        The field, with the decimal mark if it holds numbers, or the order if it holds dates.
    """
    if field.kind == "number" and decimal:
        return dataclasses.replace(field, decimal=decimal)
    if field.kind == "date" and date_order and not dates.is_unusual(field.pattern):
        return dataclasses.replace(field, pattern=date_order)
    return field


def _text_at(cells: Cells, row: int | np.integer) -> str:
    return cells.distinct.texts[cells.distinct.codes[row]].as_py()


# The decimal mark.


def _share_of_numbers(cells: Cells) -> float:
    """The share of numbers among the cells that are not blank."""
    counts = cells.distinct.counts * ~numerals.is_blank(cells.distinct.texts)
    return float(counts @ cells.readings.is_number / max(counts.sum(), 1))


def _votes_for_point(cells: Cells) -> int:
    """How many more cells can only have a decimal point than can only have a decimal comma."""
    text_codes = cells.distinct.codes[cells.types == Type.TEXT]
    return int(cells.readings.votes[text_codes].sum())


def _are_ambiguous(cells: Cells) -> np.ndarray:
    """[n] whether each cell is a text that the two decimal marks read as different numbers."""
    is_text = cells.types == Type.TEXT
    if not is_text.any():  # Typed numbers need not be written out as text.
        return is_text
    return is_text & cells.readings.is_ambiguous[cells.distinct.codes]


def _contradicts(cells: Cells, mark: str) -> bool:
    """Whether the cells vote against a decimal mark, and it matters to some of them."""
    if not _are_ambiguous(cells).any():
        return False
    votes = _votes_for_point(cells)
    return votes < 0 if mark == "." else votes > 0


def _ambiguous_number_error(table: Table, name: str, is_doubtful: np.ndarray) -> TwoReadingsError:
    cells = table.cells(name)
    row = int(is_doubtful.argmax())
    code = cells.distinct.codes[row]
    small, large = sorted((cells.readings.point[code], cells.readings.comma[code]), key=abs)
    remedy = "Give --decimal=point or --decimal=comma" if table.path else "Convert the column"
    return TwoReadingsError(
        f"{table.where(row)}: {_text_at(cells, row)!r} in {name!r} could be {large:g} or "
        f"{small:.3f}. {remedy}."
    )


# The order of day and month.


class _OrderEvidence(NamedTuple):
    """What each cell shows of the order of day and month. Only dates that end in a year show any.

    Attributes:
        is_day_first: [n] whether the day must be first, as in 31/12/2024.
        is_month_first: [n] whether the month must be first, as in 12/31/2024.
        is_ambiguous: [n] whether the two orders give different dates, as for 01/02/2024.
        is_dotted: [n] whether the date has dots, as in 01.02.2024. That custom puts the day first.
    """

    is_day_first: np.ndarray
    is_month_first: np.ndarray
    is_ambiguous: np.ndarray
    is_dotted: np.ndarray


def _order_evidence(cells: Cells) -> _OrderEvidence:
    if not cells.has_text:
        return _OrderEvidence(*np.zeros((4, len(cells)), bool))
    codes, texts, _ = cells.distinct
    by_text = _OrderEvidence(*np.zeros((4, len(texts)), bool))
    candidates = np.flatnonzero(numerals.mask(pc.match_substring_regex(texts, _MAY_END_IN_YEAR)))
    for index, text in zip(candidates.tolist(), texts.take(candidates).to_pylist(), strict=True):
        if match := dates.YEAR_LAST.fullmatch(text):
            first = int(match["first"])
            middle = int(match["middle"])
            by_text.is_day_first[index] = middle <= 12 < first
            by_text.is_month_first[index] = first <= 12 < middle
            by_text.is_ambiguous[index] = first != middle and 0 < first <= 12 and 0 < middle <= 12
            by_text.is_dotted[index] = match["mark"] == "."
    return _OrderEvidence(*(mask[codes] for mask in by_text))


def _commoner_order(table: Table, name: str) -> str | None:
    """The order that most dates show, or None if no date needs one. Dots mean day first."""
    evidence = _order_evidence(table.cells(name))
    if (evidence.is_day_first | evidence.is_month_first | evidence.is_dotted).any():
        is_month_first = evidence.is_month_first.sum() > evidence.is_day_first.sum()
        return MONTH_FIRST if is_month_first else DAY_FIRST
    if evidence.is_ambiguous.any():
        raise _ambiguous_date_error(table, name, evidence.is_ambiguous)
    return None


def _with_checked_date_order(table: Table, field: Field) -> Field:
    """Checks a settled field's order of dates against a new table, or settles an open order.

    An open order is settled only if all dates agree on it. So one more row can't change how the
    other rows are read: either it agrees with them, or the table is refused.
    """
    if field.kind != "date" or table.date_order or dates.is_unusual(field.pattern):
        return field
    evidence = _order_evidence(table.cells(field.name))
    order = dates.order_of(field.pattern)
    if order is not None:
        votes = {DAY_FIRST: evidence.is_day_first.sum(), MONTH_FIRST: evidence.is_month_first.sum()}
        other_order = DAY_FIRST if order == MONTH_FIRST else MONTH_FIRST
        if votes[other_order] > votes[order]:
            raise InputError(
                f"In {table}, the dates in {field.name!r} are not written as the model's or the "
                f"schema's, {field.pattern}. {_date_remedy(table, _FLAG_OF_ORDER[other_order])}"
            )
        return field

    any_day_first = (evidence.is_day_first | (evidence.is_dotted & evidence.is_ambiguous)).any()
    any_month_first = evidence.is_month_first.any()
    if any_day_first != any_month_first:
        return dataclasses.replace(field, pattern=DAY_FIRST if any_day_first else MONTH_FIRST)
    if evidence.is_ambiguous.any():
        raise _ambiguous_date_error(table, field.name, evidence.is_ambiguous)
    if any_month_first:
        fault = "is month first, and others are not"
        raise _ambiguous_date_error(table, field.name, evidence.is_month_first, fault)
    return field


def _ambiguous_date_error(
    table: Table, name: str, is_faulty: np.ndarray, fault: str = "could be day/month or month/day"
) -> TwoReadingsError:
    row = int(is_faulty.argmax())
    either_order = " or --dates=".join(_FLAG_OF_ORDER.values())
    return TwoReadingsError(
        f"{table.where(row)}: {_text_at(table.cells(name), row)!r} in {name!r} {fault}. "
        f"{_date_remedy(table, either_order)}"
    )


def _date_remedy(table: Table, order: str) -> str:
    alternative = f"give --dates={order}" if table.path else "use pd.to_datetime"
    return f"Write dates as 2024-12-31, or {alternative}."


# The century of two-digit years, and the units of a clock with two parts.


def _last_year(cells: Cells) -> int | None:
    """The year at which two-digit years wrap around, or None if the column has none.

    It is in the middle of the first gap after this year that is five years wide, or as wide as any.
    """
    if not cells.has_text:
        return None
    texts = cells.distinct.texts
    has_four_digits = pc.match_substring_regex(texts, "[0-9]{4}")
    matches = map(dates.match_date, texts.filter(pc.invert(has_four_digits)).to_pylist())
    short_years = {int(match["year"]) for match in matches if match}
    if not short_years:
        return None
    this_year = datetime.date.today().year
    years_ahead = np.unique([0, *((year - this_year) % 100 for year in short_years), 100])
    gaps = np.diff(years_ahead)
    first_wide = int(np.argmax(gaps >= min(gaps.max(), 5)))
    return this_year + int(years_ahead[first_wide] + gaps[first_wide] // 2)


def _has_minutes_first(cells: Cells) -> bool:
    """Whether a clock with two parts, such as 45:10, is minutes and seconds.

    It is if a first part is too large for a time of day, and no clock with three parts shows that
    the column's hours reach 24.
    """
    if not cells.has_text:
        return False
    matches = map(dates.CLOCK.fullmatch, cells.distinct.texts.to_pylist())
    clocks = [clock for clock in matches if clock]
    hours_or_minutes = [
        int(clock["first"]) for clock in clocks if not (clock["third"] or clock["half"])
    ]
    hours = [int(clock["first"]) for clock in clocks if clock["third"]]
    return max(hours_or_minutes, default=0) > 24 and max(hours, default=0) < 24
