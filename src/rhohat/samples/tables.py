"""Named columns from a CSV or Parquet file."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rhohat.errors import InputError
from rhohat.samples.containers import Column, as_column
from rhohat.samples.text_layout import same_name
from rhohat.samples.text_tables import TextFormat, TextTable

_NAMES_LISTED = 30


class ParquetTable:
    def __init__(self, path: Path) -> None:
        import pyarrow.parquet as pq

        self._file = pq.ParquetFile(path)
        schema = self._file.schema_arrow
        self.names: list[str] = schema.names
        kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        self.numeric = [
            number
            for number, field in enumerate(schema)
            if any(is_kind(field.type) for is_kind in kinds) and not field.name.startswith("__index_level_")
        ]

    def read(self, columns: Sequence[int]) -> list[Any]:
        table = self._file.read([self.names[column] for column in columns])
        arrays = [table[self.names[column]] for column in columns]
        return [array.cast(pa.float64()) if pa.types.is_decimal(array.type) else array for array in arrays]


def read_columns(path: Path, wanted: Sequence[str | None], text_format: TextFormat) -> list[Column]:
    """A column for each name. None stands for the one numeric column not otherwise named."""
    names = [name for name in wanted if name is not None]
    try:
        if not path.is_file():
            raise InputError("there is no such file. Check the path")
        parquet = path.suffix.lower() in (".parquet", ".pq")
        table = ParquetTable(path) if parquet else TextTable(path, names, text_format)
        named = {name: _find(name, table.names) for name in names}
        columns = [named[name] if name is not None else _only_numeric(table, set(named.values())) for name in wanted]
        distinct = list(dict.fromkeys(columns))
        arrays = dict(zip(distinct, table.read(distinct), strict=True))
        return [_as_column(arrays[column], table.names[column]) for column in columns]
    except UnicodeError:
        problem = f"it is not {text_format.encoding} text. Name its encoding with --encoding, such as cp1252 or utf-16"
    except InputError as error:
        problem = str(error)
    except LookupError as error:
        problem = f"{error}. Check --encoding"
    except (OSError, csv.Error, pa.ArrowException) as error:
        problem = f"{str(error).removesuffix('.')}. Check that it is a whole, readable CSV or Parquet file"
    raise InputError(f"Cannot read {path}: {problem}.")


def _as_column(array: Any, name: str) -> Column:
    if array.null_count or not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
        return replace(as_column(array, f"column {name!r}"), name=name)
    # Arrow's own conversion imports pandas, which takes longer than reading most files.
    return Column(np.concatenate([np.empty(0, bool), *map(np.from_dlpack, array.chunks)]), name=name)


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


def _only_numeric(table: ParquetTable | TextTable, taken: set[int]) -> int:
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
