from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

import rhohat as rh
from rhohat.cli import main

mpl.use("Agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"


def column(file, name):
    return pd.read_csv(EXAMPLES / file)[name].to_numpy(float)


def assert_within_tol(values, expected, tol=1e-6):
    assert np.abs(values - expected).max() <= tol * np.abs(expected).max()


@pytest.fixture
def rng():
    return np.random.default_rng(12345)


@pytest.fixture(params=[rh.hist_density, rh.kde_build], ids=["hist", "kde"])
def estimator(request):
    return request.param


@pytest.fixture(params=[2000, 300_000], ids=["kept", "summarised"])
def size(request):
    """Few rows are kept as they are; many go through threads, a pilot and a lattice."""
    return request.param


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """The command line in an empty folder: (exit status, standard output, standard error)."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return exit_.value.code, *capsys.readouterr()

    return run
