"""The command line: how soon it starts, and how fast it reads a file."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import rhohat as rh
from benchmarks.speed import best_time
from benchmarks.tables import DOCS, markdown, milliseconds
from rhohat.cli import main

ROWS = 10**7


def process_time(*arguments, runs=5, **environment):
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, *map(str, arguments)], check=True, capture_output=True, env=os.environ | environment
        )
        times.append(time.perf_counter() - started)
    return min(times)


def command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
        main(list(map(str, arguments)))


def row(job, own, peer, goal):
    return [
        job,
        milliseconds(own),
        milliseconds(peer),
        f"**{peer / own:.2f}×**",
        f"{goal:g}×{', missed' * (peer / own < goal)}",
    ]


def file_rows(path, reader, expected):
    command("hist", path, "-o", saved := path.with_suffix(".nc"))
    hist = rh.load(saved)
    np.testing.assert_array_equal(hist.counts, np.histogram(expected, hist.edges)[0])
    peer = best_time(lambda: np.histogram(getattr(pd, reader)(path)["x"], "fd"))
    yield row(f"`hist` on 1e7 rows of {path.suffix}, once started", best_time(command, "hist", path), peer, 2)
    script = f"import sys, numpy, pandas; numpy.histogram(pandas.{reader}(sys.argv[1])['x'], 'fd')"
    yield row(
        "the same, whole process", process_time("-m", "rhohat", "hist", path), process_time("-c", script, path), 2
    )


def commands_table():
    small = ("-m", "rhohat", "kde", DOCS.parent / "examples/faithful.csv", "-c", "eruptions")
    imports, x = process_time("-c", "import pandas, scipy.stats"), np.random.default_rng(0).normal(size=ROWS)
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            row("`kde` on a small CSV, whole process", process_time(*small), imports, 1),
            row("the same on the very first run", process_time(*small, runs=1, NUMBA_CACHE_DIR=folder), imports, 1 / 8),
        ]
        pyarrow.csv.write_csv(pa.table({"x": x}), Path(folder, "x.csv"))
        pyarrow.parquet.write_table(pa.table({"x": x}), Path(folder, "x.parquet"))
        rows += file_rows(Path(folder, "x.csv"), "read_csv", x)
        rows += file_rows(Path(folder, "x.parquet"), "read_parquet", x)
    return markdown(["Job", "rhohat, ms", "Peer, ms", "Ratio", "Goal"], rows)


SECTIONS = {"commands": commands_table}
