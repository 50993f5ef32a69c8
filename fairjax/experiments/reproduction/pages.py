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
    """The paper's Figure 2: what happens as the groups' base rates part."""
    shown = ["equalized_odds", "disparate_impact", "balance"]
    shown += ["accuracy", "confidence_difference", "mean_confidence"]
    figure, all_axes = curves.panels(len(shown), 3)
    imbalances, methods = tabulation.by_imbalance(item)
    for axes, metric in zip(all_axes, shown, strict=True):
        lines = {
            tabulation.row_name(method): [[(s or {}).get(metric) for s in runs] for runs in rows]
            for method, rows in methods.items()
        }
        curves.bands(axes, imbalances, lines)
        axes.set(title=tabulation.HEADINGS[metric], xlabel="imbalance")
    curves.legend(figure)
    return figure


def poster(graphs: list[dict[str, Any]]) -> Figure:
    """Cost against ε on each of the poster's graphs."""
    ratios = {tabulation.graph_name(g["graph"]): tabulation.cost_ratios(g) for g in graphs}
    return curves.price_of_privacy(graphs[0]["epsilons"], ratios)


def scaling(sizes: list[dict[str, Any]]) -> Figure:
    """Time against the size of the block model."""
    figure, (axes,) = curves.panels(1, 1)
    times = {method: [size["times"][method] for size in sizes] for method in sizes[0]["times"]}
    curves.bands(axes, [size["nodes"] for size in sizes], times)
    axes.set(yscale="log", xlabel="nodes (edges grow with their square)", ylabel="seconds")
    curves.legend(figure)
    return figure


def lower_bound(sizes: list[dict[str, Any]]) -> Figure:
    """The additive error on hidden 5-cycles, against n and against 1/ε, beside n²/ε."""
    nodes, epsilons, errors = tabulation.private_errors(sizes)
    figure, (by_nodes, by_epsilon) = curves.panels(2, 2)
    one, largest = int(np.abs(np.log(epsilons)).argmin()), int(nodes.argmax())
    curves.bands(by_nodes, nodes.tolist(), {m: e[:, one] for m, e in errors.items()})
    curves.bands(by_epsilon, (1 / epsilons).tolist(), {m: e[largest] for m, e in errors.items()})
    for axes, x, bound in (
        (by_nodes, nodes, nodes**2 / epsilons[one]),
        (by_epsilon, 1 / epsilons, nodes[largest] ** 2 / epsilons),
    ):
        axes.plot(x, bound, color="gray", linestyle="--", label="n²/ε")
        axes.set(yscale="log", ylabel="cost above the optimum")
    by_nodes.set(xlabel="n", title=f"ε = {epsilons[one]:g}")
    by_epsilon.set(xlabel="1/ε", title=f"n = {nodes[largest]}")
    curves.legend(figure)
    return figure


BY_ITEM: dict[str, Callable[[Any], Figure]] = {
    draw.__name__: draw for draw in (figure2, poster, scaling, lower_bound)
} | {"figure2_classes": figure2}

FILES = ("results.json", "results.md", *(f"{name}.png" for name in BY_ITEM))

_BLOCK = re.compile(r"(<!-- begin (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def write(results: dict[str, Any], folder: storage.PathLike, page: str | None = None) -> str:
    """Writes a picture for each figure, and results.md, whose text it returns.

    Args:
        results: From `runner.run`.
        folder: Where to write.
        page: Text around the tables, as for `fill`. By default they have only their titles, and
            results.json is written too.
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
    """Puts each item's table between the page's `<!-- begin ITEM -->` and `<!-- end -->`."""

    def content(name: str) -> str:
        if name == "budget":
            return tabulation.budget(results)
        picture = f"![{tabulation.TITLES[name]}]({name}.png)\n\n" * (name in BY_ITEM)
        return picture + tabulation.markdown(name, results["items"][name])

    return _BLOCK.sub(lambda match: f"{match[1]}{content(match[2])}\n{match[3]}", page)


def _plain_page(results: dict[str, Any]) -> str:
    sections = [f"# Results\n\n{tabulation.KEY}\n\n<!-- begin budget -->\n<!-- end -->\n"]
    for name in results["items"]:
        sections.append(f"## {tabulation.TITLES[name]}\n\n<!-- begin {name} -->\n<!-- end -->\n")
    return "\n".join(sections)
