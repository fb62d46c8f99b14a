"""A field moved to other cells, a few slices at a time."""

from __future__ import annotations

import functools
import math
import threading
from typing import Any, NamedTuple

import numpy as np

from rhohat.arrays import Array
from rhohat.errors import check_size
from rhohat.grid.cells import Cells
from rhohat.grid.field import Amounts, Field, Key, Sums
from rhohat.grid.regrid import RegridOptions, check_conserved
from rhohat.grid.transfer import Transfer, transfer_between

_MOST_VALUES = 2**32


def remap(source: Amounts, target: Cells, options: RegridOptions) -> tuple[Amounts, Sums, dict[str, Any]]:
    """The new field, its sums, and a record of the step. Raises if mass was not conserved."""
    transfer = transfer_between(source.cells, target, options.subcells)
    check_size(math.prod((*source.carried_shape, *target.shape)), "values in the result", _MOST_VALUES)
    move = functools.partial(_moved, target=target, transfer=transfer, options=options)
    values, coverage, books = (
        _gathered(source, target, source.on_workers(move)) if source.values.on_dask else move(source)
    )
    before, size, lost, lost_size, masked, *after = books
    error = check_conserved(
        before, size, after[0] + masked, lost, crop=options.crop, tol=options.tol, lost_size=lost_size
    )
    step = {
        "from": source.cells.shape,
        "coordinates": source.cells.system,
        "method": transfer.method,
        "missing": options.missing,
        "min_coverage": options.min_coverage,
        "M_ref": before,
        "lost_mass": lost,
        "masked_mass": masked,
        "mass_rel_err": error,
    }
    return Amounts(target, Field.of(values), source.are_totals, coverage), Sums(*after), step


class _Moved(NamedTuple):
    values: Array
    coverage: Field | None
    books: Array
    """For each slice: the mass and size before, those of what is lost, what is masked, and the `Sums` after."""


def _gathered(source: Amounts, target: Cells, parts: list[tuple[Key, _Moved]]) -> _Moved:
    values, books = np.empty((*source.carried_shape, *target.shape)), np.empty((8, *source.carried_shape))
    coverage = np.ones(values.shape) if any(part.coverage for _, part in parts) else None
    for key, part in parts:
        values[key], books[(slice(None), *key)] = part.values, part.books
        if coverage is not None and part.coverage:
            coverage[key] = part.coverage.data
    return _Moved(values, None if coverage is None else Field.of(coverage), books)


def _moved(source: Amounts, target: Cells, transfer: Transfer, options: RegridOptions) -> _Moved:
    shape = (*source.carried_shape, *target.shape)
    values, volumes = np.empty(shape), target.volumes
    usual = _Shares.of(transfer.covered, volumes, options)
    coverage = _Coverage(usual.published, shape)
    result = Amounts(target, Field.of(values), source.are_totals)
    books = np.zeros((8, *source.carried_shape))

    def work(key: Key) -> None:
        stack, known, before = source.stack(key)
        masses = (transfer.of_totals if source.are_totals else transfer.of_densities)(stack)
        shares = usual if known is None else _Shares.of(transfer.of_densities(known), volumes, options)
        out = values[key].reshape(masses.shape)
        np.divide(masses, shares.divisors(volumes, source.are_totals), out=out)
        if known is not None:
            coverage.set(key, shares.published)
        # The check reads the published values, not the sums that they came from.
        after = result.sums(out if source.are_totals or shares.is_whole else out * shares.published)
        unknown = 0.0 if shares.is_whole else ((1 - shares.published) * volumes).reshape(-1, volumes.size).sum(axis=1)
        lost = source.sums(stack, shares=transfer.lost)[:2] if transfer.lost is not None else (0, 0)
        masked = (
            np.where(shares.published == 0, masses, 0).reshape(len(out), -1).sum(axis=1) if options.min_coverage else 0
        )
        entries = np.empty((len(books), len(out)))
        for page, entry in enumerate((before.mass, before.size, *lost, masked, after.mass, after.size, unknown)):
            entries[page] = entry
        part = books[(slice(None), *key)]
        part[...] = entries.reshape(part.shape)

    source.each_batch(work, max(math.prod(source.cells.shape), volumes.size))
    return _Moved(values, coverage.field(), books)


class _Shares(NamedTuple):
    published: Array
    """The share of each cell that its `rho` is the mean over; 0 for a missing cell."""
    is_whole: bool

    @classmethod
    def of(cls, known: Array, volumes: Array, options: RegridOptions) -> _Shares:
        covered = known / volumes
        covered[np.abs(covered - 1) < 1e-13] = 1.0
        kept = covered if options.missing == "unknown" else 1.0
        published = np.where(covered < options.min_coverage - 1e-9, 0.0, kept)
        return cls(published, bool((published == 1).all()))

    def divisors(self, volumes: Array, are_totals: bool) -> Array | float:
        """What turns masses into values, and into NaN where a cell is missing."""
        if self.is_whole:
            return 1.0 if are_totals else volumes
        return np.where(self.published == 0, np.nan, 1.0 if are_totals else volumes * self.published)


class _Coverage:
    """One pattern for all slices, until a slice differs."""

    def __init__(self, usual: Array, shape: tuple[int, ...]) -> None:
        self._shares, self._lock = np.broadcast_to(usual, shape), threading.Lock()
        self._is_full = bool(np.isin(usual, (0, 1)).all())

    def set(self, key: Key, shares: Array) -> None:
        with self._lock:
            if not self._shares.flags.writeable:
                self._shares = self._shares.copy()
            self._is_full &= bool(((shares == 0) | (shares == 1)).all())
        self._shares[key] = shares.reshape(self._shares[key].shape)

    def field(self) -> Field | None:
        """None if every cell is either whole or NaN."""
        return None if self._is_full else Field.of(self._shares)
