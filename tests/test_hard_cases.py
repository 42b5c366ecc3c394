"""Small inputs on which other tools go wrong, and tables as people save them."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest

import fitline

HERE = Path(__file__).parent
CASES = [case for case in json.loads((HERE / "hard.json").read_text()) if case["job"] != "rolling"]
FILES = json.loads((HERE / "sources" / "files" / "expected.json").read_text(encoding="utf-8"))


def run(case):
    data = {}
    for name, values in case["data"].items():
        numbers = [float(value) if value in ("nan", "inf") else value for value in values]
        data[name] = np.array(numbers, dtype=case.get("dtype", {}).get(name))
    if case["job"] == "line":
        return fitline.fit(data["x"], data["y"], weights=data.get(case.get("weights")))
    return (fitline.fit if case["job"] == "formula" else fitline.fit_logistic)(case["formula"], data)


@pytest.mark.parametrize("mode", ["always", "never"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_hard_case(case, mode, jit_mode):
    jit_mode(mode)
    expect = case["expect"]
    if "refuse" in expect:
        with pytest.raises(fitline.FitlineError) as refusal:
            run(case)
        assert all(word in str(refusal.value) for word in expect["refuse"])
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        m = run(case)
    assert [str(w.message) for w in caught] == [
        "'c' is collinear with 'a', 'b', so its coefficient is NaN."
    ] * ("nan" in expect["coef"])
    np.testing.assert_allclose(m.coef, np.array(expect["coef"], float), rtol=1e-13)
    np.testing.assert_allclose(
        m.stderr, np.array(expect["se"], float), rtol=1e-10 if case["job"] == "logistic" else 1e-13
    )
    if "r2" in expect:
        np.testing.assert_allclose(m.r2, float(expect["r2"]), rtol=1e-13)
    if "predict" in case:
        np.testing.assert_allclose(m.predict(case["predict"]), expect["predictions"], rtol=1e-13)


@pytest.mark.parametrize("name", FILES)
def test_file_as_saved(name):
    expect, path = FILES[name], HERE / "sources" / "files" / name
    if "refuse" in expect:
        with pytest.raises(fitline.FitlineError) as refusal:
            fitline.fit(expect["formula"], path)
        assert all(word in str(refusal.value) for word in expect["refuse"])
    else:
        m = fitline.fit(expect["formula"], path)
        assert m.n == expect["n"]
        np.testing.assert_allclose(m.coef, expect["coef"], rtol=1e-12)
