"""Containers (lists, arrays, series, frames, quantities) to plain NumPy arrays, without a copy if possible."""

from __future__ import annotations

import datetime as dt
import decimal
import functools
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rhohat.arrays import Array, Flags
from rhohat.engine.devices import adopted, is_on_device, on_host
from rhohat.errors import InputError

_FRAME_LIBRARIES = ("pandas", "polars", "pyarrow", "narwhals")
_MOST_COLUMNS = 50


@dataclass(frozen=True)
class Column:
    """Numbers or times in the caller's own dtype, with what the container knew about them."""

    values: Array
    hidden: Flags | None = None
    name: str | None = None
    unit: str | None = None
    zone: str | None = None

    def as_floats(self) -> Array:
        values = self.values.astype(np.float64, copy=False)
        return values if self.hidden is None else np.where(self.hidden, np.nan, values)


def as_frame(data: Any) -> Any:
    """`data` as a Narwhals frame, or None if it is no frame."""
    wrapped = _narwhals(data)
    return wrapped if hasattr(wrapped, "get_column") else None


def frame_column(frame: Any, name: str, argument: str) -> Any:
    if frame is None:
        raise InputError(f"{argument}={name!r} names a column, but the data is not a frame. Pass the values.")
    if name not in frame.columns:
        raise InputError(f"{argument}={name!r} is not a column. The columns are: {list(frame.columns)}.")
    return frame.get_column(name)


def split_columns(data: Any) -> list[Column]:
    """The columns of an array of shape (n,) or (n, d)."""
    whole = as_column(data, "data", stay=True)
    shape = whole.values.shape
    if len(shape) == 1:
        return [whole]
    if len(shape) != 2:
        raise InputError(f"data has shape {shape}. Pass shape (n,) or (n, d), with a row for each sample.")
    if shape[1] > max(shape[0], _MOST_COLUMNS):
        raise InputError(f"data has shape {shape}, but rows are samples. Transpose it.")
    return [
        replace(whole, values=whole.values[:, j], hidden=None if whole.hidden is None else whole.hidden[:, j])
        for j in range(shape[1])
    ]


def as_column(data: Any, argument: str, *, stay: bool = False) -> Column:
    """`data` as numbers or times of the same shape. `argument` names it in errors. It may `stay` on its GPU."""
    if type(data) is float:
        return Column(np.asarray(data))
    if is_on_device(data):
        data = adopted(data)
        if stay and data.dtype.kind in "biuf":
            return Column(data)
        data = on_host(data if data.dtype.kind in "biufc" else data.astype(float))
    column = Column(data) if type(data) is np.ndarray else _unwrap(data, argument)
    if column.values.dtype.kind in "biufMm":
        return column
    values = column.values.astype(object)
    if column.hidden is not None:
        values[column.hidden] = None
    return replace(column, values=_from_objects(values, argument), hidden=None)


@functools.lru_cache
def _is_from_a_frame_library(kind: Any) -> bool:
    return any(base.__module__.partition(".")[0] in _FRAME_LIBRARIES for base in kind.__mro__)


def _narwhals(data: Any) -> Any:
    if not _is_from_a_frame_library(data.__class__):
        return None
    import narwhals as nw

    if hasattr(data, "buffers"):  # Narwhals takes an Arrow array only as a chunked one.
        import pyarrow as pa

        data = pa.chunked_array([data])
    try:
        wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise InputError("The frame has two columns of one name. Select or rename one of them.") from None
    if isinstance(wrapped, nw.LazyFrame):
        raise InputError("A lazy frame holds no values yet. Select the column and collect it first.")
    return wrapped if isinstance(wrapped, nw.Series | nw.DataFrame) else None


def _unwrap(data: Any, argument: str) -> Column:
    if isinstance(data, Column):
        return data
    if isinstance(data, np.ma.MaskedArray):
        return Column(data.data, np.ma.getmaskarray(data) if np.ma.is_masked(data) else None)
    if (wrapped := _narwhals(data)) is not None:
        if not hasattr(wrapped, "get_column"):
            return _from_series(wrapped)
        if len(wrapped.columns) != 1:
            raise InputError(f"{argument} is a frame of {len(wrapped.columns)} columns. Pass one of them.")
        return _from_series(wrapped.get_column(wrapped.columns[0]))
    if hasattr(data, "attrs") and hasattr(data, "dims"):  # xarray
        inner = as_column(data.data, argument)
        return replace(inner, name=_label(data.name), unit=inner.unit or _label(data.attrs.get("units")))
    if hasattr(data, "magnitude") and hasattr(data, "units"):  # Pint
        return replace(as_column(data.magnitude, argument), unit=_label(data.units))
    if hasattr(data, "to_value") and hasattr(data, "unit"):  # Astropy
        return replace(as_column(data.value, argument), unit=_label(data.unit))
    if hasattr(data, "unmasked") and hasattr(data, "mask"):  # Astropy's own masked arrays
        return Column(np.asarray(data.unmasked), np.asarray(data.mask))
    try:
        values = np.asarray(data)
        # NumPy turns every item of a mixed list into text, which would hide the one at fault.
        return Column(np.asarray(data, dtype=object) if values.dtype.kind in "US" else values)
    except ValueError:
        raise InputError(f"{argument} has rows of different lengths. Give each the same length.") from None


def _from_series(series: Any) -> Column:
    import narwhals as nw

    zone = getattr(series.dtype, "time_zone", None)
    if zone is not None:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if series.dtype == nw.Date:
        series = series.cast(nw.Datetime("us"))
    values = series.to_numpy()
    hidden = series.is_null().to_numpy() if values.dtype == object else None
    return Column(values, hidden, name=_label(series.name), zone=zone)


def _label(value: object) -> str | None:
    return None if value is None else str(value) or None


def _from_objects(objects: Array, argument: str) -> Array:
    items = [_plain_item(item, position, argument) for position, item in enumerate(objects.flat)]
    kinds = {type(item) for item in items if item is not None}
    if len(kinds) > 1:
        raise InputError(f"{argument} mixes numbers, dates and durations. Pass one kind of value.")
    dtype = {np.datetime64: "datetime64", np.timedelta64: "timedelta64"}.get(next(iter(kinds), float), "f8")
    return np.array(items, dtype=dtype).reshape(objects.shape)


def _plain_item(item: Any, position: int, argument: str) -> Any:
    if item is None or type(item).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(item, np.datetime64 | np.timedelta64):
        return item
    if isinstance(item, numbers.Real | decimal.Decimal | np.bool_):
        return float(item) if item == item else None
    if hasattr(item, "asm8"):  # pandas' scalars, in UTC and with their nanoseconds
        return item.asm8
    if isinstance(item, dt.datetime) and item.tzinfo is not None:
        item = item.astimezone(dt.UTC).replace(tzinfo=None)
    if isinstance(item, dt.date):
        return np.datetime64(item)
    if isinstance(item, dt.timedelta):
        return np.timedelta64(item)
    what = {str: "text", bytes: "text", complex: "a complex number"}.get(type(item), type(item).__name__)
    raise InputError(
        f"{argument} holds {what} at position {position}: {item!r:.60}. "
        "Pass an array or a list of real numbers or times."
    )
