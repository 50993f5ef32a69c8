"""A schema: each column's role, kind and spelling. It is stored as a Frictionless Table Schema."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairjax import migrate
from fairjax.errors import InputError, listing, note, printable, suggest
from fairjax.schema import kinds, numerals
from fairjax.schema.table import USUAL_MISSING, Table, are_marked

ROLES = ("feature", "group", "label", "weight", "kept", "left out")
BY_THE_USER = ("not named", "not in the schema", "excluded")  # Reasons to leave a column out.
_TYPES = {
    "number": "number",
    "category": "string",
    "date": "datetime",
    "vector": "array",
    None: "any",
}
_SPELLINGS = {",": "decimal comma", kinds.DAY_FIRST: "day first"}
_KINDS = {name: kind for kind, name in _TYPES.items()}
_KINDS |= {"integer": "number", "year": "number", "boolean": "category", "date": "date"}


@dataclasses.dataclass(frozen=True)
class Field:
    """One column. What is None is not settled yet.

    Attributes:
        name: As in the table.
        role: One of `ROLES`.
        kind: "number", "date", "category" or "vector".
        missing: The texts that mean no value. A blank always does.
        labels: What codes stand for.
        decimal: A number's mark, "." or ",".
        pattern: A date's, as for `strptime`.
        constraints: Any "minimum" and "maximum", or "enum" of categories, for `publish`.
        reason: Why it is left out.
        absent: How many cells had no value, by what they held instead. It is never stored.
    """

    name: str
    role: str | None = None
    kind: str | None = None
    missing: tuple[str, ...] | None = None
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)
    decimal: str | None = None
    pattern: str | None = None
    constraints: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    reason: str = ""
    absent: Mapping[str, int] = dataclasses.field(default_factory=dict, compare=False)

    def read(self, table: Table) -> pd.Series:
        """This column of a table, typed. Once all is settled, a value depends on its cell alone."""
        name, marks = table.find(self.name), USUAL_MISSING if self.missing is None else self.missing
        if self.kind == "vector":
            return kinds.read_vectors(table, name).rename(self.name)
        if self.kind == "date":
            dates = kinds.read_dates(table, name, self.pattern).rename(self.name)
            return dates.mask(are_marked(table.texts(name), marks))
        if self.kind != "number":
            return table.categories(name, marks, self.labels).rename(self.name)
        values = pd.Series(table.numbers(name, self.decimal), table.frame.index, name=self.name)
        if values.hasnans and self.role != "weight":
            values = values.fillna(self._bounds(table.texts(name)[values.isna()], marks))
        codes = numerals.read(pd.Series(marks, dtype="string")).under(".")
        values = values.mask(values.isin(codes))
        if values.abs().max() >= 2**53 and table.texts(name).str.fullmatch(r"\d{1,18}").all():
            return table.texts(name).astype(np.int64)  # Ids, which a float would round.
        is_whole = (values % 1 == 0).all() and values.abs().max() < 2**53
        return values.astype(np.int64) if is_whole else values

    def _bounds(self, texts: pd.Series, marks: tuple[str, ...]) -> pd.Series:
        """An age of 90+ is far nearer to 90 than to the median, which a missing one gets."""
        texts = texts[~are_marked(texts, marks)]
        bounds = numerals.read(numerals.without_bounds(texts)).under(self.decimal or ".")
        if np.isfinite(bounds).any():
            note(f"In {self.name!r}, a value in the form of 90+ or <5 counts as its number.")
        return pd.Series(bounds, texts.index)

    def counted(self, table: Table, values: pd.Series) -> "Field":
        """A copy that knows what stood in the cells from which `read` got no value."""
        name = table.find(self.name)
        blanks = dataclasses.replace(table, frame=table.frame.loc[values.isna(), [name]])
        return dataclasses.replace(self, absent=blanks.texts(name).value_counts().to_dict())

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

    @property
    def is_settled(self) -> bool:
        """Whether nothing about the features is left to infer."""
        features = self.having("feature", None)
        return all(f.role and f.kind and f.missing is not None for f in features)

    def read(self, table: Table, role: str = "feature") -> pd.DataFrame:
        """The typed columns of one role."""
        return pd.DataFrame({f.name: f.read(table) for f in self.having(role)}, table.frame.index)

    def lines(self, least: int = 1, is_brief: bool = False) -> list[list[str]]:
        """A header, and a line for each set of columns that are alike.

        Args:
            least: As for `Field.absences`.
            is_brief: Pass over the columns that the user left out.
        """
        alike: dict[tuple[str, ...], list[str]] = {}
        for f in sorted(self.fields, key=lambda field: ROLES.index(field.role or "feature")):
            spelling = _SPELLINGS.get(f.decimal or f.pattern or "")
            kind = ", ".join(filter(None, (f.kind, spelling, "value labels" * bool(f.labels))))
            used = str(f.role), kind, f.absences(least)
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
        """The Table Schema, with our own "role", "reason" and "public"."""
        usual = {"public": self.is_public, "missingValues": [*USUAL_MISSING]}
        return _HEADER | usual | {"fields": [*map(_descriptor, self.fields)]}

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
            if content.get("format_version", 1) > _HEADER["format_version"]:
                raise ValueError("it is of a later release, so upgrade fairjax")
            fields = [_field(own, content.get("missingValues")) for own in content["fields"]]
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".?")
            raise InputError(
                f"{where} can't be read as a schema: {cause}. `fairjax schema` writes one to edit."
            ) from None
        return cls(tuple(fields), content.get("public", True) is True)


_HEADER: dict[str, Any] = {"format": "fairjax schema", "format_version": migrate.VERSIONS["schema"]}


def _descriptor(field: Field) -> dict[str, Any]:
    found = {
        "role": field.role,
        "reason": field.reason,
        "decimalChar": field.decimal,
        "groupChar": field.decimal and ".,".replace(field.decimal, ""),
        "format": field.pattern,
        "categories": [{"value": code, "label": label} for code, label in field.labels.items()],
        "constraints": dict(field.constraints),
        "missingValues": field.missing not in (None, USUAL_MISSING) and [*(field.missing or [""])],
    }
    given = {key: value for key, value in found.items() if value}
    return {"name": field.name, "type": _TYPES[field.kind]} | given


def _field(descriptor: Mapping[str, Any], usual: Any) -> Field:
    def text(value: Any) -> str:
        value = value["value"] if isinstance(value, Mapping) else value
        return json.dumps(value) if isinstance(value, bool) else str(value)

    name, constraints = str(descriptor["name"]), dict(descriptor.get("constraints", {}))
    for key, known in (("type", _KINDS), ("role", ROLES), ("decimalChar", ".,")):
        if key in descriptor and descriptor[key] not in [*known]:
            value = str(descriptor[key])
            raise ValueError(f"{name!r} has the {key} {value!r}. {suggest(value, known)}")
    kind, categories = _KINDS[descriptor.get("type", "any")], descriptor.get("categories", [])
    labels = {
        text(own): str(own.get("label", text(own)))
        for own in categories
        if isinstance(own, Mapping)
    }
    if descriptor.get("type") == "boolean":
        constraints.setdefault("enum", ["true", "false"])
        for truth, digit in (("true", "1"), ("false", "0")):
            usual_values = digit, truth.title(), truth.upper()
            labels |= dict.fromkeys(descriptor.get(f"{truth}Values", usual_values), truth)
    if levels := constraints.get("enum") or categories:
        constraints["enum"] = [*map(text, levels)]
        kind = "category"
    marks, pattern = descriptor.get("missingValues", usual), descriptor.get("format", "")
    return Field(
        name,
        descriptor.get("role"),
        kind,
        None if marks is None else tuple(map(text, marks)),
        labels,
        descriptor.get("decimalChar") or {".": ",", ",": "."}.get(descriptor.get("groupChar", "")),
        pattern if "%" in pattern else None,
        constraints,
        descriptor.get("reason", "") if descriptor.get("role") == "left out" else "",
    )
