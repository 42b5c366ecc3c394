import json
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from many_checks import assert_same_tables, estimates, hard_lines

import fitline
from fitline import fit_groups, fit_many

R = json.loads((Path(__file__).parents[1] / "reference" / "many_robust.json").read_text())
CARS = pl.DataFrame(R["data"], strict=False)
OPTIONS = {"classical": {}, "HAC": {"cov": "HAC", "lags": 3}, "cluster": {"cluster": "carb"}}
KINDS = [{"cov": "HC1"}, {"cov": "HC3"}, {"cov": "HAC"}, {"cluster": "firm"}, {"cluster": ["firm", "year"]}]


def panel(n=900):
    random = np.random.default_rng(0)
    x, firm = random.normal(size=n), random.integers(0, 12, n)
    y = x + (1 + np.abs(x)) * random.normal(size=n)
    return pl.DataFrame({
        "g": random.integers(0, 4, n), "x": x, "y": np.where(random.random(n) < 0.05, np.nan, y), "z": y**3,
        "firm": [f"f{code}" if code else None for code in firm], "size": firm / 3,
        "year": random.integers(2015, 2021, n), "kind": random.choice(["a", "b", "c"], n),
        "w": random.choice([0, 0.3, 1, 7.5], n), "c": random.integers(0, 4, n),
    })  # fmt: skip


def assert_errors_equal_fit(row, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fitline.FitlineWarning)
        m = fitline.fit(*arguments, **options)
    np.testing.assert_allclose(estimates(row, m.names).stderr, m.stderr, rtol=1e-9)
    np.testing.assert_allclose([row[f"p_{name}"] for name in m.names], m.p, rtol=1e-7)


@pytest.mark.parametrize("kind", R["answers"])
def test_groups_and_responses_equal_r(kind):
    options = {"weights": "drat", "p_values": True, **OPTIONS.get(kind, {"cov": kind})}
    apart = CARS.with_columns(pl.when(am=am).then("mpg").alias(f"mpg{am}") for am in (0, 1))
    for table in (
        fit_groups("mpg ~ wt + hp", CARS, by="am", **options),
        fit_many("~ wt + hp", apart, responses=["mpg0", "mpg1"], **options),
    ):
        for row, expected in zip(table.iter_rows(named=True), R["answers"][kind], strict=True):
            for part, values in expected.items():
                ours = [row[f"{part}_{term}"] for term in ("Intercept", "wt", "hp")]
                np.testing.assert_allclose(ours, values, rtol=1e-10)


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("x * kind", {"weights": "w"}),
        ("year", {"degree": 3}),
        ("0 + x + I(2 * x)", {}),
        ("size + x + C(size)", {}),
    ],
)
def test_each_fit_equals_fit(right, options, kind):
    data, options = panel(), options | kind | ({} if kind == {"cov": "HAC"} else {"counts": "c"})
    for row in fit_groups(f"y ~ {right}", data, by="g", p_values=True, **options)[::3].iter_rows(named=True):
        assert_errors_equal_fit(row, f"y ~ {right}", data.filter(g=row["g"]), **options)
    for row in fit_many(f"~ {right}", data, responses=["z", "y"], p_values=True, **options).iter_rows(
        named=True
    ):
        assert_errors_equal_fit(row, f"{row['response']} ~ {right}", data, **options)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_batches_change_nothing(kind):
    data = panel().sort("g")
    for verb, formula, keys in (
        (fit_groups, "y ~ x", {"by": "g"}),
        (fit_many, "~ x", {"responses": ["y", "z"]}),
    ):
        assert_same_tables(
            verb(formula, list(data.iter_slices(70)), **keys, **kind), verb(formula, data, **keys, **kind)
        )


def test_two_way_clusters_and_groups_that_all_count_from_zero():
    data = panel().with_columns(a=pl.int_range(pl.len()) % 7, b=pl.col("year") - 2015)
    for row in fit_groups("y ~ x", data, by="g", cluster=["a", "b"], p_values=True).iter_rows(named=True):
        assert_errors_equal_fit(row, "y ~ x", data.filter(g=row["g"]), cluster=["a", "b"])


def test_a_factor_that_is_the_clusters_has_no_error_beside_other_terms():
    data = panel().drop_nulls()
    for row in fit_groups("y ~ x + firm", data, by="g", cluster="firm", p_values=True).iter_rows(named=True):
        assert_errors_equal_fit(row, "y ~ x + firm", data.filter(g=row["g"]), cluster="firm")


def test_odd_units_and_exact_fits():
    lines = hard_lines(np.random.default_rng(1))
    data = pl.concat(pl.DataFrame({"case": name, "x": x, "y": y}) for name, (x, y) in lines.items())
    for row in fit_groups("y ~ x", data, by="case", cov="HC2").iter_rows(named=True):
        m = fitline.fit(*lines[row["case"]], cov="HC2")
        np.testing.assert_allclose(estimates(row).stderr, m.stderr if m.sigma else 0, rtol=1e-9)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ kind", {"cluster": "kind"}),
        ("y ~ x", {"cluster": "g"}),
        ("y ~ x", {"cov": "HAC", "lags": 10**30}),
    ],
)
def test_an_error_that_cannot_be_estimated_is_nan(formula, options):
    for row in fit_groups(formula, panel(), by="g", **options).iter_rows(named=True):
        assert row["status"] == "no robust error"
        assert np.isnan(estimates(row).stderr).all()
        assert np.isfinite(estimates(row).coef).all()


def test_a_stream_is_refused():
    for options in ({"cov": "HC1"}, {"residual": True}):
        with pytest.raises(fitline.DataError, match="stream"):
            fit_groups("y ~ x", iter([panel()]), by="g", **options)
