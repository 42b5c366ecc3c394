"""Cells whose spelling could mislead: short dates, times, units, codes and look-alike labels."""

import datetime as dt
import unicodedata
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
from sources.reading import cells, read

import fitline
from fitline.errors import DataError, FitlineError
from fitline.sources import open_source, to_column


def days(*iso_dates):
    return [(dt.date.fromisoformat(date) - dt.date(1970, 1, 1)).days for date in iso_dates]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (["24/01/15", "24/02/03"], {"dates": "ymd"}, ["2024-01-15", "2024-02-03"]),
        (["24/01/15", "24/02/03"], {"dates": "dmy"}, ["2015-01-24", "2003-02-24"]),
        (["99/01/15", "01/02/03"], {}, ["1999-01-15", "2001-02-03"]),
        (["24/1/5", "24/1/15"], {}, ["2024-01-05", "2024-01-15"]),
        (["15/1/24", "3/2/24"], {}, ["2024-01-15", "2024-02-03"]),
        (["24-Jan-15"], {"dates": "ymd"}, ["2024-01-15"]),
        (["15/06/65", "15/06/72"], {"first_year": 1930}, ["1965-06-15", "1972-06-15"]),
        (["15/06/98", "15/06/03"], {}, ["1998-06-15", "2003-06-15"]),
        (["01/2024", "2-2024", "2024/03", "2024-4"], {}, [f"2024-0{month}-01" for month in (1, 2, 3, 4)]),
        (["2024M05", "2024 Jun", "Jul2024"], {}, ["2024-05-01", "2024-06-01", "2024-07-01"]),
        (["2024Q1", "2024-Q2", "Q4 2024"], {}, ["2024-01-01", "2024-04-01", "2024-10-01"]),
        (["Jan-24", "02/24", "Q3-24"], {"dates": "my"}, ["2024-01-01", "2024-02-01", "2024-07-01"]),
    ],
)
def test_short_dates(text, options, expected):
    assert read(open_source({"d": text}, **options))["d"] == days(*expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (["24/01/15", "24/02/16"], "day or the year first.*--dates ymd"),
        (["15/06/65", "15/06/72"], "'15/06/72' at row 1.*'15/06/65' at row 0.*--first-year 1930"),
        (
            ["13/02/2025", "02/15/2025"],
            "'02/15/2025' at row 1.*month first.*'13/02/2025' at row 0.*day first",
        ),
        (["Jan-24", "Feb-24"], "'Jan-24' at row 0.*--dates my.*C()"),
        (["10:15", "11:30"], "'10:15' at row 0.*hours and minutes.*C()"),
        (["5 mg", "7mg"], "'5 mg' at row 0.*unit.*C()"),
        (["<0.5", "<0.5", "<0.5", "0.7"], "'<0.5' at row 0.*bound.*C()"),
        (["1:00:00", "2:00:00", "3"], "'3' at row 2"),
    ],
)
def test_a_quantity_with_no_one_value_is_refused(text, message):
    with pytest.raises(DataError, match=message):
        fitline.fit("y ~ x", {"x": text, "y": range(len(text))})


@pytest.mark.parametrize(
    "pair", [("Feb-24", "Jan-24"), ("10:15", "11:30"), ("10:15:00", "11:30:00"), ("<1", ">2")]
)
def test_such_a_column_still_makes_categories_and_clusters(tmp_path, pair):
    data = pl.DataFrame({"g": pair * 2, "x": [1, 2, 3, 5], "y": [1, 5, 3, 7]})
    data.write_csv(tmp_path / "data.csv")
    for source in (data, tmp_path / "data.csv"):
        model = fitline.fit("y ~ C(g)", source)
        assert (model.names[1][-len(pair[1]) - 1 : -1], list(model.coef)) == (pair[1], [2, 4])
        assert fitline.fit("y ~ x", source, cluster="g").covariance.df == 1


def test_a_few_doses_that_recur_are_categories():
    model = fitline.fit("y ~ dose", {"dose": ["10 mg", "20 mg"] * 2, "y": [1, 5, 3, 7]})
    assert (model.names[1], list(model.coef)) == ("dose[20 mg]", [2, 4])


@pytest.mark.parametrize(
    "times",
    [
        [dt.time(6), None, dt.time(18)],
        pl.Series([dt.time(6), None, dt.time(18)]),
        ["6:00:00", "", "18:00:00.000"],
        ["6:00 AM", "NA", "6:00pm"],
    ],
)
def test_a_time_of_day_is_a_part_of_a_day(times):
    assert cells(to_column(times, "t")) == [0.25, None, 0.75]


@pytest.mark.parametrize(
    "keys", [("1.1", "1.10"), ("01", "1"), ("-01", "-1"), ("01.5", "1.5"), ("10E4", "1E5")]
)
def test_codes_that_are_equal_as_numbers_stay_apart(tmp_path, keys):
    path, (first, second) = tmp_path / "data.csv", keys
    path.write_text(f"g,x,y\n{first},0,0\n{first},1,2\n{second},0,1\n{second},1,7\n")
    groups = fitline.fit_groups("y ~ x", path, by="g")
    assert groups.select("g", "coef_x").rows() == [(first, 2), (second, 6)]
    assert fitline.fit("y ~ x", path, cluster="g").covariance.df == 1
    model = fitline.fit("y ~ C(g)", path)
    assert [model.predict({"g": [key]})[0] for key in keys] == [1, 4]


@pytest.mark.parametrize("wrap", [list, pd.Series, pl.Series, pd.Categorical])
def test_labels_that_look_the_same_are_one_level(wrap):
    text = ["é", unicodedata.normalize("NFD", "é"), " é ", "", " ", "a"]
    assert cells(to_column(wrap(text), "g")) == ["é", "é", "é", None, None, "a"]


@pytest.mark.parametrize(
    ("verb", "option", "message"),
    [
        (fitline.fit, "weight", "Did you mean weights="),
        (fitline.fit, "sample_weight", "Did you mean weights="),
        (fitline.fit, "sheets", "Did you mean sheet="),
        (fitline.fit, "zzz", "The options are: degree, intercept, weights, counts, .*missing, ridge"),
        (fitline.fit, "firth", "firth= cannot be used here. It is an option of fit_logistic."),
        (fitline.fit, "window", "It is an option of fit_rolling."),
    ],
)
def test_an_unknown_option_gets_the_nearest_name(verb, option, message):
    for arguments in (([1, 2], [1, 2]), ("y ~ x", {"x": [1, 2], "y": [1, 2]})):
        with pytest.raises(FitlineError, match=message):
            verb(*arguments, **{option: 1})


@pytest.mark.parametrize("other", ["North", "north.", "ｎorth"])
def test_levels_that_are_nearly_spelled_alike_are_named(other):
    with pytest.warns(fitline.FitlineWarning, match=f"'{other}'.* fitted apart"):
        assert len(fitline.fit("y ~ g", {"g": ["north", other, "south"] * 2, "y": range(6)}).coef) == 3
    assert len(fitline.fit("y ~ g", {"g": ["AA", "Aa", "aa"] * 2, "y": range(6)}).notes) == 1


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        lambda ids: list(map(Decimal, ids)),
        lambda ids: pl.Series(ids, dtype=pl.Int128).cast(pl.Decimal(30, 0)),
    ],
)
def test_ids_too_long_for_a_float_stay_apart(wrap):
    data = {"g": wrap([10**22] * 2 + [10**22 + 1] * 2), "x": [0, 1, 0, 1], "y": [0, 2, 1, 7]}
    assert fitline.fit_groups("y ~ x", data, by="g")["coef_x"].to_list() == [2, 6]
    assert fitline.fit("y ~ x", data, cluster="g").covariance.df == 1
    assert fitline.fit("y ~ C(g)", data).coef.tolist() == [1, 3]
    assert fitline.fit("g ~ 1", data).intercept == 1e22


@pytest.mark.parametrize("start", [1_790_000_000_000_000_000, 2**63])
@pytest.mark.parametrize("gap", [None, float("nan")])
def test_a_gap_does_not_round_a_lists_integers(start, gap):
    assert fitline.fit([gap, start, start + 1000, start + 2100], [5, 0, 10, 21]).slope == 0.01


@pytest.mark.parametrize(
    "form",
    [
        "2024-01-{} 00:00:00 EST",
        "Fri Jan {} 00:00:00 2024",
        "{}. März 2024",
        "2024年01月{}日",
        "{}/01",
        "Rs. {}",
        '="{}"',
    ],
)
def test_unknown_spellings_of_dates_and_money_do_not_become_categories(form):
    with pytest.raises(DataError, match=r"Column 'x' has .*C\(\)"):
        fitline.fit("y ~ x", {"x": [form.format(10 + n % 15) for n in range(60)], "y": range(60)})


def test_an_accountants_dash_is_zero():
    assert cells(to_column([" $1,200.50 ", " $-   ", " $(3.00)"], "x")) == [1200.5, 0, -3]
