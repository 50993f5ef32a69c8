"""How results are set out: as tables for a terminal and Markdown, and in templates."""

import colorsys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jinja2
import numpy as np
from numpy.typing import ArrayLike

# Okabe and Ito's colors, which the color-blind can tell apart.
_COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#b8a900", "#555555")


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


def amount(value: Any, kind: str = "number") -> str:
    """A number of a user's to about three digits, or a "date" or "duration" from its days."""
    if kind == "date":
        return str(np.datetime64(round(value), "D"))
    if kind == "duration":
        seconds = round(abs(value) * 86_400)
        return (
            f"{'-' if value < 0 else ''}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        )
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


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
    lines = []
    for row in rows:
        shown = ("-" if row[name] is None else f"{row[name]:.{d}f}" for name, d in figures.items())
        lines.append([str(row["k"]), *shown, ", ".join(["chosen"] * row["chosen"] + row["flaws"])])
    return ["k", *figures, "remarks"], lines


def filled(template: str, filters: Mapping[str, Callable] | None = None, /, **values: Any) -> str:
    """Fills one of the files in templates/."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fairjax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= filters or {}
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    page = environment.get_template(template).render(**values)
    return page.encode(errors="replace").decode()  # A file's name may hold stray bytes.


def palette(count: int) -> list[str]:
    """That many colors, the clearest that there are."""
    return [*_COLORS[:count]] if count <= len(_COLORS) else shades(count)


def shades(count: int) -> list[str]:
    """Any number of colors, of which neighbors differ most."""
    hues = ((i * 0.618 % 1, (0.38, 0.5, 0.62)[i % 3]) for i in range(count))
    colors = (colorsys.hls_to_rgb(hue, lightness, 0.65) for hue, lightness in hues)
    return ["#" + bytes(round(255 * part) for part in color).hex() for color in colors]
