"""Generalised linear models: what they refuse, what they say, and all that comes after the fit."""

import pickle
import sqlite3

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import fitline
from fitline import FitlineError, FitlineWarning, fit_glm, fit_logistic
from fitline.estimators.glm import quantiles

rng = np.random.default_rng(15)
N = 300
X, TIME = np.round(rng.uniform(0, 2, N) * 1024) / 1024, rng.uniform(0.5, 3, N)
MEAN = np.exp(0.5 + 0.6 * X)
TRIALS = rng.integers(1, 30, N)
DATA = pl.DataFrame(
    {
        "x": X,
        "z": rng.normal(size=N),
        "g": rng.choice(["a", "b", "c"], N),
        "time": TIME,
        "trials": TRIALS,
        "claims": rng.poisson(MEAN * TIME),
        "visits": rng.poisson(MEAN * rng.gamma(2, 0.5, N)),
        "cost": rng.gamma(3, MEAN / 3),
        "wins": rng.binomial(TRIALS, special.expit(X - 1)),
    }
)
MODELS = {
    "poisson": ("claims ~ x + g", {"exposure": "time"}),
    "negative binomial": ("visits ~ x + g", {"family": "negative binomial"}),
    "quasi-Poisson": ("visits ~ x", {"family": "quasi-Poisson", "link": "identity"}),
    "gamma": ("cost ~ x", {"family": "gamma", "link": "inverse"}),
    "tweedie": ("visits ~ x + g", {"family": "tweedie", "cov": "HC1"}),
    "logit": ("wins ~ x", {"family": "binomial", "trials": "trials"}),
    "cloglog": ("I(claims > 3) ~ x", {"family": "binomial", "link": "cloglog", "exposure": "time"}),
}
every_model = pytest.mark.parametrize(("formula", "options"), MODELS.values(), ids=MODELS)


def assert_same(a, b, rtol=1e-9):
    assert_allclose([*a.coef, *a.stderr, a.deviance], [*b.coef, *b.stderr, b.deviance], rtol=rtol)


def changed(name, row, value):
    values = DATA[name].to_numpy().astype(float)
    values[row] = value
    return DATA.with_columns(pl.Series(name, values))


@every_model
def test_it_is_saved_exported_and_scored(formula, options, tmp_path):
    m = fit_glm(formula, DATA, **options)
    m.save(tmp_path / "m.json")
    for copy in (fitline.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(m)), m.detach()):
        assert str(copy) == str(m)
        assert_allclose(copy.predict_interval(DATA[:9]).to_numpy(), m.predict_interval(DATA[:9]).to_numpy())
    database = sqlite3.connect(":memory:")
    database.execute("create table t (x, g, time)")
    database.executemany("insert into t values (?, ?, ?)", DATA.select("x", "g", "time").rows())
    assert_allclose(np.ravel(database.execute(f"select {m.to_sql()} from t").fetchall()), m.fitted())
    assert m.score(DATA).rmse < m.cross_validate(3).rmse < 1.1 * m.score(DATA).rmse
    ahead = m.predict(DATA.with_columns(pl.col("x") + 1e-7))
    assert m.effects()["estimate"][0] == pytest.approx((ahead - m.fitted()).mean() / 1e-7, rel=1e-5)


@every_model
def test_a_file_with_gaps_and_idle_rows_gives_the_same_fit(formula, options, tmp_path):
    first = DATA.head(1).with_columns(n=1)
    gaps = [first.with_columns(pl.lit(None, float).alias("x")), first.with_columns(n=0)]
    twice = DATA.with_columns(n=2)
    pl.concat([*gaps, twice]).write_parquet(tmp_path / "t.parquet", row_group_size=160)
    streamed = fit_glm(formula, tmp_path / "t.parquet", counts="n", **options)
    whole = fit_glm(formula, pl.concat([DATA, DATA]), **options)
    assert_same(streamed, whole)
    assert_allclose([streamed.aic, streamed.null_deviance], [whole.aic, whole.null_deviance])


@every_model
def test_the_origin_and_units_of_x_change_nothing(formula, options):
    plain = fit_glm(formula, DATA, **options)
    for scale in (2.0**-300, 2.0**300):
        moved = fit_glm(formula, DATA.with_columns((pl.col("x") + 1e9) * scale), **options)
        assert_allclose([moved["x"].coef * scale, moved["x"].stderr * scale], plain["x"][1:3], rtol=1e-9)


@pytest.mark.parametrize("link", ["log", "inverse", "identity"])
@pytest.mark.parametrize("family", ["gamma", "gaussian"])
def test_nor_do_the_units_of_the_response(family, link):
    plain = fit_glm(X, DATA["cost"], family=family, link=link)
    for scale in (1e-15, 1e15):
        assert_allclose(
            fit_glm(X, DATA["cost"] * scale, family=family, link=link).t[1], plain.t[1], rtol=1e-9
        )


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_a_long_table_has_a_score_of_zero(family):
    """It starts from passes that sum only the score, which must leave out the same rows."""
    own, n = np.random.default_rng(1), 90_000
    x, w = own.normal([0, 1e6, 0], size=(n, 3)), own.integers(0, 3, n)
    inverse = np.exp if family == "poisson" else special.expit
    y = own.poisson(np.exp(0.4 * x[:, 0])) if family == "poisson" else x[:, 0] > own.logistic(size=n)
    x[::97, 2] = np.nan
    m = fit_glm(x, y, family=family, counts=w)
    used = ~np.isnan(x[:, 2])
    columns = np.column_stack([np.ones(n), x - [0, 1e6, 0]])[used]
    mu = inverse(m.predict(x[used], scale="link"))
    information = columns.T * (w[used] * mu * (1 if family == "poisson" else 1 - mu)) @ columns
    assert_allclose(np.linalg.solve(information, columns.T @ (w[used] * (y[used] - mu))), 0, atol=1e-12)
    assert_allclose(m.stderr[1:], np.sqrt(np.linalg.inv(information).diagonal()[1:]), rtol=1e-9)
    assert m.converged.n_steps <= 2


@pytest.mark.parametrize(
    ("name", "value", "options", "words"),
    [
        ("claims", -1, {}, "is -1 in row 7.*no negative"),
        ("claims", 2.5, {}, "is 2.5 in row 7.*exposure=.*quasipoisson"),
        ("claims", -1, {"family": "tweedie"}, "is -1 in row 7"),
        ("cost", 0, {"family": "gamma"}, "is 0 in row 7.*tweedie"),
        ("cost", 0, {"family": "tweedie", "power": 2.5}, "is 0 in row 7"),
        ("wins", 31, {"family": "binomial", "trials": "trials"}, "is 31 in row 7"),
        ("wins", -1, {"family": "binomial", "trials": "trials"}, "is -1 in row 7"),
    ],
)
def test_a_response_out_of_range_is_refused_with_its_row(name, value, options, words):
    with pytest.raises(FitlineError, match=words):
        fit_glm(f"{name} ~ x", changed(name, 7, value), **options)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("claims ~ x", {"family": "poison"}, 'family must be "poisson"'),
        ("claims ~ x", {"link": "logit"}, 'poisson family, link must be "log" or "identity"'),
        ("claims ~ x", {"theta": 2}, "theta= goes with"),
        ("claims ~ x", {"family": "negbin", "theta": 0}, "above 0"),
        ("claims ~ x", {"family": "gamma", "power": 1.5}, "power= goes with"),
        ("claims ~ x", {"trials": "trials"}, "trials= goes with"),
        ("claims ~ x", {"positive": 1}, "positive= goes with"),
        ("claims ~ x", {"link": "identity", "exposure": "time"}, "needs the log"),
        ("claims ~ x", {"exposure": np.arange(N)}, "row 0.*exposure must be above zero"),
        (
            "claims ~ x",
            {"exposure": "time", "family": "negbin", "where": "claims < 5"},
            "θ.*infinite.*poisson",
        ),
        ("cost ~ x | g", {"family": "gamma"}, "only for the Poisson"),
        ("I(0 * claims) ~ x", {}, "0 in every row"),
        ("g ~ x", {"family": "binomial"}, "two values"),
    ],
)
def test_what_cannot_be_meant_is_refused(formula, options, words):
    with pytest.raises(FitlineError, match=words):
        fit_glm(formula, DATA, **options)


@pytest.mark.parametrize("level", ["a", "c"])
@pytest.mark.parametrize(
    "options",
    [{"family": name} for name in ("poisson", "negative_binomial", "tweedie")]
    + [{"link": "identity"}, {"family": "gaussian", "link": "log"}]
    + [{"family": "binomial", "trials": "trials", "link": link} for link in ("logit", "probit", "cloglog")],
    ids=str,
)
def test_a_level_with_no_events_is_refused_by_name(level, options):
    with pytest.raises(FitlineError, match=f"no events where 'g' is '{level}'"):
        fit_glm("y ~ x + g", DATA.with_columns(y=pl.col("wins") * (pl.col("g") != level)), **options)


def test_zeros_that_no_one_column_separates_are_refused():
    data = DATA.with_columns(z=pl.col("x") + (pl.col("visits") == 0) * pl.col("time"))
    with pytest.raises(FitlineError, match="estimate for 'x', 'z' does not exist"):
        fit_glm("visits ~ x + z", data)


def test_an_outcome_past_the_reach_of_a_link_is_refused():
    x, y = np.append(X, 1000), np.append(DATA["claims"] > 3, False)
    with pytest.raises(FitlineError, match=r"row 300 .*is too unlikely under the probit link"):
        fit_glm(x, y, family="binomial", link="probit", counts=np.append(np.full(N, 10**5), 1))


def test_overdispersion_is_a_warning_unless_the_errors_allow_for_it():
    with pytest.warns(FitlineWarning, match="dispersion is 2.*negative_binomial.*quasipoisson.*HC1"):
        m = fit_glm("visits ~ x", DATA)
    assert f"dispersion = {m.dispersion:.4g}" in str(m)
    assert_allclose(fit_glm("visits ~ x", DATA, cov="HC1").coef, m.coef)
    with pytest.warns(FitlineWarning, match="quasibinomial"):
        fit_logistic("wins ~ z", DATA, trials="trials")


def test_the_log_of_a_zero_count_points_to_the_poisson_model():
    with pytest.raises(FitlineError, match=r"'visits' is 0.*fit_glm.*\"poisson\""):
        fitline.fit("log(visits) ~ x", DATA)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_a_collinear_column_in_a_long_table_is_left_out(family):
    long = pl.concat([DATA] * 10).with_columns(both=pl.col("x") + pl.col("z"), y=pl.col("claims") > 3)
    with pytest.warns(FitlineWarning, match="both"):
        m = fit_glm("y ~ x + z + both", long, family=family)
    assert_allclose(m.coef, [*fit_glm("y ~ x + z", long, family=family).coef, np.nan])


def test_theta_is_found_among_huge_counts():
    y = np.random.default_rng(2).negative_binomial(0.5, 0.5 / (1e8 * MEAN))
    counts, amounts = fit_glm(X, y, family="negative_binomial"), fit_glm(X, y, family="gamma")
    assert_allclose(counts.coef, amounts.coef, rtol=1e-6)  # which is its limit
    assert counts.theta == pytest.approx(stats.gamma.fit(y / amounts.fitted(), floc=0)[0], rel=1e-3)


def test_rate_ratios_are_ratios_of_rates():
    m = fit_glm([0, 1], [30, 90], exposure=[100, 150])
    _, ratio, _, upper = m.rate_ratios().row(1)
    assert_allclose([ratio, upper], [2, 2 * np.exp(stats.norm.ppf(0.975) * np.sqrt(1 / 30 + 1 / 90))])
    assert_allclose([m.predict([0, 1]), m.fitted()], [[0.3, 0.6], [30, 90]])
    with pytest.raises(FitlineError, match="needs its exposure"):
        m.score([0, 1], [30, 90])
    with pytest.raises(FitlineError, match="needs the log link"):
        fit_glm("cost ~ x", DATA, family="gamma", link="inverse").rate_ratios()


def test_nested_fits_are_compared_by_their_likelihoods():
    small, large = (fit_glm(f"visits ~ x{more}", DATA, family="negbin") for more in ("", " + g"))

    def loglik(m):
        return stats.nbinom.logpmf(DATA["visits"], m.theta, m.theta / (m.theta + m.fitted())).sum()

    assert fitline.compare(small, large).statistic == pytest.approx(2 * (loglik(large) - loglik(small)))
    small, large = (fit_glm(f"cost ~ x{more}", DATA, family="gamma") for more in ("", " + g"))
    assert fitline.compare(small, large).p == pytest.approx(large.anova()["p"][1])
    with pytest.raises(FitlineError, match="different offsets"):
        fitline.compare(small, fit_glm("cost ~ x + g", DATA, family="gamma", exposure="time"))


def test_fits_whose_exposures_have_other_values_are_not_compared():
    small = fit_glm("claims ~ x", DATA, exposure=TIME)
    large = fit_glm("claims ~ x + g", DATA.reverse(), exposure=TIME[::-1])
    assert fitline.compare(small, large).statistic == pytest.approx(small.deviance - large.deviance)
    with pytest.warns(FitlineWarning, match="dispersion"):
        mismatched = fit_glm("claims ~ x + g", DATA, exposure=TIME[::-1])
    with pytest.raises(FitlineError, match="different offsets"):
        fitline.compare(small, mismatched)


def test_a_mean_that_the_link_cannot_give_leaves_no_null_deviance():
    m = fit_glm([0, 1, 2, 3, 4], [-5, -4, -2, 1, 6], family="gaussian", link="log")
    assert np.isnan([m.null_deviance, m.r2]).all()
    assert "null deviance and r2 are NaN" in str(m)


def test_anova_gives_a_collinear_term_no_test():
    with pytest.warns(FitlineWarning, match="collinear"):
        table = fit_glm("claims ~ x + I(2 * x) + g", DATA, exposure="time").anova()
    assert table["df"].to_list() == [1, 0, 2, N - 4]
    assert np.isnan(table["p"][1])


def test_anova_can_drop_the_factor_that_stands_in_for_the_intercept():
    data = DATA.with_columns(high=pl.col("z") > 0, one=(pl.col("z") > 0).cast(float))
    m, without = (
        fit_glm(f"cost ~ 0 + {terms}", data, family="gamma") for terms in ("g + x + high", "x + one")
    )
    assert m.anova(2)["deviance"][0] == pytest.approx(without.deviance - m.deviance)


def test_anova_keeps_the_rows_and_takes_up_robust_errors():
    gappy = changed("z", slice(40), np.nan)
    table = fit_glm("claims ~ x + z", gappy, exposure="time").anova()
    assert table["resid_deviance"][0] == pytest.approx(
        fit_glm("claims ~ x", DATA[40:], exposure="time").deviance
    )
    robust = fit_glm("visits ~ g + x", DATA, cov="HC1")
    assert_allclose(robust.anova(2)["p"], [robust.test("g").p, robust["x"].p])


def test_the_gaussian_family_is_least_squares():
    options = {
        "formula": "cost ~ x + g",
        "data": DATA.with_columns(pl.col("cost") + 1e9),
        "weights": "1/time",
    }
    ours, usual = fit_glm(family="gaussian", **options), fitline.fit(**options)
    assert_allclose([*ours.stderr, ours.aic], [*usual.stderr, usual.aic], rtol=1e-7)
    assert_allclose(
        ours.predict_interval(DATA)["upper"] - 1e9, usual.predict_interval(DATA)["upper"] - 1e9, rtol=1e-6
    )


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "gamma"])
def test_a_prediction_interval_is_that_of_the_distribution(family):
    """With so many observations, the fit's own error adds nothing."""
    response = {"poisson": "I(trials > 9)", "negative_binomial": "visits", "gamma": "cost"}[family]
    m = fit_glm(f"{response} ~ x", DATA, family=family, counts=np.full(N, 10**7))
    mean, lower, upper, _ = m.predict_interval(DATA, level=0.9).to_numpy().T
    if family == "gamma":
        known = stats.gamma(1 / m.dispersion, scale=mean * m.dispersion)
    else:
        known = (
            stats.poisson(mean) if family == "poisson" else stats.nbinom(m.theta, m.theta / (m.theta + mean))
        )
    assert_allclose([lower, upper], known.ppf([[0.05], [0.95]]), rtol=1e-6)


@pytest.mark.parametrize("events", [0.5, 6, 40])
def test_tweedie_quantiles_are_those_of_a_sum_of_claims(events):
    own = np.random.default_rng(0)
    draws = own.gamma(own.poisson(events, 200_000), 2.0)  # claims of shape 1 give a power of 1.5
    for p in (0.025, 0.975):
        found = quantiles.compound_poisson(p, np.array([2.0 * events]), np.array([8.0 * events]), 1.5)
        assert found[0] == pytest.approx(np.quantile(draws, p), rel=0.02)


AB = {"variant": ["A", "B"], "sales": [120, 150], "visitors": [2400, 2380]}


@pytest.mark.parametrize("response", ["sales", "I(sales / visitors)"])
def test_trials_give_the_fit_of_a_row_for_each(response):
    m = fit_logistic(f"{response} ~ variant", AB, trials="visitors")
    assert m.odds_ratios()["odds_ratio"][1] == pytest.approx((150 / 2230) / (120 / 2280))
    rows = {"variant": ["A", "A", "B", "B"], "y": [1, 0, 1, 0], "n": [120, 2280, 150, 2230]}
    for options in ({}, {"firth": True}, {"ridge": 30}):
        m = fit_logistic(f"{response} ~ variant", AB, trials="visitors", **options)
        each = fit_logistic("y ~ variant", rows, counts="n", **options)
        assert_allclose(
            [*m.coef, *m.stderr, m.auc, m.log_loss, m.score(AB).log_loss, m.score(AB).auc],
            [*each.coef, *each.stderr, each.auc, each.log_loss, each.log_loss, each.auc],
        )


def test_an_unusual_coding_is_refused_until_it_is_explained():
    with pytest.raises(FitlineError, match=r"120, 150.*trials=.*positive="):
        fit_logistic("sales ~ variant", AB)
    with pytest.raises(FitlineError, match="one success or all"):
        fit_logistic([1, 2, 3], [0, 1, 0], trials=[5, 5, 5])
    with pytest.raises(FitlineError, match=r"positive= is 3, but 'y' has only 2, 4"):
        fit_logistic([1, 2, 3], [2, 4, 2], positive=3)


@pytest.mark.parametrize(
    ("labels", "positive"),
    [((4, 2), 2), ((4.5, 2.0), "2"), ((1, 0), 0), ((True, False), "false"), (("well", "ill"), "ill")],
)
def test_positive_names_the_event(labels, positive):
    events = (DATA["claims"] > 3).to_numpy()
    m = fit_logistic(X, np.array(labels)[events.astype(int)], positive=positive)
    assert_same(m, fit_logistic(X, events))
    assert m.classes == labels
