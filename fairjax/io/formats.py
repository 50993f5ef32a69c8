"""Tells a table's format by its content, and names the formats that are not read."""

import re
from pathlib import Path

from fairjax.errors import InputError
from fairjax.io import parquet, text

# The formats of SPSS, Stata and SAS, by their names in pyreadstat.
STATISTICS = ("sav", "por", "dta", "xport", "sas7bdat")

# Regular expressions for the first bytes of each format.
_SIGNATURES = {
    parquet.MAGIC: "parquet",
    text.ZIP_MAGIC: "workbook",
    rb"\$FL[23]": "sav",
    rb"(?s).{40}ASCII SPSS PORT FILE": "por",
    rb"<stata_dta>": "dta",
    rb"HEADER RECORD\*": "xport",
    rb'(\xef\xbb\xbf)?\s*\[?\s*\{\s*"': "json",
}
_SUFFIXES = {".dta": "dta", ".sas7bdat": "sas7bdat", ".por": "por", ".jsonl": "json"}
# The first bytes of each format that is not read, and what to tell the user.
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as .xlsx or CSV",
    b"\x80\x04\x95": "a pickle, which is unsafe to load. Save it as CSV or Parquet",
    b"\x80\x05\x95": "a pickle, which is unsafe to load. Save it as CSV or Parquet",
    b"\x93NUMPY": "a NumPy array. Save it as CSV, or load it in Python",
    b"@relation": "Weka's ARFF. Save it as CSV",
    b"RDX": "R's data. Save it as CSV or Parquet",
    b"X\n\0\0\0": "R's data. Save it as CSV or Parquet",
    b"ARROW1": "a Feather file. Save it as CSV or Parquet",
}


def refuse_unreadable(content: bytes, path: Path) -> None:
    """Refuses a file in a known format that is not read, and names the format.

    Args:
        content: The file's bytes, unpacked.
        path: The file, for messages.
    """
    # ARFF may start with comments, and writes its keyword in any case.
    head = re.sub(rb"(?i)\A(\s*%.*\n)*\s*@relation", b"@relation", content[: 1 << 16])
    for signature, description in _UNREADABLE.items():
        if head.startswith(signature):
            raise InputError(f"{path} is {description}.")


def detect(content: bytes, path: Path) -> str:
    """Tells a table's format by its first bytes, or else by its suffix.

    Args:
        content: The file's bytes, unpacked.
        path: The file.

    Returns:
        One of `STATISTICS`, or "parquet", "workbook", "json" or "delimited".

    Raises:
        InputError: If the format is known, and is not read.
    """
    refuse_unreadable(content, path)
    for signature, file_format in _SIGNATURES.items():
        if re.match(signature, content):
            return file_format
    return _SUFFIXES.get(text.suffix(path), "delimited")
