"""Plots of experiments: curves with error bands, and a sweep's trials with their Pareto front."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter
from numpy.typing import ArrayLike

_MOST_COLORS, _MOST_NUMBERS = 10, 40
_QUALITIES = {
    "agreement": "agreement with nearest neighbors (no labels)",
    "accuracy": "accuracy (not used to choose)",
}


def panels(count: int, columns: int) -> tuple[Figure, list[Axes]]:
    """A figure with so many axes, in rows of at most `columns`."""
    columns = min(columns, count)
    rows = -(-count // columns)
    size = (6.4, 4.2) if count == 1 else (3.7 * columns, 3.1 * rows + 0.5)
    figure = Figure(figsize=size, dpi=110, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def bands(axes: Axes, x: Sequence[float], curves: Mapping[str, Any]) -> None:
    """Plots each [x, draws] curve as its mean within its range, on a logarithmic x axis."""
    order = np.argsort(x)
    points = np.asarray(x)[order]
    for name, curve in curves.items():
        values = np.asarray(curve, float)[order]
        (line,) = axes.plot(points, values.mean(1), marker="o", markersize=4, label=name)
        band = values.min(1), values.max(1)
        axes.fill_between(points, *band, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.set_xscale("log")
    axes.set_xticks(points, [f"{point:g}" for point in points])
    axes.set_xticks([], minor=True)


def legend(figure: Figure) -> None:
    """One legend below all panels."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    columns = min(len(entries), max(3, int(figure.get_figwidth() / 2.2)))
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False
    )


def price_of_privacy(
    epsilons: Sequence[float], graphs: Mapping[str, Mapping[str, ArrayLike]]
) -> Figure:
    """For each graph, each method's [epsilons, draws] costs relative to a tree without privacy."""
    figure, all_axes = panels(len(graphs), 4)
    for axes, (name, ratios) in zip(all_axes, graphs.items(), strict=True):
        bands(axes, epsilons, ratios)
        axes.axhline(1, color="gray", linestyle="--", label="no privacy")
        axes.set_title(name, parse_math=False)
        axes.set_xlabel("ε (smaller is more private)")
        if max(np.max(ratio) for ratio in ratios.values()) > 5:
            axes.set_yscale("log")
            axes.yaxis.set(major_formatter=LogFormatter(), minor_formatter=LogFormatter())
    figure.supylabel("Dasgupta's cost / cost without privacy")
    legend(figure)
    return figure


def front(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The points that no other beats, where less of both is better; by rising `first`."""
    order = np.lexsort((second, first))
    best_before = np.minimum.accumulate(np.r_[np.inf, second[order]])[:-1]
    return order[second[order] < best_before]


def fairness(table: pd.DataFrame, axes_names: Sequence[str]) -> Figure:
    """Trials of fair clustering, against the confidence gap that flattening can't shrink."""
    shown = table.dropna(subset=["agreement", "confidence_auc_gap"])
    qualities = [name for name in _QUALITIES if name == "agreement" or table[name].notna().any()]
    figure = Figure(figsize=(max(5.2 * len(qualities), 6.8), 5), dpi=110, layout="constrained")
    gaps, is_sound = shown["confidence_auc_gap"].to_numpy(float), shown["flaws"].to_numpy() == ""
    all_axes = figure.subplots(1, len(qualities), squeeze=False)[0]
    for axes, name in zip(all_axes, qualities, strict=True):
        quality = shown[name].to_numpy(float)
        _points(axes, gaps, quality, _settings(shown, axes_names), is_sound)
        best = np.flatnonzero(is_sound)[front(gaps[is_sound], -quality[is_sound])]
        _front_and_choice(axes, gaps, quality, best, shown["chosen"].to_numpy(bool))
        for index in range(len(shown)) if len(shown) <= _MOST_NUMBERS else best:
            place, number = (gaps[index], quality[index]), str(shown["trial"].iloc[index])
            axes.annotate(number, place, (6, 5), textcoords="offset points", fontsize=8)
        axes.set(xlabel="confidence AUC gap (smaller is fairer)", ylabel=_QUALITIES[name])
        axes.margins(0.1)
    diverged = int(table["diverged"].sum())
    absent = {"diverged": diverged, "had no groups to compare": len(table) - len(shown) - diverged}
    remarks = "".join(f"; {count} {reason}" for reason, count in absent.items() if count)
    figure.suptitle(f"{len(table)} trials, by their numbers in the table{remarks}", fontsize=11)
    legend(figure)
    return figure


def balance(table: pd.DataFrame, axes_names: Sequence[str]) -> Figure:
    """Trials of `fairness="balance"`: what each selection ratio costs."""
    figure, (axes,) = panels(1, 1)
    shown = table.dropna(subset=["selection_ratio", "cost"])
    ratios, costs = (shown[name].to_numpy(float) for name in ("selection_ratio", "cost"))
    _points(axes, ratios, costs, _settings(shown, axes_names), np.ones(len(shown), bool))
    _front_and_choice(axes, ratios, costs, front(-ratios, costs), shown["chosen"].to_numpy(bool))
    axes.set(xlabel="selection ratio (larger is fairer)", ylabel="k-means cost of a row")
    legend(figure)
    return figure


def privacy(table: pd.DataFrame, axes_names: Sequence[str]) -> Figure:
    """Trials of private trees. The front joins settings' means over their seeds."""
    figure, (axes,) = panels(1, 1)
    settings = _settings(table, axes_names)
    epsilons, costs = table["epsilon"].to_numpy(float), table["relative_cost"].to_numpy(float)
    _points(axes, epsilons, costs, settings, np.ones(len(table), bool))
    means = table["relative_cost"].groupby([settings, epsilons]).transform("mean").to_numpy()
    _front_and_choice(axes, epsilons, means, front(epsilons, means), table["chosen"].to_numpy(bool))
    axes.axhline(1, color="gray", linestyle="--", label="no privacy")
    axes.set(xscale="log", xlabel="ε (smaller is more private)")
    axes.set_ylabel("Dasgupta's cost / cost without privacy")
    legend(figure)
    return figure


def _settings(table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Each trial's settings, in words."""

    def words(row: pd.Series) -> str:
        values = (f"{row[n]:.3g}" if isinstance(row[n], float) else row[n] for n in names)
        text = ", ".join(f"{name} = {value}" for name, value in zip(names, values, strict=True))
        return text.replace("$", r"\$") or "trial"

    return np.array([words(row) for _, row in table.astype(object).iterrows()], object)


def _points(
    axes: Axes, x: np.ndarray, y: np.ndarray, settings: np.ndarray, is_sound: np.ndarray
) -> None:
    if len({*settings}) > _MOST_COLORS:
        settings = np.full(len(x), "trial")
    for index, setting in enumerate(dict.fromkeys(settings)):
        own, color = settings == setting, f"C{index}"
        axes.scatter(x[own & is_sound], y[own & is_sound], 28, color, label=setting, alpha=0.8)
        axes.scatter(x[own & ~is_sound], y[own & ~is_sound], 36, color, marker="x")
    if not is_sound.all():
        axes.scatter([], [], 36, "gray", marker="x", label="flawed, so off the front")


def _front_and_choice(
    axes: Axes, x: np.ndarray, y: np.ndarray, best: np.ndarray, is_chosen: np.ndarray
) -> None:
    line = {"color": "black", "linewidth": 1, "marker": ".", "markersize": 5}
    axes.step(x[best], y[best], where="post", label="Pareto front", **line)  # type: ignore[arg-type]
    axes.scatter(x[is_chosen], y[is_chosen], 200, "none", edgecolors="black", label="chosen")
