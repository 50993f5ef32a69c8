"""Which people have which items: the true, private data of the unit "person"."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairjax import columns
from fairjax.columns import containers
from fairjax.errors import InputError
from fairjax.hierarchy.roster import Roster


@dataclasses.dataclass(frozen=True, eq=False)
class Baskets:
    """Each person's set of items. Make one with `as_baskets` or `io.read_baskets`.

    Attributes:
        nodes: The public list of items, sorted.
        holdings: [people, items] ones, where a person has an item, however often.
    """

    nodes: tuple[Hashable, ...]
    holdings: sparse.csr_array = dataclasses.field(repr=False)


def as_baskets(
    table: Any, nodes: Any, *, person: Hashable | None = None, item: Hashable | None = None
) -> Baskets:
    """Groups rows by person. Rows whose item is not on the list are left out, with a warning.

    Ids that differ only in case, spaces or a trailing ".0" are one person.

    Args:
        table: A DataFrame with a row for each time that a person had an item, or a list of such
            (person, item) pairs.
        nodes: The public list of items.
        person: The column that tells people apart. Of two columns, by default the first.
        item: The column of items. Of two columns, by default the second.
    """
    frame = containers.as_frame(table)
    try:
        frame = pd.DataFrame(list(table), columns=["person", "item"]) if frame is None else frame
    except (TypeError, ValueError):
        raise InputError("Give a table of people and their items, or a list of pairs.") from None
    if (person, item) == (None, None) and frame.shape[1] == 2:
        person, item = frame.columns
    if person is None or item is None:
        raise InputError("Name the table's two columns, with person= and item=.")
    person, item = (columns.find(name, frame.columns, "The table") for name in (person, item))
    if person == item:
        raise InputError("One column is named twice. Give the person and the item one each.")

    roster = Roster.of(nodes)
    codes, names = pd.factorize(frame[item], use_na_sentinel=False)
    (items,), stays = roster.listed(names, codes[None])
    codes, written = pd.factorize(frame[person][stays], use_na_sentinel=False)
    ids = ["" if pd.isna(name) else columns.folded(name).removesuffix(".0") for name in written]
    if "" in ids:
        raise InputError(
            f"Row {frame.index[stays][np.argmax(codes == ids.index(''))]} has an item and no "
            f"{person!r}. Say whose it is, or remove it."
        )
    people, known = pd.factorize(np.array(ids, object))
    counts = sparse.csr_array(
        (np.ones(len(items), np.int64), (people[codes], items)),
        shape=(max(len(known), 1), len(roster.nodes)),
    )
    return Baskets(roster.nodes, counts.sign())
