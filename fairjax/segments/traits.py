"""Each segment's means and shares as they are printed, rounded to what the noise allows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from fairjax.report import tables
from fairjax.segments import measurement
from fairjax.segments.api import Publication

_LEAST_STEPS = {"date": 1.0, "duration": 1 / 86_400}  # The finest that each is printed, in days.
# By whether the true mean may be lower, and whether it may be higher.
_PREFIXES = {(True, False): "at most ", (False, True): "at least ", (True, True): "clipped "}


class Trait(NamedTuple):
    """A line of profiles.csv, which has every field but `lead`.

    Attributes:
        cluster: The segment.
        column: The column's name.
        value: A category's level, or "" for a number.
        in_cluster: The mean or share in the segment.
        margin: The 95% margin of `in_cluster`.
        overall: The mean or share in all segments together.
        overall_margin: The 95% margin of `overall`.
        lead: By how many standard deviations the two figures differ beyond both margins.
    """

    cluster: int
    column: str
    value: str
    in_cluster: str
    margin: str
    overall: str
    overall_margin: str
    lead: float


def profiles(publication: Publication) -> Iterator[Trait]:
    """Compares each segment with all rows, column by column.

    Args:
        publication: The released segments.

    Yields:
        For each segment, a trait for each number and for each level of each category.
    """
    entries = []
    for column in publication.model.preprocessor.columns:  # type: ignore[union-attr]
        levels = [*column.levels, "any other"] if column.levels else [""]
        entries += [(column, level) for level in levels]
    means = measurement.means(publication.released.measured, publication.public)
    for cluster in range(len(publication.sizes)):
        for place, (column, level) in enumerate(entries):
            kind = "share" if level else column.kind
            inside = _Figure.rounded(kind, *(table[cluster, place] for table in means))
            overall = _Figure.rounded(kind, *(table[-1, place] for table in means))
            if level:  # A level tells of a segment only by being common in it.
                gap = inside.value - overall.value
                spread = max(overall.value * (1 - overall.value), 0.05) ** 0.5
            else:
                gap = abs(inside.value - overall.value)
                spread = column.scale
            lead = round((gap - inside.margin - overall.margin) / spread, 9)
            yield Trait(cluster, column.name, level, *inside.written(), *overall.written(), lead)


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
        """Rounds to two digits of the margin, and widens the margin by what rounding moved."""
        two_digits = 10.0 ** (math.floor(math.log10(max(margin, 1e-300))) - 1)
        step = 0.01 if kind == "share" else max(two_digits, _LEAST_STEPS.get(kind, 0))
        rounded_value = step * round(value / step)
        wider_margin = step * math.ceil((margin + abs(value - rounded_value)) / step)
        prefix = _PREFIXES.get((may_be_lower, may_be_higher), "")
        return cls(kind, rounded_value, wider_margin, step, prefix)

    def written(self) -> tuple[str, str]:
        """The texts of the value and of its margin."""
        if self.kind == "share":
            return f"{self.value:.0%}", f"{self.margin:.0%}"
        digits = max(-math.floor(math.log10(self.step)), 0)
        value = f"{self.value:,.{digits}f}"
        margin = f"{self.margin:,.{digits}f}"
        if self.kind != "number":
            value = tables.amount(self.value, self.kind)
        if self.kind == "duration":
            margin = tables.amount(self.margin + _LEAST_STEPS["duration"], self.kind)
        return self.prefix + value, margin
