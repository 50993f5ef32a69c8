"""Reads the arcs of a Matrix Market file. SciPy parses it, once each line is known to be whole."""

import io
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.io
from scipy import sparse

from fairjax import limits
from fairjax.errors import InputError
from fairjax.io.graphs import matrices
from fairjax.io.graphs.arcs import Arcs
from fairjax.io.graphs.flags import Flags

_INDEX = r"\d+"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


class _Banner(NamedTuple):
    """What a file's first line declares.

    Attributes:
        storage: "coordinate" for a sparse matrix, or "array" for a dense one.
        field: The type of the entries, such as "real", or "pattern" if they have no values.
        symmetry: "general", or "symmetric" if only one triangle is listed.
    """

    storage: str
    field: str
    symmetry: str


def read(content: str, path: Path, flags: Flags) -> Arcs:
    """Reads a square matrix of similarities, whose nodes are numbered from 1.

    Args:
        content: The file's text.
        path: The file, for messages.
        flags: The user's flags, of which `directed` is used.

    Returns:
        An arc for each entry of a sparse matrix, or for each pair of nodes in a dense one. Sparse
        arcs are marked as mirrored if every entry (i, j) has an entry (j, i).

    Raises:
        InputError: If the file is damaged, the matrix is not real and square, or a flag names
            columns.
    """
    if flags.weight or flags.events:
        raise InputError(
            f"{path} is a matrix, and has no columns. Leave out --weight and --events."
        )
    first_line, _, body = content.lstrip().partition("\n")
    try:
        banner = _parse_banner(first_line, path)
        matrix = _parse_matrix(banner, body, path)
    except InputError:  # It is a ValueError, which the next clause would reword.
        raise
    except (ValueError, OverflowError, RuntimeError) as error:
        cause = str(error).rstrip(".")
        raise InputError(f"{path} is cut off or damaged: {cause}. Copy it again.") from None

    names = [str(number) for number in range(1, matrix.shape[0] + 1)]
    if sparse.issparse(matrix):
        is_mirrored = _is_mirrored(matrix.row, matrix.col)
        return Arcs(
            names,
            sources=matrix.row,
            targets=matrix.col,
            weights=None if banner.field == "pattern" else matrix.data,
            is_mirrored=is_mirrored,
            is_declared=not is_mirrored,
        )

    off_diagonal = matrix - np.diag(matrix.diagonal())
    if (off_diagonal < 0).any():
        raise InputError(f"{path} has the weight {matrix.min():g}. Give zero or more.")
    sources, targets = np.triu_indices(len(names), 1)
    weights = matrices.pair_weights(matrix, names, path, flags.directed)
    return Arcs(names, sources, targets, weights, min_weight=0.0)


def _is_mirrored(rows: np.ndarray, columns: np.ndarray) -> bool:
    """Whether the entries' positions are the same as those of the transposed matrix.

    Only the positions decide. If the values did, a change in one of them could double every weight.
    """
    by_row = np.lexsort((columns, rows))
    by_column = np.lexsort((rows, columns))
    return np.array_equal((rows[by_row], columns[by_row]), (columns[by_column], rows[by_column]))


def _parse_banner(line: str, path: Path) -> _Banner:
    words = line.lower().split()
    if len(words) != 5:
        raise ValueError(
            "its first line is not like '%%MatrixMarket matrix coordinate real general'"
        )
    banner = _Banner(*words[2:])
    if banner.field == "complex" or banner.symmetry not in ("general", "symmetric"):
        raise InputError(
            f"{path} is {banner.field} and {banner.symmetry}. Give a real matrix of similarities."
        )
    return banner


def _parse_matrix(banner: _Banner, body: str, path: Path) -> Any:
    """The lines under the banner as a COO matrix, or as a NumPy array if the matrix is dense."""
    # SciPy is strict about spacing and comments, and stops silently at the D of Fortran's 1.5D+02.
    body = re.sub(r"(?m)^[ \t]*(%.*)?\n", "", body.rstrip() + "\n")
    sizes, _, entries = body.translate(str.maketrans("dD", "ee")).partition("\n")
    _check_entries(banner, entries)

    # Under this banner SciPy cuts no value to an integer, and adds no mirror to a sparse entry.
    field = "pattern" if banner.field == "pattern" else "real"
    symmetry = banner.symmetry if banner.storage == "array" else "general"
    text = f"%%MatrixMarket matrix {banner.storage} {field} {symmetry}\n{sizes}\n{entries}"
    file = text.replace(" +", " ").encode()  # SciPy takes no plus sign before a number.

    height, width, entry_count, *_ = scipy.io.mminfo(io.BytesIO(file))
    limits.check("nodes", max(height, width), path)
    limits.check("edges", entry_count, path)
    if height != width:
        raise InputError(f"{path} is {height} by {width}. Give a square matrix.")
    if entry_count > 2 * len(file):  # SciPy would allocate them all before it found out.
        raise ValueError(f"it is too short for {entry_count} entries")
    return scipy.io.mmread(io.BytesIO(file))


def _check_entries(banner: _Banner, entries: str) -> None:
    """Raises a ValueError unless every line is exactly the numbers that the banner calls for."""
    fields = [_INDEX, _INDEX] if banner.storage == "coordinate" else []
    if banner.field != "pattern":
        fields.append(_NUMBER)
    entry = r"[ \t]+".join(fields)
    bad_line = re.search(rf"(?m)^(?![ \t]*{entry}[ \t]*$).+", entries)
    if bad_line:
        raise ValueError(f"{bad_line[0][:60]!r} is not {len(fields)} plain number(s)")
