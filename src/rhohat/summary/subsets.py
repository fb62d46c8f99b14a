"""Summaries that keep some of the rows themselves."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import numpy as np

from rhohat.arrays import NONE, Flags, Floats, Ints, IntsOut, Matrix
from rhohat.engine.chunks import Chunk
from rhohat.engine.jit import helper, jit
from rhohat.engine.passes import Summary, summarise
from rhohat.samples.rows import Samples
from rhohat.summary.points import NO_POINTS, Points

if TYPE_CHECKING:
    from rhohat.engine.gpu.device import Device

PILOT_ROWS = 2**14
PILOT_SEED = 0

_RUN = 64


class Subset(Summary):
    """The distinct values of the rows that `pick` takes from each chunk.

    With a `limit`, only values whose hash is small enough stay: an even sample of the distinct values, with
    their exact weights, that does not depend on the order of the rows.
    """

    small_chunks = True

    def __init__(
        self, pick: Callable[[Chunk], Chunk], frequency: bool, limit: int | None = None, needed: set[int] | None = None
    ) -> None:
        """The subsets of one pass may share the halvings that any has `needed`: the whole needs no fewer."""
        self._pick, self._frequency, self._limit = pick, frequency, limit
        self._parts = [NO_POINTS]
        self._needed = needed or {0}
        self._halvings = max(self._needed.copy())

    def add(self, chunk: Chunk) -> None:
        chunk = self._pick(chunk)
        if self._halvings:
            chunk = chunk.only(np.flatnonzero(self._survives(chunk.x)))
        self._keep([Points.of(chunk, self._frequency)])

    def merge(self, other: Self) -> None:
        self._halvings = max(self._halvings, other._halvings)
        self._keep(other._parts)

    def shrink(self) -> None:
        self.points()

    def _keep(self, parts: list[Points]) -> None:
        self._parts += parts
        if sum(map(len, self._parts)) > 4 * len(self._parts[0]) + 2**16:
            self.points()

    def points(self) -> Points:
        points = Points.merged(self._parts)
        while self._limit is not None:
            points = points.only(self._survives(points.values))
            if len(points) <= self._limit:
                break
            self._halvings += 1
            self._needed.add(self._halvings)
        self._parts = [points]
        return points

    @property
    def fraction(self) -> float:
        """The share of the distinct values that `points` last returned."""
        return 0.5**self._halvings

    def _survives(self, x: Floats) -> Flags:
        bits = (x + 0.0).view(np.uint64)  # Adding 0 turns -0 into 0.
        mixed = (bits ^ (bits >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
        return mixed <= np.uint64((2**64 - 1) >> self._halvings)


class _Within(Subset):
    small_chunks = False  # Few rows are taken.

    def __init__(self, limits: Matrix, frequency: bool) -> None:
        super().__init__(functools.partial(_rows_within, limits=limits), frequency)
        self._limits = limits

    def add_on(self, device: Device, chunk: Chunk) -> None:
        self.add(device.within(chunk, self._limits))


def _rows_within(chunk: Chunk, limits: Matrix) -> Chunk:
    rows = np.empty(len(chunk.x), np.int64)  # Memory is used only where it is written to.
    return chunk.only(rows[: _find_within(chunk.x, limits, rows)])


def distinct_values(samples: Samples, limit: int | None = None) -> tuple[Points, float]:
    """The distinct values, or an even sample of at most `limit`; and the share of them that this is."""
    subset = summarise(samples, functools.partial(Subset, Chunk._make, samples.frequency, limit, {0}))
    return subset.points(), subset.fraction


def values_within(samples: Samples, ranges: list[tuple[float, float]]) -> Points:
    """The distinct values in any of the ranges [lo, hi)."""

    return summarise(samples, functools.partial(_Within, np.array(ranges), samples.frequency)).points()


def pilot_sample(samples: Samples, total_weight: float) -> Points:
    """About `PILOT_ROWS` rows, drawn with a fixed seed, that stand for all of them."""
    drawn = samples.take(drawn_rows(len(samples), PILOT_ROWS))
    pilot = Points.of(drawn, samples.frequency)
    if len(pilot):
        found_weight = pilot.total * len(samples) / len(drawn.x) / total_weight
        if pilot.size > PILOT_ROWS / 4 and found_weight > 0.9:
            return pilot
    # Most rows are left out, or a few hold most of the weight, so that blind draws miss them.
    step = total_weight / PILOT_ROWS
    pick = functools.partial(_draw_by_weight, step=step, frequency=samples.frequency)
    return summarise(samples, functools.partial(Subset, pick, samples.frequency)).points()


def drawn_rows(length: int, most: int) -> Ints:
    """Row numbers, drawn with a fixed seed. A fixed stride would see only one of several sources that take turns."""
    if length <= most:
        return np.arange(length)
    rows = (_uniform_draws(most) * length).astype(np.int64)
    return rows[np.concatenate(([True], rows[1:] != rows[:-1]))]


@functools.cache
def _uniform_draws(count: int) -> Floats:
    return np.sort(np.random.default_rng(PILOT_SEED).random(count))


def _draw_by_weight(chunk: Chunk, step: float, frequency: bool) -> Chunk:
    """Keep a row with probability weight / step, at most 1, and weigh it so that it stands for the others."""
    x, weights = chunk.only(~np.isnan(chunk.x))
    if not len(x):
        return Chunk(NONE, NONE)
    # Seeded by the chunk's own values, so that no two chunks repeat one pattern of draws.
    draws = np.random.default_rng([PILOT_SEED, *x[[0, -1]].view(np.uint64)]).random(len(x)) * step
    if not len(weights):
        return Chunk(x[draws < 1], NONE)
    kept = draws < weights
    standing_for = np.maximum(weights[kept], step)
    return Chunk(x[kept], standing_for / max(step, 1) if frequency else standing_for)


@helper
def _any_within(x: Floats, low: float, high: float) -> int:
    count = 0
    for i in range(len(x)):
        count += (x[i] >= low) & (x[i] < high)
    return count


@jit
def _find_within(x: Floats, limits: Matrix, rows: IntsOut) -> int:
    """The rows in any of the ranges. They are rare, so most short runs are dismissed by one vector test."""
    found = 0
    for start in range(0, len(x), _RUN):
        run = x[start : start + _RUN]
        hits = 0
        for j in range(len(limits)):
            hits += _any_within(run, limits[j, 0], limits[j, 1])
        for i in range(len(run) if hits else 0):
            inside = False
            for j in range(len(limits)):
                inside |= (run[i] >= limits[j, 0]) & (run[i] < limits[j, 1])
            rows[found] = start + i
            found += inside
    return found
