"""From rows of several variables to a checked kernel density estimate."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rhohat.arrays import Floats, Matrix
from rhohat.density.curve import REAL_LINE
from rhohat.density.manifest import checked_mass, describe_samples
from rhohat.density.support import Support, declared_support, detect_support
from rhohat.engine.devices import device_named
from rhohat.errors import InputError
from rhohat.kde.bandwidth import CLOSED_FORM
from rhohat.kde.cell_error import plane_error
from rhohat.kde.joint import bandwidth
from rhohat.kde.joint.box import Box
from rhohat.kde.joint.condensing import cells_for, condenses, widths_across
from rhohat.kde.joint.density import JointKde
from rhohat.kde.joint.estimate import Adaptation, Estimate
from rhohat.kde.joint.mixture import Mixture
from rhohat.kde.joint.options import JointOptions
from rhohat.kde.joint.selection_rows import SEED, SelectionRows
from rhohat.kde.report import accuracy_notes, describe_weights
from rhohat.samples.rows import Samples
from rhohat.summary.cell_shapes import CellShapes
from rhohat.summary.cell_ties import clumping_of
from rhohat.summary.census import Census, refuse_huge, refuse_infinite, take_census
from rhohat.summary.survey import Survey
from rhohat.summary.ties import FEW_LEVELS, Ties

_MOST_AXES_DETECTED = 4
"""Each bounded axis multiplies the number of mirror images, so above this many only declared bounds are used."""


def build_joint(samples: Samples, options: JointOptions, started: float) -> JointKde:
    condensing = condenses(samples, options)
    first, census = take_census(samples.column(0))
    samples = replace(samples, weight_exponent=first.weight_exponent)
    total = census.tally.weight
    size = samples.n_eff or (total if samples.frequency else total**2 / census.squares)
    looks = options.chooses or condensing
    surveys = [Survey(samples.column(j)) if looks or own else None for j, own in enumerate(options.support)]
    supports = [_support(survey, options, axis) for axis, survey in enumerate(surveys)]
    box, ties = _box(supports, options), [_ties(survey) for survey in surveys]

    def chosen_on(rows: Matrix, weights: Floats, cells: CellShapes | None) -> _Choice:
        checked_mass(float(weights.sum()), total, "rows")
        plain = SelectionRows(rows, weights / total, size, total if samples.frequency else None)
        return _choose(samples, options, plain, weights, ties, box, cells)

    if condensing:
        counted = replace(samples, drop_weightless=first.drop_weightless)
        choice = _on_a_lattice(counted, [survey for survey in surveys if survey], options, chosen_on)
    else:
        choice = chosen_on(*_gathered(samples, first, census), samples.digest.shapes if samples.digest else None)
    estimate = _estimate(choice, options, box, samples.device)
    facts = describe_samples("kde", samples, census.tally, size) | _describe(
        samples, options, estimate, choice, supports, ties
    )
    facts["qc"] = {
        "Z": estimate.mass,
        "eps_norm": options.eps_norm,
        "runtime_ms": 1e3 * (time.perf_counter() - started),
        "notes": accuracy_notes(facts["accuracy"]["error_bound"], options.tol),
    }
    return JointKde(samples.axes, facts, estimate, choice.treated or choice.plain)


class _Choice(NamedTuple):
    plain: SelectionRows
    treated: SelectionRows | None
    matrix: Matrix
    pilot: Matrix
    error: float
    """What was lost where the rows are a lattice's points."""


def _choose(
    samples: Samples,
    options: JointOptions,
    plain: SelectionRows,
    weights: Floats,
    ties: list[Ties],
    box: Box,
    cells: CellShapes | None,
) -> _Choice:
    """`cells` are those that the rows stand for, if they do."""
    names = [f"{axis.name!r}" if axis.name else str(number) for number, axis in enumerate(samples.axes)]
    treated = _treated(samples, plain, weights, ties, box, cells) if options.chooses else None
    if treated is not None and any(own.piles for own in ties):
        try:
            bandwidth.reference(treated, options.structure, names, trim=False)
        except bandwidth.DependentColumnsError:  # Some column varies only on the piles.
            treated = _treated(samples, plain, weights, [own.without_piles() for own in ties], box, cells)

    def matrix_for(given: Matrix | str) -> Matrix:
        if not isinstance(given, str):
            return given
        assert treated is not None
        if given in CLOSED_FORM:
            return bandwidth.closed_form(given, plain, options.structure, names) * options.kernel.factor**2
        if treated.rows is not plain.rows:  # Jitter would hide a collinearity.
            bandwidth.reference(plain, options.structure, names, trim=True)
        return _floored(bandwidth.selected(given, treated, options.structure, names), ties) * options.kernel.factor**2

    matrix = matrix_for(options.rule or "auto" if options.matrix is None else options.matrix)
    pilot = matrix if options.pilot is None else matrix_for(options.pilot)
    return _Choice(plain, treated, matrix, pilot, 0.0 if cells is None else plane_error(cells, matrix))


def _treated(
    samples: Samples, plain: SelectionRows, weights: Floats, ties: list[Ties], box: Box, cells: CellShapes | None
) -> SelectionRows:
    if cells is None or not (cells.deviations > 0).any():
        counts_rows = samples.frequency or (not samples.is_weighted and (samples.digest or cells) is not None)
        return SelectionRows.of(plain.rows, weights, counts_rows, samples.n_eff, ties, box)
    size = plain.size
    # Where the rows themselves were seen, and had no ties, an uneven cell is real detail.
    if samples.digest or any(own.piles for own in ties) or all(own.kind != "none" for own in ties):
        kept, copies = clumping_of(cells, ties, samples.frequency)
        size *= float(np.average(kept, weights=cells.moments[0])) / (copies or 1)
        cells = cells.thinned(kept)
    return SelectionRows.of_cells(cells, size, ties, box)


def _on_a_lattice(
    samples: Samples, surveys: list[Survey], options: JointOptions, chosen_on: Callable[..., _Choice]
) -> _Choice:
    """A guess at the bandwidth says how fine a lattice to make. If the result proves it too coarse, make another."""
    lows, highs = np.array([(survey.low, survey.high) for survey in surveys]).T
    refuse_infinite(max(survey.census.infinite for survey in surveys))
    refuse_huge(max(-lows.min(), highs.max()), squared=True)
    guess = np.array([survey.pilot.scales.spread * survey.size ** (-1 / 6) for survey in surveys])
    widths = guess if options.matrix is None else widths_across(options.matrix)
    for _ in range(3):
        cells = cells_for(samples, surveys[0].tally.kept, widths, options.tol)
        points = cells.quadrature()
        choice = chosen_on(np.clip(points.rows, lows, highs), points.weights, cells)
        finer = np.minimum(widths_across(choice.matrix), widths)
        if choice.error <= 0.4 * options.tol or (finer > widths / 1.5).all():
            break
        widths = finer
    return choice


def _estimate(choice: _Choice, options: JointOptions, box: Box, device: str | None) -> Estimate:
    rows, root = choice.plain, np.linalg.cholesky(choice.matrix)
    mixture = Mixture(rows.rows, rows.shares, root, options.kernel, options.tol, device=device_named(device))
    estimate = Estimate(mixture, box, box)
    if (estimate.widths > 100 * np.diff(box.bounds).ravel()).any():
        raise InputError("h is over 100 times the length of the support. Use a smaller h.")
    if not options.adaptive:
        return estimate
    pilot = replace(estimate, mixture=replace(mixture, root=np.linalg.cholesky(choice.pilot), tol=options.tol / 4))
    return estimate.adapted(Adaptation(pilot, options.alpha), options.adaptive == "balloon")


def _gathered(samples: Samples, first: Samples, census: Census) -> tuple[Matrix, Floats]:
    """Our own copy of the rows that count."""
    rows, weights = samples.take(slice(None))
    if census.tally.missing + census.tally.weightless:
        kept = ~np.isnan(first.take(slice(None)).x)
        rows, weights = rows[kept], weights[kept] if len(weights) else weights
    if math.isinf(largest := max(-rows.min(), rows.max())):
        refuse_infinite(int(np.isinf(rows).any(axis=1).sum()))
    refuse_huge(largest, squared=True)
    own = np.ascontiguousarray(rows) if rows.flags.owndata else np.array(rows, order="C")
    return own, np.array(weights) if len(weights) else np.broadcast_to(1.0, len(rows))


def _ties(survey: Survey | None) -> Ties:
    if survey is None:
        return Ties()
    return survey.ties if len(survey.pilot) > FEW_LEVELS else survey.ties.without_piles()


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
    choice: _Choice,
    supports: list[Support],
    ties: list[Ties],
) -> dict[str, Any]:
    mixture, matrix = estimate.mixture, choice.matrix
    pilot = (options.adaptive, options.alpha, choice.pilot) if options.adaptive else (None,) * 3
    return {
        "K": options.kernel.line.name,
        "kernel_form": "product" if options.kernel.product else "spherical",
        "bandwidth": {"type": options.structure, "h": np.sqrt(np.diag(matrix)), "H": matrix, "space": "x"},
        "selection": options.rule or "auto" if options.matrix is None else "fixed",
        "pilot": dict(zip(("method", "alpha", "h0"), pilot, strict=True)),
        "support": {
            "type": [support.shape for support in supports],
            "boundary": estimate.box.methods,
            "params": {"a": [own.bounds[0] for own in supports], "b": [own.bounds[1] for own in supports]},
            "source": [support.source for support in supports],
        },
        "weights": describe_weights(samples),
        "ties": {"kind": [own.kind for own in ties], "delta": [own.step or None for own in ties]},
        "accuracy": {
            "tol": options.tol,
            "error_bound": mixture.error_bound + choice.error,
            "summary": "lattice" if mixture.uses_lattice else "samples",
            "pilot_seed": SEED,
        },
    }
