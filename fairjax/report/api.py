"""Reports from Python. Each function loads its libraries when it is called."""

import html as markup
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fairjax.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fairjax.fair import Model
    from fairjax.hierarchy import Release, Tree


class Page(str):
    """A whole HTML document, which shows itself in a notebook."""

    _SANDBOX = "sandbox"

    def _repr_html_(self) -> str:
        # In a frame, so that the page's style and the notebook's leave each other alone.
        return (
            f'<iframe {self._SANDBOX} srcdoc="{markup.escape(self)}" title="Report" '
            'style="width: 100%; height: 800px; border: 0; background: white"></iframe>'
        )

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(f"<a report of {len(self):,} characters of HTML>")


class _PageWithScript(Page):
    _SANDBOX = 'sandbox="allow-scripts"'


def html(
    findings: Mapping[str, Any],
    x: Any = None,
    groups: Any = None,
    labels: Any = None,
    *,
    model: "Model | None" = None,
    clusters: Any = None,
    confidence: Any = None,
    source: str = "the data",
    features: Any = None,
    show_pictures: bool = False,
    sample_weight: Any = None,
    schema: Any = None,
    outcomes: Any = None,
) -> Page:
    """Renders the report.html of `fairjax audit`, or with a model that of `fairjax cluster`.

    Without a model, the groups, labels, clusters and confidence may each be a column's name in x.

    Args:
        findings: From `metrics.examine` or `fair.examine`. The page needs no more than this.
        x: The rows that were examined, to tell what sets each cluster apart. They need `model` or
            `clusters`.
        groups: Their groups, or the names of those columns of x.
        labels: Their true classes, if the findings had any.
        model: What assigned them. The page then says what was optimized, and compares with
            plain k-means.
        clusters: Each row's cluster, from any other tool; or the model's [n, k] probabilities,
            which saves assigning the rows again.
        confidence: Any column of x that gave the confidence, which is then no feature.
        source: What to call the data.
        features: Without a model, the names of the columns of x that may describe the clusters.
            No other column is shown.
        show_pictures: With a model of pictures, show some members of each cluster.
        sample_weight: The rows' weights, or the name of that column, if the findings had any.
        schema: Without a model, how to read the `features`.
        outcomes: A table or a Series of the rows' outcomes, to give by cluster and by group.

    Returns:
        The page, which is a string.
    """
    from fairjax.report import outcomes as outcome_lines
    from fairjax.report import page
    from fairjax.schema.declared import Declared
    from fairjax.schema.fields import Schema

    _check(findings)
    if x is not None and model is None and clusters is None:
        raise InputError("To describe the rows, the report needs their model= or clusters=.")
    if outcomes is not None:
        outcomes = outcome_lines.typed(x, outcomes)
    if model is None:
        not_features = [name for name in (labels, confidence, clusters) if isinstance(name, str)]
        declared = Declared(
            features=features, exclude=not_features, schema=schema and Schema.of(schema)
        )
        rows = x, groups, clusters, declared, sample_weight
        findings, contents = page.of_table(findings, *rows, outcomes)
    else:
        from fairjax.report import clustering

        findings, contents = clustering.contents(
            findings, model, x, groups, labels, clusters, sample_weight, show_pictures, outcomes
        )
    return Page(page.render(dict(findings), source, contents))


def text(findings: Mapping[str, Any], *, by_cluster: bool = False) -> str:
    """Writes the verdicts and metrics that the command prints.

    Args:
        findings: From `metrics.examine` or `fair.examine`.
        by_cluster: Also list each cluster's groups.

    Returns:
        The text.
    """
    from fairjax.report import terminal

    _check(findings)
    return terminal.audit(dict(findings), by_cluster=by_cluster)


def dendrogram(tree: "Tree", k: int | None = None) -> "Figure":
    """Draws the dendrogram.png of `fairjax tree`.

    Args:
        tree: From `hierarchy.build` or `hierarchy.load`.
        k: Color this many flat clusters.

    Returns:
        A Matplotlib figure.
    """
    from fairjax import hierarchy
    from fairjax.report import dendrograms

    return dendrograms.draw(tree, None if k is None else hierarchy.flat_clusters(tree, k))


def tree_html(
    tree: "Tree", k: int | None = None, *, release: "Release | None" = None, colors: Any = None
) -> Page:
    """Renders the tree.html of `fairjax tree`.

    Args:
        tree: From `hierarchy.build` or `hierarchy.load`.
        k: Also list this many flat clusters.
        release: What the tree was built from, to tell how much of it may be noise.
        colors: A dict or Series with a value for each node's name. The page shows them, so they
            must be public.

    Returns:
        The page, which is a string.
    """
    from fairjax.report import tree_page

    return _PageWithScript(tree_page.render(tree, k, release, colors))


def _check(findings: Any) -> None:
    if not isinstance(findings, Mapping) or "effective_rows" not in findings:
        raise InputError("These are no findings of this release. Give those of metrics.examine.")
