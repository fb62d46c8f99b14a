"""The default estimator's error beside that of each peer's default."""

import contextlib
import io
import logging
import warnings
import zlib

import numpy as np
from scipy import optimize, stats

import rhohat as rh
from benchmarks.laws import HARD, MARRON_WAND, OTHER, quadrature
from benchmarks.tables import markdown

REPEATS = {100: 40, 1000: 20, 10000: 8}
ISE_GRID = np.linspace(-5, 5, 2501)


def on_grid(points, values):
    """Rescaled to mass 1, which a peer's grid can miss by far on heavy tails."""
    values = values / np.trapezoid(values, points)
    return lambda at: np.interp(at, points, values, left=0, right=0)


def kdepy(x):
    from KDEpy import FFTKDE

    return on_grid(*FFTKDE(bw="ISJ").fit(x).evaluate())


def arviz(x):
    import arviz

    points, values = arviz.kde(x)
    # Its grid holds the centres of cells, so the curve reaches half a cell further.
    half = (points[1] - points[0]) / 2
    return on_grid(np.r_[points[0] - half, points, points[-1] + half], np.pad(values, 1, mode="edge"))


def getdist(x):
    import getdist

    logging.disable(logging.WARNING)
    density = getdist.MCSamples(samples=x, names=["x"]).get1DDensity("x")
    return on_grid(density.x, density.P)


PEERS = {"SciPy": stats.gaussian_kde, "KDEpy": kdepy, "ArviZ": arviz, "getdist": getdist}


def ours(x):
    return rh.kde_build(x).pdf


def samples(name, law, size):
    rng = np.random.default_rng([zlib.crc32(name.encode()), size])
    return [law.rvs(size=size, random_state=rng) for _ in range(REPEATS[size])]


def mean_error(estimator, draws, error):
    """Over the samples on which the estimator gives a result."""
    errors = []
    for x in draws:
        if estimator is ours:
            errors.append(error(ours(x)))
            continue
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(ValueError):
            warnings.simplefilter("ignore")
            errors.append(error(estimator(x)))
    return np.nanmean(errors) if errors else np.inf


def l1_error(law, size=2000):
    """∫|f - g| = 2 - 2 ∫min(f, g), which needs g only where f has mass."""
    points, weights = quadrature(law, size)
    truth = law.pdf(points)
    return lambda estimate: 2 - 2 * weights @ np.minimum(estimate(points) / truth, 1)


def squared_error(law):
    truth = law.pdf(ISE_GRID)
    return lambda estimate: np.trapezoid((estimate(ISE_GRID) - truth) ** 2, ISE_GRID)


def best_fixed(error):
    """The estimator that knows the truth, and gives each sample the fixed h that suits it best."""

    def estimator(x):
        def cost(log_h):
            return error(rh.kde_build(x, h=np.exp(log_h)).pdf)

        grid = np.linspace(np.log(0.004), np.log(1.5), 30)
        start = grid[np.argmin([cost(log_h) for log_h in grid])]
        found = optimize.minimize_scalar(cost, bounds=(start - 0.2, start + 0.2), options={"xatol": 1e-2})
        return rh.kde_build(x, h=np.exp(found.x)).pdf

    return estimator


def errors(laws, error_of, estimators_for):
    """{estimator: mean errors, with a row for each law and a column for each N}."""
    found = {}
    for name, law in laws.items():
        error = error_of(law)
        for label, estimator in estimators_for(error).items():
            row = [mean_error(estimator, samples(name, law, size), error) for size in REPEATS]
            found.setdefault(label, []).append(row)
    return {label: np.array(rows) for label, rows in found.items()}


def geometric_mean(ratios):
    return np.exp(np.log(ratios).mean())


def marron_wand_table():
    found = errors(MARRON_WAND, squared_error, lambda error: {"best": best_fixed(error), "rhohat": ours, **PEERS})
    best = found.pop("best")
    rows = [
        [
            name,
            *(f"{geometric_mean(cells):.2f}" for cells in [*(own / best).T, own / best]),
            f"{(own / best).max():.2f}",
        ]
        for name, own in found.items()
    ]
    return markdown(["Default of", *(f"N = {size:,}" for size in REPEATS), "All", "Worst cell"], rows)


def l1_table(laws):
    found = errors(laws, l1_error, lambda _: {"rhohat": ours, **PEERS})
    own = found.pop("rhohat")
    ratios = own / np.min(list(found.values()), axis=0)
    rows = [
        [name, f"{own[row, 1]:.3f}", min(found, key=lambda peer: np.log(found[peer][row]).sum())]
        + [f"{ratio:.2f}" for ratio in ratios[row]]
        for row, name in enumerate(laws)
    ]
    rows.append(["**Geometric mean**", "", "", *(f"**{geometric_mean(column):.2f}**" for column in ratios.T)])
    table = markdown(["Law", "L1 at N = 1,000", "Best peer", *(f"N = {size:,}" for size in REPEATS)], rows)
    overall = ", ".join(f"{peer} {geometric_mean(own / theirs):.2f}" for peer, theirs in found.items())
    return (
        f"{table}\n\nOver all cells the ratio to each cell's best peer is **{geometric_mean(ratios):.2f}**, "
        f"and at worst {ratios.max():.2f}. The ratio to each single peer is: {overall}."
    )


SECTIONS = {
    "marron-wand": marron_wand_table,
    "hard-laws": lambda: l1_table(HARD),
    "other-laws": lambda: l1_table(OTHER),
}
