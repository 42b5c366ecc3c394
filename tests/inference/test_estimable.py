"""What the data cannot give is NaN, and what it can give does not depend on how the model is written."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fitline
from fitline import FitlineWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*its coefficient is NaN")

ALIASED = json.loads((Path(__file__).parents[1] / "reference" / "aliased.json").read_text())
VERBS = [(fitline.fit, "y"), (fitline.fit_logistic, "event")]


def panel(n_units=8, n_periods=4, repeats=8):
    rng = np.random.default_rng(3)
    unit, period = (axis.ravel() for axis in np.indices((n_units, n_periods, repeats))[:2])
    x, z, y = rng.normal(size=(3, len(unit)))
    return pd.DataFrame(
        {
            "unit": [f"u{i}" for i in unit],
            "period": period + 1,
            "region": np.array(["n", "s", "w"])[unit % 3],
            "educ": rng.normal(12, 2, n_units)[unit],
            "treated": unit % 2,
            "post": (period > 1) * 1,
            "x": x,
            "z": z,
            "y": y,
            "event": (y > 0) * 1,
        }
    )


def left_out(m):
    return [name for name, coef in zip(m.names, m.coef, strict=True) if np.isnan(coef)]


@pytest.mark.parametrize("formula", ALIASED["tables"])
def test_type_2_tables_with_aliased_terms_match_car(formula):
    expected, found = ALIASED["tables"][formula], fitline.fit(formula, ALIASED["data"]).anova(2)
    assert found["df"].to_list() == expected["df"]
    squares = np.nan_to_num(np.array(expected["sum_sq"], float))
    np.testing.assert_allclose(found["sum_sq"], squares, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(found["p"], np.array(expected["p"], float), rtol=1e-8)


@pytest.mark.parametrize(("verb", "response"), VERBS)
@pytest.mark.parametrize("terms", ["region * C(period)", "C(period) * region", "region:C(period)"])
@pytest.mark.parametrize("empty", [("n", 1), ("w", 3)])
def test_an_empty_cell_has_no_prediction(verb, response, terms, empty):
    d = panel()
    is_empty = (d.region == empty[0]) & (d.period == empty[1])
    with pytest.warns(FitlineWarning):
        m = verb(f"{response} ~ {terms}", d[~is_empty])
    means = d.groupby(["region", "period"])[response].transform("mean").mask(is_empty)
    with pytest.warns(FitlineWarning, match="predictions are NaN"):
        np.testing.assert_allclose(m.predict(d), means, atol=1e-9)
    with pytest.warns(FitlineWarning, match="predictions are NaN"):
        bounds = m.predict_interval(d)[["fit", "lower", "upper"]]
    assert bounds.isna().eq(is_empty, axis=0).all(axis=None)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
@pytest.mark.parametrize(
    ("offset", "scale", "dtype"), [(0, 1, "f8"), (1e9, 1, "f8"), (0, 1e-150, "f8"), (9, 1, "f4")]
)
def test_only_rows_on_the_plane_of_collinear_columns_are_predicted(order, offset, scale, dtype):
    d = panel()
    a, b = ((d[name].to_numpy() * scale + offset).astype(dtype) for name in "xz")
    x = np.column_stack([a, b, a + b])
    m, plain = fitline.fit(x[:, order], d.y), fitline.fit(x[:, :2], d.y)
    np.testing.assert_allclose(m.predict(x[:, order]), plain.predict(x[:, :2]), atol=1e-5)
    x[0, 2] += 0.01 * scale
    with pytest.warns(FitlineWarning, match="predictions are NaN"):
        assert np.isnan(m.predict(x[:2, order])).tolist() == [True, False]


@pytest.mark.parametrize(("verb", "response"), VERBS)
@pytest.mark.parametrize("options", [{}, {"cov": "HC3"}, {"cluster": "period"}])
@pytest.mark.parametrize(
    "terms", ["educ + region + x + unit", "unit + x + region + educ", "0 + unit + educ + x"]
)
def test_a_term_that_is_constant_within_levels_is_the_one_left_out(verb, response, options, terms):
    d = panel()
    m = verb(f"{response} ~ {terms}", d, **options)
    plain = verb(f"{response} ~ {'0 + ' if '0' in terms else ''}x + unit", d, **options)
    assert set(left_out(m)) == {name for name in m.names if name.startswith(("educ", "region"))}
    places = [m.names.index(name) for name in plain.names]
    tolerance = 1e-13 if verb is fitline.fit and not options else 1e-8
    np.testing.assert_allclose(m.coef[places], plain.coef, rtol=tolerance, atol=tolerance / 10)
    np.testing.assert_allclose(m.stderr[places], plain.stderr, rtol=tolerance)
    assert any(note.startswith("'educ' is collinear with 'unit[") for note in m.notes)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(m)).coef, m.coef)


@pytest.mark.parametrize("n_units", [2, 8])
def test_an_event_study_is_measured_from_its_baseline(n_units):
    d = panel(n_units)
    m = fitline.fit("y ~ treated:C(period, base=3) + unit + C(period)", d)
    assert left_out(m) == ["treated:period[3]"]
    means = d.groupby(["treated", "period"]).y.mean()
    gaps = means[1] - means[0]
    np.testing.assert_allclose(m.coef[m.names.index("treated:period[4]")], gaps[4] - gaps[3], rtol=1e-12)


@pytest.mark.parametrize(("verb", "response"), VERBS)
@pytest.mark.parametrize(("terms", "n_units"), [("unit", 8), ("unit * post", 2)])
@pytest.mark.parametrize("repeats", [8, 300])
def test_a_variance_that_is_zero_by_construction_is_nan(verb, response, terms, n_units, repeats):
    d = panel(n_units, repeats=repeats)
    m = verb(f"{response} ~ {terms}", d, cluster="unit")
    assert np.isfinite(m.coef).all()
    assert np.isnan([*m.stderr, *m.p, *m.conf_int().ravel(), *m.cov.ravel()]).all()
    assert np.isnan(m.test("unit[u1] = 0").p)
    assert np.isnan(fitline.compare(verb(f"{response} ~ 1", d, cluster="unit"), m).p)
    bounds = m.predict_interval(d.head(3))
    assert bounds["fit"].notna().all() and bounds[["lower", "upper"]].isna().all(axis=None)
    assert any("robust variance is zero" in note for note in m.notes)
    if verb is fitline.fit:
        assert np.isnan([m.f, *m.anova(1)["p"], *m.anova(2)["p"]]).all()


def test_the_other_terms_keep_their_cluster_errors():
    d = panel()
    d["x"] -= d.groupby("unit").x.transform("mean")
    m = fitline.fit("y ~ x + unit", d, cluster="unit")
    assert np.isfinite(m.stderr).tolist() == [name == "x" for name in m.names]
    assert m.test("x = 0").p == pytest.approx(m.p[1])
    assert any("'unit' is both a term and the clusters" in note for note in m.notes)


@pytest.mark.parametrize("cov", ["HC0", "HC1", "HC2", "HC3"])
def test_a_level_with_one_row_has_no_robust_variance(cov):
    d = panel()
    assert not any("leverage 1" in note for note in fitline.fit("y ~ 0 + region", d, cov=cov).notes)
    d.loc[0, "region"] = "z"
    m = fitline.fit("y ~ 0 + region", d, cov=cov)
    assert np.isnan(m.stderr).tolist() == [False, False, False, True]
    assert any("1 row(s) have leverage 1" in note for note in m.notes)
    assert m.predict_interval(d.head(2), kind="confidence")["lower"].isna().tolist() == [True, False]


def test_the_two_way_repair_does_not_depend_on_units_origins_or_order():
    n_repaired = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        (x, z, y), (a, b) = rng.normal(size=(3, 40)), rng.integers(0, 4, (2, 40))
        m = fitline.fit(np.column_stack([x, z]), y, cluster=[a, b])
        other = fitline.fit(np.column_stack([1000 * z + 5e4, x]), y, cluster=[a, b])
        np.testing.assert_allclose(other.p[[2, 1]], m.p[1:], rtol=1e-7)
        n_repaired += any("negative eigenvalues" in note for note in m.notes)
    assert n_repaired >= 5


@pytest.mark.parametrize(
    ("x", "y", "degree", "zero"),
    [
        ([0.1, 0.2, 0.3, 0.4], [0.3, 0.6, 0.9, 1.2], 1, [True, False]),
        ([2000.1, 2000.2, 2000.3, 2000.7], [0.3, 0.6, 0.9, 2.1], 1, [False, False]),
        ([1.1, 1.2, 1.3, 1.4, 1.7], [1.21, 1.44, 1.69, 1.96, 2.89], 2, [True, True, False]),
        ([1e-30, 2e-30, 3e-30, 7e-30], [3e40, 6e40, 9e40, 21e40], 1, [True, False]),
    ],
)
def test_exact_decimals_are_exact_to_their_rounding(x, y, degree, zero):
    solution = fitline.fit(x, y, degree=degree).solution
    assert solution.is_exact and solution.zero_but_for_rounding.tolist() == zero
    nudged = fitline.fit(x, [y[0] * (1 + 1e-10), *y[1:]], degree=degree).solution
    assert not nudged.is_exact and not nudged.zero_but_for_rounding.any()


def test_exact_decimals_print_no_rounding_noise():
    m = fitline.fit([0.1, 0.2, 0.3, 0.4], [0.3, 0.6, 0.9, 1.2])
    assert str(m).startswith("y = 0 + 3 x") and "The fit is exact" in str(m)
    assert "e-" not in str(m).replace("<1e-300", "") and np.isnan(m.p[0])


def test_a_factor_that_is_the_clusters_has_no_errors_beside_another_term():
    m = fitline.fit("y ~ x + unit", panel(), cluster="unit")
    for fit in (m, pickle.loads(pickle.dumps(m))):
        assert np.isfinite(fit.stderr).tolist() == [name == "x" for name in m.names]
        assert np.isnan(fit.test(f"{m.names[-1]} = 0").p)
        assert np.isnan(fit.predict_interval(panel()[:1], kind="confidence")["lower"]).all()


def test_a_format_1_model_keeps_the_column_that_it_kept():
    path = Path(__file__).parents[1] / "reference" / "absorbed_format_1.json"
    saved = [
        np.nan if value is None else value for value in json.loads(path.read_text())["coefficients"].values()
    ]
    np.testing.assert_allclose(fitline.load(path).coef, saved, rtol=1e-12)


def test_a_term_that_a_factor_absorbs_is_still_nested_in_it():
    d = panel()
    d["educ"] = d.groupby("unit").x.transform("mean")
    tested = fitline.compare(fitline.fit("y ~ educ", d), fitline.fit("y ~ educ + unit", d))
    small = np.linalg.lstsq(np.column_stack([np.ones(len(d)), d.educ]), d.y)[1][0]
    large = ((d.y - d.groupby("unit").y.transform("mean")) ** 2).sum()
    assert (tested.df, tested.f) == (6, pytest.approx((small - large) / 6 / (large / (len(d) - 8))))


def test_a_row_that_cannot_be_estimated_has_no_residual():
    d = pd.DataFrame({"a": [1.0, 2, 3, 4], "b": [2.0, 4, 6, 8], "y": [1.0, 3, 2, 5]})
    residuals = fitline.fit("y ~ a + b", d).residuals(d.assign(b=[2.0, 4, 6, 9]))
    assert np.isnan(residuals).tolist() == [False, False, False, True]
