"""The arcs of a sheet that has a row for each edge, or for each event between two nodes."""

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, listing, note
from fairjax.hierarchy.topology import Roster
from fairjax.io.graphs import advice, arcs, vocabulary
from fairjax.io.graphs.arcs import NONE, Arcs
from fairjax.io.graphs.flags import Flags, UndeclaredError
from fairjax.io.graphs.sheets import Sheet, check_separators
from fairjax.schema import columns

_WIDEST_BARE_ROW = 3


def read(sheet: Sheet, flags: Flags, roster: Roster | None, unit: str) -> Arcs:
    """With no column of weights, each row counts as one event."""
    rows = body(sheet)
    if rows.empty and not sheet.is_named:
        return NONE
    ends = declared_ends(sheet, flags)
    if ends is None or sheet.header is None:
        advice.check_unnamed(sheet, rows, ends, flags, is_listed=bool(roster))
    ends = ends or (0, 1)
    weight = _weight_column(sheet, rows, ends, flags, unit)
    if weight in ends:
        raise InputError("One column is named twice. Give the two ends and the weight one each.")
    has_titles = check_titles(sheet, ends, weight, roster, flags)
    rows = _edges(sheet, rows, ends, weight, may_lack_end=bool(roster))
    if weight is None and not flags.events:
        advice.check_unweighted(sheet, rows, ends, unit)
    if weight is None and not flags.separator:
        advice.check_names(sheet, rows, ends)
    unread = [sheet.flag(c) for c in rows if c not in (*ends, weight) and (rows[c] != "").any()]
    if unread:
        source, target = map(sheet.flag, ends)
        note(
            f"Took the columns {source!r} and {target!r} for the two ends, and left out "
            f"{listing(unread)}. --weight names a column of weights."
        )

    places, names = _nodes(pd.concat([rows[ends[0]], rows[ends[1]]]), sheet)
    plain = sheet.is_named and vocabulary.named_ends(sheet.titles, vocabulary.PLAIN_ENDS)
    is_declared = bool(sheet.is_typed or plain or flags.column_names) and not has_titles
    found = Arcs(names, places[: len(rows)], places[len(rows) :], is_declared=is_declared)
    if weight is None:
        return found
    values = arcs.parse_weights(
        rows[weight], lambda at: sheet.where(rows.index[at]), flags.decimal, sheet.separator
    )
    for at in np.flatnonzero(np.isclose(2 * values, values.sum(), 1e-9) & (values > 0))[:2]:
        is_alone = len(values) > 3 and np.sum(places == places[at]) == 1
        if is_alone and vocabulary.is_total(names[places[at]]):
            raise InputError(
                f"{sheet.where(rows.index[at])} is the sum of all other rows. Remove it."
            )
    if flags.weight:
        return found._replace(weights=values)
    arcs.refuse_times(sheet.flag(weight), values, sheet.name)
    return found._replace(weights=values, weight_name=sheet.flag(weight))


def declared_ends(sheet: Sheet, flags: Flags) -> tuple[int, int] | None:
    """The columns that the flags or the header's names give for the two ends."""
    if not (flags.source and flags.target):
        return vocabulary.named_ends(sheet.titles) if sheet.is_named else None
    source, target = sheet.column(flags.source), sheet.column(flags.target)
    if source == target:
        raise InputError(f"The column {flags.source!r} is named twice. Name two different ones.")
    return source, target


def body(sheet: Sheet) -> pd.DataFrame:
    """The rows under any header, less its repeats, and less lone words before and after them."""
    rows = sheet.cells
    if rows.empty or sheet.is_typed:
        return rows.iloc[1:]
    check_separators(sheet)
    if sheet.header is not None:
        rows, titles = rows.loc[sheet.header + 1 :], sheet.cells.loc[sheet.header]
        rows = rows[(rows != titles).any(axis=1)]
        width = int(advice.widths(titles.to_frame().T)[0])
        if (is_long := advice.widths(rows) > width).any() and sheet.is_named:
            raise InputError(
                f"{sheet.where(rows.index[is_long][0])}: it has {advice.widths(rows[is_long])[0]} "
                f"fields, and the header has {width}. Name every column, and quote any value that "
                "holds the separator."
            )
    widths = advice.widths(rows)
    is_whole, is_lone = widths > 1, widths == 1
    is_inside = np.maximum.accumulate(is_whole) & np.maximum.accumulate(is_whole[::-1])[::-1]
    if is_lone.any():
        # One that starts with a node's name is a row that is cut off, or split in another way.
        starts = rows[0][is_lone].str.replace(r"[\s,;|].*", "", regex=True)
        is_row = is_inside[is_lone] | starts.isin(rows[0][is_whole]) | (not is_whole.any())
        if is_row.any():
            raise InputError(
                f"{sheet.where(starts.index[is_row][0])} has one cell, and an edge needs two ends. "
                "Give all rows the same separator: a comma, semicolon, tab, bar or space."
            )
        note(f"{sheet.where(starts.index[0])}: took {len(starts)} line(s) for titles or footers.")
    return rows[is_whole]


def _weight_column(
    sheet: Sheet, rows: pd.DataFrame, ends: tuple[int, int], flags: Flags, unit: str
) -> int | None:
    """The flag's, or the one whose name is a weight's, or the third of three bare columns."""
    if flags.weight or flags.events:
        return sheet.column(flags.weight) if flags.weight else None
    others = {place: title for place, title in enumerate(sheet.titles) if place not in ends}
    if not sheet.is_named or all(map(str.isdecimal, sheet.titles)):
        is_bare = ends == (0, 1) and advice.widths(rows[:1]).sum() == _WIDEST_BARE_ROW
        if is_bare and not flags.source and unit != "weight":
            advice.check_unweighted(sheet, rows, ends, unit, is_undeclared=True)
        return 2 if is_bare and unit == "weight" else None
    found = [place for place, title in others.items() if columns.plain(title) == "weight"]
    for kind in [vocabulary.COUNT] * (unit == "event") + [vocabulary.AMOUNT]:
        found = found or [place for place, title in others.items() if vocabulary.says(kind, title)]
    if len(found) > 1:
        raise arcs.several_weights([*map(sheet.flag, found)], sheet.name, unit)
    return found[0] if found else None


def check_titles(
    sheet: Sheet, ends: tuple[int, ...], weight: int | None, roster: Roster | None, flags: Flags
) -> bool:
    """Whether anything stands above the header. Nothing may that could be an edge."""
    if sheet.header is None or sheet.is_typed:
        return False
    above, titles = sheet.cells.loc[: sheet.header - 1], sheet.cells.loc[[sheet.header]]
    is_plain = flags.column_names or vocabulary.named_ends(sheet.titles, vocabulary.PLAIN_ENDS)
    if not is_plain and flags.header is None:
        others = sheet.cells[[*ends]].drop(sheet.header)
        if others.isin([sheet.titles[end] for end in ends]).any(axis=None):
            raise advice.header_or_edge(sheet, sheet.header, is_header=False)
    if roster:
        could_be = np.all([roster.places(above[end]) >= 0 for end in ends], axis=0)
    else:
        could_be = advice.widths(above) == advice.widths(titles)
        if weight is not None:
            could_be &= arcs.are_numbers(above[weight])
    # Without a list or weights, one line of as many words as the header is rather a title.
    if could_be.sum() > (not roster and weight is None):
        raise UndeclaredError(
            f"{sheet.where(above.index[could_be][-1])} could be an edge, but is above the header.",
            skip=int(sheet.header - 1),
        )
    if len(above := above[advice.widths(above) > 0]):
        note(f"{sheet.name}: took {len(above)} line(s) above line {sheet.header} for a title.")
    return bool(len(above))


def _edges(
    sheet: Sheet, rows: pd.DataFrame, ends: tuple[int, int], weight: int | None, may_lack_end: bool
) -> pd.DataFrame:
    """Less rows of units, such as "(calls)", and totals that lack an end."""
    lacks_end = (rows[[*ends]] == "").any(axis=1)
    is_aside = (rows[[*ends]] == "").all(axis=1)
    if weight is not None:
        is_aside[is_aside] = ~arcs.are_numbers(rows[weight][is_aside])
        is_aside |= rows[weight].str.fullmatch(r"[(\[][^0-9]*[)\]]") & (sheet.header is not None)
    is_aside[lacks_end] |= rows[0][lacks_end].map(vocabulary.is_total).astype(bool)
    if is_aside.any():
        note(f"{sheet.where(is_aside.idxmax())}: took {is_aside.sum()} row(s) for units or totals.")
    if (is_nameless := lacks_end & ~is_aside).any() and not may_lack_end:
        raise InputError(
            f"{sheet.where(is_nameless.idxmax())}: a node's name is empty. Name both ends, or "
            "remove the row."
        )
    return rows[~is_aside]


def _nodes(cells: pd.Series, sheet: Sheet) -> tuple[np.ndarray, list[str]]:
    """Each cell's node, and the nodes' names. One name in two forms of Unicode is one node."""
    codes, distinct = pd.factorize(cells)
    limits.check("nodes", len(distinct), sheet.name)
    names = pd.Series(distinct)
    composed = names.str.normalize("NFC").str.replace("\xa0", " ")
    if (twice := composed.duplicated(keep=False)).any():
        alike = listing(composed[twice].unique())
        note(f"{alike} stood in two forms of Unicode, taken as one.")
    places, distinct = pd.factorize(names.mask(twice, composed))
    folded = distinct.str.lower().str.rstrip(".")
    if len(alike := distinct[folded.duplicated(keep=False)]):
        note(f"{listing(sorted(alike, key=str.lower), 6)} look alike, but are kept apart.")
    return places[codes], distinct.tolist()
