"""Finds an edge list's header by its names: those in the flags, or ones like source and target.

Each line is judged by its own text. A file in which two different lines pass is refused.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from fairjax.errors import InputError
from fairjax.io import delimited
from fairjax.io.graphs import vocabulary
from fairjax.io.graphs.flags import Flags
from fairjax.schema import columns

_BETWEEN_WORDS = r'[\s"_.-]+'


class _Lines(NamedTuple):
    """A file's lines, ready to be searched. Each Series is indexed by line number.

    Attributes:
        texts: The lines as written.
        words: The lines in lower case, with one space between words.
        separators: The separator of each line, or "" if it has none.
        path: The file, for messages.
    """

    texts: pd.Series
    words: pd.Series
    separators: pd.Series
    path: Path

    def containing(self, patterns: Iterable[str]) -> dict[int, list[str]]:
        """Splits the distinct lines that have all patterns as words, and gives them by number.

        This quick search spares a large file the exact test of every line.
        """
        matches = self.words
        for pattern in patterns:
            matches = matches[matches.str.contains(rf"(?:^|\W)(?:{pattern})(?:$|\W)")]
        distinct = self.texts[matches.index].drop_duplicates()
        return {
            number: delimited.cells_of(text, self.separators[number] or ",", self.path, number)
            for number, text in distinct.items()
        }

    def naming_ends(self, pairs: vocabulary.EndPatterns) -> list[int]:
        """The numbers of the distinct lines that name a source and a target by these patterns."""
        any_source = "|".join(source for source, _ in pairs)
        any_target = "|".join(target for _, target in pairs)
        return [
            number
            for number, cells in self.containing([any_source, any_target]).items()
            if _names_ends(cells, self.separators[number], pairs)
        ]


def find(lines: pd.Series, separators: pd.Series, path: Path, flags: Flags) -> int | None:
    """Finds the line that has the flags' columns, or else names such as source and target.

    Args:
        lines: The file's lines, indexed by their numbers.
        separators: The separator of each line, or "" if it has none.
        path: The file, for messages.
        flags: The user's flags.

    Returns:
        The header's line number. It is None if no line has such names, or the flags settle the
        layout without names.

    Raises:
        InputError: If two different lines could be the header.
    """
    has_ends_by_position = flags.source and not flags.column_names
    if flags.header is False or (flags.header and has_ends_by_position):
        return None
    words = lines.str.lower().str.replace(_BETWEEN_WORDS, " ", regex=True)
    searchable = _Lines(lines, words, separators, path)
    if flags.column_names:
        candidates = _by_flagged_names(searchable, flags.column_names)
    else:
        candidates = _by_usual_names(searchable, is_header_first=bool(flags.header))
    if flags.header and candidates:  # The flag makes the first line a header, whatever it holds.
        candidates = sorted({lines.index[0], *candidates})
    if len(candidates) > 1:
        raise InputError(
            f"{path} has two different headers, on lines {candidates[0]} and {candidates[1]}. Put "
            "all rows under one. If those are edges, give --no-header, or --header with the ends' "
            "positions in --source and --target."
        )
    return candidates[0] if candidates else None


def _by_flagged_names(lines: _Lines, names: list[str]) -> list[int]:
    """The lines that have every column that the flags name."""
    patterns = [re.escape(re.sub(_BETWEEN_WORDS, " ", name.lower()).strip()) for name in names]
    cells_by_line = lines.containing(patterns)
    with_names = [
        number
        for number, cells in cells_by_line.items()
        if all(columns.matches(name, cells) for name in names)
    ]
    if with_names:
        first, *later = with_names
        # A later line that has a number too is an edge between nodes of those names.
        return [first, *(number for number in later if not _has_number(cells_by_line[number]))]

    # A name is mistaken. Take the likeliest header, so that the error can offer its nearest name.
    with_separator = lines.separators.index[lines.separators != ""]
    return lines.naming_ends(vocabulary.PLAIN_ENDS)[:1] or list(with_separator[:1])


def _by_usual_names(lines: _Lines, is_header_first: bool) -> list[int]:
    """The lines that name two ends. Terse names could be nodes, so they count for less."""
    plain = lines.naming_ends(vocabulary.PLAIN_ENDS)
    if not is_header_first:
        return plain or lines.naming_ends(vocabulary.TERSE_ENDS)[:1]
    # One more row at the top would make the header the second line.
    top_lines = lines.texts.index[:2]
    terse = [number for number in lines.naming_ends(vocabulary.TERSE_ENDS) if number in top_lines]
    return plain + terse


def _names_ends(cells: list[str], separator: str, pairs: vocabulary.EndPatterns) -> bool:
    if _has_number(cells):
        return False
    ends = vocabulary.named_ends(cells, pairs)
    if ends is None:
        return False
    # A title such as "Calls from March to May" has the words, but not side by side.
    source, target = ends
    return separator != " " or abs(source - target) == 1


def _has_number(cells: list[str]) -> bool:
    return any(re.fullmatch(r"[\d.,+-]*\d([eE][+-]?\d+)?", cell.strip()) for cell in cells)
