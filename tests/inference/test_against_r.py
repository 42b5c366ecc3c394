"""Every statistic against R's stored answers on real data."""

import warnings
from functools import cache

import numpy as np
import pytest
from reference import ANSWERS, table

import fitline


def cases(*models, having=None):
    return [
        name
        for name, case in ANSWERS.items()
        if case["model"] in models and (having is None or having in case["answers"])
    ]


@cache
def fitted(name, formula=None):
    case = ANSWERS[name]
    verb = fitline.fit if case["model"] == "lm" else fitline.fit_logistic
    with warnings.catch_warnings():
        if np.isnan(case["answers"]["coef"]).any():
            warnings.filterwarnings("ignore", ".*its coefficient is NaN", fitline.FitlineWarning)
        return verb(formula or case["formula"], table(case), **case["options"]), case["answers"]


def close(ours, theirs, atol=0.0):
    np.testing.assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), rtol=1e-9, atol=atol)


def close_p(ours, theirs):
    # A p-value magnifies its statistic's relative error by about -2 log p.
    close(np.log(np.maximum(ours, 1e-300)), np.log(np.maximum(theirs, 1e-300)), atol=1e-9)


@pytest.mark.parametrize("name", cases("lm", "glm", "firth"))
def test_coefficients_and_standard_errors(name):
    m, r = fitted(name)
    assert (m.names, m.n) == (r["names"], r["n"])
    close(m.coef, r["coef"], atol=1e-12 * np.nanmax(r["stderr"]))
    close(m.stderr, r["stderr"])


@pytest.mark.parametrize("name", cases("lm"))
def test_linear_statistics(name):
    m, r = fitted(name)
    assert (m.n_dropped, m.df_resid, m.covariance.df) == (r["n_dropped"], r["df_resid"], r["df"])
    for statistic in ("sigma", "sse", "r2", "r2_adj", "f", "loglik", "aic", "bic"):
        if statistic in r:
            close(getattr(m, statistic), r[statistic])
    close(m.t, r["t"], atol=1e-11)
    close_p(m.p, r["p"])
    close_p(m.f_p, r["f_p"])
    close(m.conf_int(), r["conf_int"])


@pytest.mark.parametrize("name", cases("glm"))
def test_logistic_statistics(name):
    m, r = fitted(name)
    assert (m.n_dropped, m.df_resid) == (r["n_dropped"], r["df_resid"])
    for statistic in ("deviance", "null_deviance", "loglik", "aic", "bic", "log_loss", "auc"):
        close(getattr(m, statistic), r[statistic])
    close(m.t, r["z"])
    close_p(m.p, r.get("p_t", r["p"]))
    if "p_t" not in r:
        close(m.conf_int(), r["conf_int"])
        close(m.odds_ratios().select("lower", "upper"), np.exp(r["conf_int"]))


@pytest.mark.parametrize("name", cases("lm", "glm", having="cov"))
def test_covariance_matrix(name):
    m, r = fitted(name)
    scale = np.outer(r["stderr"], r["stderr"])
    close(m.cov / scale, r["cov"] / scale, atol=1e-10)


@pytest.mark.parametrize("name", cases("lm", "glm", having="predictions"))
def test_predictions_and_intervals(name):
    m, r = fitted(name)
    expected = r["predictions"]
    new = table(ANSWERS[name]).iloc[expected["rows"]]
    close(m.predict(new), expected["fit"])
    for kind in {"confidence", "prediction"} & expected.keys() if "p_t" not in r else ():
        weights = m.design.weights if kind == "prediction" else None
        found = m.predict_interval(new, kind=kind, weights=weights)
        assert found.index.equals(new.index)
        assert not found["extrapolated"].any()
        close(found[["lower", "upper"]], expected[kind])


@pytest.mark.parametrize("name", cases("lm", "glm", having="hypotheses"))
def test_linear_hypotheses(name):
    m, r = fitted(name)
    for expected in r["hypotheses"]:
        found = m.test(expected["text"])
        assert found.df == expected["df"]
        close(found.f, expected["f"])
        close_p(found.p, expected["chisq_p" if np.isinf(m.covariance.df) else "f_p"])


@pytest.mark.parametrize("name", cases("lm", "glm", having="comparison"))
def test_nested_fits(name):
    m, r = fitted(name)
    expected = r["comparison"]
    found = fitline.compare(fitted(name, ANSWERS[name]["smaller"])[0], m)
    assert found.df == expected["df"]
    close(found.statistic, expected["f" if "f" in expected else "chisq"])
    close_p(found.p, expected["p"])


@pytest.mark.parametrize("kind", [1, 2])
@pytest.mark.parametrize("name", cases("lm", having="anova"))
def test_anova(name, kind):
    m, r = fitted(name)
    expected, found = r["anova" if kind == 1 else "anova_type2"], m.anova(kind)
    assert found["name"].to_list() == expected["labels"]
    assert found["df"].to_list() == expected["df"]
    close(found["sum_sq"], expected["sum_sq"])
    close(found["f"], expected["f"])
    close_p(found["p"].to_numpy(), expected["p"])


@pytest.mark.parametrize("name", cases("lm", "glm", having="vif"))
def test_variance_inflation(name):
    m, r = fitted(name)
    found = m.vif()
    assert (found["name"].to_list(), found["df"].to_list()) == (r["vif"]["labels"], r["vif"]["df"])
    close(found["vif"], r["vif"]["gvif"])


@pytest.mark.parametrize("name", cases("lm", having="diagnostics"))
def test_diagnostics(name):
    m, r = fitted(name)
    expected, found = r["diagnostics"], m.diagnostics()
    assert len(found) == len(table(ANSWERS[name]))
    assert found["cooks"].notna().sum() == len(expected["rows"])
    for column in found:
        close(found[column].iloc[expected["rows"]], expected[column], atol=1e-11)
    close(m.residuals()[expected["rows"]], expected["residual"], atol=1e-11)


@pytest.mark.parametrize("name", cases("lm", having="checks"))
def test_checks(name):
    m, r = fitted(name)
    expected, found = r["checks"], m.check()
    close(found["curvature"].statistic, expected["reset"]["f"])
    close_p(found["curvature"].p, expected["reset"]["p"])
    close(found["variance"].statistic, expected["breusch_pagan"]["chisq"], atol=1e-20)
    close_p(found["variance"].p, expected["breusch_pagan"]["p"])
    close(found["autocorrelation"].statistic, expected["durbin_watson"])
    close(found["normality"].statistic, expected["jarque_bera"]["chisq"])
    close_p(found["normality"].p, expected["jarque_bera"]["p"])


@pytest.mark.parametrize("name", cases("press"))
def test_degree_is_chosen_by_leave_one_out_error(name):
    case = ANSWERS[name]
    m, r = fitline.fit(case["formula"], table(case), degree="auto", **case["options"]), case["answers"]
    errors = {trial.degree: trial.loo_rmse for trial in m.degree_trials}
    close([errors[degree] ** 2 * r["n"] for degree in r["degrees"]], r["press"])
    assert len(m.coef) - 1 == min(errors, key=errors.get)
