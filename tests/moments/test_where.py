"""`where=` gives what the selected rows give alone, for every verb and kind of data."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from reference.terms import table

import fitline
from fitline.errors import DataError, FitlineError

DATA = table("carData/Salaries").rename(columns={"yrs.service": "years", "yrs.since.phd": "age"})
WHERE = 'rank != "AsstProf" and years > 5'
KEPT = (DATA["rank"] != "AsstProf") & (DATA.years > 5)
FORMULA = "salary ~ rank + ns(age, 2)"


@pytest.mark.parametrize("kind", ["pandas", "lazy", "parts", "dask", "file"])
def test_every_kind_of_data(kind, tmp_path):
    DATA.to_csv(tmp_path / "d.csv", index=False)
    data = {
        "pandas": DATA,
        "lazy": pl.from_pandas(DATA).lazy(),
        "parts": [DATA[:2], DATA[2:3], DATA[3:]],
        "dask": dd.from_pandas(DATA, 3),
        "file": tmp_path / "d.csv",
    }[kind]
    m, alone = fitline.fit(FORMULA, data, where=WHERE, cov="HC3"), fitline.fit(FORMULA, DATA[KEPT], cov="HC3")
    assert (m.names, m.n, m.n_dropped) == (alone.names, alone.n, 0)
    np.testing.assert_allclose([m.coef, m.stderr], [alone.coef, alone.stderr], rtol=1e-11)
    np.testing.assert_allclose(m.residuals(), alone.residuals(), rtol=1e-9)


@pytest.mark.parametrize(
    "verb",
    [
        lambda d, **o: fitline.fit("salary ~ age", d, weights=d.age.to_numpy(), **o).diagnostics(),
        lambda d, **o: fitline.fit_logistic("rank ~ age", d, **o).table().to_pandas(),
        lambda d, **o: fitline.fit_groups("salary ~ age", d, by=["rank", "sex"], **o),
        lambda d, **o: fitline.fit_groups("salary ~ age", d, by=d.discipline.to_numpy(), **o),
        lambda d, **o: fitline.fit_rolling("salary ~ age", d, by="sex", on="rownames", window=40, **o),
        lambda d, **o: fitline.fit_many("~ age", d, responses=["salary", "years"], **o),
    ],
)
@pytest.mark.parametrize("where", [WHERE, KEPT])
def test_every_verb(verb, where):
    pd.testing.assert_frame_equal(verb(DATA, where=where), verb(DATA[KEPT]))


def test_arrays():
    x, ys, kept = DATA.age.to_numpy(), DATA[["salary", "years"]].to_numpy(float), KEPT.to_numpy()
    assert fitline.fit(x, ys[:, 0], where="x > 20").n == (x > 20).sum()
    assert fitline.fit_many(x, ys, where=kept).equals(fitline.fit_many(x[kept], ys[kept]))


def test_a_row_that_is_left_out_cannot_be_at_fault_and_others_keep_their_numbers():
    data = {"x": [0, -1, 1, 2, 4], "y": [1, 2, 3, 4, 6]}
    assert fitline.fit("y ~ log(x)", data, where="x > 0").n == 3
    with pytest.raises(DataError, match="undefined in row 1 "):
        fitline.fit("y ~ log(x)", data, where="x != 0")


def test_new_rows_are_not_selected_but_an_update_s_are(tmp_path):
    m = fitline.fit("salary ~ age", DATA[:200], where=WHERE)
    assert len(m.predict(DATA)) == len(m.residuals(DATA)) == len(DATA)
    np.testing.assert_allclose(
        m.update(DATA[200:]).coef, fitline.fit("salary ~ age", DATA[KEPT]).coef, rtol=1e-12
    )

    m.save(path := tmp_path / "m.json")
    assert "AsstProf" not in path.read_text()
    with pytest.raises(DataError, match="where=True"):
        fitline.load(path).update(DATA[200:])
    assert fitline.load(path).update(DATA[200:], where=WHERE).n == KEPT.sum()
    assert fitline.load(path).update(DATA[200:], where=True).n == m.n + len(DATA) - 200


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("years = 5", "write '=='"),
        ("years + 5", "takes a condition"),
        ("years", "true or false, but it is 18 in row 0"),
        ("years == 1 or 2", "whole comparison"),
        ("rank > 'Prof'", "holds text"),
        ("years == 'many'", "values that are numbers"),
        ("rank == Prof", "in quotes"),
        ("rank == 'prof'", "No row meets"),
        ([True, False], "has 2 values"),
    ],
)
def test_refusals(where, message):
    with pytest.raises(FitlineError, match=message):
        fitline.fit("salary ~ age", DATA, where=where)


def test_a_missing_condition_can_be_refused():
    with pytest.raises(DataError, match="it is missing in row 4"):
        fitline.fit("Temp ~ Wind", table("datasets/airquality"), where="Ozone > 0", missing="raise")


def test_windows_do_not_learn_from_later_rows():
    with pytest.raises(FitlineError, match="see later ones"):
        fitline.fit_rolling("salary ~ scale(age)", DATA, window=9)
