"""Containers with named columns, all behind Narwhals' two members `columns` and `get_column`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rhohat.errors import InputError
from rhohat.samples.containers import Named, narwhals_of


@dataclass(frozen=True)
class _Frame:
    source: Any
    columns: list[Any]

    def get_column(self, name: Any) -> Named:
        return Named(self.source[name], str(name))


def as_frame(data: Any) -> Any:
    """None if `data` is no frame."""
    if hasattr(data, "data_vars"):  # An xarray dataset.
        return _Frame(data, list(data.data_vars))
    if isinstance(data, Mapping):
        return _Frame(data, list(data))
    if names := getattr(data, "colnames", None) or (isinstance(data, np.ndarray) and data.dtype.names):
        return _Frame(data, list(names))  # An Astropy table, or a record array.
    wrapped = narwhals_of(data)
    return wrapped if hasattr(wrapped, "get_column") else None


def frame_column(frame: Any, name: str, argument: str) -> Any:
    if frame is None:
        raise InputError(f"{argument}={name!r} names a column, but the data is not a frame. Pass the values.")
    if name not in frame.columns and name not in getattr(getattr(frame, "source", None), "coords", ()):
        raise InputError(f"{argument}={name!r} is not a column. The columns are: {list(frame.columns)}.")
    return frame.get_column(name)
