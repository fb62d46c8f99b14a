"""The parts of a manifest that every estimator shares, and the quality score."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rhohat.samples.axis import Axis
from rhohat.samples.rows import Samples
from rhohat.summary.census import Tally
from rhohat.version import __version__

SCHEMA_VERSION = 1
DEFAULT_EPS_NORM = 1e-6

_TIMING = ("ts", "tau_mono", "Delta_t")
_PROVENANCE = ("fmt", "chan", "delta_form")
_SCORE_WEIGHTS = {"mass": 4, "coverage": 2, "sensitivity": 2, "completeness": 1, "sample_size": 1}
_SENSITIVITY_LIMIT = 0.05


def describe_samples(kind: str, samples: Samples, tally: Tally, size: float) -> dict[str, Any]:
    """The opening fields of a manifest."""
    meta = plain(samples.meta) if samples.meta else {}
    return {
        "schema_version": SCHEMA_VERSION,
        "version": __version__,
        "kind": kind,
        **describe_axis(samples.axis),
        "N": tally.kept,
        "N_raw": tally.kept + tally.missing,
        "missing_rate": tally.missing_rate,
        "W": in_callers_units(tally.weight, samples),
        "n_eff": size,
        "timing": {name: meta.pop(name, None) for name in _TIMING},
        "provenance": dict.fromkeys(_PROVENANCE) | meta,
    }


def describe_axis(axis: Axis) -> dict[str, Any]:
    time = {"kind": axis.time, "unit": axis.unit, "origin": axis.origin, "zone": axis.zone}
    return {
        "name": axis.name,
        "unit(x)": axis.unit,
        "unit(p_hat)": axis.density_unit,
        "time": time if axis.time else None,
    }


def in_callers_units(weights: Any, samples: Samples) -> Any:
    if not samples.weight_exponent:
        return weights
    with np.errstate(over="ignore"):
        return np.ldexp(weights, samples.weight_exponent)


def graded(
    manifest: dict[str, Any],
    mass_error: float,
    coverage: float | None = None,
    sensitivity: float | None = None,
) -> dict[str, Any]:
    """The manifest with its q_score: the weighted mean of the scores that apply, each from 0 to 1."""
    scores = {
        "mass": _passes(mass_error, manifest["qc"]["eps_norm"]),
        "coverage": coverage,
        "sensitivity": None if sensitivity is None else _passes(sensitivity, _SENSITIVITY_LIMIT),
        "completeness": 1 - manifest["missing_rate"],
        "sample_size": min(1.0, manifest["n_eff"] / 30),
    }
    applied = [(score, _SCORE_WEIGHTS[name]) for name, score in scores.items() if score is not None]
    q_score = sum(score * weight for score, weight in applied) / sum(weight for _, weight in applied)
    status = "error" if q_score < 0.90 else "warn" if q_score < 0.95 else "ok"
    return manifest | {"q_score": q_score, "qc": manifest["qc"] | {"scores": scores, "status": status}}


def plain(value: Any) -> Any:
    """A copy made only of what strict JSON holds. A number that is not finite becomes null."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "Mm":
            return value.astype(str).tolist()
        finite = value.dtype.kind in "biu" or (value.dtype == np.float64 and np.isfinite(value).all())
        return value.tolist() if finite else plain(value.astype(float if value.dtype.kind == "f" else object).tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _passes(error: float, tolerance: float) -> float:
    return 1.0 if error <= tolerance else tolerance / error
