"""The price of privacy: a tree's cost against ε."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure


def draw(epsilons: Sequence[float], ratios: Mapping[str, np.ndarray]) -> Figure:
    """Plots each method's [epsilons, draws] relative costs as a mean within their range."""
    figure = Figure(figsize=(6.4, 4.2), dpi=130, layout="constrained")
    axes = figure.subplots()
    order = np.argsort(epsilons)
    x = np.asarray(epsilons)[order]
    for method, costs in ratios.items():
        (line,) = axes.plot(x, costs[order].mean(1), marker="o", label=method)
        band = costs[order].min(1), costs[order].max(1)
        axes.fill_between(x, *band, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.axhline(1, color="gray", linestyle="--", label="no privacy")
    axes.set(xscale="log", xlabel="ε (smaller is more private)")
    axes.set(ylabel="Dasgupta's cost / cost without privacy")
    axes.legend(frameon=False)
    return figure
