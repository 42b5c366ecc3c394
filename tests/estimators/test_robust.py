import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference.robust import cases, data_of, first_case, options_of

from fitline import FitlineError, FitlineWarning, fit, fit_robust
from fitline.estimators import held_rows
from fitline.models.saving import from_document, to_document

STARS, LIGHT = data_of(first_case("mm")), "log.light ~ log.Te"
METHODS = pytest.mark.parametrize("method", ["mm", "huber"])


def line(n=120, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.integers(0, 800, n) / 8, rng.standard_normal(n)
    return pd.DataFrame({"x": x, "z": z, "y": np.round((2 + x / 2 + z + rng.standard_t(3, n)) * 1024) / 1024})


def assert_as_in_r(m, case):
    assert_allclose([*m.coef, *m.stderr, m.scale], [*case["coef"], *case["stderr"], case["scale"]], rtol=1e-8)


@cases("mm")
def test_mm_is_lmrob(case):
    m = fit_robust(case["formula"], data_of(case), **options_of(case))
    assert_as_in_r(m, case)
    assert m.set_aside.tolist() == case["set_aside"]
    assert_allclose(m.robustness_weights()[:3], case["first_weights"], atol=1e-8)


@cases("huber")
def test_huber_is_rlm(case):
    asked = case["formula"], data_of(case)
    assert_as_in_r(fit_robust(*asked, method="huber", **options_of(case)), case)
    if "HC0" in case:
        assert_allclose(fit_robust(*asked, method="huber", cov="HC0").stderr, case["HC0"], rtol=1e-8)
        assert_allclose(fit_robust(*asked, method="huber", cluster="k").stderr, case["clustered"], rtol=1e-8)


def test_check_points_from_the_wrong_sign_to_the_right_one():
    plain, m = fit(LIGHT, STARS), fit_robust(LIGHT, STARS)
    assert plain.slope < 0 < m.slope and m.least_squares().slope == pytest.approx(plain.slope)
    giants = "row 10, row 19, row 29, row 33 (counting from 0)"
    (finding,) = (found for found in plain.check() if "fit_robust" in found.message)
    assert finding.verdict == "problem" and giants in finding.message and giants in m.notes[1]


def test_rows_are_named_by_their_lines_in_a_file_with_gaps(tmp_path):
    pd.concat([STARS[:1].assign(**{"log.Te": np.nan}), STARS]).to_csv(path := tmp_path / "s.csv", index=False)
    m = fit_robust(LIGHT, path)
    assert m.set_aside.tolist() == [11, 20, 30, 34] and "line 13 " in " ".join(m.notes)
    assert np.flatnonzero(m.robustness_weights() == 0).tolist() == [11, 20, 30, 34]
    assert pickle.loads(pickle.dumps(m)).set_aside.tolist() == [11, 20, 30, 34]


@METHODS
def test_offsets_and_units_change_nothing(method):
    data = line()
    moved = data.assign(x=data.x + 1e9, z=data.z * 1e150, y=(data.y + 1e9) * 2.0**-300)
    assert_allclose(*(fit_robust("y ~ x + z", d, method=method).t[1:] for d in (data, moved)), rtol=1e-9)


@pytest.mark.parametrize(("method", "column"), [("mm", "x"), ("mm", "y"), ("huber", "y")])
def test_how_wild_an_outlier_is_makes_no_difference(method, column):
    def fitted(value):
        data = line()
        data.loc[[0, 5, 9], column] = value
        m = fit_robust("y ~ x + z", data, method=method)
        assert {0, 5, 9} <= set(m.set_aside)
        return [m.coef, m.stderr]

    assert_allclose([fitted(1e12), fitted(1e300)], [fitted(9999)] * 2, rtol=1e-8)


def test_many_rows_with_a_rare_level_and_two_fifths_bad():
    data = line(20_000).assign(g=["a"] * 19_995 + ["b"] * 5)
    data.loc[:7999, ["z", "y"]] = np.random.default_rng(1).normal([10, -60], 0.5, (8000, 2))
    m = fit_robust("y ~ x + z + g", data)
    assert (np.abs(m.coef - [2, 0.5, 1, 0]) < 4 * m.stderr).all() and set(range(8000)) <= set(m.set_aside)
    assert_allclose(fit_robust("y ~ x + z + g", data, seed=1).coef, m.coef, rtol=1e-7)


@METHODS
def test_a_line_through_most_rows_has_no_errors(method):
    x = np.arange(20.0)
    with pytest.warns(FitlineWarning, match="the scale is 0"):
        m = fit_robust(x, np.where(x == 7, 50, 3 + 0.1 * x), method=method)
    assert_allclose(m.coef, [3, 0.1], rtol=1e-9)
    assert m.scale == 0 and m.set_aside.tolist() == [7] and np.isnan(m.stderr).all()


def test_a_level_that_rests_on_one_row_has_no_error():
    data = line().assign(g=["b"] * 2 + ["a"] * 118)
    data.loc[0, "y"] = 1000
    m = fit_robust("y ~ x + g", data)
    assert np.isnan(m.stderr).tolist() == [False, False, True] and "'g[b]' are NaN" in m.notes[-1]


def test_a_saved_fit_without_its_variance_is_refused():
    document = to_document(fit_robust(LIGHT, STARS).result)
    document["estimates"]["variance"] = None
    with pytest.raises(FitlineError, match="variance must be"):
        from_document(document)


def test_refusals(monkeypatch):
    with pytest.raises(FitlineError, match="more rows than terms"):
        fit_robust([1, 2], [3, 5])
    with pytest.raises(FitlineError, match="no random choices"):
        fit_robust(LIGHT, STARS, method="huber", seed=1)
    with pytest.raises(FitlineError, match="stream"):
        fit_robust(LIGHT, iter([STARS, STARS]))
    monkeypatch.setattr(held_rows, "MOST_CELLS", 100)
    with pytest.raises(FitlineError, match="must hold all its rows in memory"):
        fit_robust(LIGHT, STARS)
