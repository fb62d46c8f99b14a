"""Two variables whose rows are too many to keep, or are elsewhere, as the points of a lattice."""

from __future__ import annotations

import functools
import math

import numpy as np

from rhohat.arrays import Floats, Matrix
from rhohat.engine.passes import summarise
from rhohat.errors import NeedsEveryRowError
from rhohat.kde.joint.options import JointOptions
from rhohat.samples.rows import Samples
from rhohat.summary.cell_shapes import CellShapes
from rhohat.summary.resolution import NO_BITS, Resolution
from rhohat.summary.sparse_lattice import SparseLattice

_MOST_CELLS = 2**20
_KEPT_EXACTLY = 2**17
_KEPT_FROM_A_DEVICE = 2**20
_CELLS_PER_BANDWIDTH = 4
"""At tol=1e-3. The error falls as the cube of their width."""


def refuse_without_rows(options: JointOptions) -> None:
    if method := _needs_rows(options):
        raise NeedsEveryRowError.of(method, "estimate a sample of them")


def condenses(samples: Samples, options: JointOptions) -> bool:
    if samples.is_whole:
        return samples.device is not None and len(samples) > _KEPT_FROM_A_DEVICE and not _needs_rows(options)
    refuse_without_rows(options)
    return True


def cells_for(samples: Samples, count: int, widths: Floats, tol: float) -> CellShapes:
    """Fine enough for kernels of these widths across each axis, as far as the limit on cells allows."""
    fine = np.maximum(widths / _CELLS_PER_BANDWIDTH * (tol / 1e-3) ** (1 / 3), 1e-290)
    resolution = Resolution(tuple(math.frexp(width)[1] - 1 for width in fine), NO_BITS)
    resolution = Resolution.finest(2) if count <= _KEPT_EXACTLY else resolution
    return summarise(samples, functools.partial(SparseLattice, resolution, _MOST_CELLS)).shapes()


def widths_across(matrix: Matrix) -> Floats:
    """A kernel's width along each axis, with the other coordinate held still."""
    return 1 / np.sqrt(np.diag(np.linalg.inv(matrix)))


def _needs_rows(options: JointOptions) -> str | None:
    if options.kernel.dimensions > 2:
        return "A KDE of more than two variables"
    if {"cv", "lcv"} & {options.rule, str(options.pilot)}:
        return "Cross-validation in two dimensions"
    if not options.kernel.line.is_gaussian:
        return "A compact kernel in two dimensions"
    return "A tol below 1e-5 in two dimensions" if options.tol < 1e-5 else None
