"""Named columns from a table file of any format, a block of rows at a time."""

from __future__ import annotations

import contextlib
import csv
import lzma
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from rhohat.engine.threads import one_ahead
from rhohat.errors import InputError
from rhohat.samples.containers import as_column
from rhohat.samples.labels import as_labels
from rhohat.samples.tables.format import STANDARD_INPUT, TableFormat, kind_of
from rhohat.samples.tables.layout import same_name
from rhohat.samples.tables.lines import file_pieces, whole_lines
from rhohat.samples.tables.text import TextTable
from rhohat.samples.tables.typed import JsonLines, NetcdfTable, NpyTable, ParquetTable

_NAMES_LISTED = 30
_DAMAGED = (OSError, EOFError, csv.Error, pa.ArrowException, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


class Table(Protocol):
    names: list[str]
    numeric: list[int]

    def batches(self, columns: Sequence[int], label: int | None) -> Iterator[list[Any]]:
        """At least one list of the columns as numbers, flags or times; then the column `label`, as it is."""


def read_blocks(
    path: Path,
    columns: Sequence[str | None],
    beside: Mapping[str, str],
    stated: TableFormat,
    live: Iterator[bytes] | None = None,
) -> Iterator[dict[str, Any]]:
    """Dicts of `data` and of the columns that `beside` names. None stands for the one numeric column not named.

    `live` gives the file's bytes as they arrive, and an empty piece whenever there are none.
    """
    names = [name for name in (*columns, *beside.values()) if name is not None]
    with _explained(path, stated):
        table = _opened(path, names, stated, live)
        named = {name: _find(name, table.names) for name in names}
        data = [_only_numeric(table, set(named.values())) if name is None else named[name] for name in columns]
        others = {argument: named[name] for argument, name in beside.items() if argument != "by"}
        numbers = [*data, *others.values()]
        for arrays in table.batches(numbers, named[beside["by"]] if "by" in beside else None):
            found = [
                replace(as_column(array, f"column {table.names[number]!r}"), name=table.names[number])
                for number, array in zip(numbers, arrays, strict=False)
            ]
            labels = {"by": pa.chunked_array([as_labels(arrays[-1])])} if "by" in beside else {}
            yield {"data": found[: len(data)]} | dict(zip(others, found[len(data) :], strict=True)) | labels


def sections_of(path: Path) -> list[tuple[int, int] | None]:
    """The parts of a file that can be read apart from each other."""
    if kind_of(path) != "Parquet":
        return [None]
    with _explained(path, TableFormat()):
        return [*ParquetTable(path, TableFormat()).sections()] or [None]


def _opened(path: Path, names: list[str], stated: TableFormat, live: Iterator[bytes] | None) -> Table:
    kind = {"csv": "text", "jsonl": "JSON Lines"}.get(stated.format or "") or kind_of(path)
    if kind in ("text", "JSON Lines"):
        lines = whole_lines(live or file_pieces(path), stated.encoding)
        blocks = one_ahead(lines) if live is None and path.is_file() else lines  # A pipe may never answer.
        return TextTable(blocks, names, stated, live is not None) if kind == "text" else JsonLines(blocks, stated)
    if kind == "workbook":
        from rhohat.samples.tables.workbook import Workbook

        return Workbook(path, names, stated)
    return ParquetTable(path, stated) if kind == "Parquet" else NpyTable(path) if kind == "npy" else NetcdfTable(path)


@contextlib.contextmanager
def _explained(path: Path, stated: TableFormat) -> Iterator[None]:
    try:
        yield
        return
    except UnicodeError:
        problem = f"it is not {stated.encoding} text. Name its encoding with --encoding, such as cp1252 or utf-16"
    except InputError as error:
        problem = str(error).removesuffix(".")
    except _DAMAGED as error:
        cause = getattr(error, "strerror", None) or str(error).removesuffix(".")
        problem = f"{cause}. Check that it is a whole, readable {kind_of(path)} file"
    raise InputError(f"Cannot read {'standard input' if path == STANDARD_INPUT else path}: {problem}.")


def _find(name: str, names: list[str]) -> int:
    matches = [n for n, own in enumerate(names) if own == name] or [
        n for n, own in enumerate(names) if same_name(own, name)
    ]
    if len(matches) > 1:
        numbers = " and ".join(str(number + 1) for number in matches)
        raise InputError(f"columns {numbers} are all named {name!r}. Give the number of the one you mean")
    if matches:
        return matches[0]
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return int(name) - 1
    raise InputError(f"it has no column {name!r}. Its columns are {_listed(names)}")


def _only_numeric(table: Table, taken: set[int]) -> int:
    free = [column for column in range(len(table.names)) if column not in taken]
    numeric = [column for column in free if column in table.numeric] or free
    if len(numeric) != 1:
        raise InputError(
            f"the column to use is not clear. Choose one of {_listed([table.names[c] for c in numeric])} with -c"
        )
    return numeric[0]


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else ""
    return ", ".join(f"{name!r:.60}" for name in names[:_NAMES_LISTED]) + more
