"""Two-stage least squares against exact fractions, and against the textbook's matrices."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from rational import exact_fit, fractions, root

import fitline
from fitline import DataError, FitlineError, FitlineWarning


def sample(n=80, strength=1.0, seed=0):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(rng.normal(size=(n, 5)), columns=["w", "z", "z2", "u", "v"])
    d["x"] = strength * (d["z"] + d["z2"] / 2) + d["w"] + d["u"] + d["v"]
    d["y"] = 1 + 2 * d["x"] - d["w"] + d["u"] * (1 + d["z"] ** 2)
    return d.assign(g=np.arange(n) % 8, weight=rng.integers(1, 5, n))


def exact_two_stages(exogenous, endogenous, instruments, y):
    first = [*exogenous, *instruments]
    stages = [exact_fit(first, np.array(column)) for column in endogenous]
    second = exact_fit(
        [*exogenous, *([stage.predict(row) for row in zip(*first, strict=True)] for stage in stages)], y
    )
    rows = zip(fractions(y), *exogenous, *endogenous, strict=True)
    variance = sum((value - second.predict(row)) ** 2 for value, *row in rows) / second.df
    return list(map(float, second.coef)), [
        root(variance * second.inverse[j][j]) for j in range(len(second.coef))
    ]


@pytest.mark.parametrize("offset", [0, 1e9])
def test_thirteen_digits_in_one_pass(offset):
    d = sample(30) + offset
    one, w, x, z, z2 = [Fraction(1)] * 30, *(fractions(d[name]) for name in ("w", "x", "z", "z2"))
    times_w = lambda column: list(map(Fraction.__mul__, column, w))  # noqa: E731
    m = fitline.fit("y ~ w | x + x:w ~ z + z:w + z2", (d[start : start + 7] for start in range(0, 30, 7)))
    coef, stderr = exact_two_stages([one, w], [x, times_w(x)], [z, times_w(z), z2], d["y"])
    assert m.digits >= 13
    assert [*m.coef, *m.stderr] == pytest.approx([*coef, *stderr], rel=1e-13)


def test_without_an_intercept():
    d = sample(20)
    m = fitline.fit("y ~ 0 | x ~ z", d)
    coef, stderr = exact_two_stages([], [fractions(d["x"])], [fractions(d["z"])], d["y"])
    assert [*m.coef, *m.stderr] == pytest.approx([*coef, *stderr], rel=1e-13)
    # With one instrument, the second stage fits what the instrument does.
    assert m.r2 == pytest.approx((d["y"] @ d["z"]) ** 2 / (d["y"] @ d["y"]) / (d["z"] @ d["z"]))
    assert "uncentred R²" in str(m)


@pytest.mark.parametrize(
    "options", [{"cov": kind} for kind in ("HC0", "HC1", "HC2", "HC3", "HAC")] + [{"cluster": "g"}]
)
def test_robust_errors_are_those_of_the_second_stage_with_the_models_residuals(options):
    d, options = sample(), {"weights": "weight", **options}
    m, first = fitline.fit("y ~ w | x ~ z + z2", d, **options), fitline.fit("x ~ w + z + z2", d, **options)
    assert [*m.first_stage().coef, *m.first_stage().stderr] == pytest.approx(
        [*first.coef, *first.stderr], rel=1e-12
    )
    assert m.first_stage().predict(d[["w", "z", "z2"]]) == pytest.approx(first.predict(d))
    assert m.first_stage_f == {"x": pytest.approx(first.test("z = 0, z2 = 0").f)}
    # This response has the model's coefficients on the fitted column, and the model's residuals.
    d = d.assign(fitted=first.predict(d), y=d["y"] - m.coef[2] * first.residuals())
    assert m.stderr == pytest.approx(fitline.fit("y ~ w + fitted", d, **options).stderr, rel=1e-11)


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"cluster": "g"}])
@pytest.mark.parametrize("instruments", ["z", "z + z2"])
@pytest.mark.parametrize(("strength", "absorbed"), [(0.05, ""), (0.5, ""), (0.5, "| g")])
def test_anderson_and_rubins_set_is_where_their_test_accepts(options, instruments, strength, absorbed):
    d = sample(strength=strength)
    found = fitline.fit(f"y ~ w {absorbed} | x ~ {instruments}", d, **options).anderson_rubin(0.9)

    def p(value):
        m = fitline.fit(f"y ~ w + {instruments} {absorbed}", d.assign(y=d["y"] - value * d["x"]), **options)
        return m.test(instruments.replace(" +", " = 0,") + " = 0").p

    ends = [end for interval in found for end in interval if np.isfinite(end)]
    assert list(map(p, ends)) == pytest.approx([0.1] * len(ends))
    for value in (-1e4, 0, 2, 3, 1e4):
        assert any(lower < value < upper for lower, upper in found) == (p(value) > 0.1)


def test_weak_instruments_are_said_so():
    assert "weak" not in str(fitline.fit("y ~ w | x ~ z", sample()))
    notes = " ".join(fitline.fit("y ~ w | x ~ z", sample(strength=0.1)).notes)
    assert "instruments are weak" in notes
    assert "Anderson-Rubin 95% interval for 'x'" in notes
    # Each has a strong first stage, but it is the same one.
    d = sample(400).assign(x2=lambda d: d["x"] + d["v"])
    m = fitline.fit("y ~ w | x + x2 ~ z + z2", d)
    assert min(m.first_stage_f.values()) > 10
    assert "Cragg-Donald" in str(m.notes)
    with pytest.raises(FitlineError, match="'x', 'x2'"):
        m.first_stage()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ w | x + v ~ z", "too few instruments: 1 for 2"),
        ("y ~ w | C(g) ~ z", "1 for 7"),
        ("y ~ w | x ~ I(2 * w)", "collinear with the other terms"),
        ("y ~ w | g | x ~ sqrt(g)", "and the fixed effects"),
    ],
)
def test_too_few_instruments_are_refused(formula, message):
    with pytest.raises(DataError, match=message):
        fitline.fit(formula, sample())


def test_an_instrument_that_explains_nothing_is_refused():
    with pytest.raises(DataError, match="explain too little"):
        fitline.fit("y ~ 1 | x ~ z", {"y": [1, 3, 2, 7], "x": [1, 2, 1, 2], "z": [0, 0, 1, 1]})


def test_a_spare_collinear_instrument_changes_nothing():
    with pytest.warns(FitlineWarning, match="adds nothing"):
        m = fitline.fit("y ~ w | x ~ z + I(z - w)", sample())
    assert m.stderr == pytest.approx(fitline.fit("y ~ w | x ~ z", sample()).stderr)
    assert np.isnan(m.sargan.p)


@pytest.mark.parametrize("absorbed", ["", "| g"])
def test_predictions_need_no_instruments_and_all_is_saved(absorbed, tmp_path):
    d = sample(strength=0.3).assign(side=lambda d: np.where(d["z2"] > 0, "left", "right"))
    d.loc[0, "z"] = np.nan
    m = fitline.fit(f"y ~ w {absorbed} | x ~ z + side", d, cluster="g")
    assert (m.n, m.n_dropped) == (79, 1)
    predicted = m.predict(d[["w", "x", "g"]])
    assert m.residuals() == pytest.approx([np.nan, *(d["y"] - predicted)[1:]], nan_ok=True)
    assert np.nansum(m.residuals() ** 2) == pytest.approx(m.sse)
    m.save(tmp_path / "m.json")
    for again in (fitline.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(m))):
        assert (str(again), str(again.first_stage())) == (str(m), str(m.first_stage()))
        assert np.ravel(again.anderson_rubin()) == pytest.approx(np.ravel(m.anderson_rubin()))


@pytest.mark.parametrize("absorbed", ["", "| g"])
def test_dask(absorbed):
    import dask.dataframe as dd

    d = sample()
    m, held = (
        fitline.fit(f"y ~ w {absorbed} | x ~ z + z2", rows, cluster="g") for rows in (dd.from_pandas(d, 3), d)
    )
    assert str(m) == str(held)
