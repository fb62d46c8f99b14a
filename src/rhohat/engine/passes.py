"""A pass: every sample goes into a summary, and the summaries merge."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, Self, TypeVar

from rhohat.engine.threads import in_shares
from rhohat.samples.rows import CHUNK_ROWS, Chunk, Samples


class Summary(Protocol):
    small_chunks: bool
    """Whether `add` makes temporary arrays as long as its chunk."""

    def add(self, chunk: Chunk) -> None: ...

    def merge(self, other: Self) -> None: ...


_S = TypeVar("_S", bound=Summary)


def summarise(samples: Samples, empty: Callable[[], _S]) -> _S:
    """The summary of all the samples. `empty` makes a summary that holds none yet."""
    abandoned = False

    def work(start: int, stop: int) -> _S:
        summary = empty()
        for chunk in samples.chunks(start, stop, small=summary.small_chunks):
            if abandoned:
                break
            summary.add(chunk)
        return summary

    try:
        total, *others = in_shares(work, len(samples), least=2 * CHUNK_ROWS)
    finally:
        abandoned = True  # After Ctrl-C or an error, the other threads stop at their next chunk.
    for other in others:
        total.merge(other)
    return total
