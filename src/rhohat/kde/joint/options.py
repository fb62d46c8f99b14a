"""The options of `kde_build` for several variables."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from rhohat.arrays import Matrix
from rhohat.choices import Adaptive, BandwidthRule, KernelForm, Structure
from rhohat.errors import InputError, check_choice, check_number
from rhohat.kde.joint.kernels import JointKernel
from rhohat.kde.options import kernel_named, refuse_general_conflicts
from rhohat.samples.axis import Axis
from rhohat.samples.per_axis import one_each, range_per_axis

DEFAULT_TOL = 1e-3

_ONLY_FOR_ONE = ("soft_bounds", "debias", "widening", "noise", "regularization", "fs")


@dataclass(frozen=True, eq=False)
class JointOptions:
    kernel: JointKernel
    matrix: Matrix | None
    rule: str | None
    structure: str
    support: list[tuple[float, float] | None]
    boundaries: list[str | None]
    adaptive: str | None
    alpha: float
    pilot: Matrix | str | None
    tol: float
    eps_norm: float

    @classmethod
    def checked(cls, axes: tuple[Axis, ...], **given: Any) -> JointOptions:
        def choice(value: Any, name: str, choices: Any) -> Any:
            return None if value is None else check_choice(value, name, choices)

        unfit = [name for name in _ONLY_FOR_ONE if given[name] not in (None, False)]
        if unfit or given["transform"] not in (None, "identity"):
            raise InputError(
                f"{(unfit or ['transform'])[0]} works on one variable, and data has {len(axes)}. Leave it out."
            )
        adaptive = choice(given["adaptive"] or None, "adaptive", get_args(Adaptive))
        refuse_general_conflicts(given["h"], given["rule"], adaptive, given["alpha"], given["pilot"])
        matrix = None if given["h"] is None else _matrix(given["h"], axes, "h")
        structure = (
            check_choice(given["structure"], "structure", get_args(Structure)) if matrix is None else _structure(matrix)
        )
        form = choice(given["kernel_form"], "kernel_form", get_args(KernelForm))
        if form == "product" and structure == "full":
            raise InputError("A product kernel needs a diagonal H. Give structure='diag', or leave kernel_form out.")
        product = form == "product" or (form is None and structure != "full" and np.ndim(given["h"]) < 2)
        pilot = given["pilot"]
        pairs = range_per_axis(given["support"], len(axes), "support")
        return cls(
            kernel=JointKernel(kernel_named(given["kernel"]), len(axes), product),
            matrix=matrix,
            rule=choice(given["rule"], "rule", get_args(BandwidthRule)),
            structure=structure,
            support=[
                None if pair is None else axis.to_interval(pair, "support")
                for axis, pair in zip(axes, pairs, strict=True)
            ],
            boundaries=[
                choice(own, "boundary", ("reflect", "periodic", "renorm"))
                for own in one_each(given["boundary"], len(axes), "boundary")
            ],
            adaptive=adaptive,
            alpha=0.5 if given["alpha"] is None else check_number(given["alpha"], "alpha", 0, 0.5, closed=True),
            pilot=choice(pilot, "pilot", get_args(BandwidthRule))
            if isinstance(pilot, str | None)
            else _matrix(pilot, axes, "pilot"),
            tol=DEFAULT_TOL if given["tol"] is None else check_number(given["tol"], "tol", 0, 0.1, closed=True),
            eps_norm=check_number(given["eps_norm"], "eps_norm", 0, 1),
        )

    @property
    def chooses(self) -> bool:
        """Whether any bandwidth is to come from the data."""
        return self.matrix is None or isinstance(self.pilot, str)


def _matrix(h: Any, axes: tuple[Axis, ...], name: str) -> Matrix:
    """From one number, one for each axis, or H itself."""
    d = len(axes)
    nested = isinstance(h, list | tuple | np.ndarray) and np.ndim(h) > 0
    if not nested or not np.ndim(h[0]):
        widths = (
            axis.to_length(own, name)
            for axis, own in zip(axes, one_each(list(h) if nested else h, d, name), strict=True)
        )
        return np.diag([check_number(width, name, 1e-150, 1e150) ** 2 for width in widths])
    matrix = np.array(Axis().to_numbers(h, name))
    if matrix.shape == (d, d) and np.isfinite(matrix).all() and (np.diag(matrix) > 0).all():
        units = np.sqrt(np.diag(matrix))
        correlation = matrix / units / units[:, None]
        if np.allclose(correlation, correlation.T, atol=1e-9) and np.linalg.eigvalsh(correlation)[0] > 1e-14:
            return (matrix + matrix.T) / 2
    raise InputError(
        f"As a matrix, {name} must be {d} × {d}, symmetric and positive definite. Or give one width for each axis."
    )


def _structure(matrix: Matrix) -> str:
    variances = np.diag(matrix)
    return "full" if (matrix != np.diag(variances)).any() else "diag" if np.ptp(variances) else "scalar"
