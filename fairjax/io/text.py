"""A user's file as bytes or as text, packed or not."""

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

_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_32"]
_MOST_CHAOS = 0.9  # Cyrillic or Greek that is taken for Windows-1252 has more.
_DEFLATE_GAIN = 1100  # No gzip stream unpacks to more than this many times its size.

_BYTE_ORDER_MARKS = {
    b"\xff\xfe\0\0": "utf-32",
    b"\0\0\xfe\xff": "utf-32",
    b"\xff\xfe": "utf-16",
    b"\xfe\xff": "utf-16",
}
_STATEFUL = ("iso2022", "utf-7", "hz")  # In these, an escape in one row holds for the next.

ZIP = b"PK\x03\x04"


def suffix(path: Path) -> str:
    """The suffix that tells a file's format, in lower case: ".csv" for A.CSV.gz."""
    return Path(path.name.lower().removesuffix(".gz").removesuffix(".zip")).suffix


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzip by any name, or a zip archive of one file."""
    try:
        limits.check("bytes", path.stat().st_size, path)
        content = path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the name.") from None
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}. Check the name.") from None
    if content.startswith(ZIP):
        return _only_member(content, path)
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


def _only_member(content: bytes, path: Path) -> bytes:
    """A workbook is a zip archive too, and stays as it is."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_unpacked_size(archive, path)
            names = [member.filename for member in archive.infolist() if not member.is_dir()]
            if {"[Content_Types].xml", "mimetype"} & {*names}:
                return content
            names = [name for name in names if not is_hidden(PurePosixPath(name))]
            if len(names) != 1:
                raise InputError(
                    f"{path} is a zip archive of {len(names)} files ({listing(names, 3)}). Unpack "
                    "it, and name the one to read."
                )
            return archive.read(names[0])
    except InputError:
        raise
    except (zipfile.BadZipFile, OSError, EOFError, RuntimeError, ValueError, zlib.error) as error:
        raise InputError(
            f"{path} is cut off, damaged or locked: {error}. Copy it again, or unpack it."
        ) from None


def is_hidden(name: PurePosixPath) -> bool:
    """Whether this is a file that a system keeps for itself beside the user's."""
    return any(part.startswith(".") or part == "__MACOSX" for part in name.parts)


def check_unpacked_size(archive: zipfile.ZipFile, path: Path) -> None:
    """Refuses an archive by its stated sizes, past which `zipfile` reads nothing."""
    size = sum(member.file_size for member in archive.infolist())
    limits.check("bytes", size, f"Unpacked, {path}")


def decode(content: bytes, path: Path, encoding: str | None = None) -> str:
    """Text from that encoding, or else from Unicode or Windows-1252. Lines end in newlines."""
    if encoding:
        return decode_as_declared(content, path, encoding, is_private=False)
    matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
    best = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    text = str(best or "").rstrip("\0\x1a")
    is_garbled = best and best.encoding == "cp1252" and best.chaos > _MOST_CHAOS
    if best is None or is_garbled or "\0" in text:
        raise InputError(
            f"{path} is not a text file, or not in a usual encoding. Unpack it, save it as CSV in "
            "UTF-8, or name its own with --encoding."
        )
    if best.encoding == "cp1252":
        note(f"{path} is not UTF-8, so it was read as Windows-1252. --encoding names another.")
    return _with_newlines(text)


class NotUnicodeError(InputError):
    """A file that declares no encoding is ASCII but for some bytes, which are no UTF-8."""


def decode_as_declared(
    content: bytes, path: Path, encoding: str | None, is_private: bool = True
) -> str:
    """By the flag, a byte-order mark or an XML declaration, or else as UTF-8. Lines end in \\n.

    A guess would let one byte change how all others are read.
    """
    marked = next((n for mark, n in _BYTE_ORDER_MARKS.items() if content.startswith(mark)), None)
    stated = re.match(rb"<\?xml[^>]*encoding=[\"'](?!(?i:utf))([\w-]+)", content)
    name = encoding or marked or (stated[1].decode() if stated else "utf-8")
    try:
        if codecs.lookup(name).name.startswith(_STATEFUL) and is_private:
            raise LookupError
        decoded = content.decode(name).rstrip("\0\x1a")
    except LookupError:
        raise InputError(f"fairjax reads no encoding {name!r}. Give one such as cp1252.") from None
    except UnicodeError as error:
        line = len(content[: getattr(error, "start", 0) + 1].splitlines())
        reason = f"{path}, line {line}, is not in {name}."
        if name != "utf-8" or not content.decode(errors="ignore").isascii():
            raise InputError(
                f"{reason} Mend the line, or name the file's own with --encoding."
            ) from None
        raise NotUnicodeError(
            f"{reason} Perhaps it is in Windows-1252 (else name another encoding)."
        ) from None
    # Under a true mark, the separators and line ends of the later rows have zero bytes.
    if "\0" in decoded or (marked and b"\0" not in (content.partition(b"\n")[2] or b"\0")):
        raise InputError(
            f"{path} is not a text file, or not in {name}. Unpack it, save it as CSV in UTF-8, or "
            "give --encoding, such as utf-16-le."
        )
    return _with_newlines(decoded)


def _with_newlines(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
