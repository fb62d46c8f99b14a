"""What a build found, as manifest fields and as the options that repeat it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from rhohat.density.curve import REAL_LINE, Curve
from rhohat.density.manifest import describe_samples
from rhohat.density.support import Support
from rhohat.kde.deconvolution import Deconvolution
from rhohat.kde.diagnostics import Evidence
from rhohat.kde.options import Options
from rhohat.kde.recipe import Recipe
from rhohat.kde.smoother import Smoother
from rhohat.kde.window import window_figures
from rhohat.samples.rows import Samples
from rhohat.summary.subsets import PILOT_SEED
from rhohat.summary.survey import Survey


@dataclass(frozen=True)
class Outcome:
    curve: Curve
    mass: float
    """Z, by which the raw estimate was divided."""
    error: float
    recipe: Recipe
    support: Support
    cell_width: float
    notes: list[str]
    smoother: Smoother | Deconvolution
    evidence: Evidence | None = None
    scores: dict[str, float | None] = field(default_factory=dict)
    soft_bounds: tuple[float, float] = REAL_LINE
    deconvolution: dict[str, Any] | None = None
    raw: Curve | None = None


def describe(
    survey: Survey, options: Options, outcome: Outcome, runtime_ms: float
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The manifest's facts, and the keywords that rebuild the estimate from the same data."""
    samples, recipe, transform, ties = survey.samples, outcome.recipe, outcome.curve.transform, survey.ties
    h, deconvolved = recipe.stated_h, outcome.deconvolution is not None
    removes_bound = transform.name in ("log", "shifted-log", "probit")
    facts = describe_samples("kde", samples, survey.tally, survey.size) | {
        "K": "band-limited" if deconvolved else recipe.kernel_name,
        "bandwidth": {
            "type": "scalar",
            "h": h,
            "H": [[h * h]],
            "space": transform.formulas()[0],
            "unit": None if transform else samples.axis.unit,
        },
        "selection": "fixed" if options.h else "mise" if deconvolved else options.rule or "auto",
        "pilot": {"method": recipe.adaptive, "alpha": recipe.alpha, "h0": recipe.pilot_h},
        "support": {
            "type": outcome.support.shape,
            "boundary": "transform" if removes_bound else recipe.boundary,
            "params": {
                "a": outcome.support.bounds[0],
                "b": outcome.support.bounds[1],
                "method": recipe.boundary,
            },
            "source": outcome.support.source,
            "soft_bounds": None if outcome.soft_bounds == REAL_LINE else outcome.soft_bounds,
        },
        "debias": {"method": "multiplicative", "widening": recipe.h / h} if recipe.plain_h else None,
        "transform": transform.describe()
        | {"scores": outcome.scores or None, "reason": _reason(transform.name, outcome.scores)},
        "weights": describe_weights(samples),
        "ties": {"kind": ties.kind, "delta": ties.step or None, "atoms": ties.atoms},
        "deconvolution": outcome.deconvolution,
        **(dict.fromkeys(("fs", "U_w", "ENBW_Hz")) if deconvolved else window_figures(recipe.kernel, h, options.fs)),
        "accuracy": {
            "tol": recipe.tol,
            "error_bound": outcome.error,
            "summary": "lattice" if outcome.cell_width or (samples.digest and samples.digest.shapes) else "samples",
            "cell_width": outcome.cell_width or None,
            "pilot_seed": None if survey.complete else PILOT_SEED,
        },
        "qc": {
            "Z": outcome.mass,
            "eps_norm": options.eps_norm,
            "runtime_ms": runtime_ms,
            "notes": [*outcome.notes, *_notes(survey, outcome)],
        },
    }
    return facts, _rebuilding_options(options, outcome)


def describe_weights(samples: Samples) -> dict[str, Any]:
    weighted = samples.is_weighted
    return {
        "enabled": weighted,
        "rule": "time_decay" if samples.decay else "custom" if weighted else None,
        "kind": "frequency" if samples.frequency else "relative" if weighted else None,
        **(samples.decay or dict.fromkeys(("tau", "U_w", "ENBW_Hz"))),
    }


def _reason(name: str, scores: dict[str, float | None]) -> str | None:
    identity, chosen = scores.get("identity"), scores.get(name)
    if identity is None or chosen is None:
        return None
    if name == "identity":
        return "no transform lowers the relative error enough"
    if chosen >= identity:
        return "it suits all the groups together"
    return f"it lowers the mean relative error by {100 * (1 - chosen / identity):.2g}%"


def _notes(survey: Survey, outcome: Outcome) -> list[str]:
    notes = [
        f"The value {atom:.10g} is an atom: it holds at least 5% of the weight, which a density can only smear."
        for atom in survey.ties.atoms
    ]
    return notes + accuracy_notes(outcome.error, outcome.recipe.tol)


def accuracy_notes(bound: float, tol: float) -> list[str]:
    return [f"The error bound, {bound:.1g} of the peak, is above tol."] if bound > max(tol, 1e-10) else []


def _rebuilding_options(options: Options, outcome: Outcome) -> dict[str, Any]:
    recipe = outcome.recipe
    rebuild: dict[str, Any] = {
        "kernel": recipe.kernel_name,
        "h": recipe.stated_h,
        "support": None if outcome.support.shape == "R" else outcome.support.bounds,
        "boundary": None if recipe.boundary == "none" else recipe.boundary,
        "transform": outcome.curve.transform.name,
        "tol": recipe.tol,
        "eps_norm": options.eps_norm,
    }
    if outcome.soft_bounds != REAL_LINE:
        rebuild["soft_bounds"] = outcome.soft_bounds
    if recipe.plain_h:
        rebuild |= {"debias": True, "widening": recipe.h / recipe.plain_h}
    if options.fs:
        rebuild["fs"] = options.fs
    if recipe.adaptive:
        rebuild |= {"adaptive": recipe.adaptive, "alpha": recipe.alpha, "pilot": recipe.pilot_h}
    if record := outcome.deconvolution:
        value = record["threshold"] if record["lambda"] is None else record["lambda"]
        rebuild |= {"noise": options.noise, "regularization": (record["regularization"], value)}
    return rebuild
