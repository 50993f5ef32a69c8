"""Turns each item of a results file into Markdown."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairjax.experiments import comparison
from fairjax.experiments.private_trees import NO_PRIVACY
from fairjax.experiments.reproduction import fair_runs
from fairjax.fair import METHODS
from fairjax.report import tables

HEADINGS = {
    "accuracy": "accuracy",
    "nmi": "NMI",
    "balance": "balance",
    "disparate_impact": "disparate impact",
    "equalized_odds": "equalized odds",
    "confidence_difference": "confidence difference",
    "confidence_auc_gap": "AUC gap",
    "mean_confidence": "mean confidence",
    "empty_cells": "empty cells",
}
_METHODS = {
    "default": "ours",
    "paper": "ours, paper's recipe",
    **{name: method.title for name, method in METHODS.items()},
    "majority": "majority class",
}

TITLES = {
    "table1": "Table 1: MNIST-USPS",
    "table2": "Table 2: MNIST-USPS, two classes",
    "table3": "Table 3: Office-31",
    "table4": "Table 4: reversed MNIST",
    "table5": "Table 5: reversed MNIST, two classes",
    "table6": "Table 6: MTFL",
    "table7": "Table 7: the three terms on MTFL, quality",
    "table8": "Table 8: the three terms on MTFL, fairness",
    "table9": "Table 9: the three terms on Office-31, quality",
    "table10": "Table 10: the three terms on Office-31, fairness",
    "additions": "The default recipe's additions on reversed MNIST",
    "additions_usps": "The default recipe's additions on MNIST-USPS",
    "figure2": "Figure 2: base rates that part",
    "figure2_classes": "Figure 2 with a cluster for each class",
    "poster": "The price of privacy",
    "scaling": "Time against size",
    "lower_bound": "The lower bound",
    "arv": "How near the cuts are to the relaxation's bound",
    "arv_trees": "The poster's algorithm with its own cut",
    "output_perturbation": "Output perturbation",
    "gaussian": "Gaussian noise",
    "agglomerative": "Agglomerative clustering of the release",
}
KEY = (
    "Each figure is the mean ± the standard deviation on test data. In brackets is the paper's, "
    "and ▼ marks where we do worse than it."
)

_HIGHER_IS_BETTER = ("accuracy", "nmi", "balance")


def row_name(row: str) -> str:
    """Spells out the key of a row, such as "paper - Sinkhorn", for a reader."""
    method, _, missing = row.removesuffix(fair_runs.TEN).partition(" - ")
    name = f"{_METHODS[method]}, no {missing}" if missing else _METHODS[method]
    return name + fair_runs.TEN if fair_runs.TEN in row else name


def graph_name(name: str) -> str:
    """Spells out the name of one of the poster's graphs for a reader."""
    return name.upper() if name.endswith("sbm") else name.replace("_r", ", r").replace("_", " ")


def by_imbalance(item: dict[str, Any]) -> tuple[list[float], dict[str, list[Any]]]:
    """Regroups the rows of Figure 2 by method.

    Args:
        item: The figure's part of a results file, whose rows are named "METHOD @ IMBALANCE".

    Returns:
        The imbalances, and each method's [imbalances, repetitions] scores.
    """
    imbalances: dict[float, None] = {}
    methods: dict[str, list[Any]] = {}
    for row, runs in item["rows"].items():
        method, _, imbalance = row.partition(" @ ")
        imbalances[float(imbalance)] = None
        methods.setdefault(method, []).append(runs)
    # A baseline whose runs were cut short is left out.
    complete = {method: runs for method, runs in methods.items() if len(runs) == len(imbalances)}
    return list(imbalances), complete


def cost_ratios(graph: dict[str, Any]) -> dict[str, np.ndarray]:
    """Each method's [epsilons, draws] costs over the mean cost without privacy."""
    baseline = np.mean(graph["no_privacy"])
    return {method: np.array(costs) / baseline for method, costs in graph["costs"].items()}


def private_errors(
    sizes: list[dict[str, Any]],
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Gathers the private methods' errors in the experiment on the lower bound.

    Args:
        sizes: That experiment's part of a results file, with one result for each size of graph.

    Returns:
        [sizes] numbers of nodes, [epsilons] values of ε, and each method's [sizes, epsilons, draws]
        additive errors.
    """
    methods = [method for method in sizes[0]["errors"] if method != NO_PRIVACY]
    errors = {method: np.array([size["errors"][method] for size in sizes]) for method in methods}
    return np.array([size["nodes"] for size in sizes]), np.array(sizes[0]["epsilons"]), errors


_QUALITY = tuple(HEADINGS)[:2]
_FAIRNESS = tuple(HEADINGS)[2:]


def markdown(name: str, item: Any) -> str:
    """Makes an item's table, and says under it which hyperparameters were picked.

    Args:
        name: The item, such as "table1".
        item: The item's part of a results file.

    Returns:
        Markdown text.
    """
    if name in fair_runs.ITEMS:
        table = _imbalances(item) if name in fair_runs.FIGURES else _scores(name, item)
        has_picks = name not in ("table7", "table9", *fair_runs.OWN_ABLATIONS)
        return f"{table}\n\n{_picked_settings(item)}" if has_picks else table
    by_name = {"scaling": _times, "lower_bound": _growth, "arv": _cuts}
    return by_name.get(name, _costs)(item)


def budget(results: dict[str, Any]) -> str:
    """Says how many runs the results took, for how long, and on what."""
    return (
        f"{results['cells']} runs took {results['seconds'] / 60:.0f} minutes when their times are "
        f"added up ({results['device'].upper()}, Python {results['versions']['python']}, JAX "
        f"{results['versions']['jax']})."
    )


def published(table: str, row: str) -> dict[str, float]:
    """Looks up the means that the paper prints for a row.

    Args:
        table: The item, such as "table1".
        row: The row's key. Both of our recipes stand beside the paper's method.

    Returns:
        Each printed metric's mean; empty if the paper has no such row.
    """
    name, dash, term = row.partition(" - ")
    key = table, ("ours" if name in fair_runs.RECIPES else name) + dash + term
    printed = pd.read_csv(Path(__file__).with_name("published.csv"), index_col=[0, 1])
    return printed.loc[key].to_dict() if key in printed.index else {}


def _scores(name: str, item: dict[str, Any]) -> str:
    shown = _QUALITY + _FAIRNESS
    if name in fair_runs.ABLATIONS:
        shown = _QUALITY if name in ("table7", "table9") else _FAIRNESS
    rows = []
    for row, runs in item["rows"].items():
        printed = published(name, row)
        rows.append(
            [row_name(row), *(_cell(runs, metric, printed.get(metric)) for metric in shown)]
        )
    return tables.markdown(["method", *(HEADINGS[metric] for metric in shown)], rows)


def _cell(runs: Sequence[dict[str, Any] | None], metric: str, printed: float | None = None) -> str:
    """A metric's mean and spread over the runs, beside the figure that the paper prints."""
    values = [run[metric] for run in runs if run and run[metric] is not None]
    if not values:
        return "-" if all(runs) else "diverged"
    text = comparison.entry([run and run[metric] for run in runs])
    text = f"{np.mean(values):.1f}" if metric == "empty_cells" else text
    if printed is None:
        return text
    digits = 3 if metric in _QUALITY else 2  # Compared as finely as the paper prints.
    difference = round(float(np.mean(values)), digits) - round(printed, digits)
    is_worse = difference < 0 if metric in _HIGHER_IS_BETTER else difference > 0
    return f"{text} ({printed:.{digits}f}){' ▼' if is_worse else ''}"


def _picked_settings(item: dict[str, Any]) -> str:
    sentences = []
    for recipe, picked in item["picked"].items():
        settings = ", ".join(f"`{name}={value:g}`" for name, value in picked.items())
        candidates = item["candidates"][recipe]
        winner = next(candidate for candidate in candidates if picked.items() <= candidate.items())
        flaws = " and ".join(winner["flaws"])
        unsound = f", and is {flaws} on the validation split" if flaws else ""
        sentences.append(f"The {recipe} recipe has {settings or 'its defaults'}{unsound}.")
    return " ".join(sentences).replace("paper recipe", "paper's recipe")


def _imbalances(item: dict[str, Any]) -> str:
    imbalances, methods = by_imbalance(item)
    parts = []
    for metric in ("equalized_odds", "accuracy"):
        header = [HEADINGS[metric], *(f"imbalance {imbalance:g}" for imbalance in imbalances)]
        rows = [
            [row_name(method), *(_cell(runs, metric) for runs in methods[method])]
            for method in methods
        ]
        parts.append(tables.markdown(header, rows))
    return "\n\n".join(parts)


def _costs(graphs: list[dict[str, Any]]) -> str:
    """The table of each method's relative cost, at the least ε and at the ε nearest 1."""
    epsilons = graphs[0]["epsilons"]
    shown = sorted({int(np.argmin(epsilons)), int(np.abs(np.log(epsilons)).argmin())})
    rows = []
    for graph, index in itertools.product(graphs, shown):
        ratios = (
            tables.mean_and_spread(by_epsilon[index]) for by_epsilon in cost_ratios(graph).values()
        )
        rows.append([graph_name(graph["graph"]), f"{epsilons[index]:g}", *ratios])
    return tables.markdown(["cost / cost without privacy", "ε", *graphs[0]["costs"]], rows)


def _times(sizes: list[dict[str, Any]]) -> str:
    rows = []
    for size in sizes:
        medians = (f"{np.median(times):.2f}" for times in size["times"].values())
        rows.append([f"{size['nodes']:,}", f"{size['edges']:,}", *medians])
    return tables.markdown(
        ["nodes", "edges", *(f"{method}, s" for method in sizes[0]["times"])], rows
    )


def _growth(sizes: list[dict[str, Any]]) -> str:
    """The table of how each method's error grows, by a log-log fit against n and 1/ε."""
    nodes, epsilons, errors = private_errors(sizes)
    exact = np.array([size["errors"][NO_PRIVACY] for size in sizes])
    n, inverse_epsilon = np.meshgrid(nodes, 1 / epsilons, indexing="ij")
    design = np.stack([np.log(n), np.log(inverse_epsilon), np.ones(n.shape)], axis=-1).reshape(
        -1, 3
    )
    largest = nodes.argmax()
    rows = []
    for method, values in (errors | {NO_PRIVACY: exact}).items():
        powers = ["-", "-"]
        if method != NO_PRIVACY:
            fitted = np.linalg.lstsq(design, np.log(values.mean(2)).ravel(), rcond=None)[0]
            powers = [f"{power:.2f}" for power in fitted[:2]]
        shares = np.maximum(values[largest], 0) * epsilons[:, None] / nodes[largest] ** 2
        rows.append([method, *powers, tables.mean_and_spread(shares)])
    header = ["method", "power of n", "power of 1/ε", f"error / (n²/ε) at n = {nodes[largest]}"]
    return tables.markdown(header, rows)


def _cuts(graphs: list[dict[str, Any]]) -> str:
    rows = [
        [
            graph["graph"],
            str(graph["nodes"]),
            *map(tables.mean_and_spread, graph["ratios"].values()),
        ]
        for graph in graphs
    ]
    return tables.markdown(["sparsity / bound", "nodes", *graphs[0]["ratios"]], rows)
