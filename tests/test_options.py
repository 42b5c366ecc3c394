import inspect

import numpy as np
import pytest

import fitline
from fitline.api import fitting
from fitline.options import OPTIONS, Option, options_of

RNG = np.random.default_rng(5)
X, Y, W = RNG.normal(size=(30, 2)), RNG.normal(size=30), RNG.uniform(1, 2, 30)


@pytest.mark.parametrize(
    "options", [{}, {"weights": W}, {"cov": "HC2"}, {"cov": "HAC", "lags": 2, "weights": W}]
)
def test_the_short_path_and_the_usual_one_agree(options, monkeypatch):
    assert fitting.short_fit(X, Y, options.get("weights")) is not None
    short = fitline.fit(X, Y, **options)
    monkeypatch.setattr(fitting, "short_fit", lambda *_: None)
    usual = fitline.fit(X, Y, **options)
    assert str(short) == str(usual)
    np.testing.assert_allclose(short.cov, usual.cov, rtol=1e-13)
    np.testing.assert_allclose(short.residuals(), usual.residuals(), rtol=1e-13)


def test_a_new_option_is_not_lost_on_the_short_path(monkeypatch):
    monkeypatch.setitem(OPTIONS, "novel", Option(None, "", ("fit",)))
    monkeypatch.setattr(fitting, "short_fit", lambda *_: pytest.fail("took the short path"))
    assert fitline.fit(X, Y, novel=1).n == 30


@pytest.mark.parametrize("verb", ["fit", "fit_logistic"])
def test_help_shows_every_option(verb):
    function = getattr(fitline, verb)
    for name, option in options_of(verb).items():
        assert inspect.signature(function).parameters[name].default == option.default
        assert f"{name}: {option.help}" in function.__doc__


def test_a_summary_says_how_the_fit_is_weighted():
    data = {"x": X[:, 0], "y": Y, "event": Y > 0, "w": 1000 * W, "k": np.arange(30) % 3}
    assert "weighted by 'w', taken as 1/variance" in " ".join(fitline.fit("y ~ x", data, weights="w").notes)
    assert "weighted by the weights array" in " ".join(fitline.fit(X, Y, weights=W).notes)
    assert "as many observations as 'k' says" in " ".join(fitline.fit("y ~ x", data, counts="k").notes)
    survey = " ".join(fitline.fit_logistic("event ~ x", data, weights="w").notes)
    assert "treat the weights as counts" in survey and "cov=" in survey
    robust = " ".join(fitline.fit_logistic("event ~ x", data, weights="w", cov="HC1").notes)
    assert "weighted by 'w'" in robust and "as counts" not in robust


def test_an_options_values_never_replace_a_column():
    with pytest.raises(fitline.DataError, match="Rename the column"):
        fitline.fit("y ~ `(weights)`", {"(weights)": [1, 2, 4], "y": [1, 3, 2]}, weights=[1, 1, 2])
