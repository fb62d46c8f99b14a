"""A field moved to other cells, a few slices at a time."""

from __future__ import annotations

import math
import threading
from typing import Any

import numpy as np

from rhohat.arrays import Array
from rhohat.errors import check_size
from rhohat.grid.cells import Cells
from rhohat.grid.field import Amounts, Field, Key, Sums
from rhohat.grid.regrid import RegridOptions, check_conserved
from rhohat.grid.transfer import transfer_between

_MOST_VALUES = 2**32


def remap(source: Amounts, target: Cells, options: RegridOptions) -> tuple[Amounts, Sums, dict[str, Any]]:
    """The new field, its sums, and a record of the step. Raises if mass was not conserved."""
    transfer = transfer_between(source.cells, target, options.subcells)
    shape = (*source.carried_shape, *target.shape)
    check_size(math.prod(shape), "values in the result", _MOST_VALUES)
    values, volumes = np.empty(shape), target.volumes
    usual = _coverage(transfer.covered, volumes)
    coverage = _Coverage(_published(usual, options), shape)
    result = Amounts(target, Field.of(values), source.are_totals)
    books = np.zeros((8, *source.carried_shape))

    def work(key: Key) -> None:
        stack, known, before = source.stack(key)
        masses = (transfer.of_totals if source.are_totals else transfer.of_densities)(stack)
        covered = usual if known is None else _coverage(transfer.of_densities(known), volumes)
        shares = _published(covered, options)
        dropped = np.broadcast_to(_too_thin(covered, options), masses.shape)
        out = values[key].reshape(masses.shape)
        with np.errstate(invalid="ignore", divide="ignore"):
            np.divide(masses, 1.0 if source.are_totals else volumes * shares, out=out)
        out[dropped] = np.nan
        if known is not None:
            coverage.set(key, shares)
        # The check reads the published values, not the sums that they came from.
        after = result.sums(out if source.are_totals else out * shares)
        unknown = result.sums(np.broadcast_to(1 - shares, out.shape), per_volume=True).mass if shares.min() < 1 else 0
        lost = source.sums(stack, shares=transfer.lost)[:2] if transfer.lost is not None else (0, 0)
        masked = np.where(dropped, masses, 0).reshape(len(out), -1).sum(axis=1) if options.min_coverage else 0
        for page, entry in enumerate((before.mass, before.size, *lost, masked, after.mass, after.size, unknown)):
            part = books[(slice(page, page + 1), *key)]
            part[...] = np.reshape(np.broadcast_to(entry, len(out)), part.shape)

    source.each_batch(work, max(math.prod(source.cells.shape), volumes.size))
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
    return Amounts(target, result.values, source.are_totals, coverage.field()), Sums(*after), step


def _coverage(known: Array, volumes: Array) -> Array:
    shares = known / volumes
    return np.where(np.abs(shares - 1) < 1e-13, 1.0, shares)


def _too_thin(covered: Array, options: RegridOptions) -> Array:
    return (covered < options.min_coverage - 1e-9) | ((covered == 0) & (options.missing == "unknown"))


def _published(covered: Array, options: RegridOptions) -> Array:
    """The share of each cell that its `rho` is the mean over."""
    return np.where(_too_thin(covered, options), 0.0, covered if options.missing == "unknown" else 1.0)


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
