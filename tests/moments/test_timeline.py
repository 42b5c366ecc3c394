import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import fitline
from fitline.cli import main
from fitline.errors import DataError
from fitline.moments.timeline import dates_ahead


def ahead(dates, count=14, parts=1):
    data = pd.DataFrame({"t": dates, "y": np.arange(len(dates)) % 3}).sample(frac=1, random_state=0)
    m = fitline.fit("y ~ t", [data[start::parts] for start in range(parts)])
    return pd.DatetimeIndex(dates_ahead(m.design.latest, "t", count)).as_unit("us")


@pytest.mark.parametrize(
    "step", ["D", "B", "W", "2W", "MS", "ME", "QS", "QE", "YS", "YE", "h", "15min", "250ms"]
)
def test_steps(step):
    dates = pd.date_range("1965-01-01", periods=64, freq=step, unit="us")
    assert ahead(dates[:50], parts=3).equals(dates[50:])


def test_gaps_repeats_and_long_tables():
    dates = pd.date_range("2000-01-01", periods=4014, unit="us")
    assert ahead(dates[:4000].delete([3990, 3995]).repeat(2)).equals(dates[4000:])


def test_a_day_that_february_lacks():
    assert ahead(pd.to_datetime(["2023-12-30", "2024-01-30", "2024-02-29"]), 1)[0] == pd.Timestamp(
        "2024-03-30"
    )


def test_uneven_dates_are_refused():
    with pytest.raises(DataError, match="not evenly spaced"):
        ahead(pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-09", "2024-03-01"]))


def test_a_seasonal_forecast_in_two_commands(tmp_path):
    months = pd.date_range("2020-01-01", periods=48, freq="MS")
    sales = (months - months[0]).days * 2 + 50 * (months.month == 12)
    known = np.where(np.arange(48) < 36, sales, np.nan)  # the rows to forecast are there, but empty
    pd.DataFrame({"Month": months.strftime("%b %Y"), "Sales": known}).to_csv(tmp_path / "s.csv", index=False)
    model, run = str(tmp_path / "m.json"), CliRunner().invoke
    run(main, ["fit", str(tmp_path / "s.csv"), "Sales ~ Month + month(Month)", "--save", model])
    found = pd.read_csv(io.StringIO(run(main, ["predict", model, "--ahead", "12"]).stdout))
    assert found.Month.tolist() == months[36:].strftime("%Y-%m-%d").tolist()
    np.testing.assert_allclose(found.fit, sales[36:], rtol=1e-12)

    assert "from 1 to" in run(main, ["predict", model, "--ahead", "0"]).stderr
    assert "year 9999" in run(main, ["predict", model, "--ahead", "100000"]).stderr
    fitline.fit([[1, 0], [2, 5], [3, 1]], [1, 2, 4]).save(model)
    assert "column of dates" in run(main, ["predict", model, "--ahead", "1"]).stderr


@pytest.mark.parametrize("term", ["year", "log(year) + year", "ns(year, 2)", "I(year - 2000)"])
def test_years_go_on_in_steps_of_one(term, tmp_path):
    model, years = str(tmp_path / "m.json"), np.arange(2015, 2025)
    fitline.fit(f"y ~ {term}", {"year": years, "y": 3 * years}).save(model)
    found = pd.read_csv(io.StringIO(CliRunner().invoke(main, ["predict", model, "--ahead", "2"]).stdout))
    assert found.year.tolist() == [2025, 2026]
    np.testing.assert_allclose(found.fit, [6075, 6078], rtol=1e-9)

    fitline.fit(f"y ~ {term}", {"year": years + 0.5, "y": years}).save(model)
    assert "no count of years" in CliRunner().invoke(main, ["predict", model, "--ahead", "1"]).stderr
