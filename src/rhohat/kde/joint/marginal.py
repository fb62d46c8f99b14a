"""The density of some of an estimate's axes."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from rhohat.density.curve import REAL_LINE
from rhohat.density.manifest import describe_axes
from rhohat.kde.build import kde_build
from rhohat.kde.joint.density import JointKde

_INHERITED = ("N", "N_raw", "missing_rate", "W", "n_eff", "timing", "provenance", "weights", "selection")

_DRAW_SMOOTHING = 0.25
"""Of the kernel's own deviation, which widens it by 3%."""


def marginal_of(density: JointKde, numbers: list[int]) -> Any:
    """A new estimate from the same rows with a part of H; or, where no kernel of ours is the marginal, from draws."""
    estimate, facts = density._estimate, density._facts
    mixture, box = estimate.mixture, estimate.box
    matrix, methods = (mixture.root @ mixture.root.T)[np.ix_(numbers, numbers)], [box.methods[axis] for axis in numbers]
    exact = estimate.has_unit_mass and mixture.scales is None and not mixture.kernel.is_radial
    if exact:
        rows, weights, kernel, bounds = mixture.rows, mixture.shares, facts["K"], [box.bounds[axis] for axis in numbers]
    else:
        (rows, weights), kernel, bounds = (
            estimate.quadrature,
            "gaussian",
            [estimate.domain.bounds[axis] for axis in numbers],
        )
        matrix = matrix * mixture.kernel.variance * (_DRAW_SMOOTHING * math.sqrt(len(numbers))) ** 2
        methods = [
            "periodic" if m == "periodic" and own == box.bounds[axis] else "reflect"
            for m, own, axis in zip(methods, bounds, numbers, strict=True)
        ]
    boundaries = [None if own == REAL_LINE else method for method, own in zip(methods, bounds, strict=True)]
    # A lattice's nodes can lie just outside the bounds. Their mirror images give the same marginal.
    rows = replace(box, bounds=tuple(bounds), methods=tuple(own or "none" for own in boundaries)).folded(
        rows[:, numbers]
    )
    options: dict[str, Any] = {"support": bounds[0], "boundary": boundaries[0]}
    if len(numbers) > 1:
        form = "product" if mixture.kernel.product and exact else None
        options = {"support": bounds, "boundary": boundaries, "kernel_form": form, "tol": mixture.tol}
    rows = np.clip(rows, *np.transpose(bounds))
    built = kde_build(rows, kernel, matrix, weights=weights, n_eff=max(facts["n_eff"], 1), **options)
    axes = tuple(density._axes[axis] for axis in numbers)
    own = built._facts | {name: facts[name] for name in _INHERITED} | describe_axes(axes)
    own["marginal_of"] = {"name": facts["name"], "axes": numbers, "exact": exact}
    return replace(built, _axes=axes, _facts=own)
