"""Data as people have them."""

import datetime as dt

import numpy as np
import pandas as pd
import pint
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import rhohat as rh
from tests.conftest import assert_within_tol

AT = np.linspace(-3.1, 3.1, 41)


def assert_same(first, second, at=AT):
    assert_within_tol(first.pdf(at), second.pdf(at))


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        lambda x: x[:, None],
        pd.Series,
        lambda x: pd.Series(x, dtype="Float64"),
        lambda x: pd.DataFrame({"a": x}),
        pl.Series,
        pa.array,
        xr.DataArray,
    ],
)
def test_containers(estimator, rng, wrap):
    x = rng.normal(size=300)
    assert_array_equal(estimator(wrap(x)).pdf(AT), estimator(x).pdf(AT))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_names_its_columns(estimator, rng, frame):
    x, w, keep = rng.normal(size=300), rng.random(300), rng.random(300) < 0.8
    density = estimator(frame({"w": w, "mass": x, "keep": keep}), weights="w", mask="keep", unit="kg")
    assert_same(density, estimator(x[keep], weights=w[keep]))
    assert [density.manifest[key] for key in ("name", "unit(x)", "unit(p_hat)")] == ["mass", "kg", "1/kg"]


def test_quantities_convert(estimator, rng):
    units = pint.UnitRegistry()
    density = estimator(rng.normal(size=300) * units.meter)
    assert density.pdf(50 * units.centimeter) == density.pdf(0.5)
    with pytest.raises(rh.InputError, match="does not convert"):
        density.pdf(1 * units.second)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda t: t,
        lambda t: t.astype("M8[ns]"),
        lambda t: t.astype(dt.datetime),
        lambda t: pd.Series(t).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda t: pl.Series(t).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
    ],
)
def test_dates(estimator, rng, wrap):
    start = np.datetime64("2024-03-01T00:00:00", "us")
    ticks = rng.normal(0, 3.6e9, 500).astype("m8[us]")
    density = estimator(wrap(np.r_[start + ticks, np.datetime64("NaT")]))
    plain = estimator(ticks / np.timedelta64(1, "s"))
    assert density.pdf(start) == pytest.approx(plain.pdf(0), rel=1e-6)
    assert (density.ppf(0.3) - start) / np.timedelta64(1, "s") == pytest.approx(plain.ppf(0.3), abs=1e-3)
    assert {density.grid(20)[0].dtype.kind, density.sample(2).dtype.kind, density.mean().dtype.kind} == {"M"}
    assert (density.manifest["time"]["unit"], density.manifest["N_raw"], density.manifest["N"]) == ("s", 501, 500)
    with pytest.raises(rh.InputError, match="must be dates"):
        density.pdf(3.0)


def test_durations(estimator, rng):
    waits = rng.exponential(1e6, 500).astype("m8[us]")
    density = estimator(waits)
    assert density.ppf(0.5).dtype.kind == "m"
    assert density.cdf(dt.timedelta(seconds=1)) == density.cdf(1.0) == pytest.approx(1 - np.exp(-1), abs=0.05)
