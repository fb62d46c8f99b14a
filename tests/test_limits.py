"""A request past a limit is refused before it costs anything."""

import math
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import rhohat as rh
from tests.conftest import in_own_process

X = np.random.default_rng(0).normal(size=(2000, 2))
REQUESTS = {
    "bins": lambda: rh.hist_density(X[:, 0], 10**9),
    "bins by width": lambda: rh.bin_edges(X[:, 0], width=1e-12),
    "cells": lambda: rh.hist_density(X, 10**5),
    "dimensions": lambda: rh.hist_density(X.reshape(100, 40), 3),
    "Bayesian cells": lambda: rh.bayes_density(X[:, 0], cells=10**7),
    "regridded cells": lambda: rh.regrid(rh.hist_density(X, 10), [np.linspace(-9, 9, 20_000)] * 2),
    "grid points": lambda: rh.kde_build(X[:, 0]).grid(10**9),
    "joint grid points": lambda: rh.kde_build(X).grid(10**5),
    "draws": lambda: rh.kde_build(X[:, 0]).sample(10**9),
    "resamples": lambda: rh.kde_build(X[:, 0]).band(n_boot=10**7),
    "line length": lambda: rh.hist_density(rh.scan("endless.csv")),
    "groups": lambda: rh.by_group("hist", X[:, 0], np.arange(2000)),
    "panes": lambda: rh.Stream("kde", window=1, panes=10**6),
}


@pytest.mark.parametrize("request_", [name for name in REQUESTS if name != "line length"])  # That reads 16 MB blocks.
def test_refused_in_little_memory(request_):
    for traced in (False, True):  # The first turn compiles.
        if traced:
            tracemalloc.start()
        with pytest.raises(rh.InputError, match="limit"):
            REQUESTS[request_]()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**25


def refuse_all_under_caps():
    """Once its loops are compiled, each request gets 256 MB and 2 seconds of the processor."""
    import resource

    for request in REQUESTS.values():
        with pytest.raises(rh.InputError, match=r"limit|line of over"):
            request()
    for name, request in REQUESTS.items():
        print(name, flush=True)
        in_use = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (in_use + 2**28, resource.RLIM_INFINITY))
        resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(time.process_time()) + 2, resource.RLIM_INFINITY))
        with pytest.raises(rh.InputError):
            request()


@pytest.mark.skipif(sys.platform != "linux", reason="needs limits on a process")
def test_refused_in_little_memory_and_time(tmp_path):
    with (tmp_path / "endless.csv").open("wb") as file:
        file.truncate(2**32)  # One line of 4 GB, which takes no room on the disk.
    done = in_own_process(refuse_all_under_caps, tmp_path, RHOHAT_NUM_THREADS="2")
    assert (done.returncode, done.stdout.splitlines()) == (0, list(REQUESTS)), done.stderr
