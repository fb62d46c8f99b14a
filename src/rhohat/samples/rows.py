"""`Samples`: the caller's rows, untouched, and handed out as chunks of floats."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from rhohat.arrays import NONE, Array, Flags, Floats, Ints
from rhohat.errors import InputError
from rhohat.samples.axis import Axis

CHUNK_ROWS = 2**16
"""Rows in a chunk that must be converted or filtered: few enough to stay in the processor's cache."""

_DIRECT_CHUNK_ROWS = 2**23


class Chunk(NamedTuple):
    """Contiguous float64 rows. A row that is left out has x = NaN. `weights` is empty if there are none."""

    x: Floats
    weights: Floats

    def only(self, rows: Flags | Ints) -> Chunk:
        return Chunk(self.x[rows], self.weights[rows] if len(self.weights) else NONE)


@dataclass(frozen=True)
class Samples:
    values: Array
    axis: Axis = field(default_factory=Axis)
    weights: Array | None = None
    keep: Flags | None = None
    frequency: bool = False
    n_eff: float | None = None
    meta: Mapping[str, Any] | None = None
    weight_exponent: int = 0
    """Chunks carry the weights divided by 2 to this power, so that their squares stay in range."""
    drop_weightless: bool = False
    maps: tuple[Callable[[Floats], Floats], ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    @property
    def axes(self) -> tuple[Axis, ...]:
        return (self.axis,)

    def column(self, number: int) -> Samples:  # noqa: ARG002
        return self

    def mapped(self, function: Callable[[Floats], Floats]) -> Samples:
        """The samples function(x). The function leaves a row out by returning NaN."""
        return replace(self, maps=(*self.maps, function))

    def chunks(self, start: int, stop: int, *, small: bool = False) -> Iterator[Chunk]:
        size = CHUNK_ROWS if small or not self._is_direct() else _DIRECT_CHUNK_ROWS
        for first in range(start, stop, size):
            yield self.take(slice(first, min(first + size, stop)))

    def take(self, rows: slice | Ints) -> Chunk:
        x = self._floats(rows)
        weights = NONE if self.weights is None else _floats(self.weights[rows])
        if self.weight_exponent:
            with np.errstate(over="ignore"):  # Only the weight of a row that is left out can overflow.
                weights = np.ldexp(weights, -self.weight_exponent)
        if self.drop_weightless:
            x = np.where(weights > 0, x, np.nan)
        for function in self.maps:
            x = function(x)
        return Chunk(x, weights)

    def bad_weight_error(self) -> InputError:
        """The error for the first unusable weight, once a pass has shown that there is one."""
        for first in range(0, len(self), CHUNK_ROWS):
            x, weights = self.take(slice(first, first + CHUNK_ROWS))
            counted = ~np.isnan(x).reshape(len(x), -1).any(axis=1)
            bad = np.flatnonzero(counted & ~((weights >= 0) & (weights < np.inf)))
            if len(bad):
                break
        return InputError(
            f"weights holds {weights[bad[0]]} at position {first + bad[0]}. "
            "Weights must be finite and not negative: correct it, or mask that row."
        )

    def _floats(self, rows: slice | Ints) -> Floats:
        x = _floats(self.values[rows])
        return x if self.keep is None else np.where(self.keep[rows], x, np.nan)

    def _is_direct(self) -> bool:
        """Whether a chunk is a mere view of the caller's arrays."""
        if self.keep is not None or self.weight_exponent or self.drop_weightless or self.maps:
            return False
        arrays = [self.values] if self.weights is None else [self.values, self.weights]
        return all(a.dtype == np.float64 and a.flags.c_contiguous and a.flags.aligned for a in arrays)


def _floats(values: Array) -> Floats:
    floats = np.ascontiguousarray(values, dtype=np.float64)
    return floats if floats.flags.aligned else floats.copy()
