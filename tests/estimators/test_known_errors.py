import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fitline

X, Y, S = np.arange(1.0, 7), np.array([2.1, 3.9, 6.2, 7.8, 10.1, 12.2]), np.array([2, 2, 3, 3, 4, 5]) / 10
DATA = {"x": X, "y": Y, "s": S}


@pytest.mark.parametrize(
    "fitted",
    [
        lambda: fitline.fit(X, Y, sigma=S),
        lambda: fitline.fit("y ~ x", {k: v[:3] for k, v in DATA.items()}, sigma="s").update(
            {k: v[3:] for k, v in DATA.items()}
        ),
        lambda: fitline.fit_curve("y ~ a + b * x", DATA, sigma="s"),
    ],
)
def test_known_errors_are_not_rescaled(fitted, tmp_path):
    fitted().save(tmp_path / "m.json")
    m = fitline.load(tmp_path / "m.json")
    coef, cov = np.polyfit(X, Y, 1, w=1 / S, cov="unscaled")
    residuals = Y - np.polyval(coef, X)
    chi2, stderr = np.sum((residuals / S) ** 2), np.sqrt(np.diag(cov))
    assert_allclose([m.coef, m.stderr], [coef[::-1], stderr[::-1]], rtol=1e-12)
    assert_allclose([m.chi2, m.chi2_p], [chi2, stats.chi2.sf(chi2, 4)], rtol=1e-10)
    assert_allclose(m.p[0], 2 * stats.norm.sf(abs(coef[1] / stderr[1])), rtol=1e-10)
    assert_allclose(m.aic, 4 - 2 * stats.norm.logpdf(residuals, scale=S).sum(), rtol=1e-12)
    reach = m.predict_interval([0.0], weights=4)["upper"][0] - coef[1]
    assert_allclose(reach, stats.norm.ppf(0.975) * np.hypot(stderr[1], 0.5), rtol=1e-12)


def test_an_exact_fit_still_has_errors():
    m = fitline.fit([0, 1], [0, 2], sigma=0.5)
    assert_allclose(m.stderr, [0.5, 0.5**0.5])
    assert "0.7071" in repr(m)
    assert np.isnan(m.chi2_p)


def test_a_comparison_is_by_the_fall_in_chi_squared():
    small, large = (fitline.fit(X, Y, sigma=S, degree=degree) for degree in (1, 2))
    assert_allclose(fitline.compare(small, large).p, stats.chi2.sf(small.chi2 - large.chi2, 1))


@pytest.mark.parametrize("wrong", [0, -0.1, np.inf])
def test_a_standard_deviation_is_above_zero(wrong):
    with pytest.raises(fitline.DataError, match="row 2"):
        fitline.fit(X, Y, sigma=np.where(X == 3, wrong, S))


def test_chi_squared_needs_known_errors():
    with pytest.raises(fitline.FitlineError, match="sigma="):
        _ = fitline.fit(X, Y, weights=S**-2).chi2


@pytest.mark.parametrize("sigma", [0.25, "0.25", "e", "2 * e / 2"])
@pytest.mark.parametrize("verb", [("fit", "y ~ x"), ("fit_curve", "y ~ a + b * x")])
def test_sigma_is_remembered_for_new_rows(verb, sigma, tmp_path):
    getattr(fitline, verb[0])(verb[1], DATA | {"e": np.full(6, 0.25)}, sigma=sigma).save(tmp_path / "m.json")
    m = fitline.load(tmp_path / "m.json")
    assert m.n == 6
    assert_allclose(m.loglik, stats.norm.logpdf(Y, np.polyval(np.polyfit(X, Y, 1), X), 0.25).sum())
    fit, _, upper, _ = m.predict_interval({"x": [3.5], "e": [0.25]}).row(0)
    assert_allclose(upper - fit, stats.norm.ppf(0.975) * 0.25 * np.sqrt(1 + 1 / 6))
    limit = m.calibrate({"y": [fit], "e": [0.25]})["upper"][0]
    assert_allclose(m.predict_interval({"x": [limit], "e": [0.25]})["lower"][0], fit)


def test_one_sigma_gives_the_detection_limit():
    m = fitline.fit(X, Y, sigma=0.25)
    assert_allclose(m.detection_limit().lod, 3.3 * 0.25 / m.slope)


def test_standard_deviations_are_never_taken_for_weights():
    m = fitline.fit("y ~ x", DATA, sigma=S)
    with pytest.raises(fitline.FitlineError, match="merge"):
        m.update(DATA, weights=S**-2)
    with pytest.raises(fitline.FitlineError, match="one model"):
        fitline.merge([m, fitline.fit("y ~ x", DATA, weights=S)])
    with pytest.raises(fitline.FitlineError, match="reverse"):
        m.reverse()
    with pytest.raises(
        fitline.FitlineError, match="standard deviations, which the fit takes from the column 's'"
    ):
        fitline.fit("y ~ x", DATA, sigma="s").predict_interval([1.0])


def test_fits_with_different_sigmas_merge():
    merged = fitline.merge([fitline.fit("y ~ x", DATA, sigma=sigma) for sigma in (0.3, 0.4)])
    assert_allclose(merged.stderr, fitline.fit("y ~ x", DATA, sigma=0.24).stderr)
    with pytest.raises(fitline.FitlineError, match="weights"):
        merged.predict_interval([1.0])
