"""A user's file as bytes or text, gzipped or not; and text as rows of cells."""

import csv
import gzip
import io
import itertools
import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from fairjax import limits
from fairjax.errors import InputError, note

_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_32"]
_MOST_CHAOS = 0.9  # Cyrillic or Greek that is taken for Windows-1252 has more.
_DEFLATE_GAIN = 1100  # No gzip stream unpacks to more than this many times its size.

SPACES = " "
COMMENT = r"\s*(#[#\s]|%[%\s]|//\s|[#%]$)"

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_SAMPLE_LINES, _SAMPLE_LETTERS = 200, 1 << 16


def suffix(path: Path) -> str:
    """The suffix that tells a file's format, in lower case: ".csv" for A.CSV.gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzip by any name."""
    try:
        limits.check("bytes", path.stat().st_size, path)
        content = path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the name.") from None
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}. Check the name.") from None
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        if len(content) * _DEFLATE_GAIN > limits.LIMITS["bytes"]:
            with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:  # Measured, and not kept.
                while file.read(1 << 22):
                    limits.check("bytes", file.tell(), f"Unpacked, {path}")
        return gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is cut off or damaged: {error}. Copy it again.") from None


def check_unpacked_size(archive: zipfile.ZipFile, path: Path) -> None:
    """Refuses an archive by its stated sizes, past which `zipfile` reads nothing."""
    size = sum(member.file_size for member in archive.infolist())
    limits.check("bytes", size, f"Unpacked, {path}")


def decode(content: bytes, path: Path, encoding: str | None = None) -> str:
    """Text from that encoding, or else from Unicode or Windows-1252. Lines end in newlines."""
    allowed = [encoding] if encoding else _ENCODINGS
    found = charset_normalizer.from_bytes(content, cp_isolation=allowed, threshold=math.inf)
    best = min(found, key=lambda match: match.encoding != "utf_8", default=None)
    text = str(best or "").rstrip("\0\x1a")
    is_garbled = best and best.encoding == "cp1252" and not encoding and best.chaos > _MOST_CHAOS
    if best is None or is_garbled or "\0" in text:
        raise InputError(
            f"{path} is not a text file, or not in {encoding or 'a usual encoding'}. Unpack it, "
            "save it as CSV in UTF-8, or name its own with --encoding."
        )
    if best.encoding == "cp1252" and not encoding:
        note(f"{path} is not UTF-8, so it was read as Windows-1252. --encoding names another.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


class Row(NamedTuple):
    """One record of a file.

    Attributes:
        line: Where it starts, counted from 1.
        cells: Its text, not yet stripped.
        is_comment: Whether it starts as a comment does. It may be data all the same.
    """

    line: int
    cells: list[str]
    is_comment: bool = False


def declared_separator(text: str) -> tuple[str | None, str]:
    """The separator that a first line such as Excel's `sep=;` gives, and the text without that."""
    declared = re.match(r'"?sep=(.)"?[,;]*\n', text, re.IGNORECASE)
    return (declared[1], text[declared.end() - 1 :]) if declared else (None, text)


def sniff(text: str) -> str:
    """The separator that CleverCSV finds among the first lines."""
    import clevercsv

    lines = (line.strip(" ") for line in text[:_SAMPLE_LETTERS].split("\n")[:_SAMPLE_LINES])
    kept = (line for line in lines if line and not re.match(COMMENT, line))
    sample = re.sub(" +", " ", "\n".join(kept))
    found = clevercsv.Detector().detect(sample, delimiters=[*"\t;|, "], method="consistency")
    return (found and found.delimiter) or ","


def check_lines(text: str, limit: str, path: Path) -> None:
    """Refuses too many "rows" or "edges" by counting lines, before any of them is split."""
    if text.count("\n") > limits.LIMITS[limit]:
        filled = re.sub(r'"[^"]*"', "q", text).split("\n")
        limits.check(limit, len(filled) - filled.count("") - 1, path)


def split(text: str, path: Path, separator: str) -> Iterator[Row]:
    """The rows of text whose lines end in newlines."""
    check_lines(text, "rows", path)
    lines, number = (match[0] for match in _LINE.finditer(text)), 0
    for line in lines:
        number += 1
        is_comment = line.lstrip()[:1] in "#%/" and bool(re.match(COMMENT, line))
        if separator == SPACES:
            line = " ".join(line.split())
            line = line if is_comment else line.partition(" # ")[0]
        if '"' not in line or is_comment:
            yield Row(number, line.split(separator), is_comment)
            continue
        # A quoted cell may go on over more lines. If it reaches the end, it was never closed.
        rest = itertools.chain([line], lines, ["\uffff"])
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True)
        try:
            if (cells := next(reader))[-1].endswith("\uffff"):
                raise csv.Error
        except csv.Error:
            raise InputError(f"{path}, line {number}: a quote is never closed. Close it.") from None
        yield Row(number, cells)
        number += reader.line_num - 1
