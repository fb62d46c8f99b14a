"""The parts of a manifest that every estimator shares, and the quality score."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rhohat.engine.devices import device_named
from rhohat.errors import ConservationError, InputError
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


def manifest_schema() -> dict[str, Any]:
    """The JSON Schema that every manifest satisfies."""
    return json.loads((Path(__file__).parents[1] / "manifest.schema.json").read_bytes())


def describe_origin(kind: str, meta: Mapping[str, Any] | None) -> dict[str, Any]:
    """The opening fields of any manifest."""
    if meta is not None and not isinstance(meta, Mapping):
        raise InputError(f"meta must be a dict, not {type(meta).__name__}.")
    given = plain(meta) if meta else {}
    return {
        "schema_version": SCHEMA_VERSION,
        "version": __version__,
        "kind": kind,
        "timing": {name: given.pop(name, None) for name in _TIMING},
        "provenance": dict.fromkeys(_PROVENANCE) | given,
    }


def describe_samples(kind: str, samples: Samples, tally: Tally, size: float) -> dict[str, Any]:
    return {
        **describe_origin(kind, samples.meta),
        **describe_axes(samples.axes),
        "N": tally.kept,
        "N_raw": tally.kept + tally.missing,
        "missing_rate": tally.missing_rate,
        "W": in_callers_units(tally.weight, samples),
        "n_eff": size,
        "device": f"{device.name} ({device.model})" if (device := device_named(samples.device)) else "cpu",
    }


def describe_axes(axes: Sequence[Axis]) -> dict[str, Any]:
    """In several dimensions, the fields that belong to an axis are lists."""
    times = [{"kind": a.time, "unit": a.unit, "origin": a.origin, "zone": a.zone} if a.time else None for a in axes]
    return {
        "name": per_axis([axis.name for axis in axes]),
        "unit(x)": per_axis([axis.unit for axis in axes]),
        "unit(p_hat)": density_unit(axes),
        "time": per_axis(times) if any(times) else None,
    }


def per_axis(values: Sequence[Any]) -> Any:
    return values[0] if len(values) == 1 else tuple(values)


def density_unit(axes: Sequence[Axis]) -> str | None:
    units = [axis.unit for axis in axes if axis.unit]
    return Axis(unit=" ".join(units)).density_unit if len(units) == len(axes) else None


def in_callers_units(weights: Any, samples: Samples) -> Any:
    if not samples.callers_exponent:
        return weights
    with np.errstate(over="ignore"):
        return np.ldexp(weights, samples.callers_exponent)


def checked_mass(found: float, expected: float, what: str) -> float:
    """The relative error of a step that must conserve mass. Normalising would hide its failure."""
    if not (error := abs(found - expected) / expected) <= DEFAULT_EPS_NORM:
        raise ConservationError(f"The {what} hold {found:.17g} of the weight {expected:.17g}. Please report this.")
    return error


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
        "sample_size": manifest["n_eff"] and min(1.0, manifest["n_eff"] / 30),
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
