"""The memory that a job on 1e8 samples needs beyond its input. Linux only."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import rhohat as rh
from benchmarks.tables import markdown

SIZE = 10**8
JOBS = {"histogram": rh.hist_density, "KDE": rh.kde_build}
LAYOUTS = ("float64", "float32", "strided", "read-only", "Cauchy")


def make(layout, size):
    rng = np.random.default_rng(0)
    if layout == "Cauchy":
        return rng.standard_cauchy(size)
    if layout == "strided":
        return rng.standard_normal(2 * size)[::2]
    x = rng.standard_normal(size, dtype=np.float32 if layout == "float32" else np.float64)
    x.flags.writeable = layout != "read-only"
    return x


def resident(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_megabytes(job, layout):
    """The rise in peak resident memory, once the compiled code is loaded."""
    JOBS[job](make(layout, 70_000))
    x = make(layout, SIZE)
    Path("/proc/self/clear_refs").write_text("5")  # Resets this process's peak.
    before = resident("VmRSS")
    JOBS[job](x)
    return resident("VmHWM") - before


def in_own_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def memory_table():
    rows = [[job, *(f"{in_own_process(peak_megabytes, job, kind):.0f}" for kind in LAYOUTS)] for job in JOBS]
    return markdown(["Default, MB", *LAYOUTS], rows)


SECTIONS = {"memory": memory_table}
