"""Numbers as people write them, in either decimal style."""

from __future__ import annotations

import re
from collections.abc import Iterable

MISSING = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "None", "#N/A", "<NA>", "NaT")

GROUP_MARKS = " \u00a0\u202f'\u2019"
"""What may separate thousands, besides the one of point and comma that is not the decimal mark."""
FULL_WIDTH = str.maketrans("０１２３４５６７８９．，＋－", "0123456789.,+-")


def number_pattern(decimal: str) -> str:
    """A regular expression that both Python and Arrow understand."""
    group = "," if decimal == "." else "."
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}{GROUP_MARKS}]\d{{3}})+|[1-9]\d?(?:[{group}]\d{{2}})+[{group}]\d{{3}})"
    return rf"^[-+−]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))$"


_PATTERNS = {decimal: re.compile(number_pattern(decimal), re.ASCII) for decimal in ".,"}


def readings(cell: str) -> set[str]:
    """The decimal marks with which the cell is a number."""
    return {decimal for decimal, pattern in _PATTERNS.items() if pattern.match(cell.translate(FULL_WIDTH))}


def revealed_decimal(cells: Iterable[str]) -> str | None:
    """The decimal mark that more cells can only be read with, if any."""
    votes = [marks.pop() for cell in cells if ("." in cell or "," in cell) and len(marks := readings(cell)) == 1]
    return max(".,", key=votes.count) if votes else None
