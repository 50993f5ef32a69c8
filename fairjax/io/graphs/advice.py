"""What an edge list's values suggest. All that these checks can do is refuse, and offer flags."""

import itertools
import re

import numpy as np
import pandas as pd

from fairjax.errors import InputError, listing
from fairjax.io.graphs import arcs, vocabulary
from fairjax.io.graphs.flags import SEPARATORS, Flags, UndeclaredError
from fairjax.io.graphs.sheets import Sheet
from fairjax.schema import dates, numerals

_FEW_ROWS = 8  # So few can't show whether names recur.
_SAMPLE_ROWS, _SAMPLE_COLUMNS, _TITLE_LINES = 100_000, 12, 6


def widths(rows: pd.DataFrame) -> np.ndarray:
    """[rows] the number of cells up to the last that holds anything."""
    return ((rows != "").to_numpy(bool) * np.arange(1, rows.shape[1] + 1)).max(1, initial=0)


def header_or_edge(sheet: Sheet, line: int, is_header: bool) -> UndeclaredError:
    """For a row that nothing shows to be one or the other."""
    seems, other = ("a header", "--no-header") if is_header else ("an edge", "--header")
    return UndeclaredError(
        f"{sheet.where(line)} could be a header or an edge. It looks like {seems} (else say "
        f"{other}).",
        header=is_header,
    )


def check_unnamed(
    sheet: Sheet, rows: pd.DataFrame, ends: tuple[int, int] | None, flags: Flags, is_listed: bool
) -> None:
    """Refuses a table that lacks a header or known names, unless its values bear the layout out.

    Args:
        sheet: The table.
        rows: Its body.
        ends: The columns that flags name, or None for the first two of no more than three.
        flags: As given.
        is_listed: Whether a list of nodes will filter out a header that is taken for an edge.
    """
    if sheet.header is None and ends is None:
        _check_title(sheet, rows)
    rows = rows.iloc[:: len(rows) // _SAMPLE_ROWS + 1]
    if sheet.header is None and flags.header is None and _starts_with_header(rows, ends):
        if ends is None:
            sheet = sheet._replace(header=rows.index[0])
            raise _which_ends(
                sheet,
                rows[1:],
                f"{sheet.where(rows.index[0])} seems a header, with names that are not known.",
            )
        if not is_listed or flags.weight:
            raise header_or_edge(sheet, rows.index[0], is_header=True)
    if sheet.header is None and len({*widths(rows)}) > 1:
        _check_ragged(sheet, rows, ends)
    if ends is not None or rows.empty:
        return
    if widths(rows).max() > 3 or (is_listed and sheet.header and not sheet.is_typed):
        raise _which_ends(sheet, rows, f"Nothing says which columns of {sheet.name} are the ends.")
    if _likely_ends(sheet, rows) != (0, 1) or not _could_be_graph(rows[0], rows[1]):
        reason = f"The first two columns of {sheet.name} don't look like the two ends of edges."
        raise _which_ends(sheet, rows, reason)


def check_unweighted(
    sheet: Sheet, rows: pd.DataFrame, ends: tuple[int, int], unit: str, is_undeclared: bool = False
) -> None:
    """Refuses to count rows as events, beside numbers that may be their weights."""
    rows = rows.iloc[:: len(rows) // _SAMPLE_ROWS + 1]
    if any(rows[place].str.match(r"\{['\"]").any() for place in rows):
        raise InputError(
            f"{sheet.name} has dictionaries, but not as networkx's two names and a dictionary on "
            "every line. Write it as GraphML, or give --events to count its rows."
        )
    is_named = sheet.is_named and not all(map(str.isdecimal, sheet.titles))
    numeric = [
        place
        for place, title in enumerate(sheet.titles)
        if place not in ends
        and (vocabulary.could_weigh(title) or not is_named)
        and 2 * arcs.are_numbers(rows[place]).sum() > (rows[place] != "").sum()
        and not _are_times(rows[place])
    ]
    names = [sheet.flag(place) for place in numeric if is_named or place > min(ends)]
    if names:
        raise arcs.several_weights(names, sheet.name, unit)
    if numeric or is_undeclared:
        raise arcs.not_counts(sheet.flag([*numeric, 2][0]), sheet.name)


def check_names(sheet: Sheet, rows: pd.DataFrame, ends: tuple[int, int]) -> None:
    """Under the wrong separator, each weight would be published as the end of a name."""
    first, last = (rows[end].head(_SAMPLE_ROWS) for end in sorted(ends))
    own = next((name for name, mark in SEPARATORS.items() if mark == sheet.separator), None)
    for name, mark in SEPARATORS.items() if own and len(rows) and not sheet.is_named else ():
        ending = f".+{re.escape(mark)} *[0-9][0-9.,eE+-]*"
        if last.str.fullmatch(ending).mean() > 0.5 >= first.str.fullmatch(ending).mean():
            raise UndeclaredError(
                f"In {sheet.name}, names such as {last.iloc[0]!r} seem to end in a weight, after a "
                f"{name} (else say --separator={own}).",
                separator=name,
            )


def _starts_with_header(rows: pd.DataFrame, ends: tuple[int, int] | None) -> bool:
    """Words above numbers, or names that no other row has."""
    first, rest = rows.iloc[0], rows[1:]
    recur = [(rest == name).any(axis=None) for name in first.iloc[[*(ends or (0, 1))]] if name]
    if vocabulary.named_ends(first.tolist()) and not any(recur):  # Such as source,target,2019.
        return True
    if rest.empty or any(recur) or arcs.are_numbers(first).any():
        return False
    if any(arcs.are_numbers(rest[place]).mean() > 0.5 for place in rest):
        return True
    return bool(pd.concat([rest[place] for place in rest]).duplicated().any())


def _check_title(sheet: Sheet, rows: pd.DataFrame) -> None:
    """A few lines that stand apart, and are of another length than the line after them."""
    for gap in np.flatnonzero(np.diff(rows.index[:_TITLE_LINES]) > 1)[:1]:
        if widths(rows[gap : gap + 2]).std():
            line = int(rows.index[gap])
            raise UndeclaredError(f"{sheet.where(line)} seems a title.", True, skip=line)


def _check_ragged(sheet: Sheet, rows: pd.DataFrame, ends: tuple[int, int] | None) -> None:
    lengths = widths(rows)
    source, target = ends or (0, 1)
    further = rows.iloc[:, max(source, target) + 1 :].stack()
    further = further[(further != "") & ~arcs.are_numbers(further)]
    if ends is None or 2 * further.isin([*rows[source], *rows[target]]).sum() > len(further):
        line = rows.index[lengths != lengths[0]][0]
        raise InputError(
            f"{sheet.where(line)} has another number of cells than the first row, as in a list of "
            "each node's neighbors. Write a row for each tie, under a header such as source,target."
        )


def _which_ends(sheet: Sheet, rows: pd.DataFrame, reason: str) -> InputError:
    if (ends := _likely_ends(sheet, rows)) is None:
        return InputError(
            f"{reason} It looks like a table of records, as no two columns hold the same kind of "
            "names. Export the ties with a column for each end, such as source and target."
        )
    source, target = map(sheet.flag, ends)
    is_evident = _could_be_graph(rows[ends[0]], rows[ends[1]])
    if not is_evident:
        reason += (
            " It looks like a table of records. As a list of edges, all the values of two columns "
            "would be published as the names of nodes."
        )
    elif sheet.header is not None:
        reason += f" Its columns are {listing(filter(None, sheet.titles))}."
    is_found = sheet.is_typed or sheet.header is None or not (source + target).isdecimal()
    header = {} if is_found else {"header": True}
    return UndeclaredError(reason, is_evident, source=source, target=target, **header)


def _likely_ends(sheet: Sheet, rows: pd.DataFrame) -> tuple[int, int] | None:
    """The first two columns that could be ends, unless two others share far more of their names."""
    if named := vocabulary.named_ends(sheet.titles):
        return named
    is_many = len(rows) > _FEW_ROWS
    pool = [
        place
        for place in rows.columns[:_SAMPLE_COLUMNS]
        if (sheet.header is None or vocabulary.could_be_end(sheet.titles[place]))
        and (rows[place] != "").mean() > 0.5
        and not _are_times(rows[place])
        and not (place and is_many and rows[place].nunique() == 1)
    ]
    if sheet.header is not None and is_many:
        pool = [place for place in pool if rows[place].nunique() > 1]
    is_word = {place: arcs.are_numbers(rows[place]).mean() < 0.5 for place in pool}
    shared = {
        (a, b): _overlap(rows[a], rows[b])
        for a, b in itertools.combinations(pool, 2)
        # Small weights are all among the ids, so numbers must stand side by side to be ends.
        if (is_word[a] or pool.index(b) == pool.index(a) + 1)
        and not (is_many and rows[a].equals(rows[b]))
    }
    best = max(shared.values(), default=0)
    is_telling = best > 0.3 and rows[0].nunique() > 1
    likely = (pair for pair, share in shared.items() if not is_telling or 2 * share > best)
    return next(likely, None)


def _overlap(first: pd.Series, second: pd.Series) -> float:
    """The names that two columns share, over those of both."""
    own, other = {*first.unique()}, {*second.unique()}
    return len(own & other) / len(own | other)


def _could_be_graph(first: pd.Series, second: pd.Series) -> bool:
    """Whether two columns draw on one set of nodes, or on two kinds that each have several ties."""
    own, other = {*first.unique()}, {*second.unique()}
    fewer, more = sorted((len(own), len(other)))
    repeats = pd.concat([first, second], axis=1).duplicated().mean()
    if len(first) <= _FEW_ROWS:
        return True
    if len(own & other) >= 0.2 * fewer:  # Unless the values only happen to be alike.
        return not (repeats > 0.5 and (first == second).mean() > 0.1)
    return not repeats and (more < 0.8 * len(first) or fewer == 1)


def _are_times(cells: pd.Series) -> bool:
    is_written = all(
        dates.match_date(text) or dates.CLOCK.fullmatch(text) for text in cells.head(100)
    )
    return bool(is_written or arcs.are_times(numerals.read(cells).under(".")))
