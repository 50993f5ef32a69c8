"""Reads a table from JSON Lines, or from one JSON array of records."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from fairjax.errors import InputError
from fairjax.io import delimited
from fairjax.schema import containers


def read(text: str, path: Path, first_line: int = 1) -> pd.DataFrame:
    """Parses JSON records into a table.

    Args:
        text: The file's text: a record on each line, or one array of records.
        path: The file, for messages.
        first_line: The number of the text's first line in the file.

    Returns:
        A row for each record. Each value keeps the type that it is written in.

    Raises:
        InputError: If the text is not valid JSON, or holds values that are not records.
    """
    delimited.check_lines(text, "rows", path)
    is_array = text.lstrip().startswith("[")
    documents = [text] if is_array else text.split("\n")
    records = []
    for line_number, document in enumerate(documents, first_line):
        if document.strip():
            parsed = _parse(document, path, line_number)
            records += parsed if isinstance(parsed, list) else [parsed]
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{path} holds JSON values that are no records. Write one on each line.")
    return containers.from_records(records)


def _parse(document: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(document)
    except (ValueError, RecursionError) as error:
        bad_line = first_line + getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", error)
        raise InputError(
            f"{path}, line {bad_line}, is no whole JSON record: {cause}. Write one on each line."
        ) from None
