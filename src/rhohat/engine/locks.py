"""The HDF5 library under NetCDF crashes if two threads enter it."""

from __future__ import annotations

import contextlib
import itertools
import sys
import threading
from collections.abc import Generator, Iterator
from typing import TypeVar

_T = TypeVar("_T")

NETCDF_LOCK = threading.RLock()
"""Hold this around calls through xarray, which guards only some of them itself."""


@contextlib.contextmanager
def in_netcdf() -> Iterator[None]:
    """For calls straight to netCDF4. They also wait for xarray's own reads, if it is loaded at all."""
    theirs = getattr(sys.modules.get("xarray.backends.netCDF4_"), "NETCDF4_PYTHON_LOCK", contextlib.nullcontext())
    with NETCDF_LOCK, theirs:
        yield


def each_in_netcdf(items: Generator[_T]) -> Iterator[_T]:
    """The same items. The lock is held while each is made, and while the generator closes."""
    try:
        while True:
            with in_netcdf():
                made = list(itertools.islice(items, 1))
            if not made:
                return
            yield made.pop()
    finally:
        with in_netcdf():
            items.close()
