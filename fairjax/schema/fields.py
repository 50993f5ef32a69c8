"""A schema: each column's role, kind and spelling."""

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
from fairjax.schema.levels import TRUTH_PAIRS, TRUTHS, Lookup

USUAL_MISSING = ("", "?", ".", "NA", "n/a", "#n/a", "nan", "<na>", "null", "\\n", columns.MISSING)
BY_THE_USER = ("not named", "not in the schema", "excluded")  # Reasons to leave a column out.
TICKED, NOT_TICKED = "yes", "no"

_BIRTH = re.compile(r"birth|born|\bdob\b|\bbday\b|geburt|naissance|nacimiento|nascita")


@dataclasses.dataclass(frozen=True)
class Field:
    """One column. What is None is not settled yet.

    Attributes:
        name: As in the table.
        role: One of `ROLES`.
        kind: "number", "date", "duration", "category", "vector", or "options" for a tick-all
            answer. Each of that answer's `indicators` has the kind "option".
        missing: The texts that mean no value. A blank always does.
        labels: What codes stand for.
        decimal: A number's mark, "." or ",".
        pattern: A date's or a duration's, as for `strptime`.
        levels: The categories or options that are known. Other spellings of them are read as them.
        constraints: Any "minimum" and "maximum", for `publish`.
        last_year: The latest year that two digits can stand for.
        delimiter: What parts the options of a tick-all answer.
        is_flag: Whether a number is 0 or 1, and so may be spelled as no or yes.
        is_bare: Whether a number stands alone. If not, whatever is around it is ignored.
        codes_beyond: A range outside which every usual code, such as -99, is missing. It stands for
            codes that too few people had to be named.
        heeds_file: Whether the values that a file declares missing are so.
        reason: Why it is left out.
        column: An indicator's column in the table.
        option: An indicator's option.
        inferred_marks: Those of `missing` that came from the rows or the file. It is never stored.
        absent: How many cells had no value, by what they held instead. It is never stored.
        unread: How many cells were unreadable or unlisted, by their text. It is never stored.
    """

    name: str
    role: str | None = None
    kind: str | None = None
    missing: tuple[str, ...] | None = None
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)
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
    reason: str = ""
    column: str | None = None
    option: str | None = None
    inferred_marks: tuple[str, ...] = dataclasses.field(default=(), compare=False)
    absent: Mapping[str, int] = dataclasses.field(default_factory=dict, compare=False)
    unread: Mapping[str, int] = dataclasses.field(default_factory=dict, compare=False)

    @property
    def marks(self) -> tuple[str, ...]:
        """The marks of a missing value. By default they are the usual ones that are not listed."""
        if self.missing is not None:
            return self.missing
        return tuple(mark for mark in USUAL_MISSING if mark not in (*self.levels, *self.labels))

    @functools.cached_property
    def lookup(self) -> Lookup:
        """From a text to its category."""
        return Lookup.of(self.levels, self.labels, self.marks, any_case=self.role == "group")

    @property
    def truths(self) -> dict[str, float]:
        """The words that a number may be spelled as, in lower case."""
        return {word: float(TRUTHS[word]) for word in (TRUTHS if self.is_flag else TRUTH_PAIRS[0])}

    @property
    def is_birth(self) -> bool:
        """Whether the name says that these are dates of birth."""
        return bool(_BIRTH.search(columns.words(self.name)))

    @property
    def latest_year(self) -> int:
        """`last_year`; by default this year for births, and else half a century from now."""
        return self.last_year or datetime.date.today().year + (0 if self.is_birth else 49)

    @property
    def indicators(self) -> tuple["Field", ...]:
        """For a tick-all answer, a field for each option. For any other, the field itself."""
        if self.kind != "options":
            return (self,)
        return tuple(
            dataclasses.replace(
                self, name=f"{self.name}: {option}", kind="option", column=self.name, option=option
            )
            for option in self.levels
        )

    @property
    def description(self) -> str:
        """The kind, and whatever is particular about its spelling."""
        remarks = {
            "decimal comma": self.decimal == ",",
            "day first": dates.order_of(self.pattern) == dates.DAY_FIRST,
            "month first": dates.order_of(self.pattern) == dates.MONTH_FIRST,
            f"years to {self.last_year}": self.last_year,
            "minutes first": self.pattern == dates.MINUTES_FIRST,
            "value labels": self.labels,
        }
        kind = "tick-all" if self.kind == "options" else self.kind or ""
        return ", ".join([kind, *(remark for remark, holds in remarks.items() if holds)])

    def absences(self, least: int = 1) -> str:
        """Such as "'-99' (30), blank (2)". Texts of under `least` rows are not named."""
        named = [*filter(lambda pair: pair[1] >= least, self.absent.items())][:5]
        parts = [f"{repr(text[:30]) if text else 'blank'} ({count:,})" for text, count in named]
        if rest := sum(self.absent.values()) - sum(count for _, count in named):
            parts.append(f"{f'{rest:,}' if rest >= least else 'a few'}{' more' * bool(named)}")
        return ", ".join(parts)


@dataclasses.dataclass(frozen=True)
class Schema:
    """A table's columns.

    Attributes:
        fields: In the table's order.
        is_public: False if it was inferred from rows, and their owner has not said otherwise.
    """

    fields: tuple[Field, ...]
    is_public: bool = True

    def having(self, *roles: str | None) -> list[Field]:
        """The fields of these roles."""
        return [field for field in self.fields if field.role in roles]

    @functools.cached_property
    def features(self) -> tuple[Field, ...]:
        """A field for each feature, where a tick-all answer has one for each of its options."""
        return tuple(each for field in self.having("feature") for each in field.indicators)

    @property
    def is_settled(self) -> bool:
        """Whether nothing about the features is left to infer."""
        features = self.having("feature", None)
        return all(f.role and f.kind and f.missing is not None for f in features)

    def lines(self, least: int = 1, is_brief: bool = False) -> list[list[str]]:
        """A header, and a line for each set of columns that are alike.

        Args:
            least: As for `Field.absences`.
            is_brief: Pass over the columns that the user left out.
        """
        alike: dict[tuple[str, ...], list[str]] = {}
        for f in sorted(self.fields, key=lambda field: ROLES.index(field.role or "feature")):
            used = str(f.role), f.description, f.absences(least)
            about = (f"left out: {f.reason}", "", "") if f.reason else used
            if not (is_brief and f.reason in BY_THE_USER):
                alike.setdefault(about, []).append(f.name)
        rows = ([listing(names, 8, printable), *about] for about, names in alike.items())
        return [["columns", "role", "kind", "taken as missing"], *rows]

    def describe(self) -> str:
        """The `lines` for a terminal. The names come last, as they may be many."""
        lines = [[*about, names] for names, *about in self.lines()]
        widths = [max(len(line[place]) for line in lines) for place in range(3)]
        return "\n".join("  ".join(map(str.ljust, line, [*widths, 0])) for line in lines)

    def tell(self, remedy: str = " --missing gives other marks.") -> None:
        """Notes what is left out, and what was taken as missing."""
        for reason in dict.fromkeys(field.reason for field in self.fields if field.reason):
            names = (field.name for field in self.fields if field.reason == reason)
            if reason not in BY_THE_USER:
                note(f"Left out {listing(names)}: {reason}.")
        for field in self.fields:
            if not field.reason and {*field.absent} - {""}:
                note(f"Taken as missing in {field.name!r}: {field.absences()}.{remedy}")

    def to_json(self) -> dict[str, Any]:
        """The Frictionless Table Schema, with our own properties."""
        return {
            "format": "fairjax schema",
            "format_version": migrate.VERSIONS["schema"],
            "public": self.is_public,
            "missingValues": [*USUAL_MISSING],
            "fields": [descriptors.of_field(field, USUAL_MISSING) for field in self.fields],
        }

    @classmethod
    def of(cls, source: "Schema | Mapping[str, Any] | str | Path") -> "Schema":
        """The schema in a JSON file, or in its content."""
        if isinstance(source, Schema):
            return source
        where = "The schema" if isinstance(source, Mapping) else source
        try:
            content: Any = (
                source if isinstance(source, Mapping) else json.loads(Path(source).read_bytes())
            )
            if content.get("format_version", 1) > migrate.VERSIONS["schema"]:
                raise ValueError("it is of a later release, so upgrade fairjax")
            marks = content.get("missingValues")
            fields = [Field(**descriptors.parsed(field, marks)) for field in content["fields"]]
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".?")
            raise InputError(
                f"{where} can't be read as a schema: {cause}. `fairjax schema` writes one to edit."
            ) from None
        return cls(tuple(fields), content.get("public", True) is True)
