"""Absorbed effects against the dummy-variable fit, in exact fractions where the panel is small."""

import json
import pickle
import sqlite3
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from rational import assert_promise, exact_fit, fractions, root

import fitline
from fitline import DataError, FitlineError, FitlineWarning
from fitline.estimators.absorbed import demeaning, preconditioner


def panel(n_workers=12, n_firms=4, n_years=4, seed=0):
    rng = np.random.default_rng(seed)
    n = n_workers * n_years
    d = pd.DataFrame({"worker": np.arange(n) // n_years, "year": 2000 + np.arange(n) % n_years})
    d["firm"] = rng.integers(0, n_firms, n)
    d["x"], d["z"], d["w"] = rng.normal(size=n) + d["worker"] / 3, rng.normal(size=n), rng.uniform(0.1, 9, n)
    d["y"] = d["x"] - d["z"] + np.sin(d["worker"]) + np.cos(d["firm"]) + rng.normal(size=n)
    return d.sample(frac=1, random_state=seed).reset_index(drop=True)


def dummies(d, *factors):
    """As many of the factors' columns as are independent."""
    kept = np.empty((len(d), 0))
    for factor in factors:
        for column in pd.get_dummies(d.groupby(factor.split(":")).ngroup()).to_numpy(float).T:
            if np.linalg.matrix_rank(wider := np.column_stack([kept, column])) > kept.shape[1]:
                kept = wider
    return list(map(fractions, kept.T))


def assert_exact(m, columns, d, factors, weights=None):
    # With the dummy columns first, the fractions stay short until the last steps.
    exact = exact_fit([*dummies(d, *factors), *columns], d["y"], weights)
    assert (m.df_resid, len(m.coef)) == (exact.df, len(columns))
    for j in range(-len(columns), 0):
        assert m.coef[j] == pytest.approx(float(exact.coef[j]), rel=1e-11)
        assert m.stderr[j] == pytest.approx(exact.stderr[j], rel=1e-11)


@pytest.mark.parametrize("factors", ["worker", "year + worker", "worker + firm + year", "worker + firm:year"])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_dummy_variable_fit(factors, weighted):
    d = panel(16, 2)
    weights = d["w"].round(2) * 100 // 1 if weighted else None
    m = fitline.fit(f"y ~ x + z | {factors}", d, weights=weights)
    assert m.names == ["x", "z"]
    assert_exact(m, [fractions(d["x"]), fractions(d["z"])], d, factors.split(" + "), weights)


def test_uncompiled(jit_mode):
    jit_mode("never")
    d = panel()
    assert_exact(
        fitline.fit("y ~ x | worker + firm + year", d), [fractions(d["x"])], d, ["worker", "firm", "year"]
    )


@pytest.mark.parametrize("scale", [1, 1e-150, 1e150])
def test_offsets_and_scales_cost_no_digits(scale):
    d = panel()
    d["x"] += 1e11 * np.sin(d["worker"]) + 1e10 * np.cos(d["year"])
    d["y"] += 1e12 + 1e9 * d["firm"]
    d["z"] += 1e9
    d["y"] *= scale
    m = fitline.fit("y ~ x + z + I(z^2) | worker + firm + year", d)
    z = fractions(d["z"])
    assert_exact(m, [fractions(d["x"]), z, [value**2 for value in z]], d, ["worker", "firm", "year"])


def test_clustered_errors_in_exact_fractions():
    d = panel()
    d["x"] += 1e9 * d["worker"]
    others = dummies(d, "worker", "year")

    def residuals(column):
        exact = exact_fit(others, column)
        return np.array(
            [value - exact.predict(row) for value, *row in zip(fractions(column), *others, strict=True)]
        )

    x, y = residuals(d["x"]), residuals(d["y"])
    scores = x * (y - x * (x @ y) / (x @ x))
    # Effects that are nested in the clusters do not count toward k.
    for cluster, k in [("firm", 1 + len(others)), ("worker", 1 + 4)]:
        sums = [scores[d[cluster] == level].sum() for level in d[cluster].unique()]
        factor = Fraction(len(sums), len(sums) - 1) * Fraction(len(d) - 1, len(d) - k)
        expected = root(factor * sum(total**2 for total in sums) / (x @ x) ** 2)
        assert fitline.fit("y ~ x | worker + year", d, cluster=cluster).stderr == pytest.approx(
            [expected], rel=1e-11
        )


def chain(n_firms, rng):
    """Each firm shares one worker with the next, and has two who stay."""
    firm = np.repeat(np.arange(n_firms), 6) + np.tile([0, 1, 0, 0, 0, 0], n_firms)
    firm[-5] -= 1
    x = rng.normal(size=len(firm)) + firm
    y = x + rng.normal(size=len(firm)) + np.sqrt(firm)
    return pd.DataFrame({"worker": np.arange(len(firm)) // 2, "firm": firm, "x": x, "y": y})


@pytest.mark.parametrize("most_work", [preconditioner.MOST_WORK, 0])
def test_a_long_chain_of_firms(most_work, monkeypatch):
    monkeypatch.setattr(preconditioner, "MOST_WORK", most_work)
    d = chain(5000, np.random.default_rng(0))
    m = fitline.fit("y ~ x | worker + firm", d)
    # Each link is fitted exactly, which leaves the differences within the workers who stay.
    changes = d.groupby("worker").diff().dropna().query("firm == 0")
    assert_promise(m, exact_fit([fractions(changes["x"])], changes["y"]), digits=11)
    assert "one connected set" in str(m.notes)


def test_not_converging_is_an_error(monkeypatch):
    monkeypatch.setattr(preconditioner, "MOST_LINKS", 0)
    monkeypatch.setattr(demeaning, "MOST_STEPS", 20)
    with pytest.raises(FitlineError, match="did not converge"):
        fitline.fit("y ~ x | worker + firm", chain(500, np.random.default_rng(0)))


@pytest.mark.parametrize(
    "factors",
    [
        "worker + firm",
        "worker + year + age",
        "worker + year + half:year + half",
        "half:year + worker + firm:year",
    ],
)
def test_effects_that_cannot_be_told_apart_are_not_counted(factors):
    d = panel(24, 2).assign(half=lambda d: d["worker"] % 2, age=lambda d: d["year"] - d["worker"] % 3)
    d["firm"] += 2 * d["half"]
    assert_exact(fitline.fit(f"y ~ x | {factors}", d), [fractions(d["x"])], d, factors.split(" + "))


def test_a_prediction_across_connected_sets_is_nan():
    d = panel(24, 2).assign(firm=lambda d: d["firm"] + 2 * (d["worker"] % 2))
    m = fitline.fit("y ~ x | worker + firm", d)
    assert "2 connected sets" in str(m.notes)
    assert m.fixed_effects().filter(factor="firm")["effect"].to_numpy()[[0, 2]].tolist() == [0, 0]
    with pytest.warns(FitlineWarning, match="NaN"):
        found = m.predict({"x": 0, "worker": [0, 0, 99, 1], "firm": [1, 2, 0, 3]})
    assert np.isnan(found).tolist() == [False, True, True, False]


def test_singletons_are_dropped_until_none_is_left():
    tail = pd.DataFrame({"worker": [50, 50, 51, 51, 52], "firm": [0, 7, 7, 8, 8], "x": range(5), "y": 1.0})
    d = panel()
    m, plain = (fitline.fit("y ~ x | worker + firm", rows, cov="HC1") for rows in (pd.concat([d, tail]), d))
    assert (m.n, m.n_singletons, m.n_dropped) == (48, 5, 0)
    assert [*m.stderr, m.r2, m.r2_within] == pytest.approx(
        [*plain.stderr, plain.r2, plain.r2_within], rel=1e-12
    )
    assert np.isnan(m.residuals()).sum() == 5
    assert m.effects()["estimate"].to_list() == pytest.approx(m.coef)
    with pytest.raises(DataError, match="fit every row exactly"):
        fitline.fit("y ~ x | worker:year", d)


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"cluster": "firm"}, {"weights": "w"}])
def test_counts_stand_for_repeated_rows(options):
    d = panel().assign(count=np.arange(48) % 3)
    d.loc[2, "worker"] = 99
    m = fitline.fit("y ~ x | worker + year", d, counts="count", **options)
    repeated = fitline.fit("y ~ x | worker + year", d.loc[d.index.repeat(d["count"])], **options)
    assert [m.n, *m.coef, *m.stderr, m.r2] == pytest.approx(
        [repeated.n, *repeated.coef, *repeated.stderr, repeated.r2]
    )


def test_an_absorbed_term_is_nan_by_name():
    d = panel().assign(
        school=lambda d: np.sqrt(d["worker"]), tenure=lambda d: d["year"] * 0.1 + d["worker"] / 7
    )
    d["twin"] = d["x"] + d["school"]
    with pytest.warns(
        FitlineWarning, match="absorb 'school', 'tenure'.*'twin' is collinear with 'x' and the fixed"
    ):
        m = fitline.fit("y ~ school + x + tenure + twin + x:school | worker + year", d)
    plain = fitline.fit("y ~ x + x:school | worker + year", d)
    assert m.coef == pytest.approx([np.nan, plain.coef[0], np.nan, np.nan, plain.coef[1]], nan_ok=True)
    assert m.predict(d) == pytest.approx(plain.predict(d))
    assert m.fixed_effects()["effect"].to_list() == pytest.approx(plain.fixed_effects()["effect"].to_list())
    with pytest.warns(FitlineWarning, match="NaN"):
        assert np.isnan(m.predict(d.assign(tenure=0.5))).all()


@pytest.mark.parametrize("kind", [int, bool])
def test_an_event_study_keeps_its_baseline(kind):
    d = panel().assign(treated=lambda d: (d["worker"] % 2).astype(kind))
    m = fitline.fit("y ~ treated:C(year, base=2001) | worker + year", d)
    means = d.groupby(["year", "treated"])["y"].mean().unstack()
    gaps = means.iloc[:, 1] - means.iloc[:, 0]
    estimated = ~np.isnan(m.coef)
    assert m.coef[estimated] == pytest.approx((gaps - gaps[2001]).drop(2001))
    assert [name[-5:-1] for name in np.array(m.names)[estimated]] == ["2000", "2002", "2003"]


def test_all_that_follows_agrees_with_dummy_columns(tmp_path):
    d = panel().assign(x=lambda d: d["x"] + 1000, worker=lambda d: "w" + d["worker"].astype(str))
    m, full = fitline.fit("y ~ x * z | worker + year", d), fitline.fit("y ~ 0 + worker + C(year) + x * z", d)
    effects = m.fixed_effects()
    assert effects["effect"].to_list() == pytest.approx([*full.coef[:12], 0, *full.coef[12:15]])
    assert effects.row(-1)[:2] == ("year", "2003")
    assert m.residuals() == pytest.approx(full.residuals())
    assert [m.sigma, m.aic, m.test("x = z").p] == pytest.approx([full.sigma, full.aic, full.test("x = z").p])
    assert m.effects()["stderr"].to_list() == pytest.approx(full.effects()["stderr"][-2:].to_list())
    smaller = fitline.fit("y ~ x | worker + year", d), fitline.fit("y ~ 0 + worker + C(year) + x", d)
    assert fitline.compare(smaller[0], m).p == pytest.approx(fitline.compare(smaller[1], full).p)
    m.save(tmp_path / "m.json")
    for again in (fitline.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(m))):
        assert str(again) == str(m)
        assert again.predict(d) == pytest.approx(full.predict(d))
    with sqlite3.connect(":memory:") as database:
        d.to_sql("d", database)
        assert np.ravel(database.execute(f"select {m.to_sql()} from d").fetchall()) == pytest.approx(
            full.predict(d)
        )


def test_effects_alone():
    d = panel()
    m, full = (
        fitline.fit("y ~ 1 | worker + year", d, cluster="firm"),
        fitline.fit("y ~ C(worker) + C(year)", d),
    )
    assert (m.names, m.r2) == ([], pytest.approx(full.r2))
    assert str(pickle.loads(pickle.dumps(m))).startswith("y = effect(worker) + effect(year)")


@pytest.mark.parametrize("factors", ["worker", "worker:half", "worker + firm"])
def test_the_container_changes_no_number(factors, tmp_path):
    import dask.dataframe as dd

    d = panel(40).assign(half=lambda d: d["year"] // 2, x=lambda d: d["x"] + 1e9 * d["worker"])
    d["worker"] = d["worker"].astype(float)
    d.loc[:5, "z"], d.loc[6:8, "worker"], d.loc[9, "w"] = np.nan, [90, 91, np.nan], 0
    d["team"] = d["worker"] // 3
    for start in range(0, 160, 40):
        d[start : start + 40].to_csv(tmp_path / f"{start:03}.csv", index=False)
    chunks = (d[start : start + 7] for start in range(0, 160, 7))
    for data, cluster in [
        (tmp_path / "*.csv", "team"),
        (dd.from_pandas(d, 3), ["firm", "year"]),
        (chunks, None),
    ]:
        m, held = (
            fitline.fit(f"y ~ x + z | {factors}", rows, weights="w", cluster=cluster) for rows in (data, d)
        )
        assert (m.n, m.n_singletons, m.n_dropped) == (held.n, held.n_singletons, held.n_dropped)
        assert [*m.coef, *m.stderr, m.r2, m.aic] == pytest.approx(
            [*held.coef, *held.stderr, held.r2, held.aic], rel=1e-11
        )
        assert m.fixed_effects()["level"].equals(held.fixed_effects()["level"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: fitline.fit("y ~ x | worker", d, cov="HC3"), "leverage"),
        (lambda d: fitline.fit("y ~ x | worker", d, ridge=1), "single least-squares"),
        (lambda d: fitline.fit("y ~ x | worker", d).predict_interval(d), "no intervals"),
        (lambda d: fitline.fit("y ~ x | worker", d).intercept, "fixed_effects"),
        (lambda d: fitline.fit("y ~ x | worker", d).diagnostics(), "not available"),
        (lambda d: fitline.fit("y ~ C(year) | worker", d).means("year"), "not available"),
        (
            lambda d: fitline.compare(fitline.fit("y ~ x | firm", d), fitline.fit("y ~ x + z | year", d)),
            "same effects",
        ),
    ],
)
def test_what_is_refused(call, message):
    with pytest.raises(FitlineError, match=message):
        call(panel())


@pytest.mark.parametrize("n_firms", [2100, 5000])
def test_a_large_factor_is_refused_with_its_absorbed_form(n_firms):
    d = panel(2 * n_firms, n_years=2).assign(firm=lambda d: d["worker"] // 2)
    with pytest.raises(DataError, match=r'"y ~ x \+ C\(year\) \| firm"'):
        fitline.fit("y ~ x + C(firm) + C(year)", d)


@pytest.mark.parametrize(("key", "value"), [("rank", 1000), ("sizes", [3]), ("mix", [1]), ("factors", [])])
def test_a_damaged_file_is_refused(key, value, tmp_path):
    fitline.fit("y ~ x | worker", panel()).save(path := tmp_path / "m.json")
    document = json.loads(path.read_text())
    document["absorbed"][key] = value
    path.write_text(json.dumps(document))
    with pytest.raises(fitline.ModelFileError):
        fitline.load(path)
