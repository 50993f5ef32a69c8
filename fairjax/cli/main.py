"""Parses the command line, and hands it to a subcommand."""

import argparse
import atexit
import contextlib
import gc
import sys
from collections.abc import Iterator, Sequence
from typing import NoReturn

import fairjax
from fairjax.cli import runtime, subcommands


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See `{self.prog} --help`.\n")


class _Methods:
    """The names in `fair.METHODS`. They are loaded, and JAX with them, only when asked for."""

    def __iter__(self) -> Iterator[str]:
        from fairjax.fair.methods import ALIASES, METHODS

        return iter((*METHODS, *ALIASES))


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


def _decimal(text: str) -> str:
    marks = {"point": ".", ".": ".", "comma": ",", ",": ","}
    if text not in marks:
        raise argparse.ArgumentTypeError(f"{text} is neither point nor comma")
    return marks[text]


def make_parser() -> argparse.ArgumentParser:
    """Every subcommand and flag."""
    parser = _Parser(prog="fairjax", description=fairjax.__doc__.splitlines()[0])
    parser.add_argument("--version", action="version", version=fairjax.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, example: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            description=summary.capitalize() + ".",
            epilog=f"example: fairjax {name} {example}",
            allow_abbrev=False,
        )

    def output(sub: argparse.ArgumentParser, kind: str = "DIR", required: bool = True) -> None:
        sub.add_argument("--out", metavar=kind, required=required, help="where to write")
        sub.add_argument("--overwrite", action="store_true", help="replace an earlier result there")

    def decimal(sub: argparse.ArgumentParser) -> None:
        sub.add_argument(
            "--decimal",
            type=_decimal,
            metavar="point|comma",
            help="the decimal mark of numbers such as 1,500",
        )

    def graph(sub: argparse.ArgumentParser) -> None:
        sub.add_argument(
            "graph",
            metavar="GRAPH",
            help=(
                "edge list, contact log, similarity matrix, Matrix Market, GraphML, GML, GEXF "
                "or Pajek"
            ),
        )
        sub.add_argument("--weight", metavar="COL", help="the weights, if several columns could be")
        sub.add_argument(
            "--source", metavar="COL", help="one end's column: a name, or a position from 1"
        )
        sub.add_argument("--target", metavar="COL", help="the other end's column")
        sub.add_argument("--events", action="store_true", help="each row is one event: count them")
        sub.add_argument(
            "--nodes", metavar="FILE", help="a table whose first column lists the public nodes"
        )
        sub.add_argument("--person", metavar="COL", help="for a tree of items: who had the item")
        sub.add_argument("--item", metavar="COL", help="for a tree of items: which item")
        decimal(sub)
        layout = sub.add_argument_group("layout", "needed only when a message asks for them")
        layout.add_argument(
            "--header", action=argparse.BooleanOptionalAction, help="the first row holds names"
        )
        layout.add_argument(
            "--matrix", action="store_true", help="a row and a column for each node"
        )
        ways = layout.add_mutually_exclusive_group()
        for flag, value, text in (
            ("--symmetric", False, "a pair's two directions are one tie: take it once"),
            ("--directed", True, "a pair's two directions are two ties: add them up"),
        ):
            ways.add_argument(flag, dest="directed", action="store_const", const=value, help=text)
        layout.add_argument(
            "--separator", metavar="NAME", help="comma, semicolon, tab, bar or space"
        )
        layout.add_argument(
            "--skip", type=int, default=0, metavar="N", help="lines above the table"
        )
        layout.add_argument("--encoding", metavar="NAME", help="of text not in UTF-8, as cp1252")

    def sensitive(sub: argparse.ArgumentParser, text: str, required: bool = False) -> None:
        sub.add_argument("--sensitive", metavar="COL[,COL]", required=required, help=text)
        decimal(sub)

    def min_ratio(sub: argparse.ArgumentParser, default: float | None = None) -> None:
        text = "least ratio of two groups' rates of getting into a cluster; 0.8 by default"
        sub.add_argument("--min-ratio", type=_share, default=default, metavar="R", help=text)

    def keep(sub: argparse.ArgumentParser) -> None:
        sub.add_argument(
            "--keep", metavar="COL,...", help="columns, such as ids, to copy to the output"
        )

    demo = command("demo", "run both methods on built-in data", "--out fairjax-demo")
    output(demo, required=False)
    demo.set_defaults(out="fairjax-demo")

    cluster = command(
        "cluster", "cluster with equal confidence, or balance, across groups",
        "people.csv --k 5 --sensitive sex --out result",
    )  # fmt: skip
    cluster.add_argument(
        "data", metavar="DATA", help="table (CSV, TSV, xlsx, Parquet), folder of pictures, or .npz"
    )
    cluster.add_argument(
        "--k",
        type=_ks,
        required=True,
        metavar="K|LOW:HIGH",
        help="number of clusters, or a range to pick from",
    )
    output(cluster)
    sensitive(cluster, "a table's column of groups; several mean their combinations")
    cluster.add_argument("--label", metavar="COL", help="a table's true classes, for scoring only")
    cluster.add_argument(
        "--features", metavar="COL,...", help="columns to use; by default all others"
    )
    cluster.add_argument(
        "--method",
        choices=_Methods(),
        metavar="NAME",
        help="%(choices)s: ours is the first, and the default",
    )
    cluster.add_argument(
        "--fairness",
        choices=("confidence", "balance"),
        help="make equal the groups' confidence (default), or their rates in each cluster",
    )
    min_ratio(cluster)
    cluster.add_argument(
        "--min-size", type=int, metavar="N", help="fewest rows in a cluster; 10 to 50 for a table"
    )
    cluster.add_argument(
        "--holdout",
        type=_share,
        metavar="SHARE",
        help="rows to judge on and not fit; 0.25 by default, and 0 under 2,000 rows",
    )
    keep(cluster)
    cluster.add_argument(
        "--use-group",
        action="store_true",
        help="let a table's model read the sensitive column when it predicts",
    )
    cluster.add_argument(
        "--show-pictures", action="store_true", help="put some members' pictures in the report"
    )
    cluster.add_argument("--seed", type=_seed, metavar="N", help="for training; 0 by default")
    cluster.add_argument(
        "--config", metavar="FILE", help="an ml_collections file; --config.FIELD=VALUE sets a field"
    )

    predict = command(
        "predict", "assign new rows with a saved model",
        "result newcomers.csv --out assigned.csv",
    )  # fmt: skip
    predict.add_argument("model", metavar="DIR", help="the output of `fairjax cluster`")
    predict.add_argument("data", metavar="DATA", help="rows in the form of the training data")
    output(predict, "FILE.csv")
    keep(predict)
    sensitive(predict, "if the model needs groups, and their column has a new name")
    predict.add_argument(
        "--config", metavar="FILE", help="if the model has its own encoder: the file that names it"
    )

    audit = command(
        "audit", "score any clustering, and tell whether its gaps are real",
        "segments.csv --cluster segment --sensitive sex,age_band --out audit",
    )  # fmt: skip
    audit.add_argument("table", metavar="TABLE", help="CSV, TSV, xlsx or Parquet")
    audit.add_argument("--cluster", metavar="COL", required=True, help="each row's cluster")
    sensitive(audit, "the column of groups; several mean their combinations", required=True)
    audit.add_argument("--label", metavar="COL", help="true classes")
    audit.add_argument("--confidence", metavar="COL", help="the probability of the row's cluster")
    audit.add_argument(
        "--features", metavar="COL,...", help="what was clustered, for cost_ratio and the profiles"
    )
    audit.add_argument(
        "--selected", metavar="CLUSTER,...", help="apply the rule to these favorable clusters only"
    )
    min_ratio(audit, 0.8)
    audit.add_argument(
        "--check",
        action="store_true",
        help="exit 0 if the rule passes, 1 if it fails, 3 if unclear",
    )
    audit.add_argument("--json", action="store_true", help="print JSON in place of tables")
    output(audit, required=False)

    tree = command(
        "tree", "build a hierarchy that keeps weights, events, ties or people private",
        "contacts.csv --protect edge --nodes staff.csv --epsilon 4 --k 5 --out result",
    )  # fmt: skip
    graph(tree)
    privacy = tree.add_mutually_exclusive_group(required=True)
    privacy.add_argument("--epsilon", type=float, metavar="E", help="privacy loss; small is safer")
    privacy.add_argument("--no-privacy", action="store_true", help="use the true weights")
    tree.add_argument(
        "--protect",
        metavar="UNIT",
        help="what to hide, needed with --epsilon: weight; or, with --nodes, event, edge or person",
    )
    tree.add_argument(
        "--delta", type=float, metavar="D", help="under person: allow Gaussian noise, as at 1e-6"
    )
    tree.add_argument("--budget", metavar="FILE", help="spend from this `fairjax budget`")
    output(tree)
    tree.add_argument("--color-by", metavar="COL", help="a public column of --nodes, for tree.html")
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
        help="total change in weight, or number of events, to hide; 1 by default",
    )
    tree.add_argument(
        "--min-weight", type=float, metavar="W", help="publicly known least weight; 1 by default"
    )

    budget = command(
        "budget", "open an account of privacy spent, or list it", "study.json --total 4"
    )
    budget.add_argument("file", metavar="FILE", help="the account")
    budget.add_argument("--total", type=float, metavar="E", help="open it, with this much ε")
    budget.add_argument("--delta", type=float, metavar="D", help="and this much δ; 0 by default")

    cost = command("cost", "print a tree's cost on true weights", "contacts.csv result")
    graph(cost)
    cost.add_argument("tree", metavar="DIR", help="the output of `fairjax tree`")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the command. A user's mistake ends it with one message and status 2."""
    parser = make_parser()
    args, overrides = parser.parse_known_args(sys.argv[1:] if argv is None else argv)
    args.overrides = overrides
    if args.overrides and not (args.command == "cluster" and "--config." in args.overrides[0]):
        parser.error(f"unrecognized arguments: {' '.join(args.overrides)}")
    # Importing and tracing make millions of objects and little garbage. Collecting seldom, and
    # not at exit, saves a good part of a small run's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    with runtime.plain_messages():
        if args.command not in ("audit", "budget"):  # They compile nothing, and need no JAX.
            runtime.cache_compiled_code()
        getattr(subcommands, args.command)(args)
