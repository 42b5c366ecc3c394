from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference.robust import cases, data_of, first_case, options_of
from scipy.optimize import linprog

from fitline import FitlineError, fit_quantile
from fitline.estimators.quantile import solver

CASE = first_case("quantile")
ENGEL, FOOD = data_of(CASE), "foodexp ~ income"


@cases("quantile")
def test_it_is_rq_with_nid_errors(case):
    m = fit_quantile(case["formula"], data_of(case), **options_of(case))
    assert_allclose([m.coef, m.stderr], [case["coef"], case["stderr"]], rtol=1e-9)
    assert m.pinball * m.data.total_weight == pytest.approx(np.mean(case["loss"]), rel=1e-10)


def test_quantiles_are_tested_together_as_by_anova_rq():
    same = ", ".join(f"q0.1:income = q{q}:income" for q in CASE["q"][1:])
    assert fit_quantile(FOOD, ENGEL, q=CASE["q"]).test(same).f == pytest.approx(CASE["same_slopes"], rel=1e-8)


def test_each_of_several_quantiles_answers_as_it_would_alone():
    data, formula = ENGEL.assign(g=ENGEL.k % 2 == 0), "log(foodexp) ~ income + C(g)"
    both, alone = (fit_quantile(formula, data, q=q, cluster="k") for q in ([0.2, 0.7], 0.7))
    assert_allclose(both.predict(data, scale="original")[:, 1], np.exp(alone.predict(data)), rtol=1e-12)
    assert_allclose(both.residuals()[:, 1], alone.residuals(), atol=1e-12)
    assert_allclose(
        both.predict_interval(data)["upper[0.7]"], alone.predict_interval(data)["upper"], rtol=1e-10
    )
    for answer in (lambda m: m.effects(), lambda m: m.means("g")):
        ours = answer(both).filter(q=0.7)
        assert_allclose(ours["estimate", "stderr"], answer(alone)["estimate", "stderr"], rtol=1e-9)
    assert both.score(data).pinball == pytest.approx(both.pinball)


@pytest.mark.parametrize("seed", range(12))
def test_tied_whole_numbers_against_every_line_through_two_rows(seed):
    rng = np.random.default_rng(seed)
    x, y, q = (
        [0, 1, *rng.integers(0, 4, 10).tolist()],
        rng.integers(0, 4, 12).tolist(),
        Fraction(1 + seed % 3, 4),
    )
    points, losses = list(zip(x, y, strict=True)), {}
    for (x0, y0), (x1, y1) in combinations(points, 2):
        if x0 != x1:
            slope = Fraction(y1 - y0, x1 - x0)
            residuals = [b - y0 - slope * (a - x0) for a, b in points]
            losses[y0 - slope * x0, slope] = sum(r * (q - (r < 0)) for r in residuals)
    best = [line for line, loss in losses.items() if loss == min(losses.values())]
    m = fit_quantile(x, y, q=float(q))
    assert any(np.allclose(m.coef, np.array(line, float), atol=1e-12) for line in best)
    assert m.fitted().mean() == pytest.approx(min(float(a + b * Fraction(sum(x), 12)) for a, b in best))
    assert any("equally well" in note for note in m.notes) == (len(best) > 1)
    assert_allclose(fit_quantile(x[::-1], y[::-1], q=float(q)).coef, m.coef, atol=1e-12)


@pytest.mark.parametrize("q", [0.02, 0.5])
@pytest.mark.parametrize("is_tied", [False, True])
def test_a_band_of_the_rows_gives_the_optimum_of_them_all(monkeypatch, q, is_tied):
    monkeypatch.setattr(solver, "BAND", 10)
    monkeypatch.setattr(solver, "BAND_PER_TERM", 10)
    rng = np.random.default_rng(3)
    x = np.column_stack([rng.lognormal(size=3000), rng.standard_normal(3000), np.arange(3000) < 3])
    y = rng.poisson(3, 3000) if is_tied else x[:, 0] * rng.normal(1, 1, 3000)
    dual = linprog(-y, A_eq=np.column_stack([np.ones(3000), x]).T, b_eq=np.zeros(4), bounds=(q - 1, q))
    assert fit_quantile(x, y, q=q).pinball * 3000 == pytest.approx(-dual.fun, rel=1e-9)


def test_clustered_errors_are_the_sandwich_of_the_nid_bread():
    m, n, plain = fit_quantile(FOOD, ENGEL, cluster="k"), len(ENGEL), fit_quantile(FOOD, ENGEL)
    x = np.column_stack([np.ones(n), ENGEL.income])
    root = np.linalg.cholesky(x.T @ x)
    values, axes = np.linalg.eigh(root.T @ plain.cov @ root * 4)
    bread = np.linalg.inv(root).T @ (axes * np.sqrt(values) @ axes.T) @ np.linalg.inv(root)
    scores = x * (0.5 - (m.residuals() < 1e-9))[:, None]
    sums = np.array([scores[ENGEL.k == k].sum(axis=0) for k in range(7)])
    assert_allclose(m.cov, bread @ sums.T @ sums @ bread * 7 / 6 * (n - 1) / (n - 2), rtol=1e-8)


def test_offsets_units_and_a_wild_response_change_nothing():
    x, y = ENGEL.income.round(), ENGEL.foodexp.round()
    m = fit_quantile(x, y, q=0.3)
    wild = y.where(m.residuals() < m.residuals().max(), 1e300)
    assert_allclose(fit_quantile(x + 1e9, wild * 2.0**-400, q=0.3).t[1], m.t[1], rtol=1e-9)


def test_a_quantile_beyond_the_rows_has_no_errors():
    m = fit_quantile(FOOD, ENGEL[:20], q=0.999)
    assert np.isnan(m.stderr).all() and "too few" in m.notes[-1]


@pytest.mark.parametrize("q", [0, 1, 50, "0.5", None, [], [0.5, 0.5], [[0.5]], np.nan, True])
def test_a_bad_quantile_is_refused(q):
    with pytest.raises(FitlineError, match=r"^q "):
        fit_quantile(FOOD, ENGEL, q=q)
