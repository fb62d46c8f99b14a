"""Where the table is in a delimited text file: its delimiter, its header and its first row."""

from __future__ import annotations

import csv
import io
import re
import statistics
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from rhohat.errors import InputError
from rhohat.samples.tables.number_text import MISSING, readings

# A comma comes last: in a file that has another delimiter, it is part of the numbers or the text.
_DELIMITERS = "\t;|,"
_NO_DELIMITER = "\x1f"
ROWS_EXAMINED = 300


@dataclass(frozen=True)
class Layout:
    delimiter: str
    lines_before: int
    """Lines before the first row of data."""
    names: list[str]
    """Columns without a header are named 1, 2, 3 and so on."""
    rows: list[list[str]]
    """The first rows of data."""

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.rows if column < len(row) and row[column] not in MISSING]

    @property
    def numeric(self) -> list[int]:
        return [column for column in range(len(self.names)) if _mostly_numbers(self.cells(column))]


def with_single_blanks(text: bytes) -> bytes:
    return re.sub(rb"(?m)^ | (?=\r?$)", b"", re.sub(rb"[ \t]+", b" ", text))


def same_name(first: str, second: str) -> bool:
    first, second = (unicodedata.normalize("NFC", name).casefold().replace("_", " ") for name in (first, second))
    return "".join(first.split()) == "".join(second.split())


def find_layout(head: str, wanted: Sequence[str], delimiter: str | None, header: bool | None) -> Layout:
    """From the start of a file. A row that holds a `wanted` name is its header."""
    first_line = head.partition("\n")[0].strip()
    stated = first_line[4:] if len(first_line) == 5 and first_line.startswith("sep=") else None  # As Excel reads it.
    delimiter = delimiter or stated or _find_delimiter(head, wanted)
    return layout_of(_split(head, delimiter)[1 if stated else 0 :], delimiter, wanted, header)


def is_enough_for_layout(head: str) -> bool:
    """Whether the last line has a number in it, and so is likely to be data."""
    return any(map(readings, re.split(r"[\s,;|\"]+", head.strip().rpartition("\n")[2])))


def layout_of(
    numbered: list[tuple[int, int, list[str]]], delimiter: str, wanted: Sequence[str], header: bool | None
) -> Layout:
    """From the rows that are not blank, each with the number of lines before it and through it."""
    if not numbered:
        raise InputError("it is empty. Pass a file with at least one row of data")
    rows = [cells for _, _, cells in numbered]
    width = statistics.mode(map(len, rows[len(rows) // 2 :]))
    first_data = _first_data_row(rows, width)
    at = None if header is False else _header_row(rows, first_data, width, wanted, bool(header))
    if at is None:
        names, lines_before = [], numbered[first_data][0]
    else:
        names, lines_before, first_data = rows[at], numbered[at][1], at + 1
        if len(names) == width - 1 and all(row[-1] for row in rows[first_data:]):
            raise InputError(
                f"its header has {len(names)} names and its rows {width} fields, so they cannot be matched. "
                "Name every column, or give --delimiter"
            )
    names = [name or str(number) for number, name in enumerate([*names, *[""] * width][:width], 1)]
    return Layout(delimiter, lines_before, names, rows[first_data:])


def _split(head: str, delimiter: str) -> list[tuple[int, int, list[str]]]:
    """The rows that are not blank, each with the number of lines before it and through it."""
    if delimiter == " ":  # Any run of blanks.
        head = with_single_blanks(head.encode()).decode()
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
    rows, before = [], 0
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            rows.append((before, reader.line_num, cells))
        before = reader.line_num
        if len(rows) == ROWS_EXAMINED:
            break
    return rows


def _find_delimiter(head: str, wanted: Sequence[str]) -> str:
    for delimiter in filter(head.__contains__, _DELIMITERS):
        rows = [cells for _, _, cells in _split(head, delimiter)]
        later = rows[len(rows) // 2 :]
        if delimiter == "," and _is_one_column_with_commas(head, rows, wanted):
            break
        if later and sum(len(row) > 1 for row in later) > len(later) / 2:
            return delimiter
    return " " if _is_aligned_by_blanks(head) else _NO_DELIMITER


def _is_aligned_by_blanks(head: str) -> bool:
    """Whether most lines are several fields and no single value, such as 1 500 or a date with its time."""
    lines = [cells[0] for _, _, cells in _split(head, _NO_DELIMITER)]
    later = lines[len(lines) // 2 :]
    fitting = [line for line in later if sum(bool(readings(cell)) for cell in line.split()) > 1 and not readings(line)]
    return len(fitting) > len(later) / 2 and len({len(line.split()) for line in fitting}) == 1


def _is_one_column_with_commas(head: str, rows: list[list[str]], wanted: Sequence[str]) -> bool:
    """Whether each line is one number, such as 3,6, under a header of one name."""
    lines = [cells[0] for _, _, cells in _split(head, _NO_DELIMITER)]
    first = next((i for i, line in enumerate(lines) if readings(line)), 0)
    named = first > 0 and (len(rows[first - 1]) == 1 or any(same_name(lines[first - 1], name) for name in wanted))
    return named and _mostly_numbers([line for line in lines[first:] if line not in MISSING])


def _mostly_numbers(cells: Sequence[str]) -> bool:
    return sum(bool(readings(cell)) for cell in cells) > len(cells) / 2 - (len(cells) == 2) and bool(cells)


def _first_data_row(rows: list[list[str]], width: int) -> int:
    """The first row with values, and no text, in the columns that hold numbers further down."""
    later = Layout("", 0, [""] * width, rows[len(rows) // 2 :])
    if not (numeric := later.numeric):
        return min(1, len(rows) - 1) if not rows[0][0][:1].isdigit() else 0
    for number, row in enumerate(rows):
        cells = [row[column] for column in numeric] if len(row) == width else []
        if any(cells) and all(cell in MISSING or readings(cell) for cell in cells):
            return number
    return len(rows) // 2


def _header_row(rows: list[list[str]], first_data: int, width: int, wanted: Sequence[str], stated: bool) -> int | None:
    def filled(number: int) -> int:
        return sum(map(bool, rows[number]))

    def is_wanted(cell: str, number: int) -> bool:
        """A header of numbers, such as years, looks like the first row of data."""
        possible = number < first_data or not readings(cell) or (number == first_data and _is_no_position(cell, width))
        return possible and any(same_name(cell, name) for name in wanted)

    named = [number for number, row in enumerate(rows) if any(is_wanted(cell, number) for cell in row)]
    named = [number for number in named if number <= first_data] or named[:1]
    if named:
        return max(reversed(named), key=filled)
    if not first_data:
        return 0 if stated else None
    if width == 1 and first_data > 1:
        raise InputError(f"any of its first {first_data} rows could be the header. Name the column with -c")
    fullest = max(range(first_data), key=filled)
    is_title = filled(fullest) == 1 and width > 1 and rows[fullest][0]
    return None if is_title and not stated else fullest


def _is_no_position(name: str, width: int) -> bool:
    return not (name.isdecimal() and 1 <= int(name) <= width)
