"""The errors and warnings that are meant for users to read."""

import contextlib
import difflib
import warnings
from collections.abc import Callable, Iterable, Iterator

_MOST_CHOICES = 20  # How many names `suggest` lists when none is close.


class FairjaxError(Exception):
    """A failure whose message gives its cause and remedy, so that it needs no traceback."""


class InputError(FairjaxError, ValueError):
    """The data, files or settings given can't be used."""


class DivergenceError(FairjaxError, FloatingPointError):
    """The training loss stopped being finite."""


class FairjaxWarning(UserWarning):
    """The input was usable, but the user should know how it was interpreted."""


def note(message: str) -> None:
    """Issues a `FairjaxWarning`, which the command shows as one line on stderr."""
    warnings.warn(message, FairjaxWarning, stacklevel=2)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Suppresses `FairjaxWarning`s, around internal work that the user did not ask for."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FairjaxWarning)
        yield


def suggest(name: str, known: Iterable[str]) -> str:
    """Writes the sentence of an error message that helps to correct a mistyped name.

    Args:
        name: What the user typed.
        known: The valid names.

    Returns:
        "Did you mean ...?" with the closest valid names, ignoring case. If none is close,
        "Choose from ..." with the first 20.
    """
    known = list(known)
    by_lower_case = {valid.lower(): valid for valid in known}
    close_matches = difflib.get_close_matches(name.lower(), by_lower_case)
    if close_matches:
        alternatives = " or ".join(repr(by_lower_case[match]) for match in close_matches)
        return f"Did you mean {alternatives}?"
    choices = ", ".join(map(repr, known[:_MOST_CHOICES]))
    ending = ", ..." if len(known) > _MOST_CHOICES else "."
    return f"Choose from {choices}{ending}"


def name_of(part: object) -> str:
    """Names a user's function or object, for messages, tables and files.

    Args:
        part: A name, a function, a `functools.partial` or any other object.

    Returns:
        The name itself, the function's name, or the name of the object's class.
    """
    part = getattr(part, "func", part)  # Unwraps a `functools.partial`.
    if isinstance(part, str):
        return part
    return getattr(part, "__name__", type(part).__name__)


def listing(names: Iterable[object], most: int = 12, spell: Callable[[str], str] = repr) -> str:
    """Joins names for a message, and cuts a long list short.

    Args:
        names: The names, in the order to show them.
        most: How many names to show.
        spell: Formats one name. By default it adds quotes.

    Returns:
        A text such as "'age', 'pay' and 3 more".
    """
    formatted = [spell(str(name)) for name in names]
    shown = ", ".join(formatted[:most])
    if len(formatted) > most:
        return f"{shown} and {len(formatted) - most} more"
    return shown


def printable(text: object) -> str:
    """Escapes the control characters in a user's text, so that a terminal can't obey them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))
