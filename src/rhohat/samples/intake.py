"""The arguments that every estimator shares, checked for type and shape. Passes check the values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack, get_args

import numpy as np

from rhohat.arrays import Array, Flags
from rhohat.choices import WeightKind
from rhohat.engine.devices import adopted, device_named, device_of, is_on_device, like, on_host
from rhohat.errors import InputError, check_choice, check_number
from rhohat.samples.axis import Axis
from rhohat.samples.containers import Column, as_column, as_frame, frame_column, split_columns
from rhohat.samples.joint import JointSamples
from rhohat.samples.rows import Samples


class DataOptions(TypedDict, total=False):
    """Keywords of every function that takes `data`."""

    weights: Any
    """One weight per row, or the name of a frame's column."""
    weight_kind: WeightKind
    """"relative" (the default): only ratios matter. "frequency": a weight of 3 is three samples."""
    n_eff: float | None
    """The sample size for rules and errors, where samples are correlated."""
    mask: Any
    """True or 1 keeps a row. May name a frame's column."""
    unit: str | Sequence[str | None] | None
    meta: Mapping[str, Any] | None
    """The caller's provenance, copied to the manifest."""
    device: str | None
    """"cuda" sends host data to a GPU. Data that are on one stay there, unless this is "cpu"."""


def as_samples(data: Any, **options: Unpack[DataOptions]) -> Samples:
    return samples_and_times(data, None, **options)[0]


def samples_and_times(data: Any, times: Any, **options: Unpack[DataOptions]) -> tuple[Samples, Column | None]:
    if unknown := options.keys() - DataOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given = {"weights": options.get("weights"), "mask": options.get("mask"), "times": times}
    data, device = _placed(data, options.get("device"))
    is_array = type(data) is np.ndarray or is_on_device(data)
    frame = None if is_array else as_frame(data)
    columns = _data_columns(data, frame, [value for value in given.values() if isinstance(value, str)])
    beside = {
        argument: _beside(value, argument, frame, len(columns[0].values))
        for argument, value in given.items()
        if value is not None
    }
    unit, n_eff, meta = options.get("unit"), options.get("n_eff"), options.get("meta")
    kind = check_choice(options.get("weight_kind", "relative"), "weight_kind", get_args(WeightKind))
    units = list(unit) if isinstance(unit, list | tuple) else [unit] * len(columns)
    if len(units) != len(columns):
        raise InputError(f"unit has {len(units)} entries, and data {len(columns)} columns. Give one for each.")
    axes = tuple(Axis.of(column, None if own is None else str(own)) for column, own in zip(columns, units, strict=True))
    values = tuple(
        axis.column_numbers(column) if axis.time else column.values for axis, column in zip(axes, columns, strict=True)
    )
    samples = Samples(
        values=values[0],
        axis=axes[0],
        weights=like(values[0], _weights(beside["weights"])) if "weights" in beside else None,
        keep=_rows_to_keep(columns, beside.get("mask")),
        device=device,
        frequency=kind == "frequency" and "weights" in beside,
        n_eff=None if n_eff is None else check_number(n_eff, "n_eff", 1, closed=True),
        meta=meta,
    )
    if len(columns) > 1:
        whole = is_array and data.dtype.kind == "f"
        joint = JointSamples(**vars(samples), columns=values, column_axes=axes)
        samples = replace(joint, values=data) if whole else joint
    return samples, beside.get("times")


def _placed(data: Any, asked: Any) -> tuple[Any, str | None]:
    """The data, and the device on which its passes run."""
    own, device = device_of(data), device_named(asked)
    if own is None:
        return data, device.name if device else None
    if asked is None or asked == "cuda" or device is own:
        return adopted(data), own.name
    return on_host(data), device.name if device else None


def _data_columns(data: Any, frame: Any, taken: list[str]) -> list[Column]:
    if isinstance(data, list) and data and isinstance(data[0], Column):  # As a table file is read.
        columns = data
    elif frame is None:
        columns = split_columns(data)
    else:
        names = [name for name in frame.columns if name not in taken]
        columns = [as_column(frame.get_column(name), f"column {name!r}") for name in names]
    if not columns or not len(columns[0].values):
        raise InputError("data is empty. Pass at least one sample.")
    return columns


def _beside(value: Any, argument: str, frame: Any, rows: int) -> Column:
    """An argument that has one entry for each row of the data."""
    column = as_column(
        frame_column(frame, value, argument) if isinstance(value, str) else value, argument, stay=argument != "times"
    )
    if column.values.shape != (rows,):
        found = f"length {len(column.values)}" if column.values.ndim == 1 else f"shape {column.values.shape}"
        raise InputError(f"{argument} has {found}, but data has {rows} rows. Give one entry for each row.")
    return column


def _weights(column: Column) -> Array:
    if column.values.dtype.kind in "Mm":
        raise InputError("weights holds times, from position 0 on. Convert them to numbers.")
    return column.values if column.hidden is None else column.as_floats()


def _rows_to_keep(data: list[Column], mask: Column | None) -> Flags | None:
    hidden = [column.hidden for column in data if column.hidden is not None]
    keep = ~np.logical_or.reduce(hidden) if hidden else None
    if mask is None:
        return keep
    flags = mask.values
    if flags.dtype != bool or mask.hidden is not None:
        values = mask.as_floats()
        flags = values == 1
        bad = np.flatnonzero(~flags & (values != 0) & ~np.isnan(values))
        if len(bad):
            raise InputError(
                f"mask holds {mask.values[bad[0]]} at position {bad[0]}. "
                "Use true or 1 to keep a row, and false or 0 to leave it out."
            )
    flags = like(data[0].values, flags)
    return flags if keep is None else keep & flags
