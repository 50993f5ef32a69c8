"""Writes a publication's folder, and the summary that the command prints."""

import textwrap
from pathlib import Path
from typing import Any

from fairjax import __version__, fair, hierarchy
from fairjax._runtime import outputs, storage
from fairjax.privacy import guarantee
from fairjax.report import clustering, dendrograms, tables
from fairjax.segments.api import Publication
from fairjax.segments.topics import files as topic_files
from fairjax.segments.topics.api import Topics
from fairjax.segments.traits import Trait, profiles
from fairjax.segments.verdict import findings, headline

_TRAITS_SHOWN = 4  # For each segment, on the page.


def save(
    publication: Publication | Topics, folder: storage.PathLike, overwrite: bool = False
) -> None:
    """Writes the folder of `fairjax publish`.

    Args:
        publication: From `publish`, `publish_topics` or a simulation of either.
        folder: Where to write.
        overwrite: Whether to replace an earlier result there.
    """
    is_private = publication.privacy["private"]
    with outputs.writing(folder, entries(publication), overwrite, is_private) as stage:
        write(publication, stage)


def entries(publication: Publication | Topics) -> tuple[str, ...]:
    """Returns the names of the files in a publication's folder."""
    return outputs.TOPICS if isinstance(publication, Topics) else outputs.PUBLISHED


def write(publication: Publication | Topics, folder: Path) -> None:
    """Writes the tree, the model, the verdict, the scorecard, the profiles and the page.

    Args:
        publication: The released segments.
        folder: An empty folder.
    """
    if isinstance(publication, Topics):
        topic_files.write(publication, folder)
        return
    model = publication.model
    verdict = findings(publication)
    hierarchy.save(publication.tree, folder)
    dendrograms.save(publication.tree, folder / "dendrogram.png")
    fair.save(model, folder / "model")
    storage.write_json(folder / "verdict.json", verdict)

    card = model.scorecard
    assert card
    scorecard_lines = clustering.scorecard_lines(card)
    _write_scorecard(folder / "scorecard.csv", scorecard_lines, len(publication.sizes))

    traits = list(profiles(publication))
    rows = ([trait.cluster, *map(storage.as_plain_text, trait[1:-1])] for trait in traits)
    storage.write_csv(folder / outputs.PROFILES, Trait._fields[:-1], rows)

    page = _page(publication, verdict, traits, scorecard_lines)
    (folder / "report.html").write_text(page, encoding="utf-8")


def _write_scorecard(path: Path, lines: list[list[str]], k: int) -> None:
    """Writes the page's scorecard with its points as plain whole numbers."""
    rows = []
    for column, value, *printed_points in lines:
        points = [int(text.replace(",", "")) for text in printed_points]
        rows.append([storage.as_plain_text(column), storage.as_plain_text(value), *points])
    storage.write_csv(path, ["column", "value", *map(str, range(k))], rows)


def _page(
    publication: Publication,
    verdict: dict[str, Any],
    traits: list[Trait],
    scorecard_lines: list[list[str]],
) -> str:
    """Renders report.html, with each segment's traits that stand out most beyond the noise."""
    telling = sorted((trait for trait in traits if trait.lead > 0), key=lambda trait: -trait.lead)
    traits_by_segment = [
        [trait for trait in telling if trait.cluster == segment][:_TRAITS_SHOWN]
        for segment in range(len(publication.sizes))
    ]
    unit = guarantee.unit_of(publication.privacy) or guarantee.UNITS[guarantee.ROW]
    return tables.filled(
        "published.html",
        findings=verdict,
        privacy=publication.privacy,
        exposed=unit.exposed,
        headline=headline(verdict),
        traits=traits_by_segment,
        scorecard=scorecard_lines,
        version=__version__,
    )


def summary(publication: Publication | Topics) -> str:
    """Sums up a publication for the terminal.

    Args:
        publication: The released segments.

    Returns:
        The headline, and a Markdown table of the segments' noisy sizes.
    """
    if isinstance(publication, Topics):
        return topic_files.summary(publication)
    verdict = findings(publication)
    rows = [
        [str(segment), f"{size:,} ± {verdict['size_margin']}"]
        for segment, size in enumerate(verdict["sizes"])
    ]
    paragraphs = [textwrap.fill(sentence) for sentence in headline(verdict)]
    return "\n\n".join([*paragraphs, tables.markdown(["segment", "rows"], rows)])
