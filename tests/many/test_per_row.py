"""Results with a row per input row: residuals by group, and windows of many responses."""

from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from many_checks import assert_same_tables, hard_lines
from rational import design, exact_fit

import fitline
from fitline import fit_groups, fit_rolling


def returns(n=90):
    random = np.random.default_rng(0)
    x, a, b = random.normal(size=(3, n))
    a[7], b[40] = np.nan, np.inf
    return pl.DataFrame({
        "g": random.choice(["p", "q", "r"], n), "t": np.arange(n), "x": x, "a": a, "b": b,
        "c": [None, *range(n - 1)], "w": random.choice([0, 0.5, 2], n),
    })  # fmt: skip


def test_residuals_by_group_are_exact():
    lines = hard_lines(np.random.default_rng(1))
    data = pl.concat(pl.DataFrame({"case": name, "x": x, "y": y}) for name, (x, y) in lines.items())
    data = data.sample(fraction=1, shuffle=True, seed=1)
    both = data.hstack(fit_groups("y ~ x", data, by="case", residual=True))
    for name in ("plain", "offset x", "offset y", "exact", "rounded", "huge", "tiny"):
        line, rows = exact_fit(design(lines[name][0]), lines[name][1]), both.filter(case=name)
        expected = [float(Fraction(y) - line.predict([1, Fraction(x)])) for x, y in rows["x", "y"].rows()]
        np.testing.assert_allclose(rows["residual"], expected, rtol=1e-11)


def test_a_row_outside_its_groups_fit_has_no_residual(tmp_path):
    data = returns()
    table = fit_groups("a ~ x + b", data, by="g", weights="w", residual=True)
    spoiled = data["g"] == data["g"][40]
    assert set(table.filter(spoiled)["status"]) == {"invalid value"}
    assert table["residual"].is_nan().equals(spoiled | data["a"].is_nan() | (data["w"] == 0))
    data.write_parquet(tmp_path / "returns.parquet")
    for source in (tmp_path / "returns.parquet", list(data.iter_slices(11))):
        assert_same_tables(fit_groups("a ~ x + b", source, by="g", weights="w", residual=True), table)
    with pytest.raises(fitline.FitlineError, match="leave out cov="):
        fit_groups("a ~ x", data, by="g", residual=True, cov="HC1")


def test_results_go_beside_their_input():
    frame = returns().to_pandas().iloc[5:]
    for table in (
        fit_groups("a ~ x", frame, by="g", residual=True),
        fit_rolling("a ~ x", frame, by="g", on="t", window=30, keys=False),
    ):
        assert table.index.equals(frame.index)
        assert frame.join(table).shape == (85, frame.shape[1] + table.shape[1])


def test_rolling_responses_equal_each_alone():
    data, options = returns(), {"by": "g", "on": "t", "window": 40, "weights": "w", "forecast": True}
    expected = pl.concat(
        fit_rolling(f"{name} ~ x", data, **options).select(pl.lit(name).alias("response"), pl.all())
        for name in "abc"
    )
    for source in (data, list(data.iter_slices(11))):
        assert_same_tables(fit_rolling("~ x", source, **options), expected)
    assert_same_tables(fit_rolling("~ x", data, responses=["b"], **options), expected.filter(response="b"))
    frame = data.to_pandas()
    table = fit_rolling(frame["x"], frame[["a", "b"]], window=9)
    pd.testing.assert_frame_equal(
        table[table["response"] == "b"].drop(columns="response"),
        fit_rolling(frame["x"], frame["b"], window=9),
    )


def test_rolling_p_values_equal_fit():
    data = returns()
    row, m = (
        fit_rolling("a ~ x", data, window=9, p_values=True).row(-1, named=True),
        fitline.fit("a ~ x", data[-9:]),
    )
    assert [row["t_x"], row["p_x"]] == pytest.approx([m.t[1], m.p[1]], rel=1e-12)


@pytest.mark.parametrize(("mode", "shuffled"), [("always", False), ("always", True), ("never", False)])
def test_residuals_of_large_groups_are_exact(mode, shuffled, jit_mode):
    """These are solved one at a time in float64 and refined, except for those whose digits that cannot prove."""
    jit_mode(mode)
    random, g = np.random.default_rng(2), np.arange(20_000) // 200
    x, z, noise = random.normal(size=(3, len(g)))
    x[g == 1] += 200
    x[g == 2] += 1e9
    z[g == 3] = 2 * x[g == 3]
    y = x + z + np.where(g == 4, 1e-7, 1) * noise
    x[5], y[1001], x[1001] = np.nan, np.inf, np.nan
    data = pl.DataFrame({"g": g, "x": x, "z": z, "y": y}).sample(fraction=1, shuffle=shuffled, seed=1)
    both = data.hstack(fit_groups("y ~ x + z", data, by="g", residual=True))
    assert both["residual"].is_nan().equals((both["g"] == 5) | both["x"].is_nan())
    doubtful = both.filter(pl.col("status") != "ok")
    assert set(doubtful["g", "status"].rows()) == {(3, "collinear"), (5, "invalid value")}
    for group in (0, 1, 2, 4, 99):
        rows = both.filter(g=group).drop_nans()
        terms = [[1, Fraction(x), Fraction(z)] for x, z in rows["x", "z"].rows()]
        plane = exact_fit(design(rows["x", "z"].to_numpy()), rows["y"].to_numpy())
        expected = [float(Fraction(y) - plane.predict(own)) for y, own in zip(rows["y"], terms, strict=True)]
        np.testing.assert_allclose(rows["residual"], expected, rtol=1e-15)
