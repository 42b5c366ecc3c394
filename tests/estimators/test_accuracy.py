"""The accuracy promise, against NIST's certified values and exact fractions."""

import json
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rational import assert_promise, design, exact_fit, fractions, root

import fitline

NIST = Path(__file__).parents[3] / "shared" / "nist"
NIST_SETS = [
    "Norris",
    "Pontius",
    "NoInt1",
    "NoInt2",
    "Filip",
    "Longley",
    *(f"Wampler{i}" for i in range(1, 6)),
]


@pytest.mark.skipif(not NIST.exists(), reason="NIST's data sets are not in ../shared/nist")
@pytest.mark.parametrize("mode", ["always", "never"])
@pytest.mark.parametrize("name", NIST_SETS)
def test_nist(name, mode, jit_mode):
    jit_mode(mode)
    certified = json.loads((NIST / "certified.json").read_text())[name]
    right = f"poly(x, {certified['degree']})" if certified["degree"] else "."
    m = fitline.fit(f"y ~ {int(certified['intercept'])} + {right}", NIST / f"{name}.csv")
    ours = [*m.coef, *m.stderr, m.sigma, m.r2]
    theirs = [*certified["coef"], *certified["se"], certified["residual_sd"], certified["r2"]]
    for value, text in zip(ours, theirs, strict=True):
        assert abs(Fraction(value) - Fraction(text)) <= Fraction("1e-13") * (abs(Fraction(text)) or 1)
    assert m.digits >= 13


@st.composite
def problems(draw, sizes=(8, 40, 700)):
    """Columns with their own offsets and scales, which may be nearly collinear and may fit almost exactly."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, width = draw(st.sampled_from(sizes)), draw(st.integers(1, 4))
    x = rng.normal(size=(n, width))
    gap = draw(st.sampled_from([1, 1, 1e-4, 1e-8, 1e-11])) if width > 1 else 1
    x[:, -1] = x[:, -1] * gap + (x[:, 0] if width > 1 else 0)
    if draw(st.booleans()):
        x = x[np.argsort(x[:, 0])]
    # Offsets stop short of where rounding the stored values would make the columns collinear.
    offsets = [
        offset for offset in (0, 3, 1e3, 1e9, 1e15) if offset * 1e-15 <= gap * 0.11 or gap == 1 == width
    ]
    x = x * 10 + [draw(st.sampled_from(offsets)) for _ in range(width)]
    if gap == 1 and draw(st.booleans()):
        x[0] = rng.normal(size=width) * draw(st.sampled_from([1, 1e8]))
    noise = draw(st.sampled_from([1, 1, 1e-7, 1e-12, 0]))
    y = (
        (x - x[-1]) @ rng.integers(0, 4, width)
        + noise * rng.normal(size=n)
        + draw(st.sampled_from([0, 7, 1e9]))
    )
    scale = draw(st.sampled_from([1, 1, 1e-170, 1e170]))
    x *= [scale * draw(st.sampled_from([1, 1, 1e-30, 1e30])) for _ in range(width)]
    weights = draw(st.sampled_from([None, None, 1, 1e-80, 1e80]))
    return x, y * scale, weights and weights * np.exp(3 * rng.normal(size=n))


@settings(max_examples=400)
@given(problems())
def test_the_promise_holds(problem):
    x, y, weights = problem
    m = fitline.fit(x, y, weights=weights)
    assert_promise(m, exact_fit(design(x), y, weights))
    assert m.digits >= 13


def pieces(x, y, weights, cuts):
    for start, stop in pairwise([0, *sorted(cut * len(y) // 100 for cut in cuts), len(y)]):
        table = {f"x{j}": column[start:stop] for j, column in enumerate(x.T)} | {"y": y[start:stop]}
        yield table if weights is None else table | {"w": weights[start:stop]}


@settings(max_examples=200)
@given(problems(), st.lists(st.integers(0, 100), max_size=6))
def test_the_promise_holds_for_any_split_into_batches(problem, cuts):
    x, y, weights = problem
    batches, exact = list(pieces(x, y, weights, cuts)), exact_fit(design(x), y, weights)
    options = {} if weights is None else {"weights": "w"}
    assert_promise(fitline.fit("y ~ .", batches, **options), exact)


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@settings(max_examples=200)
@given(problems(), st.lists(st.integers(0, 100), max_size=6))
def test_a_stream_says_how_many_digits_hold(problem, cuts):
    x, y, weights = problem
    m = fitline.fit("y ~ .", pieces(x, y, weights, cuts), **({} if weights is None else {"weights": "w"}))
    assert (m.digits < 13) == any("digits" in note for note in m.notes)
    if m.digits:
        assert_promise(m, exact_fit(design(x), y, weights), min(m.digits, 13))


@settings(max_examples=150)
@given(problems(sizes=(40, 700)))
def test_merged_and_updated_fits_keep_the_digits_that_they_claim(problem):
    x, y, weights = problem
    weights = np.ones(len(y)) if weights is None else weights
    a, b = slice(len(y) // 2), slice(len(y) // 2, None)
    first = fitline.fit(x[a], y[a], weights=weights[a])
    merged = fitline.merge([first, fitline.fit(x[b], y[b], weights=weights[b])])
    for m in (merged, first.update(x[b], y[b], weights=weights[b])):
        if m.digits:
            assert_promise(m, exact_fit(design(x), y, weights), min(m.digits, 13))


@pytest.mark.parametrize("gap", [1, 1e-9])
def test_a_nearly_exact_fit_keeps_13_digits_through_merge_and_update(gap):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(90, 2)) @ [[1, 1], [0, gap]] + np.arange(90)[:, None] + 1000
    y = x @ [2, 3] + 1e-10 * rng.normal(size=90)
    parts = [fitline.fit(x[i : i + 30], y[i : i + 30]) for i in (0, 30, 60)]
    for m in (fitline.merge(parts), parts[0].update(x[30:], y[30:])):
        assert m.digits >= 13
        assert_promise(m, exact_fit(design(x), y))


@settings(max_examples=80)
@given(
    st.integers(0, 2**32),
    st.integers(2, 8),
    st.sampled_from([0, 2000, 1.8e9]),
    st.sampled_from([1, 1e-25, 1e20]),
    st.sampled_from([1, 1e-11]),
    st.lists(st.integers(0, 100), max_size=4),
)
def test_polynomials_far_from_zero(seed, degree, offset, scale, noise, cuts):
    rng = np.random.default_rng(seed)
    t = np.sort(rng.uniform(0, 20, 60))
    x, y = (t + offset) * scale, np.polyval(rng.normal(size=degree + 1), t / 10) + noise * rng.normal(size=60)
    m = fitline.fit(f"y ~ poly(x0, {degree})", list(pieces(x[:, None], y, None, cuts)))
    assert_promise(m, exact_fit(design(x, degree), y))


@pytest.mark.parametrize("threads", ["1", "2"])
@pytest.mark.parametrize(("offset", "gap", "noise"), [(0, 1, 1), (1e15, 1, 1), (1e3, 1e-7, 1e-9)])
def test_many_rows_on_several_threads(threads, offset, gap, noise, monkeypatch):
    monkeypatch.setenv("FITLINE_THREADS", threads)
    rng, repeats = np.random.default_rng(1), 300
    x = np.sort(rng.normal(size=(2003, 3)) * 50, axis=0) @ [[1, 0, 1], [0, 1, 0], [0, 0, gap]] + offset
    y = (x - offset) @ [1, 0, 2] + noise * rng.normal(size=len(x))
    # Repeated rows make the sums' rounding errors line up, and keep the exact answer cheap.
    exact = exact_fit(design(x), y, np.full(len(y), repeats))
    exact.df = repeats * len(y) - 4
    assert_promise(fitline.fit(np.repeat(x, repeats, axis=0), np.repeat(y, repeats)), exact)
    assert_promise(fitline.fit(x, y, counts=np.full(len(y), repeats)), exact)


@pytest.mark.parametrize("width", [2, 3, 4, 5, 22, 23, 27])
def test_every_shape_of_block(width):
    rng = np.random.default_rng(width)
    x, y = rng.integers(-9, 9, size=(600, width)) + 0.25, rng.normal(size=600)
    assert_promise(fitline.fit(x, y), exact_fit(design(x), y))


def test_a_wild_row_that_the_sample_misses():
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=500) * 1e-100, rng.normal(size=500)
    x[7] = 1e100
    assert_promise(fitline.fit(x, y), exact_fit(design(x), y))


def test_a_model_with_a_gap_in_its_powers_is_not_shifted():
    x = np.arange(2000.0, 2020)
    y = np.sin(x)
    ones, first, _, third = design(x, 3)
    assert_promise(fitline.fit("y ~ x + I(x^3)", {"x": x, "y": y}), exact_fit([ones, first, third], y))
    assert_promise(fitline.fit(x, y, degree=3, intercept=False), exact_fit(design(x, 3, False), y))


@pytest.mark.parametrize(
    "formula",
    [
        "x * g",
        "g + x:g",
        "0 + g + x",
        "0 + g + x:g",
        "x * z",
        "g * h * x",
        "0 + g:h + x",
        "g * poly(x, 2)",
        "x:g",
    ],
)
def test_factors_and_interactions_far_from_zero(formula):
    rng = np.random.default_rng(3)
    data = {"x": rng.normal(size=150) + 1e6, "z": rng.normal(size=150) - 1e5, "y": rng.normal(size=150)}
    data |= {"g": rng.choice(list("cab"), 150), "h": rng.choice(list("qp"), 150)}

    def part(text):
        if "[" in text:
            return fractions(data[text[0]] == text[2:-1])
        return (
            [Fraction(1)] * 150
            if text == "Intercept"
            else [v ** int(text[2:] or 1) for v in fractions(data[text[0]])]
        )

    batches = [{name: values[i : i + 7] for name, values in data.items()} for i in range(0, 150, 7)]
    for m in (fitline.fit(f"y ~ {formula}", data), fitline.fit(f"y ~ {formula}", batches)):
        columns = [np.prod([part(text) for text in name.split(":")], axis=0).tolist() for name in m.names]
        assert_promise(m, exact_fit(columns, data["y"]))


def test_a_quintic_in_years_predicts_to_13_digits_also_when_loaded(tmp_path):
    years = np.arange(1995, 2026)
    y = np.cos(years / 5) * 10 + np.sin(years * 7.0)
    exact, new = exact_fit(design(years, 5), y), [1990, 2003.5, 2030]
    rows = [[Fraction(year) ** power for power in range(6)] for year in new]
    m = fitline.fit(years, y, degree=5)
    m.save(tmp_path / "m.json")
    for fit in (m, fitline.load(tmp_path / "m.json")):
        np.testing.assert_allclose(fit.predict(new), [float(exact.predict(row)) for row in rows], rtol=1e-13)
        found, t = fit.predict_interval(new, kind="confidence"), 2.0595385527532977  # R: qt(0.975, 25)
        reach = [t * root(exact.variance_of_mean(row)) for row in rows]
        np.testing.assert_allclose((found["upper"] - found["lower"]) / 2, reach, rtol=1e-13)
        assert found["extrapolated"].to_list() == [True, False, True]


@pytest.mark.parametrize("unit", ["ns", "us", "s", "D"])
def test_dates_are_days_whatever_their_unit(unit):
    ticks = np.datetime64("2026-03-01", unit) + np.array([0, 100, 300, 400, 900, 1001]).astype(f"m8[{unit}]")
    y = [3.25, 4.5, 4.0, 6.75, 7.5, 7.25]
    per_day = int(np.timedelta64(1, "D") / np.timedelta64(1, unit))
    days = [Fraction(tick, per_day) for tick in ticks.view(np.int64).tolist()]
    m = fitline.fit(ticks, y)
    assert_promise(m, exact_fit([[Fraction(1)] * 6, days], y))
    assert "per day" in str(m)
