"""The errors and warnings that are meant for users to read."""

import contextlib
import difflib
import warnings
from collections.abc import Callable, Iterable, Iterator


class FairjaxError(Exception):
    """A failure whose message gives its cause and remedy, so needs no traceback."""


class InputError(FairjaxError, ValueError):
    """The data, files or settings given can't be used."""


class DivergenceError(FairjaxError, FloatingPointError):
    """The training loss stopped being finite."""


class FairjaxWarning(UserWarning):
    """The input was usable, but the user should know how it was taken."""


def note(message: str) -> None:
    """Warns of how the input was taken. The command shows it as one line on stderr."""
    warnings.warn(message, FairjaxWarning, stacklevel=2)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Drops the notes of work that the user did not ask for as such."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FairjaxWarning)
        yield


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to a mistaken one, or else lists them."""
    known = list(known)
    by_lower = {other.lower(): other for other in known}
    if nearest := [by_lower[match] for match in difflib.get_close_matches(name.lower(), by_lower)]:
        return f"Did you mean {' or '.join(map(repr, nearest))}?"
    return f"Choose from {', '.join(map(repr, known[:20]))}{', ...' if known[20:] else '.'}"


def name_of(part: object) -> str:
    """What messages, tables and files call a function or an object of the user's."""
    part = getattr(part, "func", part)  # That of a `functools.partial`.
    return part if isinstance(part, str) else getattr(part, "__name__", type(part).__name__)


def listing(names: Iterable[object], most: int = 12, spell: Callable[[str], str] = repr) -> str:
    """Names for a message."""
    quoted = [spell(str(name)) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if quoted[most:] else "")


def printable(text: object) -> str:
    """A user's text, with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
