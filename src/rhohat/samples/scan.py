"""`scan`: table files as data, read a block at a time."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rhohat.engine.parts import InTurn, OnDask, Parts
from rhohat.errors import InputError
from rhohat.samples.containers import Column
from rhohat.samples.tables.format import STANDARD_INPUT, SUFFIXES, TableFormat, kind_of


@dataclass(frozen=True)
class Scan:
    """Columns of some table files. Any estimator takes it as `data`, and reads the files once for each pass."""

    paths: tuple[Path, ...]
    columns: tuple[str | None, ...]
    """None stands for the one numeric column."""
    format: TableFormat = field(default_factory=TableFormat)
    at_once: bool = False
    """Whether to read all rows into memory instead."""
    on_dask: bool = False
    """Whether Dask's workers read the files, side by side."""

    def parts(self, beside: Mapping[str, Any], first: Mapping[str, Any]) -> Parts:
        """`first` is the first block, which has settled the names of the columns."""
        if not self.on_dask:
            return InTurn(functools.partial(self.blocks, beside))
        from rhohat.samples.tables.reading import sections_of

        if STANDARD_INPUT in self.paths:
            raise InputError("A cluster cannot read standard input. Pass files that its workers can open.")
        named = replace(
            self,
            columns=tuple(
                own or column.name for own, column in zip(self.data_columns(beside), first["data"], strict=True)
            ),
        )
        sections = [
            replace(named, paths=(path.absolute(),), format=replace(self.format, section=section))
            for path in self.paths
            for section in sections_of(path)
        ]
        return OnDask.of(range(len(sections)), lambda number: sections[number].whole(beside))

    def blocks(self, beside: Mapping[str, Any]) -> Generator[dict[str, Any]]:
        """Dicts of `data` and of the columns that `beside` names, such as the weights."""
        from rhohat.samples.tables.reading import read_blocks  # PyArrow is slow to import.

        columns = self.data_columns(beside)
        for path in self.paths:
            for block in read_blocks(path, columns, beside, self.format):
                columns = [own or column.name for own, column in zip(columns, block["data"], strict=True)]
                yield block

    def data_columns(self, beside: Mapping[str, Any]) -> list[str | None]:
        for argument, value in beside.items():
            if not isinstance(value, str):
                raise InputError(f"With a scan, {argument} must name a column of the files.")
        return [name for name in self.columns if name not in beside.values()] or list(self.columns)

    def first_block(self, beside: Mapping[str, Any]) -> dict[str, Any]:
        with contextlib.closing(self.blocks(beside)) as blocks:
            return next(blocks)

    def whole(self, beside: Mapping[str, Any]) -> dict[str, Any]:
        blocks = list(self.blocks(beside))
        data = [_joined(parts) for parts in zip(*(block["data"] for block in blocks), strict=True)]
        return {"data": data} | {name: _joined([block[name] for block in blocks]) for name in beside}


def scan(
    path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    columns: str | Sequence[str] | None = None,
    **table_format: Any,
) -> Scan:
    """Table files as `data` for any estimator, read in blocks and in constant memory.

    Parameters
    ----------
    path
        A file, a folder, a glob pattern, or a list of these.
    columns
        One name or several. It may be left out if only one column is numeric. The estimator's `weights`, `mask` and
        `times` may name further columns.
    table_format
        `encoding`, `delimiter`, `decimal`, `header`, `date_format`, `sheet` and `format`, as on the command line.
    """
    places = [path] if isinstance(path, str | os.PathLike) else list(path)
    names = [None] if columns is None else [columns] if isinstance(columns, str | int) else list(columns)
    if not places or not names:
        raise InputError("There is nothing to scan. Give at least one path and one column.")
    paths = tuple(file for place in places for file in _files(Path(place)))
    return Scan(paths, tuple(name if name is None else str(name) for name in names), TableFormat(**table_format))


def _files(place: Path) -> list[Path]:
    if place == STANDARD_INPUT or (place.exists() and not place.is_dir()):
        return [place]
    found = sorted(map(Path, glob.glob(str(place), recursive=True))) if not place.exists() else [place]  # noqa: PTH207
    files = [file for match in found for file in (_tables_in(match) if match.is_dir() else [match])]
    if not files:
        problem = "it holds no table file" if found else "there is no such file"
        raise InputError(f"Cannot read {place}: {problem}. Check the path.")
    return files


def _tables_in(folder: Path) -> list[Path]:
    """Names that start with a dot or an underscore are other programs' bookkeeping."""
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file()
        and SUFFIXES.intersection(suffix.lower() for suffix in file.suffixes[-2:])
        and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    ]
    if len(kinds := set(map(kind_of, files))) > 1:
        raise InputError(
            f"{folder} holds {' and '.join(sorted(kinds))} files. Choose some with a pattern, as in '*.csv'."
        )
    return files


def _joined(parts: Sequence[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if not isinstance(parts[0], Column):
        import pyarrow as pa

        return pa.chunked_array([chunk for part in parts for chunk in part.cast(parts[0].type).chunks])
    filled = [part for part in parts if not part.is_blank] or parts[:1]
    if len({(part.values.dtype.kind in "Mm" and part.values.dtype.kind, part.unit) for part in filled}) > 1:
        raise InputError(
            f"Column {parts[0].name!r} changes its type or its unit between files or rows. Make them agree."
        )
    dtype = np.result_type(*(part.values.dtype for part in filled))
    if len(filled) < len(parts):
        parts = [
            part if not part.is_blank else Column(np.zeros(len(part.values), dtype), np.ones(len(part.values), bool))
            for part in parts
        ]
    hidden = None
    if any(part.hidden is not None for part in parts):
        hidden = np.concatenate([np.zeros(len(p.values), bool) if p.hidden is None else p.hidden for p in parts])
    return replace(filled[0], values=np.concatenate([part.values for part in parts], dtype=dtype), hidden=hidden)
