"""A publication's folder: its figures with their margins, its verdict, and its page."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy

from fairjax import __version__, fair, hierarchy
from fairjax._runtime import outputs, storage
from fairjax.fair import scorecards
from fairjax.privacy import guarantee
from fairjax.report import clustering, dendrograms, tables
from fairjax.segments.api import Publication

_DRAWS, _MARGIN = 2000, 1.96


class _Trait(NamedTuple):
    """A line of profiles.csv, and by how many deviations it surely stands out."""

    cluster: int
    column: str
    value: str
    in_cluster: str
    margin: str
    overall: str
    lead: float


def save(publication: Publication, folder: storage.PathLike, overwrite: bool = False) -> None:
    """Writes the folder of `fairjax publish`."""
    is_private = publication.privacy["private"]
    with outputs.writing(folder, outputs.PUBLISHED, overwrite, is_private) as stage:
        write(publication, stage)


def write(publication: Publication, folder: Path) -> None:
    """Fills an empty folder."""
    model, found = publication.model, findings(publication)
    hierarchy.save(publication.tree, folder)
    dendrograms.save(publication.tree, folder / "dendrogram.png")
    fair.save(model, folder / "model")
    storage.write_json(folder / "verdict.json", found)
    card, k = scorecards.find(model), len(publication.sizes)
    assert card
    lines, profiles = clustering.scorecard_lines(card), [*_profiles(publication)]
    points = [
        [*map(storage.as_plain_text, own[:2]), *(int(p.replace(",", "")) for p in own[2:])]
        for own in lines
    ]
    storage.write_csv(folder / "scorecard.csv", ["column", "value", *map(str, range(k))], points)
    rows = ([own.cluster, *map(storage.as_plain_text, own[1:-1])] for own in profiles)
    storage.write_csv(folder / outputs.PROFILES, _Trait._fields[:-1], rows)
    telling = sorted((own for own in profiles if own.lead > 0.2), key=lambda own: -own.lead)
    page = tables.filled(
        "published.html",
        findings=found,
        privacy=publication.privacy,
        exposed=guarantee.UNITS[guarantee.ROW].exposed,
        factor=tables.amount(np.exp(min(publication.privacy["epsilon"], 99))),
        headline=headline(found),
        traits=[[own for own in telling if own.cluster == c][:4] for c in range(k)],
        scorecard=lines,
        version=__version__,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def findings(publication: Publication) -> dict[str, Any]:
    """The content of verdict.json: noisy sizes, the four-fifths rule, and if noise prevails."""
    released, names, sizes = publication.released, publication.public.group_names, publication.sizes
    deviation, centers = float(released.count_deviation), released.centers
    margin = _MARGIN * deviation * np.sqrt(len(names) + 1)
    # A typical member's segment must be known better than segments differ.
    apart = np.average(np.square(centers - released.scales.mean).sum(1), weights=sizes + 1e-9)
    blur = np.average(np.square(released.profile_deviations), weights=sizes + 1e-9)
    blur *= centers.shape[1]
    found = {
        "is_mostly_noise": bool(np.median(sizes) < 2 * margin or blur > apart),
        "sizes": np.rint(sizes).astype(int).tolist(),
        "size_margin": round(margin),
        "sensitive": [field.name for field in publication.public.groups],
        "groups": names,
        "counts": np.rint(released.counts[:, :-1]).astype(int).tolist(),
        "count_margin": round(_MARGIN * deviation),
        "min_ratio": publication.min_ratio,
    }
    blank = dict.fromkeys(("four_fifths", "selection_ratio", "interval"))
    return found | (_rule(released.counts, deviation, publication.min_ratio) if names else blank)


def _rule(counts: Any, deviation: float, min_ratio: float) -> dict[str, Any]:
    """Pass if the rows' own ratio reaches the rule whatever the noise was, at 95%. Fail if a pair
    misses it by more than noise and chance explain. A group that is lost in the noise bars a Pass.
    """
    known = counts[:, :-1].astype(float)

    def ratio(table: np.ndarray) -> np.ndarray:
        rates = np.maximum(table, 1e-9) / np.maximum(table.sum(-2, keepdims=True), 1)
        return (rates.min(-1) / rates.max(-1)).min(-1)

    noisy = ratio(known + np.random.default_rng(0).normal(0, deviation, (_DRAWS, *known.shape)))
    low, value = min(np.quantile(noisy, 0.05), ratio(known)), ratio(known)
    spread = -scipy.special.ndtri(0.025 / known.size) * np.sqrt(deviation**2 + np.abs(known))
    totals, slack = known.sum(0), 2 * deviation * np.sqrt(len(known))
    most = (known + spread) / np.maximum(totals - slack, 1)
    least = (known - spread) / np.maximum(totals + slack, 1)
    high = float(np.clip(most.min(1) / np.maximum(least.max(1), 1e-12), value, 1).min())
    has_gaps = counts[:, -1].sum() > 0.05 * counts.sum() + slack
    passes = low >= min_ratio and not has_gaps
    verdict = "fail" if high < min_ratio else "pass" if passes else "unclear"
    return {"four_fifths": verdict, "selection_ratio": float(value), "interval": [float(low), high]}


def headline(found: dict[str, Any]) -> list[str]:
    """What a reader must know first, in sentences."""
    said = [
        "This ε is too small for this table: the segments are mostly noise, and mean little. A "
        "release needs more rows, fewer columns or segments, or a larger ε."
    ] * found["is_mostly_noise"]
    if verdict := found["four_fifths"]:
        low, high = found["interval"]
        said.append(
            f"Four-fifths rule by {' and '.join(found['sensitive'])}: {verdict.capitalize()}. From "
            f"noisy counts, the selection ratio is {found['selection_ratio']:.2f} ({low:.2f} to "
            f"{high:.2f}), and the rule asks for {found['min_ratio']:g}."
        )
    return said


def summary(publication: Publication) -> str:
    """What the command prints."""
    found = findings(publication)
    rows = [[str(c), f"{size:,} ± {found['size_margin']}"] for c, size in enumerate(found["sizes"])]
    return "\n\n".join(
        [*map(textwrap.fill, headline(found)), tables.markdown(["segment", "rows"], rows)]
    )


def _profiles(publication: Publication) -> Iterator[_Trait]:
    released, columns = publication.released, publication.model.preprocessor.columns  # type: ignore[union-attr]
    entries = [
        (c, level) for c in columns for level in ([*c.levels, "any other"] if c.levels else [""])
    ]
    means = released.scales.mean.tolist()
    for cluster, profile in enumerate(released.profiles.tolist()):
        margin = _MARGIN * float(released.profile_deviations[cluster])
        for (column, level), own, usual in zip(entries, profile, means, strict=True):
            if level:
                inside, within, overall = (f"{np.clip(s, 0, 1):.0%}" for s in (own, margin, usual))
                lead = (own - usual - margin) / max(usual * (1 - usual), 0.05) ** 0.5
            else:
                amounts = np.clip(column.mean + np.array([own, 0]) * column.scale, *column.limits)
                inside, overall = (tables.amount(amount, column.kind) for amount in amounts)
                within = tables.amount(float(f"{margin * column.scale:.2g}"))
                lead = abs(own) - margin
            yield _Trait(cluster, column.name, level, inside, within, overall, lead)
