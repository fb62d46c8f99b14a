"""From samples to a checked Bayesian histogram."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack, get_args

import numpy as np

from rhohat.arrays import Floats
from rhohat.bayes.cells import Bounds, candidate_cuts, cell_counts, effective_size, find_bounds, tree_cells
from rhohat.bayes.density import BayesDensity, shaped
from rhohat.bayes.model import Model, equal_edges
from rhohat.choices import Splitting
from rhohat.density.manifest import DEFAULT_EPS_NORM, describe_axes, describe_samples, per_axis
from rhohat.errors import ConservationError, InputError, check_choice, check_count, check_number, check_size
from rhohat.samples.axis import Axis
from rhohat.samples.intake import DataOptions, as_samples
from rhohat.samples.per_axis import checked_edges, edges_per_axis, interval_per_axis, range_per_axis
from rhohat.summary.survey import Survey

_MOST_FREE_CELLS = 2048
_MOST_CELLS = 2**22
_MOST_MODELS = 2048
_FINEST_WEIGHT = 0.01
"""If the most bins allowed have more weight than this, twice as many are allowed."""


def bayes_density(
    data: Any,
    *,
    splits: Splitting = "free",
    bins: Any = None,
    prior: float | str = 1.0,
    average: bool = True,
    support: Any = None,
    edges: Any = None,
    cells: int | None = None,
    **data_options: Unpack[DataOptions],
) -> BayesDensity:
    """A histogram averaged over binnings, each weighted by its evidence, with error bars.

    Parameters
    ----------
    splits
        "free": every split into unequal bins or, for two or three columns, every dyadic tree. "equal": 1, 2, 4 ...
        1024 equal bins.
    bins
        The bin counts to average over. One number is that binning alone if `splits` is "equal", and the most bins
        if it is "free".
    prior
        Dirichlet's α for each bin, or "1/K", which expects concentrated data.
    average
        False takes the best binning alone.
    support
        `(lo, hi)`, or one pair for each axis. An open end is taken from the data.
    edges
        One fixed binning, in place of `splits`, `bins` and `support`.
    cells
        For free splits, cut only between this many equal cells on each axis, instead of at places that follow the data.

    Examples
    --------
    >>> bayes_density([0.1, 0.2, 0.3, 0.9], edges=[0, 0.5, 1]).pdf([0.25, 0.75]).round(4)
    array([1.3333, 0.6667])
    """
    started = time.perf_counter()
    samples = as_samples(data, **data_options)
    d = len(samples.axes)
    check_choice(splits, "splits", get_args(Splitting))
    prior = (
        check_choice(prior, "prior", ("1/K",)) if isinstance(prior, str) else check_number(prior, "prior", 1e-100, 1e12)
    )
    method = "fixed" if edges is not None else "tree" if splits == "free" and d > 1 else splits
    _refuse_conflicts(method, d, bins=bins, support=support, cells=cells, prior=prior, average=average)
    fixed = known_cuts(samples.axes, {"edges": edges})
    pairs = zip(samples.axes, range_per_axis(support, d, "support"), strict=True)
    stated = (
        [(float(own[0]), float(own[-1])) for own in fixed]
        if fixed
        else [own if own is None else axis.to_interval(own, "support") for axis, own in pairs]
    )
    surveys = [Survey(samples.column(axis)) for axis in range(d)]
    for survey in surveys:
        survey.complete_if_tied()
    bounds, sources = zip(*(find_bounds(survey, own) for survey, own in zip(surveys, stated, strict=True)), strict=True)
    allowed = _bin_counts(bins, method, d)
    cuts = fixed or [
        _cells(survey, own, method, allowed, cells, d) for survey, own in zip(surveys, bounds, strict=True)
    ]
    check_size(
        math.prod(len(own) - 1 for own in cuts) * (len(allowed) if method == "equal" else 1),
        "cells over all models",
        8 * _MOST_CELLS,
    )
    if not all((np.diff(own) > 0).all() for own in cuts):
        raise InputError("Floats cannot hold that many cells in so narrow a support. Use fewer, or subtract an offset.")
    model = Model(method, tuple(cuts), cell_counts(samples, surveys, cuts), prior, allowed, bool(average))
    model = _with_enough_bins(model, bins is None) if method == "free" else model
    if not abs((mass := float(model.posterior.mean.sum())) - 1) <= 1e-4:
        raise ConservationError(f"The posterior mean has mass {mass:.9g}. Rescale the data, and please report this.")
    first = surveys[0]
    facts: dict[str, Any] = describe_samples(BayesDensity.KIND, first.samples, first.tally, effective_size(surveys))
    facts |= _describe(model, surveys, bounds, sources, "equal" if cells or method != "free" else "halving")
    facts["qc"] = {
        "Z": mass,
        "eps_norm": DEFAULT_EPS_NORM,
        "notes": _notes(model),
        "runtime_ms": 1e3 * (time.perf_counter() - started),
    }
    return shaped(samples.axes, facts, model)


def known_cuts(axes: Sequence[Axis], options: Mapping[str, Any]) -> list[Floats] | None:
    """The finest cells of each axis that these keywords of `bayes_density` give, if they do not depend on the data."""
    d = len(axes)
    if options.get("edges") is not None:
        return [checked_edges(own, axis) for own, axis in zip(edges_per_axis(options["edges"], d), axes, strict=True)]
    bounds = interval_per_axis(options.get("support"), axes, "support")
    if options.get("splits") != "equal" or d > 3 or not np.isfinite(bounds).all():
        return None
    return [_equal_cuts(own, _bin_counts(options.get("bins"), "equal", d)) for own in bounds]


def _equal_cuts(bounds: Bounds, counts: tuple[int, ...]) -> Floats:
    return np.unique(np.concatenate([equal_edges(*bounds, count) for count in counts]))


def _refuse_conflicts(method: str, d: int, **given: Any) -> None:
    unfit = {"fixed": ("bins", "support", "cells"), "equal": ("cells",), "free": (), "tree": ("bins",)}[method]
    if used := [name for name in unfit if given[name] is not None]:
        beside = {"fixed": "edges", "equal": "splits='equal'", "tree": "free splits of several columns"}[method]
        raise InputError(f"{used[0]} has no meaning beside {beside}. Leave one of them out.")
    if method == "tree" and (isinstance(given["prior"], str) or not given["average"]):
        raise InputError("The average over trees has no bin count and no best model. Use splits='equal' for those.")
    if method != "fixed" and d > 3:
        raise InputError(f"data has {d} columns, and bins are averaged for at most 3. Pass fewer, or give edges.")


def _bin_counts(bins: Any, method: str, d: int) -> tuple[int, ...]:
    if bins is None:
        return tuple(2**k for k in range({1: 11, 2: 8, 3: 6}[d])) if method == "equal" else ()
    if not np.ndim(bins):
        most = check_count(bins, "bins")
        check_size(most**d, "bins", _MOST_CELLS)
        return (most,) if method == "equal" else tuple(range(1, min(most, _MOST_FREE_CELLS) + 1))
    check_size(len(bins), "models", _MOST_MODELS)
    counts = tuple(sorted({check_count(count, "Each of bins (give edges as edges=)") for count in bins}))
    check_count(len(counts), "The length of bins")
    check_size(sum(counts) ** d if method == "equal" else 0, "bins", _MOST_CELLS)
    return counts


def _cells(survey: Survey, bounds: Bounds, method: str, allowed: tuple[int, ...], cells: int | None, d: int) -> Floats:
    if method == "equal":
        return _equal_cuts(bounds, allowed)
    if cells is not None:
        check_size(check_count(cells, "cells") ** d, "cells", _MOST_FREE_CELLS if d == 1 else _MOST_CELLS)
        if method == "tree" and cells & (cells - 1):
            raise InputError(f"A tree halves its boxes, so cells must be a power of 2, not {cells}.")
        return equal_edges(*bounds, cells)
    if method == "free":
        return candidate_cuts(survey, bounds)
    return tree_cells(survey, bounds, (7 if d == 2 else 5) + (survey.size >= 10 ** (4 + d)))


def _with_enough_bins(model: Model, open_ended: bool) -> Model:
    cells = len(model.counts)
    if not open_ended:
        if not (possible := tuple(count for count in model.bins if count <= cells)):
            raise InputError(f"bins asks for more than the {cells} cells allow. Ask for fewer, or give more cells.")
        return replace(model, bins=possible)
    most = max(64, math.ceil(1.1 * float(model.counts.sum()) ** (1 / 3)))
    while True:
        model = model.with_bins_up_to(most)
        if most >= cells or model.splits.models["weight"][-1] <= _FINEST_WEIGHT:
            return model
        most *= 2


def _describe(model: Model, surveys: list[Survey], bounds: Any, sources: Any, placement: str) -> dict[str, Any]:
    models = model.posterior.models
    best = models[models["weight"].argmax()]
    even = all(np.ptp(np.diff(own)) <= 1e-6 * np.diff(own).max() for own in model.edges)
    return describe_axes([survey.samples.axis for survey in surveys]) | {
        "method": model.method,
        "alpha": model.prior,
        "average": model.average,
        "weighted": surveys[0].samples.is_weighted,
        "support": {"bounds": per_axis(bounds), "source": per_axis(sources)},
        "M": per_axis(model.counts.shape),
        "cuts": {"tree": "equal" if even else "asinh", "fixed": "given"}.get(model.method, placement),
        "rounding_step": per_axis([survey.ties.step or None for survey in surveys]),
        "K_max": models["K"].max(),
        "best_K": best["K"],
        "log_evidence": np.logaddexp.reduce(models["log_evidence"]) - math.log(len(models)),
        "accuracy": best["accuracy"],
        "complexity": best["complexity"],
        "finest_weight": models["weight"][-1],
        "models": {name: models[name] for name in models.dtype.names or ()},
    }


def _notes(model: Model) -> list[str]:
    weights = model.posterior.models["weight"]
    if model.method == "equal" and len(weights) > 2 and weights[-1] > 0.5:
        return ["The finest model has most of the weight, so the bins may be too coarse. Try splits='free'."]
    return []
