"""How fine a lattice and how short a piece hold a tolerance, and the error bound that they achieve.

Every error here is a share of the density's peak.
"""

from __future__ import annotations

import math
from typing import Any

from rhohat.engine.per_sample import TRIANGULAR_FORM
from rhohat.kde.kernels import Kernel
from rhohat.summary.lattice import QUADRATURE_ERROR, cell_width

MOST_POINTS_SUMMED = 4096
"""More points than this are condensed on a lattice before Gaussians are summed over them."""

# |K''''| lies under a sum of shifted kernels of total weight 6 (Gaussian) or 400 (compact), so the sum of its
# terms is at most that many peaks. A boundary correction can multiply an error by 4.
_GAUSSIAN_GAIN = 6 * 4
_COMPACT_GAIN = 400 * 4
_TAYLOR_GAIN = 400 / math.factorial(8)
_ROUNDING = 1e-13


def lattice_width(kernel: Kernel, h: float, tol: float) -> float:
    """The widest cell that should hold `tol`, or 0 where only the samples themselves can."""
    if not tol or kernel.form == 0:
        return 0.0
    gain = _GAUSSIAN_GAIN if kernel.is_gaussian else _COMPACT_GAIN
    ratio = min((0.8 * tol / (gain * QUADRATURE_ERROR)) ** 0.25, 0.5)
    if not kernel.is_gaussian:
        order, size = _kink(kernel)
        # A cell of a smooth density holds about peak × width, with a deviation of 0.29 widths; allow twice that.
        ratio = min(ratio, (tol / (0.6 * size)) ** (1 / (order + 1)))
    return cell_width(ratio * h)


def lattice_error(kernel: Kernel, h: float, width: Any, cell_spread: Any, peak: float) -> Any:
    """The bound for a lattice, given its `largest_cell_spread`; or for each of an array of cells."""
    ratio = width / h
    if kernel.is_gaussian:
        return _GAUSSIAN_GAIN * QUADRATURE_ERROR * ratio**4
    order, size = _kink(kernel)
    return _COMPACT_GAIN * QUADRATURE_ERROR * ratio**4 + size * cell_spread * ratio**order / (h * peak)


def piece_width(h: float, tol: float) -> float:
    """The length of a piece on which Taylor's series of a Gaussian, to degree 7, is well within `tol`."""
    return h * min(0.25, 2 * (max(tol / 10, 1e-16) / _TAYLOR_GAIN) ** (1 / 8))


def piece_error(kernel: Kernel, h: float, tol: float) -> float:
    """Compact kernels are polynomials already, and lose nothing but rounding."""
    return _ROUNDING + (_TAYLOR_GAIN * (piece_width(h, tol) / h / 2) ** 8 if kernel.is_gaussian else 0.0)


def _kink(kernel: Kernel) -> tuple[int, float]:
    """The order m of the first derivative that jumps, and half the sum of its jumps over (m - 1)!.

    Two weightings of a cell with one mean and one deviation s differ on a ramp by at most s / 2.
    """
    if kernel.form == TRIANGULAR_FORM:
        return 1, 2.0
    return kernel.form, kernel.height * 2**kernel.form * kernel.form
