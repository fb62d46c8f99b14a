"""Names for array types. `engine.jit` reads them to give each compiled loop its one signature."""

from __future__ import annotations

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Flags: TypeAlias = NDArray[np.bool_]

# In a compiled loop these are contiguous and read-only; a Matrix has two dimensions, the rest one.
# Floats are always float64, which NumPy's stubs lose track of.
Floats: TypeAlias = NDArray[np.floating[Any]]
Matrix: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.int64]
Slots: TypeAlias = NDArray[np.uint32]
Stored: TypeAlias = tuple[Slots, int]
"""See `engine.stored`."""

# The same, for arrays that the loop writes to.
FloatsOut: TypeAlias = Floats
MatrixOut: TypeAlias = Matrix
IntsOut: TypeAlias = Ints
SlotsOut: TypeAlias = Slots

_A = TypeVar("_A", bound=Array)


def read_only(array: _A) -> _A:
    """A view that cannot be written to."""
    view = array.view()
    view.flags.writeable = False
    return view


NONE: Floats = read_only(np.empty(0))
"""Stands for an optional array, such as weights, that was left out."""
