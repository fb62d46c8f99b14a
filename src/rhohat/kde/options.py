"""The options of `kde_build`, checked one by one and in combination."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from rhohat.choices import Adaptive, BandwidthRule, Boundary, KernelForm, Structure, TransformName
from rhohat.density.support import SharedSupport
from rhohat.errors import InputError, NeedsEveryRowError, check_choice, check_number
from rhohat.kde.kernels import KERNELS, Kernel
from rhohat.samples.axis import Axis

DEFAULT_TOL = 1e-6


@dataclass(frozen=True)
class Options:
    kernel: Kernel
    h: float | None
    rule: str | None
    support: tuple[float, float] | None
    boundary: str | None
    transform: str | None
    soft_bounds: tuple[float, float] | None
    debias: bool | None
    widening: float | None
    adaptive: str | None
    alpha: float | None
    pilot: str | float | None
    noise: Any
    regularization: Any
    tol: float
    eps_norm: float
    fs: float | None
    shared_transform: str | None
    """For one of several groups, the transform that suits all of them together."""

    @classmethod
    def checked(cls, axis: Axis, **given: Any) -> Options:
        def choice(name: str, choices: Any) -> str | None:
            return None if given[name] is None else check_choice(given[name], name, get_args(choices))

        def number(name: str, *limits: float, closed: bool = False) -> Any:
            return None if given[name] is None else check_number(given[name], name, *limits, closed=closed)

        check_choice(given["structure"], "structure", get_args(Structure))
        choice("kernel_form", KernelForm)
        given["adaptive"] = given["adaptive"] or None
        pilot, support, soft = given["pilot"], given["support"], given["soft_bounds"]
        support, shared = support if isinstance(support, SharedSupport) else (support, None)
        if isinstance(support, list | tuple) and len(support) == 1:  # One pair for each axis.
            (support,) = support
        options = cls(
            kernel=kernel_named(given["kernel"]),
            h=None if given["h"] is None else _bandwidth(given["h"], axis),
            rule=choice("rule", BandwidthRule),
            support=None if support is None else axis.to_interval(support, "support"),
            boundary=choice("boundary", Boundary),
            transform=choice("transform", TransformName),
            soft_bounds=None if soft is None else axis.to_interval(soft, "soft_bounds"),
            debias=None if given["debias"] is None else bool(given["debias"]),
            widening=number("widening", 1, 100, closed=True),
            adaptive=choice("adaptive", Adaptive),
            alpha=number("alpha", 0, 0.5, closed=True),
            pilot=choice("pilot", BandwidthRule) if isinstance(pilot, str | None) else axis.to_length(pilot, "pilot"),
            noise=given["noise"],
            regularization=given["regularization"],
            tol=DEFAULT_TOL if given["tol"] is None else number("tol", 0, 0.1, closed=True),
            eps_norm=check_number(given["eps_norm"], "eps_norm", 0, 1),
            fs=number("fs"),
            shared_transform=shared,
        )
        options._refuse_conflicts()
        return options

    @property
    def is_default_estimator(self) -> bool:
        """Whether the library is free to choose a transform."""
        stated = self.h, self.boundary, self.transform, self.adaptive, self.soft_bounds
        return self.rule in (None, "auto") and all(option is None for option in stated)

    def refuse_without_rows(self) -> None:
        if not self.tol or self.kernel.form == 0:
            raise NeedsEveryRowError.of("The uniform kernel" if self.tol else "tol=0", "choose another kernel or tol")

    def _refuse_conflicts(self) -> None:
        transformed = self.transform not in (None, "identity") or self.boundary == "transform"
        refuse_general_conflicts(self.h, self.rule, self.adaptive, self.alpha, self.pilot)
        if self.adaptive and self.boundary == "linear":
            raise InputError("The linear boundary method needs one bandwidth. With adaptive, use boundary='reflect'.")
        if self.adaptive == "balloon" and self.kernel.name == "uniform":
            raise InputError("A balloon estimate needs a continuous kernel. Choose one other than 'uniform'.")
        if self.widening and not self.debias:
            raise InputError("widening belongs to a debiased estimate. Give debias=True, or leave it out.")
        if self.debias and (self.adaptive or not self.kernel.is_gaussian):
            raise InputError("debias needs the Gaussian kernel with one bandwidth. Leave kernel and adaptive out.")
        if self.boundary == "periodic" and self.soft_bounds:
            raise InputError("A periodic density has no ends. Leave soft_bounds out.")
        if self.boundary == "periodic" and transformed:
            raise InputError("A transform would break a periodic support's symmetry. Leave transform out.")
        if self.boundary == "periodic" and not (self.support and np.isfinite(self.support).all()):
            raise InputError("A periodic density needs its period. Give support=(lo, hi).")
        if self.boundary == "transform" and self.transform in ("identity", "asinh"):
            raise InputError(f"transform={self.transform!r} removes no bound. Choose another boundary or transform.")
        if self.noise is None:
            if self.regularization is not None:
                raise InputError("regularization belongs to a deconvolution. Give noise, or leave it out.")
            return
        others = {
            "kernel": not self.kernel.is_gaussian,
            "rule": self.rule not in (None, "auto"),
            "transform": transformed,
            "boundary": self.boundary not in (None, "renorm"),
            "adaptive": self.adaptive,
            "soft_bounds": self.soft_bounds,
            "debias": self.debias,
            "fs": self.fs,
        }
        if name := next((name for name, used in others.items() if used), None):
            raise InputError(f"A deconvolution has its own kernel and selector, and works in x. Leave {name} out.")


def kernel_named(name: Any) -> Kernel:
    return KERNELS[check_choice("epanechnikov" if name == "ep" else name, "kernel", KERNELS)]


def refuse_general_conflicts(h: Any, rule: Any, adaptive: Any, alpha: Any, pilot: Any) -> None:
    if h is not None and rule is not None:
        raise InputError("h and rule each decide the bandwidth. Give only one of them.")
    if adaptive is None and (alpha is not None or pilot is not None):
        raise InputError("alpha and pilot belong to an adaptive estimate. Give adaptive, or leave them out.")


def _bandwidth(h: Any, axis: Axis) -> float:
    """From a number, a list of one, or the 1 × 1 matrix H = h²."""
    if isinstance(h, str):
        raise InputError(f"h must be a number, not {h!r}. To name a rule, use rule={h!r}.")
    value = axis.to_length(h, "h")
    value = value**0.5 if not isinstance(h, float) and np.ndim(h) == 2 else value
    return check_number(value, "h", 1e-300, 1e300)
