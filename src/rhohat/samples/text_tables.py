"""CSV and its relatives. Arrow parses; nothing is guessed that could change a number."""

from __future__ import annotations

import codecs
import csv
import io
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from rhohat.errors import InputError
from rhohat.samples.number_text import GROUP_MARKS, MISSING, number_pattern, readings, revealed_decimal
from rhohat.samples.text_layout import find_layout

LONGEST_LINE = 2**20

_SUMMARY_LABELS = ("total", "totals", "grand total", "sum", "mean", "average")


@dataclass(frozen=True)
class TextFormat:
    """What the caller states about a text file. None leaves it to be found from the file."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    date_format: str | None = None


class TextTable:
    def __init__(self, path: Path, wanted: Sequence[str], stated: TextFormat) -> None:
        self._path, self._stated = path, stated
        if stated.decimal not in (None, ".", ","):
            raise InputError("--decimal must be a point or a comma")
        delimiter = "\t" if stated.delimiter in ("\\t", "tab") else stated.delimiter
        if delimiter is not None and not (len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n'):
            raise InputError("--delimiter must be one ASCII character, or 'tab'")
        with self._text() as text:
            head = text.read(LONGEST_LINE)
        if "\0" in head:
            raise InputError("it is binary, or text in an encoding such as UTF-16. For text, give --encoding")
        if len(head) == LONGEST_LINE:
            head = head[: max(head.rfind("\n"), head.rfind("\r"), 0)]
            if not head:
                raise InputError(f"its first line is over {LONGEST_LINE:,} characters long. Put each sample on a line")
        self._layout = find_layout(head, wanted, delimiter, stated.header)
        self.names = self._layout.names
        self.numeric = self._layout.numeric

    def read(self, columns: Sequence[int]) -> list[Any]:
        """The columns as numbers, booleans or times."""
        try:
            # Plain numbers need no second look, and are the common case.
            plain = all(self._decimal(column, self._layout.cells(column)) == "." for column in columns)
            arrays = self._parse(columns, pa.float64()) if plain else None
        except (pa.ArrowInvalid, InputError):
            arrays = None
        if arrays is None:
            arrays = [
                self._convert(column, text) for column, text in zip(columns, self._parse_text(columns), strict=True)
            ]
        self._refuse_summary_row()
        return self._without_blank_rows(arrays)

    def _text(self) -> io.TextIOWrapper:
        encoding = self._stated.encoding
        encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        return io.TextIOWrapper(pa.input_stream(self._path), encoding=encoding, newline="")

    def _parse(self, columns: Sequence[int], kind: Any) -> list[Any]:
        names = [str(column) for column in range(len(self.names))]
        chosen = [names[column] for column in columns]
        table = pyarrow.csv.read_csv(
            self._path,
            pyarrow.csv.ReadOptions(
                skip_rows=self._layout.lines_before,
                column_names=names,
                encoding=self._stated.encoding,
                block_size=4 * LONGEST_LINE,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._layout.delimiter,
                newlines_in_values=len(self.numeric) < len(names),
                invalid_row_handler=lambda row: "error" if row.text.strip(" \t" + self._layout.delimiter) else "skip",
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=chosen, column_types=dict.fromkeys(chosen, kind), null_values=MISSING
            ),
        )
        return table.columns

    def _parse_text(self, columns: Sequence[int]) -> list[Any]:
        import pyarrow.compute as pc

        try:
            return [pc.utf8_trim_whitespace(column) for column in self._parse(columns, pa.string())]
        except pa.ArrowInvalid:
            rows = 0
            for rows, (line, row) in enumerate(self._numbered_rows(), 1):  # noqa: B007
                if len(row) != len(self.names):
                    raise InputError(
                        f"line {line} has {len(row)} fields, and the table {len(self.names)}. "
                        "Correct that line, or give --delimiter"
                    ) from None
            if not rows:
                raise InputError("it has a header but no data. Pass a file with at least one row") from None
            raise

    def _numbered_rows(self) -> Iterator[tuple[int, list[str]]]:
        """The rows as Arrow sees them, with their lines. Slow, and only for error messages."""
        before = self._layout.lines_before
        with self._text() as text:
            reader = csv.reader(itertools.islice(text, before, None), delimiter=self._layout.delimiter)
            for row in reader:
                if row and (len(row) == len(self.names) or any(cell.strip() for cell in row)):
                    yield before + reader.line_num, row

    def _decimal(self, column: int, cells: list[str]) -> str:
        """From the column itself if it tells, and otherwise from the rest of the file."""
        everything = (cell for row in self._layout.rows for cell in row)
        decimal = self._stated.decimal or revealed_decimal(cells) or revealed_decimal(everything)
        marks = ".," if self._layout.delimiter == ";" else ","
        doubtful = next((cell for cell in cells if any(mark in cell for mark in marks) and readings(cell)), None)
        if decimal is None and doubtful is not None:
            raise InputError(
                f"in column {self.names[column]!r}, {doubtful!r} could have a decimal mark or a thousands "
                "separator. Give --decimal . or --decimal ,"
            )
        return decimal or "."

    def _convert(self, column: int, text: Any) -> Any:
        import pyarrow.compute as pc

        text = pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)
        if column not in self.numeric and (other := self._as_flags_or_times(column, text)) is not None:
            return other
        marked = text.filter(pc.match_substring_regex(text, "[.,]"))
        telling = marked.filter(pc.invert(pc.match_substring_regex(marked, r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$")))
        decimal = self._decimal(column, telling[:1000].to_pylist() + marked[:1].to_pylist())
        self._require(column, text, pc.match_substring_regex(text, number_pattern(decimal)), "a number")
        text = pc.replace_substring_regex(text, f"[{',' if decimal == '.' else '.'}{GROUP_MARKS}]|^\\+", "")
        return pc.replace_substring(pc.replace_substring(text, "−", "-"), decimal, ".").cast(pa.float64())

    def _as_flags_or_times(self, column: int, text: Any) -> Any:
        import pyarrow.compute as pc

        if self._stated.date_format:
            times = pc.strptime(text, self._stated.date_format, "us", error_is_null=True)
            self._require(column, text, pc.or_(pc.is_valid(times), pc.is_null(text)), "a date of that format")
            return times
        for kind in (
            pa.bool_(),
            pa.timestamp("us"),
            pa.timestamp("ns"),
            pa.timestamp("us", "UTC"),
            pa.timestamp("ns", "UTC"),
        ):
            try:
                return text.cast(kind)
            except pa.ArrowInvalid:
                continue
        is_date = pc.match_substring_regex(text, r"^\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}\b")
        if pc.mean(is_date.cast(pa.int8())).as_py() > 0.5:
            self._require(column, text, is_date, "a date")
            raise InputError(
                f"column {self.names[column]!r} holds dates such as {text.drop_null()[0].as_py()!r:.40} that are "
                "not all in ISO 8601, so day and month could be confused. Give --date-format, such as %d/%m/%Y"
            )
        return None

    def _require(self, column: int, text: Any, valid: Any, what: str) -> None:
        import pyarrow.compute as pc

        if (row := pc.index(valid, False).as_py()) >= 0:
            line, _ = next(itertools.islice(self._numbered_rows(), row, None))
            raise InputError(
                f"line {line} has {text[row].as_py()!r:.60} in column {self.names[column]!r}, which is not {what}. "
                "Correct it, or leave the cell empty if it is missing"
            )

    def _refuse_summary_row(self) -> None:
        """A spreadsheet's closing total would pass for one more sample."""
        if not self._layout.rows or len(self.numeric) == len(self.names):
            return
        with self._path.open("rb") as file:
            file.seek(max(self._path.stat().st_size - 4096, 0) & -4)
            lines = file.read().decode(self._stated.encoding, errors="replace").splitlines()
        labels = [
            line.partition(self._layout.delimiter)[0].strip('" :').casefold() for line in lines if line.strip(" ,;\t")
        ]
        if len(labels) > 2 and labels[-1] in _SUMMARY_LABELS and labels.count(labels[-1]) == 1:
            raise InputError(
                f"its last row is labelled {labels[-1]!r}, so it is a summary and no sample. Delete that row"
            )

    def _without_blank_rows(self, arrays: list[Any]) -> list[Any]:
        """A row of nothing but delimiters is no missing sample."""
        if len(self.names) == 1 or not all(array.null_count for array in arrays):
            return arrays
        import pyarrow.compute as pc

        lengths = [pc.binary_length(column) for column in self._parse(range(len(self.names)), pa.binary())]
        filled = pc.greater(pc.max_element_wise(*lengths), 0)
        return [array.filter(filled) for array in arrays]
