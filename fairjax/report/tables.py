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
    """Writes a header and rows of texts as a Markdown table with aligned columns."""
    rows = list(rows)
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def mean_and_spread(values: ArrayLike, digits: int = 3) -> str:
    """Writes the mean ± the sample standard deviation, or a single value alone."""
    array = np.asarray(values, float)
    spread = f" ± {array.std(ddof=1):.{digits}f}" if array.size > 1 else ""
    return f"{array.mean():.{digits}f}{spread}"


def figure(value: float | None) -> str:
    """Writes a metric's value: a count in full, a float to four places, and None as a dash."""
    if value is None:
        return "-"
    return str(value) if isinstance(value, int) else f"{value:.4f}"


def amount(value: Any, kind: str = "number") -> str:
    """Writes a value from a user's table.

    Args:
        value: A number; or for a date, days since 1970; or for a duration, days.
        kind: "number", "date" or "duration".

    Returns:
        A number to about three digits, an ISO date, or hours, minutes and seconds.
    """
    if kind == "date":
        return str(np.datetime64(round(value), "D"))
    if kind == "duration":
        minutes, seconds = divmod(round(abs(value) * 86_400), 60)
        hours, minutes = divmod(minutes, 60)
        sign = "-" if value < 0 else ""
        return f"{sign}{hours}:{minutes:02}:{seconds:02}"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def percent(share: float, digits: int = 0) -> str:
    """Writes a share for a page that is passed on, where none may read as all or as nobody."""
    if share > 0.99:
        return "over 99%"
    return "under 1%" if share < 0.01 else f"{share:.{digits}%}"


def scores(columns: Mapping[str, Mapping[str, float | None]]) -> str:
    """Writes results of `metrics.audit` side by side.

    Args:
        columns: The scores under each column's title.

    Returns:
        A Markdown table, without the metrics that no column has.
    """
    names = next(iter(columns.values()))
    rows = [[name, *(figure(column[name]) for column in columns.values())] for name in names]
    return markdown(["metric", *columns], [row for row in rows if set(row[1:]) != {"-"}])


def k_choice(rows: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[list[str]]]:
    """Sets out the finding "k_choice" as a table.

    Args:
        rows: The figures of each k that was tried.

    Returns:
        The header, and a line for each k.
    """
    digits = {"silhouette": 3, "stability": 2, "selection_ratio": 2, "confidence_difference": 3}
    if any(row.get("bic") is not None for row in rows):
        digits |= {"log_likelihood": 0, "bic": 0, "entropy": 2}
    lines = []
    for row in rows:
        figures = [
            "-" if row[name] is None else f"{row[name]:,.{digits[name]}f}" for name in digits
        ]
        remarks = ["chosen", *row["flaws"]] if row["chosen"] else row["flaws"]
        lines.append([str(row["k"]), *figures, ", ".join(remarks)])
    return ["k", *("BIC" if name == "bic" else name for name in digits), "remarks"], lines


def filled(template: str, filters: Mapping[str, Callable] | None = None, /, **values: Any) -> str:
    """Fills one of the files in templates/, and escapes every value.

    Args:
        template: The file's name.
        filters: More Jinja filters, by name.
        **values: The template's variables.

    Returns:
        The page.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fairjax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["factor"] = lambda epsilon: amount(np.exp(min(epsilon, 99)))
    environment.filters |= filters or {}
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    page = environment.get_template(template).render(**values)
    return page.encode(errors="replace").decode()  # A file's name may hold stray bytes.


def palette(count: int) -> list[str]:
    """Gives this many hex colors, which the color-blind can tell apart if they are few."""
    return [*_COLORS[:count]] if count <= len(_COLORS) else shades(count)


def shades(count: int) -> list[str]:
    """Gives any number of hex colors, of which neighbors differ most."""
    colors = []
    for index in range(count):
        hue = index * 0.618 % 1  # Steps of the golden ratio spread out evenly.
        lightness = (0.38, 0.5, 0.62)[index % 3]
        rgb = colorsys.hls_to_rgb(hue, lightness, 0.65)
        colors.append("#" + bytes(round(255 * channel) for channel in rgb).hex())
    return colors
