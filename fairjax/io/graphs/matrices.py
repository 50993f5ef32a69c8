"""Reads the arcs of a square matrix of weights, in which every pair of nodes is an edge."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.io.graphs import vocabulary, weighting
from fairjax.io.graphs.arcs import Arcs
from fairjax.io.graphs.flags import Flags, UndeclaredError
from fairjax.io.graphs.sheets import Sheet
from fairjax.schema import columns, numerals

_MIN_UNNAMED_NODES = 5  # A smaller square of numbers could be a few edges.
_SPARE_ROWS = 4  # The most rows of titles above a matrix, and again of units and totals.
_SAMPLED_NODES = 100  # The triangle inequality is tested among these, at a cubic cost.


class _Square(NamedTuple):
    """The part of a sheet that is a matrix.

    Attributes:
        cells: [n, n] the weights as text, indexed by line. Rows and columns are in the same order.
        names: The n nodes' names, if the sheet gives them.
    """

    cells: pd.DataFrame
    names: list[str] | None


class _Header(NamedTuple):
    """The row that names a matrix's columns.

    Attributes:
        position: Where it stands among the rows, from 0.
        names: The names, of which the first belongs to column 1. Column 0 names the rows.
        column_of_row: [rows below] the column that has each row's name, or 0 if none has.
    """

    position: int
    names: list[str]
    column_of_row: np.ndarray


def read(sheet: Sheet, flags: Flags) -> Arcs | None:
    """Reads a sheet as a matrix, if a flag or the sheet's names and shape say that it is one.

    The first row, the first column or both may name the nodes. Without names, they count from 1.

    Args:
        sheet: The table.
        flags: The user's flags.

    Returns:
        An arc for each pair of distinct nodes, or None if the sheet is no matrix.

    Raises:
        UndeclaredError: If the layout is in doubt, and flags would settle it.
        InputError: If the matrix is incomplete, or seems to hold totals or distances.
    """
    height, width = sheet.cells.shape
    square = None
    if 1 < height <= width + 2 * _SPARE_ROWS:
        square = _find_by_names(sheet, flags) or _find_by_shape(sheet, flags)
    if square is None:
        if flags.matrix:
            raise InputError(f"{sheet.name} is not square. Give a row and a column for each node.")
        return None

    n = len(square.cells)
    names = square.names or [str(number) for number in range(1, n + 1)]
    if len(set(names) - {""}) < n:
        raise InputError(f"{sheet.name} looks like a matrix. Give each node a name of its own.")
    limits.check("edges", n * (n - 1) // 2, sheet.name)
    matrix, diagonal = _parse(square.cells, sheet, flags)

    is_triangle = np.isnan(matrix).sum() > n
    is_diagonal_certain = square.names or flags.matrix or set(diagonal) in ({0}, {1})
    if is_triangle and not is_diagonal_certain:
        raise InputError(
            f"{sheet.name} is a triangle of {n} rows, whose longest side could be the diagonal of "
            f"{n} nodes, or weights between {n + 1}. Write the diagonal out as zeros, or say with "
            "--matrix that it is there."
        )
    if np.ptp(diagonal):
        note(f"Left out the diagonal of {sheet.name}: a node's tie to itself affects no tree.")
    row_sums = np.nansum(matrix, 1) + diagonal
    if vocabulary.is_total(names[-1]) and np.allclose(2 * matrix[:-1, -1], row_sums[:-1]):
        raise InputError(
            f"In {sheet.name}, {names[-1]!r} sums the other nodes. Remove its row and column."
        )

    weights = pair_weights(matrix, names, sheet.name, flags.directed)
    if not diagonal.any() and not flags.matrix:
        _refuse_distances(weights, n, sheet.name)
    sources, targets = np.triu_indices(n, 1)
    return Arcs(names, sources, targets, weights, min_weight=0.0)


def pair_weights(
    matrix: np.ndarray,
    names: Sequence[str],
    file: object,
    directed: bool | None,
    is_often_directed: bool = False,
) -> np.ndarray:
    """Gives each pair of nodes a weight, from the pair's two cells alone.

    Args:
        matrix: [n, n] weights, with NaN where nothing is written.
        names: The nodes' names, for messages.
        file: What messages call the file.
        directed: True takes the sum of the two cells, and False their mean. None takes the larger,
            which reads a symmetric matrix and either triangle alike.
        is_often_directed: Whether it is usual in this format that the two cells differ.

    Returns:
        [n (n - 1) / 2] weights, in the order of `np.triu_indices(n, 1)`.

    Raises:
        UndeclaredError: If `directed` is None, and the matrix is neither symmetric nor a triangle.
        InputError: If a pair has no weight in either cell.
    """
    sources, targets = np.triu_indices(len(matrix), 1)
    upper = matrix[sources, targets]
    lower = matrix[targets, sources]
    # Where one cell is NaN, both of these give the other cell.
    larger = np.fmax(upper, lower)
    smaller = np.fmin(upper, lower)

    def name_first_pair(is_faulty: np.ndarray) -> str:
        pair = is_faulty.argmax()
        return f"In {file}, {names[sources[pair]]!r} and {names[targets[pair]]!r}"

    is_missing = np.isnan(larger)
    if is_missing.any():
        raise InputError(f"{name_first_pair(is_missing)} have no similarity. Give one, or 0.")
    if directed:
        return np.nan_to_num(upper) + np.nan_to_num(lower)
    if directed is not None:
        return larger / 2 + smaller / 2
    differs = ~np.isclose(larger, smaller, rtol=1e-5)
    uses_both_triangles = (upper > 0).any() and (lower > 0).any()
    if differs.any() and uses_both_triangles:
        raise UndeclaredError(
            f"{name_first_pair(differs)} have two different similarities. Perhaps they are "
            "opposite arcs, to be added up (else say --symmetric, for their mean).",
            is_evident=is_often_directed,
            directed=True,
        )
    return larger


def _parse(cells: pd.DataFrame, sheet: Sheet, flags: Flags) -> tuple[np.ndarray, np.ndarray]:
    """The [n, n] weights, with NaN on the diagonal and in blank cells; and the [n] diagonal.

    The diagonal may hold anything, such as "x". Whatever is no number there counts as 0.
    """
    n = len(cells)
    texts = _stack_columns(cells)
    is_diagonal = np.eye(n, dtype=bool).ravel()
    diagonal = np.nan_to_num(numerals.read(texts[is_diagonal]).under("."))
    weights = weighting.parse(
        texts.mask(is_diagonal, ""),
        lambda index: sheet.where(cells.index[index % n]),
        flags.decimal,
        sheet.separator,
        allow_missing=True,
    )
    return weights.reshape(n, n).T, diagonal


def _find_by_names(sheet: Sheet, flags: Flags) -> _Square | None:
    """Finds a matrix whose first or last column has the names of its top row, in any order."""
    cells = _drop_empty(sheet.cells)
    if min(cells.shape) < 3 or flags.header is False:
        return None
    if _has_names_in_last_column(cells, sheet):
        cells = cells.iloc[:, [-1, *range(cells.shape[1] - 1)]]
    header = _find_header(cells)
    if header is None:
        return None

    top_row = cells.iloc[header.position].tolist()
    rows = cells.iloc[header.position + 1 :]
    is_word = _are_words(rows)
    node_columns = set(header.column_of_row) - {0}
    # Only the diagonal may be crossed out with a word, which makes one word in each column.
    if is_word[:, list(node_columns)].sum() > len(node_columns):
        return None
    has_numeric_names = weighting.are_numbers(pd.Series(header.names)).any()
    if has_numeric_names and not _is_numeric_header(top_row, rows, sheet, flags):
        return None

    # Every other row must be a total or have no name, and every other column a total or remarks.
    row_names = rows.iloc[:, 0]
    has_column = header.column_of_row > 0
    is_spare_row = ((row_names == "") | row_names.map(vocabulary.is_total)).to_numpy(bool)
    is_node = has_column | ~is_spare_row
    is_repeated = pd.Index(header.column_of_row).duplicated()
    unmatched = row_names[is_node & (~has_column | is_repeated)].tolist()
    spare_columns = {
        column: name for column, name in enumerate(header.names, 1) if column not in node_columns
    }
    for column, name in spare_columns.items():
        if not is_word[:, column].any() and not vocabulary.is_total(name):
            unmatched.append(name)
    if unmatched:
        raise InputError(
            f"{sheet.name} looks like a matrix, but {unmatched[0]!r} does not name one row and one "
            "column. Give rows and columns the same names."
        )

    skipped = header.position + np.sum(~is_node) + len(spare_columns)
    if skipped:
        note(f"{sheet.name}: took {skipped} row(s) or column(s) for titles, remarks or totals.")
    return _Square(rows.iloc[is_node, header.column_of_row[is_node]], row_names[is_node].tolist())


def _has_names_in_last_column(cells: pd.DataFrame, sheet: Sheet) -> bool:
    """Whether the rows are named at their ends, where a DataFrame's index is put."""
    last_column = cells.iloc[1:, -1]
    if not last_column.isin(cells.iloc[0, :-1]).all():
        return False
    return sheet.is_typed or not weighting.are_numbers(last_column).any()


def _find_header(cells: pd.DataFrame) -> _Header | None:
    """The first of the top rows in which most cells are the names of rows below it."""
    for position in range(min(len(cells) - 2, _SPARE_ROWS)):
        row = cells.iloc[position].tolist()
        # R writes no corner cell, so its header stands one cell too far left and ends early.
        names = row[1:] if row[-1] else row[:-1]
        row_names = cells.iloc[position + 1 :, 0].tolist()
        column_of_row = _match_names(row_names, names)
        if len(set(column_of_row) - {0}) > max(1, len(names) // 2):
            return _Header(position, names, column_of_row)
    return None


def _match_names(row_names: list[str], column_names: list[str]) -> np.ndarray:
    """[rows] the column from 1 that has each row's name, exactly or else in any case; or 0."""
    numbered = [(name, column) for column, name in enumerate(column_names, 1) if name]
    column_by_name = {columns.plain(name): column for name, column in numbered} | dict(numbered)
    return np.array(
        [column_by_name.get(name, column_by_name.get(columns.plain(name), 0)) for name in row_names]
    )


def _is_numeric_header(top_row: list[str], rows: pd.DataFrame, sheet: Sheet, flags: Flags) -> bool:
    """Whether numbers along the top are names, and not weights, or an edge's end and weight."""
    corner = top_row[0]
    is_corner_number, is_first_cell_number = weighting.are_numbers(
        pd.Series([corner, rows.iat[0, 1]])
    )
    if is_corner_number and top_row[-1]:
        return False
    if flags.header or sheet.is_typed:
        return True
    could_be_edge = bool(corner) and len(top_row) < 4
    return bool(is_first_cell_number) and not could_be_edge


def _find_by_shape(sheet: Sheet, flags: Flags) -> _Square | None:
    """Finds a matrix that is named along one side at most."""
    cells = sheet.cells
    # Without its diagonal, a triangle has an empty first row and last column, or the reverse.
    # Those belong to the matrix, so a square with an empty diagonal stays whole.
    is_filled = (cells != "").to_numpy(bool)
    if cells.shape[0] != cells.shape[1] or is_filled.diagonal().any():
        cells = _drop_empty(cells)
    height, width = cells.shape
    if min(height, width) < 2:
        return None
    is_word = _are_words(cells)
    if is_word[1:, 1:].any():
        return None

    if width == height + 1 and is_word[:, 0].all() and not is_word[0, 1:].any():
        square = _Square(cells.iloc[:, 1:], names=cells.iloc[:, 0].tolist())
    elif height == width + 1 and not is_word[1:].any() and flags.header is not False:
        square = _Square(cells.iloc[1:], names=cells.iloc[0].tolist())
    elif height == width and not is_word.any() and not sheet.is_typed:
        square = _Square(cells, names=None)
    else:
        return None
    if not flags.matrix and len(square.cells) < _MIN_UNNAMED_NODES:
        _refuse_small_matrix(square.cells, sheet)
        return None

    has_numbers_for_names = height > width and not is_word[0].all()
    is_top_row_in_doubt = has_numbers_for_names or _is_framed_by_ids(cells)
    if is_top_row_in_doubt and flags.header is None and not sheet.is_typed:
        raise UndeclaredError(
            f"The first row of {sheet.name} could be the nodes' names, or weights. It looks like "
            "names (else say --no-header).",
            is_evident=True,
            header=True,
        )
    return square


def _is_framed_by_ids(cells: pd.DataFrame) -> bool:
    """Whether a square has an empty corner, rising numbers on top, and the same down its side."""
    if cells.shape[0] != cells.shape[1] or cells.iat[0, 0]:
        return False
    top_numbers = numerals.read(cells.iloc[0, 1:]).under(".")
    return bool((np.diff(top_numbers) > 0).all()) and set(cells.iloc[0]) == set(cells.iloc[:, 0])


def _drop_empty(cells: pd.DataFrame) -> pd.DataFrame:
    """Leaves out the rows and the columns that hold nothing."""
    is_filled = cells != ""
    return cells.loc[is_filled.any(axis=1), is_filled.any()]


def _stack_columns(cells: pd.DataFrame) -> pd.Series:
    """All cells in one Series, column after column."""
    return pd.concat([column for _, column in cells.items()], ignore_index=True)


def _are_words(cells: pd.DataFrame) -> np.ndarray:
    """[rows, columns] whether each cell is neither a number nor a blank."""
    texts = _stack_columns(cells)
    is_word = ~(weighting.are_numbers(texts) | numerals.is_blank(texts))
    height, width = cells.shape
    return is_word.reshape(width, height).T


def _refuse_small_matrix(cells: pd.DataFrame, sheet: Sheet) -> None:
    """Refuses to read a small square as an edge list, if its values look like a matrix."""
    values = np.nan_to_num([numerals.read(column).under(".") for _, column in cells.items()])
    has_zero_diagonal = not values.diagonal().any()
    is_triangle = not (np.triu(values, 1).any() and np.tril(values, -1).any())
    is_symmetric = (values == values.T).all()
    if has_zero_diagonal or (len(values) > 2 and (is_triangle or is_symmetric)):
        raise UndeclaredError(
            f"{sheet.name} could be a list of edges or a matrix. It looks like a matrix (else say "
            "--source=1 --target=2).",
            is_evident=has_zero_diagonal,
            matrix=True,
        )


def _refuse_distances(weights: np.ndarray, n: int, file: object) -> None:
    """Refuses the pairs' weights if they obey the triangle inequality, d(i, j) ≤ d(i, k) + d(k, j).

    Similarities break it wherever two close friends have a stranger in common.
    """
    # Among a few nodes, or weights that are much alike, the inequality holds by chance.
    least_ratio = 2 if n > 5 else 10
    if n <= 3 or weights.max() <= least_ratio * weights.min():
        return
    upper = np.zeros((n, n))
    upper[np.triu_indices(n, 1)] = weights
    distances = (upper + upper.T)[:_SAMPLED_NODES, :_SAMPLED_NODES]
    shortest_detours = (distances[:, :, None] + distances[None]).min(1)
    slack = 0.02 * distances.max()  # Distances are often rounded.
    if (distances <= shortest_detours + slack).all():
        raise InputError(
            f"{file} looks like a matrix of distances. {weighting.DISTANCE_ADVICE} If these are "
            "similarities after all, say so with --matrix."
        )
