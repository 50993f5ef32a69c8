"""The `fairjax` command: it calls a function of `fairjax.commands`, and prints what it returns."""

import atexit
import gc
import json
import sys
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fairjax import commands, report
from fairjax._runtime import outputs
from fairjax.cli import runtime
from fairjax.cli.parser import make_parser
from fairjax.errors import printable

_WITHOUT_JAX = ("audit", "budget", "schema")  # These compile nothing.
_CHECK_STATUS = {"pass": 0, "fail": 1, "unclear": 3}
_PUBLIC = {
    "graph": "The listed names are",
    "table": "The schema is",
    "topics": "The column's name is",
}


class _Outcome(NamedTuple):
    """What is left to say once a subcommand has printed its result.

    Attributes:
        written: What it wrote, if it was given a place to write to.
        safe: Which of that is safe to pass on, if the subcommand can tell.
        status: The exit status.
    """

    written: Sequence[str] = ()
    safe: Sequence[str] | None = None
    status: int = 0


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the command. A user's mistake ends it with one message and status 2.

    Args:
        argv: The arguments after the program's name; by default, those of this process.
    """
    parser = make_parser()
    args, overrides = parser.parse_known_args(_join_missing(sys.argv[1:] if argv is None else argv))
    flags = vars(args)
    name = flags.pop("command")
    if overrides and not (name == "cluster" and "--config." in overrides[0]):
        parser.error(f"unrecognized arguments: {' '.join(overrides)}")
    # Importing and tracing make millions of objects and little garbage. Collecting seldom, and
    # not at exit, saves a good part of a small run's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    with runtime.plain_messages():
        if name not in _WITHOUT_JAX:
            runtime.compile_quickly()
            runtime.cache_compiled_code()
        if overrides or flags.get("config"):
            from fairjax.cli import configs

            flags["config"] = configs.for_clustering(flags["config"], overrides)
        _finish(_SUBCOMMANDS[name](flags), flags)


def _join_missing(words: Sequence[str]) -> list[str]:
    """Joins `--missing` to its value, since argparse would take `-99,-98` for a flag."""
    line = "\0".join(words).replace("--missing\0", "--missing=")
    return line.split("\0") if line else []


def _finish(outcome: _Outcome, flags: dict[str, Any]) -> None:
    """Says what is left of any budget and what was written, and exits with any status."""
    if flags.get("budget"):
        epsilon_left = commands.budget(flags["budget"]).left[0]
        runtime.tell(f"The budget {flags['budget']} has ε = {epsilon_left:g} left.")
    destination = flags.get("out") or flags.get("sql")
    if destination and outcome.written:
        runtime.tell(f"Wrote {', '.join(outcome.written)} to {destination}")
        if outcome.safe is not None:
            _tell_what_is_safe(outcome.written, outcome.safe)
    if outcome.status:
        sys.exit(outcome.status)


def _demo(flags: dict[str, Any]) -> _Outcome:
    summary, tree = commands.demo(**flags, progress=True)
    runtime.show(summary)
    _explain_privacy(tree.privacy)
    pages = ("cluster/report.html", "table/report.html", "tree/tree.html")
    paths = [str(Path(flags["out"], page)) for page in pages]
    runtime.show("\n  ".join(["\nLook at:", *paths]))
    return _Outcome()


def _cluster(flags: dict[str, Any]) -> _Outcome:
    findings = commands.cluster(**flags, progress=True)
    runtime.show(report.text(findings))
    written = _present(flags["out"], outputs.CLUSTERS)
    balance = findings["fit"]["balance"]
    status = 1 if balance and not balance["reached"] else 0
    return _Outcome(written, findings["safe_to_pass_on"], status)


def _schema(flags: dict[str, Any]) -> _Outcome:
    runtime.show(commands.schema(**flags).describe())
    return _Outcome(["the schema"])


def _predict(flags: dict[str, Any]) -> _Outcome:
    assignments = commands.predict(**flags, show=runtime.show)
    return _Outcome([f"{len(assignments)} assignments"])


def _name(flags: dict[str, Any]) -> _Outcome:
    names = commands.name(**flags)
    lines = [f"{cluster}: {printable(name)}" for cluster, name in enumerate(names) if name]
    runtime.show("\n".join(lines) or "No cluster has a name.")
    return _Outcome()


def _export(flags: dict[str, Any]) -> _Outcome:
    commands.export(**flags)
    return _Outcome(["the query"])


def _audit(flags: dict[str, Any]) -> _Outcome:
    as_json = flags.pop("json")
    check = flags.pop("check")
    findings = commands.audit(**flags)
    if as_json:
        runtime.show(json.dumps(findings, indent=2))
    else:
        runtime.show(report.text(findings, by_cluster=True))
    status = _CHECK_STATUS[findings["four_fifths"] or "unclear"] if check else 0
    return _Outcome(_present(flags["out"], outputs.AUDIT), findings.get("safe_to_pass_on"), status)


def _publish(flags: dict[str, Any]) -> _Outcome:
    from fairjax.segments import files

    publication = commands.publish(**flags)
    runtime.show(files.summary(publication))
    _explain_privacy(publication.privacy)
    return _Outcome(files.entries(publication))


def _tree(flags: dict[str, Any]) -> _Outcome:
    _explain_privacy(commands.tree(**flags, progress=True).privacy)
    return _Outcome(outputs.TREE)


def _budget(flags: dict[str, Any]) -> _Outcome:
    runtime.show(commands.budget(**flags).describe())
    return _Outcome()


def _cost(flags: dict[str, Any]) -> _Outcome:
    comparison: list[str] = []
    runtime.show(f"{commands.cost(**flags, show=comparison.append):.15g}")
    runtime.tell(textwrap.fill(" ".join(comparison), 100))
    return _Outcome()


_SUBCOMMANDS: dict[str, Callable[[dict[str, Any]], _Outcome]] = {
    "demo": _demo,
    "cluster": _cluster,
    "schema": _schema,
    "predict": _predict,
    "name": _name,
    "export": _export,
    "audit": _audit,
    "publish": _publish,
    "tree": _tree,
    "budget": _budget,
    "cost": _cost,
}


def _present(folder: str | None, names: Sequence[str]) -> list[str]:
    return [name for name in names if folder and Path(folder, name).exists()]


def _tell_what_is_safe(written: Sequence[str], safe: Sequence[str]) -> None:
    safe_files = [name for name in written if name in safe]
    sensitive_files = [name for name in written if name not in safe]
    if safe_files:
        runtime.tell(f"Safe to pass on: {', '.join(safe_files)}")
    if sensitive_files:
        runtime.tell(f"As sensitive as the data: {', '.join(sensitive_files)}")


def _explain_privacy(privacy: dict[str, Any]) -> None:
    """Says what a release protects, and what it does not."""
    from fairjax.privacy import guarantee

    if privacy["unit"] == "weight":
        runtime.show(
            f"Noise at ε = {privacy['epsilon']:g} hides the weights only. The ties are public, so "
            "nodes and edges are not protected: --protect edge hides them. Each further release "
            "spends ε again."
        )
    elif privacy["unit"]:
        public = _PUBLIC[guarantee.subject_of(privacy)]
        runtime.show(
            f"Noise at ε = {privacy['epsilon']:g} hides {guarantee.hidden(privacy)}. {public} "
            "public, and each further release spends ε again."
        )
    for warning in guarantee.warnings(privacy):
        runtime.tell(f"warning: {warning}")
