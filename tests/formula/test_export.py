"""Exported predictions, run by the programs that they are for."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from scipy.special import ndtr

import fitline
from fitline.errors import FitlineError
from fitline.formula import quote
from fitline.formula.export.excel import to_excel
from fitline.formula.export.sql import to_sql
from fitline.formula.export.tree import inverse_link
from fitline.moments import projection
from fitline.moments.trees import column_trees

pytestmark = pytest.mark.filterwarnings("ignore::fitline.errors.FitlineWarning")

NAME = "a \"b\" 'c'; DROP TABLE t; -- {0} `%s"
LEVELS = ["west", "West", "it's", 'say "no"', "*", "=1+1", "a\\", "東京", "1"]


def made_up(n, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=n)
    data = pd.DataFrame(
        {
            "x": x,
            "z": random.uniform(1, 3, n),
            "k": random.integers(1, 5, n),
            "far": 1.7e9 + 10 * x,
            NAME: random.normal(size=n),
            "g": random.choice(LEVELS, n),
            "h": random.choice(["p", "q"], n),
            "flag": random.random(n) < 0.5,
            "day": pd.Timestamp("1960-01-01") + pd.to_timedelta(random.integers(0, 60_000, n), "D"),
            "time": pd.Timestamp("2024-02-27") + pd.to_timedelta(random.integers(0, 4e8, n), "ms"),
        }
    )
    return data.assign(y=x + x**2 + data.z + random.normal(size=n))


FITTED, NEW = made_up(400, 1), made_up(60, 2).drop(columns="y").astype({"flag": "boolean", "k": "Int64"})
for row, column in enumerate(NEW):
    NEW.loc[row, column] = None
NEW.loc[20:22, ["x", "z"]] = [[-9, 2], [9, 2.5], [0, 1.5]]

FORMULAS = [
    "y ~ 1",
    f"y ~ x * {quote(NAME)} + g",
    "y ~ 0 + g:h + flag:x + C(k)",
    "y ~ poly(far, 3) * h",
    "y ~ scale(far) + ns(z, 2):flag",
    "y ~ ns(far, 4) * h",
    "y ~ ns(x, 2):ns(z, 2)",
    "log(z) ~ I(k / (k + 1)) + I(-x^2 - (x - z) / -z) + I(2^-x) + I(flag / k)",
    "y ~ log(z) + log2(z + 1) + log10(k) + log1p(k) + sqrt(z) + exp(x) + abs(x)",
    "y ~ sin(pi * x) + cos(x) + tan(z) + atan(x) + I(k > 0)",
    "y ~ I(x > 0 or z <= 2) + I(not flag and k != 2) + I((x >= 1) * (x - 1)) + I(g in ['West', '*'])",
    "y ~ cut(x, c(-Inf, 0, Inf)) + cut(z, c(0, 2, 2.5, 3), right=FALSE) + cut(k, c(1, 2, 4), include.lowest=TRUE)",
    "y ~ day + month(day) + weekday(day)",
    "y ~ ns(day, 3) + quarter(day) + year(day) + I(day >= '2000-02-29')",
    "y ~ poly(time, 2) + hour(time)",
    "y ~ x + far + I(z * (abs(x) > 5))",  # collinear, so that some rows have no prediction
    "flag ~ x + h",
]


def fit_and_predictions(formula):
    m = (fitline.fit_logistic if formula.startswith("flag") else fitline.fit)(formula, FITTED)
    return m, m.predict(NEW)


def in_duckdb(sql, data):
    with duckdb.connect() as connection:
        connection.register("t", data)
        return np.array(connection.execute(f"SELECT {sql} FROM t").fetchall(), float)[:, 0]


def in_sqlite(sql, data):
    with closing(sqlite3.connect(":memory:")) as connection:
        data.to_sql("t", connection, index=False)
        return np.array(connection.execute(f"SELECT {sql} FROM t").fetchall(), float)[:, 0]


ENGINES = pytest.mark.parametrize("engine", [in_duckdb, in_sqlite])


@pytest.mark.parametrize("formula", FORMULAS)
def test_sql_gives_the_predictions(formula):
    m, expected = fit_and_predictions(formula)
    for engine in (in_duckdb, in_sqlite):
        np.testing.assert_allclose(engine(m.to_sql(), NEW), expected, rtol=1e-10, atol=1e-10)


@ENGINES
def test_an_unseen_level_gives_null(engine):
    m = fitline.fit("y ~ g + C(k) + cut(z, 2)", FITTED)
    new = pd.DataFrame({"g": ["WEST", "west", "west", "west"], "k": [1, 9, 1, 1], "z": [2, 2, 7, 2]})
    assert np.isnan(engine(m.to_sql(), new)).tolist() == [True, True, True, False]


@ENGINES
def test_dates_as_categories(engine):
    data = FITTED.assign(day=FITTED.day[FITTED.k].to_numpy())
    m = fitline.fit("y ~ C(day)", data)
    np.testing.assert_allclose(engine(m.to_sql(), data), m.predict(data), rtol=1e-12)


def test_nan_is_not_greater_than_a_number():
    sql = fitline.fit("y ~ I(x > 0)", FITTED).to_sql()
    assert duckdb.sql(f"SELECT {sql} FROM (SELECT 'NaN'::DOUBLE AS x)").fetchall() == [(None,)]


@ENGINES
def test_links(engine):
    z = np.linspace(-30, 30, 241)
    expected = {"probit": ndtr(z), "log": np.exp(z), "logit": 1 / (1 + np.exp(-z))}
    for link, means in expected.items():
        sql = to_sql(inverse_link(link, ("number", "z")))
        np.testing.assert_allclose(engine(sql, pd.DataFrame({"z": z})), means, rtol=1e-12)


@ENGINES
def test_more_terms_than_a_chain_may_have(engine):
    sql = to_sql(("+", *(("*", float(k), ("number", "z")) for k in range(1500))))
    assert engine(sql, pd.DataFrame({"z": [2]})) == [1499 * 1500]


def test_the_design_columns_survive_json():
    m = fitline.fit("y ~ poly(far, 2) * h + ns(z, 2) + month(day)", FITTED)
    columns = [in_duckdb(to_sql(tree), FITTED) for tree in json.loads(json.dumps(column_trees(m.data)))]
    fitted = projection.fitted(m.solution)
    found = fitted.scales[0] * fitted.coefficients[0, 0, :-1] @ columns
    np.testing.assert_allclose(found, m.predict(FITTED), rtol=1e-11)


def test_excel_text_and_cells():
    m = fitline.fit("y ~ x + g", {"x": [0, 1, 0, 1], "g": ["a", "a", 'b"', 'b"'], "y": [1, 3, 0.5, 2.5]})
    assert m.to_excel() == (
        '=IF(COUNT(A2)=1,1+2*A2+CHOOSE(1+SUMPRODUCT(EXACT(IF(B2="",NA(),B2),{"a","b"""})*{1,2}),NA(),0,-0.5),NA())'
    )
    moved = m.to_excel().replace("B2", "$C$7").replace("A2", "AB2")
    assert m.to_excel({"x": "AB2", "G": "$C$7"}) == moved
    assert m.to_excel([*map(str, range(27)), "x", "g"]) == moved.replace("$C$7", "AC2")


@pytest.mark.parametrize(
    ("export", "message"),
    [
        (lambda: fitline.fit("y ~ x", FITTED).to_excel({"x": "A1)+CMD("}), "is not a cell"),
        (lambda: fitline.fit("y ~ x", FITTED).to_excel(["y"]), "no cell for the column x"),
        (lambda: fitline.fit("y ~ x", FITTED).to_excel("out.xlsx"), "Give the cells"),
        (lambda: fitline.fit("y ~ ns(x, 8) * g", FITTED).to_excel(), "8,192 characters"),
        (lambda: fitline.fit("y ~ x + X", FITTED.assign(X=FITTED.z)).to_sql(), "cannot tell the columns"),
        (lambda: fitline.fit("y ~ I(x" + " - z + x" * 200 + ")", FITTED).to_sql(), "too deep"),
        (lambda: to_excel(("lookup", ("label", "g"), ["a" * 256], [1.0], None), {"g": "A2"}), "cannot hold"),
    ],
)
def test_refusals(export, message):
    with pytest.raises(FitlineError, match=message):
        export()


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_a_spreadsheet_gives_the_predictions(tmp_path):
    fits = list(map(fit_and_predictions, FORMULAS))
    with xlsxwriter.Workbook(tmp_path / "in.xlsx", {"strings_to_formulas": False}) as book:
        sheet = book.add_worksheet()
        for row, values in enumerate(NEW.astype(object).where(NEW.notna(), None).itertuples(index=False)):
            sheet.write_row(row, 0, values)
            cells = {name: f"{letter}{row + 1}" for name, letter in zip(NEW, "ABCDEFGHIJ", strict=True)}
            for column, (m, _) in enumerate(fits, len(cells)):
                sheet.write_formula(row, column, m.to_excel(cells), value="")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(
        ["soffice", profile, "--headless", "--convert-to", "csv", "in.xlsx"], cwd=tmp_path, check=True
    )
    found = pd.read_csv(tmp_path / "in.csv", header=None, encoding="latin-1").iloc[:, NEW.shape[1] :]
    for (m, expected), column in zip(fits, found, strict=True):
        # The workbook keeps 16 digits of each cell, which is 1e-6 of `far`.
        np.testing.assert_allclose(
            found[column], expected, atol=1e-5 if "far" in m.formula else 1e-9, err_msg=m.formula
        )
