"""CSV and its relatives, a block of lines at a time. Arrow parses."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.csv

from rhohat.errors import InputError
from rhohat.samples.tables.cells import TextColumn, as_label_text, refuse_summary_row
from rhohat.samples.tables.format import TableFormat
from rhohat.samples.tables.layout import find_layout, is_enough_for_layout, with_single_blanks
from rhohat.samples.tables.lines import LONGEST_LINE, count_lines
from rhohat.samples.tables.number_text import MISSING, revealed_decimal

_HEAD_BYTES = 2**17
_TAIL_BYTES = 4096
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n|$)")


class TextTable:
    def __init__(self, blocks: Iterator[bytes], wanted: Sequence[str], stated: TableFormat, live: bool = False) -> None:
        """A `live` table is laid out from its first few lines, since the next may be long in coming."""
        first, blocks = b"", map(_without_fences, blocks)
        for block in blocks:
            first += block
            if len(first) >= _HEAD_BYTES or (live and not block and is_enough_for_layout(_head_of(first))):
                break
        self._layout = layout = find_layout(_head_of(first), wanted, stated.delimiter, stated.header)
        self.names, self.numeric = layout.names, layout.numeric
        start = next(itertools.islice(_LINE.finditer(first), layout.lines_before, None)).start()
        self._blocks = itertools.chain([first[start:]], blocks)
        self._stated, self._live, self._lines_before = stated, live, layout.lines_before
        self._delimiter = layout.delimiter

    def batches(self, columns: Sequence[int], label: int | None) -> Iterator[list[Any]]:
        readers, tail = [self._reader(column) for column in columns], b""
        for block in self._blocks:
            tail = (tail + block[-_TAIL_BYTES:])[-_TAIL_BYTES:]
            if self._delimiter == " ":
                block = with_single_blanks(block)
            try:
                yield self._batch(block, columns, readers, label)
            except InputError:
                self._refuse_summary_row(tail)
                raise
            self._lines_before += count_lines(block)
        if not self._live:
            self._refuse_summary_row(tail)

    def _reader(self, column: int) -> TextColumn:
        marks = ".," if self._delimiter == ";" else ","
        reader = TextColumn(self.names[column], self._stated, column in self.numeric, marks)
        reader.notice(self._layout.cells(column))
        reader.usual_decimal = revealed_decimal(cell for row in self._layout.rows for cell in row)
        return reader

    def _batch(self, block: bytes, columns: Sequence[int], readers: list[TextColumn], label: int | None) -> list[Any]:
        def place(row: int) -> str:
            return f"line {next(itertools.islice(self._numbered_rows(block), row, None))[0]}"

        if b'"' in block and block.count(b'"') % 2:
            self._check_quotes(block)
        arrays = self._plain_numbers(block, columns, readers)
        if arrays is None:
            arrays = [
                own.converted(text, place) for own, text in zip(readers, self._texts(block, columns), strict=True)
            ]
        if label is not None:
            arrays.append(as_label_text(self._texts(block, [label])[0]))
        return self._without_blank_rows(block, arrays)

    def _plain_numbers(self, block: bytes, columns: Sequence[int], readers: list[TextColumn]) -> list[Any] | None:
        """They need no second look, and are the common case."""
        unshown = None if self._delimiter == ";" and b"." in block else "."
        if all((reader.decimal or reader.usual_decimal or unshown) == "." for reader in readers):
            try:
                return self._parse(block, columns, pa.float64())
            except pa.ArrowInvalid:
                pass
        return None

    def _parse(self, block: bytes, columns: Sequence[int], kind: Any) -> list[Any]:
        names = [str(column) for column in range(len(self.names))]
        chosen = list(dict.fromkeys(names[column] for column in columns))
        blank = " \t" + self._delimiter
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block or b"\n"),
            pyarrow.csv.ReadOptions(column_names=names, block_size=2 * LONGEST_LINE),
            pyarrow.csv.ParseOptions(
                delimiter=self._delimiter,
                newlines_in_values=b'"' in block,
                invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=chosen, column_types=dict.fromkeys(chosen, kind), null_values=MISSING
            ),
        )
        return [table[names[column]] for column in columns]

    def _texts(self, block: bytes, columns: Sequence[int]) -> list[Any]:
        try:
            return self._parse(block, columns, pa.string())
        except pa.ArrowInvalid:
            for line, row in self._numbered_rows(block):
                if len(row) != len(self.names):
                    raise InputError(
                        f"line {line} has {len(row)} fields, and the table {len(self.names)}. "
                        "Correct that line, or give --delimiter"
                    ) from None
            raise

    def _numbered_rows(self, block: bytes) -> Iterator[tuple[int, list[str]]]:
        """The rows as Arrow sees them, with their lines. Slow, and only for error messages."""
        reader = csv.reader(io.StringIO(block.decode(), newline=""), delimiter=self._delimiter)
        for row in reader:
            if row and (len(row) == len(self.names) or any(cell.strip() for cell in row)):
                yield self._lines_before + reader.line_num, row

    def _check_quotes(self, block: bytes) -> None:
        """A field whose quotation mark is never closed would swallow the rows after it."""
        reader, line = csv.reader(io.StringIO(block.decode(), newline=""), delimiter=self._delimiter, strict=True), 0
        try:
            for _ in reader:
                line = reader.line_num
        except csv.Error:
            raise InputError(
                f"a quotation mark on line {self._lines_before + line + 1} is not closed. Correct it"
            ) from None

    def _refuse_summary_row(self, tail: bytes) -> None:
        lines = (line.strip(" \t" + self._delimiter) for line in tail.decode(errors="replace").splitlines())
        refuse_summary_row([line.partition(self._delimiter)[0] for line in lines if line])

    def _without_blank_rows(self, block: bytes, arrays: list[Any]) -> list[Any]:
        """A row of nothing but delimiters is no missing sample."""
        if len(self.names) == 1 or not all(array.null_count for array in arrays):
            return arrays
        import pyarrow.compute as pc

        lengths = [pc.binary_length(column) for column in self._parse(block, range(len(self.names)), pa.binary())]
        filled = pc.greater(pc.max_element_wise(*lengths), 0)
        return [array.filter(filled) for array in arrays]


def _head_of(first: bytes) -> str:
    head = first[: first.find(b"\n", _HEAD_BYTES) + 1 or None][: 2 * LONGEST_LINE]
    if b"\0" in head:
        raise InputError("it is binary, or text in an encoding such as UTF-16. For text, give --encoding")
    return head.decode()


def _without_fences(block: bytes) -> bytes:
    """The lines around a table that was copied from Markdown count as blank."""
    return re.sub(rb"(?m)^```\w*(?=\r?$)", b"", block) if b"`" in block else block
