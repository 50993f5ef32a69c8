"""A schema: each column's role, kind and spelling."""

import collections
import dataclasses
import datetime
import functools
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairjax import migrate
from fairjax.errors import InputError, listing, note, printable
from fairjax.schema import columns, dates, descriptors
from fairjax.schema.descriptors import ROLES
from fairjax.schema.levels import TRUTHS, Lookup, folded, is_numeral

# A mark in lower case matches in any case.
USUAL_MISSING = ("", "?", ".", "NA", "n/a", "#n/a", "nan", "<na>", "null", "\\n", columns.MISSING)

# The two categories of a tick-all answer's indicator.
TICKED = "yes"
NOT_TICKED = "no"

# The reasons for leaving a column out that come from the user, and so need no note.
_USERS_REASONS = ("not named", "not in the schema", "excluded")

_BIRTH = re.compile(r"birth|born|\bdob\b|\bbday\b|geburt|naissance|nacimiento|nascita")


@dataclasses.dataclass(frozen=True)
class Field:
    """The description of one column. An attribute that is None is not settled, or does not apply.

    Attributes:
        name: The column's name in the table.
        role: One of `ROLES`.
        kind: "number", "date", "duration", "category", "text", "vector", or "options" for a
            tick-all answer. Each of such an answer's `indicators` has the kind "option".
        missing: The marks: texts that mean "no value". A blank always does.
        labels: For a category, the label of each code.
        scale: For a number that is a rating scale, the label of each of its points. It comes whole
            from a file's metadata, so it does not tell which answers anybody chose.
        decimal: A number's decimal mark, "." or ",".
        pattern: The `strptime` format of a date or a duration.
        levels: The known categories or options. Other spellings of a level are read as the level.
        constraints: Any "minimum" and "maximum", for `publish`.
        last_year: The latest year that two digits can stand for.
        delimiter: The character between the options of a tick-all answer.
        is_flag: Whether a number is 0 or 1, and so may be spelled as no or yes.
        is_bare: Whether a number stands alone in its cell. If not, the text around it is ignored.
        codes_beyond: A range outside which every usual code, such as -99, is missing. It replaces
            the marks that too few people had for a stored schema to name them.
        heeds_file: Whether the values that a file declares missing are read as missing.
        title: The question that the column answers, in words for a report.
        bands: For a category that is cut from a number, the rising cuts. Its levels are the bands.
        reason: Why the column is left out, if it is.
        column: For an indicator, the table's column that holds the tick-all answer.
        option: For an indicator, the option that it stands for.
        inferred_marks: The marks in `missing` that came from the rows or the file. Never stored.
        absent: How many cells had no value, by the text that they held instead. Never stored.
        unread: How many cells were unreadable or unlisted, by their text. Never stored.
    """

    name: str
    role: str | None = None
    kind: str | None = None
    missing: tuple[str, ...] | None = None
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)
    scale: Mapping[str, str] = dataclasses.field(default_factory=dict)
    decimal: str | None = None
    pattern: str | None = None
    levels: tuple[str, ...] = ()
    constraints: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    last_year: int | None = None
    delimiter: str | None = None
    is_flag: bool = False
    is_bare: bool = True
    codes_beyond: tuple[float, float] | None = None
    heeds_file: bool = True
    title: str = ""
    bands: tuple[float, ...] = ()
    reason: str = ""
    column: str | None = None
    option: str | None = None
    inferred_marks: tuple[str, ...] = dataclasses.field(default=(), compare=False)
    absent: Mapping[str, int] = dataclasses.field(default_factory=dict, compare=False)
    unread: Mapping[str, int] = dataclasses.field(default_factory=dict, compare=False)

    @property
    def marks(self) -> tuple[str, ...]:
        """The marks in force: `missing`, or else the usual marks that are not levels or codes."""
        if self.missing is not None:
            return self.missing
        return tuple(mark for mark in USUAL_MISSING if mark not in (*self.levels, *self.labels))

    @functools.cached_property
    def lookup(self) -> Lookup:
        """The function from a cell's text to its category."""
        return Lookup.of(self.levels, self.labels, self.marks, any_case=self.role == "group")

    @functools.cached_property
    def point_by_label(self) -> dict[str, str]:
        """The scale's point for each `folded` label. A label that two points share names none."""
        counts = collections.Counter(map(folded, self.scale.values()))
        points = {folded(label): point for point, label in self.scale.items()}
        return {label: point for label, point in points.items() if label and counts[label] == 1}

    @functools.cached_property
    def point_by_text(self) -> dict[str, str]:
        """The entries of `point_by_label` that a cell may spell. A bare number is always a code."""
        marks = set(map(folded, self.marks))
        return {
            label: point
            for label, point in self.point_by_label.items()
            if label not in marks and not is_numeral(label.replace(",", "."))
        }

    @property
    def unbanded(self) -> "Field":
        """The field of the number that this one cuts into `bands`."""
        return dataclasses.replace(self, kind="number", bands=(), levels=(), labels={})

    @property
    def truths(self) -> dict[str, float]:
        """The lower-case words that are read as 1 or 0: true and false, and more for a flag."""
        words = TRUTHS if self.is_flag else ("true", "false")
        return {word: float(TRUTHS[word]) for word in words}

    @property
    def is_birth(self) -> bool:
        """Whether the name says that the column holds dates of birth."""
        return bool(_BIRTH.search(columns.words(self.name)))

    @property
    def latest_year(self) -> int:
        """`last_year`, or by default this year for births and 49 years from now for other dates."""
        if self.last_year:
            return self.last_year
        this_year = datetime.date.today().year
        return this_year if self.is_birth else this_year + 49

    @property
    def indicators(self) -> tuple["Field", ...]:
        """A yes-or-no field for each option of a tick-all answer; for other kinds, this field."""
        if self.kind != "options":
            return (self,)
        return tuple(
            dataclasses.replace(
                self,
                name=f"{self.name}: {option}",
                title=self.title and f"{self.title}: {option}",
                kind="option",
                column=self.name,
                option=option,
            )
            for option in self.levels
        )

    @property
    def description(self) -> str:
        """The kind and anything particular about the spelling, such as "date, day first"."""
        remarks = {
            "decimal comma": self.decimal == ",",
            "day first": dates.order_of(self.pattern) == dates.DAY_FIRST,
            "month first": dates.order_of(self.pattern) == dates.MONTH_FIRST,
            f"years to {self.last_year}": self.last_year,
            "minutes first": self.pattern == dates.MINUTES_FIRST,
            "value labels": self.labels,
            "rating scale": self.scale,
            "in bands": self.bands,
        }
        kind = "tick-all" if self.kind == "options" else self.kind or ""
        return ", ".join([kind, *(remark for remark, applies in remarks.items() if applies)])

    def absences(self, least: int = 1) -> str:
        """Summarizes what the cells without a value held.

        Args:
            least: No text of fewer rows is named, and no smaller count is shown.

        Returns:
            Up to five texts with their counts, and then the remainder, such as
            "'-99' (30), blank (12), a few more".
        """
        shown = [(text, count) for text, count in self.absent.items() if count >= least][:5]
        parts = [f"{repr(text[:30]) if text else 'blank'} ({count:,})" for text, count in shown]
        remainder = sum(self.absent.values()) - sum(count for _, count in shown)
        if remainder:
            amount = f"{remainder:,}" if remainder >= least else "a few"
            parts.append(f"{amount} more" if shown else amount)
        return ", ".join(parts)


@dataclasses.dataclass(frozen=True)
class Schema:
    """The description of a table's columns.

    Attributes:
        fields: One for each column, in the table's order.
        is_public: False if the schema was inferred from rows, and their owner has not declared it
            public.
    """

    fields: tuple[Field, ...]
    is_public: bool = True

    def having(self, *roles: str | None) -> list[Field]:
        """Selects the fields with any of these roles. None stands for an undecided role."""
        return [field for field in self.fields if field.role in roles]

    @functools.cached_property
    def features(self) -> tuple[Field, ...]:
        """The features' fields, with each tick-all answer replaced by its indicators."""
        return tuple(
            indicator for field in self.having("feature") for indicator in field.indicators
        )

    @property
    def is_settled(self) -> bool:
        """Whether every field has a role, and every feature has a kind and missing marks."""
        return all(
            field.role and field.kind and field.missing is not None
            for field in self.having("feature", None)
        )

    def lines(self, least: int = 1, is_brief: bool = False) -> list[list[str]]:
        """Summarizes the schema as a table.

        Args:
            least: No missing mark of fewer rows is named, and no smaller count is shown.
            is_brief: Whether to skip the columns that the user left out.

        Returns:
            A header, and then a line for each set of columns that are alike. A line has four
            cells: the names, the role, the kind, and what was taken as missing.
        """
        names_by_summary: dict[tuple[str, str, str], list[str]] = {}
        for field in sorted(self.fields, key=lambda field: ROLES.index(field.role or "feature")):
            if is_brief and field.reason in _USERS_REASONS:
                continue
            if field.reason:
                summary = (f"left out: {field.reason}", "", "")
            else:
                summary = (str(field.role), field.description, field.absences(least))
            names_by_summary.setdefault(summary, []).append(field.name)
        lines = [["columns", "role", "kind", "taken as missing"]]
        for summary, names in names_by_summary.items():
            lines.append([listing(names, most=8, spell=printable), *summary])
        return lines

    def describe(self) -> str:
        """Aligns the `lines` for a terminal. The names come last, since they may be many."""
        lines = [[*summary, names] for names, *summary in self.lines()]
        widths = [max(len(line[position]) for line in lines) for position in range(3)]
        widths.append(0)  # The names are not padded.
        return "\n".join("  ".join(map(str.ljust, line, widths)) for line in lines)

    def tell(self, remedy: str = " --missing gives other marks.") -> None:
        """Issues notes on the columns that inference left out, and the texts taken as missing.

        Args:
            remedy: Is appended to each note on missing values.
        """
        for reason in dict.fromkeys(field.reason for field in self.fields):
            if reason and reason not in _USERS_REASONS:
                names = [field.name for field in self.fields if field.reason == reason]
                note(f"Left out {listing(names)}: {reason}.")
        for field in self.fields:
            has_marked_cells = any(text != "" for text in field.absent)
            if has_marked_cells and not field.reason:
                note(f"Taken as missing in {field.name!r}: {field.absences()}.{remedy}")

    def to_json(self) -> dict[str, Any]:
        """Returns the schema as a Frictionless Table Schema, with fairjax's extra properties."""
        return {
            "format": "fairjax schema",
            "format_version": migrate.VERSIONS["schema"],
            "public": self.is_public,
            "missingValues": list(USUAL_MISSING),
            "fields": [descriptors.of_field(field, USUAL_MISSING) for field in self.fields],
        }

    @classmethod
    def of(cls, source: "Schema | Mapping[str, Any] | str | Path") -> "Schema":
        """Loads a schema.

        Args:
            source: The path of a JSON file, the parsed content of one, or a `Schema`.

        Returns:
            The schema. It is public unless its "public" property says otherwise.

        Raises:
            InputError: If the source can't be read, is malformed, or is from a later release.
        """
        if isinstance(source, Schema):
            return source
        try:
            content: Any = (
                source if isinstance(source, Mapping) else json.loads(Path(source).read_bytes())
            )
            if content.get("format_version", 1) > migrate.VERSIONS["schema"]:
                raise ValueError("it is of a later release, so upgrade fairjax")
            marks = content.get("missingValues")
            fields = tuple(
                Field(**descriptors.parsed(descriptor, marks)) for descriptor in content["fields"]
            )
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            where = "The schema" if isinstance(source, Mapping) else source
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".?")
            raise InputError(
                f"{where} can't be read as a schema: {cause}. `fairjax schema` writes one to edit."
            ) from None
        return cls(fields, is_public=content.get("public", True) is True)
