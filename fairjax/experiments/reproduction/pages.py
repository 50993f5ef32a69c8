"""Writes a results file, and the page and figures that are made from it."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fairjax._runtime import folders, storage
from fairjax.experiments.reproduction import tabulation
from fairjax.report import curves


def figure2(item: dict[str, Any]) -> Figure:
    """Draws the paper's Figure 2: what happens as the groups' base rates part."""
    shown = ["equalized_odds", "disparate_impact", "balance"]
    shown += ["accuracy", "confidence_difference", "mean_confidence"]
    figure, all_axes = curves.panels(len(shown), 3)
    imbalances, methods = tabulation.by_imbalance(item)
    for axes, metric in zip(all_axes, shown, strict=True):
        lines = {}
        for method, rows in methods.items():
            # A run that diverged has no scores.
            values = [[(scores or {}).get(metric) for scores in runs] for runs in rows]
            lines[tabulation.row_name(method)] = values
        curves.bands(axes, imbalances, lines)
        axes.set(title=tabulation.HEADINGS[metric], xlabel="imbalance")
    curves.legend(figure)
    return figure


def poster(graphs: list[dict[str, Any]]) -> Figure:
    """Draws cost against ε on each of the poster's graphs."""
    ratios = {
        tabulation.graph_name(graph["graph"]): tabulation.cost_ratios(graph) for graph in graphs
    }
    return curves.price_of_privacy(graphs[0]["epsilons"], ratios)


def scaling(sizes: list[dict[str, Any]]) -> Figure:
    """Draws time against the size of the block model."""
    figure, (axes,) = curves.panels(1, 1)
    times = {method: [size["times"][method] for size in sizes] for method in sizes[0]["times"]}
    curves.bands(axes, [size["nodes"] for size in sizes], times)
    axes.set(yscale="log", xlabel="nodes (edges grow with their square)", ylabel="seconds")
    curves.legend(figure)
    return figure


def lower_bound(sizes: list[dict[str, Any]]) -> Figure:
    """Draws the additive error on hidden 5-cycles, against n and against 1/ε, beside n²/ε."""
    nodes, epsilons, errors = tabulation.private_errors(sizes)
    figure, (by_nodes, by_epsilon) = curves.panels(2, 2)
    nearest_one = int(np.abs(np.log(epsilons)).argmin())
    largest = int(nodes.argmax())
    curves.bands(
        by_nodes,
        nodes.tolist(),
        {method: error[:, nearest_one] for method, error in errors.items()},
    )
    curves.bands(
        by_epsilon,
        (1 / epsilons).tolist(),
        {method: error[largest] for method, error in errors.items()},
    )
    for axes, x, bound in (
        (by_nodes, nodes, nodes**2 / epsilons[nearest_one]),
        (by_epsilon, 1 / epsilons, nodes[largest] ** 2 / epsilons),
    ):
        axes.plot(x, bound, color="gray", linestyle="--", label="n²/ε")
        axes.set(yscale="log", ylabel="cost above the optimum")
    by_nodes.set(xlabel="n", title=f"ε = {epsilons[nearest_one]:g}")
    by_epsilon.set(xlabel="1/ε", title=f"n = {nodes[largest]}")
    curves.legend(figure)
    return figure


BY_ITEM: dict[str, Callable[[Any], Figure]] = {
    draw.__name__: draw for draw in (figure2, poster, scaling, lower_bound)
} | {"figure2_classes": figure2}

FILES = ("results.json", "results.md", *(f"{name}.png" for name in BY_ITEM))

_BLOCK = re.compile(r"(<!-- begin (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def write(results: dict[str, Any], folder: storage.PathLike, page: str | None = None) -> str:
    """Writes a picture for each figure, and results.md.

    Args:
        results: From `runner.run`.
        folder: Where to write.
        page: Text around the tables, as for `fill`. By default they have only their titles, and
            results.json is written too.

    Returns:
        The text of results.md.
    """
    text = fill(page or _plain_page(results), results)
    with folders.staged(folder) as stage:
        if page is None:
            storage.write_json(stage / "results.json", results)
        (stage / "results.md").write_text(text, encoding="utf-8")
        for name in results["items"].keys() & BY_ITEM.keys():
            BY_ITEM[name](results["items"][name]).savefig(Path(stage, f"{name}.png"))
    return text


def fill(page: str, results: dict[str, Any]) -> str:
    """Puts each item's table between the page's `<!-- begin ITEM -->` and `<!-- end -->`.

    Args:
        page: Markdown with such marks. The item "budget" stands for the time that the runs took.
        results: From `runner.run`.

    Returns:
        The page, with the text outside the marks unchanged.
    """

    def content(name: str) -> str:
        if name == "budget":
            return tabulation.budget(results)
        picture = f"![{tabulation.TITLES[name]}]({name}.png)\n\n" if name in BY_ITEM else ""
        return picture + tabulation.markdown(name, results["items"][name])

    return _BLOCK.sub(lambda match: f"{match[1]}{content(match[2])}\n{match[3]}", page)


def _plain_page(results: dict[str, Any]) -> str:
    sections = [f"# Results\n\n{tabulation.KEY}\n\n<!-- begin budget -->\n<!-- end -->\n"]
    for name in results["items"]:
        sections.append(f"## {tabulation.TITLES[name]}\n\n<!-- begin {name} -->\n<!-- end -->\n")
    return "\n".join(sections)
