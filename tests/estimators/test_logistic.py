import numpy as np
import polars as pl
import pytest
from scipy import optimize, special, stats

import fitline
from fitline import FitlineError

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 2))
Y = rng.random(400) < special.expit(X @ [1, -0.5] + 0.3)


def assert_score_is_zero(m, columns, y):
    columns = np.column_stack([np.ones(len(y)), columns])
    signs = np.where(y, 1, -1)
    parts = columns * (signs * special.expit(-signs * (columns @ m.coef)))[:, None]
    assert (np.abs(parts.sum(axis=0)) <= 1e-9 * np.abs(parts).sum(axis=0)).all()


@pytest.mark.parametrize(("scale", "offset"), [(1e-150, 0), (1e150, 0), (1, 2.0**30)])
def test_units_and_offsets_change_nothing(scale, offset):
    grid = np.round(X * 1024) / 1024
    plain, moved = fitline.fit_logistic(grid, Y), fitline.fit_logistic(grid * scale + offset, Y)
    assert_score_is_zero(plain, grid, Y)
    np.testing.assert_allclose(moved.coef[1:] * scale, plain.coef[1:], rtol=1e-12)
    np.testing.assert_allclose(moved.stderr[1:] * scale, plain.stderr[1:], rtol=1e-9)


def test_nearly_collinear_columns_converge():
    grid = np.round(X * 1024) / 1024
    plain, close = fitline.fit_logistic(grid, Y), fitline.fit_logistic(grid @ [[1, 1], [0, 2.0**-36]], Y)
    np.testing.assert_allclose(
        np.array([close.coef[2], close.stderr[2]]) * 2.0**-36, [plain.coef[2], plain.stderr[2]], rtol=1e-9
    )


@pytest.mark.parametrize(
    ("labels", "event"),
    [(("no", "yes"), "yes"), ((1, 2), 2), ((-1, 1), 1), ((0.0, 1.0), 1), ((False, True), True)],
)
def test_the_later_label_is_modelled_and_named(labels, event):
    m = fitline.fit_logistic(X, np.array(labels)[Y.astype(int)])
    assert_score_is_zero(m, X, Y)
    assert m.notes[0] == f"The model is for the probability that 'y' is {event!r}."
    np.testing.assert_allclose(m.residuals(), Y - special.expit(m.coef[0] + X @ m.coef[1:]), atol=1e-14)


@pytest.mark.parametrize(
    ("y", "words"),
    [([0, 0.5, 1, 1], "two values"), ([1] * 4, "both outcomes")],
)
def test_other_responses_are_refused(y, words):
    with pytest.raises(FitlineError, match=words):
        fitline.fit_logistic([1, 2, 3, 4], y)


GROUP = np.where(np.arange(400) < 3, "rare", "usual")
SEPARATED = {
    "complete": ("y ~ a + b", {"y": X[:, 1] > 0.2}, r"by 'b' \(complete"),
    "by a sum": ("y ~ a + b", {"y": X.sum(axis=1) > 0}, r"by 'a', 'b' \(complete"),
    "a tie": ("y ~ a + c", {"c": np.where(Y, 1, -1) * (np.arange(400) % 3)}, r"by 'c' \(quasi"),
    "a pure level": ("y ~ a + g", {"g": GROUP, "y": Y | (GROUP == "rare")}, r"by 'g\[usual\]' \(quasi"),
    "far from zero": (
        "y ~ a + c",
        {"c": 1e9 + (GROUP == "rare"), "y": Y | (GROUP == "rare")},
        r"by 'c' \(quasi",
    ),
}


@pytest.mark.parametrize("name", SEPARATED)
def test_separation_is_refused_and_has_ways_out(name):
    formula, changes, words = SEPARATED[name]
    data = {"a": X[:, 0], "b": X[:, 1], "y": Y} | changes
    with pytest.raises(FitlineError, match=f"separated {words}.*firth=True.*ridge="):
        fitline.fit_logistic(formula, data)
    for way_out in ({"firth": True}, {"ridge": 0.1}):
        assert np.isfinite(fitline.fit_logistic(formula, data, **way_out).coef).all()


def test_separation_is_refused_exactly_when_a_linear_program_finds_it():
    refused = []
    for seed in range(150):
        own = np.random.default_rng(seed)
        x = own.integers(-3, 4, size=(own.integers(8, 25), 3)) * 1.0
        y = own.random(len(x)) < special.expit(x @ [1, 0.5, 0])
        signed = np.column_stack([np.ones(len(x)), x]) * np.where(y, 1, -1)[:, None]
        separated = (
            -optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(len(x)), bounds=(-1, 1)).fun > 1e-7
        )
        if separated:
            with pytest.raises(FitlineError, match=r"separated|both outcomes"):
                fitline.fit_logistic(x, y)
        else:
            assert_score_is_zero(fitline.fit_logistic(x, y), x, y)
        refused.append(separated)
    assert 30 < sum(refused) < 120


@pytest.mark.parametrize("overlap", [1e-2, 1e-6])
def test_a_strong_but_finite_effect_is_fitted(overlap):
    x = np.array([*np.linspace(-5, -1, 20), overlap, -overlap, *np.linspace(1, 5, 20)])
    y = np.arange(42) > 20
    m = fitline.fit_logistic(x, y)
    slope = optimize.brentq(
        lambda b: x @ np.where(y, special.expit(-b * x), -special.expit(b * x)), 0, 100, xtol=1e-14
    )
    assert m.slope == pytest.approx(slope, rel=1e-9)


@pytest.mark.parametrize("outcome", [True, False])
@pytest.mark.parametrize("wild", [1e3, 1e10, 1e16, -1e16, 1e20, 3.4e38])
def test_one_wild_value_is_not_separation(wild, outcome):
    x, y = np.append(X[:, 0], wild), np.append(Y, outcome)
    assert_score_is_zero(fitline.fit_logistic(x, y), x, y)


@pytest.mark.parametrize("place", [0, 200])
@pytest.mark.parametrize("wild", [1e16, 9.97e36])
def test_rows_that_a_wild_value_makes_certain_change_nothing(wild, place):
    x, y = (
        np.insert(X, [place] * 2, [[wild, 0.5], [-wild / 3, 1]], axis=0),
        np.insert(Y, place, [True, False]),
    )
    m, without = fitline.fit_logistic(x, y), fitline.fit_logistic(X, Y)
    np.testing.assert_allclose([m.coef, m.stderr], [without.coef, without.stderr], rtol=1e-9)
    assert m.deviance == pytest.approx(without.deviance, rel=1e-12)


@pytest.mark.parametrize("wild", [1e16, 1e30])
def test_a_wild_value_neither_hides_separation_nor_takes_the_blame(wild):
    data = {"a": [*X[:, 0], wild], "g": [*GROUP, "usual"], "y": [*(Y | (GROUP == "rare")), True]}
    with pytest.raises(FitlineError, match=r"separated by 'g\[usual\]' \(quasi"):
        fitline.fit_logistic("y ~ a + g", data)
    with pytest.raises(FitlineError, match=r"separated by 'x1', 'x2' \(complete"):
        fitline.fit_logistic(np.vstack([X, [wild, 0]]), np.append(X.sum(axis=1) > 0, True))


def test_a_row_far_on_the_wrong_side_adds_its_whole_loss():
    x, y, counts = np.append(X[:, 0], 1000), np.append(Y, False), np.append(np.full(400, 1000), 1)
    m = fitline.fit_logistic(x, y, counts=counts)
    log_odds = m.intercept + m.slope * x
    assert log_odds[-1] > 500
    assert m.deviance == pytest.approx(
        2 * counts @ np.logaddexp(0, np.where(y, -log_odds, log_odds)), rel=1e-12
    )


def test_failing_to_converge_is_an_error(monkeypatch):
    monkeypatch.setattr("fitline.estimators.glm.irls.MOST_STEPS", 2)
    with pytest.raises(FitlineError, match="did not converge"):
        fitline.fit_logistic(X, Y)


def test_a_file_gives_the_same_fit_and_an_auc_within_its_stated_error(tmp_path):
    x = rng.normal(size=150_000)
    y = rng.random(len(x)) < special.expit(x)
    pl.DataFrame({"x": x, "y": y}).write_parquet(tmp_path / "t.parquet", row_group_size=40_000)
    held, streamed = fitline.fit_logistic(x, y), fitline.fit_logistic("y ~ x", tmp_path / "t.parquet")
    np.testing.assert_allclose([streamed.coef, streamed.stderr], [held.coef, held.stderr], rtol=1e-10)
    exact = stats.mannwhitneyu(x[y], x[~y]).statistic / (y.sum() * (~y).sum())
    assert (held.auc, held.auc_error) == (pytest.approx(exact, rel=1e-12), 0)
    assert abs(streamed.auc - exact) <= streamed.auc_error < 1e-4


@pytest.mark.parametrize("gap", [1, 1e-7])
def test_many_rows_keep_their_digits(gap):
    own = np.random.default_rng(1)
    x = np.round(own.standard_t(3, size=(50_000, 2)) * 2**16) / 2**16
    y = own.random(len(x)) < special.expit(x @ [1, -0.5] - 2)
    gap = 2.0 ** round(np.log2(gap))
    plain, close = fitline.fit_logistic(x, y), fitline.fit_logistic(x @ [[1, 1], [0, gap]], y)
    assert_score_is_zero(plain, x, y)
    columns, p = np.column_stack([np.ones(len(x)), x]), plain.predict(x)
    np.testing.assert_allclose(plain.cov, np.linalg.inv(columns.T * (p * (1 - p)) @ columns), rtol=1e-9)
    np.testing.assert_allclose(
        [close.coef[2] * gap, close.stderr[2] * gap], [plain.coef[2], plain.stderr[2]], rtol=1e-9
    )
    with pytest.raises(FitlineError, match=r"separated by 'x3' \(quasi"):
        fitline.fit_logistic(np.column_stack([x, y & (np.arange(len(x)) < 40)]), y)
