"""Reads a user's file as bytes, unpacking it if need be, and decodes bytes as text."""

import codecs
import gzip
import io
import math
import re
import zipfile
import zlib
from pathlib import Path, PurePosixPath

import charset_normalizer

from fairjax import limits
from fairjax.errors import InputError, listing, note

ZIP_MAGIC = b"PK\x03\x04"

GZIP_MAGIC = b"\x1f\x8b"
_MAX_GZIP_RATIO = 1100  # No gzip stream unpacks to more than this many times its size.
_CHUNK_BYTES = 1 << 22
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}  # Of Office and of OpenDocument files.

_GUESSED_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_32"]
# "Chaos" is charset_normalizer's measure of garbled text. Cyrillic or Greek that is decoded as
# Windows-1252 scores above this.
_MAX_CHAOS = 0.9
# The mark of little-endian UTF-32 starts with the mark of UTF-16, so it must be tried first.
_BYTE_ORDER_MARKS = {
    b"\xff\xfe\0\0": "utf-32",
    b"\0\0\xfe\xff": "utf-32",
    b"\xff\xfe": "utf-16",
    b"\xfe\xff": "utf-16",
}
# In these encodings, an escape sequence in one row changes how the next row is decoded.
_STATEFUL_ENCODINGS = ("iso2022", "utf-7", "hz")
_END_PADDING = "\0\x1a"  # Zero bytes, and the end-of-file mark of DOS.


class NotUnicodeError(InputError):
    """A file declares no encoding, and is ASCII apart from some bytes that are not valid UTF-8."""


def suffix(path: Path) -> str:
    """The suffix that tells a file's format, in lower case: ".csv" for A.CSV.gz."""
    unpacked_name = path.name.lower().removesuffix(".gz").removesuffix(".zip")
    return Path(unpacked_name).suffix


def read_bytes(path: Path) -> bytes:
    """Reads a file, and unpacks it if it is gzipped or is a zip archive of one file.

    Args:
        path: The file. Its first bytes tell whether it is packed, whatever its name.

    Returns:
        The unpacked content. A workbook, which is a zip archive too, is returned as it is.

    Raises:
        InputError: If the file is missing, damaged or too large, or is an archive of several files.
    """
    try:
        limits.check("bytes", path.stat().st_size, path)
        content = path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the name.") from None
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}. Check the name.") from None
    if content.startswith(ZIP_MAGIC):
        return _unzip(content, path)
    if content.startswith(GZIP_MAGIC):
        return _gunzip(content, path)
    return content


def _gunzip(content: bytes, path: Path) -> bytes:
    try:
        if len(content) * _MAX_GZIP_RATIO > limits.LIMITS["bytes"]:
            # The stream could unpack past the limit, so measure it first without storing it.
            with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
                while file.read(_CHUNK_BYTES):
                    limits.check("bytes", file.tell(), f"Unpacked, {path}")
        return gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise damaged(path, error) from None


def damaged(path: Path, error: Exception) -> InputError:
    """Words the refusal of a gzipped file that can't be unpacked."""
    return InputError(f"{path} is cut off or damaged: {error}. Copy it again.")


def _unzip(content: bytes, path: Path) -> bytes:
    """The only visible file in a zip archive, or the archive itself if it is a workbook."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            # The stated sizes can be trusted, since `zipfile` reads nothing past them.
            size = sum(member.file_size for member in archive.infolist())
            limits.check("bytes", size, f"Unpacked, {path}")
            names = [member.filename for member in archive.infolist() if not member.is_dir()]
            if _WORKBOOK_MEMBERS.intersection(names):
                return content
            visible = [name for name in names if not is_hidden(PurePosixPath(name))]
            if len(visible) != 1:
                raise InputError(
                    f"{path} is a zip archive of {len(visible)} files ({listing(visible, 3)}). "
                    "Unpack it, and name the one to read."
                )
            return archive.read(visible[0])
    except InputError:  # It is a ValueError, which the next clause would reword.
        raise
    except (zipfile.BadZipFile, OSError, EOFError, RuntimeError, ValueError, zlib.error) as error:
        raise InputError(
            f"{path} is cut off, damaged or locked: {error}. Copy it again, or unpack it."
        ) from None


def is_hidden(name: PurePosixPath) -> bool:
    """Whether a path is one that an operating system adds for itself, such as .DS_Store."""
    return any(part.startswith(".") or part == "__MACOSX" for part in name.parts)


def decode(content: bytes, path: Path, encoding: str | None = None) -> str:
    """Decodes a file that is not private, guessing its encoding unless one is named.

    Args:
        content: The file's bytes.
        path: The file, for messages.
        encoding: The user's choice. By default, a form of Unicode or Windows-1252 is guessed.

    Returns:
        The text, with a plain newline for each kind of line ending.

    Raises:
        InputError: If the bytes are not text in any of those encodings.
    """
    if encoding:
        return decode_as_declared(content, path, encoding, is_private=False)
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=_GUESSED_ENCODINGS, threshold=math.inf
    )
    # UTF-8 wins whenever it is valid. Otherwise the first match is the likeliest.
    best = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    text = str(best or "").rstrip(_END_PADDING)
    is_garbled = best and best.encoding == "cp1252" and best.chaos > _MAX_CHAOS
    if best is None or is_garbled or "\0" in text:
        raise InputError(
            f"{path} is not a text file, or not in a usual encoding. Unpack it, save it as CSV in "
            "UTF-8, or name its own with --encoding."
        )
    if best.encoding == "cp1252":
        note(f"{path} is not UTF-8, so it was read as Windows-1252. --encoding names another.")
    return _normalize(text)


def decode_as_declared(
    content: bytes, path: Path, encoding: str | None, is_private: bool = True
) -> str:
    """Decodes a file without guessing, since a guess lets one byte change how all others are read.

    Args:
        content: The file's bytes.
        path: The file, for messages.
        encoding: The user's choice. By default, the encoding that a byte-order mark or an XML
            declaration gives, or else UTF-8.
        is_private: Whether to refuse the encodings in which one row can affect the next.

    Returns:
        The text, with a plain newline for each kind of line ending.

    Raises:
        NotUnicodeError: If the file was taken for UTF-8, and could well be in Windows-1252.
        InputError: If the encoding is unknown, or the bytes are not text in it.
    """
    marked_encoding = _encoding_from_mark(content)
    encoding = encoding or marked_encoding or _encoding_from_xml(content) or "utf-8"
    try:
        is_stateful = codecs.lookup(encoding).name.startswith(_STATEFUL_ENCODINGS)
        if is_stateful and is_private:
            raise LookupError
        text = content.decode(encoding).rstrip(_END_PADDING)
    except LookupError:
        raise InputError(
            f"fairjax reads no encoding {encoding!r}. Give one such as cp1252."
        ) from None
    except UnicodeError as error:
        raise _decoding_error(error, content, path, encoding) from None

    # One more row at the top could start with the bytes of a mark. In true UTF-16 or UTF-32, the
    # separators and line endings of the later rows have zero bytes.
    later_rows = content.partition(b"\n")[2]
    is_false_mark = marked_encoding and later_rows and b"\0" not in later_rows
    if "\0" in text or is_false_mark:
        raise InputError(
            f"{path} is not a text file, or not in {encoding}. Unpack it, save it as CSV in UTF-8, "
            "or give --encoding, such as utf-16-le."
        )
    return _normalize(text)


def _encoding_from_mark(content: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return encoding
    return None


def _encoding_from_xml(content: bytes) -> str | None:
    """The encoding in an XML declaration, unless it is a form of UTF, which the bytes decide."""
    declaration = re.match(rb"<\?xml[^>]*encoding=[\"'](?!(?i:utf))([\w-]+)", content)
    return declaration[1].decode() if declaration else None


def _decoding_error(error: UnicodeError, content: bytes, path: Path, encoding: str) -> InputError:
    """The refusal of a file that is not in `encoding`, which names the first bad line."""
    bad_byte = getattr(error, "start", 0)
    line = len(content[: bad_byte + 1].splitlines())
    reason = f"{path}, line {line}, is not in {encoding}."
    # A file that has valid UTF-8 elsewhere is mixed, and Windows-1252 would garble that part.
    if encoding == "utf-8" and content.decode(errors="ignore").isascii():
        return NotUnicodeError(
            f"{reason} Perhaps it is in Windows-1252 (else name another encoding)."
        )
    return InputError(f"{reason} Mend the line, or name the file's own with --encoding.")


def _normalize(text: str) -> str:
    """Drops a byte-order mark, and writes each kind of line ending as a plain newline."""
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
