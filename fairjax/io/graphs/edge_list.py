"""Reads the arcs of a sheet that has a row for each edge, or for each event between two nodes."""

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, listing, note
from fairjax.hierarchy.topology import Roster
from fairjax.io.graphs import advice, meetings, vocabulary, weighting
from fairjax.io.graphs.arcs import NO_ARCS, Arcs
from fairjax.io.graphs.flags import Flags, UndeclaredError
from fairjax.io.graphs.sheets import Sheet, check_separators, used_widths
from fairjax.schema import columns

# Without a header or flags, the columns are a source, a target and perhaps a weight.
_DEFAULT_ENDS = (0, 1)
_DEFAULT_WEIGHT = 2
_UNIT_IN_BRACKETS = r"[(\[][^0-9]*[)\]]"  # Such as "(calls)".


def read(sheet: Sheet, flags: Flags, roster: Roster | None, unit: str) -> Arcs:
    """Reads an edge list.

    Args:
        sheet: The table.
        flags: The user's flags.
        roster: The public list of nodes, if any. It is not applied here.
        unit: The unit of privacy: "weight", "event" or "edge".

    Returns:
        An arc for each row. With no column of weights, each row counts as one event.

    Raises:
        UndeclaredError: If the layout is in doubt, and flags would settle it.
        InputError: If a row can't be read as an edge.
    """
    rows = body(sheet)
    if rows.empty and not sheet.is_named:
        return NO_ARCS

    ends = declared_ends(sheet, flags)
    if ends is None or sheet.header_line is None:
        advice.check_unnamed(sheet, rows, ends, flags, is_listed=bool(roster))
    ends = ends or _DEFAULT_ENDS
    weight_column = _find_weight_column(sheet, rows, ends, flags, unit)
    if weight_column in ends:
        raise InputError("One column is named twice. Give the two ends and the weight one each.")

    has_title = check_above_header(sheet, ends, weight_column, roster, flags)
    rows = _drop_units_and_totals(sheet, rows, ends, weight_column)
    if not roster:  # A list of nodes filters out an empty name, as it does any unknown one.
        _refuse_empty_names(sheet, rows, ends)
    if weight_column is None and not flags.events:
        advice.check_unweighted(sheet, rows, ends, unit)
    if weight_column is None and not flags.separator:
        advice.check_weights_in_names(sheet, rows, ends)
    time_column = sheet.find_column(flags.time) if flags.time else None
    if time_column in ends:
        raise InputError("One column is named twice. Give the two ends and the time one each.")
    _note_unread_columns(sheet, rows, ends, weight_column if time_column is None else time_column)

    names, sources, targets = _number_nodes(rows[ends[0]], rows[ends[1]], sheet)
    has_plain_header = sheet.is_named and _has_plain_ends(sheet)
    is_declared = bool(sheet.is_typed or has_plain_header or flags.column_names) and not has_title
    arcs = Arcs(names, sources, targets, is_declared=is_declared)

    def where(index: int) -> str:
        return sheet.where(rows.index[index])

    if time_column is not None:
        return arcs._replace(seconds=meetings.seconds_of(rows[time_column], where))
    if weight_column is None:
        return arcs

    weights = weighting.parse(rows[weight_column], where, flags.decimal, sheet.separator)
    _refuse_row_of_totals(sheet, rows, arcs, weights)
    if flags.weight:
        return arcs._replace(weights=weights)
    weight_name = sheet.label(weight_column)
    weighting.refuse_times(weight_name, weights, sheet.name)
    return arcs._replace(weights=weights, weight_name=weight_name)


def declared_ends(sheet: Sheet, flags: Flags) -> tuple[int, int] | None:
    """Finds the columns of the two ends by the flags, or else by the header's names.

    Args:
        sheet: The table.
        flags: The user's flags.

    Returns:
        The positions from 0 of the source and the target, or None if nothing declares them.

    Raises:
        InputError: If the flags name a column that is missing, or one column twice.
    """
    if not (flags.source and flags.target):
        return vocabulary.named_ends(sheet.titles) if sheet.is_named else None
    source = sheet.find_column(flags.source)
    target = sheet.find_column(flags.target)
    if source == target:
        raise InputError(f"The column {flags.source!r} is named twice. Name two different ones.")
    return source, target


def body(sheet: Sheet) -> pd.DataFrame:
    """Selects the rows that could be edges.

    Args:
        sheet: The table.

    Returns:
        The rows under any header, without repeats of the header, and without titles or footers of
        one cell.

    Raises:
        InputError: If the rows disagree on the separator, or one has too few or too many cells.
    """
    rows = sheet.cells
    if rows.empty or sheet.is_typed:
        return rows.iloc[1:]
    check_separators(sheet)
    if sheet.header_line is not None:
        header = sheet.cells.loc[sheet.header_line]
        rows = rows.loc[sheet.header_line + 1 :]
        rows = rows[(rows != header).any(axis=1)]
        if sheet.is_named:
            _refuse_long_rows(sheet, rows)
    return _drop_single_cells(sheet, rows)


def _refuse_long_rows(sheet: Sheet, rows: pd.DataFrame) -> None:
    (header_width,) = used_widths(sheet.cells.loc[[sheet.header_line]])
    widths = used_widths(rows)
    is_long = widths > header_width
    if is_long.any():
        first = is_long.argmax()
        raise InputError(
            f"{sheet.where(rows.index[first])}: it has {widths[first]} fields, and the header has "
            f"{header_width}. Name every column, and quote any value that holds the separator."
        )


def _drop_single_cells(sheet: Sheet, rows: pd.DataFrame) -> pd.DataFrame:
    """Leaves out empty rows, and rows of one cell. Refuses any that could be a broken edge."""
    widths = used_widths(rows)
    is_whole = widths > 1
    is_single = widths == 1
    if is_single.any():
        has_whole_above = np.maximum.accumulate(is_whole)
        has_whole_below = np.maximum.accumulate(is_whole[::-1])[::-1]
        is_among_edges = (has_whole_above & has_whole_below)[is_single]
        # A cell that starts with a node's name is a row that is cut off, or split in another way.
        first_words = rows[0][is_single].str.replace(r"[\s,;|].*", "", regex=True)
        starts_with_node = first_words.isin(rows[0][is_whole])
        is_broken_edge = is_among_edges | starts_with_node | (not is_whole.any())
        lines = first_words.index
        if is_broken_edge.any():
            raise InputError(
                f"{sheet.where(lines[is_broken_edge][0])} has one cell, and an edge needs two "
                "ends. Give all rows the same separator: a comma, semicolon, tab, bar or space."
            )
        note(f"{sheet.where(lines[0])}: took {len(lines)} line(s) for titles or footers.")
    return rows[is_whole]


def _has_plain_ends(sheet: Sheet) -> bool:
    """Whether the header has names such as source and target, which can hardly be nodes."""
    return vocabulary.named_ends(sheet.titles, vocabulary.PLAIN_ENDS) is not None


def _find_weight_column(
    sheet: Sheet, rows: pd.DataFrame, ends: tuple[int, int], flags: Flags, unit: str
) -> int | None:
    """The flag's column, or the one with a weight's name, or the third of three bare columns."""
    if flags.weight:
        return sheet.find_column(flags.weight)
    if flags.events:
        return None
    if sheet.has_descriptive_titles:
        return _weight_column_by_name(sheet, ends, unit)

    has_three_columns = used_widths(rows.iloc[:1]).sum() == _DEFAULT_WEIGHT + 1
    if ends != _DEFAULT_ENDS or not has_three_columns:
        return None
    if unit == "weight":
        return _DEFAULT_WEIGHT
    # Under the other units the rows are private, so their width may not decide what is read.
    if not flags.source:
        advice.check_unweighted(sheet, rows, ends, unit, must_refuse=True)
    return None


def _weight_column_by_name(sheet: Sheet, ends: tuple[int, int], unit: str) -> int | None:
    """The column called "weight", or else a count under the unit "event", or else any amount."""
    titles = {column: title for column, title in enumerate(sheet.titles) if column not in ends}
    matches = [column for column, title in titles.items() if columns.plain(title) == "weight"]
    kinds = [vocabulary.COUNT, vocabulary.AMOUNT] if unit == "event" else [vocabulary.AMOUNT]
    for kind in kinds:
        if not matches:
            matches = [column for column, title in titles.items() if vocabulary.says(kind, title)]
    if len(matches) > 1:
        labels = [sheet.label(column) for column in matches]
        raise weighting.unchosen_weight_error(labels, sheet.name, unit)
    return matches[0] if matches else None


def check_above_header(
    sheet: Sheet,
    ends: tuple[int, ...],
    weight_column: int | None,
    roster: Roster | None,
    flags: Flags,
) -> bool:
    """Refuses a header that could be an edge, or that stands below what could be an edge.

    Args:
        sheet: The table.
        ends: The columns that hold nodes.
        weight_column: The column of weights, if any.
        roster: The public list of nodes, if any.
        flags: The user's flags.

    Returns:
        Whether any line above the header was skipped as a title.

    Raises:
        UndeclaredError: If the header or a line above it could be an edge.
    """
    if sheet.header_line is None or sheet.is_typed:
        return False
    has_certain_names = flags.column_names or _has_plain_ends(sheet)
    if not has_certain_names and flags.header is None:
        # Terse names, such as i and j, are nodes if other rows have them too.
        other_names = sheet.cells[list(ends)].drop(sheet.header_line)
        if other_names.isin([sheet.titles[end] for end in ends]).any(axis=None):
            raise advice.header_or_edge_error(sheet, sheet.header_line, seems_header=False)

    above = sheet.cells.loc[: sheet.header_line - 1]
    if roster:
        could_be_edge = np.all([roster.places(above[end]) >= 0 for end in ends], axis=0)
    else:
        could_be_edge = used_widths(above) == used_widths(sheet.cells.loc[[sheet.header_line]])
        if weight_column is not None:
            could_be_edge &= weighting.are_numbers(above[weight_column])
    # Without a list or weights, one line of as many words as the header is more likely a title.
    tolerated = 0 if roster or weight_column is not None else 1
    if could_be_edge.sum() > tolerated:
        line = above.index[could_be_edge][-1]
        raise UndeclaredError(
            f"{sheet.where(line)} could be an edge, but is above the header.",
            skip=int(sheet.header_line - 1),
        )

    title_count = np.count_nonzero(used_widths(above))
    if title_count:
        note(
            f"{sheet.name}: took {title_count} line(s) above line {sheet.header_line} for a title."
        )
    return bool(title_count)


def _drop_units_and_totals(
    sheet: Sheet, rows: pd.DataFrame, ends: tuple[int, int], weight_column: int | None
) -> pd.DataFrame:
    """Leaves out rows of units, and totals that lack an end. Each row is judged alone."""
    is_end_empty = rows[list(ends)] == ""
    lacks_an_end = is_end_empty.any(axis=1)
    is_skipped = is_end_empty.all(axis=1)
    if weight_column is not None:
        weights = rows[weight_column]
        # A row with no ends but a number for its weight is an edge that has lost its names.
        is_skipped[is_skipped] = ~weighting.are_numbers(weights[is_skipped])
        is_skipped |= weights.str.fullmatch(_UNIT_IN_BRACKETS) & (sheet.header_line is not None)
    is_skipped[lacks_an_end] |= rows[0][lacks_an_end].map(vocabulary.is_total).astype(bool)
    if is_skipped.any():
        first_line = is_skipped.idxmax()
        note(f"{sheet.where(first_line)}: took {is_skipped.sum()} row(s) for units or totals.")
    return rows[~is_skipped]


def _refuse_empty_names(sheet: Sheet, rows: pd.DataFrame, ends: tuple[int, int]) -> None:
    lacks_an_end = (rows[list(ends)] == "").any(axis=1)
    if lacks_an_end.any():
        raise InputError(
            f"{sheet.where(lacks_an_end.idxmax())}: a node's name is empty. Name both ends, or "
            "remove the row."
        )


def _note_unread_columns(
    sheet: Sheet, rows: pd.DataFrame, ends: tuple[int, int], weight_column: int | None
) -> None:
    unread = [
        sheet.label(column)
        for column in rows
        if column not in (*ends, weight_column) and (rows[column] != "").any()
    ]
    if unread:
        source, target = map(sheet.label, ends)
        note(
            f"Took the columns {source!r} and {target!r} for the two ends, and left out "
            f"{listing(unread)}. --weight names a column of weights."
        )


def _number_nodes(
    source_names: pd.Series, target_names: pd.Series, sheet: Sheet
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The distinct names, and the [m] indices among them of the sources and of the targets."""
    spelling_of_cell, distinct = pd.factorize(pd.concat([source_names, target_names]))
    limits.check("nodes", len(distinct), sheet.name)

    # One name in two forms of Unicode is one node. A name that has one form stays as written.
    spellings = pd.Series(distinct)
    normalized = spellings.str.normalize("NFC").str.replace("\xa0", " ")
    has_two_forms = normalized.duplicated(keep=False)
    if has_two_forms.any():
        merged = listing(normalized[has_two_forms].unique())
        note(f"{merged} stood in two forms of Unicode, taken as one.")
    node_of_spelling, names = pd.factorize(spellings.mask(has_two_forms, normalized))

    lookalikes = names[names.str.lower().str.rstrip(".").duplicated(keep=False)]
    if len(lookalikes):
        note(f"{listing(sorted(lookalikes, key=str.lower), 6)} look alike, but are kept apart.")
    sources, targets = np.split(node_of_spelling[spelling_of_cell], 2)
    return names.tolist(), sources, targets


def _refuse_row_of_totals(
    sheet: Sheet, rows: pd.DataFrame, arcs: Arcs, weights: np.ndarray
) -> None:
    """Refuses a row that sums the others, if it alone has a source named like "Total"."""
    if len(weights) <= 3:
        return
    is_sum_of_others = np.isclose(2 * weights, weights.sum(), rtol=1e-9) & (weights > 0)
    for row in np.flatnonzero(is_sum_of_others)[:2]:
        source = arcs.sources[row]
        degree = np.sum(arcs.sources == source) + np.sum(arcs.targets == source)
        if degree == 1 and vocabulary.is_total(arcs.names[source]):
            raise InputError(
                f"{sheet.where(rows.index[row])} is the sum of all other rows. Remove it."
            )
