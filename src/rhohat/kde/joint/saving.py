"""An estimate as plain settings and named arrays, and back."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from rhohat.arrays import Array
from rhohat.errors import InputError
from rhohat.kde.joint.box import Box
from rhohat.kde.joint.estimate import Adaptation, Estimate
from rhohat.kde.joint.kernels import JointKernel
from rhohat.kde.joint.mixture import Mixture
from rhohat.kde.kernels import KERNELS


def to_model(estimate: Estimate, samples: bool, on_nodes: bool) -> tuple[dict[str, Any], dict[str, Array]]:
    """`on_nodes` says that the rows are already a lattice's nodes, and no samples."""
    mixture, adaptation = estimate.mixture, estimate.adaptation
    if not (samples or on_nodes):
        if not mixture.fits_lattice or adaptation:
            raise InputError(
                "Only a plain Gaussian estimate of two variables, with tol of 1e-5 or more, can be saved without its "
                "samples. Pass samples=True if the file may hold them."
            )
        mixture, on_nodes = mixture.on_nodes(), True
    settings = {
        "kernel": mixture.kernel.line.name,
        "product": mixture.kernel.product,
        "tol": mixture.tol,
        "methods": estimate.box.methods,
        "alpha": adaptation and adaptation.alpha,
        "balloon": estimate.is_balloon,
        "on_nodes": on_nodes,
    }
    arrays = {"rows": mixture.rows, "shares": mixture.shares, "root": mixture.root}
    arrays["bounds"] = np.array([estimate.box.bounds, estimate.domain.bounds])
    return settings, arrays | ({"pilot_root": adaptation.pilot.mixture.root} if adaptation else {})


def from_model(settings: dict[str, Any], arrays: dict[str, Array]) -> Estimate:
    kernel = JointKernel(KERNELS[settings["kernel"]], len(arrays["root"]), settings["product"])
    mixture = Mixture(arrays["rows"], arrays["shares"], arrays["root"], kernel, settings["tol"])
    bounds, limits = ([(low, high) for low, high in own] for own in arrays["bounds"].tolist())
    box = Box(tuple(bounds), tuple(settings["methods"]))
    estimate = Estimate(mixture, box, box)
    if "pilot_root" in arrays:
        pilot = replace(estimate, mixture=replace(mixture, root=arrays["pilot_root"], tol=mixture.tol / 4))
        estimate = estimate.adapted(Adaptation(pilot, settings["alpha"]), settings["balloon"])
    return replace(estimate, domain=box.within(limits))
