import pickle
import re
from fractions import Fraction

import numpy as np
import pytest
from reference import table

import fitline
from fitline import FitlineError
from fitline.show.steps.document import Formulas
from fitline.show.steps.maths import as_html, as_latex, as_text

CARS, MTCARS = table("cars_deming"), table("mtcars_deming")
NOISE = np.random.default_rng(0).normal(size=50)
YEARS = np.arange(1970.0, 2020)
SMALL = {"x": [0.1, 0.2, 0.4], "y": [1, 3, 2]}

FITS = {
    "line": lambda: fitline.fit("dist ~ speed", CARS).explain(at=21),
    "falling": lambda: fitline.fit("mpg ~ log(wt)", MTCARS).explain(at=[2, 3]),
    "negative": lambda: fitline.fit(-CARS.speed * 1e-9, NOISE - 5).explain(at=-1e-8),
    "weights": lambda: fitline.fit("mpg ~ wt", MTCARS, weights="hp", counts="carb").explain(at=3),
    "timestamps": lambda: fitline.fit(1.7e9 + np.arange(50) * 0.37, NOISE).explain(at=1.7e9),
    "far response": lambda: fitline.fit(YEARS, 1e7 + NOISE).explain(at=2000),
    "no rows": lambda: fitline.from_summary(n=9, mean_x=1, mean_y=-2, sd_x=3, sd_y=4, r=-0.3).explain(at=1),
    "no intercept": lambda: fitline.fit("dist ~ 0 + speed", CARS).explain(at=3),
    "quintic": lambda: fitline.fit(YEARS, NOISE, degree=5).explain(at=2000.5),
    "several": lambda: fitline.fit("mpg ~ wt * C(cyl)", MTCARS).explain(at={"wt": [3], "cyl": [6]}),
    "exact": lambda: fitline.fit("y ~ x", SMALL, weights=[1, 0.5, 2]).explain(exact=True, at=0.3),
    "exact parabola": lambda: fitline.fit([1, 2, 3, 4], [1, 4, 8, 17], degree=2).explain(exact=True, at=5),
}


def by_hand(side):
    """The value of a side of an equation that holds only numbers."""
    if re.search(r"[^\d\s.+\-·/()²√]", re.sub(r"(?<=\d)e(?=[-+])", "", side)):
        return None
    code = re.sub(r"[\d.]+(e[-+]\d+)?", lambda number: f"Fraction('{number[0]}')", side)
    code = code.replace("·", "*").replace("²", "**2").replace("√", "root")
    return float(eval(code, {"Fraction": Fraction, "root": lambda value: value**0.5}))


@pytest.mark.parametrize("name", FITS)
def test_every_step_can_be_redone_by_hand(name):
    checked = 0
    for step in FITS[name]().steps:
        for formula in (line for block in step.blocks if isinstance(block, Formulas) for line in block.lines):
            values = [
                value for side in re.split(" [=≈] ", as_text(formula)) if (value := by_hand(side)) is not None
            ]
            assert values == pytest.approx(values[-1:] * len(values), rel=3e-5, abs=0), formula
            checked += len(values) > 1
    assert checked >= 2


def test_a_textbook_example():
    text = str(fitline.fit([1, 2, 3, 4], [3, 5, 7, 10]).explain(at=5))
    for expected in (
        "mean(y) = a + b mean(x)",
        "mean(xy) = a mean(x) + b mean(x²)",
        "var(x) = mean(x²) - mean(x)² = 7.5 - 2.5² = 1.25",
        "b = cov(x, y) / var(x) = 2.875 / 1.25 = 2.3",
        "a = mean(y) - b mean(x) = 6.25 - 2.3 · 2.5 = 0.5",
        "S_xy = Σxy - Σx Σy / n = 74 - 10 · 25 / 4 = 11.5",
        "s² = SSE / (n - 2) = 0.3 / 2 = 0.15",
        "SE(b) = s / √(S_xx) = 0.3872983 / √(5) = 0.1732051",
        "b + t_c SE(b) = 2.3 + 4.302653 · 0.1732051 = 3.045241",
        "MSE = SSE / n = 0.3 / 4 = 0.075",
        "ŷ = a + b x = 0.5 + 2.3 · 5 = 12",
    ):
        assert expected in text
    assert re.search(r"3 +3 +7 +9 +21 +49 +7.4 +-0.4 +0.16\n", text)
    assert re.search(r"Σ +10 +25 +30 +74 +183 +25 +0 +0.3\n", text)


def test_summary_figures_are_worked_as_given_and_only_those_needed_are_asked_for():
    figures = {"mean_x": 10, "mean_y": 50, "sd_x": 2, "sd_y": 8, "r": 0.5}
    bare, sums = (
        fitline.from_summary(**figures),
        fitline.from_sums(n=4, sum_x=10, sum_y=25, sum_xx=30, sum_xy=74),
    )
    for m in (bare, fitline.from_summary(n=20, **figures), pickle.loads(pickle.dumps(bare))):
        assert "b = r · s_y / s_x = 0.5 · 8 / 2 = 2" in str(m.explain())
    assert (bare.coef.tolist(), bare.predict(3).item(), sums.coef.tolist()) == ([30, 2], 36, [0.5, 2.3])
    assert np.isnan([*bare.stderr, *sums.stderr, sums.r]).all() and "need n too" in str(bare)
    with pytest.raises(FitlineError, match="needs sum_yy"):
        sums.predict_interval(3)


def test_exact_fractions_are_those_of_the_decimals_typed():
    m = fitline.fit("y ~ x", SMALL)
    for explanation in (m.explain(exact=True), m.detach().explain(exact=True, data=SMALL)):
        assert "ŷ = 3/2 + (15/7) x" in str(explanation)
    sums = fitline.from_sums(n=3, sum_x=0.7, sum_y=6, sum_xx=0.21, sum_xy=1.5, sum_yy=14)
    assert "ŷ = 3/2 + (15/7) x" in str(sums.explain(exact=True))
    with pytest.raises(FitlineError, match="data="):
        m.detach().explain(exact=True)
    with pytest.raises(FitlineError, match="too many digits"):
        fitline.fit(YEARS, NOISE).explain(exact=True)


def test_long_and_wide_data_are_cut_short():
    assert "The first 8 rows are shown; the sums are over all 50." in " ".join(str(FITS["line"]()).split())
    assert "too many to write out" in str(fitline.fit("mpg ~ .", MTCARS).explain(at=MTCARS.head(1)))


def test_odd_fits_are_explained_or_refused():
    assert "correlation is undefined" in str(fitline.fit([1, 2, 3], [5, 5, 5]).explain())
    assert "ŷ = 0 + 2 x" in str(fitline.fit([0.1, 0.7], [0.2, 1.4]).explain(at=1))
    assert "b0 = 2149/50 = 42.98" in str(fitline.fit("dist ~ 1", CARS).explain())
    with pytest.raises(FitlineError, match="ridge"):
        fitline.fit("dist ~ speed", CARS, ridge=1).explain()
    with pytest.raises(FitlineError, match="at="):
        fitline.fit("dist ~ speed", CARS).explain(at=np.nan)


def test_one_formula_in_three_notations():
    formula = "frac{mean{x²} - 1.5e-9}{var(x)}"
    assert as_text(formula) == "(mean(x²) - 1.5e-9) / var(x)"
    assert as_latex(formula) == r"\frac{\,\overline{x^2} - {1.5 \times 10^{-9}}}{\operatorname{var}(x)}"
    assert '<span class="over"><i>x</i>²</span> − 1.5×10<sup>−9</sup>' in as_html(formula)


def test_names_stay_text():
    data = {"a_$b$": [1, 2, 4, 7], "<script>|\\x\x1b": [1, 3, 2, 2], "y": [1, 5, 2, 3]}
    explanation = fitline.fit("y ~ .", data).explain()
    assert "\x1b" not in str(explanation) + explanation.markdown() + explanation.latex()
    assert "x1 for `a_$b$`" in explanation._repr_markdown_()
    assert r"| `<script>\|\x\x1b` |" in explanation.markdown()
    assert r"\texttt{a\_\$b\$}" in explanation.latex()
    assert r"\textless{}script\textgreater{}\textbar{}\textbackslash{}x" in explanation.latex()
    assert explanation.latex().isascii()


@pytest.mark.parametrize(("weights", "what"), [("1 / x^2", "a new observation"), ("1 / y", "the mean")])
def test_a_prediction_uses_weights_that_the_point_gives(weights, what):
    m = fitline.fit("y ~ x", {"x": [1, 2, 3, 4], "y": [2, 5, 6, 9]}, weights=weights)
    assert f"interval for {what}" in " ".join(str(m.explain(at=2)).split())
