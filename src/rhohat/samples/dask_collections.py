"""Dask's arrays, series and frames as parts, each with the weights, mask and times of its own rows."""

from __future__ import annotations

import functools
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from rhohat.engine.parts import OnDask, is_dask
from rhohat.errors import InputError
from rhohat.samples.containers import described_like, split_columns


def is_lazy(data: Any) -> bool:
    return is_dask(data) or (hasattr(data, "dims") and is_dask(getattr(data, "data", None)))


def dask_parts(data: Any, beside: dict[str, Any]) -> tuple[OnDask, dict[str, Any]]:
    """The parts, each a dict of `data` and what lies beside it; and one like them that shows the types."""
    wrapper, data = (None, data) if is_dask(data) else (data, data.data)
    if hasattr(data, "rechunk"):
        if data.ndim not in (1, 2) or data.shape[1:] > (max(50, np.nan_to_num(data.shape[0], nan=np.inf)),):
            raise InputError(f"data has shape {data.shape}. Pass shape (n,) or (n, d), with a row for each sample.")
        data = data.rechunk({1: -1}) if data.ndim == 2 and data.numblocks[1] > 1 else data
    named = {name: value for name, value in beside.items() if isinstance(value, str)}
    lazy = {"data": data} | {name: _in_step(value, name, data) for name, value in beside.items() if name not in named}
    described = None if wrapper is None else described_like(wrapper)
    as_part = functools.partial(_as_part, named, described, list(lazy))
    apply = _on_blocks if hasattr(data, "rechunk") else _on_partitions
    has_dates = any(map(_has_dates, lazy.values()))
    pattern = as_part(*(_first_rows(own) if has_dates else _no_rows(own) for own in lazy.values()))
    return OnDask(functools.partial(apply, list(lazy.values()), as_part)), pattern


def _on_blocks(arrays: list[Any], as_part: Callable[..., Any], work: Callable[[Any, int], Any]) -> list[Any]:
    """As a blockwise step, which Dask fuses with the one that makes the block."""
    import dask.array

    def on_block(data: Any, *others: Any, block_id: Any = None) -> Any:
        return work(as_part(data, *map(np.ravel, others)), block_id[0])

    data, *others = arrays
    aligned = (own if data.ndim == 1 else own[:, None] for own in others)
    meta, name = np.empty((0,) * data.ndim), f"summarise-{uuid.uuid4().hex}"
    return dask.array.map_blocks(on_block, data, *aligned, meta=meta, name=name).to_delayed().ravel().tolist()


def _on_partitions(frames: list[Any], as_part: Callable[..., Any], work: Callable[[Any, int], Any]) -> list[Any]:
    def on_partition(*parts: Any, partition_info: Any = None) -> Any:
        return work(as_part(*parts), partition_info["number"])

    unchecked = {"meta": (None, object), "enforce_metadata": False, "transform_divisions": False}
    return frames[0].map_partitions(on_partition, *frames[1:], **unchecked).to_delayed()


def _as_part(
    named: dict[str, str], described: list[dict[str, Any]] | None, names: list[str], *values: Any
) -> dict[str, Any]:
    arrays = dict(zip(names, values, strict=True))
    if described is not None:
        columns = split_columns(arrays["data"], any_shape=True)
        arrays["data"] = [replace(column, **own) for column, own in zip(columns, described, strict=True)]
    return arrays | named


def _in_step(value: Any, argument: str, data: Any) -> Any:
    """Cut into the same parts as the data."""
    import dask.array

    value = value.data if is_lazy(value) and not is_dask(value) else value
    if hasattr(data, "rechunk") and not np.isnan(data.shape[0]):
        value = dask.array.asarray(value)
        if value.shape != data.shape[:1]:
            raise InputError(
                f"{argument} has shape {value.shape}, but data has {data.shape[0]} rows. Give one for each."
            )
        return value.rechunk(data.chunks[:1])
    if not is_dask(value) or value.npartitions != data.npartitions:
        raise InputError(f"{argument} must be split as the data are. Put both in one Dask frame, and name the column.")
    return value


def _has_dates(lazy: Any) -> bool:
    return any(
        kind.kind == "M" for kind in (lazy.dtypes if hasattr(lazy, "columns") and lazy.ndim == 2 else [lazy.dtype])
    )


def _no_rows(lazy: Any) -> Any:
    return np.empty((0, *lazy.shape[1:]), lazy.dtype) if hasattr(lazy, "rechunk") else lazy._meta


def _first_rows(lazy: Any) -> Any:
    """They give every part one origin for its dates."""
    first = lazy.to_delayed().flat[0] if hasattr(lazy, "rechunk") else lazy.to_delayed()[0].iloc
    return first[:100].compute()
