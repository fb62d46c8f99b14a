"""The named values of each option. They stand apart so that `rhohat --help` loads no estimator."""

from typing import Literal

WeightKind = Literal["relative", "frequency"]
BinRule = Literal["fd", "scott", "sturges", "fixed", "log", "quantile", "cv", "knuth"]
KernelName = Literal["gaussian", "epanechnikov", "biweight", "triweight", "uniform", "triangular"]
BandwidthRule = Literal["auto", "scott", "silverman", "robust", "plugin", "cv", "lcv"]
Boundary = Literal["linear", "reflect", "renorm", "periodic", "transform"]
TransformName = Literal["identity", "log", "shifted-log", "probit", "asinh"]
Adaptive = Literal["sample-point", "balloon"]
BandKind = Literal["simultaneous", "pointwise"]
Coordinates = Literal["cartesian", "polar", "cylindrical", "spherical", "latlon"]
Quantity = Literal["density", "total"]
Missing = Literal["unknown", "zero"]
Structure = Literal["scalar", "diag", "full"]
KernelForm = Literal["product", "spherical"]
Splitting = Literal["free", "equal"]
EstimatorName = Literal["kde", "hist", "bayes"]
TextKind = Literal["csv", "jsonl"]
