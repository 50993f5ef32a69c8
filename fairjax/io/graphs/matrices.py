"""The arcs of a square of weights, in which every pair of nodes is an edge."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairjax import limits
from fairjax.errors import InputError, note
from fairjax.io.graphs import arcs, vocabulary
from fairjax.io.graphs.arcs import AS_SIMILARITIES, Arcs
from fairjax.io.graphs.flags import Flags, UndeclaredError
from fairjax.io.graphs.sheets import Sheet
from fairjax.schema import columns, numerals

_LEAST_UNNAMED = 5  # A smaller square of numbers could be a few edges.
_SPARE_ROWS = 4  # Of titles above a matrix, or of units and totals.
_SAMPLED_NODES = 100

Square = tuple[pd.DataFrame, list[str] | None]  # [n, n] cells by line, and any names.


def read(sheet: Sheet, flags: Flags) -> Arcs | None:
    """The matrix, if a flag or the sheet's names and shape say that it is one.

    The first row, the first column or both may name the nodes. Without names, they count from 1.
    """
    square, (height, width) = None, sheet.cells.shape
    if 1 < height <= width + 2 * _SPARE_ROWS:
        square = _named_both_ways(sheet, flags) or _by_shape(sheet, flags)
    if square is None:
        if flags.matrix:
            raise InputError(f"{sheet.name} is not square. Give a row and a column for each node.")
        return None
    cells, n = square[0], len(square[0])
    names = square[1] or [str(number) for number in range(1, n + 1)]
    if len({*names} - {""}) < n:
        raise InputError(f"{sheet.name} looks like a matrix. Give each node a name of its own.")
    limits.check("edges", n * (n - 1) // 2, sheet.name)
    texts = pd.concat([column for _, column in cells.items()], ignore_index=True)
    is_diagonal = np.eye(n, dtype=bool).ravel()
    diagonal = np.nan_to_num(numerals.read(texts[is_diagonal]).under("."))

    def where(at: int) -> str:
        return sheet.where(cells.index[at % n])

    texts = texts.mask(is_diagonal, "")
    parsed = arcs.parse_weights(texts, where, flags.decimal, sheet.separator, may_lack=True)
    matrix = parsed.reshape(n, n).T
    if not (square[1] or flags.matrix or {*diagonal} in ({0}, {1})) and np.isnan(matrix).sum() > n:
        raise InputError(
            f"{sheet.name} is a triangle of {n} rows, whose longest side could be the diagonal of "
            f"{n} nodes, or weights between {n + 1}. Write the diagonal out as zeros, or say with "
            "--matrix that it is there."
        )
    if np.ptp(diagonal):
        note(f"Left out the diagonal of {sheet.name}: a node's tie to itself affects no tree.")
    sums = np.nansum(matrix, 1) + diagonal
    if vocabulary.is_total(names[-1]) and np.allclose(2 * matrix[:-1, -1], sums[:-1]):
        raise InputError(
            f"In {sheet.name}, {names[-1]!r} sums the other nodes. Remove its row and column."
        )
    values = pair_weights(matrix, names, sheet.name, flags.directed)
    if not (diagonal.any() or flags.matrix):
        _refuse_distances(values, n, sheet.name)
    return Arcs(names, *np.triu_indices(n, 1), values, min_weight=0.0)


def pair_weights(
    matrix: np.ndarray,
    names: Sequence[str],
    source: object,
    directed: bool | None,
    may_be_directed: bool = False,
) -> np.ndarray:
    """The weight of each pair of `np.triu_indices`, from its own two cells alone.

    That is the larger of them, which reads a symmetric matrix and either triangle alike.

    Args:
        matrix: [n, n] with NaN where nothing is written.
        names: Of the nodes, for messages.
        source: Likewise.
        directed: True takes the sum of the two cells, and False their mean.
        may_be_directed: Whether it is usual for this format that they differ.
    """
    low, high = np.triu_indices(len(matrix), 1)
    upper, lower = matrix[low, high], matrix[high, low]
    larger, smaller = np.fmax(upper, lower), np.fmin(upper, lower)

    def pair(holds: np.ndarray) -> str:
        return f"In {source}, {names[low[holds.argmax()]]!r} and {names[high[holds.argmax()]]!r}"

    if np.isnan(larger).any():
        raise InputError(f"{pair(np.isnan(larger))} have no similarity. Give one, or 0.")
    if directed is not None:
        return np.nan_to_num(upper) + np.nan_to_num(lower) if directed else larger / 2 + smaller / 2
    differs = ~np.isclose(larger, smaller, rtol=1e-5)
    if differs.any() and (upper > 0).any() and (lower > 0).any():
        raise UndeclaredError(
            f"{pair(differs)} have two different similarities. Perhaps they are opposite arcs, to "
            "be added up (else say --symmetric, for their mean).",
            is_evident=may_be_directed,
            directed=True,
        )
    return larger


def _named_both_ways(sheet: Sheet, flags: Flags) -> Square | None:
    """If the first column, or the last, has the names of the first row, in any order."""
    if min((cells := _filled(sheet.cells)).shape) < 3 or flags.header is False:
        return None
    last = cells.iloc[1:, -1]
    if last.isin(cells.iloc[0, :-1]).all() and (sheet.is_typed or not arcs.are_numbers(last).any()):
        cells = cells.iloc[:, [-1, *range(cells.shape[1] - 1)]]
    for start in range(min(len(cells) - 2, _SPARE_ROWS)):
        top, rows = cells.iloc[start].tolist(), cells.iloc[start + 1 :]
        heads = top[1:] if top[-1] else top[:-1]  # R writes no corner.
        own = _columns_of(rows.iloc[:, 0].tolist(), heads)
        if len(used := {*own} - {0}) > max(1, len(heads) // 2):
            break
    else:
        return None
    words = _are_words(rows)
    if words[:, [*used]].sum() > len(used):  # Only the diagonal may be crossed out with a word.
        return None
    # Numbers along the top could be a row of weights, or the end and weight of an edge.
    if arcs.are_numbers(pd.Series(heads)).any():
        corner, diagonal = arcs.are_numbers(pd.Series([top[0], rows.iat[0, 1]]))
        is_plain = diagonal and not (top[0] and len(top) < 4)
        if (corner and top[-1]) or not (is_plain or flags.header or sheet.is_typed):
            return None

    side = rows.iloc[:, 0]
    is_node = (own > 0) | ~((side == "") | side.map(vocabulary.is_total)).to_numpy(bool)
    spare = [at for at in range(1, len(heads) + 1) if at not in used]
    lone = [*side[is_node & ((own == 0) | pd.Index(own).duplicated())]]
    numeric = [heads[at - 1] for at in spare if not words[:, at].any()]
    lone += [name for name in numeric if not vocabulary.is_total(name)]
    if lone:
        raise InputError(
            f"{sheet.name} looks like a matrix, but {lone[0]!r} does not name one row and one "
            "column. Give rows and columns the same names."
        )
    if skipped := start + np.sum(~is_node) + len(spare):
        note(f"{sheet.name}: took {skipped} row(s) or column(s) for titles, remarks or totals.")
    return rows.iloc[is_node, own[is_node]], side[is_node].tolist()


def _columns_of(side: list[str], heads: list[str]) -> np.ndarray:
    """[rows] the place among the heads, from 1, of each row's name in any case; or 0."""
    places = {columns.plain(name): at for at, name in enumerate(heads, 1) if name}
    places |= {name: at for at, name in enumerate(heads, 1) if name}
    return np.array([places.get(name, places.get(columns.plain(name), 0)) for name in side])


def _by_shape(sheet: Sheet, flags: Flags) -> Square | None:
    """For a matrix that is named along one side at most."""
    cells, is_filled = sheet.cells, (sheet.cells != "").to_numpy(bool)
    # Without its diagonal, a triangle has an empty first row and last column, or the reverse.
    if cells.shape[0] != cells.shape[1] or is_filled.diagonal().any():
        cells = _filled(cells)
    if min(cells.shape) < 2:
        return None
    is_word = _are_words(cells)
    height, width = cells.shape
    if is_word[1:, 1:].any():
        return None
    if width == height + 1 and is_word[:, 0].all() and not is_word[0, 1:].any():
        square: Square = cells.iloc[:, 1:], cells.iloc[:, 0].tolist()
    elif height == width + 1 and not is_word[1:].any() and flags.header is not False:
        square = cells[1:], cells.iloc[0].tolist()
    elif height == width and not is_word.any() and not sheet.is_typed:
        square = cells, None
    else:
        return None
    if not flags.matrix and len(square[0]) < _LEAST_UNNAMED:
        _refuse_small_square(square[0], sheet)
        return None
    top = numerals.read(cells.iloc[0, 1:]).under(".")
    are_ids = height == width and not cells.iat[0, 0] and (np.diff(top) > 0).all()
    are_ids &= {*cells.iloc[0]} == {*cells.iloc[:, 0]}
    could_be_names = are_ids or height > width > is_word[0].sum()
    if could_be_names and flags.header is None and not sheet.is_typed:
        raise UndeclaredError(
            f"The first row of {sheet.name} could be the nodes' names, or weights. It looks like "
            "names (else say --no-header).",
            is_evident=True,
            header=True,
        )
    return square


def _filled(cells: pd.DataFrame) -> pd.DataFrame:
    is_filled = cells != ""
    return cells.loc[is_filled.any(axis=1), is_filled.any()]


def _are_words(cells: pd.DataFrame) -> np.ndarray:
    """Whether each cell could neither be a weight nor stand for none."""
    texts = pd.concat([column for _, column in cells.items()])
    return ~(arcs.are_numbers(texts) | numerals.is_blank(texts)).reshape(cells.shape[::-1]).T


def _refuse_small_square(cells: pd.DataFrame, sheet: Sheet) -> None:
    values = np.nan_to_num([numerals.read(column).under(".") for _, column in cells.items()])
    is_half = not (np.triu(values, 1).any() and np.tril(values, -1).any())
    is_hollow = not values.diagonal().any()
    if is_hollow or (len(values) > 2 and (is_half or (values == values.T).all())):
        raise UndeclaredError(
            f"{sheet.name} could be a list of edges or a matrix. It looks like a matrix (else say "
            "--source=1 --target=2).",
            is_evident=is_hollow,
            matrix=True,
        )


def _refuse_distances(values: np.ndarray, n: int, source: object) -> None:
    """Similarities break the triangle inequality wherever two friends share a friend."""
    square = np.zeros((n, n))
    square[np.triu_indices(n, 1)] = values
    d = (square + square.T)[:_SAMPLED_NODES, :_SAMPLED_NODES]
    detours = (d[:, :, None] + d[None]).min(1)
    # Among a few nodes, or weights that are much alike, it holds by chance.
    is_telling = n > 3 and values.max() > (2 if n > 5 else 10) * values.min()
    if is_telling and (d <= detours + 0.02 * d.max()).all():
        raise InputError(
            f"{source} looks like a matrix of distances. {AS_SIMILARITIES} If these are "
            "similarities after all, say so with --matrix."
        )
