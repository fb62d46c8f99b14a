"""Options that are given once for all axes, or once for each."""

from __future__ import annotations

from typing import Any

import numpy as np

from rhohat.errors import InputError


def range_per_axis(range: Any, count: int, name: str = "range") -> list[Any]:
    nested = isinstance(range, list | tuple | np.ndarray) and any(
        isinstance(own, list | tuple) or np.ndim(own) for own in range
    )
    return one_each(list(range), count, name) if nested else [range] * count


def one_each(value: Any, count: int, name: str) -> list[Any]:
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise InputError(f"{name} has {len(value)} entries, and the data {count} columns. Give one, or one for each.")
    return list(value)
