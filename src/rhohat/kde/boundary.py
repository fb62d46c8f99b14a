"""What keeps a kernel's mass inside the bounds: images of the samples, or a local linear fit."""

from __future__ import annotations

import functools
import itertools
import math
from dataclasses import replace

import numpy as np

from rhohat.arrays import Floats, Matrix
from rhohat.density.fitting import fit
from rhohat.density.piecewise import Piecewise, join
from rhohat.kde.direct_sum import Sources
from rhohat.kde.kernels import TWICED_ROUGHNESS, Kernel
from rhohat.kde.recipe import Recipe

_GAUSSIAN_FEELS_BOUND = 8.0
"""How many bandwidths from a bound a Gaussian's correction falls below rounding."""


def image_maps(recipe: Recipe, reach: float) -> list[tuple[int, float, float]]:
    """(sign, pivot, shift) for each image pivot + sign (y - pivot) + shift that can come within reach."""
    if recipe.boundary not in ("reflect", "periodic"):
        return []
    low, high = recipe.bounds
    length = high - low
    if math.isinf(length):
        return [(-1, bound, 0.0) for bound in recipe.finite_bounds]
    laps = math.ceil(reach / length) + 1
    if recipe.boundary == "periodic":
        return [(1, low, lap * length) for lap in range(-laps, laps + 1) if lap]
    laps = laps // 2 + 1
    shifts = [2 * lap * length for lap in range(laps)]
    mirrored = [(-1, pivot, side * shift) for pivot, side in ((low, -1), (high, 1)) for shift in shifts]
    return mirrored + [(1, low, side * (shift + 2 * length)) for side in (-1, 1) for shift in shifts]


def with_images(sources: Sources, recipe: Recipe) -> Sources:
    low, high = recipe.bounds
    # Far from all samples the nearest image still counts, however distant it is.
    empty = [gap for gap in (sources.values[0] - low, high - sources.values[-1]) if math.isfinite(gap)]
    reach = recipe.kernel.reach * float(sources.widths.max()) + sum(empty)
    parts = [(sources.values, sources.remainders, sources.shares, sources.widths)]
    for sign, pivot, shift in image_maps(recipe, reach):
        offsets = sign * (sources.values - pivot) + shift
        values = pivot + offsets
        near = (values >= low - reach) & (values <= high + reach)
        remainders = (offsets - (values - pivot)) + sign * sources.remainders
        parts.append((values[near], remainders[near], sources.shares[near], sources.widths[near]))
    if len(parts) == 1:
        return sources
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return Sources(*(column[order] for column in columns))


def log_linear_correction(recipe: Recipe, y: Floats, mean_offset: Floats) -> Floats:
    """log(f / S₀) for f = f₀ exp(f₁ / f₀ - 1) (Jones and Foster 1996), given S₁ / S₀."""
    near = np.flatnonzero(distance_to_bound(recipe, y) < zone_width(recipe))
    a0, a1, a2 = recipe.kernel.moments(*_limits(recipe, y[near]), 3)
    correction = np.zeros(len(y))
    correction[near] = a0 * (a2 - a1 * mean_offset[near]) / (a0 * a2 - a1 * a1) - 1 - np.log(a0)
    return correction


def linear_corrected(plain: Piecewise, first_moment: Piecewise | None, recipe: Recipe) -> tuple[Piecewise, float]:
    """The pieces of S₀, fitted anew near the bounds with the correction; and the error of that fit.

    The Gaussian needs no `first_moment` S₁, which is its slope times -h.
    """
    limit = recipe.kernel.reach * 4 if recipe.kernel.is_gaussian else 1.0

    def corrected(part: Piecewise, moment: Piecewise, t: Floats) -> Floats:
        sums = part(t, least=0.0)
        offsets = np.clip(moment(t) / np.maximum(sums, 1e-300), -limit, limit)
        return sums * np.exp(log_linear_correction(recipe, t, offsets))

    low, high = recipe.bounds
    inner = np.array([low + zone_width(recipe), high - zone_width(recipe)])
    first, last = plain.breaks[[0, -1]]
    parts, error = [], 0.0
    for start, stop in itertools.pairwise(np.unique(np.clip([first, *inner, last], first, last))):
        part = plain.between(start, stop)
        if start < inner[0] or stop > inner[1]:
            # Scaled first, so that neither factor leaves the range of floats.
            moment = first_moment or part.scaled(-recipe.h).derivative
            function = functools.partial(corrected, part, moment)
            part, fit_error = fit(function, part.breaks, relative=max(recipe.tol / 50, 1e-12))
            error = max(error, fit_error)
        parts.append(part)
    return join(parts), error


def influence(recipe: Recipe, y: Floats, sources: Floats, widths: Floats | Matrix | float, degree: int = 0) -> Matrix:
    """What a sample at each source (a row each) adds to the estimate at each y, to first order.

    A `degree` above 0 gives the equivalent kernel of a local polynomial fit, which needs no images.
    Unless the estimate is debiased, `sources` may also hold a column for each y.
    """
    if recipe.plain_h:
        return _twiced_influence(replace(recipe, plain_h=None), y, sources)
    sources = sources[:, None] if sources.ndim == 1 else sources
    degree = max(degree, recipe.boundary == "linear")
    polynomial = _local_polynomial(recipe.kernel, *_limits(recipe, y), degree) if degree else np.ones((1, 1))
    maps = image_maps(recipe, recipe.kernel.reach * float(np.max(widths)))
    total = np.zeros(np.broadcast_shapes(sources.shape, y.shape))
    for sign, pivot, shift in [(1, 0.0, 0.0), *(maps if not degree or recipe.boundary == "periodic" else [])]:
        u = np.clip(((y - pivot) - sign * (sources - pivot) - shift) / widths, -40, 40)
        total += recipe.kernel(u) * np.polynomial.polynomial.polyval(u, polynomial, tensor=False) / widths
    return total


def _twiced_influence(recipe: Recipe, y: Floats, sources: Floats) -> Matrix:
    """2k - k∘k: to first order, the debiasing pass smooths the first pass's residuals and adds them."""
    low, high = max(recipe.bounds[0], y.min() - 6 * recipe.h), min(recipe.bounds[1], y.max() + 6 * recipe.h)
    low, high = recipe.bounds if recipe.boundary == "periodic" else (low, high)
    steps = np.unique(np.unique(np.floor((y - low) / recipe.h))[:, None] + np.arange(-6, 7))
    if recipe.boundary == "periodic":
        steps = np.arange(math.ceil((high - low) / recipe.h)).astype(np.float64)
    starts = low + recipe.h * steps[(steps >= 0) & (low + recipe.h * steps < high)]
    nodes, weights = np.polynomial.legendre.leggauss(3)
    halves = (np.minimum(starts + recipe.h, high) - starts)[:, None] / 2
    between, weights = (starts[:, None] + halves * (nodes + 1)).ravel(), (halves * weights).ravel()
    second = influence(recipe, y, between, recipe.h) * weights[:, None]
    return 2 * influence(recipe, y, sources, recipe.h) - influence(recipe, between, sources, recipe.h) @ second


def local_roughness(recipe: Recipe, y: Floats, widths: Floats | float) -> Floats:
    """What takes the place of R(K) in the variance R(K) f / (n h). It grows towards a bound."""
    if recipe.boundary in ("none", "periodic"):
        return np.full(len(y), TWICED_ROUGHNESS if recipe.plain_h else recipe.kernel.roughness)
    length = (recipe.bounds[1] - recipe.bounds[0]) / recipe.h
    unit = replace(recipe, h=1.0, bounds=(0.0, length))
    distances = np.linspace(0, min(zone_width(unit), length / 2), 129)
    if recipe.kernel.is_gaussian:
        cuts = np.linspace(0, min(unit.bounds[1], 2 * zone_width(unit)), 33)
        nodes, unit_weights = np.polynomial.legendre.leggauss(4)
        sources: Floats = (cuts[:-1, None] + cuts[1] * (nodes + 1) / 2).ravel()
        weights: Floats = np.tile(unit_weights * cuts[1] / 2, 32)[:, None]
    else:  # Nodes that move with y, so that none straddles the kernel's end.
        offsets, shares = recipe.kernel.quadrature(*_limits(unit, distances))
        sources, weights = distances - offsets.T, shares.T
    kernels = influence(unit, distances, sources, 1.0)
    roughness = (weights * kernels**2).sum(axis=0) / (weights * kernels).sum(axis=0)
    return np.interp(distance_to_bound(recipe, y) / widths, distances, roughness)


def zone_width(recipe: Recipe) -> float:
    return recipe.h * (_GAUSSIAN_FEELS_BOUND if recipe.kernel.is_gaussian else 1.0)


def distance_to_bound(recipe: Recipe, y: Floats) -> Floats:
    with np.errstate(invalid="ignore"):  # An infinite y at an open end gives NaN, which is near nothing.
        return np.minimum(y - recipe.bounds[0], recipe.bounds[1] - y)


def _limits(recipe: Recipe, y: Floats) -> tuple[Floats, Floats]:
    """The range of u = (y - source) / h over sources inside the bounds."""
    low, high = (-math.inf, math.inf) if recipe.boundary == "periodic" else recipe.bounds
    return np.minimum(y - high, 0) / recipe.h, np.maximum(y - low, 0) / recipe.h


def _local_polynomial(kernel: Kernel, low: Floats, high: Floats, degree: int) -> Matrix:
    """The polynomial, a column for each y, that gives the kernel mass 1 and no other moment up to `degree`."""
    powers = np.arange(degree + 1)
    matrices = kernel.moments(low, high, 2 * degree + 1).T[:, powers[:, None] + powers]
    return np.linalg.inv(matrices)[:, 0].T
