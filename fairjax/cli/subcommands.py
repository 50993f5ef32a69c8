"""Hands each subcommand's flags to `fairjax.commands`, and prints what comes back."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from fairjax import commands, report
from fairjax._runtime import outputs
from fairjax.cli import runtime

_NOT_FLAGS = ("command", "overrides")


def _flags(args: argparse.Namespace, *besides: str) -> dict[str, Any]:
    return {name: v for name, v in vars(args).items() if name not in (*_NOT_FLAGS, *besides)}


def _wrote(names: tuple[str, ...], out: str) -> None:
    runtime.tell(f"Wrote {', '.join(names)} to {out}")


def cluster(args: argparse.Namespace) -> None:
    from fairjax.cli import configs

    config = configs.for_clustering(args.config, args.overrides, keep_ids=bool(args.features))
    findings = commands.cluster(**_flags(args, "config"), config=config, progress=True)
    print(report.text(findings))
    _wrote(outputs.CLUSTERS[: None if findings["held_out"] else -1], args.out)


def predict(args: argparse.Namespace) -> None:
    config = None
    if args.config:
        from fairjax.cli import configs

        config = configs.load(args.config)
    probs = commands.predict(**_flags(args, "config"), config=config)
    runtime.tell(f"Wrote {len(probs)} assignments to {args.out}")


def audit(args: argparse.Namespace) -> None:
    findings = commands.audit(**_flags(args, "json", "check"))
    print(json.dumps(findings, indent=2) if args.json else report.text(findings, by_cluster=True))
    if args.out:
        _wrote(outputs.AUDIT, args.out)
    if args.check and findings["four_fifths"] != "pass":
        sys.exit(1 if findings["four_fifths"] == "fail" else 3)


def tree(args: argparse.Namespace) -> None:
    _explain(commands.tree(**_flags(args), progress=True).privacy)
    _wrote(outputs.TREE, args.out)
    if args.budget:
        left = commands.budget(args.budget).left[0]
        runtime.tell(f"The budget {args.budget} has ε = {left:g} left.")


def budget(args: argparse.Namespace) -> None:
    from fairjax.commands import budgets

    print(budgets.describe(budgets.budget(**_flags(args))))


def cost(args: argparse.Namespace) -> None:
    value = commands.cost(**_flags(args))
    runtime.tell("note: This cost comes from the true weights, so it is not private.")
    print(f"{value:.15g}")


def demo(args: argparse.Namespace) -> None:
    summary, private = commands.demo(**_flags(args), progress=True)
    print(summary)
    _explain(private.privacy)
    out = Path(args.out)
    print("\nLook at:")
    for name in ("cluster/report.html", "table/report.html", "tree/tree.html"):
        print(f"  {out / name}")


def _explain(privacy: dict[str, Any]) -> None:
    """Says what a tree does not protect."""
    from fairjax.hierarchy.privacy import guarantee

    if privacy["unit"] == "weight":
        print(
            f"Noise at ε = {privacy['epsilon']:g} hides the weights only. The ties are public, so "
            "nodes and edges are not protected: --protect edge hides them. Each further release "
            "spends ε again."
        )
    elif privacy["unit"]:
        print(
            f"Noise at ε = {privacy['epsilon']:g} hides {guarantee.hidden(privacy)}. The listed "
            "names are public, and each further release spends ε again."
        )
    for warning in guarantee.warnings(privacy):
        runtime.tell(f"warning: {warning}")
