"""Writes the folder of released topics, and the summary that the command prints."""

import math
import textwrap
from pathlib import Path

import numpy as np

from fairjax import __version__, fair, hierarchy, report
from fairjax._runtime import outputs, storage
from fairjax.privacy import guarantee
from fairjax.report import dendrograms, tables
from fairjax.segments.topics.api import Topics

_PRINTED = 15


def write(topics: Topics, folder: Path) -> None:
    """Writes the tree, the model, the table of topics and both pages into an empty folder."""
    tree = topics.tree
    hierarchy.save(tree, folder)
    dendrograms.save(tree, folder / "dendrogram.png")
    (folder / "tree.html").write_text(report.tree_html(tree), encoding="utf-8", newline="")
    fair.save(topics.model, folder / "model")

    margin = _margin(topics)
    sizes = np.rint(topics.sizes).astype(int).tolist()
    lines = (
        (topic, size, margin, storage.as_plain_text(", ".join(words)))
        for topic, (size, words) in enumerate(zip(sizes, topics.words, strict=True))
    )
    storage.write_csv(folder / outputs.TOPIC_LIST, ("cluster", "rows", "margin", "words"), lines)

    unit = guarantee.unit_of(topics.privacy)
    assert unit
    page = tables.filled(
        "topics.html",
        privacy=topics.privacy,
        exposed=unit.exposed,
        column=topics.source.field.name,
        headline=headline(topics),
        is_doubtful=_doubtful_share(topics) > 0.5,
        sizes=sizes,
        margin=margin,
        words=topics.words,
        version=__version__,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def headline(topics: Topics) -> str:
    """Says from what size on a topic stands out from the noise, and how many topics do."""
    least = topics.privacy["least_size"]
    small = int(np.sum(topics.sizes < least))
    sentence = (
        f"At this ε, a topic of under about {least:,} rows may be lost in the noise: merged with "
        "another, or missing."
    )
    if not small:
        return f"{sentence} All {len(topics.sizes)} topics here are larger."
    sentence += f" {small} of these {len(topics.sizes)} topics are that small, so doubt them."
    if _doubtful_share(topics) > 0.5:
        sentence += " Fewer topics, more rows or a larger ε would give surer ones."
    return sentence


def summary(topics: Topics) -> str:
    """Sums up released topics for the terminal: the headline, and a table of the largest."""
    rows = [
        [str(topic), f"{size:,.0f} ± {_margin(topics)}", ", ".join(words)]
        for topic, (size, words) in enumerate(zip(topics.sizes, topics.words, strict=True))
    ]
    table = tables.markdown(["topic", "rows", "nearest public words"], rows[:_PRINTED])
    more = [f"{outputs.TOPIC_LIST} has the other {len(rows) - _PRINTED}."] * (len(rows) > _PRINTED)
    return "\n\n".join([textwrap.fill(headline(topics), 100), table, *more])


def _margin(topics: Topics) -> int:
    """It covers a size's noise 19 times in 20."""
    return math.ceil(1.96 * topics.released.size_deviation)


def _doubtful_share(topics: Topics) -> float:
    return float(np.mean(topics.sizes < topics.privacy["least_size"]))
