"""Parses the command line, and hands it to a subcommand."""

import argparse
import atexit
import gc
import importlib
import sys
from collections.abc import Sequence
from typing import NoReturn

import fairjax
from fairjax.cli import runtime


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See `{self.prog} --help`.\n")


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 1 << 32:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 0 to 4294967295")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fairjax", description=fairjax.__doc__.splitlines()[0])
    parser.add_argument("--version", action="version", version=fairjax.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, module: str, summary: str, example: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name,
            help=summary,
            description=summary.capitalize() + ".",
            epilog=f"example: fairjax {name} {example}",
            allow_abbrev=False,
        )
        sub.set_defaults(module=module)
        return sub

    def output(sub: argparse.ArgumentParser, kind: str = "DIR", default: str | None = None) -> None:
        sub.add_argument(
            "--out", metavar=kind, default=default, required=not default, help="where to write"
        )
        sub.add_argument("--overwrite", action="store_true", help="replace an earlier result there")

    def graph(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("graph", metavar="GRAPH", help="CSV with columns source, target, weight")
        sub.add_argument("--weight", metavar="COL", default="weight", help="the weights' column")

    demo = command("demo", "demo", "run both methods on built-in data", "--out fairjax-demo")
    output(demo, default="fairjax-demo")

    cluster = command(
        "cluster", "clustering", "cluster with equal confidence across groups",
        "digits.npz --k 10 --out result --config.steps=2000",
    )  # fmt: skip
    cluster.add_argument("data", metavar="DATA", help=".npz with x, groups and, optionally, labels")
    cluster.add_argument("--k", type=int, required=True, help="number of clusters")
    output(cluster)
    cluster.add_argument(
        "--method",
        choices=["equalized", "kmeans", "resnet", "bera", "dfc"],
        help="ours (equalized) by default, or a baseline",
    )
    cluster.add_argument("--seed", type=_seed, metavar="N", help="for training; 0 by default")
    cluster.add_argument(
        "--config", metavar="FILE", help="an ml_collections file; --config.FIELD=VALUE sets a field"
    )

    predict = command(
        "predict", "clustering", "assign new rows with a saved model",
        "result new.npz --out new.csv",
    )  # fmt: skip
    predict.add_argument("model", metavar="DIR", help="the output of `fairjax cluster`")
    predict.add_argument("data", metavar="DATA", help=".npz with x and, for images, groups")
    output(predict, "FILE.csv")

    tree = command(
        "tree", "trees", "build a hierarchy that keeps edge weights private",
        "contacts.csv --epsilon 1 --k 5 --out result",
    )  # fmt: skip
    graph(tree)
    privacy = tree.add_mutually_exclusive_group(required=True)
    privacy.add_argument("--epsilon", type=float, metavar="E", help="privacy loss; small is safer")
    privacy.add_argument("--no-privacy", action="store_true", help="use the true weights")
    output(tree)
    tree.add_argument("--k", type=int, help="also cut the tree into this many clusters")
    tree.add_argument("--seed", type=_seed, metavar="N", help="repeatable, and so NOT private")
    tree.add_argument("--method", help="denoised (default), shift, input-perturbation or topology")
    tree.add_argument(
        "--cut", default="spectral", help="spectral (default), or arv for up to 64 nodes"
    )
    tree.add_argument(
        "--sensitivity",
        type=float,
        metavar="S",
        help="total change in weight to hide; 1 by default",
    )
    tree.add_argument(
        "--min-weight", type=float, metavar="W", help="publicly known least weight; 1 by default"
    )

    cost = command("cost", "trees", "print a tree's cost on true weights", "contacts.csv result")
    graph(cost)
    cost.add_argument("tree", metavar="DIR", help="the output of `fairjax tree`")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the command. A user's mistake ends it with one message and status 2."""
    parser = _parser()
    args, overrides = parser.parse_known_args(sys.argv[1:] if argv is None else argv)
    args.overrides = overrides
    if args.overrides and not (args.command == "cluster" and "--config." in args.overrides[0]):
        parser.error(f"unrecognized arguments: {' '.join(args.overrides)}")
    # Importing and tracing make millions of objects and little garbage. Collecting seldom, and
    # not at exit, saves a good part of a small run's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    with runtime.plain_messages():
        runtime.cache_compiled_code()
        getattr(importlib.import_module(f"fairjax.cli.{args.module}"), args.command)(args)
