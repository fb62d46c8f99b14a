"""The default bandwidth matrix beside SciPy's and R's, by the exact squared error on normal mixtures."""

import shutil
import subprocess
import tempfile

import numpy as np
from scipy import stats

import rhohat as rh
from benchmarks.accuracy import geometric_mean
from benchmarks.tables import markdown

REPEATS = {200: 10, 1000: 4}


def part(share, mean, deviations, correlation=0.0):
    deviations = np.broadcast_to(deviations, len(mean)).astype(float)
    correlations = correlation + (1 - correlation) * np.eye(len(mean))
    return share, np.array(mean, float), correlations * np.outer(deviations, deviations)


def mixtures(d):
    def at(*leading):
        return np.pad(leading, (0, d - len(leading)))

    return {
        "normal": [part(1, at(0), 1, 0.5)],
        "skewed": [part(0.2, at(0), 1), part(0.2, np.full(d, 0.5), 2 / 3), part(0.6, np.full(d, 13 / 12), 5 / 9)],
        "kurtotic": [part(2 / 3, at(0), 1, 0.5), part(1 / 3, at(0), 0.3, -0.2)],
        "separated": [part(0.5, at(side * 1.5), np.r_[0.25, np.ones(d - 1)]) for side in (-1, 1)],
        "crossed": [part(0.5, at(1, -1), 2 / 3, 0.7), part(0.5, at(-1, 1), 2 / 3)],
        "parallel ridges": [part(0.5, at(side, -side), 1, 0.9) for side in (-1, 1)],
        "four clusters": [part(0.25, at(a, b), 0.4) for a in (-1.5, 1.5) for b in (-1.5, 1.5)],
    }


def draw(parts, size, rng):
    counts = rng.multinomial(size, [share for share, _, _ in parts])
    return np.concatenate(
        [rng.multivariate_normal(mean, cov, n) for n, (_, mean, cov) in zip(counts, parts, strict=True)]
    )


def squared_error(x, matrix, parts):
    def normal(offsets, covariance):
        return stats.multivariate_normal(cov=covariance).pdf(offsets).mean()

    cross = sum(share * normal(x - mean, matrix + cov) for share, mean, cov in parts)
    truth = sum(a * b * normal(m - n, c + e) for a, m, c in parts for b, n, e in parts)
    return normal((x[:, None] - x).reshape(-1, x.shape[1]), 2 * matrix) - 2 * cross + truth


def plug_ins_in_r(draws):
    (size, d), stacked = draws[0].shape, np.array([x.T for x in draws])
    with tempfile.NamedTemporaryFile() as file:
        stacked.tofile(file.name)
        script = (
            f"x <- array(readBin('{file.name}', 'double', {stacked.size}), c({size}, {d}, {len(draws)})); "
            f"for (i in 1:{len(draws)}) cat(format(ks::Hpi(x[, , i]), digits=15), ' ')"
        )
        printed = subprocess.run(["Rscript", "-e", script], capture_output=True, check=True).stdout
    return np.array(printed.split(), float).reshape(-1, d, d)


def cell(parts, size):
    """The mean errors of rhohat, SciPy and R."""
    rng = np.random.default_rng(size)
    draws = [draw(parts, size, rng) for _ in range(REPEATS[size])]
    fits = [rh.kde_build(x) for x in draws]
    assert all(np.isinf(pdf.support).all() for pdf in fits)
    choices = [[pdf.H for pdf in fits], [stats.gaussian_kde(x.T).covariance for x in draws]]
    choices += [plug_ins_in_r(draws)] if shutil.which("Rscript") else []
    errors = [
        np.mean([squared_error(x, matrix, parts) for x, matrix in zip(draws, own, strict=True)]) for own in choices
    ]
    return [*errors, np.nan][:3]


def joint_table():
    columns = []
    for d in (2, 3):
        errors = np.array([[cell(parts, size) for size in REPEATS] for parts in mixtures(d).values()])
        columns += [errors[..., 0] / errors[..., peer] for peer in (1, 2)]
    rows = [[name, *(f"{geometric_mean(own[row]):.2f}" for own in columns)] for row, name in enumerate(mixtures(2))]
    rows.append(["**All**", *(f"**{geometric_mean(own):.2f}**" for own in columns)])
    return markdown(["Mixture", *(f"{d}-D, over {peer}" for d in (2, 3) for peer in ("SciPy", "ks::Hpi"))], rows)


SECTIONS = {"joint": joint_table}
