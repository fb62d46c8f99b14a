"""The Bayesian histogram beside a Freedman-Diaconis one and Astropy's Bayesian blocks, and its band's coverage."""

import numpy as np
from astropy.stats import bayesian_blocks

import rhohat as rh
from benchmarks.accuracy import geometric_mean, l1_error, samples
from benchmarks.laws import HARD, MARRON_WAND, quadrature
from benchmarks.tables import markdown

REPEATS = {100: 20, 1000: 6, 10000: 2}
RUNS = 100
POINTS = 200_000  # One bin fits a uniform sample so well that a coarser quadrature cannot see its error.
INFINITE_ISE = ("chi2(1)", "beta(0.5, 0.5)")
ESTIMATORS = [rh.bayes_density, rh.hist_density, lambda x: rh.hist_density(x, bayesian_blocks(x))]


def squared_error(law):
    """Exact for a density in steps, but for ∫f², which is a mean under the law."""
    points, weights = quadrature(law, POINTS)
    roughness = weights @ law.pdf(points)

    def error(density):
        widths = np.diff(density.edges)
        heights = density.pdf(density.edges[:-1] + widths / 2)
        return heights**2 @ widths - 2 * heights @ np.diff(law.cdf(density.edges)) + roughness

    return error


def bayes_table():
    rows = []
    for title, laws in (("Marron–Wand", MARRON_WAND), ("Bounded, skewed and heavy-tailed", HARD)):
        squared, absolute = [], []
        for name, law in laws.items():
            ise, l1 = squared_error(law), l1_error(law, POINTS)
            for size, repeats in REPEATS.items():
                fits = [[estimator(x) for estimator in ESTIMATORS] for x in samples(name, law, size)[:repeats]]
                absolute.append(np.mean([[l1(fit.pdf) for fit in own] for own in fits], axis=0))
                if name not in INFINITE_ISE:
                    squared.append(np.mean([[ise(fit) for fit in own] for own in fits], axis=0))
        ratios = (errors[:, 0] / errors[:, peer] for peer in (1, 2) for errors in map(np.array, (squared, absolute)))
        rows.append([title, *(f"{geometric_mean(own):.2f}" for own in ratios)])
    return markdown(["Laws", *(f"{error} over {peer}" for peer in ("FD", "blocks") for error in ("ISE", "L1"))], rows)


def coverage(law, size):
    rng, whole, points = np.random.default_rng(size), [], []
    for _ in range(RUNS):
        density = rh.bayes_density(law.rvs(size=size, random_state=rng))
        for kind, held, share in (("simultaneous", whole, np.all), ("pointwise", points, np.mean)):
            band = density.band(kind=kind, n_boot=400, rng=rng)
            held.append(share((band.lower <= law.pdf(band.x)) & (law.pdf(band.x) <= band.upper)))
    return f"{np.mean(whole):.0%} / {np.mean(points):.0%}"


def coverage_table():
    laws = {name: MARRON_WAND[name] for name in ("normal", "bimodal", "claw")} | {"exponential": HARD["exponential"]}
    return markdown(
        ["Law", "N = 200", "N = 2,000"],
        [[name, *(coverage(law, n) for n in (200, 2000))] for name, law in laws.items()],
    )


SECTIONS = {"bayes": bayes_table, "bayes-coverage": coverage_table}
