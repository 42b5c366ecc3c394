"""What every kind of model must do, or clearly refuse. A new one joins by a line in `MODELS`."""

import json
import pickle
import sqlite3
from typing import NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import fitline
from fitline import FitlineError
from fitline.cli import main
from fitline.show.figures import headless


class Model(NamedTuple):
    verb: str
    formula: str
    flags: str = ""
    options: dict = {}  # noqa: RUF012
    refuses: str = ""  # the checks below that it answers with a refusal


MODELS = {
    "least squares": Model("fit", "y ~ x + g"),
    "clustered": Model("fit", "y ~ x + z + g", "--cluster k", {"cluster": "k"}, "robust"),
    "known errors": Model("fit", "y ~ x", "--sigma w", {"sigma": "w"}, "weights"),
    "ridge": Model("fit", "y ~ x + g", "--ridge 2", {"ridge": 2}, "intervals robust"),
    "logistic": Model("fit_logistic", "won ~ x + g", "--logistic"),
    "multinomial": Model("fit_logistic", "grade ~ x + g", "--logistic", refuses="diagnostics"),
    "Poisson": Model("fit_glm", "count ~ x + g", "--family poisson", {"family": "poisson"}),
    "gamma": Model("fit_glm", "y ~ x + g", "--family gamma", {"family": "gamma"}),
    "Poisson with fixed effects": Model(
        "fit_glm", "count ~ x | g", "--family poisson", {"family": "poisson"}, "intervals diagnostics"
    ),
    "fixed effects": Model("fit", "y ~ x + z | g", refuses="intervals diagnostics"),
    "instruments": Model("fit", "y ~ g | x ~ z", refuses="diagnostics"),
    "lasso": Model(
        "fit_lasso",
        "y ~ x + z + g",
        "--lasso --penalty 0.05",
        {"penalty": 0.05},
        "intervals robust diagnostics",
    ),
    "curve": Model("fit_curve", "y ~ a + b * x^c", "--curve"),
    "robust": Model("fit_robust", "y ~ x + g", "--robust", refuses="diagnostics"),
    "Huber": Model("fit_robust", "y ~ x + g", "--robust --method huber", {"method": "huber"}, "diagnostics"),
    "quantiles": Model("fit_quantile", "y ~ x + g", "--q 0.3,0.6", {"q": [0.3, 0.6]}, "robust diagnostics"),
    "quantile": Model("fit_quantile", "y ~ x + g", "--q 0.4", {"q": 0.4}, "robust diagnostics"),
}

rng = np.random.default_rng(12)
DATA = pd.DataFrame(
    {"z": rng.uniform(1, 5, 120), "g": np.tile(["a", "b", "c"], 40), "k": np.arange(120) // 8}
)
DATA["x"] = DATA.z + rng.uniform(0, 2, 120)
DATA["y"] = 3 + DATA.x**1.5 + (DATA.g == "b") + rng.normal(0, 0.7, 120)
DATA["w"] = rng.integers(1, 4, 120)
DATA["won"] = (DATA.x + rng.logistic(size=120) > 4).astype(int)
DATA["count"] = rng.poisson(np.exp(0.4 * DATA.x))
DATA["grade"] = pd.cut(DATA.x + rng.logistic(size=120), [-99, 3, 5, 99], labels=["p", "q", "r"]).astype(str)
NEW = DATA[:5]


def fit(model, data=DATA, **options):
    return getattr(fitline, model.verb)(model.formula, data, **model.options, **options)


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param]


@pytest.fixture(scope="module")
def m(model):
    return fit(model)


def answer(model, check, call):
    """The call's result; or None, once it has been refused as the model says."""
    if check not in model.refuses.split():
        return call()
    with pytest.raises(FitlineError):
        call()
    return None


def assert_same(a, b):
    assert (a.names, a.n) == (b.names, b.n)
    assert_allclose([a.coef, a.stderr], [b.coef, b.stderr], rtol=1e-7)


def test_it_prints_and_tabulates(m):
    assert m.table()["name"].to_list() == m.names and m[m.names[-1]].coef == m.coef[-1]
    assert_allclose(np.sqrt(m.cov.diagonal()), m.stderr)
    for text in (str(m), m._repr_html_(), str(fitline.table([m]))):
        assert "120" in text and "nan" not in text.lower()


def test_it_predicts_whole_and_row_by_row(model, m):
    whole = m.predict(NEW)
    assert np.isfinite(whole).all()
    assert_allclose(np.concatenate([m.predict(NEW[row : row + 1]) for row in range(5)]), whole, rtol=1e-12)
    assert_allclose(m.fitted()[:5], whole, rtol=1e-9)
    if (table := answer(model, "intervals", lambda: m.predict_interval(NEW, kind="confidence"))) is not None:
        fits, lower, upper = (table.filter(regex=f"^{name}").to_numpy() for name in ("fit", "lower", "upper"))
        assert_allclose(fits.ravel(), whole.ravel(), rtol=1e-12)
        assert (lower < fits).all() and (fits < upper).all()
        pd.testing.assert_frame_equal(m.predict_interval(NEW[2:3], kind="confidence"), table[2:3])


def test_a_row_with_a_missing_value_is_dropped(model):
    gappy = DATA.assign(x=DATA.x.where(DATA.index != 3))
    m = fit(model, gappy)
    assert_same(m, fit(model, DATA.drop(index=3)))
    assert m.n_dropped == 1 and np.isnan(m.predict(gappy)[3]).all()
    with pytest.raises(FitlineError, match="'x' is missing"):
        fit(model, gappy, missing="raise")


@pytest.mark.filterwarnings("ignore:The dispersion is")  # which weights above 1 do raise
def test_weights_and_counts_act_as_repeated_rows(model):
    repeated = fit(model, DATA.loc[DATA.index.repeat(DATA.w)].reset_index(drop=True))
    if counted := answer(model, "counts", lambda: fit(model, counts="w")):
        assert_same(counted, repeated)
    if weighted := answer(model, "weights", lambda: fit(model, weights="w")):
        assert any("weighted" in note for note in weighted.notes)
        if model.verb != "fit_robust":  # which weighs a residual before it judges it
            assert_allclose(weighted.coef, repeated.coef, rtol=1e-7)


def test_robust_errors_change_only_the_errors(model, m):
    if robust := answer(model, "robust", lambda: fit(model, cov="HC1")):
        assert_allclose(robust.coef, m.coef, rtol=1e-9)
        assert np.isfinite(robust.stderr).all() and not np.allclose(robust.stderr, m.stderr)
        assert_same(pickle.loads(pickle.dumps(robust)), robust)


def test_it_is_saved_whole(m, tmp_path):
    m.save(tmp_path / "m.json")
    loaded = fitline.load(tmp_path / "m.json")
    assert (type(loaded), str(loaded)) == (type(m), str(m))
    assert_allclose(loaded.predict(NEW), m.predict(NEW), rtol=1e-12)


def test_a_file_and_dask_give_the_same_fit(model, m, tmp_path):
    DATA.to_csv(tmp_path / "d.csv", index=False)
    assert_same(fit(model, tmp_path / "d.csv"), m)
    if parted := answer(model, "dask", lambda: fit(model, dd.from_pandas(DATA, npartitions=3))):
        assert_same(parted, m)


def test_the_command_gives_the_same_fit(model, m, tmp_path):
    DATA.to_csv(path := tmp_path / "d.csv", index=False)
    saved = str(tmp_path / "m.json")
    ran = CliRunner().invoke(
        main, ["fit", str(path), model.formula, *model.flags.split(), "--json", "--save", saved]
    )
    assert_allclose([term["coef"] for term in json.loads(ran.stdout)["terms"]], m.coef, rtol=1e-7)
    rows = json.loads(CliRunner().invoke(main, ["predict", saved, str(path), "--json"]).stdout)
    assert_allclose(
        pd.DataFrame(rows[:5]).filter(regex="^fit").to_numpy().ravel(), m.predict(NEW).ravel(), rtol=1e-7
    )


def test_its_effect_is_the_slope_of_its_predictions(m):
    up, down = (m.predict(DATA.assign(x=DATA.x + step)) for step in (1e-4, -1e-4))
    assert_allclose(m.effects().filter(term="x")["estimate"], ((up - down) / 2e-4).mean(axis=0), rtol=1e-6)
    assert m.estimate(f"2 * {m.names[-1]}").row(0)[1:3] == pytest.approx(
        (2 * m.coef[-1], 2 * m.stderr[-1]), nan_ok=True
    )


def test_it_is_scored(model, m):
    if own := answer(model, "scores", lambda: m.score(DATA)):
        held_out = m.cross_validate(3)
        loss = next(name for name in ("log_loss", "pinball", "rmse") if not np.isnan(getattr(own, name)))
        assert held_out.n == own.n == 120 and 0.95 < getattr(held_out, loss) / getattr(own, loss) < 1.3


def test_its_sql_predicts_alike(model, m):
    if sql := answer(model, "sql", m.to_sql):
        with sqlite3.connect(":memory:") as database:
            NEW.to_sql("new", database)
            assert_allclose(
                np.ravel(database.execute(f"SELECT {sql} FROM new").fetchall()),
                m.predict(NEW).ravel(),
                rtol=1e-10,
            )


def test_it_is_drawn_and_reported(model, m, tmp_path):
    with headless():
        assert all(ax.has_data() for ax in np.ravel(m.plot()))
    if (table := answer(model, "diagnostics", m.diagnostics)) is not None:
        assert_allclose(table["residual"], m.residuals(), atol=1e-9)
    m.report(tmp_path / "r.html")
    assert "<img" in (tmp_path / "r.html").read_text()
