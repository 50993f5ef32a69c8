"""A field as it stands in a Frictionless Table Schema. docs/schemas.md lists the properties."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fairjax.errors import suggest
from fairjax.schema import levels
from fairjax.schema.cells import text_of

Descriptor = dict[str, Any]

ROLES = ("feature", "group", "label", "weight", "kept", "left out")
ENDS = ("minimum", "maximum")

# The standard's type for each kind, and the kind for each of the standard's types.
_TYPES = {
    "number": "number",
    "category": "string",
    "date": "datetime",
    "duration": "duration",
    "vector": "array",
    "options": "string",
}
_KINDS = {
    **dict.fromkeys(("number", "integer", "year"), "number"),
    **dict.fromkeys(("string", "boolean"), "category"),
    **dict.fromkeys(("datetime", "date", "yearmonth"), "date"),
    **dict.fromkeys(("duration", "time"), "duration"),
    **dict.fromkeys(("any", "object", "geopoint", "geojson")),
    "array": "vector",
    "list": "options",
}


def of_field(field: Any, usual_marks: Sequence[str]) -> Descriptor:
    """The descriptor of a `Field`, in a schema that has these marks for all its fields."""
    is_options = field.kind == "options"
    has_own_marks = field.missing is not None and tuple(field.missing) != tuple(usual_marks)
    listed = {"enum": _codes(field)} if field.levels and not is_options else {}
    optional = {
        "kind": is_options and field.kind,
        "role": field.role,
        "reason": field.reason,
        "decimalChar": field.decimal,
        "groupChar": field.decimal and ".,".replace(field.decimal, ""),
        "format": field.pattern,
        "lastYear": field.last_year,
        "delimiter": field.delimiter,
        "flag": field.is_flag,
        "codesBeyond": field.codes_beyond and [*field.codes_beyond],
        "categories": [{"value": code, "label": label} for code, label in field.labels.items()],
        "levels": is_options and [*field.levels],
        "constraints": {**field.constraints, **listed},
        "missingValues": has_own_marks and [*(field.missing or [""])],
    }
    switches = {"bareNumber": field.is_bare, "fileMissingValues": field.heeds_file}
    return (
        {"name": field.name, "type": _TYPES.get(field.kind, "any")}
        | {key: value for key, value in optional.items() if value}
        | {key: False for key, is_on in switches.items() if not is_on}
    )


def _codes(field: Any) -> list[str]:
    """The levels as a file spells them: by their codes where they have any."""
    codes = {level: [c for c in field.labels if field.labels[c] == level] for level in field.levels}
    return [code for level in field.levels for code in codes[level] or [level]]


def loosened(descriptor: Descriptor, kind: str | None) -> Descriptor:
    """The same field for cells that the standard's type would not take, such as `$1,200`.

    Its type is "any", and what the standard would check moves to properties of our own.
    """
    constraints = descriptor.get("constraints", {})
    moved = {
        "type": "any",
        "kind": kind,
        "levels": descriptor.get("levels") or constraints.get("enum"),
        "bounds": {end: constraints[end] for end in ENDS if end in constraints},
    }
    rest = {key: value for key, value in descriptor.items() if key not in (*moved, "constraints")}
    return {"name": descriptor["name"]} | {k: v for k, v in moved.items() if v} | rest


def parsed(descriptor: Mapping[str, Any], usual_marks: Any) -> dict[str, Any]:
    """The arguments of the `Field`, in a schema that has these marks for all its fields."""
    name = str(descriptor["name"])
    choices: dict[str, Iterable[str]] = {
        "type": _KINDS,
        "kind": _TYPES,
        "role": ROLES,
        "decimalChar": ".,",
    }
    for key, known in choices.items():
        if key in descriptor and descriptor[key] not in [*known]:
            value = str(descriptor[key])
            raise ValueError(f"{name!r} has the {key} {value!r}. {suggest(value, known)}")
    kind = descriptor.get("kind") or _KINDS[descriptor.get("type", "any")]
    constraints = {**descriptor.get("constraints", {}), **descriptor.get("bounds", {})}
    labels, codes = _labels_and_codes(descriptor, constraints.pop("enum", None))
    listed = [labels.get(code, code) for code in codes]
    marks = descriptor.get("missingValues", usual_marks)
    pattern, role = descriptor.get("format", ""), descriptor.get("role")
    by_group_char = {".": ",", ",": "."}.get(descriptor.get("groupChar", ""))
    return {
        "name": name,
        "role": role,
        "kind": "category" if listed and kind != "options" else kind,
        "missing": None if marks is None else tuple(map(_text, _as_list(marks))),
        "labels": labels,
        "decimal": descriptor.get("decimalChar") or by_group_char,
        "pattern": pattern.removeprefix("fmt:") if "%" in pattern else None,
        "levels": tuple(dict.fromkeys(levels.merged(listed))),
        "constraints": constraints,
        "last_year": int(descriptor["lastYear"]) if "lastYear" in descriptor else None,
        "delimiter": str(descriptor.get("delimiter", ",")) if kind == "options" else None,
        "is_flag": descriptor.get("flag") is True,
        "is_bare": descriptor.get("bareNumber") is not False,
        "codes_beyond": _range(descriptor["codesBeyond"]) if "codesBeyond" in descriptor else None,
        "heeds_file": descriptor.get("fileMissingValues") is not False,
        "reason": descriptor.get("reason", "") if role == "left out" else "",
    }


def _labels_and_codes(descriptor: Mapping[str, Any], enum: Any) -> tuple[dict[str, str], list[str]]:
    categories = _as_list(descriptor.get("categories", []))
    labeled = (category for category in categories if isinstance(category, Mapping))
    labels = {_text(category): str(category.get("label", _text(category))) for category in labeled}
    codes = enum or descriptor.get("levels") or categories
    if descriptor.get("type") == "boolean":
        for truth in ("true", "false"):
            labels |= dict.fromkeys(
                map(_text, _as_list(descriptor.get(f"{truth}Values", []))), truth
            )
        codes = codes or ["true", "false"]
    return labels, [*map(_text, _as_list(codes))]


def _range(ends: Any) -> tuple[float, float]:
    low, high = map(float, ends)
    return low, high


def _as_list(value: Any) -> list[Any]:
    """One value is often typed without its brackets."""
    return [*value] if isinstance(value, list | tuple) else [value]


def _text(value: Any) -> str:
    value = value["value"] if isinstance(value, Mapping) else value
    if isinstance(value, str):
        return value.strip()
    return json.dumps(value) if isinstance(value, bool) or value is None else text_of(value)
