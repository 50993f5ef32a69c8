"""The flags of the `fairjax` command, from the signatures and docstrings in `fairjax.commands`."""

import argparse
import contextlib
import inspect
from collections.abc import Callable
from typing import Any, NoReturn

import docstring_parser

import fairjax
from fairjax import commands
from fairjax.io.graphs.flags import Flags
from fairjax.schema.declared import Declared

_COMMANDS = (
    "demo",
    "cluster",
    "schema",
    "predict",
    "name",
    "export",
    "audit",
    "publish",
    "tree",
    "budget",
    "cost",
)
# A required path is a positional argument, unless it has one of these names.
_PATH_FLAGS = ("out", "sql", "schema")


class _Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, without the usage."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See `{self.prog} --help`.\n")


def _read_seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 1 << 32:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 0 to 4294967295")
    return int(text)


def _read_ks(text: str) -> int | range:
    """One number of clusters, or those from LOW to HIGH inclusive."""
    ends = text.split(":", 1)
    try:
        low = int(ends[0])
        high = int(ends[-1])
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text} is neither a whole number nor LOW:HIGH") from None
    if high < low:
        raise argparse.ArgumentTypeError(f"{text} runs downward; give {high}:{low}")
    return range(low, high + 1) if high > low else low


def _read_share(text: str) -> float:
    with contextlib.suppress(ValueError):
        share = float(text.removesuffix("%"))
        if text.endswith("%"):
            share /= 100
        if 0 <= share <= 1:
            return share
    raise argparse.ArgumentTypeError(f"{text} is no share from 0 to 1, such as 0.8 or 80%")


# How a flag's text is read, and what the help calls it: by the flag's name, or else its type.
_READERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "seed": (_read_seed, "N"),
    **dict.fromkeys(("min_ratio", "holdout"), (_read_share, "SHARE")),
    **dict.fromkeys(("label", "cluster", "confidence", "person", "item", "color_by"), (str, "COL")),
    **dict.fromkeys(("source", "target", "weight", "time"), (str, "COL")),
    **dict.fromkeys(("sensitive", "features", "keep", "exclude", "categorical"), (str, "COL,...")),
    **dict.fromkeys(("text", "outcome"), (str, "COL,...")),
    "bands": (str, "COL=CUT,..."),
    "gap": (float, "SECONDS"),
    "vector": (str, "COL"),
    "text_encoder": (str, "NAME|DIR"),
    **dict.fromkeys(("nodes", "vocabulary", "budget", "config", "schema", "sql"), (str, "FILE")),
    **dict.fromkeys(("like", "pictures_in"), (str, "DIR")),
    "dates": (str, "ORDER"),
    "missing": (str, "CODE,..."),
    "selected": (str, "CLUSTER,..."),
    "int | Sequence[int]": (_read_ks, "K|LOW:HIGH"),
    "int": (int, "N"),
    "float": (float, "X"),
    "PathLike": (str, "PATH"),
}


def make_parser() -> argparse.ArgumentParser:
    """Builds the parser of every subcommand and flag."""
    parser = _Parser(prog="fairjax", description=fairjax.__doc__.splitlines()[0])
    parser.add_argument("--version", action="version", version=fairjax.__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in _COMMANDS:
        function = getattr(commands, name)
        docstring = _docstring(function)
        subparser = subparsers.add_parser(
            name,
            help=docstring.short_description,
            description=docstring.short_description,
            epilog=f"example: {docstring.examples[0].description}",
            allow_abbrev=False,
        )
        _add_flags(subparser, function)
        # `**columns` and `**layout` stand for the fields of these two classes.
        parameters = inspect.signature(function).parameters
        if "columns" in parameters:
            _add_flags(subparser.add_argument_group("a table's columns"), Declared)
        if "layout" in parameters:
            section = subparser.add_argument_group("layout", "needed only when a message asks")
            _add_flags(section, Flags)
    audit = subparsers.choices["audit"]
    audit.add_argument(
        "--check", action="store_true", help="Exit 0 on Pass, 1 on Fail, 3 on Unclear."
    )
    audit.add_argument("--json", action="store_true", help="Print JSON in place of tables.")
    return parser


def _docstring(function: Any) -> Any:
    return docstring_parser.parse(function.__doc__, docstring_parser.Style.GOOGLE)


def _add_flags(parser: Any, function: Callable[..., Any]) -> None:
    """Adds a flag for each argument that the function's docstring explains."""
    parameters = inspect.signature(function).parameters
    for documented in _docstring(function).params:
        if documented.arg_name in parameters:
            _add_flag(parser, parameters[documented.arg_name], documented.description)


def _add_flag(parser: Any, parameter: inspect.Parameter, text: str) -> None:
    name = parameter.name
    flag = f"--{name.replace('_', '-')}"
    is_required = parameter.default is inspect.Parameter.empty
    annotation = parameter.annotation
    if not isinstance(annotation, str):
        annotation = inspect.formatannotation(annotation)
    type_name = annotation.removesuffix(" | None")

    if name == "directed":
        either = parser.add_mutually_exclusive_group()
        either.add_argument(flag, action="store_true", default=None, help=text)
        either.add_argument("--symmetric", dest=name, action="store_false", default=None)
    elif type_name == "bool":
        action = argparse.BooleanOptionalAction if parameter.default is None else "store_true"
        parser.add_argument(flag, action=action, help=text)
    elif name == "names":
        parser.add_argument(name, nargs="+", metavar="N=NAME", help=text)
    elif type_name == "PathLike" and is_required and name not in _PATH_FLAGS:
        parser.add_argument(name, metavar=name.upper(), help=text)
    else:
        read, metavar = _READERS.get(name) or _READERS.get(type_name) or (str, "NAME")
        options = {"required": True} if is_required else {"default": parameter.default}
        options |= {"action": "append"} if name == "bands" else {}
        parser.add_argument(flag, type=read, metavar=metavar, help=text, **options)
