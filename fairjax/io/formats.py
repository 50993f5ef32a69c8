"""Tells a table's format by its content, and names those that are not read."""

import re
from pathlib import Path

from fairjax.errors import InputError
from fairjax.io import parquet, text

# By their names in pyreadstat.
STATISTICS = ("sav", "por", "dta", "xport", "sas7bdat")

_OPENINGS = {
    parquet.MAGIC: "parquet",
    text.ZIP: "workbook",
    rb"\$FL[23]": "sav",
    rb"(?s).{40}ASCII SPSS PORT FILE": "por",
    rb"<stata_dta>": "dta",
    rb"HEADER RECORD\*": "xport",
    rb'(\xef\xbb\xbf)?\s*\[?\s*\{\s*"': "json",
}
_SUFFIXES = {".dta": "dta", ".sas7bdat": "sas7bdat", ".por": "por", ".jsonl": "json"}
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
    """Names a format that is not read."""
    head = re.sub(rb"(?i)\A(\s*%.*\n)*\s*@relation", b"@relation", content[: 1 << 16])
    for start, kind in _UNREADABLE.items():
        if head.startswith(start):
            raise InputError(f"{path} is {kind}.")


def of(content: bytes, path: Path) -> str:
    """One of `STATISTICS`, or "parquet", "workbook", "json" or "delimited"."""
    refuse_unreadable(content, path)
    known = (name for opening, name in _OPENINGS.items() if re.match(opening, content))
    return next(known, _SUFFIXES.get(text.suffix(path), "delimited"))
