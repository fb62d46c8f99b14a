"""A sheet of a workbook. python-calamine reads it."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from rhohat.errors import InputError
from rhohat.samples.tables.cells import TextColumn, as_label_text, refuse_summary_row
from rhohat.samples.tables.format import TableFormat
from rhohat.samples.tables.layout import ROWS_EXAMINED, layout_of, same_name
from rhohat.samples.tables.number_text import readings, revealed_decimal


class Workbook:
    def __init__(self, path: Path, wanted: Sequence[str], stated: TableFormat) -> None:
        try:
            with CalamineWorkbook.from_path(path) as book:
                sheet, rows = _chosen_sheet(book, wanted, stated.sheet, has_merges := path.suffix.lower() != ".ods")
            self._first_column, self._merged = (
                (sheet.start or (0, 0))[1],
                sheet.merged_cell_ranges if has_merges else [],
            )
        except CalamineError as error:
            raise InputError(f"{error}. Check that it is a whole workbook, with no password") from None
        head = [(number - 1, number, list(map(_as_text, row))) for number, row in rows[:ROWS_EXAMINED]]
        layout = layout_of(head, "", wanted, stated.header)
        self.names, self.numeric, self._stated = layout.names, layout.numeric, stated
        self._rows = [(number, row) for number, row in rows if number > layout.lines_before]

    def batches(self, columns: Sequence[int], label: int | None) -> Iterator[list[Any]]:
        refuse_summary_row([next(filter(None, map(_as_text, row))) for _, row in self._rows[-50:]])
        labels = [] if label is None else [as_label_text(self._labels(label))]
        yield [*map(self._column, columns), *labels]

    def _texts(self, column: int) -> Any:
        return pa.chunked_array([pa.array([_as_text(row[column]) for _, row in self._rows], pa.string())])

    def _labels(self, column: int) -> Any:
        """A label in merged cells holds for each of their rows."""
        labels = {number: _as_text(row[column]) for number, row in self._rows}
        for (top, left), (bottom, _) in self._merged:
            if left == column + self._first_column and top + 1 in labels:
                labels |= {number: labels[top + 1] for number in range(top + 2, bottom + 2) if number in labels}
        return pa.chunked_array([pa.array(labels.values(), pa.string())])

    def _column(self, column: int) -> Any:
        """A number is taken as it is, whatever its display. A cell of text is read as in a text file."""
        import pyarrow.compute as pc

        cells = [row[column] for _, row in self._rows]
        if any(isinstance(cell, dt.timedelta | dt.time) for cell in cells):
            return self._durations(column, cells)
        numbers = pa.array([float(cell) if type(cell) in (int, float) else None for cell in cells], pa.float64())
        has_numbers = numbers.null_count < len(numbers)
        reader = TextColumn(self.names[column], self._stated, has_numbers or column in self.numeric, ".,")
        texts = (cell.strip() for _, row in self._rows[:ROWS_EXAMINED] for cell in row if isinstance(cell, str))
        reader.usual_decimal = revealed_decimal(filter(readings, texts))
        others = reader.converted(
            pc.if_else(pc.is_null(numbers), self._texts(column), None), lambda row: f"row {self._rows[row][0]}"
        )
        return pc.coalesce(others, numbers) if has_numbers else others

    def _durations(self, column: int, cells: list[Any]) -> Any:
        """A time of day counts from midnight."""
        spans = [dt.datetime.combine(dt.date.min, c) - dt.datetime.min if isinstance(c, dt.time) else c for c in cells]
        for (number, _), span in zip(self._rows, spans, strict=True):
            if not (isinstance(span, dt.timedelta) or span == ""):
                raise InputError(
                    f"row {number} has {span!r:.60} among the times of column {self.names[column]!r}. Correct it"
                )
        return pa.chunked_array([pa.array([None if span == "" else span for span in spans], pa.duration("us"))])


def _chosen_sheet(
    book: Any, wanted: Sequence[str], stated: str | None, has_merges: bool
) -> tuple[Any, list[tuple[int, list[Any]]]]:
    """Of several sheets, the one that has the columns; and its rows that are not blank, with their numbers."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets if stated is not None or sheet.visible == SheetVisibleEnum.Visible]
    if stated is not None:
        numbered = names[int(stated) - 1 : int(stated)] if str(stated).isdecimal() else []
        if not (matches := [name for name in names if same_name(name, str(stated))] or numbered):
            raise InputError(f"it has no sheet {stated!r:.60}. Its sheets are {', '.join(map(repr, names))}")
        names = matches[:1]
    opened = {name: book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in names}
    found = {name: rows for name, sheet in opened.items() if (rows := _filled_rows(sheet))}
    for keep in (_has_numbers, lambda rows: all(_has_cell(rows, name) for name in wanted)):
        found = {name: rows for name, rows in found.items() if keep(rows[:ROWS_EXAMINED])} or found
    if len(found) > 1:
        raise InputError(f"the sheet to use is not clear. Choose one of {', '.join(map(repr, found))} with --sheet")
    if not found:
        raise InputError("it is empty. Pass a file with at least one row of data")
    name, rows = found.popitem()
    return opened[name], rows


def _filled_rows(sheet: Any) -> list[tuple[int, list[Any]]]:
    numbered = enumerate(sheet.to_python(), (sheet.start or (0, 0))[0] + 1)
    return [(number, row) for number, row in numbered if any(not isinstance(cell, str) or cell.strip() for cell in row)]


def _has_numbers(rows: list[tuple[int, list[Any]]]) -> bool:
    return sum(any(not isinstance(cell, str) or readings(cell.strip()) for cell in row) for _, row in rows) > 1


def _has_cell(rows: list[tuple[int, list[Any]]], name: str) -> bool:
    return any(same_name(_as_text(cell), name) for _, row in rows for cell in row)


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return cell.strip() if isinstance(cell, str) else cell.isoformat() if isinstance(cell, dt.date) else str(cell)
