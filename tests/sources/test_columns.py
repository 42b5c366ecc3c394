import datetime as dt
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sources.reading import cells, read

from fitline.errors import DataError
from fitline.sources import Labels, open_source, to_column

DAY = 20_091  # 2025-01-03


@pytest.mark.parametrize(
    "values",
    [
        [1, None, 3],
        (1.0, float("nan"), 3.0),
        [Decimal(1), Decimal("NaN"), Fraction(3)],
        [np.int8(1), pd.NA, 3],
        [1, "", "3"],
        np.array([1, np.nan, 3], np.float16),
        np.array([1, np.nan, 3], np.longdouble),
        np.array([1, np.nan, 3], ">f8"),
        np.array([[1], [np.nan], [3]]),
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        np.ma.array([1.0, 2, 3], mask=[0, 1, 0]),
        np.array([24, "NaT", 72], "m8[h]"),
        [dt.timedelta(1), None, dt.timedelta(3)],
        pd.Series([1, None, 3], dtype="Int64"),
        pd.Series([1, None, 3], dtype="Float32"),
        pd.Series([1, None, 3], dtype="int64[pyarrow]"),
        pd.Series([1, np.nan, 3], dtype="Sparse[float]"),
        pd.to_timedelta([1, None, 3], unit="D"),
        pl.Series([1, None, 3]),
        pl.Series([1, None, 3], dtype=pl.Int128),
        pl.Series([1, None, 3], dtype=pl.Float16),
        pl.Series([Decimal("1.0"), None, Decimal("3.0")]),
        pl.Series([dt.timedelta(1), None, dt.timedelta(3)]),
        pa.chunked_array([[1, None], [3]]),
    ],
)
def test_every_container_gives_the_same_numbers_and_labels(values):
    assert cells(to_column(values, "x")) == [1, None, 3]
    labels = to_column(values, "x", "label")
    assert cells(labels) == [1, None, 3]
    assert labels.codes.dtype == np.int32
    assert {type(level) for level in labels.levels} == {int}


@pytest.mark.parametrize(
    ("values", "gap"),
    [
        (["1", "N/A", " 3 "], "N/A"),
        (np.array([b"1", b"NA", b"3"]), "NA"),
        (pd.Series(["1", None, "3"]), None),
        (pd.Series(["1", None, "3"], dtype="string[python]"), None),
    ],
)
def test_stored_text_is_read_as_numbers_but_stays_text_as_labels(values, gap):
    assert cells(to_column(values, "x")) == [1, None, 3]
    assert cells(to_column(values, "x", "label")) == ["1", gap, "3"]


@pytest.mark.parametrize(
    "values",
    [
        [dt.date(2025, 1, 3), None],
        [dt.datetime(2025, 1, 3, 2, tzinfo=dt.timezone(dt.timedelta(hours=2))), pd.NaT],
        [pd.Timestamp("2025-01-03 01:00", tz="Europe/Paris"), None],
        np.array(["2025-01-03", "NaT"], "M8[h]"),
        np.array(["2025-01-03", "NaT"], ">M8[ns]"),
        pd.Series(pd.to_datetime(["2025-01-03 01:00", None])).dt.tz_localize("Europe/Paris"),
        pd.Series(pd.to_datetime(["2025-01-03", None])).dt.to_period("D"),
        pl.Series([dt.date(2025, 1, 3), None]),
        pl.Series([dt.datetime(2025, 1, 3), None]).dt.convert_time_zone("Asia/Tokyo"),
        pa.array([dt.date(2025, 1, 3), None]),
        *(
            [text, "NA"]
            for text in (
                *("2025-01-03", "2025/1/3", "3 Jan 2025", "03-JAN-25", "January 3rd, 2025", "03jan2025"),
                *("Fri, 03 Jan 2025 00:00:00 GMT", "2025-01-03T05:30:00+05:30", "2025-01-03 12:00 AM"),
                *("2025-01-02 7:00 pm -0500", "2025-01-03T00:00:00Z", "2025-01-03 00:00:00.000000"),
            )
        ),
    ],
)
def test_dates_are_days_since_1970_utc(values):
    column = to_column(values, "when")
    assert column.ticks_per_day
    assert cells(column) == [DAY, None]
    is_text = isinstance(values[0], str)
    assert cells(to_column(values, "when", "label")) == (values if is_text else ["2025-01-03", None])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (["1,234", "5.5"], [1234, 5.5]),
        (["1,234", "5,5"], [1.234, 5.5]),
        (["1.234", "5,5"], [1234, 5.5]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1,234", "1,234,567", "12,34,567"], [1234, 1234567, 1234567]),
        (["$1,234", "-$5", "($6)", "$(7)", "8-"], [1234, -5, -6, -7, -8]),
        (["1 234,5 €", "−2\u00a0000 €"], [1234.5, -2000]),
        (["1'234.5", "inf"], [1234.5, np.inf]),
        (["7%", "0.07 %"], [7, 0.07]),
        (["9007199254740993", "9,007,199,254,740,995"], [2**53 + 1, 2**53 + 3]),
        (["1", "#DIV/0!", "#VALUE!"], [1, None, None]),
        (["TRUE", "false", ""], [True, False, None]),
        (["03/01/2025", "13/01/2025"], [DAY, DAY + 10]),
        (["1/3/25", "1/13/25 12:00"], [DAY, DAY + 10.5]),
        (["Jan 1970", "1970-02"], [0, 31]),
    ],
)
def test_text_is_read_as_it_is_meant(text, expected):
    assert cells(to_column(text, "x")) == expected


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1.5", "2.5", "6..5", "7.5"], r"'6\.\.5' at row 2"),
        (["1.5", "2.5", "3,5"], r"'3,5' at row 2.*--decimal ,"),
        (["1,234", "5"], r'ambiguous.*decimal="\."'),
        (["$1", "$2", "€3"], "one currency"),
        (["5%", "6%", "0.07"], "0.07.*in %"),
        (["1", "2", "(3"], r"'\(3'"),
        (["01/02/2025", "03/04/2025"], "--dates dmy"),
        (["13/02/2025", "14/02/2025", "02/15/2025"], "'02/15/2025' at row 2"),
        (["2025-02-28", "2025-02-30"], "'2025-02-30' at row 1"),
        (["1", "2", "\x1b[2J"], r"'\\x1b\[2J'"),
        (np.array([1j]), "complex"),
        ([1.0, 1j], "complex"),
        ([[1, 2], [3, 4]], "list"),
        (np.ones((2, 2)), r"shape is \(2, 2\)"),
        (pl.Series([[1]]), "List"),
        ({1, 2}, "no row order"),
        ([1, 10**400], "Rescale"),
    ],
)
def test_bad_columns_are_refused_with_the_cause(values, message):
    with pytest.raises(DataError, match=message):
        to_column(values, "x")


@pytest.mark.parametrize(
    ("values", "declared"),
    [
        (pd.Categorical(["b", None, "a"], categories=["c", "b", "a"]), True),
        (pl.Series(["b", None, "a"], dtype=pl.Enum(["c", "b", "a"])), True),
        (pa.DictionaryArray.from_arrays([1, None, 2], ["c", "b", "a"], ordered=True), True),
        (pl.Series(["b", None, "a"], dtype=pl.Categorical), False),
        (np.array(["b", np.nan, "a"], object), False),
    ],
)
def test_categories_keep_a_declared_order(values, declared):
    column = to_column(values, "g")
    assert cells(column) == ["b", None, "a"]
    assert column.declared == declared
    assert column.levels == ("c", "b", "a") if declared else set(column.levels) == {"a", "b"}


@pytest.mark.parametrize(
    "pool",
    [
        np.array([-128, 0, 127], np.int8),
        np.array([5, 6, 7]),
        np.array([-5, 60, 700]),
        np.array([2**64 - 1, 2**64 - 3], np.uint64),
        np.array([-(2**62), 2**62]),
        np.array([-0.0, 0.0, 2.5]),
        np.array([True, False]),
        np.array(["north", "south", "level 1"]),
    ],
)
@pytest.mark.parametrize("wrap", [np.asarray, pl.Series, pd.Series])
def test_long_columns_are_labelled_like_short_ones(pool, wrap):
    values = np.random.default_rng(0).choice(pool, 30_000)
    labels = to_column(wrap(values), "g", "label")
    assert cells(labels) == values.tolist()
    assert len(set(labels.levels)) == len(labels.levels)


@pytest.mark.parametrize("text", [["1", "2", "3+"], ["007", "7"], ["1" * 25, "1" * 24 + "2"], ["NA", "EU"]])
def test_labels_that_are_not_plain_numbers_stay_text(text):
    assert cells(to_column(text, "g", "label")) == text


def test_roles_are_enforced():
    assert isinstance(to_column(pd.Categorical([4, 6]), "g"), Labels)
    assert cells(to_column(pd.Categorical([4, 6]), "g", "number")) == [4, 6]
    assert cells(to_column([None], "when", "date")) == [None]
    with pytest.raises(DataError, match="'a' at row 0"):
        to_column(["a"], "w", "number")
    with pytest.raises(DataError, match="holds numbers, but dates"):
        to_column([1], "when", "date")


BERLIN = pd.Series(pd.to_datetime(["2025-01-03 06:00", None]).tz_localize("Europe/Berlin"))


@pytest.mark.parametrize(
    "values",
    [
        BERLIN,
        BERLIN.astype(object),
        BERLIN.astype("timestamp[us, tz=Europe/Berlin][pyarrow]"),
        pl.from_pandas(BERLIN),
        pa.array(BERLIN),
        ["2025-01-03T06:00:00+01:00", None],
        ["3 Jan 2025 6:00 am +0100", None],
    ],
)
def test_a_time_is_in_utc_or_by_the_clock_of_its_place(values):
    times = [read(open_source({"t": values}), t=role)["t"] for role in ("date", "local")]
    assert times == [[pytest.approx(DAY + 5 / 24, abs=1e-9), None], [DAY + 6 / 24, None]]
