"""The points that stand for the samples: all of them if they are few, and otherwise a lattice's."""

from __future__ import annotations

from rhohat.density.manifest import checked_mass
from rhohat.summary.lattice import largest_cell_spread, quadrature_points
from rhohat.summary.points import NO_POINTS, Points
from rhohat.summary.survey import Survey


class Reduction:
    """Remembers its finest lattice, so that choosing a bandwidth and estimating usually share one pass."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.points: Points = survey.pilot if survey.complete else NO_POINTS
        self.width = 0.0 if survey.complete else float("inf")
        """Of the lattice's cells; 0 if the points are the samples themselves."""
        self.cell_spread = 0.0

    def refine(self, width: float) -> bool:
        """Make the cells at most this wide. Returns whether that took a new pass."""
        if self.width <= width:
            return False
        self.width = width
        if width:
            lefts, sums = self.survey.lattice(width).cells()
            self.points, self.cell_spread = quadrature_points(lefts, sums, width), largest_cell_spread(sums)
        else:
            self.points, self.cell_spread = self.survey.rows(), 0.0
        checked_mass(self.points.total, self.survey.tally.weight, "points")
        return True
