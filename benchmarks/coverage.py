"""How often a 95% band holds the whole true curve."""

import numpy as np
from scipy import stats

import rhohat as rh
from benchmarks.laws import HARD, MARRON_WAND
from benchmarks.tables import markdown

RUNS = 400
SIZES = (200, 2000, 20000)
LAWS = {name: MARRON_WAND[name] for name in ("normal", "skewed", "bimodal", "claw")} | {
    name: HARD[name] for name in ("t(3)", "lognormal(1)", "exponential", "beta(2, 5)")
}


def coverage(law, size, kind, weighted=False):
    rng = np.random.default_rng(size)
    held = 0
    for _ in range(RUNS):
        if weighted:  # Importance sampling from a wider law.
            x = 1.5 * rng.normal(size=size)
            pdf = rh.kde_build(x, weights=law.pdf(x) / stats.norm.pdf(x, 0, 1.5))
        else:
            pdf = rh.kde_build(law.rvs(size=size, random_state=rng))
        band = pdf.band(kind=kind, rng=rng)
        truth = law.pdf(band.x)
        held += ((band.lower <= truth) & (truth <= band.upper)).all()
    return f"{held / RUNS:.1%}"


def coverage_table():
    rows = [[name, *(coverage(law, size, "simultaneous") for size in SIZES)] for name, law in LAWS.items()]
    normal = LAWS["normal"]
    rows.append(["normal, importance weights", *(coverage(normal, size, "simultaneous", True) for size in SIZES)])
    rows.append(["normal, pointwise band", *(coverage(normal, size, "pointwise") for size in SIZES)])
    return markdown(["Law", *(f"N = {size:,}" for size in SIZES)], rows)


SECTIONS = {"coverage": coverage_table}
