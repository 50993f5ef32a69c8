"""The objects that a user may bring to `fit` beside a config."""

import dataclasses
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import optax
from flax import linen as nn
from jax import Array

from fairjax.errors import InputError, name_of
from fairjax.fair.algorithm import Algorithm
from fairjax.fair.deep.method import Term
from fairjax.fair.deep.nets import from_nnx

_NAMES_IN_A_LOG_RECORD = ("loss", "step", "phase")
_KINDS: dict[str, tuple[Any, str]] = {
    "encoder": (nn.Module, "an instance of a Flax module"),
    "features": (Callable, "a function from images to vectors"),
    "terms": (Mapping, "a dict from names to functions of (outputs, hyper)"),
    "optimizer": (optax.GradientTransformation, "one such as optax.sgd(0.1)"),
    "augment": (Callable, "a function of (key, batch)"),
    "method": (Algorithm, "a fair.Method, or the name of one of ours"),
}


@dataclasses.dataclass(frozen=True, eq=False)
class Parts:
    """The arguments of `fit` that are code. Equal parts share their compiled code."""

    encoder: nn.Module | None = None
    terms: Mapping[str, Term] = dataclasses.field(default_factory=dict)
    optimizer: optax.GradientTransformation | None = None
    augment: Callable[..., Any] | None = None
    method: Algorithm | None = None
    features: Callable[[Array], Array] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "encoder", from_nnx.wrapped(self.encoder))
        for name, part in self.given().items():
            kind, in_words = _KINDS[name]
            if not isinstance(part, kind):
                raise InputError(f"{name} is {part!r}. Give {in_words}.")
        for name, term in self.terms.items():
            if (
                not (isinstance(name, str) and name.isidentifier())
                or name in _NAMES_IN_A_LOG_RECORD
            ):
                raise InputError(f"A term can't be called {name!r}. Give it a name like 'spread'.")
            if not callable(term):
                raise InputError(f"The term {name!r} is {term!r}. Give {_KINDS['terms'][1]}.")

    def given(self) -> dict[str, Any]:
        """Returns the parts that the user gave, by name."""
        return {name: part for name, part in vars(self).items() if part not in (None, {})}

    def for_prediction(self) -> dict[str, Any]:
        """Returns the parts that a model keeps, and that `load` must be given again."""
        return {"encoder": self.encoder, "method": self.method, "features": self.features}

    def describe(self) -> dict[str, Any]:
        """Returns each part's name, which is all that is stored of it."""
        names: dict[str, Any] = {name: name_of(part) for name, part in self.given().items()}
        if self.method:
            names["method"] = self.method.name
        if self.terms:
            names["terms"] = {name: name_of(term) for name, term in self.terms.items()}
        return names

    def _key(self) -> Hashable:
        others = self.encoder, self.optimizer, self.augment, self.method, self.features
        return *self.terms, *map(_hashable, (*others, *self.terms.values()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Parts) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


def _hashable(part: Any) -> Hashable:
    try:
        return hash(part), part
    except TypeError:  # Such as a module with a list among its fields.
        return id(part)
