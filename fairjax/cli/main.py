"""The `fairjax` command: its flags come from `fairjax.commands`, and it prints what they return."""

import argparse
import atexit
import contextlib
import gc
import inspect
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import docstring_parser

import fairjax
from fairjax import commands, report
from fairjax._runtime import outputs
from fairjax.cli import runtime
from fairjax.io.graphs.flags import Flags
from fairjax.schema.declared import Declared

_COMMANDS = (
    "demo",
    "cluster",
    "schema",
    "predict",
    "export",
    "audit",
    "publish",
    "tree",
    "budget",
    "cost",
)
_WRITTEN = {"audit": outputs.AUDIT, "tree": outputs.TREE, "publish": outputs.PUBLISHED}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See `{self.prog} --help`.\n")


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 1 << 32:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 0 to 4294967295")
    return int(text)


def _ks(text: str) -> int | range:
    try:
        low, high = int(text.split(":", 1)[0]), int(text.split(":", 1)[-1])
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text} is neither a whole number nor LOW:HIGH") from None
    if high < low:
        raise argparse.ArgumentTypeError(f"{text} runs downward; give {high}:{low}")
    return range(low, high + 1) if high > low else low


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (share := float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)) <= 1:
            return share
    raise argparse.ArgumentTypeError(f"{text} is no share from 0 to 1, such as 0.8 or 80%")


# How a flag's text is read, and what the help calls it: by the flag's name, or else its type.
_VALUES: dict[str, tuple[Callable[[str], Any], str]] = {
    "seed": (_seed, "N"),
    **dict.fromkeys(("min_ratio", "holdout"), (_share, "SHARE")),
    **dict.fromkeys(("label", "cluster", "confidence", "person", "item", "color_by"), (str, "COL")),
    **dict.fromkeys(("source", "target", "weight"), (str, "COL")),
    **dict.fromkeys(("sensitive", "features", "keep", "exclude", "categorical"), (str, "COL,...")),
    **dict.fromkeys(("nodes", "budget", "config", "schema", "sql"), (str, "FILE")),
    **dict.fromkeys(("like", "pictures_in"), (str, "DIR")),
    "dates": (str, "ORDER"),
    "missing": (str, "CODE,..."),
    "selected": (str, "CLUSTER,..."),
    "int | Sequence[int]": (_ks, "K|LOW:HIGH"),
    "int": (int, "N"),
    "float": (float, "X"),
    "PathLike": (str, "PATH"),
}


def make_parser() -> argparse.ArgumentParser:
    """Every subcommand and flag."""
    parser = _Parser(prog="fairjax", description=fairjax.__doc__.splitlines()[0])
    parser.add_argument("--version", action="version", version=fairjax.__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in _COMMANDS:
        function = getattr(commands, name)
        doc = _docstring(function)
        summary, example = doc.short_description, f"example: {doc.examples[0].description}"
        sub = subparsers.add_parser(
            name, help=summary, description=summary, epilog=example, allow_abbrev=False
        )
        _add_flags(sub, function)
        if "columns" in inspect.signature(function).parameters:
            _add_flags(sub.add_argument_group("a table's columns"), Declared)
        if "layout" in inspect.signature(function).parameters:
            _add_flags(sub.add_argument_group("layout", "needed only when a message asks"), Flags)
    audit = subparsers.choices["audit"]
    audit.add_argument(
        "--check", action="store_true", help="Exit 0 on Pass, 1 on Fail, 3 on Unclear."
    )
    audit.add_argument("--json", action="store_true", help="Print JSON in place of tables.")
    return parser


def _docstring(function: Any) -> Any:
    return docstring_parser.parse(function.__doc__, docstring_parser.Style.GOOGLE)


def _add_flags(parser: Any, function: Callable[..., Any]) -> None:
    """One for each argument that the docstring explains."""
    parameters = inspect.signature(function).parameters
    for about in _docstring(function).params:
        if about.arg_name not in parameters:
            continue
        name, default = about.arg_name, parameters[about.arg_name].default
        kind = parameters[name].annotation
        kind = kind if isinstance(kind, str) else inspect.formatannotation(kind)
        kind, is_required = kind.removesuffix(" | None"), default is inspect.Parameter.empty
        flag, text = f"--{name.replace('_', '-')}", about.description
        if name == "directed":
            ways = parser.add_mutually_exclusive_group()
            ways.add_argument(flag, action="store_true", default=None, help=text)
            ways.add_argument("--symmetric", dest=name, action="store_false", default=None)
        elif kind == "bool":
            action = argparse.BooleanOptionalAction if default is None else "store_true"
            parser.add_argument(flag, action=action, help=text)
        elif kind == "PathLike" and is_required and name not in ("out", "sql", "schema"):
            parser.add_argument(name, metavar=name.upper(), help=text)
        else:
            read, metavar = _VALUES.get(name) or _VALUES.get(kind) or (str, "NAME")
            given = {"required": True} if is_required else {"default": default}
            parser.add_argument(flag, type=read, metavar=metavar, help=text, **given)


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the command. A user's mistake ends it with one message and status 2."""
    parser = make_parser()
    # argparse would take the value of `--missing -99,-98` for a flag.
    words = "\0".join(sys.argv[1:] if argv is None else argv).replace("--missing\0", "--missing=")
    args, overrides = parser.parse_known_args(words.split("\0") if words else [])
    flags = vars(args)
    name = flags.pop("command")
    if overrides and not (name == "cluster" and "--config." in overrides[0]):
        parser.error(f"unrecognized arguments: {' '.join(overrides)}")
    # Importing and tracing make millions of objects and little garbage. Collecting seldom, and
    # not at exit, saves a good part of a small run's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    with runtime.plain_messages():
        if name not in ("audit", "budget", "schema"):  # They compile nothing, and need no JAX.
            runtime.compile_quickly()
            runtime.cache_compiled_code()
        if overrides or flags.get("config"):
            from fairjax.cli import configs

            flags["config"] = configs.for_clustering(flags["config"], overrides)
        _run(name, flags)


def _run(name: str, flags: dict[str, Any]) -> None:
    out = flags.get("out")
    written: Sequence[str] = _WRITTEN.get(name, ())
    if name == "cluster":
        findings = commands.cluster(**flags, progress=True)
        runtime.show(report.text(findings))
        written = [own for own in outputs.CLUSTERS if Path(flags["out"], own).exists()]
    elif name == "export":
        commands.export(**flags)
        out, written = flags["sql"], ["the query"]
    elif name == "predict":
        written = [f"{len(commands.predict(**flags, show=runtime.show))} assignments"]
    elif name == "schema":
        runtime.show(commands.schema(**flags).describe())
        written = ["the schema"]
    elif name == "audit":
        as_json, check = flags.pop("json"), flags.pop("check")
        findings = commands.audit(**flags)
        plain = report.text(findings, by_cluster=True)
        runtime.show(json.dumps(findings, indent=2) if as_json else plain)
    elif name == "publish":
        from fairjax.segments import files

        publication = commands.publish(**flags)
        runtime.show(files.summary(publication))
        _explain(publication.privacy)
    elif name == "tree":
        _explain(commands.tree(**flags, progress=True).privacy)
    elif name == "budget":
        runtime.show(commands.budget(**flags).describe())
    elif name == "cost":
        runtime.show(f"{commands.cost(**flags):.15g}")
        runtime.tell("note: This cost comes from the true weights, so it is not private.")
    else:
        summary, private = commands.demo(**flags, progress=True)
        runtime.show(summary)
        _explain(private.privacy)
        pages = ("cluster/report.html", "table/report.html", "tree/tree.html")
        runtime.show("\n  ".join(["\nLook at:", *(str(Path(flags["out"], p)) for p in pages)]))
    if flags.get("budget"):
        left = commands.budget(flags["budget"]).left[0]
        runtime.tell(f"The budget {flags['budget']} has ε = {left:g} left.")
    if out and written:
        runtime.tell(f"Wrote {', '.join(written)} to {out}")
        if name in ("cluster", "audit"):
            _tell_what_is_safe(written, findings["safe_to_pass_on"])
    if name == "cluster" and not (findings["fit"]["balance"] or {"reached": True})["reached"]:
        sys.exit(1)
    if name == "audit" and check and findings["four_fifths"] != "pass":
        sys.exit(1 if findings["four_fifths"] == "fail" else 3)


def _tell_what_is_safe(written: Sequence[str], safe: Sequence[str]) -> None:
    kinds = {"Safe to pass on": True, "As sensitive as the data": False}
    for title, is_safe in kinds.items():
        if names := [name for name in written if (name in safe) == is_safe]:
            runtime.tell(f"{title}: {', '.join(names)}")


def _explain(privacy: dict[str, Any]) -> None:
    """Says what a tree does not protect."""
    from fairjax.privacy import guarantee

    if privacy["unit"] == "weight":
        runtime.show(
            f"Noise at ε = {privacy['epsilon']:g} hides the weights only. The ties are public, so "
            "nodes and edges are not protected: --protect edge hides them. Each further release "
            "spends ε again."
        )
    elif privacy["unit"]:
        public = "The schema is" if guarantee.is_of_table(privacy) else "The listed names are"
        runtime.show(
            f"Noise at ε = {privacy['epsilon']:g} hides {guarantee.hidden(privacy)}. {public} "
            "public, and each further release spends ε again."
        )
    for warning in guarantee.warnings(privacy):
        runtime.tell(f"warning: {warning}")
