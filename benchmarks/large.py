"""Streams, a scan of 1e9 rows, and a Dask cluster. Linux only."""

import pickle
import resource
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.parquet
from distributed import Client, wait

import rhohat as rh
from benchmarks.memory import in_own_process, resident
from benchmarks.speed import best_time, in_turns
from benchmarks.tables import markdown, milliseconds
from rhohat.engine.parts import OnDask

EDGES = np.linspace(-4, 4, 257)
JOBS = {
    "256 equal bins": ("hist", rh.hist_density, {"edges": EDGES}),
    "default histogram": ("hist", rh.hist_density, {}),
    "default KDE": ("kde", rh.kde_build, {}),
    "default Bayesian histogram": ("bayes", rh.bayes_density, {}),
}
BATCH, BILLION, FILE_ROWS = 10**5, 10**9, 10**7


def fed(estimator, options, x):
    stream = rh.Stream(estimator, **options)
    for start in range(0, len(x), BATCH):
        stream.update(x[start : start + BATCH])
    return stream.density()


def long_stream():
    """Peak memory after a hundredth of the samples, and after all."""
    stream, rng, peaks = rh.Stream("kde"), np.random.default_rng(0), []
    for total in (BILLION // 100, BILLION):
        while stream.seen < total:
            stream.update(rng.standard_normal(BATCH))
        assert stream.density().manifest["N"] == total
        peaks.append(resident("VmHWM"))
    return peaks


def stream_table():
    x, rows = np.random.default_rng(0).normal(size=10**8), []
    for job, (estimator, whole, options) in JOBS.items():
        cells = []
        for part in (x[: 10**7], x):
            own, once = in_turns([partial(fed, estimator, options), partial(whole, **options)], part)
            cells.append(f"{milliseconds(own)} ({own / once:.1f}×{', missed' * (own > 3 * once)})")
        rows.append([job, *cells])
    early, late = in_own_process(long_stream)
    return (
        f"{markdown(['Stream of', '1e7 samples, ms', '1e8 samples, ms'], rows)}\n\n"
        f"The process of a KDE's stream peaks at {early:.0f} MB after 1e7 samples, and at {late:.0f} MB after 1e9."
    )


def capped_scan(folder, job):
    resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
    _, estimate, options = JOBS[job]
    estimate(rh.scan(Path(folder, "0.parquet")), **options)
    started = time.perf_counter()
    density = estimate(rh.scan(folder), **options)
    seconds = time.perf_counter() - started
    assert density.manifest["N"] == BILLION
    assert abs(density.var() - 1) < 0.01
    return [job, f"{seconds:.1f}", f"{resident('VmHWM'):.0f}"]


def scan_table():
    with tempfile.TemporaryDirectory() as folder:
        table = pa.table({"x": np.random.default_rng(0).normal(size=FILE_ROWS)})
        pyarrow.parquet.write_table(table, first := Path(folder, "0.parquet"))
        for number in range(1, BILLION // FILE_ROWS):
            Path(folder, f"{number}.parquet").hardlink_to(first)
        rows = [in_own_process(capped_scan, folder, job) for job in list(JOBS)[:3]]
    return markdown(["Scan of 1e9 rows", "Seconds", "Peak resident MB"], rows)


def sent_for_a_chunk(estimate, chunks):
    """The pickled bytes of what the first chunk's task returns, in each pass."""
    sizes, reduce = [], OnDask.reduce

    def measured(parts, work, merge):
        sizes.append(len(pickle.dumps(parts.apply(work)[0].compute())))
        return reduce(parts, work, merge)

    with mock.patch.object(OnDask, "reduce", measured):
        estimate(chunks)
    return sizes


def cluster_table():
    rows = []
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        wait(x := da.random.default_rng(0).standard_normal(2 * 10**8, chunks=10**7).persist())
        counts = da.histogram(x, 256, (-4, 4))[0]
        np.testing.assert_array_equal(rh.hist_density(x, EDGES).counts, counts.compute())
        peer = best_time(counts.compute)
        for job, (_, whole, options) in JOBS.items():
            own = best_time(estimate := lambda x: whole(x, **options), x)  # noqa: B023
            sizes = sent_for_a_chunk(estimate, x)
            beside = f"{milliseconds(peer)}, **{peer / own:.1f}×**" if options else ""
            rows.append([job, milliseconds(own), beside, str(len(sizes)), f"{sum(sizes):,}"])
    return markdown(["Job", "rhohat, ms", "`dask.array.histogram`, ms", "Passes", "Bytes sent for a chunk"], rows)


SECTIONS = {"stream": stream_table, "scan": scan_table, "cluster": cluster_table}
