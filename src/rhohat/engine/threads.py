"""One thread pool of our own. Numba's `parallel=True` aborts under callers' threads and after a fork."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import itertools
import os
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from rhohat.errors import InputError

_T = TypeVar("_T")

_MOST_THREADS = 256
_ALONE = contextvars.ContextVar("alone", default=False)


def thread_count() -> int:
    """RHOHAT_NUM_THREADS, or else the number of cores that this process may use."""
    if _ALONE.get():
        return 1
    setting = os.environ.get("RHOHAT_NUM_THREADS")
    if not setting:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not (setting.isdecimal() and 1 <= int(setting) <= _MOST_THREADS):
        raise InputError(f"RHOHAT_NUM_THREADS is {setting!r}. Set it to a number from 1 to {_MOST_THREADS}.")
    return int(setting)


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    token = _ALONE.set(True)
    try:
        yield
    finally:
        _ALONE.reset(token)


def in_shares(work: Callable[[int, int], _T], size: int, least: int) -> list[_T]:
    """work(start, stop) over range(size), in one share of at least `least` items for each thread.

    The shares are fixed, not stolen, so that a result repeats to the last bit.
    """
    shares = min(thread_count(), size // least) if size >= 2 * least else 1
    if shares == 1:
        return [work(0, size)]
    cuts = [size * share // shares for share in range(shares + 1)]
    others = [_pool().submit(work, cuts[share], cuts[share + 1]) for share in range(1, shares)]
    return [work(0, cuts[1]), *(future.result() for future in others)]


def one_ahead(items: Generator[_T]) -> Generator[_T]:
    """The same items, each made on another thread while the one before it is in use."""
    with contextlib.closing(items):
        coming = _pool().submit(list, itertools.islice(items, 1))
        try:
            while made := coming.result():
                coming = _pool().submit(list, itertools.islice(items, 1))
                yield made.pop()
        finally:
            wait([coming])  # A generator cannot close while it runs.


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="rhohat")  # Threads start only when needed.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
