"""How well the data pin the bandwidth down. These cost more than the estimate, so they wait until asked for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rhohat.arrays import Floats
from rhohat.errors import InputError
from rhohat.kde.bandwidth import select_on
from rhohat.kde.cross_validation import least_squares_score, likelihood_score
from rhohat.kde.reduction import Reduction
from rhohat.kde.selection_data import SelectionData, Treatment
from rhohat.summary.points import Points
from rhohat.summary.survey import Survey

_FACTORS = {"0.8h": 0.8, "1.25h": 1.25}


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the diagnostics need: points in x, or a lattice's points in y, and how to treat them."""

    points: Points
    on_lattice: bool
    treatment: Treatment
    rule: str | None
    selected_on: SelectionData | None

    @classmethod
    def of(
        cls,
        survey: Survey,
        reduction: Reduction,
        treatment: Treatment,
        selected_on: SelectionData | None,
        rule: str | None,
    ) -> Evidence:
        return cls(
            survey.pilot if survey.complete else reduction.points,
            not survey.complete,
            treatment,
            rule,
            selected_on,
        )

    @cached_property
    def data(self) -> SelectionData:
        treat = self.treatment.of_lattice if self.on_lattice else self.treatment.of_x
        return self.selected_on or treat(self.points)

    def scores(self, h: float) -> tuple[float | None, dict[str, Any] | None]:
        """The cross-validation score at the Gaussian bandwidth h, and its change at 0.8h and 1.25h."""
        if len(self.data.points) < 2:
            return None, None
        score, roughness = least_squares_score(self.data, h)
        sensitivity: dict[str, Any] = {
            name: (least_squares_score(self.data, factor * h)[0] - score) / roughness
            for name, factor in _FACTORS.items()
        }
        if self.rule == "lcv":
            score = likelihood_score(self.data, h)
            sensitivity["lcv"] = {
                name: likelihood_score(self.data, factor * h) - score for name, factor in _FACTORS.items()
            }
        return score, sensitivity

    def reselected(self, count: int, rng: np.random.Generator) -> Floats:
        """The rule's bandwidth on random halves of the data.

        A half varies about the whole as the whole varies about the truth, and unlike a bootstrap resample it
        holds no false ties, which would drive a selector towards 0.
        """
        if self.rule is None:
            raise InputError("h was given, not chosen, so it has no interval. Leave h out.")
        data, points = self.data, self.data.points
        counts = np.maximum(points.weights**2 / np.maximum(points.squares, 1e-300), 1e-12)
        whole = np.maximum(np.rint(counts), 1).astype(np.int64)
        many = np.flatnonzero(whole > 1)
        found = []
        for _ in range(count):
            kept = (rng.random(len(points)) < 0.5).astype(float)
            kept[many] = rng.binomial(whole[many], 0.5) / whole[many]
            half = Points(points.values, points.weights * kept, points.squares * kept, points.counts * kept).only(
                kept > 0
            )
            if len(half) > 1 and half.scales.spread > 0:
                found.append(
                    select_on(self.rule, replace(data, points=half, size=data.size * half.size / points.size)).h
                )
        if len(found) < count / 2:
            raise InputError("There are too few distinct values to choose h on half of them.")
        return np.array(found)
