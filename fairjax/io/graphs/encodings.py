"""A private file's text. Its encoding is declared, since a guess would let one byte change all."""

import codecs
import re
from pathlib import Path

from fairjax.errors import InputError
from fairjax.io.graphs.flags import UndeclaredError

_MARKS = {
    b"\xff\xfe\0\0": "utf-32",
    b"\0\0\xfe\xff": "utf-32",
    b"\xff\xfe": "utf-16",
    b"\xfe\xff": "utf-16",
}
_STATEFUL = ("iso2022", "utf-7", "hz")  # In these, an escape in one row holds for the next.


def decode(content: bytes, path: Path, encoding: str | None) -> str:
    """By the flag, a byte-order mark or an XML declaration, or else as UTF-8. Lines end in \\n."""
    marked = next((name for mark, name in _MARKS.items() if content.startswith(mark)), None)
    stated = re.match(rb"<\?xml[^>]*encoding=[\"'](?!(?i:utf))([\w-]+)", content)
    name = encoding or marked or (stated[1].decode() if stated else "utf-8")
    try:
        if codecs.lookup(name).name.startswith(_STATEFUL):
            raise LookupError
        text = content.decode(name).rstrip("\0\x1a")
    except LookupError:
        raise InputError(f"fairjax reads no encoding {name!r}. Give one such as cp1252.") from None
    except UnicodeError as error:
        line = len(content[: getattr(error, "start", 0) + 1].splitlines())
        reason = f"{path}, line {line}, is not in {name}."
        if name != "utf-8" or not content.decode(errors="ignore").isascii():
            raise InputError(
                f"{reason} Mend the line, or name the file's own with --encoding."
            ) from None
        reason += " Perhaps it is in Windows-1252 (else name another encoding)."
        raise UndeclaredError(reason, is_evident=True, encoding="cp1252") from None
    # Under a true mark, the separators and line ends of the later rows have zero bytes.
    if "\0" in text or (marked and b"\0" not in (content.partition(b"\n")[2] or b"\0")):
        raise InputError(
            f"{path} is not a text file, or not in {name}. Unpack it, save it as CSV in UTF-8, or "
            "give --encoding, such as utf-16-le."
        )
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
