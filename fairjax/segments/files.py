"""A publication's folder: its figures with their margins, its verdict, and its page."""

import math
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
from fairjax.segments import lloyd, measurement
from fairjax.segments.api import Publication
from fairjax.segments.measurement import MARGIN

_DRAWS = 2000
_LEAST_STEPS = {"date": 1.0, "duration": 1 / 86_400}  # In days.
_PREFIXES = {(True, False): "at most ", (False, True): "at least ", (True, True): "clipped "}


class _Trait(NamedTuple):
    """A line of profiles.csv, and by how many deviations it stands out beyond both margins."""

    cluster: int
    column: str
    value: str
    in_cluster: str
    margin: str
    overall: str
    overall_margin: str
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
    lines, traits = clustering.scorecard_lines(card), [*profiles(publication)]
    points = [
        [*map(storage.as_plain_text, own[:2]), *(int(p.replace(",", "")) for p in own[2:])]
        for own in lines
    ]
    storage.write_csv(folder / "scorecard.csv", ["column", "value", *map(str, range(k))], points)
    rows = ([trait.cluster, *map(storage.as_plain_text, trait[1:-1])] for trait in traits)
    storage.write_csv(folder / outputs.PROFILES, _Trait._fields[:-1], rows)
    telling = sorted((trait for trait in traits if trait.lead > 0), key=lambda trait: -trait.lead)
    page = tables.filled(
        "published.html",
        findings=found,
        privacy=publication.privacy,
        exposed=(guarantee.unit_of(publication.privacy) or guarantee.UNITS[guarantee.ROW]).exposed,
        factor=tables.amount(np.exp(min(publication.privacy["epsilon"], 99))),
        headline=headline(found),
        traits=[[trait for trait in telling if trait.cluster == c][:4] for c in range(k)],
        scorecard=lines,
        version=__version__,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def findings(publication: Publication) -> dict[str, Any]:
    """The content of verdict.json: noisy sizes, the four-fifths rule, and if noise prevails."""
    released, names, sizes = publication.released, publication.public.group_names, publication.sizes
    deviation, centers = float(released.count_deviation), released.centers
    margin = MARGIN * deviation * np.sqrt(len(names) + 1)
    # A typical member's segment must be known better than segments differ.
    apart = np.average(np.square(centers - released.scales.mean).sum(1), weights=sizes + 1e-9)
    shares = lloyd.shares_of(publication.public)
    squared_radius = lloyd.RADIUS**2 * released.scales.variance
    noise = squared_radius * deviation**2 * shares["audit"] / shares["profiles"]
    blur = centers.shape[1] * np.average(noise / np.maximum(sizes, 1) ** 2, weights=sizes + 1e-9)
    found = {
        "is_mostly_noise": bool(np.median(sizes) < 2 * margin or blur > apart),
        "sizes": np.rint(sizes).astype(int).tolist(),
        "size_margin": math.ceil(margin + 0.5),
        "sensitive": [field.name for field in publication.public.groups],
        "groups": names,
        "counts": np.rint(released.counts[:, :-1]).astype(int).tolist(),
        "count_margin": math.ceil(MARGIN * deviation + 0.5),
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


def profiles(publication: Publication) -> Iterator[_Trait]:
    """The lines of profiles.csv."""
    columns = publication.model.preprocessor.columns  # type: ignore[union-attr]
    entries = [
        (c, level) for c in columns for level in ([*c.levels, "any other"] if c.levels else [""])
    ]
    means = measurement.means(publication.released.measured, publication.public)
    for cluster in range(len(publication.sizes)):
        for place, (column, level) in enumerate(entries):
            kind = "share" if level else column.kind
            here, overall = (
                _Figure.rounded(kind, *(table[row, place] for table in means))
                for row in (cluster, -1)
            )
            spread = (
                max(overall.value * (1 - overall.value), 0.05) ** 0.5 if level else column.scale
            )
            # A level tells of a segment only by being common in it.
            gap = here.value - overall.value if level else abs(here.value - overall.value)
            lead = round((gap - here.margin - overall.margin) / spread, 9)
            yield _Trait(cluster, column.name, level, *here.written(), *overall.written(), lead)


class _Figure(NamedTuple):
    """An entry of `measurement.Means`, whose value and margin are multiples of `step`."""

    kind: str
    value: float
    margin: float
    step: float
    prefix: str

    @classmethod
    def rounded(
        cls, kind: str, value: float, margin: float, may_be_lower: bool, may_be_higher: bool
    ) -> "_Figure":
        """The margin allows for the rounding too."""
        two_digits = 10.0 ** (math.floor(math.log10(max(margin, 1e-300))) - 1)
        step = 0.01 if kind == "share" else max(two_digits, _LEAST_STEPS.get(kind, 0))
        near = step * round(value / step)
        wider = step * math.ceil((margin + abs(value - near)) / step)
        return cls(kind, near, wider, step, _PREFIXES.get((may_be_lower, may_be_higher), ""))

    def written(self) -> tuple[str, str]:
        """The figure and its margin."""
        if self.kind == "share":
            return f"{self.value:.0%}", f"{self.margin:.0%}"
        digits = max(-math.floor(math.log10(self.step)), 0)
        figure, within = (f"{amount:,.{digits}f}" for amount in (self.value, self.margin))
        if self.kind != "number":
            figure = tables.amount(self.value, self.kind)
        if self.kind == "duration":
            within = tables.amount(self.margin + _LEAST_STEPS["duration"], self.kind)
        return self.prefix + figure, within
