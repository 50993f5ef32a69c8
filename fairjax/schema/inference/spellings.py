"""What a column shows of its decimal mark, its order of day and month, and its century."""

import dataclasses
import datetime
import functools
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from fairjax.errors import InputError, note
from fairjax.schema import dates, numerals
from fairjax.schema.cells import Cells, Type
from fairjax.schema.dates import DAY_FIRST, MONTH_FIRST
from fairjax.schema.fields import Field
from fairjax.schema.table import ROWS_AS_EVIDENCE, Table

_MAY_END_IN_YEAR = "^[0-9]{1,2}[-/.][0-9]{1,2}[-/.]"
_ORDERS = {DAY_FIRST: "day-first", MONTH_FIRST: "month-first"}


class TwoReadingsError(InputError):
    """A value such as 1,500 or 01/02/2024, and nothing in the table to say which is meant."""


@dataclasses.dataclass(frozen=True, eq=False)
class Spellings:
    """The evidence in one table."""

    table: Table

    def settled(self, field: Field) -> Field:
        """The field with a spelling: that of the user's flags, its own, or else the cells'."""
        field, cells = self._declared(field), self.table.cells(field.name)
        if field.kind == "number":
            if self.table.decimal and _contradicts(cells, self.table.decimal):
                note(
                    f"{self.table}: some numbers in {field.name!r} have another mark than "
                    "--decimal gives."
                )
            return dataclasses.replace(
                field, decimal=field.decimal or self.decimal_mark(field.name)
            )
        if field.kind == "date":
            pattern = field.pattern or _commoner_order(self.table, field.name)
            last_year = field.last_year or (None if field.is_birth else _last_year(cells))
            return dataclasses.replace(field, pattern=pattern, last_year=last_year)
        if field.kind == "duration" and not field.pattern and _has_minutes_first(cells):
            return dataclasses.replace(field, pattern=dates.MINUTES_FIRST)
        return field

    def decimal_mark(self, name: str) -> str:
        """That of the column's other numbers, or else that of the table's."""
        table, cells = self.table, self.table.cells(name)
        if not cells.has_text:
            return "."
        if votes := _votes(cells) or self._votes_of_table:
            return "." if votes > 0 else ","
        # A point is decimal unless semicolons hint at a country where it parts thousands.
        is_ambiguous = _are_ambiguous(cells)
        has_comma = numerals.mask(pc.match_substring(cells.distinct.texts, ","))
        doubtful = is_ambiguous & (has_comma[cells.distinct.codes] | (table.separator == ";"))
        if doubtful.any():
            raise _two_numbers(table, name, doubtful)
        if table.path and table.separator != "," and is_ambiguous.any():
            note(
                f"{table}: took the point for a decimal mark in {name!r}, as in "
                f"{_text_at(cells, is_ambiguous.argmax())}. If it is none, give --decimal=comma."
            )
        return "."

    def fitting(self, fields: Sequence[Field]) -> list[Field]:
        """Fields that were settled on other rows, for these; or a refusal, if these differ."""
        fitting = []
        for field in fields:
            field = _with_date_order(self.table, self._declared(field))
            is_open = field.kind == "number" and field.decimal is None
            fitting.append(self.settled(field) if is_open else field)
        if self.table.decimal is None:
            self._check_decimal_marks([field for field in fitting if field.kind == "number"])
        return fitting

    def _check_decimal_marks(self, fields: Sequence[Field]) -> None:
        """Refuses a number such as 1.500 where the file's others speak against its mark."""
        table, votes, doubtful = self.table, {}, []
        for field in fields:
            cells = table.cells(field.name)
            if cells.has_text:
                votes[field.name] = _votes(cells) * (-1 if field.decimal == "," else 1)
                doubtful += [field.name] * bool(_are_ambiguous(cells).any())
        is_respelled = any(vote < 0 for vote in votes.values())
        for name in doubtful:
            if votes[name] < 0 or (is_respelled and not votes[name]):
                raise _two_numbers(table, name, _are_ambiguous(table.cells(name)))

    def check_point(self, name: str) -> None:
        """Refuses a column for which nothing gives a mark, unless the point is plainly right."""
        is_ambiguous = _are_ambiguous(self.table.cells(name))
        if is_ambiguous.any() and self.decimal_mark(name) != ".":
            raise _two_numbers(self.table, name, is_ambiguous)

    def _declared(self, field: Field) -> Field:
        return declared(field, self.table.decimal, self.table.date_order)

    @functools.cached_property
    def _votes_of_table(self) -> int:
        total = 0
        for _, column in self.table.frame.head(ROWS_AS_EVIDENCE).items():
            cells = Cells(column)
            if cells.usual_type == Type.TEXT and share_of_numbers(cells) > 0.9:
                total += _votes(cells)
        return total


def declared(field: Field, decimal: str | None, date_order: str | None) -> Field:
    """The field with any decimal mark and order of dates that the user gave."""
    if field.kind == "number" and decimal:
        return dataclasses.replace(field, decimal=decimal)
    if field.kind == "date" and date_order and not dates.is_unusual(field.pattern):
        return dataclasses.replace(field, pattern=date_order)
    return field


def share_of_numbers(cells: Cells) -> float:
    """How many of the cells are numbers, of those that hold a value."""
    counts = cells.distinct.counts * ~numerals.is_blank(cells.distinct.texts)
    return float(counts @ cells.readings.is_number / max(counts.sum(), 1))


def _votes(cells: Cells) -> int:
    """How many more cells can only have a decimal point than can only have a decimal comma."""
    return int(cells.readings.votes[cells.distinct.codes[cells.types == Type.TEXT]].sum())


def _are_ambiguous(cells: Cells) -> np.ndarray:
    is_text = cells.types == Type.TEXT
    return is_text & cells.readings.is_ambiguous[cells.distinct.codes] if is_text.any() else is_text


def _contradicts(cells: Cells, mark: str) -> bool:
    return bool(_are_ambiguous(cells).any() and _votes(cells) * (1 if mark == "." else -1) < 0)


def _text_at(cells: Cells, row: int | np.integer) -> str:
    return cells.distinct.texts[cells.distinct.codes[row]].as_py()


def _two_numbers(table: Table, name: str, is_doubtful: np.ndarray) -> TwoReadingsError:
    cells, row = table.cells(name), int(is_doubtful.argmax())
    small, large = sorted(np.array(cells.readings)[:, cells.distinct.codes[row]], key=abs)
    remedy = "Give --decimal=point or --decimal=comma" if table.path else "Convert the column"
    return TwoReadingsError(
        f"{table.where(row)}: {_text_at(cells, row)!r} in {name!r} could be {large:g} or "
        f"{small:.3f}. {remedy}."
    )


def _with_date_order(table: Table, field: Field) -> Field:
    """A settled field, for a new table. Its dates can refuse an order, or agree on an open one.

    One more row can't change how the others are read: it either agrees with them, or is refused.
    """
    if field.kind != "date" or table.date_order or dates.is_unusual(field.pattern):
        return field
    shown, order = _Orders.of(table.cells(field.name)), dates.order_of(field.pattern)
    rows = {DAY_FIRST: shown.day_first, MONTH_FIRST: shown.month_first}
    if order is not None:
        other = DAY_FIRST if order == MONTH_FIRST else MONTH_FIRST
        if rows[other].sum() > rows[order].sum():
            raise InputError(
                f"In {table}, the dates in {field.name!r} are not written as the model's or the "
                f"schema's, {field.pattern}. {_date_remedy(table, _ORDERS[other])}"
            )
        return field
    rows[DAY_FIRST] = rows[DAY_FIRST] | (shown.is_dotted & shown.is_ambiguous)
    orders = [shown_order for shown_order in rows if rows[shown_order].any()]
    if len(orders) != 1 and shown.is_ambiguous.any():
        raise _two_dates(table, field.name, shown.is_ambiguous)
    if len(orders) > 1:
        raise _two_dates(table, field.name, rows[MONTH_FIRST], "is month first, and others are not")
    return dataclasses.replace(field, pattern=orders[0]) if orders else field


@dataclasses.dataclass(frozen=True)
class _Orders:
    """[n] what each cell that ends in a year shows."""

    day_first: np.ndarray
    month_first: np.ndarray
    is_ambiguous: np.ndarray
    is_dotted: np.ndarray

    @classmethod
    def of(cls, cells: Cells) -> "_Orders":
        if not cells.has_text:
            return cls(*np.zeros((4, len(cells)), bool))
        codes, texts, _ = cells.distinct
        shown = np.zeros((4, len(texts)), bool)
        places = np.flatnonzero(numerals.mask(pc.match_substring_regex(texts, _MAY_END_IN_YEAR)))
        for place, text in zip(places.tolist(), texts.take(places).to_pylist(), strict=True):
            if match := dates.YEAR_LAST.fullmatch(text):
                first, middle = int(match["first"]), int(match["middle"])
                is_ambiguous = first != middle and 0 < first <= 12 and 0 < middle <= 12
                is_dotted = match["mark"] == "."
                shown[:, place] = (
                    middle <= 12 < first,
                    first <= 12 < middle,
                    is_ambiguous,
                    is_dotted,
                )
        return cls(*shown[:, codes])


def _commoner_order(table: Table, name: str) -> str | None:
    """The order that most dates show, and None if no date needs one. Dots mean day first."""
    shown = _Orders.of(table.cells(name))
    if (shown.day_first | shown.month_first | shown.is_dotted).any():
        return MONTH_FIRST if shown.month_first.sum() > shown.day_first.sum() else DAY_FIRST
    if shown.is_ambiguous.any():
        raise _two_dates(table, name, shown.is_ambiguous)
    return None


def _two_dates(
    table: Table, name: str, rows: np.ndarray, fault: str = "could be day/month or month/day"
) -> TwoReadingsError:
    row, either = int(rows.argmax()), " or --dates=".join(_ORDERS.values())
    return TwoReadingsError(
        f"{table.where(row)}: {_text_at(table.cells(name), row)!r} in {name!r} {fault}. "
        f"{_date_remedy(table, either)}"
    )


def _date_remedy(table: Table, order: str) -> str:
    other = f"give --dates={order}" if table.path else "use pd.to_datetime"
    return f"Write dates as 2024-12-31, or {other}."


def _last_year(cells: Cells) -> int | None:
    """Where two-digit years wrap around: in the middle of their first wide gap after today."""
    if not cells.has_text:
        return None
    texts = cells.distinct.texts
    short = texts.filter(pc.invert(pc.match_substring_regex(texts, "[0-9]{4}"))).to_pylist()
    years = {int(match["year"]) for match in map(dates.match_date, short) if match}
    if not years:
        return None
    now = datetime.date.today().year
    ahead = np.unique([0, *((year - now) % 100 for year in years), 100])
    gaps = np.diff(ahead)
    first_wide = int(np.argmax(gaps >= min(gaps.max(), 5)))
    return now + int(ahead[first_wide] + gaps[first_wide] // 2)


def _has_minutes_first(cells: Cells) -> bool:
    """Whether 45:10 is under an hour: it stands beside 1:02:30, or can be no time of day."""
    if not cells.has_text:
        return False
    clocks = [*filter(None, map(dates.CLOCK.fullmatch, cells.distinct.texts.to_pylist()))]
    short = [int(clock["first"]) for clock in clocks if not (clock["third"] or clock["half"])]
    hours = [int(clock["first"]) for clock in clocks if clock["third"]]
    return bool(short) and max(short) > 24 and max(hours, default=0) < 24
