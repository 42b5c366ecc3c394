"""The report's prediction box, in a browser, against `predict_interval`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fitline import fit, fit_curve, fit_glm, fit_lasso, fit_logistic, fit_quantile, fit_robust
from fitline.show import report

rng = np.random.default_rng(5)
DATA = pd.DataFrame({"z": rng.uniform(1, 5, 150).round(2), "g": np.tile(["a", "b", "c"], 50)})
DATA["x"] = (DATA.z + rng.uniform(0, 2, 150)).round(2)
DATA["y"] = 3 + DATA.x**1.5 + (DATA.g == "b") + rng.normal(0, 0.7, 150)
DATA["w"], DATA["k"] = rng.integers(1, 4, 150), np.arange(150) // 10
DATA["day"] = pd.date_range("2015-01-01", periods=150, freq="MS")
DATA["time"] = pd.date_range("2024-03-01", periods=150, freq="5h")
DATA["won"], DATA["flag"] = (DATA.x + rng.logistic(size=150) > 4).astype(int), rng.random(150) < 0.5
DATA["count"] = rng.poisson(np.exp(0.5 * DATA.x) * rng.gamma(4, 0.25, 150))
DATA["claims"] = rng.poisson(DATA.w * np.exp(DATA.x))
DATA["cost"] = rng.gamma(rng.poisson(DATA.x), 2.0)
DATA["grade"] = pd.cut(DATA.x + rng.logistic(size=150), [-99, 3, 5, 99], labels=["p", "q", "r"]).astype(str)
NEW = DATA[3::73]

MODELS = {
    "logs": (fit, "log(y) ~ log(x) * g + flag", {}),
    "root": (fit, "sqrt(y + 1) ~ poly(x, 3) + C(w)", {"cluster": "k"}),
    "spline and season": (fit, "y ~ ns(x, 3) + day + month(day) + I(z > 3 and g != 'a')", {}),
    "times": (fit, "y ~ poly(time, 2)", {"cov": "HC3"}),
    "weights": (fit, "y ~ x", {"weights": "w"}),
    "weights by rule": (fit, "y ~ x", {"weights": "1 / z^2"}),
    "known errors": (fit, "y ~ x", {"sigma": "w"}),
    "one known error": (fit, "y ~ x", {"sigma": 0.7}),
    "instruments": (fit, "y ~ g | x ~ z", {}),
    "fixed effects": (fit, "y ~ x | g + k", {}),
    "lasso": (fit_lasso, "y ~ x + z + g", {"penalty": 0.05}),
    "curve": (fit_curve, "y ~ a + b * x^c + d * (g == 'b')", {}),
    "logistic": (fit_logistic, "won ~ x + g", {}),
    "probit": (fit_glm, "won ~ x", {"family": "binomial", "link": "probit"}),
    "Poisson": (fit_glm, "claims ~ x + g", {"exposure": "w"}),
    "negative binomial": (fit_glm, "count ~ x", {"family": "negative_binomial"}),
    "gamma": (fit_glm, "y ~ x", {"family": "gamma", "link": "inverse"}),
    "Tweedie": (fit_glm, "cost ~ x", {"family": "tweedie", "power": 1.5}),
    "classes": (fit_logistic, "grade ~ x + g", {}),
    "robust": (fit_robust, "log(y) ~ x + g", {}),
    "quantiles": (fit_quantile, "y ~ x", {"q": [0.25, 0.75]}),
}

TYPE = """(cells) => {
    for (const label of document.querySelectorAll("#box label")) {
        const field = label.lastElementChild, cell = cells[label.firstChild.data.trim()];
        field.value = field.type === "date" ? cell.slice(0, 10) : cell.replace(/\\.0$/, "");
        field.dispatchEvent(new Event("input"));
    }
    return [...document.querySelectorAll("#prediction p")].map((answer) => answer.found).filter(Boolean);
}"""


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr(report, "_plot", lambda *_: ([], ""))
    monkeypatch.setattr(report, "_diagnostics", lambda *_: [])


def assert_box_predicts(page, m, new, options, level=0.9):
    has_intervals = m.result.df_tests > 0 and not m.design.plan.absorbed
    scales = ["response"] if m.design.response.column else ["original", "response"]
    typed = [{name: str(cell).replace(" ", "T", 1)[:16] if hasattr(cell, "hour") else str(cell)
              for name, cell in row.items()} for row in new.to_dict("records")]  # fmt: skip
    found = np.array([page.evaluate(TYPE, cells) for cells in typed]).reshape(len(new), len(scales), -1)
    for answers, scale in zip(found.swapaxes(0, 1), scales, strict=True):
        assert_allclose([own["fit"] for own in answers.flat], m.predict(new, scale=scale).ravel(), rtol=1e-9)
        for kind in m.result.interval_kinds * has_intervals:
            weights = None
            if kind == "prediction" and m.design.needs_new_weights:
                weights = new[m.design.weights] ** (-2.0 if "sigma" in options else 1.0)
            table = m.predict_interval(new, kind=kind, level=level, scale=scale, weights=weights)
            ends = [table.filter(regex=f"^{end}").to_numpy().ravel() for end in ("lower", "upper")]
            assert_allclose([own[kind] for own in answers.flat], np.transpose(ends), rtol=1e-7)


@pytest.mark.parametrize("name", MODELS)
def test_the_box_equals_predict_interval(name, visit, tmp_path):
    verb, formula, options = MODELS[name]
    (m := verb(formula, DATA, **options)).report(tmp_path / "r.html", level=0.9)
    page = visit(tmp_path / "r.html")
    assert " = " in page.inner_text("#prediction")
    assert page.locator("[type=datetime-local]").count() == (name == "times")
    assert_box_predicts(page, m, NEW, options)


def test_digits_follow_the_interval(visit, tmp_path):
    x = np.arange(20.0)
    fit(x, 2500 + x + 1e-3 * np.sin(9 * x)).report(tmp_path / "tight.html")
    page = visit(tmp_path / "tight.html")
    page.fill("#at", "0")
    assert "observation is 2499.99826 to 2500.0017." in page.inner_text("#prediction")  # SciPy's
    fit(x, 113321 + 9000 * x * (-1) ** (x // 2 + x)).report(tmp_path / "wide.html", at=0)
    page = visit(tmp_path / "wide.html")
    page.fill("#at", "0")
    assert f"y = {page.inner_text('#predictions td')}." in page.inner_text("#prediction")


def test_a_value_outside_a_transform_has_no_prediction(visit, tmp_path):
    fit("y ~ log(x)", DATA).report(tmp_path / "r.html")
    page = visit(tmp_path / "r.html")
    for typed, answer in (("-1", "no prediction"), ("0", "no prediction"), ("", "Type a value of x")):
        page.fill("#at", typed)
        assert answer in page.inner_text("#prediction")
