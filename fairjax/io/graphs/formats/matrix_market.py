"""The arcs of a Matrix Market file. SciPy reads it, once each line is known to be whole."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse

from fairjax import limits
from fairjax.errors import InputError
from fairjax.io.graphs import matrices
from fairjax.io.graphs.arcs import Arcs
from fairjax.io.graphs.flags import Flags

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def read(content: str, path: Path, flags: Flags) -> Arcs:
    """Nodes are numbered from 1. The entries are arcs, unless each has its mirror."""
    if flags.weight or flags.events:
        raise InputError(
            f"{path} is a matrix, and has no columns. Leave out --weight and --events."
        )
    try:
        matrix, field = _matrix(content, path)
    except InputError:
        raise
    except (ValueError, OverflowError, RuntimeError) as error:
        cause = str(error).rstrip(".")
        raise InputError(f"{path} is cut off or damaged: {cause}. Copy it again.") from None
    names = [str(number) for number in range(1, matrix.shape[0] + 1)]
    if not sparse.issparse(matrix):
        if (matrix - np.diag(matrix.diagonal()) < 0).any():
            raise InputError(f"{path} has the weight {matrix.min():g}. Give zero or more.")
        values = matrices.pair_weights(matrix, names, path, flags.directed)
        return Arcs(names, *np.triu_indices(len(names), 1), values, min_weight=0.0)

    # Only the places decide. If the values did, a change in one of them could double every weight.
    rows, others = matrix.row, matrix.col
    there, back = np.lexsort((others, rows)), np.lexsort((rows, others))
    is_mirrored = np.array_equal((rows[there], others[there]), (others[back], rows[back]))
    entries = None if field == "pattern" else matrix.data
    return Arcs(names, rows, others, entries, is_mirrored=is_mirrored, is_declared=not is_mirrored)


def _matrix(content: str, path: Path) -> tuple[Any, str]:
    banner, _, rest = content.lstrip().partition("\n")
    if len(words := banner.lower().split()) != 5:
        raise ValueError(
            "its first line is not like '%%MatrixMarket matrix coordinate real general'"
        )
    form, field, symmetry = words[2:]
    if field == "complex" or symmetry not in ("general", "symmetric"):
        raise InputError(f"{path} is {field} and {symmetry}. Give a real matrix of similarities.")
    # SciPy is strict about spacing and comments, and stops silently at the D of Fortran's 1.5D+02.
    data = re.sub(r"(?m)^[ \t]*(%.*)?\n", "", rest.rstrip() + "\n")
    sizes, _, entries = data.translate(str.maketrans("dD", "ee")).partition("\n")
    parts = [r"\d+"] * 2 * (form == "coordinate") + [_NUMBER] * (field != "pattern")
    whole = r"[ \t]+".join(parts)
    if odd := re.search(rf"(?m)^(?![ \t]*{whole}[ \t]*$).+", entries):
        raise ValueError(f"{odd[0][:60]!r} is not {len(parts)} plain number(s)")

    # Entries stay as they are listed, and none is cut to a whole number.
    field = "pattern" if field == "pattern" else "real"
    kind = f"{field} {symmetry if form == 'array' else 'general'}"
    file = f"%%MatrixMarket matrix {form} {kind}\n{sizes}\n{entries}".replace(" +", " ").encode()
    rows, width, count, *_ = scipy.io.mminfo(io.BytesIO(file))
    limits.check("nodes", max(rows, width), path)
    limits.check("edges", count, path)
    if rows != width:
        raise InputError(f"{path} is {rows} by {width}. Give a square matrix.")
    if count > 2 * len(file):
        raise ValueError(f"it is too short for {count} entries")
    return scipy.io.mmread(io.BytesIO(file)), field
