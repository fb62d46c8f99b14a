"""Cells of text as numbers, flags or times. Nothing is guessed that could change a number."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa

from rhohat.errors import InputError
from rhohat.samples.tables.format import TableFormat
from rhohat.samples.tables.number_text import (
    FULL_WIDTH,
    GROUP_MARKS,
    MISSING,
    number_pattern,
    readings,
    revealed_decimal,
)

_SUMMARY_LABELS = ("total", "totals", "grand total", "sum", "mean", "average")

Place = Callable[[int], str]
"""Where a row of a block is in its file, in words."""


class TextColumn:
    """It keeps the first decimal mark that it is shown, so that all blocks are read alike."""

    def __init__(self, name: str, stated: TableFormat, is_numeric: bool, doubtful_marks: str = ",") -> None:
        self._name, self._stated, self._is_numeric, self._doubtful_marks = name, stated, is_numeric, doubtful_marks
        self.decimal = stated.decimal
        self.usual_decimal: str | None = None
        """That of the rest of the file."""

    def notice(self, cells: Iterable[str]) -> None:
        self.decimal = self.decimal or revealed_decimal(cells)

    def converted(self, text: Any, place: Place) -> Any:
        import pyarrow.compute as pc

        text = without_missing(text)
        if text.null_count == len(text):
            return pa.chunked_array([pa.nulls(len(text), pa.float64())])
        if not self._is_numeric and (other := self._as_flags_or_times(text, place)) is not None:
            return other
        if pc.any(pc.match_substring_regex(text, "[０-９]")).as_py():
            text = pa.chunked_array([[cell and cell.translate(FULL_WIDTH) for cell in text.to_pylist()]])
        decimal = self._decimal_for(text.filter(pc.match_substring_regex(text, "[.,]")))
        self._require(text, pc.match_substring_regex(text, number_pattern(decimal)), "a number", place)
        text = pc.replace_substring_regex(text, f"[{',' if decimal == '.' else '.'}{GROUP_MARKS}]|^\\+", "")
        return pc.replace_substring(pc.replace_substring(text, "−", "-"), decimal, ".").cast(pa.float64())

    def _decimal_for(self, marked: Any) -> str:
        import pyarrow.compute as pc

        telling = marked.filter(pc.invert(pc.match_substring_regex(marked, r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$")))
        self.notice(telling[:1000].to_pylist())
        decimal, some = self.decimal or self.usual_decimal, marked[:1000].to_pylist()
        doubtful = next((cell for cell in some if set(cell) & set(self._doubtful_marks) and readings(cell)), None)
        if decimal is None and doubtful is not None:
            raise InputError(
                f"in column {self._name!r}, {doubtful!r} could have a decimal mark or a thousands "
                "separator. Give --decimal . or --decimal ,"
            )
        self.decimal = decimal or "." if some else self.decimal
        return decimal or "."

    def _as_flags_or_times(self, text: Any, place: Place) -> Any:
        import pyarrow.compute as pc

        if self._stated.date_format:
            times = pc.strptime(text, self._stated.date_format, "us", error_is_null=True)
            self._require(text, pc.or_(pc.is_valid(times), pc.is_null(text)), "a date of that format", place)
            return times
        for kind in (pa.bool_(), *(pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in ("us", "ns"))):
            try:
                return text.cast(kind)
            except pa.ArrowInvalid:
                continue
        is_date = pc.match_substring_regex(text, r"^\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}\b")
        if pc.mean(is_date.cast(pa.int8())).as_py() > 0.5:
            self._require(text, is_date, "a date", place)
            raise InputError(
                f"column {self._name!r} holds dates such as {text.drop_null()[0].as_py()!r:.40} that are "
                "not all in ISO 8601, so day and month could be confused. Give --date-format, such as %d/%m/%Y"
            )
        return None

    def _require(self, text: Any, valid: Any, what: str, place: Place) -> None:
        import pyarrow.compute as pc

        if (row := pc.index(valid, False).as_py()) >= 0:
            raise InputError(
                f"{place(row)} has {text[row].as_py()!r:.60} in column {self._name!r}, which is not {what}. "
                "Correct it, or leave the cell empty if it is missing"
            )


def without_missing(text: Any) -> Any:
    """Trimmed, and null where a cell says that its value is missing."""
    import pyarrow.compute as pc

    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)


def as_label_text(text: Any) -> Any:
    """An accent may be saved as part of its letter or after it, and the label is the same."""
    coded = without_missing(text).combine_chunks().dictionary_encode()
    labels = pa.array([unicodedata.normalize("NFC", label) for label in coded.dictionary.to_pylist()], pa.string())
    return labels.take(coded.indices)


def refuse_summary_row(first_cells: list[str]) -> None:
    """Given the first filled cell of each of the last rows: a spreadsheet's closing total would pass for a sample."""
    labels = [cell.strip('" :').casefold() for cell in first_cells]
    for label in labels[1:][-3:]:
        if len(labels) > 2 and label in _SUMMARY_LABELS and labels.count(label) == 1:
            raise InputError(
                f"one of its last rows is labelled {label!r}, so it is a summary and no sample. Delete that row"
            )
