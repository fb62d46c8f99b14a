"""A request past a limit is refused before it costs anything."""

import tracemalloc

import numpy as np
import pytest

import rhohat as rh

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
    "groups": lambda: rh.by_group("hist", X[:, 0], np.arange(2000)),
    "panes": lambda: rh.Stream("kde", window=1, panes=10**6),
}


@pytest.mark.parametrize("request_", REQUESTS)
def test_refused_in_little_memory(request_):
    for traced in (False, True):  # The first turn compiles.
        if traced:
            tracemalloc.start()
        with pytest.raises(rh.InputError, match="limit"):
            REQUESTS[request_]()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**25
