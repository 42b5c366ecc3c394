"""`fit_groups(using=...)`: each row of the table is the verb's own fit to that group."""

import numpy as np
import polars as pl
import pytest
from many_checks import assert_same_tables, estimates

import fitline
from fitline.many import each_group


def table(n=240):
    random = np.random.default_rng(0)
    x = random.normal(size=n)
    return pl.DataFrame({
        "g": random.choice(["b", "a", "c"], n), "x": np.where(random.random(n) < 0.05, np.nan, x),
        "kind": random.choice(["p", "q", "r"], n), "y": x + random.normal(size=n),
        "won": np.where(x + random.logistic(size=n) > 0, "yes", "no"), "w": random.random(n) + 0.5,
        "firm": random.integers(0, 15, n),
    })  # fmt: skip


@pytest.mark.parametrize(
    ("verb", "formula", "options"),
    [
        ("fit", "y ~ x + kind", {"ridge": 2.0}),
        ("fit", "y ~ x", {"weights": "1/w^2", "where": "firm > 2", "cov": "HC3"}),
        ("fit_logistic", "won ~ x + kind", {"cluster": "firm"}),
        ("fit_logistic", "won ~ x", {"firth": True}),
    ],
)
def test_each_group_equals_the_verb_on_its_rows(verb, formula, options, tmp_path):
    data, verb = table(), getattr(fitline, verb)
    fits = fitline.fit_groups(formula, data, by="g", using=verb, p_values=True, **options)
    assert fits["g"].to_list() == ["a", "b", "c"]
    for row in fits.rows(named=True):
        m = verb(formula, data.filter(g=row["g"]), **options)
        own = estimates(row)
        assert (own.names, row["n"], row["status"]) == (m.names, m.n, "ok")
        p = [row[f"p_{name}"] for name in m.names]
        np.testing.assert_allclose([own.coef, own.stderr, p], [m.coef, m.stderr, m.p], rtol=1e-12)
    for part, rows in enumerate([data[:100], data[100:]]):
        rows.write_csv(tmp_path / f"{part}.csv")
    read = fitline.fit_groups(formula, tmp_path / "*.csv", by="g", using=verb, p_values=True, **options)
    assert_same_tables(read.drop("^(t|p)_.*$"), fits.drop("^(t|p)_.*$"))


def test_a_plate_of_curves_with_a_bad_well():
    random, dose = np.random.default_rng(1), np.tile([0.0, 0.1, 0.3, 1, 3, 10, 30, 100], 6)
    well = np.repeat(["A1", "A2", "A3"], 16)
    od = np.where(well == "A2", 0.5, 2 * dose / (dose + 3) + random.normal(size=48) / 50)
    plate = pl.DataFrame({"well": well, "dose": dose, "od": od})
    fits = fitline.fit_groups("od ~ logistic4(dose)", plate, by="well", using=fitline.fit_curve)
    assert (fits["status"] == "ok").to_list() == [True, False, True]
    m, own = fitline.fit_curve("od ~ logistic4(dose)", plate[32:]), estimates(fits.row(2, named=True))
    np.testing.assert_allclose([own.coef, own.stderr], [m.coef, m.stderr], rtol=1e-6)


def test_least_squares_gives_the_usual_table():
    data = table().drop("won")
    data = data.filter(
        ~((pl.col("g") == "a") & (pl.col("kind") == "p") | (pl.col("g") == "b") & (pl.col("kind") == "q"))
    )
    options = {"by": "g", "weights": data["w"].to_numpy(), "cluster": ["firm", np.arange(len(data)) % 9]}
    usual = fitline.fit_groups("y ~ .", data, **options)
    assert usual["status"].to_list() == ["no baseline", "missing level", "ok"]
    ours = fitline.fit_groups("y ~ .", data, using=fitline.fit, **options)
    assert ours.schema == usual.schema
    assert ours["status"].equals(usual["status"])
    np.testing.assert_allclose(ours.drop("g", "status"), usual.drop("g", "status"), rtol=1e-9)


def test_arrays_and_residuals():
    data = table().to_pandas().set_axis(range(480, 0, -2))
    arguments, by = (data[["x", "w"]], data["y"]), data["g"]
    usual = fitline.fit_groups(*arguments, by=by, residual=True)
    ours = fitline.fit_groups(*arguments, by=by, residual=True, using=fitline.fit)
    assert ours.index.equals(data.index)
    np.testing.assert_allclose(ours["residual"], usual["residual"], atol=1e-13)


def test_a_bad_group_gets_a_status():
    data = table().with_columns(
        won=pl.when(g="a").then(pl.lit("no"))
        .when(g="b").then(pl.when(pl.col("x") > 0).then(pl.lit("yes")).otherwise(pl.lit("no")))
        .otherwise("won")
    )  # fmt: skip
    fits = fitline.fit_groups("won ~ x", data, by="g", using=fitline.fit_logistic)
    constant, separated, good = fits["status"]
    assert (constant[:7], good) == ("failed:", "ok")
    assert "separated" in separated
    assert fits["coef_x"].is_nan().to_list() == [True, True, False]


def test_groups_with_other_outcomes_are_not_set_side_by_side():
    data = table().with_columns(won=pl.when(g="a", won="no").then(pl.lit("zero")).otherwise("won"))
    fits = fitline.fit_groups("won ~ x", data, by="g", using=fitline.fit_logistic)
    assert set(fits["status"]) == {"missing level"}
    assert fits["coef_x"].is_nan().all()


def test_a_verb_may_fit_some_groups_at_once(monkeypatch):
    def all_at_once(formula, rows, edges):
        y = next(rows.batches({"y": "number"})).columns["y"].values
        n, blank = np.diff(edges), np.full(3, np.nan)
        means = np.add.reduceat(y, edges[:-1])[:, None] / n[:, None]
        return each_group.GroupResults(
            ["Intercept"], means, blank[:, None], n, n - 1, blank, blank, np.arange(3) != 1
        )

    monkeypatch.setitem(each_group.ALL_AT_ONCE, fitline.fit, all_at_once)
    fits = fitline.fit_groups("y ~ 1", table(), by="g", using=fitline.fit)
    np.testing.assert_allclose(fits["coef_Intercept"], table().group_by("g").agg(pl.mean("y")).sort("g")["y"])
    assert fits["se_Intercept"].is_nan().to_list() == [True, False, True]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("won ~ x", {"using": "logistic"}, "using must be a verb"),
        ("won ~ x", {"using": fitline.fit_many}, "using must be a verb"),
        ("won ~ x", {"window": 3}, "window= cannot be used here"),
        ("won ~ nothing", {}, "nothing"),
        ("won ~ x", {"missing": "raise"}, "'x' is missing in row"),
        ("won ~ x", {"weights": [1, 2]}, "has 2 values"),
        ("y ~ x", {}, "No group could be fitted"),
    ],
)
def test_what_is_no_groups_fault_is_refused(formula, options, message):
    with pytest.raises(fitline.FitlineError, match=message):
        fitline.fit_groups(formula, table(), by="g", **{"using": fitline.fit_logistic, **options})


def test_na_applies_to_keys_and_to_a_matrix_of_responses():
    data = {"g": list("aaa???"), "x": [1, 2, 4] * 2, "y": [1, 3, 2, 5, -9, 4]}
    assert fitline.fit_groups("y ~ x", data, by="g", na=["?"])["g"].to_list() == ["a", None]
    assert fitline.fit_many(data["x"], np.array([data["y"], data["x"]]).T, na=[-9])["n"].to_list() == [5, 6]


def test_where_selects_the_keys_and_responses_too():
    data = table().with_columns(t=pl.int_range(240))
    keep = (data["firm"] > 4).to_numpy()
    some = data.filter(keep)
    for verb, options in [(fitline.fit_groups, {}), (fitline.fit_rolling, {"window": 30, "on": "t"})]:
        assert_same_tables(
            verb("y ~ x", data, by="g", where="firm > 4", **options), verb("y ~ x", some, by="g", **options)
        )
    ys = data.select("y", "w").to_numpy()
    assert_same_tables(fitline.fit_many(data["x"], ys, where=keep), fitline.fit_many(some["x"], ys[keep]))


def test_a_stored_categorical_key_keeps_its_order(tmp_path):
    order, x = ["low", "mid", "high"], np.arange(12.0)
    keys = pl.Series(["high", None, "low", "mid"] * 3, dtype=pl.Enum(order))
    pl.DataFrame({"g": keys, "x": x, "y": x * np.tile([3, 4, 1, 2], 3)}).write_parquet(tmp_path / "d.parquet")
    for using in (None, fitline.fit):
        table = fitline.fit_groups("y ~ x", tmp_path / "d.parquet", by="g", using=using)
        assert table["g"].to_list() == [*order, None]
        assert table["coef_x"].to_list() == pytest.approx([1, 2, 3, 4])


def test_other_verbs_equal_their_own_fits_and_still_warn():
    random = np.random.default_rng(0)
    data = pl.DataFrame({"g": [0, 1] * 40, "x": random.normal(size=80), "y": random.geometric(0.05, 80)})
    verbs = {
        fitline.fit_robust: {},
        fitline.fit_quantile: {"q": [0.3, 0.7]},
        fitline.fit_glm: {"family": "gamma"},
    }
    for verb, options in verbs.items():
        row = fitline.fit_groups("y ~ x", data, by="g", using=verb, **options).row(1, named=True)
        m = verb("y ~ x", data.filter(g=1), **options)
        assert [row[f"coef_{name}"] for name in m.names] == pytest.approx(m.coef)
        assert [row[f"se_{name}"] for name in m.names] == pytest.approx(m.stderr)
    with pytest.warns(fitline.FitlineWarning, match="2 of 2 groups.*overdispersion"):
        fitline.fit_groups("y ~ x", data, by="g", using=fitline.fit_glm)
    with pytest.raises(fitline.FitlineError, match="one for each quantile"):
        fitline.fit_groups("y ~ x", data, by="g", using=fitline.fit_quantile, q=[0.3, 0.7], residual=True)
