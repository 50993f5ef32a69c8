"""Converts a field to and from its descriptor, the JSON object in a Frictionless Table Schema.

"The standard" is Frictionless's. docs/schemas.md lists the properties, including fairjax's extras.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from fairjax.errors import suggest
from fairjax.schema import bands, levels
from fairjax.schema.cells import text_of

Descriptor = dict[str, Any]

ROLES = ("feature", "group", "outcome", "label", "weight", "kept", "left out")
ENDS = ("minimum", "maximum")  # The keys of the bounds among a field's constraints.

_STANDARD_TYPE_OF_KIND = {
    "number": "number",
    "category": "string",
    "date": "datetime",
    "duration": "duration",
    "vector": "array",
    "options": "string",
    "text": "string",
}
_KIND_OF_STANDARD_TYPE = {
    **dict.fromkeys(("number", "integer", "year"), "number"),
    **dict.fromkeys(("string", "boolean"), "category"),
    **dict.fromkeys(("datetime", "date", "yearmonth"), "date"),
    **dict.fromkeys(("duration", "time"), "duration"),
    **dict.fromkeys(("any", "object", "geopoint", "geojson")),  # None: the kind is inferred.
    "array": "vector",
    "list": "options",
}
_OTHER_MARK = {".": ",", ",": "."}  # Whichever is the decimal mark, the other separates thousands.


def of_field(field: Any, usual_marks: Sequence[str]) -> Descriptor:
    """Writes a field as a descriptor.

    Args:
        field: A `fields.Field`.
        usual_marks: The missing marks that the schema lists once for all its fields.

    Returns:
        The descriptor, without the properties that have their default values.
    """
    is_options = field.kind == "options"
    overrides_marks = field.missing is not None and tuple(field.missing) != tuple(usual_marks)
    constraints = dict(field.constraints)
    if field.levels and not is_options and not field.bands:
        constraints["enum"] = _levels_as_written(field)
    optional = {
        "kind": field.kind if field.kind in ("options", "text") else None,
        "title": field.title,
        "role": field.role,
        "bands": list(field.bands),
        "reason": field.reason,
        "decimalChar": field.decimal,
        "groupChar": _OTHER_MARK.get(field.decimal),
        "format": field.pattern,
        "lastYear": field.last_year,
        "delimiter": field.delimiter,
        "flag": field.is_flag,
        "codesBeyond": list(field.codes_beyond or ()),
        "categories": [{"value": code, "label": label} for code, label in field.labels.items()],
        "scale": [{"value": point, "label": label} for point, label in field.scale.items()],
        "levels": list(field.levels) if is_options else None,
        "constraints": constraints,
        "missingValues": list(field.missing or [""]) if overrides_marks else None,
    }
    descriptor = {"name": field.name, "type": _STANDARD_TYPE_OF_KIND.get(field.kind, "any")}
    if field.bands:  # Its cells are numbers, whatever they are read as.
        descriptor["type"] = "any"
    descriptor |= {key: value for key, value in optional.items() if value}
    if not field.is_bare:
        descriptor["bareNumber"] = False
    if not field.heeds_file:
        descriptor["fileMissingValues"] = False
    return descriptor


def _levels_as_written(field: Any) -> list[str]:
    """The levels as a file spells them: by their codes, where they have any."""
    written = []
    for level in field.levels:
        codes = [code for code, label in field.labels.items() if label == level]
        written += codes or [level]
    return written


def loosened(descriptor: Descriptor, kind: str | None) -> Descriptor:
    """Rewrites a descriptor for cells that the standard's type would reject, such as `$1,200`.

    Args:
        descriptor: From `of_field`.
        kind: The field's kind.

    Returns:
        A descriptor of the type "any". The kind, the listed values and the bounds move to
        fairjax's properties "kind", "levels" and "bounds", which a validator does not check.
    """
    constraints = descriptor.get("constraints", {})
    replacements = {
        "type": "any",
        "kind": kind,
        "levels": descriptor.get("levels") or constraints.get("enum"),
        "bounds": {end: constraints[end] for end in ENDS if end in constraints},
    }
    replaced_keys = {*replacements, "constraints"}
    return (
        {"name": descriptor["name"]}
        | {key: value for key, value in replacements.items() if value}
        | {key: value for key, value in descriptor.items() if key not in replaced_keys}
    )


def parsed(descriptor: Mapping[str, Any], usual_marks: Any) -> dict[str, Any]:
    """Reads a descriptor, which may come from another tool or have been edited by hand.

    Args:
        descriptor: One of a schema's "fields".
        usual_marks: The schema's "missingValues", which hold unless the descriptor has that key.

    Returns:
        The keyword arguments of a `fields.Field`.

    Raises:
        ValueError: If the type, the kind, the role or the decimal mark is unknown, or a scale's
            point is no whole number. A malformed descriptor may also raise KeyError, TypeError or
            AttributeError.
    """
    name = str(descriptor["name"])
    _check_choices(descriptor, name)
    kind = descriptor.get("kind") or _KIND_OF_STANDARD_TYPE[descriptor.get("type", "any")]
    constraints = {**descriptor.get("constraints", {}), **descriptor.get("bounds", {})}
    labels, codes = _labels_and_codes(descriptor, constraints.pop("enum", None))
    listed = [labels.get(code, code) for code in codes]
    cuts = bands.checked(descriptor["bands"]) if "bands" in descriptor else ()
    if cuts:
        listed = list(bands.names(cuts))
    if listed and kind != "options":
        kind = "category"
    scale = _scale(descriptor, name)
    if scale and kind is None:
        kind = "number"
    if kind == "category":  # Somebody may have changed the type of a drafted scale.
        labels = labels or scale
    marks = descriptor.get("missingValues", usual_marks)
    pattern = descriptor.get("format", "")
    role = descriptor.get("role")
    implied_decimal = _OTHER_MARK.get(descriptor.get("groupChar", ""))
    return {
        "name": name,
        "title": str(descriptor.get("title", "")),
        "role": role,
        "bands": cuts,
        "kind": kind,
        "missing": None if marks is None else tuple(_texts(marks)),
        "labels": labels,
        "scale": scale if kind == "number" else {},
        "decimal": descriptor.get("decimalChar") or implied_decimal,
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


def _check_choices(descriptor: Mapping[str, Any], name: str) -> None:
    choices_by_key = {
        "type": list(_KIND_OF_STANDARD_TYPE),
        "kind": list(_STANDARD_TYPE_OF_KIND),
        "role": list(ROLES),
        "decimalChar": list(_OTHER_MARK),
    }
    for key, choices in choices_by_key.items():
        if key in descriptor and descriptor[key] not in choices:
            value = str(descriptor[key])
            raise ValueError(f"{name!r} has the {key} {value!r}. {suggest(value, choices)}")


def _labels_and_codes(descriptor: Mapping[str, Any], enum: Any) -> tuple[dict[str, str], list[str]]:
    """The label of each code that has one, and all the values that the descriptor lists."""
    categories = _one_value_each(descriptor.get("categories", []))
    labels = {}
    for category in categories:
        if isinstance(category, Mapping):
            code = _text(category)
            labels[code] = str(category.get("label", code))
    codes = enum or descriptor.get("levels") or categories
    if descriptor.get("type") == "boolean":
        labels |= dict.fromkeys(_texts(descriptor.get("trueValues", [])), "true")
        labels |= dict.fromkeys(_texts(descriptor.get("falseValues", [])), "false")
        codes = codes or ["true", "false"]
    return labels, _texts(codes)


def _one_value_each(categories: Any) -> list[Any]:
    """The standard's list of categories. People also write {"M": "Male"}, or a list of values."""
    if isinstance(categories, Mapping) and "value" not in categories:
        categories = [{"value": value, "label": label} for value, label in categories.items()]
    entries = []
    for category in _as_list(categories):
        if isinstance(category, Mapping):
            entries += [{**category, "value": value} for value in _as_list(category["value"])]
        else:
            entries.append(category)
    return entries


def _scale(descriptor: Mapping[str, Any], name: str) -> dict[str, str]:
    """The label of each point of a rating scale."""
    scale = {}
    for entry in _as_list(descriptor.get("scale", [])):
        point = _text(entry)
        if not re.fullmatch("-?[0-9]{1,15}", point):
            raise ValueError(f"the scale of {name!r} has {point!r}, which is no whole number")
        scale[str(int(point))] = str(entry["label"]).strip()
    return scale


def _range(ends: Any) -> tuple[float, float]:
    low, high = map(float, ends)
    return low, high


def _as_list(value: Any) -> list[Any]:
    """Wraps a single value in a list, since people often leave out the brackets."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _texts(values: Any) -> list[str]:
    return [_text(value) for value in _as_list(values)]


def _text(value: Any) -> str:
    """A JSON value, or the "value" of a JSON object, as the text of a cell."""
    if isinstance(value, Mapping):
        value = value["value"]
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool) or value is None:
        return json.dumps(value)
    return text_of(value)
