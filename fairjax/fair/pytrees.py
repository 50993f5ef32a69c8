"""Frozen dataclasses that are JAX pytrees, and that go to nested dicts and back for storage."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar, dataclass_transform

import jax

Class = TypeVar("Class", bound=type)

TYPE = "__type__"
_CLASSES: dict[str, type] = {}


def static(**options: Any) -> Any:
    """Declares a field that holds a plain value, such as a flag, and is static under jit."""
    return dataclasses.field(metadata={"static": True}, **options)


def code(**options: Any) -> Any:
    """Declares a static field that holds code. It is not stored, and is given again on loading."""
    return dataclasses.field(metadata={"static": True, "code": True}, repr=False, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, code))
def pytree(cls: Class) -> Class:
    """Makes a class a frozen dataclass and a pytree. Saved models hold its name and its fields'."""
    cls = dataclasses.dataclass(frozen=True, eq=False)(cls)  # type: ignore[assignment]
    _CLASSES[cls.__name__] = cls
    return jax.tree_util.register_dataclass(cls)


def to_dicts(tree: Any) -> Any:
    """Replaces each `pytree` instance by a dict of its class's name and its fields but None."""
    if isinstance(tree, Mapping):
        return {name: to_dicts(value) for name, value in tree.items()}
    if not dataclasses.is_dataclass(tree) or type(tree).__name__ not in _CLASSES:
        return tree
    stored = (field.name for field in dataclasses.fields(tree) if "code" not in field.metadata)
    values = {name: getattr(tree, name) for name in stored if getattr(tree, name) is not None}
    return {TYPE: type(tree).__name__} | to_dicts(values)


def from_dicts(tree: Any, **given_code: Any) -> Any:
    """The inverse of `to_dicts`.

    Args:
        tree: Nested dicts.
        **given_code: The values of any `code` fields, by their names.

    Returns:
        The tree with its instances restored.
    """
    if not isinstance(tree, Mapping):
        return tree
    values = {name: from_dicts(value, **given_code) for name, value in tree.items()}
    if TYPE not in values:
        return values
    cls = _CLASSES[values.pop(TYPE)]
    names = {field.name for field in dataclasses.fields(cls) if "code" in field.metadata}
    return cls(**values, **{name: given_code[name] for name in names & given_code.keys()})
