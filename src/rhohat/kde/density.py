"""`Kde`: what a kernel density estimate has in any number of dimensions."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from rhohat.arrays import Matrix
from rhohat.density.pdfref import PdfRef
from rhohat.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Kde(PdfRef):
    """A kernel density estimate. `kde_build` makes one."""

    KIND: ClassVar[str] = "kde"
    TITLE: ClassVar[str] = "Kde"

    @property
    @abstractmethod
    def h(self) -> Any:
        """The bandwidth, or one for each axis; in the transformed unit if the manifest names a transform."""

    @property
    @abstractmethod
    def H(self) -> Matrix:
        """The bandwidth matrix."""

    @property
    @abstractmethod
    def options(self) -> dict[str, Any]:
        """Keywords with which `kde_build` repeats this estimate from the same data and weights."""

    @abstractmethod
    def derivative(self, x: Any, order: int = 1) -> Any:
        """The derivative of the density, of this order, at x. In several dimensions, the gradient."""

    def h_interval(self, level: float = 0.95, *, n_boot: int = 200, rng: Any = None) -> tuple[float, float]:  # noqa: ARG002
        raise InputError("h_interval needs an estimate of one variable. Make one from that column.")
