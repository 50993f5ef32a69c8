"""Numbers as people and spreadsheets write them, with either decimal mark."""

import re
from collections.abc import Iterable

_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{mark} '\xa0\u202f]\d{{3}})+") for mark in ",."
}


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark that a column shows itself to use, if any: 1,5 does, and 1,500 does not."""
    for text in texts:
        mark = "," if text.rfind(",") > text.rfind(".") else "."
        if mark in text and not _GROUPED[mark].fullmatch(text):
            return mark
        if text.count(mark) > 1:
            return "." if mark == "," else ","
    return None


def parse(text: str, mark: str | None) -> float:
    """A number from a column with the given `decimal_mark`. With none, a point is decimal."""
    if mark is None and "," in text:
        raise ValueError(
            f"{text!r} could be {text.replace(',', '')} or {text.replace(',', '.')}. Write the one "
            "that you mean"
        )
    mark, separator = (",", ".") if mark == "," else (".", ",")
    whole, point, fraction = text.partition(mark)
    if not whole.isdecimal() and _GROUPED[separator].fullmatch(whole):
        whole = re.sub(r"[^\d+-]", "", whole)
    try:
        if separator not in whole:
            return float(whole + "." * len(point) + fraction)
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a number. Write all of its column like 1234{mark}5")
