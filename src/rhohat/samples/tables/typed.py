"""Formats whose columns have types of their own: Parquet, JSON Lines, npy and NetCDF."""

from __future__ import annotations

import itertools
import math
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rhohat.engine.locks import each_in_netcdf, in_netcdf
from rhohat.errors import InputError
from rhohat.samples.containers import Column, as_column
from rhohat.samples.tables.cells import TextColumn
from rhohat.samples.tables.format import TableFormat
from rhohat.samples.tables.lines import LONGEST_LINE

_BATCH_ROWS = 2**21


class _ArrowTable:
    """Text is read as it would be in a CSV file."""

    def __init__(self, schema: Any, stated: TableFormat) -> None:
        self.names: list[str] = schema.names
        kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        self.numeric = [
            number
            for number, field in enumerate(schema)
            if any(is_kind(field.type) for is_kind in kinds) and not field.name.startswith("__index_level_")
        ]
        self._stated = stated

    def _tables(self, names: list[str]) -> Iterator[Any]:
        raise NotImplementedError

    def batches(self, columns: Sequence[int], label: int | None) -> Iterator[list[Any]]:
        names, labels = [self.names[column] for column in columns], [] if label is None else [self.names[label]]
        readers, before = [TextColumn(name, self._stated, is_numeric=False) for name in names], 0
        for table in self._tables(list(dict.fromkeys(names + labels))):
            arrays = [table[name] for name in names + labels]
            for j, reader in enumerate(readers):
                if str(arrays[j].type) in ("string", "large_string", "string_view"):
                    arrays[j] = reader.converted(arrays[j].cast(pa.string()), lambda row: f"row {before + row + 1}")  # noqa: B023
            yield arrays
            before += len(table)


class ParquetTable(_ArrowTable):
    def __init__(self, path: Path, stated: TableFormat) -> None:
        import pyarrow.parquet as pq

        self._file = pq.ParquetFile(path, pre_buffer=False, buffer_size=2**22)
        super().__init__(self._file.schema_arrow, stated)

    def sections(self) -> Iterator[tuple[int, int]]:
        """Runs of row groups, each of a few batches."""
        with self._file as file:
            start, rows = 0, 0
            for stop in range(1, file.num_row_groups + 1):
                rows += file.metadata.row_group(stop - 1).num_rows
                if rows >= 4 * _BATCH_ROWS or (rows and stop == file.num_row_groups):
                    yield start, stop
                    start, rows = stop, 0

    def _tables(self, names: list[str]) -> Iterator[Any]:
        with self._file as file:
            if not file.metadata.num_rows:
                yield file.read(names)
            groups = self._stated.section and range(*self._stated.section)
            for batch in file.iter_batches(_BATCH_ROWS, groups, names):
                yield pa.Table.from_batches([batch])


class JsonLines(_ArrowTable):
    """A nested field is named by its path, as in request.ms."""

    def __init__(self, blocks: Iterator[bytes], stated: TableFormat) -> None:
        self._parsed = map(self._parse, filter(bytes.strip, blocks))
        if (first := next(self._parsed, None)) is None:
            raise InputError("it is empty. Pass a file with at least one row of data")
        self._parsed = itertools.chain([first], self._parsed)  # type: ignore[assignment]
        super().__init__(first.schema, stated)

    def _tables(self, names: list[str]) -> Iterator[Any]:
        for table in self._parsed:
            yield pa.table(
                {name: table[name] if name in table.column_names else pa.nulls(len(table)) for name in names}
            )

    @staticmethod
    def _parse(block: bytes) -> Any:
        import pyarrow.json

        if block.lstrip().startswith(b"["):
            raise InputError("it is one JSON array, and not JSON Lines. Write one object on each line")
        # One block, so that Arrow's messages count the rows from its start.
        table = pyarrow.json.read_json(
            pa.BufferReader(block), pyarrow.json.ReadOptions(block_size=len(block) + LONGEST_LINE)
        )
        while any(pa.types.is_struct(kind) for kind in table.schema.types):
            table = table.flatten()
        return table


class NpyTable:
    """Columns are named by the fields of a record array, and otherwise 1, 2, 3 and so on."""

    def __init__(self, path: Path) -> None:
        try:
            array = np.lib.format.open_memmap(path, mode="r")  # Unlike `np.load`, it has no way to unpickle.
        except ValueError as error:
            raise InputError(f"{error}. Save a plain array of numbers with numpy.save") from None
        if array.ndim not in (1, 2) or array.shape[1:] > (max(len(array), 50),):
            raise InputError(
                f"its array has shape {array.shape}. Save shape (n,) or (n, d), with a row for each sample"
            )
        self._columns = [array[name] for name in array.dtype.names or ()] or list(np.atleast_2d(array.T))
        self.names = list(array.dtype.names or map(str, range(1, len(self._columns) + 1)))
        self.numeric = [number for number, column in enumerate(self._columns) if column.dtype.kind in "iuf"]

    def batches(self, columns: Sequence[int], label: int | None) -> Iterator[list[Any]]:
        for first in range(0, len(self._columns[0]) or 1, _BATCH_ROWS):
            chosen = [*columns, *([] if label is None else [label])]
            yield [np.array(self._columns[column][first : first + _BATCH_ROWS]) for column in chosen]


class NetcdfTable:
    """Each variable is a column. Those of several dimensions are broadcast against each other, and flattened."""

    @in_netcdf()
    def __init__(self, path: Path) -> None:
        import netCDF4

        self._file = netCDF4.Dataset(path.absolute())
        variables = self._file.variables
        self.names = list(variables)
        described = {getattr(variable, "bounds", None) for variable in variables.values()} | set(self._file.dimensions)
        self.numeric = [
            number
            for number, (name, variable) in enumerate(variables.items())
            if variable.ndim and name not in described and np.dtype(variable.dtype).kind in "iuf"
        ]

    def batches(self, columns: Sequence[int], label: int | None) -> Iterator[list[Any]]:
        return each_in_netcdf(self._batches(columns, label))

    def _batches(self, columns: Sequence[int], label: int | None) -> Generator[list[Any]]:
        with self._file as file:
            variables = [file[self.names[column]] for column in (*columns, *([] if label is None else [label]))]
            widest = max(variables, key=lambda variable: variable.ndim)
            if not widest.ndim or any(set(variable.dimensions) - set(widest.dimensions) for variable in variables):
                raise InputError("those variables do not lie along the same dimensions. Choose ones that do")
            step = max(_BATCH_ROWS // max(math.prod(widest.shape[1:]), 1), 1)
            for first in range(0, widest.shape[0] or 1, step):
                shape = (min(step, widest.shape[0] - first), *widest.shape[1:])
                yield [_flat(own, widest.dimensions, slice(first, first + step), shape) for own in variables]


def _flat(variable: Any, dims: tuple[str, ...], rows: slice, shape: tuple[int, ...]) -> Any:
    """netCDF4 unpacks the values, and masks those that the CF conventions call missing."""
    part = np.ma.asarray(variable[tuple(rows if dim == dims[0] else slice(None) for dim in variable.dimensions)])
    part = part.transpose(np.argsort([dims.index(dim) for dim in variable.dimensions]).astype(int))
    part = part[tuple(slice(None) if dim in variable.dimensions else None for dim in dims)]
    values, hidden = (np.broadcast_to(own, shape).ravel() for own in (part.data, np.ma.getmaskarray(part)))
    unit = str(getattr(variable, "units", "")) or None
    if values.dtype.kind not in "biuf":
        return values
    if unit and " since " in unit:
        import xarray

        attrs = {"units": unit, "calendar": getattr(variable, "calendar", "standard")}
        times = xarray.decode_cf(xarray.Dataset({"t": ("row", np.where(hidden, 0, values), attrs)}))["t"].to_numpy()
        if times.dtype.kind == "M":  # Another calendar's dates stay numbers, in their own unit.
            values, unit = times, None
    return Column(as_column(values, variable.name).values, hidden if hidden.any() else None, unit=unit)
