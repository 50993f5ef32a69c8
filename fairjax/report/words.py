"""The words that set each cluster of texts apart, within each group and so in its own language.

Only single words are shown, and only those that ten people wrote, so no page quotes anybody.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairjax.report.disclosure import LEAST

_WORDS = 6  # The most that are shown of a group in a cluster.
_LEAST_IN_CELL = 3  # Of that group's members there must have written a word.
_LEAST_SCORE = 1.5  # In standard errors.
_NO_LETTER = r"[^\pL\pM\pN]+"
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u9fff]")  # Thai, Japanese and Chinese.


class Words(NamedTuple):
    """The words that are most typical of one group's members in one cluster, the best first."""

    column: str
    group: int
    words: list[str]


def typical(
    texts: pd.Series, clusters: np.ndarray, groups: np.ndarray, k: int
) -> list[list[Words]]:
    """Finds each cluster's words. Over all rows at once, the majority's would crowd out the rest.

    A word scores (count - total × p) / √((total + 2) p (1 - p)), where p is the cluster's share of
    the group, and count and total are the group's rows with that word, in the cluster and in all.

    Args:
        texts: [n] a column of texts, under its name.
        clusters: [n] cluster indices. A -1 leaves a row out.
        groups: [n] group indices.
        k: The number of clusters.

    Returns:
        For each cluster, the words of each group that has ten texts there, the largest group first.
    """
    by_cluster: list[list[Words]] = [[] for _ in range(k)]
    rows = pd.DataFrame({"text": texts.array, "cluster": clusters, "group": groups})
    rows = rows[(clusters >= 0) & texts.notna().to_numpy()].reset_index(drop=True)
    uses = _uses(rows["text"]).join(rows[["group", "cluster"]], on="row")
    uses = uses[uses.groupby("word")["row"].transform("size") >= LEAST]

    sizes = rows.groupby(["group", "cluster"]).size()
    totals = uses.groupby(["group", "word"]).size()
    uses_of_cell = uses.groupby(["group", "cluster"])["word"]
    for group, cluster in sizes[sizes >= LEAST].sort_values(ascending=False, kind="stable").index:
        if (group, cluster) not in uses_of_cell.indices:
            continue
        counts = uses_of_cell.get_group((group, cluster)).value_counts().sort_index()
        counts = counts[counts >= _LEAST_IN_CELL]
        total = totals[group][counts.index]
        share = sizes[group, cluster] / (sizes[group].sum() + 1)
        scores = (counts - total * share) / np.sqrt((total + 2) * share * (1 - share))
        if best := scores[scores >= _LEAST_SCORE].nlargest(_WORDS).index.tolist():
            by_cluster[cluster].append(Words(str(texts.name), int(group), best))
    return by_cluster


def _uses(texts: pd.Series) -> pd.DataFrame:
    """A line for each "word" of each "row", in lower case. A word with a digit is left out."""
    folded = pc.utf8_lower(pc.utf8_normalize(pa.array(texts.tolist(), pa.large_string()), "NFKC"))
    lines = (
        (row, word)
        for row, runs in enumerate(pc.split_pattern_regex(folded, _NO_LETTER).to_pylist())
        for word in {word for run in runs for word in _words_in(run)}
    )
    return pd.DataFrame(lines, columns=["row", "word"]).astype({"row": int})


def _words_in(run: str) -> list[str]:
    """A run of letters as a word; in a script without spaces, as each pair of its characters."""
    if len(run) < 2 or any(map(str.isdigit, run)):
        return []
    return [run[i : i + 2] for i in range(len(run) - 1)] if _UNSPACED.search(run) else [run]
