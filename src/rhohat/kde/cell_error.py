"""A bound on what an estimate loses when points stand in for the cells of a sparse lattice, as a share of its peak."""

from __future__ import annotations

import math

import numpy as np

from rhohat.arrays import Floats, Matrix
from rhohat.density.transforms import Transform
from rhohat.kde import accuracy
from rhohat.kde.kernels import Kernel
from rhohat.summary.cell_shapes import CellShapes
from rhohat.summary.points import sum_by_key

# A Gaussian's third and fourth derivatives, in any direction, lie under sums of shifted kernels of this weight.
_THIRD_GAIN, _FOURTH_GAIN = 3, 6
_WHOLE_CELL = 2.0
"""No stand-in can be more wrong than to take all of a cell's weight away and put it elsewhere."""


def line_error(cells: CellShapes, kernel: Kernel, h: float, transform: Transform, peak: float) -> float:
    """`h` and `peak` are in the transformed coordinate."""
    lossy = (cells.deviations[0] > 0) & (cells.counts > 2)  # Two points repeat two samples.
    if not lossy.any():
        return 0.0
    y, shares = transform.forward(cells.centroids.rows[lossy, 0]), cells.moments[0, lossy] / cells.moments[0].sum()
    widths = np.minimum(cells.widths[0, lossy] * transform.slope(y), 1e3 * h)
    smooth = accuracy.lattice_error(kernel, h, widths, 0.0, peak)
    kinks = accuracy.lattice_error(kernel, h, np.minimum(widths, h), shares * cells.deviations[0, lossy], peak)
    kinks -= accuracy.lattice_error(kernel, h, np.minimum(widths, h), 0.0, peak)
    return _densest(y[None] / h, shares * np.minimum(smooth, _WHOLE_CELL)) / (h * peak) + float(kinks.max())


def plane_error(cells: CellShapes, matrix: Matrix) -> float:
    """For the Gaussian kernel with the bandwidth matrix H."""
    sharpness = np.sqrt(np.diag(np.linalg.inv(matrix)))
    across, up = widths = np.minimum(cells.widths * sharpness[:, None], 1e3)
    third = sum(math.comb(3, i) * np.abs(cells.central[i, 3 - i]) * across**i * up ** (3 - i) for i in range(4))
    deviation, furthest = (cells.deviations * widths).sum(axis=0), ((0.5 + np.abs(cells.means)) * widths).sum(axis=0)
    errors = np.minimum(_THIRD_GAIN * third / 6 + _FOURTH_GAIN * (deviation * furthest) ** 2 / 24, _WHOLE_CELL)
    z = np.linalg.solve(np.linalg.cholesky(matrix), (cells.centroids.rows - np.median(cells.lefts, axis=1)).T)
    return _densest(z, cells.moments[0] * errors * (deviation > 0)) / _densest(z, cells.moments[0])


def _densest(z: Matrix, weights: Floats) -> float:
    """The most weight in any box that is one bandwidth wide."""
    boxes = np.floor(z[0]) + 2.0**26 * np.floor(z[1]) if len(z) == 2 else np.floor(z[0])
    return float(sum_by_key(boxes, weights[None])[1].max())
