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
