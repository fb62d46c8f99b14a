"""`BayesDensity`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from rhohat.arrays import Array, Floats, Matrix
from rhohat.bayes.model import Model
from rhohat.density.bands import Band
from rhohat.density.curve import Curve
from rhohat.density.manifest import density_unit, describe_axes, per_axis
from rhohat.density.pdfref import PdfRef, cell_variables
from rhohat.density.piecewise import Piecewise
from rhohat.density.stepped import Stepped
from rhohat.density.steps import Steps, outer_product
from rhohat.density.univariate import Univariate
from rhohat.errors import InputError, check_size
from rhohat.plot.models import draw_models
from rhohat.samples.axis import Axis
from rhohat.samples.per_axis import edges_within
from rhohat.store.record import Record, Variable
from rhohat.summary.locator import Locator

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class BayesDensity(PdfRef):
    """A posterior mean density, constant on each of its cells. `bayes_density` makes one.

    `stderr` is the posterior standard deviation, and `band` a credible band.
    """

    KIND: ClassVar[str] = "bayes"
    TITLE: ClassVar[str] = "BayesDensity"

    _steps: Steps
    _deviations: Array | None
    """None for a marginal, whose errors depend on correlations that are not kept."""
    _model: Model | None
    """None if the density is no longer the posterior mean itself."""

    @property
    def edges(self) -> Any:
        """Of the finest cells."""
        return self._published(self._steps.edges)

    @property
    def models(self) -> np.recarray:
        """A row for each bin count: `K`, `log_evidence`, `accuracy`, `complexity` and `weight`."""
        columns = self._facts["models"]
        return np.rec.fromarrays([np.array(own) for own in columns.values()], names=list(columns))  # type: ignore[call-overload]

    @property
    def best(self) -> int:
        """The bin count of most weight."""
        return int(self._facts["best_K"])

    def plot_models(self, ax: Axes | None = None) -> Axes:
        """Accuracy, complexity and weight against the number of bins."""
        return draw_models(self.models, ax)

    def marginal(self, axes: Any) -> Any:
        numbers, steps = self._axis_numbers(axes), self._steps
        if len(self._axes) == 1:
            return self
        others = tuple(axis for axis in range(len(self._axes)) if axis not in numbers)
        edges, kept = tuple(steps.edges[n] for n in numbers), tuple(self._axes[n] for n in numbers)
        masses = steps.masses.sum(axis=others).transpose(np.argsort(np.argsort(numbers)))
        facts = (
            self._open_facts() | describe_axes(kept) | {"marginal_of": {"name": self._facts["name"], "axes": numbers}}
        )
        return _of_steps(kept, facts, Steps(edges, masses / outer_product([np.diff(own) for own in edges])), None, None)

    @property
    def _errors(self) -> Array:
        if self._deviations is None:
            raise InputError("A marginal has no error bars. Estimate the density of those columns by themselves.")
        return self._deviations

    def _summary(self) -> str:
        facts = self._facts
        best = "" if facts["method"] == "tree" else f", best K={facts['best_K']}"
        return f"{facts['method']}, {' × '.join(map(str, self._steps.heights.shape))} cells{best}"

    def _restricted(self, domain: Any) -> Self:
        old = self._steps
        edges = edges_within(domain, old.edges, self._axes)
        if all(map(np.array_equal, edges, old.edges)):
            return replace(self)
        if min(map(len, edges)) < 2:
            raise InputError("The density has no mass in that domain. Choose one nearer the data.")
        cells = np.ix_(
            *(np.searchsorted(own, new[:-1], side="right") - 1 for own, new in zip(old.edges, edges, strict=True))
        )
        mass = float(Steps(edges, old.heights[cells]).masses.sum())
        facts = self._renormalized_facts(per_axis([own[[0, -1]] for own in edges]), mass)
        errors = None if self._deviations is None else self._deviations[cells] / mass
        return _of_steps(self._axes, facts, Steps(edges, old.heights[cells] / mass), errors, None)

    def _table(self) -> dict[str, Variable]:
        table, dims = cell_variables(self._axes, self._steps.edges)
        columns = {
            "pdf": (self._steps.heights, "posterior mean density"),
            "stderr": (self._deviations, "posterior standard deviation"),
        }
        unit = density_unit(self._axes)
        return table | {
            name: Variable.described(own, text, unit, dims) for name, (own, text) in columns.items() if own is not None
        }

    def _to_model(self, samples: bool) -> tuple[dict[str, Any], dict[str, Array]]:
        if samples:
            raise InputError("A Bayesian histogram keeps no samples, and needs none. Save it without samples=True.")
        model = self._model
        counts = model.counts if model else None
        arrays = {"heights": self._steps.heights, "deviations": self._deviations, "counts": counts}
        arrays |= {f"edges{number}": edges for number, edges in enumerate(self._steps.edges)}
        settings = model and {
            "method": model.method,
            "prior": model.prior,
            "bins": model.bins,
            "average": model.average,
        }
        return {"model": settings}, {name: own for name, own in arrays.items() if own is not None}

    @classmethod
    def _from_model(cls, record: Record, axes: tuple[Axis, ...], facts: dict[str, Any]) -> Self:
        arrays, settings = record.arrays, record.settings["model"]
        edges = tuple(arrays[f"edges{number}"] for number in range(len(axes)))
        model = settings and Model(edges=edges, counts=arrays["counts"], **settings)
        return _of_steps(axes, facts, Steps(edges, arrays["heights"]), arrays.get("deviations"), model)


@dataclass(frozen=True, eq=False, repr=False)
class LineBayes(BayesDensity, Univariate):
    def plot(
        self,
        ax: Axes | None = None,
        *,
        levels: float | Sequence[float] = (),
        band: Band | None = None,
        log: bool | None = None,
        **style: Any,
    ) -> Axes:
        """With a pointwise 95% credible band, unless another is given."""
        if band is None and self._model is not None:
            edges = self._steps.edges[0]
            x = np.stack([edges[:-1], edges[1:] - 1e-3 * np.diff(edges)], axis=1).ravel()
            band = self.band(x=self._axis.from_numbers(x), kind="pointwise", n_boot=400, rng=0)
        return super().plot(ax, levels=levels, band=band, log=log, **style)

    @property
    def _tolerance(self) -> float:
        return 1e-9

    @cached_property
    def _error_pieces(self) -> Piecewise:
        return Piecewise(self._steps.edges[0], self._errors.reshape(-1, 1))

    def _stderr(self, x: Floats) -> Floats:
        return self._error_pieces(x)

    def _band_limits(self, x: Floats, kind: str, level: float, count: int, seed: int) -> tuple[Floats, Floats]:
        """From posterior draws: percentiles at each point, or limits that hold `level` of the draws whole."""
        model = self._model
        if model is None or model.posterior.draw is None:
            raise InputError("A marginal or renormalized density has no posterior to draw from. Use the original.")
        check_size(count * len(model.counts), "drawn cells")
        slots = Locator.of(model.edges[0], len(x)).slots(x) - 1
        inside = (slots >= 0) & (slots < len(model.counts))
        cells, places = np.unique(slots[inside], return_inverse=True)
        draws = model.posterior.draw(count, np.random.default_rng(seed))[:, cells]
        limits = np.zeros((2, len(x)))
        if len(cells):
            ends = (
                np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
                if kind == "pointwise"
                else _envelope(draws, level)
            )
            limits[:, inside] = (ends / model.volumes[cells])[:, places]
        return limits[0], limits[1]


@dataclass(frozen=True, eq=False, repr=False)
class JointBayes(BayesDensity, Stepped):
    pass


def shaped(axes: tuple[Axis, ...], facts: dict[str, Any], model: Model) -> BayesDensity:
    posterior, mass = model.posterior, facts["qc"]["Z"]
    with np.errstate(all="ignore"):
        heights, deviations = posterior.mean / mass / model.volumes, np.sqrt(posterior.variance) / model.volumes
    if not 0 < heights.max() < np.inf:
        raise InputError("The cells are so small or so large that floats cannot hold the density. Rescale the data.")
    return _of_steps(axes, facts, Steps(model.edges, heights), deviations, model)


def _of_steps(
    axes: tuple[Axis, ...], facts: dict[str, Any], steps: Steps, deviations: Array | None, model: Model | None
) -> Any:
    shared: dict[str, Any] = {
        "_axes": axes,
        "_facts": facts,
        "_steps": steps,
        "_deviations": deviations,
        "_model": model,
    }
    if len(axes) > 1:
        return JointBayes(**shared)
    (edges,) = steps.edges
    return LineBayes(
        **shared, _curve=Curve(Piecewise(edges, steps.heights.reshape(-1, 1)), (float(edges[0]), float(edges[-1])))
    )


def _envelope(draws: Matrix, level: float) -> Matrix:
    """The median, and each side's spread times the one factor that takes in `level` of the draws."""
    low, middle, high = np.quantile(draws, [0.025, 0.5, 0.975], axis=0)
    below, above = np.maximum(middle - low, 1e-300), np.maximum(high - middle, 1e-300)
    factor = np.quantile(np.maximum((middle - draws) / below, (draws - middle) / above).max(axis=1), level)
    return np.array([np.maximum(middle - factor * below, 0), middle + factor * above])
