"""Times the rows of `rows.py` beside their peers, and the costly options beside the default fit."""

import importlib.metadata
import platform
import re
import time
from pathlib import Path

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name
from scipy import stats

import rhohat as rh
from benchmarks.rows import ROWS, SelfTimed, normal
from benchmarks.tables import markdown, milliseconds
from rhohat.engine.threads import in_shares, thread_count

_SECONDS_EACH = 1
_SECONDS_ONCE = 3
_TURNS = 3
_PACKAGES = (
    "numpy",
    "numba",
    "scipy",
    "pygram11",
    "boost-histogram",
    "KDEpy",
    "arviz",
    "astropy",
    "statsmodels",
    "scikit-learn",
    "xarray-regrid",
)


def best_time(job, *inputs):
    """Warm, and the best of as many runs as fit the budget; at least three, but only one of a very slow job."""
    time.sleep(0.3)  # A peer's idle OpenMP or BLAS threads spin for a while.
    started = time.perf_counter()
    if isinstance(first := job(*inputs), SelfTimed):
        return first
    if (once := time.perf_counter() - started) > _SECONDS_ONCE:
        return once
    times, deadline = [], time.perf_counter() + _SECONDS_EACH
    while len(times) < 3 or time.perf_counter() < deadline:
        started = time.perf_counter()
        job(*inputs)
        times.append(time.perf_counter() - started)
    return min(times)


def in_turns(jobs, *inputs):
    """Each job's best time. All but the very slow take turns, so that a busy moment does not fall on one alone."""
    times = [best_time(job, *inputs) for job in jobs]
    for _ in range(_TURNS - 1):
        times = [
            min(own, best_time(job, *inputs)) if own < _SECONDS_ONCE else own
            for job, own in zip(jobs, times, strict=True)
        ]
    return times


def measure(row):
    inputs = row.inputs()
    row.check(row.ours(*inputs), *inputs)
    installed = {name: peer for name, peer in row.peers.items() if peer}
    own, *others = in_turns([row.ours, *installed.values()], *inputs)
    peers = sorted(zip(others, installed, strict=True))
    if not peers:
        return [row.name, row.job, milliseconds(own), "not installed", "", f"{row.goal}×"]
    ratio = peers[0][0] / own
    listed = ", ".join(f"{name} {milliseconds(seconds)}" for seconds, name in peers)
    goal = f"{row.goal}×" if ratio >= row.goal else f"{row.goal}×, missed"
    return [row.name, row.job, milliseconds(own), listed, f"**{ratio:.1f}×**", goal]


def speed_table(names=()):
    rows = [measure(row) for row in ROWS if not names or row.name in names]
    return f"{markdown(['Row', 'Job', 'rhohat, ms', 'Peers, ms', 'Ratio', 'Goal'], rows)}\n\n{machine()} {reading()}"


@numba.njit(nogil=True, fastmath=True)
def _total(x):
    return x.sum()


def reading():
    """The floor under every row."""

    def read(x):
        return in_shares(lambda start, stop: _total(x[start:stop]), len(x), least=1)

    one, two = (milliseconds(best_time(read, normal(size))) for size in (10**7, 2 * 10**7))
    return f"Only reading 1e7 values takes {one} ms, and 2e7, as with weights or two columns, {two} ms."


def machine():
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in _PACKAGES)
    processor = f"{found[1] if found else platform.processor()} ({get_host_cpu_name()})"
    return f"Measured on {thread_count()} cores of an {processor}, with Python {platform.python_version()}, {versions}."


def options_table():
    x = normal(10**6)
    fitted = rh.kde_build(x)
    jobs = {
        "the default fit": lambda: rh.kde_build(x),
        "sample-point adaptive": lambda: rh.kde_build(x, adaptive="sample-point"),
        "balloon adaptive": lambda: rh.kde_build(x, adaptive="balloon"),
        "deconvolution, normal noise": lambda noise=stats.norm(0, 0.3): rh.kde_build(x, noise=noise),  # noqa: B008
        "simultaneous band, 1,000 resamples": lambda: fitted.band(rng=0),
        "pointwise band, 1,000 resamples": lambda: fitted.band(kind="pointwise", rng=0),
        "likelihood cross-validation": lambda: rh.kde_build(x, rule="lcv"),
        "Epanechnikov kernel": lambda: rh.kde_build(x, "epanechnikov"),
        "uniform kernel": lambda: rh.kde_build(x, "uniform"),
    }
    return _relative("Job on 1e6 normal samples", {name: [best_time(job)] for name, job in jobs.items()}, [""])


def inputs_table():
    rng = np.random.default_rng(3)
    x = normal(10**7)
    inputs = {
        "normal": lambda: (x, {}),
        "Cauchy": lambda: (rng.standard_cauchy(len(x)), {}),
        "lognormal": lambda: (np.exp(2 * x), {}),
        "sorted": lambda: (np.sort(x), {}),
        "integers": lambda: (np.rint(10 * x).astype(int), {}),
        "float32": lambda: (x.astype(np.float32), {}),
        "strided": lambda: (np.repeat(x, 2)[::2], {}),
        "5% NaN": lambda: (np.where(rng.random(len(x)) < 0.05, np.nan, x), {}),
        "weighted": lambda: (x, {"weights": rng.random(len(x))}),
    }
    times = {}
    for name, make in inputs.items():
        data, options = make()
        times[name] = [
            best_time(lambda e=e, d=data, o=options: e(d, **o))
            for e in (rh.hist_density, rh.kde_build, rh.bayes_density)
        ]
    return _relative("1e7 samples", times, ["Default histogram, ", "Default KDE, ", "Default Bayesian histogram, "])


def _relative(title, times, labels):
    base = next(iter(times.values()))
    rows = [
        [name, *(f"{milliseconds(own)} ({own / first:.1f}×)" for own, first in zip(row, base, strict=True))]
        for name, row in times.items()
    ]
    return markdown([title, *(f"{label}ms" for label in labels)], rows)


SECTIONS = {"speed": speed_table, "options": options_table, "inputs": inputs_table}
