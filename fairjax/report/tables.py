"""Tables that read well in a terminal and paste into Markdown."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table with aligned columns."""
    rows = list(rows)
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def mean_and_spread(values: ArrayLike, digits: int = 3) -> str:
    """The mean ± the sample standard deviation, or a single value alone."""
    array = np.asarray(values, float)
    spread = f" ± {array.std(ddof=1):.{digits}f}" if array.size > 1 else ""
    return f"{array.mean():.{digits}f}{spread}"


def figure(value: float | None) -> str:
    """A metric's value."""
    return "-" if value is None else str(value) if isinstance(value, int) else f"{value:.4f}"


def percent(share: float, digits: int = 0) -> str:
    """A share for a page that is passed on, where none may read as all or as nobody."""
    if share > 0.99:
        return "over 99%"
    return "under 1%" if share < 0.01 else f"{share:.{digits}%}"


def scores(columns: Mapping[str, Mapping[str, float | None]]) -> str:
    """Results of `metrics.audit` side by side, without the metrics that none of them has."""
    names = next(iter(columns.values()))
    rows = [[name, *(figure(column[name]) for column in columns.values())] for name in names]
    return markdown(["metric", *columns], [row for row in rows if set(row[1:]) != {"-"}])


def k_choice(rows: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[list[str]]]:
    """The header and the lines of the finding "k_choice"."""
    figures = {"silhouette": 3, "stability": 2, "selection_ratio": 2, "confidence_difference": 3}
    return ["k", *figures, "remarks"], [
        [
            str(row["k"]),
            *("-" if row[name] is None else f"{row[name]:.{d}f}" for name, d in figures.items()),
            ", ".join(["chosen"] * row["chosen"] + row["flaws"]),
        ]
        for row in rows
    ]
