"""Numbers as the caller stores them, for loops that would spend as long on a converted copy as on their own work.

Such a loop still has one signature: it takes the memory as 32-bit words, and makes floats of one block at a time.
"""

from __future__ import annotations

import numpy as np

from rhohat.arrays import Array, Floats, FloatsOut, Slots, Stored
from rhohat.engine.jit import helper
from rhohat.engine.simd import prefetch

READABLE = tuple(map(np.dtype, (np.float32, np.float64, np.int32, np.int64)))
"""A type's code is its place here, which is odd if it takes two words."""
_FLOAT32, _FLOAT64, _INT32 = range(3)


def stored(values: Array) -> Stored:
    """For contiguous values of a readable type."""
    return values.view(np.uint32), READABLE.index(values.dtype)


@helper
def length(values: Stored) -> int:
    return len(values[0]) >> (values[1] & 1)


@helper
def fetch(values: Stored, start: int, offset: int) -> None:
    """The offset counts two words each, whatever the type: a constant step is cheaper than the lines fetched twice."""
    prefetch(values[0], (start << (values[1] & 1)) + 2 * offset)


@helper
def floats_from(values: Stored, start: int, count: int, scratch: FloatsOut) -> tuple[Floats]:
    """So many values or all that are left: a view if they are float64, and otherwise written to `scratch`.

    Without reference counts, Numba returns a view only inside a tuple.
    """
    words, code = values
    words = words[start << (code & 1) : (start + count) << (code & 1)]
    return (words.view(np.float64) if code == _FLOAT64 else scratch[: _convert(words, code, scratch)],)


@helper
def _convert(words: Slots, code: int, floats: FloatsOut) -> int:
    if code == _FLOAT32:
        return _copy(words.view(np.float32), floats)
    return _copy(words.view(np.int32), floats) if code == _INT32 else _copy(words.view(np.int64), floats)


@helper
def _copy(values: Array, floats: FloatsOut) -> int:
    for i in range(len(values)):
        floats[i] = values[i]
    return len(values)
