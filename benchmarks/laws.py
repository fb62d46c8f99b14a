"""The densities on which accuracy is measured."""

import numpy as np
from scipy import stats


class Mixture:
    """Of frozen SciPy laws, given as (share, law) pairs."""

    def __init__(self, *parts):
        self.shares = np.array([share for share, _ in parts]) / sum(share for share, _ in parts)
        self.laws = [law for _, law in parts]

    def pdf(self, x):
        return sum(share * law.pdf(x) for share, law in zip(self.shares, self.laws, strict=True))

    def cdf(self, x):
        return sum(share * law.cdf(x) for share, law in zip(self.shares, self.laws, strict=True))

    def rvs(self, size, random_state):
        counts = random_state.multinomial(size, self.shares)
        draws = [law.rvs(size=n, random_state=random_state) for n, law in zip(counts, self.laws, strict=True)]
        return random_state.permutation(np.concatenate(draws))


def quadrature(law, size=2000):
    """Points and weights for a mean under the law."""
    if not isinstance(law, Mixture):
        return law.ppf((np.arange(size) + 0.5) / size), np.full(size, 1 / size)
    parts = [quadrature(part, max(round(size * share), 40)) for share, part in zip(law.shares, law.laws, strict=True)]
    weights = [share * part_weights for share, (_, part_weights) in zip(law.shares, parts, strict=True)]
    return np.concatenate([points for points, _ in parts]), np.concatenate(weights)


def _normals(*parts):
    return Mixture(*((share, stats.norm(mean, sd)) for share, mean, sd in parts))


# Marron and Wand (1992), Exact mean integrated squared error, Annals of Statistics 20, table 1.
MARRON_WAND = {
    "normal": _normals((1, 0, 1)),
    "skewed": _normals((1, 0, 1), (1, 1 / 2, 2 / 3), (3, 13 / 12, 5 / 9)),
    "strongly skewed": _normals(*((1, 3 * ((2 / 3) ** k - 1), (2 / 3) ** k) for k in range(8))),
    "kurtotic": _normals((2, 0, 1), (1, 0, 0.1)),
    "outlier": _normals((1, 0, 1), (9, 0, 0.1)),
    "bimodal": _normals((1, -1, 2 / 3), (1, 1, 2 / 3)),
    "separated bimodal": _normals((1, -1.5, 0.5), (1, 1.5, 0.5)),
    "skewed bimodal": _normals((3, 0, 1), (1, 1.5, 1 / 3)),
    "trimodal": _normals((9, -1.2, 0.6), (9, 1.2, 0.6), (2, 0, 0.25)),
    "claw": _normals((5, 0, 1), *((1, k / 2 - 1, 0.1) for k in range(5))),
    "double claw": _normals((0.49, -1, 2 / 3), (0.49, 1, 2 / 3), *((1 / 350, (k - 3) / 2, 0.01) for k in range(7))),
    "asymmetric claw": _normals((0.5, 0, 1), *((2 ** (1 - k) / 31, k + 0.5, 2.0**-k / 10) for k in range(-2, 3))),
    "asymmetric double claw": _normals(
        *((0.46, 2 * k - 1, 2 / 3) for k in range(2)),
        *((1 / 300, -k / 2, 0.01) for k in (1, 2, 3)),
        *((7 / 300, k / 2, 0.07) for k in (1, 2, 3)),
    ),
    "smooth comb": _normals(*((2 ** (5 - k), (65 - 96 / 2**k) / 21, 32 / 63 / 2**k) for k in range(6))),
    "discrete comb": _normals(
        *((6, (12 * k - 15) / 7, 2 / 7) for k in range(3)), *((1, 2 * k / 7, 1 / 21) for k in (8, 9, 10))
    ),
}

HARD = {
    "t(3)": stats.t(3),
    "Cauchy": stats.cauchy(),
    "Laplace": stats.laplace(),
    "lognormal(1)": stats.lognorm(1),
    "lognormal(2)": stats.lognorm(2),
    "exponential": stats.expon(),
    "half-normal": stats.halfnorm(),
    "gamma(2)": stats.gamma(2),
    "chi2(1)": stats.chi2(1),
    "Pareto(1.5)": stats.pareto(1.5),
    "Lomax(1.5)": stats.lomax(1.5),
    "uniform": stats.uniform(),
    "beta(0.5, 0.5)": stats.beta(0.5, 0.5),
    "beta(2, 5)": stats.beta(2, 5),
    "beta(1, 3)": stats.beta(1, 3),
}

OTHER = {
    "normal(170, 10)": stats.norm(170, 10),
    "t(20)": stats.t(20),
    "logistic": stats.logistic(),
    "log-logistic(8)": stats.fisk(8),
    "generalised normal(8)": stats.gennorm(8),
    "Gumbel": stats.gumbel_r(),
    "skew-normal(5)": stats.skewnorm(5),
    "Weibull(0.7)": stats.weibull_min(0.7),
    "Weibull(1.5)": stats.weibull_min(1.5),
    "Rayleigh": stats.rayleigh(),
    "gamma(9)": stats.gamma(9),
    "inverse gamma(2)": stats.invgamma(2),
    "F(5, 4)": stats.f(5, 4),
    "log-uniform": stats.loguniform(1, 1000),
    "triangular": stats.triang(0.3, 5, 3),
    "semicircle": stats.semicircular(),
    "beta(5, 1)": stats.beta(5, 1),
    "beta(2, 2)": stats.beta(2, 2),
    "uniform(-3, 7)": stats.uniform(-3, 10),
    "uniform(0, 7)": stats.uniform(0, 7),
    "20 + exponential": stats.expon(20, 3),
    "truncated normal": stats.truncnorm(-1, 2),
    "arcsine(-1, 1)": stats.arcsine(-1, 2),
    "3 + 4 beta(0.3, 0.3)": stats.beta(0.3, 0.3, 3, 4),
    "5 + chi2(1)": stats.chi2(1, 5),
    "two lognormals": Mixture((7, stats.lognorm(0.3, scale=20)), (3, stats.lognorm(0.5, scale=300))),
    "normal with outliers": Mixture((95, stats.norm()), (5, stats.norm(0, 30))),
    "peak on a flat": Mixture((7, stats.uniform(110, 40)), (3, stats.norm(125, 2))),
    "exponential and a bump": Mixture((8, stats.expon()), (2, stats.norm(5, 0.5))),
}
