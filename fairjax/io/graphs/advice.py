"""Checks an edge list's layout against its values.

These checks look at many rows at once, which is safe only because none of them changes a reading.
All that they can do is refuse a file, and suggest flags.
"""

import itertools
import re

import numpy as np
import pandas as pd

from fairjax.errors import InputError, listing
from fairjax.io.graphs import vocabulary, weighting
from fairjax.io.graphs.flags import SEPARATORS, Flags, UndeclaredError, separator_name
from fairjax.io.graphs.sheets import Sheet, used_widths
from fairjax.schema import dates, numerals

_FEW_ROWS = 8  # So few rows can't show whether names recur.
_SAMPLE_ROWS = 100_000
_SAMPLE_COLUMNS = 12
_TITLE_LINES = 6
_TELLING_OVERLAP = 0.3  # Two columns that share more of their names than this seem to be the ends.


def header_or_edge_error(sheet: Sheet, line: int, seems_header: bool) -> UndeclaredError:
    """Words the refusal of a row that could be a header or an edge.

    Args:
        sheet: The table.
        line: The row's line.
        seems_header: Whether a header is the likelier of the two.

    Returns:
        An error that suggests the flag for the likelier reading.
    """
    likelier = "a header" if seems_header else "an edge"
    other_flag = "--no-header" if seems_header else "--header"
    return UndeclaredError(
        f"{sheet.where(line)} could be a header or an edge. It looks like {likelier} (else say "
        f"{other_flag}).",
        header=seems_header,
    )


def check_unnamed(
    sheet: Sheet, rows: pd.DataFrame, ends: tuple[int, int] | None, flags: Flags, is_listed: bool
) -> None:
    """Refuses a table that lacks a header or known names, unless its values bear the layout out.

    Args:
        sheet: The table.
        rows: The table's body.
        ends: The columns that the flags give for the two ends. With None they are the first two
            columns, and the table may have no more than three.
        flags: The user's flags.
        is_listed: Whether a list of nodes will filter out a header that is taken for an edge.
    """
    has_header = sheet.header_line is not None
    if not has_header and ends is None:
        _refuse_title(sheet, rows)
    rows = _sample(rows)

    if not has_header and flags.header is None and _starts_with_header(rows, ends):
        first_line = rows.index[0]
        if ends is None:
            reason = f"{sheet.where(first_line)} seems a header, with names that are not known."
            raise _unknown_ends_error(sheet._replace(header_line=first_line), rows.iloc[1:], reason)
        if not is_listed or flags.weight:
            raise header_or_edge_error(sheet, first_line, seems_header=True)
    if not has_header:
        _refuse_adjacency_list(sheet, rows, ends)
    if ends is not None or rows.empty:
        return

    has_unknown_header = has_header and not sheet.is_typed
    if used_widths(rows).max() > 3 or (is_listed and has_unknown_header):
        reason = f"Nothing says which columns of {sheet.name} are the ends."
        raise _unknown_ends_error(sheet, rows, reason)
    if _likely_ends(sheet, rows) != (0, 1) or not _could_be_graph(rows[0], rows[1]):
        reason = f"The first two columns of {sheet.name} don't look like the two ends of edges."
        raise _unknown_ends_error(sheet, rows, reason)


def check_unweighted(
    sheet: Sheet, rows: pd.DataFrame, ends: tuple[int, int], unit: str, must_refuse: bool = False
) -> None:
    """Refuses to count rows as events if they have numbers that may be their weights.

    Args:
        sheet: The table.
        rows: The table's body.
        ends: The columns of the two ends.
        unit: The unit of privacy: "weight", "event" or "edge".
        must_refuse: Whether to refuse whatever the values are, since a bare third column is
            undeclared. The values then only choose the wording.
    """
    rows = _sample(rows)
    if any(rows[column].str.match(r"\{['\"]").any() for column in rows):
        raise InputError(
            f"{sheet.name} has dictionaries, but not as networkx's two names and a dictionary on "
            "every line. Write it as GraphML, or give --events to count its rows."
        )
    has_titles = sheet.has_descriptive_titles
    numeric_columns = [
        column
        for column, title in enumerate(sheet.titles)
        if column not in ends
        and (vocabulary.could_be_weight(title) or not has_titles)
        and _is_mostly_numbers(rows[column])
        and not _are_times(rows[column])
    ]
    # Untitled numbers to the left of both ends are more likely times or ids than weights.
    candidates = [column for column in numeric_columns if has_titles or column > min(ends)]
    if candidates:
        labels = [sheet.label(column) for column in candidates]
        raise weighting.unchosen_weight_error(labels, sheet.name, unit)
    if numeric_columns:
        raise weighting.not_counts_error(sheet.label(numeric_columns[0]), sheet.name)
    if must_refuse:
        raise weighting.not_counts_error(sheet.label(2), sheet.name)


def check_weights_in_names(sheet: Sheet, rows: pd.DataFrame, ends: tuple[int, int]) -> None:
    """Refuses a table in which the later end's names seem to finish with a separator and a number.

    Under the wrong separator, each weight would be published as the end of a name.

    Args:
        sheet: The table, in which no column of weights was found.
        rows: The table's body.
        ends: The columns of the two ends.
    """
    used_separator = separator_name(sheet.separator)
    if not used_separator or not len(rows) or sheet.is_named:
        return
    left_names = rows[min(ends)].head(_SAMPLE_ROWS)
    right_names = rows[max(ends)].head(_SAMPLE_ROWS)
    for name, separator in SEPARATORS.items():
        ends_in_number = f".+{re.escape(separator)} *[0-9][0-9.,eE+-]*"
        # If both columns have names such as "Room 12", the numbers are part of the names.
        if (
            right_names.str.fullmatch(ends_in_number).mean() > 0.5
            and left_names.str.fullmatch(ends_in_number).mean() <= 0.5
        ):
            raise UndeclaredError(
                f"In {sheet.name}, names such as {right_names.iloc[0]!r} seem to end in a weight, "
                f"after a {name} (else say --separator={used_separator}).",
                separator=name,
            )


def _sample(rows: pd.DataFrame) -> pd.DataFrame:
    """At most `_SAMPLE_ROWS` rows, evenly spaced from the first."""
    step = len(rows) // _SAMPLE_ROWS + 1
    return rows.iloc[::step]


def _starts_with_header(rows: pd.DataFrame, ends: tuple[int, int] | None) -> bool:
    """Whether the first row seems a header: words above numbers, or names that never recur."""
    first_row = rows.iloc[0]
    rest = rows.iloc[1:]
    end_names = first_row.iloc[list(ends or (0, 1))]
    if any((rest == name).any(axis=None) for name in end_names if name):
        return False
    if vocabulary.named_ends(first_row.tolist()):  # Such as source,target,2019.
        return True
    if rest.empty or weighting.are_numbers(first_row).any():
        return False
    if any(weighting.are_numbers(rest[column]).mean() > 0.5 for column in rest):
        return True
    # That the first row's names never recur means something only if other names do.
    return bool(pd.concat([rest[column] for column in rest]).duplicated().any())


def _refuse_title(sheet: Sheet, rows: pd.DataFrame) -> None:
    """Refuses a first few lines that stand apart, if the line after them has another width."""
    gaps = np.flatnonzero(np.diff(rows.index[:_TITLE_LINES]) > 1)
    if not len(gaps):
        return
    around_gap = rows.iloc[gaps[0] : gaps[0] + 2]
    width_above, width_below = used_widths(around_gap)
    if width_above != width_below:
        line = int(around_gap.index[0])
        raise UndeclaredError(f"{sheet.where(line)} seems a title.", is_evident=True, skip=line)


def _refuse_adjacency_list(sheet: Sheet, rows: pd.DataFrame, ends: tuple[int, int] | None) -> None:
    """Refuses rows of uneven widths, unless flags give the ends and other cells are no nodes."""
    widths = used_widths(rows)
    if len(set(widths)) <= 1:
        return
    if ends is not None:
        source, target = ends
        further_cells = rows.iloc[:, max(ends) + 1 :].stack()
        words = further_cells[(further_cells != "") & ~weighting.are_numbers(further_cells)]
        are_mostly_nodes = 2 * words.isin([*rows[source], *rows[target]]).sum() > len(words)
        if not are_mostly_nodes:
            return
    line = rows.index[widths != widths[0]][0]
    raise InputError(
        f"{sheet.where(line)} has another number of cells than the first row, as in a list of "
        "each node's neighbors. Write a row for each tie, under a header such as source,target."
    )


def _unknown_ends_error(sheet: Sheet, rows: pd.DataFrame, reason: str) -> InputError:
    """The refusal of a table whose ends are not known. It suggests the likeliest two columns."""
    ends = _likely_ends(sheet, rows)
    if ends is None:
        return InputError(
            f"{reason} It looks like a table of records, as no two columns hold the same kind of "
            "names. Export the ties with a column for each end, such as source and target."
        )
    is_evident = _could_be_graph(rows[ends[0]], rows[ends[1]])
    if not is_evident:
        reason += (
            " It looks like a table of records. As a list of edges, all the values of two columns "
            "would be published as the names of nodes."
        )
    elif sheet.header_line is not None:
        reason += f" Its columns are {listing(filter(None, sheet.titles))}."

    source, target = map(sheet.label, ends)
    # A name in the flags will find the header, but two positions won't.
    are_positions = source.isdecimal() and target.isdecimal()
    if are_positions and sheet.header_line is not None and not sheet.is_typed:
        return UndeclaredError(reason, is_evident, source=source, target=target, header=True)
    return UndeclaredError(reason, is_evident, source=source, target=target)


def _likely_ends(sheet: Sheet, rows: pd.DataFrame) -> tuple[int, int] | None:
    """The first two columns that could be ends, unless two others share far more of their names."""
    named_ends = vocabulary.named_ends(sheet.titles)
    if named_ends:
        return named_ends
    candidates = [
        column
        for column in rows.columns[:_SAMPLE_COLUMNS]
        if _could_hold_nodes(sheet, rows, column)
    ]
    holds_words = {
        column: weighting.are_numbers(rows[column]).mean() < 0.5 for column in candidates
    }
    overlaps = {}
    for left, right in itertools.combinations(candidates, 2):
        # Small weights are all among the ids, so numbers must stand side by side to be ends.
        are_adjacent = candidates.index(right) == candidates.index(left) + 1
        are_copies = len(rows) > _FEW_ROWS and rows[left].equals(rows[right])
        if (holds_words[left] or are_adjacent) and not are_copies:
            overlaps[left, right] = _jaccard_overlap(rows[left], rows[right])

    best = max(overlaps.values(), default=0)
    # In a star, whose first column is one node, the true ends share no name.
    is_telling = best > _TELLING_OVERLAP and rows[0].nunique() > 1
    for pair, overlap in overlaps.items():
        if not is_telling or 2 * overlap > best:
            return pair
    return None


def _could_hold_nodes(sheet: Sheet, rows: pd.DataFrame, column: int) -> bool:
    """Whether neither a column's title nor its values rule out that it is an end."""
    cells = rows[column]
    has_header = sheet.header_line is not None
    if has_header and not vocabulary.could_be_end(sheet.titles[column]):
        return False
    is_mostly_filled = (cells != "").mean() > 0.5
    if not is_mostly_filled or _are_times(cells):
        return False
    # One value in every row is no end, unless it is the center of a star in a bare file.
    is_constant = len(rows) > _FEW_ROWS and cells.nunique() == 1
    return not is_constant or (column == 0 and not has_header)


def _jaccard_overlap(first: pd.Series, second: pd.Series) -> float:
    """The number of names that both columns have, over the number that either has."""
    first_names = set(first.unique())
    second_names = set(second.unique())
    return len(first_names & second_names) / len(first_names | second_names)


def _could_be_graph(first: pd.Series, second: pd.Series) -> bool:
    """Whether two columns draw on one set of nodes, or on two kinds that each have several ties."""
    if len(first) <= _FEW_ROWS:
        return True
    first_names = set(first.unique())
    second_names = set(second.unique())
    fewer_names, more_names = sorted((len(first_names), len(second_names)))
    repeated_share = pd.concat([first, second], axis=1).duplicated().mean()

    if len(first_names & second_names) >= 0.2 * fewer_names:
        # Two scores on one scale share their values too, but repeat their pairs and make loops.
        loop_share = (first == second).mean()
        return not (repeated_share > 0.5 and loop_share > 0.1)
    # In a table of records, pairs repeat or nearly every row has a name of its own.
    is_star = fewer_names == 1
    return repeated_share == 0 and (more_names < 0.8 * len(first) or is_star)


def _is_mostly_numbers(cells: pd.Series) -> bool:
    """Whether over half of the cells that hold anything are numbers."""
    return bool(2 * weighting.are_numbers(cells).sum() > (cells != "").sum())


def _are_times(cells: pd.Series) -> bool:
    """Whether a column holds dates, times of day or Unix times."""
    if all(dates.match_date(text) or dates.CLOCK.fullmatch(text) for text in cells.head(100)):
        return True
    return weighting.are_unix_times(numerals.read(cells).under("."))
