"""From rows of several variables to a checked kernel density estimate."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from rhohat.arrays import Floats, Matrix
from rhohat.density.curve import REAL_LINE
from rhohat.density.manifest import describe_samples
from rhohat.density.support import Support, declared_support, detect_support
from rhohat.engine.devices import device_named
from rhohat.errors import InputError
from rhohat.kde.bandwidth import CLOSED_FORM
from rhohat.kde.joint import bandwidth
from rhohat.kde.joint.box import Box
from rhohat.kde.joint.density import JointKde
from rhohat.kde.joint.estimate import Adaptation, Estimate
from rhohat.kde.joint.mixture import Mixture
from rhohat.kde.joint.options import JointOptions
from rhohat.kde.joint.selection_rows import SEED, SelectionRows
from rhohat.kde.report import describe_weights
from rhohat.samples.rows import Samples
from rhohat.summary.census import Census, take_census
from rhohat.summary.survey import Survey
from rhohat.summary.ties import Ties

_MOST_AXES_DETECTED = 4
"""Each bounded axis multiplies the number of mirror images, so above this many only declared bounds are used."""


def build_joint(samples: Samples, options: JointOptions, decay: dict[str, Any] | None, started: float) -> JointKde:
    first, census = take_census(samples.column(0))
    rows, weights = _gathered(samples, first, census)
    total = census.tally.weight
    size = samples.n_eff or (total if samples.frequency else total**2 / census.squares)
    chooses = options.matrix is None or isinstance(options.pilot, str)
    surveys = [Survey(samples.column(j)) if chooses or options.support[j] else None for j in range(rows.shape[1])]
    supports = [_support(survey, options, axis) for axis, survey in enumerate(surveys)]
    box = _box(supports, options)
    ties = [survey.ties if survey else Ties() for survey in surveys]
    data = SelectionRows.of(rows, weights, samples.frequency, samples.n_eff, ties, box) if chooses else None
    plain = SelectionRows(rows, weights / total, size)
    names = [f"{axis.name!r}" if axis.name else str(number) for number, axis in enumerate(samples.axes)]

    def matrix_for(given: Matrix | str) -> Matrix:
        if not isinstance(given, str):
            return given
        assert data is not None
        if given in CLOSED_FORM:
            return bandwidth.closed_form(given, plain, options.structure, names) * options.kernel.factor**2
        bandwidth.reference(plain, options.structure, names, trim=True)  # Jitter would hide a collinearity.
        return _floored(bandwidth.selected(given, data, options.structure, names), ties) * options.kernel.factor**2

    matrix = matrix_for(options.rule or "auto" if options.matrix is None else options.matrix)
    root, device = np.linalg.cholesky(matrix), device_named(samples.device)
    estimate = Estimate(Mixture(rows, plain.shares, root, options.kernel, options.tol, device=device), box, box)
    if (estimate.widths > 100 * np.diff(box.bounds).ravel()).any():
        raise InputError("h is over 100 times the length of the support. Use a smaller h.")
    pilot = matrix if options.pilot is None else matrix_for(options.pilot)
    if options.adaptive:
        pilot_estimate = replace(
            estimate, mixture=replace(estimate.mixture, root=np.linalg.cholesky(pilot), tol=options.tol / 4)
        )
        estimate = estimate.adapted(Adaptation(pilot_estimate, options.alpha), options.adaptive == "balloon")
    facts = describe_samples("kde", replace(samples, weight_exponent=first.weight_exponent), census.tally, size)
    facts |= _describe(samples, options, estimate, matrix, supports, ties, decay)
    facts["pilot"] = (
        {"method": options.adaptive, "alpha": options.alpha, "h0": pilot}
        if options.adaptive
        else dict.fromkeys(("method", "alpha", "h0"))
    )
    facts["qc"] = {
        "Z": estimate.mass,
        "eps_norm": options.eps_norm,
        "runtime_ms": 1e3 * (time.perf_counter() - started),
        "notes": [],
    }
    return JointKde(samples.axes, facts, estimate, data or plain)


def _gathered(samples: Samples, first: Samples, census: Census) -> tuple[Matrix, Floats]:
    """Our own copy of the rows that count."""
    rows, weights = replace(samples, weight_exponent=first.weight_exponent).take(slice(None))
    if census.tally.kept < len(rows):
        kept = ~np.isnan(first.take(slice(None)).x)
        rows, weights = rows[kept], weights[kept] if len(weights) else weights
    if not -1e150 < rows.min() <= rows.max() < 1e150:
        infinite = int(np.isinf(rows).any(axis=1).sum())
        problem = (
            f"{infinite:,} of the samples are infinite"
            if infinite
            else "data reaches 1e150, where its square overflows"
        )
        raise InputError(f"{problem}. Correct that, or leave those rows out with mask.")
    own = np.ascontiguousarray(rows) if rows.flags.owndata else np.array(rows, order="C")
    return own, np.array(weights) if len(weights) else np.broadcast_to(1.0, len(rows))


def _support(survey: Survey | None, options: JointOptions, axis: int) -> Support:
    stated = options.support[axis]
    if survey is None:
        return Support()
    if stated is not None:
        return declared_support(survey, stated)
    detects = options.matrix is None and len(options.support) <= _MOST_AXES_DETECTED
    return detect_support(survey) if detects and survey.low < survey.high else Support()


def _box(supports: list[Support], options: JointOptions) -> Box:
    methods = []
    for support, method in zip(supports, options.boundaries, strict=True):
        if method == "periodic" and (support.source != "declared" or math.isinf(support.bounds[1] - support.bounds[0])):
            raise InputError("A periodic axis needs its period. Give its support, and a boundary for each axis.")
        methods.append("none" if support.bounds == REAL_LINE else method or "reflect")
    if any(options.boundaries) and set(methods) == {"none"}:
        raise InputError("boundary needs a bound, and there is none. Give support, with a pair (lo, hi) for each axis.")
    return Box(tuple(support.bounds for support in supports), tuple(methods))


def _floored(matrix: Matrix, ties: list[Ties]) -> Matrix:
    """At least half a step wide, in every direction, across the axes that are rounded."""
    steps = np.array([own.step for own in ties])
    rounded = np.ix_(steps > 0, steps > 0)
    units = np.outer(steps, steps)[rounded]
    values, vectors = np.linalg.eigh(matrix[rounded] / units)
    matrix = matrix.copy()
    is_scalar = (matrix == matrix[0, 0] * np.eye(len(matrix))).all()
    matrix[rounded] += (vectors * np.maximum(0.25 - values, 0)) @ vectors.T * units
    return matrix.max() * np.eye(len(matrix)) if is_scalar else matrix


def _describe(
    samples: Samples,
    options: JointOptions,
    estimate: Estimate,
    matrix: Matrix,
    supports: list[Support],
    ties: list[Ties],
    decay: dict[str, Any] | None,
) -> dict[str, Any]:
    mixture = estimate.mixture
    return {
        "K": options.kernel.line.name,
        "kernel_form": "product" if options.kernel.product else "spherical",
        "bandwidth": {"type": options.structure, "h": np.sqrt(np.diag(matrix)), "H": matrix, "space": "x"},
        "selection": options.rule or "auto" if options.matrix is None else "fixed",
        "support": {
            "type": [support.shape for support in supports],
            "boundary": estimate.box.methods,
            "params": {"a": [own.bounds[0] for own in supports], "b": [own.bounds[1] for own in supports]},
            "source": [support.source for support in supports],
        },
        "weights": describe_weights(samples, decay),
        "ties": {"kind": [own.kind for own in ties], "delta": [own.step or None for own in ties]},
        "accuracy": {
            "tol": options.tol,
            "error_bound": mixture.error_bound,
            "summary": "lattice" if mixture.uses_lattice else "samples",
            "pilot_seed": SEED,
        },
    }
