"""A piecewise polynomial for any function, by interpolation and bisection."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rhohat.arrays import Floats, Matrix
from rhohat.density.piecewise import Piecewise

TERMS = 8

NODES = -np.cos(np.pi * (np.arange(TERMS) + 0.5) / TERMS)
"""Chebyshev's points, at which a piece is interpolated."""

# Between the nodes, and just inside both ends, which is where the error peaks.
_CHECKS = -np.cos(np.pi * np.arange(TERMS + 1) / TERMS) * (1 - 1e-9)
_PROBES = np.concatenate([NODES, _CHECKS])
_TO_COEFFICIENTS = np.linalg.inv(np.vander(NODES, increasing=True)).T
_TO_PROBES = np.vander(_PROBES, TERMS, increasing=True).T

_MOST_HALVINGS = 120
_MOST_NEW_PIECES = 2**18
_NEGLIGIBLE_MASS = 1e-16


def interpolate(breaks: Floats, at_nodes: Matrix) -> Piecewise:
    return Piecewise(breaks, at_nodes @ _TO_COEFFICIENTS)


def product(first: Piecewise, second: Piecewise) -> tuple[Piecewise, float]:
    """The product of two functions that vary little on a piece, and its largest error as a share of its peak."""
    if not np.array_equal(first.breaks, second.breaks):
        breaks = np.union1d(first.breaks, second.breaks)
        first, second = first.on(breaks), second.on(breaks)
    values = (first.coefficients @ _TO_PROBES) * (second.coefficients @ _TO_PROBES)
    coefficients, misses = _through(values)
    return Piecewise(first.breaks, coefficients), float(misses.max() / values.max())


def fit(
    function: Callable[[Floats], Floats], breaks: Floats, *, relative: float = 0.0, absolute: float = 0.0
) -> tuple[Piecewise, float]:
    """Fit a density of about unit mass, and return the largest error left as a share of its peak.

    A piece is halved until its error is within `absolute`, or within `relative` times its own height. The
    first `breaks` must be close enough that no feature hides between the probes of one piece.
    """
    lefts, rights = breaks[:-1], breaks[1:]
    done_lefts, done_coefficients = [], []
    budget, worst, peak = _MOST_NEW_PIECES + 4 * len(lefts), 0.0, 0.0
    for halvings in range(_MOST_HALVINGS + 1):
        widths = rights - lefts
        probes = lefts[:, None] + widths[:, None] * ((_PROBES + 1) / 2)
        probes = np.minimum(probes, np.nextafter(rights, -np.inf)[:, None])
        values = function(probes.ravel()).reshape(probes.shape)
        coefficients, misses = _through(values)
        errors = misses.max(axis=1)
        heights = np.abs(values).max(axis=1)
        halve = (errors > np.maximum(relative * heights, absolute)) & (errors * widths > _NEGLIGIBLE_MASS)
        halve &= widths > 64 * np.abs(np.spacing(lefts))
        budget -= int(halve.sum())
        halve &= budget > 0 and halvings < _MOST_HALVINGS
        done_lefts.append(lefts[~halve])
        done_coefficients.append(coefficients[~halve])
        worst, peak = max(worst, errors[~halve].max(initial=0)), max(peak, heights.max())
        if not halve.any():
            break
        middles = lefts[halve] + widths[halve] / 2
        lefts, rights = np.concatenate([lefts[halve], middles]), np.concatenate([middles, rights[halve]])
    lefts = np.concatenate(done_lefts)
    order = np.argsort(lefts)
    pieces = Piecewise(np.append(lefts[order], breaks[-1]), np.concatenate(done_coefficients)[order])
    return pieces, float(worst / peak) if peak else 0.0


def _through(at_probes: Matrix) -> tuple[Matrix, Matrix]:
    """Each piece's coefficients, and by how much they miss its checks."""
    coefficients = at_probes[:, :TERMS] @ _TO_COEFFICIENTS
    return coefficients, np.abs(coefficients @ _TO_PROBES[:, TERMS:] - at_probes[:, TERMS:])
